"""The variables and expressions that an analysis follows."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bmodel.api.results.coordinates import (
    Dimension,
    Record,
    axes_of,
    coordinates_of,
    expression_axes,
)
from bmodel.api.results.draws import Draws
from bmodel.dsl.binding.build import BoundModel
from bmodel.dsl.binding.labelling.labels import index_text
from bmodel.dsl.ir.graph import Node
from bmodel.dsl.ir.rows import Floats, Ints, Mask, concat_indices
from bmodel.dsl.lowering.builder import Builder
from bmodel.dsl.predictive.expectations import expected_cells, has_categories, probability_cells
from bmodel.dsl.quantities.monitors import labelled_names, names_of
from bmodel.dsl.quantities.queries import add_expressions, parse_text

CATEGORY = "category"  # the axis of a categorical outcome's probabilities


def scalar_names(text: str, shape: tuple[int, ...]) -> list[str]:
    """A name for each element of an expression of this shape, in C order."""
    if not shape:
        return [text]
    can_be_indexed = text.replace(".", "_").isidentifier() or text.endswith(")")
    name = text if can_be_indexed else f"({text})"
    return [f"{name}[{','.join(str(k + 1) for k in at)}]" for at in np.ndindex(shape)]


class Selection:
    """A growing list of named scalars of a model."""

    def __init__(self, bound: BoundModel, builder: Builder | None = None) -> None:
        self.bound = bound
        self.builder = builder or Builder(bound.graph.memory.copy())  # with the expressions' steps
        self.names: list[str] = []
        self.cells = concat_indices([])  # one for each name, in the builder's memory
        self.places: dict[str, Ints] = {}  # as in `Draws`
        self.labels: dict[str, str] = {}  # the names as shown, where an index stands for text
        self.axes = axes_of(bound)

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

    def add_expected_values(self, name: str, wanted: Mask, first_row: int) -> None:
        """Add the means of a variable's `wanted` outcomes, or its categories' probabilities."""
        graph = self.bound.graph
        own = (node for node in graph.nodes if node.name == name and not node.observed)
        nodes = [part for node in own for part in node.where(wanted[node.first])]
        if all(map(has_categories, nodes)):
            self._add_probabilities(name, nodes, first_row)
            return
        means = np.arange(graph.memory.size)
        for node in nodes:
            means[node.table] = expected_cells(self.builder, node)
        first = len(self.cells)
        self.add_variable(name, wanted, first_row)
        self.cells[first:] = means[self.cells[first:]]

    def _add_probabilities(self, name: str, nodes: list[Node], first_row: int) -> None:
        """Add a variable with a further axis, which runs over its categories."""
        memory = self.bound.graph.memory
        variable = memory.variables[name]
        tables = [probability_cells(self.builder, node) for node in nodes]
        by_element = np.full((variable.size, max(table.shape[1] for table in tables)), -1)
        for node, table in zip(nodes, tables, strict=True):
            by_element[node.first - variable.start, : table.shape[1]] = table
        whole = by_element[variable.cells - variable.start]
        outcome = self.bound.scope.data.get(name)
        axes = (*self.axes.get(name, ()), Dimension(CATEGORY, outcome.labels if outcome else ()))
        places = np.argwhere(whole >= 0).tolist()
        names = [f"{name}[{index_text(at)}]" for at in places]
        cells = whole[first_row:]
        self.add(name, cells, names, cells >= 0)
        self.axes[name] = axes
        labels = [each.labels for each in axes]
        self.labels |= zip(
            names, (f"{name}[{index_text(at, labels)}]" for at in places), strict=True
        )

    def add_expression(self, text: str) -> None:
        if isinstance(text, str) and text in self.bound.graph.memory.variables:
            self.add_variable(text)
            return
        scope = replace(self.bound.scope, builder=self.builder, requests=[])
        node = parse_text(text)
        cells = add_expressions(self.bound, [node], scope).cells[0]
        self.add_array(" ".join(text.split()), cells, expression_axes(self.bound, node, cells.ndim))

    def add_array(self, title: str, cells: Ints, axes: tuple[Dimension, ...]) -> None:
        """Add cells that are no variable of the model, with the labels along their axes."""
        names = scalar_names(title, cells.shape)
        self.add(title, cells, names)
        if not cells.ndim:
            return
        stem = names[0].rpartition("[")[0]
        self.axes[stem] = axes
        if any(labels := [each.labels for each in axes]):
            shown = (f"{stem}[{index_text(at, labels)}]" for at in np.ndindex(cells.shape))
            self.labels |= zip(names, shown, strict=True)

    @property
    def coordinates(self) -> dict[str, Record]:
        """Each scalar's variable and labels."""
        return {name: coordinates_of(name, self.axes) for name in self.names}

    def as_draws(self, columns: Floats, notes: Sequence[str], independent: bool) -> Draws:
        """The scalars with their values, which are (scalars, chains, draws)."""
        return Draws(
            self.names, columns, self.places, self.labels, list(notes), independent, self.axes
        )
