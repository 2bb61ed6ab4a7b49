"""The form in which steps are run: reductions written out, and repeated work done once.

Analysis wants everything inlined. Here the costly parts that many rows share move out again.
"""

from collections.abc import Iterable, Sequence

import numpy as np

from bmodel.dsl.ir.expr import BINDERS, Expr, columns, combine, load, take, with_args
from bmodel.dsl.ir.flow import Flow, needed, read_by
from bmodel.dsl.ir.graph import Unknown
from bmodel.dsl.ir.memory import Memory
from bmodel.dsl.ir.rows import Ints, Mask, firsts, label_rows, mask_of
from bmodel.dsl.ir.steps import Piece, Step, assign
from bmodel.dsl.rewrites.folding import is_costly
from bmodel.dsl.rewrites.tidy import tidy_steps

WIDEST = 32
SHARING = 2  # rows for each distinct value, from which a subexpression is worth storing


class Hoister:
    """With `moving`, what depends on none of those cells is stored too, even if no rows share it.

    Without `share`, nothing else is.
    """

    def __init__(self, memory: Memory, moving: Mask | None = None, share: bool = True) -> None:
        self.memory, self.moving, self.share = memory, moving, share
        self.steps: list[Step] = []
        self.stored: dict[Expr, Ints] = {}

    def store(self, expr: Expr, count: int) -> Ints:
        if expr not in self.stored:
            inner = self.within(Piece(np.arange(count), expr))
            self.stored[expr] = self.memory.allocate(count)
            self.steps.append(assign(self.stored[expr], inner.value))
        return self.stored[expr]

    def is_still(self, expr: Expr, count: int) -> bool:
        if self.moving is None:
            return False
        return not Piece(np.broadcast_to(0, count), expr).reads(self.moving).any()

    def within(self, piece: Piece, root_too: bool = False) -> Piece:
        count, done = len(piece), dict[Expr, Expr]()
        labelled: dict[tuple[int, ...], Ints] = {}
        still = self.is_still(piece.value, count)

        def lifted(node: Expr) -> Expr | None:
            if not self.share and not self.is_still(node, count):
                return None
            if node.uniform:
                return load(self.store(node, 1)) if count > 1 or is_costly(node) else None
            if not is_costly(node):
                return None
            arrays = columns(node)
            if (key := tuple(map(id, arrays))) not in labelled:
                arrays.sort(key=lambda array: array.dtype.kind != "i")  # addresses set the order
                labelled[key] = label_rows(arrays, count, count / SHARING)
            first = firsts(labels := labelled[key])
            if len(first) < count or (not still and self.is_still(node, count)):
                return load(self.store(take(node, first), len(first))[labels])
            return None

        def visit(node: Expr, may_lift: bool = True) -> Expr:
            if not node.args or node.op in BINDERS:
                return node
            if node not in done:
                done[node] = (lifted(node) if may_lift else None) or with_args_of(node)
            return done[node]

        def with_args_of(node: Expr) -> Expr:
            shared = [arg for arg in node.args if arg.uniform]
            if node.op in ("add", "mul") and 1 < len(shared) < len(node.args):
                rest = (visit(arg) for arg in node.args if not arg.uniform)
                return combine(node.op, [visit(combine(node.op, shared)), *rest])
            return with_args(node, [visit(arg) for arg in node.args])

        return piece.to(visit(piece.value, root_too))


def prepared(
    memory: Memory,
    steps: Iterable[Step],
    outputs: Sequence[Piece],
    unknowns: Sequence[Unknown],
    moving: Ints | None = None,
) -> tuple[list[Step], list[Piece]]:
    """The steps and outputs in their running form. The outputs' own cells are not inlined."""
    steps = needed(steps, read_by(memory.size, outputs))
    steps, inliner = tidy_steps(memory, steps, unknowns, unroll=WIDEST)
    outputs = inliner.all(outputs)
    flow: Flow[Step] = Flow(needed(steps, read_by(memory.size, outputs)), memory.size)
    hoister = Hoister(memory, None if moving is None else flow.below(mask_of(memory.size, moving)))
    hoisted: list[Step] = []
    for group in flow.groups:
        for step in group.units:
            hoisted += [step] if group.links else step.mapped(lambda piece: [hoister.within(piece)])
    outputs = [hoister.within(piece, root_too=len(piece) > 1) for piece in outputs]
    return [*hoisted, *hoister.steps], outputs
