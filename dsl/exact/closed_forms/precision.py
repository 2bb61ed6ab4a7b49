"""A precision matrix of numbers, factored once for its log determinant and for solving."""

from collections.abc import Callable
from typing import Any

import numpy as np

from bmodel.dsl.conjugacy.factorisation import symmetric_lu
from bmodel.dsl.ir.expr import data
from bmodel.dsl.ir.rows import Floats, Ints, ints
from bmodel.dsl.ir.steps import Piece

LARGEST_DENSE = 600  # up to this size a dense factor costs less than loading SciPy's sparse one
LEAST_PIVOT = 1e-7  # of a matrix with ones on its diagonal: below this, nine digits are not assured


class Singular(Exception):
    """The matrix is not positive definite, or too nearly so."""


class Precision:
    """A positive definite matrix, from `weights` that add to its elements (i, j), for i >= j."""

    def __init__(self, size: int, i: Ints, j: Ints, weights: Floats) -> None:
        codes, places = np.unique(j * size + i, return_inverse=True)
        weights = np.bincount(places, weights).astype(float)
        j, i = np.divmod(codes, size)
        diagonal = np.bincount(i, np.where(i == j, weights, 0), size)
        if not (diagonal > 0).all() or not np.isfinite(weights).all():
            raise Singular
        self.size = size
        self.piece = Piece(codes, data(weights))  # as a `System` takes it
        self._scales = diagonal**-0.5
        scaled = weights * self._scales[i] * self._scales[j]
        pivots, self._solve = _factor(size, i, j, np.where(i == j, scaled / 2, scaled))
        if not pivots.min() > LEAST_PIVOT:
            raise Singular
        self.logdet = float(np.log(pivots).sum() + np.log(diagonal).sum())

    @classmethod
    def of_number(cls, value: float) -> "Precision":
        return cls(1, ints([0]), ints([0]), np.array([value]))

    def solve(self, columns: Floats) -> Floats:
        """The inverse of the matrix, times these columns."""
        scales = self._scales[:, None]
        return np.asarray(scales * self._solve(scales * columns))


def _factor(size: int, i: Ints, j: Ints, half: Floats) -> tuple[Floats, Callable[[Floats], Any]]:
    """The pivots and a solver, for the sum of a triangular matrix and its transpose."""
    try:
        if size > LARGEST_DENSE:
            factor = symmetric_lu(size, i, j, half, "MMD_AT_PLUS_A")
            return factor.U.diagonal(), factor.solve
        triangle = np.zeros((size, size))
        triangle[i, j] = half
        root = np.linalg.cholesky(triangle + triangle.T)
    except (np.linalg.LinAlgError, RuntimeError):
        raise Singular from None
    inverse = np.linalg.inv(root)
    return np.diag(root) ** 2, lambda columns: inverse.T @ (inverse @ columns)
