"""The rules of highlighting, made from the grammar's terminals and the library's names.

Their patterns mean the same to Python and to Oniguruma, which runs TextMate grammars.
"""

import re
from collections.abc import Iterable
from typing import Any, NamedTuple

from bmodel.api.libraries import standard_library
from bmodel.dsl.binding.vocabulary.library import PREFIXES, SOLVER_FUNCTIONS
from bmodel.dsl.binding.vocabulary.r_idioms import CONSTANTS
from bmodel.grammar.keywords import KEYWORDS
from bmodel.grammar.parser import model_grammar

_CALL = r"(?=[ \t]*\()"
_OPERATORS = ("COMPARE", "LESS", "EQUALS", "POWER", "TIMES", "SPECIAL", "PLUS", "MINUS", "COLON")
_LOGICAL_OPERATORS = ("AND", "OR", "NOT")


class Rule(NamedTuple):
    """Where several match at one place, the first holds."""

    scope: str  # TextMate's
    token: str  # Pygments's
    pattern: str
    # For what may run over several lines, the pattern of its end.
    end: str = ""


def _terminals(*names: str) -> str:
    return "|".join(model_grammar().get_terminal(name).pattern.to_regexp() for name in names)


def _words(words: Iterable[str]) -> str:
    return rf"(?<![\w.])(?:{'|'.join(map(re.escape, sorted(set(words))))})(?![\w.])"


def _keywords() -> str:
    """Each is one only before a certain kind of token, or at the end of a line before a {."""
    by_follower: dict[str, list[str]] = {}
    for word, follower in KEYWORDS:
        by_follower.setdefault(follower, []).append(word)
    patterns = [
        rf"{_words(words)}(?=\s*(?:{_terminals(follower)}))"
        for follower, words in by_follower.items()
    ]
    headings = rf"^[ \t]*{_words(by_follower['LBRACE'])}(?=[ \t]*(?:#|$))"
    return "|".join([*patterns, headings, _words([_terminals("IN"), _terminals("ELSE")])])


def rules() -> list[Rule]:
    library = standard_library()
    laws = library.distribution_names()
    functions = _words([*library.function_names(), *SOLVER_FUNCTIONS])
    stems = "|".join(sorted({re.escape(name.removeprefix("d")) for name in laws}))
    law_functions = rf"(?<![\w.])(?:{'|'.join(map(re.escape, PREFIXES))})d?(?:{stems})"
    name = f"(?:{_terminals('NAME')})"
    return [
        Rule("comment.line.number-sign", "Comment.Single", "#.*"),
        Rule("comment.block", "Comment.Multiline", r"/\*", end=r"\*/"),
        Rule("string.quoted", "String", _terminals("STRING")),
        Rule("keyword.control", "Keyword", _keywords()),
        Rule("support.function", "Name.Builtin", functions + _CALL),
        Rule("support.class.distribution", "Name.Class", _words(laws) + _CALL),
        Rule("support.function", "Name.Builtin", law_functions + _CALL),
        Rule("entity.name.function", "Name.Function", name + _CALL),
        Rule("constant.language", "Keyword.Constant", _words(CONSTANTS)),
        Rule("variable.other", "Name", name),
        Rule("constant.numeric", "Number", _terminals("NUMBER")),
        Rule("keyword.operator.assignment", "Operator", _terminals("TILDE", "ARROW")),
        Rule("keyword.operator", "Operator", _terminals(*_OPERATORS, *_LOGICAL_OPERATORS)),
    ]


def textmate_grammar() -> dict[str, Any]:
    patterns = [
        {"name": f"{rule.scope}.bmodel"}
        | ({"begin": rule.pattern, "end": rule.end} if rule.end else {"match": rule.pattern})
        for rule in rules()
    ]
    return {
        "comment": "Written by scripts/write_reference.py from bmodel/editor/highlighting.py.",
        "name": "bmodel",
        "scopeName": "source.bmodel",
        "fileTypes": ["bmodel"],
        "patterns": patterns,
    }
