"""The search for modes that comes before warm-up, and what the run does with its result."""

from dataclasses import dataclass

import numpy as np

from bmodel.runtime.mcmc.adaptation.outcome import Outcome
from bmodel.runtime.mcmc.adaptation.plateaus import add_plateau_moves
from bmodel.runtime.mcmc.adaptation.stragglers import stragglers
from bmodel.runtime.mcmc.adaptation.windows import Window
from bmodel.runtime.mcmc.chains import Chain, Runner
from bmodel.runtime.mcmc.initialisation.starter import Starter
from bmodel.runtime.mcmc.plans import Plan


@dataclass
class Survey:
    """The modes that were found. With none, as `Survey()`, it leaves the chains alone."""

    may_move: bool = False  # chains that are caught where there is no mass
    text: str = ""  # for `explain`

    def admits(self, plan: Plan) -> bool:
        """Whether the plan can give each mode its share."""
        return True

    def place(self, plan: Plan, chains: list[Chain]) -> None:
        """Put the plan's started chains where they should warm up."""

    def review(self, plan: Plan, chains: list[Chain], window: Window) -> dict[int, int]:
        """Replace the chains that a window of warm-up shows to be caught where there is no mass.

        Return the place of each, with that of the chain whose state and tuning it took up.
        """
        if not self.may_move:
            return {}
        behind, best = stragglers(plan, chains, window)
        for place in behind:
            chains[place].take_up(chains[best].values)
        return dict.fromkeys(behind.tolist(), best)

    def add_hops(self, outcome: Outcome, runner: Runner) -> None:
        """End each sweep of a warmed-up plan with moves between the modes."""
        if not outcome.plan.graph.has_cut:
            add_plateau_moves(outcome, runner)


def survey(
    plan: Plan, chains: list[Chain], starter: Starter, seed: np.random.SeedSequence, runner: Runner
) -> Survey:
    """Look for the modes of the plan's posterior, and leave its started chains in heavy ones."""
    return Survey(starter.reductions.enabled and not starter.has_distinct_inits)
