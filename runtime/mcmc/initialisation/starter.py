"""Giving each chain a state of positive density."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from bmodel.dsl.binding.build import Bound
from bmodel.dsl.ir.evaluator import run_steps
from bmodel.dsl.ir.rows import Floats, Ints
from bmodel.runtime.mcmc.chains import Chain
from bmodel.runtime.mcmc.initialisation.guesses import TIMID, Guesser
from bmodel.runtime.mcmc.initialisation.inits import check_inits
from bmodel.runtime.mcmc.initialisation.refusal import refuse_to_start
from bmodel.runtime.mcmc.initialisation.search import Search, meet_equations
from bmodel.runtime.mcmc.initialisation.suggestions import DataFit
from bmodel.runtime.mcmc.plans import Plan
from bmodel.runtime.mcmc.selection.candidates import Planner

Given = tuple[Ints, Floats]

# For each guess in turn, the share of vague priors that it draws from.
PRIOR_SHARES = (0, 0, 1, TIMID, 0.5, 0, 0.5, 1)
ENOUGH_GUESSES = 3
POOR, ABSURD = 1e4, 30  # a log density, and by what factor a timid guess must beat it
SEARCHES, SWEEPS = 8, 70
NEAR = 3  # the first searches take short steps, which keep the values sane
SEARCH_WORK = 2e10
CONFLICT = 4.5  # a fall in a prior's log density: for a normal, three standard deviations


class Starter:
    """`inits` has the given cells and their values, for each chain."""

    def __init__(self, bound: Bound, planner: Planner, inits: Sequence[Given]) -> None:
        self.bound, self.planner, self.inits = bound, planner, inits
        self.searches: dict[tuple[Plan, bytes], Search] = {}
        for cells, numbers in {id(each[0]): each for each in inits if len(each[0])}.values():
            check_inits(bound, cells, numbers)

    @cached_property
    def guesser(self) -> Guesser:
        return Guesser(self.planner.plain, self.planner.tidy)

    def __call__(self, plan: Plan, chains: list[Chain], fresh: bool) -> None:
        """Unless `fresh`, the chains have values of the model's own unknowns to try first."""
        for place, (chain, given) in enumerate(zip(chains, self.inits, strict=True)):
            if not fresh:
                enter(plan, chain.catch_up(plan.base.memory))
            if fresh or start_density(plan, chain) == -np.inf:
                # Either kind of guess can lead into a trap, so chains differ in which they try.
                order = PRIOR_SHARES if place % 2 == 0 else sorted(PRIOR_SHARES, key=abs)
                if not self.best_guess(plan, chain, given, order):
                    self.search(plan, chain, given)

    @np.errstate(all="ignore")
    def scouts(self, plan: Plan, seed: np.random.SeedSequence) -> list[Chain]:
        """Chains that start at the data and at the priors, or none if the two are not at odds."""
        fit = DataFit(self.planner.plain, self.planner.tidy)
        if not fit.is_possible:
            return []
        at_data, at_priors, between = (Chain(each) for each in seed.spawn(3))
        guessed = at_priors.catch_up(plan.base.memory)
        self.guesser.guess(guessed, plan.base.mask(), at_priors.rng, 0)
        fitted = at_data.catch_up(plan.base.memory)
        fitted[1:] = guessed[1:]
        fit.fit_locations(fitted)
        surprise = fit.prior_log_densities(guessed) - fit.prior_log_densities(fitted)
        if not (surprise > CONFLICT).any():
            return []
        scouts = [at_data, at_priors]
        if fit.effect_columns:
            # In a hierarchy, a large variance of the effects can also explain the gap.
            values = between.catch_up(plan.base.memory)
            values[1:] = guessed[1:]
            fit.fit_locations(values, effects_only=True)
            scouts.append(between)
        for scout in scouts:
            values = scout.catch_up(plan.base.memory)
            fit.scatter_effects(values, scout.rng)
            fit.fit_scales(values)
            enter(plan, values)
            meet_equations(plan.base, values)
        return [scout for scout in scouts if start_density(plan, scout) > -np.inf]

    def guess(
        self, plan: Plan, chain: Chain, given: Given, prior_share: float, direction: int = 0
    ) -> float:
        """With a `direction` of 1 or -1, each array of real numbers is put in that order."""
        guesser = self.guesser
        values = chain.catch_up(plan.base.memory)
        values[given[0]] = given[1]
        guesser.guess(values, plan.base.mask(given[0]), chain.rng, prior_share)
        for unknown in self.planner.plain.unknowns_but(given[0]) if direction else ():
            if unknown.geometry == "free" and not unknown.discrete:
                values[unknown.cells] = np.sort(values[unknown.cells])[::direction]
        enter(plan, values)
        meet_equations(plan.base, values)
        return start_density(plan, chain)

    def best_guess(self, plan: Plan, chain: Chain, given: Given, order: Sequence[float]) -> bool:
        state, found = plan.base.state, list[tuple[float, Floats]]()
        for prior_share in order:
            if (level := self.guess(plan, chain, given, prior_share)) > -np.inf:
                found.append((level, chain.values[state]))
            if len(found) >= (1 if np.isin(state, given[0]).all() else ENOUGH_GUESSES):
                break
        if found and (best := max(each[0] for each in found)) < -POOR:
            if (level := self.guess(plan, chain, given, TIMID)) > best / ABSURD:
                found.append((level, chain.values[state]))
        if found:
            chain.values[state] = max(found, key=lambda each: each[0])[1]
        return bool(found) and start_density(plan, chain) > -np.inf

    def search(self, plan: Plan, chain: Chain, given: Given) -> None:
        # A constraint of order that only says yes or no gives a search nothing to follow.
        if any(self.guess(plan, chain, given, 0, direction) > -np.inf for direction in (1, -1)):
            return
        if (key := (plan, given[0].tobytes())) not in self.searches:
            self.searches[key] = Search(plan.base, given[0])
        work = 0.0
        for sweep in range(SEARCHES * SWEEPS):
            if sweep % SWEEPS == 0:
                self.guess(plan, chain, given, PRIOR_SHARES[sweep // SWEEPS])
            work += self.searches[key].sweep(chain.values, sweep % SWEEPS, sweep >= NEAR * SWEEPS)
            if start_density(plan, chain) > -np.inf:
                return
            if work > SEARCH_WORK:
                break
        refuse_to_start(self.bound, self.planner.plain, chain.values, len(given[0]) > 0)


def enter(plan: Plan, values: Floats) -> None:
    """Give the unknowns that rewrites added their values."""
    for recovery in plan.base.recoveries:
        run_steps(recovery.entry, values)


def start_density(plan: Plan, chain: Chain) -> float:
    density, to_coordinates = plan.log_density, plan.block and plan.block.to_coordinates
    values = chain.catch_up(plan.base.memory)
    if to_coordinates:
        to_coordinates(values)
    found = density(values)
    return found if np.isfinite(found) and np.isfinite(values[plan.graph.state]).all() else -np.inf
