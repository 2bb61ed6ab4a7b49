"""A wide sum or product as a tree of stored parts, so that a change of one term costs a few adds.

Nothing is subtracted, so the result is accurate whatever the sizes of the terms that come and go.
"""

from math import ceil, log

import numpy as np

from bmodel.dsl.ir.expr import load
from bmodel.dsl.ir.memory import Memory
from bmodel.dsl.ir.rows import Ints, concat_indices, expand_counts
from bmodel.dsl.ir.steps import IDENTITY, Assign, Piece
from bmodel.dsl.simplify.inlining import reduce_values

MOST_BRANCHES = 16
MOST_PADDING = 4  # cells for each term, where the sums differ in width


def partial_sums(memory: Memory, step: Assign) -> list[Piece] | None:
    """Pieces that store the step's terms, then sums of a few of those, and so on up to its cells.

    Each level is a matrix with a column for each of the step's cells. None if it would be sparse.
    """
    columns = np.searchsorted(step.cells, concat_indices(piece.cells for piece in step.pieces))
    widths = np.bincount(columns)
    if widths.max() * len(widths) > MOST_PADDING * len(columns):
        return None
    levels = max(ceil(log(widths.max(), MOST_BRANCHES)), 1)
    branches = ceil(widths.max() ** (1 / levels))

    def matrix(rows: int) -> Ints:
        size = ceil(rows / branches) * branches * len(widths)
        first = memory.preset(np.full(size, IDENTITY[step.combine]))
        return first + np.arange(size).reshape(-1, len(widths))

    rows = np.empty_like(columns)
    rows[np.argsort(columns, kind="stable")] = expand_counts(widths)[1]
    below = matrix(widths.max())
    stored = np.split(below[rows, columns], np.cumsum(list(map(len, step.pieces)))[:-1])
    pieces = [Piece(cells, piece.value) for cells, piece in zip(stored, step.pieces, strict=True)]
    while count := len(below) // branches:
        above = matrix(count) if count > 1 else step.cells[None]
        parts = [load(below[k::branches].ravel()) for k in range(branches)]
        pieces.append(Piece(above[:count].ravel(), reduce_values(step.combine, parts)))
        below = above
    return pieces
