"""The one kind of error that a user's model or data can cause."""

from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass
from enum import StrEnum

from bmodel.grammar.source import Span

EXCERPT_WIDTH = 160  # characters of a long line that a message shows


class Code(StrEnum):
    """The kind of a mistake. Programs can rely on it, where the wording may change."""

    SYNTAX = "syntax"  # text that cannot be parsed
    UNDEFINED = "undefined"  # a name, an element or a label that does not exist
    DUPLICATE = "duplicate"  # something defined or given twice
    CYCLE = "cycle"  # something that depends on itself
    SHAPE = "shape"  # sizes, indices or arguments that do not fit
    VALUE = "value"  # a number that is invalid or impossible where it stands
    LABEL = "label"  # labelled data that cannot be matched
    DIALECT = "dialect"  # a reading that depends on the dialect
    DEFINITION = "definition"  # a faulty function or distribution of the user's
    DATA = "data"  # data that cannot be read
    FILE = "file"  # a file that cannot be opened, written or recognised
    OPTION = "option"  # a bad option or argument of a command or a call
    UNSUPPORTED = "unsupported"  # a valid request that cannot be served for this model
    LIMIT = "limit"  # past a limit on size, time or precision
    IMPROPER = "improper"  # a posterior that does not exist
    NO_START = "no-start"  # no state of positive density was found
    CUT_OFF = "cut-off"  # mass that an index or a trick's constant would cut off
    NOT_EXACT = "not-exact"  # no closed form
    ENVIRONMENT = "environment"  # a missing library, a lost executor or a broken native layer
    OTHER = "other"


@dataclass(frozen=True)
class Remedy:
    """An option that may cure an error or a finding. Each interface spells it in its own way."""

    option: str  # the keyword of the Python interface, such as "dialect" or "max_time"
    value: str | int | float | None = None  # None if only the user can know it, as with inits


Spelling = Callable[[Remedy], str]


def as_keyword(remedy: Remedy) -> str:
    """The spelling in Python, such as `dialect="openbugs"`."""
    if remedy.value is None:
        return f"{remedy.option}="
    if isinstance(remedy.value, str):
        return f'{remedy.option}="{remedy.value}"'
    return f"{remedy.option}={remedy.value}"


def suggestion(remedies: Sequence[Remedy], spelling: Spelling = as_keyword) -> str:
    """A sentence that offers the remedies as alternatives, or "" if there are none."""
    if not remedies:
        return ""
    return f"Try {' or '.join(map(spelling, remedies))}."


class ModelError(Exception):
    """A mistake in a model or its files.

    `label` goes beside the caret, and `hint` below it, followed by the `remedies`. `others` holds
    further mistakes that were found in the same pass. A subclass may set `code` for all its
    instances.
    """

    code = Code.OTHER

    def __init__(
        self,
        message: str,
        span: Span | None = None,
        label: str = "",
        hint: str = "",
        others: Sequence["ModelError"] = (),
        *,
        code: Code | None = None,
        remedies: Sequence[Remedy] = (),
    ) -> None:
        super().__init__(message, span, label, hint)
        self.message = message
        self.span = span
        self.label = label
        self.hint = hint
        self.others = list(others)
        self.code = code or self.code
        self.remedies = tuple(remedies)

    @property
    def line(self) -> int | None:
        return self.span.line if self.span else None

    @property
    def column(self) -> int | None:
        return self.span.column if self.span else None

    def flattened(self) -> list["ModelError"]:
        """This mistake and all the others, each with no `others` of its own."""
        alone = copy(self)
        alone.others = []
        return [alone, *(each for other in self.others for each in other.flattened())]

    def reworded(self, before: str, advice: str) -> "ModelError":
        """The same mistake, with words before its message and a further line of advice."""
        hint = f"{self.hint}\n{advice}".strip()
        return ModelError(
            before + self.message,
            self.span,
            self.label,
            hint,
            self.others,
            code=self.code,
            remedies=self.remedies,
        )

    def advice(self, spelling: Spelling = as_keyword) -> str:
        """The hint, and then a line that offers the remedies."""
        parts = [self.hint, suggestion(self.remedies, spelling)]
        return "\n".join(part for part in parts if part)

    def render(self, spelling: Spelling = as_keyword) -> str:
        """The whole text of this mistake and the others, as one interface shows it."""
        lines = [self.message]
        if self.span:
            lines += excerpt(self.span, self.label)
        lines += [f"  {line}" for line in self.advice(spelling).splitlines()]
        others = [other.render(spelling) for other in self.others]
        return "\n\nerror: ".join(["\n".join(lines), *others])

    def __str__(self) -> str:
        return self.render()


class IncompleteInput(ModelError):
    """The text ends too early, so another line may complete it."""

    code = Code.SYNTAX


def excerpt(span: Span, label: str) -> list[str]:
    """Show the span's first line with carets under it, cut to a readable width."""
    offset = span.column - 1
    line = span.source.text[span.start - offset :].partition("\n")[0].replace("\t", " ")
    if len(line) > EXCERPT_WIDTH:
        skipped = max(0, offset - EXCERPT_WIDTH // 2)
        line = line[skipped : skipped + EXCERPT_WIDTH]
        offset -= skipped
    line = line.rstrip()
    carets = "^" * max(1, min(span.end - span.start, len(line) - offset))
    gutter = " " * len(str(span.line))
    return [
        f"  {span.source.name}:{span.line}:{span.column}",
        f"  {span.line} | {line}",
        f"  {gutter} | {' ' * offset}{carets} {label}".rstrip(),
    ]


def raise_all(errors: Sequence[ModelError]) -> None:
    """Raise the first of the errors, if any, carrying the others."""
    if errors:
        first, *rest = errors
        first.others += rest
        raise first
