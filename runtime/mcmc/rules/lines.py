"""Updates that need only the log full conditional: slice sampling, enumeration and Metropolis."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from math import isqrt

import numpy as np

from bmodel.dsl.ir.flow import Flow, steps_for
from bmodel.dsl.ir.graph import Graph, Unknown
from bmodel.dsl.ir.rows import Floats, Ints, distinct, ints
from bmodel.dsl.reductions.declined import Declined
from bmodel.dsl.reductions.transforms import unconstrain
from bmodel.dsl.simplify.normal_form import simplify_once
from bmodel.runtime.codegen.compiler import kernel_of, program_for_cells
from bmodel.runtime.codegen.program import forward
from bmodel.runtime.codegen.sites import site_kernels
from bmodel.runtime.mcmc.rules.claims import Claim, Move
from bmodel.runtime.mcmc.samplers import enumeration, metropolis, slicing
from bmodel.stdlib.native.compiled import task

MOST_ENUMERATED = 32
MOST_CATEGORIES = 10_000
PER_EVALUATION = 45


@dataclass(frozen=True)
class LineSet:
    """Entry e moves cells[e] with slopes[e] on the line lines[e]. Entries are sorted by line."""

    lines: Ints
    cells: Ints
    slopes: Floats
    kinds: Ints
    sites: Ints
    anchors: Floats | None = None
    visits: int = 0


def line_moves(graph: Graph, lines: LineSet, done: int | None = None) -> list[Move]:
    memory, count = graph.memory, len(lines.kinds)
    lower, upper = graph.bounds()
    shares = np.ones(memory.size)
    for matrix in (each for each in graph.unknowns if each.geometry == "definite"):
        shares[matrix.table] = (1 + np.eye(isqrt(matrix.table.shape[1])).ravel()) / 2
    sites, cells = np.divmod(
        distinct(lines.sites[lines.lines] * memory.size + lines.cells), memory.size
    )
    kernels = site_kernels(graph, sites, cells)
    job = task(
        slicing.slice_lines,
        slicing.Lines,
        refresh=kernels.refresher,
        conditional=kernels.conditional,
        cost=int(kernels.conditional.cost + PER_EVALUATION + 8 * len(lines.cells) / count),
        line_count=count,
        visits=lines.visits,
        sites=lines.sites,
        kinds=lines.kinds,
        starts=np.searchsorted(lines.lines, np.arange(count + 1)),
        cells=lines.cells,
        slopes=lines.slopes,
        lower=lower[lines.cells],
        upper=upper[lines.cells],
        anchors=np.zeros(len(lines.cells)) if lines.anchors is None else lines.anchors,
        shares=shares[lines.cells],
        origins=memory.reserve(len(lines.cells)),
        widths=memory.preset(np.full(count, 2.0)),
        done=memory.preset(np.zeros(count)) if done is None else done,
    )
    return [Move(job, kernels.refresher.cost * (done is None))]


def slice_moves(graph: Graph, unknown: Unknown, done: int | None = None) -> list[Move]:
    """Each element on its own, on the scale that its bounds suggest."""
    unknown = unknown.elements()
    has_low, has_high, each = (
        np.isfinite(unknown.lower),
        np.isfinite(unknown.upper),
        np.arange(len(unknown)),
    )
    kinds = np.choose(
        ints(has_low) + has_high, [slicing.STRAIGHT, slicing.SCALED, slicing.SQUEEZED]
    )
    kinds = np.full(len(each), slicing.WHOLE) if unknown.discrete else kinds
    anchors = np.where(has_low, unknown.lower, unknown.upper)
    return line_moves(
        graph, LineSet(each, unknown.first, np.ones(len(each)), kinds, each, anchors), done
    )


def slices(graph: Graph, unknowns: Sequence[Unknown]) -> Iterator[Claim | Declined]:
    for unknown in (each for each in unknowns if each.geometry == "free"):
        yield Claim((unknown,), "slice sampling", partial(slice_moves, graph, unknown))


def enumeration_moves(graph: Graph, unknown: Unknown) -> list[Move]:
    kernels, sizes = (
        site_kernels(graph, np.arange(len(unknown)), unknown.first),
        ints(unknown.upper - unknown.lower + 1),
    )
    job = task(
        enumeration.enumerate_sites,
        enumeration.Finite,
        refresh=kernels.refresher,
        conditional=kernels.conditional,
        stateful=kernels.stateful,
        site_count=len(unknown),
        cells=unknown.first,
        lower=unknown.lower,
        sizes=sizes,
        weights=graph.memory.reserve(sizes.max()),
    )
    return [
        Move(
            job, kernels.refresher.cost + sizes.sum() * (kernels.conditional.cost + PER_EVALUATION)
        )
    ]


def enumerations(
    graph: Graph, unknowns: Sequence[Unknown], most: int = MOST_ENUMERATED
) -> Iterator[Claim | Declined]:
    """Counts with many values are left to the slice sampler. Categories have no order to follow."""
    for unknown in (each.elements() for each in unknowns if each.discrete):
        limit = MOST_CATEGORIES if unknown.node.distribution.support.lower == 1 else most
        for part in unknown.where(unknown.upper - unknown.lower < limit):
            yield Claim(
                (part,),
                "enumeration of its values",
                partial(enumeration_moves, graph, part),
                exact=True,
            )


def metropolis_moves(graph: Graph, unknowns: Sequence[Unknown], as_one: bool) -> list[Move]:
    """A block for each row of one plate, or one block for all."""
    memory, moved = graph.memory, unconstrain(graph, unknowns)
    if not len(moved.position):
        return [
            Move(
                kernel := kernel_of(
                    graph,
                    program_for_cells(
                        memory, moved.graph.steps, graph.mask(*(u.cells for u in unknowns)), ()
                    ),
                ),
                kernel.cost,
            )
        ]
    table = moved.position[None, :] if as_one else moved.plates[0].table
    (count, size), inner = table.shape, simplify_once(moved.graph)[0]
    kernels = site_kernels(inner, np.repeat(np.arange(count), size), table.ravel())
    entering = forward(Flow(steps_for(moved.entry, graph.mask(moved.position)), memory.size))
    enter = kernel_of(inner, [*entering, *kernels.refresh])
    leave = kernel_of(
        inner,
        program_for_cells(
            memory, moved.graph.steps, graph.mask(*(u.cells for u in unknowns)), inner.unknowns
        ),
    )
    repeats = min(2 * size, 20)
    job = task(
        metropolis.metropolis_blocks,
        metropolis.Blocks,
        enter=enter,
        leave=leave,
        conditional=kernels.conditional,
        site_count=count,
        size=size,
        repeats=repeats,
        cells=table,
        factors=memory.preset(np.tile(np.eye(size) * 0.3, (count, 1))),
        before=memory.reserve(size),
        move=memory.reserve(size),
    )
    return [
        Move(
            job,
            enter.cost
            + leave.cost
            + count * (repeats + 2) * (kernels.conditional.cost + 40 * size + size**2),
        )
    ]


def metropolis_plates(
    graph: Graph, unknowns: Sequence[Unknown], widest: float = 12
) -> Iterator[Claim | Declined]:
    """A long free vector is better served element by element."""
    for unknown in (each for each in unknowns if not each.discrete and not each.scalar):
        if unknown.geometry != "free" or unknown.table.shape[1] <= widest:
            yield Claim(
                (unknown,),
                "adaptive Metropolis, a block for each",
                partial(metropolis_moves, graph, [unknown], False),
            )


def metropolis_block(graph: Graph, unknowns: Sequence[Unknown]) -> Iterator[Claim | Declined]:
    if members := tuple(each for each in unknowns if not each.discrete):
        yield Claim(
            members,
            "adaptive Metropolis, as one block",
            partial(metropolis_moves, graph, members, True),
        )
