"""The form in which steps are run: short sums written out, and repeated work done once.

Analysis wants everything inlined. Here the costly parts that many rows share move out again.
"""

from collections.abc import Collection, Iterable, Sequence

import numpy as np

from bmodel.clock import Stage, stage
from bmodel.dsl.ir.expr import (
    BINDERS,
    Expr,
    columns,
    combine,
    load,
    memory_reads,
    pick,
    possible_addresses,
    take,
    with_args,
)
from bmodel.dsl.ir.flow import Flow, read_by, steps_for
from bmodel.dsl.ir.graph import Unknown
from bmodel.dsl.ir.memory import Memory
from bmodel.dsl.ir.rows import Ints, Mask, first_rows, label_rows, mask_of
from bmodel.dsl.ir.scan import dependents
from bmodel.dsl.ir.steps import Piece, Step, assign
from bmodel.dsl.simplify.compression import is_costly
from bmodel.dsl.simplify.normal_form import simplify_steps
from bmodel.dsl.simplify.ties import protect_ties
from bmodel.dsl.simplify.totals import as_running_totals
from bmodel.runtime.codegen.fusion import fuse_loops

WIDEST = 32  # terms of a sum or a product that is written out
SHARING = 2  # rows for each distinct value, from which a subexpression is worth storing


class Hoister:
    """Moves costly subexpressions out of pieces, into `steps` of their own.

    With `share`, it moves those that several rows share. With `moving`, it moves those that depend
    on none of these cells, shared or not.
    """

    def __init__(self, memory: Memory, moving: Mask | None = None, share: bool = True) -> None:
        self.memory = memory
        self.moving = moving
        self.share = share
        self.steps: list[Step] = []
        self.stored: dict[Expr, Ints] = {}
        self._unwritten: list[Piece] = []  # stored expressions that have no step yet

    def store(self, expr: Expr, count: int) -> Ints:
        """Add a step that computes the expression, unless there is one. Return its cells."""
        if expr not in self.stored:
            self.stored[expr] = self.memory.allocate(count)
            self._unwritten.append(Piece(self.stored[expr], expr))
            if len(self._unwritten) == 1:
                self._write_steps()
        return self.stored[expr]

    def _write_steps(self) -> None:
        """Hoist from the stored expressions, which may store more. They queue, and do not nest."""
        steps = [assign(piece.cells, self.hoist(piece).value) for piece in self._unwritten]
        self.steps += reversed(steps)
        self._unwritten.clear()

    def is_still(self, expr: Expr) -> bool:
        """Whether it depends on none of the moving cells."""
        moving = self.moving
        return moving is not None and not any(
            moving[possible_addresses(leaf)].any() for leaf in memory_reads(expr)
        )

    def _tabulate(self, node: Expr, count: int) -> Expr | None:
        """f(x[k]) as a pick from the table f(x[])."""
        if len(node.args) != 1 or node.args[0].op != "pick":
            return None
        chosen = node.args[0]
        table = possible_addresses(chosen)
        if len(table) > 1:
            return None
        span = np.arange(table.min(), table.max() + 1)
        values = with_args(node, [load(span)])
        if (
            len(span) * SHARING > count
            or values.uniform
            or not (self.share or self.is_still(values))
        ):
            return None
        return pick(self.store(values, len(span))[:1], chosen.args)

    def lift(self, node: Expr, count: int, in_moving_piece: bool) -> Expr | None:
        """The node as a load of what is stored, if that is worth it."""
        if node in self.stored:
            return load(self.stored[node])
        costly = is_costly(node)
        if costly and (table := self._tabulate(node, count)):
            return table
        if not (costly or (node.uniform and count > 1)) or not (self.share or self.is_still(node)):
            return None
        # Addresses come first, so that the stored rows follow their order.
        arrays = sorted(columns(node), key=lambda array: array.dtype.kind != "i")
        labels = label_rows(arrays, count, count / SHARING)
        first = first_rows(labels)
        if node.uniform or len(first) < count or (in_moving_piece and self.is_still(node)):
            return load(self.store(take(node, first), len(first))[labels])
        return None

    def hoist(self, piece: Piece, root_too: bool = False) -> Piece:
        """The piece with its subexpressions hoisted, and with `root_too` perhaps all of it."""
        walk = _Pass(self, len(piece), not self.is_still(piece.value))
        return piece.to(walk.visit(piece.value, root_too))

    def hoist_from_recursion(self, steps: Sequence[Step]) -> list[Step]:
        """The steps of a recursion, with those parts hoisted that wait for none of its rows."""
        own = mask_of(self.memory.size, *(step.cells for step in steps))

        def hoisted(piece: Piece) -> list[Piece]:
            carries = [x for x in memory_reads(piece.value) if own[possible_addresses(x)].any()]
            waiting = dependents([piece.value], carries)
            walk = _Pass(self, len(piece), not self.is_still(piece.value), waiting)
            return [piece.to(walk.visit(piece.value))]

        return [part for step in steps for part in step.mapped(hoisted)]

    def hoist_all(self, pieces: Iterable[Piece]) -> list[Piece]:
        """The pieces, hoisted. Long ones go first: others may then find their values stored."""
        pieces = list(pieces)
        done = {
            piece: self.hoist(piece, len(piece) > 1)
            for piece in sorted(pieces, key=len, reverse=True)
        }
        return [done[piece] for piece in pieces]


class _Pass:
    """The hoister's work on one piece of `count` rows."""

    def __init__(
        self, hoister: Hoister, count: int, moves: bool, staying: Collection[Expr] = ()
    ) -> None:
        self.hoister = hoister
        self.count = count
        self.moves = moves
        self.staying = staying
        self.done = dict[Expr, Expr]()

    def visit(self, node: Expr, may_lift: bool = True) -> Expr:
        if not node.args or node.op in BINDERS:
            return node
        if node not in self.done:
            may_lift = may_lift and node not in self.staying
            lifted = may_lift and self.hoister.lift(node, self.count, self.moves)
            self.done[node] = lifted or self.rebuilt(node)
        return self.done[node]

    def rebuilt(self, node: Expr) -> Expr:
        """The node with its arguments hoisted. Those that all rows share count as one."""
        shared = [arg for arg in node.args if arg.uniform and arg not in self.staying]
        if node.op in ("add", "mul") and 1 < len(shared) < len(node.args):
            rest = (self.visit(arg) for arg in node.args if arg not in shared)
            return combine(node.op, [self.visit(combine(node.op, shared)), *rest])
        return with_args(node, [self.visit(arg) for arg in node.args])


@stage(Stage.COMPILING)
def prepare_steps(
    memory: Memory,
    steps: Iterable[Step],
    outputs: Sequence[Piece],
    unknowns: Sequence[Unknown],
    moving: Ints | None = None,
) -> tuple[list[Step], list[Piece]]:
    """The steps and outputs in their running form. The outputs' own cells are not inlined."""
    steps = protect_ties(steps_for(steps, read_by(memory.size, outputs)), outputs, memory.size)
    steps, inliner = simplify_steps(memory, steps, unknowns, unroll=WIDEST)
    steps = [part for step in steps for part in as_running_totals(step, memory.size)]
    steps, outputs = fuse_loops(memory, steps, inliner.all(outputs))
    flow: Flow[Step] = Flow(steps, memory.size)
    hoister = Hoister(memory, None if moving is None else flow.below(mask_of(memory.size, moving)))
    hoisted: list[Step] = []
    for group in flow.groups:
        if group.links:
            hoisted += hoister.hoist_from_recursion(group.units)
        else:
            hoisted += group.units[0].mapped(lambda piece: [hoister.hoist(piece)])
    outputs = hoister.hoist_all(outputs)
    return [*hoisted, *hoister.steps], outputs
