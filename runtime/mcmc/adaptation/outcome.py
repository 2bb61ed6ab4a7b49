"""What a warm-up is for, and what it leaves."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from bmodel.dsl.ir.rows import Floats, ints
from bmodel.runtime.mcmc.adaptation.options import OPTIONS
from bmodel.runtime.mcmc.adaptation.windows import Window
from bmodel.runtime.mcmc.chains import Chain, Schedule, Update
from bmodel.runtime.mcmc.plans import Plan
from bmodel.runtime.mcmc.samplers import hamiltonian as hmc


class Precedent(NamedTuple):
    """What the warm-up of a model with other data found, from which a refit starts.

    The metric is not among it: the curvature at the new mode is a better first guess.
    """

    title: str  # of the plan
    settings: Floats  # of its Hamiltonian block, if it has one: the cells `hmc.CARRIED`


class Goal(NamedTuple):
    """What the user asked for, which decides how much tuning can repay its cost."""

    ess: float
    warmup: int | None = None  # sweeps, if the user fixed them
    sweeps: float = np.inf  # of sampling, likewise
    precedent: Precedent | None = None
    least_ess_share: float = 0  # of the sweeps, below which a fixed number of them disappoints


@dataclass(frozen=True)
class Pilot:
    """The first sweeps with frozen tuning. They measure a plan, and are the run's first draws."""

    schedule: Schedule  # that made them
    window: Window  # it records the divergences so far and then the state, if there is room
    trajectories: Floats | float = 0  # that each chain made
    divergent: float = 0  # the share of them

    @property
    def length(self) -> int:
        """The sweeps whose states it has kept."""
        return self.window.draws if self.window.recorded.size else 0

    @property
    def states(self) -> Floats:
        """As (chains, sweeps, cells)."""
        return self.window.recorded[..., 1:]

    @property
    def divergences(self) -> Floats:
        """As (chains, sweeps)."""
        return self.window.recorded[..., 0]

    @property
    def cost(self) -> float:
        return self.window.cost

    @property
    def disagrees(self) -> bool:
        """Whether the chains' log densities differ by more than chance."""
        return self.window.rhat > OPTIONS.agreeing_rhat + OPTIONS.rhat_noise / self.window.draws


@dataclass
class Outcome:
    """A plan's chains, and what their warm-up has shown so far."""

    plan: Plan
    chains: list[Chain]
    schedule: Schedule
    sweeps: int = 0  # of warm-up
    is_tuned: bool = False
    pilot: Pilot | None = None
    first_divergent: float = 0  # the share of trajectories, before steps were shortened

    def add_updates(self, updates: list[Update]) -> None:
        """End each sweep with these, and move the chains to the plan's extended target."""
        self.schedule = replace(self.schedule, updates=[*self.schedule.updates, *updates])
        for chain in self.chains:
            chain.move_to(self.plan.target)

    @property
    def precedent(self) -> Precedent:
        block = self.plan.block
        cells = block.at["state"] + ints(hmc.CARRIED) if block else ints([])
        return Precedent(self.plan.title, self.chains[0].values[cells])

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
    def divergent(self) -> float:
        return max(self.first_divergent, self.pilot.divergent if self.pilot else 0)

    @property
    def diverges(self) -> bool:
        return self.divergent > self.tolerated

    @property
    def is_reliable(self) -> bool:
        """A stuck chain can show a fine ESS, and divergences show that a region is missed."""
        return not (self.diverges or (self.pilot is not None and self.pilot.disagrees))
