"""Counts that one binomial or multinomial thins, and that nothing else reads.

A thinned Poisson count is Poisson, and independent of what was left out. A thinned binomial count
is binomial. So the thinned row gets that law, and the count is drawn afterwards.
"""

from dataclasses import replace

import numpy as np

from bmodel.dsl.ir.expr import Expr, apply, load, take
from bmodel.dsl.ir.graph import Node
from bmodel.dsl.ir.rows import Ints, Mask, expand_counts
from bmodel.dsl.ir.values import Array, as_number
from bmodel.dsl.lowering.builder import Builder
from bmodel.dsl.lowering.formulas import operate
from bmodel.dsl.reductions.counts.totals import NONE, Totals
from bmodel.stdlib.distributions.discrete import BINOMIAL, POISSON
from bmodel.stdlib.distributions.multivariate import MULTINOMIAL
from bmodel.stdlib.primitives import TINY

HOW = "collapsed into the count that it is thinned to, and drawn afterwards"


def draw(builder: Builder, count: int, variate: str, *arguments: Expr) -> Expr:
    """`count` random numbers."""
    return as_number(operate(builder.over(count), variate, *arguments))


def share_out(builder: Builder, amounts: Expr, members: Ints, owners: Ints, means: Expr) -> None:
    """Draw Poisson counts given their sums. `owners` numbers the sum of each, in order from 0."""
    sizes = np.bincount(owners)
    if (sizes == 1).all():
        builder.write(members, amounts)
        return
    weights = Array(means + TINY, sizes[:, None], np.arange(len(sizes)))  # the means may all be 0
    rows = builder.over(len(sizes))
    builder.write(members, rows.expand(operate(rows, "random_multinomial", weights, amounts))[1])


def _thinned_once(totals: Totals, thinning: Mask) -> Mask:
    """The totals whose only reader is a marked row, with exactly the total for its size."""
    has_one_reader = totals.readers_among(totals.source_of != NONE) == 1
    is_thinned = totals.readers_among(thinning & (totals.offset == 0)) == 1
    return np.asarray(totals.is_total & has_one_reader & is_thinned)


def thin_poisson_counts(totals: Totals) -> bool:
    """Collapse sums of Poisson counts into their readers. Return whether there were any."""
    draft = totals.draft
    # A count whose mean follows another total is a link in a chain, and stays for that.
    is_free = totals.having(POISSON) & (totals.source_of == NONE)
    chosen = _thinned_once(totals, totals.having(BINOMIAL, MULTINOMIAL))
    chosen &= totals.members_among(~is_free) == 0
    if not chosen.any():
        return False
    names = np.flatnonzero(chosen)
    members = totals.members_of(chosen)
    owners = np.searchsorted(names, totals.total_of[members])
    means = draft.argument(draft.take_out(members), "lambda", members)
    total_means = draft.builder.gather(means, owners, len(names))
    draws = Builder(draft.memory)
    amounts = draft.memory.allocate(len(names))
    for node in draft.take_out(totals.readers_of(chosen)):
        places = np.searchsorted(names, totals.source_of[node.first])
        mean = take(total_means, places)
        rows = draft.builder.over(len(places))
        prob = node.arguments["prob"]
        if node.distribution is BINOMIAL:
            share = as_number(prob)
            draft.put_back(node, POISSON, {"lambda": mean * share})
            missed = draw(draws, len(places), "random_poisson", mean * (1 - share))
            draws.write(amounts[places], load(node.first) + missed)
        else:
            row, weights = rows.expand(prob)
            scale = mean / rows.reduce("add", prob)
            draft.put_back(_by_element(node), POISSON, {"lambda": take(scale, row) * weights})
            draws.write(amounts[places], draws.gather(load(node.cells), row, len(places)))
    share_out(draws, load(amounts), members, owners, means)
    draft.remove(members, draws.steps, HOW)
    return True


def _by_element(node: Node) -> Node:
    """The node with a row for each of its cells."""
    rows, _ = expand_counts(np.full(node.frame.count, node.table.shape[1]))
    return replace(node, frame=node.frame.take(rows), table=node.cells[:, None], shape=())


def thin_binomial_counts(totals: Totals) -> bool:
    """Collapse binomial counts into their observed readers. Return whether there were any."""
    draft = totals.draft
    is_binomial = totals.having(BINOMIAL)
    chosen = _thinned_once(totals, is_binomial & draft.memory.known[: totals.size])
    chosen &= is_binomial & (totals.members_among(totals.is_count) == 1)
    if not chosen.any():
        return False
    names = np.flatnonzero(chosen)
    counts = draft.take_out(names)
    all_probs = draft.argument(counts, "prob", names)
    all_sizes = draft.argument(counts, "size", names)
    draws = Builder(draft.memory)
    for node in draft.take_out(totals.readers_of(chosen)):
        cells = totals.source_of[node.first]
        places = np.searchsorted(names, cells)
        prob = take(all_probs, places)
        size = take(all_sizes, places)
        share = as_number(node.arguments["prob"])
        draft.put_back(node, BINOMIAL, {"prob": prob * share, "size": size})
        unseen = prob * (1 - share)
        chance = apply("div", unseen, unseen + (1 - prob) + TINY)
        missed = draw(draws, len(cells), "random_binomial", chance, size - load(node.first))
        draws.write(cells, load(node.first) + missed)
    draft.remove(names, draws.steps, HOW)
    return True
