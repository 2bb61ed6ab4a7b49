"""Steps that solve a sparse normal system: its mean and log determinant, or a draw from it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from bmodel.dsl.ir.expr import ZERO, Expr, apply, load, take, total
from bmodel.dsl.ir.rows import (
    Ints,
    concat_indices,
    dense_rank,
    distinct,
    expand_counts,
    ints,
    rows_by_label,
    starts_of,
)
from bmodel.dsl.ir.steps import Assign, Call, Piece
from bmodel.dsl.lowering.builder import Builder
from bmodel.dsl.lowering.formulas import operate
from bmodel.stdlib.routines.sparse import GAUSSIAN_DRAW, GAUSSIAN_MEAN

SMALL_BLOCK = 4  # up to this size, blocks are solved by formulas, many at a time
ALWAYS_DENSE = 48


@dataclass(frozen=True)
class CholeskyFactor:
    """The pattern of L, as sorted codes column * size + row, after putting site i at place[i]."""

    place: Ints
    codes: Ints

    @cached_property
    def counts(self) -> Ints:
        return np.bincount(self.codes // len(self.place))

    def entry(self, i: Ints, j: Ints) -> Ints:
        return np.asarray(
            np.searchsorted(self.codes, np.minimum(i, j) * len(self.place) + np.maximum(i, j))
        )

    def structure(self) -> Ints:
        """See `stdlib.routines.sparse`."""
        columns, rows = np.divmod(self.codes, len(self.place))
        starts = np.append(0, np.cumsum(self.counts))
        tails = starts[columns + 1] - np.arange(len(rows))
        listed = np.flatnonzero((rows != columns) & (tails != self.counts[rows]))
        which, steps = expand_counts(tails[listed])
        lists = np.full(len(rows), -1)
        lists[listed] = len(starts) + 2 * len(rows) + starts_of(tails[listed])
        return concat_indices(
            [starts, rows, lists, self.entry(rows[listed[which]], rows[listed[which] + steps])]
        )


def factored_like(size: int, i: Ints, j: Ints, ordering: str) -> Any:
    """Have SuperLU order and factor a matrix of this pattern in which nothing cancels."""
    from scipy.sparse import coo_array, diags_array
    from scipy.sparse.linalg import splu

    links = coo_array((np.ones(2 * len(i)), (np.append(i, j), np.append(j, i))), (size, size))
    matrix = (diags_array(links.sum(axis=0) + 1e-9) - links).tocsc()
    options = {"SymmetricMode": True, "Equil": False}
    return splu(matrix, ordering, diag_pivot_thresh=0, relax=1, panel_size=1, options=options)


def sparse_factor(size: int, i: Ints, j: Ints) -> CholeskyFactor:
    """Sites that meet very many others go last: minimum degree takes quadratic time over them."""
    hub = np.bincount(np.append(i, j), minlength=size) > 10 * np.sqrt(size)
    rest = ~(hub[i] | hub[j])
    done = factored_like(size, i[rest], j[rest], "MMD_AT_PLUS_A")
    place = ints(done.perm_c)
    if hub.any():
        place = dense_rank(place + size * hub)[0]
        done = factored_like(size, place[i], place[j], "NATURAL")
        place = ints(done.perm_c)[place]
    lower = done.L.tocoo()
    return CholeskyFactor(place, np.sort(ints(lower.col) * size + lower.row))


class System:
    """H x = b, from pieces that add to H's lower triangle and to b. See `Quadratic`."""

    def __init__(self, size: int, precision: list[Piece], shift: list[Piece]) -> None:
        self.size, self.precision, self.shift = size, precision, shift
        self.codes = distinct(concat_indices(piece.cells for piece in precision))
        self.j, self.i = np.divmod(self.codes, size)

    @cached_property
    def blocks(self) -> list[Ints] | None:
        """If H falls into small blocks, their sites: a matrix for each size of block."""
        leader = np.arange(self.size)
        for _ in range(SMALL_BLOCK):
            np.minimum.at(leader, self.i, leader[self.j])
            np.minimum.at(leader, self.j, leader[self.i])
        sizes = np.bincount(leader)[leader]
        if (leader[self.i] != leader[self.j]).any() or sizes.max() > SMALL_BLOCK:
            return None
        return [
            sites[np.argsort(leader[sites], kind="stable")].reshape(-1, sizes[sites[0]])
            for sites in rows_by_label(sizes)
        ]

    @cached_property
    def factor(self) -> CholeskyFactor:
        size = self.size
        if len(self.codes) > size * size / (8 if size <= ALWAYS_DENSE else 3):
            columns, rows = np.triu_indices(size)
            return CholeskyFactor(np.arange(size), columns * size + rows)
        return sparse_factor(size, self.i, self.j)

    @property
    def work(self) -> float:
        """The multiply-adds of one factorisation."""
        if self.blocks is not None:
            return sum(len(block) * block.shape[1] ** 3 / 6 for block in self.blocks)
        return float((self.factor.counts.astype(float) ** 2).sum() / 2)

    def solved(self, builder: Builder, random: bool) -> tuple[list[Piece], list[Piece]]:
        """Pieces, by site, of the mean or a draw, and pieces that add up to logdet(H)."""
        if self.blocks is None:
            return self.by_routine(builder, random)
        entries = [
            Piece(np.searchsorted(self.codes, piece.cells), piece.value) for piece in self.precision
        ]
        matrix = builder.gather_all(entries, len(self.codes) + 1)  # the last is 0
        shift = builder.gather_all(self.shift, self.size)
        parts = [
            self.by_formula(builder.over(len(block)), block, matrix, shift, random)
            for block in self.blocks
        ]
        return [piece for values, _ in parts for piece in values], [logdet for _, logdet in parts]

    def by_formula(
        self, builder: Builder, block: Ints, matrix: Expr, shift: Expr, random: bool
    ) -> tuple[list[Piece], Piece]:
        def element(a: int, b: int) -> Expr:
            codes = block[:, b] * self.size + block[:, a]
            at = np.where(
                np.isin(codes, self.codes), np.searchsorted(self.codes, codes), len(self.codes)
            )
            return take(matrix, at)

        width = block.shape[1]
        h = [[element(a, b) for b in range(a + 1)] for a in range(width)]
        x = [take(shift, block[:, a]) for a in range(width)]
        for j in range(width):
            for a in range(j + 1, width):
                weight = h[a][j] / h[j][j]
                x[a] -= weight * x[j]
                for b in range(j + 1, a + 1):
                    h[a][b] -= weight * h[b][j]
        for j in reversed(range(width)):
            x[j] = (x[j] - total(h[a][j] * x[a] for a in range(j + 1, width))) / h[j][j]
            if random:
                x[j] += (
                    builder.reduce("add", operate(builder, "random_normal", ZERO)) * h[j][j] ** -0.5
                )
        logdet = total(apply("log", h[j][j]) for j in range(width))
        return [Piece(block[:, a], x[a]) for a in range(width)], Piece(block[:, 0], logdet)

    def by_routine(self, builder: Builder, random: bool) -> tuple[list[Piece], list[Piece]]:
        factor, size, memory = self.factor, self.size, builder.memory
        count, place = len(factor.codes), factor.place
        inputs, outputs = memory.allocate(count + size), memory.allocate(size + 1 + 2 * count)
        pieces = [
            Piece(inputs[factor.entry(*place[np.stack(np.divmod(p.cells, size))])], p.value)
            for p in self.precision
        ]
        pieces += [Piece(inputs[count + place[piece.cells]], piece.value) for piece in self.shift]
        step = Assign(tuple(pieces), "add")
        memory.fix(np.setdiff1d(inputs, step.cells, assume_unique=True), 0)
        builder.emit(step)
        spans = (inputs[:1], ints([len(inputs)]), outputs[:1], ints([len(outputs)]), ints([size]))
        builder.emit(Call(GAUSSIAN_DRAW if random else GAUSSIAN_MEAN, *spans, factor.structure()))
        return [Piece(np.arange(size), load(outputs[place]))], [
            Piece(ints([0]), load(outputs[size]))
        ]
