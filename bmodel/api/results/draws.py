"""Simulated or predicted values of some variables and expressions."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np

from bmodel.api.results.coordinates import Axes, Columns, before, columns_of, coordinates_of
from bmodel.api.results.formatting import html_paragraphs
from bmodel.api.results.levels import Level
from bmodel.api.results.summary import Summary, summary_quantiles, summary_rows
from bmodel.api.results.tabular import Tabular, frame_of, table_format
from bmodel.dsl.ir.rows import Floats, Ints, concat_indices
from bmodel.dsl.predictive.observations import check_names
from bmodel.files import write_csv
from bmodel.files.text import AnyPath
from bmodel.runtime.statistics.mixing import Diagnostics, diagnose

if TYPE_CHECKING:
    from bmodel.plots.figures import Plot
    from bmodel.plots.looks import Look

MOST_SHOWN = 20  # elements of each variable


@dataclass(frozen=True, repr=False, eq=False)
class Draws(Tabular, Mapping[str, Floats]):
    """Maps each variable or expression to its draws, as (draws, *shape)."""

    names: list[str]  # of the scalars
    columns: Floats  # (scalars, chains, draws)
    places: dict[str, Ints]  # each variable's columns in its own shape, with -1 where it has none
    labels: dict[str, str]  # the names as shown, where an index stands for text
    notes: list[str]
    independent: bool  # they come from no Markov chain, and need no diagnostics
    axes: Axes = field(default_factory=dict)
    level: Level = None  # of the intervals in its tables

    def __getitem__(self, name: str) -> Floats:
        flat = self.columns.reshape(len(self.names), -1)
        if name not in self.places:
            name = next((key for key, shown in self.labels.items() if shown == name), name)
            if name in self.names:
                return np.asarray(flat[self.names.index(name)])
            check_names([name], self.places, "among these draws")
        places = self.places[name]
        return np.where(places >= 0, np.moveaxis(flat[places], -1, 0), np.nan)

    def __contains__(self, name: object) -> bool:
        return name in self.places or name in self.names

    def __iter__(self) -> Iterator[str]:
        return iter(self.places)

    def __len__(self) -> int:
        return len(self.places)

    def summary(self, most: int | None = None, *, level: Level = None) -> Summary:
        """The table of every scalar, or of at `most` so many of each variable."""
        shown = concat_indices(each[each >= 0][:most] for each in self.places.values())
        columns = self.columns[shown]
        names = [self.names[place] for place in shown]
        blank = Diagnostics(*np.full((3, len(names)), np.nan))
        quantiles = summary_quantiles(self.level if level is None else level)
        diagnostics = blank if self.independent else diagnose(columns)
        rows = summary_rows(names, columns, diagnostics, quantiles)
        for row, draws in zip(rows.values(), columns, strict=True):
            if draws.min() == draws.max():  # a given value has no spread, even by rounding
                row |= {"mean": row["q50"], "sd": 0.0, "mcse": 0.0}
            if self.independent:
                del row["rhat"], row["ess_bulk"], row["ess_tail"]
        return Summary(rows, self.labels, axes=self.axes)

    def all_cells(self) -> list[list[str]]:
        return self.summary().cells()

    def label_columns(self) -> Columns:
        """What each scalar is: its variable, and its label along each axis."""
        return columns_of([coordinates_of(name, self.axes) for name in self.names])

    def tidy_columns(self) -> Columns:
        return self.summary().tidy_columns()

    def to_dataframe(self, *, long: bool = False) -> Any:
        """A pandas frame with a row for each scalar or, if `long`, for each draw of it."""
        if long:
            return long_frame(self.label_columns(), self.columns)
        return self.summary().to_dataframe()

    @property
    def most_shown(self) -> int:
        """How many elements of each variable are printed."""
        return MOST_SHOWN

    def plot(
        self,
        *,
        sort: bool = False,
        labels: Mapping[str, str] | None = None,
        level: float | None = None,
        reference: float | None = None,
        **look: Unpack["Look"],
    ) -> "Plot":
        """Each scalar's median and intervals, with an axis for each variable."""
        from bmodel.plots.intervals import LEVEL, Scale, check_intervals, intervals
        from bmodel.plots.labels import Renaming
        from bmodel.plots.scalars import Scalar

        check_intervals(level, reference)
        rename = Renaming(labels)
        scalars = [
            rename(Scalar(self.labels.get(name, name), draws), name)
            for name, draws in zip(self.names, self.columns, strict=True)
        ]
        rename.check_all_used()
        scales = [
            Scale(name, [scalars[place] for place in own[own >= 0]], reference)
            for name, own in self.places.items()
        ]
        return intervals(scales, "", sort, level or LEVEL).styled(**look)

    def remarks(self) -> list[str]:
        """The paragraphs under the table."""
        long = [name for name, each in self.places.items() if (each >= 0).sum() > self.most_shown]
        if not long:
            return list(self.notes)
        cut = f"Only the first {self.most_shown:,} elements of {', '.join(long)} are shown."
        return [cut, *self.notes]

    def __repr__(self) -> str:
        return "\n".join([repr(self.summary(MOST_SHOWN)), "", *self.remarks()]).rstrip()

    def _repr_html_(self) -> str:
        return self.summary(MOST_SHOWN).to_html() + html_paragraphs(self.remarks())

    def to_json(self) -> dict[str, Any]:
        return {"summary": dict(self.summary()), "notes": self.notes}

    def save(self, path: AnyPath) -> None:
        """Write the draws to a .csv file, or their table to a .md or .tex file."""
        if table_format(path) == "csv":
            write_csv(path, self.names, self.columns.transpose(1, 2, 0))
        else:
            self.save_table(path)


def long_frame(labels: Columns, draws: Floats) -> Any:
    """A row for each of the draws, which are (scalars, chains, draws), beside its labels."""
    scalar, chain, draw = np.indices(draws.shape).reshape(draws.ndim, -1)
    figures = {"chain": chain + 1, "draw": draw + 1, "value": draws.ravel()}
    repeated = frame_of(labels).take(scalar).reset_index(drop=True)
    return frame_of(before(dict(repeated.items()), figures))
