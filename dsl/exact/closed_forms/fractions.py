"""Probabilities as fractions.

A distribution's arguments are recovered from their doubles, and its declared log density is then
worked out in rational arithmetic.
"""

from fractions import Fraction
from functools import lru_cache
from math import factorial, prod
from typing import Any

import sympy

from bmodel.grammar import tree
from bmodel.stdlib.distribution import Distribution
from bmodel.stdlib.symbolic import Symbolic, written_out

MOST_DIGITS = 9  # of a decimal that is taken as typed
LARGEST_DENOMINATOR = 10_000  # of a fraction that is recognised after rounding
LARGEST_POWER = 1000  # also the largest factorial
ROUNDING = 4.5e-16  # two units in the last place

# Any other function may give an irrational number that is within rounding of a fraction.
RATIONAL_FUNCTIONS = frozenset(
    """
    + - * / ^ neg : %% %*% < <= > >= == != && || ! | abs pow floor trunc round ceiling step equals
    ifelse min max pmin pmax sum prod mean inprod c rep length dim t
    """.split()  # noqa: SIM905
)


class Irrational(Exception):
    """A number is no fraction, or none that can be found."""


def is_rational(*roots: tree.Syntax) -> bool:
    """Whether rational inputs make all that the text computes rational."""
    nodes = list(tree.walk(*roots))
    laws = {node.distribution for node in nodes if isinstance(node, tree.Stochastic)}
    if any(isinstance(node, tree.Target) and node.link for node in nodes):
        return False
    calls = (node for node in nodes if isinstance(node, tree.Call) and node not in laws)
    return all(call.name in RATIONAL_FUNCTIONS and not _may_be_root(call) for call in calls)


def _may_be_root(call: tree.Call) -> bool:
    """Whether it is a power whose exponent is written with a decimal point or a division."""
    if call.name not in ("^", "pow"):
        return False
    return any(
        (isinstance(node, tree.Number) and node.value % 1)
        or (isinstance(node, tree.Call) and node.name == "/")
        for node in tree.walk(*call.args[1:])
    )


@lru_cache(maxsize=4096)
def as_fraction(value: float) -> Fraction:
    """The fraction behind a double: a short decimal, or a small one that arithmetic has rounded."""
    if not abs(value) < 1e15:
        raise Irrational
    if value % 1 == 0 or float(f"{value:.{MOST_DIGITS}g}") == value:
        return Fraction(repr(float(value)))
    if abs(value) > 1e-7:
        exact = Fraction(value)
        for near in (exact.limit_denominator(LARGEST_DENOMINATOR), Fraction(f"{value:.7f}")):
            if abs(near - exact) <= ROUNDING * max(abs(value), 1):
                return near
    raise Irrational


def _whole_number(value: Fraction) -> int:
    if value.denominator > 1 or abs(value) > LARGEST_POWER:
        raise Irrational
    return int(value)


def _rational_value(formula: Symbolic, values: dict[str, Any]) -> Any:
    """A formula of sums and products, worked out in fractions."""
    if formula.is_Rational:
        return Fraction(formula.p, formula.q)
    if formula.is_Symbol:
        return values[formula.name]
    args = [_rational_value(arg, values) for arg in formula.args]
    match type(formula).__name__, args:
        case "sum", [tuple(vector)]:
            return sum(vector)
        case "at", [tuple(vector), Fraction() as place]:
            return vector[int(place) - 1]
        case (("Add" | "Mul") as name, _) if not any(isinstance(arg, tuple) for arg in args):
            return sum(args) if name == "Add" else prod(args)
    raise Irrational


def _rational_exp(formula: Symbolic, values: dict[str, Any]) -> Fraction:
    """exp(formula), for a sum of whole multiples of logs and log gammas."""
    result = Fraction(1)
    for term in sympy.Add.make_args(formula):
        logs = [f for f in sympy.Mul.make_args(term) if type(f).__name__ in ("log", "lgamma")]
        if len(logs) != 1:
            if term == 0:
                continue
            raise Irrational
        base = _rational_value(logs[0].args[0], values)
        if type(logs[0]).__name__ == "lgamma":
            base = Fraction(factorial(_whole_number(base - 1)))
        weights = (
            _rational_value(each, values) for each in sympy.Mul.make_args(term) if each != logs[0]
        )
        result *= base ** _whole_number(prod(weights, start=Fraction(1)))
    return result


@lru_cache(maxsize=4096)
def probability(distribution: Distribution, **numbers: float | tuple[float, ...]) -> Fraction:
    """The probability of the outcome x, which must be possible."""
    values = {
        name: tuple(map(as_fraction, each)) if isinstance(each, tuple) else as_fraction(each)
        for name, each in numbers.items()
    }
    try:
        return _rational_exp(sympy.sympify(written_out(distribution.log_density)), values)
    except (ZeroDivisionError, ValueError):
        raise Irrational from None
