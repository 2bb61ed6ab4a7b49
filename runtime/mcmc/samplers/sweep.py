"""A chain's inner loop: run the updates, and copy out the draws."""

from typing import NamedTuple

from bmodel.stdlib.native.abi import DRAW, STREAM, IntPointer, Reals, Table, invoke, shift, unpack

# A chain's own cells.
SWEEPS, LAST_UPDATE, WORK, STEP, CONTROLS = range(5)


class Sweeps(NamedTuple):
    """`updates` holds a task, a period and a fixed cost for each update."""

    control: Reals
    updates: IntPointer
    update_count: int
    adapting: int
    thin: int


class Recording(NamedTuple):
    """`derive` fills `cells`, which go to the rows of `columns`.

    It reseeds the generator `stream` from each draw's key: `first_key`, and then by `key_step`.
    The state of every draw whose number is a multiple of `state_stride` goes to a row of `states`.
    """

    sweeps: IntPointer
    derive: IntPointer
    stream: int
    cells: IntPointer
    cell_count: int
    columns: Table
    column_length: int
    state: IntPointer
    state_count: int
    states: Table
    state_stride: int
    first_draw: int
    first_key: int
    key_step: int


def sweep(memory: Reals, job: Sweeps) -> None:
    control = job.control
    sweeps = int(control[SWEEPS])
    control[SWEEPS] += 1
    control[STEP] += 1
    for place in range(job.update_count):
        update = shift(job.updates, 4 * place)
        if update[2] == 1 or sweeps % update[2] == 0:
            control[WORK] += update[3] + invoke(update, memory, job.adapting * int(control[STEP]))
            control[LAST_UPDATE] = place


def derive_and_copy(memory: Reals, job: Recording, draw: int) -> None:
    own, memory[STREAM] = memory[STREAM], job.stream
    memory[DRAW] = job.first_key + draw * job.key_step
    invoke(job.derive, memory, 0)
    memory[DRAW] = 0
    memory[STREAM] = own
    for i in range(job.cell_count):
        job.columns[i * job.column_length + draw] = memory[job.cells[i]]


def run_sweeps(memory: Reals, packed: IntPointer, draws: int) -> float:
    job = unpack(Recording, memory, packed)
    sweeps, states = unpack(Sweeps, memory, job.sweeps), job.states
    for draw in range(draws):
        for _ in range(sweeps.thin):
            sweep(memory, sweeps)
        if (job.first_draw + draw) & (job.state_stride - 1) == 0:
            for i in range(job.state_count):
                states[i] = memory[job.state[i]]
            states = shift(states, job.state_count)
        derive_and_copy(memory, job, draw)
    return 0.0


def replay(memory: Reals, packed: IntPointer, draws: int) -> float:
    """Derive from stored states instead of new ones."""
    job = unpack(Recording, memory, packed)
    for draw in range(draws):
        for i in range(job.state_count):
            memory[job.state[i]] = job.states[draw * job.state_count + i]
        derive_and_copy(memory, job, draw)
    return 0.0
