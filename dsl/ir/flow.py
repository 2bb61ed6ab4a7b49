"""Element-level dependencies among steps, found by array operations."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from bmodel.clock import check_time
from bmodel.dsl.ir.ordering import components
from bmodel.dsl.ir.rows import Ints, Mask, any_in_row, broadcast_rows, concat_indices, dense_rank
from bmodel.dsl.ir.steps import Edges, Piece, Step, Wired
from bmodel.dsl.ir.traversal import levels, reach

Unit = TypeVar("Unit", bound=Wired)

FEW_CELLS = 64  # up to here, a Python set is quicker than NumPy


@dataclass
class Group(Generic[Unit]):
    """One unit, or several that feed each other. For those, `links` are the inner edges."""

    units: list[Unit]
    links: tuple[Ints, Ints] | None = None

    def stages(self, size: int) -> Ints:
        """For each head, the round in which it can be computed: -1 if it depends on a cycle."""
        assert self.links is not None
        stages = np.zeros(size, dtype=np.int64)
        heads, (sources, targets) = compact(*self.links)
        stages[heads] = levels(len(heads), sources, targets)
        return stages


def compact(sources: Ints, targets: Ints) -> tuple[Ints, Ints]:
    """Renumber the ends of some edges from 0. Return the old numbers and the new edges."""
    ends = np.concatenate([sources, targets])
    codes, count = dense_rank(ends)
    old = np.zeros(count, dtype=np.int64)
    old[codes] = ends
    return old, codes.reshape(2, -1)


class Flow(Generic[Unit]):
    """The dependencies among some units, with `groups` in an order in which they can run."""

    def __init__(self, units: Iterable[Unit], size: int) -> None:
        check_time()
        self.units = list(units)
        self.size = size

    @cached_property
    def owner(self) -> NDArray[np.int32]:
        """For each cell, the place of the unit that writes it, or -1."""
        owner = np.full(self.size, -1, dtype=np.int32)
        for place, unit in enumerate(self.units):
            owner[unit.cells] = place
        return owner

    @cached_property
    def groups(self) -> list[Group[Unit]]:
        parents = [self.parents(unit.edges) for unit in self.units]
        return [self._group(members, cyclic) for members, cyclic in components(parents)]

    def parents(self, edges: list[Edges]) -> set[int]:
        """The units that write what these edges read."""
        found: set[int] = set()
        for sources, _ in edges:
            owners = self.owner[sources].ravel()
            if len(owners) <= FEW_CELLS:
                found.update(owners.tolist())
            elif owners.min() == owners.max():
                found.add(int(owners[0]))
            else:
                found.update((np.flatnonzero(np.bincount(owners + 1)) - 1).tolist())
        return found - {-1}

    def depths(self) -> dict[Unit, int]:
        """For each unit, the most groups that must run one after another before its own."""
        depths: dict[Unit, int] = {}
        for group in self.groups:
            parents = (self.units[at] for unit in group.units for at in self.parents(unit.edges))
            depth = 1 + max((depths.get(parent, -1) for parent in parents), default=-1)
            depths |= dict.fromkeys(group.units, depth)
        return depths

    def _group(self, members: list[int], cyclic: bool) -> Group[Unit]:
        units = [self.units[place] for place in members]
        if not cyclic:
            return Group(units)
        head = np.full(self.size, -1)
        for unit in units:
            head[unit.cells] = unit.heads
        sources = []
        targets = []
        for matrix, ends in (edges for unit in units for edges in unit.edges):
            inner = head[matrix]
            if (inner >= 0).any():
                inner = broadcast_rows(inner, len(ends))
                rows, places = np.nonzero(inner >= 0)
                sources.append(inner[rows, places])
                targets.append(ends[rows])
        return Group(units, (concat_indices(sources), concat_indices(targets)))

    def above(self, wanted: Mask) -> Mask:
        """The wanted cells, and all that they are computed from."""
        marked = wanted.copy()
        for group in reversed(self.groups):
            for unit in group.units:
                marked[unit.heads[marked[unit.cells]]] = True
            if group.links:
                self._spread(marked, *group.links[::-1])
            for unit in group.units:
                marked[unit.cells] |= marked[unit.heads]
                for sources, targets in unit.edges:
                    rows = marked[targets]
                    if rows.any():
                        marked[sources[rows] if len(sources) > 1 else sources] = True
        return marked

    def below(self, changed: Mask) -> Mask:
        """The changed cells, and all that are computed from them."""
        marked = changed.copy()
        for group in self.groups:
            for unit in group.units:
                for sources, targets in unit.edges:
                    rows = broadcast_rows(any_in_row(marked[sources]), len(targets))
                    marked[targets[rows]] = True
            if group.links:
                self._spread(marked, *group.links)
            for unit in group.units:
                marked[unit.cells] |= marked[unit.heads]
        return marked

    @staticmethod
    def _spread(marked: Mask, sources: Ints, targets: Ints) -> None:
        heads, (sources, targets) = compact(sources, targets)
        if marked[heads].any():
            marked[heads] = reach(marked[heads], sources, targets)

    def ordered(self) -> list[Unit]:
        return [unit for group in self.groups for unit in group.units]


def read_by(size: int, readers: Iterable[Piece | Wired]) -> Mask:
    """The cells that these read directly."""
    marked = np.zeros(size, dtype=bool)
    for reader in readers:
        for sources, _ in reader.edges:
            marked[sources] = True
    return marked


def restrict_steps(steps: Iterable[Step], wanted: Mask) -> list[Step]:
    """The rows of the steps that write a wanted cell."""
    return [part for step in steps for part in step.only(wanted)]


def steps_for(steps: Iterable[Step], wanted: Mask) -> list[Step]:
    """The rows of the steps that the wanted cells need, in running order."""
    flow = Flow(steps, len(wanted))
    return restrict_steps(flow.ordered(), flow.above(wanted))
