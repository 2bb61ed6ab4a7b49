"""A Metropolis update that proposes from a staircase: a density that is constant between knots.

With a knot at each jump of the likelihood, the staircase is the full conditional but for the slope
of the prior within a stair. So a proposal reaches any stair, however narrow or far, and few fail.
"""

import math
from typing import NamedTuple

from bmodel.stdlib.native.abi import (
    IntPointer,
    Reals,
    Table,
    exponential,
    invoke,
    shift,
    uniform,
    unpack,
)
from bmodel.stdlib.routines.vectors import choose

NEGLIGIBLE = -40.0  # the log of a height, beside the greatest, that is worth no exponential


class Staircases(NamedTuple):
    """The job of updating some numbers, each of which is a site."""

    refresh: IntPointer  # as in `codegen.sites.SiteKernels`, like the next two
    conditional: IntPointer
    stateful: int
    survey: IntPointer  # the kernel that fills a site's `heights` and `rises`
    site_count: int
    cells: IntPointer
    starts: IntPointer  # each site's first knot; one more ends the last site
    # For each knot, and the stair that begins there.
    knots: Table
    heights: Reals  # the log prior in the middle of the stair
    rises: Reals  # of the log likelihood, at the knot
    weights: Reals


def _weigh_stairs(job: Staircases, first: int, last: int) -> None:
    """Add the log likelihood to the heights, and give each stair its area."""
    level = 0.0
    peak = -math.inf
    for k in range(first, last):
        level += job.rises[k]
        height = job.heights[k] + level
        job.heights[k] = height if height < math.inf else -math.inf
        peak = max(peak, job.heights[k])
    least = math.exp(NEGLIGIBLE)
    for k in range(first, last):
        height = max(job.heights[k] - peak, NEGLIGIBLE)
        job.heights[k] = height
        width = job.knots[k + 1] - job.knots[k]
        job.weights[k] = width * (math.exp(height) if height > NEGLIGIBLE else least)


def _density_at(memory: Reals, job: Staircases, site: int, x: float) -> float:
    memory[job.cells[site]] = x
    return invoke(job.conditional, memory, site)


def _visit(memory: Reals, job: Staircases, site: int) -> None:
    first = job.starts[site]
    last = job.starts[site + 1] - 1
    before = memory[job.cells[site]]
    if not job.knots[first] < before < job.knots[last]:
        return
    here = first
    while job.knots[here + 1] <= before:
        here += 1
    density = _density_at(memory, job, site, before)

    # The proposal must not depend on the present value, so that is hidden from the survey.
    memory[job.cells[site]] = job.knots[first + 1]
    if job.stateful:
        invoke(job.conditional, memory, site)
    invoke(job.survey, memory, site)
    _weigh_stairs(job, first, last)

    chosen = choose(memory, shift(job.weights, first), last - first)
    if not math.isnan(chosen):
        there = first + int(chosen)
        x = job.knots[there] + uniform(memory) * (job.knots[there + 1] - job.knots[there])
        if job.knots[first] < x < job.knots[there + 1]:
            gain = _density_at(memory, job, site, x) - density
            if -exponential(memory) < gain - (job.heights[there] - job.heights[here]) < math.inf:
                return
    memory[job.cells[site]] = before
    if job.stateful:
        invoke(job.conditional, memory, site)


def climb_staircases(memory: Reals, packed: IntPointer, warmup_sweep: int) -> float:
    job = unpack(Staircases, memory, packed)
    invoke(job.refresh, memory, 0)
    for site in range(job.site_count):
        _visit(memory, job, site)
    return 0.0
