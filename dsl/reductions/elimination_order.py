"""The order of a variable elimination, in rounds of variables that share no table.

The order depends only on which variables each table is over. So it serves tables of cells, which
become generated code, as well as tables of floats or of fractions.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from bmodel.dsl.ir.rows import Floats, Ints, Mask, distinct, expand_counts
from bmodel.dsl.reductions.circuit import splitmix_hash

NO_VARIABLE = -1  # pads a scope, which is a row of the variables that one table is over
MOST_PER_END = 32  # with more variables than this to each end, chains take too many rounds
SMALL_BUCKET = 2000  # so few entries cost less than a further round
COST_DIGITS = 6  # log sizes that agree to this many decimals are a tie


def stack_padded(matrices: Sequence[Ints], filler: int) -> Ints:
    """The rows of all the matrices, with the narrower ones padded on the right."""
    width = max(matrix.shape[1] for matrix in matrices)
    return np.vstack(
        [
            np.hstack([matrix, np.full((len(matrix), width - matrix.shape[1]), filler)])
            for matrix in matrices
        ]
    )


def elimination_rounds(
    scopes: Ints, sizes: Ints, to_sum: Mask, cells: Ints, *, fewest_rounds: bool
) -> Iterator[Ints]:
    """The buckets of each round: a row for each variable that goes, followed by its neighbours.

    `sizes` is each variable's number of values, and its place in `cells` breaks ties. The
    smallest buckets go first, but for `fewest_rounds` any of the smaller half may go. A round
    is worked out only on demand, so the caller can give up on a bucket that is too large.
    """
    pending = to_sum.copy()
    while pending.any():
        variable, neighbour = _neighbours(scopes, len(sizes))
        degree = np.bincount(variable, minlength=len(sizes))
        chosen = _chain_ends(variable, neighbour, degree, cells) & pending
        linked = pending & (degree > 0)
        if MOST_PER_END * chosen.sum() < linked.sum():
            log_sizes = np.bincount(variable, np.log(sizes[neighbour]), len(sizes)) + np.log(sizes)
            cost = np.where(linked, log_sizes.round(COST_DIGITS), np.inf)
            # Taking a link out of a chain makes no later table wider.
            is_small_link = (degree <= 2) & (cost <= np.log(SMALL_BUCKET))
            chosen = _cheapest(variable, neighbour, cost, cells, is_small_link | fewest_rounds)
        chosen |= pending & (degree == 0)

        rows, places = expand_counts(degree[chosen])
        buckets = np.full((chosen.sum(), 1 + degree[chosen].max()), NO_VARIABLE)
        buckets[:, 0] = np.flatnonzero(chosen)
        buckets[rows, 1 + places] = neighbour[chosen[variable]]
        yield buckets

        is_used = (chosen[scopes] & (scopes != NO_VARIABLE)).any(axis=1)
        scopes = stack_padded([scopes[~is_used], buckets[:, 1:]], NO_VARIABLE)
        pending &= ~chosen


def _neighbours(scopes: Ints, count: int) -> tuple[Ints, Ints]:
    """Each pair of variables that share a table, both ways round and sorted."""
    width = scopes.shape[1]
    first = np.repeat(scopes, width, axis=1)
    second = np.tile(scopes, width)
    is_pair = (first != NO_VARIABLE) & (second != NO_VARIABLE) & (first != second)
    return np.divmod(distinct((first * count + second)[is_pair]), count)


def _chain_ends(variable: Ints, neighbour: Ints, degree: Ints, cells: Ints) -> Mask:
    """The leaves of trees and the later ends of chains.

    From that end, chains whose last data are the same, as capture histories often are, give equal
    rows, which are computed once.
    """
    goes_first = (degree[neighbour] > 2) | (cells[variable] > cells[neighbour])
    ends = np.zeros(len(degree), dtype=bool)
    ends[variable[(degree[variable] == 1) & goes_first]] = True
    return ends


def _cheapest(variable: Ints, neighbour: Ints, cost: Floats, cells: Ints, may_hurry: Mask) -> Mask:
    """Variables of low cost that share no table. Those with infinite cost stay."""
    is_cheap = cost <= np.median(cost[np.isfinite(cost)])
    chosen: Mask = (cost == cost.min()) | (may_hurry & is_cheap)
    # Ties that go in order keep tables narrow, but take one variable a round from a chain.
    lots = np.where(may_hurry, splitmix_hash(cells, seed=len(variable)), cells.astype(np.uint64))
    rank = np.argsort(np.lexsort((lots, cost)))
    chosen[variable[rank[neighbour] < rank[variable]]] = False
    return chosen
