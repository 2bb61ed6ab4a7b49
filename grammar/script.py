"""The syntax of JAGS scripts."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from lark import Transformer, v_args

from bmodel.grammar.errors import ModelError
from bmodel.grammar.lexing import Lexeme, Reading, joined, source_of, unquoted
from bmodel.grammar.loading import load_grammar
from bmodel.grammar.source import Span
from bmodel.grammar.wording import did_you_mean

HINT = 'A script has one command a line, such as: parameters in "inits.R", chain(1)'


@dataclass(frozen=True)
class Command:
    """`monitor set b[1, 2], thin(5)` is Command("monitor", ("b[1,2]",), {"thin": "5"}).

    The verb is a key of FORMS. Arguments and options have no quotes, and counts are all digits.
    """

    verb: str
    arguments: tuple[str, ...]
    options: Mapping[str, str]
    span: Span


class Form(NamedTuple):
    """The arguments that a verb needs, and the options that it allows."""

    arguments: str = ""
    options: str = ""


FORMS = {
    "load": Form("MODULE"),
    "unload": Form("MODULE"),
    "model in": Form("FILE"),
    "model clear": Form(),
    "data in": Form("FILE"),
    "data to": Form("FILE"),
    "data clear": Form(),
    "compile": Form("", "nchains"),
    "parameters in": Form("FILE", "chain"),
    "parameters to": Form("FILE", "chain"),
    "samplers to": Form("FILE"),
    "initialize": Form(),
    "adapt": Form("COUNT", "by"),
    "update": Form("COUNT", "by"),
    "monitor": Form("NAME", "thin type"),
    "monitor clear": Form("NAME", "type"),
    "coda": Form("NAME", "stem"),
    "list modules": Form(),
    "list factories": Form("", "type"),
    "set factory": Form("NAME STATE", "type"),
    "set seed": Form("COUNT"),
    "run": Form("FILE"),
    "cd": Form("FOLDER"),
    "pwd": Form(),
    "dir": Form(),
    "system": Form("TEXT"),
    "exit": Form(),
}
SYNONYMS = {"inits in": "parameters in", "monitor set": "monitor"}
COUNTS = {"COUNT", "nchains", "chain", "by", "thin"}


def text_of(token: Lexeme) -> str:
    if token.type == "STRING":
        return unquoted(token)
    return "".join(token.span.text.split())


def value_of(token: Lexeme, role: str) -> str:
    text = text_of(token)
    if role in COUNTS and not re.fullmatch("[0-9]{1,18}", text):
        raise ModelError(f"expected a whole number, but found {text}", token.span)
    return text


def split_verb(words: list[Lexeme]) -> tuple[str, list[Lexeme]]:
    for length in (2, 1):
        verb = " ".join(words[:length])
        if (verb := SYNONYMS.get(verb, verb)) in FORMS:
            return verb, words[length:]
    typed = " ".join(words[:2])
    hint = did_you_mean(typed, FORMS) or did_you_mean(words[0], FORMS) or HINT
    raise ModelError(f"{typed} is not a command of JAGS scripts", words[0].span, hint=hint.strip())


@v_args(inline=True)
class ScriptBuilder(Transformer[Lexeme, Any]):
    def option(self, name: Lexeme, *parts: Lexeme) -> tuple[Lexeme, Lexeme, Span]:
        return name, parts[1], parts[2].span

    def command(self, *parts: Any) -> Command:
        *parts_of_line, _ = parts
        last = parts_of_line[-1]
        span = joined(parts[0].span, last[2] if isinstance(last, tuple) else last.span)
        if parts[0].type == "SYSTEM":
            return Command("system", (span.text.removeprefix("system").strip(),), {}, span)
        words = [part for part in parts_of_line if isinstance(part, Lexeme) and part != ","]
        verb, given = split_verb(words)
        roles, allowed = (text.split() for text in FORMS[verb])
        usage = ", ".join([" ".join([verb, *roles]), *(f"{name}(...)" for name in allowed)])
        if len(given) != len(roles):
            raise ModelError(f"this command is written: {usage}", span)
        options = {}
        for name, value, _ in (part for part in parts if isinstance(part, tuple)):
            if name not in allowed:
                raise ModelError(f"{verb} has no option {name}", name.span, hint=f"Write: {usage}")
            options[name.value] = value_of(value, name.value)
        return Command(verb, tuple(map(value_of, given, roles)), options, span)

    def script(self, *parts: Any) -> list[Command]:
        return [part for part in parts if isinstance(part, Command)]


def parse_script(text: str, name: str = "<script>") -> list[Command]:
    grammar = load_grammar("script.lark", ScriptBuilder, "script")
    commands: list[Command] = Reading(grammar, "script", source_of(f"{text}\n", name)).run(HINT)
    return commands
