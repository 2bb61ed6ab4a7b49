"""Predictions, beside the new rows or the groups that they are for."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from bmodel.api.results.coordinates import VARIABLE, Columns, before, columns_of, coordinates_of
from bmodel.api.results.draws import MOST_SHOWN, Draws, long_frame
from bmodel.api.results.formatting import aligned, html_paragraphs, html_table
from bmodel.api.results.levels import heading_of
from bmodel.api.results.summary import estimate_columns, estimate_texts, summary_quantiles
from bmodel.api.results.tabular import cell_text, frame_of, plain_values
from bmodel.dsl.ir.rows import Ints, concat_indices
from bmodel.files.values.columns import variable_name

MOST_GROUPS_SHOWN = 1000
OWN_FORMAT = ".10g"  # the new rows' own numbers are not estimates, and keep their digits


@dataclass(frozen=True, repr=False, eq=False)
class Prediction(Draws):
    """Maps each variable to its draws, as (draws, rows, ...). Its tables say what each row is."""

    # For each variable that goes row by row with the new data or the groups, their own columns.
    beside: dict[str, Columns] = field(default_factory=dict)
    frame: Any = None  # the pandas frame that the new rows came in, if they did
    pooled: bool = False  # whether each row is an average over a group

    @cached_property
    def _row_of(self) -> Ints:
        """For each scalar, its place along its variable's first axis."""
        rows = np.zeros(len(self.names), dtype=np.int64)
        for places in map(np.atleast_1d, self.places.values()):
            rows[places[places >= 0]] = np.nonzero(places >= 0)[0]
        return rows

    def _scalars(self, most: int | None = None) -> dict[str, Ints]:
        return {name: places[places >= 0][:most] for name, places in self.places.items()}

    def _labels_of(self, variable: str, scalars: Ints) -> Columns:
        """The columns that say what these scalars of one variable are."""
        labels = columns_of([coordinates_of(self.names[each], self.axes) for each in scalars])
        if variable not in self.beside:
            return labels
        if self.places[variable].ndim:  # the own columns stand for the first axis
            del labels[self.axes[variable][0].name]
        if len(self.places) == 1 and self.beside[variable]:
            del labels[VARIABLE]
        rows = self._row_of[scalars]
        return before({name: each[rows] for name, each in self.beside[variable].items()}, labels)

    def label_columns(self, most: int | None = None) -> Columns:
        scalars = self._scalars(most)
        parts = {name: self._labels_of(name, own) for name, own in scalars.items()}
        if len(parts) == 1:
            return parts.popitem()[1]
        return {
            heading: [
                value
                for name, part in parts.items()
                for value in plain_values(part.get(heading, [None] * len(scalars[name])))
            ]
            for heading in dict.fromkeys(heading for part in parts.values() for heading in part)
        }

    @cached_property
    def _estimates(self) -> Columns:
        return estimate_columns(self.columns, summary_quantiles(self.level))

    def tidy_columns(self) -> Columns:
        return before(self.label_columns(), self._estimates)

    def to_dataframe(self, *, long: bool = False) -> Any:
        """A pandas frame of the rows' own columns and figures or, if `long`, of each draw."""
        labels = self.label_columns()
        index = None
        if self.frame is not None and self.beside.keys() == self.places.keys():
            rows = self.frame.take(self._row_of)
            own = {variable_name(str(heading)) for heading in rows.columns}
            others = {name: each for name, each in labels.items() if name not in own}
            labels = before({name: each.array for name, each in rows.items()}, others)
            index = rows.index
        if long:
            return long_frame(labels, self.columns)
        return frame_of(before(labels, self._estimates), index)

    def cells(self, most: int | None = None) -> list[list[str]]:
        """The texts of up to `most` scalars of each variable, with the headings first."""
        scalars = concat_indices(self._scalars(most).values())
        estimates = self._estimates
        if len(scalars) < len(self.names):
            estimates = estimate_columns(self.columns[scalars], summary_quantiles(self.level))
        labels = self.label_columns(most)
        if not (self.pooled and labels):
            names = [self.labels.get(self.names[each], self.names[each]) for each in scalars]
            own = {name for columns in self.beside.values() for name in columns}
            labels = {"": names} | {name: each for name, each in labels.items() if name in own}
        texts = ([cell_text(x, OWN_FORMAT) for x in plain_values(each)] for each in labels.values())
        figures = np.column_stack(list(estimates.values())).tolist()
        rows = (
            [*own_texts, *estimate_texts(dict(zip(estimates, row, strict=True)))]
            for *own_texts, row in zip(*texts, figures, strict=True)
        )
        return [[*labels, *map(heading_of, estimates)], *rows]

    def all_cells(self) -> list[list[str]]:
        return self.cells()

    @property
    def most_shown(self) -> int:
        return MOST_GROUPS_SHOWN if self.pooled else MOST_SHOWN

    def __repr__(self) -> str:
        return "\n".join([aligned(self.cells(self.most_shown)), "", *self.remarks()]).rstrip()

    def _repr_html_(self) -> str:
        return html_table(self.cells(self.most_shown)) + html_paragraphs(self.remarks())

    def to_json(self) -> dict[str, Any]:
        columns = self.tidy_columns()
        rows = zip(*map(plain_values, columns.values()), strict=True)
        return super().to_json() | {"rows": [dict(zip(columns, row, strict=True)) for row in rows]}
