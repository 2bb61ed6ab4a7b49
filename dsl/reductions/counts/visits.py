"""Counts that several binomials observe, as in N-mixture models and removal sampling.

The binomial coefficients multiply to a polynomial in the count N. Write it as a sum over k of
c[k] N (N - 1) ... (N - k + 1). The sum over all N of each such term has a closed form, so what is
left is a finite sum over k. In a survey, k is the number of distinct individuals that were seen:
at least the largest count, and at most the sum of the counts. It becomes an unknown, to be summed
out like any other, and N is k plus those that were never seen.
"""

from dataclasses import dataclass

import numpy as np

from bmodel.dsl.ir.expr import ONE, ZERO, Expr, apply, data, load, pick, take
from bmodel.dsl.ir.graph import Node, Term, Unknown
from bmodel.dsl.ir.rows import Floats, Ints, Mask, expand_counts, first_rows, ints, label_rows
from bmodel.dsl.ir.steps import Piece, assign
from bmodel.dsl.ir.values import as_number
from bmodel.dsl.lowering.builder import Builder
from bmodel.dsl.lowering.laws import Law
from bmodel.dsl.reductions.counts.draft import Draft
from bmodel.dsl.reductions.counts.thinning import share_out
from bmodel.dsl.reductions.counts.totals import Totals
from bmodel.dsl.reductions.summation import MOST_VALUES
from bmodel.stdlib.distributions.discrete import BINOMIAL, NEGATIVE_BINOMIAL, POISSON

HOW = "summed over all its values in closed form, and drawn afterwards"
MOST_ROOTS = 20_000_000  # of all the polynomials together


@dataclass(frozen=True)
class _Prior:
    """What the law of some totals gives, when each individual is missed with some probability."""

    log_mass: Expr  # of the term whose k is the least
    log_growth: Expr  # from that term to the one whose k is `extra` more, apart from c[k]
    unseen: Law  # of N - k


def _poisson(rows: Builder, mean: Expr, log_missed: Expr, least: Expr, extra: Expr) -> _Prior:
    return _Prior(
        least * apply("log", mean) + mean * apply("expm1", log_missed),
        extra * (apply("log", mean) + log_missed),
        Law(rows, POISSON, {"lambda": mean * apply("exp", log_missed)}),
    )


def _negative_binomial(
    rows: Builder, prob: Expr, size: Expr, log_missed: Expr, least: Expr, extra: Expr
) -> _Prior:
    stop = prob - (1 - prob) * apply("expm1", log_missed)
    log_odds = apply("log", 1 - prob) - apply("log", stop)
    log_none = size * (apply("log", prob) - apply("log", stop))
    return _Prior(
        log_none + apply("log_rising", size, least) + least * log_odds,
        apply("log_rising", size + least, extra) + extra * (log_odds + log_missed),
        Law(rows, NEGATIVE_BINOMIAL, {"prob": stop, "size": size + least + extra}),
    )


def least_values(totals: Totals, readers: Ints) -> Ints:
    """For each total, the least value that these observed readers allow."""
    least = np.zeros(totals.size, dtype=np.int64)
    needed = totals.draft.memory.values[readers] - totals.offset[readers]
    np.maximum.at(least, totals.source_of[readers], ints(needed))
    return least


def take_out_visits(totals: Totals, readers: Ints, names: Ints, least: Ints) -> Expr:
    """Replace observed binomial rows by their terms at each total's `least` value, less the
    falling factorials. Return the log probability that all miss an individual, for each name.
    """
    draft = totals.draft
    places = np.zeros(totals.size, dtype=np.int64)
    places[names] = np.arange(len(names))
    misses = []
    for node in draft.take_out(readers):
        seen = data(draft.memory.values[node.first])
        sources = totals.source_of[node.first]
        prob = as_number(node.arguments["prob"])
        log_miss = apply("log", 1 - prob)
        missed = data(least[sources] + totals.offset[node.first]) - seen
        value = seen * apply("log", prob) + missed * log_miss - apply("lgamma", seen + 1)
        draft.terms.append(Term(node.first, value, node))
        misses.append(Piece(places[sources], log_miss))
    return draft.builder.gather_all(misses, len(names))


def _spare_roots(totals: Totals, readers: Ints, least: Ints) -> tuple[Mask, Ints, Ints]:
    """Which totals' polynomials have every root below their least value, and the other roots.

    Those come in order of their totals, which are returned too.
    """
    reader, place = expand_counts(ints(totals.draft.memory.values[readers]))
    roots = place - ints(totals.offset[readers])[reader]
    owners = totals.source_of[readers][reader]
    is_spare = np.ones(len(roots), dtype=bool)
    is_spare[first_rows(label_rows([owners, roots], len(roots)))] = False
    is_spare |= roots < 0
    has_all = np.bincount(owners[~is_spare], minlength=totals.size) == least
    return has_all, owners[is_spare], roots[is_spare]


def _log_coefficients(gaps: Floats, degrees: Ints) -> Floats:
    """log c[least + i] in column i, for rows of `degrees` spare roots, each `gaps` below `least`.

    A root r turns c[k] into c[k - 1] + (k - r) c[k]. The ratios of neighbours are kept, since the
    coefficients themselves would overflow.
    """
    places = np.arange(gaps.shape[1] + 1)
    ratios = np.zeros((len(gaps), len(places)))  # c[least + i] / c[least + i - 1]
    for done in range(gaps.shape[1]):
        rows = np.flatnonzero(degrees > done)
        gap = gaps[rows, done, None]
        old = ratios[rows, : done + 2]
        growth = 1 + (gap + places[1 : done + 2]) * old[:, 1:]
        ratios[rows, 1] = growth[:, 0] / gap[:, 0]
        ratios[rows, 2 : done + 2] = old[:, 1:-1] * growth[:, 1:] / growth[:, :-1]
    with np.errstate(divide="ignore"):
        logs = np.log(ratios)
    logs[:, 0] = np.log(gaps).sum(axis=1)
    return np.cumsum(logs, axis=1)


def _coefficient_tables(draft: Draft, owners: Ints, gaps: Ints, degrees: Ints) -> Ints:
    """For each total, the first cell of its log coefficients. Equal totals share theirs."""
    padded = np.ones((len(degrees), degrees.max()))
    padded[expand_counts(degrees)] = gaps[np.lexsort((gaps, owners))]
    kinds = label_rows([degrees, *padded.T], len(degrees))
    first = first_rows(kinds)
    logs = _log_coefficients(padded[first], degrees[first])
    return np.asarray(draft.builder.store(data(logs.ravel()), logs.size) + kinds * logs.shape[1])


def sum_out_visited_counts(totals: Totals) -> None:
    """Remove the Poisson and negative binomial totals whose readers are all observed binomials."""
    draft = totals.draft
    is_visit = totals.having(BINOMIAL) & draft.memory.known[: totals.size]
    is_lone = totals.members_among(totals.is_count) == 1
    chosen = totals.members_among(~totals.having(POISSON)) == 0
    chosen |= is_lone & totals.having(NEGATIVE_BINOMIAL)
    chosen &= totals.is_total & (totals.readers_among(~is_visit) == 0)
    readers = totals.readers_of(chosen)
    if not chosen.any() or draft.memory.values[readers].sum() > MOST_ROOTS:
        return
    least = least_values(totals, readers)
    has_all, owners, roots = _spare_roots(totals, readers, least)
    degrees = np.bincount(owners, minlength=totals.size)
    chosen &= has_all & (degrees < MOST_VALUES)
    if chosen.any():
        gaps = least[owners] - roots
        kept = chosen[owners]
        tables = np.zeros(totals.size, dtype=np.int64)
        tables[chosen] = _coefficient_tables(draft, owners[kept], gaps[kept], degrees[chosen])
        for plate in [part for node in draft.nodes for part in node.where(chosen[node.first])]:
            _sum_out(totals, plate, least, degrees, tables)


def _sum_out(totals: Totals, plate: Node, least: Ints, degrees: Ints, tables: Ints) -> None:
    """Remove the totals that are named by the rows of one node."""
    draft = totals.draft
    chosen = draft.mask(plate.first)
    names = np.flatnonzero(chosen)
    members = totals.members_of(chosen)
    owners = np.searchsorted(names, totals.total_of[members])
    nodes = draft.take_out(members)
    log_missed = take_out_visits(totals, totals.readers_of(chosen), names, least)
    free = np.flatnonzero(degrees[names])
    extras = draft.memory.allocate(len(names))
    draft.memory.fix(np.delete(extras, free), 0)
    extra = load(extras)
    draws = Builder(draft.memory, len(names))
    means = draft.argument(nodes, "lambda", members)
    given = (log_missed, data(least[names]), extra)
    if plate.distribution is POISSON:
        prior = _poisson(draws, draft.builder.gather(means, owners, len(names)), *given)
    else:
        prob = draft.argument(nodes, "prob", names)
        prior = _negative_binomial(draws, prob, draft.argument(nodes, "size", names), *given)
    draft.terms.append(Term(names, prior.log_mass, plate))
    if len(free):
        highest = degrees[names[free]]
        coefficient = pick(tables[names[free]], (take(extra, free) + 1, ONE, data(highest + 1)))
        draft.terms.append(Term(names[free], coefficient + take(prior.log_growth, free), plate))
        bounds = np.zeros(len(free)), highest.astype(float)
        draft.added.append(Unknown(plate, extras[free, None], *bounds, True))
    amounts = data(least[names]) + extra + as_number(prior.unseen.draw())
    share_out(draws, amounts, members, owners, means)
    draft.remove(members, draws.steps, HOW, [assign(extras[free], ZERO)] if len(free) else [])
