"""Gibbs draws from full conditionals that have a closed form."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from bmodel.dsl.conjugacy.factorisation import System
from bmodel.dsl.conjugacy.families import (
    Conjugate,
    dirichlet_conditional,
    scalar_conditionals,
    sum_by_site,
    wishart_conditional,
)
from bmodel.dsl.conjugacy.gaussian import Quadratic, may_be_gaussian
from bmodel.dsl.conjugacy.statistics import Obstacle
from bmodel.dsl.ir.expr import Expr, apply, data, load
from bmodel.dsl.ir.flow import Flow
from bmodel.dsl.ir.graph import Graph, Unknown
from bmodel.dsl.ir.rows import Ints, dense_rank, label_rows, rows_by_label
from bmodel.dsl.ir.steps import Piece, Step
from bmodel.dsl.ir.traversal import colours
from bmodel.dsl.lowering.builder import Builder
from bmodel.dsl.lowering.formulas import operate
from bmodel.dsl.lowering.laws import Law, choose
from bmodel.dsl.reductions.declined import Declined
from bmodel.dsl.reductions.integration import gaussian_solution
from bmodel.dsl.reductions.normal_blocks import gaussian_block
from bmodel.runtime.codegen.compiler import kernel_of, program_for_outputs
from bmodel.runtime.mcmc.rules.claims import Claim, Move
from bmodel.runtime.mcmc.rules.lines import slice_moves
from bmodel.stdlib.distributions.continuous import NORMAL

MOST_COLOURS = 24


def stored(graph: Graph, steps: Sequence[Step], outputs: Sequence[Piece]) -> list[Move]:
    kernel = kernel_of(graph, program_for_outputs(graph.memory, steps, outputs, graph.unknowns))
    return [Move(kernel, kernel.cost)]


def colouring(conjugate: Conjugate) -> Ints:
    """Sites of one colour are independent given the rest, and are drawn together."""
    found, count = conjugate.statistics, len(conjugate.sites)
    keys = [colours(count, *conjugate.conflicts())]
    if found.ranked:
        pairs = np.hstack(found.ranked)
        codes, size = dense_rank(np.concatenate([pairs.ravel(), found.levels[conjugate.sites]]))
        keys.append(colours(size, *codes[: pairs.size].reshape(2, -1))[codes[pairs.size :]])
    return label_rows(keys, count)


def normal_between(builder: Builder, conjugate: Conjugate, law: Law) -> Expr:
    found, unknown = conjugate.statistics, conjugate.unknown
    low = apply(
        "max",
        data(unknown.lower),
        sum_by_site(builder, found.lower, conjugate.sites, found.count, "max"),
    )
    high = apply(
        "min",
        data(unknown.upper),
        sum_by_site(builder, found.upper, conjugate.sites, found.count, "min"),
    )
    mean, tau = (law.builder.reduce("add", law.arguments[name]) for name in ("mean", "tau"))
    z = law.builder.reduce(
        "add",
        operate(
            law.builder, "random_normal_between", (low - mean) * tau**0.5, (high - mean) * tau**0.5
        ),
    )
    x = mean + z * tau**-0.5
    # Rounding may land it on a bound.
    return choose(apply("lt", low, x) * apply("lt", x, high), x, load(unknown.first))


def scalar_moves(graph: Graph, conjugate: Conjugate) -> list[Move]:
    builder, unknown = (
        Builder(graph.memory, steps=list(conjugate.statistics.steps)),
        conjugate.unknown,
    )
    law = conjugate.law(builder)
    if not conjugate.truncated and not conjugate.has_random_bounds:
        drawn = conjugate.family.draw(law)
    elif law.distribution is NORMAL:
        drawn = normal_between(builder, conjugate, law)
    else:
        # Whether the unbounded draw lands inside does not depend on the current value. So taking it
        # if it does, and a slice step if not, is a mixture of two valid updates.
        x = conjugate.family.draw(law)
        inside = apply("lt", data(unknown.lower), x) * apply("lt", x, data(unknown.upper))
        for value in law.arguments.values():
            inside *= apply("lt", 0, builder.reduce("add", value))
        done = graph.memory.allocate(len(unknown))
        outputs = [
            Piece(done, inside),
            Piece(unknown.first, choose(inside, x, load(unknown.first))),
        ]
        return [*stored(graph, builder.steps, outputs), *slice_moves(graph, unknown, int(done[0]))]
    return stored(graph, builder.steps, [Piece(unknown.first, drawn)])


def coloured_moves(graph: Graph, conjugate: Conjugate, colour: Ints) -> list[Move]:
    return [
        move for rows in rows_by_label(colour) for move in scalar_moves(graph, conjugate.part(rows))
    ]


def conjugate_numbers(graph: Graph, unknowns: Sequence[Unknown]) -> Iterator[Claim | Declined]:
    for unknown in (each for each in unknowns if not each.discrete and each.geometry == "free"):
        if not unknown.scalar and not any(
            node.distribution.name == "drank" for node in graph.nodes
        ):
            continue
        for found in scalar_conditionals(graph, unknown.elements()):
            if not isinstance(found, Conjugate):
                yield Declined(found[0], "closed form", found[1])
            elif found.has_random_bounds and found.family.distribution is not NORMAL:
                yield Declined(found.unknown, "closed form", Obstacle("other unknowns bound it"))
            elif (colour := colouring(found)).max() >= MOST_COLOURS:
                yield Declined(
                    found.unknown, "closed form", Obstacle("too many of its elements interact")
                )
            else:
                title = found.family.title
                if found.truncated or found.has_random_bounds:
                    title = f"truncated {title}"
                yield Claim(
                    (found.unknown,),
                    f"conjugate draw: {title}",
                    partial(coloured_moves, graph, found, colour),
                    exact=True,
                )


def array_moves(graph: Graph, unknown: Unknown, law: Law, steps: list[Step]) -> list[Move]:
    drawn = law.builder.expand(law.draw())[1]
    return stored(graph, [*steps, *law.builder.steps], [Piece(unknown.cells, drawn)])


def conjugate_arrays(graph: Graph, unknowns: Sequence[Unknown]) -> Iterator[Claim | Declined]:
    analyses = {"simplex": dirichlet_conditional, "definite": wishart_conditional}
    for unknown in (each for each in unknowns if each.geometry in analyses):
        found = analyses[unknown.geometry](graph, unknown, Builder(graph.memory))
        if isinstance(found, Obstacle):
            yield Declined(unknown, "closed form", found)
        else:
            title = f"conjugate draw: {found[0].distribution.title}"
            yield Claim(
                (unknown,),
                title,
                partial(array_moves, graph, unknown, found[0], found[1].steps),
                exact=True,
            )


def gaussian_moves(graph: Graph, quadratic: Quadratic, system: System) -> list[Move]:
    steps, draw, _ = gaussian_solution(graph, quadratic, system, random=True)
    return stored(graph, steps, draw.pieces)


def share_a_child(graph: Graph, first: Sequence[Unknown], second: Unknown) -> bool:
    """Whether both enter a term that is neither's prior."""
    flow = Flow(graph.steps, graph.memory.size)
    below = (
        flow.below(graph.mask(*(each.cells for each in first))),
        flow.below(graph.mask(second.cells)),
    )
    own = {each.node for each in (*first, second)}
    return any(
        (term.reads(below[0]) & term.reads(below[1])).any()
        for term in graph.terms
        if term.node not in own
    )


def gaussian_plates(
    graph: Graph, unknowns: Sequence[Unknown], together: bool
) -> Iterator[Claim | Declined]:
    """Draw each normal plate as one block. With `together`, plates that share a child join up."""
    blocks: list[tuple[list[Unknown], Quadratic, System]] = []
    for unknown in filter(may_be_gaussian, unknowns):
        if isinstance(alone := gaussian_block(graph, [unknown]), Obstacle):
            yield Declined(unknown, "closed form", alone)
            continue
        for place, (members, _, _) in enumerate(blocks if together else ()):
            if share_a_child(graph, members, unknown):
                if not isinstance(joint := gaussian_block(graph, [*members, unknown]), Obstacle):
                    blocks[place] = ([*members, unknown], *joint)
                    break
        else:
            blocks.append(([unknown], *alone))
    for members, quadratic, system in blocks:
        size = max(block.shape[1] for block in system.blocks) if system.blocks else system.size
        title = (
            "normal"
            if size == 1
            else (
                "multivariate normal, "
                f"in {'blocks of' if size < system.size else 'one block of'} {size}"
            )
        )
        yield Claim(
            tuple(members),
            f"conjugate draw: {title}",
            partial(gaussian_moves, graph, quadratic, system),
            exact=True,
        )
