"""The order in which the rewrites of counts are tried."""

from collections.abc import Sequence

from bmodel.dsl.ir.graph import Graph, Unknown
from bmodel.dsl.reductions.counts.chains import sum_out_chains
from bmodel.dsl.reductions.counts.draft import Draft
from bmodel.dsl.reductions.counts.thinning import thin_binomial_counts, thin_poisson_counts
from bmodel.dsl.reductions.counts.totals import COUNTS, Totals
from bmodel.dsl.reductions.counts.visits import sum_out_visited_counts
from bmodel.stdlib.distributions.multivariate import MULTINOMIAL

MOST_ROUNDS = 6  # of thinning, each of which takes one level off a hierarchy of counts


def remove_counts(plain: Graph, simplified: Graph, removable: Sequence[Unknown]) -> Graph | None:
    """The simplified graph without the counts that can go exactly, or None if there are none."""
    counts = [each for each in removable if each.node.distribution in (*COUNTS, MULTINOMIAL)]
    if not counts:
        return None
    draft = Draft(plain, simplified, counts)
    totals = Totals(draft)
    for _ in range(MOST_ROUNDS):
        if not (thin_binomial_counts(totals) or thin_poisson_counts(totals)):
            break
        totals = Totals(draft)
    if sum_out_chains(totals):
        totals = Totals(draft)
    sum_out_visited_counts(totals)
    return draft.finished() if draft.recoveries else None
