"""Coordinates in which a latent field is nearly standard normal, whatever the other unknowns are.

Under its stand-ins the field x has a mean m and a precision L D L', which depend on the other
unknowns. Its coordinates are u = sqrt(D) L' (x - m). That is an exact change of variables, however
poor the stand-ins are (Osmundsen, Kleppe and Liesenfeld, 2021).
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import log

import numpy as np

from bmodel.dsl.conjugacy.factorisation import FEW_SITES, System, thinned_factor
from bmodel.dsl.conjugacy.sparse_normal import SparseNormal, sparse_summands
from bmodel.dsl.ir.evaluator import run_step
from bmodel.dsl.ir.expr import ZERO, Expr, apply, data, load, take
from bmodel.dsl.ir.graph import Graph, Unknown
from bmodel.dsl.ir.rows import Floats, Ints, ints
from bmodel.dsl.ir.steps import Assign, Piece, Step
from bmodel.dsl.lowering.builder import Builder
from bmodel.dsl.reductions.declined import Declined
from bmodel.dsl.reductions.fields import RULE, Field, find_field
from bmodel.dsl.reductions.normal_blocks import COSTLIEST_FACTOR, TOO_LARGE
from bmodel.stdlib.routines.sparse import COLOUR, WHITEN

# A precision for one element of a vector that sums to zero. Without that condition, its level
# could trade against a flat intercept, and there would be no factor.
ANCHOR = 1e-4
# Any factor gives a change of variables, so a large one is thinned until its multiply-adds are in
# proportion to the entries of the precision.
FREE_WORK = 5e4
WORK_PER_ENTRY = 6


@dataclass(frozen=True)
class Whitening:
    """A field that has been given coordinates."""

    field: Field
    coordinates: Ints
    log_jacobian: Expr
    is_complete: bool  # its factor is the stand-ins' own, with no fill left out
    weighing: Assign  # adds the stand-ins up, so that a gradient does not visit their rows
    steps: tuple[Step, ...]  # compute what the predictors and likelihoods read

    def install(self, workspaces: Sequence[Floats], fits: Sequence[tuple[Floats, Floats]]) -> None:
        """Store a curvature and a linear term for each predictor."""
        values, *others = workspaces
        for predictor, (curvature, linear_term) in zip(self.field.predictors, fits, strict=True):
            values[predictor.curvature] = curvature
            values[predictor.linear_term] = linear_term
        run_step(self.weighing, values)
        for other in others:
            other[self.weighing.cells] = values[self.weighing.cells]


class Whitener:
    """The pattern of a field's factor, which says what whitening would cost."""

    def __init__(self, field: Field) -> None:
        self.field = field
        quadratic = field.quadratic
        self.cells = quadratic.cells
        size = len(self.cells)
        summing = [each.cells for each in field.unknowns if each.geometry == "sum_zero"]
        self.summed = np.flatnonzero(np.isin(self.cells, summing))  # the sites that sum to zero
        self.size = size - len(summing)  # of the coordinates
        self.shift = [part for piece in quadratic.shift for part in sparse_summands(piece)]
        self.precision = [part for piece in quadratic.precision for part in sparse_summands(piece)]
        system = System(size, self.precision, self.shift)
        if size <= FEW_SITES or system.is_dense:
            self.factor = system.factor
        else:
            most_work = FREE_WORK + WORK_PER_ENTRY * len(system.codes)
            self.factor = thinned_factor(size, system.i, system.j, most_work)

    def add_steps(self, forward: Builder, inverse: Builder, at: Ints) -> Whitening:
        """Add the steps from the coordinates `at` to the field, and those back."""
        quadratic = self.field.quadratic
        normal, weighing = self._factored(forward)
        sites = np.arange(len(self.cells))
        log_jacobian = -0.5 * normal.logdet
        back = inverse.emit(normal.solving(WHITEN, np.append(normal.before, normal.result)))
        inverse.write(normal.before[sites], load(self.cells))
        if len(self.summed):
            plane = _Plane(forward, normal, self.summed)
            plane.embed(forward, load(at), normal.after)
            log_jacobian += plane.log_jacobian
            inverse.write(normal.before[-1:], ZERO)
            forward.write(normal.after[-1:], ZERO)
            inverse.write(at, plane.project(take(back, sites)))
        else:
            forward.write(normal.after, load(at))
            inverse.write(at, back)
        x = forward.emit(normal.solving(COLOUR, np.append(normal.result, normal.after)))
        forward.write(self.cells, take(x, sites))
        steps = tuple(quadratic.steps)
        return Whitening(self.field, at, log_jacobian, self.factor.is_complete, weighing, steps)

    def _factored(self, builder: Builder) -> tuple[SparseNormal, Assign]:
        """Factor the precision. A sum of zero borders it, as a site for its Lagrange multiplier."""
        factor = self.factor
        precision = self.precision
        size = len(self.cells)
        if len(self.summed):
            factor = factor.bordered()
            # A piece's cell is its column times the size plus its row.
            precision = [Piece(each.cells + each.cells // size, each.value) for each in precision]
            precision.append(Piece(self.summed * (size + 1) + size, data(1)))
            precision.append(Piece(self.summed[:1] * (size + 2), data(ANCHOR)))
        normal = SparseNormal(builder, factor, size - self.size, definite=False)
        tuned = [cells for p in self.field.predictors for cells in (p.curvature, p.linear_term)]
        weighing = normal.add_factoring(precision, self.shift, np.concatenate(tuned))
        run_step(weighing, builder.memory.values)
        return normal, weighing


def whitener_of(
    graph: Graph, unknowns: Sequence[Unknown], declined: list[Declined]
) -> Whitener | None:
    """The means to whiten the field among these unknowns, if it can be afforded."""
    field = find_field(graph, unknowns, declined)
    if field is None:
        return None
    whitener = Whitener(field)
    if whitener.factor.work > COSTLIEST_FACTOR:
        declined += [Declined(each, RULE, TOO_LARGE) for each in field.unknowns]
        return None
    return whitener


class _Plane:
    """The u for which a vector sums to zero. A Householder reflection takes coordinates there."""

    def __init__(self, builder: Builder, normal: SparseNormal, summed: Ints) -> None:
        factor = normal.factor
        size = normal.size - 1
        places = factor.place[:size]
        spreads = apply("abs", normal.entries(factor.starts[places])) ** -0.5
        border = normal.entries(factor.starts[places + 1] - 1)
        self._normal = load(builder.store(border * spreads, size) + np.arange(size))
        self._length = _sum(builder, self._normal**2, size) ** 0.5
        # The site that has no coordinate. It is factored first, so its element is positive.
        self._pivot = summed[np.argmin(places[summed])][None]
        self._others = np.delete(np.arange(size), self._pivot)
        last_inverse = apply("abs", normal.entries(ints([len(factor.codes) - 1])))
        self.log_jacobian = log(len(summed)) / 2 - apply("log", last_inverse * self._length**2) / 2

    @property
    def _bend(self) -> Expr:
        return take(self._normal, self._others) / (self._length + take(self._normal, self._pivot))

    def embed(self, builder: Builder, coordinates: Expr, cells: Ints) -> None:
        """Write the u of some coordinates into these cells."""
        along = _sum(builder, take(self._normal, self._others) * coordinates, len(self._others))
        builder.write(cells[self._pivot], -along / self._length)
        builder.write(cells[self._others], coordinates - along / self._length * self._bend)

    def project(self, u: Expr) -> Expr:
        """The coordinates of a u that lies in the plane."""
        return take(u, self._others) - take(u, self._pivot) * self._bend


def _sum(builder: Builder, expr: Expr, count: int) -> Expr:
    return builder.gather(expr, np.zeros(count, dtype=np.int64), 1)
