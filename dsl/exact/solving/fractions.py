"""Probabilities as fractions.

A distribution's arguments are recovered from their doubles, and its declared log density is then
worked out in rational arithmetic.
"""

from collections.abc import Iterable
from fractions import Fraction
from functools import lru_cache
from math import factorial, prod
from typing import Any

import sympy

from bmodel.grammar import tree
from bmodel.stdlib.distribution import Distribution
from bmodel.stdlib.symbolic import Symbolic, written_out

MOST_DIGITS, LARGEST_DENOMINATOR, LARGEST_POWER = 9, 10_000, 1000

# Any other function may give an irrational number that is within rounding of a fraction.
RATIONAL_FUNCTIONS = frozenset(
    """
    + - * / ^ neg : %% %*% < <= > >= == != && || ! | abs pow floor trunc round ceiling step equals
    ifelse min max pmin pmax sum prod mean inprod c rep length dim t
    """.split()  # noqa: SIM905
)


class Irrational(Exception):
    pass


def is_rational(*roots: tree.Syntax) -> bool:
    """Whether rational inputs make all that the text computes rational."""
    nodes = list(tree.walk(*roots))
    laws = {node.distribution for node in nodes if isinstance(node, tree.Stochastic)}
    return all(
        node.name in RATIONAL_FUNCTIONS
        and not any(isinstance(e, tree.Number) and e.value % 1 for e in exponent_of(node))
        and not any(isinstance(e, tree.Call) and e.name == "/" for e in exponent_of(node))
        for node in nodes
        if isinstance(node, tree.Call) and node not in laws
    ) and not any(isinstance(node, tree.Target) and node.link for node in nodes)


def exponent_of(call: tree.Call) -> Iterable[tree.Syntax]:
    return tree.walk(*call.args[1:]) if call.name in ("^", "pow") else ()


@lru_cache(maxsize=4096)
def recovered(value: float) -> Fraction:
    """A short decimal, or a small fraction that arithmetic has rounded."""
    if abs(value) < 1e15:
        if value % 1 == 0 or float(f"{value:.{MOST_DIGITS}g}") == value:
            return Fraction(repr(float(value)))
        if abs(value) > 1e-7:
            for near in (
                Fraction(value).limit_denominator(LARGEST_DENOMINATOR),
                Fraction(f"{value:.7f}"),
            ):
                if abs(near - Fraction(value)) <= 4.5e-16 * max(abs(value), 1):
                    return near
    raise Irrational


def whole(value: Fraction) -> int:
    if value.denominator > 1 or abs(value) > LARGEST_POWER:
        raise Irrational
    return int(value)


def plain(formula: Symbolic, values: dict[str, Any]) -> Any:
    if formula.is_Rational:
        return Fraction(formula.p, formula.q)
    if formula.is_Symbol:
        return values[formula.name]
    args = [plain(arg, values) for arg in formula.args]
    match type(formula).__name__, args:
        case "sum", [tuple(vector)]:
            return sum(vector)
        case "at", [tuple(vector), Fraction() as place]:
            return vector[int(place) - 1]
        case (("Add" | "Mul") as name, _) if not any(isinstance(arg, tuple) for arg in args):
            return sum(args) if name == "Add" else prod(args)
    raise Irrational


def exponential(formula: Symbolic, values: dict[str, Any]) -> Fraction:
    result = Fraction(1)
    for term in sympy.Add.make_args(formula):
        logs = [f for f in sympy.Mul.make_args(term) if type(f).__name__ in ("log", "lgamma")]
        if len(logs) != 1:
            if term == 0:
                continue
            raise Irrational
        base = plain(logs[0].args[0], values)
        if type(logs[0]).__name__ == "lgamma":
            base = Fraction(factorial(whole(base - 1)))
        weights = (plain(each, values) for each in sympy.Mul.make_args(term) if each != logs[0])
        result *= base ** whole(prod(weights, start=Fraction(1)))
    return result


@lru_cache(maxsize=4096)
def probability(distribution: Distribution, **numbers: float | tuple[float, ...]) -> Fraction:
    """Of the outcome x, which must be possible."""
    values = {
        name: tuple(map(recovered, each)) if isinstance(each, tuple) else recovered(each)
        for name, each in numbers.items()
    }
    try:
        return exponential(sympy.sympify(written_out(distribution.log_density)), values)
    except (ZeroDivisionError, ValueError):
        raise Irrational from None
