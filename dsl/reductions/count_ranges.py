"""The ranges over which counts that have no upper limit are summed."""

from dataclasses import dataclass

import numpy as np

from bmodel.dsl.ir.graph import Unknown
from bmodel.dsl.ir.rows import Floats, Ints, Mask, ints
from bmodel.dsl.reductions.summation import MOST_VALUES

GROWTH = 3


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
        pressed = self.near_edge(seen + np.sqrt(self.widths))
        if not (pressed & (self.widths < MOST_VALUES)).any():
            return self
        widths = np.maximum(GROWTH * self.widths, room_for(seen - self.counts.lower))
        return CountRanges(self.counts, ints(np.minimum(widths, MOST_VALUES)))
