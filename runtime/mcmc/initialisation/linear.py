"""Meeting linear conditions exactly, by integer programming.

No guess meets the equation of a `dsum` by chance. Nor can moves of a few cells mend a long chain
of inequalities, as when each year's survivors are at most the population of the year before.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bmodel.dsl.conjugacy.equations import Equations, as_equations, equations_of, stacked
from bmodel.dsl.conjugacy.linear_forms import Linearity
from bmodel.dsl.ir.flow import read_by, steps_for
from bmodel.dsl.ir.graph import Graph
from bmodel.dsl.ir.rows import ByCell, Floats, Ints, Mask, concat_indices

MARGIN = 1e-3  # of a total, by which real numbers together keep off their limits
MOST_ENTRIES = 3000  # in all the inequalities, whose matrix is dense
MOST_BRANCHES = 1000  # of one search for whole numbers
RELUCTANCE = 1e3  # the factor in the price of moving a cell that should stay


@dataclass(frozen=True)
class System:
    """Conditions that share cells: `matrix @ x` equals the totals, or is at most those."""

    cells: Ints
    matrix: Floats
    totals: Floats
    is_equation: Mask  # for each row

    def is_met(self, values: Floats) -> bool:
        reached = self.matrix @ values[self.cells]
        is_equal = np.isclose(reached, self.totals, rtol=1e-12, atol=0)
        return bool((is_equal | (~self.is_equation & (reached < self.totals))).all())


class LinearConditions:
    """The linear equations of a graph, and on request its linear inequalities."""

    def __init__(self, graph: Graph, with_inequalities: bool = False) -> None:
        parts: list[Equations] = []
        self._graph = graph
        self._systems: list[System] = []
        if with_inequalities or any(term.value.op == "equation" for term in graph.terms):
            scratch = replace(graph, memory=graph.memory.copy())  # the analysis may add cells
            parts += equations_of(scratch).values()
            if with_inequalities:
                parts += _inequalities_of(scratch)
        if parts:
            self._systems += _systems_of(parts, graph.memory.size)
        self.cells = concat_indices(system.cells for system in self._systems)

    def meet(self, values: Floats, given: Ints, reluctant: Ints | None = None) -> None:
        """Move the cells that are not given to the nearest values that meet the conditions.

        The `reluctant` cells move only if nothing else will do.
        """
        for system in self._systems:
            if not system.is_met(values) and np.isfinite(values[system.cells]).all():
                is_given = np.isin(system.cells, given)
                # A cell that is 0 may have to be, so the large ones take up the difference.
                prices = 1 / (1 + np.log1p(np.abs(values[system.cells])))
                if reluctant is not None:
                    prices[np.isin(system.cells, reluctant)] *= RELUCTANCE
                values[system.cells] += self._change(system, values[system.cells], is_given, prices)

    @cached_property
    def _bounds(self) -> tuple[ByCell, ByCell]:
        return self._graph.bounds()

    @cached_property
    def _is_whole(self) -> Mask:
        return self._graph.mask(*(each.cells for each in self._graph.unknowns if each.discrete))

    def _change(self, system: System, x: Floats, is_given: Mask, prices: Floats) -> Floats:
        """The cheapest change that meets the system's conditions, or zeros if there is none."""
        from scipy.optimize import Bounds, LinearConstraint, milp

        matrix = system.matrix
        is_whole = self._is_whole[system.cells]
        lower, upper = (bound[system.cells] for bound in self._bounds)
        size = np.abs(system.totals[system.is_equation]).min(initial=1e3)
        margin = np.where(is_whole, 0, MARGIN * np.minimum(upper - lower, max(size, 1e-6)) / len(x))
        least = np.where(is_given, 0, lower + margin - x)
        most = np.where(is_given, 0, upper - margin - x)
        needed = system.totals - matrix @ x
        has_reals = (matrix[:, ~is_whole] != 0).any(axis=1)
        at_most = needed - MARGIN * (has_reals & ~system.is_equation)
        at_least = np.where(system.is_equation, needed, -np.inf)

        # The unknowns are the steps up and the steps down.
        shortest = np.maximum(np.concatenate([least, -most]), 0)
        longest = np.maximum(np.concatenate([most, -least]), 0)
        found = milp(
            np.tile(prices, 2),
            constraints=LinearConstraint(np.hstack([matrix, -matrix]), at_least, at_most),
            integrality=np.tile(is_whole, 2),
            bounds=Bounds(shortest, longest),
            options={"node_limit": MOST_BRANCHES},
        )
        if found.x is None:
            return np.zeros(len(x))
        ups, downs = np.split(found.x, 2)
        change: Floats = np.where(is_whole, np.rint(ups - downs), ups - downs)
        # The solver's tolerance is looser than that of the equations.
        is_adjustable = ~is_whole & ~is_given
        errors = (needed - matrix @ change)[system.is_equation]
        adjustable = matrix[np.ix_(system.is_equation, is_adjustable)]
        change[is_adjustable] += np.linalg.lstsq(adjustable, errors)[0]
        return change


def _inequalities_of(graph: Graph) -> Iterator[Equations]:
    """The linear inequalities, each as an equation with a new cell that takes up its slack."""
    entries = 0
    for term in (term for term in graph.terms if term.hard and term.value.op in ("le", "lt")):
        if entries + len(term) > MOST_ENTRIES:
            continue
        steps = steps_for(graph.steps, read_by(graph.memory.size, [term]))
        found = as_equations(term, Linearity(graph, graph.state, steps), graph.state)
        if found is None or not np.isfinite(found.totals).all():
            continue
        entries += len(found.read)
        rows = np.arange(len(term))
        yield Equations(
            rows=np.append(found.rows, rows),
            read=np.append(found.read, graph.memory.allocate(len(term))),
            weights=np.append(found.weights, np.ones(len(term))),
            totals=found.totals - (MARGIN if term.value.op == "lt" else 0),
        )


def _systems_of(parts: list[Equations], first_slack: int) -> Iterator[System]:
    """Each set of conditions that share cells, with the slacks taken out again."""
    for cells, matrix, totals in stacked(parts).systems():
        is_slack = cells >= first_slack
        is_equation = np.count_nonzero(matrix[:, is_slack], axis=1) == 0
        yield System(cells[~is_slack], matrix[:, ~is_slack], totals, is_equation)
