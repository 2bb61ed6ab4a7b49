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
    mask_of,
    rows_by_label,
)
from bmodel.dsl.ir.steps import Assign, Piece, Step
from bmodel.dsl.simplify.algebra import Algebra
from bmodel.dsl.simplify.ranges import Ranges
from bmodel.dsl.simplify.ties import ORDERED, unmarked

AnyPiece = TypeVar("AnyPiece", bound=Piece)

# What a load reads, if not a definition. Those are numbered from 0.
_STORED = -1
_KNOWN = -2

_LARGEST_DEFINITION = 200  # operations. A larger one stays a step, so expressions stay bounded.
_MOST_PARTS = 24  # into which a piece or a reduction may split
_MOST_OPERATIONS = 1500  # that inlining may add to one piece, in all its parts
_DEEPEST = 8  # rounds of splitting one piece
_ALWAYS_UNROLLED = 4  # terms of a reduction
_LIGHT_TERM = 12  # operations
_TERMS_IN_ALL_PARTS = 24  # that a reduction may be written out to, however narrow each must be


class Inliner:
    """Holds the definitions met so far. Call it on a piece to have them put in, and simplified.

    A piece is split where its rows read different definitions.
    """

    def __init__(self, ranges: Ranges) -> None:
        self.ranges = ranges
        self.memory = ranges.memory
        self._algebra = Algebra(ranges)
        self._definitions: list[Expr] = []
        self._sizes: list[int] = []  # of the definitions, in operations
        # For each cell, its definition's number less _STORED, so that 0 is none, and its row there.
        self._definition_of = np.zeros(0, dtype=np.int32)
        self._row_of = np.zeros(0, dtype=np.int32)

    def define(self, step: Step) -> None:
        """Let later pieces inline the step, if it is a plain assignment."""
        self._grow()
        if not isinstance(step, Assign) or step.combine or step.barrier:
            return
        for piece in step.pieces:
            if (size := len(postorder(piece.value))) <= _LARGEST_DEFINITION:
                self._definition_of[piece.cells] = len(self._definitions) - _STORED
                self._row_of[piece.cells] = np.arange(len(piece))
                self._definitions.append(unmarked(piece.value))
                self._sizes.append(size)

    def __call__(self, piece: AnyPiece, depth: int = 0) -> list[AnyPiece]:
        self._grow()
        may_split = depth < _DEEPEST
        sources = {leaf: self._sources(leaf) for leaf in loads(piece.value)}
        spans = {leaf: _least_and_most(found) for leaf, found in sources.items()}
        added = sum(self._sizes[most] for _, most in spans.values() if most >= 0)
        mixed = [sources[leaf] for leaf, (least, most) in spans.items() if least != most]
        if mixed and may_split:
            labels = label_rows(mixed, len(piece))
            parts = labels.max() + 1
            size = added + len(postorder(piece.value))
            if parts <= _MOST_PARTS and parts * size <= _MOST_OPERATIONS:
                return self.all(piece.split(labels), depth + 1)
        replacements = {
            leaf: take(self._definitions[most], ints(self._row_of[leaf.array]))
            for leaf, (least, most) in spans.items()
            if least == most >= 0 and added <= _MOST_OPERATIONS
        }
        piece = piece.to(self._algebra(substitute(piece.value, replacements)))
        if not may_split:
            return [piece]
        for node in postorder(piece.value):
            if node.op == "ifelse" and node.args[0].known:
                return self.all(piece.split(ints(node.args[0].array != 0)), depth + 1)
        new_loads = (leaf for leaf in loads(piece.value) if leaf not in sources)
        if any(self._sources(leaf).max() >= 0 for leaf in new_loads):
            return self(piece, depth + 1)  # a random index turned out to be known
        return [piece]

    def all(self, pieces: Iterable[AnyPiece], depth: int = 0) -> list[AnyPiece]:
        return [done for piece in pieces for done in self(piece, depth)]

    def _grow(self) -> None:
        """Cover the cells that memory has gained."""
        if len(self._row_of) < self.memory.size:
            # Zeros that are never written take no memory.
            both = np.zeros((2, self.memory.size * 5 // 4), dtype=np.int32)
            defined = np.flatnonzero(self._definition_of)
            both[0, defined] = self._definition_of[defined]
            both[1, defined] = self._row_of[defined]
            self._definition_of, self._row_of = both
            self.ranges.grow()

    def _sources(self, leaf: Expr) -> Ints:
        """For each row, the definition that the load reads, or else _STORED or _KNOWN."""
        found = ints(self._definition_of[leaf.array]) + _STORED
        known = self.memory.known[leaf.array]
        # Beside continuous unknowns, a constant is not worth a piece of its own.
        if known.any() and ((found >= 0) | (self.ranges.whole[leaf.array] & ~known)).any():
            found[known] = _KNOWN
        return found


def _least_and_most(numbers: Ints) -> tuple[int, int]:
    return numbers.item(numbers.argmin()), numbers.item(numbers.argmax())


def unroll_reduction(step: Step, widest: int) -> list[Step]:
    """Write a reduction of up to `widest` terms out in full, so that it can be inlined."""
    if not isinstance(step, Assign) or not step.combine:
        return [step]
    cells = step.cells
    places = [np.searchsorted(cells, piece.cells) for piece in step.pieces]
    counts = [np.bincount(place, minlength=len(cells)) for place in places]
    widths = sum(counts, np.zeros(len(cells), dtype=np.int64))
    narrow = widths <= min(widest, _widest_worth_unrolling(step))
    # Cells that take as many terms from each piece share a formula.
    groups = rows_by_label(label_rows([*counts, narrow], len(cells)))
    parts = [rows for rows in groups if narrow[rows[0]]]
    terms = sum(widths[rows[0]] for rows in parts)
    if not parts or len(parts) > _MOST_PARTS or terms > max(widest, _TERMS_IN_ALL_PARTS):
        return [step]
    orders = [np.argsort(place, kind="stable") for place in places]
    pieces = []
    for rows in parts:
        values = []
        for piece, order, count in zip(step.pieces, orders, counts, strict=True):
            starts = (np.cumsum(count) - count)[rows]
            values += [take(piece.value, order[starts + k]) for k in range(count[rows[0]])]
        pieces.append(Piece(cells[rows], reduce_values(step.combine, values)))
    return [Assign(tuple(pieces)), *step.only(mask_of(cells.max() + 1, cells[~narrow]))]


def _widest_worth_unrolling(step: Assign) -> int:
    """A few long sums are better left as loops, and so are long sums of large expressions."""
    width = len(step.cells)
    if max(piece.value.weight for piece in step.pieces) > _LIGHT_TERM:
        width = min(width, 2 * _ALWAYS_UNROLLED)
    return max(_ALWAYS_UNROLLED, width)


def reduce_values(op: str, values: list[Expr]) -> Expr:
    """The sum, product, maximum or minimum of the values, as one expression."""
    if op in ORDERED and any(unmarked(value) is not value for value in values):
        return apply("written", apply(ORDERED[op], *map(unmarked, values)))
    if len(values) == 1:
        return values[0]
    if op in ("add", "mul"):
        return apply(op, *values)
    middle = len(values) // 2
    return apply(op, reduce_values(op, values[:middle]), reduce_values(op, values[middle:]))


def expand_random_indices(piece: AnyPiece, wanted: Mask, limit: int) -> AnyPiece | None:
    """In a piece that is summed, write out each random index that selects wanted cells.

    f(x[k]) becomes the rows (k == 1) f(x[1]), (k == 2) f(x[2]), ... Return None past `limit` rows.
    """
    for _ in range(_DEEPEST):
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
        piece = piece.take(rows)
        index = take(index, rows)
        value = data(places + 1)
        piece = piece.to(apply("eq", index, value) * substitute(piece.value, {index: value}))
    return None
