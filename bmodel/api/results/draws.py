"""Simulated or predicted values of some variables and expressions."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from bmodel.api.results.formatting import html_paragraphs
from bmodel.api.results.summary import Summary, summary_rows
from bmodel.dsl.ir.rows import Floats, Ints, concat_indices
from bmodel.dsl.predictive.observations import check_names
from bmodel.files import write_csv
from bmodel.files.text import AnyPath
from bmodel.files.writing.records import check_suffix
from bmodel.runtime.statistics.mixing import Diagnostics, diagnose

MOST_SHOWN = 20  # elements of each variable


@dataclass(frozen=True, repr=False, eq=False)
class Draws(Mapping[str, Floats]):
    """Maps each variable or expression to its draws, as (draws, *shape)."""

    names: list[str]  # of the scalars
    columns: Floats  # (scalars, chains, draws)
    places: dict[str, Ints]  # each variable's columns in its own shape, with -1 where it has none
    labels: dict[str, str]  # the names as shown, where an index stands for text
    notes: list[str]
    independent: bool  # they come from no Markov chain, and need no diagnostics

    def __getitem__(self, name: str) -> Floats:
        flat = self.columns.reshape(len(self.names), -1)
        if name not in self.places:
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

    def summary(self, most: int | None = None) -> Summary:
        """The table of every scalar, or of at `most` so many of each variable."""
        shown = concat_indices(each[each >= 0][:most] for each in self.places.values())
        columns = self.columns[shown]
        names = [self.names[place] for place in shown]
        blank = Diagnostics(*np.full((3, len(names)), np.nan))
        rows = summary_rows(names, columns, blank if self.independent else diagnose(columns))
        for row, draws in zip(rows.values(), columns, strict=True):
            if draws.min() == draws.max():  # a given value has no spread, even by rounding
                row |= {"mean": row["q50"], "sd": 0.0, "mcse": 0.0}
            if self.independent:
                del row["rhat"], row["ess_bulk"], row["ess_tail"]
        return Summary(rows, self.labels)

    def remarks(self) -> list[str]:
        """The paragraphs under the table."""
        long = [name for name, each in self.places.items() if (each >= 0).sum() > MOST_SHOWN]
        if not long:
            return list(self.notes)
        cut = f"Only the first {MOST_SHOWN} elements of {', '.join(long)} are shown."
        return [cut, *self.notes]

    def __repr__(self) -> str:
        return "\n".join([repr(self.summary(MOST_SHOWN)), "", *self.remarks()]).rstrip()

    def _repr_html_(self) -> str:
        return self.summary(MOST_SHOWN).to_html() + html_paragraphs(self.remarks())

    def to_json(self) -> dict[str, Any]:
        return {"summary": dict(self.summary()), "notes": self.notes}

    def save(self, path: AnyPath) -> None:
        """Write the draws as CSV."""
        check_suffix(path, ".csv")
        write_csv(path, self.names, self.columns.transpose(1, 2, 0))
