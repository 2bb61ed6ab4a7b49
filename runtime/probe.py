"""A target's cells and densities at single points, by the plain evaluator.

A probe is far slower at each point than a kernel, but needs no compiling and shows every row of
the density. So it suits a search of a few hundred points. `Target` makes both.
"""

from collections.abc import Sequence

import numpy as np

from bmodel.dsl.ir.evaluator import log_density, pieces_of, run_step, running_order, term_values
from bmodel.dsl.ir.expr import postorder
from bmodel.dsl.ir.flow import Flow, read_by, restrict_steps, steps_for
from bmodel.dsl.ir.graph import Graph, Term
from bmodel.dsl.ir.rows import Floats, Ints
from bmodel.dsl.ir.steps import Piece

ROWS_PER_OPERATION = 1000  # that take NumPy as long as the call itself


class Probe:
    """Computes the cells that some `readers` need, at any point.

    A point has a value for each of the cells `inputs`, which are by default the unknowns.
    """

    def __init__(
        self, graph: Graph, readers: Sequence[Piece], workspace: Floats, inputs: Ints | None = None
    ) -> None:
        self.graph = graph
        self.workspace = workspace
        self._readers = readers
        self._inputs = graph.state if inputs is None else inputs
        size = graph.memory.size
        steps = graph.steps if inputs is None else restrict_steps(graph.steps, ~graph.mask(inputs))
        self._steps = running_order(Flow(steps_for(steps, read_by(size, readers)), size))

    @property
    def cost(self) -> float:
        """Roughly how many small NumPy operations one point takes."""
        return len(self._steps) + sum(
            len(postorder(piece.value)) * (1 + len(piece) / ROWS_PER_OPERATION)
            for piece in (*pieces_of(self._steps), *self._readers)
        )

    def move_to(self, point: Floats) -> Floats:
        """Bring the workspace up to date for this point, and return it."""
        self.workspace[self._inputs] = point
        for step in self._steps:
            run_step(step, self.workspace)
        return self.workspace


class DensityProbe(Probe):
    """A probe whose readers are terms of the log density."""

    def __init__(
        self, graph: Graph, terms: Sequence[Term], workspace: Floats, inputs: Ints | None = None
    ) -> None:
        super().__init__(graph, terms, workspace, inputs)
        self._terms = terms

    def rows(self, point: Floats) -> Floats:
        """What each row adds to the log density, with the terms end to end."""
        values = self.move_to(point)
        return np.concatenate([term_values(term, values) for term in self._terms])

    def log_density(self, point: Floats) -> float:
        """The sum of the rows. What is undefined counts as impossible."""
        return log_density(self._terms, self.move_to(point))
