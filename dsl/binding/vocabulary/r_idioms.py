"""What NIMBLE's models take from R: its constants, and the arguments of d, p and q functions."""

from collections.abc import Iterable
from dataclasses import replace
from math import inf

import numpy as np

from bmodel.dsl.binding.data import Datum
from bmodel.dsl.binding.vocabulary.library import Library
from bmodel.grammar import tree
from bmodel.stdlib.distribution import Distribution

CONSTANTS = {"TRUE": 1.0, "FALSE": 0.0, "Inf": inf}
TAIL_OPTIONS = {"lower.tail": True, "log.p": False}
# The named options of each prefix, with their defaults.
OPTIONS = {"d": {"log": False}, "p": TAIL_OPTIONS, "q": TAIL_OPTIONS}
# Those whose location and scale default to 0 and 1.
STANDARDISED = ("dnorm", "dlnorm", "dlogis")
# R's parameters, where they are not those of BUGS.
R_PARAMETERS = {
    "dnorm": ("mean", "sd"),
    "dlnorm": ("meanlog", "sdlog"),
    "dlogis": ("location", "scale"),
    "ddexp": ("location", "scale"),
    "dweib": ("shape", "scale"),
    "dbin": ("size", "prob"),
    "dnegbin": ("size", "prob"),
    "dmulti": ("size", "prob"),
}
# The distributions whose parameters have defaults in R, and those defaults.
WITH_R_DEFAULTS = (*STANDARDISED, "ddexp", "dweib", "dexp", "dgamma", "dinvgamma", "dunif")
R_DEFAULTS = {
    **dict.fromkeys(("mean", "meanlog", "location", "min"), 0),
    **dict.fromkeys(("sd", "sdlog", "scale", "rate", "max"), 1),
}


def constants_among(names: Iterable[str], library: Library) -> dict[str, Datum]:
    """Those of the names that are predefined numbers, as data."""
    known = {**CONSTANTS, **library.behaviours.constants}
    return {name: Datum(np.array(known[name])) for name in names if name in known}


def without_options(call: tree.Call, prefix: str, distribution: Distribution) -> tree.Call:
    """The call with only the outcome and the parameters, which default as in `pnorm(x)`."""
    options = OPTIONS.get(prefix, {})
    named = tuple(each for each in call.named if each[0] not in options)
    if options and distribution.name in STANDARDISED and len(call.args) == 1 and not named:
        standard = (tree.Number(0, call.span), tree.Number(1, call.span))
        return replace(call, args=(*call.args, *standard), named=())
    return replace(call, named=named)


def completed_as_in_r(call: tree.Call, prefix: str, distribution: Distribution) -> tree.Call:
    """The call with R's defaults, and its parameters and options named, if R could read it."""
    if prefix not in OPTIONS or distribution.value:
        return call
    parameters = R_PARAMETERS.get(distribution.name, tuple(distribution.parameters))
    given = dict(call.named)
    values = call.args[1:]
    defaults = {name: R_DEFAULTS[name] for name in parameters if name in R_DEFAULTS}
    if distribution.name == "dt":  # R's is the standard one, and more arguments mean that of BUGS
        if len(values) + len(given.keys() - OPTIONS[prefix].keys()) > 1:
            return call
        parameters = ("df",)
        defaults = {"mu": 0, "tau": 1}
    elif distribution.name not in WITH_R_DEFAULTS:
        defaults = {}
    free = [name for name in (*parameters, *OPTIONS[prefix]) if name not in given]
    if len(values) > len(free) or given.keys() - {*parameters, *OPTIONS[prefix]}:
        return call
    numbers = {name: tree.Number(number, call.span) for name, number in defaults.items()}
    named = numbers | dict(zip(free, values, strict=False)) | given
    return replace(call, args=call.args[:1], named=tuple(named.items()))


def r_order(distribution: Distribution, call: tree.Call) -> tuple[str, ...] | None:
    """R's parameters for a call without options, unless its named arguments settle the matter."""
    order = R_PARAMETERS.get(distribution.name, ())
    return order if set(dict(call.named)) < set(order) else None
