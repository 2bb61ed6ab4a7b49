"""Which of a model's variables are coefficients, and which are the effects of groups."""

import numpy as np

from bmodel.dsl.binding.build import BoundModel
from bmodel.dsl.ir.flow import Flow
from bmodel.grammar import tree

FEWEST_GROUPS = 3


def group_effects(bound: BoundModel) -> list[str]:
    """The arrays that a column of the data indexes, and those whose prior is itself unknown."""
    graph = bound.graph
    memory = graph.memory
    data = bound.scope.data
    random = Flow(graph.steps, memory.size).below(graph.mask(graph.state))
    indexed = [
        array
        for array, slots, _ in tree.subscripts(*(each.relation for each in bound.relations))
        for slot in slots
        if isinstance(slot, tree.Index) and getattr(tree.base_of(slot), "name", "") in data
    ]
    informing = graph.mask(*(node.cells for node in graph.nodes if node.observed))
    informed = Flow([*graph.steps, *graph.nodes], memory.size).above(informing)
    pooled = [
        node.name
        for node in graph.nodes
        if not node.distribution.support.whole and node.frame.count >= FEWEST_GROUPS
        if node.reads(random).all() and informed[node.first].any()
    ]
    return [
        name
        for name in dict.fromkeys([*indexed, *pooled])
        if name in memory.variables and name not in data
        if random[memory.variables[name].cells].sum() >= FEWEST_GROUPS
    ]


def coefficients(bound: BoundModel) -> set[str]:
    """The unknowns that may have either sign, and are no group's effects."""
    graph = bound.graph
    lower, upper = graph.bounds()
    signed = {
        each.node.name
        for each in graph.unknowns
        if not each.discrete and each.geometry == "free"
        if np.all(lower[each.cells] < 0) and np.all(upper[each.cells] > 0)
    }
    return signed - set(group_effects(bound)) - bound.scope.data.keys()
