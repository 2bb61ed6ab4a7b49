"""Dense linear algebra. An invalid argument gives NaN."""

import math

import numpy as np

from bmodel.stdlib.native.abi import IntPointer, Reals, shift, unpack
from bmodel.stdlib.routine import Cells, Routine
from bmodel.stdlib.routines import large_matrices as large
from bmodel.stdlib.routines.columns import (
    add_normal_adjoints,
    add_scaled,
    copy,
    fill,
    is_symmetric,
    logdet_of_factor,
    solve_by_factor,
    transpose,
)

TAYLOR_TERMS = 15  # of the exponential of a matrix whose norm is at most 1/2
MOST_SQUARINGS = 1100  # enough for any finite norm
JACOBI_SWEEPS = 30


def _multiply(out: Reals, a: Reals, b: Reals, n: int) -> None:
    fill(out, n * n, 0.0)
    for j in range(n):
        for k in range(n):
            add_scaled(shift(out, j * n), b[k + j * n], shift(a, k * n), n)


def _factor(lower: Reals, a: Reals, n: int) -> bool:
    """Write the lower Cholesky factor, and say whether there is one."""
    for j in range(n):
        column = shift(lower, j + j * n)
        fill(shift(lower, j * n), j, 0.0)
        copy(column, shift(a, j + j * n), n - j)
        for k in range(j):
            add_scaled(column, -lower[j + k * n], shift(lower, j + k * n), n - j)
        if not 0 < column[0] < math.inf:
            return False
        scale = 1 / math.sqrt(column[0])
        for i in range(n - j):
            column[i] *= scale
    return is_symmetric(a, n)


def _invert(out: Reals, a: Reals, n: int) -> None:
    """Gauss-Jordan elimination by columns, with pivoting. `out` has n cells to spare."""
    swaps = shift(out, n * n)
    copy(out, a, n * n)
    for k in range(n):
        best = k
        for j in range(k + 1, n):
            if abs(out[k + j * n]) > abs(out[k + best * n]):
                best = j
        swaps[k] = best
        pivot = shift(out, k * n)
        for i in range(n):
            pivot[i], out[i + best * n] = out[i + best * n], pivot[i]
        scale = 1 / pivot[k] if pivot[k] != 0 else math.nan
        pivot[k] = 1.0
        for i in range(n):
            pivot[i] *= scale
        for j in range(n):
            if j != k:
                weight = out[k + j * n]
                out[k + j * n] = 0.0
                add_scaled(shift(out, j * n), -weight, pivot, n)
    for back in range(n):
        k = n - 1 - back
        other = int(swaps[k])
        for j in range(n):
            out[k + j * n], out[other + j * n] = out[other + j * n], out[k + j * n]
    if is_symmetric(a, n):
        for j in range(n):
            for i in range(j):
                out[i + j * n] = out[j + i * n] = (out[i + j * n] + out[j + i * n]) / 2


def inverse(memory: Reals, job: IntPointer, k: int) -> float:
    call = unpack(Cells, memory, job)
    _invert(call.outputs, call.inputs, call.size)
    return 0.0


def inverse_backward(memory: Reals, job: IntPointer, k: int) -> float:
    """The input's adjoint is -B' (output adjoint) B', where B is the inverse."""
    call = unpack(Cells, memory, job)
    n = call.size
    transposed = shift(call.outputs, n * n)
    left = shift(call.outputs, 2 * n * n)
    both = shift(call.outputs, 3 * n * n)
    copy(transposed, call.outputs, n * n)
    transpose(transposed, n)
    _multiply(left, transposed, call.output_adjoints, n)
    _multiply(both, left, transposed, n)
    add_scaled(call.input_adjoints, -1.0, both, n * n)
    return 0.0


def logdet(memory: Reals, job: IntPointer, k: int) -> float:
    """The log determinant of a positive definite matrix."""
    call = unpack(Cells, memory, job)
    lower = shift(call.outputs, 1)
    is_definite = _factor(lower, call.inputs, call.size)
    call.outputs[0] = logdet_of_factor(lower, call.size) if is_definite else math.nan
    return 0.0


def logdet_backward(memory: Reals, job: IntPointer, k: int) -> float:
    call = unpack(Cells, memory, job)
    if call.output_adjoints[0] != 0:  # it is 0 where only a condition reads the result
        work = shift(call.outputs, 1)
        _invert(work, call.inputs, call.size)
        add_scaled(call.input_adjoints, call.output_adjoints[0], work, call.size * call.size)
    return 0.0


def chol(memory: Reals, job: IntPointer, k: int) -> float:
    """The upper Cholesky factor, as in R."""
    call = unpack(Cells, memory, job)
    if not _factor(call.outputs, call.inputs, call.size):
        fill(call.outputs, call.size * call.size, math.nan)
    transpose(call.outputs, call.size)
    return 0.0


def chol_backward(memory: Reals, job: IntPointer, k: int) -> float:
    """The factorisation's own steps, reversed. Element (i, j) of the lower factor is [j + i n]."""
    call = unpack(Cells, memory, job)
    n = call.size
    lower = call.outputs
    adjoint = shift(lower, n * n)
    copy(adjoint, call.output_adjoints, n * n)
    for i in range(n - 1, -1, -1):
        for j in range(i, -1, -1):
            share = adjoint[j + i * n] / lower[j + j * n]
            if i == j:
                share /= 2
            else:
                adjoint[j + j * n] -= share * lower[j + i * n]
            call.input_adjoints[i + j * n] += share
            add_scaled(shift(adjoint, i * n), -share, shift(lower, j * n), j)
            add_scaled(shift(adjoint, j * n), -share, shift(lower, i * n), j)
    return 0.0


def normal_solve(memory: Reals, job: IntPointer, k: int) -> float:
    """From a vector r and a positive definite C: x = inverse(C) r, then r'x, then logdet(C)."""
    call = unpack(Cells, memory, job)
    n = call.size
    solve_by_factor(call, _factor(shift(call.outputs, n + 2), shift(call.inputs, n), n))
    return 0.0


def normal_solve_backward(memory: Reals, job: IntPointer, k: int) -> float:
    """Only the last two results pass anything back: x is for draws, and never in a density."""
    call = unpack(Cells, memory, job)
    _invert(shift(call.outputs, call.size + 2), shift(call.inputs, call.size), call.size)
    add_normal_adjoints(call)
    return 0.0


def _exponentiate(out: Reals, a: Reals, n: int) -> None:
    """Taylor's series with scaling and squaring. `out` has n * n cells to spare."""
    work = shift(out, n * n)
    norm = 0.0
    for i in range(n * n):
        norm += abs(a[i])
    scale = 1.0
    squarings = 0
    while norm * scale > 0.5 and squarings < MOST_SQUARINGS:
        scale = scale / 2
        squarings = squarings + 1
    fill(out, n * n, 0.0)
    for term in range(TAYLOR_TERMS, 0, -1):
        _multiply(work, a, out, n)
        for i in range(n * n):
            out[i] = work[i] * scale / term
        for i in range(n):
            out[i + i * n] += 1.0
    for _ in range(squarings):
        _multiply(work, out, out, n)
        copy(out, work, n * n)


def mexp(memory: Reals, job: IntPointer, k: int) -> float:
    call = unpack(Cells, memory, job)
    _exponentiate(call.outputs, call.inputs, call.size)
    return 0.0


def mexp_backward(memory: Reals, job: IntPointer, k: int) -> float:
    """The input's adjoint is the upper right block of exp([[A', output adjoint], [0, A']])."""
    call = unpack(Cells, memory, job)
    n = call.size
    m = 2 * call.size
    block = shift(call.outputs, n * n)
    result = shift(call.outputs, n * n + m * m)
    fill(block, m * m, 0.0)
    size = 1e-300  # the adjoint goes in small, or it would call for more squarings
    for i in range(n * n):
        size += 8 * abs(call.output_adjoints[i])
    for j in range(n):
        for i in range(n):
            block[i + j * m] = block[n + i + (n + j) * m] = call.inputs[j + i * n]
            block[i + (n + j) * m] = call.output_adjoints[i + j * n] / size
    _exponentiate(result, block, m)
    for j in range(n):
        add_scaled(shift(call.input_adjoints, j * n), size, shift(result, (n + j) * m), n)
    return 0.0


def _rotate(a: Reals, first: int, second: int, stride: int, n: int, cos: float, sin: float) -> None:
    """Apply a plane rotation to two rows or two columns, which begin at these places."""
    for i in range(n):
        x = a[first + i * stride]
        y = a[second + i * stride]
        a[first + i * stride] = cos * x - sin * y
        a[second + i * stride] = sin * x + cos * y


def eigenvalues(memory: Reals, job: IntPointer, k: int) -> float:
    """Jacobi's rotations on a symmetric matrix. The values come in ascending order."""
    call = unpack(Cells, memory, job)
    n = call.size
    out = call.outputs
    a = shift(out, n)
    copy(a, call.inputs, n * n)
    for _ in range(JACOBI_SWEEPS):
        for q in range(n):
            for p in range(q):
                if abs(a[p + q * n]) > 1e-18 * (abs(a[p + p * n]) + abs(a[q + q * n])):
                    angle = math.atan(2 * a[p + q * n] / (a[q + q * n] - a[p + p * n])) / 2
                    _rotate(a, p * n, q * n, 1, n, math.cos(angle), math.sin(angle))
                    _rotate(a, p, q, n, n, math.cos(angle), math.sin(angle))
    for i in range(n):
        place = i
        while place > 0 and out[place - 1] > a[i + i * n]:
            out[place] = out[place - 1]
            place -= 1
        out[place] = a[i + i * n]
    return 0.0


INVERSE = Routine(
    "inverse",
    inverse,
    ("nn",),
    "nn",
    inverse_backward,
    lambda n: 3 * n * n,
    large=(large.inverse, large.inverse_backward),
)
LOGDET = Routine(
    "logdet",
    logdet,
    ("nn",),
    "",
    logdet_backward,
    lambda n: n * n + n,
    large=(large.logdet, large.logdet_backward),
)
CHOL = Routine(
    "chol",
    chol,
    ("nn",),
    "nn",
    chol_backward,
    lambda n: n * n,
    large=(large.chol, large.chol_backward),
)
NORMAL_SOLVE = Routine(
    "normal_solve",
    normal_solve,
    ("n", "nn"),
    "n",
    normal_solve_backward,
    lambda n: 2 + n * n + n,
    large=(large.normal_solve, large.normal_solve_backward),
)
MEXP = Routine("mexp", mexp, ("nn",), "nn", mexp_backward, lambda n: 12 * n * n, cost=600)
EIGENVALUES = Routine(
    "eigenvalues", eigenvalues, ("nn",), "n", work=lambda n: n * n, bulk=np.linalg.eigvalsh
)
