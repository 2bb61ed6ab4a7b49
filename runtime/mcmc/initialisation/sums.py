"""Meeting the equations of `dsum` and the like, which no guess meets by chance."""

from dataclasses import replace

import numpy as np

from bmodel.dsl.conjugacy.equations import equations_of
from bmodel.dsl.ir.graph import Graph
from bmodel.dsl.ir.rows import Floats, Ints, concat_indices

MARGIN = 1e-3  # of a total, by which continuous values together keep off their bounds


class Sums:
    """The linear equations of a graph."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        by_kind = equations_of(replace(graph, memory=graph.memory.copy()))  # it may add cells
        self.cells = concat_indices(equations.cells for equations in by_kind.values())
        self._systems = [
            (is_discrete, *system)
            for is_discrete, equations in by_kind.items()
            for system in equations.systems()
        ]

    def meet(self, values: Floats, given: Ints) -> None:
        """Move the cells that are not given to the nearest values that have the right sums."""
        if not self._systems:
            return
        lower, upper = self._graph.bounds()
        is_given = self._graph.mask(given)
        for is_discrete, cells, matrix, totals in self._systems:
            reached = matrix @ values[cells]
            is_free = ~is_given[cells]
            is_met = np.allclose(reached, totals, rtol=1e-12, atol=0)
            if is_met or not is_free.any() or not np.isfinite(reached).all():
                continue
            free = cells[is_free]
            margin = 0.0
            if not is_discrete:
                room = np.minimum(upper[free] - lower[free], max(np.abs(totals).min(), 1e-6))
                margin = MARGIN * room / len(free)
            least = lower[free] + margin - values[free]
            most = upper[free] - margin - values[free]
            needed = totals - reached
            # A cell that is 0 may have to be, so the large ones take up the difference.
            prices = 1 / (1 + np.log1p(np.abs(values[free])))
            values[free] += _cheapest_change(
                matrix[:, is_free], needed, (least, most), prices, is_discrete
            )


def _cheapest_change(
    matrix: Floats, needed: Floats, limits: tuple[Floats, Floats], prices: Floats, is_discrete: bool
) -> Floats:
    """The cheapest change within limits that adds what is needed to the sums. Zeros if none."""
    from scipy.optimize import Bounds, LinearConstraint, milp

    least, most = limits
    count = len(least)
    # The unknowns are the steps up and the steps down.
    shortest = np.maximum(np.concatenate([least, -most]), 0)
    longest = np.maximum(np.concatenate([most, -least]), 0)
    found = milp(
        np.tile(prices, 2),
        constraints=LinearConstraint(np.hstack([matrix, -matrix]), needed, needed),
        integrality=np.full(2 * count, is_discrete),
        bounds=Bounds(shortest, longest),
    )
    if not found.success:
        return np.zeros(count)
    change: Floats = found.x[:count] - found.x[count:]
    if is_discrete:
        return np.rint(change)
    # The solver's tolerance is looser than that of the equations.
    return change + np.linalg.lstsq(matrix, needed - matrix @ change)[0]
