"""The table of a posterior's means, intervals and diagnostics."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from math import isfinite, isnan, nan
from typing import Any

import numpy as np

from bmodel.api.results.formatting import aligned, figure, html_paragraphs, html_table, sizes_text
from bmodel.dsl.ir.rows import Floats
from bmodel.extras import extra
from bmodel.runtime.statistics.mixing import Diagnostics, batches, mean_error

QUANTILES = {"q2.5": 0.025, "q25": 0.25, "q50": 0.5, "q75": 0.75, "q97.5": 0.975}
ESTIMATES = ("mean", "sd", *QUANTILES)  # the keys of the figures that describe the posterior
ESTIMATE_HEADINGS = ("mean", "sd", "2.5%", "25%", "50%", "75%", "97.5%")
DIAGNOSTIC_HEADINGS = ("MCSE", "ESS", "R-hat")
FINEST_RESOLUTION = 1e12  # a spread of less than 1 part in this is taken for rounding

Row = dict[str, float]


@dataclass(frozen=True, repr=False)
class Summary(Mapping[str, Row]):
    """Maps each scalar's name to its mean, sd, q2.5 to q97.5, mcse, ess_bulk, ess_tail and rhat."""

    rows: dict[str, Row]
    labels: dict[str, str] = field(default_factory=dict)  # as shown, where an index stands for text
    forms: dict[str, str] = field(default_factory=dict)  # of the scalars that have a closed form
    left_out: dict[str, int] = field(default_factory=dict)  # the size of each variable not listed
    more: Callable[[str], "Summary"] | None = field(default=None, compare=False)  # of one of those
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
        headings = ["", *ESTIMATE_HEADINGS]
        if has_chains:
            headings += DIAGNOSTIC_HEADINGS
        if self.forms:
            headings.append("exactly")
        table = [headings]
        for name, row in self.rows.items():
            texts = [self.labels.get(name, name), *_estimate_texts(row)]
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

    def __repr__(self) -> str:
        return f"{self.table()}\n\n{self.note()}".rstrip()

    def to_html(self) -> str:
        notes = [self.note()] if self.left_out else []
        return html_table(self.cells()) + html_paragraphs(notes)

    def _repr_html_(self) -> str:
        return self.to_html()

    def to_dataframe(self) -> Any:
        return extra("pandas", "arviz").DataFrame.from_dict(self.rows, orient="index")


def _estimate_texts(row: Row) -> list[str]:
    """A row's mean, sd and quantiles, with the places that its spread calls for."""
    # Under a heavy tail the sd says nothing about the bulk.
    spread = np.fmin(row["sd"], row["q97.5"] - row["q2.5"] or row["sd"])
    values = [row[key] for key in ESTIMATES]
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


def summary_rows(names: Sequence[str], draws: Floats, diagnostics: Diagnostics) -> dict[str, Row]:
    """Each name's row, from draws as (names, chains, draws). Further diagnostics are ignored."""
    if not len(names):
        return {}
    with np.errstate(all="ignore"):
        estimates = np.hstack([_estimates(batch) for batch in batches(draws)])
    columns = dict(zip(ESTIMATES, estimates, strict=True))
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


def _estimates(draws: Floats) -> list[Floats]:
    """Each of `ESTIMATES`, for draws as (names, chains, draws)."""
    count = draws[0].size
    sd = np.sqrt(draws.var(axis=(1, 2)) * count / max(count - 1, 1))
    quantiles = np.quantile(draws.reshape(len(draws), -1), list(QUANTILES.values()), axis=1)
    return [draws.mean(axis=(1, 2)), sd, *quantiles]
