"""A distribution that is defined by relations of its own, with hidden nodes or loops.

`dsl/binding/submodels.py` writes it out at each call. Here it is only checked and declared.
"""

from collections.abc import Iterator
from string import ascii_letters

from bmodel.dsl.binding.mistakes.static_checks import call_mistakes
from bmodel.dsl.binding.relations import Nested, flatten
from bmodel.dsl.binding.vocabulary.library import Defined, Library
from bmodel.dsl.definitions.body import (
    Body,
    DefinitionError,
    checked_footprint,
    inputs_of,
    undefined_name,
)
from bmodel.dsl.definitions.signature import Signature
from bmodel.grammar import tree
from bmodel.grammar.errors import ModelError, raise_all
from bmodel.stdlib.distribution import REAL, Distribution


def is_submodel(syntax: tree.DistributionDefinition, library: Library) -> bool:
    """Whether the body is more than a density, or another name for a plain distribution."""
    if any(isinstance(each, tree.Loop | tree.Branch) for each in syntax.body):
        return True
    draws = [each for each in syntax.body if isinstance(each, tree.Stochastic)]
    callees = (library.defined(each.distribution.name) for each in draws)
    return len(draws) > 1 or any(callee and callee.is_submodel for callee in callees)


def by_relations(syntax: tree.DistributionDefinition, library: Library, title: str) -> Defined:
    """The submodel's declaration, which has only what a call's arguments are matched against."""
    relations = list(flatten(syntax.body))
    if not any(each.is_stochastic and each.target.name == syntax.outcome for each in relations):
        raise DefinitionError(f"{syntax.name} has no ~ for {syntax.outcome}", syntax.span)
    visible = {*inputs_of(syntax), *(each.target.name for each in relations)} - {"valid"}
    raise_all([error for each in relations for error in _mistakes(syntax, each, visible, library)])
    body = Body(syntax, library, {})
    signature = Signature(syntax, body)
    signature.check_names()
    sizes = list(dict.fromkeys(size for axes in syntax.axes.values() for size in axes))
    domains = {
        name: REAL["".join(ascii_letters[sizes.index(size)] for size in syntax.axes.get(name, ()))]
        for name in (syntax.outcome, *syntax.parameters)
    }
    declared = Distribution(
        syntax.name,
        title,
        {key: domains[name] for name, key in signature.keys.items()},
        domains[syntax.outcome],
        lambda: 0,
        defaults=signature.defaults,
        needs_model=True,
    )
    return Defined(syntax, declared, checked_footprint(body), is_submodel=True)


def _mistakes(
    syntax: tree.DistributionDefinition, nested: Nested, visible: set[str], library: Library
) -> Iterator[ModelError]:
    yield from call_mistakes(nested, library)
    for name in nested.read_names():
        if name.name not in visible:
            yield undefined_name(syntax, name, visible)
    target = nested.target
    if target.name in inputs_of(syntax) and (
        target.name != syntax.outcome or not nested.is_stochastic
    ):
        yield DefinitionError(
            f"{syntax.name} is given {target.name}, so it cannot define it", target.span
        )
    elif target.name in ("logdensity", "lower", "upper", "draw") or (
        target.name == "valid" and nested.path
    ):
        message = f"{target.name} has no meaning here, beside a loop or a hidden node"
        yield DefinitionError(message, target.span)
    counters = [part.counter for part, _ in nested.path if isinstance(part, tree.Loop)]
    for place, counter in enumerate(counters):
        if counter.name in visible | {outer.name for outer in counters[:place]}:
            yield DefinitionError(f"{counter.name} already has a meaning here", counter.span)
