"""Build expressions as the parser recognises them. Each method is a rule of model.lark."""

import math
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, NamedTuple

from lark import Transformer, v_args

from bmodel.grammar.errors import Code, ModelError
from bmodel.grammar.lexing import Lexeme, joined, unquoted
from bmodel.grammar.operators import nest
from bmodel.grammar.source import Span
from bmodel.grammar.tree import Call, Expression, Index, Label, Name, Number

SYNONYMS = {"**": "^", "&": "&&", "|": "||"}


class Arguments(NamedTuple):
    """What stands between round or square brackets. None is an empty slot."""

    slots: tuple[Expression | None, ...]
    named: tuple[tuple[str, Expression], ...]
    span: Span


def indices(subscript: Arguments) -> tuple[Expression | None, ...]:
    """The slots between square brackets, which must have no names."""
    if subscript.named:
        raise ModelError(
            "an index cannot have a name",
            subscript.span,
            hint="To compare, use ==.",
            code=Code.SYNTAX,
        )
    return subscript.slots


def _refuse_labels(parts: Iterable[object]) -> None:
    for part in parts:
        if isinstance(part, Label):
            hint = 'It can be an index, as in b["north"], or follow == or !=.'
            raise ModelError("text cannot stand here", part.span, hint=hint, code=Code.SYNTAX)


def _operator_name(token: Lexeme) -> str:
    if token.type == "GIVEN":  # the bar of Pr(a | b), which is no "or"
        return "|"
    return SYNONYMS.get(token.value, token.value)


@v_args(inline=True)
class ExpressionBuilder(Transformer[Lexeme, Any]):
    """The callbacks for the rules of expressions. Each gets all its rule's tokens."""

    def number(self, token: Lexeme) -> Number:
        if math.isinf(value := float(token.removesuffix("L"))):
            raise ModelError(
                "this number is too large: the limit is about 1.8e308", token.span, code=Code.LIMIT
            )
        return Number(value, token.span)

    def label(self, token: Lexeme) -> Label:
        return Label(unquoted(token), token.span)

    def name(self, token: Lexeme) -> Name:
        return Name(token.value, token.span)

    def group(self, opener: Lexeme, inner: Expression, closer: Lexeme) -> Expression:
        span = joined(opener.span, closer.span)
        if isinstance(inner, Call):
            return replace(inner, span=span, bracketed=True)
        return replace(inner, span=span)

    def index(self, base: Expression, subscript: Arguments) -> Index:
        return Index(base, indices(subscript), joined(base.span, subscript.span))

    def member(self, call: Call, _: Lexeme, name: Lexeme) -> Call:
        """`eigen(A)$values`. Its other arguments only save work, so they are dropped."""
        span = joined(call.span, name.span)
        matrices = call.args[:1] or tuple(value for key, value in call.named if key == "x")
        if call.name not in ("eigen", "nimEigen") or name not in ("values", "vectors"):
            message = f"{call.name}(...)${name} is not supported by bmodel"
            hint = "The only uses of $ are eigen(A)$values and eigen(A)$vectors."
            raise ModelError(message, span, hint=hint, code=Code.UNSUPPORTED)
        return Call(f"eigen.{name}", matrices, span)

    def prefix(self, operator: Lexeme, operand: Expression) -> Expression:
        span = joined(operator.span, operand.span)
        if operator == "+":
            return replace(operand, span=span)
        return Call("neg" if operator == "-" else "!", (operand,), span)

    def chain(self, *parts: Any) -> Expression:
        """Operands with operators of one precedence between them."""
        return nest(parts[::2], [_operator_name(token) for token in parts[1::2]])

    def comparison(self, *parts: Any) -> Expression:
        if len(parts) > 3:
            hint = "Write a < b && b < c for a < b < c."
            raise ModelError(
                "comparisons cannot be chained", parts[3].span, hint=hint, code=Code.SYNTAX
            )
        if parts[1] not in ("==", "!="):
            _refuse_labels(parts[2:])
        return self.chain(*parts)

    def empty(self) -> None:
        return None

    def named(self, name: Lexeme, _: Lexeme, value: Expression) -> tuple[Lexeme, Expression]:
        return name, value

    def arguments(self, *parts: Any) -> Arguments:
        """Slots and named arguments, which alternate with the brackets and commas."""
        slots = []
        named: dict[str, Expression] = {}
        for slot in parts[1::2]:
            if not isinstance(slot, tuple):
                slots.append(slot)
                continue
            name, value = slot
            if name.value in named:
                raise ModelError(f"the argument {name} is given twice", name.span, code=Code.SYNTAX)
            named[name.value] = value
        return Arguments(tuple(slots), tuple(named.items()), joined(parts[0].span, parts[-1].span))

    def call(self, name: Lexeme, arguments: Arguments) -> Call:
        slots, named, _ = arguments
        _refuse_labels(slots)
        span = joined(name.span, arguments.span)
        given = tuple(slot for slot in slots if slot is not None)
        if len(given) < len(slots) and len(slots) + len(named) > 1:
            raise ModelError(
                f"an argument of {name} is empty: is there a , too many?", span, code=Code.SYNTAX
            )
        return Call(name.value, given, span, named)
