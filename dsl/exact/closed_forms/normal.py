"""Jointly normal unknowns whose precision is known, or known up to one unknown scale.

If log p = t (b x - x H x / 2) + ..., then x given t is normal with a mean that is free of t.
Integrating x out leaves the density at that mean, times t^(-1/2) for each element. The scale may
also be a matrix: the precision is then a Kronecker product.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bmodel.dsl.conjugacy.factorisation import System
from bmodel.dsl.conjugacy.gaussian import Quadratic, may_be_gaussian, quadratic_in
from bmodel.dsl.conjugacy.statistics import Obstacle
from bmodel.dsl.exact.closed_forms.parts import entangled, improper
from bmodel.dsl.exact.closed_forms.precision import LARGEST_DENSE, Precision, Singular
from bmodel.dsl.exact.closed_forms.scales import CONSTANT, LINEAR, Entangled, ScaledQuadratic
from bmodel.dsl.ir.expr import Expr, apply, data, evaluate, load, take
from bmodel.dsl.ir.graph import Graph, Term, Unknown
from bmodel.dsl.ir.relocation import relocated
from bmodel.dsl.ir.rows import Floats, Ints, broadcast_rows, rows_by_label
from bmodel.dsl.ir.steps import Piece
from bmodel.dsl.lowering.builder import Builder
from bmodel.dsl.lowering.densities import rows_of_shape
from bmodel.dsl.lowering.formulas import operate
from bmodel.dsl.simplify.normal_form import simplify


@dataclass(frozen=True, eq=False)
class NormalPart:
    """A part of a posterior that is normal given its scales."""

    table: Ints  # its cells: one column, or one for each row of a matrix scale
    mean: Floats
    precision: Precision  # between the rows, before the scales
    scales: tuple[Piece, ...] = ()  # with one column: what multiplies each row's precision
    spread: Ints | None = None  # with more: the cells of the precision matrix between columns
    inverted: bool = False  # whether `spread` is the covariance instead

    @property
    def cells(self) -> Ints:
        return self.table.ravel()

    def scale(self, row: int) -> Expr:
        """What multiplies the precision of one row."""
        piece = self.scales[self._piece_of_row[row]]
        return take(piece.value, np.flatnonzero(piece.cells == row))

    def log_peak(self, values: Floats) -> float:
        """The log density at the mean, given the scales' values."""
        count, width = self.table.shape
        logdet = width * self.precision.logdet
        for piece in self.scales:
            logdet += np.log(broadcast_rows(evaluate(piece.value, values), len(piece))).sum()
        if self.spread is not None:
            of_spread = np.linalg.slogdet(values[self.spread].reshape(width, width))[1]
            logdet += count * (-of_spread if self.inverted else of_spread)
        return float(logdet - self.table.size * np.log(2 * np.pi)) / 2

    def draws(self, builder: Builder, moved: Ints) -> Expr:
        """A draw of the cells. `moved` says where each scale's own draw is."""
        count, width = self.table.shape
        draw = data(self.mean.ravel())
        if self.spread is None:
            sds = [piece.to(relocated(piece.value, moved) ** -0.5) for piece in self.scales]
            return draw + self._draw_noise(builder) * builder.gather_all(sds, count)
        covariance = rows_of_shape(1, (width, width), load(moved[self.spread]))
        if not self.inverted:
            covariance = operate(builder, "inverse", covariance)
        _, root = builder.expand(operate(builder, "chol", covariance))  # upper, column by column
        rows, columns = np.divmod(np.arange(self.table.size), width)
        for k in range(width):
            draw += take(self._draw_noise(builder), rows) * take(root, k + width * columns)
        return draw

    @cached_property
    def _piece_of_row(self) -> Ints:
        places = np.zeros(len(self.table), dtype=np.int64)
        for place, piece in enumerate(self.scales):
            places[piece.cells] = place
        return places

    def _draw_noise(self, builder: Builder) -> Expr:
        """A number for each row, with mean zero and the precision between the rows."""
        system = System(len(self.table), [self.precision.piece], [])
        noise, _ = system.solve(builder, random=True)
        return builder.gather_all(noise, len(self.table))


def integrate_normals(graph: Graph) -> tuple[list[NormalPart], Graph]:
    """The blocks, and the graph of the other unknowns. Fixes the blocks' cells at their means."""
    members, quadratic = _jointly_normal(graph)
    if quadratic is None:
        return [], graph
    try:
        blocks = _blocks_of(graph, quadratic)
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
    rest = replace(graph, terms=tuple(terms), unknowns=graph.unknowns_but(quadratic.cells))
    return blocks, simplify(rest)


def _jointly_normal(graph: Graph) -> tuple[list[Unknown], Quadratic | None]:
    """The unknowns that are normal given the rest, and their joint form if there are any."""
    members = list(filter(may_be_gaussian, graph.unknowns))
    quadratic = quadratic_in(graph, members) if members else None
    if isinstance(quadratic, Obstacle):  # such as a log scale, which is unbounded too
        members = [each for each in members if isinstance(quadratic_in(graph, [each]), Quadratic)]
        quadratic = quadratic_in(graph, members) if members else None
    if isinstance(quadratic, Obstacle):
        raise entangled(graph, members[0])
    return members, quadratic


def _blocks_of(graph: Graph, quadratic: Quadratic) -> list[NormalPart]:
    form = ScaledQuadratic(graph, quadratic)
    return [
        _with_scalar_scales(graph, form, sites)
        if form.matrices.place[form.scale[sites[0]]] < 0
        else _with_matrix_scale(form, sites)
        for sites in form.groups()
    ]


def _with_scalar_scales(graph: Graph, form: ScaledQuadratic, sites: Ints) -> NormalPart:
    numbers = (each for each in graph.unknowns if each.geometry == "free" and not each.discrete)
    is_number = graph.mask(*(each.cells for each in numbers))
    if not (is_number[form.scale[sites]] | (form.curve[sites] == CONSTANT)).all():
        raise Entangled
    precision, mean = form.solve(sites, np.ones(len(is_number)))
    return NormalPart(form.cells[sites, None], mean[:, None], precision, form.scale_pieces(sites))


def _with_matrix_scale(form: ScaledQuadratic, sites: Ints) -> NormalPart:
    """The precision must be a Kronecker product with the matrix, and the mean free of it.

    The entries are linear in the matrix, so what holds at a random one always does.
    """
    matrices = form.matrices
    spread, inverted = matrices.unknowns[int(matrices.owner[form.scale[sites[0]]])]
    width = round(len(spread) ** 0.5)
    # A site's column is where its own scale lies on the matrix's diagonal.
    columns, off_diagonal = np.divmod(matrices.place[form.scale[sites]], width + 1)
    is_table = not off_diagonal.any() and not np.ptp(np.bincount(columns, minlength=width))
    if not is_table or (form.curve[sites] != LINEAR).any() or len(sites) > LARGEST_DENSE:
        raise Entangled
    table = np.column_stack([sites[rows] for rows in rows_by_label(columns)])

    def moments_at(matrix: Floats) -> tuple[Floats, Floats]:
        precision, mean = form.solve(table.ravel(), matrix.ravel()[matrices.place % width**2])
        return mean, precision.solve(np.eye(table.size))

    mean, covariance = moments_at(np.eye(width))
    between_rows = covariance[::width, ::width]
    root = np.random.default_rng(0).normal(size=(width, 2 * width))
    trial_mean, trial_covariance = moments_at(root @ root.T)
    expected = np.kron(between_rows, np.linalg.inv(root @ root.T))
    sds = np.diag(trial_covariance) ** 0.5
    if (np.abs(trial_covariance - expected) > 1e-9 * np.outer(sds, sds)).any():
        raise Entangled
    if not np.allclose(mean, trial_mean, rtol=1e-10, atol=1e-11 * np.abs(mean).max()):
        raise Entangled
    i, j = np.tril_indices(len(table))
    precision = Precision(len(table), i, j, np.linalg.inv(between_rows)[i, j].astype(float))
    return NormalPart(form.cells[table], mean.reshape(table.shape), precision, (), spread, inverted)
