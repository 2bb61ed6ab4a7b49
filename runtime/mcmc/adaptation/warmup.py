"""Warm-up: windows of doubling length, until the chains have settled and more would not pay.

Its length and every choice in it follow from the draws and from counted instructions, never from
the clock, so a seed fixes them.
"""

from collections.abc import Callable, Iterator
from functools import cached_property

import numpy as np

from bmodel.dsl.ir.memory import RESULT, ZERO_CELL
from bmodel.dsl.ir.rows import Ints
from bmodel.runtime.codegen.kernels import Kernel
from bmodel.runtime.mcmc.adaptation.options import OPTIONS, WarmupOptions
from bmodel.runtime.mcmc.adaptation.outcome import Goal, Outcome, Pilot
from bmodel.runtime.mcmc.adaptation.windows import Window, watched_cells
from bmodel.runtime.mcmc.chains import Chain, Runner
from bmodel.runtime.mcmc.plans import Plan
from bmodel.runtime.mcmc.samplers import sweep
from bmodel.runtime.recording import NO_CELLS, Recorder

Review = Callable[[Plan, list[Chain], Window], dict[int, int]]
"""May replace chains after a window. It returns their places, each with that of its donor."""


class WarmUp:
    """The warm-up of one plan's chains, which can be paused after any window.

    `BlockWarmUp` adds the tuning of a Hamiltonian block.
    """

    def __init__(
        self,
        plan: Plan,
        chains: list[Chain],
        runner: Runner,
        goal: Goal,
        review: Review | None = None,
        options: WarmupOptions = OPTIONS,
    ) -> None:
        self.plan = plan
        self.chains = chains
        self.runner = runner
        self.goal = goal
        self.review = review
        self.options = options
        self.outcome = Outcome(plan, chains, plan.schedule())
        self.spent = 0.0  # instructions, over all chains
        self.window: Window | None = None  # the last of the doubling ones
        self.is_settled = False  # those have ended
        self._sweep_work = 1.0  # instructions for the last sweep of all chains
        self._watched = watched_cells(plan.graph)

    @np.errstate(all="ignore")  # a chain may be anywhere, even at infinity
    def advance(self) -> None:
        """Run the next stage. After the last, the outcome is tuned."""
        try:
            next(self._stages)
        except StopIteration:
            self.outcome.is_tuned = True

    def complete(self) -> Outcome:
        while not self.outcome.is_tuned:
            self.advance()
        return self.outcome

    @property
    def hoped_cost(self) -> float:
        """The instructions for an effective draw: as measured, or at best after more tuning."""
        if self.outcome.pilot:
            return self.outcome.pilot.cost
        if self.window is None:
            return 0
        return max(self.window.cost / self._hoped_gain, self._sweep_work / len(self.chains))

    @property
    def _hoped_gain(self) -> float:
        return self.options.hoped_gain

    @cached_property
    def _stages(self) -> Iterator[None]:
        return self._all_stages()

    def _all_stages(self) -> Iterator[None]:
        if self.goal.warmup != 0:
            yield from self._settle(self.goal.warmup)
            self.outcome.pilot = self._run_pilot()

    def _settle(self, length: int | None) -> Iterator[None]:
        """Run windows for `length` sweeps, or for as many as pay."""
        options = self.options
        size = options.shortest_window
        if length is None:
            # Cheap sweeps get long windows at once, since each window has a price of its own.
            self.run(options.probing_sweeps)
            size = self._affordable(options.window_overhead, size, options.longest_first_window)
        settled_windows = 0  # in a row
        done = length == 0
        while not done:
            if length is not None:
                left = length - self.outcome.sweeps
                done = left < 3 * size  # no room for this window and a doubled one
                size = left if done else size
            window = self.run(size, self._tuning_cells)
            settled_windows = settled_windows + 1 if window.rhat < options.settled_rhat else 0
            if length is None:
                done = self._may_end(window, size, settled_windows)
            if self.review and window.draws >= options.shortest_reviewed_window:
                replaced = self.review(self.plan, self.chains, window)
                window = window.with_chains_replaced(replaced)
                done = done and (length is not None or not replaced)
            self.window = window
            self._adapt(window, settled_windows, done)
            self.is_settled = done
            size *= 2
            yield

    def run(self, length: int, recorded: Ints = NO_CELLS, adapting: bool = True) -> Window:
        """Run one window of this many sweeps, and keep the `recorded` cells at each draw."""
        options = self.options
        control = self.plan.control
        for chain in self.chains:
            chain.values[[control + sweep.WORK, control + sweep.WARMUP_SWEEP]] = 0
        derive, density = self._density_source
        recorder = Recorder(derive, np.append(density, self._watched), recorded)
        numbers = length * (len(recorder.state) + len(recorder.cells))
        thin = 1 + min(numbers // options.most_recorded, length // options.fewest_recorded)
        draws = length // thin
        batch = self.runner.advance(
            self.chains, self.outcome.schedule, recorder, draws, thin, adapting=adapting
        )
        work = sum(chain.values[control + sweep.WORK] for chain in self.chains)
        work += options.sweep_overhead * length * len(self.chains)
        self._sweep_work = work / max(length, 1)
        self.spent += work + options.window_overhead
        if adapting:
            self.outcome.sweeps += draws * thin
        watched = batch.columns[:, 1:].transpose(1, 0, 2)
        return Window(batch.columns[:, 0], watched, batch.states, work)

    @property
    def _density_source(self) -> tuple[Kernel, int]:
        """What to run after a sweep, and the cell that then has the log density."""
        return self.plan.log_density, RESULT

    @property
    def _tuning_cells(self) -> Ints:
        """What `_adapt` needs of each draw."""
        return NO_CELLS

    @property
    def _divergence_cell(self) -> int:
        return ZERO_CELL

    def _affordable(self, work: float, least: int, most: int) -> int:
        """The sweeps that this work buys, within limits."""
        return int(np.clip(work / self._sweep_work, least, most))

    def _may_end(self, window: Window, size: int, settled_windows: int) -> bool:
        options = self.options
        if size < options.shortest_last_window:
            return False
        if size >= options.longest_window:
            return True
        if self.spent > options.most_work and size >= 2 * options.shortest_last_window:
            return True
        has_mixed = window.ess > options.least_ess_per_chain * len(self.chains)
        return settled_windows > 0 and has_mixed and not self._may_gain(window)

    def _may_gain(self, window: Window) -> bool:
        """Whether another window would tune settled chains enough to be worth its cost."""
        return False

    def _adapt(self, window: Window, settled_windows: int, is_last: bool) -> None:
        """Change settings after a window. Slice widths and Metropolis proposals adapt within it."""

    @property
    def _pilot_length(self) -> int:
        options = self.options
        length = self._affordable(options.pilot_work, options.shortest_pilot, options.longest_pilot)
        return max(length, self.window.draws if self.window else 0)

    def _has_room(self, length: int) -> bool:
        """Whether a pilot of this length can keep its states."""
        cells = len(self.plan.graph.state) + len(self._watched) + 2
        return length * cells < self.options.most_recorded

    def _run_pilot(self, earlier: Pilot | None = None) -> Pilot:
        """Run a pilot, or double the length of an earlier one."""
        length = earlier.length if earlier else self._pilot_length
        recorded = NO_CELLS
        if self._has_room(length):
            recorded = np.append(self._divergence_cell, self.plan.graph.state)
        window = self.run(length, recorded, adapting=False)
        if earlier:
            window.recorded[..., 0] += earlier.divergences[:, -1:]
            window = earlier.window.followed_by(window)
        return Pilot(self.outcome.schedule, window)

    @property
    def may_lengthen_pilot(self) -> bool:
        """Whether the run is sure to need twice the pilot's draws, and they can be kept."""
        pilot = self.outcome.pilot
        if not pilot or not pilot.length or self.spent > self.options.longest_pilots_work:
            return False
        is_needed = 2 * pilot.window.ess < self.goal.ess and 2 * pilot.length <= self.goal.sweeps
        return is_needed and self._has_room(2 * pilot.length)

    @np.errstate(all="ignore")
    def lengthen_pilot(self) -> None:
        """Double the pilot, which may show that the plan is slower than it seemed."""
        self.outcome.pilot = self._run_pilot(self.outcome.pilot)
