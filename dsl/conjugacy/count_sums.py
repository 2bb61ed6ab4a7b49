"""Whole multiples of latent counts, added up: totals, deaths, and the like."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from bmodel.dsl.ir.expr import ZERO, Expr, coefficient, data, load, rewrite, summands, total
from bmodel.dsl.ir.flow import Flow
from bmodel.dsl.ir.memory import ZERO_CELL, Memory
from bmodel.dsl.ir.rows import Ints, Mask, broadcast_rows, concat_indices, equal_pairs, ints
from bmodel.dsl.ir.steps import Assign, Piece, Step


class Weights(NamedTuple):
    """A sparse matrix of whole numbers."""

    rows: Ints
    columns: Ints
    values: Ints

    @classmethod
    def joined(cls, parts: Iterable["Weights"]) -> "Weights":
        return cls(*(concat_indices(each) for each in zip(*parts, strict=True)))

    def where(self, keep: Mask | Ints | slice) -> "Weights":
        return Weights(*(each[keep] for each in self))

    def transposed(self) -> "Weights":
        return Weights(self.columns, self.rows, self.values)

    def times(self, other: "Weights") -> "Weights":
        """The matrix product, in the order of its rows, and with no zeros."""
        left, right = equal_pairs(self.columns, other.rows)
        width = other.columns.max(initial=0) + 1
        codes, at = np.unique(self.rows[left] * width + other.columns[right], return_inverse=True)
        values = ints(np.bincount(at, self.values[left] * other.values[right], len(codes)))
        return Weights(*np.divmod(codes, width), values).where(values != 0)


def is_whole(expr: Expr) -> bool:
    """Whether it is known, and a whole number in each row."""
    return expr.known and bool((np.abs(expr.array) < 2**31).all() and (expr.array % 1 == 0).all())


class CountSums:
    """Gives each distinct sum of counts a cell of its own. A count is a sum too.

    With those cells in a density, a move that keeps a sum does not reach the terms that read it.
    """

    def __init__(self, memory: Memory, counts: Ints) -> None:
        self.memory = memory
        self.counts = counts
        ones = np.ones(len(counts), dtype=np.int64)
        self.members = Weights(counts, counts, ones)  # by a sum's cell, and a count's
        self.cells = np.append(ZERO_CELL, counts)  # of the sums
        # A count's key is random, and keys add up as counts do, so equal sums have equal keys.
        self._keys = np.append(0, np.random.default_rng(0).integers(2**63, size=len(counts)))

    @property
    def step(self) -> Assign:
        """The step that computes the sums of several counts."""
        sums = self.members.where(~np.isin(self.members.rows, self.counts))
        empty = np.setdiff1d(self.cells[1:], self.members.rows)
        pieces = Piece(sums.rows, data(sums.values) * load(sums.columns)), Piece(empty, ZERO)
        return Assign(tuple(filter(len, pieces)), "add")

    def separate(self, expr: Expr) -> tuple[Expr, Expr]:
        """The summands that are whole multiples of sums, and the others."""
        parts = summands(expr)
        multiples = [part for part in parts if self._is_multiple(part)]
        return total(multiples), total(part for part in parts if part not in multiples)

    def cells_of(self, multiples: Expr, count: int) -> Ints:
        """For each of `count` rows of such summands, the cell with their sum."""
        rows = np.arange(count)
        weights = self._weights_of([Piece(rows, multiples)])
        keys = self._keys_of(weights, count)
        fresh, first = np.unique(keys, return_index=True)
        is_new = ~np.isin(fresh, self._keys)
        cells = self.memory.allocate(is_new.sum())
        chosen = Weights(cells, first[is_new], np.ones(len(cells), dtype=np.int64))
        self._add(cells, fresh[is_new], chosen.times(weights))
        order = np.argsort(self._keys, kind="stable")
        return np.asarray(self.cells[order[np.searchsorted(self._keys, keys, sorter=order)]])

    def adopt(self, steps: Iterable[Step]) -> list[Step]:
        """Make sums of the cells that steps only add counts into. Return the other steps."""
        others: list[Step] = []
        for group in Flow(steps, self.memory.size).groups:
            step = group.units[0]
            if group.links or not isinstance(step, Assign) or not self._only_adds(step):
                others += group.units
                continue
            weights = self._weights_of(step.pieces)
            keys = self._keys_of(weights, step.cells.max() + 1)
            self._add(step.cells, keys[step.cells], weights)
        return others

    def put_into(self, expr: Expr) -> Expr:
        """The expression with the cell of each sum in its place."""

        def with_cell(node: Expr) -> Expr:
            if node.op != "add":
                return node
            multiples, others = self.separate(node)
            if multiples.op != "add":
                return node
            count = max(len(leaf.array) for each in multiples.args for leaf in coefficient(each))
            return load(self.cells_of(multiples, count)) + others

        return rewrite(expr, with_cell)

    def _is_multiple(self, part: Expr) -> bool:
        weight, leaf = coefficient(part)
        return (
            leaf.op == "load" and is_whole(weight) and bool(np.isin(leaf.array, self.cells).all())
        )

    def _only_adds(self, step: Assign) -> bool:
        parts = (part for piece in step.pieces for part in summands(piece.value))
        is_plain = step.combine in ("", "add") and not step.barrier
        return is_plain and all(map(self._is_multiple, parts))

    def _weights_of(self, pieces: Iterable[Piece]) -> Weights:
        """The weight of each count, by the cells of some pieces of multiples."""
        parts = []
        for piece in pieces:
            for weight, leaf in map(coefficient, summands(piece.value)):
                arrays = (broadcast_rows(ints(each.array), len(piece)) for each in (leaf, weight))
                parts.append(Weights(piece.cells, *arrays))
        return Weights.joined(parts).times(self.members)

    def _keys_of(self, weights: Weights, count: int) -> Ints:
        order = np.argsort(self.counts)
        places = order[np.searchsorted(self.counts, weights.columns, sorter=order)]
        keys = np.zeros(count, dtype=np.int64)
        np.add.at(keys, weights.rows, weights.values * self._keys[1 + places])  # it wraps around
        return keys

    def _add(self, cells: Ints, keys: Ints, members: Weights) -> None:
        self.cells = np.append(self.cells, cells)
        self._keys = np.append(self._keys, keys)
        self.members = Weights.joined([self.members, members])
