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
from bmodel.runtime.assessment.criteria import log_mean_exp
from bmodel.runtime.assessment.functions import Function, compiled
from bmodel.runtime.assessment.log_likelihoods import most_for, shape_of
from bmodel.runtime.posterior.posterior import Posterior

if TYPE_CHECKING:
    from scipy.sparse import csr_array

MOST_JOINT_VALUES = 256  # with more, the parameters vary one at a time
MOST_VALUES = 1000  # of one parameter. With more, it is as good as continuous
MARGIN = 50  # values of a count beyond twice the range of its draws
MOST_DENSITIES = 1e8  # beyond this many evaluations, fewer draws are used
FEWEST_DRAWS = 400
COPIES_IN_MEMORY = 8  # of the densities, as sums and counts by unit and by block


@dataclass(frozen=True)
class Enumeration:
    """Blocks of parameters that share no density, and so can run through their values together."""

    parameters: Ints  # places among the conditional's cells
    values: Floats  # as (cases, parameters). A block's cases beyond its last are NaN
    block_of_parameter: Ints


def values_to_try(conditional: DiscreteConditional, draws: Floats) -> list[range]:
    """All of each parameter's values, or of a count those that are not far from its draws."""
    found = []
    for lower, upper, own in zip(conditional.lower, conditional.upper, draws, strict=True):
        margin = np.ptp(own) + MARGIN
        if upper - lower >= MOST_VALUES:
            upper = min(upper, own.max() + margin)
        if upper - lower >= MOST_VALUES:
            lower = max(lower, own.min() - margin)
        found.append(range(int(lower), int(upper) + 1) if upper - lower < MOST_VALUES else range(0))
    return found


def enumerations(values: list[range], dependence: "csr_array") -> Iterator[Enumeration]:
    """All the parameters jointly if they have few values, and otherwise each by itself."""
    parameters = np.flatnonzero([len(each) for each in values])
    if not len(parameters):
        return
    if prod(len(values[k]) for k in parameters) <= MOST_JOINT_VALUES:
        cases = np.array(list(product(*(values[k] for k in parameters))), dtype=float)
        yield Enumeration(parameters, cases, np.zeros(len(parameters), dtype=np.int64))
        return
    first, second = map(ints, (dependence[parameters] @ dependence[parameters].T).nonzero())
    for members in rows_by_label(
        colours(len(parameters), first[first < second], second[first < second])
    ):
        own = [values[k] for k in parameters[members]]
        cases = np.full((max(map(len, own)), len(own)), np.nan)
        for column, each in zip(cases.T, own, strict=True):
            column[: len(each)] = each
        yield Enumeration(parameters[members], cases, np.arange(len(members)))


def summed_over(
    enumeration: Enumeration,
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
    shape = (enumeration.block_of_parameter.max() + 1, count)
    membership = incidence(enumeration.block_of_parameter, np.arange(count), shape)
    reads = membership @ dependence[enumeration.parameters]
    blocks, places = reads[:, units].nonzero()
    counted = np.ones(reads.shape[1])
    counted[units] = in_fit
    adder = (reads * counted).tocsr()
    points = points.copy()
    with_unit = without_unit = np.full((len(places), points[0].size), -np.inf)
    for case in enumeration.values:
        points[rows[enumeration.parameters]] = case[:, None, None]
        outputs = densities(points).reshape(reads.shape[1], -1)
        impossible = ~np.isfinite(outputs)
        outputs[impossible] = 0
        others = (adder @ outputs)[blocks]
        obstacles = (adder @ impossible)[blocks]
        own, own_impossible = outputs[units[places]], impossible[units[places]]
        if in_fit:
            others -= own
            obstacles -= own_impossible
        is_padding = membership @ np.isnan(case)
        others[(obstacles > 0) | is_padding[blocks, None]] = -np.inf
        without_unit = np.logaddexp(without_unit, others)
        with_unit = np.logaddexp(with_unit, np.where(own_impossible, -np.inf, others + own))
    return ints(places), np.fmax(with_unit - without_unit, -np.inf)


def summed_likelihood(
    run: Posterior, conditional: DiscreteConditional, units: Ints, in_fit: bool
) -> tuple[Ints, Floats]:
    """The places of those units that a parameter bears on, and their log likelihoods by draw.

    The run has fitted all of these units, each of which is then left out in turn, or none of them.
    Where a unit has several parameters, the sum is over the one whose undrawn values matter most.
    """
    computation, cells = conditional.densities, conditional.cells
    size = len(computation.inputs) + len(computation.outputs)
    points = run.derive(computation.inputs, most=most_for(run, COPIES_IN_MEMORY * size))
    rows = np.searchsorted(computation.inputs, cells)
    dependence = computation.dependence(cells)
    passes = list(enumerations(values_to_try(conditional, points[rows]), dependence))
    cost = sum(len(each.values) for each in passes) * size
    affordable = max(MOST_DENSITIES / max(cost, 1), FEWEST_DRAWS)
    points = points[:, :, :: max(int(shape_of(run)[0] * points.shape[2] / affordable), 1)]

    densities = compiled(run, computation)
    best = np.zeros((len(units), points[0].size))
    effect = np.full(len(units), np.nan)
    for enumeration in passes:
        places, sums = summed_over(enumeration, densities, points, rows, dependence, units, in_fit)
        # Undrawn values can only raise the mean of a likelihood, or of its reciprocal.
        means = log_mean_exp(-sums if in_fit else sums)
        larger = ~(means <= effect[places])
        effect[places[larger]] = means[larger]
        best[places[larger]] = sums[larger]
    places = np.flatnonzero(~np.isnan(effect))
    return places, best[places]
