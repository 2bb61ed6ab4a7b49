"""A chain's inner loop: run the updates, and copy out the draws."""

from typing import NamedTuple

from bmodel.runtime.recording import Recording, derive_and_copy
from bmodel.stdlib.native.abi import IntPointer, Reals, invoke, shift, unpack

# The cells in which a chain keeps count.
SWEEPS = 0  # so far
LAST_UPDATE = 1  # the place of the update that ran last
WORK = 2  # instructions, since warm-up last cleared it
WARMUP_SWEEP = 3  # sweeps of the present adaptation window
CONTROLS = 4  # the number of these cells

# The words of an update. The first two are its task.
PERIOD = 2  # sweeps from one run of it to the next
FIXED_COST = 3  # instructions, beyond those that it reports
UPDATE_WORDS = 4


class Sweeps(NamedTuple):
    """The job of running a chain's updates."""

    control: Reals
    updates: IntPointer
    update_count: int
    adapting: int  # 1 in warm-up, else 0
    thin: int  # sweeps for each draw


def sweep(memory: Reals, job: Sweeps) -> None:
    control = job.control
    sweeps = int(control[SWEEPS])
    control[SWEEPS] += 1
    control[WARMUP_SWEEP] += 1
    for place in range(job.update_count):
        update = shift(job.updates, UPDATE_WORDS * place)
        if update[PERIOD] == 1 or sweeps % update[PERIOD] == 0:
            warmup_sweep = int(control[WARMUP_SWEEP]) if job.adapting else 0
            control[WORK] += update[FIXED_COST] + invoke(update, memory, warmup_sweep)
            control[LAST_UPDATE] = place


def run_sweeps(memory: Reals, packed: IntPointer, draws: int) -> float:
    job = unpack(Recording, memory, packed)
    sweeps = unpack(Sweeps, memory, job.sweeps)
    states = job.states
    for draw in range(draws):
        for _ in range(sweeps.thin):
            sweep(memory, sweeps)
        if (job.first_draw + draw) & (job.state_stride - 1) == 0:  # the stride is a power of two
            for i in range(job.state_count):
                states[i] = memory[job.state[i]]
            states = shift(states, job.state_count)
        derive_and_copy(memory, job, draw)
    return 0.0
