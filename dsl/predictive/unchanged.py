"""The unknowns of a fit that new data leave as they were, so that predictions use their draws."""

import numpy as np

from bmodel.dsl.binding.build import BoundModel
from bmodel.dsl.ir.flow import Flow
from bmodel.dsl.ir.rows import Ints, Mask
from bmodel.dsl.ir.steps import Wired
from bmodel.grammar import tree


def _changed_names(old: BoundModel, new: BoundModel) -> set[str]:
    """The data that differ, and the `<-` variables that are computed from them."""
    before = old.scope.data
    changed = {
        name
        for name, datum in new.scope.data.items()
        if name in old.graph.memory.variables
        and not (
            name in before and np.array_equal(before[name].values, datum.values, equal_nan=True)
        )
    }
    inputs = [
        (each.target.name, {x.name for x in (*each.right_names(), *each.placing_names())})
        for each in new.relations
        if isinstance(each.relation, tree.Deterministic)
    ]
    while more := {name for name, read in inputs if read & changed} - changed:
        changed |= more
    return changed


def with_unchanged(old: BoundModel, new: BoundModel, source: Ints, kept: Mask) -> Mask:
    """The kept cells, and those that the fit drew forward from the same distribution as now.

    `source` has the old cell of each new one, or -1.
    """
    graph = new.graph
    changed = _changed_names(old, new)
    touched = {
        each.relation
        for each in new.relations
        if any(name.name in changed for name in each.right_names())
    }
    latent = [node for node in graph.nodes if not node.observed]
    same = graph.mask(*(node.cells for node in latent if node.relation not in touched))
    same &= source >= 0
    anew = graph.mask(graph.state) & ~kept & ~same
    flow: Flow[Wired] = Flow([*graph.steps, *latent], graph.memory.size)
    return kept | (same & ~flow.below(anew))
