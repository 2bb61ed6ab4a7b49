"""Tables at several levels: one with a row for each group, beside one that names the groups."""

from collections import Counter
from dataclasses import replace
from itertools import combinations

import numpy as np

from bmodel.dsl.binding.data import Datum, Labels, first_few
from bmodel.dsl.binding.labelling.keys import spelt_as
from bmodel.dsl.binding.labelling.levels import row_keys
from bmodel.grammar.errors import Code, ModelError

Variables = list[tuple[str, Datum]]
Columns = dict[str, Datum]  # of one table

HOW_TO_LINK = "A table of groups needs one row for each label or number."


def agree(first: Datum, second: Datum) -> bool:
    """Whether two sources give a variable the same values."""
    if first.names and second.names and first.names != second.names:
        return False
    if first.labels != second.labels or first.epoch != second.epoch:
        return False
    return np.array_equal(first.values.squeeze(), second.values.squeeze(), equal_nan=True)


def given_twice(name: str, first: Datum, second: Datum) -> ModelError:
    places = " and in ".join(dict.fromkeys([first.origin, second.origin]))
    are_tables = first.in_table and second.in_table and first.origin != second.origin
    message = f"{name} is given twice, with different values, in {places}"
    hint = HOW_TO_LINK if are_tables else ""
    groups = max(second, first, key=distinct_share)
    if are_tables and (repeats := _repeated_groups(name, groups)):
        hint += f"\nHere {repeats.message}."
    return ModelError(message, hint=hint, code=Code.DUPLICATE)


def tables_among(variables: Variables) -> list[Columns]:
    """The columns of each table."""
    tables: dict[str, Columns] = {}
    for name, datum in variables:
        if datum.in_table:
            tables.setdefault(datum.origin, {}).setdefault(name, datum)
    return list(tables.values())


def distinct_share(column: Datum) -> float:
    """The share of its known values that repeat no earlier one."""
    known = column.values[~np.isnan(column.values)]
    return len(np.unique(known)) / len(known) if len(known) else 1.0


def _numbers_groups(groups: Datum, rows: Datum) -> bool:
    """Whether the first column is 1 to K in any order, and the second picks from such numbers."""
    picks = rows.values[~np.isnan(rows.values)]
    is_count = np.array_equal(np.sort(groups.values), np.arange(len(groups.values)) + 1)
    return is_count and bool(((picks >= 1) & (picks % 1 == 0)).all())


def _identifies_groups(groups: Datum, rows: Datum) -> bool:
    """Whether the first column is distinct numbers, such as postal codes, that the second has.

    If no row repeats one, sharing a few could be chance.
    """
    own, picks = ({*filter(None, row_keys(each))} for each in (groups, rows))
    if not (_tells_rows_apart(groups) and all(map(str.isdecimal, own | picks)) and own & picks):
        return False
    return distinct_share(rows) < 1 or own <= picks or picks <= own


def _tells_rows_apart(column: Datum) -> bool:
    return distinct_share(column) == 1 and not np.isnan(column.values).any()


def key_between(rows: Columns, groups: Columns) -> str:
    """The shared column that could say which row of `groups` each of the `rows` has, or ""."""
    merits = {}
    for name in (name for name in groups if name in rows):
        own, other = groups[name], rows[name]
        if own.problem or other.problem or own.values.ndim != 1:
            continue
        # With a row for each group in both, the key may be the same, and still not in its order.
        if agree(own, other) and not _tells_rows_apart(own):
            continue
        # Two tables with the same columns are versions of one, unless they are plainly two levels.
        if groups.keys() <= rows.keys() and not distinct_share(other) < distinct_share(own) == 1:
            continue
        if own.labels or other.labels:
            overlaps = not {*row_keys(own)}.isdisjoint(row_keys(other))
            merits[name] = (overlaps, distinct_share(own), 2)  # text is the likeliest key
        elif not own.epoch and _numbers_groups(own, other):
            merits[name] = (True, 1.0, 1)
        elif not own.epoch and _identifies_groups(own, other):
            merits[name] = (True, 1.0, 0)
    return max(merits, key=merits.__getitem__, default="")


def _repeated_groups(key: str, column: Datum) -> ModelError | None:
    keys = row_keys(column)
    repeated = [label for label, count in Counter(keys).items() if label and count > 1]
    if not repeated:
        return None
    where = ""
    if column.lines is not None:
        lines = [
            str(line) for line, each in zip(column.lines, keys, strict=True) if each == repeated[0]
        ]
        where = f" ({repeated[0]} is on lines {first_few(lines)})"
    message = f"{column.origin} has more than one row for the {key} {first_few(repeated)}{where}"
    hint = f"Two tables have the column {key}, so one of them must have one row for each."
    return ModelError(message, hint=hint, code=Code.DUPLICATE)


def keyed_columns(groups: Columns, key: str, keeps_order: bool = False) -> Columns:
    """The other columns of a table of groups, with their rows named by the key."""
    column = groups[key]
    if error := _repeated_groups(key, column):
        raise error
    # The groups 1 to K go by position in a model.
    is_sorted = not (column.labels or keeps_order) and _numbers_groups(column, column)
    order = np.argsort(column.values) if is_sorted else np.arange(column.extent(0))
    keys = row_keys(replace(column, values=column.values[order]))

    def keyed(datum: Datum) -> Datum:
        if datum.extent(0) != len(keys):
            return datum
        lines = None if datum.lines is None else datum.lines[order]
        ordered = replace(datum, values=np.atleast_1d(datum.values)[order], lines=lines)
        return replace(ordered.with_names(0, keys), key=key, counted=False)

    return {name: keyed(datum) for name, datum in groups.items() if name != key}


def _repeats_groups(column: Datum, by_group: Datum, keys: Labels) -> bool:
    """Whether each row that has a value and a group has its group's value."""
    if column.problem or by_group.problem or bool(column.epoch) != bool(by_group.epoch):
        return False
    groups = by_group.names_along(0)
    expected = dict(zip(groups, row_keys(by_group.since(column.epoch)), strict=False))
    pairs = set(zip(spelt_as(groups, keys), row_keys(column), strict=False))
    return all(expected.get(key, value) == value for key, value in pairs if key and value)


def link(rows: Columns, groups: Columns, key: str) -> None:
    """Make `groups` a table of groups, in place. A column that both have stays with the rows."""
    # Tables with the same rows stay in step, as a lag between them needs.
    keyed = keyed_columns(groups, key, keeps_order=agree(rows[key], groups[key]))
    groups.clear()
    if not rows[key].labels and _tells_rows_apart(rows[key]):
        # Either table could be that of the groups, and numbers do not name the values beside them.
        keys = row_keys(rows[key])
        for name, datum in rows.items():
            rows[name] = replace(datum.with_names(0, keys), counted=False)
    for name, datum in keyed.items():
        if name not in rows:
            groups[name] = datum
        elif _repeats_groups(rows[name], datum, row_keys(rows[key])):
            rows[name] = replace(rows[name], by_group=datum)
        else:  # such as a column of names in each, which matters only if the model uses it
            problem = rows[name].problem or given_twice(name, rows[name], datum)
            rows[name] = replace(rows[name], problem=problem)


def levels_of(earlier: Columns, later: Columns) -> tuple[Columns, Columns, str] | None:
    """The table of rows, the table of groups and the key, if the two tables have one.

    The groups are those with fewer repeats, and of equals the later table.
    """
    options = [
        (rows, groups, key)
        for rows, groups in ((earlier, later), (later, earlier))
        if (key := key_between(rows, groups))
        if distinct_share(groups[key]) >= distinct_share(rows[key])
    ]
    return max(options, key=lambda each: distinct_share(each[1][each[2]]), default=None)


def with_tables_linked(variables: Variables, deferring: bool) -> Variables:
    """The variables, with each table of groups matched to the column that it shares with another.

    A repeated group is refused at once or, if `deferring`, when the model uses that column.
    """
    tables = tables_among(variables)
    if len(tables) < 2:
        return variables
    before = [dict(table) for table in tables]
    for earlier, later in combinations(tables, 2):
        if levels := levels_of(earlier, later):
            rows, groups, key = levels
            try:
                link(rows, groups, key)
            except ModelError as error:
                if not deferring:
                    raise
                rows[key] = replace(rows[key], problem=error)
    outcomes = {
        id(datum): table.get(name)
        for old, table in zip(before, tables, strict=True)
        for name, datum in old.items()
    }
    linked = ((name, outcomes.get(id(datum), datum)) for name, datum in variables)
    return [(name, datum) for name, datum in linked if datum]


def with_newer(old: Columns, new: Columns) -> Columns:
    """Variables that take the place of older ones, unless their tables are at different levels."""
    earlier_tables = tables_among(list(old.items()))
    later_tables = tables_among(list(new.items()))
    result = old | new
    for earlier in earlier_tables:
        for later in later_tables:
            levels = levels_of(earlier, later)
            if levels and not _is_new_version(earlier, later, levels[2]):
                link(*levels)
                result |= earlier | later
    return result


def _is_new_version(earlier: Columns, later: Columns, key: str) -> bool:
    """Whether two tables that share a key have the same columns, or measurements at one level."""
    if earlier.keys() <= later.keys() or later.keys() <= earlier.keys():
        return True
    is_same_level = (distinct_share(earlier[key]) < 1) == (distinct_share(later[key]) < 1)
    shared = (name for name in later if name in earlier and name != key)
    return is_same_level and any(not later[name].labels for name in shared)


def as_tables_of_groups(old: Columns, new: Columns) -> Columns:
    """Replacements for a model's data, of which a table that has only groups' values is keyed."""
    result = dict(new)
    for table in tables_among(list(new.items())):
        keys = {old[name].key for name in table if name in old}
        for key in keys & table.keys():
            if all(old[name].key == key for name in table if name in old and name != key):
                del result[key]
                result |= keyed_columns(table, key)
    return result
