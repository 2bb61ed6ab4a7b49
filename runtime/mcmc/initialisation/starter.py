"""Giving each chain a state of positive density."""

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np

from bmodel.dsl.binding.build import BoundModel
from bmodel.dsl.ir.evaluator import run_steps
from bmodel.dsl.ir.rows import Floats, Ints
from bmodel.dsl.reductions.pipeline import Reductions
from bmodel.runtime.mcmc.chains import Chain
from bmodel.runtime.mcmc.initialisation.guesses import TIMID, Guesser
from bmodel.runtime.mcmc.initialisation.inits import check_inits
from bmodel.runtime.mcmc.initialisation.refusal import refuse_to_start
from bmodel.runtime.mcmc.initialisation.search import Search, meet_equations
from bmodel.runtime.mcmc.initialisation.suggestions import DataFit
from bmodel.runtime.mcmc.plans import Plan
from bmodel.runtime.target import Target

Given = tuple[Ints, Floats]
"""The cells that the user gave one chain initial values for, and those values."""

# For each guess in turn, the share of vague priors that it draws from.
PRIOR_SHARES = (0, 0, 1, TIMID, 0.5, 0, 0.5, 1)
ENOUGH_GUESSES = 3
POOR = 1e4  # minus a log density, beyond which a timid guess is tried too
ABSURD = 30  # the factor by which that must beat the others
SEARCHES = 8
SWEEPS = 70  # in each search
NEAR = 3  # the first searches take short steps, which keep the values sane
SEARCH_WORK = 2e10  # instructions
CONFLICT = 4.5  # a fall in a prior's log density: for a normal, three standard deviations


class Proposer:
    """Proposes values for the model's own unknowns, in a workspace of its own."""

    def __init__(self, reductions: Reductions) -> None:
        target = Target(reductions.plain)
        self.graph = target.graph
        self.guesser = Guesser(target.graph, reductions.simplified)
        self.fit = DataFit(target.graph, reductions.simplified)
        self.values = target.workspace()

    def guess(self, chain: Chain, given: Given, prior_share: float) -> None:
        """Fill the workspace with a guess, made with the chain's random stream."""
        cells, numbers = given
        chain.attach_stream(self.values)
        self.values[cells] = numbers
        self.guesser.guess(self.values, self.graph.mask(cells), chain.rng, prior_share)

    def sort(self, given: Given, direction: int) -> None:
        """Put each array of real numbers in rising order, or in falling order for -1."""
        for unknown in self.graph.unknowns_but(given[0]):
            if unknown.geometry == "free" and not unknown.discrete:
                self.values[unknown.cells] = np.sort(self.values[unknown.cells])[::direction]

    def hand_to(self, plan: Plan, chain: Chain) -> float:
        """Make the proposal the chain's state, and return its log density."""
        state = self.graph.state
        cells = state[~plan.base.memory.known[state]]
        chain.values[cells] = self.values[cells]
        _enter(plan, chain.values)
        meet_equations(plan.base, chain.values)
        return _start_density(plan, chain)


class Starter:
    """Starts the chains of any plan: by guesses, or failing those by a search."""

    def __init__(self, bound: BoundModel, reductions: Reductions, inits: Sequence[Given]) -> None:
        """`inits` has an entry for each chain."""
        self.bound = bound
        self.reductions = reductions
        self.inits = inits
        self.searches: dict[tuple[Plan, bytes], Search] = {}
        for cells, numbers in {id(each[0]): each for each in inits if len(each[0])}.values():
            check_inits(bound, cells, numbers)

    @property
    def has_distinct_inits(self) -> bool:
        """Whether the user chose to start the chains apart."""
        return len({cells.tobytes() + numbers.tobytes() for cells, numbers in self.inits}) > 1

    @cached_property
    def proposer(self) -> Proposer:
        return Proposer(self.reductions)

    def start(self, plan: Plan, chains: list[Chain], fresh: bool) -> None:
        """Give each chain a valid state. Unless `fresh`, it has the model's unknowns to try."""
        for place, (chain, given) in enumerate(zip(chains, self.inits, strict=True)):
            if not fresh:
                _enter(plan, chain.values)
            if fresh or _start_density(plan, chain) == -np.inf:
                # Either kind of guess can lead into a trap, so chains differ in which they try.
                order = PRIOR_SHARES if place % 2 == 0 else sorted(PRIOR_SHARES, key=abs)
                if not self._best_guess(plan, chain, given, order):
                    self._search(plan, chain, given)

    def proposals(self, plan: Plan, seed: np.random.SeedSequence) -> Iterator[Floats]:
        """Valid workspaces of the plan that lie far apart, the most valuable first."""
        own_seed, scouting_seed = seed.spawn(2)
        chain = plan.new_chain(own_seed)
        nothing = (np.zeros(0, dtype=np.int64), np.zeros(0))
        for prior_share in (TIMID, *PRIOR_SHARES[::-1]):
            if self._guess(plan, chain, nothing, prior_share) > -np.inf:
                yield chain.values.copy()
            if prior_share == TIMID:
                yield from (scout.values for scout in self.scouts(plan, scouting_seed))

    @np.errstate(all="ignore")
    def scouts(self, plan: Plan, seed: np.random.SeedSequence) -> list[Chain]:
        """Chains that start at the data and at the priors, or none if the two are not at odds."""
        proposer = self.proposer
        fit = proposer.fit
        if not fit.is_possible:
            return []
        seeds = seed.spawn(3)
        at_priors = plan.new_chain(seeds[1])
        proposer.guess(at_priors, (np.zeros(0, dtype=np.int64), np.zeros(0)), 0)
        guessed = proposer.values.copy()
        fitted = guessed.copy()
        fit.fit_locations(fitted)
        surprise = fit.prior_log_densities(guessed) - fit.prior_log_densities(fitted)
        if not (surprise > CONFLICT).any():
            return []
        starts = [(plan.new_chain(seeds[0]), fitted), (at_priors, guessed)]
        if fit.effect_columns:
            # In a hierarchy, a large variance of the effects can also explain the gap.
            between = guessed.copy()
            fit.fit_locations(between, effects_only=True)
            starts.append((plan.new_chain(seeds[2]), between))
        scouts = []
        for scout, values in starts:
            proposer.values[:] = values
            fit.scatter_effects(proposer.values, scout.rng)
            fit.fit_scales(proposer.values)
            if proposer.hand_to(plan, scout) > -np.inf:
                scouts.append(scout)
        return scouts

    def _guess(self, plan: Plan, chain: Chain, given: Given, prior_share: float) -> float:
        self.proposer.guess(chain, given, prior_share)
        return self.proposer.hand_to(plan, chain)

    def _best_guess(self, plan: Plan, chain: Chain, given: Given, order: Sequence[float]) -> bool:
        """Put the chain at the best of a few guesses, and return whether any was valid."""
        state = plan.base.state
        enough = 1 if np.isin(state, given[0]).all() else ENOUGH_GUESSES
        found: list[tuple[float, Floats]] = []
        for prior_share in order:
            if (density := self._guess(plan, chain, given, prior_share)) > -np.inf:
                found.append((density, chain.values[state]))
            if len(found) >= enough:
                break
        if not found:
            return False
        if (best := max(each[0] for each in found)) < -POOR:
            if (density := self._guess(plan, chain, given, TIMID)) > best / ABSURD:
                found.append((density, chain.values[state]))
        chain.values[state] = max(found, key=lambda each: each[0])[1]
        return _start_density(plan, chain) > -np.inf

    def _search(self, plan: Plan, chain: Chain, given: Given) -> None:
        """Repair guesses until one is valid, or refuse to start."""
        # A constraint of order that only says yes or no gives a search nothing to follow.
        for direction in (1, -1):
            self.proposer.guess(chain, given, 0)
            self.proposer.sort(given, direction)
            if self.proposer.hand_to(plan, chain) > -np.inf:
                return
        if (key := (plan, given[0].tobytes())) not in self.searches:
            self.searches[key] = Search(plan.base, given[0])
        search = self.searches[key]
        values = search.target.workspace()
        chain.attach_stream(values)
        state = plan.base.state
        work = 0.0
        for sweep in range(SEARCHES * SWEEPS):
            attempt, number = divmod(sweep, SWEEPS)
            if number == 0:
                self._guess(plan, chain, given, PRIOR_SHARES[attempt])
                values[state] = chain.values[state]
            work += search.sweep(values, number, far=attempt >= NEAR)
            chain.values[state] = values[state]
            if _start_density(plan, chain) > -np.inf:
                return
            if work > SEARCH_WORK:
                break
        refuse_to_start(self.bound, self.reductions.plain, chain.values, len(given[0]) > 0)


def _enter(plan: Plan, values: Floats) -> None:
    """Give the unknowns that reductions added their values."""
    for recovery in plan.base.recoveries:
        run_steps(recovery.entry, values)


def _start_density(plan: Plan, chain: Chain) -> float:
    """Bring a block's coordinates up to date. Return the log density, or -inf if it is invalid."""
    if plan.block:
        plan.block.to_coordinates(chain.values)
    density = plan.log_density(chain.values)
    is_valid = np.isfinite(density) and np.isfinite(chain.values[plan.graph.state]).all()
    return density if is_valid else -np.inf
