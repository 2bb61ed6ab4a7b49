"""Hairer and Wanner's L-stable, singly diagonally implicit Runge-Kutta pair of orders 4 and 3.

Newton's iteration runs on whole duals, so the derivatives solve their own stage equations. Its
matrix only sets how fast they converge, and differences are good enough for that.
"""

import math

import numpy as np

from bmodel.stdlib.native.abi import IntPointer, Reals, shift, unpack
from bmodel.stdlib.routines.columns import add_scaled, copy, fill
from bmodel.stdlib.solvers import frame as cell
from bmodel.stdlib.solvers.frame import Frame, copy_vector, to_rates
from bmodel.stdlib.solvers.step_control import TINY, accepts, error_ratio, next_size

STAGES = 5
DIAGONAL = 1 / 4
BELOW_DIAGONAL = np.array(
    [
        [0, 0, 0, 0],
        [1 / 2, 0, 0, 0],
        [17 / 50, -1 / 25, 0, 0],
        [371 / 1360, -137 / 2720, 15 / 544, 0],
        [25 / 24, -49 / 48, 125 / 16, -85 / 12],
    ]
)
NODES = BELOW_DIAGONAL.sum(axis=1) + DIAGONAL
ERROR_WEIGHTS = np.array([-3 / 16, -27 / 32, 25 / 32, 0, 1 / 4])
# The scratch vectors after the stages' rates. The factors, their pivots and the Jacobian follow.
KNOWN = STAGES  # the part of a stage that the earlier ones give
GUESS = STAGES + 1
CHANGE = STAGES + 2
VECTORS = STAGES + 3

FEWEST_ITERATIONS = 2  # since the derivatives are one behind the values
MOST_ITERATIONS = 8
CONVERGED = 0.03  # Newton's last change, as a share of the error that a step may have
OVERESTIMATE = 4  # the error is that of the order 3, and the step that is kept has order 4
DIFFERENCE = 1e-8  # relative, for the Jacobian
LEAST_SCALE = 1e-5  # of a state in that difference, as a share of the largest


def implicit_scratch(size: int, width: int) -> int:
    return VECTORS * size * width + 2 * size * size + size


def _vector(frame: Frame, number: int) -> int:
    return frame.scratch + number * frame.size * frame.width


def _jacobian(work: Reals, frame: Frame) -> Reals:
    return shift(work, _vector(frame, VECTORS) + frame.size * (frame.size + 1))


def _renew_jacobian(work: Reals, frame: Frame) -> None:
    """Store it row by row."""
    size = frame.size
    width = frame.width
    jacobian = _jacobian(work, frame)
    here = _vector(frame, KNOWN)
    near = _vector(frame, CHANGE)
    copy_vector(work, frame, here, frame.state)
    to_rates(work, frame, work[cell.NOW], here)
    least = LEAST_SCALE * min(work[cell.PEAK], 1.0)
    for j in range(size):
        scale = max(abs(work[frame.state + j * width]), least)
        difference = DIFFERENCE * (scale if scale > TINY else 1.0)
        copy_vector(work, frame, near, frame.state)
        work[near + j * width] += difference
        to_rates(work, frame, work[cell.NOW], near)
        for i in range(size):
            jacobian[i * size + j] = (work[near + i * width] - work[here + i * width]) / difference


def _factor(work: Reals, frame: Frame, h: float) -> None:
    """The LU factors of I - h J / 4, and after them the row that each was swapped with.

    The diagonal has the pivots' inverses.
    """
    size = frame.size
    matrix = shift(work, _vector(frame, VECTORS))
    jacobian = _jacobian(work, frame)
    for i in range(size * size):
        matrix[i] = -h * DIAGONAL * jacobian[i]
    for i in range(size):
        matrix[i * size + i] += 1
    for j in range(size):
        pivot = j
        for i in range(j + 1, size):
            if abs(matrix[i * size + j]) > abs(matrix[pivot * size + j]):
                pivot = i
        matrix[size * size + j] = pivot
        if pivot != j:
            _swap(shift(matrix, j * size + j), shift(matrix, pivot * size + j), size - j)
        diagonal = shift(matrix, j * size + j)
        diagonal[0] = 1 / diagonal[0]
        for i in range(j + 1, size):
            row = shift(matrix, i * size + j)
            if row[0] != 0:
                row[0] *= diagonal[0]
                add_scaled(shift(row, 1), -row[0], shift(diagonal, 1), size - j - 1)


def _swap(first: Reals, second: Reals, count: int) -> None:
    for i in range(count):
        first[i], second[i] = second[i], first[i]


def _substitute(matrix: Reals, size: int, vector: Reals, width: int) -> None:
    for j in range(size):
        own = shift(vector, j * width)
        pivot = int(matrix[size * size + j])
        if pivot != j:
            _swap(own, shift(vector, pivot * width), width)
        for i in range(j + 1, size):
            if matrix[i * size + j] != 0:
                add_scaled(shift(vector, i * width), -matrix[i * size + j], own, width)
    for j in range(size - 1, -1, -1):
        own = shift(vector, j * width)
        inverse = matrix[j * size + j]
        for lane in range(width):
            own[lane] *= inverse
        for i in range(j):
            if matrix[i * size + j] != 0:
                add_scaled(shift(vector, i * width), -matrix[i * size + j], own, width)


def _solve(work: Reals, frame: Frame, vector: Reals) -> None:
    """Multiply each lane of a vector by the inverse of the factored matrix."""
    matrix = shift(work, _vector(frame, VECTORS))
    # With a literal width the compiler writes the short loops out.
    if frame.width == 1:
        _substitute(matrix, frame.size, vector, 1)
    elif frame.width == 4:
        _substitute(matrix, frame.size, vector, 4)
    elif frame.width == 8:
        _substitute(matrix, frame.size, vector, 8)
    else:
        _substitute(matrix, frame.size, vector, frame.width)


def _stage(work: Reals, frame: Frame, h: float, stage: int) -> int:
    """Find a stage's state and its rates. Return the iterations that took, or 0 if it failed."""
    n = frame.size * frame.width
    rates = shift(work, frame.scratch)
    known = shift(rates, KNOWN * n)
    guess = shift(rates, GUESS * n)
    change = shift(rates, CHANGE * n)
    copy(known, shift(work, frame.state), n)
    for earlier in range(stage):
        weight = h * BELOW_DIAGONAL[stage, earlier]
        add_scaled(known, weight, shift(rates, earlier * n), n)
    for i in range(n):
        guess[i] = known[i] + (h * DIAGONAL * rates[(stage - 1) * n + i] if stage else 0.0)
    for iteration in range(1, MOST_ITERATIONS + 1):
        copy(change, guess, n)
        to_rates(work, frame, work[cell.NOW] + NODES[stage] * h, _vector(frame, CHANGE))
        for i in range(n):
            change[i] = known[i] + h * DIAGONAL * change[i] - guess[i]
        _solve(work, frame, change)
        add_scaled(guess, 1.0, change, n)
        if iteration < FEWEST_ITERATIONS:
            continue
        if error_ratio(work, frame, _vector(frame, GUESS), _vector(frame, CHANGE)) <= CONVERGED:
            for i in range(n):
                rates[stage * n + i] = (guess[i] - known[i]) / (h * DIAGONAL)
            return iteration
    return 0


def _step(work: Reals, frame: Frame, h: float) -> tuple[float, bool]:
    """Leave the new state in GUESS. Return its error ratio, and whether the Jacobian is stale."""
    n = frame.size * frame.width
    _factor(work, frame, h)
    is_stale = False
    for stage in range(STAGES):
        iterations = _stage(work, frame, h, stage)
        if not iterations:
            return math.inf, True
        is_stale |= iterations > FEWEST_ITERATIONS
    errors = _vector(frame, CHANGE)
    fill(shift(work, errors), n, 0.0)
    for stage in range(STAGES):
        rates = shift(work, _vector(frame, stage))
        add_scaled(shift(work, errors), h * ERROR_WEIGHTS[stage], rates, n)
    _solve(work, frame, shift(work, errors))  # or the estimate would grow with the stiffness
    return error_ratio(work, frame, _vector(frame, GUESS), errors), is_stale


def implicit_runge_kutta(work: Reals, job: IntPointer, k: int) -> float:
    """Cross a segment."""
    frame = unpack(Frame, work, job)
    is_stale = True
    while work[cell.NOW] < work[cell.STOP]:
        h = next_size(work)
        if not h > 0:
            return cell.FAILED
        if is_stale:
            _renew_jacobian(work, frame)
        ratio, is_stale = _step(work, frame, h)
        accepts(work, frame, h, ratio / OVERESTIMATE, 4, _vector(frame, GUESS))
    return cell.DONE
