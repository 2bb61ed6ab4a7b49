"""The language's expressions in SymPy. Names are only ever the names of symbols and functions."""

from collections.abc import Mapping
from fractions import Fraction

import sympy

from bmodel.dsl.ir.memory import Variable
from bmodel.grammar import tree
from bmodel.stdlib.printer import Unwritable
from bmodel.stdlib.spellings import INDEXED
from bmodel.stdlib.symbolic import Formula, Symbolic

ELEMENT = sympy.Function("[]")  # a variable's symbol, and then its slots, if it has any
EMPTY = sympy.Symbol("")  # a slot or a bound that is left out
RANGE = sympy.Function(":")
EQUAL = sympy.Function("==")
AT_MOST = sympy.Function("<=")
NAMED = sympy.Function("=")  # an argument's name, and its value
FOLLOWS = sympy.Function("~")

# What a derivation writes, and the language does not.
SUM = sympy.Function("sum over")  # the rows of a factor
FOLLOWS_GIVEN_REST = sympy.Function("| rest ~")
ORDERED_SUM = sympy.Function("in order")  # terms that SymPy must not rearrange
WEIGHTED = sympy.Function("as it stands")  # a coefficient times a statistic, not multiplied out
MASS_BETWEEN = sympy.Function("mass between")  # an outcome, its bounds, and what that depends on

_LARGEST_EXPONENT = 100


def check_exponent(exponent: Symbolic) -> None:
    """Refuse a large exponent, since SymPy would work out the power of a number exactly."""
    if exponent.is_number and abs(exponent) > _LARGEST_EXPONENT:
        raise Unwritable


def _power(base: Symbolic, exponent: Symbolic) -> Symbolic:
    check_exponent(exponent)
    return base**exponent


# The functions that become SymPy's own, so that it can simplify them.
_ALGEBRA: dict[str, Formula] = {
    "+": lambda a, b: a + b,
    "-": lambda a, b: a - b,
    "*": lambda a, b: a * b,
    "/": lambda a, b: a / b,
    "neg": lambda a: -a,
    "^": _power,
    "pow": _power,
    "exp": sympy.exp,
    "log": sympy.log,
    "sqrt": sympy.sqrt,
    "log1p": lambda a: sympy.log(1 + a),
}


def name_of(expr: Symbolic) -> str:
    """The name of the outermost function, or nothing if the expression is no call."""
    return type(expr).__name__ if expr.is_Function else ""


def call(name: str, *args: Symbolic) -> Symbolic:
    """A call of the language's function or operator of that name."""
    return _ALGEBRA[name](*args) if name in _ALGEBRA else sympy.Function(name)(*args)


def calls_in(expr: Symbolic, *functions: Symbolic) -> list[Symbolic]:
    """The distinct calls of these functions, from the outside in. A name stands for a function."""
    names = [each if isinstance(each, str) else each.__name__ for each in functions]
    parts = sympy.preorder_traversal(expr)
    return list(dict.fromkeys(part for part in parts if name_of(part) in names))


def is_vector(slot: Symbolic) -> bool:
    """Whether the slot selects more than one index."""
    return bool(slot == EMPTY or slot.has(EMPTY) or calls_in(slot, RANGE, "c"))


def translated(
    node: tree.Expression, values: Mapping[str, Symbolic], variables: Mapping[str, Variable]
) -> Symbolic:
    """The expression in SymPy, with `values` for counters and locals.

    A whole array always gets its empty slots.
    """

    def visit(node: tree.Expression | None) -> Symbolic:
        match node:
            case None:
                return EMPTY
            case tree.Number():
                return sympy.Rational(Fraction(repr(node.value)))
            case tree.Label():
                return sympy.Symbol(node.span.text)
            case tree.Name(name) if name in values:
                return values[name]
            case tree.Name(name) if name in variables and variables[name].size > 1:
                return ELEMENT(sympy.Symbol(name), *(EMPTY for _ in variables[name].shape))
            case tree.Name(name):
                return ELEMENT(sympy.Symbol(name))
            case tree.Index(tree.Name(name), slots) if name in variables:
                return ELEMENT(sympy.Symbol(name), *map(visit, slots))
            case tree.Index():
                return INDEXED(visit(node.base), *map(visit, node.slots))
        if node.named and node.name in _ALGEBRA:
            raise Unwritable
        named = (NAMED(sympy.Symbol(key), visit(value)) for key, value in node.named)
        return call(node.name, *map(visit, node.args), *named)

    return visit(node)
