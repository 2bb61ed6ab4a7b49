"""Vihola's robust adaptive Metropolis, with a proposal of its own for each block."""

import math
from typing import NamedTuple

from bmodel.stdlib.native.abi import IntPointer, Reals, exponential, invoke, shift, unpack
from bmodel.stdlib.routines.matrices import add_scaled, fill
from bmodel.stdlib.routines.variates import normal

TARGET = 0.27


class Blocks(NamedTuple):
    """`cells` has `size` coordinates for each site, and `factors` a lower triangle for each.

    `enter` computes the coordinates from the unknowns and refreshes the steps, and `leave` goes
    back.
    """

    enter: IntPointer
    leave: IntPointer
    conditional: IntPointer
    site_count: int
    size: int
    repeats: int
    cells: IntPointer
    factors: Reals
    before: Reals
    move: Reals


def reshape(factor: Reals, direction: Reals, weight: float, n: int) -> None:
    """Make the factor that of L L' + weight v v'."""
    for j in range(n):
        column, pivot = shift(factor, j * n), factor[j + j * n]
        squared = pivot * pivot + weight * direction[j] ** 2
        if not 1e-200 < squared < 1e200:
            return
        root, gain = math.sqrt(squared), weight * direction[j] / squared
        for i in range(j + 1, n):
            direction[i] -= direction[j] * column[i] / pivot
            column[i] = root * (column[i] / pivot + gain * direction[i])
        column[j], weight = root, weight * pivot * pivot / squared


def metropolis_blocks(memory: Reals, packed: IntPointer, step: int) -> float:
    job = unpack(Blocks, memory, packed)
    n = job.size
    invoke(job.enter, memory, 0)
    for site in range(job.site_count):
        cells, factor = shift(job.cells, site * n), shift(job.factors, site * n * n)
        current, stale = invoke(job.conditional, memory, site), False
        for repeat in range(job.repeats):
            fill(job.move, n, 0.0)
            length = 0.0
            for j in range(n):
                z = normal(memory)
                add_scaled(shift(job.move, j), z, shift(factor, j + j * n), n - j)
                length += z * z
            for j in range(n):
                job.before[j] = memory[cells[j]]
                memory[cells[j]] += job.move[j]
            gain = invoke(job.conditional, memory, site) - current
            stale = not -exponential(memory) < gain < math.inf
            if stale:
                for j in range(n):
                    memory[cells[j]] = job.before[j]
            else:
                current += gain
            if step:
                chance = 1.0 if gain > 0 else math.exp(gain) if gain > -700 else 0.0
                rate = min(1.0, n * float(step * job.repeats + repeat) ** -0.6)
                reshape(factor, job.move, rate * (chance - TARGET) / length, n)
        if stale:
            invoke(job.conditional, memory, site)
    invoke(job.leave, memory, 0)
    return 0.0
