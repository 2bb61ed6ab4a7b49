"""Plates of one form, stacked into a plate that has the rows of each in turn.

A form is what is left of an expression or a step without its numbers and its addresses. Stacking
is the inverse of `take`.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np

from bmodel.dsl.ir.expr import Expr, postorder
from bmodel.dsl.ir.rows import broadcast_rows, concat_indices, ints, starts_of
from bmodel.dsl.ir.steps import Assign, Call, Piece, Step
from bmodel.dsl.ir.values import Array, Value, as_array, as_number

Item = TypeVar("Item")
AnyPiece = TypeVar("AnyPiece", bound=Piece)

# Powers that the algebra looks for, as in a square or a precision, and so are part of the form.
PLAIN_EXPONENTS = (-2, -1, -0.5, 0.5, 2)


class Forms:
    """Gives equal keys to the things that can be stacked."""

    def __init__(self) -> None:
        self._numbers: dict[Hashable, int] = {}
        self._of_expr: dict[bytes, int] = {}

    def of_expr(self, expr: Expr) -> int:
        for node in postorder(expr):
            if node.key not in self._of_expr:
                form = (node.op, _fixed_part(node), *(self._of_expr[arg.key] for arg in node.args))
                self._of_expr[node.key] = self._numbers.setdefault(form, len(self._numbers))
        return self._of_expr[expr.key]

    def of_value(self, value: Value) -> Hashable:
        if isinstance(value, Expr):
            return self.of_expr(value)
        # A random index may reach any array of its plate, so it would reach those stacked on too.
        return value.key if value.choice else (value.rank, self.of_expr(value.expr))

    def of_step(self, step: Step) -> Hashable:
        if isinstance(step, Assign):
            return step.combine, step.barrier, *(self.of_expr(each.value) for each in step.pieces)
        if isinstance(step, Call) and step.structure is None and step.noise is None:
            return id(step.routine)
        return step


def _fixed_part(node: Expr) -> Hashable:
    """What may not differ from row to row, besides the operation."""
    if node.op == "hole":
        return node.key
    if node.op == "pow" and node.args[1].number in PLAIN_EXPONENTS:
        return node.args[1].number
    return None


def grouped(items: Iterable[Item], key: Callable[[Item], Hashable]) -> list[list[Item]]:
    """The items with each key, in the order in which they come."""
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return list(groups.values())


def stack(exprs: Sequence[Expr], counts: Sequence[int]) -> Expr:
    """Expressions of one form, each over so many rows, as one."""
    done: dict[tuple[bytes, ...], Expr] = {}

    def stacked(nodes: Sequence[Expr]) -> Expr:
        first = nodes[0]
        keys = tuple(node.key for node in nodes)
        if first.uniform and len(set(keys)) == 1:
            return first
        if keys not in done:
            args = tuple(map(stacked, zip(*(node.args for node in nodes), strict=True)))
            array = first.array
            if len(array):
                arrays = (node.array for node in nodes)
                array = np.concatenate(list(map(broadcast_rows, arrays, counts)))
            done[keys] = Expr(first.op, args, array)
        return done[keys]

    return stacked(exprs)


def stack_values(values: Sequence[Value], counts: Sequence[int]) -> Value:
    """Values of one form, each over so many rows, as one."""
    if isinstance(values[0], Expr):
        return stack([as_number(value) for value in values], counts)
    arrays = [as_array(value) for value in values]
    first = arrays[0]
    if first.choice:
        parts = zip(*(array.choice for array in arrays), strict=True)
        rows = concat_indices(broadcast_rows(first.rows, count) for count in counts)
        return replace(first, rows=rows, choice=tuple(stack(part, counts) for part in parts))
    stored = {array.key: array for array in arrays}  # an array that they share is stored once
    starts = starts_of(ints([len(array.dims) for array in stored.values()]))
    start_of = dict(zip(stored, starts, strict=True))
    rows = concat_indices(
        start_of[array.key] + broadcast_rows(array.rows, count)
        for array, count in zip(arrays, counts, strict=True)
    )
    elements = stack(
        [each.expr for each in stored.values()], [each.count for each in stored.values()]
    )
    return Array(elements, np.concatenate([each.dims for each in stored.values()]), rows)


def stack_pieces(pieces: Sequence[AnyPiece]) -> AnyPiece:
    """Pieces of one form as one, which is like the first in all else."""
    value = stack([piece.value for piece in pieces], [len(piece) for piece in pieces])
    return replace(pieces[0], cells=concat_indices(piece.cells for piece in pieces), value=value)


def stack_steps(steps: Sequence[Step]) -> Step:
    """Steps of one form as one."""
    first = steps[0]
    if len(steps) == 1:
        return first
    if isinstance(first, Assign):
        pieces = zip(*(step.pieces for step in steps if isinstance(step, Assign)), strict=True)
        return replace(first, pieces=tuple(map(stack_pieces, pieces)))
    calls = [step for step in steps if isinstance(step, Call)]
    return replace(
        calls[0],
        inputs=concat_indices(call.inputs for call in calls),
        input_sizes=concat_indices(call.input_sizes for call in calls),
        outputs=concat_indices(call.outputs for call in calls),
        output_sizes=concat_indices(call.output_sizes for call in calls),
        sizes=np.concatenate([call.sizes for call in calls]),
    )
