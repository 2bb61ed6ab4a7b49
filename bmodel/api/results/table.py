"""A result as rows of named figures, with notes in plain words."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from html import escape
from math import isfinite
from textwrap import fill
from typing import Any, ClassVar

from bmodel.api.results.summary import aligned, html_table
from bmodel.files.records import write_records
from bmodel.files.text import AnyPath

Record = dict[str, Any]
MOST_SHOWN = 1000


@dataclass(repr=False, eq=False, kw_only=True)
class Table(Mapping[str, Record]):
    """`interrupted` says that Ctrl-C left some of the work undone.

    `warnings` are reasons not to trust the figures, such as a fit that `gave_up` before converging.
    `labels` has the rows' names as shown, where an index stands for text.
    """

    rows: dict[str, Record]
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    labels: dict[str, str] = field(default_factory=dict)
    interrupted: bool = False
    gave_up: bool = False

    key: ClassVar[str] = "name"
    formats: ClassVar[dict[str, str]] = {}

    def __getitem__(self, name: str) -> Record:
        return self.rows[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.rows)

    def __len__(self) -> int:
        return len(self.rows)

    def records(self) -> list[Record]:
        """The rows, all with the same keys."""
        columns = dict.fromkeys(key for row in self.rows.values() for key in row)
        lead = [self.key] * bool(self.key)
        return [
            dict.fromkeys(lead, self.labels.get(name, name)) | columns | row
            for name, row in self.rows.items()
        ]

    def labelled(self, by_name: Mapping[str, Any]) -> dict[str, Any]:
        return {self.labels.get(name, name): each for name, each in by_name.items()}

    def shown(self, column: str, value: Any) -> str:
        if value is None or value != value:
            return "-"
        if isinstance(value, bool):
            return "yes" if value else "no"
        if isinstance(value, float) and isfinite(value):
            return format(value + 0.0, self.formats.get(column, ".4g"))
        return "".join(c if c.isprintable() else " " for c in str(value))

    def cells(self) -> list[list[str]]:
        records = self.records()[:MOST_SHOWN]
        headings = [column if column != self.key else "" for column in records[0]]
        return [headings, *([self.shown(*pair) for pair in row.items()] for row in records)]

    def remarks(self) -> list[str]:
        cut = [f"Only {MOST_SHOWN:,} of {len(self):,} rows are shown."] * (len(self) > MOST_SHOWN)
        return [*cut, *self.notes, *(f"Warning: {text}" for text in self.warnings)]

    def __repr__(self) -> str:
        remarks = [fill(text, 100, break_on_hyphens=False) for text in self.remarks()]
        return "\n".join([aligned(self.cells()), *[""] * bool(remarks), *remarks])

    def _repr_html_(self) -> str:
        return html_table(self.cells()) + "".join(f"<p>{escape(t)}</p>" for t in self.remarks())

    def to_json(self) -> dict[str, Any]:
        return {"rows": self.records(), "notes": self.notes, "warnings": self.warnings}

    def to_dataframe(self) -> Any:
        from bmodel.extras import extra

        frame = extra("pandas", "arviz").DataFrame(self.records())
        return frame.set_index(self.key) if self.key else frame

    def save(self, path: AnyPath) -> None:
        """Write the rows as CSV."""
        records = self.records()
        write_records(path, list(records[0]), (row.values() for row in records))
