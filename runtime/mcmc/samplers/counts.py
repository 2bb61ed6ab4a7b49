"""Metropolis steps along lines of whole numbers, for counts and the sums that they are in.

A visit to a line picks a direction, keeps to it while steps are accepted, and turns when one is
not (Gustafson 1998). The density has the parts of `dsl/conjugacy/factorials.py`.
"""

import math
from typing import NamedTuple

from bmodel.stdlib.native.abi import IntPointer, Reals, Table, exponential, invoke, uniform, unpack

STEPS = 3  # in a visit
TABULATED = 2048  # log gammas. Beyond, one term of Stirling's series is exact to rounding
BOLD_SHARE = 0.02  # of visits, whose steps may cross a gap
BOLD_FACTOR = 10
TARGET_ACCEPTANCE = 0.55
HASTE = 4  # times as many rare lines are visited in a first sweep, when counts may be far off
GAIN = 3
LEAST_LEARNING_RATE = 0.01
LONGEST_STEP = 1e9


class CountLines(NamedTuple):
    """The job of moving along some lines. A line has an entry for each sum that it changes."""

    refresh: IntPointer  # computes the sums, their slopes, and what the rest needs
    rest: IntPointer  # the log conditional of a line, as in `codegen.sites.SiteKernels`
    has_rest: int
    stateful: int
    line_count: int
    rarity: int  # each line is visited in one sweep of this many, at random
    log_gammas: Table
    # For each line.
    starts: IntPointer  # its first entry; one more ends the last line
    spans: Table  # the longest step that its fixed bounds allow, or 0 if there is none
    widths: Reals  # steps are uniform up to this length
    # For each entry.
    sums: IntPointer
    changes: Table  # of the sum, for a step of 1
    # For each sum.
    cells: IntPointer
    slopes: Reals  # of the log density
    gamma_starts: IntPointer
    # For each log gamma.
    offsets: Table
    weights: Table


def _log_gamma(job: CountLines, whole: float) -> float:
    if 0 < whole < TABULATED:
        return float(job.log_gammas[int(whole)])
    return (whole - 0.5) * math.log(whole) - whole + math.log(2 * math.pi) / 2 + 1 / (12 * whole)


def _log_ratio(memory: Reals, job: CountLines, line: int, step: float) -> float:
    """What a step adds to the log density, apart from its rest."""
    ratio = 0.0
    for entry in range(job.starts[line], job.starts[line + 1]):
        which = job.sums[entry]
        change = step * job.changes[entry]
        value = memory[job.cells[which]]
        ratio += change * job.slopes[which]
        for gamma in range(job.gamma_starts[which], job.gamma_starts[which + 1]):
            before = value + job.offsets[gamma]
            if before + change < 1:
                return -math.inf
            ratio += job.weights[gamma] * (
                _log_gamma(job, before + change) - _log_gamma(job, before)
            )
    return ratio


def _move(memory: Reals, job: CountLines, line: int, step: float) -> None:
    for entry in range(job.starts[line], job.starts[line + 1]):
        memory[job.cells[job.sums[entry]]] += step * job.changes[entry]


def _visit(memory: Reals, job: CountLines, line: int, width: float) -> int:
    """Take some steps along a line. Return how many were accepted."""
    rest = invoke(job.rest, memory, line) if job.has_rest else 0.0
    direction = 1.0 if uniform(memory) < 0.5 else -1.0
    accepted = 0
    is_stale = False
    for _ in range(STEPS):
        step = direction * (1 + int(width * uniform(memory))) if width > 1 else direction
        ratio = _log_ratio(memory, job, line, step)
        proposed = rest
        if job.has_rest and ratio > -math.inf:
            _move(memory, job, line, step)
            proposed = invoke(job.rest, memory, line)
            _move(memory, job, line, -step)
            is_stale = True
        if -exponential(memory) < ratio + proposed - rest < math.inf:
            _move(memory, job, line, step)
            rest = proposed
            accepted += 1
            is_stale = False
        else:
            direction = -direction
    if is_stale and job.stateful:
        invoke(job.rest, memory, line)
    return accepted


def move_counts(memory: Reals, packed: IntPointer, warmup_sweep: int) -> float:
    job = unpack(CountLines, memory, packed)
    invoke(job.refresh, memory, 0)
    rarity = job.rarity // HASTE if warmup_sweep == 1 else job.rarity
    rate = max(job.rarity / (warmup_sweep + job.rarity), LEAST_LEARNING_RATE)
    for line in range(job.line_count):
        if rarity > 1 and uniform(memory) * rarity >= 1:
            continue
        width = job.widths[line]
        if uniform(memory) < BOLD_SHARE:
            _visit(memory, job, line, max(BOLD_FACTOR * width, job.spans[line]))
            continue
        excess = _visit(memory, job, line, width) / STEPS - TARGET_ACCEPTANCE
        if warmup_sweep:
            job.widths[line] = min(max(width * math.exp(GAIN * rate * excess), 1), LONGEST_STEP)
    return 0.0
