"""Chains, and running them on threads in chunks that Ctrl-C can come between."""

import os
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from bmodel.dsl.ir.memory import Memory, with_room
from bmodel.dsl.ir.noise import tag_of
from bmodel.dsl.ir.rows import Floats, Ints, ints
from bmodel.runtime.codegen.kernels import SLACK
from bmodel.runtime.mcmc.samplers import sweep
from bmodel.stdlib.native.abi import STREAM, stream_address
from bmodel.stdlib.native.compiled import Compiled, task
from bmodel.stdlib.native.tasks import Task, pack

NO_CELLS = np.zeros(0, dtype=np.int64)
KEY_RANGE = 2**52  # a double holds a draw's key exactly


def draw_keys(seed: int, place: int, draws: range, thin: int) -> range:
    """The keys of these draws of one chain. They count sweeps, so thinning leaves them alone."""
    origin = 1 + tag_of(int(seed), place) % KEY_RANGE
    return range(origin + draws.start * thin, origin + draws.stop * thin, draws.step * thin)


class Chain:
    """One chain's memory, its random stream for sampling, and a generator for what is derived."""

    def __init__(self, seed: np.random.SeedSequence) -> None:
        self.rng, self.side_rng = (
            np.random.Generator(np.random.SFC64(each)) for each in seed.spawn(2)
        )
        self.room: Floats = np.zeros(SLACK)
        self.values = self.room
        self.known, self.chunk = 0, 1

    def catch_up(self, memory: Memory) -> Floats:
        """Take on the cells that memory has gained since."""
        size, in_use = len(self.values) - SLACK, memory.in_use()
        if size < memory.size:
            if self.values.base is not self.room.base or len(self.room) < memory.size + SLACK:
                self.room = with_room(self.values[:size], memory.size + SLACK)
            self.values = self.room[: memory.size + SLACK]
            np.copyto(self.values[size : memory.size], memory.values[size:], where=in_use[size:])
        # A rewrite may have found more constants, or a kernel may need some that lay idle.
        if (count := int(np.count_nonzero(constants := memory.known & in_use))) != self.known:
            np.copyto(self.values[: memory.size], memory.values, where=constants)
            self.known = count
        self.values[STREAM] = stream_address(self.rng)
        return self.values

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"room": np.zeros(0)}

    def random_states(self) -> list[Any]:
        return [rng.bit_generator.state for rng in (self.rng, self.side_rng)]

    def restore(self, values: Floats, random_states: Sequence[Any]) -> None:
        self.rng.bit_generator.state, self.side_rng.bit_generator.state = random_states
        self.values[: len(values)] = values
        self.values[STREAM] = stream_address(self.rng)


@dataclass
class DrawBatch:
    """Some draws: `columns` is (chains, cells, draws), and `states` (chains, kept, cells)."""

    columns: Floats
    states: Floats


@dataclass
class Recorder:
    """What to keep of each draw. `seed` keys the noise of what is derived."""

    derive: Task
    cells: Ints
    state: Ints = field(default_factory=lambda: NO_CELLS)
    stride: int = 1
    seed: int = 0

    def job(
        self,
        function: Callable[..., float],
        chain: Chain,
        columns: Floats,
        states: Floats,
        first: int,
        sweeps: Ints,
        keys: range,
    ) -> Task:
        """The arrays are written in place, so their rows must be contiguous."""
        return task(
            function,
            sweep.Recording,
            sweeps=sweeps,
            derive=self.derive,
            stream=int(stream_address(chain.side_rng)),
            cells=self.cells,
            cell_count=len(self.cells),
            columns=columns.ctypes.data,
            column_length=columns.strides[0] // 8,
            state=self.state,
            state_count=len(self.state),
            states=states.ctypes.data,
            state_stride=self.stride,
            first_draw=first,
            first_key=keys.start,
            key_step=keys.step,
        )


@dataclass
class Chunk:
    """The next draws of one chain, numbered from `first`, and the arrays to put them in."""

    sweeps: Task
    recorder: Recorder
    chain: Chain
    first: int
    keys: range
    columns: Floats
    states: Floats

    def run(self) -> None:
        self.chain.values[STREAM] = stream_address(self.chain.rng)
        job = self.recorder.job(
            sweep.run_sweeps,
            self.chain,
            self.columns,
            self.states,
            self.first,
            self.sweeps.job,
            self.keys,
        )
        job(self.chain.values, self.columns.shape[1])


class Stopped(Exception):
    """Sampling ended early, by Ctrl-C or for lack of time. `block` has what all chains finished."""

    def __init__(self, block: DrawBatch, interrupted: bool) -> None:
        super().__init__()
        self.block, self.interrupted = block, interrupted


@dataclass
class Runner:
    """`on_progress` hears of each chunk's sweeps. No chunk starts after `deadline`."""

    cores: int = field(default_factory=lambda: os.cpu_count() or 1)
    deadline: float = np.inf
    on_progress: Callable[[int], None] = lambda sweeps: None
    chunk_seconds: float = 0.05

    def each(self, work: Callable[[int, threading.Event], None], count: int) -> bool:
        """Run work(0), work(1), ... on threads. Return whether Ctrl-C cut them short."""
        stop = threading.Event()
        with ThreadPoolExecutor(min(self.cores, count)) as pool:
            futures = []
            try:
                futures += [pool.submit(work, place, stop) for place in range(count)]
                while wait(futures, timeout=0.2).not_done:
                    pass
            except KeyboardInterrupt:
                stop.set()
                return True
        for future in futures:
            future.result()
        return False

    def run_chunk(self, chunk: "Chunk", stop: threading.Event) -> bool:
        """Return whether it was done."""
        chunk.run()
        return True

    def advance(
        self,
        chains: Sequence[Chain],
        schedule: "Schedule",
        recorder: Recorder,
        draws: int,
        thin: int = 1,
        first: int = 0,
        adapting: bool = False,
    ) -> DrawBatch:
        """Add draws to every chain. They are numbered from `first`."""

        def kept(count: int) -> int:
            return len(range(-first % recorder.stride, count, recorder.stride))

        columns = np.empty((len(chains), len(recorder.cells), draws))
        states = np.empty((len(chains), kept(draws), len(recorder.state)))
        sweeps = schedule.task(thin, adapting)
        done, waiting, lock = [0] * len(chains), list(range(len(chains))), threading.Lock()

        def work(_: int, stop: threading.Event) -> None:
            # Threads take turns at the chains, so that a stop finds them about level.
            while not stop.is_set() and time.monotonic() < self.deadline:
                with lock:
                    if not waiting:
                        return
                    waiting.remove(place := min(waiting, key=done.__getitem__))
                chain, start, began = chains[place], done[place], time.perf_counter()
                count = min(max(chain.chunk // thin, 1), draws - start)
                own = (
                    columns[place, :, start : start + count],
                    states[place, kept(start) : kept(start + count)],
                )
                numbers = range(first + start, first + start + count)
                keys = draw_keys(recorder.seed, place, numbers, thin)
                chunk = Chunk(sweeps, recorder, chain, numbers.start, keys, *own)
                if not self.run_chunk(chunk, stop):
                    return
                pace = count * thin / max(time.perf_counter() - began, 1e-6)
                chain.chunk = int(min(pace * self.chunk_seconds, 30 * max(chain.chunk, count))) + 1
                with lock:
                    done[place] += count
                    waiting.extend([place] * (done[place] < draws))
                    self.on_progress(count * thin)

        interrupted = self.each(work, len(chains)) if draws else False
        if (level := min(done)) < draws or interrupted:
            raise Stopped(DrawBatch(columns[:, :, :level], states[:, : kept(level)]), interrupted)
        return DrawBatch(columns, states)


@dataclass(frozen=True)
class Schedule:
    """Tasks, each with its period in sweeps and its fixed cost, and the chain's control cells."""

    tasks: Sequence[tuple[Task, int, float]]
    control: int

    def task(self, thin: int, adapting: bool) -> Task:
        """Its job is what `run_sweeps` needs."""
        rows = ints([[*each.pair, period, cost] for each, period, cost in self.tasks])
        job, targets = pack(
            sweep.Sweeps,
            control=self.control,
            updates=rows,
            update_count=len(rows),
            adapting=adapting,
            thin=thin,
        )
        return Task(Compiled(sweep.run_sweeps), job, [*targets, *(each[0] for each in self.tasks)])
