"""Simulated or predicted values of some variables and expressions."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from html import escape
from typing import Any

import numpy as np

from bmodel.api.results.summary import Summary, summary_rows
from bmodel.dsl.binding.build import Bound
from bmodel.dsl.ir.rows import Floats, Ints, Mask, concat_indices
from bmodel.dsl.lowering.builder import Builder
from bmodel.dsl.predictive.observations import check_names
from bmodel.dsl.quantities.monitors import labelled_names, names_of
from bmodel.dsl.quantities.queries import add_expressions, parse_text
from bmodel.files import write_csv
from bmodel.files.records import check_suffix
from bmodel.files.text import AnyPath
from bmodel.runtime.statistics.mixing import Diagnostics, diagnose

MOST_SHOWN = 20


def element_names(text: str, shape: tuple[int, ...]) -> list[str]:
    name = text if text.replace(".", "_").isidentifier() or text.endswith(")") else f"({text})"
    return [
        f"{name}[{','.join(str(k + 1) for k in at)}]" if at else text for at in np.ndindex(shape)
    ]


class Selection:
    """Named cells of a model. The `builder` has the steps for those that are expressions.

    `labels` has the names as shown, where an index stands for text.
    """

    def __init__(self, bound: Bound) -> None:
        self.bound, self.builder = bound, Builder(bound.graph.memory.copy())
        self.names: list[str] = []
        self.cells, self.places = concat_indices([]), dict[str, Ints]()
        self.labels: dict[str, str] = {}

    def add(self, label: str, cells: Ints, names: list[str], keep: Mask | None = None) -> None:
        if label not in self.places:
            keep = np.ones(cells.shape, dtype=bool) if keep is None else keep
            self.places[label] = np.full(cells.shape, -1)
            self.places[label][keep] = len(self.names) + np.arange(len(names))
            self.names, self.cells = self.names + names, np.append(self.cells, cells[keep])

    def variable(self, name: str, wanted: Mask | None = None, first_row: int = 0) -> None:
        """Those of its defined cells that are `wanted`."""
        memory = self.bound.graph.memory
        cells = memory.variables[name].cells
        cells = cells[first_row:] if cells.ndim else cells
        defined = ~(memory.known[cells] & np.isnan(memory.values[cells]))
        if (keep := np.asarray(defined if wanted is None else defined & wanted[cells])).any():
            self.add(name, cells, names := names_of(memory, cells[keep]), keep)
            if any(name == labelled for labelled, _ in self.bound.scope.labels):
                self.labels |= zip(names, labelled_names(self.bound, cells[keep]), strict=True)

    def expression(self, text: str) -> None:
        if isinstance(text, str) and text in self.bound.graph.memory.variables:
            return self.variable(text)
        scope = replace(self.bound.scope, builder=self.builder, requests=[])
        cells, label = (
            add_expressions(self.bound, [parse_text(text)], scope).cells[0],
            " ".join(text.split()),
        )
        return self.add(label, cells, element_names(label, cells.shape))

    def drawn(self, columns: Floats, notes: Sequence[str], independent: bool) -> "Draws":
        return Draws(self.names, columns, self.places, self.labels, list(notes), independent)


@dataclass(frozen=True, repr=False, eq=False)
class Draws(Mapping[str, Floats]):
    """Maps each variable or expression to (draws, *shape). `names` are the scalars.

    Draws that are `independent` come from no Markov chain, and need no diagnostics.
    """

    names: list[str]
    columns: Floats
    places: dict[str, Ints]
    labels: dict[str, str]
    notes: list[str]
    independent: bool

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
        """Of every scalar, or of at `most` so many of each variable."""
        rows = concat_indices(each[each >= 0][:most] for each in self.places.values())
        columns = self.columns[rows]
        names = [self.names[k] for k in rows]
        blank = Diagnostics(*np.full((3, len(names)), np.nan))
        found = summary_rows(names, columns, blank if self.independent else diagnose(columns))
        for row, draws in zip(found.values(), columns, strict=True):
            if draws.min() == draws.max():  # a given value has no spread, even by rounding
                row |= {"mean": row["q50"], "sd": 0.0, "mcse": 0.0}
            if self.independent:
                del row["rhat"], row["ess_bulk"], row["ess_tail"]
        return Summary(found, self.labels)

    def remarks(self) -> list[str]:
        long = [name for name, each in self.places.items() if (each >= 0).sum() > MOST_SHOWN]
        cut = [f"Only the first {MOST_SHOWN} elements of {', '.join(long)} are shown."]
        return cut * bool(long) + self.notes

    def __repr__(self) -> str:
        return "\n".join([repr(self.summary(MOST_SHOWN)), "", *self.remarks()]).rstrip()

    def _repr_html_(self) -> str:
        notes = "".join(f"<p>{escape(text)}</p>" for text in self.remarks())
        return self.summary(MOST_SHOWN)._repr_html_() + notes

    def to_json(self) -> dict[str, Any]:
        return {"summary": dict(self.summary()), "notes": self.notes}

    def save(self, path: AnyPath) -> None:
        """Write the draws as CSV."""
        check_suffix(path, ".csv")
        write_csv(path, self.names, self.columns.transpose(1, 2, 0))
