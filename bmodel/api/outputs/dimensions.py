"""A model's cells as arrays with named and labelled axes."""

from collections.abc import Iterable, Sequence
from itertools import chain, count
from math import prod
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bmodel.dsl.binding.build import BoundModel
from bmodel.dsl.binding.labelling.dimensions import axis_names
from bmodel.dsl.ir.memory import Variable
from bmodel.dsl.ir.rows import Floats, Ints
from bmodel.persistence.groups import Array
from bmodel.plots.figures import plain

DRAW_AXES = ("chain", "draw")
RESERVED = (*DRAW_AXES, "sample")  # ArviZ's own dimensions
LONGEST_LABEL = 10_000  # characters

Coordinates = NDArray[Any]  # of one dimension: numbers or texts


class Arranged(NamedTuple):
    """Some cells of one variable, as an array."""

    name: str  # under which the variable is stored
    array: Array
    places: Ints  # each cell's index in the array, in C order


class _Layout(NamedTuple):
    """Where some cells go in an array."""

    axes: dict[str, Coordinates]
    table: Ints  # a cell for each element, which may include some that were not given
    places: Ints  # each given cell's index in the table, in C order


class Dimensions:
    """The dimensions of one export.

    Axes with the same name always have the same coordinates, and no variable has that name.
    """

    def __init__(self, bound: BoundModel) -> None:
        self.memory = bound.graph.memory
        self.labels = bound.scope.labels
        self.preferred = axis_names(bound.relations, bound.scope)
        self.coordinates: dict[str, Coordinates] = {}  # of the dimensions that are claimed
        self.names: dict[str, str] = {}  # under which each variable is stored
        for name in self.memory.variables:
            names_an_axis = name in bound.scope.data and name in self.preferred.values()
            stored = f"{name}_idx" if names_an_axis else name
            while stored in RESERVED or (stored != name and stored in self.memory.variables):
                stored += "_"
            self.names[name] = stored

    def arrange(self, cells: Ints, values: Floats, may_pad: bool = False) -> Arranged:
        """Arrange values of one variable, which are (..., cells).

        Cells that fill no box are listed along one axis. If most of the variable is there and it
        `may_pad`, the rest gets its constants, or NaN.
        """
        variable = self.memory.variable_at(cells[0])
        assert variable is not None
        shape = variable.shape
        indices = np.unravel_index(cells - variable.start, shape, order="F") if shape else ()
        is_padded = may_pad and 2 * len(cells) >= variable.size
        used = [np.arange(size) for size in shape] if is_padded else list(map(np.unique, indices))
        if is_padded or prod(map(len, used)) == len(cells):
            axes, table, places = self._box(variable, len(cells), indices, used)
        else:
            axes, table, places = self._list(variable, cells, indices)
        leading = values.shape[:-1]
        if not np.array_equal(places, np.arange(table.size)):
            constants = np.where(self.memory.known[table], self.memory.values[table], np.nan)
            filled = np.tile(constants.ravel(), (*leading, 1))
            filled[..., places] = values
            values = filled
        array = Array(axes, values.reshape(leading + table.shape))
        return Arranged(self.names[variable.name], array, places)

    def _box(
        self, variable: Variable, size: int, indices: Sequence[Ints], used: Sequence[Ints]
    ) -> _Layout:
        """The layout with an axis for each of the variable's, along which these are `used`."""
        axes: dict[str, Coordinates] = {}
        places = np.zeros(size, dtype=np.int64)
        for axis, (own, index) in enumerate(zip(used, indices, strict=True)):
            places = places * len(own) + np.searchsorted(own, index)
            preferred = self.preferred.get((variable.name, axis))
            if preferred is None:
                preferred = f"{variable.name}_dim_{axis}"
            elif len(own) < variable.shape[axis]:
                preferred = f"{variable.name}_{preferred}"
            coordinates = self._coordinates_of(variable.name, axis, own)
            axes[self._claim(preferred, coordinates, axes)] = coordinates
        return _Layout(axes, variable.cells[np.ix_(*used)], places)

    def _list(self, variable: Variable, cells: Ints, indices: Sequence[Ints]) -> _Layout:
        """The layout with one axis, whose coordinates are such as "3,1"."""
        order = np.lexsort(indices[::-1])
        parts = (
            self._coordinates_of(variable.name, axis, index[order]).astype(str)
            for axis, index in enumerate(indices)
        )
        coordinates = np.array([",".join(each) for each in zip(*parts, strict=True)], dtype=object)
        name = self._claim(f"{variable.name}_element", coordinates)
        return _Layout({name: coordinates}, cells[order], order.argsort())

    def _claim(self, preferred: str, coordinates: Coordinates, beside: Iterable[str] = ()) -> str:
        """Name a dimension, with a number after the preferred name if that means something else."""
        taken = {*RESERVED, *self.names.values(), *beside}
        candidates = chain([preferred], (f"{preferred}_{number}" for number in count(2)))
        return next(
            name
            for name in candidates
            if name not in taken
            and np.array_equal(self.coordinates.setdefault(name, coordinates), coordinates)
        )

    def _coordinates_of(self, name: str, axis: int, indices: Ints) -> Coordinates:
        """The labels, or else the model's own indices, which start at 1."""
        labels = self.labels.get((name, axis))
        if not labels:
            return indices + 1
        texts = [
            plain(labels[index], LONGEST_LABEL) if index < len(labels) else f"{index + 1}"
            for index in indices
        ]
        return np.array(texts, dtype=object)
