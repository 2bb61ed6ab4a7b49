"""The options that several commands take."""

from collections.abc import Iterable
from typing import Any

from bmodel.api import defaults
from bmodel.commands.kinds import (
    ASSIGNMENT,
    EXPRESSION,
    GIGABYTES,
    INPUT_FILE,
    SECONDS,
    one_of,
    whole_number,
)
from bmodel.commands.records import Arity, Option, Values
from bmodel.runtime.settings import DEFAULT_TIME_LIMIT, MINIMUM, PLANS, Settings


def _count(name: str, meaning: str) -> Option:
    """The option for a setting that is a whole number."""
    return Option(name, whole_number(MINIMUM[name]), meaning, getattr(Settings, name, None))


ESS = _count("ess", "run until converged, with this effective sample size")
DRAWS = _count("draws", "instead, run for this many draws in each chain")
SEED = _count("seed", "fixes the draws (default: a random one)")
MONITOR = Option(
    "monitor",
    EXPRESSION,
    "a variable or some of its elements",
    arity=Arity.REPEATED,
    metavar="NAME",
)
INITS = Option(
    "inits",
    INPUT_FILE,
    "starting values: one file for all chains, or one for each",
    arity=Arity.REPEATED,
)
PLAN = Option("plan", one_of(PLANS), "gibbs turns the rewrites off", Settings.plan)
SAMPLERS = Option(
    "samplers",
    ASSIGNMENT,
    "pin conjugate, enumeration, slice, metropolis or hmc to a node",
    arity=Arity.REPEATED,
    metavar="NODE=NAME",
    flag="--sampler",
)
CORES = _count("cores", "threads (default: all cores)")
MAX_TIME = Option(
    "max_time",
    SECONDS,
    f"give up after this long (default: {DEFAULT_TIME_LIMIT}, unless the chains have a length)",
)

# The keywords of `Model.sample`. Their defaults are only shown in help: an option that is not
# given is not passed on, since a calibration, or several inits, change what is best.
SAMPLING = (
    ESS,
    DRAWS,
    _count("warmup", "sweeps of warm-up (default: as many as it needs)"),
    _count("chains", "the number of chains"),
    _count("thin", "keep every Nth sweep"),
    CORES,
    SEED,
    MONITOR,
    INITS,
    PLAN,
    SAMPLERS,
    MAX_TIME,
    Option("max_memory", GIGABYTES, "thin the draws to fit in this much", Settings.max_memory),
)
PLANNING = (PLAN, SAMPLERS, SEED, INITS)  # those that `Model.explain` takes too
CLIMBING = (INITS, SEED, MAX_TIME)  # those that `Model.optimize` takes too
APPROXIMATING = (MONITOR, *CLIMBING, CORES)  # and `Model.approximate`, beside its own draws
APPROXIMATE_DRAWS = Option(
    "draws", whole_number(1), "the number of draws", defaults.APPROXIMATE_DRAWS
)

DIALECT = Option(
    "dialect",
    one_of(("jags", "openbugs", "nimble")),
    "how to read text that the dialects read differently",
)
EXPLANATION_FORMAT = Option("format", one_of(("text", "latex")), "how to write it", "text")


def sampling_keywords(values: Values, options: Iterable[Option]) -> dict[str, Any]:
    """The keywords for `Model.sample`, of those sampling options among `options` that are given."""
    keywords = {
        option.name: values[option.name]
        for option in options
        if option in SAMPLING and values.get(option.name) is not None
    }
    if SAMPLERS.name in keywords:
        keywords[SAMPLERS.name] = dict(keywords[SAMPLERS.name])
    return keywords
