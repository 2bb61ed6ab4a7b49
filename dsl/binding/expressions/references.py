"""Names and subscripts, such as `b[g[i], 1:3]`, to the cells that they read."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from bmodel.dsl.binding.data import first_few
from bmodel.dsl.binding.expressions.scope import Scope
from bmodel.dsl.ir.expr import Expr, data
from bmodel.dsl.ir.graph import Frame
from bmodel.dsl.ir.memory import Variable
from bmodel.dsl.ir.rows import Floats, Mask, broadcast_rows, ints
from bmodel.dsl.ir.values import Array, Value, is_known, shape_in
from bmodel.dsl.lowering import indexing, shapes
from bmodel.dsl.lowering.builder import Builder
from bmodel.dsl.lowering.inspection import elements, is_vector, row_of_element, shape_text
from bmodel.grammar import tree
from bmodel.grammar.errors import Code, ModelError
from bmodel.grammar.source import Span
from bmodel.grammar.wording import did_you_mean, number_text, plural

# The relative error that arithmetic may leave in an index, as in x[0.1 * 30].
WHOLE_TOLERANCE = 16 * np.finfo(float).eps
SHOWN_LABELS = 8

Reference = tree.Name | tree.Index


def is_whole(numbers: Floats) -> Mask:
    """Which of the numbers are whole, but for rounding."""
    nearest = np.rint(numbers)
    return np.abs(numbers - nearest) <= WHOLE_TOLERANCE * np.abs(nearest)


@dataclass(frozen=True)
class References(ABC):
    """The part of lowering that reads variables. `Lowering` adds the other kinds of expression."""

    scope: Scope
    # The rows of the statement.
    frame: Frame
    # It works over the frame's rows.
    builder: Builder

    @classmethod
    def over(cls, scope: Scope, frame: Frame) -> Self:
        """A lowering over these rows, which adds its steps to the scope's."""
        return cls(scope, frame, scope.builder.over(frame.count))

    @abstractmethod
    def value(self, node: tree.Expression, unread: bool = False) -> Value:
        """Lower an expression. An `unread` reference may have elements that are NA."""

    def known(self, node: tree.Expression, role: str) -> Value:
        """Lower an expression that the data must decide. An error names it by its `role`."""
        value = self.value(node)
        if not is_known(value):
            message = f"{role} must be known from the data, but {node.span.text} is random"
            raise self.error(message, node.span, code=Code.VALUE)
        return value

    def number(self, node: tree.Expression, role: str) -> Expr:
        """Lower an expression that must be one number in each row."""
        value = self.value(node)
        if isinstance(value, Array):
            row = row_of_element(value, int(value.starts[np.argmax(value.sizes != 1)]))
            shape = shape_text(shape_in(value, row))
            hint = "Is an index missing?" if self.frame.counters else ""
            message = f"{role} must be a single number, but {node.span.text} is {shape}"
            raise self.error(message, node.span, row, hint, code=Code.SHAPE)
        return value

    def error(
        self, message: str, span: Span, row: int = 0, hint: str = "", *, code: Code
    ) -> ModelError:
        """An error that names the counters' values in a row."""
        return ModelError(message, span, self.frame.when(row), hint, code=code)

    def is_variable(self, name: str) -> bool:
        return name not in self.frame.counters

    def read(self, node: Reference, unread: bool) -> Value:
        """The value of a reference."""
        base, where = self.locate(node)
        if isinstance(base, Variable) and not unread:
            self._check_defined(base, where, node)
        return self.builder.simplest(indexing.read(self.builder, base, where))

    def locate(self, node: Reference) -> tuple[Variable | Array, Value]:
        """The array that a reference reads, and the positions in it."""
        base = self._base_of(node)
        slots: Sequence[Value | None]
        if isinstance(node, tree.Name):
            slots = [None for _ in self.scope.variable(node.name).shape]
        else:
            name = node.base.span.text
            base = self._with_rank(base, len(node.slots), name, node.span)
            slots = [self._slot(base, axis, slot, name) for axis, slot in enumerate(node.slots)]
        return base, indexing.positions(self.builder, base, slots)

    def subscript(self, node: tree.Expression, name: str, axis: int = 0) -> Value:
        """Lower an index of the variable `name`. If it is known, it must be whole and from 1."""
        if isinstance(node, tree.Label):
            labels = self.scope.labels.get((name, axis), ())
            return self.label_code(node, labels, f"this index of {name}")
        value = self.value(node)
        if isinstance(value, Array) and not value.sizes.all():
            row = int(np.argmax(value.sizes[value.rows] == 0))
            message = f"the range {node.span.text} in an index of {name} is empty"
            raise self.error(message, node.span, row, code=Code.SHAPE)
        if not is_known(value):
            return value
        given = elements(value).array
        whole = np.rint(given)
        wrong = ~is_whole(given) | (whole < 1)
        if wrong.any():
            first = int(np.argmax(wrong))
            row = row_of_element(value, first)
            found = self.index_text(node, row, given[first])
            message = f"an index of {name} must be a whole number from 1, but {found}"
            hint = (
                "Indices start at 1. Are the groups numbered from 0?" if given[first] == 0 else ""
            )
            raise self.error(message, node.span, row, hint, code=Code.SHAPE)
        return data(whole) if isinstance(value, Expr) else replace(value, expr=data(whole))

    def label_code(self, label: tree.Label, labels: Sequence[str], owner: str) -> Expr:
        """The number of a label among those of its `owner`, from 1."""
        if label.text in labels:
            return data(labels.index(label.text) + 1)
        message = f"{owner} has no label {label.text}.{did_you_mean(label.text, labels)}"
        if labels:
            hint = f"It has {first_few(labels, SHOWN_LABELS)}."
        else:
            hint = "Labels come from a column of text in the data."
        raise self.error(message, label.span, hint=hint, code=Code.UNDEFINED)

    def _base_of(self, node: Reference) -> Variable | Array:
        """The variable, or the computed array, that a reference picks from."""
        root = tree.base_of(node)
        if isinstance(root, tree.Name) and self.is_variable(root.name):
            return self.scope.variable(root.name)
        rank = len(node.slots) if isinstance(node, tree.Index) else 0
        value = self.value(root)
        if rank == 2 and is_vector(value) and self._is_row(root):
            value = shapes.transpose(self.builder, value)
        return self.builder.array(self.builder.with_rank(value, rank))

    def _is_row(self, node: tree.Expression) -> bool:
        """Whether it is a vector times a matrix, which NIMBLE indexes as `(p %*% G)[1, 1:3]`."""
        if not isinstance(node, tree.Call) or node.name != "%*%":
            return False
        return is_vector(self.value(node.args[0]))

    def _with_rank(
        self, base: Variable | Array, rank: int, name: str, span: Span
    ) -> Variable | Array:
        """The base as this many indices see it. Only axes of length 1 may come or go."""
        dims = indexing.extents(base)
        if dims.shape[1] == rank:
            return base
        if isinstance(base, Variable):
            long_axes = tuple(size for size in base.shape if size != 1)
            if not long_axes:
                return replace(base, shape=tuple(1 for _ in range(rank)))
            if len(long_axes) == rank:
                return replace(base, shape=long_axes)
        indices = "1 index" if rank == 1 else f"{rank} indices"
        message = f"{name} is {shape_text(dims[0])}, but has {indices} here"
        raise self.error(message, span, code=Code.SHAPE)

    def _slot(
        self, base: Variable | Array, axis: int, node: tree.Expression | None, name: str
    ) -> Value | None:
        """Lower one index, or none for an empty slot. If it is known, it must be in range."""
        if node is None:
            return None
        value = self.subscript(node, name, axis)
        if not is_known(value):
            return value
        extents = indexing.extents(base)
        outside = self.builder.apply("lt", data(extents[:, axis]), value)
        wrong = elements(outside).array > 0
        if not wrong.any():
            return value
        row = row_of_element(outside, int(np.argmax(wrong)))
        largest = broadcast_rows(self.builder.reduce("max", value).array, self.frame.count)[row]
        size = broadcast_rows(extents[:, axis], self.frame.count)[row]
        along = f" along axis {axis + 1}" if extents.shape[1] > 1 else ""
        found = self.index_text(node, row, largest)
        message = f"{name} has only {plural(size, 'element')}{along}, but the index {found}"
        raise self.error(message, node.span, row, self.scope.origin(name), code=Code.SHAPE)

    def _check_defined(self, variable: Variable, where: Value, node: Reference) -> None:
        """Refuse known positions at elements that neither the data nor a relation give."""
        addresses = elements(where)
        is_random = addresses.op != "load" or (isinstance(where, Array) and bool(where.choice))
        undefined = self.scope.undefined.get(variable.name)
        if is_random or undefined is None:
            return
        gaps = undefined[addresses.array - variable.start]
        if not gaps.any():
            return
        first = int(np.argmax(gaps))
        address = int(addresses.array[first])
        element = self.builder.memory.name(address)
        if variable.name in self.scope.data:
            message = f"{element} is NA, and the model needs it"
            origin = self.scope.origin(variable.name, address)
            hint = f"{origin} Give it a value, or a distribution with ~.".strip()
        else:
            message = f"{element} is used but never defined"
            hint = f"Do the loops that define {variable.name} cover it?"
        row = row_of_element(where, first)
        raise self.error(message, node.span, row, hint, code=Code.UNDEFINED)

    # What a message says of one row

    def index_text(self, node: tree.Expression, row: int, value: float) -> str:
        """The end of a sentence that gives an index's value, such as "g[3] is 7"."""
        if isinstance(node, tree.Number | tree.Label):
            return f"is {number_text(value)}"
        datum = self.scope.data.get(node.base.span.text) if isinstance(node, tree.Index) else None
        if datum and 1 <= value <= len(datum.labels):
            return f"{self.name_in(node, row)} is {value:g} ({datum.labels[int(value) - 1]})"
        verb = "reaches" if isinstance(node, tree.Call) and node.name == ":" else "is"
        return f"{self.name_in(node, row)} {verb} {number_text(value)}"

    def address_in(self, node: tree.Expression, row: int) -> int | None:
        """The cell that an expression reads in a row, if it is a reference to one known cell."""
        if not isinstance(node, Reference):
            return None
        if isinstance(node, tree.Name) and not self.is_variable(node.name):
            return None
        builder = Builder(self.builder.memory)
        base, where = replace(self, frame=self.frame.take(ints([row])), builder=builder).locate(
            node
        )
        where = builder.simplest(where)
        if isinstance(base, Variable) and isinstance(where, Expr) and where.op == "load":
            return int(where.array[0])
        return None

    def name_in(self, node: tree.Expression, row: int) -> str:
        """The element that an expression is in a row, such as y[3], or else its text."""
        address = self.address_in(node, row)
        return node.span.text if address is None else self.builder.memory.name(address)

    def inputs(self, node: tree.Expression, row: int) -> dict[str, int]:
        """The single cells of known value that an expression reads in a row, by their names."""
        if (address := self.address_in(node, row)) is not None:
            memory = self.builder.memory
            return {memory.name(address): address} if memory.known[address] else {}
        found: dict[str, int] = {}
        if isinstance(node, tree.Call):
            for argument in node.args:
                found |= self.inputs(argument, row)
        return found
