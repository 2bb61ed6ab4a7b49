"""Exact laws as SciPy's distributions. This module is slow to import."""

from typing import Any

import numpy as np
from scipy import stats

from bmodel.dsl.binding.build import BoundModel
from bmodel.dsl.exact.closed_forms.normal import NormalPart
from bmodel.dsl.exact.integration.sources import Sources
from bmodel.dsl.exact.integration.unfolding import Unfolding
from bmodel.dsl.exact.powers import power_law
from bmodel.dsl.exact.quantity import Quantity
from bmodel.dsl.exact.solution import Solution
from bmodel.dsl.exact.variables import symbols_in
from bmodel.dsl.ir.rows import Floats, Ints, equal_pairs
from bmodel.dsl.quantities.queries import add_expressions
from bmodel.grammar import tree
from bmodel.stdlib.distributions.continuous import GAMMA
from bmodel.stdlib.distributions.multivariate import DIRICHLET, WISHART


class _ByQuadrature(stats.rv_continuous):  # type: ignore[misc]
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


def scalar_law(quantity: Quantity) -> Any:
    """A frozen distribution: by its name in SciPy, by its probabilities, or by quadrature."""
    if quantity.named and quantity.named.scipy:
        name, arguments = quantity.named.scipy
        return getattr(stats, name)(**arguments)
    if not quantity.discrete:
        # Freezing builds the distribution anew, from its class.
        return type("Posterior", (_ByQuadrature,), {"quantity": quantity})(name="posterior")()
    atoms = quantity.atoms
    if atoms.values.tolist() == [0, 1]:
        return stats.bernoulli(atoms.probabilities[1])
    return stats.rv_discrete(values=(atoms.values, atoms.probabilities))()


def joint_law(bound: BoundModel, solution: Solution, expression: tree.Expression) -> Any:
    """The joint law of some of the model's own cells, or None if SciPy does not have it."""
    lowered = add_expressions(bound, [expression])
    table = lowered.cells[0]
    cells = table.ravel()
    if len(cells) == 1 or len(solution.cases) > 1 or cells.max() >= bound.graph.memory.size:
        return None
    (case,) = solution.cases
    sources = Sources(case, lowered.memory, bound.graph.steps)
    unfolding = Unfolding(sources)
    if unfolding.array_at(int(cells[0])):
        return _dirichlet_or_wishart(cells, unfolding)
    place = sources.part_of[cells[0]]
    in_one_part = place >= 0 and (sources.part_of[cells] == place).all()
    is_vector = table.ndim == 1 and len(np.unique(cells)) == len(cells)
    if in_one_part and is_vector and isinstance(block := case.parts[place], NormalPart):
        return _normal_or_t(block, cells, unfolding)
    return None


def _dirichlet_or_wishart(cells: Ints, unfolding: Unfolding) -> Any:
    """The law of cells that are the whole of one conjugate array, or else None."""
    found = unfolding.array_at(int(cells[0]))
    assert found is not None
    plate, row = found
    if not np.array_equal(np.sort(cells), np.sort(plate.table[row])):
        return None
    parameter = plate.parameter(row)
    if plate.distribution is DIRICHLET:
        _, places = equal_pairs(cells, plate.table[row])
        return stats.dirichlet(parameter[places])
    if plate.distribution is WISHART:
        return stats.wishart(plate.df[row], np.linalg.inv(parameter))
    return stats.invwishart(plate.df[row], parameter)


def _normal_or_t(block: NormalPart, cells: Ints, unfolding: Unfolding) -> Any:
    """The law of some cells of a normal block: a t if its scale is gamma or Wishart, or None."""
    _, places = equal_pairs(cells, block.cells)
    rows, columns = np.divmod(places, block.table.shape[1])
    mean = block.mean.ravel()[places]
    unit_vectors = (np.arange(len(block.table))[:, None] == rows).astype(float)
    covariance = block.precision.solve(unit_vectors)[rows]  # before any scale

    if block.spread is not None:
        found = unfolding.array_at(int(block.spread[0]))
        if found is None or np.ptp(rows):
            return None
        wishart, row = found
        df = wishart.df[row] - block.table.shape[1] + 1
        spread = wishart.parameter(row)[np.ix_(columns, columns)]
        return stats.multivariate_t(mean, covariance[0, 0] * spread / df, df)

    scale, *other_scales = {unfolding.written(block.scale(row)) for row in rows}
    if other_scales:
        return None
    if scale.known:
        factor = np.linalg.cholesky(covariance / scale.array[0])
        return stats.multivariate_normal(mean, stats.Covariance.from_cholesky(factor))
    precision = unfolding.variables[symbols_in(scale).pop()]
    if precision.distribution is not GAMMA or precision.truncated:
        return None
    if not (power := power_law(scale, precision.symbol)):
        return None
    shape, rate = (float(each.array[0]) for each in precision.arguments.values())
    return stats.multivariate_t(mean, covariance * rate / shape / power[0], 2 * shape)
