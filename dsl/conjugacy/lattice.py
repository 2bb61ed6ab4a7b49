"""Moves between the whole-number solutions of linear equations, such as tables with margins.

A basis of the null space is not enough: bounds can block each of its moves, though a sum of them
would fit. The Graver basis (Graver 1975) connects the solutions under any bounds. It can be huge,
so we start from its likeliest members and complete it as far as a budget allows.
"""

from collections.abc import Iterator
from fractions import Fraction
from itertools import combinations, islice
from math import lcm

import numpy as np

from bmodel.dsl.ir.rows import Floats, Ints, Mask, ints, label_rows, rows_by_label

_LARGEST_DENOMINATOR = 10**6  # of the fraction that a coefficient is taken for
_BASES = 12  # each from another order of the cells
_SWAPS_PER_CELL = 30  # that are kept
_MOST_PAIRS = 1500  # that the completion tries
_MOST_COMPLETED = 300  # moves, beyond which a few more would not help


def _whole_matrix(matrix: Floats) -> Ints:
    """The same equations with whole coefficients."""
    whole = np.zeros(matrix.shape, dtype=np.int64)
    for row, scaled in zip(matrix, whole, strict=True):
        ratios = (Fraction(x).limit_denominator(_LARGEST_DENOMINATOR) for x in np.unique(row))
        scaled[:] = np.rint(row * lcm(*(ratio.denominator for ratio in ratios)))
    return whole


def forced_cells(matrix: Floats, totals: Floats, lower: Floats, upper: Floats) -> Mask:
    """The cells that must sit on a bound, as those under a margin of zero must."""
    lower = lower.copy()
    upper = upper.copy()
    while True:
        before = lower == upper
        for row, total in zip(matrix, totals, strict=True):
            at = np.flatnonzero(row)
            least = np.where(row[at] > 0, lower[at], upper[at])
            most = np.where(row[at] > 0, upper[at], lower[at])
            for extreme in (least, most):
                if row[at] @ extreme == total:
                    lower[at] = upper[at] = extreme
        if np.array_equal(before, lower == upper):
            return np.asarray(before)


def _lattice_basis(matrix: Ints, order: Ints) -> Ints:
    """Rows whose whole multiples add up to every whole solution of matrix @ x = 0.

    Euclid's algorithm clears one equation at a time. `order` breaks ties between pivots.
    """
    basis = np.eye(matrix.shape[1], dtype=np.int64)[order]
    for equation in matrix:
        at = np.flatnonzero(equation)
        residuals = basis[:, at] @ equation[at]
        while len(open_rows := np.flatnonzero(residuals)) > 1:
            pivot = open_rows[np.argmin(np.abs(residuals[open_rows]))]
            others = open_rows[open_rows != pivot]
            multiples = ints(np.rint(residuals[others] / residuals[pivot]))
            basis[others] -= multiples[:, None] * basis[pivot]
            residuals[others] -= multiples * residuals[pivot]
        basis = basis[residuals == 0]
    return basis


def _swaps(matrix: Ints, rng: np.random.Generator) -> Iterator[Ints]:
    """Moves that add 1 to two cells and take 1 from two: in a table, a rectangle's corners."""
    count = matrix.shape[1]
    first, second = np.triu_indices(count, 1)
    # Pairs of cells that do the same to a random mix of the equations are alike in all of them.
    mixed = rng.integers(2**40, size=len(matrix)) @ matrix
    alike = rows_by_label(label_rows([mixed[first] + mixed[second]], len(first)))
    for place in rng.permutation(len(alike)):
        for up, down in islice(combinations(alike[place], 2), count):
            move = np.zeros(count, dtype=np.int64)
            move[[first[up], second[up]]] += 1
            move[[first[down], second[down]]] -= 1
            if not (matrix @ move).any():
                yield move


def _remainder(move: Ints, moves: Ints) -> Ints:
    """What is left after taking away moves that go part of its way in every cell."""
    while move.any():
        fits = ((moves * move >= 0) & (np.abs(moves) <= np.abs(move))).all(axis=1)
        if not fits.any():
            break
        part = moves[np.argmax(fits)]
        move = move - (move[part != 0] // part[part != 0]).min() * part
    return move


def _completion(moves: Ints) -> Ints:
    """Pottier's completion: add each sum of two moves that the others cannot make up."""
    signed = np.vstack([moves, -moves])
    found = list(moves)
    # The list grows while it is read, so new moves are paired too.
    pairs = ((move, other) for place, move in enumerate(found) for other in found[:place])
    for move, other in islice(pairs, _MOST_PAIRS):
        for partner in (other, -other):
            if (move * partner < 0).any() and (rest := _remainder(move + partner, signed)).any():
                found.append(rest)
                signed = np.vstack([signed, rest, -rest])
        if len(found) > _MOST_COMPLETED:
            break
    return ints(found)


def lattice_moves(matrix: Floats) -> Ints:
    """Short whole solutions of matrix @ x = 0, one in each row, up to their signs."""
    whole = _whole_matrix(matrix)
    count = whole.shape[1]
    rng = np.random.default_rng(0)
    bases = [_lattice_basis(whole, rng.permutation(count)) for _ in range(_BASES)]
    if len(bases[0]) <= 1:
        return bases[0]
    moves = np.vstack([*bases, *islice(_swaps(whole, rng), _SWAPS_PER_CELL * count)])
    leading = moves[np.arange(len(moves)), np.argmax(moves != 0, axis=1)]
    moves = np.unique(moves * np.sign(leading)[:, None], axis=0)
    moves = moves[np.argsort(np.abs(moves).sum(axis=1), kind="stable")]
    return _completion(moves) if len(moves) < _MOST_COMPLETED else moves
