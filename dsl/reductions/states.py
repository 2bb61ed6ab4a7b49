"""A running sum or product, with its states as the unknowns in place of their innovations.

A change in one innovation moves all later states, so data that pin the states tie the innovations
tightly together. The states are tied only to their neighbours, and need no recursion.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from bmodel.dsl.ir.expr import (
    ONE,
    Expr,
    apply,
    data,
    load,
    loads,
    postorder,
    product,
    total,
)
from bmodel.dsl.ir.flow import Flow, read_by, steps_for
from bmodel.dsl.ir.graph import Graph, Recovery, Term, Unknown
from bmodel.dsl.ir.rows import Ints, Mask, broadcast_rows, concat_indices, equal_pairs
from bmodel.dsl.ir.steps import Assign, Piece, Step, assign
from bmodel.dsl.reductions.integration import with_steps
from bmodel.dsl.simplify.normal_form import simplify_steps
from bmodel.dsl.simplify.ranges import Ranges

WELL_OBSERVED = 0.5  # the share of the states that have data of their own


@dataclass(frozen=True)
class _Solution:
    """Some rows of a recursion, solved for their innovations."""

    states: Unknown  # in the cells that the recursion writes, under the innovations' node
    innovations: Piece  # as functions of the states
    jacobian: Term


@dataclass(frozen=True)
class ByStates:
    """A graph whose unknowns are states."""

    graph: Graph
    has_data: bool  # at most of the states
    has_pole: bool  # at zero, on whose wrong side a state can be caught from a poor start
    firsts: Ints  # the cells of the states from which the recursions begin

    @property
    def with_free_firsts(self) -> Graph:
        """The graph with the first states' bounds as conditions, so that they can join a field."""
        graph = self.graph
        is_first = graph.mask(self.firsts)
        firsts = [part for each in graph.unknowns for part in each.where(is_first[each.first])]
        bounds = [
            Term(each.first, condition, each.node, "support")
            for each in firsts
            for condition in (
                apply("lt", data(each.lower), load(each.first)),
                apply("lt", load(each.first), data(each.upper)),
            )
        ]
        free = [
            replace(each, lower=np.full(len(each), -np.inf), upper=np.full(len(each), np.inf))
            for each in firsts
        ]
        unknowns = (*graph.unknowns_but(self.firsts), *free)
        return replace(graph, terms=(*graph.terms, *bounds), unknowns=unknowns)


def as_states(graph: Graph, unknowns: Sequence[Unknown]) -> ByStates | None:
    """The graph with states in place of those unknowns that drive a recursion, if any do."""
    size = graph.memory.size
    groups = Flow(graph.steps, size).groups
    recursions = (group.units for group in groups if group.links)
    solutions = [each for steps in recursions for each in _solve_recursion(graph, steps, unknowns)]
    if not solutions:
        return None
    cells = concat_indices(each.states.cells for each in solutions)
    plain = Flow([group.units[0] for group in groups if not group.links], size)
    is_observed = plain.above(read_by(size, (term for term in graph.terms if term.node.observed)))
    signed = graph.mask(*(each.states.cells for each in solutions if each.states.lower[0] < 0))
    has_pole = any(each.jacobian.reads(signed).any() for each in solutions)
    has_data = bool(is_observed[cells].mean() > WELL_OBSERVED)
    return ByStates(_with_states(graph, solutions), has_data, has_pole, _firsts(graph, solutions))


def _firsts(graph: Graph, solutions: Sequence[_Solution]) -> Ints:
    """The continuous unknowns that are elements of the same arrays as the states."""
    arrays = filter(None, (graph.memory.variable_at(each.states.first[0]) for each in solutions))
    is_element = graph.mask(*(each.cells.ravel() for each in arrays))
    numbers = (each for each in graph.unknowns if each.scalar and not each.discrete)
    return concat_indices(each.first[is_element[each.first]] for each in numbers)


def _solve_recursion(
    graph: Graph, recursion: list[Step], unknowns: Sequence[Unknown]
) -> list[_Solution]:
    """All of its states solved, or none."""
    size = graph.memory.size
    outside = [step for step in graph.steps if step not in recursion]
    pieces = _state_pieces(graph, recursion, read_by(size, (*outside, *graph.terms)))
    if not pieces:
        return []
    # If an innovation enters the recursion only once, the Jacobian is triangular.
    feeding = steps_for(outside, read_by(size, pieces))
    reads = [
        broadcast_rows(sources, len(rows)).ravel()
        for reader in (*pieces, *feeding, *(term for term in graph.terms if term.hard))
        for sources, rows in reader.edges
    ]
    enters_once = np.bincount(concat_indices(reads), minlength=size) == 1
    free = [each.elements() for each in unknowns if not each.discrete and each.geometry == "free"]
    cells = concat_indices(piece.cells for piece in pieces)

    def ranges_above(lower: float) -> Ranges:
        bounds = np.full(len(cells), lower), np.full(len(cells), np.inf)
        states = Unknown(graph.nodes[0], cells[:, None], *bounds)
        return Ranges(graph.memory, (*graph.unknowns, states), feeding)

    positive = ranges_above(0)
    stays_positive = all(positive.of(piece.value).non_negative for piece in pieces)
    ranges = positive if stays_positive else ranges_above(-np.inf)
    lower = 0 if stays_positive else -np.inf
    solutions = [_solve_piece(piece, free, enters_once, ranges, lower) for piece in pieces]
    found = [each for each in solutions if each]
    return found if len(found) == len(pieces) else []


def _state_pieces(graph: Graph, recursion: list[Step], is_read: Mask) -> list[Piece]:
    """The rows of the recursion that are seen from outside, with its other rows put in."""
    steps = [step for step in recursion if isinstance(step, Assign) and not step.combine]
    if len(steps) < len(recursion):
        return []
    states = [step for step in steps if is_read[step.cells].any()]
    helpers = [step for step in steps if step not in states]
    _, inliner = simplify_steps(graph.memory, helpers, graph.unknowns)
    pieces = inliner.all(piece for step in states for piece in step.pieces)
    left = graph.mask(*(step.cells for step in helpers))
    return [] if any(piece.reads(left).any() for piece in pieces) else pieces


def _solve_piece(
    piece: Piece, unknowns: Sequence[Unknown], enters_once: Mask, ranges: Ranges, lower: float
) -> _Solution | None:
    """Solve for an innovation, such that every state above `lower` has one within its bounds."""
    for leaf in loads(piece.value):
        cells = broadcast_rows(leaf.array, len(piece))
        if not enters_once[cells].all() or not (found := _invert(piece, leaf, ranges)):
            continue
        inverse, slope = found
        low, high, _ = ranges.of(inverse)
        for unknown in unknowns:
            _, rows = equal_pairs(cells, unknown.first)
            is_inside = (unknown.lower[rows] <= low).all() and (high <= unknown.upper[rows]).all()
            if len(rows) == len(cells) and is_inside:
                bounds = np.full(len(piece), lower, dtype=float), np.full(len(piece), np.inf)
                states = Unknown(unknown.node, piece.cells[:, None], *bounds)
                jacobian = Term(cells, -apply("log", apply("abs", slope)), unknown.node)
                return _Solution(states, Piece(cells, inverse), jacobian)
    return None


def _invert(piece: Piece, leaf: Expr, ranges: Ranges) -> tuple[Expr, Expr] | None:
    """The leaf as a function of the piece's cells, and the slope of those in the leaf."""
    node = piece.value
    inverse = load(piece.cells)
    slope = ONE
    while node != leaf:
        inner = [arg for arg in node.args if leaf in postorder(arg)]
        rest = [arg for arg in node.args if arg not in inner]
        if len(inner) > 1:
            return None
        if node.op == "add":
            inverse -= total(rest)
        elif node.op == "mul" and all(_is_never_zero(each, ranges) for each in rest):
            inverse *= product(each**-1 for each in rest)
            slope *= product(rest)
        elif node.op == "exp" and ranges.of(inverse).non_negative:
            slope *= inverse
            inverse = apply("log", inverse)
        else:
            return None
        (node,) = inner
    return inverse, slope


def _is_never_zero(factor: Expr, ranges: Ranges) -> bool:
    """Whether it is zero with no probability."""
    low, high, _ = ranges.of(factor, by_row=True)
    is_continuous = factor.op == "load" and ranges.continuous[factor.array]
    return bool(np.all(is_continuous | (low > 0) | (high < 0)))


def _with_states(graph: Graph, solutions: Sequence[_Solution]) -> Graph:
    """The states get new cells, as the model's own steps still write the old ones."""
    cells = concat_indices(each.states.cells for each in solutions)
    fresh = graph.memory.allocate(len(cells))
    moved = np.arange(graph.memory.size)
    moved[cells] = fresh
    solved = [each.innovations for each in solutions]
    steps = with_steps(graph, [assign(cells, load(fresh)), Assign(tuple(solved))])
    innovations = concat_indices(each.cells for each in solved)
    entry = (*steps_for(graph.steps, graph.mask(cells)), assign(fresh, load(cells)))
    recovery = Recovery(tuple(steps_for(steps, graph.mask(cells, innovations))), (), "", entry)
    states = [replace(each.states, table=moved[each.states.table]) for each in solutions]
    return replace(
        graph,
        steps=steps,
        terms=(*graph.terms, *(each.jacobian for each in solutions)),
        unknowns=(*graph.unknowns_but(innovations), *states),
        recoveries=(*graph.recoveries, recovery),
    )
