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


class Strings(NamedTuple):
    """One string or several. None is NA."""

    texts: list[str | None]
    span: Span


class Skipped(NamedTuple):
    """R code that is not data, and is passed over."""

    span: Span


class Application(NamedTuple):
    """A call, or `from:to`. An unnamed argument has the name ""."""

    function: str
    arguments: tuple[tuple[str, "RExpression"], ...]
    span: Span


RExpression = Constants | Strings | Skipped | Application


class Assignment(NamedTuple):
    """`name <- value` or `name = value`. A bare list(...) has neither name nor operator."""

    name: str
    operator: str
    value: RExpression


def _unescaped(text: str) -> str:
    def character(escape: re.Match[str]) -> str:
        code, letter = escape.groups()
        if code:
            return chr(int(code, 16))
        return {"n": "\n", "t": "\t"}.get(letter, letter)

    return re.sub(ESCAPE, character, text) if "\\" in text else text


def _text_of(token: Lexeme) -> str:
    """A name or a string as R reads it."""
    return _unescaped(unquoted(token)) if token.type == "STRING" else "".join(token.split())


@v_args(inline=True)
class _DataBuilder(Transformer[Lexeme, Any]):
    """The callbacks for the rules of r_data.lark."""

    def scalar(self, token: Lexeme) -> Constants:
        return Constants(token.value, token.span)

    def vector(self, token: Lexeme) -> Constants:
        start = token.index("(") + 1
        # Comments are blanked, not removed, so that an offset in the text is one in the span.
        text = re.sub(r"#.*", lambda comment: " " * len(comment[0]), token.value[start:-1])
        return Constants(text, Span(token.span.source, token.span.start + start, token.span.end))

    def strings(self, token: Lexeme) -> Strings:
        if token.type == "STRING":
            return Strings([_text_of(token)], token.span)
        items = re.findall(r'"(?:[^"\\]|\\.)*+"|NA', unquoted(token))
        return Strings(
            [None if item == "NA" else _unescaped(item[1:-1]) for item in items], token.span
        )

    def code(self, token: Lexeme) -> Skipped:
        return Skipped(token.span)

    def range(self, first: Constants, _: Lexeme, last: Constants) -> Application:
        return Application(":", (("", first), ("", last)), joined(first.span, last.span))

    def argument(self, *parts: Any) -> tuple[str, RExpression]:
        name = _text_of(parts[0]) if len(parts) > 1 else ""
        return name, parts[-1]

    def call(self, function: Lexeme, *parts: Any) -> Application:
        return Application(function.value, parts[1:-1:2], joined(function.span, parts[-1].span))

    def entry(self, *parts: Any) -> Assignment:
        if len(parts) == 1:
            return Assignment("", "", parts[0])
        return Assignment(_text_of(parts[0]), parts[1].value, parts[2])

    def file(self, *parts: Any) -> list[Assignment]:
        return [part for part in parts if isinstance(part, Assignment)]


def parse_r_data(source: Source) -> list[Assignment]:
    """The assignments and the bare lists of a file, in order."""
    grammar = load_grammar("r_data.lark", _DataBuilder, "file")
    entries: list[Assignment] = Reading(grammar, "file", source).run(HINT)
    return entries
