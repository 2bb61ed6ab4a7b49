"""Nest a run of operands, joined by operators of one precedence, into calls."""

from collections.abc import Sequence

from bmodel.grammar.lexing import joined
from bmodel.grammar.tree import Call, Expression, Number

LONGEST_UNBALANCED_CHAIN = 16
# The operator by which a chain of each kind may be regrouped.
ASSOCIATIVE_FORM = {"+": "+", "-": "+", "*": "*", "/": "*", "&&": "&&", "||": "||"}


def binary(operator: str, left: Expression, right: Expression) -> Call:
    return Call(operator, (left, right), joined(left.span, right.span))


def nest(operands: Sequence[Expression], operators: Sequence[str]) -> Expression:
    """Nest from the left or, where that would make a deep tree, by halves."""
    result, *others = operands
    rest = zip(operators, others, strict=True)
    if len(operands) > LONGEST_UNBALANCED_CHAIN and operators[0] in ASSOCIATIVE_FORM:
        terms = [result, *(_as_term(operator, operand) for operator, operand in rest)]
        return _balanced(ASSOCIATIVE_FORM[operators[0]], terms)
    for operator, operand in rest:
        result = binary(operator, result, operand)
    return result


def _as_term(operator: str, operand: Expression) -> Expression:
    """An operand of - or /, turned into one of + or *.

    Each is inverted alone: regrouping a / b * c as a / (b / c) would fail at c = 0.
    """
    if operator == "-":
        return Call("neg", (operand,), operand.span)
    if operator == "/":
        return binary("/", Number(1.0, operand.span), operand)
    return operand


def _balanced(operator: str, terms: Sequence[Expression]) -> Expression:
    if len(terms) == 1:
        return terms[0]
    middle = len(terms) // 2
    return binary(
        operator, _balanced(operator, terms[:middle]), _balanced(operator, terms[middle:])
    )
