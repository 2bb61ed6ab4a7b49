"""What the model, data and script grammars share: tokens that know their place, and brackets."""

import re
from collections.abc import Iterator
from functools import cache
from typing import Any

from lark import Lark, Token, UnexpectedToken

from bmodel.grammar.errors import Code, IncompleteInput, ModelError
from bmodel.grammar.limits import MAX_NESTING
from bmodel.grammar.source import Source, Span

END = "$END"  # the type of the token after the last
STRAY = "STRAY"  # the type of a character that starts no token
LONGEST_SHOWN = 30  # characters of a token, in a message
CLOSERS = {"(": ")", "[": "]", "{": "}"}
OPENING_TYPES = {"LPAR", "LSQB", "LBRACE"}
CLOSING_TYPES = {"RPAR", "RSQB", "RBRACE"}

# What books, slides and word processors put for plain characters. One for one, so places hold.
PLAIN_CHARACTERS = str.maketrans(
    dict.fromkeys("\u2010\u2011\u2012\u2013\u2014\u2212", "-")
    | dict.fromkeys("\u02dc\u223c", "~")
    | dict.fromkeys("\x1a\u200b\u2060\ufeff", " ")
    | {"\u2217": "*"}
)


class Lexeme(Token):
    """A token with its span, so that one cached parser can build trees for any source."""

    span: Span


def lexeme(kind: str, text: str, span: Span) -> Lexeme:
    token = str.__new__(Lexeme, text)  # Token's own constructor fills six fields that go unused
    token.type = kind
    token.value = text
    token.span = span
    return token


def joined(first: Span, last: Span) -> Span:
    """The span from the start of one to the end of another."""
    return Span(first.source, first.start, last.end)


def between_commas(text: str) -> list[str]:
    """Split a list of expressions at the commas outside all brackets."""
    parts = []
    start = 0
    depth = 0
    for place, character in enumerate(text):
        if character in "([":
            depth += 1
        elif character in ")]":
            depth -= 1
        elif character == "," and not depth:
            parts.append(text[start:place].strip())
            start = place + 1
    return [*parts, text[start:].strip()]


def unquoted(string: Lexeme) -> str:
    """Return what stands between a string's quotes, as it was typed."""
    return string.span.source.text[string.span.start + 1 : string.span.end - 1]


def source_of(text: str, name: str) -> Source:
    """A source whose lines all end in a plain newline."""
    return Source(name, text.replace("\r\n", "\n").replace("\r", "\n"))


def too_deep(span: Span) -> ModelError:
    return ModelError(
        f"this is nested more than {MAX_NESTING} levels deep, the limit", span, code=Code.LIMIT
    )


@cache
def _scanner(grammar: Lark) -> tuple[re.Pattern[str], dict[tuple[str | None, str], str]]:
    """One pattern for all the terminals, in Lark's order, and the types of words such as `in`.

    Lark's own lexer takes three times as long, and cannot go on past a stray character.
    """
    terminals = grammar.parser.lexer.terminals
    groups = (f"(?P<{each.name}>{each.pattern.to_regexp()})" for each in terminals)
    pattern = re.compile("|".join([*groups, "(?s:.)"]))
    literals = {each.pattern.value: each.name for each in terminals if each.pattern.type == "str"}
    reserved = {
        (next(pattern.finditer(text)).lastgroup, text): kind for text, kind in literals.items()
    }
    return pattern, reserved


class Reading:
    """One pass of a parser over a source, fed token by token."""

    def __init__(self, grammar: Lark, start: str, source: Source, code: str = "") -> None:
        """`code` is the source's text with spaces for what is not to be read, if anything."""
        self.source = source
        self.text = (code or source.text).translate(PLAIN_CHARACTERS)
        self.grammar = grammar
        self.parser = grammar.parse_interactive("", start)
        self.taken: list[Lexeme] = []
        self.open_brackets: list[int] = []  # places in `taken`

    def tokens(self) -> Iterator[Lexeme]:
        """Yield the tokens, of which the last is END."""
        pattern, reserved = _scanner(self.grammar)
        ignored = set(self.grammar.lexer_conf.ignore)
        end = 0
        for found in pattern.finditer(self.text):
            if (kind := found.lastgroup or STRAY) in ignored:
                continue
            start, end = found.span()
            text = self.source.text[start] if kind == STRAY else found[0]
            yield lexeme(reserved.get((kind, text), kind), text, Span(self.source, start, end))
            if kind == STRAY and self.text.startswith("/*", start):  # all the rest is a comment
                break
        yield lexeme(END, "", Span(self.source, end, end))

    def expects(self, kind: str) -> bool:
        """Whether the parser can take a token of this type next."""
        return kind in self.parser.choices()  # type: ignore[no-untyped-call]

    def feed(self, token: Lexeme) -> Any:
        """Advance the parser, which gives the result at END or raises UnexpectedToken."""
        result = self.parser.feed_token(token)
        if token.type in OPENING_TYPES:
            self.open_brackets.append(len(self.taken))
            if len(self.open_brackets) > MAX_NESTING:
                raise too_deep(token.span)
        elif token.type in CLOSING_TYPES:
            self.open_brackets.pop()
        self.taken.append(token)
        return result

    def run(self, hint: str) -> Any:
        """Feed all the tokens. A syntax error with no plainer cause gets the hint."""
        for token in self.tokens():
            try:
                result = self.feed(token)
            except UnexpectedToken:
                error = self.lexical_error(token) or self.unexpected(token)
                error.hint = error.hint or hint
                raise error from None
        return result

    def open_bracket(self) -> Lexeme | None:
        """The innermost bracket that is still open."""
        return self.taken[self.open_brackets[-1]] if self.open_brackets else None

    def word_before_bracket(self) -> Lexeme | None:
        """The token before the innermost open bracket."""
        place = self.open_brackets[-1] if self.open_brackets else 0
        return self.taken[place - 1] if place else None

    def lexical_error(self, token: Lexeme) -> ModelError | None:
        """Explain a refused token, if a stray character or an unmatched bracket is the cause."""
        if token.type == STRAY:
            return _stray_character(token)
        is_closer = token.type in CLOSING_TYPES
        if (opener := self.open_bracket()) is None:
            return (
                ModelError(f"this {token} closes nothing", token.span, code=Code.SYNTAX)
                if is_closer
                else None
            )
        closer = CLOSERS[opener.value]
        if token.type == END or (token == "}" and closer != "}"):
            return never_closed(opener, token)
        if is_closer and token != closer:
            return ModelError(
                f"expected {closer} to close {opener}, but found {token}",
                token.span,
                code=Code.SYNTAX,
            )
        return None

    def unexpected(self, token: Lexeme, hint: str = "") -> ModelError:
        """The error for a refused token, where no plainer cause is known."""
        after = f" after {shown(self.taken[-1])}" if self.taken else ""
        if token.type == END:
            return IncompleteInput(f"the text ends too early{after}", token.span, hint=hint)
        return ModelError(
            f"unexpected {shown(token)}{after}", token.span, hint=hint, code=Code.SYNTAX
        )


def shown(token: Lexeme) -> str:
    """A token in quotes, cut short if it is long."""
    if len(token) <= LONGEST_SHOWN:
        return repr(token.value)
    return repr(f"{token[: LONGEST_SHOWN - 3]}...")


def never_closed(opener: Lexeme, found: Lexeme) -> ModelError:
    """The error for an open bracket. At the end of the text, more input may yet close it."""
    kind = IncompleteInput if found.type == END else ModelError
    return kind(
        f"this {opener} is never closed: a {CLOSERS[opener.value]} is missing",
        opener.span,
        code=Code.SYNTAX,
    )


def _stray_character(token: Lexeme) -> ModelError:
    span = token.span
    if span.source.text.startswith("/*", span.start):
        return IncompleteInput("this comment is never closed: a */ is missing", span)
    if token.value in "\"'`":
        return ModelError(f"this {token} is never closed", span, code=Code.SYNTAX)
    if token.value in "\u2018\u2019\u201c\u201d\u201e":
        return ModelError(
            f"{token} is a word processor's quote", span, hint='Type a plain ".', code=Code.SYNTAX
        )
    return ModelError(f"the character {shown(token)} has no meaning here", span, code=Code.SYNTAX)
