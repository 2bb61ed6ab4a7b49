"""From a bad value back to the data that it comes from, through `<-` nodes."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import numpy as np

from bmodel.dsl.binding.data import first_few
from bmodel.dsl.binding.expressions.lowering import Lowering
from bmodel.dsl.binding.expressions.scope import Scope, Unsized
from bmodel.dsl.ir.evaluator import run_steps
from bmodel.dsl.ir.expr import evaluate
from bmodel.dsl.ir.graph import Frame
from bmodel.dsl.ir.rows import Floats, Ints, broadcast_rows, concat_indices, ints
from bmodel.dsl.ir.steps import Call
from bmodel.dsl.ir.values import is_known
from bmodel.dsl.lowering.builder import Builder
from bmodel.grammar import tree
from bmodel.grammar.errors import ModelError
from bmodel.grammar.wording import number_text
from bmodel.stdlib.functions import ELEMENTWISE

SHOWN = 4  # data, or steps of a cause, in a message
MOST_VISITS = 100  # so that a long recursion is not followed to its start
NO_NUMBERS = np.zeros(0)


class Place(NamedTuple):
    """An expression in one row of its statement."""

    node: tree.Expression
    frame: Frame
    # The one element of its value that is meant, if not all are.
    element: int | None = None


def _value_text(value: float) -> str:
    return "undefined" if np.isnan(value) else number_text(value)


class Tracer:
    """A reader of expressions at given values of the cells. Each frame has one row."""

    def __init__(self, scope: Scope, values: Floats) -> None:
        self.memory = scope.builder.memory.copy()
        self.memory.values[: len(values)] = values[: self.memory.size]
        self.scope = replace(scope, builder=Builder(self.memory), requests=[], zero_divisions=[])
        self.visits = 0

    def numbers(self, node: tree.Expression, frame: Frame) -> Floats:
        """An expression's elements, or none if it has no definite value."""
        return self._evaluate(node, frame)[0]

    def _evaluate(self, node: tree.Expression, frame: Frame) -> tuple[Floats, bool]:
        """An expression's elements, and whether the data alone decide them."""
        builder = Builder(self.memory)
        try:
            value = Lowering(self.scope, frame, builder, refuses_undefined=False).value(node)
        except (ModelError, Unsized):  # such as a label, which has no value by itself
            return NO_NUMBERS, False
        rows, expr = builder.expand(value)
        if any(isinstance(step, Call) and step.routine.random for step in builder.steps):
            return NO_NUMBERS, False
        numbers = evaluate(expr, run_steps(builder.steps, self.memory.values))
        return broadcast_rows(numbers, len(rows)), is_known(value)

    def _cells_of(self, node: tree.Name | tree.Index, frame: Frame) -> Ints:
        """The cells that a reference reads."""
        root = tree.base_of(node)
        name = root.name if isinstance(root, tree.Name) else ""
        if name in frame.counters or name not in self.memory.variables:
            return concat_indices([])
        table = self.memory.variables[name].cells
        if isinstance(node, tree.Index) and len(node.slots) == table.ndim:
            for axis, slot in enumerate(node.slots):
                if slot is not None:
                    places = self.numbers(slot, frame) - 1
                    inside = np.intersect1d(places, np.arange(table.shape[axis]))
                    table = table.take(inside.astype(int), axis)
        return table.ravel(order="F")

    def definition_of(self, cell: int) -> Place | None:
        """The right side of the `<-` that computes a cell."""
        variable = self.memory.variable_at(cell)
        for relation, frame, where in self.scope.computed:
            if variable is None or variable.name != relation.target.name:
                continue
            rows, addresses = Builder(self.memory, frame.count).expand(where)
            places = np.flatnonzero(broadcast_rows(addresses.array, len(rows)) == cell)
            if len(places):
                row = rows[places[0]]
                element = int(places[0] - np.argmax(rows == row))
                return Place(relation.value, frame.take(ints([row])), element)
        return None

    def _data_behind(self, start: Place) -> Iterator[int]:
        """The cells of data that an expression is computed from, the nearest first."""
        queue = [start]
        seen: set[int] = set()
        for node, frame, element in queue:
            if isinstance(node, tree.Call):
                kept = element if node.name in ELEMENTWISE else None
                queue += (Place(arg, frame, kept) for arg in node.args)
            elif isinstance(node, tree.Name | tree.Index):
                cells = self._cells_of(node, frame).tolist()
                if element is not None and element < len(cells):
                    cells = [cells[element]]
                for cell in cells[: MOST_VISITS - len(seen)]:
                    if cell in seen:
                        continue
                    seen.add(cell)
                    if definition := self.definition_of(cell):
                        queue.append(definition)
                    elif self.memory.known[cell]:
                        yield cell

    def _datum_text(self, cell: int) -> str:
        name = self.memory.name(cell)
        place = self.scope.place_of(name.partition("[")[0], cell)
        fact = f"{name} = {number_text(self.memory.values[cell])}"
        return f"{fact} ({place})" if place else fact

    def sources(self, place: Place) -> str:
        """The first few data behind an expression, each with its file and line."""
        cells = islice(self._data_behind(place), SHOWN + 1)
        return first_few([self._datum_text(cell) for cell in cells], SHOWN)

    def _is_finite(self, node: tree.Expression, frame: Frame) -> bool:
        return bool(np.isfinite(self.numbers(node, frame)).all())

    def infinity_in(self, node: tree.Expression, frame: Frame) -> str:
        """How the data make an expression, or a part of it, infinite or undefined, if they do."""
        self.visits += 1
        if self.visits > MOST_VISITS:
            return ""
        if isinstance(node, tree.Name | tree.Index):
            cells = self._cells_of(node, frame)
            if len(cells) > 1:
                cells = cells[~np.isfinite(self.memory.values[cells])]
            return self._infinity_at(int(cells[0])) if len(cells) else ""
        if not isinstance(node, tree.Call):
            return ""
        numbers, is_fixed = self._evaluate(node, frame)
        is_finite = np.isfinite(numbers).all()
        if is_finite and node.name == "ifelse":  # it may guard against just this
            return ""
        for arg in sorted(node.args, key=lambda arg: self._is_finite(arg, frame)):
            if cause := self.infinity_in(arg, frame):
                return cause
        if is_finite or not is_fixed:
            return ""
        element = int(np.argmin(np.isfinite(numbers)))
        fact = f"{node.span.text} is {_value_text(numbers[element])}"
        sources = self.sources(Place(node, frame, element))
        return f"{fact}, from {sources}." if sources else f"{fact}."

    def _infinity_at(self, cell: int) -> str:
        """The same as `infinity_in`, for a cell."""
        name = self.memory.name(cell)
        if definition := self.definition_of(cell):
            cause = self.infinity_in(definition.node, definition.frame)
            if not cause or cause.count("\n") >= SHOWN:
                return cause
            line = definition.node.span.line
            return f"{name}, on line {line}, is {_value_text(self.memory.values[cell])}.\n{cause}"
        if not (np.isinf(self.memory.values[cell]) and self.memory.known[cell]):
            return ""
        block = self.scope.data_block
        variable = self.memory.variable_at(cell)
        if block and variable and (made := block.builder.memory.variables.get(variable.name)):
            tracer = Tracer(block, block.builder.memory.values)
            return tracer._infinity_at(made.start + cell - variable.start)
        return f"The data give {self._datum_text(cell)}."
