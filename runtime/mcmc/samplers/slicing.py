"""Neal's slice sampler along lines. A line moves one cell, or several together.

At position t on its line, a cell with slope a is

- STRAIGHT: x + a t
- WHOLE: x + a floor(t)
- SCALED: anchor + (x - anchor) exp(a t)
- SQUEEZED: between its bounds, with its log odds moved by a t
- STRETCHED: sinh(asinh(x) + a t), on which each magnitude of x has the same length

Each is a group of moves, so with the Jacobian a draw of t leaves the posterior as it is.
"""

import math
from typing import NamedTuple

import numpy as np

from bmodel.stdlib.native.abi import IntPointer, Reals, Table, exponential, invoke, uniform, unpack

STRAIGHT, WHOLE, SCALED, SQUEEZED, STRETCHED = range(5)
MOST_STEPS_OUT = 12  # in both directions together
MOST_SHRINKS = 200
BOLD_SHARE = 0.05  # of updates, which start from a far wider interval so as to find other modes
BOLD_WIDTH = 24.0  # of that interval,
BOLD_FACTOR = 30  # or this many times the usual width, if that is wider already
WIDTH_PER_MOVE = 3.5  # the width adapts to this multiple of the mean distance moved
LEAST_LEARNING_RATE = 0.02


class Lines(NamedTuple):
    """The job of slice sampling along some lines. A line has an entry for each cell it moves."""

    refresh: IntPointer  # as in `codegen.sites.SiteKernels`, like the next
    conditional: IntPointer
    cost: int  # instructions for one evaluation
    line_count: int
    visits: int  # lines that are chosen at random, or 0 to take each in turn
    # For each line.
    sites: IntPointer  # whose conditional it uses
    kinds: IntPointer
    starts: IntPointer  # its first entry; one more ends the last line
    # For each entry.
    cells: IntPointer
    slopes: Table
    lower: Table
    upper: Table
    anchors: Table
    shares: Table  # of the Jacobian: 1/2 for the twin cells of a symmetric matrix
    origins: Reals  # the cell's value before the move
    # For each line, in a chain's memory.
    widths: Reals  # of the first interval
    done: Reals  # if not 0, the line is skipped


def _move_to(memory: Reals, job: Lines, line: int, t: float) -> float:
    """Move the cells to position t on their line. Return the log density with the Jacobian."""
    kind = job.kinds[line]
    log_jacobian = 0.0
    for entry in range(job.starts[line], job.starts[line + 1]):
        origin = job.origins[entry]
        slope = job.slopes[entry]
        low, high = job.lower[entry], job.upper[entry]
        if kind == WHOLE:
            x = origin + slope * np.floor(t)
        elif kind == STRAIGHT:
            x = origin + slope * t
        elif kind == SCALED:
            x = job.anchors[entry] + (origin - job.anchors[entry]) * math.exp(slope * t)
            log_jacobian += job.shares[entry] * slope * t
        elif kind == STRETCHED:
            x = math.sinh(math.asinh(origin) + slope * t)
            log_jacobian += math.log((1 + x * x) / (1 + origin * origin)) / 2
        else:
            below = (origin - low) * math.exp(slope * t)
            share = (high - low) / (below + high - origin)
            x = low + below * share
            log_jacobian += slope * t + 2 * math.log(share)
        if not (low <= x <= high if kind == WHOLE else low < x < high):
            return -math.inf
        memory[job.cells[entry]] = x
    density = invoke(job.conditional, memory, job.sites[line]) + log_jacobian
    return density if density < math.inf else -math.inf  # no chain could leave an overflow


def _slice_line(memory: Reals, job: Lines, line: int, warmup_sweep: int) -> int:
    """Update along one line, by stepping out and shrinking. Return the number of evaluations."""
    entries = range(job.starts[line], job.starts[line + 1])
    for entry in entries:
        job.origins[entry] = memory[job.cells[entry]]
    level = invoke(job.conditional, memory, job.sites[line]) - exponential(memory)
    calls = 1
    here = uniform(memory) if job.kinds[line] == WHOLE else 0.0
    width = job.widths[line]
    bold = job.kinds[line] == STRETCHED or uniform(memory) < BOLD_SHARE
    if bold:
        # A short width may be on a log scale, where densities lose their precision further out.
        width = BOLD_FACTOR * width if width > BOLD_WIDTH else BOLD_WIDTH

    left = here - width * uniform(memory)
    right = left + width
    steps_left = int(MOST_STEPS_OUT * uniform(memory))
    for _ in range(steps_left):
        calls += 1
        if not _move_to(memory, job, line, left) > level:
            break
        left -= width
    for _ in range(MOST_STEPS_OUT - 1 - steps_left):
        calls += 1
        if not _move_to(memory, job, line, right) > level:
            break
        right += width

    for _ in range(MOST_SHRINKS):
        t = left + (right - left) * uniform(memory)
        calls += 1
        if _move_to(memory, job, line, t) > level:
            if warmup_sweep and not bold:
                rate = max(1 / (warmup_sweep + 2), LEAST_LEARNING_RATE)
                job.widths[line] += rate * (WIDTH_PER_MOVE * abs(t - here) - width)
            return calls
        if t < here:
            left = t
        else:
            right = t
    for entry in entries:
        memory[job.cells[entry]] = job.origins[entry]
    invoke(job.conditional, memory, job.sites[line])
    return calls


def slice_lines(memory: Reals, packed: IntPointer, warmup_sweep: int) -> float:
    job = unpack(Lines, memory, packed)
    calls = 0
    for visit in range(job.visits or job.line_count):
        line = int(uniform(memory) * job.line_count) if job.visits else visit
        if job.done[line] == 0:
            if calls == 0:
                invoke(job.refresh, memory, 0)
            calls += _slice_line(memory, job, line, warmup_sweep)
    return float(calls * job.cost)
