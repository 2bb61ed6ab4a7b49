"""What each element's own data say of it, with no prior: where shrinkage starts from."""

import numpy as np

from bmodel.dsl.ir.evaluator import run_step, running_order, term_values
from bmodel.dsl.ir.flow import Flow, read_by, restrict_steps, steps_for
from bmodel.dsl.ir.graph import Graph, Term
from bmodel.dsl.ir.rows import Floats, Ints
from bmodel.grammar.errors import ModelError
from bmodel.runtime.posterior.posterior import Posterior

MOST_VALUES, MOST_DRAWS = 10**7, 1000
OFFSETS = np.sinh(np.linspace(-12, 12, 25))  # in standard deviations: near at first, then far
ZOOMS, POINTS = 7, 9
ADVICE = "Give the raw estimates as a second expression, such as y / n."


def owners_of(graph: Graph, terms: list[Term], cells: Ints, name: str) -> Ints:
    """For each row of the terms, the place of the one cell that it depends on, found bit by bit."""
    flow, places = Flow(graph.steps, graph.memory.size), np.arange(len(cells))

    def reached(some: Ints) -> Ints:
        moved = flow.below(graph.mask(some))
        return np.concatenate([term.reads(moved) for term in terms]).astype(np.int64)

    owners = np.zeros(sum(map(len, terms)), dtype=np.int64)
    for bit in range(len(cells).bit_length()):
        with_bit = reached(cells[places >> bit & 1 == 1])
        if (with_bit & reached(cells[places >> bit & 1 == 0])).any():
            raise ModelError(f"some data depend on several elements of {name}", hint=ADVICE)
        owners |= with_bit << bit
    return owners


def raw_estimates(run: Posterior, cells: Ints, draws: Floats, name: str) -> Floats:
    """Each cell's maximum likelihood estimate, with the other unknowns at their posterior means.

    `draws` is (cells, chains, draws). An estimate that is infinite or has no data is NaN.
    """
    graph, size = run.reductions.plain, run.graph.memory.size
    own, moved = (
        graph.memory.variable_at(cells[0]),
        Flow(graph.steps, size).below(graph.mask(cells)),
    )
    terms = [
        part
        for term in graph.terms
        if own and term.node.name != own.name
        for part in term.where(term.reads(moved))
    ]
    if not terms or not all(term.node.observed for term in terms):
        raise ModelError(f"{name} does not lie directly above the data", hint=ADVICE)
    owners, values = owners_of(graph, terms, cells, name), graph.memory.values.copy()
    most = int(np.clip(MOST_VALUES // (len(graph.state) * run.settings.chains), 4, MOST_DRAWS))
    state = run.derive(graph.state, most=most).reshape(len(graph.state), -1)
    whole = graph.mask(*(each.cells for each in graph.unknowns if each.discrete))[graph.state]
    values[graph.state] = np.where(whole, np.round(state.mean(axis=1)), state.mean(axis=1))
    free = restrict_steps(graph.steps, ~graph.mask(cells))
    steps = running_order(Flow(steps_for(free, read_by(len(values), terms)), len(values)))

    def heights(at: Floats) -> Floats:
        values[cells] = at
        for step in steps:
            run_step(step, values)
        rows = np.concatenate([term_values(term, values) for term in terms])
        return np.bincount(owners, rows, len(cells)).astype(float)

    grid = draws.mean(axis=(1, 2)) + OFFSETS[:, None] * draws.std(axis=(1, 2))
    far, places = np.maximum(heights(grid[0]), heights(grid[-1])), np.arange(len(cells))
    for _ in range(ZOOMS):
        best = np.argmax([heights(at) for at in grid], axis=0)
        low, high = (grid[np.clip(best + side, 0, len(grid) - 1), places] for side in (-1, 1))
        found, grid = grid[best, places], np.linspace(low, high, POINTS)
    return np.where(heights(found) > far + 1e-9, found, np.nan)
