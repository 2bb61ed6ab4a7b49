"""Unknowns that crowd a bound, held on the log or the logit scale.

Half of dgamma(0.001, 0.001) lies below the least double, and a third of dbeta(0.01, 0.01) rounds
to 1. A chain whose state is the number itself can never go there, and would lose that mass.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from math import log

import numpy as np

from bmodel.dsl.conjugacy.conditionals import Conjugate, NotConjugate, full_conditional
from bmodel.dsl.ir.expr import ONE, Expr, data, factors, product, summands
from bmodel.dsl.ir.flow import Flow, read_by, steps_for
from bmodel.dsl.ir.graph import Graph, Recovery, Unknown
from bmodel.dsl.ir.rows import ByCell, Floats, Ints, Mask, any_in_row, broadcast_rows
from bmodel.dsl.ir.steps import Piece
from bmodel.dsl.reductions.transforms import unconstrain
from bmodel.dsl.simplify.algebra import difference
from bmodel.dsl.simplify.normal_form import simplify
from bmodel.dsl.simplify.ranges import Ranges
from bmodel.stdlib.primitives import BELOW_ONE, TINY

# With the density x^(shape - 1) near a bound, a share of about gap^shape lies within `gap` of it.
# Below these shapes, the share that doubles cannot tell from the bound is above their precision.
CROWDING_SHAPE = {0: log(1 - BELOW_ONE) / log(TINY), 1: 1.0}


@dataclass(frozen=True)
class Power:
    """Rows of a density that have the factor |x - bound|^exponent, for the x in `cells`."""

    cells: Ints
    bound: int
    least: Floats  # of the exponent
    greatest: Floats
    is_prior: Mask

    def of_prior(self) -> "Power":
        """The rows that are in the prior of their x."""
        own = self.is_prior
        return Power(self.cells[own], self.bound, self.least[own], self.greatest[own], own[own])


def _distance_in(factor: Expr) -> tuple[Expr, int] | None:
    """The x and the bound of log(x) or log(1 - x)."""
    if factor.op != "log":
        return None
    if factor.args[0].op == "load":
        return factor.args[0], 0
    match difference(factor.args[0]):
        case (one, x) if one == ONE and x.op == "load":
            return x, 1
    return None


def powers_in(graph: Graph) -> Iterator[Power]:
    ranges = Ranges(graph.memory, graph.unknowns, graph.steps)
    for term in (term for term in graph.terms if not term.hard):
        own = graph.mask(term.node.cells)
        for summand in summands(term.value):
            for factor in factors(summand):
                if found := _distance_in(factor):
                    cells = broadcast_rows(found[0].array, len(term))
                    exponent = product(each for each in factors(summand) if each is not factor)
                    low, high, _ = ranges.of(exponent, by_row=True)
                    least = broadcast_rows(low, len(term))
                    greatest = broadcast_rows(high, len(term))
                    yield Power(cells, found[1], least, greatest, own[cells])


def shapes_of(powers: Sequence[Power], size: int) -> tuple[Floats, Floats]:
    """For each cell, the least and the greatest shape that these powers can give its density."""
    least = np.ones(size)
    greatest = np.ones(size)
    for power in powers:
        np.add.at(least, power.cells, power.least)
        np.add.at(greatest, power.cells, power.greatest)
    return least, greatest


def _crowding_cells(graph: Graph) -> tuple[Mask, Mask]:
    """The cells whose posterior may crowd a bound, and those whose prior has an unknown shape."""
    powers = list(powers_in(graph))
    crowding = graph.mask()
    unknown_shape = graph.mask()
    for bound, fixed_bounds in enumerate(graph.bounds()):
        own = [each for each in powers if each.bound == bound]
        least, greatest = shapes_of(own, graph.memory.size)
        least_prior, greatest_prior = shapes_of(
            [each.of_prior() for each in own], graph.memory.size
        )
        unknown_shape |= least_prior < greatest_prior
        # With no positive shape, another factor holds the density, as exp(-1 / sd^2) holds the
        # scale of some effects. They shrink with it, so the prior decides.
        least = np.where(greatest > 0, least, least_prior)
        # Likewise for a prior, such as the log-normal.
        suspects = np.flatnonzero((least < CROWDING_SHAPE[bound]) & (greatest_prior > 0))
        crowding[suspects[fixed_bounds[suspects] == bound]] = True
    return crowding, unknown_shape


def _without_closed_form(graph: Graph, unknown: Unknown, unknown_shape: Mask) -> Iterator[Unknown]:
    """The rows that a conjugate draw cannot serve.

    Such a draw stops at the last double before the bound. That keeps its mass, and misleads only
    a shape that is estimated from its logarithm, or a slice step that starts from it.
    """
    for found in full_conditional(graph, unknown):
        if isinstance(found, NotConjugate):
            yield found.unknown
        elif isinstance(found, Conjugate):
            if found.truncated or found.has_random_bounds:
                yield found.unknown
            else:
                yield from found.unknown.where(unknown_shape[found.unknown.first])


def _inside_bounds(piece: Piece, upper: ByCell) -> Piece:
    """The piece's values, moved off their bounds as the draws of a prior are."""
    shrinkage = np.where(upper[piece.cells] == 1, BELOW_ONE, 1)
    return piece.to(piece.value * data(shrinkage) + TINY)


def is_log_scale(unknown: Unknown) -> bool:
    """Whether its cells are free coordinates that stand for a positive node or a probability."""
    is_free = unknown.geometry == "free" and not unknown.discrete and np.isinf(unknown.lower).all()
    return bool(is_free and unknown.node.distribution.support.lower == 0)


def on_log_scales(graph: Graph, unknowns: Sequence[Unknown], for_gibbs: bool) -> Graph:
    """The graph with a free coordinate in place of each of these unknowns that crowds a bound.

    With `for_gibbs`, those that a conjugate draw can serve stay as they are.
    """
    crowding, unknown_shape = _crowding_cells(graph)
    if not crowding.any():
        return graph
    sums = [term for term in graph.terms if term.hard and term.value.op == "equation"]
    crowding &= ~Flow(graph.steps, len(crowding)).above(read_by(len(crowding), sums))
    chosen = [
        part
        for each in unknowns
        if not each.discrete and (each.scalar or each.geometry == "simplex")
        for part in each.where(any_in_row(crowding[each.table]))
    ]
    if for_gibbs:
        chosen = [
            part for each in chosen for part in _without_closed_form(graph, each, unknown_shape)
        ]
    if not chosen:
        return graph
    moved = unconstrain(graph, chosen, symmetric=True)
    numbers = graph.mask(*(each.cells for each in chosen))
    upper = graph.bounds()[1]

    def recovered(piece: Piece) -> list[Piece]:
        own = numbers[piece.cells]
        return [*(_inside_bounds(p, upper) for p in piece.where(own)), *piece.where(~own)]

    steps = [
        part for step in steps_for(moved.graph.steps, numbers) for part in step.mapped(recovered)
    ]
    recovery = Recovery(tuple(steps), (), "", tuple(moved.entry))
    coordinates = [plate.elements() for plate in moved.plates]
    others = moved.graph.unknowns_but(moved.position)
    recoveries = (*graph.recoveries, recovery)
    return simplify(replace(moved.graph, unknowns=(*others, *coordinates), recoveries=recoveries))
