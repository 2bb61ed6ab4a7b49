"""The parser of what follows a command's name, as the command's record declares it.

Options are written NAME=VALUE, anywhere. The other words are the operands, in their order.
"""

import re
import shlex
from collections.abc import Container, Iterator
from os.path import expanduser
from typing import Any

from bmodel.commands.kinds import ASSIGNMENT, EXPRESSION, INPUT_FILE, OUTPUT_FILE, SWITCH
from bmodel.commands.records import Arity, Command, Option
from bmodel.grammar.errors import Code, ModelError
from bmodel.grammar.lexing import between_commas
from bmodel.grammar.wording import did_you_mean
from bmodel.repl.spelling import named_options, usage
from bmodel.repl.table import SETTABLE

REPLACING = "replacing"  # the key for a final word `replace`, which lets files be overwritten

# A name, which may be that of a constant, such as b:2 or a[1], and one equals sign. `seed= 1` has
# an empty value, but `seed = 1` has not.
_PAIR_START = re.compile(r"([^\W\d_][\w.:]*(?:\[[\d, ]*\])?)(?:\s+=(?!=)\s*|=(?!=))")
_PLAIN_NAME = re.compile(r"[^\W\d_][\w.]*(\[[\d,:]*\])?")


def words(text: str) -> list[str]:
    """The words of a text, as a shell finds them. But a backslash is plain, as in Windows paths."""
    if "\0" in text:
        raise ModelError("a name cannot hold a null character", code=Code.SYNTAX)
    lexer = shlex.shlex(text, posix=True)
    lexer.whitespace_split = True
    lexer.escape = ""
    lexer.commenters = ""
    try:
        return list(lexer)
    except ValueError:
        raise ModelError("a quote is never closed", code=Code.SYNTAX) from None


def expressions(text: str) -> list[str]:
    """The expressions between a text's commas. Plain names need only spaces."""
    if all(_PLAIN_NAME.fullmatch(word) for word in text.split()):
        return text.split()
    return between_commas(text)


def _outer_places(text: str) -> Iterator[int]:
    """The places of the characters that are in no brackets or quotes."""
    depth = 0
    quote = ""
    for place, character in enumerate(text):
        if quote:
            quote = "" if character == quote else quote
        elif character in "\"'":
            quote = character
        elif character in "([":
            depth += 1
        elif character in ")]":
            depth -= 1
        elif depth == 0:
            yield place


def _word_length(text: str, is_list: bool) -> int:
    """Where the first word ends. In a list, a space beside a comma does not end it."""
    for place in _outer_places(text):
        if text[place].isspace():
            at_comma = text[:place].rstrip().endswith(",") or text[place:].lstrip().startswith(",")
            if not (is_list and at_comma):
                return place
    return len(text)


def _split_pairs(argument: str) -> tuple[list[tuple[str, str]], str]:
    """Each NAME=VALUE as a name and a text, and the other words."""
    pairs = []
    others = []
    while argument := argument.lstrip():
        if start := _PAIR_START.match(argument):
            argument = argument[start.end() :]
            length = _word_length(argument, is_list=True)
            pairs.append((start[1], argument[:length]))
        else:
            length = _word_length(argument, is_list=False)
            others.append(argument[:length])
        argument = argument[length:]
    return pairs, " ".join(others)


def _split_list(text: str) -> list[str]:
    commas = [place for place in _outer_places(text) if text[place] == ","]
    starts = [0, *(place + 1 for place in commas)]
    return [text[start:end].strip() for start, end in zip(starts, [*commas, None], strict=True)]


def _unquoted(text: str) -> str:
    is_quoted = re.fullmatch(r""""[^"]*"|'[^']*'""", text)
    return text[1:-1] if is_quoted else text


def _read(option: Option, text: str) -> Any:
    """One value of an option."""
    if option.kind in (INPUT_FILE, OUTPUT_FILE):
        return expanduser(text)
    try:
        return option.kind.read(text)
    except ValueError:
        message = f"{option.name} must be {option.kind.expected}, not {text}"
        raise ModelError(message, code=Code.OPTION) from None


def _option_value(option: Option, text: str) -> Any:
    """The value after NAME=. Commas part those of a list."""
    if option.kind is EXPRESSION:
        return expressions(_unquoted(text))
    parts = [text] if option.arity is Arity.ONE else _split_list(text)
    values = [_read(option, " ".join(words(part))) for part in parts]
    return values[0] if option.arity is Arity.ONE else values


def _read_pairs(
    command: Command, pairs: list[tuple[str, str]], variables: Container[str]
) -> dict[str, Any]:
    """The options among the pairs. The rest go to the option that takes them, if there is one."""
    options = named_options(command)
    given: dict[str, Any] = {}
    others = []
    for name, text in pairs:
        option = options.get(name)
        if option and option.gives_way and command.pairs and name in variables:
            option = None
        guess = did_you_mean(name, options)
        if option is None and (command.pairs is None or (guess and name not in variables)):
            hint = f"Write OPTION=VALUE, for {', '.join(options)}."
            raise ModelError(f"there is no option {name} here.{guess}", hint=hint, code=Code.OPTION)
        if not text and option not in SETTABLE:
            raise ModelError(f"{name} needs a value: {name}=VALUE", code=Code.OPTION)
        if option is None:
            others.append((name, text))
        else:
            given[name] = _option_value(option, text) if text else None
    if command.pairs and others:
        as_data = [f"{name} <- {text}" for name, text in others]
        values = others if command.pairs.kind is ASSIGNMENT else as_data
        given[command.pairs.name] = [*given.get(command.pairs.name, ()), *values]
    return given


def _operand_value(command: Command, operand: Option, text: str) -> Any:
    """The value of a command's last operand. Spaces part the files of a list."""
    if operand.kind is EXPRESSION:
        return expressions(text)
    if operand.kind not in (INPUT_FILE, OUTPUT_FILE):
        return _read(operand, text)
    files = [_read(operand, word) for word in words(text)]
    if operand.arity is not Arity.ONE:
        return files
    if len(files) != 1 or not files[0]:
        raise ModelError(f"expected {usage(command)}", code=Code.OPTION)
    return files[0]


def _read_operands(command: Command, text: str) -> dict[str, Any]:
    """The last operand takes all that is left. One before it is a word that may be left out."""
    if not command.operands:
        if text:
            message = f"{command.name} takes nothing after it, but has {text}"
            raise ModelError(message, code=Code.OPTION)
        return {}
    *leading, last = command.operands
    given: dict[str, Any] = {}
    for operand in leading:
        word, _, rest = text.partition(" ")
        if operand.kind is SWITCH and word == operand.name:
            given[operand.name] = True
            text = rest
        elif word in operand.kind.choices:
            given[operand.name] = word
            text = rest
    if text in named_options(command) and last.kind.expected:
        raise ModelError(f"{text} needs a value: {text}=VALUE", code=Code.OPTION)
    if text:
        given[last.name] = _operand_value(command, last, text)
    return given


def _without_replace(command: Command, text: str, given: Container[str]) -> str | None:
    """The operands before a final `replace`, if there is one and a file that it can refer to."""
    if not (found := re.fullmatch(r"(?s)(?:(.*)\s)?replace", text)):
        return None
    before = found[1] or ""
    for option in command.inputs:
        is_given = bool(before) if option in command.operands else option.name in given
        if option.kind is OUTPUT_FILE and is_given:
            return before
    return None


def parse_arguments(command: Command, argument: str, variables: Container[str]) -> dict[str, Any]:
    """The values that are given, by their options' names. `seed=` gives None, which unsets it.

    `variables` are the names that the model has, which are no misspelt options.
    """
    pairs, text = _split_pairs(argument) if command.options else ([], argument)
    given = _read_pairs(command, pairs, variables)
    if (before := _without_replace(command, text, given)) is not None:
        given[REPLACING] = True
        text = before
    for name, value in _read_operands(command, text).items():
        if command.pairs and name == command.pairs.name:
            given[name] = [*value, *given.get(name, ())]
        else:
            given.setdefault(name, value)
    for option in command.inputs:
        if option.required and option.name not in given:
            message = f"{command.name} needs {option.meaning}"
            raise ModelError(message, hint=f"Write {usage(command)}", code=Code.OPTION)
    return given
