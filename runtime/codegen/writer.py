"""What the parts of one kernel are written into: its code, and the job that goes with it."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from bmodel.dsl.ir.rows import Ints, Mask
from bmodel.runtime.codegen.assembly import Assembly, Carried, Kind, Register
from bmodel.runtime.codegen.program import Part
from bmodel.stdlib.native.tasks import Addressable, Link, Words, aligned_words


def as_words(values: Any) -> Ints:
    """The bits of doubles or of integers, as integers."""
    return np.asarray(values).view(np.int64)


class KernelWriter:
    """A kernel in the making. Each method that adds to the job returns the register to use."""

    def __init__(self, computed: Mask, lanes: int, line_price: float) -> None:
        self.computed = computed  # the cells that may hold an infinity or NaN
        self.lanes = lanes  # of a vector register
        self.line_price = line_price  # of compiling one line, in instructions for each run
        self.code = Assembly()
        self.own_costs = dict.fromkeys(Part, 0.0)  # the instructions that only one part needs
        self._words = [0] * len(Part)  # the first words say whether each part is to run
        self._links: list[Link] = []
        self._cell_places: dict[int, int] = {}  # in the job, of the cells that are used alone

    def job(self, parts: Sequence[Part]) -> Words:
        """The job with which the kernel runs these parts."""
        words = np.array(self._words, dtype=np.int64)
        words[list(parts)] = 1
        return Words(words, self._links)

    def runs_part(self, part: Part) -> Register:
        """1 if the job runs this part, and else 0."""
        return self.code.job.at(int(part)).read("i64")

    def in_part(
        self, part: Part | None, body: Callable[[], Carried], otherwise: Sequence[Register] = ()
    ) -> Carried:
        """Write code that runs only with a part, if one is given. See `Assembly.when`."""
        if part is None:
            return body()
        return self.code.when(self.runs_part(part) > 0, body, otherwise)

    def add_word(self, value: Any, kind: Kind = "i64") -> Register:
        self._words.append(int(as_words(np.float64(value))) if kind == "double" else int(value))
        return self.code.job.at(len(self._words) - 1).read(kind)

    def add_cell(self, cell: Any) -> Register:
        """A pointer to a cell of memory."""
        return self.code.memory.at(self.add_word(cell))

    def _pointer_to(self, cell: int) -> Register:
        if cell not in self._cell_places:
            self._cell_places[cell] = len(self._words)
            self._words.append(cell)
        return self.code.memory.at(self.code.job.at(self._cell_places[cell]).read("i64"))

    def load_cell(self, cell: int) -> Register:
        """The number in one cell."""
        held = self.code.held
        if cell not in held:
            held[cell] = self._pointer_to(cell).load()
        return held[cell]

    def store_cell(self, cell: int, value: Register) -> None:
        """Put a number in one cell. Unlike a store through a pointer, it changes no other."""
        self.code.lines.append(f"store {value}, {self._pointer_to(cell)}, align 8")
        self.code.held[cell] = value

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
        return starts.read("i64"), starts.at(1).read("i64")
