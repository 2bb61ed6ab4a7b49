"""Gibbs draws from full conditionals that have a closed form."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from bmodel.dsl.conjugacy.conditionals import (
    Conjugate,
    ConjugateArrays,
    NotConjugate,
    full_conditional,
    sum_by_site,
)
from bmodel.dsl.conjugacy.factorisation import System
from bmodel.dsl.conjugacy.gaussian import Quadratic, may_be_gaussian
from bmodel.dsl.conjugacy.statistics import Obstacle
from bmodel.dsl.ir.expr import Expr, apply, data, load
from bmodel.dsl.ir.flow import Flow, read_by
from bmodel.dsl.ir.graph import Graph, Unknown
from bmodel.dsl.ir.rows import Ints, Mask, dense_rank, label_rows, rows_by_label
from bmodel.dsl.ir.steps import Piece, Step
from bmodel.dsl.ir.traversal import colours
from bmodel.dsl.lowering.builder import Builder
from bmodel.dsl.lowering.formulas import operate
from bmodel.dsl.lowering.laws import Law, choose
from bmodel.dsl.reductions.declined import Declined
from bmodel.dsl.reductions.integration import solve_gaussian
from bmodel.dsl.reductions.normal_blocks import gaussian_block
from bmodel.runtime.codegen.compiler import kernel_of, program_for_outputs
from bmodel.runtime.mcmc.rules.claims import Claim, Move
from bmodel.runtime.mcmc.rules.lines import slice_moves
from bmodel.stdlib.distributions.continuous import NORMAL

_RULE = "closed form"
_MOST_COLOURS = 24  # each is a kernel of its own


def conjugate_numbers(graph: Graph, unknowns: Sequence[Unknown]) -> Iterator[Claim | Declined]:
    """The rule for plates of numbers, and for the elements of vectors that must keep an order."""
    ordered = _ordered_cells(graph)
    for unknown in unknowns:
        if unknown.discrete or unknown.geometry != "free":
            continue
        if not unknown.scalar and not ordered[unknown.cells].any():
            continue
        for found in full_conditional(graph, unknown.elements()):
            if isinstance(found, NotConjugate):
                yield Declined(found.unknown, _RULE, found.obstacle)
            elif isinstance(found, Conjugate):
                yield _claim_numbers(graph, found)


def conjugate_arrays(graph: Graph, unknowns: Sequence[Unknown]) -> Iterator[Claim | Declined]:
    """The rule for simplexes and positive definite matrices."""
    for unknown in unknowns:
        if unknown.geometry not in ("simplex", "definite"):
            continue
        for found in full_conditional(graph, unknown):
            if isinstance(found, NotConjugate):
                yield Declined(unknown, _RULE, found.obstacle)
            elif isinstance(found, ConjugateArrays):
                title = f"conjugate draw: {found.family.distribution.title}"
                yield Claim((unknown,), title, partial(_array_moves, graph, found), exact=True)


class _NormalBlock(NamedTuple):
    """Plates that are drawn together."""

    members: list[Unknown]
    quadratic: Quadratic
    system: System


def gaussian_plates(
    graph: Graph, unknowns: Sequence[Unknown], together: bool
) -> Iterator[Claim | Declined]:
    """The rule that draws each normal plate as one block.

    With `together`, plates that share a child join up.
    """
    blocks: list[_NormalBlock] = []
    for unknown in filter(may_be_gaussian, unknowns):
        if isinstance(alone := gaussian_block(graph, [unknown]), Obstacle):
            yield Declined(unknown, _RULE, alone)
        elif not (together and _join_a_block(graph, blocks, unknown)):
            blocks.append(_NormalBlock([unknown], *alone))
    for block in blocks:
        title = f"conjugate draw: {_title_of(block.system)}"
        yield Claim(tuple(block.members), title, partial(_normal_moves, graph, block), exact=True)


def _ordered_cells(graph: Graph) -> Mask:
    """The cells on which a constraint of order depends."""
    constraints = [term for term in graph.terms if term.hard and term.node.distribution.orders]
    if not constraints:
        return graph.mask()
    return Flow(graph.steps, graph.memory.size).above(read_by(graph.memory.size, constraints))


def _claim_numbers(graph: Graph, conjugate: Conjugate) -> Claim | Declined:
    unknown = conjugate.unknown
    if conjugate.has_random_bounds and conjugate.family.distribution is not NORMAL:
        return Declined(unknown, _RULE, Obstacle("other unknowns bound it"))
    colour = _colouring(conjugate)
    if colour.max() >= _MOST_COLOURS:
        return Declined(unknown, _RULE, Obstacle("too many of its elements interact"))
    title = conjugate.family.title
    if conjugate.truncated or conjugate.has_random_bounds:
        title = f"truncated {title}"
    moves = partial(_coloured_moves, graph, conjugate, colour)
    return Claim((unknown,), f"conjugate draw: {title}", moves, exact=True)


def _colouring(conjugate: Conjugate) -> Ints:
    """A colour for each site. Those of one colour are independent given the rest."""
    statistics = conjugate.statistics
    count = len(conjugate.sites)
    keys = [colours(count, *conjugate.conflicts())]
    if statistics.ranked:
        pairs = np.hstack(statistics.ranked)
        own_levels = statistics.levels[conjugate.sites]
        levels, level_count = dense_rank(np.concatenate([pairs.ravel(), own_levels]))
        colour_of_level = colours(level_count, *levels[: pairs.size].reshape(2, -1))
        keys.append(colour_of_level[levels[pairs.size :]])
    return label_rows(keys, count)


def _coloured_moves(graph: Graph, conjugate: Conjugate, colour: Ints) -> list[Move]:
    parts = (conjugate.part(rows) for rows in rows_by_label(colour))
    return [move for part in parts for move in _number_moves(graph, part)]


def _number_moves(graph: Graph, conjugate: Conjugate) -> list[Move]:
    """The moves for numbers that are independent given the rest."""
    unknown = conjugate.unknown
    builder = Builder(graph.memory, steps=list(conjugate.statistics.steps))
    law = conjugate.law(builder)
    if not conjugate.truncated and not conjugate.has_random_bounds:
        drawn = conjugate.family.draw(law)
    elif law.distribution is NORMAL:
        drawn = _truncated_normal_draw(builder, conjugate, law)
    else:
        return _draw_or_slice_moves(graph, builder, conjugate, law)
    return [_storing_move(graph, builder.steps, [Piece(unknown.first, drawn)])]


def _truncated_normal_draw(builder: Builder, conjugate: Conjugate, law: Law) -> Expr:
    statistics = conjugate.statistics
    unknown = conjugate.unknown
    random_low = sum_by_site(builder, statistics.lower, conjugate.sites, statistics.count, "max")
    random_high = sum_by_site(builder, statistics.upper, conjugate.sites, statistics.count, "min")
    low = apply("max", data(unknown.lower), random_low)
    high = apply("min", data(unknown.upper), random_high)
    by_site = law.builder
    mean = by_site.reduce("add", law.arguments["mean"])
    tau = by_site.reduce("add", law.arguments["tau"])
    scores = ((bound - mean) * tau**0.5 for bound in (low, high))
    z = by_site.reduce("add", operate(by_site, "random_normal_between", *scores))
    x = mean + z * tau**-0.5
    # Rounding may land it on a bound.
    return choose(apply("lt", low, x) * apply("lt", x, high), x, load(unknown.first))


def _draw_or_slice_moves(
    graph: Graph, builder: Builder, conjugate: Conjugate, law: Law
) -> list[Move]:
    """Take the unbounded draw if it lands inside the bounds, and a slice step if not.

    Whether it does is independent of the current value, so this is a mixture of two valid updates.
    """
    unknown = conjugate.unknown
    x = conjugate.family.draw(law)
    inside = apply("lt", data(unknown.lower), x) * apply("lt", x, data(unknown.upper))
    for value in law.arguments.values():
        inside *= apply("lt", 0, builder.reduce("add", value))
    done = graph.memory.allocate(len(unknown))
    outputs = [Piece(done, inside), Piece(unknown.first, choose(inside, x, load(unknown.first)))]
    draw = _storing_move(graph, builder.steps, outputs)
    return [draw, *slice_moves(graph, unknown, int(done[0]))]


def _array_moves(graph: Graph, conjugate: ConjugateArrays) -> list[Move]:
    law = conjugate.law(Builder(graph.memory, steps=list(conjugate.statistics.steps)))
    _, drawn = law.builder.expand(law.draw())
    return [_storing_move(graph, law.builder.steps, [Piece(conjugate.unknown.cells, drawn)])]


def _join_a_block(graph: Graph, blocks: list[_NormalBlock], unknown: Unknown) -> bool:
    """Add the plate to the first block that shares a child and stays normal. Say if one did."""
    for place, block in enumerate(blocks):
        if _share_a_child(graph, block.members, unknown):
            members = [*block.members, unknown]
            if not isinstance(joint := gaussian_block(graph, members), Obstacle):
                blocks[place] = _NormalBlock(members, *joint)
                return True
    return False


def _share_a_child(graph: Graph, first: Sequence[Unknown], second: Unknown) -> bool:
    """Whether both enter a term that is neither's prior."""
    flow = Flow(graph.steps, graph.memory.size)
    below_first = flow.below(graph.mask(*(each.cells for each in first)))
    below_second = flow.below(graph.mask(second.cells))
    own = {each.node for each in (*first, second)}
    return any(
        (term.reads(below_first) & term.reads(below_second)).any()
        for term in graph.terms
        if term.node not in own
    )


def _title_of(system: System) -> str:
    size = max(block.shape[1] for block in system.blocks) if system.blocks else system.size
    if size == 1:
        return "normal"
    return f"multivariate normal, in {'blocks' if size < system.size else 'one block'} of {size}"


def _normal_moves(graph: Graph, block: _NormalBlock) -> list[Move]:
    steps, draw, _ = solve_gaussian(graph, block.quadratic, block.system, random=True)
    return [_storing_move(graph, steps, draw.pieces)]


def _storing_move(graph: Graph, steps: Sequence[Step], outputs: Sequence[Piece]) -> Move:
    """Compile the move that runs the steps and stores the outputs."""
    kernel = kernel_of(graph, program_for_outputs(graph.memory, steps, outputs, graph.unknowns))
    return Move(kernel, kernel.cost)
