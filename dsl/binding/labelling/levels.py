"""The columns of a table of groups, at the level at which a model uses them."""

from collections.abc import Container, Mapping, Sequence
from dataclasses import replace

import numpy as np

from bmodel.dsl.binding.data import Datum, Labels, first_few
from bmodel.dsl.binding.labelling.axes import Axis, PairedAxes, propagate
from bmodel.dsl.binding.labelling.keys import check_covered, spelt_as
from bmodel.dsl.binding.relations import Nested
from bmodel.grammar.errors import Code, ModelError


def row_keys(column: Datum) -> Labels:
    """The label or the number in each row as text, with "" for NA."""
    if column.labels:
        return column.texts()
    numbers, places = np.unique(column.values, return_inverse=True)
    texts = ["" if x != x else repr(x).removesuffix(".0") for x in numbers.tolist()]
    return tuple(texts[place] for place in places.flat)


def joined(name: str, datum: Datum, column: Datum) -> Datum:
    """A column of a table of groups, spread over the rows of the key `column`."""
    groups = datum.names_along(0)
    keys = spelt_as(groups, row_keys(column))
    check_covered(name, datum, groups, list(filter(None, dict.fromkeys(keys))))
    place_of = {label: place for place, label in enumerate(groups) if label}
    places = np.array([place_of.get(key, -1) for key in keys], dtype=np.int64)
    values = np.atleast_1d(datum.values)[places]
    values[places < 0] = np.nan
    lines = None if datum.lines is None else datum.lines[places]
    return replace(datum, values=values, lines=lines, key=column.key).with_names(
        0, column.names_along(0)
    )


def at_their_levels(
    relations: Sequence[Nested],
    data: Mapping[str, Datum],
    links: Sequence[PairedAxes],
    group_axes: Container[Axis],
) -> dict[str, Datum]:
    """The data, by group along the `group_axes`. What is used by row is spread over the rows."""
    result = {
        name: datum.by_group
        if datum.by_group and (name, 0) in group_axes
        else replace(datum, by_group=None)
        for name, datum in data.items()
    }
    drawn = {nested.target.name for nested in relations if nested.is_stochastic}
    for name, datum in result.items():
        if not datum.in_table or datum.key not in data or datum.problem or (name, 0) in group_axes:
            continue
        column = data[datum.key]
        beside = [each for each in data if data[each].origin == column.origin]
        by_row = [(each, 0) for each in beside if (each, 0) not in group_axes]
        if (name, 0) in propagate(dict.fromkeys(by_row, True), links):
            if name in drawn or len(by_row) < len(beside):
                _check_none_lost(name, datum, column)
            result[name] = joined(name, datum, column)
    return result


def _check_none_lost(name: str, datum: Datum, column: Datum) -> None:
    """Refuse to drop rows of what may be the table of rows, which came second by mistake."""
    groups = datum.names_along(0)
    keys = spelt_as(groups, row_keys(column))
    present = set(keys)
    if len(present) == len(keys) and (lost := [each for each in groups if each not in present]):
        raise ModelError(
            f"{column.origin} has no row for the {datum.key} {first_few(lost)}, "
            f"which {name} in {datum.origin} has",
            hint="Give the table of rows first, and then the table of groups.",
            code=Code.LABEL,
        )
