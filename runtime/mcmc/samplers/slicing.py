"""Neal's slice sampler along lines. A line moves one cell, or several together.

At position t on its line, a cell with slope a is

- STRAIGHT: x + a t
- WHOLE: x + a floor(t)
- SCALED: anchor + (x - anchor) exp(a t)
- SQUEEZED: between its bounds, with its log odds moved by a t

Each is a group of moves, so with the Jacobian a draw of t leaves the posterior as it is.
"""

import math
from typing import NamedTuple

import numpy as np

from bmodel.stdlib.native.abi import IntPointer, Reals, Table, exponential, invoke, uniform, unpack

STRAIGHT, WHOLE, SCALED, SQUEEZED = range(4)
MOST_STEPS_OUT = 12
MOST_SHRINKS = 200
BOLD_WIDTH = 24.0
BOLD_SHARE = 0.05  # of updates, which start from a far wider interval so as to find other modes


class Lines(NamedTuple):
    """Line i has the entries starts[i] to starts[i + 1], and the conditional of site sites[i].

    With `visits`, that many lines are chosen at random. A line is skipped if `done` is set for it.
    `shares` is 1/2 for the twin cells of a symmetric matrix, which are one coordinate.
    """

    refresh: IntPointer
    conditional: IntPointer
    cost: int
    line_count: int
    visits: int
    sites: IntPointer
    kinds: IntPointer
    starts: IntPointer
    cells: IntPointer
    slopes: Table
    lower: Table
    upper: Table
    anchors: Table
    shares: Table
    origins: Reals
    widths: Reals
    done: Reals


def density_at(memory: Reals, job: Lines, line: int, t: float) -> float:
    kind, log_jacobian = job.kinds[line], 0.0
    for entry in range(job.starts[line], job.starts[line + 1]):
        origin, slope = job.origins[entry], job.slopes[entry]
        low, high = job.lower[entry], job.upper[entry]
        if kind == WHOLE:
            x = origin + slope * np.floor(t)
        elif kind == STRAIGHT:
            x = origin + slope * t
        elif kind == SCALED:
            x = job.anchors[entry] + (origin - job.anchors[entry]) * math.exp(slope * t)
            log_jacobian += job.shares[entry] * slope * t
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


def slice_line(memory: Reals, job: Lines, line: int, step: int) -> int:
    """Return the number of evaluations."""
    first, end = job.starts[line], job.starts[line + 1]
    for entry in range(first, end):
        job.origins[entry] = memory[job.cells[entry]]
    level = invoke(job.conditional, memory, job.sites[line]) - exponential(memory)
    here, width = uniform(memory) if job.kinds[line] == WHOLE else 0.0, job.widths[line]
    if uniform(memory) < BOLD_SHARE:
        # A short width may be on a log scale, where densities lose their precision further out.
        width, step = 30 * width if width > BOLD_WIDTH else BOLD_WIDTH, 0
    left = here - width * uniform(memory)
    right, calls = left + width, 1
    steps_left = int(MOST_STEPS_OUT * uniform(memory))
    for _ in range(steps_left):
        calls += 1
        if not density_at(memory, job, line, left) > level:
            break
        left -= width
    for _ in range(MOST_STEPS_OUT - 1 - steps_left):
        calls += 1
        if not density_at(memory, job, line, right) > level:
            break
        right += width
    for _ in range(MOST_SHRINKS):
        t, calls = left + (right - left) * uniform(memory), calls + 1
        if density_at(memory, job, line, t) > level:
            if step:
                job.widths[line] += max(1 / (step + 2), 0.02) * (3.5 * abs(t - here) - width)
            return calls
        left, right = (t, right) if t < here else (left, t)
    for entry in range(first, end):
        memory[job.cells[entry]] = job.origins[entry]
    invoke(job.conditional, memory, job.sites[line])
    return calls


def slice_lines(memory: Reals, packed: IntPointer, step: int) -> float:
    job, calls = unpack(Lines, memory, packed), 0
    for visit in range(job.visits or job.line_count):
        line = int(uniform(memory) * job.line_count) if job.visits else visit
        if job.done[line] == 0:
            if calls == 0:
                invoke(job.refresh, memory, 0)
            calls += slice_line(memory, job, line, step)
    return float(calls * job.cost)
