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
from bmodel.runtime.codegen.kernels import Kernel
from bmodel.runtime.codegen.program import forward
from bmodel.runtime.codegen.sites import site_kernels
from bmodel.runtime.mcmc.rules.claims import Claim, Move
from bmodel.runtime.mcmc.samplers import enumeration, metropolis, slicing
from bmodel.stdlib.native.compiled import task

MOST_ENUMERATED = 32  # values of a count
MOST_CATEGORIES = 10_000
FIRST_SLICE_WIDTH = 2.0
FIRST_PROPOSAL_SCALE = 0.3
PROPOSALS_PER_COORDINATE = 2  # of a Metropolis block, in each sweep
MOST_PROPOSALS = 20
WIDEST_BLOCK = 12  # a longer free vector is better served element by element
# Rough costs, in instructions, beside those of a conditional.
PER_EVALUATION = 45
PER_LINE_ENTRY = 8
PER_PROPOSED_COORDINATE = 40


@dataclass(frozen=True)
class LineSet:
    """Lines to slice along, as `samplers/slicing.py` defines them. Entries are sorted by line."""

    lines: Ints  # of each entry
    cells: Ints  # of each entry
    slopes: Floats  # of each entry
    kinds: Ints  # of each line
    sites: Ints  # of each line
    anchors: Floats | None = None  # of each entry; by default 0
    visits: int = 0  # lines that a sweep chooses at random, or 0 for each in turn

    @classmethod
    def along_cells(cls, cells: Ints, kinds: Ints, anchors: Floats | None = None) -> "LineSet":
        """A line for each cell, which is a site of its own."""
        each = np.arange(len(cells))
        return cls(each, cells, np.ones(len(cells)), kinds, each, anchors)


def line_moves(graph: Graph, lines: LineSet, done: int | None = None) -> list[Move]:
    """The slice update along these lines. `done` is the first of the cells that skip them."""
    memory = graph.memory
    count = len(lines.kinds)
    lower, upper = graph.bounds()
    shares = np.ones(memory.size)
    for matrix in (each for each in graph.unknowns if each.geometry == "definite"):
        shares[matrix.table] = (1 + np.eye(isqrt(matrix.table.shape[1])).ravel()) / 2
    pairs = distinct(lines.sites[lines.lines] * memory.size + lines.cells)
    sites, cells = np.divmod(pairs, memory.size)
    kernels = site_kernels(graph, sites, cells)
    job = task(
        slicing.slice_lines,
        slicing.Lines,
        refresh=kernels.refresher,
        conditional=kernels.conditional,
        cost=int(
            kernels.conditional.cost + PER_EVALUATION + PER_LINE_ENTRY * len(lines.cells) / count
        ),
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
        widths=memory.preset(np.full(count, FIRST_SLICE_WIDTH)),
        done=memory.preset(np.zeros(count)) if done is None else done,
    )
    return [Move(job, kernels.refresher.cost if done is None else 0)]


def slice_moves(graph: Graph, unknown: Unknown, done: int | None = None) -> list[Move]:
    """The slice update of each element on its own, on the scale that its bounds suggest."""
    unknown = unknown.elements()
    has_lower = np.isfinite(unknown.lower)
    has_upper = np.isfinite(unknown.upper)
    kinds = np.full(len(unknown), slicing.WHOLE if unknown.discrete else slicing.STRAIGHT)
    if not unknown.discrete:
        kinds[has_lower | has_upper] = slicing.SCALED
        kinds[has_lower & has_upper] = slicing.SQUEEZED
    anchors = np.where(has_lower, unknown.lower, unknown.upper)
    return line_moves(graph, LineSet.along_cells(unknown.first, kinds, anchors), done)


def slices(graph: Graph, unknowns: Sequence[Unknown]) -> Iterator[Claim | Declined]:
    """The rule that takes any free numbers, for slice sampling."""
    for unknown in (each for each in unknowns if each.geometry == "free"):
        yield Claim((unknown,), "slice sampling", partial(slice_moves, graph, unknown))


def _enumeration_moves(graph: Graph, unknown: Unknown) -> list[Move]:
    kernels = site_kernels(graph, np.arange(len(unknown)), unknown.first)
    sizes = ints(unknown.upper - unknown.lower + 1)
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
    evaluating = sizes.sum() * (kernels.conditional.cost + PER_EVALUATION)
    return [Move(job, kernels.refresher.cost + evaluating)]


def enumerations(
    graph: Graph, unknowns: Sequence[Unknown], most: int = MOST_ENUMERATED
) -> Iterator[Claim | Declined]:
    """The rule that enumerates categories, and counts with fewer than `most` values.

    Longer counts are left to the slice sampler. Categories have no order for it to follow.
    """
    for unknown in (each.elements() for each in unknowns if each.discrete):
        limit = MOST_CATEGORIES if unknown.node.distribution.support.lower == 1 else most
        for part in unknown.where(unknown.upper - unknown.lower < limit):
            yield Claim(
                (part,),
                "enumeration of its values",
                partial(_enumeration_moves, graph, part),
                exact=True,
            )


def _metropolis_moves(graph: Graph, unknowns: Sequence[Unknown], as_one: bool) -> list[Move]:
    """The Metropolis update with a block for each row of one plate, or with one block for all."""
    memory = graph.memory
    moved = unconstrain(graph, unknowns)

    def to_unknowns(owner: Graph, finite: Sequence[Unknown]) -> Kernel:
        wanted = graph.mask(*(each.cells for each in unknowns))
        return kernel_of(owner, program_for_cells(memory, moved.graph.steps, wanted, finite))

    if not len(moved.position):  # their constraints leave them one value
        leave = to_unknowns(graph, ())
        return [Move(leave, leave.cost)]
    table = moved.position[None, :] if as_one else moved.plates[0].table
    count, size = table.shape
    inner = simplify_once(moved.graph)[0]
    kernels = site_kernels(inner, np.repeat(np.arange(count), size), table.ravel())
    entering = forward(Flow(steps_for(moved.entry, graph.mask(moved.position)), memory.size))
    enter = kernel_of(inner, [*entering, *kernels.refresh])
    leave = to_unknowns(inner, inner.unknowns)
    repeats = min(PROPOSALS_PER_COORDINATE * size, MOST_PROPOSALS)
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
        factors=memory.preset(np.tile(np.eye(size) * FIRST_PROPOSAL_SCALE, (count, 1))),
        before=memory.reserve(size),
        move=memory.reserve(size),
    )
    proposal_cost = kernels.conditional.cost + PER_PROPOSED_COORDINATE * size + size**2
    return [Move(job, enter.cost + leave.cost + count * (repeats + 2) * proposal_cost)]


def metropolis_plates(
    graph: Graph, unknowns: Sequence[Unknown], widest: float = WIDEST_BLOCK
) -> Iterator[Claim | Declined]:
    """The rule that gives each constrained array or short vector a Metropolis block."""
    for unknown in (each for each in unknowns if not each.discrete and not each.scalar):
        if unknown.geometry != "free" or unknown.table.shape[1] <= widest:
            yield Claim(
                (unknown,),
                "adaptive Metropolis, a block for each",
                partial(_metropolis_moves, graph, [unknown], False),
            )


def metropolis_block(graph: Graph, unknowns: Sequence[Unknown]) -> Iterator[Claim | Declined]:
    """The rule that puts all continuous unknowns in one Metropolis block."""
    if members := tuple(each for each in unknowns if not each.discrete):
        yield Claim(
            members,
            "adaptive Metropolis, as one block",
            partial(_metropolis_moves, graph, members, True),
        )
