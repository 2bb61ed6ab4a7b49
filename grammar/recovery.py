"""Parsing that goes on past a mistake, at the next statement, so that one pass finds them all."""

import re
from dataclasses import dataclass, field, replace

from lark import UnexpectedToken
from lark.parsers.lalr_analysis import Shift

from bmodel.grammar.documents import split_document
from bmodel.grammar.errors import Code, ModelError
from bmodel.grammar.keywords import KEYWORDS
from bmodel.grammar.lexing import (
    CLOSING_TYPES,
    END,
    OPENING_TYPES,
    Lexeme,
    Reading,
    lexeme,
    source_of,
)
from bmodel.grammar.parser import advance, file_of, start_reading
from bmodel.grammar.source import Span
from bmodel.grammar.syntax_errors import ENDS_OPERAND
from bmodel.grammar.tree import Loop, Program, walk

MOST_ERRORS = 100  # a file with more is hardly a model
LONGEST_TARGET = 60  # tokens, in the search for the arrow after a left side
_WORD = re.compile(r"[\w.]+")
_LEFT_SIDE = re.compile(r"(?:[\w.]+\()?([\w.]+)")
_REST_OF_LINE = re.compile(r"[^#\n]{0,1000}")
_STARTING_KEYWORDS = {"FOR", "IF", "SECTION", "VAR", "IMPORT", "FUNCTION", "DISTRIBUTION", "RETURN"}
# It stands in for a broken head. Nothing is assumed of a branch's relations, and else may follow.
_ANY_HEAD = (("IF", "if"), ("LPAR", "("), ("NUMBER", "1"), ("RPAR", ")"))


@dataclass(frozen=True)
class Recovered:
    """What can be read of a file, and its mistakes of syntax. The first is the one of `parse`."""

    program: Program
    tokens: list[Lexeme] = field(default_factory=list)
    errors: list[ModelError] = field(default_factory=list)
    # The broken statements, which the program lacks or has only a part of.
    damaged: list[Span] = field(default_factory=list)
    # Whether a brace or a head is broken, so that a relation may be in the wrong loops.
    is_misnested: bool = False

    def with_mistakes(self, found: list[ModelError]) -> list[ModelError]:
        """The syntax errors, and those of the program's mistakes that do not follow from them."""
        texts = [span.text for span in self.damaged]
        words = {word for text in texts for word in _WORD.findall(text)}
        left_sides = {left[1] for text in texts if (left := _LEFT_SIDE.match(text))}
        if self.is_misnested:
            words |= {
                each.counter.name for each in walk(*self.program.model) if isinstance(each, Loop)
            }

        def follows(error: ModelError) -> bool:
            if error.span is None or error.code is Code.IMPROPER:
                return bool(self.errors) and error.code not in (Code.FILE, Code.DATA)
            if error.span.source != self.program.source:
                return False
            if error.code is Code.DUPLICATE and self.is_misnested:
                return True
            named = _WORD.findall(error.span.text)
            if error.code is Code.UNDEFINED and words.intersection(named[:1]):
                return True
            if error.code is Code.SHAPE and not error.span.text.endswith(")"):
                if left_sides.intersection(named):  # a lost relation may have sized it
                    return True
            return any(span.start <= error.span.start < span.end for span in self.damaged)

        return [*self.errors, *(error for error in found if not follows(error))]


def parse_recovering(text: str, name: str) -> Recovered:
    """Parse a file, whatever its mistakes."""
    source = source_of(text, name)
    document = split_document(source)
    try:
        recovery = _Recovery(start_reading(source, "program", document.code))
    except ModelError as error:
        return Recovered(Program(source), errors=[error])
    parts = recovery.run()
    try:
        program = file_of(source, document, parts)
    except ModelError as error:  # after another mistake, the layout says little
        return Recovered(Program(source), recovery.tokens, recovery.errors or [error])
    damaged = recovery.damaged
    broken = [
        definition
        for definition in program.definitions
        if any(definition.span.start <= span.start < definition.span.end for span in damaged)
    ]
    whole = tuple(each for each in program.definitions if each not in broken)
    damaged += (each.span for each in broken)
    program = replace(program, definitions=whole)
    return Recovered(program, recovery.tokens, recovery.errors, damaged, recovery.is_misnested)


class _Recovery:
    """Feeds a parser. At a mistake, it drops the unfinished statement and finds the next."""

    def __init__(self, reading: Reading) -> None:
        self.reading = reading
        self.tokens = list(reading.tokens())
        self.errors: list[ModelError] = []
        self.damaged: list[Span] = []
        self.resumed = -1  # the place of the token at which it last went on
        self.is_misnested = False

    def run(self) -> list[object]:
        """The parts of the file."""
        place = 0
        while len(self.errors) < MOST_ERRORS:
            token = self.tokens[place]
            following = None if token.type == END else self.tokens[place + 1]
            try:
                parts: list[object] = advance(self.reading, token, following)
            except ModelError as error:
                is_unmatched = self.is_unmatched(token, error)
                if place != self.resumed and not (is_unmatched and self.is_misnested):
                    self.errors.append(error)
                self.is_misnested |= is_unmatched
                if token.type == END:
                    return self.finish(token)
                if error.code is Code.LIMIT:
                    break
                place = self.resumed = self.recover(place, error)
            else:
                if token.type == END:
                    return parts
                place += 1
        return []

    def is_unmatched(self, token: Lexeme, error: ModelError) -> bool:
        """Whether the mistake is a brace that has no partner."""
        opener = self.reading.open_bracket()
        if opener is None:
            return token.type == "RBRACE"
        return token.type == END and opener == "{" and error.span == opener.span

    def recover(self, refused: int, error: ModelError) -> int:
        """Leave the parser between two statements, and return the place to go on from."""
        tokens = self.tokens
        token = tokens[refused]
        first = self.start_of_statement(refused, max(self.resumed, 0))
        self.end_statement(token)
        if token == "}" and refused == self.resumed:  # it ends nothing, or a broken function
            self.drop_block(token)
            return refused + 1
        place = self.next_statement(first, refused)
        heads = {each.type for each in tokens[first:place]} | {tokens[first].value}
        is_in_short_block = tokens[first - 1] == "{" and not self.begins_line(first)
        self.is_misnested |= is_in_short_block or bool(heads & {"for", "if", "model", "data"})
        if tokens[place] == "{" and heads & {"function", "distribution", "R_FUNCTION"}:
            place = self.after_block(place)
        elif tokens[place] == "{":
            for kind, text in _ANY_HEAD:
                self.reading.feed(lexeme(kind, text, tokens[place].span))
        start = min(tokens[first].span.start, (error.span or token.span).start)
        end = max(start + 1, tokens[place - 1].span.end)
        self.damaged.append(Span(token.span.source, start, end))
        for each in tokens[place : refused + 1]:  # they are read again, in another context
            if each.type in ("CALLED", "BOUND"):
                each.type = "NAME"
        return place

    def finish(self, end: Lexeme) -> list[object]:
        """Close all that is open at the end of the text."""
        if len(self.tokens) > 1:
            first = self.tokens[self.start_of_statement(len(self.tokens) - 1)]
            if first not in ("{", "}"):
                self.damaged.append(replace(end.span, start=first.span.start))
        self.end_statement(end)
        while self.reading.open_brackets:
            if not self.offer("RBRACE", "}", end):
                self.drop_block(end)
            self.end_statement(end)
        parts: list[object] = self.reading.feed(end)
        return parts

    # The parser's stack

    def offer(self, kind: str, text: str, at: Lexeme) -> bool:
        """Feed a token that the text lacks, and return whether it was taken."""
        try:
            self.reading.feed(lexeme(kind, text, replace(at.span, end=at.span.start)))
        except (UnexpectedToken, ModelError):
            return False
        return True

    def end_statement(self, at: Lexeme) -> None:
        """End the statement that is being read, or drop it if it cannot end here."""
        self.forget_brackets()  # a builder's error takes its whole rule off the stack
        if self.reading.open_bracket() in (None, "{"):
            self.offer("SEMICOLON", ";", at)
        while not self.is_between_statements():
            self.pop()

    def is_between_statements(self) -> bool:
        choices = self.reading.parser.choices()  # type: ignore[no-untyped-call]
        values = self.reading.parser.parser_state.value_stack
        if "FOR" not in choices or "SEMICOLON" not in choices:
            return False
        is_after_mark = not values or (isinstance(values[-1], Lexeme) and values[-1] in ("{", ";"))
        return is_after_mark or choices["FOR"][0] is Shift

    def pop(self) -> None:
        state = self.reading.parser.parser_state
        state.state_stack.pop()
        state.value_stack.pop()
        self.forget_brackets()

    def forget_brackets(self) -> None:
        """Keep only the open brackets that are still on the stack."""
        reading = self.reading
        held = set(map(id, reading.parser.parser_state.value_stack))
        reading.open_brackets = [
            at for at in reading.open_brackets if id(reading.taken[at]) in held
        ]

    def drop_block(self, closer: Lexeme) -> None:
        """Drop the innermost open block, if there is one, with its head."""
        if not (depth := len(self.reading.open_brackets)):
            return
        first = self.tokens[self.start_of_statement(self.place_of_open_brace())]
        while len(self.reading.open_brackets) == depth or not self.is_between_statements():
            self.pop()
        self.damaged.append(replace(closer.span, start=first.span.start))

    def place_of_open_brace(self) -> int:
        brace = self.reading.open_bracket()
        return next(place for place, token in enumerate(self.tokens) if token is brace)

    # Where statements begin

    def start_of_statement(self, refused: int, floor: int = 0) -> int:
        """The place of the first token of the statement that was being read, from `floor` on."""
        for place in range(refused - 1, floor, -1):
            if self.tokens[place - 1] in ("{", "}", ";") and self.tokens[place] != "else":
                return place
            if self.begins_statement(place, before=refused) or self.begins_anew(place):
                return place
        return min(floor, refused)

    def next_statement(self, first: int, refused: int) -> int:
        """The place of the first statement after the broken one, which begins at `first`.

        It may be before the refused token: in `a <- b +  c ~ d(0)`, only the ~ is refused.
        """
        tokens = self.tokens
        depth = 0
        for place in range(first, len(tokens)):
            token = tokens[place]
            if place > self.resumed and place >= refused and token in ("{", "}"):
                rest = _rest_of_line(token)
                if sum(map(rest.count, ")]")) <= sum(map(rest.count, "([")) or depth <= 0:
                    return place
                continue  # a slip of the finger, between brackets
            if place > max(first, self.resumed):
                follows_end = tokens[place - 1].type in (*ENDS_OPERAND, "SEMICOLON")
                is_apart = follows_end or self.begins_line(place)
                if is_apart and self.begins_statement(place, after=refused):
                    return place
                if place >= refused and self.begins_anew(place):
                    if depth <= 0 or re.search("~|<-", _rest_of_line(token)):
                        return place
            depth += (token.type in OPENING_TYPES) - (token.type in CLOSING_TYPES)
        return len(tokens) - 1

    def begins_line(self, place: int) -> bool:
        start = self.tokens[place].span.start
        return "\n" in self.reading.source.text[self.tokens[place - 1].span.end : start]

    def begins_anew(self, place: int) -> bool:
        """Whether a line begins here with a word that cannot continue the line before."""
        token = self.tokens[place]
        is_word = token.type in ("NAME", "CALLED") and token not in ("T", "I", "C")
        return is_word and self.tokens[place - 1].type in ENDS_OPERAND and self.begins_line(place)

    def begins_statement(self, place: int, after: int = 0, before: int | None = None) -> bool:
        """Whether a keyword is here, or a left side whose ~ or <- is between these places."""
        tokens = self.tokens
        token = tokens[place]
        if token.type == END:
            return False
        following = "NAME" if tokens[place + 1].type == "CALLED" else tokens[place + 1].type
        if KEYWORDS.get((token.value, following)) in _STARTING_KEYWORDS:
            return place + 1 >= after
        if token.type not in ("NAME", "CALLED"):
            return False
        depth = 0
        for at in range(place + 1, min(len(tokens), place + LONGEST_TARGET)):
            kind = tokens[at].type
            depth += (kind in ("LPAR", "LSQB")) - (kind in ("RPAR", "RSQB"))
            if depth < 0:
                break
            if depth == 0 and kind not in ("RPAR", "RSQB"):
                is_argument = tokens[place - 1] in (",", "(")
                is_arrow = kind in ("TILDE", "ARROW") or (kind == "EQUALS" and not is_argument)
                return is_arrow and at >= after and (before is None or at < before)
        return False

    def after_block(self, opener: int) -> int:
        depth = 0
        for place in range(opener, len(self.tokens) - 1):
            depth += (self.tokens[place] == "{") - (self.tokens[place] == "}")
            if not depth:
                return place + 1
        return len(self.tokens) - 1


def _rest_of_line(token: Lexeme) -> str:
    """The code after a token, on its line."""
    return next(_REST_OF_LINE.finditer(token.span.source.text, token.span.end))[0]
