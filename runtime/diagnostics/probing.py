"""Looking at the density near the draws, with the plain evaluator."""

from collections.abc import Iterable

import numpy as np

from bmodel.dsl.ir.evaluator import run_step, running_order, term_values
from bmodel.dsl.ir.expr import postorder
from bmodel.dsl.ir.flow import Flow, read_by, steps_for
from bmodel.dsl.ir.graph import Graph
from bmodel.dsl.ir.rows import Floats
from bmodel.dsl.ir.steps import Assign, Piece
from bmodel.runtime.posterior.posterior import Posterior

MOST_STATES = 60  # of each chain
MOST_VALUES = 10**6
ROWS_PER_OPERATION = 1000  # that take NumPy as long as the call itself


def some_states(run: Posterior, graph: Graph) -> Floats:
    """A few draws of the graph's unknowns, one in each row."""
    most = max(min(MOST_STATES, MOST_VALUES // graph.memory.size), 2)
    return run.derive(graph.state, most=most).reshape(len(graph.state), -1).T


class Probe:
    """Computes, at any state of a graph's unknowns, the cells that some `readers` need."""

    def __init__(self, graph: Graph, readers: Iterable[Piece]) -> None:
        self.graph = graph
        self.readers = list(readers)
        self.values = graph.memory.values.copy()
        size = len(self.values)
        self.steps = running_order(Flow(steps_for(graph.steps, read_by(size, self.readers)), size))

    @property
    def cost(self) -> float:
        """Roughly how many small NumPy operations one state takes."""
        assigned = [each for step in self.steps if isinstance(step, Assign) for each in step.pieces]
        return len(self.steps) + sum(
            len(postorder(piece.value)) * (1 + len(piece) / ROWS_PER_OPERATION)
            for piece in (*assigned, *self.readers)
        )

    def at(self, state: Floats) -> Floats:
        """The whole memory. The next call overwrites it."""
        self.values[self.graph.state] = state
        for step in self.steps:
            run_step(step, self.values)
        return self.values


class Density(Probe):
    """A graph's log density at any state."""

    def __init__(self, graph: Graph) -> None:
        super().__init__(graph, graph.terms)

    def rows(self, state: Floats) -> Floats:
        """The rows of all the terms, end to end."""
        values = self.at(state)
        return np.concatenate([term_values(term, values) for term in self.graph.terms])

    def total(self, state: Floats) -> float:
        with np.errstate(invalid="ignore"):
            return float(self.rows(state).sum())
