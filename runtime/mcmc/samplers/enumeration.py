"""A Gibbs draw for a finite unknown, from its full conditional at each of its values."""

import math
from typing import NamedTuple

from bmodel.stdlib.native.abi import IntPointer, Reals, invoke, unpack
from bmodel.stdlib.routines.vectors import choose


class Finite(NamedTuple):
    refresh: IntPointer
    conditional: IntPointer
    stateful: int
    site_count: int
    cells: IntPointer
    lower: IntPointer
    sizes: IntPointer
    weights: Reals


def enumerate_sites(memory: Reals, packed: IntPointer, step: int) -> float:
    job = unpack(Finite, memory, packed)
    invoke(job.refresh, memory, 0)
    for site in range(job.site_count):
        cell, size, peak = job.cells[site], job.sizes[site], -math.inf
        before = memory[cell]
        # The present value comes last: it is the likeliest to stay, and the steps then fit it.
        k = last = int(min(max(before - job.lower[site], 0), size - 1))
        for _ in range(size):
            k = k + 1 if k + 1 < size else 0
            memory[cell] = job.lower[site] + k
            density = invoke(job.conditional, memory, site)
            job.weights[k] = density if density < math.inf else -math.inf
            peak = max(job.weights[k], peak)
        for k in range(size):
            gap = job.weights[k] - peak
            job.weights[k] = 1.0 if gap == 0 else math.exp(gap) if gap > -700 else 0.0
        chosen = choose(memory, job.weights, size)
        memory[cell] = job.lower[site] + chosen if chosen == chosen else before
        if job.stateful and chosen != last:
            invoke(job.conditional, memory, site)
    return 0.0
