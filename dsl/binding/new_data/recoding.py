"""New data for a model that has data already, in the codes and the orders of the old."""

from collections.abc import Container, Iterator, Sequence, Set
from dataclasses import replace
from itertools import zip_longest

import numpy as np

from bmodel.dsl.binding.build import BoundModel
from bmodel.dsl.binding.data import (
    Datum,
    Labels,
    first_few,
    merge_labels,
    sorted_labels,
    text_column,
)
from bmodel.dsl.binding.labelling.alignment import (
    HOW_TO_NAME,
    Data,
    are_numbers,
    arrange_by_keys,
    check_in_step,
    data_along,
    distinct_names,
    group_axes,
    in_name_order,
    in_number_order,
    is_constant,
    keys_along,
    not_one_each,
    number_columns,
    numbered_axes,
    numbers_beside,
)
from bmodel.dsl.binding.labelling.axes import axis_links, propagate, range_ends
from bmodel.dsl.binding.labelling.keys import check_covered, key_of, spelt_as
from bmodel.dsl.binding.labelling.labels import axis_labels, code_groups, text_indices
from bmodel.dsl.binding.labelling.levels import at_their_levels
from bmodel.dsl.binding.relations import relations_of
from bmodel.dsl.binding.vocabulary.library import Library
from bmodel.grammar import tree
from bmodel.grammar.errors import Code, ModelError
from bmodel.grammar.wording import did_you_mean, number_text

TRUTH_LABELS = {"true": 1.0, "t": 1.0, "false": 0.0}  # a lone F is read as text


def _as_text(name: str, old: Datum, new: Datum) -> Datum:
    """New values of a column of text. Numbers are levels if any level is one, and else codes."""
    if new.labels:
        return replace(new, labels=spelt_as(old.labels, new.labels))
    numbers = np.unique(new.values[~np.isnan(new.values)])
    levels = {TRUTH_LABELS.get(label.lower(), key_of(label)): label for label in old.labels}
    if all(isinstance(key, str) for key in levels):
        if len(strays := np.setdiff1d(numbers, np.arange(len(old.labels)) + 1)):
            message = f"{name} has been text, but is {number_text(strays[0])} in {new.origin}"
            raise ModelError(
                message, hint=f"Its labels are {first_few(old.labels)}.", code=Code.LABEL
            )
        return replace(new, labels=old.labels)
    codes = np.where(np.isnan(new.values), np.nan, np.searchsorted(numbers, new.values) + 1)
    labels = tuple(levels.get(number, number_text(number)) for number in numbers.tolist())
    return replace(new, values=codes, labels=labels)


def _in_column_order(name: str, old: Datum, new: Datum) -> Datum:
    """New rows of an array, with their named columns in the order of the old ones."""
    is_one_row = new.values.ndim == old.values.ndim - 1
    for axis in range(1, old.values.ndim):
        new_axis = axis - 1 if is_one_row else axis
        order = old.names_along(axis)
        keys = spelt_as(order, new.names_along(new_axis))
        if order and keys and keys != order:
            check_covered(name, new, keys, order)
            new = arrange_by_keys(name, new, new_axis, keys, order)
    return new


def values_in_model_order(bound: BoundModel, name: str, datum: Datum) -> Datum:
    """Values for a model's variable, such as initial ones, in its codes and its order."""
    scope = bound.scope
    if datum.labels and (old := scope.data.get(name)) and old.labels:
        datum = _as_text(name, old, datum)
        _check_known(name, datum, old.labels)
        datum = datum.coded_by(old.labels)
    if not any(datum.names):
        return datum
    named = propagate(
        distinct_names(scope.data), axis_links(bound.relations, scope.data, scope.library)
    )
    indexed_by_text = axis_labels(bound.relations, scope.data, scope.library)
    for axis in range(len(datum.names)):
        labels = scope.labels.get((name, axis)) or named.get((name, axis), ())
        keys = spelt_as(labels, datum.names_along(axis))
        if keys and ((name, axis) in indexed_by_text or set(keys) == set(labels)):
            _check_known(name, replace(datum, labels=keys), labels)
            datum = arrange_by_keys(name, datum, axis, keys, labels)
    return datum


def _check_known(name: str, new: Datum, labels: Labels, reason: str = "") -> None:
    """Refuse new text that has a label other than these."""
    known = set(labels)
    if unknown := [label for label in new.labels if label not in known]:
        message = f"{name} in {new.origin} has the unknown label {unknown[0]}."
        hint = f"The labels are {first_few(labels)}. {reason}"
        raise ModelError(
            message + did_you_mean(unknown[0], labels), hint=hint.strip(), code=Code.LABEL
        )


def _occurring(datum: Datum) -> Labels:
    """Its labels, without the levels of a factor that no element has."""
    codes = np.unique(datum.values[~np.isnan(datum.values)]).astype(int)
    return tuple(datum.labels[code - 1] for code in codes)


def _without_spare_levels(datum: Datum) -> Datum:
    """The same text, coded by only the labels that occur."""
    labels = _occurring(datum)
    codes = np.searchsorted(np.unique(datum.values), datum.values) + 1.0
    return replace(datum, values=np.where(np.isnan(datum.values), np.nan, codes), labels=labels)


def _with_labels_of(labels: Labels, columns: Data) -> Labels:
    """The labels, and then the further ones of these columns."""
    return tuple(
        dict.fromkeys([*labels, *merge_labels([each.labels for each in columns.values()])])
    )


class Recoding:
    """A model's `data`, which are aligned, as they change to take in new labels."""

    def __init__(self, program: tree.Program, data: Data, library: Library) -> None:
        self.relations = relations_of(program)
        self.data = dict(data)
        self.library = library
        self.links = axis_links(self.relations, data, library)

    def _groups(self, new: Data) -> Iterator[tuple[frozenset[str], dict[str, Datum]]]:
        """Each set of columns that share their codes, with their new values, if there are any."""
        for group in code_groups(self.relations, self.data):
            given = {
                name: _without_spare_levels(_as_text(name, self.data[name], new[name]))
                for name in sorted(group & new.keys())
            }
            if given:
                self._check_effects(group, given)
                yield frozenset(group), given

    def _check_effects(self, group: Set[str], given: Data) -> None:
        """Refuse a new label where the model only tests for some: it would count as any other."""
        if any(group & {*names} for names in text_indices(self.relations, self.data).values()):
            return
        tested = {
            text_column(node.args[0], nested.counters, self.data)
            for nested in self.relations
            for node in tree.walk(*nested.expressions())
            if isinstance(node, tree.Call) and any(isinstance(x, tree.Label) for x in node.args)
        }
        if tested.isdisjoint(group):
            return
        for name, datum in given.items():
            reason = "The model gives no other an effect of its own."
            _check_known(name, datum, self.data[name].labels, reason)

    def _lying_along(self, group: Set[str], data: Data) -> list[tuple[str, int]]:
        """The axes of these data that the group's codes index."""
        return [(name, axis) for name, axis, _ in data_along(self._tables(group), data)]

    def _tables(self, group: Set[str]) -> dict[tuple[str, int], Labels]:
        """The axes that the group's codes index, with their labels."""
        labels = self.data[min(group)].labels
        indexed = text_indices(self.relations, self.data)
        own = {axis: labels for axis, names in indexed.items() if names[0] in group}
        linked = propagate(own, self.links)
        every = axis_labels(self.relations, self.data, self.library)
        return {axis: labels for axis in linked if every.get(axis) == labels}

    def _sizes(self, group: Set[str]) -> set[str]:
        """The single numbers in the data, such as J, at which loops over the group's labels end."""
        tables = self._tables(group)
        return {
            end.name
            for axis, end in range_ends(self.relations)
            if axis in tables and isinstance(end, tree.Name) and end.name in self.data
            if self.data[end.name].values.size == 1
        }

    def at_model_levels(self, new: Data) -> dict[str, Datum]:
        """New tables of groups, with each column by group or by row, as the model uses it."""
        axes = group_axes(self.relations, self.data, self.library, self.links)
        return at_their_levels(self.relations, new, self.links, axes)

    def take_rows(self, new: Data, used: Container[str]) -> dict[str, Datum]:
        """Take in the labels of new rows, which get the next codes, and the values for new groups.

        Return the rest of what the model uses, in the old codes and the old order of columns.
        """
        new = self.at_model_levels(new)
        rest = {name: datum for name, datum in new.items() if name in used}
        given_by_group = dict(self._groups(new))
        for group in map(frozenset, code_groups(self.relations, self.data)):
            given = given_by_group.get(group, {})
            before = self.data[min(group)].labels
            labels = _with_labels_of(before, given)
            for name, axis in self._lying_along(group, rest):
                if name in self.data and (keys := self._keys_of(name, axis, new, given, before)):
                    labels = tuple(dict.fromkeys([*labels, *filter(None, keys)]))
                    added = self._in_codes(name, rest.pop(name))
                    self.data[name] = _with_groups(name, self.data[name], added, axis, keys, labels)
            self._extend(group, labels, given)
        for name in rest.keys() & self.data.keys():
            rest[name] = _in_column_order(name, self.data[name], self._in_codes(name, rest[name]))
        for name, axis, start in data_along(
            numbered_axes(self.relations, self.data, self.links), rest
        ):
            if name not in self.data:
                continue
            columns = number_columns(self.relations, self.data, self.links, (name, axis))
            if axis == 0 and (keys := numbers_beside(name, new, columns)):
                old = self.data[name]
                count = len({*map(str, range(start, start + old.extent(0))), *keys} - {""})
                numbers = tuple(map(str, range(start, start + count)))
                check_covered(name, new[name], keys, numbers[old.extent(0) :])
                self.data[name] = _with_groups(name, old, rest.pop(name), 0, keys, numbers)
            else:
                first = start + self.data[name].extent(axis)
                rest[name] = in_number_order(name, rest, axis, first)
        return in_name_order(rest, self.links)

    def take_fills(self, new: Data, used: Container[str]) -> dict[str, Datum]:
        """Take in the labels of whole arrays, and return those in the old codes and orders."""
        for group, given in self._groups(new):
            self._extend(group, _with_labels_of(self.data[min(group)].labels, given), given)
        result = {name: datum for name, datum in new.items() if name in used}
        for name in result.keys() & self.data.keys():
            datum = _in_column_order(name, self.data[name], self._in_codes(name, new[name]))
            order = self.data[name].names_along(0)
            keys = keys_along(name, 0, new, order) if order else ()
            if keys and set(keys) <= set(order) and len(set(order)) == len(order):
                datum = arrange_by_keys(name, datum, 0, keys, order)
            elif keys := datum.names_along(0):
                check_in_step(f"the new {name}", keys, f"the old {name}", self.data[name], 0)
            result[name] = datum
        return result

    def _in_codes(self, name: str, new: Datum) -> Datum:
        """New values of a variable, in its old codes. Any new label is added to those."""
        old = self.data[name]
        if not old.labels:
            is_another_kind = new.labels or (new.epoch and not old.epoch)
            if is_another_kind and not np.isnan(old.values).all():
                before = "dates" if old.epoch else "numbers"
                now = "text" if new.labels else "dates"
                message = f"{name} has been {before}, but is {now} in {new.origin}"
                raise ModelError(message, code=Code.LABEL)
            return new
        new = _without_spare_levels(_as_text(name, old, new))
        labels = tuple(dict.fromkeys([*old.labels, *new.labels]))
        self.data[name] = old.coded_by(labels)
        return new.coded_by(labels)

    def _keys_of(self, name: str, axis: int, new: Data, columns: Data, before: Labels) -> Labels:
        """The label of each new value along a labelled axis, given the new rows' `columns`."""
        datum = new[name]
        labels = _with_labels_of(before, columns)
        added = labels[len(before) :]
        keys = keys_along(name, axis, new, labels)
        if not (set(keys).isdisjoint(labels) and are_numbers(keys)):  # not row numbers
            return keys
        if not columns:
            return ()
        if np.array_equal(datum.values, self.data[name].values, equal_nan=True):
            return before[: datum.extent(axis)]
        count = datum.extent(axis)
        rows = [each.texts() for each in columns.values()]
        if len(rows) == 1 and len(rows[0]) == count:
            return rows[0]
        if count not in (len(added), len(labels)):
            raise not_one_each(name, datum, axis, added or labels)
        met = dict.fromkeys(label for row in zip_longest(*rows) for label in row if label in added)
        if tuple(met) != added:
            message = f"{name} in {datum.origin} does not say which value is for {added[0]}"
            raise ModelError(message, hint=HOW_TO_NAME, code=Code.LABEL)
        return labels[len(labels) - count :]

    def _extend(self, group: Set[str], labels: Labels, given: Data) -> None:
        """Give the group these labels. Sizes that counted its labels follow, as do outcomes."""
        before = self.data[min(group)].labels
        highest = max(np.nanmax(self.data[name].values, initial=0) for name in group)
        codes = [np.nanmax(each.coded_by(labels).values, initial=0) for each in given.values()]
        reach = max(codes, default=0)
        for name in self._sizes(group):
            size = self.data[name].values.item()
            if size in (highest, len(before)) and size < reach:
                self.data[name] = replace(self.data[name], values=np.array(float(reach)))
        drawn = {nested.target.name for nested in self.relations if nested.is_stochastic}
        for name, axis in self._lying_along(group, self.data):
            datum = self.data[name]
            if name in drawn and highest <= datum.extent(axis) < reach:
                keys = labels[: datum.extent(axis)]
                self.data[name] = arrange_by_keys(name, datum, axis, keys, labels[: int(reach)])
            elif name not in drawn and highest <= datum.extent(axis):
                added = [label for label in _with_labels_of((), given) if label not in before]
                _check_filled(name, datum, axis, added)
        for name in group:
            self.data[name] = self.data[name].coded_by(labels)

    def replacements(self, new: Data) -> dict[str, Datum]:
        """Data that take the place of old ones, with the old codes and orders where those serve."""
        new = self.at_model_levels(new)
        result = dict(new)
        for group, given in self._groups(new):
            old = self.data[min(group)].labels
            labels = merge_labels([datum.labels for datum in given.values()])
            if not group <= new.keys():
                labels = _with_labels_of(old, given)
            elif self._keeps_codes(group, new, labels):
                labels = old
            else:
                labels = merge_labels([new[name].labels or given[name].labels for name in given])
                labels = spelt_as(old, labels)
            result |= {name: datum.coded_by(labels) for name, datum in given.items()}
        unnamed = {datum.extent(0) for datum in new.values() if not datum.names_along(0)}
        for (name, axis), order in distinct_names(self.data).items():
            keys = new[name].names_along(axis) if name in new else ()
            # Rows stay in step with any that come beside them without names.
            if sorted(keys) == sorted(order) and (axis > 0 or len(keys) not in unnamed):
                result[name] = arrange_by_keys(name, result[name], axis, keys, order)
        return result

    def _keeps_codes(self, group: Set[str], new: Data, labels: Labels) -> bool:
        """Whether the old codes serve: the new data bring no label, order or count of their own."""
        old = self.data[min(group)].labels
        if not set(labels) <= set(old):
            return False
        if len(labels) == len(old) and list(labels) != sorted_labels(labels):
            return False
        counts = [new[name].values.max() for name in self._sizes(group) & new.keys()]
        counts += [
            new[name].extent(axis)
            for name, axis in self._lying_along(group, new)
            if not is_constant(new[name])
        ]
        return len(labels) not in counts


def _check_filled(name: str, datum: Datum, axis: int, added: Sequence[str]) -> None:
    """Refuse data that go by label, and have no value for one of the added labels."""
    if keys := datum.names_along(axis):
        gaps = np.isnan(np.moveaxis(np.atleast_1d(datum.values), axis, 0).reshape(len(keys), -1))
        filled = tuple(key for key, row in zip(keys, gaps, strict=True) if not row.all())
        check_covered(name, datum, filled, added)


def _with_groups(
    name: str, old: Datum, new: Datum, axis: int, keys: Labels, labels: Labels
) -> Datum:
    """An array along a labelled axis, with values for further labels. Old ones may be restated."""
    if axis == 0:
        new = _in_column_order(name, old, new)
    new = arrange_by_keys(name, new, axis, keys, labels)
    old = arrange_by_keys(name, old, axis, labels[: old.extent(axis)], labels)
    if new.values.shape != old.values.shape:
        raise ModelError(
            f"{name} in {new.origin} differs in shape from the old {name}", code=Code.SHAPE
        )
    clash = np.abs(new.values - old.values) > 0
    if clash.any():
        label = labels[np.argwhere(clash)[0, axis]]
        message = f"{name} has a value for {label} already, and {new.origin} gives another"
        raise ModelError(
            message, hint="To change it, fit again, or update with replace=.", code=Code.DUPLICATE
        )
    return replace(old, values=np.where(np.isnan(old.values), new.values, old.values), lines=None)
