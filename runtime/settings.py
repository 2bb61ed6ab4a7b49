"""What a user can choose about a run, with the defaults that every interface uses.

`bmodel --help` reads this module, so it must import nothing heavy.
"""

import os
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from numbers import Integral
from random import SystemRandom

from bmodel.grammar.errors import Code, ModelError

PLANS = ("auto", "gibbs")
MOST_CHAINS = 1024
DEFAULT_TIME_LIMIT = 600  # seconds, for a run that goes on until it has converged
SEED_RANGE = 10**9  # a seed that we choose is short enough to type again
# The least value of each setting that is a whole number.
MINIMUM = {"draws": 1, "ess": 1, "warmup": 0, "chains": 1, "thin": 1, "cores": 1, "seed": 0}


def available_cores() -> int:
    """How many cores this process may use, which a scheduler or `taskset` can restrict."""
    if sys.platform == "linux":
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def _random_seed() -> int:
    return SystemRandom().randrange(SEED_RANGE)


def whole(name: str, value: object, least: int) -> int:
    """The value of the option `name`, which must be an integer of at least `least`."""
    if not isinstance(value, Integral) or int(value) < least:
        message = f"{name} must be a whole number, {least} or more, not {value!r}"
        raise ModelError(message, code=Code.OPTION)
    return int(value)


@dataclass(frozen=True)
class Settings:
    """The options of one run, checked."""

    draws: int | None = None  # kept in each chain; None runs until it has converged
    ess: int = 1000  # the effective sample size that counts as converged
    warmup: int | None = None  # sweeps; None takes as many as it needs
    chains: int = 4
    thin: int = 1  # sweeps for each kept draw
    cores: int = field(default_factory=available_cores)
    seed: int = field(default_factory=_random_seed)
    plan: str = "auto"  # one of PLANS
    samplers: Mapping[str, str] = field(default_factory=dict)  # a sampler's name, by node
    max_time: float | None = None  # seconds; see `time_limit`
    max_memory: float = 2e9  # bytes of kept draws

    def __post_init__(self) -> None:
        for name, least in MINIMUM.items():
            if (value := getattr(self, name)) is not None:
                whole(name, value, least)
        if self.chains > MOST_CHAINS:
            message = f"chains must be at most {MOST_CHAINS}, not {self.chains}"
            raise ModelError(message, code=Code.OPTION)
        if self.plan not in PLANS:
            message = f"plan must be {' or '.join(PLANS)}, not {self.plan!r}"
            raise ModelError(message, code=Code.OPTION)
        if not (self.max_time is None or self.max_time > 0) or not self.max_memory > 0:
            raise ModelError("max_time and max_memory must be above 0", code=Code.OPTION)

    @property
    def wanted_ess(self) -> float:
        """The effective draws to plan for. Many draws by number are meant to be worth more."""
        return max(self.ess, (self.draws or 0) * self.chains / 2)

    @property
    def time_limit(self) -> float:
        """The seconds allowed. A fixed number of draws has no limit unless one is given."""
        if self.max_time is not None:
            return self.max_time
        return DEFAULT_TIME_LIMIT if self.draws is None else float("inf")
