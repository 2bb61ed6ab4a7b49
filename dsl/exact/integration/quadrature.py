"""The expectation of an expression over a chain of variables, with a bound on its error.

Counts are summed. A continuous variable is integrated over its normal score, piece by piece
between the expression's jumps. What lies too far out to compute counts as error, so an
expectation that does not exist is never taken for one that does.
"""

from collections.abc import Sequence
from functools import cache

import numpy as np

from bmodel.dsl.exact.integration.jumps import Cells, Enclosure, is_flat, slivers, switches
from bmodel.dsl.exact.refusal import require
from bmodel.dsl.exact.variables import Points, Variable, at_rows, between, score_of, value_at
from bmodel.dsl.ir.expr import Expr
from bmodel.dsl.ir.rows import Floats, Ints, Mask, ints, spread, wide
from bmodel.stdlib.primitives import TINY

SCORES = np.array([-20.0, -9, -4, 0, 4, 9, 20])
ORDER, HALVINGS, MOST_CELLS = 32, 45, 120
CELL_TOLERANCE = 1e-12
MOST_POINTS = 3_000_000
TOO_MUCH = "the sums and integrals would be too large"

Sums = Floats
"""Three lines with an entry for each row: the value, that of its magnitude, and the error."""


@cache
def clenshaw_curtis() -> tuple[Floats, Floats, Floats]:
    """Nodes on 0..1, their weights, and the weights of the last Chebyshev coefficients.

    The ends are nodes, so a step cannot hide between the last node and the end.
    """
    k = np.arange(ORDER + 1)
    halved = np.where(k % ORDER, 1, 0.5)
    to_series = 2 / ORDER * np.cos(np.pi * np.outer(k, k) / ORDER) * np.outer(halved, halved)
    integrals = np.where(k % 2, 0, 1 / (1 - k**2 + k % 2))
    return (1 - np.cos(np.pi * k / ORDER)) / 2, integrals @ to_series, to_series[-4:].T


def by_row(rows: Ints, sums: Sums, count: int) -> Sums:
    return np.array([np.bincount(rows, line, count) for line in sums], dtype=float)


def outcomes(variable: Variable, points: Points, count: int) -> tuple[Ints, Floats, Floats, Floats]:
    """A count's values in each row: the row, the value, its probability, and the share in doubt."""
    low, high = (wide(end, count) for end in variable.ends(points))
    low, high = np.ceil(low), np.floor(high)
    require(np.isfinite(low).all() and (low <= high).all(), "a count has no least value")
    widths = np.where(np.isfinite(high), high - low + 1, 32)
    while True:
        require(widths.sum() <= MOST_POINTS, TOO_MUCH)
        rows, places = spread(ints(widths))
        x = low[rows] + places
        logs = value_at(variable.log_density, at_rows(points, rows) | {variable.symbol: x})
        p = wide(np.exp(logs), len(x))
        require(np.isfinite(p).all(), f"a parameter of {variable.distribution.name} can be invalid")
        far = np.isinf(high[rows]) & (2 * places >= widths[rows])
        mass, beyond = np.bincount(rows, p), np.bincount(rows, p * far)
        if not (short := np.isinf(high) & ((mass < 0.999) | (beyond > 1e-22))).any():
            keep = p > 0
            if (
                np.abs(mass - 1).max() > 1e-11
                and variable.distribution.log_cdf
                and not variable.truncated
            ):
                p = p.copy()
                p[keep] = variable.step_at(x[keep], at_rows(points, rows[keep]))
                mass = np.bincount(rows, p)
            return rows[keep], x[keep], (p / mass[rows])[keep], (far + abs(mass - 1)[rows])[keep]
        widths = np.where(short, 2 * widths, widths)


def expectation(expr: Expr, variables: Sequence[Variable], points: Points, count: int) -> Sums:
    """Over the variables, in each of the rows that `points` describes."""
    require(count <= MOST_POINTS, TOO_MUCH)
    if not variables:
        values = wide(value_at(expr, points), count)
        return np.array([values, np.abs(values), np.zeros(count)])
    first, *rest = variables
    if not first.discrete:
        return Integral(expr, first, rest, points, count).total()
    rows, x, p, doubt = outcomes(first, points, count)
    sums = p * expectation(expr, rest, at_rows(points, rows) | {first.symbol: x}, len(x))
    sums[2] += doubt * sums[1]
    return by_row(rows, sums, count)


class Integral:
    """Over one continuous variable, in many rows at once."""

    def __init__(
        self, expr: Expr, variable: Variable, rest: Sequence[Variable], points: Points, count: int
    ) -> None:
        self.expr, self.variable, self.rest = expr, variable, rest
        self.points, self.count = points, count
        self.lost = np.zeros(count)

    def placed(self, rows: Ints, x: Floats) -> Points:
        """With the later variables at their centres, which is where their effect turns fastest."""
        points = at_rows(self.points, rows) | {self.variable.symbol: x}
        for later in self.rest:
            size = len(x) if later.parents else 1
            centre = (
                later.ends(points)[0] if later.discrete else later.at_score(np.zeros(size), points)
            )
            points[later.symbol] = wide(centre, len(x))
        return points

    def inside(self, z: Floats, rows: Ints) -> Floats:
        """The variable at these scores, kept off the ends of its support."""
        points = at_rows(self.points, rows)
        x, (low, high) = self.variable.at_score(z, points), self.variable.ends(points)
        require(
            not np.isnan(x).any(),
            f"a parameter of {self.variable.distribution.name} can be invalid",
        )
        low, high = np.where(low == 0, TINY, np.nextafter(low, np.inf)), np.nextafter(high, -np.inf)
        return np.clip(x, np.maximum(low, -1e300), np.minimum(high, 1e300))

    def smooth_cells(self) -> tuple[Cells, Floats]:
        """Cells with no jump inside, and the scores of their ends."""
        rows, z = np.repeat(np.arange(self.count), len(SCORES)), np.tile(SCORES, self.count)
        x, opens = self.inside(z, rows), np.zeros(len(z))
        moving = {self.variable.symbol}
        for later in self.rest:
            moving |= {later.symbol} if later.parents & moving else set()
        if roots := switches(self.expr, moving):
            whole = Cells(rows[:-1], x[:-1], x[1:]).where(rows[:-1] == rows[1:])
            found = slivers(Enclosure(roots, moving), whole, self.placed)
            own, ends = np.tile(found.rows, 2), np.append(found.low, found.high)
            scores = score_of(self.variable.tails(ends, at_rows(self.points, own)))
            rows, x = np.append(rows, own), np.append(x, ends)
            z = np.append(z, np.clip(scores, SCORES[0], SCORES[-1]))
            opens = np.append(opens, np.repeat([1, -1], len(found.rows)))
        order = np.lexsort((z, x, rows))
        rows, x, z = rows[order], x[order], z[order]
        cells, scores = Cells(rows[:-1], x[:-1], x[1:]), np.array([z[:-1], z[1:]])
        joined, sliver = rows[:-1] == rows[1:], np.cumsum(opens[order])[:-1] > 0
        # Doubles may be too coarse to place a jump, or to tell the variable's values apart.
        mass = np.abs(self.masses(scores)) * (joined & (sliver | (cells.low == cells.high)))
        self.lost = by_row(cells.rows, (mass * (mass > 1e-13))[None], self.count)[0]
        keep = joined & ~sliver & (scores[0] < scores[1])
        return cells.where(keep), scores[:, keep]

    @staticmethod
    def masses(scores: Floats) -> Floats:
        from scipy.special import ndtr

        return between(*((ndtr(z), ndtr(-z)) for z in scores))

    def inner(self, rows: Ints, x: Floats) -> Sums:
        points = at_rows(self.points, rows) | {self.variable.symbol: x}
        return expectation(self.expr, self.rest, points, len(x))

    def total(self) -> Sums:
        cells, scores = self.smooth_cells()
        if not self.rest and is_flat(self.expr, {self.variable.symbol}):
            sums = self.inner(cells.rows, cells.low / 2 + cells.high / 2) * self.masses(scores)
            result = by_row(cells.rows, sums, self.count)
        else:
            result = self.adaptive(cells, scores)
        result[2] += self.lost * np.maximum(result[1], 1)
        return result

    def adaptive(self, cells: Cells, scores: Floats) -> Sums:
        result = np.zeros((3, self.count))
        for halving in range(HALVINGS):
            sums, roughness = self.by_rule(cells, scores)
            scale = result[1] + np.bincount(cells.rows, sums[1], self.count)
            crowded = np.bincount(cells.rows, minlength=self.count) > MOST_CELLS
            rough: Mask = roughness > np.maximum(CELL_TOLERANCE * scale[cells.rows], sums[2])
            rough &= ~crowded[cells.rows] & (halving < HALVINGS - 1)
            sums[2] += roughness
            result += by_row(cells.rows[~rough], sums[:, ~rough], self.count)
            if not rough.any():
                break
            cells, (start, end) = cells.where(rough), scores[:, rough]
            cells, middle = cells.where(np.tile(np.arange(len(start)), 2)), (start + end) / 2
            scores = np.array([np.append(start, middle), np.append(middle, end)])
        return result

    def by_rule(self, cells: Cells, scores: Floats) -> tuple[Sums, Floats]:
        """Each cell's sums, and how far the rule is from having converged there."""
        nodes, weights, last_terms = clenshaw_curtis()
        require(len(cells.rows) * len(nodes) <= MOST_POINTS, TOO_MUCH)
        rows, low, high = cells.where(np.repeat(np.arange(len(cells.rows)), len(nodes)))
        widths = (scores[1] - scores[0])[:, None]
        z = scores[0][:, None] + widths * nodes
        x = np.clip(self.inside(z.ravel(), rows), low, high)
        sums = self.inner(rows, x).reshape(3, *z.shape)
        sums *= widths * np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi)
        out_of_reach = ((x == TINY) | (np.abs(x) == 1e300)).reshape(z.shape)
        sums[2] += sums[1] * (out_of_reach + 1e4 * (np.abs(z) >= SCORES[-1] - 1e-9))
        return sums @ weights, np.abs(sums[0] @ last_terms).sum(axis=1)
