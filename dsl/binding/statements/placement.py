"""Loops to rows, and left sides to the indices that they reach."""

from dataclasses import dataclass

import numpy as np

from bmodel.dsl.binding.expressions.lowering import Lowering
from bmodel.dsl.binding.expressions.scope import Scope
from bmodel.dsl.binding.relations import (
    Enclosure,
    Nested,
)
from bmodel.dsl.ir.expr import Expr
from bmodel.dsl.ir.graph import Frame
from bmodel.dsl.ir.memory import MOST_CELLS
from bmodel.dsl.ir.rows import Ints, broadcast_rows
from bmodel.dsl.ir.values import Array, Value, is_known
from bmodel.dsl.lowering.inspection import elements
from bmodel.grammar import tree
from bmodel.grammar.errors import Code, ModelError


class Frames:
    """The rows of each nest of loops and branches, built once."""

    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        self._built: dict[tuple[Enclosure, ...], Frame] = {(): Frame()}

    def of(self, path: tuple[Enclosure, ...]) -> Frame:
        if path not in self._built:
            outer = self.of(path[:-1])
            part, side = path[-1]
            if not outer.count:
                self._built[path] = outer
            elif isinstance(part, tree.Branch):
                self._built[path] = self._inside_branch(outer, part, side)
            else:
                self._built[path] = self._inside_loop(outer, part)
        return self._built[path]

    def _inside_branch(self, outer: Frame, branch: tree.Branch, side: bool) -> Frame:
        lowering = Lowering.over(self._scope, outer)
        role = "what a submodel checks" if branch.refusal else "the condition of an if"
        lowering.known(branch.condition, role)
        holds = lowering.number(branch.condition, role).array != 0
        if branch.refusal and not holds.all():
            raise lowering.error(
                branch.refusal, branch.span, int(np.argmin(holds)), code=Code.SHAPE
            )
        return outer.take(np.flatnonzero(broadcast_rows(holds, outer.count) == side))

    def _inside_loop(self, outer: Frame, loop: tree.Loop) -> Frame:
        lowering = Lowering.over(self._scope, outer)
        over = lowering.known(loop.over, "a loop's range")
        if isinstance(over, Array):
            if broadcast_rows(over.sizes[over.rows], outer.count).sum() > MOST_CELLS:
                message = f"this loop runs more than the limit of {MOST_CELLS:,} times"
                raise ModelError(message, loop.over.span, code=Code.LIMIT)
            if not over.count:
                return Frame(0)
        rows, values = lowering.builder.expand(over)
        counter = broadcast_rows(values.array, len(rows))
        return Frame(len(rows), outer.take(rows).counters | {loop.counter.name: counter})


@dataclass(eq=False)
class Placed:
    """A relation with its rows and the indices of its left side."""

    nested: Nested
    frame: Frame
    # None stands for an empty slot or, as a whole, for a left side with no brackets.
    slots: list[Value | None] | None
    # The right side, if it has been lowered already to size the left.
    value: Value | None = None

    def reach(self, right_dims: Ints | None) -> list[int]:
        """The largest index on each axis. Empty slots take the right side's sizes, or else 0."""
        sizes = [] if right_dims is None else right_dims.max(axis=0).tolist()
        if self.slots is None:
            return sizes
        vector_axes = [axis for axis, slot in enumerate(self.slots) if not isinstance(slot, Expr)]
        if len(sizes) != len(vector_axes):
            sizes = [size for size in sizes if size != 1]
        from_right = dict(zip(vector_axes, sizes, strict=False))
        otherwise = 0 if right_dims is None else 1
        return [
            from_right.get(axis, otherwise) if slot is None else int(elements(slot).array.max())
            for axis, slot in enumerate(self.slots)
        ]


def place(scope: Scope, frame: Frame, nested: Nested) -> Placed:
    """Lower the indices of a relation's left side, which the data must decide."""
    target = nested.target
    if target.slots is None or not frame.count:
        return Placed(nested, frame, None)
    lowering = Lowering.over(scope, frame)
    slots: list[Value | None] = []
    for axis, slot in enumerate(target.slots):
        if slot is None:
            slots.append(None)
            continue
        value = lowering.subscript(slot, target.name, axis)
        if not is_known(value):
            message = (
                f"an index on the left must be known from the data, but {slot.span.text} is random"
            )
            raise ModelError(message, slot.span, code=Code.VALUE)
        slots.append(value)
    return Placed(nested, frame, slots)
