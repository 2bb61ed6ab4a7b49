"""A Gibbs draw for a finite unknown, from its full conditional at each of its values."""

import math
from typing import NamedTuple

from bmodel.stdlib.native.abi import IntPointer, Reals, invoke, unpack
from bmodel.stdlib.routines.vectors import choose

LEAST_EXPONENT = -700  # below which `exp` nears the subnormal numbers, which are slow


class Finite(NamedTuple):
    """The job of updating some finite unknowns, each of which is a site."""

    refresh: IntPointer  # as in `codegen.sites.SiteKernels`, like the next two
    conditional: IntPointer
    stateful: int
    site_count: int
    cells: IntPointer
    lower: IntPointer  # each site's least value
    sizes: IntPointer  # the number of its values
    weights: Reals  # room for those of any one site


def _relative_weight(log_ratio: float) -> float:
    """The exponential, without the call where that is known, or too small to count."""
    if log_ratio == 0:
        return 1.0
    return math.exp(log_ratio) if log_ratio > LEAST_EXPONENT else 0.0


def enumerate_sites(memory: Reals, packed: IntPointer, warmup_sweep: int) -> float:
    job = unpack(Finite, memory, packed)
    invoke(job.refresh, memory, 0)
    for site in range(job.site_count):
        cell = job.cells[site]
        size = job.sizes[site]
        peak = -math.inf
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
            job.weights[k] = _relative_weight(job.weights[k] - peak)
        chosen = choose(memory, job.weights, size)
        memory[cell] = before if math.isnan(chosen) else job.lower[site] + chosen
        if job.stateful and chosen != last:
            invoke(job.conditional, memory, site)
    return 0.0
