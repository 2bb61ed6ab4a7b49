"""Giving each chain a state of positive density.

`guesses.py` and `proposals.py` propose states, and `repair.py` mends those that are impossible.
Climbing from them to the modes is the job of the package `modes`.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import islice

import numpy as np

from bmodel.clock import Stage, stage
from bmodel.dsl.binding.build import BoundModel
from bmodel.dsl.ir.rows import Floats, Ints, concat_indices
from bmodel.dsl.reductions.pipeline import Reductions
from bmodel.runtime.mcmc.chains import Chain
from bmodel.runtime.mcmc.initialisation.entrance import Entrance
from bmodel.runtime.mcmc.initialisation.guesses import Given as Given
from bmodel.runtime.mcmc.initialisation.guesses import Request
from bmodel.runtime.mcmc.initialisation.inits import check_inits
from bmodel.runtime.mcmc.initialisation.prior_values import FROM_PRIORS, MODEST, TIMID
from bmodel.runtime.mcmc.initialisation.proposals import Proposer
from bmodel.runtime.mcmc.initialisation.refusal import refuse_to_start
from bmodel.runtime.mcmc.initialisation.repair import Repairer
from bmodel.runtime.mcmc.plans import Plan
from bmodel.stdlib.native.tasks import aligned_copy

# Each chain starts at the best of these guesses. The last is the fallback.
STYLES = (MODEST, MODEST, FROM_PRIORS, TIMID)
# Timid guesses are all alike, and chains should start apart. So one is taken only if the others'
# log density is below this, and as many times lower than its own.
POOR = -1e4
ABSURD = 30
MOST_FAILED_SEARCHES = 3


class Starter:
    """Starts the chains of any plan, and proposes further states from which to look for modes."""

    @stage(Stage.STARTING)
    def __init__(self, bound: BoundModel, reductions: Reductions, inits: Sequence[Given]) -> None:
        """`inits` has an entry for each chain."""
        self.bound = bound
        self.reductions = reductions
        self.inits = inits
        self._entrances: dict[Plan, Entrance] = {}
        self._valid: Floats | None = None  # the latest proposal that started a chain
        unknowns = reductions.simplified.unknowns
        self._counts = concat_indices(each.cells for each in unknowns if each.discrete)
        # The cells that constraints are likely to confine: those, and any that a repair moved.
        self._confined = self._counts
        for cells, numbers in {id(each[0]): each for each in inits if len(each[0])}.values():
            check_inits(bound, cells, numbers)

    @property
    def has_distinct_inits(self) -> bool:
        """Whether the user chose to start the chains apart."""
        return len({cells.tobytes() + numbers.tobytes() for cells, numbers in self.inits}) > 1

    @stage(Stage.STARTING)
    def start(self, plan: Plan, chains: list[Chain], fresh: bool) -> None:
        """Give each chain a valid state. Unless `fresh`, it has the model's unknowns to try."""
        entrance = self._entrance_to(plan)
        waiting = [
            (chain, given)
            for chain, given in zip(chains, self.inits, strict=True)
            if fresh or entrance.complete(chain.values) == -np.inf
        ]
        if not waiting:
            return
        requests = [Request(style, given) for _, given in waiting for style in STYLES]
        guesses = self._proposer.guesser.guesses(requests, chains[0].rng)
        failed: list[tuple[Chain, Given, Floats]] = []
        for chain, given in waiting:
            own = list(islice(guesses, len(STYLES)))
            best = self._best_of(own, entrance, chain, given)
            if self._take(best, entrance, chain, given):
                continue
            # The search moves `best` in place, and leaves it where it came closest.
            states = self._repairer.search(best, given, chain.rng)
            outcomes = (self._take(each, entrance, chain, given) for each in states)
            if len(failed) >= MOST_FAILED_SEARCHES or not any(outcomes):
                failed.append((chain, given, best))
        for chain, given, closest in failed:
            if not self._take_anothers(entrance, chain, given):
                refuse_to_start(self.bound, self.reductions, closest, len(given[0]) > 0)

    def proposals(self, plan: Plan, seed: np.random.SeedSequence) -> Iterator[Floats]:
        """Valid workspaces of the plan that lie far apart, the most valuable first.

        They take no notice of the user's initial values. A chain must `take_up` one to run it.
        """
        entrance = self._entrance_to(plan)
        chain = plan.new_chain(seed)
        seen: set[bytes] = set()
        for proposal, given in self._proposer.proposals(chain.rng):
            density = entrance.admit(proposal, chain.values, given[0])
            if density == -np.inf:
                lent = self._with_lent(proposal, self._confined, given)
                density = entrance.admit(lent, chain.values, given[0])
            state = chain.values[plan.graph.state].tobytes()
            if density > -np.inf and state not in seen:
                seen.add(state)
                yield aligned_copy(chain.values)

    @cached_property
    def _proposer(self) -> Proposer:
        return Proposer(self.reductions)

    @cached_property
    def _repairer(self) -> Repairer:
        return Repairer(self.reductions.simplified, self._proposer.guesser)

    def _entrance_to(self, plan: Plan) -> Entrance:
        if plan not in self._entrances:
            self._entrances[plan] = Entrance(plan, self.reductions.plain.state)
        return self._entrances[plan]

    def _best_of(
        self, guesses: list[Floats], entrance: Entrance, chain: Chain, given: Given
    ) -> Floats:
        """The best of a chain's guesses in `STYLES`, mended if need be. It may still be invalid."""

        def density_of(guess: Floats) -> float:
            return entrance.admit(guess, chain.values, given[0])

        densities = np.array([density_of(each) for each in guesses])
        if densities.max() < POOR and len(self._counts):
            for place in np.flatnonzero(densities == -np.inf):
                guesses[place] = self._with_lent(guesses[place], self._counts, given)
                densities[place] = density_of(guesses[place])
        if densities.max() < POOR and densities[-1] == -np.inf:
            invalid = [guesses[place] for place in np.flatnonzero(densities == -np.inf)]
            guesses[-1], moved = self._repairer.mended(invalid, given, chain.rng)
            densities[-1] = density_of(guesses[-1])
            self._confined = np.union1d(self._confined, moved)
        best = int(np.argmax(densities[:-1]))
        is_absurd = densities[best] < POOR and densities[best] <= ABSURD * densities[-1]
        return guesses[-1 if is_absurd else best]

    def _take(self, proposal: Floats, entrance: Entrance, chain: Chain, given: Given) -> bool:
        """Start the chain at the proposal, and return whether that is valid."""
        if entrance.admit(proposal, chain.values, given[0]) == -np.inf:
            return False
        self._valid = proposal
        return True

    def _take_anothers(self, entrance: Entrance, chain: Chain, given: Given) -> bool:
        """Start the chain where another did, but for its own initial values, if that is valid."""
        if self._valid is None:
            return False
        lent = self._with_lent(self._valid, self.reductions.plain.state, given)
        return self._take(lent, entrance, chain, given)

    def _with_lent(self, proposal: Floats, cells: Ints, given: Given) -> Floats:
        """The proposal, with these cells as in a chain that has started, unless they are given."""
        if self._valid is None:
            return proposal
        mixed = proposal.copy()
        mixed[cells] = self._valid[cells]
        mixed[given[0]] = given[1]
        return mixed
