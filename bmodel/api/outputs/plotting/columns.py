"""Data that go row by row with an outcome: a covariate to draw along, or groups to draw apart."""

from dataclasses import dataclass, replace

import numpy as np

from bmodel.dsl.binding.build import BoundModel
from bmodel.dsl.binding.data import Datum
from bmodel.dsl.binding.labelling.dimensions import axis_names
from bmodel.dsl.binding.relations import axes_indexed_by
from bmodel.dsl.ir.rows import Floats, Ints, rows_by_label
from bmodel.dsl.predictive.grouping import column_along, column_by_row, shown_values
from bmodel.dsl.quantities.queries import known_value, parse_text
from bmodel.grammar.errors import Code, ModelError


@dataclass(frozen=True)
class Column:
    """A value for each of some observations."""

    text: str
    values: Floats
    labels: tuple[str, ...] = ()  # the texts that the codes 1..K stand for
    epoch: str = ""  # if the values stand for dates, the day from which they count

    def take(self, rows: Ints) -> "Column":
        return replace(self, values=self.values[rows])


def _datum_of(bound: BoundModel, text: str) -> Datum:
    """A variable of the data, which the model need not use, or an expression of the data."""
    data = bound.scope.data
    is_name = text.replace(".", "_").isidentifier()
    if is_name and (text in data or text not in bound.graph.memory.variables):
        column_by_row(text, data)  # it says why there is no such column
        return data[text]
    if (values := known_value(bound, parse_text(text))) is None:
        raise ModelError(f"{text} is unknown, and only data can be used here", code=Code.OPTION)
    return Datum(values)


def column_for(bound: BoundModel, text: str, name: str, cells: Ints) -> Column:
    """The value of `text` that goes with each of these cells of the variable `name`.

    Axes are matched by their lengths, and if several are as long, by the loops that run over them.
    A group's value reaches its rows through the text column that labels it.
    """
    datum = _datum_of(bound, text)
    variable = bound.graph.memory.variables[name]
    shape = variable.shape or (1,)
    indices = np.unravel_index(cells - variable.start, shape, order="F")
    names = axis_names(bound.relations, bound.scope)

    def matching_axes(axis: int) -> list[int]:
        own = names.get((text, axis), "")
        return [each for each in range(len(shape)) if names.get((name, each)) == own]

    is_column = text in bound.scope.data and datum.values.ndim == 1
    if is_column and not any(matching_axes(0)):  # it is along no later axis of the variable
        datum = column_along(bound, text, name)
    at: dict[int, Ints] = {}  # by the variable's axis
    for axis, size in enumerate(datum.values.shape or (1,)):
        choices = [*matching_axes(axis), *range(len(shape))]
        fitting = [each for each in choices if shape[each] == size and each not in at]
        if not fitting:
            raise ModelError(
                f"{text} has {datum.values.size:,} values, which do not go with the rows of {name}",
                hint=f"If it has one for each group, index it by the rows' groups: {text}[group].",
                code=Code.SHAPE,
            )
        at[fitting[0]] = indices[fitting[0]]
    values = np.atleast_1d(datum.values)[tuple(at.values())]
    return Column(text, values, datum.labels, datum.epoch)


def as_categories(bound: BoundModel, column: Column) -> Column:
    """The column with labels, if its numbers only stand for categories."""
    seen = ~np.isnan(column.values)
    distinct = np.unique(column.values[seen])
    is_index = any(axes_indexed_by(column.text, bound.relations))
    if column.labels or not (is_index or len(distinct) <= 2):
        return column
    codes = np.where(seen, np.searchsorted(distinct, column.values) + 1, np.nan)
    return Column(column.text, codes, _texts_of(column, distinct))


def _texts_of(column: Column, values: Floats) -> tuple[str, ...]:
    """Some of the column's values, as they were given."""
    return tuple(
        shown_values(Datum(values, labels=column.labels, epoch=column.epoch)).astype(str).tolist()
    )


def groups_of(column: Column, shown_name: str) -> dict[str, Ints]:
    """The rows with each value, by a title for them. Those that lack a value are in none."""
    seen = np.flatnonzero(~np.isnan(column.values))
    distinct, codes = np.unique(column.values[seen], return_inverse=True)
    if not len(seen) or ((distinct % 1).any() and 2 * len(distinct) > len(seen)):
        message = f"{column.text} does not put the rows in groups"
        hint = f"A condition does: {column.text} > 0."
        raise ModelError(message, hint=hint, code=Code.OPTION)
    texts = _texts_of(column, distinct)
    titles = texts if column.labels else [f"{shown_name} = {text}" for text in texts]
    return {titles[codes[rows[0]]]: seen[rows] for rows in rows_by_label(codes)}
