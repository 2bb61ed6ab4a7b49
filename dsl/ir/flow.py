"""Element-level dependencies among steps, found by array operations."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from typing import Generic, TypeVar

import numpy as np

from bmodel.clock import check_time
from bmodel.dsl.ir.rows import Ints, Mask, any_in_row, broadcast_rows, concat_indices, dense_rank
from bmodel.dsl.ir.steps import Edges, Piece, Step, Wired
from bmodel.dsl.ir.traversal import levels, reach

Unit = TypeVar("Unit", bound=Wired)


def components(parents: Sequence[Iterable[int]]) -> list[tuple[list[int], bool]]:
    """The strongly connected components of 0..n-1, parents first, and whether each is a cycle."""
    graph = {unit: set(above) for unit, above in enumerate(parents)}
    members = {unit: [unit] for unit in graph}
    cyclic = {unit for unit, above in graph.items() if unit in above}
    while True:
        sorter = TopologicalSorter({unit: sorted(above - {unit}) for unit, above in graph.items()})
        try:
            return [(sorted(members[unit]), unit in cyclic) for unit in sorter.static_order()]
        except CycleError as error:
            leader, *others = sorted(set(error.args[1]))
        cyclic.add(leader)
        for other in others:
            graph[leader] |= graph.pop(other)
            members[leader] += members.pop(other)
        for above in graph.values():
            if not above.isdisjoint(others):
                above.difference_update(others)
                above.add(leader)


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
        self.owner = np.full(size, -1, dtype=np.int32)  # the unit that writes each cell
        for place, unit in enumerate(self.units):
            self.owner[unit.cells] = place
        self.groups = [
            self._group(members, cyclic)
            for members, cyclic in components([self.parents(unit.edges) for unit in self.units])
        ]

    def parents(self, edges: list[Edges]) -> set[int]:
        """The units that write what these edges read."""
        found: set[int] = set()
        for sources, _ in edges:
            owners = self.owner[sources].ravel()
            low, high = int(owners.min()), int(owners.max())
            found |= {low} if low == high else set(np.unique(owners).tolist())
        return found - {-1}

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
