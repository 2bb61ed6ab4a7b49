"""A normal block's precision, read as numbers times the unknown scales that multiply them."""

from dataclasses import dataclass

import numpy as np
import sympy

from bmodel.dsl.conjugacy.conditionals import functions_of
from bmodel.dsl.conjugacy.gaussian import Quadratic
from bmodel.dsl.conjugacy.statistics import NotCollectable, X, collect
from bmodel.dsl.exact.closed_forms.precision import Precision
from bmodel.dsl.ir.expr import apply, load, memory_reads
from bmodel.dsl.ir.graph import Graph
from bmodel.dsl.ir.rows import (
    Floats,
    Ints,
    Mask,
    broadcast_rows,
    concat_ranges,
    ints,
    rows_by_label,
)
from bmodel.dsl.ir.steps import Piece
from bmodel.dsl.lowering.formulas import translate
from bmodel.stdlib.routines.matrices import INVERSE
from bmodel.stdlib.symbolic import Symbolic

# The first two curves, or functions of a scale: 1, and the scale itself.
CONSTANT = 0
LINEAR = 1


class Entangled(Exception):
    """Other unknowns enter in more ways than as one scale."""


@dataclass(frozen=True)
class _Products:
    """Summands, each of which is a number times a function of one cell."""

    targets: Ints  # what each adds to
    weights: Floats
    curves: Ints  # the number of its function
    scales: Ints  # its cell, or 0 if the function is constant

    def where(self, keep: Mask) -> "_Products":
        return _Products(
            self.targets[keep], self.weights[keep], self.curves[keep], self.scales[keep]
        )


class RandomMatrices:
    """Where the cells of the unknown positive definite matrices, and of their inverses, lie."""

    def __init__(self, graph: Graph) -> None:
        self.owner = np.arange(graph.memory.size)  # by cell: the same for the cells of one matrix
        self.place = np.full(graph.memory.size, -1)  # by cell: its place in its matrix, or -1
        # By owner: the cells of the unknown, and whether this is its inverse.
        self.unknowns: dict[int, tuple[Ints, bool]] = {}
        for unknown in graph.unknowns:
            if unknown.geometry != "definite":
                continue
            self._add(unknown.table, unknown.table, inverted=False)
            width = unknown.table.shape[1]
            for call, rows, _ in functions_of(graph, unknown):
                if call.routine is INVERSE:
                    cells = concat_ranges(call.outputs, np.full(len(rows), width))
                    self._add(cells.reshape(-1, width), unknown.table[rows], inverted=True)

    def _add(self, table: Ints, unknowns: Ints, inverted: bool) -> None:
        """An unknown's first cell stands for it, and its second for its inverse."""
        owners = unknowns[:, 0] + 1 if inverted else unknowns[:, 0]
        self.owner[table] = owners[:, None]
        self.place[table] = np.arange(table.shape[1])
        for owner, cells in zip(owners.tolist(), unknowns, strict=True):
            self.unknowns[owner] = cells, inverted


class ScaledQuadratic:
    """A quadratic form in which all that touches a site has one scale, or else `Entangled`."""

    def __init__(self, graph: Graph, quadratic: Quadratic) -> None:
        self.cells = quadratic.cells
        self.matrices = RandomMatrices(graph)
        self._curves = [sympy.S.One, X]
        self._entries = self._read_products(quadratic.precision)
        self._shift = self._read_products(quadratic.shift)
        self._j, self._i = np.divmod(self._entries.targets, len(self.cells))

        diagonal = self._entries.where(self._i == self._j)
        diagonal_sites = self._i[self._i == self._j]
        self.curve = np.zeros(len(self.cells), dtype=np.int64)  # of each site
        self.curve[diagonal_sites] = diagonal.curves
        self.scale = np.zeros(len(self.cells), dtype=np.int64)  # the cell of each site's scale
        self.scale[diagonal_sites] = diagonal.scales
        self._check_one_scale(self._entries, self._i)
        self._check_one_scale(self._entries, self._j)
        self._check_one_scale(self._shift, self._shift.targets)

    def groups(self) -> list[Ints]:
        """The sites whose scales are numbers, and then those of each matrix."""
        in_matrix = self.matrices.place[self.scale] >= 0
        return rows_by_label(np.where(in_matrix, self.matrices.owner[self.scale], -1))

    def scale_pieces(self, sites: Ints) -> tuple[Piece, ...]:
        """What multiplies the precision of each of these sites, by its place among them."""
        pieces = []
        for rows in rows_by_label(self.curve[sites]):
            curve = self._curves[self.curve[sites[rows[0]]]]
            scales = load(self.scale[sites[rows]])
            pieces.append(Piece(rows, translate(curve, {X.name: scales}, apply)))
        return tuple(pieces)

    def solve(self, sites: Ints, multipliers: Floats) -> tuple[Precision, Floats]:
        """The precision and the mean of these sites, given a multiplier for each scale's cell."""
        local = np.full(len(self.cells), -1)
        local[sites] = np.arange(len(sites))
        is_own = local[self._i] >= 0
        entries = self._entries.where(is_own)
        i = local[self._i[is_own]]
        j = local[self._j[is_own]]
        weights = entries.weights * multipliers[entries.scales]
        precision = Precision(len(sites), np.maximum(i, j), np.minimum(i, j), weights)
        shift = self._shift.where(local[self._shift.targets] >= 0)
        weights = shift.weights * multipliers[shift.scales]
        linear_term = np.bincount(local[shift.targets], weights, len(sites)).astype(float)
        return precision, precision.solve(linear_term[:, None])[:, 0]

    def _read_products(self, pieces: list[Piece]) -> _Products:
        parts = [(ints([]), np.zeros(0), ints([]), ints([]))]
        for piece in pieces:
            leaves = memory_reads(piece.value)
            if len(leaves) > 1 or any(leaf.op != "load" for leaf in leaves):
                raise Entangled
            try:
                collected = collect(piece.value, dict.fromkeys(leaves, X))
            except NotCollectable:
                raise Entangled from None
            for curve, weight in collected.items():
                scales = ints([0]) if curve == 1 else leaves[0].array
                columns = weight.array, ints([self._number_of(curve)]), scales
                weights, curves, scales = (broadcast_rows(each, len(piece)) for each in columns)
                parts.append((piece.cells, weights, curves, scales))
        products = _Products(*map(np.concatenate, zip(*parts, strict=True)))
        return products.where(products.weights != 0)

    def _number_of(self, curve: Symbolic) -> int:
        if curve not in self._curves:
            self._curves.append(curve)
        return self._curves.index(curve)

    def _check_one_scale(self, products: _Products, sites: Ints) -> None:
        owner = self.matrices.owner
        has_same_scale = owner[products.scales] == owner[self.scale[sites]]
        if not (has_same_scale & (products.curves == self.curve[sites])).all():
            raise Entangled
