"""Sums and log-sums of cells, in which equal parts are computed once."""

from dataclasses import dataclass

import numpy as np

from bmodel.dsl.ir.digests import digests_of, label_digests, summed_digests
from bmodel.dsl.ir.expr import apply, data, load
from bmodel.dsl.ir.memory import ZERO_CELL, Memory
from bmodel.dsl.ir.rows import (
    Floats,
    Ints,
    concat_indices,
    first_rows,
    label_rows,
    rows_by_label,
    starts_of,
)
from bmodel.dsl.ir.steps import Step, assign
from bmodel.dsl.ir.values import Array
from bmodel.dsl.lowering.builder import Builder
from bmodel.dsl.lowering.shapes import log_total

WIDEST_IN_LINE = 8  # a log-sum of more members is a loop
MOST_LAYERS = 6  # deeper circuits become one recursion, so that the code does not grow with them


@dataclass(frozen=True)
class _Layer:
    """Pairs of a cell and one of the members that it combines, sorted by cell."""

    is_sum: bool  # or else a log-sum
    cells: Ints
    members: Ints
    counts: Ints  # how often the member enters. In a log-sum a pair is repeated instead


class Circuit:
    """An arithmetic circuit on log weights, which grows by a layer at a time."""

    def __init__(self, memory: Memory) -> None:
        self.memory = memory
        self.layers: list[_Layer] = []
        self.impossible = memory.reserve(1)  # the cell that holds -inf
        memory.fix(np.array([self.impossible]), -np.inf)

    def add(self, owners: Ints, members: Ints, count: int) -> Ints:
        """For each of `count` owners, a cell that holds the sum of its members."""
        ruled_out = np.bincount(owners[members == self.impossible], minlength=count) > 0
        keep = (members != ZERO_CELL) & ~ruled_out[owners]
        sums = self._add_layer(owners[keep], members[keep], count, is_sum=True)
        return np.where(ruled_out, self.impossible, sums)

    def log_sum(self, owners: Ints, members: Ints, count: int) -> Ints:
        """For each of `count` owners, a cell that holds the log-sum-exp of its members."""
        keep = members != self.impossible
        return self._add_layer(owners[keep], members[keep], count, is_sum=False)

    def _add_layer(self, owners: Ints, members: Ints, count: int, is_sum: bool) -> Ints:
        """Owners with the same members share a cell."""
        cells = np.full(count, ZERO_CELL if is_sum else self.impossible)
        cells[owners] = members  # right for those with one member
        several = np.flatnonzero(np.bincount(owners, minlength=count) > 1)
        if not len(several):
            return cells
        labels = label_digests(summed_digests(digests_of(members), owners, count)[:, several])
        first = first_rows(labels)
        cells[several] = self.memory.allocate(len(first))[labels]
        pairs = np.flatnonzero(np.isin(owners, several[first]))
        pairs = pairs[np.argsort(cells[owners[pairs]], kind="stable")]
        counts = np.ones_like(pairs)
        if is_sum:
            alike = label_rows([cells[owners[pairs]], members[pairs]], len(pairs))
            kept = np.sort(first_rows(alike))
            counts = np.bincount(alike)[alike[kept]]
            pairs = pairs[kept]
        self.layers.append(_Layer(is_sum, cells[owners[pairs]], members[pairs], counts))
        return cells

    def weights(self, roots: Ints) -> Floats:
        """The total of the roots as a weight on each cell, with sums opened."""
        weights = np.bincount(roots, minlength=self.memory.size).astype(float)
        for layer in reversed(self.layers):
            if layer.is_sum:
                np.add.at(weights, layer.members, layer.counts * weights[layer.cells])
                weights[layer.cells] = 0
        weights[ZERO_CELL] = 0
        return weights

    def steps(self) -> list[Step]:
        """The steps that compute every cell of the circuit."""
        builder = Builder(self.memory)
        layers = self.layers if len(self.layers) <= MOST_LAYERS else _merged(self.layers)
        for layer in layers:
            if layer.is_sum:
                summands = data(layer.counts) * load(layer.members)
                builder.steps.append(assign(layer.cells, summands, "add"))
            else:
                _emit_log_sums(builder, layer)
        return builder.steps


def _merged(layers: list[_Layer]) -> list[_Layer]:
    """One layer of all the sums, and one of all the log-sums."""
    merged = []
    for is_sum in (True, False):
        if alike := [layer for layer in layers if layer.is_sum == is_sum]:
            cells = concat_indices(layer.cells for layer in alike)
            members = concat_indices(layer.members for layer in alike)
            counts = concat_indices(layer.counts for layer in alike)
            merged.append(_Layer(is_sum, cells, members, counts))
    return merged


def _emit_log_sums(builder: Builder, layer: _Layer) -> None:
    """A step for each small number of members, and one for all larger numbers."""
    cells, sizes = np.unique(layer.cells, return_counts=True)
    for rows in rows_by_label(np.minimum(sizes, WIDEST_IN_LINE + 1)):
        width = sizes[rows[0]]
        if width <= WIDEST_IN_LINE:
            starts = starts_of(sizes)[rows]
            value = apply("logsumexp", *(load(layer.members[starts + k]) for k in range(width)))
        else:
            terms = Array(load(layer.members), sizes[:, None], np.arange(len(cells))).stored(rows)
            value = builder.reduce("add", log_total(builder.over(len(rows)), terms))
        builder.steps.append(assign(cells[rows], value))
