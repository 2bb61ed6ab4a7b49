"""An integral by the tanh-sinh rule, which needs few points if the integrand is smooth inside.

Its nodes crowd towards the ends, where the integrand may be infinite, as a Weibull hazard can be.
"""

import math

import numpy as np

from bmodel.stdlib.native.abi import IntPointer, Reals, shift, unpack
from bmodel.stdlib.routines.columns import add_scaled, fill
from bmodel.stdlib.solvers import frame as cell
from bmodel.stdlib.solvers.frame import Frame, to_rates

FINEST = 16  # nodes for each unit of the rule's variable
REACH = 3.5  # of that variable either way, which leaves out 1e-22 of the segment
COARSEST_STRIDE = 8  # through the nodes. Each level halves it
# Each level doubles the correct digits, so its change is far above its own error.
ALLOWED_CHANGE = 10  # times the tolerance

_VARIABLE = np.arange(int(REACH * FINEST) + 1) / FINEST
# Each node's distance from the nearer end, as a share of the segment.
GAPS = 1 / (1 + np.exp(np.pi * np.sinh(_VARIABLE)))
WEIGHTS = np.pi * np.cosh(_VARIABLE) * GAPS * (1 - GAPS) / FINEST


def tanh_sinh_scratch(width: int) -> int:
    return 2 * width


def _add_node(work: Reals, frame: Frame, x: float, weight: float) -> float:
    """Add a term to the sum, which is the second dual of scratch. Return its absolute value."""
    if not work[cell.NOW] < x < work[cell.STOP]:
        return 0.0
    value = shift(work, frame.scratch)
    to_rates(work, frame, x, frame.scratch)
    add_scaled(shift(value, frame.width), weight, value, frame.width)
    return float(abs(weight * value[0]))


def tanh_sinh(work: Reals, job: IntPointer, k: int) -> float:
    """Cross a segment, unless it is infinite or the levels do not agree."""
    frame = unpack(Frame, work, job)
    low = work[cell.NOW]
    high = work[cell.STOP]
    span = high - low
    if math.isinf(span):
        return cell.UNSUITED
    total = shift(work, frame.scratch + frame.width)
    fill(total, frame.width, 0.0)
    magnitude = _add_node(work, frame, low + span / 2, span * WEIGHTS[0])
    before = math.nan
    stride = COARSEST_STRIDE
    while stride:
        node = stride
        while node < len(GAPS):
            magnitude += _add_node(work, frame, low + span * GAPS[node], span * WEIGHTS[node])
            magnitude += _add_node(work, frame, high - span * GAPS[node], span * WEIGHTS[node])
            node += stride if stride == COARSEST_STRIDE else 2 * stride
        change = abs(stride * total[0] - before)
        if change < ALLOWED_CHANGE * work[cell.TOLERANCE] * stride * magnitude:
            add_scaled(shift(work, frame.state), float(stride), total, frame.width)
            work[cell.NOW] = high
            return cell.DONE
        before = stride * total[0]
        stride //= 2
    return cell.UNSUITED
