"""What is being typed. It is unfinished, so patterns serve better than the parser."""

import re
from dataclasses import dataclass

from bmodel.grammar.documents import without_comments
from bmodel.grammar.lexing import between_commas

REACH = 2000  # characters before the cursor in which its statement is looked for
LONGEST_NAME = 200
_CALLER = re.compile(r"(~\s*(?:T\s*\(\s*)?)?([^\W\d_][\w.]*)[ \t]*\Z")
_ARGUMENT_NAME = re.compile(r"([\w.]+)\s*=(?!=)")


@dataclass(frozen=True)
class OpenCall:
    """The innermost call whose brackets hold the cursor."""

    name: str
    follows_tilde: bool
    # For each argument up to the cursor's, its name or "".
    argument_names: tuple[str, ...]


def code_before(text: str, place: int) -> str | None:
    """The last of the code before the cursor, or None in a comment or in quotes."""
    code = without_comments(f"{text[:place]}x")[-REACH:]
    if not code.endswith("x") or code.rpartition("\n")[2].count('"') % 2:
        return None
    return code[:-1]


def open_call(code: str) -> OpenCall | None:
    """The call that is open at the end of the code."""
    depth = 0
    for mark in reversed(list(re.finditer(r"[][(){}~]|<-", code))):
        if mark[0] in (")", "]"):
            depth += 1
        elif mark[0] not in ("(", "["):
            break
        elif depth:
            depth -= 1
        elif mark[0] == "(" and (
            caller := _CALLER.search(code, max(0, mark.start() - LONGEST_NAME), mark.start())
        ):
            names = map(_ARGUMENT_NAME.match, between_commas(code[mark.end() :]))
            return OpenCall(
                caller[2], bool(caller[1]), tuple(each[1] if each else "" for each in names)
            )
    return None
