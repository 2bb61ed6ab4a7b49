"""Rows of data in groups, by the values of some columns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bmodel.dsl.binding.build import BoundModel
from bmodel.dsl.binding.data import Datum, Labels
from bmodel.dsl.binding.labelling.levels import joined, row_keys
from bmodel.dsl.ir.rows import Ints, ints
from bmodel.grammar.errors import Code, ModelError
from bmodel.grammar.wording import did_you_mean, plural

LARGEST_WHOLE = 2**53  # up to which a double holds every whole number


def shown_values(datum: Datum) -> NDArray[Any]:
    """The values as they were given: text, dates, whole numbers or others."""
    if datum.problem:
        return np.array(datum.cells, dtype=object).reshape(datum.values.shape)
    if datum.epoch:
        return datum.dates()
    values = datum.values
    if datum.labels:
        return np.asarray(np.array([None, *datum.labels])[ints(np.nan_to_num(values))])
    is_whole = (np.abs(values) < LARGEST_WHOLE).all() and (values % 1 == 0).all()
    return ints(values) if is_whole else values


@dataclass(frozen=True)
class Groups:
    """Each combination of values that some row has, in the order of their codes. NA comes last."""

    of_row: Ints  # each row's group, from 0
    columns: dict[str, NDArray[Any]]  # each column's value in each group
    titles: Labels  # such as "north,F"

    @classmethod
    def by(cls, columns: Mapping[str, Datum], rows: int) -> "Groups":
        """With no columns, all the rows are one group."""
        of_row = np.zeros(rows, dtype=np.int64)
        for column in columns.values():
            codes = np.unique(column.values, return_inverse=True)[1].ravel()
            of_row = np.unique(of_row * rows + codes, return_inverse=True)[1]
        first = np.unique(of_row, return_index=True)[1]
        own = {
            name: replace(each, values=each.values.ravel()[first]) for name, each in columns.items()
        }
        texts = (
            each.dates().astype(str) if each.epoch else row_keys(each) for each in own.values()
        )
        titles = tuple(",".join(text or "NA" for text in row) for row in zip(*texts, strict=True))
        return cls(
            of_row, {name: shown_values(each) for name, each in own.items()}, titles or ("",)
        )

    def __len__(self) -> int:
        return len(self.titles)


def column_by_row(name: str, data: Mapping[str, Datum]) -> Datum:
    """A column of the data. One from a table of groups is spread over the rows that name those."""
    if name not in data:
        message = f"the data have no column {name}.{did_you_mean(str(name), data)}"
        hint = "If this is a saved fit, it has kept only the data that its model uses."
        raise ModelError(message, hint=hint, code=Code.UNDEFINED)
    datum = data[name]
    if datum.problem:
        raise datum.problem
    while datum.key in data:
        datum = joined(name, datum, data[datum.key])
    return datum


def check_one_each(name: str, column: Datum, rows: int, what: str) -> None:
    """Refuse a column that does not have one value for each of the rows of `what`."""
    if column.values.size != rows or column.extent(0) != rows:
        values = plural(column.values.size, "value")
        message = f"{name} has {values}, and not one for each of the {rows:,} rows of {what}"
        raise ModelError(message, code=Code.SHAPE)


def column_along(bound: BoundModel, name: str, variable: str) -> Datum:
    """A column of a model's data, in the order of a variable's rows."""
    data = bound.scope.data
    column = column_by_row(name, data)
    own_labels = bound.scope.labels.get((name, 0))
    order = data[variable].names_along(0) if variable in data else ()
    order = bound.scope.labels.get((variable, 0), order)
    if own_labels and own_labels != order and not data[name].key:  # a value for each label
        indexes = [each for each in data.values() if each.labels == own_labels]
        return (
            joined(name, column.with_names(0, own_labels), indexes[0])
            if len(indexes) == 1
            else column
        )
    for each in (data[name], column):
        names = each.names_along(0)
        if order and names != order and len(set(names)) == len(names) and set(order) <= set(names):
            return joined(
                name, each, Datum(np.arange(1, len(order) + 1, dtype=np.float64), labels=order)
            )
        if order and names == order:
            return each
    if (variable, 0) in bound.scope.labels and not own_labels:
        message = f"{variable} goes by label, and {name} does not say which value has which"
        raise ModelError(message, code=Code.LABEL)
    return column


def groups_along(bound: BoundModel, by: Sequence[str], variable: str) -> Groups:
    """The rows of one of a model's variables, in groups by these columns of its data."""
    rows = (bound.graph.memory.variables[variable].shape or (1,))[0]
    columns = {name: column_along(bound, name, variable) for name in by}
    for name, column in columns.items():
        check_one_each(name, column, rows, variable)
    return Groups.by(columns, rows)
