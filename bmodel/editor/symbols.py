"""Which words of a text mean the same thing, and where that thing is defined."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from bmodel.dsl.binding.vocabulary.library import Library
from bmodel.grammar import tree
from bmodel.grammar.lexing import Lexeme
from bmodel.grammar.recovery import Recovered
from bmodel.grammar.source import Span
from bmodel.stdlib.functions import INVERSE_LINKS

Scope = tree.Loop | tree.Definition | None


class Symbol(NamedTuple):
    """A variable, or else something that can be called."""

    name: str
    # The loop of a counter, or the definition of a parameter or a local.
    scope: Scope = None
    is_called: bool = False


@dataclass(frozen=True)
class Mention:
    """One word of the text."""

    symbol: Symbol
    span: Span
    defines: bool = False
    # What the word has before the symbol's name: `logit_` in logit_p, or `p` in pnorm for dnorm.
    prefix: str = ""


def mention_at(mentions: list[Mention], place: int) -> Mention | None:
    """The word that a cursor is in, or just after."""
    return next((each for each in mentions if each.span.start <= place <= each.span.end), None)


def mentions_in(parsed: Recovered, library: Library) -> list[Mention]:
    """Each name in the text, even in a broken statement."""
    return list(_Reader(parsed, library).mentions())


class _Reader:
    """The tree has the scopes and the left sides, but only the tokens have every name's place."""

    def __init__(self, parsed: Recovered, library: Library) -> None:
        program = parsed.program
        self.tokens = parsed.tokens
        self.library = library
        bodies = (statement for each in program.definitions for statement in each.body)
        nodes = list(tree.walk(*program.data, *program.model, *bodies))
        loops = [node for node in nodes if isinstance(node, tree.Loop)]
        targets = [node for node in nodes if isinstance(node, tree.Target)]
        self.scopes: dict[int, tree.Loop | tree.Definition] = {
            each.span.start: each for each in (*loops, *program.definitions)
        }
        self.defining = {
            *map(_start_of_name, targets),
            *(each.counter.span.start for each in loops),
        }
        self.own = {each.name: each for each in program.definitions}
        # `logit(p) ~ ...` also defines logit_p.
        self.linked = {
            f"{node.target.link.name}_{node.target.name}": node.target.name
            for node in nodes
            if isinstance(node, tree.Stochastic)
            and node.target.link
            and node.target.link.name in INVERSE_LINKS
        }

    def mentions(self) -> Iterator[Mention]:
        scopes: list[tree.Loop | tree.Definition] = []
        callers: list[str] = []  # the word before each open (
        head: tree.Definition | None = None  # the definition whose head is being read
        for place, (token, after) in enumerate(pairwise(self.tokens)):
            before = self.tokens[place - 1]
            while scopes and scopes[-1].span.end <= token.span.start:
                scopes.pop()
            if scope := self.scopes.get(token.span.start):
                scopes.append(scope)
                head = None if isinstance(scope, tree.Loop) else scope
            if token.type == "LPAR":
                callers.append(before.value)
            elif token.type == "RPAR":
                del callers[-1:]
            elif token.type == "LBRACE":
                head = None
            elif token.type == "CALLED" or (token.type == "NAME" and after.type == "LPAR"):
                yield self.called(token, defines=bool(head) and not callers)
            elif (
                token.type != "NAME"
                or before.value == "$"
                or after.type in ("NIMBLE", "R_FUNCTION")
            ):
                continue
            elif head:
                is_parameter = before in ("(", ",", "[") or before.type == "DISTRIBUTION"
                yield Mention(
                    Symbol(token.value, head), token.span, is_parameter and len(callers) < 2
                )
            elif after.type == "EQUALS" and before in ("(", ",") and callers:  # an argument's name
                if called := self.own.get(self.base_of(callers[-1])[1]):
                    yield Mention(Symbol(token.value, called), token.span)
            else:
                yield self.variable(token, scopes)

    def base_of(self, name: str) -> tuple[str, str]:
        """The prefix and the distribution in a name such as pnorm, or else "" and the name."""
        if self.library.distribution(name) or name in self.own:
            return "", name
        return self.library.law_function(name) or ("", name)

    def called(self, token: Lexeme, defines: bool) -> Mention:
        prefix, name = self.base_of(token.value)
        return Mention(Symbol(name, is_called=True), token.span, defines, prefix)

    def variable(self, token: Lexeme, scopes: list[tree.Loop | tree.Definition]) -> Mention:
        name = token.value
        start = token.span.start
        defines = start in self.defining
        for scope in reversed(scopes):
            if not isinstance(scope, tree.Loop):
                return Mention(Symbol(name, scope), token.span, defines)
            is_in_range = scope.over.span.start <= start < scope.over.span.end
            if scope.counter.name == name and not is_in_range:
                return Mention(Symbol(name, scope), token.span, defines)
        stem = self.linked.get(name, name)
        return Mention(Symbol(stem), token.span, defines, name.removesuffix(stem))


def _start_of_name(target: tree.Target) -> int:
    if target.link is None:
        return target.span.start
    name = re.compile(r"#.*|/\*[\s\S]*?\*/|(\w)").finditer(
        target.span.source.text, target.link.span.end
    )
    return next(each.start() for each in name if each[1])
