"""Text in the data: the axes that it names, and the codes that it has there."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import permutations

from bmodel.dsl.binding.axes import Axis, axis_links, indices, is_from_start, spread
from bmodel.dsl.binding.data import Datum, union
from bmodel.dsl.binding.data import Labels as Labels
from bmodel.dsl.binding.expressions import Scope
from bmodel.dsl.binding.library import Library
from bmodel.dsl.binding.placement import Nested
from bmodel.dsl.binding.static_checks import expressions_of, text_column
from bmodel.grammar import tree
from bmodel.stdlib.functions import ELEMENTWISE

EQUALITIES = ("==", "!=", "equals")


def categories(relation: tree.Relation) -> Iterator[Axis]:
    """In `y ~ dcat(P[k, ])`, y picks from the second axis of P."""
    if isinstance(relation, tree.Stochastic) and relation.distribution.name == "dcat":
        match relation.distribution.args:
            case [tree.Name(name)]:
                yield name, 0
            case [tree.Index(tree.Name(name), slots)]:
                yield from ((name, axis) for axis, slot in enumerate(slots) if is_from_start(slot))


def tested_counters(nested: Nested) -> Iterator[tuple[Axis, tree.Syntax]]:
    """In `equals(g[i], j) * u[j]`, g picks from the axes that the counter j indexes."""
    for node in tree.walk(*expressions_of(nested)):
        if isinstance(node, tree.Call) and node.name in EQUALITIES:
            for counter, column in permutations(node.args, 2):
                if isinstance(counter, tree.Name) and counter.name in nested.counters:
                    yield from ((axis, column) for axis in counted_by(counter.name, nested))


def counted_by(counter: str, nested: Nested) -> Iterator[Axis]:
    for axis, slot in indices(nested):
        if isinstance(slot, tree.Name) and slot.name == counter:
            yield axis


def indexed(nested: Nested) -> Iterator[tuple[Axis, tree.Syntax]]:
    yield from ((axis, nested.target) for axis in categories(nested.relation))
    yield from indices(nested)
    yield from tested_counters(nested)


def text_indices(relations: Iterable[Nested], data: Mapping[str, Datum]) -> dict[Axis, list[str]]:
    """The text columns that index each axis."""
    found: dict[Axis, list[str]] = {}
    for nested in relations if any(datum.labels for datum in data.values()) else ():
        for axis, slot in indexed(nested):
            if column := text_column(slot, nested.counters, data):
                found.setdefault(axis, []).append(column)
    return found


def axis_labels(
    relations: Sequence[Nested], data: Mapping[str, Datum], library: Library
) -> dict[Axis, Labels]:
    """Axes that text indexes, and those in step with one: in `p[s] <- exp(a[s])`, both or none."""
    found = {axis: data[names[0]].labels for axis, names in text_indices(relations, data).items()}
    return spread(found, axis_links(relations, data, library)) if found else {}


def with_quotes(node: tree.Expression, scope: Scope) -> tree.Expression:
    """Read `b[north]`, as a summary shows it, as `b["north"]`, unless north is a variable."""
    if isinstance(node, tree.Call) and scope.labels:
        named = tuple((name, with_quotes(value, scope)) for name, value in node.named)
        return replace(node, args=tuple(with_quotes(arg, scope) for arg in node.args), named=named)
    if not isinstance(node, tree.Index):
        return node
    slots = [slot and with_quotes(slot, scope) for slot in node.slots]
    for axis, slot in enumerate(slots):
        if isinstance(slot, tree.Name) and slot.name not in scope.builder.memory.variables:
            if (node.base.span.text, axis) in scope.labels:
                slots[axis] = tree.Label(slot.name, slot.span)
    return replace(node, slots=tuple(slots))


def result_labels(node: tree.Expression, scope: Scope) -> tuple[Labels, ...]:
    """Of each whole axis that an expression keeps, through functions of single elements."""
    if isinstance(node, tree.Call):
        found = {result_labels(arg, scope) for arg in node.args if node.name in ELEMENTWISE} - {()}
        return found.pop() if len(found) == 1 else ()
    root = node.base if isinstance(node, tree.Index) else node
    if not isinstance(root, tree.Name) or root.name not in scope.builder.memory.variables:
        return ()
    shape = scope.builder.memory.variables[root.name].shape
    slots = node.slots if isinstance(node, tree.Index) else [None] * len(shape)
    kept = [k for k, slot in enumerate(slots[: len(shape)]) if slot is None and shape[k] > 1]
    labels = tuple(scope.labels.get((root.name, axis), ()) for axis in kept)
    return labels if any(labels) else ()


def index_text(at: Sequence[int], labels: Sequence[Labels] = ()) -> str:
    """An element's place, from 0, as it is shown: "north,2"."""
    axes = labels if len(labels) == len(at) else [()] * len(at)
    return ",".join(own[k] if k < len(own) else str(k + 1) for k, own in zip(at, axes, strict=True))


def code_groups(relations: Sequence[Nested], data: Mapping[str, Datum]) -> list[set[str]]:
    """The text columns, in sets that index one axis or are compared, as winner and loser do."""
    compared = [
        [column for side in node.args if (column := text_column(side, nested.counters, data))]
        for nested in relations
        for node in tree.walk(*expressions_of(nested))
        if isinstance(node, tree.Call) and node.name in EQUALITIES
    ]
    groups: list[set[str]] = []
    for names in filter(None, [*text_indices(relations, data).values(), *compared]):
        joined = set(names).union(*(group for group in groups if group.intersection(names)))
        groups = [joined, *(group for group in groups if not group & joined)]
    return groups


def with_shared_codes(relations: Sequence[Nested], data: Mapping[str, Datum]) -> dict[str, Datum]:
    """The data, in which a label has the same code in all the columns of a set."""
    shared = dict(data)
    for group in code_groups(relations, data):
        labels = union([data[name].labels for name in sorted(group)])
        for name in group:
            shared[name] = data[name].coded_by(labels)
    return shared
