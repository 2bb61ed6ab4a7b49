"""What a user can choose about a run."""

import os
import secrets
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from numbers import Integral

from bmodel.grammar.errors import ModelError

PLANS = ("auto", "gibbs")
MOST_CHAINS = 1024


def available_cores() -> int:
    """How many cores this process may use, which a scheduler or `taskset` can restrict."""
    if sys.platform == "linux":
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def whole(name: str, value: object, least: int) -> int:
    if not isinstance(value, Integral) or int(value) < least:
        raise ModelError(f"{name} must be a whole number, {least} or more, not {value!r}")
    return int(value)


@dataclass(frozen=True)
class Settings:
    """Without `draws`, a run goes on until it has converged with an ESS of `ess`.

    `max_time` is in seconds, and `max_memory` in bytes of kept draws.
    """

    draws: int | None = None
    ess: int = 1000
    warmup: int | None = None
    chains: int = 4
    thin: int = 1
    cores: int = field(default_factory=available_cores)
    seed: int = field(default_factory=lambda: secrets.randbelow(10**9))
    plan: str = "auto"
    samplers: Mapping[str, str] = field(default_factory=dict)
    max_time: float | None = None
    max_memory: float = 2e9

    def __post_init__(self) -> None:
        least = {"draws": 1, "ess": 1, "warmup": 0, "chains": 1, "thin": 1, "cores": 1, "seed": 0}
        for name, limit in least.items():
            if (value := getattr(self, name)) is not None:
                whole(name, value, limit)
        if self.chains > MOST_CHAINS:
            raise ModelError(f"chains must be at most {MOST_CHAINS}, not {self.chains}")
        if self.plan not in PLANS:
            raise ModelError(f"plan must be {' or '.join(PLANS)}, not {self.plan!r}")
        if not (self.max_time is None or self.max_time > 0) or not self.max_memory > 0:
            raise ModelError("max_time and max_memory must be above 0")

    @property
    def time_limit(self) -> float:
        """A fixed number of draws has no limit unless one is given."""
        return self.max_time or (600 if self.draws is None else float("inf"))
