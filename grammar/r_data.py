"""The syntax of R dump files and BUGS lists. Nothing is evaluated here."""

import re
from typing import Any, NamedTuple

from lark import Transformer, v_args

from bmodel.grammar.lexing import Lexeme, Reading, joined, unquoted
from bmodel.grammar.loading import load_grammar
from bmodel.grammar.source import Source, Span

HINT = "Data are values only, such as N <- 3 or list(y = c(1.5, NA)): R code is not run."
ESCAPE = r"\\(?:u\{?([0-9a-fA-F]{4})\}?|(.))"


class Constants(NamedTuple):
    """Numbers and words such as NA, as unread text with commas between them."""

    text: str
    span: Span


class String(NamedTuple):
    text: str
    span: Span


class Code(NamedTuple):
    """Something that is not data, and is passed over."""

    span: Span


class Application(NamedTuple):
    """A call, or `from:to`. An unnamed argument has the name ""."""

    function: str
    arguments: tuple[tuple[str, "Node"], ...]
    span: Span


Node = Constants | String | Code | Application


class Entry(NamedTuple):
    """`name <- value` or `name = value`. A bare list(...) has neither name nor operator."""

    name: str
    operator: str
    value: Node


def text_of(token: Lexeme) -> str:
    if token.type != "STRING":
        return "".join(token.split())
    controls = {"n": "\n", "t": "\t"}
    return re.sub(
        ESCAPE, lambda m: chr(int(m[1], 16)) if m[1] else controls.get(m[2], m[2]), unquoted(token)
    )


@v_args(inline=True)
class DataBuilder(Transformer[Lexeme, Any]):
    def scalar(self, token: Lexeme) -> Constants:
        return Constants(token.value, token.span)

    def vector(self, token: Lexeme) -> Constants:
        start = token.index("(") + 1
        # Comments are blanked, not removed, so that an offset in the text is one in the span.
        text = re.sub(r"#.*", lambda comment: " " * len(comment[0]), token.value[start:-1])
        return Constants(text, Span(token.span.source, token.span.start + start, token.span.end))

    def string(self, token: Lexeme) -> String:
        return String(text_of(token), token.span)

    def code(self, token: Lexeme) -> Code:
        return Code(token.span)

    def range(self, first: Constants, _: Lexeme, last: Constants) -> Application:
        return Application(":", (("", first), ("", last)), joined(first.span, last.span))

    def argument(self, *parts: Any) -> tuple[str, Node]:
        return text_of(parts[0]) if len(parts) > 1 else "", parts[-1]

    def call(self, function: Lexeme, *parts: Any) -> Application:
        return Application(function.value, parts[1:-1:2], joined(function.span, parts[-1].span))

    def entry(self, *parts: Any) -> Entry:
        if len(parts) == 1:
            return Entry("", "", parts[0])
        return Entry(text_of(parts[0]), parts[1].value, parts[2])

    def file(self, *parts: Any) -> list[Entry]:
        return [part for part in parts if isinstance(part, Entry)]


def parse_r_data(source: Source) -> list[Entry]:
    grammar = load_grammar("r_data.lark", DataBuilder, "file")
    entries: list[Entry] = Reading(grammar, "file", source).run(HINT)
    return entries
