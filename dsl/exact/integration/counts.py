"""The values of a count that a sum runs over, and a bound on what it leaves out."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from bmodel.dsl.exact.integration.enclosure import Enclosure
from bmodel.dsl.exact.refusal import require
from bmodel.dsl.exact.variables import Points, RandomVariable, at_rows, value_at
from bmodel.dsl.ir.expr import Expr
from bmodel.dsl.ir.rows import Floats, Ints, Mask, broadcast_rows, expand_counts, ints
from bmodel.stdlib.intervals import magnitude

MOST_POINTS = 3_000_000
TOO_MUCH = "the sums and integrals would be too large"
FIRST_WIDTH = 32  # values of a count with no upper limit: doubled until they hold its mass
TAIL_MASS = 1e-22  # the most that a sum leaves out
LOST_DIGITS = 1e-11  # probabilities that add up to within this of 1 have kept their precision
ROUNDING = 1e-14  # of a sum of probabilities
# The tail is bounded in blocks that end at these multiples of the sum's length.
BLOCKS = 2.0 ** np.array([0, 1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48])


class CountSupport(NamedTuple):
    """A count's values in some rows."""

    rows: Ints  # of each value
    values: Floats
    probabilities: Floats
    is_far: Mask  # whether a value is in the latter half of a sum that was cut short
    first: Floats  # each row's least value
    widths: Floats  # each row's number of values
    beyond: Floats  # each row's probability of a value past its last
    rounding: Floats  # the relative error of each row's probabilities


def support_of(
    variable: RandomVariable, points: Points, count: int, stretch: int = 1
) -> CountSupport:
    """All the values of a bounded count, or else `stretch` times those that hold its mass."""
    low, high = (broadcast_rows(end, count) for end in variable.ends(points))
    low = np.ceil(low)
    high = np.floor(high)
    require(np.isfinite(low).all() and (low <= high).all(), "a count has no least value")
    widths = np.where(np.isfinite(high), high - low + 1, FIRST_WIDTH)
    is_open = np.isinf(high)
    while is_open.any():
        is_short = is_open & _falls_short(variable, points, low, widths, is_open)
        if not is_short.any():
            break
        widths = np.where(is_short, 2 * widths, widths)
    return _first_values(
        variable, points, low, np.where(is_open, stretch * widths, widths), is_open
    )


def _falls_short(
    variable: RandomVariable, points: Points, low: Floats, widths: Floats, is_open: Mask
) -> Mask:
    """Which rows' sums would leave out more than they may."""
    require(widths.sum() <= MOST_POINTS, TOO_MUCH)
    if variable.distribution.log_sf:
        return variable.mass_above(low + widths - 1, points) > TAIL_MASS
    # One minus a sum cannot show so small a tail, so the terms must also have died away.
    support = _first_values(variable, points, low, widths, is_open)
    far_mass = np.bincount(support.rows, support.probabilities * support.is_far, len(low))
    return np.asarray((support.beyond > LOST_DIGITS) | (far_mass > TAIL_MASS))


def _first_values(
    variable: RandomVariable, points: Points, low: Floats, widths: Floats, is_open: Mask
) -> CountSupport:
    """`widths` values from `low` on. The rows that are `is_open` have more beyond them."""
    require(widths.sum() <= MOST_POINTS, TOO_MUCH)
    declared = variable.distribution
    rows, places = expand_counts(ints(widths))
    x = low[rows] + places
    logs = value_at(variable.log_density, at_rows(points, rows) | {variable.symbol: x})
    p = broadcast_rows(np.exp(logs), len(x))
    require(np.isfinite(p).all(), f"a parameter of {declared.name} can be invalid")
    is_far = is_open[rows] & (2 * places >= widths[rows])
    is_possible = p > 0
    rows = rows[is_possible]
    x = x[is_possible]
    p = p[is_possible]
    is_far = is_far[is_possible]
    mass = np.bincount(rows, p, len(low))
    beyond = np.where(is_open & (mass < 1 - ROUNDING), 1 - mass, 0)
    if is_open.any() and (declared.log_sf or declared.log_cdf):
        beyond = np.where(is_open, variable.mass_above(low + widths - 1, points), 0)
    has_lost_digits = np.abs(mass + beyond - 1).max() > LOST_DIGITS
    if has_lost_digits and declared.log_cdf and not variable.truncated:
        p = variable.step_at(x, at_rows(points, rows))
        mass = np.bincount(rows, p, len(low))
    rounding = np.abs(mass + beyond - 1)
    return CountSupport(rows, x, p / mass[rows], is_far, low, widths, beyond, rounding)


def tail_bound(
    expr: Expr, variable: RandomVariable, points: Points, support: CountSupport
) -> Floats:
    """The most that the values past the last can add to the expression's mean, in each row.

    In each block that is the mass above its start, times the expression's largest magnitude.
    """
    bound = np.zeros(len(support.beyond))
    enclosure = Enclosure([expr], {variable.symbol})
    rows = np.flatnonzero(support.beyond > 0)
    for start, end in pairwise(BLOCKS):
        if not len(rows):
            break
        own = at_rows(points, rows)
        first = support.first[rows] + start * support.widths[rows]
        last = support.first[rows] + end * support.widths[rows]
        mass = variable.mass_above(first - 1, own)
        (limits,) = enclosure(own | {variable.symbol: first}, own | {variable.symbol: last})
        bound[rows] += np.where(mass > 0, mass * magnitude(limits).high, 0)
        rows = rows[mass > 0]
    return bound
