"""A definition's expressions as formulas, which are lowered anew wherever they are used.

So a call costs nothing at run time, and every later stage sees the same graph as if the body had
been written in the model.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from bmodel.dsl.binding.expressions.lowering import InDefinition, Lowering
from bmodel.dsl.binding.expressions.scope import Scope
from bmodel.dsl.definitions.body import MOST_OPERATIONS, Body
from bmodel.dsl.ir.expr import Expr, load, postorder
from bmodel.dsl.ir.graph import Frame
from bmodel.dsl.ir.values import Value
from bmodel.dsl.lowering.builder import Builder
from bmodel.dsl.lowering.formulas import Expansion
from bmodel.dsl.lowering.inspection import elements, is_undefined
from bmodel.grammar import tree
from bmodel.grammar.errors import Code, ModelError
from bmodel.grammar.source import Span
from bmodel.stdlib.symbolic import Formula, NamedFormula

Values = dict[str, Value]

_HEAVY = 2000  # operations, past which a value is kept in memory
_MOST_IN_A_SEARCH = 50 * MOST_OPERATIONS  # operations, in a value that cannot be kept there


class _RowError(ModelError):
    """Carries its row out of a body, which knows nothing of the caller's loops."""

    row = 0


@dataclass(frozen=True)
class BodyLowering(Lowering):
    """Lowers a body's expressions, whose names are its inputs and locals, and never variables."""

    values: Values = field(default_factory=dict)

    def error(
        self,
        message: str,
        span: Span,
        row: int = 0,
        hint: str = "",
        *,
        code: Code = Code.DEFINITION,
    ) -> ModelError:
        error = _RowError(message, span, hint=hint, code=code)
        error.row = row
        return error

    def value(self, node: tree.Expression, unread: bool = False) -> Value:
        if isinstance(node, tree.Name):
            return self.values[node.name]
        return self.store_if_heavy(super().value(node, unread), node)

    def is_variable(self, name: str) -> bool:
        return False

    def address_in(self, node: tree.Expression, row: int) -> int | None:
        return None

    def store_if_heavy(self, value: Value, node: tree.Expression) -> Value:
        """Put a large expression in memory, as a model's `<-` does, or reuse would double it."""
        expr = elements(value)
        if expr.weight <= _HEAVY:
            return value
        if any(part.op == "hole" for part in postorder(expr)):  # it cannot leave its sum or search
            if expr.weight > _MOST_IN_A_SEARCH:
                raise self.error(
                    "this is too large to sum or to invert", node.span, code=Code.LIMIT
                )
            return value
        count = self.builder.count if isinstance(value, Expr) else value.count
        cells = self.builder.memory.allocate(count)
        self.builder.write(cells, expr)
        return load(cells) if isinstance(value, Expr) else replace(value, expr=load(cells))


def enter_body(
    body: Body, builder: Builder, inputs: Mapping[str, Value], *roots: tree.Syntax, strict: bool
) -> BodyLowering:
    """Lower the locals that the roots need, and return the lowering that has them."""
    scope = Scope(builder, body.library, {})
    lowering = BodyLowering(scope, Frame(builder.count), builder, strict, dict(inputs))
    for name, value in body.locals_for(*roots).items():
        lowering.values[name] = lowering.value(value)
    return lowering


def opaque(
    names: Sequence[str], build: Callable[[Builder, Values], Value], by_row: bool = False
) -> Formula:
    """The formula of these names that `build` lowers. `by_row` says that rows are the caller's."""

    def operation(builder: Builder, *values: Value) -> Value:
        try:
            return build(builder, dict(zip(names, values, strict=True)))
        except _RowError as inner:
            error = InDefinition(inner.message, inner.span, hint=inner.hint, code=inner.code)
            error.row = inner.row if by_row else None
            raise error from None

    expansion = type("Defined", (Expansion,), {"operation": staticmethod(operation)})
    return NamedFormula(tuple(names), expansion)


def function_of(body: Body, syntax: tree.FunctionDefinition) -> Formula:
    """The formula of a defined function."""

    def build(builder: Builder, inputs: Values, strict: bool = False) -> Value:
        inside = enter_body(body, builder, inputs, syntax.result, strict=strict)
        result = inside.value(syntax.result)
        # An undefined step may be on the side that an ifelse drops. If not, find it and blame it.
        if not strict and is_undefined(result) and not any(map(is_undefined, inputs.values())):
            return build(builder, inputs, strict=True)
        return result

    return opaque(syntax.parameters, build, by_row=True)
