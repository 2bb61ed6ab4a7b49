"""A model's cells as arrays with named and labelled axes."""

from collections.abc import Iterable
from itertools import count
from math import prod
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bmodel.dsl.binding.build import Bound
from bmodel.dsl.ir.rows import Floats, Ints
from bmodel.grammar import tree
from bmodel.plots.figures import plain

DRAWS = ("chain", "draw")
RESERVED = (*DRAWS, "sample")  # ArviZ's own dimensions
LONGEST_LABEL = 10_000


class Array(NamedTuple):
    """`axes` maps each dimension's name to its coordinates."""

    axes: dict[str, NDArray[Any]]
    values: NDArray[Any]


def axis_names(bound: Bound) -> dict[tuple[str, int], str]:
    """An axis is called after the text column that labels it, or else after its loop's counter."""
    found = {}
    for defining in (False, True):
        for nested in reversed(bound.relations):
            for node in [nested.target] if defining else tree.walk(nested.relation):
                if isinstance(node, tree.Index | tree.Target):
                    name = getattr(getattr(node, "base", node), "name", "")
                    for axis, slot in enumerate(node.slots or ()):
                        if isinstance(slot, tree.Name) and slot.name in nested.counters:
                            found[name, axis] = slot.name
    used = bound.graph.memory.variables
    columns = {datum.labels: name for name, datum in bound.scope.data.items() if name in used}
    return found | {key: columns[labels] for key, labels in bound.scope.labels.items()}


class Dimensions:
    """Axes with the same name always have the same coordinates, and no variable has that name."""

    def __init__(self, bound: Bound) -> None:
        self.memory, self.labels = bound.graph.memory, bound.scope.labels
        self.wanted, self.coordinates = axis_names(bound), dict[str, NDArray[Any]]()
        self.names: dict[str, str] = {}
        for name in self.memory.variables:
            labelled = name in bound.scope.data and name in self.wanted.values()
            stored = name + "_idx" * labelled
            while stored in RESERVED or (stored != name and stored in self.memory.variables):
                stored += "_"
            self.names[name] = stored

    def claim(self, wanted: str, coordinates: NDArray[Any], beside: Iterable[str] = ()) -> str:
        taken = {*RESERVED, *self.names.values(), *beside}
        return next(
            name
            for name in (f"{wanted}_{k}" if k > 1 else wanted for k in count(1))
            if name not in taken
            and np.array_equal(self.coordinates.setdefault(name, coordinates), coordinates)
        )

    def ticks(self, name: str, axis: int, indices: Ints) -> NDArray[Any]:
        """The labels, or else the model's own indices, which start at 1."""
        if not (labels := self.labels.get((name, axis))):
            return indices + 1
        texts = (
            plain(labels[k], LONGEST_LABEL) if k < len(labels) else f"{k + 1}" for k in indices
        )
        return np.array(list(texts), dtype=object)

    def array(self, cells: Ints, values: Floats, padded: bool = False) -> tuple[str, Array, Ints]:
        """Arrange values of one variable, as (..., cells). Also return its name and their places.

        Cells that fill no box are listed along one axis. If most of the variable is there and it
        may be `padded`, the rest gets its constants, or NaN.
        """
        variable = self.memory.variable_at(cells[0])
        assert variable is not None
        name, shape, lead = variable.name, variable.shape, values.shape[:-1]
        indices = np.unravel_index(cells - variable.start, shape, order="F") if shape else ()
        padded = padded and 2 * len(cells) >= variable.size
        used = [
            np.arange(n) if padded else np.unique(k) for n, k in zip(shape, indices, strict=True)
        ]
        axes = dict[str, NDArray[Any]]()
        if padded or prod(map(len, used)) == len(cells):
            places, filling = np.zeros(len(cells), dtype=np.int64), variable.cells[np.ix_(*used)]
            for axis, (own, index) in enumerate(zip(used, indices, strict=True)):
                places = places * len(own) + np.searchsorted(own, index)
                wanted = self.wanted.get((name, axis), f"dim_{axis}")
                if len(own) < shape[axis] or (name, axis) not in self.wanted:
                    wanted = f"{name}_{wanted}"
                ticks = self.ticks(name, axis, own)
                axes[self.claim(wanted, ticks, axes)] = ticks
        else:
            places, filling = np.lexsort(indices[::-1]).argsort(), cells
            parts = (self.ticks(name, axis, own).astype(str) for axis, own in enumerate(indices))
            ticks = np.array(list(map(",".join, zip(*parts, strict=True))), dtype=object)
            axes[self.claim(f"{name}_element", ticks[places.argsort()])] = ticks[places.argsort()]
        if not np.array_equal(places, np.arange(filling.size)):
            known = np.where(self.memory.known[filling], self.memory.values[filling], np.nan)
            given, values = values, np.tile(known.ravel(), (*lead, 1))
            values[..., places] = given
        return self.names[name], Array(axes, values.reshape(lead + filling.shape)), places
