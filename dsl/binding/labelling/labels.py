"""Text in the data: the axes that it names, and the codes that it has there."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import permutations

from bmodel.dsl.binding.data import EQUALITIES, Datum, Labels, merge_labels, text_column
from bmodel.dsl.binding.expressions.scope import Scope
from bmodel.dsl.binding.labelling.axes import Axis, axis_links, indices, is_from_start, propagate
from bmodel.dsl.binding.relations import Nested
from bmodel.dsl.binding.vocabulary.library import Library
from bmodel.grammar import tree
from bmodel.stdlib.distributions import DISTRIBUTIONS
from bmodel.stdlib.functions import ELEMENTWISE


def _categories(relation: tree.Relation) -> Iterator[Axis]:
    """The axes that the outcome is an index of: in `y ~ dcat(P[k, ])`, the second of P."""
    if not isinstance(relation, tree.Stochastic):
        return
    call = relation.distribution
    distribution = DISTRIBUTIONS.get(call.name)
    if distribution is None or not distribution.indexes:
        return
    match dict(zip(distribution.parameters, call.args, strict=False)).get(distribution.indexes):
        case tree.Name(name):
            yield name, 0
        case tree.Index(tree.Name(name), slots):
            yield from ((name, axis) for axis, slot in enumerate(slots) if is_from_start(slot))


def _tested_counters(nested: Nested) -> Iterator[tuple[Axis, tree.Syntax]]:
    """The axes that something picks from by a test against a counter.

    In `equals(g[i], j) * u[j]`, g picks from the axes that the counter j indexes.
    """
    for node in tree.walk(*nested.expressions()):
        if isinstance(node, tree.Call) and node.name in EQUALITIES:
            for counter, column in permutations(node.args, 2):
                if isinstance(counter, tree.Name) and counter.name in nested.counters:
                    yield from ((axis, column) for axis in _counted_by(counter.name, nested))


def _counted_by(counter: str, nested: Nested) -> Iterator[Axis]:
    for axis, slot in indices(nested):
        if isinstance(slot, tree.Name) and slot.name == counter:
            yield axis


def picked_axes(nested: Nested) -> Iterator[tuple[Axis, tree.Syntax]]:
    """Each axis that a relation picks from in any way, with what does the picking."""
    yield from ((axis, nested.target) for axis in _categories(nested.relation))
    yield from indices(nested)
    yield from _tested_counters(nested)


def text_indices(relations: Iterable[Nested], data: Mapping[str, Datum]) -> dict[Axis, list[str]]:
    """The text columns that index each axis."""
    found: dict[Axis, list[str]] = {}
    if not any(datum.labels for datum in data.values()):
        return found
    for nested in relations:
        for axis, slot in picked_axes(nested):
            if column := text_column(slot, nested.counters, data):
                found.setdefault(axis, []).append(column)
    return found


def axis_labels(
    relations: Sequence[Nested], data: Mapping[str, Datum], library: Library
) -> dict[Axis, Labels]:
    """The labels of the axes that text indexes, and of those in step with one.

    In `p[s] <- exp(a[s])`, p and a both have labels or neither has.
    """
    found = {axis: data[names[0]].labels for axis, names in text_indices(relations, data).items()}
    return propagate(found, axis_links(relations, data, library)) if found else {}


def _could_be_indices(names: Labels) -> bool:
    """Whether a name such as "2" could be taken for the number of another column."""
    return any(name.isdecimal() and int(name) <= len(names) for name in names)


def column_labels(
    relations: Sequence[Nested], data: Mapping[str, Datum], library: Library
) -> dict[Axis, Labels]:
    """The names of a matrix's columns, along its own axis and those in step with it.

    In `inprod(X[i, ], b)`, each element of b takes the name of its column of X.
    """
    found = {
        (name, axis): names
        for name, datum in data.items()
        for axis in range(1, len(datum.names))
        if (names := datum.names_along(axis)) and not datum.problem
        if all(names) and len(set(names)) == len(names) and not _could_be_indices(names)
    }
    return propagate(found, axis_links(relations, data, library)) if found else {}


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
    """The labels of each whole axis that an expression keeps, through elementwise functions."""
    if isinstance(node, tree.Call):
        if node.name not in ELEMENTWISE:
            return ()
        found = {result_labels(arg, scope) for arg in node.args} - {()}
        return found.pop() if len(found) == 1 else ()
    root = tree.base_of(node)
    if not isinstance(root, tree.Name) or root.name not in scope.builder.memory.variables:
        return ()
    shape = scope.builder.memory.variables[root.name].shape
    slots = node.slots if isinstance(node, tree.Index) else [None for _ in shape]
    kept = [k for k, slot in enumerate(slots[: len(shape)]) if slot is None and shape[k] > 1]
    labels = tuple(scope.labels.get((root.name, axis), ()) for axis in kept)
    return labels if any(labels) else ()


def could_be_another_code(label: str, labels: Labels, place: int) -> bool:
    """Whether the label at this place, from 0, is a number that is the code of another."""
    return label.isdecimal() and int(label) != place + 1 and 0 < int(label) <= len(labels)


def index_text(at: Sequence[int], labels: Sequence[Labels] = ()) -> str:
    """An element's place, from 0, as it is shown: "north,2"."""
    texts = []
    for axis, place in enumerate(at):
        own = labels[axis] if len(labels) == len(at) else ()
        text = own[place] if place < len(own) else str(place + 1)
        texts.append(f'"{text}"' if could_be_another_code(text, own, place) else text)
    return ",".join(texts)


def code_groups(relations: Sequence[Nested], data: Mapping[str, Datum]) -> list[set[str]]:
    """The text columns, in sets that index one axis or are compared, as winner and loser do."""
    compared = [
        [column for side in node.args if (column := text_column(side, nested.counters, data))]
        for nested in relations
        for node in tree.walk(*nested.expressions())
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
        labels = merge_labels([data[name].labels for name in sorted(group)])
        for name in group:
            shared[name] = data[name].coded_by(labels)
    return shared
