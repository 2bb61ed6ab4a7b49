"""A chain's inner loop: run the updates, and copy out the draws."""

from typing import NamedTuple

from bmodel.runtime.recording import Recording, derive_and_copy
from bmodel.stdlib.native.abi import IntPointer, Reals, invoke, shift, unpack

# A chain's own cells.
SWEEPS, LAST_UPDATE, WORK, STEP, CONTROLS = range(5)


class Sweeps(NamedTuple):
    """`updates` holds a task, a period and a fixed cost for each update."""

    control: Reals
    updates: IntPointer
    update_count: int
    adapting: int
    thin: int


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
