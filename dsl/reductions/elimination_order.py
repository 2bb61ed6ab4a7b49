"""The order of a variable elimination, in rounds of variables that share no table.

The order depends only on which variables each table is over. So it serves tables of cells, which
become generated code, as well as tables of floats or of fractions.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bmodel.dsl.ir.connectivity import component_labels
from bmodel.dsl.ir.digests import splitmix_hash
from bmodel.dsl.ir.rows import Floats, Ints, Mask, distinct, expand_counts, ints, starts_of
from bmodel.dsl.reductions.tables import NO_VARIABLE, stack_padded

MOST_PER_END = 32  # with more variables than this to each end, chains take too many rounds
SMALL_BUCKET = 2000  # so few entries cost less than a further round
COST_DIGITS = 6  # log sizes that agree to this many decimals are a tie


@dataclass(frozen=True)
class Paths:
    """Connected components in which each variable shares tables with the next and the last only."""

    variables: Ints  # one path after another
    lengths: Ints

    @cached_property
    def to_end(self) -> Ints:
        """How many variables follow each on its path."""
        paths, places = expand_counts(self.lengths)
        return self.lengths[paths] - 1 - places

    @cached_property
    def previous(self) -> Ints:
        """The variable before each, or NO_VARIABLE."""
        return np.where(np.roll(self.to_end, 1) == 0, NO_VARIABLE, np.roll(self.variables, 1))

    def where(self, keep: Mask) -> "Paths":
        return Paths(self.variables[np.repeat(keep, self.lengths)], self.lengths[keep])


def elimination_rounds(
    scopes: Ints, sizes: Ints, to_sum: Mask, cells: Ints, *, fewest_rounds: bool
) -> Iterator[Ints]:
    """The buckets of each round, as in `next_round`.

    A round is worked out only on demand, so the caller can give up on a bucket that is too large.
    """
    pending = to_sum.copy()
    while pending.any():
        buckets = next_round(scopes, sizes, pending, cells, fewest_rounds=fewest_rounds)
        yield buckets
        scopes = scopes_after(scopes, buckets)
        pending[buckets[:, 0]] = False


def next_round(
    scopes: Ints, sizes: Ints, pending: Mask, cells: Ints, *, fewest_rounds: bool
) -> Ints:
    """A bucket for each variable that goes next: a row with it, followed by its neighbours.

    `sizes` is each variable's number of values, and its place in `cells` breaks ties. The
    smallest buckets go first, but for `fewest_rounds` any of the smaller half may go.
    """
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
    return buckets


def places_in_components(scopes: Ints, cells: Ints) -> Ints:
    """Number the variables of each connected component in the order of their cells, up to 0.

    With ties broken by these, like components are summed in one order, and so share their sums.
    """
    labels = component_labels(len(cells), *_neighbours(scopes, len(cells)))
    places = np.empty_like(cells)
    places[np.lexsort((-cells, labels))] = -expand_counts(np.bincount(labels))[1]
    return places


def scopes_after(scopes: Ints, buckets: Ints) -> Ints:
    """The scopes of the tables that there are after a round."""
    is_used = np.isin(scopes, buckets[:, 0]).any(axis=1)
    return stack_padded([scopes[~is_used], buckets[:, 1:]], NO_VARIABLE)


def paths_among(scopes: Ints, pending: Mask, cells: Ints) -> Paths:
    """The components that are paths, each from the end with the earlier cell."""
    variable, neighbour = _neighbours(scopes, len(pending))
    degree = np.bincount(variable, minlength=len(pending))
    # A walk takes each pair's edge, and goes straight on until it meets an end or a fork.
    first_edge = starts_of(degree)[neighbour]
    onward = first_edge + (neighbour[first_edge] == variable)
    goes_on = degree[neighbour] == 2
    last_edge = np.where(goes_on, onward, np.arange(len(variable)))
    distance = ints(goes_on)
    for _ in range(len(variable).bit_length()):  # each round doubles the reach
        if not goes_on[last_edge].any():
            break
        distance += distance[last_edge]
        last_edge = last_edge[last_edge]
    stop = neighbour[last_edge]

    is_path = pending & (degree <= 2)
    is_path[variable[degree[stop] != 1]] = False
    start = np.arange(len(pending))
    place = np.zeros(len(pending), dtype=np.int64)
    # An end's other stop is itself, and an inner variable has two edges side by side.
    other_edge = starts_of(degree)[variable] * 2 + 1 - np.arange(len(variable))
    other_stop = np.where(degree[variable] == 2, stop.take(other_edge, mode="clip"), variable)
    leads_to_start = cells[stop] < cells[other_stop]
    start[variable[leads_to_start]] = stop[leads_to_start]
    place[variable[leads_to_start]] = distance[leads_to_start] + 1
    members = np.flatnonzero(is_path)
    lengths = np.bincount(start[members])
    return Paths(members[np.lexsort((place[members], start[members]))], lengths[lengths > 0])


def _neighbours(scopes: Ints, count: int) -> tuple[Ints, Ints]:
    """Each pair of variables that share a table, both ways round and sorted."""
    width = scopes.shape[1]
    first = np.repeat(scopes, width, axis=1)
    second = np.tile(scopes, width)
    is_pair = (first != NO_VARIABLE) & (second != NO_VARIABLE) & (first != second)
    return np.divmod(distinct((first * count + second)[is_pair]), count)


def _chain_ends(variable: Ints, neighbour: Ints, degree: Ints, cells: Ints) -> Mask:
    """The leaves of trees and the later ends of chains."""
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
