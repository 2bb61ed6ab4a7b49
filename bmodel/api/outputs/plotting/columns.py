"""Data that go row by row with an outcome: a covariate to draw along, or groups to draw apart."""

from dataclasses import dataclass

import numpy as np

from bmodel.dsl.binding.build import BoundModel
from bmodel.dsl.binding.labelling.dimensions import axis_names
from bmodel.dsl.binding.relations import axes_indexed_by
from bmodel.dsl.ir.rows import Floats, Ints, rows_by_label
from bmodel.dsl.quantities.queries import known_value, parse_text
from bmodel.grammar.errors import Code, ModelError
from bmodel.grammar.wording import did_you_mean, number_text


@dataclass(frozen=True)
class Column:
    """A value for each of some observations."""

    text: str
    values: Floats
    labels: tuple[str, ...] = ()  # the texts that the codes 1..K stand for

    def take(self, rows: Ints) -> "Column":
        return Column(self.text, self.values[rows], self.labels)


def _values_of(bound: BoundModel, text: str) -> tuple[Floats, tuple[str, ...]]:
    """A variable of the data, which the model need not use, or an expression of the data."""
    data = bound.scope.data
    if (datum := data.get(text)) is not None:
        if datum.problem:
            raise datum.problem
        return datum.values, datum.labels
    if text.replace(".", "_").isidentifier() and text not in bound.graph.memory.variables:
        raise ModelError(
            f"{text} is not in the data.{did_you_mean(text, data)}",
            hint="A saved fit keeps only the data that its model uses.",
            code=Code.UNDEFINED,
        )
    if (values := known_value(bound, parse_text(text))) is None:
        raise ModelError(f"{text} is unknown, and only data can be used here", code=Code.OPTION)
    return values, ()


def column_for(bound: BoundModel, text: str, name: str, cells: Ints) -> Column:
    """The value of `text` that goes with each of these cells of the variable `name`.

    Axes are matched by their lengths, and if several are as long, by the loops that run over them.
    A group's value reaches its rows through the text column that labels it.
    """
    values, labels = _values_of(bound, text)
    variable = bound.graph.memory.variables[name]
    shape = variable.shape or (1,)
    indices = np.unravel_index(cells - variable.start, shape, order="F")
    names = axis_names(bound.relations, bound.scope)
    free = list(range(len(shape)))
    at = []
    for axis, size in enumerate(values.shape or (1,)):
        own = names.get((text, axis), "")
        fitting = [each for each in free if shape[each] == size]
        same = [each for each in fitting if names.get((name, each)) == own]
        if (
            not same
            and (text, axis) in bound.scope.labels
            and own in bound.scope.data.keys() - {text}
        ):
            at.append(column_for(bound, own, name, cells).values.astype(np.int64) - 1)
        elif fitting:
            free.remove(chosen := (same or fitting)[0])
            at.append(indices[chosen])
        else:
            raise ModelError(
                f"{text} has {values.size:,} values, which do not go with the rows of {name}",
                hint=f"If it has one for each group, index it by the rows' groups: {text}[group].",
                code=Code.SHAPE,
            )
    return Column(text, np.atleast_1d(values)[tuple(at)], labels)


def as_categories(bound: BoundModel, column: Column) -> Column:
    """The column with labels, if its numbers only stand for categories."""
    seen = ~np.isnan(column.values)
    distinct = np.unique(column.values[seen])
    is_index = any(axes_indexed_by(column.text, bound.relations))
    if column.labels or not (is_index or len(distinct) <= 2):
        return column
    codes = np.where(seen, np.searchsorted(distinct, column.values) + 1, np.nan)
    return Column(column.text, codes, tuple(map(number_text, distinct.tolist())))


def groups_of(column: Column, shown_name: str) -> dict[str, Ints]:
    """The rows with each value, by a title for them. Those that lack a value are in none."""
    seen = np.flatnonzero(~np.isnan(column.values))
    distinct, codes = np.unique(column.values[seen], return_inverse=True)
    if not len(seen) or ((distinct % 1).any() and 2 * len(distinct) > len(seen)):
        message = f"{column.text} does not put the rows in groups"
        hint = f"A condition does: {column.text} > 0."
        raise ModelError(message, hint=hint, code=Code.OPTION)
    titles = [
        column.labels[int(value) - 1] if column.labels else f"{shown_name} = {number_text(value)}"
        for value in distinct.tolist()
    ]
    return {titles[codes[rows[0]]]: seen[rows] for rows in rows_by_label(codes)}
