"""The keys of random variates.

Whatever is drawn after sampling takes its random numbers from a stream that is seeded by its key
and by the draw. So it has one value in a draw, whatever else is computed with it.
"""

import hashlib
from dataclasses import dataclass

import numpy as np

from bmodel.dsl.ir.memory import MOST_CELLS
from bmodel.dsl.ir.rows import Ints

TAG_BYTES = 7  # so that sums of tags stay far from overflow


def tag_of(*parts: object) -> int:
    """A hash that is the same in every process."""
    return int.from_bytes(hashlib.sha256(repr(parts).encode()).digest()[:TAG_BYTES], "little")


@dataclass(frozen=True, eq=False)
class Noise:
    """For each row of a random call, the cell that it helps to draw and a tag.

    The tag tells apart the variates of one cell, and the purposes for which it is drawn.
    """

    cells: Ints
    tags: Ints

    @property
    def keys(self) -> Ints:
        return self.cells + self.tags

    def take(self, rows: Ints) -> "Noise":
        return Noise(self.cells[rows], self.tags[rows])


def noise_for(heads: Ints, rows: int, tag: int) -> Noise:
    """Of a call whose rows are shared out in order among the nodes that begin at `heads`."""
    each = -(-rows // len(heads))
    tags = tag + 2 * MOST_CELLS * np.arange(each)  # further apart than any two cells
    return Noise(np.repeat(heads, each)[:rows], np.tile(tags, len(heads))[:rows])
