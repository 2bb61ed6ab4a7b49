"""What a piece of input is: a command, a question, statements or data. Or not finished yet."""

import re
from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass

from bmodel.commands.records import Command
from bmodel.grammar import tree
from bmodel.grammar.errors import Code, IncompleteInput, ModelError
from bmodel.grammar.keywords import KEYWORDS
from bmodel.grammar.lexing import source_of
from bmodel.grammar.parser import parse_query, parse_statements
from bmodel.grammar.r_data import parse_r_data
from bmodel.grammar.source import Source
from bmodel.grammar.wording import did_you_mean
from bmodel.repl.table import COMMANDS

INPUT = "<input>"  # the name of typed text, in messages

_COMMENTS = r"(?:\s|#.*+)*+"
_NAME = r"[^\W\d_][\w.]*"
_FIRST_WORD = re.compile(rf"{_COMMENTS}(?P<colon>:?)(?P<word>{_NAME})(?P<rest>[\s\S]*)")
_FINAL_COMMENT = re.compile(r"""\s#[^"']*$""")
# After a name, these can only go on with a relation or a block. A path may begin with ~/.
_RELATION_GOES_ON = re.compile(r"[(\[]|\s*(~(?![/\\])|<-|=(?!=)|\[|\{)")
_STATEMENT_MARK = re.compile(r"~|<-|\{|^\s*(import|var|for|if|function)\b|^[^(]*[^=<>!]=[^=]")
_ASSIGNMENT = re.compile(rf"{_COMMENTS}{_NAME}\s*(<-|=)")
_LIST = re.compile(rf"{_COMMENTS}list\s*\(")
_R_DATA_MARK = re.compile(r"""["']|\blist\s*\(|\dL\b|\.Dim""")


@dataclass(frozen=True)
class CommandLine:
    """A command, and the text after its name."""

    command: Command
    argument: str


@dataclass(frozen=True)
class RData:
    """Text that only R's syntax for data can read, such as g <- c("a", "b")."""

    source: Source


Input = CommandLine | tree.Expression | tree.Program | RData


def _may_be_expression(text: str) -> bool:
    try:
        parse_query(text)
    except ModelError as error:
        return isinstance(error, IncompleteInput)
    return True


def no_such_command(word: str) -> ModelError:
    message = f"there is no command {word}.{did_you_mean(word, COMMANDS)}"
    return ModelError(message, code=Code.UNDEFINED)


def command_line_in(text: str, variables: Container[str]) -> CommandLine | None:
    """The command that the text gives, if any.

    A command's name is free to be a variable's too. Then `:name` is still the command.
    """
    if asked := re.match(_COMMENTS + r"\?(.*)", text):
        return CommandLine(COMMANDS["help"], asked[1].strip())
    if not (first := _FIRST_WORD.fullmatch(text)):
        return None
    word = first["word"]
    if first["colon"]:
        if word not in COMMANDS:
            raise no_such_command(word)
    elif (
        word not in COMMANDS
        or _RELATION_GOES_ON.match(first["rest"])
        or (word in variables and _may_be_expression(text))
    ):
        return None
    return CommandLine(COMMANDS[word], _FINAL_COMMENT.sub("", first["rest"]).strip())


def _misspelt_command(text: str, variables: Container[str]) -> str | None:
    """The text's first word, if it is close to a command's name and begins no statement or call."""
    first = _FIRST_WORD.fullmatch(text)
    if first is None or first["word"] in variables or _RELATION_GOES_ON.match(first["rest"]):
        return None
    if first["word"] in {word for word, _ in KEYWORDS}:
        return None
    return first["word"] if did_you_mean(first["word"], COMMANDS) else None


def read(text: str, variables: Container[str] = ()) -> Input:
    """Parse one input. Raises IncompleteInput where a further line may finish it."""
    if line := command_line_in(text, variables):
        return line
    if re.fullmatch(f"{_COMMENTS}model{_COMMENTS}", text) and "model" not in variables:
        raise IncompleteInput("expected { after model")
    if _LIST.match(text):
        return _r_data(text)
    try:
        return parse_query(text, INPUT)  # first, since x < -1 could pass for x <- 1
    except ModelError as error:
        as_question = error
    try:
        return parse_statements(text, INPUT)
    except ModelError as error:
        as_statements = error
    uncommented = re.sub("#.*", "", text)
    if _ASSIGNMENT.match(text) and _R_DATA_MARK.search(uncommented):
        return _r_data(text)
    # Nothing reads it, so report the mistake of what it looks most like.
    if not isinstance(as_question, IncompleteInput) and (
        word := _misspelt_command(text, variables)
    ):
        raise no_such_command(word)
    raise as_statements if _STATEMENT_MARK.search(uncommented) else as_question


def _r_data(text: str) -> RData:
    source = source_of(text, INPUT)
    parse_r_data(source)  # it may be unfinished
    return RData(source)


def is_finished(text: str, variables: Container[str] = ()) -> bool:
    """Whether the text needs no further line. None can mend a mistake, so that is finished too."""
    try:
        read(text, variables)
    except ModelError as error:
        return not isinstance(error, IncompleteInput)
    return True


def open_braces(text: str) -> int:
    """How many more braces open than close, outside strings and comments."""
    code = re.sub(r""""[^"\n]*"|'[^'\n]*'|#.*""", "", text)
    return code.count("{") - code.count("}")


def whole_inputs(lines: Iterable[str], variables: Container[str]) -> Iterator[str]:
    """Join lines into whole inputs. A comment goes with the statements that follow it."""
    comment = text = ""
    depth = 0
    for line in lines:
        if not text and line.lstrip()[:1] in ("", "#"):
            comment = comment + line if line.strip() else ""
            continue
        text += line
        depth += open_braces(line)
        # A block with a mistake stays whole, and a long one is not parsed again at each line.
        if depth <= 0 and is_finished(text, variables):
            yield comment + text
            comment = text = ""
            depth = 0
    if text:
        yield text
