"""What every result that is a table can become: a data frame, CSV, Markdown or LaTeX."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from math import isfinite, isnan
from typing import Any

import numpy as np

from bmodel.api.results.coordinates import Columns
from bmodel.api.results.levels import heading_of
from bmodel.api.results.markup import latex_table, markdown_table
from bmodel.dsl.predictive.observations import check_names
from bmodel.extras import extra
from bmodel.files.text import AnyPath
from bmodel.files.writing.output import write_text
from bmodel.files.writing.records import check_suffix, csv_text

TABLE_FORMATS = {".csv": "csv", ".md": "markdown", ".tex": "latex"}


def table_format(path: AnyPath) -> str:
    """The format that a file's name asks for."""
    return TABLE_FORMATS[check_suffix(path, *TABLE_FORMATS) or ".csv"]


def frame_of(columns: Columns, index: Any = None) -> Any:
    """A pandas frame, in which indices stay whole numbers even where some rows have none."""
    pandas = extra("pandas", "arviz")

    def typed(values: Any) -> Any:
        is_gappy = isinstance(values, list) and set(map(type, values)) == {int, type(None)}
        return pandas.array(values, dtype="Int64") if is_gappy else values

    return pandas.DataFrame({heading: typed(each) for heading, each in columns.items()}, index)


def plain_values(values: Any) -> list[Any]:
    """A column as Python's own numbers and texts, with None for a missing date."""
    if isinstance(values, np.ndarray) and values.dtype.kind == "M":
        return [None if text == "NaT" else text for text in values.astype(str).tolist()]
    return values.tolist() if isinstance(values, np.ndarray) else list(values)


def cell_text(value: Any, specification: str = ".4g") -> str:
    if value is None or (isinstance(value, float) and isnan(value)):
        return "-"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float) and isfinite(value):
        return format(value + 0.0, specification)  # the sum turns -0 into 0
    return "".join(c if c.isprintable() else " " for c in str(value))


class Tabular(ABC):
    """A result that has a tidy form: a row for each estimate, and a column for each label."""

    @abstractmethod
    def tidy_columns(self) -> Columns:
        """The values, unrounded."""

    def all_cells(self) -> list[list[str]]:
        """The texts of every row as a reader sees them, with the headings first."""
        columns = self.tidy_columns()
        texts = (map(cell_text, plain_values(values)) for values in columns.values())
        return [list(columns), *map(list, zip(*texts, strict=True))]

    def to_dataframe(self) -> Any:
        """A pandas frame."""
        return frame_of(self.tidy_columns())

    def to_csv(self) -> str:
        columns = self.tidy_columns()
        return csv_text(list(columns), zip(*map(plain_values, columns.values()), strict=True))

    def to_markdown(self, columns: Sequence[str] | None = None) -> str:
        """The table as it is shown, or its rows' names and only these `columns`."""
        return markdown_table(self._cells_of(columns))

    def to_latex(self, columns: Sequence[str] | None = None) -> str:
        """The table as it is shown, or its rows' names and only these `columns`."""
        return latex_table(self._cells_of(columns))

    def to_text(self, format: str) -> str:
        """The table in one of `TABLE_FORMATS`, with a final line end."""
        if format == "csv":
            return self.to_csv()
        return (self.to_markdown() if format == "markdown" else self.to_latex()) + "\n"

    def save_table(self, path: AnyPath) -> None:
        """Write the table to a .csv, .md or .tex file."""
        write_text(path, self.to_text(table_format(path)))

    def save(self, path: AnyPath) -> None:
        """Write the table to a .csv, .md or .tex file."""
        self.save_table(path)

    def _cells_of(self, columns: Sequence[str] | None) -> list[list[str]]:
        cells = self.all_cells()
        if columns is None:
            return cells
        headings = cells[0]
        wanted = [columns] if isinstance(columns, str) else columns
        wanted = [each if each in headings else heading_of(each) for each in wanted]
        check_names(wanted, filter(None, headings), "a column of this table")
        places = [headings.index(each) for each in ["", *wanted] if each in headings]
        return [[row[place] for place in places] for row in cells]
