"""Dormand and Prince's explicit Runge-Kutta pair of orders 5 and 4."""

from bmodel.stdlib.native.abi import IntPointer, Reals, shift, unpack
from bmodel.stdlib.solvers import frame as cell
from bmodel.stdlib.solvers.frame import Frame, copy_vector, to_rates
from bmodel.stdlib.solvers.step_control import accepts, error_ratio, next_size

VECTORS = 10  # of scratch: seven stages, the sixth's argument, the new state and its errors
NEAR_UNSTABLE = 2.5  # a step times the fastest rate of decay. The method is stable up to 3.3
STIFF_COUNT = 15  # of such steps, which show that stability limits them, and not accuracy
CRAWL = 1000  # steps still to go, from which the implicit method is quicker
FIRST_INSTANT = 1e-100  # stands for time 0, when a rate may be infinite, as a hazard can be
FIRST_CAUTION = 75  # a step's error is then this many times its estimate
RESERVED_STEPS = 2000  # are left for the implicit method, in case that test misses the stiffness


def explicit_scratch(size: int, width: int) -> int:
    return VECTORS * size * width


def _step(work: Reals, frame: Frame, h: float) -> None:
    """Fill the scratch vectors. The first has the rates at the start already."""
    n = frame.size * frame.width
    t = work[cell.NOW]
    y = shift(work, frame.state)
    k1 = shift(work, frame.scratch)
    k2 = shift(k1, n)
    k3 = shift(k2, n)
    k4 = shift(k3, n)
    k5 = shift(k4, n)
    k6 = shift(k5, n)
    k7 = shift(k6, n)
    sixth = shift(k7, n)
    new = shift(sixth, n)
    errors = shift(new, n)
    for i in range(n):
        k2[i] = y[i] + h / 5 * k1[i]
    to_rates(work, frame, t + h / 5, frame.scratch + n)
    for i in range(n):
        k3[i] = y[i] + h * (3 / 40 * k1[i] + 9 / 40 * k2[i])
    to_rates(work, frame, t + 0.3 * h, frame.scratch + 2 * n)
    for i in range(n):
        k4[i] = y[i] + h * (44 / 45 * k1[i] - 56 / 15 * k2[i] + 32 / 9 * k3[i])
    to_rates(work, frame, t + 0.8 * h, frame.scratch + 3 * n)
    for i in range(n):
        early = 19372 / 6561 * k1[i] - 25360 / 2187 * k2[i] + 64448 / 6561 * k3[i]
        k5[i] = y[i] + h * (early - 212 / 729 * k4[i])
    to_rates(work, frame, t + 8 / 9 * h, frame.scratch + 4 * n)
    for i in range(n):
        early = 9017 / 3168 * k1[i] - 355 / 33 * k2[i] + 46732 / 5247 * k3[i]
        k6[i] = sixth[i] = y[i] + h * (early + 49 / 176 * k4[i] - 5103 / 18656 * k5[i])
    to_rates(work, frame, t + h, frame.scratch + 5 * n)
    for i in range(n):
        early = 35 / 384 * k1[i] + 500 / 1113 * k3[i] + 125 / 192 * k4[i]
        k7[i] = new[i] = y[i] + h * (early - 2187 / 6784 * k5[i] + 11 / 84 * k6[i])
    to_rates(work, frame, t + h, frame.scratch + 6 * n)
    for state in range(frame.size):
        i = state * frame.width
        early = 71 / 57600 * k1[i] - 71 / 16695 * k3[i] + 71 / 1920 * k4[i]
        errors[i] = h * (early - 17253 / 339200 * k5[i] + 22 / 525 * k6[i] - 1 / 40 * k7[i])


def _is_near_unstable(work: Reals, frame: Frame, h: float) -> bool:
    """Hairer's test: the last two stages are at one time, so they show the fastest rate."""
    n = frame.size * frame.width
    k6 = shift(work, frame.scratch + 5 * n)
    rates = 0.0
    states = 0.0
    for state in range(frame.size):
        i = state * frame.width
        rates += abs(k6[i + n] - k6[i])
        states += abs(k6[i + 3 * n] - k6[i + 2 * n])
    return h * rates > NEAR_UNSTABLE * states


def runge_kutta(work: Reals, job: IntPointer, k: int) -> float:
    """Cross a segment, unless the system turns out to be stiff."""
    frame = unpack(Frame, work, job)
    n = frame.size * frame.width
    new = frame.scratch + 8 * n
    if work[cell.NOW] == 0:
        work[cell.NOW] = min(FIRST_INSTANT, work[cell.STOP])
    copy_vector(work, frame, frame.scratch, frame.state)
    to_rates(work, frame, work[cell.NOW], frame.scratch)
    while work[cell.NOW] < work[cell.STOP]:
        h = next_size(work)
        if not h > 0:
            return cell.FAILED
        _step(work, frame, h)
        caution = FIRST_CAUTION if work[cell.NOW] == FIRST_INSTANT else 1
        if not accepts(work, frame, h, caution * error_ratio(work, frame, new, new + n), 5, new):
            continue
        copy_vector(work, frame, frame.scratch, frame.scratch + 6 * n)
        if work[cell.END] - work[cell.NOW] > CRAWL * h and _is_near_unstable(work, frame, h):
            work[cell.STIFF_STEPS] += 1
        if work[cell.STIFF_STEPS] >= STIFF_COUNT or work[cell.STEPS_LEFT] < RESERVED_STEPS:
            return cell.UNSUITED
    return cell.DONE
