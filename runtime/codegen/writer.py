"""What the parts of one kernel are written into: its code, and the job that goes with it."""

from typing import Any

import numpy as np

from bmodel.dsl.ir.rows import Ints, Mask
from bmodel.runtime.codegen.assembly import Assembly, Kind, Register
from bmodel.stdlib.native.tasks import Addressable, Link, Words, aligned_words


def as_words(values: Any) -> Ints:
    """The bits of doubles or of integers, as integers."""
    return np.asarray(values).view(np.int64)


class KernelWriter:
    """A kernel in the making. Each method that adds to the job returns the register to use."""

    def __init__(self, computed: Mask, lanes: int) -> None:
        self.computed = computed  # the cells that may hold an infinity or NaN
        self.lanes = lanes  # of a vector register
        self.code = Assembly()
        self._words: list[int] = []
        self._links: list[Link] = []

    def job(self) -> Words:
        return Words(np.array(self._words, dtype=np.int64), self._links)

    def add_word(self, value: Any, kind: Kind = "i64") -> Register:
        self._words.append(int(as_words(np.float64(value))) if kind == "double" else int(value))
        return self.code.job.at(len(self._words) - 1).load(kind)

    def add_cell(self, cell: Any) -> Register:
        """A pointer to a cell of memory."""
        return self.code.memory.at(self.add_word(cell))

    def add_pointer(self, target: Addressable) -> Register:
        self._links.append(Link(len(self._words), target))
        return self.add_word(0, "ptr")

    def add_table(self, words: Ints) -> Register:
        return self.add_pointer(aligned_words(words))

    def add_span(
        self, stages: Ints | None, count: int, stage: Register, stage_count: int
    ) -> tuple[Register | int, Register]:
        """The first and the end of the items to run at a stage. They are sorted by their stages."""
        if stages is None:
            return 0, self.add_word(count)
        starts = self.add_table(np.searchsorted(stages, np.arange(stage_count + 1))).at(stage)
        return starts.load("i64"), starts.at(1).load("i64")
