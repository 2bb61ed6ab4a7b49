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

from bmodel.dsl.exact.integration.counts import MOST_POINTS, TOO_MUCH, support_of, tail_bound
from bmodel.dsl.exact.integration.enclosure import Enclosure
from bmodel.dsl.exact.integration.hidden_peaks import (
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

SCORES = np.array([-20.0, -9, -4, 0, 4, 9, 20])  # the ends of the first panels
ORDER = 32  # of the Clenshaw-Curtis rule
HALVINGS = 45
MOST_PANELS = 120  # that one row may have open at once
PANEL_TOLERANCE = 1e-12  # the error of one panel, relative to the magnitude of the whole integral
EDGE_PENALTY = (
    1e4  # what lies past the last score is taken for this many times the last node's term
)
NEGLIGIBLE = 1e-70  # an error that is accepted however small the figure
MOST_STRETCH = 16  # how much further than a count's mass a sum may go to bound its tail
NARROW = 0.2  # a panel's width in normal scores
MOST_WATCHED = 10 * MOST_POINTS
# The last Chebyshev coefficients of what a panel resolves are below these shares of it.
RESOLVED_OPERATION = 1e-3
RESOLVED_LAW = 1e-6

Sums = Floats
"""Three lines with an entry for each row: the value, that of its magnitude, and the error."""
VALUE, SIZE, ERROR = range(3)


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
def _clenshaw_curtis() -> tuple[Floats, Floats, Floats]:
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
    """The mean of an expression over the variables, in each of the rows that `points` has."""
    require(count <= MOST_POINTS and count * len(watched) <= MOST_WATCHED, TOO_MUCH)
    if not variables:
        values = values_at([expr, *watched], points, count)
        sums = np.array([values[0], np.abs(values[0]), np.zeros(count)])
        return Totals(sums, values[1:], values[1:])
    if variables[0].discrete:
        return _sum_over_count(expr, variables, points, count, watched)
    return Integral(expr, variables, points, count, watched).total()


def _sum_over_count(
    expr: Expr,
    variables: Sequence[RandomVariable],
    points: Points,
    count: int,
    watched: Sequence[Expr],
    stretch: int = 1,
) -> Totals:
    """The sum over a count. Rows whose tail may still matter are summed again, twice as far."""
    variable, *rest = variables
    support = support_of(variable, points, count, stretch)
    inner_points = at_rows(points, support.rows) | {variable.symbol: support.values}
    inner = expectation(expr, rest, inner_points, len(support.rows), watched)
    terms = inner._replace(sums=support.probabilities * inner.sums)
    result = terms.by_row(support.rows, count)
    if variable.distribution.log_sf and not rest and support.beyond.any():
        tail = tail_bound(expr, variable, points, support)
    else:  # the tail is taken to hold no more than the latter half, and no larger values
        largest = np.ones(count)
        np.fmax.at(largest, support.rows, inner.sums[SIZE])
        latter_half = np.bincount(support.rows, terms.sums[SIZE] * support.is_far, count)
        tail = latter_half + support.beyond * largest
    result.sums[ERROR] += tail + support.rounding * result.sums[SIZE]
    short = np.flatnonzero(~(tail <= PANEL_TOLERANCE * result.sums[SIZE] + NEGLIGIBLE))
    if len(short) and stretch < MOST_STRETCH and np.isfinite(result.sums[SIZE]).all():
        own = at_rows(points, short)
        further = _sum_over_count(expr, variables, own, len(short), watched, 2 * stretch)
        for lines, better in zip(result, further, strict=True):
            lines[:, short] = better
    return result


class Integral:
    """The integral over the first of the variables, which is continuous, in many rows at once."""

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
        self.lost: Floats = np.zeros(count)  # each row's mass in which doubles cannot place a jump
        self.cuts: list[tuple[Ints, Floats]] = []  # the rows and scores of narrow panels' middles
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

    def _placed(self, rows: Ints, x: Floats) -> Points:
        """The points at x, with the later variables at their centres, where they turn fastest."""
        points = at_rows(self.points, rows) | {self.variable.symbol: x}
        for later in self.rest:
            size = len(x) if later.parents else 1
            centre = (
                later.ends(points)[0] if later.discrete else later.at_score(np.zeros(size), points)
            )
            points[later.symbol] = broadcast_rows(centre, len(x))
        return points

    def smooth_panels(self) -> tuple[Panels, Floats]:
        """Panels with no jump inside, and the scores of their ends."""
        rows, x, z, in_sliver = self._breakpoints()
        panels = Panels(rows[:-1], x[:-1], x[1:])
        scores = np.array([z[:-1], z[1:]])
        is_panel = rows[:-1] == rows[1:]
        is_sliver = in_sliver[:-1]
        # Doubles may be too coarse to place a jump, or to tell the variable's values apart.
        is_lost = is_panel & (is_sliver | (panels.low == panels.high))
        mass = np.abs(normal_mass(*scores)) * is_lost
        self.lost = np.bincount(panels.rows, mass * (mass > 1e-13), self.count).astype(float)
        keep = is_panel & ~is_sliver & (scores[0] < scores[1])
        return panels.where(keep), scores[:, keep]

    def _breakpoints(self) -> tuple[Ints, Floats, Floats, Mask]:
        """The fixed scores, and both ends of a sliver about each jump, in order.

        Each has its row, its value, its score, and whether a sliver follows it.
        """
        rows = np.repeat(np.arange(self.count), len(SCORES))
        z = np.tile(SCORES, self.count)
        x = self.variable.inside(z, at_rows(self.points, rows))
        opens = np.zeros(len(z))  # 1 where a sliver begins, and -1 where one ends
        if roots := switches(self.roots, self.moving):
            whole = Panels(rows[:-1], x[:-1], x[1:]).where(rows[:-1] == rows[1:])
            jumps = slivers(Enclosure(roots, self.moving), whole, self._placed)
            own_rows = np.tile(jumps.rows, 2)
            ends = np.append(jumps.low, jumps.high)
            scores = score_of(self.variable.tails(ends, at_rows(self.points, own_rows)))
            rows = np.append(rows, own_rows)
            x = np.append(x, ends)
            z = np.append(z, np.clip(scores, SCORES[0], SCORES[-1]))
            opens = np.append(opens, np.repeat([1, -1], len(jumps.rows)))
        order = np.lexsort((z, x, rows))
        return rows[order], x[order], z[order], np.cumsum(opens[order]) > 0

    def _inner(self, rows: Ints, x: Floats, watched: Sequence[Expr]) -> Totals:
        """The expectation over the later variables, at these values of the first."""
        points = at_rows(self.points, rows) | {self.variable.symbol: x}
        return expectation(self.expr, self.rest, points, len(x), watched)

    def total(self) -> Totals:
        panels, scores = self.smooth_panels()
        if not self.rest and is_flat(self.expr, {self.variable.symbol}):
            totals = self._inner(panels.rows, panels.low / 2 + panels.high / 2, self.watched)
            totals = totals._replace(sums=totals.sums * normal_mass(*scores))
            result = totals.by_row(panels.rows, self.count)
        else:
            result = self._adaptive(panels, scores)
        result.sums[ERROR] += self.lost * np.maximum(result.sums[SIZE], 1)
        return result

    def sharp_turns(self) -> Floats:
        """The expression's values about which the rule needs narrow panels."""
        self.total()
        rows = concat_indices(rows for rows, _ in self.cuts)
        z = np.hstack([[], *(scores for _, scores in self.cuts)])
        if not len(z):
            return z
        x = self.variable.inside(z, at_rows(self.points, rows))
        return np.ravel(values_at([self.expr], self._placed(rows, x), len(x)))

    def _adaptive(self, panels: Panels, scores: Floats) -> Totals:
        """Halve the panels until the rule's error in each is negligible."""
        kept: list[Totals] = []
        kept_rows: list[Ints] = []
        kept_size = np.zeros(self.count)
        for halving in range(HALVINGS):
            totals, doubt = self._by_rule(panels, scores, kept_size)
            rough: Mask = doubt > self._negligible(panels, totals.sums, kept_size)
            crowded = np.bincount(panels.rows, minlength=self.count) > MOST_PANELS
            rough &= ~crowded[panels.rows] & (halving < HALVINGS - 1)
            totals.sums[ERROR] += doubt
            kept.append(totals.where(~rough))
            kept_rows.append(panels.rows[~rough])
            kept_size += np.bincount(kept_rows[-1], kept[-1].sums[SIZE], self.count)
            if not rough.any():
                break
            panels = panels.where(rough)
            start, end = scores[:, rough]
            middle = (start + end) / 2
            is_narrow = end - start < NARROW
            self.cuts.append((panels.rows[is_narrow], middle[is_narrow]))
            panels = panels.where(np.tile(np.arange(len(start)), 2))
            scores = np.array([np.append(start, middle), np.append(middle, end)])
        whole = Totals(*map(np.hstack, zip(*kept, strict=True)))
        return whole.by_row(np.hstack(kept_rows), self.count)

    def _negligible(self, panels: Panels, sums: Sums, kept_size: Floats) -> Floats:
        """The error that is not worth halving each panel for."""
        size = kept_size + np.bincount(panels.rows, sums[SIZE], self.count)
        return np.asarray(np.maximum(PANEL_TOLERANCE * size[panels.rows] + NEGLIGIBLE, sums[ERROR]))

    def _by_rule(self, panels: Panels, scores: Floats, kept_size: Floats) -> tuple[Totals, Floats]:
        """Each panel's totals, and the error of the rule there."""
        nodes, weights, last_terms = _clenshaw_curtis()
        require(len(panels.rows) * len(nodes) <= MOST_POINTS, TOO_MUCH)
        rows, low, high = panels.where(np.repeat(np.arange(len(panels.rows)), len(nodes)))
        widths = (scores[1] - scores[0])[:, None]
        z = scores[0][:, None] + widths * nodes
        x = np.clip(self.variable.inside(z.ravel(), at_rows(self.points, rows)), low, high)
        counts = [each.symbol for each in self.rest if each.discrete]
        totals = self._inner(rows, x, [*self.watched, *self.search.checked, *counts])
        terms, least, most = (lines.reshape(len(lines), *z.shape) for lines in totals)
        terms *= widths * np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi)
        out_of_reach = ((x == TINY) | (np.abs(x) == HUGE)).reshape(z.shape)
        terms[ERROR] += terms[SIZE] * (
            out_of_reach + EDGE_PENALTY * (np.abs(z) >= SCORES[-1] - 1e-9)
        )
        sums = terms @ weights
        least = np.fmin.reduce(least, axis=2)
        most = np.fmax.reduce(most, axis=2)

        doubt = np.abs(terms[VALUE] @ last_terms).sum(axis=1)
        unresolved = self._unresolved(rows, x)
        first_own = len(self.watched)
        if self.search.checked or unresolved.any():
            first_count = len(least) - len(counts)
            doubt += self.search.error(
                panels,
                self._boxes(scores, least[first_count:], most[first_count:]),
                (least[first_own:first_count], most[first_own:first_count]),
                unresolved,
                self._negligible(panels, sums, kept_size) / 2,
            )
        return Totals(sums, least[:first_own], most[:first_own]), doubt

    def _boxes(self, scores: Floats, least_counts: Floats, most_counts: Floats) -> Boxes:
        """Each panel, with the whole range of every later variable."""
        counts = zip(least_counts, most_counts, strict=True)
        all_scores = np.outer(SCORES[[0, -1]], np.ones(scores.shape[1]))
        ranges = [scores, *(next(counts) if each.discrete else all_scores for each in self.rest)]
        start, end = np.array(ranges).transpose(1, 0, 2)
        return Boxes(np.arange(scores.shape[1]), start, end)

    def _unresolved(self, rows: Ints, x: Floats) -> Mask:
        """The panels in which an operation, or a later count's law, turns too fast for the nodes.

        The integrand may not show it: two steep rises can cancel on each side of a gap.
        """
        nodes, _, last_terms = _clenshaw_curtis()
        count = len(x) // len(nodes)
        points = self._placed(rows, x)
        values = values_at(self.operations.curved, points, len(x)).reshape(-1, count, len(nodes))
        rounding = ROUNDING * np.abs(values).max(axis=2)
        allowed = RESOLVED_OPERATION * np.ptp(values, axis=2) + rounding
        is_unresolved: Mask = (np.abs(values @ last_terms).sum(axis=2) > allowed).any(axis=0)
        for later in self.rest:
            if later.discrete and later.symbol in self.moving:
                law = support_of(later, points, len(x))
                panel, node = np.divmod(law.rows, len(nodes))
                series = label_rows([panel, ints(law.values)], len(panel))
                last = [
                    np.bincount(series, law.probabilities * term[node]) for term in last_terms.T
                ]
                roughness = np.bincount(panel[first_rows(series)], np.abs(last).sum(axis=0), count)
                is_unresolved |= roughness > RESOLVED_LAW
        return is_unresolved
