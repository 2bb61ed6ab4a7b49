"""Substituting deterministic nodes into the expressions that read them."""

from collections.abc import Iterable
from typing import TypeVar

import numpy as np

from bmodel.dsl.ir.expr import Expr, apply, data, loads, postorder, substitute, take
from bmodel.dsl.ir.rows import (
    Ints,
    Mask,
    broadcast_rows,
    expand_counts,
    ints,
    label_rows,
    rows_by_label,
)
from bmodel.dsl.ir.steps import Assign, Piece, Step
from bmodel.dsl.simplify.algebra import Algebra
from bmodel.dsl.simplify.ranges import Ranges
from bmodel.dsl.simplify.ties import ORDERED, unmarked

AnyPiece = TypeVar("AnyPiece", bound=Piece)

STORED, KNOWN = -1, -2
LARGEST = 200  # a larger definition stays a step, which bounds the growth of expressions
MOST_PARTS = 24
MOST_OPERATIONS = 1500  # that inlining may add to one piece, in all its parts
ALWAYS_UNROLLED, LIGHT = 4, 12
DEEPEST = 8


class Inliner:
    """Holds the definitions met so far. A piece is split where its rows read different ones."""

    def __init__(self, ranges: Ranges) -> None:
        self.ranges, self.memory, self.algebra = ranges, ranges.memory, Algebra(ranges)
        self.definitions: list[Expr] = []
        self.sizes: list[int] = []
        self.definition = np.zeros(0, dtype=np.int32)
        self.row = np.zeros(0, dtype=np.int32)

    def grow(self) -> None:
        if len(self.row) < self.memory.size:
            # Zeros that are never written take no memory.
            defined, size = np.flatnonzero(self.definition), self.memory.size * 5 // 4
            both = np.zeros((2, size), dtype=np.int32)
            both[:, defined] = self.definition[defined], self.row[defined]
            self.definition, self.row = both
            self.ranges.grow()

    def define(self, step: Step) -> None:
        self.grow()
        if isinstance(step, Assign) and not step.combine and not step.barrier:
            for piece in step.pieces:
                if (size := len(postorder(piece.value))) <= LARGEST:
                    self.definition[piece.cells] = len(self.definitions) - STORED
                    self.row[piece.cells] = np.arange(len(piece))
                    self.definitions.append(unmarked(piece.value))
                    self.sizes.append(size)

    def sources(self, leaf: Expr) -> Ints:
        """For each row, the definition that the load reads."""
        found, known = ints(self.definition[leaf.array]) + STORED, self.memory.known[leaf.array]
        # Beside continuous unknowns, a constant is not worth a piece of its own.
        if known.any() and ((found >= 0) | (self.ranges.whole[leaf.array] & ~known)).any():
            found[known] = KNOWN
        return found

    def __call__(self, piece: AnyPiece, depth: int = 0) -> list[AnyPiece]:
        self.grow()
        sources = {leaf: self.sources(leaf) for leaf in loads(piece.value)}
        mixed = [found for found in sources.values() if found.min() != found.max()]
        added = sum(self.sizes[found.max()] for found in sources.values() if found.max() >= 0)
        if (
            mixed
            and depth < DEEPEST
            and (parts := (labels := label_rows(mixed, len(piece))).max() + 1) <= MOST_PARTS
        ):
            if parts * (added + len(postorder(piece.value))) <= MOST_OPERATIONS:
                return [done for part in piece.split(labels) for done in self(part, depth + 1)]
        replacements = {
            leaf: take(self.definitions[found[0]], ints(self.row[leaf.array]))
            for leaf, found in sources.items()
            if found.min() == found.max() >= 0 and added <= MOST_OPERATIONS
        }
        piece = piece.to(self.algebra(substitute(piece.value, replacements)))
        if depth < DEEPEST:
            for node in postorder(piece.value):
                if node.op == "ifelse" and node.args[0].known:
                    return [
                        d
                        for part in piece.split(ints(node.args[0].array != 0))
                        for d in self(part, depth + 1)
                    ]
            if any(
                leaf not in sources and self.sources(leaf).max() >= 0 for leaf in loads(piece.value)
            ):
                return self(piece, depth + 1)  # a random index turned out to be known
        return [piece]

    def all(self, pieces: Iterable[AnyPiece]) -> list[AnyPiece]:
        return [done for piece in pieces for done in self(piece)]


def unroll_reduction(step: Step, widest: int) -> list[Step]:
    """Write a narrow reduction out in full, so that it can be inlined."""
    if not isinstance(step, Assign) or not step.combine:
        return [step]
    cells = step.cells
    places = [np.searchsorted(cells, piece.cells) for piece in step.pieces]
    counts = [np.bincount(place, minlength=len(cells)) for place in places]
    widths = sum(counts, np.zeros(len(cells), dtype=np.int64))
    # A few long sums are better left as loops, and so are long sums of large expressions.
    light = max(piece.value.weight for piece in step.pieces) <= LIGHT
    narrow = widths <= min(
        widest, max(ALWAYS_UNROLLED, len(cells) if light else min(len(cells), 2 * ALWAYS_UNROLLED))
    )
    parts = [
        rows for rows in rows_by_label(label_rows([*counts, narrow], len(cells))) if narrow[rows[0]]
    ]
    if (
        not parts
        or len(parts) > MOST_PARTS
        or sum(widths[rows[0]] for rows in parts) > max(widest, 24)
    ):
        return [step]
    orders = [np.argsort(place, kind="stable") for place in places]
    pieces = []
    for rows in parts:
        values = [
            take(piece.value, order[(np.cumsum(count) - count)[rows] + k])
            for piece, order, count in zip(step.pieces, orders, counts, strict=True)
            for k in range(count[rows[0]])
        ]
        pieces.append(Piece(cells[rows], reduce_values(step.combine, values)))
    keep = np.zeros(cells.max() + 1, dtype=bool)
    keep[cells[~narrow]] = True
    return [Assign(tuple(pieces)), *step.only(keep)]


def reduce_values(op: str, values: list[Expr]) -> Expr:
    if op in ORDERED and any(unmarked(value) is not value for value in values):
        return apply("written", apply(ORDERED[op], *map(unmarked, values)))
    if op in ("add", "mul") or len(values) <= 2:
        return apply(op, *values) if len(values) > 1 else values[0]
    return apply(
        op,
        reduce_values(op, values[: len(values) // 2]),
        reduce_values(op, values[len(values) // 2 :]),
    )


def expand_random_indices(piece: AnyPiece, wanted: Mask, limit: int) -> AnyPiece | None:
    """In a piece that is summed, write out each random index that selects wanted cells.

    f(x[k]) becomes the rows (k == 1) f(x[1]), (k == 2) f(x[2]), ... Return None past `limit` rows.
    """
    for _ in range(DEEPEST):
        picks = (node for node in postorder(piece.value) if node.op == "pick")
        chosen = next(
            (node for node in picks if Piece(piece.cells, node).reads(wanted).any()), None
        )
        if chosen is None:
            return piece
        index, _, extent = chosen.args[:3]
        sizes = ints(broadcast_rows(extent.array, len(piece)))
        if sizes.sum() > limit or Piece(piece.cells, index).reads(wanted).any():
            return None
        rows, places = expand_counts(sizes)
        piece, index, value = piece.take(rows), take(index, rows), data(places + 1)
        piece = piece.to(apply("eq", index, value) * substitute(piece.value, {index: value}))
    return None
