"""Steps that solve C x = r, for a covariance matrix C that is given as a sum of entries."""

from collections.abc import Sequence
from math import log, pi
from typing import NamedTuple, Protocol

import numpy as np

from bmodel.dsl.ir.expr import Expr, apply, data, factors, load, product, summands, take, total
from bmodel.dsl.ir.rows import Floats, Ints, broadcast_rows, concat_indices, starts_of
from bmodel.dsl.ir.steps import Assign, Call, Piece
from bmodel.dsl.lowering.builder import Builder
from bmodel.stdlib.native.blas import one_blas_thread
from bmodel.stdlib.routines.matrices import NORMAL_SOLVE

ROUNDING = 1e-12  # by which a matrix may be asymmetric, relative to its largest element


class Summand(NamedTuple):
    """Values that add to C at these rows and columns."""

    i: Ints
    j: Ints
    value: Expr


class Solver(Protocol):
    """Each method adds the steps that it needs. The pieces add up to r."""

    def log_density(self, builder: Builder, residuals: list[Piece]) -> Piece:
        """Rows that add up to the log density of r under N(0, C), each at one of its elements."""

    def solution(self, builder: Builder, residuals: list[Piece]) -> Expr:
        """The elements of x."""


def solver_for(parts: Sequence[Summand], block: Ints) -> Solver:
    """`block` numbers the independent parts of r, element by element."""
    if not block.any() and (rotated := _rotated(parts, len(block))):
        return rotated
    return _Factored(parts, block)


class _Factored:
    """A Cholesky factorisation of each block."""

    def __init__(self, parts: Sequence[Summand], block: Ints) -> None:
        self.parts = parts
        self.block = block
        self.sizes = np.bincount(block)
        order = np.argsort(block, kind="stable")
        self.leaders = order[starts_of(self.sizes)]  # the first element of each block
        self.place = np.empty_like(order)  # of each element in its block
        self.place[order] = np.arange(len(order)) - np.repeat(starts_of(self.sizes), self.sizes)

    def log_density(self, builder: Builder, residuals: list[Piece]) -> Piece:
        squares = self._call(builder, residuals).outputs + self.sizes
        constant = data(self.sizes * log(2 * pi))
        return Piece(self.leaders, -0.5 * (load(squares) + load(squares + 1) + constant))

    def solution(self, builder: Builder, residuals: list[Piece]) -> Expr:
        return load(self._call(builder, residuals).outputs[self.block] + self.place)

    def _call(self, builder: Builder, residuals: list[Piece]) -> Call:
        memory = builder.memory
        sizes = self.sizes
        input_sizes = sizes + sizes**2
        output_sizes = sizes + NORMAL_SOLVE.work(sizes)
        cells = memory.allocate(input_sizes.sum())
        inputs = cells[0] + starts_of(input_sizes)
        outputs = memory.reserve(output_sizes.sum()) + starts_of(output_sizes)
        vector = inputs[self.block] + self.place
        column = (inputs + sizes)[self.block] + self.place * sizes[self.block]
        fills = [
            Assign(tuple(Piece(vector[each.cells], each.value) for each in residuals), "add"),
            Assign(tuple(Piece(column[j] + self.place[i], x) for i, j, x in self.parts), "add"),
        ]
        filled = concat_indices(each.cells for each in fills)
        memory.fix(np.setdiff1d(cells, filled, assume_unique=True), 0)
        call = Call(NORMAL_SOLVE, inputs, input_sizes, outputs, output_sizes, sizes)
        builder.steps += [*fills, call]
        return call


class _Rotated(NamedTuple):
    """A known matrix T for which T C T' is diagonal, whatever the unknowns are."""

    rotation: Floats
    variances: Expr  # that diagonal
    log_scales: Floats  # they add up to the log determinant of T

    def log_density(self, builder: Builder, residuals: list[Piece]) -> Piece:
        square = self._rotate(builder, residuals) ** 2 / self.variances
        value = data(self.log_scales) - 0.5 * (square + apply("log", self.variances) + log(2 * pi))
        return Piece(np.arange(len(self.rotation)), value)

    def solution(self, builder: Builder, residuals: list[Piece]) -> Expr:
        n = len(self.rotation)
        scaled = builder.store(self._rotate(builder, residuals) / self.variances, n)
        return _times(builder, self.rotation.T, builder.memory.read(scaled + np.arange(n)))

    def _rotate(self, builder: Builder, residuals: list[Piece]) -> Expr:
        """Where r is a few numbers times known vectors, only those vectors are rotated."""
        n = len(self.rotation)
        known, others = _by_scale(residuals, n)
        with one_blas_thread():
            parts = [scale * data(self.rotation @ vector) for scale, vector in known.items()]
        if others:
            parts.append(_times(builder, self.rotation, builder.gather_all(others, n)))
        return total(parts)


def _times(builder: Builder, matrix: Floats, vector: Expr) -> Expr:
    i, j = np.divmod(np.arange(matrix.size), len(matrix))
    return builder.gather(data(matrix.ravel()) * take(vector, j), i, len(matrix))


def split_scale(expr: Expr) -> tuple[Expr, Expr]:
    """The unknown factors that are the same in every row, and the rest."""
    shared = [each for each in factors(expr) if each.uniform and not each.known]
    return product(shared), product(each for each in factors(expr) if each not in shared)


def _by_scale(pieces: Sequence[Piece], size: int) -> tuple[dict[Expr, Floats], list[Piece]]:
    """A sum as numbers that each multiply a known array, and the pieces that are not such."""
    known: dict[Expr, Floats] = {}
    others = []
    for piece in pieces:
        for part in summands(piece.value):
            scale, rest = split_scale(part)
            if rest.known:
                values = np.bincount(piece.cells, broadcast_rows(rest.array, len(piece)), size)
                known[scale] = known.get(scale, np.zeros(size)) + values
            else:
                others.append(piece.to(part))
    return known, others


def _rotated(parts: Sequence[Summand], n: int) -> _Rotated | None:
    """For C = a K + b D, with K and a positive diagonal D known: the eigenvectors of K over D.

    There may be several such terms b D, if their diagonals are in proportion.
    """
    known, others = _by_scale([Piece(i + j * n, value) for i, j, value in parts], n * n)
    if others or not all(np.isfinite(each).all() for each in known.values()):
        return None
    matrices = {scale: each.reshape(n, n) for scale, each in known.items()}
    diagonals = {
        scale: each.diagonal()
        for scale, each in matrices.items()
        if np.count_nonzero(each) == np.count_nonzero(each.diagonal() > 0) == n
    }
    dense = [(scale, each) for scale, each in matrices.items() if scale not in diagonals]
    noise = next(iter(diagonals.values()), np.ones(n))
    if len(dense) != 1 or any(np.ptp(each / noise) for each in diagonals.values()):
        return None
    ((scale, matrix),) = dense
    if abs(matrix - matrix.T).max() > ROUNDING * abs(matrix).max():
        return None
    scales = noise**-0.5
    with one_blas_thread():
        values, vectors = np.linalg.eigh(matrix * np.outer(scales, scales))
    floor = total(each * float(diagonal[0] / noise[0]) for each, diagonal in diagonals.items())
    return _Rotated(vectors.T * scales, scale * data(values) + floor, np.log(scales))
