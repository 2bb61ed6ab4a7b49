"""What the adaptive methods share: the error that a step may have, and the size of the next."""

import math

from bmodel.stdlib.native.abi import Reals
from bmodel.stdlib.solvers import frame as cell
from bmodel.stdlib.solvers.frame import Frame, copy_vector

# Below this share of the largest state, or of 1 if that is less, errors are absolute, but for
# those of a state that can grow back from any size.
NEGLIGIBLE = 1e-8
TINY = 1e-300
SAFETY = 0.9
LEAST_FACTOR = 0.1
MOST_FACTOR = 5.0
FIRST_SHARE = 0.125  # of the first segment, for the first step
STRETCH = 1.05  # a step may grow by this to reach the end of its segment
SHORTEST = 4e-15  # as a share of the time
SHORTEST_COST = 200  # in steps: one may cross a jump, but many mean that the solution has a pole


def next_size(work: Reals) -> float:
    """The size of the next step, which also counts against the limit. It is 0 past the limit."""
    left = float(work[cell.STOP] - work[cell.NOW])
    work[cell.STEPS_LEFT] -= 1
    if work[cell.STEPS_LEFT] < 0 or not math.isfinite(left):
        return 0.0
    if work[cell.STEP] == 0:
        work[cell.STEP] = FIRST_SHARE * left
    work[cell.STEP] = min(work[cell.STEP], work[cell.LONGEST])
    return left if STRETCH * work[cell.STEP] >= left else float(work[cell.STEP])


def error_ratio(work: Reals, frame: Frame, new: int, errors: int) -> float:
    """The largest of the errors of a new state, over what is allowed. NaN counts as infinite."""
    peak = work[cell.PEAK]
    for state in range(frame.size):
        i = state * frame.width
        peak = max(peak, abs(work[new + i]))
    floor = NEGLIGIBLE * min(peak, 1.0)
    worst = 0.0
    for state in range(frame.size):
        i = state * frame.width
        size = max(abs(work[frame.state + i]), abs(work[new + i]))
        ratio = abs(work[errors + i]) / (
            size + TINY + (0 if state < work[cell.BREEDERS] else floor)
        )
        if not ratio + size < math.inf:
            return math.inf
        worst = max(worst, ratio)
    return float(worst / work[cell.TOLERANCE])


def accepts(work: Reals, frame: Frame, step: float, ratio: float, order: int, new: int) -> bool:
    """Judge a step whose error goes as a power `order` of its size, and move on if it passes."""
    now = work[cell.NOW]
    shortest = SHORTEST * abs(now) + TINY
    factor = min(max(SAFETY * (ratio + TINY) ** (-1 / order), LEAST_FACTOR), MOST_FACTOR)
    is_last = step >= work[cell.STOP] - now
    if ratio > 1 and step <= STRETCH * shortest:
        work[cell.STEPS_LEFT] -= SHORTEST_COST
    if ratio > 1 and (step > STRETCH * shortest or ratio == math.inf):
        work[cell.STEP] = max(step * factor, shortest)
        return False
    # A step that was cut short by the end of its segment says little about the next.
    work[cell.STEP] = max(step * factor, work[cell.STEP] if is_last else shortest)
    work[cell.NOW] = work[cell.STOP] if is_last else now + step
    copy_vector(work, frame, frame.state, new)
    for state in range(frame.size):
        i = state * frame.width
        work[cell.PEAK] = max(work[cell.PEAK], abs(work[new + i]))
    return True
