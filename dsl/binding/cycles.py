"""Relations that depend on themselves."""

from dataclasses import replace

import numpy as np

from bmodel.dsl.binding.expressions import Scope
from bmodel.dsl.binding.placement import Nested
from bmodel.dsl.ir.flow import Flow, compact
from bmodel.dsl.ir.graph import Node
from bmodel.dsl.ir.rows import Ints, Mask, concat_indices, mask_of
from bmodel.dsl.ir.steps import Wired
from bmodel.dsl.lowering.laws import NO_LOWER, NO_UPPER
from bmodel.grammar import tree
from bmodel.grammar.errors import ModelError


def loops_in(flow: Flow[Wired]) -> list[Ints]:
    """Each set of heads that all depend on each other."""
    found = []
    for group in flow.groups:
        if group.links and (group.stages(flow.size) < 0).any():
            from scipy.sparse import coo_array
            from scipy.sparse.csgraph import connected_components

            heads, (sources, targets) = compact(*group.links)
            links = coo_array((np.ones(len(sources)), (sources, targets)), (len(heads),) * 2)
            labels = connected_components(links, connection="strong")[1]
            inner = labels[sources] == labels[targets]
            found += [heads[labels == label] for label in np.unique(labels[sources[inner]])]
    return found


def without_cycles(scope: Scope, nodes: list[Node], relations: list[Nested]) -> list[Node]:
    """Refuse a cycle, unless it is OpenBUGS's ring of priors that bound each other.

    Censoring bounds only cut a region out of the prior, so any priors may have them. A cycle
    through the parameters is allowed only among flat priors.
    """
    memory, steps = scope.builder.memory, scope.builder.steps
    loops = loops_in(Flow([*steps, *nodes], memory.size))
    if not loops:
        return nodes
    uncensored = [
        node if node.normalised else replace(node, lower=NO_LOWER, upper=NO_UPPER) for node in nodes
    ]
    true_loops = loops_in(Flow([*steps, *uncensored], memory.size))
    for loop in true_loops if scope.library.allows_rings else loops:
        inside = mask_of(memory.size, loop)
        members = [node for node in nodes if inside[node.first].any()]
        flat = bool(members) and all(node.distribution.is_flat for node in members)
        if not (flat and scope.library.allows_rings):
            bounded = bool(members) and all(node.bounded for node in members)
            raise cycle_error(scope, inside, relations, flat, bounded)
    inside, level = (mask_of(memory.size, concat_indices(each)) for each in (loops, true_loops))
    rings = [
        replace(part, ring=True, flat=flat)
        for flat, rows in ((True, level), (False, inside & ~level))
        for node in nodes
        for part in node.where(rows[node.first])
    ]
    return [part for node in nodes for part in node.where(~inside[node.first])] + rings


def cycle_error(
    scope: Scope, inside: Mask, relations: list[Nested], flat: bool, bounded: bool
) -> ModelError:
    memory = scope.builder.memory
    named = [int(cell) for cell in np.flatnonzero(inside) if memory.variable_at(cell)][:6]
    names = [memory.name(cell) for cell in named]
    variables = {name.partition("[")[0] for name in names}
    culprits = [n for n in relations if n.target.name in variables]
    relation = next(
        (n for n in culprits if any(r.name in variables for r in n.right_names())), culprits[0]
    ).relation
    message = (
        f"{names[0]} depends on itself"
        if len(names) == 1
        else f"{', '.join(names)} depend on each other"
    )
    hint = "A model describes relations, not steps: no quantity can be among its own ancestors."
    if isinstance(relation, tree.Deterministic) and len(names) == 1:
        hint = (
            "A variable cannot be updated in place. Give the new value its own name, or use sum()."
        )
    if flat:
        hint = (
            "OpenBUGS reads flat priors that bound each other as flat on their region: "
            "--dialect openbugs"
        )
    elif bounded:
        hint = (
            "To put values in order, give each the plain prior and take sort() of them. "
            "With --dialect openbugs, I(,) bounds may refer to each other."
        )
    return ModelError(message, relation.span, hint=hint)
