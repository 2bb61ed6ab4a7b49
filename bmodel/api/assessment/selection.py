"""The variables and expressions that an analysis follows."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bmodel.api.results.draws import Draws
from bmodel.dsl.binding.build import BoundModel
from bmodel.dsl.ir.rows import Floats, Ints, Mask, concat_indices
from bmodel.dsl.lowering.builder import Builder
from bmodel.dsl.quantities.monitors import labelled_names, names_of
from bmodel.dsl.quantities.queries import add_expressions, parse_text


def scalar_names(text: str, shape: tuple[int, ...]) -> list[str]:
    """A name for each element of an expression of this shape, in C order."""
    if not shape:
        return [text]
    can_be_indexed = text.replace(".", "_").isidentifier() or text.endswith(")")
    name = text if can_be_indexed else f"({text})"
    return [f"{name}[{','.join(str(k + 1) for k in at)}]" for at in np.ndindex(shape)]


class Selection:
    """A growing list of named scalars of a model."""

    def __init__(self, bound: BoundModel) -> None:
        self.bound = bound
        self.builder = Builder(bound.graph.memory.copy())  # it has the expressions' steps
        self.names: list[str] = []
        self.cells = concat_indices([])  # one for each name, in the builder's memory
        self.places: dict[str, Ints] = {}  # as in `Draws`
        self.labels: dict[str, str] = {}  # the names as shown, where an index stands for text

    def add(self, title: str, cells: Ints, names: list[str], keep: Mask | None = None) -> None:
        """Add the cells to `keep`, by default all, with a name each, unless the title is there."""
        if title in self.places:
            return
        keep = np.ones(cells.shape, dtype=bool) if keep is None else keep
        self.places[title] = np.full(cells.shape, -1)
        self.places[title][keep] = len(self.names) + np.arange(len(names))
        self.names = self.names + names
        self.cells = np.append(self.cells, cells[keep])

    def add_variable(self, name: str, wanted: Mask | None = None, first_row: int = 0) -> None:
        """Add those of a variable's defined cells that are `wanted`."""
        memory = self.bound.graph.memory
        cells = memory.variables[name].cells
        cells = cells[first_row:] if cells.ndim else cells
        defined = ~(memory.known[cells] & np.isnan(memory.values[cells]))
        keep = np.asarray(defined if wanted is None else defined & wanted[cells])
        if not keep.any():
            return
        names = names_of(memory, cells[keep])
        self.add(name, cells, names, keep)
        if any(name == labelled for labelled, _ in self.bound.scope.labels):
            self.labels |= zip(names, labelled_names(self.bound, cells[keep]), strict=True)

    def add_expression(self, text: str) -> None:
        if isinstance(text, str) and text in self.bound.graph.memory.variables:
            self.add_variable(text)
            return
        scope = replace(self.bound.scope, builder=self.builder, requests=[])
        cells = add_expressions(self.bound, [parse_text(text)], scope).cells[0]
        title = " ".join(text.split())
        self.add(title, cells, scalar_names(title, cells.shape))

    def as_draws(self, columns: Floats, notes: Sequence[str], independent: bool) -> Draws:
        """The scalars with their values, which are (scalars, chains, draws)."""
        return Draws(self.names, columns, self.places, self.labels, list(notes), independent)
