"""What a warm-up is for, and what it leaves."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from bmodel.dsl.ir.rows import Floats
from bmodel.runtime.mcmc.adaptation.options import OPTIONS
from bmodel.runtime.mcmc.chains import Chain, Schedule, Update
from bmodel.runtime.mcmc.plans import Plan


class Goal(NamedTuple):
    """What the user asked for, which decides how much tuning can repay its cost."""

    ess: float
    warmup: int | None = None  # sweeps, if the user fixed them


@dataclass(frozen=True)
class Pilot:
    """The first sweeps with frozen tuning. They measure a plan, and are the run's first draws."""

    schedule: Schedule  # that made them
    states: Floats  # as (chains, sweeps, cells). It has no sweeps if they were too large to keep
    divergences: Floats  # so far, as (chains, sweeps)
    ess_share: float  # of the draws, for the slowest quantity
    cost: float  # instructions for one effective draw of that
    disagrees: bool  # the chains' log densities differ by more than chance
    trajectories: Floats | float = 0  # that each chain made
    divergent: float = 0  # the share of them

    @property
    def length(self) -> int:
        """The sweeps whose states it has kept."""
        return int(self.states.shape[1])


@dataclass
class Outcome:
    """A plan's chains, and what their warm-up has shown so far."""

    plan: Plan
    chains: list[Chain]
    schedule: Schedule
    sweeps: int = 0  # of warm-up
    is_tuned: bool = False
    pilot: Pilot | None = None
    divergent: float = 0  # the share of trajectories that diverged before steps were shortened
    highest: Floats = field(default_factory=lambda: np.zeros(0))  # of unbounded counts, by cell

    def add_updates(self, updates: list[Update]) -> None:
        """End each sweep with these, and move the chains to the plan's extended target."""
        self.schedule = replace(self.schedule, updates=[*self.schedule.updates, *updates])
        for chain in self.chains:
            chain.move_to(self.plan.target)

    @property
    def cost(self) -> float:
        """The instructions for one effective draw of the slowest quantity."""
        return self.pilot.cost if self.pilot else np.inf

    @property
    def tolerated(self) -> float:
        """The share of trajectories that may diverge."""
        if self.plan.block and self.plan.block.shared:
            return OPTIONS.tolerated_divergence_with_sweeps
        return OPTIONS.tolerated_divergence

    @property
    def diverges(self) -> bool:
        return self.divergent > self.tolerated

    @property
    def is_reliable(self) -> bool:
        """A stuck chain can show a fine ESS, and divergences show that a region is missed."""
        return not (self.diverges or (self.pilot is not None and self.pilot.disagrees))
