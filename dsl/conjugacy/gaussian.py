"""Unknowns that are jointly normal given the rest: their precision matrix and linear term.

The log density is collected in the largest subexpressions that are linear in those unknowns. Only
then are these written out, as sparse matrices whose entries are expressions.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import sympy

from bmodel.dsl.conjugacy.linear_forms import MOST_PAIRS, Linear, Linearity
from bmodel.dsl.conjugacy.statistics import NotCollectable, Obstacle, collect, terms_on
from bmodel.dsl.ir.expr import ZERO, Expr, data, take
from bmodel.dsl.ir.graph import Graph, Term, Unknown
from bmodel.dsl.ir.rows import Ints, concat_indices, distinct, equal_pairs
from bmodel.dsl.ir.steps import Piece, Step

OPERATION_IN_WORDS = {"pick": "an index", "log_ilogit": "a logit link"}


@dataclass
class Quadratic:
    """log p = b x - x H x / 2 + what is free of x."""

    cells: Ints  # of x
    steps: list[Step]  # those that H and b need
    terms: list[Term]  # those that depend on x, with no random index left
    others: list[Term]
    feeding: list[Step]  # the steps that depend on x, with no random index left
    # These add to H[i, j] for i >= j, and have the cell j * len(cells) + i.
    precision: list[Piece] = field(default_factory=list)
    shift: list[Piece] = field(default_factory=list)  # these add to b


def may_be_gaussian(unknown: Unknown) -> bool:
    """Whether it ranges over all real numbers."""
    unbounded = np.isinf(unknown.lower).all() and np.isinf(unknown.upper).all()
    return not unknown.discrete and unknown.geometry == "free" and bool(unbounded)


def quadratic_in(graph: Graph, unknowns: Sequence[Unknown]) -> Quadratic | Obstacle:
    """The log density as a quadratic form in these unknowns together, or why it is none."""
    cells = concat_indices(unknown.cells for unknown in unknowns)
    terms, others, steps = terms_on(graph, graph.mask(cells))
    linearity = Linearity(graph, cells, steps)
    quadratic = Quadratic(cells, steps, terms, others, linearity.feeding)
    node = None  # to blame
    try:
        monomials = []
        for term in terms:
            node = term.node
            if term.hard:
                return Obstacle("it must keep a condition", node)
            monomials += [(term, *each) for each in _monomials(term, linearity)]
        linearity.open_steps()
        for term, weight, sides in monomials:
            node = term.node
            forms = {side: linearity.linear(side, len(term)) for side in sides}
            if len(sides) == 1:
                _add_linear(quadratic, forms[sides[0]], weight)
            else:
                _add_product(quadratic, forms[sides[0]], forms[sides[1]], weight, len(term))
    except NotCollectable as error:
        return Obstacle(f"it enters through {error}", node)
    diagonal = np.arange(len(cells)) * (len(cells) + 1)
    entries = distinct(concat_indices(piece.cells for piece in quadratic.precision))
    if not np.isin(diagonal, entries, assume_unique=True).all():
        return Obstacle("its log density has no square")
    quadratic.steps += linearity.builder.steps
    return quadratic


def _monomials(term: Term, linearity: Linearity) -> list[tuple[Expr, list[Expr]]]:
    """The term's parts that vary: a coefficient, and one or two linear factors."""
    symbols = _largest_linear_parts(term.value, linearity.degrees(term.value))
    monomials = []
    for monomial, weight in collect(term.value, symbols).items():
        if monomial == 1:
            continue
        powers = monomial.as_powers_dict()
        is_polynomial = all(base.is_Symbol and power in (1, 2) for base, power in powers.items())
        if not is_polynomial or sum(powers.values()) > 2:
            raise NotCollectable("a product or a power")
        sides = [part for part, name in symbols.items() for _ in range(int(powers.get(name, 0)))]
        monomials.append((weight, sides))
    return monomials


def _largest_linear_parts(expr: Expr, degrees: dict[Expr, int]) -> dict[Expr, object]:
    """A symbol for each. Only sums, products and powers may lie above them."""
    symbols: dict[Expr, object] = {}
    stack = [expr]
    while stack:
        node = stack.pop()
        if degrees[node] == 1:
            symbols.setdefault(node, sympy.Symbol(f"r{len(symbols)}"))
        elif degrees[node]:
            if node.op not in ("add", "mul", "pow"):
                raise NotCollectable(OPERATION_IN_WORDS.get(node.op, node.op))
            stack += node.args
    return symbols


def _add_linear(quadratic: Quadratic, form: Linear, weight: Expr) -> None:
    if weight != ZERO:
        quadratic.shift += [
            Piece(each.sites, take(weight, each.rows) * each.weights) for each in form.entries
        ]


def _add_product(
    quadratic: Quadratic, first: Linear, second: Linear, weight: Expr, count: int
) -> None:
    """Add weight * first * second, summed over `count` rows."""
    is_square = first is second
    if is_square:
        _add_linear(quadratic, first, 2 * weight * first.offset)
    else:
        _add_linear(quadratic, first, weight * second.offset)
        _add_linear(quadratic, second, weight * first.offset)
    for a in first.entries:
        for b in second.entries:
            pairs = np.bincount(a.rows, minlength=count) @ np.bincount(b.rows, minlength=count)
            if pairs > 2 * MOST_PAIRS:
                raise NotCollectable("too many products")
            left, right = equal_pairs(a.rows, b.rows)
            if is_square:  # the other triangle is the same
                left, right = (side[a.sites[left] >= b.sites[right]] for side in (left, right))
            if not len(left):
                continue
            i, j = a.sites[left], b.sites[right]
            factor = data(np.where(is_square | (i == j), -2, -1)) * take(weight, a.rows[left])
            value = factor * take(a.weights, left) * take(b.weights, right)
            codes = np.minimum(i, j) * len(quadratic.cells) + np.maximum(i, j)
            quadratic.precision.append(Piece(codes, value))
