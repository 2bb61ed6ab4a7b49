"""Widening the windows over which counts are summed, where the posterior nears their edges."""

import numpy as np

from bmodel.dsl.ir.rows import Floats, joined
from bmodel.runtime.chains import Chain, Recorder, Runner
from bmodel.runtime.codegen.compiler import kernel_of, recovering
from bmodel.runtime.planning.candidates import Planner
from bmodel.runtime.planning.trial import Trial, carry_over
from bmodel.runtime.planning.warmup import BlockWarmUp, Outcome, Rivalry
from bmodel.runtime.starting.starter import Starter

PILOT_DRAWS = 2000  # over all chains, which a tail with half a percent of the mass will show in
LEAST_PILOT = 100  # in each chain
PILOT_WORK = 4e9  # instructions


def highest_counts(outcome: Outcome, runner: Runner) -> Floats:
    """By cell, the highest value that each count in a window takes in a pilot run."""
    graph, chains = outcome.plan.graph, outcome.chains
    cells = joined(window.counts.first for window in outcome.plan.windows)
    recorder = Recorder(kernel_of(graph, recovering(graph, cells)), cells)
    for chain in chains:
        chain.catch_up(graph.memory)
    draws = max(int(min(PILOT_DRAWS, PILOT_WORK / outcome.cost) / len(chains)), LEAST_PILOT)
    block = runner.advance(chains, outcome.schedule, recorder, draws)
    highest = np.zeros(graph.memory.size)
    highest[cells] = block.columns.max(axis=(0, 2))
    return highest


@np.errstate(all="ignore")
def widen_windows(
    trial: Trial, planner: Planner, seed: np.random.SeedSequence, start: Starter, runner: Runner
) -> None:
    """Replace the best plan by one with wider windows, until they have room or can grow no more."""
    while (narrow := trial.best).plan.windows:
        highest = highest_counts(narrow, runner)
        windows = [window.widened(highest) for window in narrow.plan.windows]
        if windows == narrow.plan.windows or not (plan := planner.in_windows(windows)):
            return
        own_seed, *seeds = seed.spawn(len(narrow.chains) + 1)
        chains = [Chain(each) for each in seeds]
        carry_over(narrow, planner, chains)
        start(plan, chains, False)
        warming = BlockWarmUp(plan, chains, runner, np.random.default_rng(own_seed), False)
        trial.best = warming.complete(None, True, Rivalry())
        trial.best.restarts += narrow.restarts
        trial.tried = [trial.best if each is narrow else each for each in trial.tried]
