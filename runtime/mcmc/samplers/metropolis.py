"""Vihola's robust adaptive Metropolis, with a proposal of its own for each block."""

import math
from typing import NamedTuple

from bmodel.runtime.mcmc.samplers.enumeration import LEAST_EXPONENT
from bmodel.stdlib.native.abi import IntPointer, Reals, exponential, invoke, shift, unpack
from bmodel.stdlib.routines.columns import add_scaled, fill
from bmodel.stdlib.routines.variates import normal

TARGET_ACCEPTANCE = 0.27
DECAY = 0.6  # the power of the number of proposals by which the learning rate falls


class Blocks(NamedTuple):
    """The job of updating some blocks of equal size, each of which is a site."""

    enter: IntPointer  # computes the coordinates from the unknowns, and refreshes the steps
    leave: IntPointer  # computes the unknowns from the coordinates
    conditional: IntPointer
    site_count: int
    size: int  # the coordinates of a site
    repeats: int  # proposals for each site
    cells: IntPointer  # of the coordinates, site by site
    factors: Reals  # for each site, the lower Cholesky factor of its proposal's covariance
    before: Reals  # room for one site's coordinates
    move: Reals  # likewise


def _update_factor(factor: Reals, direction: Reals, weight: float, n: int) -> None:
    """Turn L into the Cholesky factor of L L' + weight v v'. The direction v is overwritten."""
    for j in range(n):
        column = shift(factor, j * n)
        pivot = column[j]
        squared = pivot * pivot + weight * direction[j] ** 2
        if not 1e-200 < squared < 1e200:
            return
        root = math.sqrt(squared)
        gain = weight * direction[j] / squared
        for i in range(j + 1, n):
            direction[i] -= direction[j] * column[i] / pivot
            column[i] = root * (column[i] / pivot + gain * direction[i])
        column[j] = root
        weight = weight * pivot * pivot / squared


def _draw_move(memory: Reals, move: Reals, factor: Reals, n: int) -> float:
    """Set `move` to the factor times normal noise. Return the squared length of that noise."""
    fill(move, n, 0.0)
    squared_length = 0.0
    for j in range(n):
        z = normal(memory)
        add_scaled(shift(move, j), z, shift(factor, j + j * n), n - j)
        squared_length += z * z
    return squared_length


def _acceptance(log_ratio: float) -> float:
    if log_ratio > 0:
        return 1.0
    return math.exp(log_ratio) if log_ratio > LEAST_EXPONENT else 0.0


def _update_site(memory: Reals, job: Blocks, site: int, warmup_sweep: int) -> None:
    n = job.size
    cells = shift(job.cells, site * n)
    factor = shift(job.factors, site * n * n)
    density = invoke(job.conditional, memory, site)
    rejected = False
    for repeat in range(job.repeats):
        squared_length = _draw_move(memory, job.move, factor, n)
        for j in range(n):
            job.before[j] = memory[cells[j]]
            memory[cells[j]] += job.move[j]
        log_ratio = invoke(job.conditional, memory, site) - density
        rejected = not -exponential(memory) < log_ratio < math.inf
        if rejected:
            for j in range(n):
                memory[cells[j]] = job.before[j]
        else:
            density += log_ratio
        if warmup_sweep:
            excess = _acceptance(log_ratio) - TARGET_ACCEPTANCE
            rate = min(1.0, n * float(warmup_sweep * job.repeats + repeat) ** -DECAY)
            _update_factor(factor, job.move, rate * excess / squared_length, n)
    if rejected:  # the steps still hold what the proposal gave them
        invoke(job.conditional, memory, site)


def metropolis_blocks(memory: Reals, packed: IntPointer, warmup_sweep: int) -> float:
    job = unpack(Blocks, memory, packed)
    invoke(job.enter, memory, 0)
    for site in range(job.site_count):
        _update_site(memory, job, site, warmup_sweep)
    invoke(job.leave, memory, 0)
    return 0.0
