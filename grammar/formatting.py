"""Lay a model's text out in one style. Only white space changes."""

import re
from dataclasses import dataclass
from itertools import groupby, pairwise

from bmodel.grammar import tree
from bmodel.grammar.documents import split_document
from bmodel.grammar.errors import Code, ModelError
from bmodel.grammar.lexing import END, PLAIN_CHARACTERS, Lexeme
from bmodel.grammar.parser import parse_with_tokens
from bmodel.grammar.syntax_errors import ENDS_OPERAND

INDENT = "  "
BEFORE_COMMENT = "  "
# What may stand between two tokens: comments, and the marks that only R needs, such as %_%.
_ASIDE = re.compile(r"#.*|/\*[\s\S]*?\*/|(?:(?!/\*)[^\s#])+")
BYTE_ORDER_MARK = "\ufeff"
_LINE_END = re.compile(r"\r\n?|\n")
_OPENERS = ("(", "[")
_CLOSERS = (")", "]")
_TIGHT = ("^", "**", ":", "$")
_PART_KEYWORDS = ("SECTION", "VAR", "IMPORT", "FUNCTION", "DISTRIBUTION")


def format_text(text: str, name: str = "<model>") -> str:
    """The text, laid out. Data and prose beside the model stay, as does the kind of line end."""
    program, tokens = parse_with_tokens(text, name)
    formatted = _Layout(program, tokens).text()
    try:
        is_same = _content(*parse_with_tokens(formatted, name)) == _content(program, tokens)
    except ModelError:
        is_same = False
    if not is_same:
        message = f"{name} is left as it is, because another layout would be read differently"
        hint = "Move any data and prose to files of their own."
        raise ModelError(message, hint=hint, code=Code.UNSUPPORTED)
    line_end = _LINE_END.search(text)
    mark = BYTE_ORDER_MARK if text.startswith(BYTE_ORDER_MARK) else ""
    return mark + formatted.removeprefix(mark).replace("\n", line_end[0] if line_end else "\n")


def _content(program: tree.Program, tokens: list[Lexeme]) -> object:
    """All that no layout may change."""
    characters = "".join(program.source.text.translate(PLAIN_CHARACTERS).split())
    values = [(block.role, block.span.text) for block in program.values]
    words = " ".join(tokens).replace("< -", "<-")
    return (
        characters,
        values,
        words,
        [each.type == "CALLED" for each in tokens if each[:1].isalpha()],
    )


@dataclass
class _Line:
    code: str
    comment: str = ""  # after the code


class _Layout:
    """Writes the tokens, deciding for each gap between two whether a line ends there."""

    def __init__(self, program: tree.Program, tokens: list[Lexeme]) -> None:
        self.source = program.source.text
        self.code = split_document(program.source).code
        self.tokens = tokens
        bodies = (statement for each in program.definitions for statement in each.body)
        nodes = list(tree.walk(*program.data, *program.model, *bodies))
        self.starts = {node.span.start for node in nodes if isinstance(node, tree.Statement)}
        self.ends = {node.span.end for node in nodes if isinstance(node, tree.Relation)}
        self.starts |= {each.span.start for each in tokens if each.type == "RETURN"}
        self.relation_starts = {
            each.span.start for each in nodes if isinstance(each, tree.Relation)
        }
        # The ends of left sides, after which < - is an arrow.
        self.target_ends = {each.span.end for each in nodes if isinstance(each, tree.Target)}
        self.head_openers = {b.span.start for a, b in pairwise(tokens) if a.type in ("FOR", "IF")}
        self.head_ends: set[int] = set()  # the places of the ) that close those
        self.lines = [_Line("")]
        # For each open bracket, the level of the line that has it, and whether it is a { that
        # closes on that line.
        self.open: list[tuple[Lexeme, int, bool]] = []
        self.level = 0  # of the line that is being written
        self.statement_level = 0  # of the line on which its statement began
        self.branch_levels: list[list[int]] = [[]]  # in each block, of each `if` with no `else` yet

    def text(self) -> str:
        end = 0
        for place, token in enumerate(self.tokens):
            start = len(self.source) if token.type == END else token.span.start
            self.write_gap(place, end, start)
            self.write_token(place)
            end = token.span.end
        return "\n".join(_with_aligned_comments(self.lines)).removesuffix("\n") + "\n"

    # Gaps

    def write_gap(self, place: int, start: int, end: int) -> None:
        """Write what stands before a token, and leave the line ready for that."""
        gap = self.source[start:end]
        token = self.tokens[place]
        if gap.split() != self.code[start:end].split():  # it has data or prose
            first, *others = gap.split("\n")
            self.lines[-1].code += first
            self.lines += map(_Line, others)
            self.level = self.statement_level = 0
            return
        level = self.level_of(place)
        is_after_opener = self.tokens[place - 1] == "{"
        plain = gap.translate(PLAIN_CHARACTERS)
        position = 0
        for aside in _ASIDE.finditer(plain):
            breaks = plain.count("\n", position, aside.start())
            if breaks:
                inner = level + (token in ("}", *_CLOSERS))
                self.new_line(inner, blank=breaks > 1 and not is_after_opener)
                is_after_opener = False
            self.write_aside(gap[aside.start() : aside.end()].rstrip(" \t"))
            position = aside.end()
        breaks = plain.count("\n", position)
        if token.type == END:
            return
        if self.must_break(place) or (breaks and (position or not self.must_join(place))):
            self.new_line(level, blank=breaks > 1 and not is_after_opener and token != "}")
            if self.begins_statement(place) or token in ("{", "}", "else"):
                self.statement_level = level
        elif position or (place and self.needs_space(place)):
            self.lines[-1].code += " "

    def write_aside(self, text: str) -> None:
        line = self.lines[-1]
        if not line.code.strip():
            line.code += text
        elif text.startswith("#"):
            line.comment = text
        else:
            line.code += text if text == ";" else f" {text}"

    def new_line(self, level: int, blank: bool) -> None:
        if not self.lines[-1].code:  # at the top of the file
            self.lines.pop()
        elif blank:
            self.lines.append(_Line(""))
        self.lines.append(_Line(INDENT * level))
        self.level = level

    def begins_statement(self, place: int) -> bool:
        token = self.tokens[place]
        if token.span.start in self.starts or token.type in _PART_KEYWORDS:
            return True
        if (
            self.tokens[place - 1] in ("{", "}", ";")
            or self.tokens[place - 1].span.end in self.ends
        ):
            return token not in (";", ")", "}", "else") and not self.is_head_of_block(place)
        return not self.open and token.type == "NAME" and self.tokens[place - 1].type == "STRING"

    def is_head_of_block(self, place: int) -> bool:
        """Whether it is the { of `model; {`."""
        return self.tokens[place] == "{" and self.tokens[place - 2].type == "SECTION"

    def is_body(self, place: int) -> bool:
        """Whether a statement here is the whole body of a loop or a branch."""
        return self.tokens[place - 1] == "else" or place - 1 in self.head_ends

    def must_break(self, place: int) -> bool:
        token = self.tokens[place]
        if not place or (self.open and self.open[-1][2]):
            return False
        if token == "else":
            return self.tokens[place - 1] != "}" and self.level != self.branch_levels[-1][-1]
        return token == "}" or (self.begins_statement(place) and not self.is_body(place))

    def must_join(self, place: int) -> bool:
        token = self.tokens[place]
        before = self.tokens[place - 1]
        if token == "{":
            return not self.begins_statement(place)
        is_after_keyword = before.type in ("FOR", "IF", "BOUND")
        return token == ";" or is_after_keyword or (token == "else" and before == "}")

    def level_of(self, place: int) -> int:
        """The indentation of a line that begins with this token."""
        token = self.tokens[place]
        if token.type == END or not place:
            return 0
        opener, level, _ = self.open[-1] if self.open else ("{", -1, False)
        if token in ("}", *_CLOSERS):
            return level
        if opener != "{":
            return level + 1
        if token == "else":
            return self.branch_levels[-1][-1]
        if token == "{" and not self.begins_statement(place):
            return self.statement_level
        if self.begins_statement(place) and not self.is_body(place):
            return level + 1
        return self.statement_level + 1

    def needs_space(self, place: int) -> bool:
        token = self.tokens[place]
        before = self.tokens[place - 1]
        if before == ",":
            return True
        if token in (*_CLOSERS, ",", ";", "[", *_TIGHT) or before in (*_OPENERS, *_TIGHT):
            return False
        if self.is_prefix(place - 1) or (token == "-" and self.is_split_arrow(place - 1)):
            return False
        return token != "(" or before.type not in ("CALLED", "BOUND", "NIMBLE", "R_FUNCTION")

    def is_prefix(self, place: int) -> bool:
        """Whether the token is an operator that has no left operand."""
        before = self.tokens[place - 1]
        if self.tokens[place] not in ("-", "+", "!") or self.is_split_arrow(place - 1):
            return False
        return before.type not in (*ENDS_OPERAND, "STRING")

    def is_split_arrow(self, place: int) -> bool:
        return self.tokens[place] == "<" and self.tokens[place - 1].span.end in self.target_ends

    # Tokens

    def write_token(self, place: int) -> None:
        token = self.tokens[place]
        self.lines[-1].code += self.source[token.span.start : token.span.end]
        if token == "{":
            self.open.append((token, self.statement_level, self.is_short_block(place)))
            self.branch_levels.append([])
        elif token in _OPENERS:
            self.open.append((token, self.level, False))
        elif token == "}":
            self.statement_level = self.open.pop()[1]
            self.branch_levels.pop()
        elif token in _CLOSERS:
            opener = self.open.pop()[0]
            if opener.span.start in self.head_openers:
                self.head_ends.add(place)
        elif token.type == "IF":
            self.branch_levels[-1].append(self.statement_level)
        elif token == "else":
            self.branch_levels[-1].pop()

    def is_short_block(self, opener: int) -> bool:
        """Whether the block is on one line and has at most one relation, so that it may stay."""
        depth = 0
        relations = 0
        for place in range(opener, len(self.tokens)):
            token = self.tokens[place]
            depth += (token == "{") - (token == "}")
            relations += token.span.start in self.relation_starts or token.type == "RETURN"
            if not depth or relations > 1:
                break
        return (
            relations <= 1
            and "\n" not in self.source[self.tokens[opener].span.end : token.span.start]
        )


def _with_aligned_comments(lines: list[_Line]) -> list[str]:
    """The lines as text. The comments after successive lines of code begin in one column."""
    texts: list[str] = []
    for has_comment, group in groupby(lines, key=lambda line: bool(line.comment)):
        run = list(group)
        if not has_comment:
            texts += (line.code for line in run)
            continue
        widths = [len(line.code.rpartition("\n")[2]) for line in run]
        widest = max(widths)
        for line, width in zip(run, widths, strict=True):
            texts.append(line.code + " " * (widest - width) + BEFORE_COMMENT + line.comment)
    return texts
