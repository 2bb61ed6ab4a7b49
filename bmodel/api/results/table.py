"""The result of an analysis, as rows of named figures with notes in plain words."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import takewhile
from textwrap import fill
from typing import Any, ClassVar

import numpy as np

from bmodel.api.results.coordinates import Columns, Record, before, columns_of
from bmodel.api.results.formatting import aligned, html_paragraphs, html_table
from bmodel.api.results.tabular import Tabular, cell_text, frame_of

__all__ = ["Record", "Table", "records_of"]

MOST_SHOWN = 1000  # rows
LINE_WIDTH = 100  # of the remarks under the table


@dataclass(repr=False, eq=False, kw_only=True)
class Table(Tabular, Mapping[str, Record]):
    """Maps each row's name to its figures."""

    rows: dict[str, Record]
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)  # reasons not to trust the figures
    labels: dict[str, str] = field(default_factory=dict)  # as shown, where an index stands for text
    coordinates: dict[str, Record] = field(default_factory=dict)  # each row's variable and labels
    interrupted: bool = False  # whether Ctrl-C left some of the work undone
    gave_up: bool = False  # whether a fit stopped before it had converged

    key: ClassVar[str] = "name"  # the column of the rows' names, or "" if they are not shown
    formats: ClassVar[dict[str, str]] = {}  # of the columns that should not have four digits

    def __getitem__(self, name: str) -> Record:
        return self.rows[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.rows)

    def __len__(self) -> int:
        return len(self.rows)

    def records(self) -> list[Record]:
        """The rows, all with the same keys."""
        blank = dict.fromkeys(column for row in self.rows.values() for column in row)
        if not self.key:
            return [blank | row for row in self.rows.values()]
        return [
            {self.key: self.labels.get(name, name)} | blank | row for name, row in self.rows.items()
        ]

    def labelled(self, by_name: Mapping[str, Any]) -> dict[str, Any]:
        """The same values, by the rows' names as they are shown."""
        return {self.labels.get(name, name): each for name, each in by_name.items()}

    def cell_text(self, column: str, value: Any) -> str:
        return cell_text(value, self.formats.get(column, ".4g"))

    def cells(self, most: int | None = MOST_SHOWN) -> list[list[str]]:
        """The table's texts, row by row, with the headings first."""
        records = self.records()[:most]
        headings = [column if column != self.key else "" for column in records[0]]
        return [headings, *([self.cell_text(*pair) for pair in row.items()] for row in records)]

    def all_cells(self) -> list[list[str]]:
        return self.cells(most=None)

    def tidy_columns(self) -> Columns:
        figures = columns_of(self.records())
        labels = columns_of([self.coordinates.get(name, {}) for name in self.rows])
        if len(labels) <= 1:  # no row is an element of an array
            return figures
        names = dict(takewhile(lambda column: isinstance(column[1][0], str), figures.items()))
        return names | before(labels, figures)

    def remarks(self) -> list[str]:
        """The paragraphs under the table."""
        remarks = [*self.notes, *(f"Warning: {text}" for text in self.warnings)]
        if len(self) > MOST_SHOWN:
            remarks.insert(0, f"Only {MOST_SHOWN:,} of {len(self):,} rows are shown.")
        return remarks

    def __repr__(self) -> str:
        table = aligned(self.cells())
        remarks = [fill(text, LINE_WIDTH, break_on_hyphens=False) for text in self.remarks()]
        return "\n".join([table, "", *remarks]) if remarks else table

    def _repr_html_(self) -> str:
        return html_table(self.cells()) + html_paragraphs(self.remarks())

    def to_json(self) -> dict[str, Any]:
        return {"rows": self.records(), "notes": self.notes, "warnings": self.warnings}

    def to_dataframe(self) -> Any:
        """A pandas frame, indexed by the rows' names."""
        frame = frame_of(self.tidy_columns())
        return frame.set_index(self.key) if self.key else frame


def records_of(columns: Mapping[str, Any]) -> list[Record]:
    """A table's rows, from an array of numbers for each column."""
    rows = np.array(list(columns.values())).T.tolist()
    return [dict(zip(columns, row, strict=True)) for row in rows]
