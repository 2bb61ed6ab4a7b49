"""A name for each axis of a model's variables, as exported arrays and tidy tables show it."""

from collections.abc import Sequence

from bmodel.dsl.binding.expressions.scope import Scope
from bmodel.dsl.binding.labelling.axes import Axis
from bmodel.dsl.binding.relations import Nested
from bmodel.grammar import tree

TERM = "term"  # the axis of a design matrix's columns


def axis_names(relations: Sequence[Nested], scope: Scope) -> dict[Axis, str]:
    """The text column that labels each axis, or else `TERM` or a loop's counter.

    Of the counters, one on the left of a relation comes before one on the right, and then the
    first in the text.
    """
    relations = relations[::-1]  # a later entry overrides an earlier one
    uses = [(nested, node) for nested in relations for node in tree.walk(nested.relation)]
    uses += [(nested, nested.target) for nested in relations]
    names = {}
    for nested, node in uses:
        if isinstance(node, tree.Index | tree.Target):
            variable = getattr(getattr(node, "base", node), "name", "")
            for axis, slot in enumerate(node.slots or ()):
                if isinstance(slot, tree.Name) and slot.name in nested.counters:
                    names[variable, axis] = slot.name
    used = scope.builder.memory.variables
    columns = {datum.labels: name for name, datum in scope.data.items() if name in used}
    return names | {axis: columns.get(labels, TERM) for axis, labels in scope.labels.items()}
