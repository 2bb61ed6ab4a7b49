"""Computing some cells at each draw, and copying them out: for new draws and for stored ones."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from bmodel.dsl.ir.noise import tag_of
from bmodel.dsl.ir.rows import Floats, Ints
from bmodel.runtime.codegen.kernels import Kernel
from bmodel.stdlib.native.abi import (
    DRAW,
    Function,
    IntPointer,
    Reals,
    Table,
    generator_address,
    invoke,
    swap_stream,
    unpack,
)
from bmodel.stdlib.native.compiled import task
from bmodel.stdlib.native.tasks import Task

NO_CELLS = np.zeros(0, dtype=np.int64)
KEY_RANGE = 2**52  # a double holds a draw's key exactly


def draw_keys(seed: int, chain: int, draws: range, thin: int) -> range:
    """The keys that fix the noise of these draws. They count sweeps, so thinning leaves them."""
    origin = 1 + tag_of(int(seed), chain) % KEY_RANGE
    return range(origin + draws.start * thin, origin + draws.stop * thin, draws.step * thin)


@dataclass
class DrawBatch:
    """Some consecutive draws of every chain."""

    columns: Floats  # the recorded cells, as (chains, cells, draws)
    states: Floats  # as (chains, kept draws, cells)


class Recording(NamedTuple):
    """The native job of recording one chain's draws."""

    sweeps: IntPointer  # the job that makes new draws, if they are not replayed
    derive: IntPointer  # the task that fills `cells`
    stream: int  # the generator that it reseeds from each draw's key
    cells: IntPointer
    cell_count: int
    columns: Table  # a row for each of the cells
    column_length: int  # the distance between two of those rows
    state: IntPointer  # the cells that make a state
    state_count: int
    states: Table  # a row for each draw whose number is a multiple of `state_stride`
    state_stride: int
    first_draw: int  # the number, in the whole run, of this job's first draw
    first_key: int  # of that draw
    key_step: int  # from one draw's key to the next


def derive_and_copy(memory: Reals, job: Recording, draw: int) -> None:
    """Fill the cells with the noise of this draw's key, and copy them into its column."""
    own_stream = swap_stream(memory, job.stream)
    memory[DRAW] = job.first_key + draw * job.key_step
    invoke(job.derive, memory, 0)
    memory[DRAW] = 0
    swap_stream(memory, own_stream)
    for i in range(job.cell_count):
        job.columns[i * job.column_length + draw] = memory[job.cells[i]]


def replay_states(memory: Reals, packed: IntPointer, draws: int) -> float:
    """Record from stored states instead of new ones."""
    job = unpack(Recording, memory, packed)
    for draw in range(draws):
        for i in range(job.state_count):
            memory[job.state[i]] = job.states[draw * job.state_count + i]
        derive_and_copy(memory, job, draw)
    return 0.0


@dataclass
class Recorder:
    """What to keep of each draw."""

    derive: Kernel  # fills the cells
    cells: Ints  # that are copied at every draw
    state: Ints = field(default_factory=lambda: NO_CELLS)  # the cells that make a state
    stride: int = 1  # between the draws whose state is kept: a power of 2
    seed: int = 0  # keys the noise of what is derived

    def task(
        self,
        function: Function,
        rng: np.random.Generator,
        columns: Floats,
        states: Floats,
        keys: range,
        first_draw: int = 0,
        sweeps: Ints = NO_CELLS,
    ) -> Task:
        """The function, bound to one chain's arrays, whose rows must be contiguous."""
        return task(
            function,
            Recording,
            sweeps=sweeps,
            derive=self.derive,
            stream=generator_address(rng),
            cells=self.cells,
            cell_count=len(self.cells),
            columns=columns.ctypes.data,
            column_length=columns.strides[0] // columns.itemsize,
            state=self.state,
            state_count=len(self.state),
            states=states.ctypes.data,
            state_stride=self.stride,
            first_draw=first_draw,
            first_key=keys.start,
            key_step=keys.step,
        )


_UNUSED_STREAM = np.random.Generator(np.random.SFC64(0))


def replay_in(workspace: Floats, kernel: Kernel, at: Ints, states: Floats, cells: Ints) -> Floats:
    """Run a kernel that draws nothing with each row of `states` in the cells `at`.

    Return a row of the `cells` for each. The workspace is left at the last.
    """
    count = len(states)
    columns = np.empty((len(cells), count))
    states = np.ascontiguousarray(states)
    replay = Recorder(kernel, cells, at).task(
        replay_states, _UNUSED_STREAM, columns, states, range(count)
    )
    replay(workspace, count)
    return columns.T
