"""Which axes of a model's arrays go element by element together."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import TypeVar

from bmodel.dsl.binding.data import Datum
from bmodel.dsl.binding.relations import Nested, reference_to
from bmodel.dsl.binding.vocabulary.arguments import match_arguments
from bmodel.dsl.binding.vocabulary.library import Library
from bmodel.grammar import tree
from bmodel.grammar.errors import ModelError
from bmodel.stdlib.distribution import ANY_SHAPE
from bmodel.stdlib.functions import ELEMENTWISE

Axis = tuple[str, int]
"""A variable's name, and the number of one of its axes from 0."""

PairedAxes = list[Axis]
"""Axes whose elements are paired by position."""

Tag = TypeVar("Tag")


def indices(nested: Nested) -> Iterator[tuple[Axis, tree.Expression]]:
    """Each index in a relation, with the axis that it runs along."""
    for name, slots, _ in tree.subscripts(*nested.expressions()):
        yield from (((name, axis), slot) for axis, slot in enumerate(slots) if slot)


def range_ends(relations: Sequence[Nested]) -> Iterator[tuple[Axis, tree.Expression]]:
    """Each axis whose index runs over a range, with the end of that range."""
    for nested in relations:
        loops = {
            part.counter.name: part.over for part, _ in nested.path if isinstance(part, tree.Loop)
        }
        for axis, slot in indices(nested):
            over = loops.get(slot.name) if isinstance(slot, tree.Name) else slot
            if isinstance(over, tree.Call) and over.name == ":":
                yield axis, over.args[1]


def _counter_links(nested: Nested) -> Iterator[PairedAxes]:
    """The axes that each counter indexes. In `p[k] <- q[k + 1] - q[k]`, q has other elements."""
    slots = list(indices(nested))
    shifted = {
        axis
        for axis, slot in slots
        if isinstance(slot, tree.Call) and slot.name in ("+", "-") and axis[0] != nested.target.name
    }
    for counter in sorted(nested.counters):
        yield [
            axis
            for axis, slot in slots
            if isinstance(slot, tree.Name) and slot.name == counter and axis not in shifted
        ]


def is_from_start(slot: tree.Expression | None) -> bool:
    """Whether an index is empty, or is a range from 1."""
    if isinstance(slot, tree.Call) and slot.name == ":":
        return isinstance(first := slot.args[0], tree.Number) and first.value == 1
    return slot is None


class _ArrayLinks:
    """The axes that operations on whole arrays pair, as `inprod(x[i, ], b[])` does."""

    def __init__(
        self, relations: Sequence[Nested], data: Mapping[str, Datum], library: Library
    ) -> None:
        self.library = library
        self.links: list[PairedAxes] = []
        self.ranks = {name: each.values.ndim for name, each in data.items() if each.values.size > 1}
        for nested in relations:
            for name, slots, _ in tree.subscripts(*nested.expressions()):
                self.ranks[name] = len(slots)
        # A variable that is never indexed takes its rank from its relation, which may come late.
        ranked = -1
        while ranked < len(self.ranks):
            ranked = len(self.ranks)
            self.links.clear()
            for nested in relations:
                self.add(nested.relation)

    def add(self, relation: tree.Relation) -> None:
        """Link the axes inside a relation's right side, and those to the axes of its left."""
        if isinstance(relation, tree.Deterministic):
            right = self.axes_of(relation.value)
        else:
            right = self.outcome_axes(relation.distribution)
        if right:
            self.ranks.setdefault(relation.target.name, len(right))
        self.pair([self.axes_of(reference_to(relation.target)), right])

    def pair(self, operands: list[list[PairedAxes]]) -> list[PairedAxes]:
        """Link the axes of those operands that have the highest rank."""
        rank = max(map(len, operands), default=0)
        arrays = [axes for axes in operands if len(axes) == rank]
        links = [[axis for axes in arrays for axis in axes[place]] for place in range(rank)]
        self.links += links
        return links

    def axes_of(self, node: tree.Expression) -> list[PairedAxes]:
        """For each axis of an expression's value, the variables' axes that it runs along."""
        match node:
            case tree.Name(name):
                return [[(name, axis)] for axis in range(self.ranks.get(name, 0))]
            case tree.Index(tree.Name(name), slots):
                return [[(name, axis)] for axis, slot in enumerate(slots) if is_from_start(slot)]
            case tree.Call():
                return self.result_axes(node.name, [self.axes_of(arg) for arg in node.args])
        return []

    def result_axes(self, function: str, operands: list[list[PairedAxes]]) -> list[PairedAxes]:
        """The axes of a call's value. Those that the function pairs are linked on the way."""
        match function, operands:
            case "inprod", _:
                self.pair(operands)
            case "%*%", [[*rows, inner], [other, *columns]]:
                self.links.append(inner + other)
                return rows + columns
            case "t" | "inverse", [matrix]:
                return matrix[::-1]
            case _ if function in ELEMENTWISE:
                return self.pair(operands)
        return []

    def outcome_axes(self, call: tree.Call) -> list[PairedAxes]:
        """Link the axes that have the same letter in the distribution's declared shapes."""
        by_letter: dict[str, PairedAxes] = {}
        with suppress(ModelError):  # binding reports it
            distribution = self.library.distribution_for(call)
            for name, argument in match_arguments(distribution, call)[0].items():
                axes = self.axes_of(argument)
                # A parameter of another form, such as a covariance, is square like the outcome.
                domain = distribution.parameters.get(name)
                letters = domain.shape if domain else distribution.support.shape[:1] * len(axes)
                if len(letters) == len(axes) and letters != ANY_SHAPE:
                    for letter, link in zip(letters, axes, strict=True):
                        by_letter.setdefault(letter, []).extend(link)
            self.links += by_letter.values()
            if distribution.support.shape != ANY_SHAPE:
                return [by_letter.get(letter, []) for letter in distribution.support.shape]
        return []


def axis_links(
    relations: Sequence[Nested], data: Mapping[str, Datum], library: Library
) -> list[PairedAxes]:
    """All the sets of axes that a loop's counter, or an operation on arrays, pairs."""
    by_counter = [link for nested in relations for link in _counter_links(nested)]
    return by_counter + _ArrayLinks(relations, data, library).links


def propagate(tags: Mapping[Axis, Tag], links: Sequence[PairedAxes]) -> dict[Axis, Tag]:
    """The tags, passed along the links. A link that meets two different ones passes neither."""
    found = dict(tags)
    count = 0
    while count < len(found):
        count = len(found)
        for link in links:
            known = {found[axis] for axis in link if axis in found}
            if len(known) == 1:
                found |= dict.fromkeys(link, known.pop())
    return found
