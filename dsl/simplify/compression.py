"""Compressing the data: identical rows become weights, and sums of squares their statistics."""

from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from bmodel.dsl.ir.expr import Expr, coefficient, columns, data, postorder, summands, take, total
from bmodel.dsl.ir.graph import Graph, Term
from bmodel.dsl.ir.rows import Ints, Mask, broadcast_rows, first_rows, label_rows
from bmodel.dsl.ir.steps import Piece
from bmodel.dsl.simplify.normal_form import with_terms
from bmodel.dsl.simplify.squares import WORTHWHILE, SquareCompressor

AnyPiece = TypeVar("AnyPiece", bound=Piece)


def compress_data(graph: Graph) -> Graph:
    """The same density, in terms with fewer rows."""
    squares = SquareCompressor(graph)
    terms = []
    for term in graph.terms:
        if term.hard:
            terms.append(_without_repeats(term))
        else:
            terms += [each for part in squares.compress(term) for each in merge_rows(part)]
    return with_terms(graph, terms, [*graph.steps, *squares.builder.steps])


def is_costly(expr: Expr) -> bool:
    """Whether it holds more than sums, products and squares, beyond what all its rows share."""
    return any(
        node.args
        and node.uniform == expr.uniform
        and node.op not in ("add", "mul", "plus", "times", "written", "pick")
        and not (node.op == "pow" and node.args[1].number == 2)
        for node in postorder(expr)
    )


@dataclass(frozen=True)
class _Summand:
    """A known weight times the rest, with equal labels for the rows whose rest is the same."""

    weight: Expr
    rest: Expr
    labels: Ints

    @property
    def shrinks(self) -> bool:
        return bool(self.labels.max() + 1 < len(self.labels))


def merge_rows(piece: AnyPiece, by_cell: bool = False) -> list[AnyPiece]:
    """Merge the rows of a summed piece that differ only in a known factor, summand by summand.

    With `by_cell`, only rows of the same cell are merged.
    """
    count = len(piece)
    if count == 1:
        return [piece]
    keys = [piece.cells] if by_cell else []

    def labelled(summand: Expr) -> _Summand:
        weight, rest = coefficient(summand)
        return _Summand(
            weight, rest, label_rows([*keys, *columns(rest)], count, WORTHWHILE * count)
        )

    parts = piece.value.args if piece.value.op == "add" else (piece.value,)
    opened = [list(map(labelled, summands(part))) for part in parts]
    all_shrink = all(each.shrinks for inner in opened for each in inner)
    kept = []
    merged: dict[bytes, tuple[Ints, list[Expr]]] = {}  # by labelling: its rows and its summands
    for part, inner in zip(parts, opened, strict=True):
        # If a loop over all the rows stays, a cheap part may as well stay in it.
        if not all(each.shrinks for each in inner) or not (
            all_shrink or part.known or is_costly(part)
        ):
            kept.append(part)
            continue
        for each in inner:
            rows, values = merged.setdefault(each.labels.tobytes(), (first_rows(each.labels), []))
            weights = np.bincount(each.labels, broadcast_rows(each.weight.array, count))
            values.append(data(weights) * take(each.rest, rows))
    pieces = [
        replace(piece, cells=piece.cells[rows], value=total(values))
        for rows, values in merged.values()
    ]
    if kept:
        pieces.append(piece.to(total(kept)))
    if by_cell:
        return pieces
    return [part for each in pieces for part in each.where(_has_weight(each))]


def _has_weight(piece: Piece) -> Mask:
    """The rows in which some summand's known factor is not zero."""
    has_weight = np.zeros(len(piece), dtype=bool)
    for part in summands(piece.value):
        weight, _ = coefficient(part)
        has_weight |= weight.array != 0
    return has_weight


def _without_repeats(term: Term) -> Term:
    """A condition needs each distinct row only once."""
    labels = label_rows(columns(term.value), len(term), WORTHWHILE * len(term))
    return term if labels.max() + 1 == len(term) else term.take(first_rows(labels))
