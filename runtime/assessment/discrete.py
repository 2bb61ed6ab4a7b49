"""The likelihood of held-out data, with discrete parameters summed over their values.

One observation can decide a discrete parameter. The values that the other data prefer are then
never drawn, and no reweighting of the draws shows them. So at each draw the parameter takes each
of its values in turn, with the probability that it has given the other unknowns and the other data.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from math import prod
from typing import TYPE_CHECKING

import numpy as np

from bmodel.dsl.ir.rows import Floats, Ints, ints, rows_by_label
from bmodel.dsl.ir.traversal import colours
from bmodel.dsl.predictive.conditionals import DiscreteConditional, incidence
from bmodel.runtime.assessment.computations import Function, compile_computation
from bmodel.runtime.assessment.criteria import log_mean_exp
from bmodel.runtime.assessment.log_likelihoods import draws_that_fit
from bmodel.runtime.posterior.posterior import Posterior

if TYPE_CHECKING:
    from scipy.sparse import csr_array  # slow to load

MOST_JOINT_VALUES = 256  # with more, the parameters vary one at a time
MOST_VALUES = 1000  # of one parameter. With more, it is as good as continuous
MARGIN = 50  # values of a count beyond twice the range of its draws
MOST_DENSITIES = 1e8  # beyond this many evaluations, fewer draws are used
FEWEST_DRAWS = 400  # in all the chains, whatever they cost
COPIES_IN_MEMORY = 8  # of the densities, as sums and counts by unit and by block


@dataclass(frozen=True)
class _Enumeration:
    """Blocks of parameters that share no density, and so can run through their values together."""

    parameters: Ints  # places among the conditional's cells
    values: Floats  # as (cases, parameters). A block's cases beyond its last are NaN
    block_of_parameter: Ints


def summed_likelihood(
    posterior: Posterior, conditional: DiscreteConditional, units: Ints, in_fit: bool
) -> tuple[Ints, Floats]:
    """The places of those units that a parameter bears on, and their log likelihoods by draw.

    If they are `in_fit`, the posterior has seen all these units, and each is left out in turn.
    Otherwise it has seen none. Where a unit has several parameters, the sum is over the one whose
    undrawn values matter most.
    """
    computation = conditional.densities
    size = len(computation.inputs) + len(computation.outputs)
    points = posterior.derive(
        computation.inputs, most=draws_that_fit(posterior, COPIES_IN_MEMORY * size)
    )
    rows = np.searchsorted(computation.inputs, conditional.cells)
    dependence = computation.dependence(conditional.cells)
    enumerations = list(_enumerations(_values_to_try(conditional, points[rows]), dependence))
    draw_cost = sum(len(each.values) for each in enumerations) * size
    affordable = max(MOST_DENSITIES / max(draw_cost, 1), FEWEST_DRAWS)
    stride = max(int(points[0].size / affordable), 1)
    points = points[:, :, ::stride]

    densities = compile_computation(computation, posterior.settings.cores)
    chosen = np.zeros((len(units), points[0].size))
    largest_mean = np.full(len(units), np.nan)
    for enumeration in enumerations:
        places, sums = _summed_over(enumeration, densities, points, rows, dependence, units, in_fit)
        # Undrawn values can only raise the mean of a likelihood, or of its reciprocal.
        means = log_mean_exp(-sums if in_fit else sums)
        is_larger = ~(means <= largest_mean[places])  # also where there is none yet
        largest_mean[places[is_larger]] = means[is_larger]
        chosen[places[is_larger]] = sums[is_larger]
    places = np.flatnonzero(~np.isnan(largest_mean))
    return places, chosen[places]


def _values_to_try(conditional: DiscreteConditional, draws: Floats) -> list[range]:
    """All of each parameter's values, or of a count those that are not far from its draws."""
    values = []
    for lower, upper, own in zip(conditional.lower, conditional.upper, draws, strict=True):
        margin = np.ptp(own) + MARGIN
        if upper - lower >= MOST_VALUES:
            upper = min(upper, own.max() + margin)
        if upper - lower >= MOST_VALUES:
            lower = max(lower, own.min() - margin)
        is_few = upper - lower < MOST_VALUES
        values.append(range(int(lower), int(upper) + 1) if is_few else range(0))
    return values


def _enumerations(values: list[range], dependence: "csr_array") -> Iterator[_Enumeration]:
    """All the parameters jointly if they have few values, and otherwise each by itself."""
    parameters = np.flatnonzero([len(each) for each in values])
    if not len(parameters):
        return
    if prod(len(values[place]) for place in parameters) <= MOST_JOINT_VALUES:
        cases = np.array(list(product(*(values[place] for place in parameters))), dtype=float)
        yield _Enumeration(parameters, cases, np.zeros(len(parameters), dtype=np.int64))
        return
    shared_densities = dependence[parameters] @ dependence[parameters].T
    first, second = map(ints, shared_densities.nonzero())
    colouring = colours(len(parameters), first[first < second], second[first < second])
    for members in rows_by_label(colouring):
        member_values = [values[place] for place in parameters[members]]
        cases = np.full((max(map(len, member_values)), len(members)), np.nan)
        for column, each in zip(cases.T, member_values, strict=True):
            column[: len(each)] = each
        yield _Enumeration(parameters[members], cases, np.arange(len(members)))


def _summed_over(
    enumeration: _Enumeration,
    densities: Function,
    points: Floats,
    rows: Ints,
    dependence: "csr_array",
    units: Ints,
    in_fit: bool,
) -> tuple[Ints, Floats]:
    """The places of those units that the blocks bear on, and their log likelihoods by draw.

    The parameters are at `rows` of the points. Impossible densities are counted apart from the
    finite ones, since leaving a unit out can make a value possible again.
    """
    count = len(enumeration.parameters)
    block_count = enumeration.block_of_parameter.max() + 1
    membership = incidence(enumeration.block_of_parameter, np.arange(count), (block_count, count))
    bears_on = membership @ dependence[enumeration.parameters]  # as (blocks, densities)
    blocks, places = bears_on[:, units].nonzero()
    is_counted = np.ones(bears_on.shape[1])
    if not in_fit:
        is_counted[units] = 0
    sum_by_block = (bears_on * is_counted).tocsr()

    points = points.copy()
    with_unit = np.full((len(places), points[0].size), -np.inf)
    without_unit = with_unit.copy()
    for case in enumeration.values:
        points[rows[enumeration.parameters]] = case[:, None, None]
        logs = densities(points).reshape(bears_on.shape[1], -1)
        impossible = ~np.isfinite(logs)
        logs[impossible] = 0
        own = logs[units[places]]
        own_impossible = impossible[units[places]]
        others = (sum_by_block @ logs)[blocks]
        others_impossible = (sum_by_block @ impossible)[blocks]
        if in_fit:
            others -= own
            others_impossible -= own_impossible
        is_padding = membership @ np.isnan(case)
        others[(others_impossible > 0) | is_padding[blocks, None]] = -np.inf
        without_unit = np.logaddexp(without_unit, others)
        with_unit = np.logaddexp(with_unit, np.where(own_impossible, -np.inf, others + own))
    return ints(places), np.fmax(with_unit - without_unit, -np.inf)
