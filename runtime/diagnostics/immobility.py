"""Unknowns that a chain should have moved and never did. To R-hat a constant looks converged."""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from bmodel.dsl.conjugacy.equations import equations_of
from bmodel.dsl.ir.flow import Flow, read_by
from bmodel.dsl.ir.graph import Graph
from bmodel.dsl.ir.rows import Floats, Ints, Mask, ints
from bmodel.runtime.diagnostics.probing import Density
from bmodel.runtime.diagnostics.sampler_report import SamplerReport
from bmodel.runtime.posterior.posterior import Posterior

FEWEST_STATES = 30
MOST_SYSTEMS = 10  # of equations, that are solved anew
SOLUTIONS = 8  # of each system
JOINT_MOVES = 150
MOST_OPERATIONS = 30_000  # of NumPy
# A state is missed if, at its odds against a draw, it was due this many times and never came.
DUE_VISITS = 50

Change = tuple[Ints, Floats]  # cells, and their new values


def other_solutions(
    graph: Graph, values: Floats, still: Mask, rng: np.random.Generator
) -> Iterator[Change]:
    """Solutions of the observed sums that are near the values, but differ in a still cell."""
    if (equations := equations_of(graph).get(True)) is None:
        return
    from scipy.optimize import Bounds, LinearConstraint, milp

    lower, upper = graph.bounds()
    systems = (system for system in equations.systems() if still[system[0]].any())
    for cells, matrix, _ in islice(systems, MOST_SYSTEMS):
        count = len(cells)
        # The unknowns are the steps up and the steps down.
        room = np.concatenate([upper[cells] - values[cells], values[cells] - lower[cells]])
        keeps_sums = LinearConstraint(np.hstack([matrix, -matrix]), 0, 0)
        steps = np.flatnonzero(np.tile(still[cells], 2) & (room >= 1))
        for step in rng.permutation(steps)[:SOLUTIONS]:
            least = np.zeros(2 * count)
            least[step] = 1
            most = room.copy()
            most[(step + count) % (2 * count)] = 0
            found = milp(
                np.ones(2 * count),
                constraints=keeps_sums,
                integrality=np.ones(2 * count),
                bounds=Bounds(least, most),
            )
            if found.success:
                yield cells, values[cells] + np.rint(found.x[:count] - found.x[count:])


def joint_moves(
    graph: Graph, values: Floats, still: Mask, rng: np.random.Generator
) -> Iterator[Change]:
    """Small moves of two or three still cells that bear on one row of the density."""
    size = graph.memory.size
    flow = Flow(graph.steps, size)
    below = flow.below(still)
    terms = [part for term in graph.terms for part in term.where(term.reads(below))]
    lower, upper = graph.bounds()
    for turn in range(JOINT_MOVES if terms else 0):
        term = terms[turn % len(terms)]
        row = term.take(ints([rng.integers(len(term))]))
        tied = np.flatnonzero(flow.above(read_by(size, [row])) & still)
        if len(tied) > 1:
            cells = rng.permutation(tied)[: rng.choice([2, 2, 3])]
            moved = values[cells] + rng.choice([-1, 1, -1, 1, -2, 2], len(cells))
            yield cells, np.clip(moved, lower[cells], upper[cells])


def missed_moves(run: Posterior, still: Mask) -> Mask:
    """Which of these discrete cells have other values that are too likely never to have come up."""
    graph = run.graph
    states = run.draws.states()
    draw = states[0, -1]
    density = Density(graph)
    least = density.total(draw) + np.log(DUE_VISITS / (states.shape[0] * states.shape[1]))
    values = density.values.copy()
    rng = np.random.default_rng(0)
    changes = (
        change
        for source in (other_solutions, joint_moves)
        for change in source(graph, values, still, rng)
    )
    for cells, numbers in islice(changes, SOLUTIONS + int(MOST_OPERATIONS / density.cost)):
        other = values.copy()
        other[cells] = numbers
        changed = graph.mask(cells[numbers != values[cells]]) & still
        if changed.any() and density.total(other[graph.state]) > least:
            return changed
    return graph.mask()


def names_in(graph: Graph, marked: Mask) -> list[str]:
    return sorted({each.node.name for each in graph.unknowns if marked[each.cells].any()})


def unmoved_by_trajectories(run: Posterior) -> list[str]:
    """The names of the unknowns that stand still in some chain of a Hamiltonian block."""
    states = run.draws.states()
    if states.shape[1] < FEWEST_STATES:
        return []
    still = (np.ptp(states, axis=1) == 0).any(axis=0)
    return names_in(run.graph, run.graph.mask(run.graph.state[still]))


def trapped(run: Posterior, report: SamplerReport) -> list[str]:
    """The names of discrete unknowns that no chain moves, but that have other likely values."""
    graph = run.graph
    discrete = graph.mask(*(each.cells for each in graph.unknowns if each.discrete))
    # Under a cut the joint density is not the target, and windows have a check of their own.
    if not discrete.any() or run.reductions.has_cut or report.count_ranges:
        return []
    states = run.draws.states()
    if states.shape[1] < FEWEST_STATES:
        return []
    still = graph.mask(graph.state[(np.ptp(states, axis=1) == 0).all(axis=0)]) & discrete
    return names_in(graph, missed_moves(run, still)) if still.any() else []
