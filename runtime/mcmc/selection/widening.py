"""Widening the windows over which counts are summed, where the posterior nears their edges."""

import numpy as np

from bmodel.dsl.ir.rows import Floats, concat_indices
from bmodel.runtime.codegen.compiler import kernel_of, recovery_program
from bmodel.runtime.mcmc.adaptation.warmup import Budget, Outcome
from bmodel.runtime.mcmc.chains import Chain, Recorder, Runner
from bmodel.runtime.mcmc.initialisation.starter import Starter
from bmodel.runtime.mcmc.selection.candidates import Planner
from bmodel.runtime.mcmc.selection.trial import Trial, carry_over, warm_up_of

PILOT_DRAWS = 2000  # over all chains, which a tail with half a percent of the mass will show in
LEAST_PILOT = 100  # in each chain
PILOT_WORK = 4e9  # instructions
LOSER_PILOT = 10  # in each chain: windows that made a plan lose are met at once


def pilot_length(outcome: Outcome) -> int:
    affordable = min(PILOT_DRAWS, PILOT_WORK / outcome.cost)
    return max(int(affordable / len(outcome.chains)), LEAST_PILOT)


def highest_counts(outcome: Outcome, runner: Runner, draws: int) -> Floats:
    """By cell, the highest value that each count in a window takes in a pilot run."""
    graph, chains = outcome.plan.graph, outcome.chains
    cells = concat_indices(window.counts.first for window in outcome.plan.windows)
    recorder = Recorder(kernel_of(graph, recovery_program(graph, cells)), cells)
    for chain in chains:
        chain.catch_up(graph.memory)
    block = runner.advance(chains, outcome.schedule, recorder, draws)
    highest = np.zeros(graph.memory.size)
    highest[cells] = block.columns.max(axis=(0, 2))
    return highest


@np.errstate(all="ignore")
def widen_count_ranges(
    trial: Trial, planner: Planner, seed: np.random.SeedSequence, start: Starter, runner: Runner
) -> None:
    """Warm up a plan with wider windows, again and again, until they have room or cannot grow."""
    while narrow := next((each for each in trial.tried if each.plan.windows), None):
        is_best = narrow is trial.best
        highest = highest_counts(narrow, runner, pilot_length(narrow) if is_best else LOSER_PILOT)
        windows = [window.widened(highest) for window in narrow.plan.windows]
        if windows == narrow.plan.windows or not (plan := planner.in_count_ranges(windows)):
            return
        own_seed, *seeds = seed.spawn(len(narrow.chains) + 1)
        chains = [Chain(each) for each in seeds]
        carry_over(trial.best, planner, chains)
        start(plan, chains, False)
        warming = warm_up_of(plan, runner, np.random.default_rng(own_seed), chains)
        # A plan that lost to narrow windows would be slower still in the tail that they missed.
        budget = Budget() if is_best else Budget(trial.best.score, rivals=1)
        wider = warming.complete(None, True, budget)
        trial.tried = [wider if each is narrow else each for each in trial.tried]
        if is_best or wider.score < trial.best.score:
            wider.restarts += trial.best.restarts
            trial.best = wider
