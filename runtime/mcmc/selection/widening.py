"""Widening the ranges over which counts are summed, where the posterior nears their edges."""

import numpy as np

from bmodel.dsl.ir.rows import Floats, concat_indices
from bmodel.runtime.mcmc.adaptation.outcome import Outcome
from bmodel.runtime.mcmc.chains import Runner
from bmodel.runtime.mcmc.selection.trial import Trial
from bmodel.runtime.recording import Recorder

PILOT_DRAWS = 2000  # over all chains, which a tail with half a percent of the mass will show in
LEAST_PILOT = 100  # in each chain
PILOT_WORK = 4e9  # instructions


@np.errstate(all="ignore")
def widen_count_ranges(trial: Trial) -> None:
    """Warm up a plan with wider ranges, again and again, until they have room or cannot grow."""
    while (narrow := trial.best).plan.count_ranges:
        highest = _highest_counts(narrow, trial.runner, _pilot_length(narrow))
        ranges = [each.widened(highest) for each in narrow.plan.count_ranges]
        if ranges == narrow.plan.count_ranges:
            return
        if not (plan := trial.candidates.in_count_ranges(ranges)):
            return
        wider = trial.warm_up_of(plan, trial.chains_from(narrow, plan))
        trial.attempts = [wider if each.outcome is narrow else each for each in trial.attempts]
        trial.best = wider.complete()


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
