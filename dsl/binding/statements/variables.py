"""A variable's shape, its cells, and the relation that defines each of those."""

from collections import defaultdict
from collections.abc import Sequence
from math import prod
from typing import NamedTuple

import numpy as np

from bmodel.dsl.binding.expressions.lowering import Lowering
from bmodel.dsl.binding.expressions.scope import Scope
from bmodel.dsl.binding.relations import Nested, names_in, reference_to
from bmodel.dsl.binding.statements.placement import Placed
from bmodel.dsl.ir.graph import Frame
from bmodel.dsl.ir.memory import MOST_CELLS, Memory, Variable
from bmodel.dsl.ir.rows import Ints, broadcast_rows
from bmodel.dsl.ir.values import Value
from bmodel.dsl.lowering.inspection import elements, shape_text
from bmodel.grammar import tree
from bmodel.grammar.errors import Code, ModelError
from bmodel.grammar.wording import number_text

NO_OWNER = -1


def given_shape(scope: Scope, name: str, declaration: tree.Declaration | None) -> tuple[int, ...]:
    """The shape that the data or a `var` declaration give. If both do, they must agree."""
    datum = scope.data.get(name)
    if datum and datum.problem:
        raise datum.problem
    if declaration is None:
        return scope.data[name].values.shape
    lowering = Lowering.over(scope, Frame())
    sizes = [lowering.subscript(size, name) for size in declaration.sizes]
    shape = tuple(int(elements(size).array[0]) for size in sizes)
    if datum and shape_text(shape) != shape_text(datum.values.shape):
        message = (
            f"{name} is declared as {shape_text(shape)}, "
            f"but the data give {shape_text(datum.values.shape)}"
        )
        raise ModelError(message, declaration.span, hint=scope.origin(name), code=Code.SHAPE)
    return shape


def inferred_shape(relations: Sequence[Placed], reaches: Sequence[list[int]]) -> tuple[int, ...]:
    """The least shape that holds what each of a variable's relations reaches."""
    for placed, reach in zip(relations, reaches, strict=True):
        if len(reach) != len(reaches[0]):
            target = placed.nested.target
            line = relations[0].nested.relation.span.line
            message = f"{target.name} has a different number of indices here than on line {line}"
            raise ModelError(message, target.span, code=Code.SHAPE)
    return tuple(max(*sizes, 1) for sizes in zip(*reaches, strict=True))


def declare(scope: Scope, name: str, shape: tuple[int, ...]) -> None:
    """Allocate a variable, and fix the cells that the data give."""
    if prod(shape) > MOST_CELLS:
        message = f"{name} would be {shape_text(shape)}, over the limit of {MOST_CELLS:,} values"
        raise ModelError(message, code=Code.LIMIT)
    memory = scope.builder.memory
    variable = memory.declare(name, shape)
    undefined = np.ones(variable.size, dtype=bool)
    if name in scope.data:
        values = scope.data[name].values.ravel(order="F")
        undefined = np.isnan(values)
        memory.fix(variable.start + np.flatnonzero(~undefined), values[~undefined])
    scope.undefined[name] = undefined


class LeftSide(NamedTuple):
    """The cells that a relation defines."""

    # Their positions, in the left side's shape.
    where: Value
    # The same cells, row after row.
    cells: Ints


class Ownership:
    """The relations that define one variable's cells. A cell may have one `<-` and one `~`."""

    def __init__(self, scope: Scope, variable: Variable) -> None:
        self._scope = scope
        self._variable = variable
        self._relations: list[Nested] = []
        # For each kind of relation, the place in `_relations` of each element's owner.
        self._owners: dict[type, Ints] = defaultdict(lambda: np.full(variable.size, NO_OWNER))

    def assign(self, placed: Placed) -> LeftSide:
        """Give a relation the cells of its left side."""
        relation = placed.nested.relation
        lowering = Lowering.over(self._scope, placed.frame)
        where = lowering.builder.simplest(lowering.locate(reference_to(relation.target))[1])
        rows, addresses = lowering.builder.expand(where)
        cells = broadcast_rows(addresses.array, len(rows))
        offsets = cells - self._variable.start
        owners = self._owners[type(relation)]
        # Every equation of a system names its time, and so may every subject.
        is_shared = placed.nested.is_own_variable and all(
            each.is_own_variable for each in self._relations
        )
        if not is_shared:
            self._check_unowned(placed, rows, offsets, owners[offsets])
        if isinstance(relation, tree.Deterministic):
            self._check_not_data(lowering, relation.target, rows, cells)
        owners[offsets] = len(self._relations)
        self._relations.append(placed.nested)
        self._scope.undefined[self._variable.name][offsets] = False
        return LeftSide(where, cells)

    def close(self) -> None:
        """Fix at NA the cells that nothing has defined."""
        undefined = self._scope.undefined[self._variable.name]
        self._scope.builder.memory.fix(self._variable.start + np.flatnonzero(undefined), np.nan)
        if not undefined.any():
            del self._scope.undefined[self._variable.name]

    def _check_unowned(self, placed: Placed, rows: Ints, offsets: Ints, owners: Ints) -> None:
        """Refuse an element that another relation of its kind defines, or an earlier row."""
        places = np.arange(len(offsets))
        first_place = np.empty(self._variable.size, dtype=np.int64)
        first_place[offsets[::-1]] = places[::-1]
        again = (first_place[offsets] != places) | (owners != NO_OWNER)
        if again.any():
            at = int(np.argmax(again))
            other = None if owners[at] == NO_OWNER else self._relations[owners[at]]
            cell = self._variable.start + int(offsets[at])
            raise redefinition(self._scope.builder.memory, placed, cell, int(rows[at]), other)

    def _check_not_data(
        self, lowering: Lowering, target: tree.Target, rows: Ints, cells: Ints
    ) -> None:
        memory = self._scope.builder.memory
        given = memory.known[cells]
        if given.any():
            at = int(np.argmax(given))
            cell = int(cells[at])
            message = (
                f"{self._variable.element(cell)} is defined by <-, but the data also give it, "
                f"as {number_text(memory.values[cell])}"
            )
            origin = self._scope.origin(self._variable.name, cell)
            hint = f"{origin} Data can only be observed through ~.".strip()
            raise lowering.error(message, target.span, int(rows[at]), hint, code=Code.DUPLICATE)


def redefinition(
    memory: Memory, placed: Placed, cell: int, row: int, other: Nested | None
) -> ModelError:
    """The error for a cell that an `other` relation defines too, or else an earlier row."""
    target = placed.nested.target
    hint = ""
    if other:
        message = (
            f"{memory.name(cell)} is defined twice: here and on line {other.relation.span.line}"
        )
    else:
        message = f"{memory.name(cell)} is defined again in each pass of the loop"
        if unused := placed.nested.counters - {name.name for name in names_in([target], ())}:
            hint = f"Index it by {', '.join(sorted(unused))}, or move it out of the loop."
    return ModelError(message, target.span, placed.frame.when(row), hint, code=Code.DUPLICATE)
