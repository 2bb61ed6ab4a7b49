"""The normal form that analyses expect: inlined, simplified, and with bounds on the unknowns."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from bmodel.dsl.ir.evaluator import fold_constants
from bmodel.dsl.ir.expr import ZERO, coefficient, summands, total
from bmodel.dsl.ir.flow import Flow, read_by, steps_for
from bmodel.dsl.ir.graph import Graph, Term, Unknown
from bmodel.dsl.ir.memory import Memory
from bmodel.dsl.ir.rows import ByCell, broadcast_rows, distinct
from bmodel.dsl.ir.steps import Assign, Call, Piece, Step
from bmodel.dsl.simplify.inlining import Inliner, unroll_reduction
from bmodel.dsl.simplify.limits import limits_in
from bmodel.dsl.simplify.matrices import MatrixIdentities, fix_simplex_sums
from bmodel.dsl.simplify.ranges import Ranges
from bmodel.dsl.simplify.ties import protect_ties

MOST_ROUNDS = 40


def simplify_steps(
    memory: Memory, steps: Iterable[Step], unknowns: Sequence[Unknown], unroll: int = 0
) -> tuple[list[Step], Inliner]:
    """Inline the steps into each other. Reductions of up to `unroll` rows are written out."""
    inliner = Inliner(Ranges(memory, unknowns))
    identities, done = MatrixIdentities(inliner), []
    for group in Flow(steps, memory.size).groups:
        for original in group.units:
            recursive = group.links is not None
            for step in (
                identities(original) if isinstance(original, Call) and not recursive else [original]
            ):
                parts = step.mapped(lambda piece: without_zeros(inliner(piece), step))  # noqa: B023
                parts = [
                    rest for part in parts for rest in fix_simplex_sums(part, unknowns, memory)
                ]
                if unroll and not recursive:
                    parts = [
                        p
                        for part in parts
                        for each in unroll_reduction(part, unroll)
                        for p in each.mapped(inliner)
                    ]
                for part in (
                    parts if recursive else [p for each in parts for p in settled(memory, each)]
                ):
                    inliner.ranges.learn(part)
                    if not recursive:
                        inliner.define(part)
                    done.append(part)
    return done, inliner


def settled(memory: Memory, step: Step) -> list[Step]:
    """The step, less the rows that have become constant."""
    if isinstance(step, Assign) and not any(piece.value.known for piece in step.pieces):
        return [step]
    return fold_constants(memory, [step])


def without_zeros(pieces: list[Piece], step: Step) -> list[Piece]:
    """In a sum, rows with a known factor of zero need no work."""
    if not isinstance(step, Assign) or step.combine != "add":
        return pieces
    kept = []
    for piece in pieces:
        zero = broadcast_rows(coefficient(piece.value)[0].array == 0, len(piece))
        if 0.5 < zero.mean() < 1 and not piece.value.known:
            kept += [*piece.where(~zero), Piece(distinct(piece.cells[zero]), ZERO)]
        else:
            kept.append(piece)
    return kept


def separated(term: Term, ranges: Ranges) -> Iterator[Term]:
    """Give each condition a hard term of its own, also one that is written as the log of 0 or 1."""
    value = term.value
    if (
        term.hard
        and value.op in ("and", "mul")
        and all(ranges.of(arg).binary for arg in value.args)
    ):
        yield from (each for arg in value.args for each in separated(term.to(arg), ranges))
    elif term.hard:
        yield from term.where(~(value.array > 0)) if value.known else [term]
    else:
        smooth = []
        for part in (parts := summands(value)):
            weight, rest = coefficient(part)
            if rest.op == "log" and ranges.of(rest.args[0]).binary and (weight.array >= 0).all():
                for hard in replace(term, value=rest.args[0], kind="support").where(
                    weight.array > 0
                ):
                    yield from separated(hard, ranges)
            else:
                smooth.append(part)
        if (value := value if len(smooth) == len(parts) else total(smooth)) != ZERO:
            yield term.to(value)


def simplify_once(graph: Graph, unroll: int = 0) -> tuple[Graph, Ranges]:
    memory = graph.memory
    wanted = [term for term in graph.terms if term.kind != "geometry"]
    steps = protect_ties(steps_for(graph.steps, read_by(memory.size, wanted)), wanted, memory.size)
    steps, inliner = simplify_steps(memory, steps, graph.unknowns, unroll)
    terms = [each for term in inliner.all(wanted) for each in separated(term, inliner.ranges)]
    return with_terms(graph, terms, steps), inliner.ranges


def with_terms(graph: Graph, terms: Iterable[Term], steps: Iterable[Step] | None = None) -> Graph:
    """The graph with these terms, and only the steps that they need."""
    terms = tuple(terms)
    kept = steps_for(graph.steps if steps is None else steps, read_by(graph.memory.size, terms))
    return replace(graph, terms=terms, steps=tuple(kept))


def tighten_bounds(graph: Graph, ranges: Ranges) -> Graph | None:
    """Move what hard terms say of single unknowns into their bounds. None if that changes nothing.

    A discrete unknown that is left with one value becomes a constant.
    """
    memory, state, (low, high) = graph.memory, graph.state, graph.bounds()
    free, whole = graph.mask(), graph.mask()
    for unknown in graph.unknowns:
        free[unknown.table], whole[unknown.table] = unknown.geometry == "free", unknown.discrete
    before, absorbed = np.array([low[state], high[state]]), {}
    for term in (term for term in graph.terms if term.hard):
        for limit in (limit for limit in limits_in(term.value) if free[limit.leaf.array].any()):
            cells, sign = broadcast_rows(limit.leaf.array, len(term)), 1 if limit.is_lower else -1
            reach = ranges.of(limit.bound, by_row=True)
            bound = sign * broadcast_rows(reach.low if limit.is_lower else reach.high, len(term))
            rounded = np.floor(bound + 1e-9) + 1 if limit.strict else np.ceil(bound - 1e-9)
            bound = sign * np.where(
                whole[cells], rounded, np.where(np.abs(bound) < 1e-300, 0, bound)
            )
            keep = free[cells]
            (np.maximum if limit.is_lower else np.minimum).at(
                (low if limit.is_lower else high).values, cells[keep], bound[keep]
            )
            if limit.bound.known:
                absorbed[term] = cells
    # A contradiction stays in its terms, where the search for a start can name it.
    after = np.array([low[state], high[state]])
    conflict = free[state] & np.where(whole[state], after[0] > after[1], after[0] >= after[1])
    low[state], high[state] = after = np.where(conflict, before, after)
    free[state[conflict]] = False
    moved = not np.allclose(after, before, rtol=1e-9, atol=0)
    if not moved and not any(free[cells].any() for cells in absorbed.values()):
        return None
    single = free[state] & (after[0] == after[1])
    memory.fix(state[single], after[0, single])
    unknowns = [part for unknown in graph.unknowns for part in bounded(unknown, low, high)]
    terms = [
        part
        for term in graph.terms
        for part in (term.where(~free[absorbed[term]]) if term in absorbed else [term])
    ]
    return replace(graph, unknowns=tuple(unknowns), terms=tuple(terms))


def bounded(unknown: Unknown, low: ByCell, high: ByCell) -> list[Unknown]:
    table = unknown.table
    if unknown.geometry != "free":
        return [unknown]
    if (low[table] != low[table[:, :1]]).any() or (high[table] != high[table[:, :1]]).any():
        table = table.reshape(-1, 1)  # a vector whose elements differ becomes a plate of numbers
    fresh = replace(unknown, table=table, lower=low[table[:, 0]], upper=high[table[:, 0]])
    return fresh.where(fresh.lower != fresh.upper)


def simplify(graph: Graph, unroll: int = 0) -> Graph:
    graph, ranges = simplify_once(graph, unroll)
    for _ in range(MOST_ROUNDS):
        if (tighter := tighten_bounds(graph, ranges)) is None:
            break
        graph, ranges = simplify_once(tighter, unroll)
    return graph
