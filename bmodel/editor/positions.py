"""Places in a text, as bmodel counts them and as an editor does."""

from bisect import bisect_right
from itertools import accumulate

from lsprotocol.types import Position, Range
from pygls.workspace import PositionCodec


class Lines:
    """A text's lines. Only a newline ends one: pygls would also end it at a form feed."""

    def __init__(self, text: str, codec: PositionCodec) -> None:
        self.lines = text.split("\n")
        self.starts = [0, *accumulate(len(line) + 1 for line in self.lines[:-1])]
        self.units = codec.client_num_units

    def position(self, place: int) -> Position:
        number = bisect_right(self.starts, place) - 1
        return Position(number, self.units(self.lines[number][: place - self.starts[number]]))

    def range(self, start: int, end: int) -> Range:
        return Range(self.position(start), self.position(end))

    def place(self, position: Position) -> int:
        """A position past the end of a line, or of the text, stands for that end."""
        if position.line >= len(self.lines):
            return self.starts[-1] + len(self.lines[-1])
        ends = list(accumulate(map(self.units, self.lines[position.line])))
        return self.starts[position.line] + bisect_right(ends, position.character)
