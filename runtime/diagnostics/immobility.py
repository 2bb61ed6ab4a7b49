"""Unknowns that a chain should have moved and never did. To R-hat a constant looks converged.

A cell is called still if it has the same value in all the draws of a chain, or of each mode.
"""

from collections.abc import Iterator
from itertools import chain, islice

import numpy as np

from bmodel.dsl.conjugacy.equations import equations_of
from bmodel.dsl.ir.flow import Flow, read_by
from bmodel.dsl.ir.graph import Graph
from bmodel.dsl.ir.rows import Floats, Ints, Mask, ints
from bmodel.runtime.diagnostics.sampler_report import SamplerReport
from bmodel.runtime.posterior.posterior import Posterior

FEWEST_STATES = 30  # in each chain, for standing still to mean anything
MOST_SYSTEMS = 10  # of equations, that are solved anew
SOLUTIONS = 8  # of each system
JOINT_MOVES = 150
JOINT_MOVE_SIZES = (2, 2, 3)  # how many cells one moves, each as likely as the others
JOINT_MOVE_STEPS = (-1, 1, -1, 1, -2, 2)  # and how far it moves each
MOST_OPERATIONS = 30_000  # of NumPy, in one search
# A state is missed if, at its odds against a draw, it was due this many times and never came.
DUE_VISITS = 50
DUE_HOPS = 10  # in place of that, where hops join some states and may leave out many
MOST_SETTINGS = 16  # of the still cells, from each of which there is a search

_Move = tuple[Ints, Floats]  # cells, and their new values


def unmoved_by_trajectories(posterior: Posterior) -> list[str]:
    """The names of the unknowns that stand still in some chain of a Hamiltonian block."""
    graph = posterior.graph
    still = _still_by_chain(posterior).any(axis=0)
    return _names_of_unknowns(graph, graph.mask(graph.state[still]))


def trapped_unknowns(posterior: Posterior, report: SamplerReport) -> list[str]:
    """The names of discrete unknowns that no chain moves, but that have other likely values."""
    graph = posterior.graph
    discrete = graph.mask(*(each.cells for each in graph.unknowns if each.discrete))
    # Under a cut the joint density is not the target, and count ranges have a check of their own.
    if not discrete.any() or posterior.reductions.has_cut or report.count_ranges:
        return []
    still = discrete & graph.mask(graph.state[_still_by_chain(posterior).all(axis=0)])
    if atlas := report.atlas:
        # Hops move a cell only among the values that the search for modes came upon.
        is_fixed = np.all([np.ptp(own, axis=0) == 0 for own in atlas.modes], axis=0)
        still |= discrete & graph.mask(np.intersect1d(atlas.graph.state[is_fixed], graph.state))
    if not still.any():
        return []
    return _names_of_unknowns(graph, _cells_of_missed_move(posterior, still))


def _still_by_chain(posterior: Posterior) -> Mask:
    """Which unknowns never changed, as (chains, unknowns). In a very short run none counts."""
    states = posterior.draws.states()
    chains, count, size = states.shape
    if count < FEWEST_STATES:
        return np.zeros((chains, size), dtype=bool)
    return np.asarray(np.ptp(states, axis=1) == 0)


def _names_of_unknowns(graph: Graph, marked: Mask) -> list[str]:
    return sorted({each.node.name for each in graph.unknowns if marked[each.cells].any()})


def _cells_of_missed_move(posterior: Posterior, still: Mask) -> Mask:
    """Still cells that have other values too likely never to have come up, if any are found."""
    graph = posterior.graph
    states = posterior.draws.states()
    states = states.reshape(-1, len(graph.state))[::-1]
    is_still = still[graph.state]
    seen, places, visits = np.unique(
        states[:, is_still], axis=0, return_index=True, return_counts=True
    )
    due = DUE_VISITS if len(seen) == 1 else DUE_HOPS
    probe = posterior.target.density_probe()
    probe.workspace = posterior.workspace(0)
    rng = np.random.default_rng(0)
    for setting in np.argsort(-visits)[:MOST_SETTINGS]:
        likely = probe.log_density(states[places[setting]]) + np.log(due / visits[setting])
        values = probe.workspace.copy()
        moves = chain(
            _other_solutions(graph, values, still, rng), _joint_moves(graph, values, still, rng)
        )
        for cells, new_values in islice(moves, SOLUTIONS + int(MOST_OPERATIONS / probe.cost)):
            moved = values.copy()
            moved[cells] = new_values
            state = moved[graph.state]
            is_seen = (seen == state[is_still]).all(axis=1).any()
            if not is_seen and probe.log_density(state) > likely:
                return graph.mask(cells[new_values != values[cells]]) & still
    return graph.mask()


def _other_solutions(
    graph: Graph, values: Floats, still: Mask, rng: np.random.Generator
) -> Iterator[_Move]:
    """Solutions of the observed sums that are near the values, but differ in a still cell."""
    if (equations := equations_of(graph).get(True)) is None:
        return
    from scipy.optimize import Bounds, LinearConstraint, milp

    lower, upper = graph.bounds()
    systems = ((cells, matrix) for cells, matrix, _ in equations.systems() if still[cells].any())
    for cells, matrix in islice(systems, MOST_SYSTEMS):
        # The integer program has each cell's step up, and then each cell's step down.
        size = 2 * len(cells)
        room = np.concatenate([upper[cells] - values[cells], values[cells] - lower[cells]])
        keeps_sums = LinearConstraint(np.hstack([matrix, -matrix]), 0, 0)
        possible_steps = np.flatnonzero(np.tile(still[cells], 2) & (room >= 1))
        for forced in rng.permutation(possible_steps)[:SOLUTIONS]:
            opposite = (forced + len(cells)) % size
            least = np.zeros(size)
            least[forced] = 1
            most = room.copy()
            most[opposite] = 0
            shortest = milp(
                np.ones(size),
                constraints=keeps_sums,
                integrality=np.ones(size),
                bounds=Bounds(least, most),
            )
            if shortest.success:
                up, down = np.split(shortest.x, 2)
                yield cells, values[cells] + np.rint(up - down)


def _joint_moves(
    graph: Graph, values: Floats, still: Mask, rng: np.random.Generator
) -> Iterator[_Move]:
    """Small moves of two or three still cells that bear on one row of the density."""
    size = graph.memory.size
    flow = Flow(graph.steps, size)
    dependent = flow.below(still)
    terms = [part for term in graph.terms for part in term.where(term.reads(dependent))]
    if not terms:
        return
    lower, upper = graph.bounds()
    for turn in range(JOINT_MOVES):
        term = terms[turn % len(terms)]
        row = term.take(ints([rng.integers(len(term))]))
        tied = np.flatnonzero(flow.above(read_by(size, [row])) & still)
        if len(tied) > 1:
            cells = rng.permutation(tied)[: rng.choice(JOINT_MOVE_SIZES)]
            moved = values[cells] + rng.choice(JOINT_MOVE_STEPS, len(cells))
            yield cells, np.clip(moved, lower[cells], upper[cells])
