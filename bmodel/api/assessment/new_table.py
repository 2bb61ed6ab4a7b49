"""The new rows' own columns, which stand beside predictions and say how to average them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bmodel.api.inference.model_record import ModelRecord
from bmodel.api.results.coordinates import Columns, unused_heading
from bmodel.dsl.binding.data import Datum, merge_labels
from bmodel.dsl.binding.labelling.alignment import in_name_order
from bmodel.dsl.binding.labelling.axes import propagate
from bmodel.dsl.binding.new_data.recoding import Recoding
from bmodel.dsl.binding.new_data.updating import append_rows
from bmodel.dsl.binding.relations import names_used
from bmodel.dsl.predictive.grouping import column_by_row, shown_values
from bmodel.files.values.columns import variable_name

Variables = dict[str, Datum]


@dataclass(frozen=True)
class NewTable:
    """New data as they were given, with the model that they are for."""

    model: ModelRecord
    source: object
    given: Variables

    def rows_of(self, variable: str, count: int) -> Variables | None:
        """The data, with those beside a variable's `count` new rows in the order of those.

        It is None for a variable that goes by label, whose order is not that of any table.
        """
        bound = self.model.bound
        if (variable, 0) in bound.scope.labels:
            return None
        recoding = Recoding(self.model.program, self.model.data.variables, bound.scope.library)
        linked = propagate({(variable, 0): True}, recoding.links)
        used = names_used(self.model.program)
        levelled = recoding.at_model_levels(self.given)
        tables = {each.origin for name, each in self.given.items() if (name, 0) in linked}
        is_by_row = any(each.origin in tables and not each.key for each in self.given.values())

        def is_beside(name: str, datum: Datum) -> bool:
            if (name, 0) in linked:
                return True
            if datum.in_table and not datum.key:
                return datum.origin in tables or not (is_by_row or used & self.given.keys())
            return name not in used and not datum.key

        # The model's own columns lead, as they did when the rows were added to its data.
        names = sorted(self.given, key=lambda name: (name, 0) not in linked)
        rows = {name: (levelled if (name, 0) in linked else self.given)[name] for name in names}
        rows = {name: x for name, x in rows.items() if x.extent(0) == count and is_beside(name, x)}
        ordered = in_name_order(rows, [[(name, 0) for name in rows]])
        return {name: ordered[name] for name in self.given if name in ordered}

    def column(self, name: str, rows: Variables) -> Datum:
        """A column for each of the `rows`: their own, or that of their groups in any table."""
        name = variable_name(str(name))
        old = {name: each for name, each in self.model.data.variables.items() if each.key}
        data = old | self.given | rows
        for each in old.keys() & self.given.keys() - rows.keys():
            data[each] = _with_old_groups(each, old[each], self.given[each])
        return column_by_row(name, data)

    def frame_of(self, rows: Variables) -> Any:
        """The pandas frame that holds the rows, if they came in one."""
        sources = self.source if isinstance(self.source, list | tuple) else [self.source]
        for frame in sources:
            if hasattr(frame, "columns") and hasattr(frame, "take"):
                names = [variable_name(str(heading)) for heading in frame.columns]
                if names and all(name in rows and not self.given[name].key for name in names):
                    return frame
        return None


def _with_old_groups(name: str, old: Datum, new: Datum) -> Datum:
    """A column of a new table of groups, after that of the groups that were fitted."""
    if new.key != old.key or new.problem or old.problem or bool(new.labels) != bool(old.labels):
        return new
    labels = merge_labels([old.labels, new.labels])
    return replace(append_rows(name, old.coded_by(labels), new.coded_by(labels)), key=old.key)


def _headings(name: str, datum: Datum) -> Iterator[str]:
    """One for each column of an array, in C order."""
    for at in np.ndindex(datum.values.shape[1:]):
        texts = (
            names[place] if (names := datum.names_along(axis)) else str(place + 1)
            for axis, place in enumerate(at, 1)
        )
        yield f"{name}[,{','.join(texts)}]" if at else name


def columns_shown(rows: Variables) -> Columns:
    """The values as they were given, with a matrix as its columns."""
    columns: Columns = {}
    for name, datum in rows.items():
        if datum.problem and len(datum.cells) != datum.values.size:
            continue
        values = shown_values(datum).reshape(datum.extent(0), -1)
        for heading, column in zip(_headings(name, datum), values.T, strict=True):
            columns[unused_heading(heading, columns)] = column
    return columns
