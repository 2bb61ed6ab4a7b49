"""The expectation of an expression over a chain of variables, with a bound on its error.

Counts are summed. A continuous variable is integrated over its normal score, piece by piece
between the expression's jumps. What the rule's nodes may have missed counts as error, and so does
what lies too far out to compute: an expectation that does not exist is never taken for one that
does.
"""

from collections.abc import Sequence
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np

from bmodel.dsl.exact.integration.counts import MOST_POINTS, TOO_MUCH, outcomes, tail_bound
from bmodel.dsl.exact.integration.enclosure import Enclosure
from bmodel.dsl.exact.integration.hidden import (
    ROUNDING,
    Boxes,
    IntervalOperations,
    PeakSearch,
    operations_of,
)
from bmodel.dsl.exact.integration.jumps import Panels, is_flat, slivers, switches
from bmodel.dsl.exact.refusal import require
from bmodel.dsl.exact.variables import (
    HUGE,
    Points,
    RandomVariable,
    at_rows,
    normal_mass,
    score_of,
    values_at,
)
from bmodel.dsl.ir.expr import Expr
from bmodel.dsl.ir.rows import (
    Floats,
    Ints,
    Mask,
    broadcast_rows,
    concat_indices,
    first_rows,
    ints,
    label_rows,
)
from bmodel.stdlib.primitives import TINY

SCORES = np.array([-20.0, -9, -4, 0, 4, 9, 20])
ORDER, HALVINGS, MOST_CELLS = 32, 45, 120
CELL_TOLERANCE = 1e-12
NEGLIGIBLE = 1e-70  # an error that is accepted however small the figure
MOST_STRETCH = 16  # how much further than a count's mass a sum may go to bound its tail
NARROW = 0.2  # a cell's width in normal scores
MOST_WATCHED = 10 * MOST_POINTS
# The last Chebyshev coefficients of what a cell resolves are below these shares of it.
RESOLVED_OPERATION, RESOLVED_LAW = 1e-3, 1e-6

Sums = Floats
"""Three lines with an entry for each row: the value, that of its magnitude, and the error."""


class Totals(NamedTuple):
    """An expectation in each row, and the extremes that were met on the way to it."""

    sums: Sums
    least: Floats  # a line for each watched expression
    most: Floats

    def where(self, keep: Mask) -> "Totals":
        return Totals(*(lines[:, keep] for lines in self))

    def by_row(self, rows: Ints, count: int) -> "Totals":
        """Gather these entries into the rows that they belong to."""
        sums = np.array([np.bincount(rows, line, count) for line in self.sums], dtype=float)
        least, most = np.full((2, len(self.least), count), np.nan)
        for line in range(len(least)):
            np.fmin.at(least[line], rows, self.least[line])
            np.fmax.at(most[line], rows, self.most[line])
        return Totals(sums, least, most)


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


def expectation(
    expr: Expr,
    variables: Sequence[RandomVariable],
    points: Points,
    count: int,
    watched: Sequence[Expr] = (),
) -> Totals:
    """Over the variables, in each of the rows that `points` describes."""
    require(count <= MOST_POINTS and count * len(watched) <= MOST_WATCHED, TOO_MUCH)
    if not variables:
        values = values_at([expr, *watched], points, count)
        sums = np.array([values[0], np.abs(values[0]), np.zeros(count)])
        return Totals(sums, values[1:], values[1:])
    if variables[0].discrete:
        return summation(expr, variables, points, count, watched)
    return Integral(expr, variables, points, count, watched).total()


def summation(
    expr: Expr,
    variables: Sequence[RandomVariable],
    points: Points,
    count: int,
    watched: Sequence[Expr],
    stretch: int = 1,
) -> Totals:
    """Over a count. Rows whose tail may still matter are summed again, twice as far."""
    variable, *rest = variables
    found = outcomes(variable, points, count, stretch)
    inner_points = at_rows(points, found.rows) | {variable.symbol: found.values}
    inner = expectation(expr, rest, inner_points, len(found.rows), watched)
    terms = inner._replace(sums=found.probabilities * inner.sums)
    result = terms.by_row(found.rows, count)
    if variable.distribution.log_sf and not rest and found.beyond.any():
        tail = tail_bound(expr, variable, points, found)
    else:  # the tail is taken to hold no more than the latter half, and no larger values
        largest = np.ones(count)
        np.fmax.at(largest, found.rows, inner.sums[1])
        tail = np.bincount(found.rows, terms.sums[1] * found.is_far, count) + found.beyond * largest
    result.sums[2] += tail + found.rounding * result.sums[1]
    (short,) = np.nonzero(~(tail <= CELL_TOLERANCE * result.sums[1] + NEGLIGIBLE))
    if len(short) and stretch < MOST_STRETCH and np.isfinite(result.sums[1]).all():
        own = at_rows(points, short)
        further = summation(expr, variables, own, len(short), watched, 2 * stretch)
        for lines, better in zip(result, further, strict=True):
            lines[:, short] = better
    return result


class Integral:
    """Over the first of the variables, which is continuous, in many rows at once."""

    def __init__(
        self,
        expr: Expr,
        variables: Sequence[RandomVariable],
        points: Points,
        count: int,
        watched: Sequence[Expr] = (),
    ) -> None:
        self.expr = expr
        self.variable, *self.rest = variables
        self.points = points
        self.count = count
        self.watched = watched
        self.lost: Floats = np.zeros(count)
        self.cuts: list[tuple[Ints, Floats]] = []  # the rows and scores of narrow cells' middles
        # The variable acts through the expression, and through the laws of its descendants.
        self.moving = {self.variable.symbol}
        self.roots = [expr]
        for later in self.rest:
            if later.parents & self.moving:
                self.moving.add(later.symbol)
                self.roots += [*later.arguments.values(), later.lower, later.upper]

    @cached_property
    def operations(self) -> IntervalOperations:
        return operations_of(self.roots, self.moving, self.rest)

    @cached_property
    def search(self) -> PeakSearch:
        return PeakSearch(self.expr, [self.variable, *self.rest], self.operations, self.points)

    def placed(self, rows: Ints, x: Floats) -> Points:
        """With the later variables at their centres, which is where their effect turns fastest."""
        points = at_rows(self.points, rows) | {self.variable.symbol: x}
        for later in self.rest:
            size = len(x) if later.parents else 1
            centre = (
                later.ends(points)[0] if later.discrete else later.at_score(np.zeros(size), points)
            )
            points[later.symbol] = broadcast_rows(centre, len(x))
        return points

    def smooth_cells(self) -> tuple[Panels, Floats]:
        """Cells with no jump inside, and the scores of their ends."""
        rows, z = np.repeat(np.arange(self.count), len(SCORES)), np.tile(SCORES, self.count)
        x = self.variable.inside(z, at_rows(self.points, rows))
        opens = np.zeros(len(z))
        if roots := switches(self.roots, self.moving):
            whole = Panels(rows[:-1], x[:-1], x[1:]).where(rows[:-1] == rows[1:])
            found = slivers(Enclosure(roots, self.moving), whole, self.placed)
            own, ends = np.tile(found.rows, 2), np.append(found.low, found.high)
            scores = score_of(self.variable.tails(ends, at_rows(self.points, own)))
            rows, x = np.append(rows, own), np.append(x, ends)
            z = np.append(z, np.clip(scores, SCORES[0], SCORES[-1]))
            opens = np.append(opens, np.repeat([1, -1], len(found.rows)))
        order = np.lexsort((z, x, rows))
        rows, x, z = rows[order], x[order], z[order]
        cells, scores = Panels(rows[:-1], x[:-1], x[1:]), np.array([z[:-1], z[1:]])
        adjacent, sliver = rows[:-1] == rows[1:], np.cumsum(opens[order])[:-1] > 0
        # Doubles may be too coarse to place a jump, or to tell the variable's values apart.
        mass = np.abs(normal_mass(*scores)) * (adjacent & (sliver | (cells.low == cells.high)))
        self.lost = np.bincount(cells.rows, mass * (mass > 1e-13), self.count).astype(float)
        keep = adjacent & ~sliver & (scores[0] < scores[1])
        return cells.where(keep), scores[:, keep]

    def inner(self, rows: Ints, x: Floats, watched: Sequence[Expr]) -> Totals:
        points = at_rows(self.points, rows) | {self.variable.symbol: x}
        return expectation(self.expr, self.rest, points, len(x), watched)

    def total(self) -> Totals:
        cells, scores = self.smooth_cells()
        if not self.rest and is_flat(self.expr, {self.variable.symbol}):
            found = self.inner(cells.rows, cells.low / 2 + cells.high / 2, self.watched)
            found = found._replace(sums=found.sums * normal_mass(*scores))
            result = found.by_row(cells.rows, self.count)
        else:
            result = self.adaptive(cells, scores)
        result.sums[2] += self.lost * np.maximum(result.sums[1], 1)
        return result

    def sharp_turns(self) -> Floats:
        """The expression's values about which the rule needs narrow cells."""
        self.total()
        rows = concat_indices(rows for rows, _ in self.cuts)
        z = np.hstack([[], *(scores for _, scores in self.cuts)])
        if not len(z):
            return z
        x = self.variable.inside(z, at_rows(self.points, rows))
        return np.ravel(values_at([self.expr], self.placed(rows, x), len(x)))

    def adaptive(self, cells: Panels, scores: Floats) -> Totals:
        kept, kept_rows = list[Totals](), list[Ints]()
        kept_size = np.zeros(self.count)
        for halving in range(HALVINGS):
            found, doubt = self.by_rule(cells, scores, kept_size)
            rough: Mask = doubt > self.negligible(cells, found.sums, kept_size)
            crowded = np.bincount(cells.rows, minlength=self.count) > MOST_CELLS
            rough &= ~crowded[cells.rows] & (halving < HALVINGS - 1)
            found.sums[2] += doubt
            kept.append(found.where(~rough))
            kept_rows.append(cells.rows[~rough])
            kept_size += np.bincount(kept_rows[-1], kept[-1].sums[1], self.count)
            if not rough.any():
                break
            cells, (start, end) = cells.where(rough), scores[:, rough]
            is_narrow = end - start < NARROW
            self.cuts.append((cells.rows[is_narrow], (start + end)[is_narrow] / 2))
            cells, middle = cells.where(np.tile(np.arange(len(start)), 2)), (start + end) / 2
            scores = np.array([np.append(start, middle), np.append(middle, end)])
        whole = Totals(*map(np.hstack, zip(*kept, strict=True)))
        return whole.by_row(np.hstack(kept_rows), self.count)

    def negligible(self, cells: Panels, sums: Sums, kept_size: Floats) -> Floats:
        """The error that is not worth halving each cell for."""
        size = kept_size + np.bincount(cells.rows, sums[1], self.count)
        return np.asarray(np.maximum(CELL_TOLERANCE * size[cells.rows] + NEGLIGIBLE, sums[2]))

    def by_rule(self, cells: Panels, scores: Floats, kept_size: Floats) -> tuple[Totals, Floats]:
        """Each cell's totals, and the error of the rule there."""
        nodes, weights, last_terms = clenshaw_curtis()
        require(len(cells.rows) * len(nodes) <= MOST_POINTS, TOO_MUCH)
        rows, low, high = cells.where(np.repeat(np.arange(len(cells.rows)), len(nodes)))
        widths = (scores[1] - scores[0])[:, None]
        z = scores[0][:, None] + widths * nodes
        x = np.clip(self.variable.inside(z.ravel(), at_rows(self.points, rows)), low, high)
        counts = [each.symbol for each in self.rest if each.discrete]
        found = self.inner(rows, x, [*self.watched, *self.search.checked, *counts])
        terms, least, most = (lines.reshape(len(lines), *z.shape) for lines in found)
        terms *= widths * np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi)
        out_of_reach = ((x == TINY) | (np.abs(x) == HUGE)).reshape(z.shape)
        terms[2] += terms[1] * (out_of_reach + 1e4 * (np.abs(z) >= SCORES[-1] - 1e-9))
        sums = terms @ weights
        least, most = np.fmin.reduce(least, axis=2), np.fmax.reduce(most, axis=2)

        doubt = np.abs(terms[0] @ last_terms).sum(axis=1)
        unresolved = self.unresolved(rows, x)
        first_own = len(self.watched)
        if self.search.checked or unresolved.any():
            first_count = len(least) - len(counts)
            doubt += self.search.error(
                cells,
                self.boxes(scores, least[first_count:], most[first_count:]),
                (least[first_own:first_count], most[first_own:first_count]),
                unresolved,
                self.negligible(cells, sums, kept_size) / 2,
            )
        return Totals(sums, least[:first_own], most[:first_own]), doubt

    def boxes(self, scores: Floats, least_counts: Floats, most_counts: Floats) -> Boxes:
        """Each cell, with the whole range of every later variable."""
        counts = zip(least_counts, most_counts, strict=True)
        all_scores = np.outer(SCORES[[0, -1]], np.ones(scores.shape[1]))
        ranges = [scores, *(next(counts) if each.discrete else all_scores for each in self.rest)]
        start, end = np.array(ranges).transpose(1, 0, 2)
        return Boxes(np.arange(scores.shape[1]), start, end)

    def unresolved(self, rows: Ints, x: Floats) -> Mask:
        """The cells in which an operation, or a later count's law, turns too fast for the nodes.

        The integrand may not show it: two steep rises can cancel on each side of a gap.
        """
        nodes, _, last_terms = clenshaw_curtis()
        count = len(x) // len(nodes)
        points = self.placed(rows, x)
        values = values_at(self.operations.curved, points, len(x)).reshape(-1, count, len(nodes))
        allowed = RESOLVED_OPERATION * np.ptp(values, axis=2) + ROUNDING * np.abs(values).max(
            axis=2
        )
        found: Mask = (np.abs(values @ last_terms).sum(axis=2) > allowed).any(axis=0)
        for later in self.rest:
            if later.discrete and later.symbol in self.moving:
                law = outcomes(later, points, len(x))
                cell, node = np.divmod(law.rows, len(nodes))
                series = label_rows([cell, ints(law.values)], len(cell))
                last = [
                    np.bincount(series, law.probabilities * term[node]) for term in last_terms.T
                ]
                roughness = np.bincount(cell[first_rows(series)], np.abs(last).sum(axis=0), count)
                found |= roughness > RESOLVED_LAW
        return found
