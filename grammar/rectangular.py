"""The syntax of BUGS's rectangular data files."""

from typing import Any, NamedTuple

from lark import Transformer

from bmodel.grammar.lexing import Lexeme, Reading
from bmodel.grammar.loading import load_grammar
from bmodel.grammar.source import Source

HINT = "A rectangular file has headings such as age[] y[,1] y[,2], then rows of values, then END."


class Rectangle(NamedTuple):
    """Headings, and the line number and the cells of each line below them."""

    headings: list[str]
    lines: list[tuple[int, list[str]]]


class _RectangleBuilder(Transformer[Lexeme, Any]):
    """The callbacks for the rules of rectangular.lark."""

    def table(self, tokens: list[Lexeme]) -> Rectangle:
        headings = [token.value for token in tokens if token.type == "HEADING"]
        lines = []
        first = tokens[0].span
        number = first.line
        position = first.start
        for rows in tokens[len(headings) : -1]:
            number += first.source.text.count("\n", position, rows.span.start)
            position = rows.span.start
            lines += list(enumerate(map(str.split, rows.split("\n")), number))
        return Rectangle(headings, lines)

    def file(self, tables: list[Rectangle]) -> list[Rectangle]:
        return tables


def parse_rectangular(source: Source) -> list[Rectangle]:
    grammar = load_grammar("rectangular.lark", _RectangleBuilder, "file")
    tables: list[Rectangle] = Reading(grammar, "file", source).run(HINT)
    return tables
