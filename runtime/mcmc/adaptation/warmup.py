"""Warm-up: windows of doubling length, until the chains have settled and are tuned.

Its length and every choice in it follow from the draws and from counted instructions, never from
the clock, so a seed fixes them.
"""

from dataclasses import dataclass, field

import numpy as np

from bmodel.dsl.ir.memory import RESULT
from bmodel.dsl.ir.rows import Floats, concat_indices
from bmodel.runtime.codegen.compiler import kernel_of
from bmodel.runtime.mcmc.adaptation.stragglers import stragglers
from bmodel.runtime.mcmc.adaptation.tuning import Tuner
from bmodel.runtime.mcmc.adaptation.windows import Window, largest_rhat, watched_cells
from bmodel.runtime.mcmc.chains import Chain, Runner, Schedule
from bmodel.runtime.mcmc.plans import Plan
from bmodel.runtime.mcmc.samplers import hamiltonian as hmc
from bmodel.runtime.mcmc.samplers import sweep
from bmodel.runtime.recording import Recorder

FIRST_WINDOW, SHORTEST_LAST, LONGEST_WINDOW = 12, 90, 50_000
SHORTEST_PILOT, LONGEST_PILOT = 60, 1500
# Instructions for each chain: what polish may cost, what a pilot may, and what settling may.
POLISH, PILOT, PATIENCE = 2.5e8, 3e7, 1e10
# What a rival may spend: in the best plan's effective draws, and fewer where those are dear.
LEAST_ALLOWANCE, CHEAP_DRAWS, DEAR_DRAWS, SPARE = 3e8, 600, 60, 2e9
STALLED_STEP, SMOOTH_STEP = 4e-3, 0.1
MOST_RECORDED = 2_000_000
MOST_STEPS = 512
# Shares of trajectories that may diverge: on their own, and between Gibbs sweeps.
TOLERATED, TOLERATED_WITH_SWEEPS = 0.001, 0.03


@dataclass
class Outcome:
    """`cost` is the instructions for one effective draw of the slowest quantity.

    `disagreement` is the excess of the density's R-hat over what chance gives in so short a pilot.
    `divergent` is the share of trajectories that diverged before their steps were shortened, and
    `highest` the largest value that each unbounded count took. A block is `smooth` if its
    trajectories could take long steps.
    """

    plan: Plan
    chains: list[Chain]
    schedule: Schedule
    sweeps: int = 0
    cost: float = np.inf
    disagreement: float = 0
    divergent: float = 0
    restarts: int = 0
    abandoned: bool = False
    stalled: bool = False
    smooth: bool = False
    highest: Floats = field(default_factory=lambda: np.zeros(0))

    @property
    def tolerated(self) -> float:
        return TOLERATED_WITH_SWEEPS if self.plan.block and self.plan.block.shared else TOLERATED

    @property
    def score(self) -> float:
        """A stuck chain can show a fine ESS, and divergences mark a region that is missed."""
        rough = 5 + 200 * self.divergent if self.divergent > self.tolerated else 1
        return self.cost * (1 + 50 * self.disagreement) * rough


@dataclass(frozen=True)
class Budget:
    """`score` is the best of the `rivals` so far. A plan `may_stall` if Gibbs can start it anew."""

    score: float = np.inf
    may_stall: bool = False
    rivals: int = 0

    def beats(self, spent: float, pace: float, window: Window) -> bool:
        """A short window says what a sweep costs, and a longer one what an effective draw does."""
        if spent <= LEAST_ALLOWANCE or np.isinf(self.score):
            return False
        telling = window.density.shape[1] >= 2 * SHORTEST_LAST
        cost = window.work / window.ess() if telling else pace
        allowance = min(CHEAP_DRAWS * self.score, DEAR_DRAWS * self.score + SPARE)
        return cost > 4 * self.score or spent > allowance / self.rivals


class WarmUp:
    """For any plan. `BlockWarmUp` adds the tuning of a Hamiltonian block."""

    def __init__(self, plan: Plan, chains: list[Chain], runner: Runner, may_restart: bool) -> None:
        self.plan, self.chains, self.runner, self.may_restart = plan, chains, runner, may_restart
        self.outcome, self.spent, self.pace = Outcome(plan, chains, plan.schedule()), 0.0, 1.0
        unbounded = (
            each for each in plan.graph.unknowns if each.discrete and np.isinf(each.upper).all()
        )
        self.counts = concat_indices(each.first for each in unbounded)
        self.last_size, self.efficiency = 0, 1.0
        self.first_step = 0  # from which each window numbers its sweeps
        self.recorder = self.first_recorder()

    def first_recorder(self) -> Recorder:
        return Recorder(
            self.plan.log_density, np.append(RESULT, watched_cells(self.plan.graph)), self.counts
        )

    def run(self, length: int, adapting: bool = True) -> Window:
        control, outcome = self.plan.control, self.outcome
        for chain in self.chains:
            chain.values[control + sweep.WORK] = 0
            chain.values[control + sweep.STEP] = self.first_step
        thin = min(
            1 + length * (len(self.recorder.state) + len(self.recorder.cells)) // MOST_RECORDED,
            1 + length // 40,
        )
        block = self.runner.advance(
            self.chains, outcome.schedule, self.recorder, length // thin, thin, adapting=adapting
        )
        work = sum(chain.values[control + sweep.WORK] + 30 * length for chain in self.chains)
        self.pace = work / len(self.chains) / max(length, 1)
        self.spent += work / len(self.chains)
        outcome.sweeps += length // thin * thin
        counts, tuning = np.split(block.states, [len(self.counts)], axis=2)
        if len(self.counts):
            outcome.highest = np.zeros(self.plan.graph.memory.size)
            outcome.highest[self.counts] = counts.max(axis=(0, 1), initial=0)
        return Window(block.columns[:, 0], block.columns[:, 1:].transpose(1, 0, 2), tuning, work)

    def is_ready(self, window: Window, settled_windows: int) -> bool:
        return self.has_mixed(window, 60 * len(self.chains))

    def has_mixed(self, window: Window, wanted: int) -> bool:
        ess = window.ess()
        return ess > 10 * len(self.chains) and (ess > wanted or self.spent > POLISH)

    def adapt(self, window: Window, settled_windows: int, last: bool) -> None:
        """Slice widths and Metropolis proposals adapt by themselves."""

    def restart_stragglers(self, window: Window) -> None:
        """A chain caught where the density is next to nothing takes up the best chain's state."""
        behind, best = stragglers(self.plan, self.chains, window)
        for place in behind:
            self.chains[place].take_up(self.chains[best].values)
            window.tuning[place], window.watched[:, place] = (
                window.tuning[best],
                window.watched[:, best],
            )
            self.outcome.restarts += 1

    def is_stalled(self, window: Window) -> bool:
        return False

    def settle(self, length: int | None, budget: Budget) -> None:
        """Run windows for `length` sweeps or for as many as it takes, unless a rival is better."""
        size, settled_windows, done = FIRST_WINDOW, 0, length == 0
        while not done:
            left = np.inf if length is None else length - self.outcome.sweeps
            window = self.run(size := int(size if left >= 3 * size else left))
            settled_windows = settled_windows + 1 if window.rhat < 1.15 else 0
            if length is not None:
                done = size == left
            elif size >= SHORTEST_LAST:
                spent = size >= LONGEST_WINDOW or self.spent > PATIENCE
                done = spent or (settled_windows > 0 and self.is_ready(window, settled_windows))
            self.outcome.stalled = budget.may_stall and not done and self.is_stalled(window)
            beaten = budget.beats(self.spent, self.pace, window)
            self.outcome.abandoned = (beaten or self.outcome.stalled) and not done
            if self.outcome.abandoned:
                return
            if self.may_restart and window.density.shape[1] >= 2 * FIRST_WINDOW:
                self.restart_stragglers(window)
            self.adapt(window, settled_windows, done)
            size *= 2
        self.last_size = size // 2

    @property
    def pilot(self) -> int:
        return int(
            np.clip(
                max(PILOT / self.pace, self.last_size / 2),
                SHORTEST_PILOT,
                max(LONGEST_PILOT, self.last_size / 2),
            )
        )

    def measure(self) -> float:
        window = self.run(self.pilot, adapting=False)
        self.outcome.disagreement = max(window.rhat - 1.1 - 15 / window.density.shape[1], 0)
        self.efficiency = window.ess() / window.density.size
        return window.work / window.ess()

    def complete(self, length: int | None, compared: bool, budget: Budget) -> Outcome:
        """`length` fixes the sweeps that adapt. A plan to be `compared` then runs a pilot."""
        self.settle(length, budget)
        if compared and not self.outcome.abandoned:
            self.outcome.cost = self.measure()
        return self.outcome


class BlockWarmUp(WarmUp):
    def __init__(
        self,
        plan: Plan,
        chains: list[Chain],
        runner: Runner,
        rng: np.random.Generator,
        may_restart: bool,
    ) -> None:
        assert plan.block is not None
        self.block, self.tuner = plan.block, Tuner(plan.block, rng)
        super().__init__(plan, chains, runner, may_restart)
        self.groups, self.lengths = [chains], list[tuple[float, float]]()
        for chain in chains:
            self.tuner.begin(chain)

    def first_recorder(self) -> Recorder:
        graph, state = self.plan.graph, np.append(self.counts, self.tuner.watched)
        if self.block.alone:
            return Recorder(
                kernel_of(graph, []),
                np.append(self.tuner.state + hmc.DENSITY, watched_cells(graph)),
                state,
            )
        return Recorder(self.plan.log_density, np.append(RESULT, watched_cells(graph)), state)

    def run(self, length: int, adapting: bool = True) -> Window:
        self.tuner.clear_counts(self.chains)
        return super().run(length, adapting)

    def is_ready(self, window: Window, settled_windows: int) -> bool:
        return settled_windows > 1 and self.has_mixed(window, 600 + 40 * min(self.block.size, 100))

    @property
    def step(self) -> float:
        return min(self.tuner.total([chain], hmc.STEP_SIZE) for chain in self.chains)

    def is_stalled(self, window: Window) -> bool:
        """Far from the posterior, a few stiff coordinates can hold back all the others."""
        length = window.density.shape[1]
        crawling = length >= 4 * FIRST_WINDOW and window.rhat > 1.7
        return (
            self.spent > POLISH and length > FIRST_WINDOW and (crawling or self.step < STALLED_STEP)
        )

    def adapt(self, window: Window, settled_windows: int, last: bool) -> None:
        """Chains in different modes each keep their own settings."""
        length = window.density.shape[1]
        if length < 4:
            return
        if settled_windows and length >= 40:
            self.tune_length(window)
        self.tuner.set(
            self.chains, hmc.MOST_STEPS, MOST_STEPS if last else min(2 * length + 24, MOST_STEPS)
        )
        start = 0 if settled_windows else length // 3
        together = largest_rhat(window.watched[:, :, start:]) < 2.5
        self.groups = [self.chains] if together else [[chain] for chain in self.chains]
        recorded = window.tuning[:, start:]
        if self.block.moved.centrings and (not last or settled_windows < 3):
            # In the end all need the same coordinates, or their densities could not be compared.
            if together or last or length >= SHORTEST_LAST:
                recorded = self.tuner.recentred(self.chains, recorded)
            else:
                own = zip(self.groups, recorded[:, None], strict=True)
                recorded = np.concatenate([self.tuner.recentred(*each) for each in own])
        for group, each in zip(self.groups, np.split(recorded, len(self.groups)), strict=True):
            self.tuner.adapt(group, each)

    def tune_length(self, window: Window) -> None:
        """Lengthen trajectories while the slowest cell barely moves in one, and that pays."""
        lag, length = (
            window.slowest_lag(),
            self.tuner.total(self.chains, hmc.LENGTH) / len(self.chains),
        )
        worth = (1 - lag) / (1 + abs(lag)) * window.density.size / window.work
        if self.lengths and length > self.lengths[-1][0] and worth < 0.85 * self.lengths[-1][1]:
            chosen = self.lengths[-1][0]
        elif lag > 0.4 + 2 / np.sqrt(window.density.size):
            chosen = length * min(1.25 / np.arccos(min(lag, 0.99)), 2.2)
        else:
            chosen = length
        self.lengths.append((length, worth))
        self.tuner.set(self.chains, hmc.LENGTH, chosen)

    def fix_step_size(self, length: int) -> None:
        self.run(length)
        for group in self.groups:
            self.tuner.settle_step_size(group)

    def share(self, part: int, whole: int) -> float:
        return self.tuner.total(self.chains, part) / max(self.tuner.total(self.chains, whole), 1)

    def try_longer(self) -> None:
        """A plateau or a long tail shows in the ESS, though hardly from one draw to the next."""
        while self.efficiency < 0.3 and self.spent < 3 * POLISH:
            length = self.tuner.total(self.chains, hmc.LENGTH) / len(self.chains)
            self.tuner.set(self.chains, hmc.LENGTH, 2 * length)
            if (cost := self.measure()) > 0.95 * self.outcome.cost:
                self.tuner.set(self.chains, hmc.LENGTH, length)
                return
            self.outcome.cost = cost

    def try_jumps(self) -> None:
        """Keep the independence proposal if it beats trajectories by a margin."""
        outcome, plain, rates = self.outcome, self.outcome.schedule, dict[int, float]()
        outcome.schedule = self.plan.schedule(jumping=True)
        self.tuner.set(self.chains, hmc.JUMP_SHARE, 0.88)
        for freedom in (5, 15, 50):
            self.tuner.set(self.chains, hmc.DEGREES_OF_FREEDOM, freedom)
            self.run(min(self.pilot, 500), adapting=False)
            # Lighter tails must earn their place, since a chain sticks where they fall short.
            rate = self.share(hmc.ACCEPTANCES, hmc.JUMPS)
            if rate < max(rates.values(), default=0.15) + 0.06:
                break
            rates[freedom] = rate
        if rates and max(rates.values()) > 0.4:
            self.tuner.set(self.chains, hmc.DEGREES_OF_FREEDOM, max(rates))
            if (cost := self.measure()) * (2 - max(rates.values())) < outcome.cost:
                outcome.cost = cost
                return
        self.tuner.set(self.chains, hmc.JUMP_SHARE, 0)
        outcome.schedule = plain

    def complete(self, length: int | None, compared: bool, budget: Budget) -> Outcome:
        outcome = self.outcome
        self.settle(length and length - length // 6, budget)
        if outcome.abandoned:
            return outcome
        self.fix_step_size(max(self.pilot // 3, 40) if length is None else length // 6)
        if not compared and length is not None:
            return outcome
        outcome.cost = self.measure()
        self.try_longer()
        if self.tuner.total(self.chains, hmc.DIVERGENCES) > 1:
            outcome.divergent = self.share(hmc.DIVERGENCES, hmc.TRAJECTORIES)
        for target in (0.9, 0.97):
            if self.share(hmc.DIVERGENCES, hmc.TRAJECTORIES) > 5 * outcome.tolerated:
                self.tuner.set(self.chains, hmc.TARGET, target)
                self.fix_step_size(max(self.pilot // 3, 40))
                outcome.cost = self.measure()
        outcome.smooth = outcome.divergent <= outcome.tolerated and self.step > SMOOTH_STEP
        if self.block.alone and self.block.dense and outcome.divergent <= outcome.tolerated:
            self.try_jumps()
        return outcome
