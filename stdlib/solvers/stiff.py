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
# The scratch vectors after the stages' rates. The matrix and its pivots follow them.
KNOWN = STAGES  # the part of a stage that the earlier ones give
GUESS = STAGES + 1
CHANGE = STAGES + 2
VECTORS = STAGES + 3

MOST_ITERATIONS = 8
CONVERGED = 0.03  # Newton's last change, as a share of the error that a step may have
DIFFERENCE = 1e-8  # relative, for the Jacobian
LEAST_SCALE = 1e-5  # of a state in that difference, as a share of the largest


def implicit_scratch(size: int, width: int) -> int:
    return VECTORS * size * width + size * size + size


def _vector(frame: Frame, number: int) -> int:
    return frame.scratch + number * frame.size * frame.width


def _newton_matrix(work: Reals, frame: Frame, h: float) -> None:
    """Store I - h J / 4, row by row."""
    size = frame.size
    width = frame.width
    matrix = shift(work, _vector(frame, VECTORS))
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
            slope = (work[near + i * width] - work[here + i * width]) / difference
            matrix[i * size + j] = (1.0 if i == j else 0.0) - h * DIAGONAL * slope


def _factor(matrix: Reals, size: int) -> None:
    """LU in place, with the row that each column was swapped with stored after it."""
    for j in range(size):
        pivot = j
        for i in range(j + 1, size):
            if abs(matrix[i * size + j]) > abs(matrix[pivot * size + j]):
                pivot = i
        matrix[size * size + j] = pivot
        for m in range(j, size):
            held = matrix[j * size + m]
            matrix[j * size + m] = matrix[pivot * size + m]
            matrix[pivot * size + m] = held
        for i in range(j + 1, size):
            matrix[i * size + j] /= matrix[j * size + j]
            for m in range(j + 1, size):
                matrix[i * size + m] -= matrix[i * size + j] * matrix[j * size + m]


def _solve(work: Reals, frame: Frame, vector: Reals) -> None:
    """Multiply each lane of a vector by the inverse of the factored matrix."""
    size = frame.size
    width = frame.width
    matrix = shift(work, _vector(frame, VECTORS))
    for j in range(size):
        pivot = int(matrix[size * size + j])
        for lane in range(width):
            held = vector[pivot * width + lane]
            vector[pivot * width + lane] = vector[j * width + lane]
            vector[j * width + lane] = held
            for i in range(j + 1, size):
                vector[i * width + lane] -= matrix[i * size + j] * held
    for j in range(size - 1, -1, -1):
        inverse = 1 / matrix[j * size + j]
        for lane in range(width):
            vector[j * width + lane] *= inverse
            for i in range(j):
                vector[i * width + lane] -= matrix[i * size + j] * vector[j * width + lane]


def _stage(work: Reals, frame: Frame, h: float, stage: int) -> bool:
    """Find a stage's state and its rates. Return whether the iteration converged."""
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
    for iteration in range(MOST_ITERATIONS):
        copy(change, guess, n)
        to_rates(work, frame, work[cell.NOW] + NODES[stage] * h, _vector(frame, CHANGE))
        for i in range(n):
            change[i] = known[i] + h * DIAGONAL * change[i] - guess[i]
        _solve(work, frame, change)
        add_scaled(guess, 1.0, change, n)
        # The derivatives are one iteration behind the values.
        ratio = error_ratio(work, frame, _vector(frame, GUESS), _vector(frame, CHANGE))
        if iteration and ratio <= CONVERGED:
            for i in range(n):
                rates[stage * n + i] = (guess[i] - known[i]) / (h * DIAGONAL)
            return True
    return False


def _step(work: Reals, frame: Frame, h: float) -> float:
    """Leave the new state in GUESS, and return its error ratio."""
    n = frame.size * frame.width
    _newton_matrix(work, frame, h)
    _factor(shift(work, _vector(frame, VECTORS)), frame.size)
    for stage in range(STAGES):
        if not _stage(work, frame, h, stage):
            return math.inf
    errors = _vector(frame, CHANGE)
    fill(shift(work, errors), n, 0.0)
    for stage in range(STAGES):
        rates = shift(work, _vector(frame, stage))
        add_scaled(shift(work, errors), h * ERROR_WEIGHTS[stage], rates, n)
    _solve(work, frame, shift(work, errors))  # or the estimate would grow with the stiffness
    return error_ratio(work, frame, _vector(frame, GUESS), errors)


def implicit_runge_kutta(work: Reals, job: IntPointer, k: int) -> float:
    """Cross a segment."""
    frame = unpack(Frame, work, job)
    while work[cell.NOW] < work[cell.STOP]:
        h = next_size(work)
        if not h > 0:
            return cell.FAILED
        accepts(work, frame, h, _step(work, frame, h), 4, _vector(frame, GUESS))
    return cell.DONE
