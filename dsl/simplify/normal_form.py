"""The normal form that analyses expect: inlined, simplified, and with bounds on the unknowns."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from bmodel.dsl.ir.evaluator import fold_constants
from bmodel.dsl.ir.expr import ZERO, coefficient, summands, total
from bmodel.dsl.ir.flow import Flow, read_by, steps_for
from bmodel.dsl.ir.graph import Graph, Term, Unknown
from bmodel.dsl.ir.memory import Memory
from bmodel.dsl.ir.rows import ByCell, Floats, Ints, Mask, broadcast_rows, distinct
from bmodel.dsl.ir.steps import Assign, Call, Piece, Step
from bmodel.dsl.simplify.inlining import Inliner, unroll_reduction
from bmodel.dsl.simplify.limits import Limit, limits_in, never_positive, solution_of
from bmodel.dsl.simplify.matrices import MatrixIdentities, fix_simplex_sums
from bmodel.dsl.simplify.ranges import Ranges
from bmodel.dsl.simplify.ties import protect_ties
from bmodel.dsl.simplify.totals import complete_sums

_MOST_ROUNDS = 40  # of tightening the bounds
_SPARSE_SHARE = 0.5  # a sum's rows of zero are split off if they are more than this
_ROUNDING = 1e-9  # a bound that moves by less, or misses a whole number by less, is the same
_NEGLIGIBLE_BOUND = 1e-300  # a bound this small came from a positive number's limit, and is zero


def simplify(graph: Graph, unroll: int = 0) -> Graph:
    """Bring the graph to normal form. Reductions of up to `unroll` terms are written out."""
    graph, ranges = simplify_once(graph, unroll)
    for _ in range(_MOST_ROUNDS):
        if (tighter := _tighten_bounds(graph, ranges)) is None:
            break
        graph, ranges = simplify_once(tighter, unroll)
    return graph


def simplify_once(graph: Graph, unroll: int = 0) -> tuple[Graph, Ranges]:
    """Inline and simplify, with the unknowns' bounds as they are."""
    memory = graph.memory
    wanted = [term for term in graph.terms if term.kind != "geometry"]
    steps = protect_ties(steps_for(graph.steps, read_by(memory.size, wanted)), wanted, memory.size)
    steps = complete_sums(steps, memory.size)
    steps, inliner = simplify_steps(memory, steps, graph.unknowns, unroll)
    terms = [each for term in inliner.all(wanted) for each in _separated(term, inliner.ranges)]
    return with_terms(graph, terms, steps), inliner.ranges


def with_terms(graph: Graph, terms: Iterable[Term], steps: Iterable[Step] | None = None) -> Graph:
    """The graph with these terms, and only the steps that they need."""
    terms = tuple(terms)
    kept = steps_for(graph.steps if steps is None else steps, read_by(graph.memory.size, terms))
    return replace(graph, terms=terms, steps=tuple(kept))


def simplify_steps(
    memory: Memory, steps: Iterable[Step], unknowns: Sequence[Unknown], unroll: int = 0
) -> tuple[list[Step], Inliner]:
    """Inline the steps into each other. The inliner that is returned knows them all."""
    inliner = Inliner(Ranges(memory, unknowns))
    identities = MatrixIdentities(inliner)
    done: list[Step] = []

    def inline(step: Step) -> list[Step]:
        parts = step.mapped(lambda piece: _without_zeros(inliner(piece), step))
        return [rest for part in parts for rest in fix_simplex_sums(part, unknowns, memory)]

    def add_recursive(step: Step) -> None:
        """A step of a recursion reads its own rows, so it cannot be a definition."""
        for part in inline(step):
            inliner.ranges.learn(part)
            done.append(part)

    def add(step: Step) -> None:
        parts = inline(step)
        if unroll:
            unrolled = (each for part in parts for each in unroll_reduction(part, unroll))
            parts = [part for each in unrolled for part in each.mapped(inliner)]
        parts = [rest for part in parts for rest in _fold_known_rows(memory, part)]
        for part in parts:
            inliner.ranges.learn(part)
            inliner.define(part)
            done.append(part)

    for group in Flow(steps, memory.size).groups:
        for step in group.units:
            if group.links is not None:
                add_recursive(step)
            elif isinstance(step, Call):
                for replacement in identities(step):
                    add(replacement)
            else:
                add(step)
    return done, inliner


def _fold_known_rows(memory: Memory, step: Step) -> list[Step]:
    """Fix in memory the rows that have become constant, and return the rest of the step."""
    if isinstance(step, Assign) and not any(piece.value.known for piece in step.pieces):
        return [step]
    return fold_constants(memory, [step])


def _without_zeros(pieces: list[Piece], step: Step) -> list[Piece]:
    """The pieces of a sum, less the rows with a known factor of zero, which need no work."""
    if not isinstance(step, Assign) or step.combine != "add":
        return pieces
    kept = []
    for piece in pieces:
        weight, _ = coefficient(piece.value)
        zero = broadcast_rows(weight.array == 0, len(piece))
        if zero.all() or (zero.mean() > _SPARSE_SHARE and not piece.value.known):
            kept += [*piece.where(~zero), Piece(distinct(piece.cells[zero]), ZERO)]
        else:
            kept.append(piece)
    return kept


def _separated(term: Term, ranges: Ranges) -> Iterator[Term]:
    """The term with a hard term for each condition, also one written as the log of 0 or 1."""
    if term.hard:
        yield from _single_conditions(term, ranges)
        return
    parts = summands(term.value)
    smooth = []
    for part in parts:
        weight, rest = coefficient(part)
        if rest.op == "log" and ranges.of(rest.args[0]).binary and (weight.array >= 0).all():
            for hard in replace(term, value=rest.args[0], kind="support").where(weight.array > 0):
                yield from _single_conditions(hard, ranges)
        else:
            smooth.append(part)
    value = term.value if len(smooth) == len(parts) else total(smooth)
    if value != ZERO:
        yield term.to(value)


def _single_conditions(term: Term, ranges: Ranges) -> Iterator[Term]:
    """A hard term for each condition that must hold, less the rows where one is known to."""
    value = term.value
    if value.op in ("and", "mul") and all(ranges.of(arg).binary for arg in value.args):
        for arg in value.args:
            yield from _single_conditions(term.to(arg), ranges)
    elif value.known:
        yield from term.where(~(value.array > 0))
    else:
        yield term


def _tighten_bounds(graph: Graph, ranges: Ranges) -> Graph | None:
    """Move what terms say of single unknowns into their bounds. None if that changes nothing.

    A discrete unknown that is left with one value becomes a constant.
    """
    state = graph.state
    low, high = graph.bounds()
    free = graph.mask(*(each.cells for each in graph.unknowns if each.geometry == "free"))
    whole = graph.mask(*(each.cells for each in graph.unknowns if each.discrete))
    before = np.array([low[state], high[state]])
    absorbed: dict[Term, Ints] = {}  # the terms that are just fixed bounds, and on which cells
    for term in (term for term in graph.terms if term.hard):
        for limit in (*limits_in(term.value), *solution_of(term.value)):
            cells = broadcast_rows(limit.leaf.array, len(term))
            keep = free[cells]
            if not keep.any():
                continue
            bound = _loosest_bound(limit, whole[cells], ranges)
            if limit.is_lower:
                np.maximum.at(low.values, cells[keep], bound[keep])
            else:
                np.minimum.at(high.values, cells[keep], bound[keep])
            if limit.bound.known:
                absorbed[term] = cells
    for term in (term for term in graph.terms if not term.hard) if whole.any() else ():
        for cells in never_positive(term):
            np.minimum.at(high.values, cells[whole[cells]], 0)
    # A contradiction stays in its terms, where the search for a start can name it.
    is_empty = np.where(whole[state], low[state] > high[state], low[state] >= high[state])
    conflict = free[state] & is_empty
    after = np.where(conflict, before, [low[state], high[state]])
    low[state], high[state] = after
    free[state[conflict]] = False
    moved = not np.allclose(after, before, rtol=_ROUNDING, atol=0)
    if not moved and not any(free[cells].any() for cells in absorbed.values()):
        return None
    single = state[free[state] & (low[state] == high[state])]
    graph.memory.fix(single, low[single])
    unknowns = [part for unknown in graph.unknowns for part in _with_bounds(unknown, low, high)]
    terms: list[Term] = []
    for term in graph.terms:
        terms += term.where(~free[absorbed[term]]) if term in absorbed else [term]
    return replace(graph, unknowns=tuple(unknowns), terms=tuple(terms))


def _loosest_bound(limit: Limit, is_whole: Mask, ranges: Ranges) -> Floats:
    """For each row, the bound that the limit sets whatever the other unknowns are."""
    reach = ranges.of(limit.bound, by_row=True)
    # An upper bound is rounded as the lower bound of its negative.
    lower = broadcast_rows(reach.low if limit.is_lower else -reach.high, len(is_whole))
    rounded = np.floor(lower + _ROUNDING) + 1 if limit.strict else np.ceil(lower - _ROUNDING)
    lower = np.where(is_whole, rounded, np.where(np.abs(lower) < _NEGLIGIBLE_BOUND, 0, lower))
    return lower if limit.is_lower else -lower


def _with_bounds(unknown: Unknown, low: ByCell, high: ByCell) -> list[Unknown]:
    """The unknown within these bounds, less the rows that they leave with one value."""
    if unknown.geometry != "free":
        return [unknown]
    table = unknown.table
    if (low[table] != low[table[:, :1]]).any() or (high[table] != high[table[:, :1]]).any():
        table = table.reshape(-1, 1)  # a vector whose elements differ becomes a plate of numbers
    fresh = replace(unknown, table=table, lower=low[table[:, 0]], upper=high[table[:, 0]])
    return fresh.where(fresh.lower != fresh.upper)
