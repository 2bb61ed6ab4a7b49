"""Exact laws as SciPy's distributions. This module is slow to import."""

from typing import Any

import numpy as np
from scipy import stats

from bmodel.dsl.binding.build import Bound
from bmodel.dsl.exact.integration.sources import Sources
from bmodel.dsl.exact.integration.unfolding import Unfolding
from bmodel.dsl.exact.powers import power_law
from bmodel.dsl.exact.quantity import Quantity
from bmodel.dsl.exact.solution import Solution
from bmodel.dsl.exact.solving.normal import Normal
from bmodel.dsl.exact.variables import symbols_in
from bmodel.dsl.ir.rows import Floats, Ints, equal_pairs
from bmodel.dsl.quantities.queries import add_expressions
from bmodel.grammar import tree
from bmodel.stdlib.distributions.continuous import GAMMA
from bmodel.stdlib.distributions.multivariate import DIRICHLET, WISHART


class ByQuadrature(stats.rv_continuous):  # type: ignore[misc]
    """A continuous law with no name."""

    quantity: Quantity

    def _cdf(self, x: Floats) -> Floats:
        return self.quantity.cdf(np.ravel(x)).reshape(np.shape(x))

    def _pdf(self, x: Floats) -> Floats:
        return self.quantity.density(np.ravel(x)).reshape(np.shape(x))

    def _ppf(self, p: Floats) -> Floats:
        return self.quantity.quantile(np.ravel(p)).reshape(np.shape(p))

    def _stats(self) -> tuple[float, float, None, None]:
        return float(self.quantity.mean()), float(self.quantity.variance()), None, None


def frozen(quantity: Quantity) -> Any:
    if quantity.named and quantity.named.scipy:
        name, arguments = quantity.named.scipy
        return getattr(stats, name)(**arguments)
    if not quantity.discrete:
        # Freezing builds the distribution anew, from its class.
        return type("Posterior", (ByQuadrature,), {"quantity": quantity})(name="posterior")()
    atoms = quantity.atoms
    if atoms.values.tolist() == [0, 1]:
        return stats.bernoulli(atoms.probabilities[1])
    return stats.rv_discrete(values=(atoms.values, atoms.probabilities))()


def normal_or_t(block: Normal, cells: Ints, unfolding: Unfolding) -> Any:
    _, places = equal_pairs(cells, block.cells)
    rows, columns = np.divmod(places, block.table.shape[1])
    mean, inverse = (
        block.mean.ravel()[places],
        block.precision.solve(1.0 * (np.arange(len(block.table))[:, None] == rows)),
    )
    if block.spread is not None:
        found = unfolding.array_at(int(block.spread[0]))
        if found is None or np.ptp(rows):
            return None
        df = found[0].df[found[1]] - block.table.shape[1] + 1
        spread = found[0].parameter(found[1])[np.ix_(columns, columns)]
        return stats.multivariate_t(mean, inverse[rows[0], 0] * spread / df, df)
    scale, *others = {unfolding.written(block.scale(row)) for row in rows}
    if scale.known and not others:
        return stats.multivariate_normal(
            mean, stats.Covariance.from_cholesky(np.linalg.cholesky(inverse[rows] / scale.array[0]))
        )
    t = unfolding.variables[symbols_in(scale).pop()] if not others else None
    if (
        t is None
        or t.distribution is not GAMMA
        or t.truncated
        or not (power := power_law(scale, t.symbol))
    ):
        return None
    shape, rate = (float(each.array[0]) for each in t.arguments.values())
    return stats.multivariate_t(mean, inverse[rows] * rate / shape / power[0], 2 * shape)


def frozen_array(bound: Bound, solution: Solution, expression: tree.Expression) -> Any:
    """The joint law of some cells, if SciPy has it."""
    found = add_expressions(bound, [expression])
    cells = found.cells[0].ravel()
    if len(cells) == 1 or len(solution.cases) > 1 or cells.max() >= bound.graph.memory.size:
        return None
    sources = Sources(solution.cases[0], found.memory, bound.graph.steps)
    unfolding, place = Unfolding(sources), sources.part_of[cells[0]]
    if row := unfolding.array_at(int(cells[0])):
        plate, parameter = row[0], row[0].parameter(row[1])
        if not np.array_equal(np.sort(cells), np.sort(plate.table[row[1]])):
            return None
        if plate.distribution is DIRICHLET:
            return stats.dirichlet(parameter[equal_pairs(cells, plate.table[row[1]])[1]])
        df = plate.df[row[1]]
        if plate.distribution is WISHART:
            return stats.wishart(df, np.linalg.inv(parameter))
        return stats.invwishart(df, parameter)
    block = solution.cases[0].parts[place] if place >= 0 else None
    whole = (sources.part_of[cells] == place).all() and len(set(cells.tolist())) == len(cells)
    return (
        normal_or_t(block, cells, unfolding)
        if isinstance(block, Normal) and whole and found.cells[0].ndim == 1
        else None
    )
