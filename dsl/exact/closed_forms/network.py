"""The joint law of some finite discrete unknowns, as a product of factors."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bmodel.dsl.exact.closed_forms.factors import MOST_FRACTIONS, TOO_LARGE, Factor, marginal
from bmodel.dsl.exact.closed_forms.fractions import Irrational
from bmodel.dsl.exact.closed_forms.tabulation import FiniteVariables, Tabulation
from bmodel.dsl.exact.refusal import require
from bmodel.dsl.ir.flow import Flow
from bmodel.dsl.ir.graph import Graph, Node
from bmodel.dsl.ir.rows import Floats, Ints, any_in_row, ints

MOST_VARIABLES = 2000
MOST_SCANNED = 1_000_000_000  # cells: each variable's readers are sought in the whole memory


@dataclass(frozen=True)
class JointOutcomes:
    """The possible values of some cells."""

    values: Floats  # a row for each outcome, and a column for each cell
    probabilities: NDArray[Any]  # floats or Fractions


class Network:
    """The factors of the graph's nodes over the variables, with all other cells at `point`.

    If the model is `rational`, probabilities come as fractions where they can.
    """

    def __init__(
        self, graph: Graph, variables: FiniteVariables, point: Floats, rational: bool
    ) -> None:
        self._graph = graph
        self._variables = variables
        self._point = point
        self._rational = rational

    @cached_property
    def log_total(self) -> float:
        """The log of the sum, over all outcomes, of the factors that vary."""
        return float(marginal(self._varying, [], self._variables.sizes).table)

    @property
    def log_constant(self) -> float:
        """The log of the product of the factors that do not vary."""
        return sum(float(factor.table) for factor in self._factors if not factor.scope)

    def outcomes(self, cells: Sequence[int]) -> JointOutcomes:
        """The joint law of some of the variables."""
        variable_at = {cell: place for place, cell in enumerate(self._variables.cells.tolist())}
        wanted = [variable_at[cell] for cell in cells]
        factor = self._marginal(wanted)
        table = factor.table.transpose([factor.scope.index(each) for each in wanted])
        impossible = 0 if factor.rational else -np.inf
        require(table.max() > impossible, "no values of the unknowns fit the data")
        weights = table if factor.rational else np.exp(table - table.max())
        values = self._variables.lows[wanted] + np.argwhere(weights > 0)
        return JointOutcomes(values, weights[weights > 0] / weights.sum())

    def _marginal(self, kept: list[int]) -> Factor:
        if self._fractions:
            with suppress(Irrational):
                return marginal(self._fractions, kept, self._variables.sizes)
        return marginal(self._varying, kept, self._variables.sizes)

    @cached_property
    def _tabulations(self) -> list[Tabulation]:
        graph = self._graph
        count = len(self._variables.cells)
        require(count <= MOST_VARIABLES and count * graph.memory.size <= MOST_SCANNED, TOO_LARGE)
        flow = Flow(graph.steps, graph.memory.size)
        readers: dict[Node, dict[int, Ints]] = {node: {} for node in graph.nodes}
        for variable, cell in enumerate(self._variables.cells):
            below = flow.below(graph.mask(ints([cell])))
            for node in graph.nodes:
                rows = np.flatnonzero(node.reads(below) | any_in_row(below[node.table]))
                if len(rows):
                    readers[node][variable] = rows
        return [
            Tabulation(graph, node, self._variables, self._point, readers[node])
            for node in graph.nodes
        ]

    @cached_property
    def _factors(self) -> list[Factor]:
        return [factor for each in self._tabulations for factor in each.log_factors()]

    @property
    def _varying(self) -> list[Factor]:
        return [factor for factor in self._factors if factor.scope]

    @cached_property
    def _fractions(self) -> list[Factor]:
        """The factors that vary, in fractions. There are none unless all are rational."""
        varying = [each for each in self._tabulations if each.varies]
        if self._rational and sum(each.work for each in varying) <= MOST_FRACTIONS:
            with suppress(Irrational):
                return [factor for each in varying for factor in each.rational_factors()]
        return []
