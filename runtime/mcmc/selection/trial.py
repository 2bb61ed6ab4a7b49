"""Choosing a plan so that the whole wait is short: always work on what promises to end first.

A prospect promises its guessed wait, and a tuned plan the sampling that its pilot predicts. A plan
in warm-up is expected to need several times what it has spent, so its budget doubles with its
windows, and a plan that loses seldom costs much more than the winner's own wait.
"""

from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from bmodel.dsl.ir.evaluator import run_steps
from bmodel.dsl.ir.rows import Floats, Ints
from bmodel.dsl.reductions.counts.chains import drawn_totals
from bmodel.dsl.reductions.recovery import recovery_phases
from bmodel.grammar.errors import ModelError
from bmodel.runtime.mcmc.adaptation.block_warmup import BlockWarmUp
from bmodel.runtime.mcmc.adaptation.outcome import Goal, Outcome
from bmodel.runtime.mcmc.adaptation.stand_ins import fit_first_stand_ins
from bmodel.runtime.mcmc.adaptation.warmup import WarmUp
from bmodel.runtime.mcmc.chains import Chain, Runner
from bmodel.runtime.mcmc.initialisation.starter import Starter
from bmodel.runtime.mcmc.modes.survey import Survey, survey
from bmodel.runtime.mcmc.plans import Plan
from bmodel.runtime.mcmc.rules.rounded_block import RoundedBlock
from bmodel.runtime.mcmc.selection.candidates import Candidates, has_finite_total
from bmodel.runtime.mcmc.selection.costs import Wait, wait_of
from bmodel.runtime.mcmc.selection.prospects import (
    Prospect,
    to_make,
    unsummed_prospects,
    with_large_counts,
)

MARGIN = 1.3  # by which a prospect must promise to beat a plan that is under way
WORK_TO_COME = 1.5  # times what a plan has spent, while its chains have not settled
SETUP_PER_SPENT = 1  # likewise, the most to pay for a rival: the first windows are poor evidence
CLOSE = 30  # times a tuned plan's wait, within which a rival could win if the pilot is misleading
# A plan that diverges or disagrees is used only if no other promises to end within this many
# times its own wait, and this many instructions more.
PATIENCE = 5
LEAST_PATIENCE = 3e9
PATIENCE_FOR_BETTER_DRAWS = 1.5e9  # likewise, if a fixed number of its draws would be worth little
ROOMY_SHARE = 0.4  # of the largest total that can be summed over, which no start may pass
TYPICAL_AFTER = 100  # sweeps, when chains show the sizes of their counts
SHORTEST_COMPARED = 200  # sweeps of a fixed warm-up, below which only the first plan is tried


@dataclass
class Trial:
    """The plans of one run: those that have been warmed up, and those that might yet be."""

    candidates: Candidates
    starter: Starter
    runner: Runner
    seed: np.random.SeedSequence
    goal: Goal
    prospects: list[Prospect]
    attempts: list[WarmUp] = field(default_factory=list)
    survey: Survey = field(default_factory=Survey)
    best: Outcome = field(init=False)  # of the plan in use
    _suggestions: set[str] = field(default_factory=set)

    @property
    def tried(self) -> list[Outcome]:
        return [each.outcome for each in self.attempts]

    @np.errstate(all="ignore")  # a chain may be anywhere, even at infinity
    def run(self) -> None:
        """Warm plans up until one is tuned, and no other promises a shorter wait."""
        leader = self._first_attempt()
        is_compared = self.goal.warmup is None or self.goal.warmup >= SHORTEST_COMPARED
        while is_compared and leader.plan.graph.unknowns:
            leader = min(self.attempts, key=self._promise)
            most_setup = np.inf if leader.is_settled else SETUP_PER_SPENT * leader.spent
            if plan := self._next_plan(self._promise(leader) / MARGIN, most_setup):
                self.attempts.append(self.warm_up_of(plan, self.chains_from(leader.outcome, plan)))
            elif not leader.outcome.is_tuned:
                leader.advance()
            elif leader.may_lengthen_pilot and self._has_close_rival(leader):
                leader.lengthen_pilot()
            else:
                break
            self._add_suggested_by(leader.outcome)
        self.best = leader.complete()

    def _first_attempt(self) -> WarmUp:
        """Start the most promising plan that can share the draws out among the modes."""
        plan = self._next_plan(np.inf)
        assert plan is not None, "Gibbs sampling takes any model"
        chains = self._chains_within_capacity(plan)
        if chains is None:
            self.prospects = list(unsummed_prospects(self.candidates))
            return self._first_attempt()
        if not self.survey.admits(plan) and (other := self._next_plan(np.inf)):
            plan = other
            chains = self._surveyed_chains(plan)
        self.attempts.append(self.warm_up_of(plan, chains))
        return self.attempts[0]

    def _chains_within_capacity(self, plan: Plan) -> list[Chain] | None:
        """None if the plan sums over totals that prove too large for that."""
        for _, cells, capacity in drawn_totals(plan.graph):
            with suppress(ModelError):  # if the model is at fault, the next plan will say so
                chains = self._surveyed_chains(plan)
                if np.max(_recovered(plan, chains, chains, cells)) < ROOMY_SHARE * capacity:
                    return chains
            return None
        return self._surveyed_chains(plan)

    def _surveyed_chains(self, plan: Plan) -> list[Chain]:
        chains = self._new_chains(plan)
        if plan.graph.unknowns or not has_finite_total(plan.graph):
            self.starter.start(plan, chains, fresh=True)
            fit_first_stand_ins(plan, chains)
            if self.goal.warmup != 0:
                self.survey = survey(plan, chains, self.starter, self.seed.spawn(1)[0], self.runner)
        return chains

    def _new_chains(self, plan: Plan) -> list[Chain]:
        return [plan.new_chain(each) for each in self.seed.spawn(len(self.starter.inits))]

    def chains_from(self, source: Outcome, plan: Plan) -> list[Chain]:
        """Chains for a plan, which start where those of another are."""
        chains = self._new_chains(plan)
        if plan.graph.unknowns:
            carry_over(source, self.candidates.reductions.simplified.state, chains)
            self.starter.start(plan, chains, fresh=False)
        return chains

    def warm_up_of(self, plan: Plan, chains: list[Chain]) -> WarmUp:
        """The kind of warm-up that the plan needs."""
        if not plan.graph.unknowns:
            return WarmUp(plan, chains, self.runner, self.goal._replace(warmup=0))
        if plan.block:
            rng = np.random.default_rng(*self.seed.spawn(1))
            return BlockWarmUp(plan, chains, self.runner, self.goal, rng, self.survey.review)
        return WarmUp(plan, chains, self.runner, self.goal, self.survey.review)

    def _next_plan(self, limit: float, most_setup: float = np.inf) -> Plan | None:
        """The most promising plan that has not been tried, if its wait is within the limits."""
        while self.prospects:
            prospect = min(self.prospects, key=self._expected_wait)
            if self._expected_wait(prospect) > limit or prospect.wait.setup > most_setup:
                break
            self.prospects.remove(prospect)
            if prospect.plan and self.survey.admits(prospect.plan):
                return prospect.plan
            self.prospects += prospect.unfold()
        return None

    def _expected_wait(self, prospect: Prospect) -> float:
        """The plan that won for other data comes first. It still has to hold its own."""
        precedent = self.goal.precedent
        if precedent and not self.attempts and precedent.title.startswith(prospect.title):
            return -len(prospect.title)
        return prospect.wait.total(self.goal.ess)

    def _promise(self, attempt: WarmUp) -> float:
        """The instructions that the run still needs, if it takes this plan."""
        sampling = attempt.hoped_cost * self.goal.ess
        outcome = attempt.outcome
        if not attempt.is_settled:
            return max(sampling, WORK_TO_COME * attempt.spent)
        if outcome.is_tuned and not outcome.is_reliable:
            return PATIENCE * sampling + attempt.spent + LEAST_PATIENCE
        if outcome.pilot and outcome.pilot.window.ess_share < self.goal.least_ess_share:
            return sampling + PATIENCE_FOR_BETTER_DRAWS
        return sampling

    def _has_close_rival(self, leader: WarmUp) -> bool:
        waits = list(map(self._expected_wait, self.prospects))
        waits += [self._promise(each) for each in self.attempts if each is not leader]
        return min(waits, default=np.inf) < CLOSE * self._promise(leader)

    def _add_suggested_by(self, outcome: Outcome) -> None:
        """Add the plans that only a warm-up can show the need or the means for, each once."""
        plan = outcome.plan
        if not plan.block or plan.block.shared or isinstance(plan.block, RoundedBlock):
            return
        if outcome.sweeps > TYPICAL_AFTER and self._is_new("large counts"):
            self.prospects += with_large_counts(self.candidates, outcome)
        may_share = outcome.is_tuned and "hmc" not in self.candidates.pins.values()
        if may_share and outcome.diverges and self._is_new(plan.title):
            wait = Wait(2 * wait_of(plan).setup, outcome.cost)
            make = partial(self.candidates.interleaved, plan, outcome.cost)
            self.prospects.append(to_make(plan.title, wait, make))

    def _is_new(self, suggestion: str) -> bool:
        is_new = suggestion not in self._suggestions
        self._suggestions.add(suggestion)
        return is_new


def _recovered(plan: Plan, states: list[Chain], streams: list[Chain], cells: Ints) -> list[Floats]:
    """Some cells at the states of a plan's chains, each drawn from the stream of another."""
    phases = recovery_phases(plan.graph, cells)
    draws = []
    for settled, chain in zip(states, streams, strict=True):
        values = settled.values.copy()
        chain.attach_stream(values)
        for steps, _ in phases:
            run_steps(steps, values)
        draws.append(values[cells])
    return draws


def carry_over(source: Outcome, cells: Ints, chains: list[Chain]) -> None:
    """Give the chains a draw of these cells of the model, from a plan that has warmed up."""
    draws = _recovered(source.plan, source.chains, chains, cells)
    for chain, drawn in zip(chains, draws, strict=True):
        chain.values[cells] = drawn
