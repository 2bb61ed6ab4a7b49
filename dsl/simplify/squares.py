"""Sums of squares over the data, reduced to sufficient statistics.

Where rows share their unknowns u, the sum of (A u)(B u) needs only the R of [A B] = QR. QR never
subtracts large squares, so data far from zero keep their precision.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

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
    broadcast_rows,
    distinct,
    first_rows,
    label_rows,
    rows_by_label,
    starts_of,
)
from bmodel.dsl.ir.steps import Assign, Step
from bmodel.dsl.lowering.builder import Builder

WORTHWHILE = 0.7  # the share of the rows that a compression may leave
MOST_ATOMS = 48  # into which one expression is multiplied out
WIDEST_IN_LINE = 32  # a longer inner product stays a loop
COMPARED_ROWS = 8  # columns that agree in so many rows are compared in full
ROUNDING = 4e-16  # of an element of R, relative to the largest in its column

LinearForm = dict[Expr, Expr]
"""A sum of atoms, each with a known weight. The atom of the constant is `ONE`."""


@dataclass(frozen=True)
class _AtomColumns:
    """Row i of a linear form has the sum over j of weights[i, j] times `atom` at rows[i, j]."""

    atom: Expr
    rows: Ints
    weights: Floats


class SquareCompressor:
    """Shortens the terms of one graph. The new terms need the steps in `builder`."""

    def __init__(self, graph: Graph) -> None:
        self._flow: Flow[Step] = Flow(graph.steps, graph.memory.size)
        self.builder = Builder(graph.memory)

    def compress(self, term: Term) -> list[Term]:
        """Terms with the same sum, in which each square or product has as few rows as it can."""
        if len(term) <= 2:
            return [term]
        parts = summands(term.value)
        kept = []
        compressed = []
        for part in parts:
            shorter = self._compress_product(term.to(part))
            if shorter is None:
                kept.append(part)
            else:
                compressed += shorter
        return [term] if len(kept) == len(parts) else [*compressed, term.to(total(kept))]

    def _compress_product(self, term: Term) -> list[Term] | None:
        """None if the term is no product of two linear forms, or too few rows would go."""
        weight, rest = coefficient(term.value)
        sides, scale = _linear_factors(rest)
        if len(sides) != 2 or not np.isfinite(weight.array).all():
            return None
        count = len(term)
        forms = [list(self._columns_of(side, count)) for side in dict.fromkeys(sides)]
        blocks = [block for form in forms for block in form]
        keys = (key[rows] for b in blocks for key in columns(b.atom) for rows in b.rows.T)
        labels = label_rows([np.sign(weight.array), *columns(scale), *keys], count, count / 2)
        matrix = np.hstack([block.weights for block in blocks])
        originals = _first_equal_columns(matrix)  # the second side's are often the first's again
        used = distinct(originals)
        # In a square, the last row of R holds only a constant.
        rows_per_group = len(used) - 1 if len(forms) == 1 else len(used)
        rows_left = np.minimum(np.bincount(labels), rows_per_group).sum()
        if rows_left > WORTHWHILE * count or not np.isfinite(matrix).all():
            return None

        weighted = matrix[:, used] * np.sqrt(np.abs(weight.array))[:, None]
        rows, reduced = _triangular_factors(weighted, labels)
        reduced = reduced[:, np.searchsorted(used, originals)]
        widths = [block.rows.shape[1] for block in blocks]
        has_atom = np.repeat([block.atom != ONE for block in blocks], widths)
        is_constant = ~reduced[:, has_atom].any(axis=1)
        signed_scale = data(np.sign(weight.array)) * scale
        terms = []
        for keep in (~is_constant, is_constant):
            if keep.any():
                own = rows[keep]
                value = take(signed_scale, own) * self._build_product(forms, own, reduced[keep])
                terms.append(replace(term, cells=term.cells[own], value=value))
        return terms

    def _columns_of(self, expr: Expr, count: int) -> Iterator[_AtomColumns]:
        """The expression's linear form, with the constant last."""
        for atom, weight in sorted(_linear_form(expr).items(), key=lambda item: item[0] == ONE):
            weights = broadcast_rows(weight.array, count)[:, None]
            inner = self._inner_product(atom, weights)
            yield inner or _AtomColumns(atom, np.arange(count)[:, None], weights)

    def _inner_product(self, atom: Expr, weights: Floats) -> _AtomColumns | None:
        """The summands of an atom that loads an inner product with known numbers."""
        if atom.op != "load" or atom.uniform:
            return None
        owner, *others = np.unique(self._flow.owner[atom.array])
        if others or owner < 0:
            return None
        step = self._flow.units[owner]
        if not isinstance(step, Assign) or step.combine != "add" or len(step.pieces) != 1:
            return None
        (piece,) = step.pieces
        width = len(piece) // len(step.cells)
        if not np.array_equal(piece.cells, np.repeat(step.cells, width)):
            return None
        rows = np.searchsorted(step.cells, atom.array)[:, None] * width + np.arange(width)
        inner, rest = coefficient(piece.value)
        return None if inner.uniform else _AtomColumns(rest, rows, weights * inner.array[rows])

    def _build_product(self, forms: list[list[_AtomColumns]], rows: Ints, reduced: Floats) -> Expr:
        """The forms at these rows, multiplied, with the columns of `reduced` for their weights."""
        sides = []
        start = 0
        for form in forms:
            parts = []
            for block in form:
                width = block.rows.shape[1]
                weights = reduced[:, start : start + width]
                start += width
                if width <= WIDEST_IN_LINE:
                    atoms = (take(block.atom, column) for column in block.rows[rows].T)
                    parts += [data(w) * atom for w, atom in zip(weights.T, atoms, strict=True)]
                elif weights.any():
                    i, j = np.nonzero(weights)
                    products = data(weights[i, j]) * take(block.atom, block.rows[rows[i], j])
                    parts.append(self.builder.gather(products, i, len(rows)))
            sides.append(total(parts))
        return sides[0] ** 2 if len(sides) == 1 else sides[0] * sides[1]


def _linear_factors(expr: Expr) -> tuple[list[Expr], Expr]:
    """The factors that may be linear forms, with a square listed twice, and the other factors."""
    sides = []
    others = []
    for factor in factors(expr):
        is_square = factor.op == "pow" and factor.args[1].number == 2
        if factor.uniform:
            others.append(factor)
        elif is_square and factor.args[0].op in ("add", "mul"):
            sides += [factor.args[0], factor.args[0]]
        elif factor.op == "add":
            sides.append(factor)
        else:
            others.append(factor)
    return sides, product(others)


def _linear_form(expr: Expr) -> LinearForm:
    """Write an expression as known columns times atoms, with as few such columns as can be."""

    def visit(node: Expr, args: list[LinearForm]) -> LinearForm:
        if node.known:
            return {ONE: node}
        form: LinearForm = {}
        if node.op == "add":
            form = _collected(item for arg in args for item in arg.items())
        elif node.op == "mul":
            form = _multiplied_out(node, args)
        return form if 0 < len(form) <= MOST_ATOMS else {node: ONE}

    return fold(expr, visit)


def _collected(terms: Iterable[tuple[Expr, Expr]]) -> LinearForm:
    form: LinearForm = {}
    for atom, weight in terms:
        form[atom] = form.get(atom, ZERO) + weight
    return form


def _multiplied_out(node: Expr, forms: list[LinearForm]) -> LinearForm:
    """In a product of unknowns, a bracket is opened only if there are data in it."""
    is_scaling = sum(not factor.known for factor in node.args) == 1
    result = {ONE: ONE}
    for factor, form in zip(node.args, forms, strict=True):
        if len(form) > 1 and not is_scaling and all(weight.uniform for weight in form.values()):
            form = {factor: ONE}
        result = _collected([(a * b, v * w) for a, v in result.items() for b, w in form.items()])
    return result


def _first_equal_columns(matrix: Floats) -> Ints:
    """For each column, an earlier one that is the same, or else itself."""
    labels = label_rows(matrix[:COMPARED_ROWS], matrix.shape[1])
    candidates = first_rows(labels)[labels]
    return np.where(
        (matrix == matrix[:, candidates]).all(axis=0), candidates, np.arange(len(labels))
    )


def _triangular_factors(matrix: Floats, labels: Ints) -> tuple[Ints, Floats]:
    """Each group's rows replaced by their R factor, with an original row of the group for each."""
    order = np.argsort(labels, kind="stable")
    sizes = np.bincount(labels)
    starts = starts_of(sizes)
    rows = []
    triangles = []
    for batch in rows_by_label(sizes):
        members = order[starts[batch][:, None] + np.arange(sizes[batch[0]])]
        r = np.asarray(np.linalg.qr(matrix[members], mode="r"))
        r[np.abs(r) <= ROUNDING * np.abs(r).max(axis=1, keepdims=True)] = 0
        rows.append(members[:, : r.shape[1]].T.ravel())
        triangles.append(r.transpose(1, 0, 2).reshape(-1, matrix.shape[1]))
    return np.concatenate(rows), np.concatenate(triangles)
