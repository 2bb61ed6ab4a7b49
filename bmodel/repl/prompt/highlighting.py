"""Colours for input, which is seldom whole, so a pattern serves better than the parser."""

import re
from collections.abc import Callable, Container

from prompt_toolkit.document import Document
from prompt_toolkit.formatted_text import StyleAndTextTuples
from prompt_toolkit.lexers import Lexer
from prompt_toolkit.styles import Style

from bmodel.grammar.errors import ModelError
from bmodel.repl.reading import command_line_in

_TOKEN = re.compile(
    r"""(?P<comment>\#.*)
    | (?P<string>"[^"]*"?|'[^']*'?)
    | (?P<distribution>~\s*[^\W\d_][\w.]*)
    | (?P<keyword>(for|if|[TIC])(?=\s*\() | (in|else)(?![\w.]) | (model|data)(?=\s*\{)
        | (var|import|function|distribution|return)(?=\s+[\w"'(!-]))
    | (?P<function>[^\W\d_][\w.]*(?=\())
    | [^\W\d_][\w.]*
    | (?P<number>(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?)
    | (?P<arrow>~|<-)
    | \s+ | .""",
    re.VERBOSE,
)
# The terminal's own palette, which suits both light and dark backgrounds.
STYLE = Style.from_dict(
    {
        "comment": "ansibrightblack",
        "string": "ansiyellow",
        "distribution": "ansimagenta",
        "keyword": "bold",
        "command": "bold ansigreen",
        "function": "ansiblue",
        "number": "ansicyan",
        "arrow": "ansimagenta",
    }
)


def _coloured(line: str) -> StyleAndTextTuples:
    found = _TOKEN.finditer(line)
    return [(f"class:{token.lastgroup}" if token.lastgroup else "", token[0]) for token in found]


class ModelLexer(Lexer):
    """Colours the name of a command, or else the tokens of the language."""

    def __init__(self, variables: Container[str]) -> None:
        self.variables = variables

    def lex_document(self, document: Document) -> Callable[[int], StyleAndTextTuples]:
        def line(number: int) -> StyleAndTextTuples:
            text = document.lines[number]
            head = re.match(r"\s*(:?\w+|\?)", text)
            if head and len(document.lines) == 1 and self.is_command(text):
                return [("class:command", head[0]), ("", text[head.end() :])]
            return _coloured(text)

        return line

    def is_command(self, text: str) -> bool:
        try:
            return command_line_in(text, self.variables) is not None
        except ModelError:
            return False
