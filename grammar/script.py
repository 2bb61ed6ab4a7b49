"""The syntax of JAGS scripts."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from lark import Transformer, v_args

from bmodel.grammar.errors import Code, ModelError
from bmodel.grammar.lexing import Lexeme, Reading, joined, source_of, unquoted
from bmodel.grammar.loading import load_grammar
from bmodel.grammar.source import Span
from bmodel.grammar.wording import did_you_mean

HINT = 'A script has one command a line, such as: parameters in "inits.R", chain(1)'


@dataclass(frozen=True)
class ScriptCommand:
    """One line of a script.

    `monitor set b[1, 2], thin(5)` is Command("monitor", ("b[1,2]",), {"thin": "5"}).
    """

    # A key of FORMS.
    verb: str
    # These and the options have no quotes, and counts are all digits.
    arguments: tuple[str, ...]
    options: Mapping[str, str]
    span: Span


class _Syntax(NamedTuple):
    """The arguments that a verb needs, and the options that it allows, with spaces between."""

    arguments: str = ""
    options: str = ""


FORMS = {
    "load": _Syntax("MODULE"),
    "unload": _Syntax("MODULE"),
    "model in": _Syntax("FILE"),
    "model clear": _Syntax(),
    "data in": _Syntax("FILE"),
    "data to": _Syntax("FILE"),
    "data clear": _Syntax(),
    "compile": _Syntax("", "nchains"),
    "parameters in": _Syntax("FILE", "chain"),
    "parameters to": _Syntax("FILE", "chain"),
    "samplers to": _Syntax("FILE"),
    "initialize": _Syntax(),
    "adapt": _Syntax("COUNT", "by"),
    "autoadapt": _Syntax("COUNT"),
    "forceadapt": _Syntax("COUNT", "by"),
    "update": _Syntax("COUNT", "by"),
    "monitor": _Syntax("NAME", "thin type"),
    "monitor clear": _Syntax("NAME", "type"),
    "monitors to": _Syntax("FILE", "type"),
    "coda": _Syntax("NAME", "stem"),
    "list modules": _Syntax(),
    "list factories": _Syntax("", "type"),
    "set factory": _Syntax("NAME STATE", "type"),
    "set seed": _Syntax("COUNT"),
    "run": _Syntax("FILE"),
    "cd": _Syntax("FOLDER"),
    "pwd": _Syntax(),
    "dir": _Syntax(),
    "system": _Syntax("TEXT"),
    "exit": _Syntax(),
}
SYNONYMS = {"inits in": "parameters in", "monitor set": "monitor"}
# The arguments and the options that must be whole numbers.
COUNTS = {"COUNT", "nchains", "chain", "by", "thin"}


def _text_of(token: Lexeme) -> str:
    if token.type == "STRING":
        return unquoted(token)
    return "".join(token.span.text.split())


def _value_of(token: Lexeme, role: str) -> str:
    """The text of an argument or of an option's value, checked for its role."""
    text = _text_of(token)
    if role in COUNTS and not re.fullmatch("[0-9]{1,18}", text):
        raise ModelError(f"expected a whole number, but found {text}", token.span, code=Code.SYNTAX)
    return text


def _split_verb(words: list[Lexeme]) -> tuple[str, list[Lexeme]]:
    """The verb, of one word or two, and the words after it."""
    for length in (2, 1):
        verb = " ".join(words[:length])
        if (verb := SYNONYMS.get(verb, verb)) in FORMS:
            return verb, words[length:]
    typed = " ".join(words[:2])
    hint = did_you_mean(typed, FORMS) or did_you_mean(words[0], FORMS) or HINT
    raise ModelError(
        f"{typed} is not a command of JAGS scripts",
        words[0].span,
        hint=hint.strip(),
        code=Code.SYNTAX,
    )


class _Option(NamedTuple):
    """`name(value)`"""

    name: Lexeme
    value: Lexeme
    span: Span


@v_args(inline=True)
class ScriptBuilder(Transformer[Lexeme, Any]):
    """The callbacks for the rules of script.lark."""

    def option(self, name: Lexeme, _: Lexeme, value: Lexeme, closer: Lexeme) -> _Option:
        return _Option(name, value, joined(name.span, closer.span))

    def command(self, *parts: Any) -> ScriptCommand:
        *parts_of_line, _ = parts
        span = joined(parts[0].span, parts_of_line[-1].span)
        if parts[0].type == "SYSTEM":
            return ScriptCommand("system", (span.text.removeprefix("system").strip(),), {}, span)
        words = [part for part in parts_of_line if isinstance(part, Lexeme) and part != ","]
        verb, given = _split_verb(words)
        roles = FORMS[verb].arguments.split()
        allowed = FORMS[verb].options.split()
        usage = ", ".join([" ".join([verb, *roles]), *(f"{name}(...)" for name in allowed)])
        if len(given) != len(roles):
            raise ModelError(f"this command is written: {usage}", span, code=Code.SYNTAX)
        options = {}
        for name, value, _ in (part for part in parts if isinstance(part, _Option)):
            if name not in allowed:
                raise ModelError(
                    f"{verb} has no option {name}",
                    name.span,
                    hint=f"Write: {usage}",
                    code=Code.SYNTAX,
                )
            options[name.value] = _value_of(value, name.value)
        return ScriptCommand(verb, tuple(map(_value_of, given, roles)), options, span)

    def script(self, *parts: Any) -> list[ScriptCommand]:
        return [part for part in parts if isinstance(part, ScriptCommand)]


def parse_script(text: str, name: str = "<script>") -> list[ScriptCommand]:
    grammar = load_grammar("script.lark", ScriptBuilder, "script")
    commands: list[ScriptCommand] = Reading(grammar, "script", source_of(f"{text}\n", name)).run(
        HINT
    )
    return commands
