"""The ranges over which counts that have no upper limit are summed."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bmodel.dsl.ir.expr import loads
from bmodel.dsl.ir.graph import Graph, Unknown
from bmodel.dsl.ir.rows import Floats, Ints, Mask, broadcast_rows, ints
from bmodel.dsl.reductions.summation import MOST_VALUES, hidden_cells, summable

GROWTH = 3
FEWEST_COUNTS = 3  # in a plate, for sums to pay
UNSEEN_PER_SEEN = 2  # individuals, as a first range supposes
FEWEST_SEEN = 2  # small counts are often so because most individuals are missed
WIDEST_FIRST = 400  # values of a count, in its first range


def room_for(reach: Floats) -> Floats:
    """The width that suits a count which has been seen this far above its lower bound."""
    return np.asarray(1.3 * reach + 3 * np.sqrt(reach) + 6)


@dataclass(frozen=True, eq=False)
class CountRanges:
    """A plate of counts, and how many values of each are summed, from its lower bound.

    A second update can take a count past its window. But parameters that many counts share cannot
    wait for all of them to cross, so in effect the edge is a wall.
    """

    counts: Unknown
    widths: Ints

    def near_edge(self, values: Floats) -> Mask:
        """Which values, with the counts along their last axis, are within about an sd of it."""
        return np.asarray(values - self.counts.lower >= self.widths - np.sqrt(self.widths))

    def widened(self, highest: Floats) -> "CountRanges":
        """With room for the highest value seen of each cell. The same object, if it has that."""
        seen = highest[self.counts.first]
        pressed = self.near_edge(seen + np.sqrt(self.widths) / 2)
        if not (pressed & (self.widths < MOST_VALUES)).any():
            return self
        widths = np.maximum(GROWTH * self.widths, room_for(seen - self.counts.lower))
        return CountRanges(self.counts, ints(np.minimum(widths, MOST_VALUES)))


def _largest_outcomes(graph: Graph) -> Floats:
    """By cell, the largest datum in the observed rows that read it."""
    largest = np.zeros(graph.memory.size)
    for term in (term for term in graph.terms if term.node.observed):
        outcomes = np.nan_to_num(graph.memory.values[term.cells])
        for leaf in loads(term.value):
            np.maximum.at(largest, broadcast_rows(leaf.array, len(term)), outcomes)
    return largest


def first_ranges(graph: Graph, unknowns: Sequence[Unknown]) -> list[CountRanges]:
    """Ranges for those counts that have no upper limit, from the data that read them."""
    plates = [
        each
        for each in unknowns
        if each.discrete and each.scalar and len(each) >= FEWEST_COUNTS
        if np.isfinite(each.lower).all() and np.isinf(each.upper).all()
    ]
    if not plates:
        return []
    hidden = hidden_cells(graph)
    outcomes = _largest_outcomes(graph)
    ranges = []
    for plate in (each for each in plates if not hidden[each.first].any()):
        seen = np.maximum(outcomes[plate.first], plate.lower)
        unseen = UNSEEN_PER_SEEN * np.maximum(seen, max(seen.mean(), FEWEST_SEEN))
        widths = room_for(seen + unseen - plate.lower)
        if (widths < WIDEST_FIRST).all():
            ranges.append(CountRanges(plate, ints(widths)))
    return ranges


def table_entries(graph: Graph, ranges: Sequence[CountRanges]) -> float:
    """How many values the terms take, over these ranges and all finite unknowns."""
    sizes = np.ones(graph.memory.size)
    for each in summable(graph):
        sizes[each.first] = each.upper - each.lower + 1
    for plate in ranges:
        sizes[plate.counts.first] = plate.widths
    entries = 0.0
    for term in graph.terms:
        rows = np.ones(len(term))
        for leaf in loads(term.value):
            rows *= sizes[leaf.array]
        entries += rows.sum()
    return entries
