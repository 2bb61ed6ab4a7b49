"""Model text to a syntax tree. Any text gives a tree or a ModelError."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import chain, pairwise
from typing import Any

from lark import Lark, UnexpectedToken

from bmodel.grammar.documents import Document, split_document
from bmodel.grammar.errors import Code, IncompleteInput, ModelError
from bmodel.grammar.keywords import is_inside_summary, type_of_word
from bmodel.grammar.layout import assemble
from bmodel.grammar.lexing import Lexeme, Reading, source_of, too_deep
from bmodel.grammar.limits import MAX_NESTING, MAX_PROGRAM_CHARACTERS
from bmodel.grammar.loading import load_grammar
from bmodel.grammar.source import Source
from bmodel.grammar.statement_builder import StatementBuilder
from bmodel.grammar.syntax_errors import explain, refused_extension
from bmodel.grammar.tree import Expression, FunctionDefinition, Program, Syntax, children

__all__ = ["IncompleteInput", "parse", "parse_expression", "parse_query", "parse_statements"]


def parse(text: str, name: str = "<model>") -> Program:
    """Parse a model file, or a library of definitions."""
    return parse_with_tokens(text, name)[0]


def parse_with_tokens(text: str, name: str) -> tuple[Program, list[Lexeme]]:
    """Parse a file. Also return its tokens, of which the last is END."""
    source = source_of(text, name)
    document = split_document(source)
    reading = start_reading(source, "program", document.code)
    return file_of(source, document, _read(reading)), reading.taken


def file_of(source: Source, document: Document, parts: list[object]) -> Program:
    """The program of a file, from the parts that the parser has found in its code."""
    if not parts:
        raise IncompleteInput(f"{source.name} is empty: expected model {{ ... }}")
    program = _program_of(source, parts)
    marks = program.marks | {"runjags's blocks"} if document.is_runjags else program.marks
    return replace(program, marks=marks, values=document.values)


def parse_statements(text: str, name: str = "<input>") -> Program:
    """Parse any number of relations, loops, imports and definitions, as typed at a prompt."""
    source = source_of(text, name)
    return _program_of(source, _read(start_reading(source, "program")))


def parse_expression(text: str, name: str = "<expression>") -> Expression:
    return _expression_of(source_of(text, name), is_query=False)


def parse_query(text: str, name: str = "<query>") -> Expression:
    """Parse an expression in which `Pr(a | b)`, and the like, hold Call("|", (a, b))."""
    return _expression_of(source_of(text, name), is_query=True)


def _expression_of(source: Source, is_query: bool) -> Expression:
    expression: Expression = _read(start_reading(source, "expression"), is_query)
    _check_depth([expression])
    return expression


def _program_of(source: Source, parts: list[object]) -> Program:
    program = assemble(source, parts)
    roots: list[Syntax] = [*program.data, *program.model]
    roots += (size for declaration in program.declarations for size in declaration.sizes)
    for definition in program.definitions:
        roots += definition.body
        if isinstance(definition, FunctionDefinition):
            roots.append(definition.result)
    _check_depth(roots)
    return program


def _check_depth(level: Iterable[Syntax]) -> None:
    """Refuse trees so deep that a recursive pass would overflow the stack."""
    for _ in range(MAX_NESTING):
        if not (level := [child for node in level for child in children(node)]):
            return
    raise too_deep(next(iter(level)).span)


def start_reading(source: Source, start: str, code: str = "") -> Reading:
    """A parser for the grammar's rule `start`, before the first token."""
    code = code or source.text
    length = len(code) if code is source.text else len(code) - code.count(" ") - code.count("\n")
    if length > MAX_PROGRAM_CHARACTERS:
        limit = f"{MAX_PROGRAM_CHARACTERS:,} characters"
        raise ModelError(
            f"{source.name} is longer than {limit}, the limit for a model", code=Code.LIMIT
        )
    return Reading(model_grammar(), start, source, code)


def model_grammar() -> Lark:
    return load_grammar("model.lark", StatementBuilder, "program", "expression")


def advance(reading: Reading, token: Lexeme, following: Lexeme | None) -> Any:
    """Feed a token, typing a word by what follows it. At END, this gives the result."""
    if token.type == "NAME" and following is not None:
        token.type = type_of_word(token, following, reading)
    try:
        return reading.feed(token)
    except UnexpectedToken:
        raise refused_extension(token, reading) or explain(token, reading) from None
    except ModelError as error:
        raise refused_extension(token, reading) or error from None


def _read(reading: Reading, is_query: bool = False) -> Any:
    for token, following in pairwise(chain(reading.tokens(), [None])):
        assert token is not None
        if is_query and token == "|" and is_inside_summary(reading):
            token.type = "GIVEN"
        result = advance(reading, token, following)
    return result
