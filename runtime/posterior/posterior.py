"""The draws so far, and the run of warmed-up chains that adds to them."""

import copy
import threading
import time
import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from bmodel.dsl.binding.build import Bound
from bmodel.dsl.binding.expressions import Scope
from bmodel.dsl.ir.graph import Graph
from bmodel.dsl.ir.memory import RESULT, ZERO_CELL
from bmodel.dsl.ir.rows import Floats, Ints, concat_indices, ints
from bmodel.dsl.ir.steps import Step
from bmodel.dsl.lowering.builder import Builder
from bmodel.dsl.quantities.deviance import deviance_of
from bmodel.dsl.quantities.monitors import DEVIANCE, Monitors, names_of
from bmodel.dsl.quantities.queries import add_expressions, parse_text
from bmodel.runtime.codegen.compiler import kernel_of, recovery_program
from bmodel.runtime.mcmc.adaptation.cut_sweeps import settle_below_cuts
from bmodel.runtime.mcmc.chains import (
    NO_CELLS,
    Chain,
    DrawBatch,
    Recorder,
    Runner,
    Stopped,
    draw_keys,
)
from bmodel.runtime.mcmc.initialisation.starter import Starter
from bmodel.runtime.mcmc.samplers import hamiltonian as hmc
from bmodel.runtime.mcmc.samplers import sweep
from bmodel.runtime.mcmc.selection.candidates import Planner
from bmodel.runtime.mcmc.selection.trial import choose_plan
from bmodel.runtime.mcmc.selection.widening import widen_count_ranges
from bmodel.runtime.posterior.storage import DrawStore, most_draws
from bmodel.runtime.progress import Progress, SamplingNotice
from bmodel.runtime.settings import Settings
from bmodel.stdlib.native.tasks import Task

STATE_SHARE = 0.2  # of the memory limit
FEWEST_STATES = 64


class Posterior:
    """Draws, and what can be derived from them. The kept states are of `graph`'s unknowns."""

    graph: Graph
    chains: list[Chain]
    warmup: int
    thin: int = 1

    def __init__(self, bound: Bound, settings: Settings) -> None:
        self.bound, self.settings, self.runner = bound, settings, Runner(settings.cores)
        self.planner = Planner(bound.graph, settings.plan == "auto", settings.samplers)

    def watch(self, monitors: Monitors, thin: int) -> None:
        """Forget the draws so far, and keep these cells from now on."""
        self.monitors, self.thin = monitors, thin
        self.names = names_of(self.bound.graph.memory, monitors.cells)
        self.names += monitors.expressions
        if monitors.deviance:
            self.names.append(DEVIANCE)
        self.draws = DrawStore(len(self.chains), len(self.names), len(self.graph.state))

    def scratch(self) -> "Posterior":
        """The same draws, with a memory of their own to which one query can add its cells."""
        other = copy.copy(self)
        other.graph = replace(self.graph, memory=self.graph.memory.copy(keep_idle=True))
        return other

    def scope(self) -> Scope:
        """For expressions whose steps `derive` can then run. A query uses that of a `scratch()`."""
        return replace(self.bound.scope, builder=Builder(self.graph.memory), requests=[])

    def deriver(self, cells: Ints, steps: Sequence[Step]) -> Task:
        return kernel_of(self.graph, recovery_program(self.graph, cells, steps))

    @property
    def most_draws(self) -> int:
        return most_draws(self.settings, len(self.names))

    def most_states(self, size: int) -> float:
        """How many states of this many cells each chain may keep."""
        state_bytes = 8 * len(self.chains) * max(size, 1)
        return max(STATE_SHARE * self.settings.max_memory / state_bytes, FEWEST_STATES)

    def replayed(
        self,
        task: Task,
        cells: Ints,
        states: Floats,
        at: Ints | None = None,
        draws: range | None = None,
    ) -> Floats:
        """Run the task at each state, and return the cells as (cells, chains, states).

        A state goes into the cells `at`, by default the unknowns. `draws` says which draws the
        states are of, and so fixes any noise. The chains themselves are left alone.
        """
        numbers = draws or range(states.shape[1])
        columns, recorder = (
            np.empty((len(states), len(cells), states.shape[1])),
            Recorder(task, cells, self.graph.state if at is None else at),
        )

        def work(place: int, stop: threading.Event) -> None:
            chain = Chain(np.random.SeedSequence(0))
            keys = draw_keys(self.settings.seed, place, numbers, self.thin)
            chain.values = self.chains[place].values.copy()
            values, own = chain.catch_up(self.graph.memory), np.ascontiguousarray(states[place])
            step = 1 + int(1e8 / (getattr(task, "cost", 0) + own.shape[1] + 50))
            for start in range(0, len(own), step):
                if stop.is_set():
                    return
                recorder.job(
                    sweep.replay,
                    chain,
                    columns[place, :, start:],
                    own[start:],
                    0,
                    NO_CELLS,
                    keys[start:],
                )(values, min(step, len(own) - start))

        if self.runner.each(work, len(states)):
            raise KeyboardInterrupt
        return columns.transpose(1, 0, 2)

    def derive(self, cells: Ints, steps: Sequence[Step] = (), most: int | None = None) -> Floats:
        """Any cells at the kept states, or at up to `most` of them for each chain."""

        def spaced(draws: range) -> slice:
            return slice(0, None, max(-(-len(draws) // most), 1) if most else 1)

        plain = self.planner.plain
        if (
            self.graph.recoveries is not plain.recoveries
            and (shown := self.shown_state()) is not None
        ):
            draws = self.draws.due[spaced(self.draws.due)]
            return self.recovered(plain, shown[:, :, draws].transpose(1, 2, 0), draws, cells, steps)
        return self.derive_at(spaced(self.draws.kept), cells, steps)

    def derive_at(self, which: slice, cells: Ints, steps: Sequence[Step] = ()) -> Floats:
        """Any cells at some of the kept states, as (cells, chains, states)."""
        draws = self.draws.kept[which]
        states = self.draws.states()[:, which]
        inherited = self.draws.inherited[:, which]
        if not (split := inherited.shape[1]):
            return self.recovered(self.graph, states, draws, cells, steps)
        # This run's plan would recover other values than those that the saved fit had.
        earlier = self.recovered(self.planner.plain, inherited, draws[:split], cells, steps)
        later = self.recovered(self.graph, states[:, split:], draws[split:], cells, steps)
        return np.concatenate([earlier, later], axis=2)

    def recovered(
        self, graph: Graph, states: Floats, draws: range, cells: Ints, steps: Sequence[Step]
    ) -> Floats:
        """The cells at these draws, from states of the graph's unknowns."""
        side = self.scratch()
        side.graph = replace(graph, memory=side.graph.memory)
        return side.replayed(side.deriver(cells, steps), cells, states, draws=draws)

    def shown_state(self) -> Floats | None:
        """The columns of the unknowns that cannot be drawn forward, if all are monitored."""
        cells, watched = self.planner.plain.state, self.monitors.cells
        if not np.isin(cells, watched).all():
            return None
        order = np.argsort(watched)
        return self.draws.columns(order[np.searchsorted(watched, cells, sorter=order)])


class Run(Posterior):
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
        deadline = time.monotonic() + settings.time_limit
        progress.stage("warming up")
        super().__init__(bound, settings)
        self.runner.deadline, self.runner.on_progress = deadline, progress.advance
        self.progress, self.seed = progress, np.random.SeedSequence(settings.seed)
        self.had_inits = any(len(cells) for cells, _ in inits)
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
        if settings.warmup != 0:
            widen_count_ranges(self.trial, self.planner, self.seed, starter, self.runner)
            settle_below_cuts(self.trial.best, self.runner)
        self.plan, self.chains = self.trial.best.plan, self.trial.best.chains
        self.graph, self.warmup = self.plan.graph, self.trial.best.sweeps
        self.watch(monitors, settings.thin)
        self.detach()
        self.suspects = NO_CELLS
        if block := self.plan.block:
            for chain in self.chains:
                chain.values[block.at["state"] + ints([hmc.TRAJECTORIES, hmc.DIVERGENCES])] = 0

    def detach(self) -> None:
        """Aim at no more draws, and make any further ones in this process, in one block."""
        self.goal, self.sampler = self.draws.count, self.runner
        self.on_block: Callable[[], None] = lambda: None
        self.block_size: Callable[[int], int] = lambda left: left

    def watch(self, monitors: Monitors, thin: int) -> None:
        """The last cell that is recorded counts the divergences."""
        super().watch(monitors, thin)
        scope, block = self.scope(), self.plan.block
        found = add_expressions(
            self.bound, [parse_text(text) for text in monitors.expressions], scope
        )
        cells = concat_indices([monitors.cells, *found.cells])
        builder = scope.builder
        if monitors.deviance:
            cells = np.append(cells, builder.store(deviance_of(builder, self.bound.graph), 1))
        recorded = np.append(cells, block.at["state"] + hmc.DIVERGENCES if block else ZERO_CELL)
        self.recorder = Recorder(self.deriver(cells, builder.steps), recorded, self.graph.state)
        self.goal = 0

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
        while self.goal / self.draws.stride > self.most_states(len(self.graph.state)):
            self.draws.halve_states()
        self.recorder.stride = self.draws.stride
        self.recorder.seed = self.settings.seed
        for chain in self.chains:
            chain.catch_up(self.graph.memory)
        while (left := self.goal - self.draws.count) > 0:
            self.add_block(self.block_size(left))
            self.on_block()

    def add_block(self, size: int) -> None:
        schedule, first = self.trial.best.schedule, self.draws.count
        before = [chain.values[self.recorder.cells[-1:]] for chain in self.chains]

        def keep(block: DrawBatch) -> None:
            diverging = np.diff(block.columns[:, -1], prepend=np.array(before)) > 0
            self.draws.add(DrawBatch(block.columns[:, :-1], block.states), diverging)

        try:
            keep(self.sampler.advance(self.chains, schedule, self.recorder, size, self.thin, first))
        except Stopped as stopped:
            keep(stopped.block)
            self.goal = self.draws.count
            raise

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

    def statistics(self) -> dict[str, Floats]:
        """What is known of the sampler at each draw, as (chains, draws), by ArviZ's names."""
        found, shape = {}, (len(self.chains), self.draws.count)
        if len(self.graph.state):
            found["lp"] = np.full(shape, np.nan)
            found["lp"][:, self.draws.kept] = self.log_densities()
        if block := self.plan.block:
            sizes = [[chain.values[block.at["state"] + hmc.STEP_SIZE]] for chain in self.chains]
            found |= {"step_size": sizes * np.ones(shape), "diverging": 1.0 * self.draws.diverging}
        return found
