"""What a piece of input is: a command, a question, statements or data. Or not finished yet."""

import re
from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass

from bmodel.commands.records import Command
from bmodel.grammar import tree
from bmodel.grammar.errors import IncompleteInput, ModelError
from bmodel.grammar.lexing import source_of
from bmodel.grammar.parser import parse_query, parse_statements
from bmodel.grammar.r_data import parse_r_data
from bmodel.grammar.source import Source
from bmodel.grammar.wording import did_you_mean
from bmodel.repl.table import COMMANDS

INPUT = "<input>"
COMMENTS = r"(?:\s|#.*+)*+"
HEAD = re.compile(COMMENTS + r"(?P<colon>:?)(?P<word>[^\W\d_][\w.]*)(?P<rest>[\s\S]*)")
# After a name, these can only go on with a relation or a block. A path may begin with ~/.
RELATION_GOES_ON = re.compile(r"[(\[]|\s*(~(?![/\\])|<-|=(?!=)|\[|\{)")
LOOKS_LIKE_STATEMENTS = re.compile(r"~|<-|\{|^\s*(import|var|for|if|function)\b|^[^(]*[^=<>!]=[^=]")
ASSIGNMENT = re.compile(COMMENTS + r"([^\W\d_][\w.]*\s*(<-|=)|list\s*\()")


@dataclass(frozen=True)
class Order:
    command: Command
    argument: str


@dataclass(frozen=True)
class Values:
    """Text that only R's syntax for data can read, such as g <- c("a", "b")."""

    source: Source


Input = Order | tree.Expression | tree.Program | Values


def is_expression(text: str) -> bool:
    try:
        parse_query(text)
    except ModelError as error:
        return isinstance(error, IncompleteInput)
    return True


def order_in(text: str, variables: Container[str]) -> Order | None:
    """A command's name is free to be a variable's too. Then `:name` is still the command."""
    if asked := re.match(COMMENTS + r"\?(.*)", text):
        return Order(COMMANDS["help"], asked[1].strip())
    if not (head := HEAD.fullmatch(text)):
        return None
    word, rest = head["word"], head["rest"]
    if head["colon"] and word not in COMMANDS:
        raise ModelError(f"there is no command {word}.{did_you_mean(word, COMMANDS)}")
    if word not in COMMANDS or (
        not head["colon"]
        and (RELATION_GOES_ON.match(rest) or (word in variables and is_expression(text)))
    ):
        return None
    return Order(COMMANDS[word], re.sub(r"""\s#[^"']*$""", "", rest).strip())


def read(text: str, variables: Container[str] = ()) -> Input:
    """Raises IncompleteInput where a further line may finish the text."""
    if order := order_in(text, variables):
        return order
    if re.fullmatch(f"{COMMENTS}model{COMMENTS}", text) and "model" not in variables:
        raise IncompleteInput("expected { after model")
    try:
        return parse_query(text, INPUT)  # first, since x < -1 could pass for x <- 1
    except ModelError as error:
        as_question = error
    try:
        return parse_statements(text, INPUT)
    except ModelError as error:
        as_statements = error
    code = re.sub("#.*", "", text)
    if ASSIGNMENT.match(text) and re.search(r"""["']|\blist\s*\(|\dL\b|\.Dim""", code):
        parse_r_data(source := source_of(text, INPUT))
        return Values(source)
    if LOOKS_LIKE_STATEMENTS.search(code):
        raise as_statements
    raise suggesting(as_question, text, variables)


def suggesting(error: ModelError, text: str, variables: Container[str]) -> ModelError:
    head = HEAD.fullmatch(text)
    if head and head["word"] not in variables and not isinstance(error, IncompleteInput):
        if not head["rest"].startswith("(") and (guess := did_you_mean(head["word"], COMMANDS)):
            return ModelError(f"there is no command {head['word']}.{guess}")
    return error


def is_finished(text: str, variables: Container[str] = ()) -> bool:
    """A mistake counts as finished, since no further line can mend it."""
    try:
        read(text, variables)
    except ModelError as error:
        return not isinstance(error, IncompleteInput)
    return True


def open_braces(text: str) -> int:
    code = re.sub(r""""[^"\n]*"|'[^'\n]*'|#.*""", "", text)
    return code.count("{") - code.count("}")


def pieces(lines: Iterable[str], variables: Container[str]) -> Iterator[str]:
    """Join lines into whole inputs. A comment goes with the statements that follow it."""
    comment, text, depth = "", "", 0
    for line in lines:
        if not text and line.lstrip()[:1] in ("", "#"):
            comment = comment + line if line.strip() else ""
            continue
        text, depth = text + line, depth + open_braces(line)
        # A block with a mistake stays whole, and a long one is not parsed again at each line.
        if depth <= 0 and is_finished(text, variables):
            yield comment + text
            comment, text, depth = "", "", 0
    if text:
        yield text
