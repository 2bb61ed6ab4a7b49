"""Loops over vectors and over square matrices that are stored by column, which routines share."""

import math

from bmodel.stdlib.native.abi import Reals, reordered, shift
from bmodel.stdlib.routine import Cells

ASYMMETRY = 1e-6  # that a symmetric matrix may have, as a correlation


def fill(out: Reals, count: int, value: float) -> None:
    for i in range(count):
        out[i] = value


def copy(out: Reals, source: Reals, count: int) -> None:
    for i in range(count):
        out[i] = source[i]


def add_scaled(out: Reals, weight: float, source: Reals, count: int) -> None:
    for i in range(count):
        out[i] += weight * source[i]


@reordered
def dot(first: Reals, second: Reals, count: int) -> float:
    total = 0.0
    for i in range(count):
        total += first[i] * second[i]
    return total


def transpose(a: Reals, n: int) -> None:
    for j in range(n):
        for i in range(j):
            a[i + j * n], a[j + i * n] = a[j + i * n], a[i + j * n]


def mirror_lower(a: Reals, n: int) -> None:
    """Copy the lower triangle over the upper one."""
    for j in range(n):
        for i in range(j):
            a[i + j * n] = a[j + i * n]


def is_symmetric(a: Reals, n: int) -> bool:
    for j in range(n):
        for i in range(j):
            gap = a[i + j * n] - a[j + i * n]
            if gap != 0 and not gap * gap <= ASYMMETRY**2 * abs(a[i + i * n] * a[j + j * n]):
                return False
    return True


def logdet_of_factor(lower: Reals, n: int) -> float:
    """The log determinant of the matrix that has this Cholesky factor."""
    total = 0.0
    for i in range(n):
        total += 2 * math.log(lower[i + i * n])
    return total


def solve_by_factor(call: Cells, is_definite: bool) -> None:
    """Finish `normal_solve`, whose work space holds the lower Cholesky factor if there is one."""
    n = call.size
    x = call.outputs
    if not is_definite:
        fill(x, n + 2, math.nan)
        return
    lower = shift(x, n + 2)
    copy(x, call.inputs, n)
    for j in range(n):
        x[j] /= lower[j + j * n]
        add_scaled(shift(x, j + 1), -x[j], shift(lower, j + 1 + j * n), n - j - 1)
    x[n] = dot(x, x, n)
    x[n + 1] = logdet_of_factor(lower, n)
    for j in range(n - 1, -1, -1):
        x[j] -= dot(shift(lower, j + 1 + j * n), shift(x, j + 1), n - j - 1)
        x[j] /= lower[j + j * n]


def add_normal_adjoints(call: Cells) -> None:
    """Finish the backward pass of `normal_solve`, whose work space holds the inverse."""
    n = call.size
    x = call.outputs
    of_square = call.output_adjoints[n]
    of_logdet = call.output_adjoints[n + 1]
    add_scaled(call.input_adjoints, 2 * of_square, x, n)
    for j in range(n):
        column = shift(call.input_adjoints, n + j * n)
        add_scaled(column, of_logdet, shift(x, n + 2 + j * n), n)
        add_scaled(column, -of_square * x[j], x, n)
