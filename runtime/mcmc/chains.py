"""Chains, and running them on threads in chunks that Ctrl-C can come between."""

import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from bmodel.clock import Stage, stage
from bmodel.dsl.ir.rows import Floats
from bmodel.runtime.mcmc.samplers import sweep
from bmodel.runtime.recording import DrawBatch, Recorder, draw_keys
from bmodel.runtime.target import Target
from bmodel.runtime.threads import run_on_threads
from bmodel.stdlib.native.abi import STREAM, stream_address
from bmodel.stdlib.native.compiled import task
from bmodel.stdlib.native.tasks import Task, task_table

CHUNK_GROWTH = 30  # at most, from one chunk to the next: a short one is timed badly


class Chain:
    """One chain: a workspace of its target, and its random streams."""

    def __init__(self, seed: np.random.SeedSequence, target: Target) -> None:
        sampling, deriving = seed.spawn(2)
        self.rng = np.random.Generator(np.random.SFC64(sampling))
        self.side_rng = np.random.Generator(np.random.SFC64(deriving))  # for what is derived
        self.chunk = 1  # the sweeps to run before the next look for Ctrl-C
        self.values = target.workspace()
        self.attach_stream(self.values)

    def attach_stream(self, workspace: Floats) -> None:
        """Let whatever runs in the workspace draw from this chain's stream."""
        workspace[STREAM] = stream_address(self.rng)

    def move_to(self, target: Target) -> None:
        """Go on in an extension of the present target."""
        self.values = target.workspace(self.values)
        self.attach_stream(self.values)

    def take_up(self, values: Floats) -> None:
        """Take the state and the tuning in another workspace, and keep the own streams."""
        self.values[: len(values)] = values
        self.attach_stream(self.values)

    def random_states(self) -> list[Any]:
        return [rng.bit_generator.state for rng in (self.rng, self.side_rng)]

    def restore(self, values: Floats, random_states: Sequence[Any]) -> None:
        """Become the chain that had this workspace and these `random_states`."""
        self.rng.bit_generator.state, self.side_rng.bit_generator.state = random_states
        self.take_up(values)


class Update(NamedTuple):
    """One task of a sweep."""

    task: Task
    period: int  # in sweeps
    cost: float  # in instructions, beyond those that the task reports


@dataclass(frozen=True)
class Schedule:
    """The updates that make one sweep."""

    updates: Sequence[Update]
    control: int  # the first of the cells in which a chain counts its sweeps and its work

    def task(self, thin: int, adapting: bool) -> Task:
        """A task whose job is what `run_sweeps` needs."""
        return task(
            sweep.run_sweeps,
            sweep.Sweeps,
            control=self.control,
            updates=task_table(self.updates),
            update_count=len(self.updates),
            adapting=adapting,
            thin=thin,
        )


@dataclass
class Chunk:
    """The next draws of one chain, and the arrays to put them in."""

    sweeps: Task
    recorder: Recorder
    chain: Chain
    first: int  # the number of its first draw
    keys: range
    columns: Floats
    states: Floats

    def run(self) -> None:
        chain = self.chain
        chain.attach_stream(chain.values)  # in another process, the generator has moved
        task = self.recorder.task(
            sweep.run_sweeps,
            chain.side_rng,
            self.columns,
            self.states,
            self.keys,
            self.first,
            self.sweeps.job.array,
        )
        task(chain.values, self.columns.shape[1])


class Stopped(Exception):
    """Sampling ended early, by Ctrl-C or for lack of time. `batch` has what all chains finished."""

    def __init__(self, batch: DrawBatch, interrupted: bool) -> None:
        super().__init__()
        self.batch = batch
        self.interrupted = interrupted


@dataclass
class Runner:
    """Advances chains in this process."""

    cores: int
    deadline: float = np.inf  # after which no chunk starts
    on_progress: Callable[[int], None] = lambda sweeps: None  # hears of each chunk's sweeps
    chunk_seconds: float = 0.05
    brief_share: float = 0.02  # of a chunk

    def run_chunk(self, chunk: Chunk, stop: threading.Event) -> bool:
        """Run the chunk, and return whether it was done."""
        chunk.run()
        return True

    def _is_brief(self, chains: Sequence[Chain], sweeps: int) -> bool:
        """Whether the sweeps would be done before threads could repay their start."""
        return 0 < sweeps <= min(chain.chunk for chain in chains) * self.brief_share

    @stage(Stage.WARMING_UP)
    def advance(
        self,
        chains: Sequence[Chain],
        schedule: Schedule,
        recorder: Recorder,
        draws: int,
        thin: int = 1,
        first: int = 0,
        adapting: bool = False,
    ) -> DrawBatch:
        """Add draws to every chain. They are numbered from `first`."""

        def kept(count: int) -> int:
            """How many of the first `count` draws have their state kept."""
            return len(range(-first % recorder.stride, count, recorder.stride))

        columns = np.empty((len(chains), len(recorder.cells), draws))
        states = np.empty((len(chains), kept(draws), len(recorder.state)))
        sweeps = schedule.task(thin, adapting)
        sweeps.prepare()
        recorder.derive.prepare()
        done = [0] * len(chains)
        waiting = list(range(len(chains)))
        lock = threading.Lock()

        def next_chunk(place: int) -> Chunk:
            start = done[place]
            end = min(start + max(chains[place].chunk // thin, 1), draws)
            keys = draw_keys(recorder.seed, place, range(first + start, first + end), thin)
            arrays = columns[place, :, start:end], states[place, kept(start) : kept(end)]
            return Chunk(sweeps, recorder, chains[place], first + start, keys, *arrays)

        def work(_: int, stop: threading.Event) -> None:
            # Threads take turns at the chains, so that a stop finds them about level.
            while not stop.is_set() and time.monotonic() < self.deadline:
                with lock:
                    if not waiting:
                        return
                    place = min(waiting, key=done.__getitem__)
                    waiting.remove(place)
                chunk = next_chunk(place)
                began = time.perf_counter()
                if not self.run_chunk(chunk, stop):
                    return
                count = len(chunk.keys)
                pace = count * thin / max(time.perf_counter() - began, 1e-6)
                longest = CHUNK_GROWTH * max(chunk.chain.chunk, count)
                chunk.chain.chunk = int(min(pace * self.chunk_seconds, longest)) + 1
                with lock:
                    done[place] += count
                    if done[place] < draws:
                        waiting.append(place)
                    self.on_progress(count * thin)

        interrupted = False
        if self._is_brief(chains, draws * thin):
            work(0, threading.Event())
        elif draws > 0:
            interrupted = run_on_threads(work, len(chains), self.cores)
        if (level := min(done)) < draws or interrupted:
            raise Stopped(DrawBatch(columns[:, :, :level], states[:, : kept(level)]), interrupted)
        return DrawBatch(columns, states)
