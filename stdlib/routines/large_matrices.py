"""Dense linear algebra by BLAS and LAPACK. An invalid argument gives NaN.

Most of it is the twin for large matrices of a routine in `matrices.py`, with the same cells.
"""

import math

from bmodel.stdlib.native.abi import IntPointer, Reals, shift, unpack
from bmodel.stdlib.native.lapack import (
    LEFT,
    LOWER,
    NOT_UNIT,
    PLAIN,
    RIGHT,
    TRANSPOSED,
    UPPER,
    dgemm,
    dgesv,
    dpotrf,
    dpotri,
    dsymm,
    dsyrk,
    dtrmm,
    dtrsm,
)
from bmodel.stdlib.routine import Cells, Routine
from bmodel.stdlib.routines.columns import (
    add_normal_adjoints,
    add_scaled,
    copy,
    fill,
    is_symmetric,
    logdet_of_factor,
    mirror_lower,
    solve_by_factor,
    transpose,
)


def _factor(lower: Reals, a: Reals, n: int) -> bool:
    """Write the Cholesky factor in the lower triangle, and say whether there is one."""
    for j in range(n):
        copy(shift(lower, j + j * n), shift(a, j + j * n), n - j)
    if dpotrf(LOWER, n, lower, n) != 0:
        return False
    for i in range(n):
        if not lower[i + i * n] < math.inf:  # not every LAPACK reports NaN
            return False
    return is_symmetric(a, n)


def _invert_from_factor(lower: Reals, n: int) -> None:
    dpotri(LOWER, n, lower, n)
    mirror_lower(lower, n)


def inverse(memory: Reals, job: IntPointer, k: int) -> float:
    call = unpack(Cells, memory, job)
    n = call.size
    out = call.outputs
    if _factor(out, call.inputs, n):
        _invert_from_factor(out, n)
        return 0.0
    work = shift(out, n * n)
    copy(work, call.inputs, n * n)
    fill(out, n * n, 0.0)
    for i in range(n):
        out[i + i * n] = 1.0
    if dgesv(n, n, work, n, shift(work, n * n), out, n) != 0:
        fill(out, n * n, math.nan)
    elif is_symmetric(call.inputs, n):
        mirror_lower(out, n)
    return 0.0


def inverse_backward(memory: Reals, job: IntPointer, k: int) -> float:
    call = unpack(Cells, memory, job)
    n = call.size
    left = shift(call.outputs, n * n)
    dgemm(TRANSPOSED, PLAIN, n, n, n, 1.0, call.outputs, n, call.output_adjoints, n, 0.0, left, n)
    dgemm(PLAIN, TRANSPOSED, n, n, n, -1.0, left, n, call.outputs, n, 1.0, call.input_adjoints, n)
    return 0.0


def logdet(memory: Reals, job: IntPointer, k: int) -> float:
    call = unpack(Cells, memory, job)
    lower = shift(call.outputs, 1)
    is_definite = _factor(lower, call.inputs, call.size)
    call.outputs[0] = logdet_of_factor(lower, call.size) if is_definite else math.nan
    return 0.0


def logdet_backward(memory: Reals, job: IntPointer, k: int) -> float:
    call = unpack(Cells, memory, job)
    if call.output_adjoints[0] != 0:  # it is 0 where only a condition reads the result
        work = shift(call.outputs, 1)
        _invert_from_factor(work, call.size)
        add_scaled(call.input_adjoints, call.output_adjoints[0], work, call.size * call.size)
    return 0.0


def chol(memory: Reals, job: IntPointer, k: int) -> float:
    call = unpack(Cells, memory, job)
    n = call.size
    fill(call.outputs, n * n, 0.0)
    if not _factor(call.outputs, call.inputs, n):
        fill(call.outputs, n * n, math.nan)
    transpose(call.outputs, n)
    return 0.0


def chol_backward(memory: Reals, job: IntPointer, k: int) -> float:
    """The input's adjoint is inverse(U) P inverse(U)', where P is U (output adjoint)' with its
    upper triangle cleared and its diagonal halved.
    """
    call = unpack(Cells, memory, job)
    n = call.size
    upper = call.outputs
    work = shift(upper, n * n)
    copy(work, call.output_adjoints, n * n)
    transpose(work, n)
    dtrmm(LEFT, UPPER, PLAIN, NOT_UNIT, n, n, 1.0, upper, n, work, n)
    for j in range(n):
        fill(shift(work, j * n), j, 0.0)
        work[j + j * n] /= 2
    dtrsm(LEFT, UPPER, PLAIN, NOT_UNIT, n, n, 1.0, upper, n, work, n)
    dtrsm(RIGHT, UPPER, TRANSPOSED, NOT_UNIT, n, n, 1.0, upper, n, work, n)
    add_scaled(call.input_adjoints, 1.0, work, n * n)
    return 0.0


def normal_solve(memory: Reals, job: IntPointer, k: int) -> float:
    call = unpack(Cells, memory, job)
    n = call.size
    solve_by_factor(call, _factor(shift(call.outputs, n + 2), shift(call.inputs, n), n))
    return 0.0


def normal_solve_backward(memory: Reals, job: IntPointer, k: int) -> float:
    call = unpack(Cells, memory, job)
    _invert_from_factor(shift(call.outputs, call.size + 2), call.size)
    add_normal_adjoints(call)
    return 0.0


def product(memory: Reals, job: IntPointer, k: int) -> float:
    """A B. `size` counts the rows of A, and `structure` has the rows and columns of B."""
    call = unpack(Cells, memory, job)
    n = call.size
    inner = call.structure[0]
    m = call.structure[1]
    b = shift(call.inputs, n * inner)
    dgemm(PLAIN, PLAIN, n, m, inner, 1.0, call.inputs, n, b, inner, 0.0, call.outputs, n)
    return 0.0


def product_backward(memory: Reals, job: IntPointer, k: int) -> float:
    call = unpack(Cells, memory, job)
    n = call.size
    inner = call.structure[0]
    m = call.structure[1]
    seed = call.output_adjoints
    b = shift(call.inputs, n * inner)
    of_b = shift(call.input_adjoints, n * inner)
    dgemm(PLAIN, TRANSPOSED, n, inner, m, 1.0, seed, n, b, inner, 1.0, call.input_adjoints, n)
    dgemm(TRANSPOSED, PLAIN, inner, m, n, 1.0, call.inputs, n, seed, n, 1.0, of_b, inner)
    return 0.0


def gram(memory: Reals, job: IntPointer, k: int) -> float:
    """B B'. `size` counts the rows of B, and `structure` its columns."""
    call = unpack(Cells, memory, job)
    n = call.size
    dsyrk(LOWER, PLAIN, n, call.structure[0], 1.0, call.inputs, n, 0.0, call.outputs, n)
    mirror_lower(call.outputs, n)
    return 0.0


def gram_backward(memory: Reals, job: IntPointer, k: int) -> float:
    """The input's adjoint is (S + S') B, for the output's adjoint S."""
    call = unpack(Cells, memory, job)
    n = call.size
    both = shift(call.outputs, n * n)
    for j in range(n):
        for i in range(j, n):
            both[i + j * n] = call.output_adjoints[i + j * n] + call.output_adjoints[j + i * n]
    columns = call.structure[0]
    dsymm(LEFT, LOWER, n, columns, 1.0, both, n, call.inputs, n, 1.0, call.input_adjoints, n)
    return 0.0


PRODUCT = Routine("product", product, ("nn", "nn"), "nn", product_backward)
GRAM = Routine("gram", gram, ("nn",), "nn", gram_backward, lambda n: n * n)
