"""The update of a number whose likelihood is constant between known jumps."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from bmodel.dsl.conjugacy.staircases import Jumps, known_jumps, staircase_cells
from bmodel.dsl.ir.expr import Expr, apply, data, load, substitute
from bmodel.dsl.ir.graph import Graph, Term, Unknown
from bmodel.dsl.ir.rows import Floats, Ints, broadcast_rows, concat_indices, equal_pairs
from bmodel.dsl.ir.steps import Piece
from bmodel.dsl.reductions.declined import Declined
from bmodel.runtime.codegen.compiler import kernel_of, terms_moved_by
from bmodel.runtime.codegen.kernels import Kernel
from bmodel.runtime.codegen.program import Loop, Sink, loop_of
from bmodel.runtime.codegen.sites import site_kernels
from bmodel.runtime.mcmc.rules.claims import Claim, Move
from bmodel.runtime.mcmc.rules.lines import slice_moves
from bmodel.runtime.mcmc.samplers import staircase
from bmodel.stdlib.native.compiled import task

FEWEST_JUMPS = 3  # for each number, on average. Slice sampling copes with fewer
# Beyond the outermost jumps, knots lie at these multiples of the distance between those.
OUTER_KNOTS = 2.0 ** np.arange(-6, 11)
# Jumps that are this close, for their size, differ by rounding. The sliver between them is no part
# of the model, though its likelihood may be high enough to make up for its width.
SAME_PLACE = 1e-11
LEAST_LOG_DENSITY = -1e6  # stands in for that of an impossible row, so that rises stay finite
PER_KNOT = 30  # instructions


def staircases(graph: Graph, unknowns: Sequence[Unknown]) -> Iterator[Claim | Declined]:
    """The rule for change points and the thresholds of choices.

    Slice sampling follows each proposal, for the moves within a wide stair and past the last knot.
    """
    flat = staircase_cells(graph)
    for whole in (each for each in unknowns if each.scalar and each.geometry == "free"):
        for unknown in whole.where(flat[whole.first]):
            terms = [term for term in terms_moved_by(graph, unknown.first) if not term.hard]
            jumps = known_jumps(graph, unknown, terms)
            if sum(len(each.term) for each in jumps) >= FEWEST_JUMPS * len(unknown):
                priors = [term for term in terms if term.node is unknown.node]
                moves = partial(_staircase_moves, graph, unknown, jumps, priors)
                yield Claim((unknown,), "enumeration of the stairs of its likelihood", moves)


class _Knots:
    """The knots of all the sites, one site after another and each in rising order."""

    def __init__(self, unknown: Unknown, jumps: Sequence[Jumps]) -> None:
        cells = concat_indices(broadcast_rows(each.leaf.array, len(each.term)) for each in jumps)
        _, sites = equal_pairs(cells, unknown.first)
        places = np.concatenate([each.places for each in jumps])
        outer_sites, outer_places = _outer_knots(unknown, sites, places)
        sites = np.append(sites, outer_sites)
        places = np.append(places, outer_places)
        order = np.lexsort((places, sites))
        is_apart = np.diff(places[order]) > SAME_PLACE * np.abs(places[order][1:])
        is_new = np.append(True, is_apart | (np.diff(sites[order]) > 0))
        self.sites = sites[order][is_new]
        self.places: Floats = places[order][is_new]
        numbers = np.empty_like(order)
        numbers[order] = np.cumsum(is_new) - 1
        self.of_jumps = np.split(numbers, np.cumsum([len(each.term) for each in jumps]))[:-1]

    @property
    def middles(self) -> Floats:
        """Of the stair that each knot begins. That of a site's last knot means nothing."""
        return (self.places + np.roll(self.places, -1)) / 2


def _outer_knots(unknown: Unknown, sites: Ints, places: Floats) -> tuple[Ints, Floats]:
    """Knots on both sides of each site's jumps, as far as its bounds, to follow the prior there."""
    least = np.full(len(unknown), np.inf)
    most = np.full(len(unknown), -np.inf)
    np.minimum.at(least, sites, places)
    np.maximum.at(most, sites, places)
    least = np.where(least < np.inf, least, places.min())
    most = np.where(most > -np.inf, most, places.max())
    offsets = np.where(most > least, most - least, 1)[:, None] * OUTER_KNOTS
    knots = np.hstack([least[:, None] - offsets, most[:, None] + offsets])
    inside = np.clip(knots, unknown.lower[:, None], unknown.upper[:, None])
    return np.repeat(np.arange(len(unknown)), knots.shape[1]), inside.ravel()


def _log_density_at(term: Term, leaf: Expr, x: Floats) -> Expr:
    return apply(
        "max", apply("defined", substitute(term.value, {leaf: data(x)})), LEAST_LOG_DENSITY
    )


def _survey(
    graph: Graph,
    unknown: Unknown,
    knots: _Knots,
    jumps: Sequence[Jumps],
    priors: Sequence[Term],
    cells: tuple[Ints, Ints],
) -> Kernel:
    """The kernel that fills the cells of one site's heights and rises."""
    heights, rises = cells
    program = [Loop(len(heights), tuple(Sink(load(each), data(0)) for each in cells), knots.sites)]
    for prior in priors:
        at, rows = equal_pairs(unknown.first[knots.sites], prior.cells)
        if len(at):
            term = prior.take(rows)
            height = _log_density_at(term, load(term.cells), knots.middles[at])
            program.append(loop_of(Piece(heights[at], height), "add", knots.sites[at]))
    for each, at in zip(jumps, knots.of_jumps, strict=True):
        after = _log_density_at(each.term, each.leaf, each.places)
        before = _log_density_at(each.term, each.leaf, np.nextafter(each.places, -np.inf))
        program.append(loop_of(Piece(rises[at], after - before), "add", knots.sites[at]))
    return kernel_of(graph, program, len(unknown))


def _staircase_moves(
    graph: Graph, unknown: Unknown, jumps: Sequence[Jumps], priors: Sequence[Term]
) -> list[Move]:
    knots = _Knots(unknown, jumps)
    heights, rises, weights = (graph.memory.allocate(len(knots.sites)) for _ in range(3))
    kernels = site_kernels(graph, np.arange(len(unknown)), unknown.first)
    survey = _survey(graph, unknown, knots, jumps, priors, (heights, rises))
    job = task(
        staircase.climb_staircases,
        staircase.Staircases,
        refresh=kernels.refresher,
        conditional=kernels.conditional,
        stateful=kernels.stateful,
        survey=survey,
        site_count=len(unknown),
        cells=unknown.first,
        starts=np.searchsorted(knots.sites, np.arange(len(unknown) + 1)),
        knots=knots.places,
        heights=heights[0],
        rises=rises[0],
        weights=weights[0],
    )
    visit = survey.cost + (2 + kernels.stateful) * kernels.conditional.cost
    cost = kernels.refresher.cost + len(unknown) * visit + PER_KNOT * len(knots.sites)
    return [Move(job, cost), *slice_moves(graph, unknown)]
