"""Adding definitions to a library, in the order of their calls."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter
from itertools import takewhile

from bmodel.dsl.binding.vocabulary.library import (
    RESERVED,
    Defined,
    Library,
    defined_twice,
    law_splits,
)
from bmodel.dsl.definitions.aliases import by_alias
from bmodel.dsl.definitions.body import (
    Body,
    DefinitionError,
    checked_body,
    checked_footprint,
    relations_of,
    right_side,
)
from bmodel.dsl.definitions.densities import PARTS, by_density
from bmodel.dsl.definitions.expansion import function_of
from bmodel.dsl.definitions.signature import Signature
from bmodel.dsl.definitions.submodels import by_relations, is_submodel
from bmodel.grammar import tree
from bmodel.grammar.errors import Code, ModelError
from bmodel.grammar.wording import did_you_mean
from bmodel.stdlib.distribution import Distribution

_LONGEST_COMMENT = 2000  # characters


def with_definitions(library: Library, definitions: Sequence[tree.Definition]) -> Library:
    """The library with these definitions too, which may come in any order.

    Each keeps the meanings that its names have here.
    """
    pending: dict[str, tree.Definition] = {}
    for syntax in definitions:
        if syntax.name in RESERVED:
            message = f"{syntax.name} is built in: choose another name"
            raise ModelError(message, syntax.span, code=Code.DUPLICATE)
        earlier = library.own.get(syntax.name)
        if first := earlier.syntax if earlier else pending.get(syntax.name):
            raise defined_twice(syntax, first)
        pending[syntax.name] = syntax
    own = dict(library.own)
    for name in _callees_first(pending):
        own[name] = _meaning_of(pending[name], replace(library, own=dict(own)))
    return replace(library, own=own)


def _callees_first(pending: Mapping[str, tree.Definition]) -> list[str]:
    """The definitions' names, each after those that it calls."""

    def callees(syntax: tree.Definition) -> Iterable[str]:
        for node in tree.walk(*syntax.body, *relations_of(syntax)):
            if not isinstance(node, tree.Call):
                continue
            if node.name in pending:
                yield node.name
                continue
            for _, base in law_splits(node.name):  # as pnorm calls dnorm
                if isinstance(pending.get(base), tree.DistributionDefinition):
                    yield base

    try:
        calls = {name: list(callees(syntax)) for name, syntax in pending.items()}
        return list(TopologicalSorter(calls).static_order())
    except CycleError as error:
        cycle = error.args[1][::-1]
        message = f"{cycle[0]} is defined in terms of itself: {' -> '.join(cycle)}"
        hint = "There is no recursion. A loop in the model can compute a sequence."
        raise ModelError(message, pending[cycle[0]].span, hint=hint, code=Code.CYCLE) from None


def _meaning_of(syntax: tree.Definition, library: Library) -> Defined:
    if isinstance(syntax, tree.DistributionDefinition) and is_submodel(syntax, library):
        return by_relations(syntax, library, _title_of(syntax))
    body = checked_body(syntax, library)
    footprint = checked_footprint(body)
    if isinstance(syntax, tree.FunctionDefinition):
        return Defined(syntax, function_of(body, syntax), footprint)
    return Defined(syntax, _distribution_of(body, syntax), footprint)


def _title_of(syntax: tree.Definition) -> str:
    first_sentence, _, _ = comment_above(syntax).partition(". ")
    return first_sentence.rstrip(".") or syntax.name


def _distribution_of(body: Body, syntax: tree.DistributionDefinition) -> Distribution:
    signature = Signature(syntax, body)
    signature.check()
    title = _title_of(syntax)
    match [each for each in relations_of(syntax) if isinstance(each, tree.Stochastic)]:
        case [] if "logdensity" in body.values:
            _refuse_unused(body, PARTS)
            roots = [body.values[part] for part in PARTS if part in body.values and part != "draw"]
            return by_density(signature, title, body.footprint(*roots).arrays)
        case [relation]:
            right = right_side(relation)
            _refuse_unused(body, ["valid"], *right)
            return by_alias(signature, relation, title, body.footprint(*right).arrays)
    message = f"{syntax.name} needs logdensity <- ..., or {syntax.outcome} ~ another distribution"
    raise DefinitionError(message, syntax.span)


def _refuse_unused(body: Body, parts: Sequence[str], *roots: tree.Syntax) -> None:
    """Refuse a local that no part and no root needs: `uper <- 1` must not pass for one."""
    used = body.reads(*roots, *(body.values[part] for part in parts if part in body.values))
    for name, value in reversed(body.values.items()):
        if name not in used and name not in parts:
            hint = f"Beside a ~, {name} has no meaning of its own." if name in PARTS else ""
            message = f"{name} is never used in {body.syntax.name}.{did_you_mean(name, parts)}"
            raise DefinitionError(message, value.span, hint=hint)


def comment_above(syntax: tree.Definition) -> str:
    """The `#` lines just before a definition, which describe it."""
    span = syntax.span
    *lines, _ = span.source.text[max(0, span.start - _LONGEST_COMMENT) : span.start].split("\n")
    comments = takewhile(lambda line: line.startswith("#"), map(str.strip, reversed(lines)))
    return " ".join(line.lstrip("# ") for line in reversed(list(comments)))
