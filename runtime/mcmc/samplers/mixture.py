"""An independence Metropolis update that proposes from an even mixture of multivariate t's."""

import math
from typing import NamedTuple

from bmodel.stdlib.native.abi import (
    IntPointer,
    Reals,
    Table,
    exponential,
    gamma,
    invoke,
    uniform,
    unpack,
)
from bmodel.stdlib.routines.variates import normal

DEGREES_OF_FREEDOM = 4.0


class Mixture(NamedTuple):
    """The job of the update. The tables go component by component, and matrices row by row."""

    density: IntPointer  # the task that returns the log density
    cells: IntPointer
    size: int  # the number of cells
    component_count: int
    means: Table
    roots: Table  # square roots of the scale matrices
    inverse_roots: Table
    log_determinants: Table  # of the roots
    before: Reals  # room for `size` numbers
    noise: Reals  # likewise


def _log_proposal(memory: Reals, job: Mixture) -> float:
    """The mixture's log density at the current state, up to a constant."""
    n = job.size
    total = -1e300
    for component in range(job.component_count):
        squared_length = 0.0
        for i in range(n):
            whitened = 0.0
            for j in range(n):
                gap = memory[job.cells[j]] - job.means[component * n + j]
                whitened += job.inverse_roots[(component * n + i) * n + j] * gap
            squared_length += whitened * whitened
        decay = (DEGREES_OF_FREEDOM + n) / 2 * math.log(1 + squared_length / DEGREES_OF_FREEDOM)
        own = -job.log_determinants[component] - decay
        total = max(total, own) + math.log(1 + math.exp(-abs(total - own)))
    return total


def _propose(memory: Reals, job: Mixture) -> None:
    """Overwrite the cells with a draw from the mixture."""
    n = job.size
    component = int(uniform(memory) * job.component_count)
    spread = math.sqrt(DEGREES_OF_FREEDOM / (2 * gamma(memory, DEGREES_OF_FREEDOM / 2)))
    for j in range(n):
        job.noise[j] = spread * normal(memory)
    for i in range(n):
        value = job.means[component * n + i]
        for j in range(n):
            value += job.roots[(component * n + i) * n + j] * job.noise[j]
        memory[job.cells[i]] = value


def mixture_metropolis(memory: Reals, packed: IntPointer, warmup_sweep: int) -> float:
    job = unpack(Mixture, memory, packed)
    log_weight = invoke(job.density, memory, 0) - _log_proposal(memory, job)
    for i in range(job.size):
        job.before[i] = memory[job.cells[i]]
    _propose(memory, job)
    log_ratio = invoke(job.density, memory, 0) - _log_proposal(memory, job) - log_weight
    if not -exponential(memory) < log_ratio < math.inf:
        for i in range(job.size):
            memory[job.cells[i]] = job.before[i]
    return 0.0
