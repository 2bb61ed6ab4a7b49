"""An ascent by L-BFGS of the mass that a box around a point holds, and not of the density there.

The objective is the mean log density at a few points of the box, plus its log volume: a
variational bound with fixed noise (Giordano, Ingram and Broderick, 2024). The density of a
hierarchy grows without limit in the neck of its funnel, but the box shrinks there as fast.
A box is its centre, followed by the logs of its half-widths.
"""

import math
from typing import NamedTuple

from bmodel.stdlib.native.abi import IntPointer, Reals, Table, invoke, reordered, shift, unpack

HISTORY = 10  # steps that the curvature is taken from
MOST_TRIALS = 24  # in one line search
SUFFICIENT_GAIN = 1e-4  # Wolfe's two conditions
SUFFICIENT_BEND = 0.9
LARGEST_RESIZE = 2.0  # of a log half-width, in one step
LARGEST_LOG_WIDTH = 40.0  # where a flat density would have no end
SMALL_GAIN = 0.01
ABYSS = -1e15  # an objective that rounds such gains away. Below it, they count as shares of it
SMALL_GAINS = 3  # in a row, which end the ascent


class Ascent(NamedTuple):
    """The job of one ascent. Its tables are its own, so it serves one caller."""

    density: IntPointer  # the task that returns the log density and fills `gradient`
    size: int  # the number of coordinates
    position: Reals
    gradient: Reals
    corner_count: int
    corners: Table  # a row for each: its offsets from the centre, in half-widths
    widths: Table  # room for a number for each coordinate
    # Each of these has two numbers for a coordinate.
    box: Table
    slope: Table  # of the objective there
    trial: Table
    trial_slope: Table
    direction: Table
    # Each of these has a row for a step of the history.
    steps: Table
    bends: Table  # the fall of the slope over the step
    curvatures: Table  # the product of those two
    weights: Table


@reordered
def _dot(first: Table, second: Table, count: int) -> float:
    total = 0.0
    for i in range(count):
        total += first[i] * second[i]
    return total


def _objective(memory: Reals, job: Ascent, box: Table, slope: Table) -> float:
    """The objective at a box, or -inf if it or its slope is undefined. It fills `slope`."""
    n = job.size
    value = 0.0
    for i in range(n):
        if box[n + i] > LARGEST_LOG_WIDTH:
            return -math.inf
        value += box[n + i]
        slope[i] = 0
        slope[n + i] = 1
    for i in range(n):
        job.widths[i] = math.exp(box[n + i])
    share = 1 / job.corner_count
    for corner in range(job.corner_count):
        offsets = shift(job.corners, corner * n)
        for i in range(n):
            job.position[i] = box[i] + offsets[i] * job.widths[i]
        value += share * invoke(job.density, memory, 0)
        if not value > -math.inf:
            return -math.inf
        for i in range(n):
            slope[i] += share * job.gradient[i]
            slope[n + i] += share * job.gradient[i] * offsets[i] * job.widths[i]
    is_defined = abs(value) < math.inf and _dot(slope, slope, 2 * n) < math.inf
    return value if is_defined else -math.inf


def _aim(job: Ascent, taken: int) -> None:
    """Set `direction` by the two-loop recursion. The box's widths scale the coordinates."""
    n = job.size
    remembered = min(taken, HISTORY)
    for i in range(2 * n):
        job.direction[i] = job.slope[i]
    for age in range(remembered):
        row = (taken - 1 - age) % HISTORY
        weight = _dot(shift(job.steps, 2 * n * row), job.direction, 2 * n) / job.curvatures[row]
        job.weights[row] = weight
        for i in range(2 * n):
            job.direction[i] -= weight * job.bends[2 * n * row + i]
    last = (taken - 1) % HISTORY
    scaled_bend = 0.0
    for i in range(n):
        variance = math.exp(2 * job.box[n + i])
        job.direction[i] *= variance
        job.direction[n + i] /= 2
        scaled_bend += variance * job.bends[2 * n * last + i] ** 2
        scaled_bend += job.bends[2 * n * last + n + i] ** 2 / 2
    if remembered:
        for i in range(2 * n):
            job.direction[i] *= job.curvatures[last] / scaled_bend
    for age in range(remembered - 1, -1, -1):
        row = (taken - 1 - age) % HISTORY
        back = _dot(shift(job.bends, 2 * n * row), job.direction, 2 * n) / job.curvatures[row]
        for i in range(2 * n):
            job.direction[i] += (job.weights[row] - back) * job.steps[2 * n * row + i]


def _try(memory: Reals, job: Ascent, length: float) -> float:
    for i in range(2 * job.size):
        job.trial[i] = job.box[i] + length * job.direction[i]
    return _objective(memory, job, job.trial, job.trial_slope)


def _search_line(memory: Reals, job: Ascent, value: float) -> float:
    """Leave a better box in `trial` and return its objective, or return -inf."""
    n = job.size
    rise = _dot(job.slope, job.direction, 2 * n)
    resize = 1e-300
    for i in range(n):
        resize = max(resize, abs(job.direction[n + i]))
    longest = LARGEST_RESIZE / resize
    length = min(1.0, longest)
    good = 0.0
    has_overshot = False
    for _ in range(MOST_TRIALS):
        found = _try(memory, job, length)
        if found > value + SUFFICIENT_GAIN * length * rise:
            is_steep = _dot(job.trial_slope, job.direction, 2 * n) > SUFFICIENT_BEND * rise
            if has_overshot or not is_steep or length >= longest:
                return found
            good = length
            length = min(4 * length, longest)
        elif good:
            break
        else:
            has_overshot = True
            length /= 4
    return _try(memory, job, good) if good else -math.inf


def _take_step(job: Ascent, taken: int) -> int:
    """Move to `trial`. Return the steps remembered so far: none, if the objective bent upward."""
    count = 2 * job.size
    row = taken % HISTORY
    step = shift(job.steps, count * row)
    bend = shift(job.bends, count * row)
    for i in range(count):
        step[i] = job.trial[i] - job.box[i]
        bend[i] = job.slope[i] - job.trial_slope[i]
        job.box[i] = job.trial[i]
        job.slope[i] = job.trial_slope[i]
    job.curvatures[row] = _dot(step, bend, count)
    return taken + 1 if job.curvatures[row] > 0 else 0


def _fit_widths(memory: Reals, job: Ascent) -> float:
    """Narrow a first box until it suits the curvature and any walls. Return its objective."""
    n = job.size
    value = _objective(memory, job, job.box, job.slope)
    for _ in range(MOST_TRIALS):
        is_narrowed = False
        for i in range(n):
            excess = abs(1 - job.slope[n + i])  # the squared width times the curvature
            if value == -math.inf or excess > 4:
                shrinkage = LARGEST_RESIZE if value == -math.inf else math.log(excess) / 2
                job.box[n + i] -= min(shrinkage, LARGEST_RESIZE)
                is_narrowed = True
        if not is_narrowed:
            break
        value = _objective(memory, job, job.box, job.slope)
    return value


def ascend(memory: Reals, packed: IntPointer, most_steps: int) -> float:
    """Improve `box`. Return what the later half of the steps gained if they ran out, else 0."""
    job = unpack(Ascent, memory, packed)
    value = _fit_widths(memory, job)
    if value == -math.inf:
        return 0.0
    halfway = value
    taken = 0
    small_gains = 0
    for step in range(most_steps):
        _aim(job, taken)
        found = _search_line(memory, job, value)
        if found > value:
            small_gain = SMALL_GAIN * (-value if value < ABYSS else 1.0)
            small_gains = small_gains + 1 if found < value + small_gain else 0
            value = found
            taken = _take_step(job, taken)
        elif taken:
            taken = 0
        else:
            return 0.0
        if small_gains == SMALL_GAINS:
            return 0.0
        if step == most_steps // 2:
            halfway = value
    return value - halfway
