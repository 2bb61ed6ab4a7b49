"""What follows a command's name."""

import os
import re
import shlex
from collections.abc import Iterable
from pathlib import Path

from bmodel.files import check_output
from bmodel.grammar.errors import ModelError
from bmodel.grammar.lexing import between_commas


def no_argument(command: str, argument: str) -> None:
    if argument:
        raise ModelError(f"{command} takes nothing after it, but has {argument}")


def words(argument: str) -> list[str]:
    """Quotes keep spaces. A backslash is an ordinary character, as in Windows's paths."""
    if "\0" in argument:
        raise ModelError("a name cannot hold a null character")
    lexer = shlex.shlex(argument, posix=True)
    lexer.whitespace_split, lexer.escape, lexer.commenters = True, "", ""
    try:
        return list(lexer)
    except ValueError:
        raise ModelError("a quote is never closed") from None


def expressions(argument: str) -> list[str]:
    """Those between commas. Plain names need only spaces."""
    if all(re.fullmatch(r"[^\W\d_][\w.]*(\[[\d,:]*\])?", word) for word in argument.split()):
        return argument.split()
    return between_commas(argument)


def output_file(command: str, argument: str) -> tuple[Path, bool]:
    """The file to write, and whether the user allows replacing."""
    match words(argument):
        case [name] | [name, "replace"] as given if name:
            return Path(os.path.expanduser(name)), len(given) > 1
    raise ModelError(f"expected {command} FILE, or {command} FILE replace")


def check_writable(paths: Iterable[Path], replacing: bool) -> None:
    for path in paths:
        if os.path.isfile(path) and not replacing:
            raise ModelError(f"{path} exists", hint="To overwrite it, add the word replace.")
        check_output(path)
