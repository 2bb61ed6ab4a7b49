"""What the model, data and script grammars share: tokens that know their place, and brackets."""

from collections.abc import Iterator
from typing import Any

from lark import Lark, Token, UnexpectedCharacters, UnexpectedToken

from bmodel.grammar.errors import IncompleteInput, ModelError
from bmodel.grammar.limits import MAX_NESTING
from bmodel.grammar.source import Source, Span

END = "$END"
STRAY = "STRAY"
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
    token = Lexeme(kind, text)
    token.span = span
    return token


def joined(first: Span, last: Span) -> Span:
    return Span(first.source, first.start, last.end)


def between_commas(text: str) -> list[str]:
    """Split a list of expressions at the commas outside all brackets."""
    parts, start, depth = [], 0, 0
    for place, character in enumerate(f"{text},"):
        depth += (character in "([") - (character in ")]")
        if place == len(text) or (character == "," and not depth):
            parts.append(text[start:place].strip())
            start = place + 1
    return parts


def unquoted(string: Lexeme) -> str:
    """Return what stands between a string's quotes, as it was typed."""
    return string.span.source.text[string.span.start + 1 : string.span.end - 1]


def source_of(text: str, name: str) -> Source:
    return Source(name, text.replace("\r\n", "\n").replace("\r", "\n"))


def too_deep(span: Span) -> ModelError:
    return ModelError(f"this is nested more than {MAX_NESTING} levels deep, the limit", span)


class Reading:
    """One pass of a parser over a source, fed token by token."""

    def __init__(self, grammar: Lark, start: str, source: Source) -> None:
        self.source = source
        self.parser = grammar.parse_interactive(source.text.translate(PLAIN_CHARACTERS), start)
        self.taken: list[Lexeme] = []
        self.open_brackets: list[int] = []  # places in `taken`

    def tokens(self) -> Iterator[Lexeme]:
        """Yield the tokens, of which the last is END or a STRAY character."""
        end = 0
        try:
            for token in self.parser.lexer_thread.lex(None):  # type: ignore[no-untyped-call]
                end = token.end_pos
                yield lexeme(token.type, token.value, Span(self.source, token.start_pos, end))
        except UnexpectedCharacters as error:
            at = error.pos_in_stream or 0
            yield lexeme(STRAY, self.source.text[at], Span(self.source, at, at + 1))
        else:
            yield lexeme(END, "", Span(self.source, end, end))

    def expects(self, kind: str) -> bool:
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
        return self.taken[self.open_brackets[-1]] if self.open_brackets else None

    def word_before_bracket(self) -> Lexeme | None:
        place = self.open_brackets[-1] if self.open_brackets else 0
        return self.taken[place - 1] if place else None

    def lexical_error(self, token: Lexeme) -> ModelError | None:
        """Explain a refused token, if a stray character or an unmatched bracket is the cause."""
        if token.type == STRAY:
            return stray_character(token)
        is_closer = token.type in CLOSING_TYPES
        if (opener := self.open_bracket()) is None:
            return ModelError(f"this {token} closes nothing", token.span) if is_closer else None
        closer = CLOSERS[opener.value]
        if token.type == END or (token == "}" != closer):
            return never_closed(opener, token)
        if is_closer and token != closer:
            return ModelError(f"expected {closer} to close {opener}, but found {token}", token.span)
        return None

    def unexpected(self, token: Lexeme, hint: str = "") -> ModelError:
        after = f" after {shown(self.taken[-1])}" if self.taken else ""
        if token.type == END:
            return IncompleteInput(f"the text ends too early{after}", token.span, hint=hint)
        return ModelError(f"unexpected {shown(token)}{after}", token.span, hint=hint)


def shown(token: Lexeme) -> str:
    return repr(token.value if len(token) <= 30 else f"{token[:27]}...")


def never_closed(opener: Lexeme, found: Lexeme) -> ModelError:
    kind = IncompleteInput if found.type == END else ModelError
    return kind(f"this {opener} is never closed: a {CLOSERS[opener.value]} is missing", opener.span)


def stray_character(token: Lexeme) -> ModelError:
    span = token.span
    if span.source.text.startswith("/*", span.start):
        return IncompleteInput("this comment is never closed: a */ is missing", span)
    if token.value in "\"'`":
        return ModelError(f"this {token} is never closed", span)
    if token.value in "\u2018\u2019\u201c\u201d\u201e":
        return ModelError(f"{token} is a word processor's quote", span, hint='Type a plain ".')
    return ModelError(f"the character {shown(token)} has no meaning here", span)
