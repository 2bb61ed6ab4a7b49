"""The name of a scalar, such as b[2,1], as columns: its variable, and a label along each axis."""

from collections.abc import Container, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from bmodel.dsl.binding.build import BoundModel
from bmodel.dsl.binding.data import Labels
from bmodel.dsl.binding.labelling.dimensions import axis_names
from bmodel.dsl.binding.labelling.labels import result_labels
from bmodel.grammar import tree

Record = dict[str, Any]  # one row, by the columns' names
Columns = dict[str, Any]  # a list or an array for each heading

VARIABLE = "variable"
INDEX = "index"  # an axis that the model gives no name


class Dimension(NamedTuple):
    """One axis of an array."""

    name: str
    labels: Labels = ()

    def at(self, place: int) -> str | int:
        """The label of an element, counted from 0, or else its index."""
        return self.labels[place] if place < len(self.labels) else place + 1


Axes = Mapping[str, tuple[Dimension, ...]]  # of each array, by what stands before its brackets


def unused_heading(heading: str, taken: Container[str]) -> str:
    while heading in taken:
        heading += "_"
    return heading


def _told_apart(dimensions: Iterable[Dimension]) -> tuple[Dimension, ...]:
    """The axes, of which the second with one name, as in a covariance matrix, is NAME_2."""
    found: list[Dimension] = []
    for number, each in enumerate(dimensions, 1):
        is_taken = each.name in (VARIABLE, *(other.name for other in found))
        found.append(each._replace(name=f"{each.name}_{number}") if is_taken else each)
    return tuple(found)


def axes_of(bound: BoundModel) -> dict[str, tuple[Dimension, ...]]:
    """The axes of each of a model's arrays."""
    names = axis_names(bound.relations, bound.scope)
    labels = bound.scope.labels
    return {
        name: _told_apart(
            Dimension(names.get((name, axis), INDEX), labels.get((name, axis), ()))
            for axis in range(len(variable.shape))
        )
        for name, variable in bound.graph.memory.variables.items()
        if variable.shape
    }


def expression_axes(bound: BoundModel, node: tree.Expression, rank: int) -> tuple[Dimension, ...]:
    """The axes of an expression's value, with the labels that it keeps."""
    labels = result_labels(node, bound.scope)
    if not labels or len(labels) != rank:
        return _told_apart([Dimension(INDEX)] * rank)
    known = {each.labels: each.name for axes in axes_of(bound).values() for each in axes}
    return _told_apart(Dimension(known[own] if own else INDEX, own) for own in labels)


def coordinates_of(name: str, axes: Axes) -> Record:
    """A scalar's variable, and its label or index along each axis."""
    stem, _, indices = name.removesuffix("]").rpartition("[")
    places = indices.split(",")
    if len(axes.get(stem, ())) != len(places) or not all(map(str.isdecimal, places)):
        return {VARIABLE: name}
    pairs = zip(axes[stem], places, strict=True)
    return {VARIABLE: stem} | {each.name: each.at(int(place) - 1) for each, place in pairs}


def columns_of(records: Sequence[Mapping[str, Any]]) -> Columns:
    """The rows as columns, with None where a row has no value."""
    headings = dict.fromkeys(heading for record in records for heading in record)
    return {heading: [record.get(heading) for record in records] for heading in headings}


def before(labels: Columns, figures: Columns) -> Columns:
    """Columns of labels, and then those of figures, whose headings the labels give way to."""
    taken = {*labels, *figures}
    return {
        unused_heading(heading, taken) if heading in figures else heading: values
        for heading, values in labels.items()
    } | figures
