"""Expressions that are linear in some unknowns, as sparse matrices of expressions."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from bmodel.dsl.conjugacy.statistics import MOST_BRANCHES, NotCollectable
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
from bmodel.dsl.ir.graph import Graph
from bmodel.dsl.ir.memory import ZERO_CELL
from bmodel.dsl.ir.rows import Ints, broadcast_rows, concat_indices, equal_pairs
from bmodel.dsl.ir.steps import Assign, Piece, Step
from bmodel.dsl.lowering.builder import Builder
from bmodel.dsl.simplify.inlining import expand_random_indices

MOST_PAIRS = 6_000_000  # of entries that one product may meet
FEW_ENTRIES = 3  # more sets of entries with known weights are joined into one
NOT_POLYNOMIAL = 3  # a degree


@dataclass(frozen=True)
class Entries:
    """Entry e adds weights[e] times the unknown at sites[e] to the row rows[e]."""

    rows: Ints
    sites: Ints
    weights: Expr


@dataclass(frozen=True)
class Linear:
    """An affine function of the unknowns, in each row of a plate."""

    offset: Expr
    entries: tuple[Entries, ...] = ()


class Linearity:
    """Degrees in, and linear forms of, some cells, also through the steps that they feed.

    The place of each of those cells is its site. What is not linear raises `NotCollectable`.
    """

    def __init__(self, graph: Graph, cells: Ints, steps: Sequence[Step]) -> None:
        self.memory = graph.memory
        self.builder = Builder(graph.memory)  # its steps compute the offsets
        self.site = np.full(self.memory.size, -1)
        self.site[cells] = np.arange(len(cells))
        self.flow: Flow[Step] = Flow(steps, self.memory.size)
        self.varies = self.flow.below(self.site >= 0)
        self.feeding: list[Step] = []  # the steps that vary, with no random index left
        # For a cell that varies: where its offset is kept, and the entries of its linear form.
        self._offset_at = np.where(self.varies, ZERO_CELL, np.arange(self.memory.size))
        self.entries: list[Entries] = []

    def open_steps(self) -> None:
        """Find the linear form of each computed cell that varies. `linear` needs this first."""
        for group in self.flow.groups:
            for step in (part for unit in group.units for part in unit.only(self.varies)):
                if group.links:
                    raise NotCollectable("a recursion")
                if not isinstance(step, Assign) or step.barrier or step.combine not in ("", "add"):
                    raise NotCollectable("a function of an array")
                self._open_step(step)

    def degrees(self, expr: Expr) -> dict[Expr, int]:
        """For each subexpression: 0 if free of the cells, 1 if linear, 2 if quadratic, or more."""
        degrees: dict[Expr, int] = {}
        for node in postorder(expr):
            inner = [degrees[arg] for arg in node.args]
            if node.op == "load":
                degrees[node] = 1 if self._reads_varying(node) else 0
            elif node.op == "add":
                degrees[node] = max(inner)
            elif node.op == "mul":
                degrees[node] = sum(inner)
            elif node.op == "pow" and node.args[1].number == 2:
                degrees[node] = 2 * inner[0]
            else:
                degrees[node] = NOT_POLYNOMIAL if any(inner) or self._reads_varying(node) else 0
        return degrees

    def linear(self, expr: Expr, count: int) -> Linear:
        """The linear form of an expression over `count` rows."""

        def visit(node: Expr, args: list[Linear]) -> Linear:
            if self._reads_varying(node):
                if node.op == "pick":
                    raise NotCollectable("an index")
                return self._form_at(broadcast_rows(node.array, count))
            if not any(arg.entries for arg in args):
                return Linear(node)
            if node.op == "add":
                entries = _alike_joined(each for arg in args for each in arg.entries)
                return Linear(total(arg.offset for arg in args), entries)
            if node.op == "mul":
                return _product_of(args)
            raise NotCollectable(node.op)

        return _known_joined(fold(expr, visit))

    def _reads_varying(self, node: Expr) -> bool:
        return node.op in ("load", "pick") and bool(self.varies[possible_addresses(node)].any())

    def _open_step(self, step: Assign) -> None:
        cells = np.sort(step.cells)
        offsets = []
        pieces = []
        for original in step.pieces:
            piece = expand_random_indices(original, self.varies, MOST_BRANCHES)
            if piece is None:
                raise NotCollectable("an index")
            pieces.append(piece)
            form = self.linear(piece.value, len(piece))
            if form.offset != ZERO:
                offsets.append(Piece(np.searchsorted(cells, piece.cells), form.offset))
            self.entries += [replace(each, rows=piece.cells[each.rows]) for each in form.entries]
        self.feeding.append(step if tuple(pieces) == step.pieces else Assign(tuple(pieces), "add"))
        if offsets:
            sums = self.builder.gather_all(offsets, len(cells))
            self._offset_at[cells] = self.builder.store(sums, len(cells)) + np.arange(len(cells))

    def _form_at(self, addresses: Ints) -> Linear:
        """The linear form of a load."""
        entries = []
        direct = np.flatnonzero(self.site[addresses] >= 0)
        if len(direct):
            entries.append(Entries(direct, self.site[addresses[direct]], ONE))
        if len(direct) < len(addresses):
            for each in self.entries:
                if np.bincount(each.rows, minlength=len(self.site))[addresses].sum() > MOST_PAIRS:
                    raise NotCollectable("too many products")
                rows, which = equal_pairs(addresses, each.rows)
                if len(rows):
                    entries.append(Entries(rows, each.sites[which], take(each.weights, which)))
        return Linear(self.memory.read(self._offset_at[addresses]), tuple(entries))


def _product_of(factors: list[Linear]) -> Linear:
    varying, *others = (factor for factor in factors if factor.entries)
    if others:
        raise NotCollectable("a product")
    scale = product(factor.offset for factor in factors if not factor.entries)
    entries = (replace(e, weights=e.weights * take(scale, e.rows)) for e in varying.entries)
    return Linear(scale * varying.offset, tuple(entries))


def _alike_joined(entries: Iterable[Entries]) -> tuple[Entries, ...]:
    """One set for each pattern of rows and sites, since a square costs their number squared."""
    by_pattern: dict[bytes, Entries] = {}
    for each in entries:
        pattern = each.rows.tobytes() + each.sites.tobytes()
        if earlier := by_pattern.get(pattern):
            by_pattern[pattern] = replace(each, weights=earlier.weights + each.weights)
        else:
            by_pattern[pattern] = each
    return tuple(by_pattern.values())


def _known_joined(form: Linear) -> Linear:
    """The form with its entries of known weight in one set, if there are many sets."""
    known = [each for each in form.entries if each.weights.known]
    if len(known) <= FEW_ENTRIES:
        return form
    weights = np.concatenate([broadcast_rows(e.weights.array, len(e.rows)) for e in known])
    rows = concat_indices(each.rows for each in known)
    sites = concat_indices(each.sites for each in known)
    is_live = weights != 0
    joined = Entries(rows[is_live], sites[is_live], data(weights[is_live]))
    return Linear(form.offset, (joined, *(each for each in form.entries if not each.weights.known)))
