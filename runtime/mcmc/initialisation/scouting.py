"""Finding the modes that hold the mass, when the data and the priors point to different ones."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bmodel.dsl.ir.rows import Floats
from bmodel.runtime.mcmc.adaptation.options import OPTIONS
from bmodel.runtime.mcmc.adaptation.stragglers import log_masses
from bmodel.runtime.mcmc.adaptation.warmup import Budget, WarmUp
from bmodel.runtime.mcmc.adaptation.windows import Window, largest_rhat
from bmodel.runtime.mcmc.chains import Chain
from bmodel.runtime.mcmc.samplers.hamiltonian import HOPPING_SWEEPS

CLIMBING, WEIGHING = 200, 200  # sweeps
MOST_CLIMBS = 4
SETTLED = 1.1  # an R-hat of the log density
NEGLIGIBLE = np.log(1000)  # a ratio of masses
APART = 2.0  # an R-hat that tells two modes from one


@dataclass(eq=False)
class Mode:
    """Where one chain settled by itself: its last memory, some of its draws, and their log mass."""

    values: Floats
    window: Window
    log_mass: float

    @property
    def draws(self) -> Floats:
        """As (watched cells, draws)."""
        return self.window.watched[:, 0]

    @property
    def entropy(self) -> float:
        return self.log_mass - float(self.window.density.mean())

    def is_same(self, other: "Mode") -> bool:
        return largest_rhat(np.stack([self.draws, other.draws], axis=1)) < APART


def explore(warming: WarmUp) -> Mode:
    """The mode of the warm-up's one chain."""
    if warming.plan.block:
        warming.first_warmup_sweep = (
            HOPPING_SWEEPS  # a leap could leave the mode before it is weighed
        )
    for doubling in range(MOST_CLIMBS):
        warming.settle(warming.outcome.sweeps + CLIMBING * 2**doubling, Budget())
        window = warming.run(WEIGHING)
        # A chain that is still on its way would be weighed too light.
        if window.rhat < SETTLED or warming.spent > OPTIONS.polish_work:
            break
    log_mass = float(log_masses(warming.plan.graph, window)[0])
    return Mode(warming.chains[0].values.copy(), window, log_mass)


def modes_of(explorers: Sequence[WarmUp]) -> list[Mode]:
    """Each explorer warms up one chain of the same plan."""
    return [explore(explorer) for explorer in explorers]


def heavy_modes(found: Sequence[Mode]) -> list[Mode]:
    """The distinct modes whose mass is not negligible, the heaviest first."""
    heaviest, *others = sorted(found, key=lambda mode: -mode.log_mass)
    # The spread of the log density bounds the error of a mass from so short a run.
    least = heaviest.log_mass - NEGLIGIBLE - heaviest.window.density.std()
    heavy = [heaviest]
    for mode in others:
        if mode.log_mass >= least and not any(map(mode.is_same, heavy)):
            heavy.append(mode)
    return heavy


def move_to(chains: Sequence[Chain], own: Sequence[Mode], wanted: Sequence[Mode]) -> int:
    """Deal the chains out from their `own` modes among the wanted. Return how many had to move."""
    moved = 0
    for place, (chain, mode) in enumerate(zip(chains, own, strict=True)):
        target = wanted[place % len(wanted)]
        if not mode.is_same(target):
            chain.take_up(target.values)
            moved += 1
    return moved
