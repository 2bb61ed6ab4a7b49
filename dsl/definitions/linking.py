"""Definitions to a library that has them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter
from itertools import takewhile

from bmodel.dsl.binding.library import BUILT_IN, Defined, Library, defined_twice, law_splits
from bmodel.dsl.definitions.aliases import by_alias
from bmodel.dsl.definitions.body import Body, checked_body, checked_footprint, relations_of
from bmodel.dsl.definitions.densities import PARTS, by_density
from bmodel.dsl.definitions.expansion import function_of
from bmodel.dsl.definitions.signature import Signature
from bmodel.grammar import tree
from bmodel.grammar.errors import ModelError
from bmodel.grammar.wording import did_you_mean
from bmodel.stdlib.distribution import Distribution


def with_definitions(library: Library, definitions: Sequence[tree.Definition]) -> Library:
    """Definitions may come in any order. Each keeps the meanings that its names have here."""
    pending: dict[str, tree.Definition] = {}
    for syntax in definitions:
        if syntax.name in BUILT_IN:
            raise ModelError(f"{syntax.name} is built in: choose another name", syntax.span)
        earlier = library.own.get(syntax.name)
        if first := earlier.syntax if earlier else pending.get(syntax.name):
            raise defined_twice(syntax, first)
        pending[syntax.name] = syntax
    own = dict(library.own)
    for name in callees_first(pending):
        own[name] = meaning_of(pending[name], replace(library, own=dict(own)))
    return replace(library, own=own)


def callees_first(pending: Mapping[str, tree.Definition]) -> list[str]:
    def callees(syntax: tree.Definition) -> Iterable[str]:
        for node in tree.walk(*relations_of(syntax)):
            if isinstance(node, tree.Call) and node.name in pending:
                yield node.name
            elif isinstance(node, tree.Call):
                bases = (base for _, base in law_splits(node.name))
                yield from (
                    b for b in bases if isinstance(pending.get(b), tree.DistributionDefinition)
                )

    try:
        calls = {name: list(callees(syntax)) for name, syntax in pending.items()}
        return list(TopologicalSorter(calls).static_order())
    except CycleError as error:
        cycle = error.args[1][::-1]
        message = f"{cycle[0]} is defined in terms of itself: {' -> '.join(cycle)}"
        hint = "There is no recursion. A loop in the model can compute a sequence."
        raise ModelError(message, pending[cycle[0]].span, hint=hint) from None


def meaning_of(syntax: tree.Definition, library: Library) -> Defined:
    body = checked_body(syntax, library)
    footprint = checked_footprint(body)
    if isinstance(syntax, tree.FunctionDefinition):
        return Defined(syntax, function_of(body, syntax), footprint)
    return Defined(syntax, distribution_of(body, syntax), footprint)


def distribution_of(body: Body, syntax: tree.DistributionDefinition) -> Distribution:
    signature = Signature(syntax, body)
    signature.check()
    title = comment_above(syntax).partition(". ")[0].rstrip(".") or syntax.name
    match [each for each in relations_of(syntax) if isinstance(each, tree.Stochastic)]:
        case [] if "logdensity" in body.values:
            refuse_unused(body, PARTS)
            roots = [body.values[part] for part in PARTS if part in body.values and part != "draw"]
            return by_density(signature, title, body.footprint(*roots).arrays)
        case [relation]:
            right = tree.children(relation)[1:]
            refuse_unused(body, ["valid"], *right)
            return by_alias(signature, relation, title, body.footprint(*right).arrays)
        case [_, second, *_]:
            hint = "A hidden variable belongs in the model, where it can be summed or sampled."
            raise ModelError(f"{syntax.name} can have only one ~", second.span, hint=hint)
    message = f"{syntax.name} needs logdensity <- ..., or {syntax.outcome} ~ another distribution"
    raise ModelError(message, syntax.span)


def refuse_unused(body: Body, parts: Sequence[str], *roots: tree.Syntax) -> None:
    """A misspelt `uper <- 1` must not pass for a local."""
    used = body.reads(*roots, *(body.values[part] for part in parts if part in body.values))
    for name, value in reversed(body.values.items()):
        if name not in used and name not in parts:
            hint = f"Beside a ~, {name} has no meaning of its own." if name in PARTS else ""
            message = f"{name} is never used in {body.syntax.name}.{did_you_mean(name, parts)}"
            raise ModelError(message, value.span, hint=hint)


def comment_above(syntax: tree.Definition) -> str:
    """The `#` lines just before a definition, which describe it."""
    span = syntax.span
    *lines, _ = span.source.text[max(0, span.start - 2000) : span.start].split("\n")
    comments = takewhile(lambda line: line.startswith("#"), map(str.strip, reversed(lines)))
    return " ".join(line.lstrip("# ") for line in reversed(list(comments)))
