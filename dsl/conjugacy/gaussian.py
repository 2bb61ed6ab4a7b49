"""Unknowns that are jointly normal given the rest: their precision matrix and linear term.

The log density is collected in the largest subexpressions that are linear in those unknowns. Only
then are these written out, as sparse matrices whose entries are expressions.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import sympy

from bmodel.dsl.conjugacy.statistics import (
    MOST_BRANCHES,
    NotCollectable,
    Obstacle,
    collect,
    terms_on,
)
from bmodel.dsl.ir.expr import (
    ONE,
    ZERO,
    Expr,
    data,
    fold,
    possible_addresses,
    postorder,
    product,
    take,
    total,
)
from bmodel.dsl.ir.flow import Flow
from bmodel.dsl.ir.graph import Graph, Term, Unknown
from bmodel.dsl.ir.memory import ZERO_CELL
from bmodel.dsl.ir.rows import Ints, broadcast_rows, concat_indices, distinct, equal_pairs
from bmodel.dsl.ir.steps import Assign, Piece, Step
from bmodel.dsl.lowering.builder import Builder
from bmodel.dsl.simplify.inlining import expand_random_indices

MOST_PAIRS = 6_000_000
FEW_ENTRIES = 3


@dataclass(frozen=True)
class Entries:
    """Entry e adds weights[e] times the unknown at sites[e] to the row rows[e]."""

    rows: Ints
    sites: Ints
    weights: Expr


def like_joined(entries: Iterable[Entries]) -> tuple[Entries, ...]:
    """One entry for each pattern of rows and sites: a square costs their number squared."""
    found: dict[bytes, Entries] = {}
    for each in entries:
        earlier = found.get(key := each.rows.tobytes() + each.sites.tobytes())
        found[key] = replace(each, weights=earlier.weights + each.weights) if earlier else each
    return tuple(found.values())


@dataclass(frozen=True)
class Linear:
    offset: Expr
    entries: tuple[Entries, ...] = ()


@dataclass
class Quadratic:
    """log p = b x - x H x / 2 + what is free of x, for x at `cells`.

    The `precision` pieces add to H[i, j] for i >= j, and have the cell j * len(cells) + i. The
    `shift` pieces add to b, and both need `steps`. `terms` and `feeding` are the terms and steps
    that depend on x, with no random index left, and `others` the other terms.
    """

    cells: Ints
    steps: list[Step]
    terms: list[Term]
    others: list[Term]
    feeding: list[Step]
    precision: list[Piece] = field(default_factory=list)
    shift: list[Piece] = field(default_factory=list)


class Linearity:
    """Degrees in, and linear forms of, some cells, also through the steps that they feed."""

    def __init__(self, graph: Graph, cells: Ints, steps: Sequence[Step]) -> None:
        self.memory, self.builder = graph.memory, Builder(graph.memory)
        self.site = np.full(self.memory.size, -1)
        self.site[cells] = np.arange(len(cells))
        self.flow: Flow[Step] = Flow(steps, self.memory.size)
        self.varies = self.flow.below(self.site >= 0)
        # For a cell that varies: where its offset is kept, and the entries of its linear form.
        self.offset_at = np.where(self.varies, ZERO_CELL, np.arange(self.memory.size))
        self.entries: list[Entries] = []
        self.feeding: list[Step] = []

    def open_steps(self) -> None:
        for group in self.flow.groups:
            for step in (part for unit in group.units for part in unit.only(self.varies)):
                if (
                    group.links
                    or not isinstance(step, Assign)
                    or step.barrier
                    or step.combine not in ("", "add")
                ):
                    raise NotCollectable("a recursion" if group.links else "a function of an array")
                offsets, pieces = [], []
                for original in step.pieces:
                    if (
                        piece := expand_random_indices(original, self.varies, MOST_BRANCHES)
                    ) is None:
                        raise NotCollectable("an index")
                    pieces.append(piece)
                    form = self.linear(piece.value, len(piece))
                    offsets += [
                        Piece(np.searchsorted(np.sort(step.cells), piece.cells), form.offset)
                    ] * (form.offset != ZERO)
                    self.entries += [
                        Entries(piece.cells[each.rows], each.sites, each.weights)
                        for each in form.entries
                    ]
                self.feeding.append(
                    step if tuple(pieces) == step.pieces else Assign(tuple(pieces), "add")
                )
                if offsets:
                    sums = self.builder.gather_all(offsets, len(step.cells))
                    self.offset_at[np.sort(step.cells)] = self.builder.store(
                        sums, len(step.cells)
                    ) + np.arange(len(step.cells))

    def degrees(self, expr: Expr) -> dict[Expr, int]:
        """0 if free of the cells, 1 if linear in them, and more otherwise."""
        found: dict[Expr, int] = {}
        for node in postorder(expr):
            inner = [found[arg] for arg in node.args]
            if node.op in ("load", "pick"):
                reads = possible_addresses(node)
                found[node] = (
                    int(self.varies[reads].any())
                    if node.op == "load"
                    else 2 * bool(self.varies[reads].any() or any(inner))
                )
            else:
                found[node] = (
                    max(inner, default=0)
                    if node.op == "add"
                    else sum(inner)
                    if node.op == "mul"
                    else 2 * any(inner)
                )
        return found

    def linear(self, expr: Expr, count: int) -> Linear:
        def visit(node: Expr, args: list[Linear]) -> Linear:
            moving = [arg for arg in args if arg.entries]
            if node.op in ("load", "pick") and self.varies[possible_addresses(node)].any():
                if node.op == "pick":
                    raise NotCollectable("an index")
                return self.loaded(broadcast_rows(node.array, count))
            if not moving:
                return Linear(node)
            if node.op == "add":
                every = (each for arg in args for each in arg.entries)
                return Linear(total(arg.offset for arg in args), like_joined(every))
            if node.op != "mul" or len(moving) > 1:
                raise NotCollectable(node.op if node.op != "mul" else "a product")
            scale = product(arg.offset for arg in args if not arg.entries)
            entries = (
                Entries(e.rows, e.sites, e.weights * take(scale, e.rows)) for e in moving[0].entries
            )
            return Linear(scale * moving[0].offset, tuple(entries))

        form = fold(expr, visit)
        known = [each for each in form.entries if each.weights.known]
        if len(known) <= FEW_ENTRIES:
            return form
        weights = np.concatenate(
            [broadcast_rows(each.weights.array, len(each.rows)) for each in known]
        )
        live = weights != 0
        whole = Entries(
            concat_indices(e.rows for e in known)[live],
            concat_indices(e.sites for e in known)[live],
            data(weights[live]),
        )
        return Linear(
            form.offset, (whole, *(each for each in form.entries if not each.weights.known))
        )

    def loaded(self, addresses: Ints) -> Linear:
        direct = np.flatnonzero(self.site[addresses] >= 0)
        entries = [Entries(direct, self.site[addresses[direct]], ONE)] * bool(len(direct))
        for each in self.entries if len(direct) < len(addresses) else ():
            if np.bincount(each.rows, minlength=len(self.site))[addresses].sum() > MOST_PAIRS:
                raise NotCollectable("too many products")
            rows, which = equal_pairs(addresses, each.rows)
            entries += [Entries(rows, each.sites[which], take(each.weights, which))] * bool(
                len(rows)
            )
        return Linear(self.memory.read(self.offset_at[addresses]), tuple(entries))

    def monomials(self, term: Term) -> list[tuple[Expr, list[Expr]]]:
        """The term's parts that vary: a coefficient, and one or two linear factors."""
        degrees, symbols, stack = self.degrees(term.value), dict[Expr, object](), [term.value]
        while stack:
            node = stack.pop()
            if degrees[node] == 1:
                symbols.setdefault(node, sympy.Symbol(f"r{len(symbols)}"))
            elif degrees[node] and node.op not in ("add", "mul", "pow"):
                raise NotCollectable(
                    {"pick": "an index", "log_ilogit": "a logit link"}.get(node.op, node.op)
                )
            elif degrees[node]:
                stack += node.args
        found = []
        for monomial, weight in collect(term.value, symbols).items():
            powers = monomial.as_powers_dict()
            if monomial != 1 and (
                any(p not in (1, 2) for p in powers.values())
                or not all(base.is_Symbol for base in powers)
                or sum(powers.values()) > 2
            ):
                raise NotCollectable("a product or a power")
            found.append(
                (
                    weight,
                    [node for node, s in symbols.items() for _ in range(int(powers.get(s, 0)))],
                )
            )
        return [each for each in found if each[1]]


def add_shift(result: Quadratic, form: Linear, weight: Expr) -> None:
    if weight != ZERO:
        result.shift += [
            Piece(each.sites, take(weight, each.rows) * each.weights) for each in form.entries
        ]


def add_product(result: Quadratic, first: Linear, second: Linear, weight: Expr, count: int) -> None:
    same = first is second
    add_shift(result, first, (1 + same) * weight * second.offset)
    if not same:
        add_shift(result, second, weight * first.offset)
    for a in first.entries:
        for b in second.entries:
            if (
                np.bincount(a.rows, minlength=count) @ np.bincount(b.rows, minlength=count)
                > 2 * MOST_PAIRS
            ):
                raise NotCollectable("too many products")
            left, right = equal_pairs(a.rows, b.rows)
            if same:
                left, right = (side[a.sites[left] >= b.sites[right]] for side in (left, right))
            if len(left):
                i, j = a.sites[left], b.sites[right]
                value = (
                    data(-1.0 - (same | (i == j)))
                    * take(weight, a.rows[left])
                    * take(a.weights, left)
                    * take(b.weights, right)
                )
                result.precision.append(
                    Piece(np.minimum(i, j) * len(result.cells) + np.maximum(i, j), value)
                )


def may_be_gaussian(unknown: Unknown) -> bool:
    unbounded = np.isinf(unknown.lower).all() and np.isinf(unknown.upper).all()
    return not unknown.discrete and unknown.geometry == "free" and bool(unbounded)


def quadratic_in(graph: Graph, unknowns: Sequence[Unknown]) -> Quadratic | Obstacle:
    cells = concat_indices(unknown.cells for unknown in unknowns)
    terms, others, steps = terms_on(graph, graph.mask(cells))
    linearity, node = Linearity(graph, cells, steps), None
    result = Quadratic(cells, steps, terms, others, linearity.feeding)
    try:
        parts = []
        for term in terms:
            if term.hard:
                return Obstacle("it must keep a condition", term.node)
            node = term.node
            parts.append((term, linearity.monomials(term)))
        linearity.open_steps()
        for term, monomials in parts:
            node = term.node
            for weight, sides in monomials:
                forms = {side: linearity.linear(side, len(term)) for side in sides}
                if len(sides) == 1:
                    add_shift(result, forms[sides[0]], weight)
                else:
                    add_product(result, forms[sides[0]], forms[sides[1]], weight, len(term))
    except NotCollectable as error:
        return Obstacle(f"it enters through {error}", node)
    diagonal = np.arange(len(cells)) * (len(cells) + 1)
    entries = distinct(concat_indices(piece.cells for piece in result.precision))
    if not np.isin(diagonal, entries, assume_unique=True).all():
        return Obstacle("its log density has no square")
    result.steps += linearity.builder.steps
    return result
