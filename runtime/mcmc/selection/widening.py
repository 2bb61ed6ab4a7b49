"""Widening the ranges over which counts are summed, where the posterior nears their edges."""

import numpy as np

from bmodel.dsl.ir.rows import Floats, concat_indices
from bmodel.runtime.mcmc.adaptation.warmup import Budget, Outcome
from bmodel.runtime.mcmc.chains import Runner
from bmodel.runtime.mcmc.initialisation.starter import Starter
from bmodel.runtime.mcmc.selection.candidates import Candidates
from bmodel.runtime.mcmc.selection.trial import Trial, carry_over, warm_up_of
from bmodel.runtime.recording import Recorder

PILOT_DRAWS = 2000  # over all chains, which a tail with half a percent of the mass will show in
LEAST_PILOT = 100  # in each chain
PILOT_WORK = 4e9  # instructions
LOSER_PILOT = 10  # in each chain: ranges that made a plan lose are met at once


@np.errstate(all="ignore")
def widen_count_ranges(
    trial: Trial,
    candidates: Candidates,
    seed: np.random.SeedSequence,
    starter: Starter,
    runner: Runner,
) -> None:
    """Warm up a plan with wider ranges, again and again, until they have room or cannot grow."""
    while narrow := next((each for each in trial.tried if each.plan.count_ranges), None):
        is_best = narrow is trial.best
        highest = _highest_counts(narrow, runner, _pilot_length(narrow) if is_best else LOSER_PILOT)
        ranges = [each.widened(highest) for each in narrow.plan.count_ranges]
        if ranges == narrow.plan.count_ranges or not (plan := candidates.in_count_ranges(ranges)):
            return
        own_seed, *seeds = seed.spawn(len(narrow.chains) + 1)
        chains = [plan.new_chain(each) for each in seeds]
        carry_over(trial.best, candidates.reductions.simplified.state, chains)
        starter.start(plan, chains, fresh=False)
        warming = warm_up_of(plan, runner, np.random.default_rng(own_seed), chains)
        # A plan that lost to narrow ranges would be slower still in the tail that they missed.
        budget = Budget() if is_best else Budget(trial.best.score, rivals=1)
        wider = warming.complete(None, True, budget)
        trial.tried = [wider if each is narrow else each for each in trial.tried]
        if is_best or wider.score < trial.best.score:
            wider.restarts += trial.best.restarts
            trial.best = wider


def _pilot_length(outcome: Outcome) -> int:
    affordable = min(PILOT_DRAWS, PILOT_WORK / outcome.cost)
    return max(int(affordable / len(outcome.chains)), LEAST_PILOT)


def _highest_counts(outcome: Outcome, runner: Runner, draws: int) -> Floats:
    """By cell, the highest value that each summed count takes in a pilot run."""
    plan = outcome.plan
    cells = concat_indices(each.counts.first for each in plan.count_ranges)
    target = plan.target.extended(plan.graph)
    recorder = Recorder(target.compile_recovery(cells), cells)
    for chain in outcome.chains:
        chain.move_to(target)
    batch = runner.advance(outcome.chains, outcome.schedule, recorder, draws)
    highest = np.zeros(target.memory.size)
    highest[cells] = batch.columns.max(axis=(0, 2))
    return highest
