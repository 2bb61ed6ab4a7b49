"""Sums and log-sums of cells, in which equal parts are computed once."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from bmodel.dsl.ir.expr import apply, load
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

WIDEST_IN_LINE = 8
SHALLOW = 6  # deeper circuits become one recursion, so that the code does not grow with them


@dataclass(frozen=True)
class Layer:
    """Each of `cells` combines its `members`. The pairs are sorted by cell."""

    is_sum: bool
    cells: Ints
    members: Ints


def scrambled(cells: Ints, seed: int) -> NDArray[np.uint64]:
    """The SplitMix64 hash."""
    z = (cells.astype(np.uint64) + np.uint64(seed)) * np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.asarray(z ^ (z >> np.uint64(31)))


class Circuit:
    def __init__(self, memory: Memory) -> None:
        self.memory, self.layers = memory, list[Layer]()
        self.impossible = memory.reserve(1)
        memory.fix(np.array([self.impossible]), -np.inf)

    def add(self, owners: Ints, members: Ints, count: int) -> Ints:
        """For each of `count` owners, a cell that holds the sum of its members."""
        ruled_out = np.bincount(owners[members == self.impossible], minlength=count) > 0
        keep = (members != ZERO_CELL) & ~ruled_out[owners]
        return np.where(
            ruled_out, self.impossible, self._shared(True, owners[keep], members[keep], count)
        )

    def log_sum(self, owners: Ints, members: Ints, count: int) -> Ints:
        keep = members != self.impossible
        return self._shared(False, owners[keep], members[keep], count)

    def _shared(self, is_sum: bool, owners: Ints, members: Ints, count: int) -> Ints:
        cells = np.full(count, ZERO_CELL if is_sum else self.impossible)
        cells[owners] = members  # right for those with one member
        several = np.flatnonzero(np.bincount(owners, minlength=count) > 1)
        if len(several):
            digests = np.zeros((2, count), dtype=np.uint64)
            for seed, digest in enumerate(digests):
                np.add.at(digest, owners, scrambled(members, seed << 40))
            first = first_rows(labels := label_rows(digests[:, several], len(several)))
            order = np.argsort(np.argsort(first))  # keep the rows' order, which vector loops like
            cells[several] = self.memory.allocate(len(first))[order][labels]
            pairs = np.flatnonzero(np.isin(owners, several[first]))
            pairs = pairs[np.argsort(cells[owners[pairs]], kind="stable")]
            self.layers.append(Layer(is_sum, cells[owners[pairs]], members[pairs]))
        return cells

    def weights(self, roots: Ints) -> Floats:
        """The total of the roots as a weight on each cell, with sums opened."""
        weights = np.bincount(roots, minlength=self.memory.size).astype(float)
        for layer in reversed(self.layers):
            if layer.is_sum:
                np.add.at(weights, layer.members, weights[layer.cells])
                weights[layer.cells] = 0
        weights[ZERO_CELL] = 0
        return weights

    def steps(self) -> list[Step]:
        layers, builder = self.layers, Builder(self.memory)
        if len(layers) > SHALLOW:
            kinds = [
                [layer for layer in layers if layer.is_sum == is_sum] for is_sum in (True, False)
            ]
            layers = [
                Layer(
                    k[0].is_sum,
                    concat_indices(x.cells for x in k),
                    concat_indices(x.members for x in k),
                )
                for k in kinds
                if k
            ]
        for layer in layers:
            if layer.is_sum:
                builder.steps.append(assign(layer.cells, load(layer.members), "add"))
                continue
            cells, sizes = np.unique(layer.cells, return_counts=True)
            for rows in rows_by_label(np.minimum(sizes, WIDEST_IN_LINE + 1)):
                if (width := sizes[rows[0]]) <= WIDEST_IN_LINE:
                    starts = starts_of(sizes)[rows]
                    value = apply(
                        "logsumexp", *(load(layer.members[starts + k]) for k in range(width))
                    )
                else:
                    terms = Array(
                        load(layer.members), sizes[:, None], np.arange(len(cells))
                    ).stored(rows)
                    value = builder.reduce("add", log_total(builder.over(len(rows)), terms))
                builder.steps.append(assign(cells[rows], value))
        return builder.steps
