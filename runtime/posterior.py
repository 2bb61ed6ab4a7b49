"""A run: warmed-up chains, and the draws so far."""

import threading
import time
import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from bmodel.dsl.binding.build import Bound
from bmodel.dsl.binding.expressions import Scope
from bmodel.dsl.ir.memory import RESULT
from bmodel.dsl.ir.rows import Floats, Ints, ints
from bmodel.dsl.ir.steps import Step
from bmodel.dsl.likelihood import deviance_of
from bmodel.dsl.lowering.builder import Builder
from bmodel.dsl.monitors import DEVIANCE, Monitors, names_of
from bmodel.runtime.chains import NO_CELLS, Chain, Recorder, Runner, Stopped
from bmodel.runtime.codegen.compiler import kernel_of, recovering
from bmodel.runtime.planning.candidates import Planner
from bmodel.runtime.planning.trial import choose_plan
from bmodel.runtime.progress import Progress, SamplingNotice
from bmodel.runtime.samplers import hamiltonian as hmc
from bmodel.runtime.samplers import sweep
from bmodel.runtime.settings import Settings
from bmodel.runtime.starting.starter import Starter
from bmodel.runtime.storage import Draws, most_draws
from bmodel.stdlib.native.tasks import Task

STATE_SHARE = 0.2  # of the memory limit
FEWEST_STATES = 64


class Run:
    """Building one warms the chains up. That raises `Stopped` if it is cut short.

    `goal` is the number of draws that it is working toward, and `suspects` the columns that were
    furthest from converged at the last check.
    """

    def __init__(
        self,
        bound: Bound,
        settings: Settings,
        monitors: Monitors,
        inits: Sequence[tuple[Ints, Floats]],
        progress: Progress,
    ) -> None:
        self.bound, self.settings, self.progress = bound, settings, progress
        self.runner = Runner(
            settings.cores, time.monotonic() + settings.time_limit, progress.advance
        )
        self.seed = np.random.SeedSequence(settings.seed)
        progress.stage("warming up")
        self.planner = Planner(bound.graph, settings.plan == "auto", settings.samplers)
        own_starts = len({cells.tobytes() + numbers.tobytes() for cells, numbers in inits}) > 1
        starter = Starter(bound, self.planner, inits)
        self.trial = choose_plan(
            self.planner,
            self.seed,
            settings.chains,
            starter,
            self.runner,
            settings.warmup,
            not own_starts,
        )
        self.plan, self.chains = self.trial.best.plan, self.trial.best.chains
        self.graph = self.plan.graph
        self.watch(monitors, settings.thin)
        self.let_go()
        self.suspects = NO_CELLS
        if block := self.plan.block:
            for chain in self.chains:
                chain.values[block.at["state"] + ints([hmc.TRAJECTORIES, hmc.DIVERGENCES])] = 0

    def let_go(self) -> None:
        """Aim at no more draws, and make any further ones in this process, in one block."""
        self.goal, self.sampler = self.draws.count, self.runner
        self.on_block: Callable[[], None] = lambda: None
        self.block_size: Callable[[int], int] = lambda left: left

    def watch(self, monitors: Monitors, thin: int) -> None:
        """Forget the draws so far, and keep these cells from now on."""
        self.monitors, self.thin, cells = monitors, thin, monitors.cells
        self.names, builder = names_of(self.bound.graph.memory, cells), Builder(self.graph.memory)
        if monitors.deviance:
            self.names.append(DEVIANCE)
            cells = np.append(cells, builder.store(deviance_of(builder, self.bound.graph), 1))
        self.recorder = Recorder(self.deriver(cells, builder.steps), cells, self.graph.state)
        self.draws, self.goal = Draws(len(self.chains), len(cells), len(self.graph.state)), 0

    def scope(self) -> Scope:
        """For expressions in the model's variables, whose steps `derive` can then run."""
        return replace(self.bound.scope, builder=Builder(self.graph.memory), requests=[])

    def deriver(self, cells: Ints, steps: Sequence[Step]) -> Task:
        return kernel_of(self.graph, recovering(self.graph, cells, steps))

    @property
    def most_draws(self) -> int:
        return most_draws(self.settings, len(self.names))

    def halve(self) -> None:
        self.draws.halve()
        self.thin, self.goal = 2 * self.thin, (self.goal + 1) // 2

    def extend(self, count: int, most: int | None = None) -> None:
        """Move the goal on by this many draws, and reach it. Thin all so as to keep at `most`."""
        self.goal += count
        while most and self.goal > most:
            self.halve()
        if self.goal > self.most_draws:
            while self.goal > self.most_draws:
                self.halve()
            warnings.warn(
                f"to fit in {self.settings.max_memory / 1e9:g} GB, the draws are thinned to 1 in "
                f"{self.thin:,}. To keep more, monitor less or raise the memory limit",
                SamplingNotice,
                stacklevel=2,
            )
        state_bytes = 8 * len(self.chains) * len(self.graph.state)
        most_states = max(
            STATE_SHARE * self.settings.max_memory / max(state_bytes, 1), FEWEST_STATES
        )
        while self.goal / self.draws.stride > most_states:
            self.draws.halve_states()
        self.recorder.stride = self.draws.stride
        for chain in self.chains:
            chain.catch_up(self.graph.memory)
        while (left := self.goal - self.draws.count) > 0:
            self.add_block(self.block_size(left))
            self.on_block()

    def add_block(self, size: int) -> None:
        schedule, first = self.trial.best.schedule, self.draws.count
        try:
            self.draws.add(
                self.sampler.advance(self.chains, schedule, self.recorder, size, self.thin, first)
            )
        except Stopped as stopped:
            self.draws.add(stopped.block)
            self.goal = self.draws.count
            raise

    def replayed(self, task: Task, cells: Ints, states: Floats, at: Ints | None = None) -> Floats:
        """Run the task at each state, and return the cells as (cells, chains, states).

        A state goes into the cells `at`, by default the unknowns. The chains themselves are left
        alone, and the same call gives the same values.
        """
        columns, recorder = (
            np.empty((len(states), len(cells), states.shape[1])),
            Recorder(task, cells, self.graph.state if at is None else at),
        )

        def work(place: int, stop: threading.Event) -> None:
            chain = Chain(np.random.SeedSequence([self.settings.seed, place, 1]))
            chain.values = self.chains[place].values.copy()
            values, own = chain.catch_up(self.graph.memory), np.ascontiguousarray(states[place])
            step = 1 + int(1e8 / (getattr(task, "cost", 0) + own.shape[1] + 50))
            for start in range(0, len(own), step):
                if stop.is_set():
                    return
                recorder.job(
                    sweep.replay, chain, columns[place, :, start:], own[start:], 0, NO_CELLS
                )(values, min(step, len(own) - start))

        if self.runner.each(work, len(states)):
            raise KeyboardInterrupt
        return columns.transpose(1, 0, 2)

    def derive(self, cells: Ints, steps: Sequence[Step] = (), most: int | None = None) -> Floats:
        """Any cells at the kept states, or at up to `most` of them for each chain."""
        states = self.draws.states()
        return self.replayed(
            self.deriver(cells, steps),
            cells,
            states[:, :: -(-states.shape[1] // most)] if most else states,
        )

    def log_densities(self, first: int = 0) -> Floats:
        """Of the kept states from number `first`, as (chains, states)."""
        return np.asarray(
            self.replayed(self.plan.log_density, ints([RESULT]), self.draws.states()[:, first:])[0]
        )

    def divergences(self) -> tuple[int, int]:
        """How many trajectories diverged, and how many there were."""
        at = self.plan.block.at["state"] if self.plan.block else 0
        counts = [
            sum(chain.values[at + cell] for chain in self.chains) if at else 0
            for cell in (hmc.DIVERGENCES, hmc.TRAJECTORIES)
        ]
        return int(counts[0]), int(counts[1])
