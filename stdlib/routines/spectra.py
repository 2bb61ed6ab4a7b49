"""The eigenvalues and eigenvectors of any real square matrix, in R's order.

A complex eigenvalue is NaN, and so is its vector.
"""

import math
from typing import Any

from bmodel.stdlib.native.abi import IntPointer, Reals, shift, unpack
from bmodel.stdlib.native.lapack import LOWER, PLAIN, VECTORS, dgeev, dsyev
from bmodel.stdlib.routine import Cells, Routine
from bmodel.stdlib.routines.columns import copy, fill

ASYMMETRY = 1e-14  # of its norm, that a symmetric matrix may have
TIE = 1e-9  # sizes that differ by this share are equal, and the positive number comes first


def _precedence(real: float, imaginary: float, is_symmetric: bool) -> float:
    """Eigenvalues fall in size, or in value if the matrix is symmetric."""
    return real if is_symmetric else math.sqrt(real * real + imaginary * imaginary) + TIE * real


def _copy_with_sign(out: Reals, vector: Reals, n: int) -> None:
    """Copy an eigenvector, turned so that the first of its largest elements is positive."""
    largest = 0.0
    for i in range(n):
        if abs(vector[i]) > abs(largest) * (1 + TIE):
            largest = vector[i]
    for i in range(n):
        out[i] = vector[i] if largest > 0 else -vector[i]


def _decompose(values: Reals, vectors: Reals, a: Reals, work: Reals, n: int) -> None:
    found = shift(work, n * n)  # the vectors, in LAPACK's order
    real = shift(found, n * n)
    imaginary = shift(real, n)
    scratch = shift(imaginary, n)
    fill(values, n, math.nan)
    fill(vectors, n * n, math.nan)
    norm = 0.0
    asymmetry = 0.0
    for j in range(n):
        for i in range(n):
            norm += abs(a[i + j * n])
            asymmetry += abs(a[i + j * n] - a[j + i * n])
    if not norm < math.inf:
        return
    is_symmetric = asymmetry <= ASYMMETRY * norm
    if is_symmetric:
        copy(found, a, n * n)
        fill(imaginary, n, 0.0)
        failure = dsyev(VECTORS, LOWER, n, found, n, real, scratch, 4 * n)
    else:
        copy(work, a, n * n)
        failure = dgeev(
            PLAIN, VECTORS, n, work, n, real, imaginary, found, 1, found, n, scratch, 4 * n
        )
    for k in range(n):
        own = _precedence(real[k], imaginary[k], is_symmetric)
        place = 0
        for other in range(n):
            lead = _precedence(real[other], imaginary[other], is_symmetric) - own
            place += 1 if lead > 0 or (lead == 0 and other < k) else 0
        if imaginary[k] == 0 and not failure:
            values[place] = real[k]
            _copy_with_sign(shift(vectors, place * n), shift(found, k * n), n)


def _work_cells(n: Any) -> Any:
    """For the result that is not wanted, and for `_decompose`."""
    return 3 * n * n + 6 * n


def eigen_values(memory: Reals, job: IntPointer, k: int) -> float:
    call = unpack(Cells, memory, job)
    vectors = shift(call.outputs, call.size)
    _decompose(call.outputs, vectors, call.inputs, shift(vectors, call.size * call.size), call.size)
    return 0.0


def eigen_vectors(memory: Reals, job: IntPointer, k: int) -> float:
    call = unpack(Cells, memory, job)
    values = shift(call.outputs, call.size * call.size)
    _decompose(values, call.outputs, call.inputs, shift(values, call.size), call.size)
    return 0.0


EIGEN_VALUES = Routine("eigen.values", eigen_values, ("nn",), "n", work=_work_cells, cost=1000)
EIGEN_VECTORS = Routine("eigen.vectors", eigen_vectors, ("nn",), "nn", work=_work_cells, cost=1000)
