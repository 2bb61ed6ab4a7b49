"""The table of a posterior's means, intervals and diagnostics."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from math import isfinite, isnan, nan
from typing import Any

import numpy as np

from bmodel.api.results.coordinates import Axes, Columns, before, columns_of, coordinates_of
from bmodel.api.results.formatting import aligned, figure, html_paragraphs, html_table, sizes_text
from bmodel.api.results.levels import Level, Quantiles, heading_of, is_quantile, quantiles_for
from bmodel.api.results.tabular import Tabular, frame_of
from bmodel.dsl.ir.rows import Floats
from bmodel.runtime.statistics.mixing import Diagnostics, batches, mean_error

LEVELS = (0.5, 0.95)  # of a summary's intervals, by default
QUANTILES = quantiles_for(LEVELS)
ESTIMATES = ("mean", "sd", *QUANTILES)  # the keys of the figures that describe the posterior
DIAGNOSTIC_HEADINGS = ("MCSE", "ESS", "R-hat")
FINEST_RESOLUTION = 1e12  # a spread of less than 1 part in this is taken for rounding

Row = dict[str, float]


@dataclass(frozen=True, repr=False)
class Summary(Tabular, Mapping[str, Row]):
    """Maps each scalar's name to its mean, sd, quantiles, mcse, ess_bulk, ess_tail and rhat."""

    rows: dict[str, Row]
    labels: dict[str, str] = field(default_factory=dict)  # as shown, where an index stands for text
    forms: dict[str, str] = field(default_factory=dict)  # of the scalars that have a closed form
    left_out: dict[str, int] = field(default_factory=dict)  # the size of each variable not listed
    more: Callable[[str], "Summary"] | None = field(default=None, compare=False)  # of one of those
    axes: Axes = field(default_factory=dict, compare=False)
    notes: tuple[str, ...] = ()  # on what the figures mean
    _fetched: dict[str, "Summary"] = field(default_factory=dict, compare=False)

    def __getitem__(self, name: str) -> Row:
        variable = name.partition("[")[0]
        if self.more and variable in self.left_out:
            if variable not in self._fetched:
                self._fetched[variable] = self.more(variable)
            return self._fetched[variable][name]
        if name not in self.rows:
            name = next((key for key, shown in self.labels.items() if shown == name), name)
        return self.rows[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.rows)

    def __len__(self) -> int:
        return len(self.rows)

    def cells(self) -> list[list[str]]:
        """The table's texts, row by row, with the headings first."""
        has_chains = any("rhat" in row for row in self.rows.values())
        headings = ["", *map(heading_of, estimate_keys(next(iter(self.rows.values()), ESTIMATES)))]
        if has_chains:
            headings += DIAGNOSTIC_HEADINGS
        if self.forms:
            headings.append("exactly")
        table = [headings]
        for name, row in self.rows.items():
            texts = [self.labels.get(name, name), *estimate_texts(row)]
            if has_chains:
                texts += _diagnostic_texts(row)
            if self.forms:
                texts.append(self.forms.get(name, ""))
            table.append(texts)
        return table

    def note(self) -> str:
        """A sentence on the variables that are left out, or ""."""
        if not self.left_out:
            return ""
        return f"Not shown: {sizes_text(self.left_out)}. For one of these, ask for its summary."

    def table(self) -> str:
        """The table as text, without the note."""
        cells = self.cells()
        if not self.forms:
            return aligned(cells)
        # The forms are words, so they go to the left.
        lines = aligned([row[:-1] for row in cells]).split("\n")
        pairs = zip(lines, cells, strict=True)
        return "\n".join(f"{line}  {row[-1]}".rstrip() for line, row in pairs)

    def remarks(self) -> list[str]:
        """The paragraphs under the table."""
        return [*self.notes, *filter(None, [self.note()])]

    def __repr__(self) -> str:
        return "\n".join([self.table(), "", *self.remarks()]).rstrip()

    def to_html(self) -> str:
        return html_table(self.cells()) + html_paragraphs(self.remarks())

    def _repr_html_(self) -> str:
        return self.to_html()

    def all_cells(self) -> list[list[str]]:
        return self.cells()

    def tidy_columns(self) -> Columns:
        labels = columns_of([coordinates_of(name, self.axes) for name in self.rows])
        return before(labels, columns_of(list(self.rows.values())))

    def to_dataframe(self) -> Any:
        """A pandas frame, indexed by the scalars' names, with a column for each axis's labels."""
        return frame_of(self.tidy_columns(), list(self.rows))


def summary_quantiles(level: Level) -> Quantiles:
    return quantiles_for(level, LEVELS)


def estimate_keys(keys: Iterable[str]) -> list[str]:
    """Those keys of a row whose figures describe the posterior."""
    return ["mean", "sd", *filter(is_quantile, keys)]


def estimate_texts(row: Row) -> list[str]:
    """A row's mean, sd and quantiles, with the places that its spread calls for."""
    values = [row[key] for key in estimate_keys(row)]
    _, sd, lowest, *_, highest = values
    # Under a heavy tail the sd says nothing about the bulk.
    spread = float(np.fmin(sd, highest - lowest or sd))
    if spread == 0:
        return [figure(value) for value in values]
    return [figure(value, max(spread, abs(value) / FINEST_RESOLUTION)) for value in values]


def _diagnostic_texts(row: Row) -> list[str]:
    ess = min(row.get("ess_bulk", nan), row.get("ess_tail", nan))
    rhat = row.get("rhat", nan)
    return [
        figure(row["mcse"], digits=2) if row["mcse"] else "0",
        f"{ess:.0f}" if isfinite(ess) else "-",
        "-" if isnan(rhat) else f"{rhat:.3f}",
    ]


def summary_rows(
    names: Sequence[str], draws: Floats, diagnostics: Diagnostics, quantiles: Quantiles = QUANTILES
) -> dict[str, Row]:
    """Each name's row, from draws as (names, chains, draws). Further diagnostics are ignored."""
    if not len(names):
        return {}
    columns = estimate_columns(draws, quantiles)
    columns |= {
        "mcse": mean_error(draws),
        "ess_bulk": diagnostics.bulk,
        "ess_tail": diagnostics.tail,
        "rhat": diagnostics.rhat,
    }
    return {
        name: {key: float(column[place]) for key, column in columns.items()}
        for place, name in enumerate(names)
    }


def estimate_columns(draws: Floats, quantiles: Quantiles) -> dict[str, Floats]:
    """The mean, the sd and the quantiles of draws as (names, chains, draws)."""
    with np.errstate(all="ignore"):
        estimates = np.hstack([_estimates(batch, quantiles) for batch in batches(draws)])
    return dict(zip(["mean", "sd", *quantiles], estimates, strict=True))


def _estimates(draws: Floats, quantiles: Quantiles) -> list[Floats]:
    count = draws[0].size
    sd = np.sqrt(draws.var(axis=(1, 2)) * count / max(count - 1, 1))
    # NumPy sorts several times faster than it picks a few order statistics from unsorted values.
    ordered = np.sort(draws.reshape(len(draws), -1), axis=1)
    ends = np.quantile(ordered, list(quantiles.values()), axis=1, overwrite_input=True)
    return [draws.mean(axis=(1, 2)), sd, *ends]
