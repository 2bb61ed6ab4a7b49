"""Folding the data: identical rows become weights, and sums of squares sufficient statistics."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from bmodel.dsl.ir.expr import (
    ONE,
    ZERO,
    Expr,
    coefficient,
    columns,
    data,
    factors,
    fold,
    postorder,
    product,
    summands,
    take,
    total,
)
from bmodel.dsl.ir.flow import Flow
from bmodel.dsl.ir.graph import Graph, Term
from bmodel.dsl.ir.rows import (
    Floats,
    Ints,
    Mask,
    broadcast_rows,
    distinct,
    first_rows,
    label_rows,
    rows_by_label,
)
from bmodel.dsl.ir.steps import Assign, Piece, Step
from bmodel.dsl.lowering.builder import Builder
from bmodel.dsl.simplify.normal_form import with_terms

AnyPiece = TypeVar("AnyPiece", bound=Piece)

WORTHWHILE = 0.7  # the share of the rows that a fold may leave
MOST_ATOMS = 48
WIDEST_IN_LINE = 32


def is_costly(expr: Expr) -> bool:
    """Whether it holds more than sums, products and squares, beyond what all its rows share."""
    return any(
        node.args
        and node.uniform == expr.uniform
        and node.op not in ("add", "mul", "plus", "times", "written", "pick")
        and not (node.op == "pow" and node.args[1].number == 2)
        for node in postorder(expr)
    )


def merge_rows(piece: AnyPiece, by_cell: bool = False) -> list[AnyPiece]:
    """Merge the rows of a summed piece that differ only in a known factor, summand by summand.

    With `by_cell`, only rows of the same cell are merged.
    """
    count, keys = len(piece), [piece.cells] * by_cell
    if count == 1:
        return [piece]
    outer = piece.value.args if piece.value.op == "add" else (piece.value,)
    labelled = []
    for part in outer:
        inner = [coefficient(each) for each in summands(part)]
        labels = [
            label_rows([*keys, *columns(rest)], count, WORTHWHILE * count) for _, rest in inner
        ]
        labelled.append((part, inner, labels, all(each.max() + 1 < count for each in labels)))
    everything = all(shrinks for *_, shrinks in labelled)
    kept, folds = [], dict[bytes, tuple[Ints, list[Expr]]]()
    for part, inner, labels, shrinks in labelled:
        if not shrinks or not (everything or part.known or is_costly(part)):
            kept.append(part)
            continue
        for (weight, rest), each in zip(inner, labels, strict=True):
            first, values = folds.setdefault(each.tobytes(), (first_rows(each), []))
            values.append(
                data(np.bincount(each, broadcast_rows(weight.array, count))) * take(rest, first)
            )
    pieces = [
        replace(piece, cells=piece.cells[first], value=total(values))
        for first, values in folds.values()
    ]
    pieces += [piece.to(total(kept))] * bool(kept)
    return [
        part for each in pieces for part in (each.where(is_live(each)) if not by_cell else [each])
    ]


def is_live(piece: Piece) -> Mask:
    live = np.zeros(len(piece), dtype=bool)
    for part in summands(piece.value):
        live |= coefficient(part)[0].array != 0
    return live


@dataclass(frozen=True)
class AtomColumns:
    """Row i of a linear form has the sum over j of weights[i, j] times `atom` at rows[i, j]."""

    atom: Expr
    rows: Ints
    weights: Floats


def linear_form(expr: Expr) -> dict[Expr, Expr]:
    """Write an expression as known columns times atoms with as few such columns as can be."""

    def visit(node: Expr, args: list[dict[Expr, Expr]]) -> dict[Expr, Expr]:
        if node.known:
            return {ONE: node}
        form: dict[Expr, Expr] = {}
        if node.op == "add":
            for atom, weight in (item for arg in args for item in arg.items()):
                form[atom] = form.get(atom, ZERO) + weight
        elif node.op == "mul":
            form, only_scaled = {ONE: ONE}, sum(not factor.known for factor in node.args) == 1
            for factor, arg in zip(node.args, args, strict=True):
                if len(arg) > 1 and not only_scaled and all(w.uniform for w in arg.values()):
                    arg = {factor: ONE}
                pairs, form = [(a * b, v * w) for a, v in form.items() for b, w in arg.items()], {}
                for atom, weight in pairs:
                    form[atom] = form.get(atom, ZERO) + weight
        return form if 0 < len(form) <= MOST_ATOMS else {node: ONE}

    return fold(expr, visit)


class SquareFolder:
    """Where rows share their unknowns, the sum of (A u)(B u) needs only the R of [A B] = QR.

    QR never subtracts large squares, so data far from zero keep their precision.
    """

    def __init__(self, graph: Graph) -> None:
        self.flow: Flow[Step] = Flow(graph.steps, graph.memory.size)
        self.builder = Builder(graph.memory)

    def blocks(self, expr: Expr, count: int) -> Iterator[AtomColumns]:
        form = linear_form(expr)
        for atom, weight in sorted(form.items(), key=lambda item: item[0] == ONE):
            weights = broadcast_rows(weight.array, count)[:, None]
            yield self.opened(atom, weights) or AtomColumns(
                atom, np.arange(count)[:, None], weights
            )

    def opened(self, atom: Expr, weights: Floats) -> AtomColumns | None:
        """Look inside an inner product."""
        if (
            atom.op != "load"
            or atom.uniform
            or len(owners := self.flow.parents([(atom.array, atom.array)])) != 1
        ):
            return None
        step = self.flow.units[owners.pop()]
        if not isinstance(step, Assign) or step.combine != "add" or len(step.pieces) != 1:
            return None
        piece, width = step.pieces[0], len(step.pieces[0]) // len(step.cells)
        if (self.flow.owner[atom.array] < 0).any() or not np.array_equal(
            piece.cells, np.repeat(step.cells, width)
        ):
            return None
        rows = np.searchsorted(step.cells, atom.array)[:, None] * width + np.arange(width)
        inner, rest = coefficient(piece.value)
        return None if inner.uniform else AtomColumns(rest, rows, weights * inner.array[rows])

    def __call__(self, term: Term) -> list[Term]:
        kept, folded = [], []
        for part in (parts := summands(term.value)):
            new = self.folded(term.to(part)) if len(term) > 2 else None
            folded += new or []
            kept += [part] * (new is None)
        return [term] if len(kept) == len(parts) else [*folded, term.to(total(kept))]

    def folded(self, term: Term) -> list[Term] | None:
        weight, rest = coefficient(term.value)
        sides, others = [], []
        for factor in factors(rest):
            squared = factor.op == "pow" and factor.args[1].number == 2
            base = factor.args[0] if squared else factor
            if not base.uniform and (base.op == "add" or (squared and base.op == "mul")):
                sides += [base] * (1 + squared)
            else:
                others.append(factor)
        count, scale = len(term), product(others)
        if len(sides) != 2 or not np.isfinite(weight.array).all():
            return None
        forms = [list(self.blocks(side, count)) for side in dict.fromkeys(sides)]
        blocks = [block for form in forms for block in form]
        keys = (key[rows] for b in blocks for key in columns(b.atom) for rows in b.rows.T)
        labels = label_rows([np.sign(weight.array), *columns(scale), *keys], count, count / 2)
        matrix = np.hstack([block.weights for block in blocks])
        # The second side's columns are often the first's again.
        same = label_rows(matrix[:8], matrix.shape[1])
        same = np.where(
            (matrix == matrix[:, first_rows(same)[same]]).all(axis=0),
            first_rows(same)[same],
            np.arange(len(same)),
        )
        used = distinct(same)
        if (
            np.minimum(np.bincount(labels), len(used) - (len(forms) == 1)).sum()
            > WORTHWHILE * count
            or not np.isfinite(matrix).all()
        ):
            return None
        rows, reduced = triangulated(
            matrix[:, used] * np.sqrt(np.abs(weight.array))[:, None], labels
        )
        reduced = reduced[:, np.searchsorted(used, same)]
        varies = np.repeat(
            [block.atom != ONE for block in blocks], [block.rows.shape[1] for block in blocks]
        )
        moving = reduced[:, varies].any(axis=1)
        signed = data(np.sign(weight.array)) * scale
        return [
            replace(
                term,
                cells=term.cells[rows[keep]],
                value=take(signed, rows[keep]) * self.rebuilt(forms, rows[keep], reduced[keep]),
            )
            for keep in (moving, ~moving)
            if keep.any()
        ]

    def rebuilt(self, forms: list[list[AtomColumns]], rows: Ints, reduced: Floats) -> Expr:
        sides, start = [], 0
        for form in forms:
            parts = []
            for block in form:
                weights = reduced[:, start : (start := start + block.rows.shape[1])]
                if weights.shape[1] <= WIDEST_IN_LINE:
                    atoms = (take(block.atom, column) for column in block.rows[rows].T)
                    parts += [data(w) * atom for w, atom in zip(weights.T, atoms, strict=True)]
                elif weights.any():
                    i, j = np.nonzero(weights)
                    products = data(weights[i, j]) * take(block.atom, block.rows[rows[i], j])
                    parts.append(self.builder.gather(products, i, len(rows)))
            sides.append(total(parts))
        return sides[0] ** 2 if len(sides) == 1 else sides[0] * sides[1]


def triangulated(matrix: Floats, labels: Ints) -> tuple[Ints, Floats]:
    """Each group's rows replaced by their R factor, with an original row of the group for each."""
    order, sizes = np.argsort(labels, kind="stable"), np.bincount(labels)
    starts, rows, factors_ = np.cumsum(sizes) - sizes, [], []
    for batch in rows_by_label(sizes):
        members = order[starts[batch][:, None] + np.arange(sizes[batch[0]])]
        r = np.asarray(np.linalg.qr(matrix[members], mode="r"))
        r[np.abs(r) <= 4e-16 * np.abs(r).max(axis=1, keepdims=True)] = 0
        rows.append(members[:, : r.shape[1]].T.ravel())
        factors_.append(r.transpose(1, 0, 2).reshape(-1, matrix.shape[1]))
    return np.concatenate(rows), np.concatenate(factors_)


def without_repeats(term: Term) -> Term:
    labels = label_rows(columns(term.value), len(term), WORTHWHILE * len(term))
    return term if labels.max() + 1 == len(term) else term.take(first_rows(labels))


def compress_data(graph: Graph) -> Graph:
    folder, terms = SquareFolder(graph), []
    for term in graph.terms:
        if term.hard:
            terms.append(without_repeats(term))
        else:
            terms += [each for part in folder(term) for each in merge_rows(part)]
    return with_terms(graph, terms, [*graph.steps, *folder.builder.steps])
