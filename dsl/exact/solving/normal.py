"""Jointly normal unknowns whose precision is known, or known up to one unknown scale.

If log p = t (b x - x H x / 2) + ..., then x given t is normal with a mean that is free of t.
Integrating x out leaves the density at that mean, times t^(-1/2) for each element. The scale may
also be a matrix: the precision is then a Kronecker product.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import sympy

from bmodel.dsl.conjugacy.factorisation import System
from bmodel.dsl.conjugacy.families import functions_of
from bmodel.dsl.conjugacy.gaussian import Quadratic, may_be_gaussian, quadratic_in
from bmodel.dsl.conjugacy.statistics import NotCollectable, Obstacle, X, collect
from bmodel.dsl.exact.solving.parts import entangled, improper
from bmodel.dsl.ir.expr import Expr, apply, data, evaluate, load, memory_reads, take
from bmodel.dsl.ir.graph import Graph, Term, Unknown
from bmodel.dsl.ir.relocation import relocated
from bmodel.dsl.ir.rows import Floats, Ints, broadcast_rows, concat_ranges, ints, rows_by_label
from bmodel.dsl.ir.steps import Piece
from bmodel.dsl.lowering.builder import Builder
from bmodel.dsl.lowering.densities import shaped
from bmodel.dsl.lowering.formulas import operate, translate
from bmodel.dsl.simplify.normal_form import simplify
from bmodel.stdlib.routines.matrices import INVERSE
from bmodel.stdlib.symbolic import Symbolic

LARGEST_DENSE = 600
LEAST_PIVOT = 1e-7  # of a matrix with ones on its diagonal: below this, nine digits are not assured


class Entangled(Exception):
    """Other unknowns enter in more ways than as one scale."""


class Singular(Exception):
    pass


class Precision:
    """A positive definite matrix, from entries that add to its lower triangle."""

    def __init__(self, size: int, i: Ints, j: Ints, weights: Floats) -> None:
        self.size, (codes, places) = size, np.unique(j * size + i, return_inverse=True)
        weights = np.bincount(places, weights).astype(float)
        self.piece = Piece(codes, data(weights))
        j, i = np.divmod(codes, size)
        diagonal = np.bincount(i, weights * (i == j), size)
        if not (diagonal > 0).all() or not np.isfinite(weights).all():
            raise Singular
        self.scales = diagonal**-0.5
        weights = weights * self.scales[i] * self.scales[j] / (1 + (i == j))
        pivots, self._solve = (dense if size <= LARGEST_DENSE else sparse)(size, i, j, weights)
        if not pivots.min() > LEAST_PIVOT:
            raise Singular
        self.logdet = float(np.log(pivots).sum() + np.log(diagonal).sum())

    def solve(self, columns: Floats) -> Floats:
        return np.asarray(self.scales[:, None] * self._solve(self.scales[:, None] * columns))


Factored = tuple[Floats, Callable[[Floats], Any]]


def dense(size: int, i: Ints, j: Ints, halves: Floats) -> Factored:
    matrix = np.zeros((size, size))
    matrix[i, j] = halves
    try:
        root = np.linalg.cholesky(matrix + matrix.T)
    except np.linalg.LinAlgError:
        return np.zeros(1), np.asarray
    inverse = np.linalg.inv(root)
    return np.diag(root) ** 2, lambda columns: inverse.T @ (inverse @ columns)


def sparse(size: int, i: Ints, j: Ints, halves: Floats) -> Factored:
    from scipy.sparse import csc_array
    from scipy.sparse.linalg import splu

    matrix = csc_array((halves, (i, j)), (size, size))
    try:
        factor = splu(
            (matrix + matrix.T).tocsc(), "MMD_AT_PLUS_A", 0, options={"SymmetricMode": True}
        )
    except RuntimeError:
        return np.zeros(1), np.asarray
    return factor.U.diagonal(), factor.solve


@dataclass(frozen=True, eq=False)
class Normal:
    """The cells of `table` are normal, with `precision` between its rows.

    With one column, each of `scales` multiplies the precision of some rows. With more, the
    precision between the columns is the matrix whose cells are `spread`, or its inverse.
    """

    table: Ints
    mean: Floats
    precision: Precision
    scales: tuple[Piece, ...] = ()
    spread: Ints | None = None
    inverted: bool = False

    @property
    def cells(self) -> Ints:
        return self.table.ravel()

    @cached_property
    def _scale_of_row(self) -> Ints:
        which = np.zeros(len(self.table), dtype=np.int64)
        for place, piece in enumerate(self.scales):
            which[piece.cells] = place
        return which

    def scale(self, row: int) -> Expr:
        piece = self.scales[self._scale_of_row[row]]
        return take(piece.value, np.flatnonzero(piece.cells == row))

    def log_peak(self, values: Floats) -> float:
        """The log density at the mean, given the scales' values."""
        count, width = self.table.shape
        logdet = width * self.precision.logdet
        for piece in self.scales:
            logdet += np.log(broadcast_rows(evaluate(piece.value, values), len(piece))).sum()
        if self.spread is not None:
            own = np.linalg.slogdet(values[self.spread].reshape(width, width))[1]
            logdet += count * (-own if self.inverted else own)
        return float(logdet - self.table.size * np.log(2 * np.pi)) / 2

    def noise(self, builder: Builder) -> Expr:
        system = System(len(self.table), [self.precision.piece], [])
        return builder.gather_all(system.solved(builder, random=True)[0], len(self.table))

    def draws(self, builder: Builder, moved: Ints) -> Expr:
        (count, width), mean = self.table.shape, data(self.mean.ravel())
        if self.spread is None:
            sds = [piece.to(relocated(piece.value, moved) ** -0.5) for piece in self.scales]
            return mean + self.noise(builder) * builder.gather_all(sds, count)
        matrix = shaped(1, (width, width), load(moved[self.spread]))
        if not self.inverted:
            matrix = operate(builder, "inverse", matrix)
        root = builder.expand(operate(builder, "chol", matrix))[1]  # upper, column by column
        rows, columns = np.divmod(np.arange(self.table.size), width)
        return sum(
            (
                take(self.noise(builder), rows) * take(root, k + width * columns)
                for k in range(width)
            ),
            mean,
        )


@dataclass(frozen=True)
class Products:
    """Entry e adds weights[e] times curve number kinds[e] of the cell scales[e] to codes[e]."""

    codes: Ints
    weights: Floats
    kinds: Ints
    scales: Ints

    def where(self, keep: Any) -> "Products":
        return Products(self.codes[keep], self.weights[keep], self.kinds[keep], self.scales[keep])


def products_in(pieces: list[Piece], curves: list[Symbolic]) -> Products:
    """Adds to `curves` those that are new."""
    found = [(ints([]), np.zeros(0), ints([]), ints([]))]
    for piece in pieces:
        leaves, count = memory_reads(piece.value), len(piece)
        if len(leaves) > 1 or any(leaf.op != "load" for leaf in leaves):
            raise Entangled
        try:
            collected = collect(piece.value, dict.fromkeys(leaves, X))
        except NotCollectable:
            raise Entangled from None
        for curve, weight in collected.items():
            curves += [curve] * (curve not in curves)
            cells = (
                broadcast_rows(leaves[0].array, count)
                if curve != 1
                else np.zeros(count, dtype=np.int64)
            )
            found.append(
                (
                    piece.cells,
                    broadcast_rows(weight.array, count),
                    np.full(count, curves.index(curve)),
                    cells,
                )
            )
    whole = Products(*map(np.concatenate, zip(*found, strict=True)))
    return whole.where(whole.weights != 0)


class NormalComponent:
    """Sorts the sites of a quadratic form by the scale that multiplies them."""

    def __init__(self, graph: Graph, quadratic: Quadratic) -> None:
        self.graph, self.cells, self.curves = graph, quadratic.cells, [sympy.S.One, X]
        self.entries = products_in(quadratic.precision, self.curves)
        self.shift = products_in(quadratic.shift, self.curves)
        self.j, self.i = np.divmod(self.entries.codes, len(self.cells))
        self.note_matrices()
        diagonal = self.entries.where(self.i == self.j)
        self.kinds, self.scales = np.zeros((2, len(self.cells)), dtype=np.int64)
        self.kinds[self.i[self.i == self.j]] = diagonal.kinds
        self.scales[self.i[self.i == self.j]] = diagonal.scales
        for products, sites in (
            (self.entries, self.i),
            (self.entries, self.j),
            (self.shift, self.shift.codes),
        ):
            same = self.owner[products.scales] == self.owner[self.scales[sites]]
            if not (same & (products.kinds == self.kinds[sites])).all():
                raise Entangled

    def note_matrices(self) -> None:
        """`owner` is the same for cells of one matrix, and `place` is where in it they are."""
        graph, size = self.graph, self.graph.memory.size
        self.owner, self.place = np.arange(size), np.full(size, -1)
        self.matrices: dict[int, tuple[Ints, bool]] = {}
        for unknown in (each for each in graph.unknowns if each.geometry == "definite"):
            width = unknown.table.shape[1]
            views = [(unknown.table, np.arange(len(unknown)), False)]
            views += [
                (
                    concat_ranges(call.outputs, np.full(len(rows), width)).reshape(-1, width),
                    rows,
                    True,
                )
                for call, rows, _ in functions_of(graph, unknown)
                if call.routine is INVERSE
            ]
            for table, rows, inverted in views:
                owners = unknown.first[rows] + inverted
                self.owner[table], self.place[table] = owners[:, None], np.arange(width)
                self.matrices |= {
                    int(owner): (unknown.table[row], inverted)
                    for owner, row in zip(owners, rows, strict=True)
                }

    def solution(self, sites: Ints, values: Floats) -> tuple[Precision, Floats]:
        """Among these sites, when the scales' cells have these values."""
        local = np.full(len(self.cells), -1)
        local[sites] = np.arange(len(sites))
        own, shift = local[self.i] >= 0, self.shift.where(local[self.shift.codes] >= 0)
        i, j = local[self.i[own]], local[self.j[own]]
        weights = self.entries.weights[own] * values[self.entries.scales[own]]
        precision = Precision(len(sites), np.maximum(i, j), np.minimum(i, j), weights)
        pull = np.bincount(local[shift.codes], shift.weights * values[shift.scales], len(sites))
        return precision, precision.solve(pull.astype(float)[:, None])[:, 0]

    def with_scalar_scales(self, sites: Ints) -> Normal:
        free = self.graph.mask(
            *(e.cells for e in self.graph.unknowns if e.geometry == "free" and not e.discrete)
        )
        if not (free[self.scales[sites]] | (self.kinds[sites] == 0)).all():
            raise Entangled
        precision, mean = self.solution(sites, np.ones(len(self.owner)))
        scales = tuple(
            Piece(
                rows,
                translate(
                    self.curves[self.kinds[sites[rows[0]]]],
                    {X.name: load(self.scales[sites[rows]])},
                    apply,
                ),
            )
            for rows in rows_by_label(self.kinds[sites])
        )
        return Normal(self.cells[sites, None], mean[:, None], precision, scales)

    def with_matrix_scale(self, sites: Ints) -> Normal:
        """The entries are linear in the matrix, so what holds at a random one always does."""
        cells, inverted = self.matrices[int(self.owner[self.scales[sites[0]]])]
        width = round(len(cells) ** 0.5)
        columns, off_diagonal = np.divmod(self.place[self.scales[sites]], width + 1)
        counts = np.bincount(columns, minlength=width)
        if (
            off_diagonal.any()
            or np.ptp(counts)
            or (self.kinds[sites] != 1).any()
            or len(sites) > LARGEST_DENSE
        ):
            raise Entangled
        table = np.column_stack([sites[rows] for rows in rows_by_label(columns)])
        between_rows = self.solution(table.ravel(), np.eye(width).ravel()[self.place % width**2])
        root = np.random.default_rng(0).normal(size=(width, 2 * width))
        trial = self.solution(table.ravel(), (root @ root.T).ravel()[self.place % width**2])
        plain, mixed = (each.solve(np.eye(table.size)) for each, _ in (between_rows, trial))
        expected, sds = (
            np.kron(plain[::width, ::width], np.linalg.inv(root @ root.T)),
            np.diag(mixed) ** 0.5,
        )
        mean = between_rows[1]
        if (np.abs(mixed - expected) > 1e-9 * np.outer(sds, sds)).any() or not np.allclose(
            mean, trial[1], rtol=1e-10, atol=1e-11 * np.abs(mean).max()
        ):
            raise Entangled
        i, j = np.tril_indices(len(table))
        precision = Precision(
            len(table), i, j, np.asarray(np.linalg.inv(plain[::width, ::width])[i, j], float)
        )
        return Normal(self.cells[table], mean.reshape(table.shape), precision, (), cells, inverted)


def jointly_normal(graph: Graph) -> tuple[list[Unknown], Quadratic | None]:
    members = list(filter(may_be_gaussian, graph.unknowns))
    found = quadratic_in(graph, members) if members else None
    if isinstance(found, Obstacle):  # such as a log scale, which is unbounded too
        members = [each for each in members if isinstance(quadratic_in(graph, [each]), Quadratic)]
        found = quadratic_in(graph, members) if members else None
    if isinstance(found, Obstacle):
        raise entangled(graph, members[0])
    return members, found


def normals_integrated(graph: Graph) -> tuple[list[Normal], Graph]:
    """The blocks, and the graph of the other unknowns. Fixes the blocks' cells at their means."""
    members, quadratic = jointly_normal(graph)
    if quadratic is None:
        return [], graph
    try:
        block = NormalComponent(graph, quadratic)
        owners = np.where(block.place[block.scales] >= 0, block.owner[block.scales], -1)
        blocks = [
            block.with_scalar_scales(sites)
            if owners[sites[0]] < 0
            else block.with_matrix_scale(sites)
            for sites in rows_by_label(owners)
        ]
    except Entangled:
        raise entangled(graph, members[0]) from None
    except Singular:
        raise improper(members[0]) from None
    terms = list(graph.terms)
    for normal in blocks:
        graph.memory.fix(normal.table, normal.mean)
        terms += [
            Term(normal.cells[piece.cells], -0.5 * apply("log", piece.value), members[0].node)
            for piece in normal.scales
        ]
    return blocks, simplify(
        replace(graph, terms=tuple(terms), unknowns=graph.unknowns_but(quadratic.cells))
    )
