"""Positions in a user's text."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Source:
    """A text and the name to show for it."""

    name: str
    text: str = field(repr=False)


@dataclass(frozen=True)
class Span:
    """The characters `start` to `end` of a source. Lines and columns count from 1."""

    source: Source = field(repr=False)
    start: int
    end: int

    @property
    def text(self) -> str:
        return " ".join(self.source.text[self.start : self.end].split())

    @property
    def line(self) -> int:
        return self.source.text.count("\n", 0, self.start) + 1

    @property
    def after(self) -> "Span":
        """The empty span just past its last character."""
        return Span(self.source, self.end, self.end)

    @property
    def column(self) -> int:
        return self.start - self.source.text.rfind("\n", 0, self.start)
