"""Relations that depend on themselves."""

from dataclasses import replace

import numpy as np

from bmodel.dsl.binding.expressions.scope import Scope
from bmodel.dsl.binding.relations import Nested
from bmodel.dsl.ir.connectivity import component_labels
from bmodel.dsl.ir.flow import Flow, compact
from bmodel.dsl.ir.graph import Node
from bmodel.dsl.ir.memory import Memory
from bmodel.dsl.ir.rows import Ints, Mask, concat_indices, mask_of
from bmodel.dsl.ir.steps import Wired
from bmodel.dsl.lowering.laws import NO_LOWER, NO_UPPER
from bmodel.grammar import tree
from bmodel.grammar.errors import Code, ModelError, Remedy

MOST_NAMED = 6  # elements of a cycle, in a message


def without_cycles(scope: Scope, nodes: list[Node], relations: list[Nested]) -> list[Node]:
    """Refuse a cycle, unless it is a ring of priors that bound each other, and mark those.

    Censoring bounds only cut a region out of the prior, so any priors may have them. A cycle
    through the parameters is allowed only among flat priors.
    """
    memory = scope.builder.memory
    steps = scope.builder.steps
    cycles = _cycles_in(Flow([*steps, *nodes], memory.size))
    if not cycles:
        return nodes
    uncensored = [
        node if node.normalised else replace(node, lower=NO_LOWER, upper=NO_UPPER) for node in nodes
    ]
    through_parameters = _cycles_in(Flow([*steps, *uncensored], memory.size))
    allows_rings = scope.library.behaviours.allows_rings
    for cycle in through_parameters if allows_rings else cycles:
        inside = mask_of(memory.size, cycle)
        members = [node for node in nodes if inside[node.first].any()]
        if not (allows_rings and _are_flat(members)):
            raise _cycle_error(memory, inside, members, relations)
    in_ring = mask_of(memory.size, concat_indices(cycles))
    in_flat_ring = mask_of(memory.size, concat_indices(through_parameters))
    return [
        *_rows_at(nodes, ~in_ring),
        *(replace(node, ring=True, flat=True) for node in _rows_at(nodes, in_flat_ring)),
        *(replace(node, ring=True) for node in _rows_at(nodes, in_ring & ~in_flat_ring)),
    ]


def _cycles_in(flow: Flow[Wired]) -> list[Ints]:
    """Each set of heads that all depend on each other."""
    found = []
    for group in flow.groups:
        if group.links and (group.stages(flow.size) < 0).any():
            heads, (sources, targets) = compact(*group.links)
            labels = component_labels(len(heads), sources, targets, strong=True)
            inner = labels[sources] == labels[targets]
            found += [heads[labels == label] for label in np.unique(labels[sources[inner]])]
    return found


def _rows_at(nodes: list[Node], heads: Mask) -> list[Node]:
    return [part for node in nodes for part in node.where(heads[node.first])]


def _are_flat(members: list[Node]) -> bool:
    return bool(members) and all(node.distribution.is_flat for node in members)


def _cycle_error(
    memory: Memory, inside: Mask, members: list[Node], relations: list[Nested]
) -> ModelError:
    """The error for the cycle through the cells `inside`, which has these `~` relations."""
    cells = [int(cell) for cell in np.flatnonzero(inside) if memory.variable_at(cell)]
    names = [memory.name(cell) for cell in cells[:MOST_NAMED]]
    relation = _relation_to_blame({name.partition("[")[0] for name in names}, relations)
    if len(names) == 1:
        message = f"{names[0]} depends on itself"
    else:
        message = f"{', '.join(names)} depend on each other"
    remedies = []
    if _are_flat(members):
        hint = "OpenBUGS reads flat priors that bound each other as flat on their region."
        remedies.append(Remedy("dialect", "openbugs"))
    elif members and all(node.bounded for node in members):
        hint = (
            "To put values in order, give each the plain prior and take sort() of them. "
            "In the OpenBUGS dialect, I(,) bounds may refer to each other."
        )
    elif isinstance(relation, tree.Deterministic) and len(names) == 1:
        hint = (
            "A variable cannot be updated in place. Give the new value its own name, or use sum()."
        )
    else:
        hint = "A model describes relations, not steps: no quantity can be among its own ancestors."
    return ModelError(message, relation.span, hint=hint, code=Code.CYCLE, remedies=remedies)


def _relation_to_blame(variables: set[str], relations: list[Nested]) -> tree.Relation:
    """The first that defines one of the variables, preferring one that also reads one."""
    defining = [nested for nested in relations if nested.target.name in variables]
    for nested in defining:
        if any(name.name in variables for name in nested.right_names()):
            return nested.relation
    return defining[0].relation
