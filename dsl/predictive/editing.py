"""Variants of a model's text, bound to variants of its data."""

from collections.abc import Callable, Mapping
from dataclasses import fields, replace
from typing import Any

import numpy as np

from bmodel.dsl.binding.build import BoundModel, build
from bmodel.dsl.binding.data import Datum
from bmodel.dsl.ir.rows import Floats
from bmodel.grammar import tree


def edited(node: Any, change: Callable[[Any], Any]) -> Any:
    """Put what `change` returns in place of each node, from the top. None drops a statement."""
    if isinstance(node, tuple):
        parts = ((each, edited(each, change)) for each in node)
        return tuple(new for old, new in parts if new is not None or old is None)
    if not isinstance(node, tree.Syntax):
        return node
    if (new := change(node)) is not node:
        return new
    return replace(node, **{f.name: edited(getattr(node, f.name), change) for f in fields(node)})


def computed_names(bound: BoundModel) -> set[str]:
    """The variables whose every `<-` the data decide, so that data could take its place."""
    graph = bound.graph
    settled = graph.memory.known | graph.mask(graph.state)
    names = {n.target.name for n in bound.relations if isinstance(n.relation, tree.Deterministic)}
    variables = graph.memory.variables
    return {name for name in names & variables.keys() if settled[variables[name].cells].all()}


def values_of(bound: BoundModel, name: str) -> Floats:
    """The variable as data would give it."""
    memory = bound.graph.memory
    cells = memory.variables[name].cells
    if name in computed_names(bound):
        return np.where(memory.known[cells], memory.values[cells], np.nan)
    datum = bound.scope.data.get(name)
    return datum.values.reshape(cells.shape).copy() if datum else np.full(cells.shape, np.nan)


def rebind(
    bound: BoundModel,
    program: tree.Program,
    changes: Mapping[str, Floats],
    change: Callable[[Any], Any] = lambda node: node,
) -> BoundModel:
    """The model bound again, with `changes` to its data and `change` made to its text.

    The changes may be to data that the model makes itself. The data block is not run again.
    """
    data = bound.scope.data
    dropped = computed_names(bound) & changes.keys()

    def edit(node: Any) -> Any:
        is_dropped = isinstance(node, tree.Deterministic) and node.target.name in dropped
        return None if is_dropped else change(node)

    changed = {name: replace(data.get(name) or Datum(x), values=x) for name, x in changes.items()}
    variant = replace(program, data=(), model=edited(program.model, edit))
    return build(variant, data | changed, bound.scope.library)
