"""The table of a posterior's means, intervals and diagnostics."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from html import escape
from math import floor, isfinite, log10, nan
from typing import Any

import numpy as np

from bmodel.dsl.ir.rows import Floats
from bmodel.extras import extra
from bmodel.runtime.statistics.mixing import Diagnostics, batches, mean_error

QUANTILES = {"q2.5": 0.025, "q25": 0.25, "q50": 0.5, "q75": 0.75, "q97.5": 0.975}
HEADINGS = ("mean", "sd", "2.5%", "25%", "50%", "75%", "97.5%", "MCSE", "ESS", "R-hat")

Row = dict[str, float]


def figure(value: float, scale: float = 0, digits: int = 3) -> str:
    """Enough places to show `digits` of the scale, or else of the value."""
    if not isfinite(value):
        return "-" if value != value else f"{value}"
    scale = scale if isfinite(scale) and scale > 0 else abs(value) or 1
    places = digits - 1 - floor(log10(scale))
    if places > 6 or abs(value) >= 1e12 or (value and scale >= 1e7):
        return (
            f"{value:.{min(max(digits, places + floor(log10(abs(value) or 1)) + 1), 15) - 1}e}"
            if value
            else "0"
        )
    return f"{value:.{max(places, 0)}f}"


def sizes_text(sizes: Mapping[str, int]) -> str:
    return ", ".join(f"{name} ({size:,})" for name, size in sizes.items())


def aligned(rows: Sequence[Sequence[str]]) -> str:
    """The first column goes to the left, and the others to the right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    cells = ([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])] for row in rows)
    return "\n".join("  ".join(row).rstrip() for row in cells)


def html_table(rows: Sequence[Sequence[str]]) -> str:
    tagged = (
        "".join(
            f"<{'td' if n and k else 'th'}>{escape(cell)}</{'td' if n and k else 'th'}>"
            for k, cell in enumerate(row)
        )
        for n, row in enumerate(rows)
    )
    return f"<table>{''.join(f'<tr>{row}</tr>' for row in tagged)}</table>"


@dataclass(frozen=True, repr=False)
class Summary(Mapping[str, Row]):
    """Maps each scalar's name to its mean, sd, q2.5 to q97.5, mcse, ess_bulk, ess_tail and rhat.

    `labels` has the names as shown, where an index stands for text, and `forms` any closed forms.
    `left_out` has the sizes of the variables that it does not list, whose rows `more` can supply.
    """

    rows: dict[str, Row]
    labels: dict[str, str] = field(default_factory=dict)
    forms: dict[str, str] = field(default_factory=dict)
    left_out: dict[str, int] = field(default_factory=dict)
    more: Callable[[str], "Summary"] | None = field(default=None, compare=False)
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
        table = [["", *HEADINGS, *["exactly"] * bool(self.forms)]]
        for name, row in self.rows.items():
            # Under a heavy tail the sd says nothing about the bulk.
            scale = np.fmin(row["sd"], row["q97.5"] - row["q2.5"] or row["sd"])
            ess, rhat = (
                min(row.get("ess_bulk", nan), row.get("ess_tail", nan)),
                row.get("rhat", nan),
            )
            table.append(
                [
                    self.labels.get(name, name),
                    *(
                        figure(row[key], scale and max(scale, abs(row[key]) / 1e12))
                        for key in ("mean", "sd", *QUANTILES)
                    ),
                    figure(row["mcse"], digits=2) if row["mcse"] else "0",
                    f"{ess:.0f}" if isfinite(ess) else "-",
                    f"{rhat:.3f}" if rhat == rhat else "-",
                    *[self.forms.get(name, "")] * bool(self.forms),
                ]
            )
        if not any("rhat" in row for row in self.rows.values()):  # there are no draws
            return [[*row[: len(HEADINGS) - 2], *row[len(HEADINGS) + 1 :]] for row in table]
        return table

    def note(self) -> str:
        if not self.left_out:
            return ""
        return f"Not shown: {sizes_text(self.left_out)}. For one of these, ask for its summary."

    def __repr__(self) -> str:
        return f"{self.table()}\n\n{self.note()}".rstrip()

    def table(self) -> str:
        if not self.forms:
            return aligned(self.cells())
        *figures, forms = zip(*self.cells(), strict=True)
        lines = aligned(list(zip(*figures, strict=True))).split("\n")
        return "\n".join(
            f"{line}  {form}".rstrip() for line, form in zip(lines, forms, strict=True)
        )

    def _repr_html_(self) -> str:
        table = html_table(self.cells())
        return f"{table}<p>{escape(self.note())}</p>" if self.left_out else table

    def to_dataframe(self) -> Any:
        return extra("pandas", "arviz").DataFrame.from_dict(self.rows, orient="index")


def summary_rows(names: Sequence[str], draws: Floats, diagnostics: Diagnostics) -> dict[str, Row]:
    """The draws are (names, chains, draws). Diagnostics beyond the names are passed over."""
    if not len(names):
        return {}
    with np.errstate(all="ignore"):
        parts = [
            [
                batch.mean(axis=(1, 2)),
                np.sqrt(batch.var(axis=(1, 2)) * batch[0].size / max(batch[0].size - 1, 1)),
                *np.quantile(batch.reshape(len(batch), -1), list(QUANTILES.values()), axis=1),
            ]
            for batch in batches(draws)
        ]
    columns = dict(zip(("mean", "sd", *QUANTILES), np.hstack(parts), strict=True))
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
