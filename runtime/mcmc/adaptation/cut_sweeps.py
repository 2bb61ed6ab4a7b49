"""How many sweeps the nodes below a `cut` need to settle, each time that those above it move.

They follow their conditional only if they have forgotten where they were before that move.
"""

import numpy as np

from bmodel.dsl.ir.rows import Floats, Ints, concat_indices, evenly
from bmodel.runtime.codegen.compiler import kernel_of
from bmodel.runtime.mcmc.adaptation.outcome import Outcome
from bmodel.runtime.mcmc.adaptation.windows import MOST_WATCHED, SMALL_PLATE, Window
from bmodel.runtime.mcmc.chains import Runner, Schedule
from bmodel.runtime.mcmc.samplers import sweep
from bmodel.runtime.recording import Recorder
from bmodel.runtime.statistics.mixing import normal_scores

TRIALS = 240  # over all chains, so that a correlation has a standard error of 0.065
LEAST_TRIALS = 60  # in each chain
LARGEST_CORRELATION = 0.22
MARGIN = 4  # times the sweeps that pass the tests, which leaves a correlation under 0.003
ALWAYS_TRIED = 8  # sweeps, whatever they cost
MOST_WORK = 1e7  # instructions, for the sweeps of one trial


class Level:
    """Trial runs of the updates at one level below the cuts."""

    def __init__(self, outcome: Outcome, level: int, runner: Runner) -> None:
        plan = outcome.plan
        self.plan = plan
        self.chains = outcome.chains
        self.runner = runner
        self.own = plan.updates_at(level)
        self.above = plan.updates(levels=level)
        self.unknowns = [u for claim in plan.claims if claim.level == level for u in claim.unknowns]
        cells: Ints = concat_indices(evenly(each.cells, SMALL_PLATE) for each in self.unknowns)
        self.recorder = Recorder(kernel_of(plan.graph, []), evenly(cells, MOST_WATCHED))
        self.trials = max(-(-TRIALS // len(self.chains)), LEAST_TRIALS)
        self.work = 0.0  # of the last run, for each of its draws

    def run(self, schedule: Schedule, draws: int) -> Floats:
        """The watched cells, as (cells, chains, draws)."""
        control = self.plan.control
        for chain in self.chains:
            chain.values[[control + sweep.SWEEPS, control + sweep.WORK]] = 0
        block = self.runner.advance(self.chains, schedule, self.recorder, draws)
        self.work = max(chain.values[control + sweep.WORK] for chain in self.chains) / draws
        return block.columns.transpose(1, 0, 2)

    def mixes(self, sweeps: int) -> bool:
        """Whether draws this many sweeps apart are uncorrelated, while all above stands still."""
        draws = self.run(Schedule(self.own * sweeps, self.plan.control), self.trials)
        window = Window(draws[0], draws, draws, self.work)
        return window.slowest_lag() < LARGEST_CORRELATION

    def follows(self, sweeps: int) -> bool:
        """Whether this many sweeps catch up with a move above.

        Let x0 be the state before the move, and x1, x2, x3 those after each of three stretches of
        sweeps. If one stretch is enough, x1 - x3 is independent of x0 - x2. If not, both still
        point the way that the state is travelling. A slice sampler overshoots as often as it falls
        short, and so points no way, but its x1 then lies farther from x3 than its x2 does.
        """
        above = [update._replace(period=3) for update in self.above]
        schedule = Schedule([*above, *self.own * sweeps], self.plan.control)
        draws = self.run(schedule, 3 * self.trials + 3)
        x0, x1, x2, x3 = (draws[:, :, start::3][:, :, : self.trials] for start in range(2, 6))
        products = normal_scores(x1 - x3) * normal_scores(x0 - x2)
        farther = np.sign(np.abs(x1 - x3) - np.abs(x2 - x3))
        lag = max(each.mean(axis=(1, 2)).max() for each in (products, farther))
        return bool(lag < LARGEST_CORRELATION)


@np.errstate(all="ignore")
def settle_below_cuts(outcome: Outcome, runner: Runner) -> None:
    """Double each level's sweeps until they are enough, and note the nodes for which none were."""
    plan = outcome.plan
    if len(plan.repeats) == 1:
        return
    plan.unsettled = []
    for number in range(1, len(plan.repeats)):
        level = Level(outcome, number, runner)
        sweeps = 1
        while not (level.mixes(sweeps) and level.follows(sweeps)):
            if sweeps >= ALWAYS_TRIED and level.work > MOST_WORK:
                plan.unsettled += [each.node.name for each in level.unknowns]
                break
            sweeps *= 2
        plan.repeats[number] = MARGIN * sweeps
    outcome.schedule = plan.schedule()
