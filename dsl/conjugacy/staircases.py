"""Likelihoods that are constant between jumps, as in a change point or a deterministic choice."""

from dataclasses import dataclass

import numpy as np

from bmodel.dsl.ir.arithmetic import bisect
from bmodel.dsl.ir.expr import (
    NOTHING,
    Expr,
    evaluate,
    hole,
    loads,
    memory_reads,
    postorder,
    rewrite,
    substitute,
    take,
)
from bmodel.dsl.ir.flow import Flow, read_by
from bmodel.dsl.ir.graph import Graph, Term, Unknown
from bmodel.dsl.ir.rows import Floats, Ints, Mask, broadcast_rows, ints
from bmodel.dsl.ir.steps import Assign, Piece
from bmodel.stdlib.primitives import PRIMITIVES

FARTHEST = 1e30  # at which a jump is looked for, so that the arithmetic there stays finite
_X = hole("x")


@dataclass(frozen=True)
class Jumps:
    """Rows of a term, each of which jumps as one cell reaches a known value."""

    term: Term
    leaf: Expr  # the load of that cell
    places: Floats  # the least value beyond each jump


def _is_stepwise(node: Expr) -> bool:
    return node.op in PRIMITIVES and PRIMITIVES[node.op].stepwise


def _without_jumps(piece: Piece) -> Piece:
    """The piece, reading only the cells in which it has a slope."""
    if not any(map(_is_stepwise, postorder(piece.value))):
        return piece
    return piece.to(rewrite(piece.value, lambda node: _X if _is_stepwise(node) else node))


def staircase_cells(graph: Graph) -> Mask:
    """The continuous unknowns whose likelihood has jumps, and no slope between them."""
    size = graph.memory.size
    terms = [term for term in graph.terms if not term.hard]
    assigned = [each for step in graph.steps if isinstance(step, Assign) for each in step.pieces]
    found = graph.mask()
    if not any(map(_is_stepwise, postorder(*(each.value for each in (*terms, *assigned))))):
        return found
    flow = Flow(graph.steps, size)
    steps = (step.mapped(lambda piece: [_without_jumps(piece)]) for step in graph.steps)
    smooth_flow = Flow([part for parts in steps for part in parts], size)
    smooth = {term: _without_jumps(term) for term in terms}
    for unknown in (each for each in graph.unknowns if not each.discrete):
        likelihood = [term for term in terms if term.node is not unknown.node]
        informed = flow.above(read_by(size, likelihood))
        sloped = smooth_flow.above(read_by(size, (smooth[term] for term in likelihood)))
        found[unknown.cells] = (informed & ~sloped)[unknown.cells]
    return found


def known_jumps(graph: Graph, unknown: Unknown, terms: list[Term]) -> list[Jumps]:
    """Where the terms jump in a plate of numbers, if that depends on no other unknown.

    Only one jump is found for each test or rounding, and none if it ends as it begins.
    """
    own = graph.mask(unknown.first)
    found = []
    for term in terms:
        tests = [node for node in postorder(term.value) if _is_stepwise(node)]
        for leaf in loads(*tests):
            rows = np.flatnonzero(broadcast_rows(own[leaf.array], len(term)))
            alone = [test for test in tests if memory_reads(test) == [leaf]]
            if len(rows) and alone:
                cells = broadcast_rows(leaf.array, len(term))[rows]
                conditions = [take(substitute(test, {leaf: _X}), rows) for test in alone]
                at, places = _places_of_jumps(graph, conditions, cells)
                if len(at):
                    found.append(Jumps(term.take(rows[at]), take(leaf, rows[at]), places))
    return found


def _places_of_jumps(graph: Graph, tests: list[Expr], cells: Ints) -> tuple[Ints, Floats]:
    """The distinct pairs of a row and a value of its cell at which one of the tests changes."""
    low, high = (np.clip(bound[cells], -FARTHEST, FARTHEST) for bound in graph.bounds())
    pairs = []
    for test in tests:
        first = evaluate(test, NOTHING, {_X: low})

        def has_changed(x: Floats, test: Expr = test, first: Floats = first) -> Floats:
            return np.asarray(evaluate(test, NOTHING, {_X: x}) != first, dtype=float)

        places = bisect(has_changed, low, high)
        rows = np.flatnonzero(has_changed(high) * (places < high))
        pairs.append(np.column_stack([rows, places[rows]]))
    rows, places = np.unique(np.concatenate(pairs), axis=0).T
    return ints(rows), places
