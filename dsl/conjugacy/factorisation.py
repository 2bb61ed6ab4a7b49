"""Steps that solve a sparse normal system: its mean and log determinant, or a draw from it."""

from functools import cached_property
from typing import Any

import numpy as np

from bmodel.dsl.conjugacy.sparse_normal import CholeskyFactor, SparseNormal
from bmodel.dsl.ir.expr import ZERO, Expr, apply, take, total
from bmodel.dsl.ir.rows import (
    Floats,
    Ints,
    concat_indices,
    dense_rank,
    distinct,
    expand_counts,
    ints,
    rows_by_label,
)
from bmodel.dsl.ir.steps import Piece
from bmodel.dsl.lowering.builder import Builder
from bmodel.dsl.lowering.formulas import operate
from bmodel.stdlib.routines.sparse import GAUSSIAN_DRAW, GAUSSIAN_MEAN

SMALL_BLOCK = 4  # up to this size, blocks are solved by formulas, many at a time
# A matrix is taken for dense if its lower triangle has more than a share of size^2 entries.
SMALL_MATRIX = 48
DENSE_SHARE_IF_SMALL = 1 / 8
DENSE_SHARE = 1 / 3
HUB_DEGREE = 10  # a site is a hub if it meets this many times sqrt(size) others
FEW_SITES = 1000  # up to this many are ordered sooner than SciPy is imported
SHORTEST_THINNED = 8  # entries of a column


def symmetric_lu(size: int, i: Ints, j: Ints, half: Floats, ordering: str) -> Any:
    """SuperLU's factors, with no pivoting, of A + A'. The entries `half` add to A[i, j]."""
    from scipy.sparse import csc_array  # slow to load, and seldom needed
    from scipy.sparse.linalg import splu

    triangle = csc_array((half, (i, j)), (size, size))
    matrix = (triangle + triangle.T).tocsc()
    options = {"SymmetricMode": True, "Equil": False}
    return splu(matrix, ordering, diag_pivot_thresh=0, relax=1, panel_size=1, options=options)


def _factor_pattern(size: int, i: Ints, j: Ints, ordering: str) -> Any:
    """Order and factor a matrix of this pattern in which nothing cancels: a graph's Laplacian."""
    sites = np.arange(size)
    diagonal = np.bincount(np.append(i, j), minlength=size) + 1e-9
    half = np.append(np.full(len(i), -1.0), diagonal / 2)
    return symmetric_lu(size, np.append(i, sites), np.append(j, sites), half, ordering)


def sparse_factor(size: int, i: Ints, j: Ints) -> CholeskyFactor:
    """The factor of a matrix with entries at (i, j), in a minimum-degree order."""
    if size <= FEW_SITES:
        return _factor_in_table(size, i, j)
    return _factor_by_superlu(size, i, j)[0]


def thinned_factor(size: int, i: Ints, j: Ints, most_work: float) -> CholeskyFactor:
    """An incomplete factor, whose longest columns lose their weakest fill to keep to this work."""
    factor, strengths = _factor_by_superlu(size, i, j)
    if factor.work <= most_work:
        return factor
    lengths = np.arange(SHORTEST_THINNED, max(factor.counts.max(), SHORTEST_THINNED) + 1)
    longer = len(factor.counts) - np.searchsorted(np.sort(factor.counts), lengths, side="right")
    works = (np.minimum(factor.counts, SHORTEST_THINNED) ** 2).sum() / 2
    works += np.cumsum(longer * (lengths + 0.5))  # if columns are cut to one more than each length
    longest = SHORTEST_THINNED + np.count_nonzero(works <= most_work)
    strengths[factor.entry(factor.place[i], factor.place[j])] = np.inf
    order = np.lexsort([-strengths, factor.codes // size])
    is_kept = np.isinf(strengths)
    is_kept[order[expand_counts(factor.counts)[1] < longest]] = True
    return CholeskyFactor(factor.place, factor.codes[is_kept], is_complete=bool(is_kept.all()))


def _factor_in_table(size: int, i: Ints, j: Ints) -> CholeskyFactor:
    """Eliminate the sites in a table of which meet which. Each leaves its neighbours joined."""
    meets = np.eye(size, dtype=bool)
    meets[i, j] = True
    meets[j, i] = True
    degrees = meets.sum(axis=1)
    place = np.empty(size, dtype=np.int64)
    for turn in range(size):
        site = degrees.argmin()
        if degrees[site] == size - turn:  # all that are left meet each other
            rest = np.flatnonzero(degrees <= size)
            place[rest] = np.arange(turn, size)
            break
        place[site] = turn
        degrees[site] = size + 1
        meets[site, site] = False
        neighbours = np.flatnonzero(meets[site])
        joined = meets[neighbours] | meets[site]
        joined[:, site] = False
        meets[neighbours] = joined
        degrees[neighbours] = joined.sum(axis=1)
    # A site's row has stayed as it was at its turn, when it held its column of the factor.
    np.fill_diagonal(meets, True)
    columns, rows = (place[sites] for sites in np.nonzero(meets))
    return CholeskyFactor(place, np.sort((columns * size + rows)[rows >= columns]))


def _factor_by_superlu(size: int, i: Ints, j: Ints) -> tuple[CholeskyFactor, Floats]:
    """The factor, and the size of each of its entries for the graph's Laplacian.

    Hubs go last, since SuperLU's minimum degree takes quadratic time over them.
    """
    is_hub = np.bincount(np.append(i, j), minlength=size) > HUB_DEGREE * np.sqrt(size)
    rest = ~(is_hub[i] | is_hub[j])
    factors = _factor_pattern(size, i[rest], j[rest], "MMD_AT_PLUS_A")
    place = ints(factors.perm_c)
    if is_hub.any():
        place, _ = dense_rank(np.where(is_hub, place + size, place))
        factors = _factor_pattern(size, place[i], place[j], "NATURAL")
        place = ints(factors.perm_c)[place]
    lower = factors.L.tocoo()
    codes = ints(lower.col) * size + lower.row
    order = np.argsort(codes)
    return CholeskyFactor(place, codes[order]), np.abs(lower.data[order])


class System:
    """H x = b, from pieces that add to H's lower triangle and to b. See `Quadratic`."""

    def __init__(self, size: int, precision: list[Piece], shift: list[Piece]) -> None:
        self.size = size
        self.precision = precision
        self.shift = shift
        self.codes = distinct(concat_indices(piece.cells for piece in precision))
        self.j, self.i = np.divmod(self.codes, size)

    @cached_property
    def blocks(self) -> list[Ints] | None:
        """If H falls into small blocks, their sites: a matrix for each size of block."""
        leader = np.arange(self.size)  # the first site of each site's block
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

    @property
    def is_dense(self) -> bool:
        share = DENSE_SHARE_IF_SMALL if self.size <= SMALL_MATRIX else DENSE_SHARE
        return len(self.codes) > share * self.size**2

    @cached_property
    def factor(self) -> CholeskyFactor:
        size = self.size
        if self.is_dense:
            columns, rows = np.triu_indices(size)
            return CholeskyFactor(np.arange(size), columns * size + rows)
        return sparse_factor(size, self.i, self.j)

    @property
    def work(self) -> float:
        """The multiply-adds of one factorisation."""
        if self.blocks is not None:
            return sum(len(block) * block.shape[1] ** 3 / 6 for block in self.blocks)
        return self.factor.work

    def solve(self, builder: Builder, random: bool) -> tuple[list[Piece], list[Piece]]:
        """Add the steps that solve the system.

        Return pieces, by site, of the mean or of a draw, and pieces that add up to logdet(H).
        """
        if self.blocks is None:
            return self._solve_by_routine(builder, random)
        entries = [
            Piece(np.searchsorted(self.codes, piece.cells), piece.value) for piece in self.precision
        ]
        matrix = builder.gather_all(entries, len(self.codes) + 1)  # the last is 0
        shift = builder.gather_all(self.shift, self.size)
        solution: list[Piece] = []
        logdets = []
        for block in self.blocks:
            x, logdet = self._solve_blocks(builder.over(len(block)), block, matrix, shift, random)
            solution += map(Piece, block.T, x)
            logdets.append(Piece(block[:, 0], logdet))
        return solution, logdets

    def _solve_blocks(
        self, builder: Builder, block: Ints, matrix: Expr, shift: Expr, random: bool
    ) -> tuple[list[Expr], Expr]:
        """Gaussian elimination written out, for a plate of blocks of one size."""

        def element(a: int, b: int) -> Expr:
            codes = block[:, b] * self.size + block[:, a]
            places = np.searchsorted(self.codes, codes)
            return take(matrix, np.where(np.isin(codes, self.codes), places, len(self.codes)))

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
                noise = builder.reduce("add", operate(builder, "random_normal", ZERO))
                x[j] += noise * h[j][j] ** -0.5
        return x, total(apply("log", h[j][j]) for j in range(width))

    def _solve_by_routine(self, builder: Builder, random: bool) -> tuple[list[Piece], list[Piece]]:
        normal = SparseNormal(builder, self.factor)
        normal.add_factoring(self.precision, self.shift)
        routine = GAUSSIAN_DRAW if random else GAUSSIAN_MEAN
        solution = builder.emit(normal.solving(routine, normal.result))
        logdet = builder.memory.read(normal.result[:1])
        return [Piece(np.arange(self.size), solution)], [Piece(ints([0]), logdet)]
