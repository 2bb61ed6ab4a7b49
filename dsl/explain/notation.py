"""The language's expressions in SymPy. Names are only ever the names of symbols and functions."""

from collections.abc import Mapping
from fractions import Fraction

import sympy

from bmodel.dsl.ir.memory import Variable
from bmodel.grammar import tree
from bmodel.stdlib.symbolic import Formula, Symbolic

ELEMENT, SUM, RANGE = map(sympy.Function, ("[]", "sum over", ":"))
EQUAL, AT_MOST = sympy.Function("=="), sympy.Function("<=")
EMPTY = sympy.Symbol("")
LARGEST_EXPONENT = 100


class Unwritable(Exception):
    """No one formula covers this."""


def power(base: Symbolic, exponent: Symbolic) -> Symbolic:
    if exponent.is_number and abs(exponent) > LARGEST_EXPONENT:
        raise Unwritable
    return base**exponent


ALGEBRA: dict[str, Formula] = {
    "+": lambda a, b: a + b,
    "-": lambda a, b: a - b,
    "*": lambda a, b: a * b,
    "neg": lambda a: -a,
    **dict.fromkeys(("/", "div"), lambda a, b: a / b),
    **dict.fromkeys(("^", "pow"), power),
    "exp": sympy.exp,
    "log": sympy.log,
    "sqrt": sympy.sqrt,
    "log1p": lambda a: sympy.log(1 + a),
}


def name_of(expr: Symbolic) -> str:
    """Of the function that is applied last."""
    return type(expr).__name__ if expr.is_Function else ""


def call(name: str, *args: Symbolic) -> Symbolic:
    return ALGEBRA[name](*args) if name in ALGEBRA else sympy.Function(name)(*args)


def calls_in(expr: Symbolic, *names: str) -> list[Symbolic]:
    return list(
        dict.fromkeys(each for each in sympy.preorder_traversal(expr) if name_of(each) in names)
    )


def in_algebra(formula: Symbolic) -> Symbolic:
    """A formula of the library, with its divisions and powers opened up."""
    return formula.replace(
        lambda e: name_of(e) in ("div", "pow", "log1p"), lambda e: call(name_of(e), *e.args)
    )


def is_vector(slot: Symbolic) -> bool:
    return bool(slot == EMPTY or slot.has(EMPTY) or calls_in(slot, ":", "c"))


def translated(
    node: tree.Expression, counters: Mapping[str, Symbolic], variables: Mapping[str, Variable]
) -> Symbolic:
    """A whole array always gets its empty slots."""

    def visit(node: tree.Expression | None) -> Symbolic:
        match node:
            case None:
                return EMPTY
            case tree.Number():
                return sympy.Rational(Fraction(repr(node.value)))
            case tree.Label():
                return sympy.Symbol(node.span.text)
            case tree.Name(name) if name in counters:
                return counters[name]
            case tree.Name(name):
                rank = (
                    len(variables[name].shape)
                    if name in variables and variables[name].size > 1
                    else 0
                )
                return ELEMENT(sympy.Symbol(name), *[EMPTY] * rank)
            case tree.Index(tree.Name(name), slots) if name in variables:
                return ELEMENT(sympy.Symbol(name), *map(visit, slots))
            case tree.Index():
                return call("at", visit(node.base), *map(visit, node.slots))
        named = (call("=", sympy.Symbol(key), visit(value)) for key, value in node.named)
        if node.named and node.name in ALGEBRA:
            raise Unwritable
        return call(node.name, *map(visit, node.args), *named)

    return visit(node)
