"""Covariates that have a `~` only so that their missing or censored values can be filled in."""

from collections.abc import Collection, Iterator

import numpy as np

from bmodel.dsl.binding.build import BoundModel
from bmodel.dsl.ir.graph import Graph
from bmodel.grammar import tree

SIZE_FUNCTIONS = ("length", "dim")


def values_read(node: tree.Syntax) -> Iterator[str]:
    """The names whose values an expression reads. Asking for a size reads none."""
    if isinstance(node, tree.Name):
        yield node.name
    elif not (isinstance(node, tree.Call) and node.name in SIZE_FUNCTIONS):
        for child in tree.children(node):
            yield from values_read(child)


def _ancestors_of(bound: BoundModel, name: str) -> set[str]:
    """The variables that this one depends on, through any relations. It may be among them."""
    found: set[str] = set()
    newest = {name}
    while newest:
        parents: set[str] = set()
        for each in bound.relations:
            if each.target.name in newest:
                _, *right_side = tree.children(each.relation)
                parents |= {n for part in right_side for n in values_read(part)} - each.counters
        newest = parents - found
        found |= parents
    return found


def _is_known_state(graph: Graph, name: str, ancestors: set[str]) -> bool:
    """Whether these are latent states, given as data wherever the outcomes reveal them.

    Such are the occupied sites of an occupancy model, or an animal's states between captures.
    Which of them are known depends on their values, so they are part of the likelihood.
    """
    if not all(node.distribution.support.whole for node in graph.nodes if node.name == name):
        return False
    cells = graph.memory.variables[name].cells
    seen = graph.memory.values[cells[graph.memory.known[cells]]]
    return name in ancestors or len(np.unique(seen)) == 1


def _marks_gaps(graph: Graph, marker: str, name: str) -> bool:
    """Whether `marker` only says which values of `name` are missing, as in a selection model."""
    memory = graph.memory
    marks = memory.values[memory.variables[marker].cells]
    known = memory.known[memory.variables[name].cells]
    return np.array_equal(marks, known) or np.array_equal(marks, ~known)


def covariates_with_gaps(bound: BoundModel, observed: Collection[str]) -> set[str]:
    """Those of the observed variables that have gaps, and help to explain another of them."""
    graph = bound.graph
    incomplete = {node.name for node in graph.nodes if not node.observed}.intersection(observed)
    if not incomplete:
        return set()
    ancestors = {name: _ancestors_of(bound, name) for name in observed}
    return {
        name
        for outcome in observed
        for name in incomplete & ancestors[outcome]
        if outcome not in ancestors[name]
        and not _marks_gaps(graph, outcome, name)
        and not _is_known_state(graph, name, ancestors[name])
    }
