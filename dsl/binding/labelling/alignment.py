"""Data put in the order of the labels along their axes, so that position never pairs them."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from bmodel.dsl.binding.data import Datum, Labels, first_few, on_one_calendar
from bmodel.dsl.binding.labelling.axes import Axis, PairedAxes, Tag, axis_links, propagate
from bmodel.dsl.binding.labelling.keys import check_covered, spelt_as
from bmodel.dsl.binding.labelling.labels import (
    axis_labels,
    picked_axes,
    text_indices,
    with_shared_codes,
)
from bmodel.dsl.binding.labelling.levels import at_their_levels, row_keys
from bmodel.dsl.binding.relations import Nested, names_used, relations_of
from bmodel.dsl.binding.vocabulary.library import Library
from bmodel.grammar import tree
from bmodel.grammar.errors import Code, ModelError
from bmodel.grammar.wording import plural

Data = Mapping[str, Datum]

TRUTH_NUMBERS = {"false": "0", "true": "1"}
HOW_TO_NAME = (
    "Name each value by its label: in a series' index, a named R vector, a mapping, "
    "or a table that has the labels in a column."
)


def are_numbers(names: Labels) -> bool:
    return all(map(str.isdigit, names))


def _numbers_from(first: int, count: int) -> Labels:
    return tuple(str(number) for number in range(first, first + count))


def _is_count(names: Labels, count: int) -> bool:
    """Whether the names are those of pandas' default index of that length, in any order."""
    return len(names) == count and set(names) == set(_numbers_from(0, count))


def is_constant(datum: Datum) -> bool:
    """Whether all its values are equal, so that their order cannot matter."""
    return len(np.unique(datum.values)) <= 1


def data_along(tables: Mapping[Axis, Tag], data: Data) -> list[tuple[str, int, Tag]]:
    """The name, the axis and its labels, for all data that lie along a labelled axis."""
    return [
        (name, axis, labels)
        for (name, axis), labels in tables.items()
        if name in data and not data[name].problem and data[name].extent(axis)
    ]


def _is_beside(column: Datum, datum: Datum) -> bool:
    """Whether the two have the same rows: they are in one table, or are series with one index."""
    if column.origin != datum.origin or column.values.shape != datum.values.shape[:1]:
        return False
    if column.in_table and datum.in_table:
        return True
    rows = datum.names_along(0)
    return rows == column.names_along(0) and (bool(rows) or (column.counted and datum.counted))


def _table_keys(name: str, data: Data, labels: Labels) -> Labels:
    """The column of a variable's own table that says which label each row belongs to."""
    datum = data[name]
    columns = {
        other: spelt_as(labels, each.texts())
        for other, each in data.items()
        if each.labels and _is_beside(each, datum)
    }
    # A key has the most of the labels and, of equals, the fewest repeats.
    merits = {other: (len({*keys} & {*labels}), len({*keys})) for other, keys in columns.items()}
    highest = max(merits.values(), default=(0, 0))
    if not highest[0]:
        return ()
    best = [other for other, merit in merits.items() if merit == highest]
    if len({columns[other] for other in best}) > 1:
        message = f"{' and '.join(best)} in {datum.origin} could each label the values of {name}"
        raise ModelError(message, hint=HOW_TO_NAME, code=Code.LABEL)
    return columns[best[0]]


def keys_along(name: str, axis: int, data: Data, labels: Labels) -> Labels:
    """The label of each element along an axis, or nothing if the data do not say."""
    names = spelt_as(labels, data[name].names_along(axis))
    if axis == 0 and data[name].counted and _is_count(labels, data[name].extent(0)):
        return _table_keys(name, data, labels) or names or _numbers_from(0, len(labels))
    if axis == 0 and set(names).isdisjoint(labels):
        return _table_keys(name, data, labels) or names
    # A table of counties may hold a value for each state, and a county have a state's name.
    if axis == 0 and data[name].key and not set(names) >= set(labels):
        return max(
            names, _table_keys(name, data, labels), key=lambda keys: len({*keys} & {*labels})
        )
    return names


def arrange_by_keys(name: str, datum: Datum, axis: int, keys: Labels, labels: Labels) -> Datum:
    """The datum with one element, or NA, for each label. `keys` labels its elements now."""
    if keys == labels:
        return datum.with_names(axis, labels)
    values = np.moveaxis(np.atleast_1d(datum.values), axis, 0)[: len(keys)]
    first: dict[str, int] = {}
    repeated = values[[first.setdefault(key, place) for place, key in enumerate(keys)]]
    differs = ~np.isclose(values, repeated, rtol=0, atol=0, equal_nan=True)
    if differs.any():
        key = keys[np.argwhere(differs)[0, 0]] or "NA"
        message = f"{name} in {datum.origin} has different values for {key}"
        raise ModelError(
            message, hint="The model uses it with one value for each label.", code=Code.LABEL
        )
    places = np.array([first.get(label, -1) for label in labels], dtype=np.int64)
    values = values[places]
    values[places < 0] = np.nan
    lines = datum.lines[places] if axis == 0 and datum.lines is not None else datum.lines
    result = replace(datum, values=np.moveaxis(values, 0, axis), lines=lines)
    return result.with_names(axis, labels)


def not_one_each(name: str, datum: Datum, axis: int, labels: Labels) -> ModelError:
    """The error for unnamed values that are not as many as the labels."""
    return ModelError(
        f"{name} in {datum.origin} has {plural(datum.extent(axis), 'value')} "
        f"for {plural(len(labels), 'label')} ({first_few(labels)})",
        hint=f"It needs one for each. {HOW_TO_NAME}",
        code=Code.LABEL,
    )


def _labels_in_use(data: Data, labels: Labels, columns: set[str]) -> list[str]:
    """The labels that occur in the columns: a factor may have further levels."""
    codes = {
        code
        for name in columns
        if data[name].labels == labels
        for code in np.unique(data[name].values).tolist()
    }
    return [label for code, label in enumerate(labels, 1) if code in codes]


def _in_label_order(relations: Sequence[Nested], data: Data, library: Library) -> dict[str, Datum]:
    """Arrange the data along each axis that text indexes. Further names become further labels."""
    columns = {name for names in text_indices(relations, data).values() for name in names}
    found = [
        (name, axis, labels, keys_along(name, axis, data, labels))
        for name, axis, labels in data_along(axis_labels(relations, data, library), data)
    ]
    grown: dict[Labels, Labels] = {}
    for _, _, labels, keys in found:
        grown[labels] = tuple(dict.fromkeys([*grown.get(labels, labels), *filter(None, keys)]))
    result = dict(data)
    for name, axis, labels, keys in found:
        datum = result[name]
        if keys:
            check_covered(name, datum, keys, _labels_in_use(data, labels, columns))
            given = set(keys)
            end = max(code for code, label in enumerate(grown[labels], 1) if label in given)
            result[name] = arrange_by_keys(
                name, datum, axis, keys, grown[labels][: max(end, len(labels))]
            )
        elif datum.extent(axis) > len(labels) and not is_constant(datum):
            raise not_one_each(name, datum, axis, labels)
        elif not is_constant(datum):
            # With names, the values follow their labels when the codes change.
            result[name] = datum.with_names(axis, labels[: datum.extent(axis)])
    for name, datum in result.items():
        if datum.labels in grown:
            result[name] = datum.coded_by(grown[datum.labels])
    return result


def distinct_names(data: Data) -> dict[Axis, Labels]:
    """The axes whose elements have distinct names. Columns come first."""
    found = {
        (name, axis): names
        for name, datum in data.items()
        for axis in range(len(datum.names))
        if (names := datum.names_along(axis))
        if len(set(names)) == len(names) and not datum.problem
    }
    return dict(sorted(found.items(), key=lambda entry: entry[0][1] == 0))


def in_name_order(data: Data, links: Sequence[PairedAxes]) -> dict[str, Datum]:
    """Where linked axes have the same names in different orders, give all the first one's order."""
    result = dict(data)
    named = distinct_names(data)
    while named:
        leader, order = next(iter(named.items()))
        linked = propagate({leader: order}, links)
        for name, axis, _ in data_along(linked, data):
            keys = named.get((name, axis), ())
            check_in_step(leader[0], order, name, data[name], axis)
            if keys != order and set(keys) != set(order):
                continue
            del named[name, axis]
            if keys != order:
                _check_all_named(leader[0], name, linked, result)
                result[name] = arrange_by_keys(name, result[name], axis, keys, order)
    return result


def check_in_step(first: str, order: Labels, name: str, datum: Datum, axis: int) -> None:
    """Refuse to pair by position where the names pair otherwise, but cannot settle the matter.

    Beside sorted rows, a default index may be their old order or a fresh count. A series with some
    of another's rows may have lost the others by `dropna`, or be meant as a lag.
    """
    keys = datum.names_along(axis)
    if keys and len(keys) == len(order):
        return
    if not keys and axis == 0 and datum.counted:
        keys = _numbers_from(0, datum.extent(0))
    shorter, longer = sorted([keys, order], key=len)
    is_out_of_step = set(shorter) <= set(longer) and shorter != longer[: len(shorter)]
    if is_out_of_step and not is_constant(datum):
        raise ModelError(
            f"{first} and {name} are paired by position, but their names pair them otherwise",
            hint="Give them the same rows in one order, or give them as plain arrays.",
            code=Code.LABEL,
        )


def _check_all_named(first: str, second: str, linked: Mapping[Axis, Labels], data: Data) -> None:
    """Refuse unnamed data between two orders of the same names: they could be in either."""
    for name, axis, _ in data_along(linked, data):
        if not data[name].names_along(axis) and not is_constant(data[name]):
            raise ModelError(
                f"{first} and {second} have their names in different orders, and {name} has none",
                hint=f"Put them in one order, or name the values of {name} too.",
                code=Code.LABEL,
            )


def _first_group(slot: tree.Syntax, data: Data) -> int | None:
    """The number of the first group, if numbers in the data are the index: 0 in `a[g[i] + 1]`."""
    match slot:
        case tree.Index(tree.Name(name)) if name in data and not data[name].labels:
            return 1
        case tree.Call("+", (column, tree.Number(1)) | (tree.Number(1), column)):
            return 0 if _first_group(column, data) == 1 else None
    return None


def numbered_axes(
    relations: Sequence[Nested], data: Data, links: Sequence[PairedAxes]
) -> dict[Axis, int]:
    """The first group of each axis that numbers in the data index, or that is in step with one."""
    numbered = {
        axis: first
        for nested in relations
        for axis, slot in picked_axes(nested)
        if (first := _first_group(slot, data)) is not None
    }
    return propagate(numbered, links)


def number_columns(
    relations: Sequence[Nested], data: Data, links: Sequence[PairedAxes], axis: Axis
) -> set[str]:
    """The columns of numbers that index an axis, or one that is in step with it.

    One that lies along that axis, as a parent's row does, names no groups.
    """
    linked = propagate({axis: True}, links)
    indices = _number_indices(relations, data)
    return {name for each, name in indices if each in linked and (name, 0) not in linked}


def _number_indices(relations: Sequence[Nested], data: Data) -> Iterator[tuple[Axis, str]]:
    for nested in relations:
        for axis, slot in picked_axes(nested):
            if isinstance(slot, tree.Index) and _first_group(slot, data):
                yield axis, slot.base.span.text


def _with_identifiers_as_labels(
    relations: Sequence[Nested], data: Data, links: Sequence[PairedAxes]
) -> dict[str, Datum]:
    """Where a table's groups have other numbers than 1 to K, and those index, they are labels."""
    keys = {
        each.key
        for datum in data.values()
        for each in (datum, datum.by_group)
        if each and each.key and set(each.names_along(0)) != set(_numbers_from(1, each.extent(0)))
    }
    result = dict(data)
    for axis, key in _number_indices(relations, data):
        for name in number_columns(relations, data, links, axis) if key in keys else ():
            datum = data[name]
            numbers = np.unique(datum.values[~np.isnan(datum.values)])
            codes = np.searchsorted(numbers, datum.values) + 1
            result[name] = replace(
                datum,
                values=np.where(np.isnan(datum.values), np.nan, codes),
                labels=row_keys(Datum(numbers)),
            )
    return result


def group_axes(
    relations: Sequence[Nested], data: Data, library: Library, links: Sequence[PairedAxes]
) -> set[Axis]:
    """The axes that have an element for each group, be the groups labelled or numbered."""
    return {*axis_labels(relations, data, library), *numbered_axes(relations, data, links)}


def numbers_beside(name: str, data: Data, columns: Iterable[str]) -> Labels:
    """The number of each value's group, if its table has a key or one of these columns."""
    if data[name].key:
        return data[name].names_along(0)
    beside = [each for each in columns if each in data and _is_beside(data[each], data[name])]
    return row_keys(data[beside[0]]) if len(beside) == 1 and data[name].in_table else ()


def in_number_order(name: str, data: Data, axis: int, first: int) -> Datum:
    """A datum in the order of the groups, if its names are their numbers from `first` on."""
    datum = data[name]
    names = tuple(TRUTH_NUMBERS.get(key.lower(), key) for key in datum.names_along(axis))
    numbers = _numbers_from(first, len(names))
    keys = spelt_as(numbers, names)
    if axis == 0 and datum.key and first == 0:  # other numbers than 1 to K have become labels
        check_covered(name, datum, keys, numbers)
    elif not keys or set(keys) != set(numbers):
        return datum
    elif axis == 0 and keys != numbers and not datum.key and _may_be_row_numbers(name, data, keys):
        raise ModelError(
            f"the rows of {name} in {datum.origin} are named {first_few(keys)}, "
            "which may be their groups, or their places before they were sorted",
            hint="Put the rows in the order of the groups, and drop their names: "
            "reset_index(drop=True) in pandas, or rownames(x) <- NULL in R.",
            code=Code.LABEL,
        )
    return arrange_by_keys(name, datum, axis, keys, numbers)


def _may_be_row_numbers(name: str, data: Data, keys: Labels) -> bool:
    """Whether the names are pandas' own, or a column beside them numbers the groups otherwise."""
    datum = data[name]
    numbers = np.array(keys, dtype=float)
    beside = [
        each.values
        for other, each in data.items()
        if other != name and not each.labels and _is_beside(each, datum)
    ]
    own = list(datum.values.T) if datum.values.ndim == 2 else []
    return datum.counted or any(
        np.array_equal(np.sort(column), np.sort(numbers)) and (column != numbers).any()
        for column in [*beside, *own]
    )


def align_by_label(program: tree.Program, data: Data, library: Library) -> dict[str, Datum]:
    """The data with one table of codes for each axis, and with all named values in its order."""
    relations = relations_of(program)
    if any(datum.key or datum.by_group for datum in data.values()):
        links = axis_links(relations, data, library)
        data = _with_identifiers_as_labels(relations, data, links)
        data = at_their_levels(relations, data, links, group_axes(relations, data, library, links))
    data = on_one_calendar(data, names_used(program))
    data = _in_label_order(relations, with_shared_codes(relations, data), library)
    if any(any(datum.names) for datum in data.values()):
        links = axis_links(relations, data, library)
        for name, axis, first in data_along(numbered_axes(relations, data, links), data):
            data[name] = in_number_order(name, data, axis, first)
        data = in_name_order(data, links)
    return {name: replace(datum, in_table=False) for name, datum in data.items()}
