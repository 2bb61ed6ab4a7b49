"""Columns' names, and the arrays that columns such as y[,1] and y[,2] make together."""

import re
from collections.abc import Sequence
from dataclasses import replace
from math import prod

import numpy as np

from bmodel.dsl.binding.data import Datum, merge_labels
from bmodel.files.values.cells import BLANKS, unusable
from bmodel.grammar.errors import Code, ModelError
from bmodel.grammar.limits import MAX_DIMENSIONS, MAX_GENERATED_VALUES

ARRAY_COLUMN = r"([\w.]+)\[((?:,[1-9][0-9]{0,8})+)\]"


def variable_name(heading: str) -> str:
    """Name a column as R does: `body mass` is body.mass. `y[]` is y, and `y[,1]` stays."""
    tight = "".join(heading.split())
    if "[" in tight and re.fullmatch(rf"{ARRAY_COLUMN}|[\w.]+\[\]", tight):
        return tight.removesuffix("[]")
    return re.sub(r"[^\w.]", ".", heading.strip(BLANKS))


def side_by_side(name: str, columns: Sequence[Datum]) -> Datum:
    """Make a matrix, in which a label has the same code in every column."""
    first = columns[0]
    origin = " and ".join(dict.fromkeys(column.origin for column in columns))
    if faulty := next((column for column in columns if column.problem), None):
        return faulty
    if len({column.values.shape for column in columns}) > 1 or first.values.ndim > 1:
        return unusable(name, origin, "has columns of different lengths")
    if len({bool(column.labels) for column in columns if not np.isnan(column.values).all()}) > 1:
        return unusable(name, origin, "has columns of numbers and columns of text")
    epoch = min((column.epoch for column in columns if column.epoch), default="")
    if epoch and not all(column.epoch or np.isnan(column.values).all() for column in columns):
        return unusable(name, origin, "has columns of dates and columns of other values")
    labels = merge_labels([column.labels for column in columns])
    values = np.column_stack([column.coded_by(labels).since(epoch).values for column in columns])
    matrix = Datum(values, origin, labels, epoch=epoch).with_names(0, first.names_along(0))
    if origin != first.origin:
        return matrix
    return replace(matrix, lines=first.lines, in_table=first.in_table, key=first.key)


def gather_arrays(variables: dict[str, Datum]) -> list[tuple[str, Datum]]:
    """Join the columns of each array. One that is not given is NA."""
    gathered = []
    arrays: dict[str, dict[tuple[int, ...], Datum]] = {}
    for name, datum in variables.items():
        if column := re.fullmatch(ARRAY_COLUMN, name):
            index = tuple(int(slot) - 1 for slot in column[2].split(",")[1:])
            arrays.setdefault(column[1], {})[index] = datum
        else:
            gathered.append((name, datum))
    return gathered + [(name, _array_of(name, columns)) for name, columns in arrays.items()]


def _array_of(name: str, columns: dict[tuple[int, ...], Datum]) -> Datum:
    """The array that has these columns, which go by their indices from 0 after the first axis."""
    matrix = side_by_side(name, list(columns.values()))
    if matrix.problem:
        return matrix
    if len(set(map(len, columns))) > 1:
        message = f"the columns of {name} in {matrix.origin} differ in their number of indices"
        raise ModelError(message, code=Code.DATA)
    shape = (len(matrix.values), *(max(slot) + 1 for slot in zip(*columns, strict=True)))
    if len(shape) > MAX_DIMENSIONS or max(1, shape[0]) * prod(shape[1:]) > MAX_GENERATED_VALUES:
        raise ModelError(
            f"the columns of {name} in {matrix.origin} make too large an array", code=Code.LIMIT
        )
    values = np.full(shape, np.nan)
    for place, index in enumerate(columns):
        np.moveaxis(values, 0, -1)[index] = matrix.values[:, place]
    return replace(matrix, values=values)
