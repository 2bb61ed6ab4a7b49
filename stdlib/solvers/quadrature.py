"""An integral, by Gauss-Legendre panels that are halved until the halves agree with the whole.

Panels lie in 0..1, which maps to the segment with slope 0 at both ends. That tames an integrand
which is infinite at an end. The ends themselves are never evaluated.
"""

import math

import numpy as np

from bmodel.stdlib.native.abi import IntPointer, Reals, shift, unpack
from bmodel.stdlib.routines.columns import add_scaled, fill
from bmodel.stdlib.solvers import frame as cell
from bmodel.stdlib.solvers.frame import Frame, copy_vector, to_rates

POINTS = 8
NODES, WEIGHTS = np.polynomial.legendre.leggauss(POINTS)
WIDEST = 1 / 2
FINEST_SEARCH = 1 / 128  # the widest panel, in the last search for a narrow peak
NARROWING = 8
PANEL_SHARE = 0.1  # of the tolerance
MOST_PANELS = 2000
# The duals of scratch.
VALUE = 0
WHOLE = 1
LEFT = 2
RIGHT = 3
SUM = 4


def quadrature_scratch(width: int) -> int:
    return (SUM + 1) * width


def _panel(work: Reals, frame: Frame, start: float, length: float, dual: int) -> float:
    """Store the integral over a panel, and return that of the absolute value."""
    low = work[cell.NOW]
    high = work[cell.STOP]
    is_infinite = math.isinf(high - low)
    if is_infinite:
        low = math.atan(low)
        high = math.atan(high)
    value = frame.scratch + VALUE
    total = frame.scratch + dual * frame.width
    fill(shift(work, total), frame.width, 0.0)
    magnitude = 0.0
    for point in range(POINTS):
        u = start + length * (1 + NODES[point]) / 2
        x = low + (high - low) * u * u * (3 - 2 * u)
        weight = WEIGHTS[point] * length * (high - low) * 3 * u * (1 - u)
        if is_infinite:
            x = math.tan(x)
            weight *= 1 + x * x
        to_rates(work, frame, x, value)
        add_scaled(shift(work, total), weight, shift(work, value), frame.width)
        magnitude += abs(weight * work[value])
    return magnitude


def _add_panels(work: Reals, frame: Frame, widest: float) -> float:
    """Store the integral as the SUM. Return that of the absolute value, or NaN on failure."""
    total = frame.scratch + SUM * frame.width
    fill(shift(work, total), frame.width, 0.0)
    whole = frame.scratch + WHOLE * frame.width
    left = frame.scratch + LEFT * frame.width
    right = frame.scratch + RIGHT * frame.width
    start = 0.0
    length = widest
    found = 0.0
    _panel(work, frame, start, length, WHOLE)
    for _ in range(MOST_PANELS):
        magnitude = _panel(work, frame, start, length / 2, LEFT)
        magnitude += _panel(work, frame, start + length / 2, length / 2, RIGHT)
        if not math.isfinite(magnitude):
            break
        work[cell.PEAK] = max(work[cell.PEAK], magnitude)
        error = abs(work[left] + work[right] - work[whole])
        if not error <= PANEL_SHARE * work[cell.TOLERANCE] * work[cell.PEAK]:
            copy_vector(work, frame, whole, left)
            length /= 2
            continue
        for lane in range(frame.width):
            work[total + lane] += work[left + lane] + work[right + lane]
        found += magnitude
        start += length
        if start >= 1:
            return found
        length = min(2 * length, widest, 1 - start)
        _panel(work, frame, start, length, WHOLE)
    return math.nan


def quadrature(work: Reals, job: IntPointer, k: int) -> float:
    """Cross a segment."""
    frame = unpack(Frame, work, job)
    earlier_peak = work[cell.PEAK]
    is_infinite = math.isinf(work[cell.STOP] - work[cell.NOW])
    widest = WIDEST
    found = _add_panels(work, frame, widest)
    # Look closer if a panel glimpsed a peak that its halves lost, or nothing at all was seen.
    while (
        not math.isnan(found)
        and widest > FINEST_SEARCH
        and (max(2 * found, earlier_peak) < work[cell.PEAK] or (is_infinite and found == 0))
    ):
        widest /= NARROWING
        found = _add_panels(work, frame, widest)
    if math.isnan(found):
        return cell.FAILED
    total = shift(work, frame.scratch + SUM * frame.width)
    add_scaled(shift(work, frame.state), 1.0, total, frame.width)
    work[cell.NOW] = work[cell.STOP]
    return cell.DONE
