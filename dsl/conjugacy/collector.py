"""A SymPy expression as a sum of coefficients times statistics of some unknowns.

Only what holds an unknown is multiplied out. So `(y - mu)^2` stays whole where it is a coefficient,
and does not become a difference of large squares. No identity here depends on a sign.
"""

from collections import defaultdict
from collections.abc import Iterable
from functools import reduce

import sympy

from bmodel.stdlib.symbolic import Symbolic

Coefficients = dict[Symbolic, Symbolic]
"""The coefficient of each statistic."""

CONSTANT = sympy.S.One
"""The statistic whose coefficient is the part that is free of the unknowns."""


def sum_of(parts: Iterable[Coefficients]) -> Coefficients:
    """The coefficients of a sum, less those that cancel."""
    totals: Coefficients = defaultdict(lambda: sympy.S.Zero)
    for part in parts:
        for statistic, weight in part.items():
            totals[statistic] += weight
    return {statistic: weight for statistic, weight in totals.items() if weight != 0}


def product_of(first: Coefficients, second: Coefficients) -> Coefficients:
    """The coefficients of a product."""
    return sum_of(
        {statistic * other: weight * other_weight}
        for statistic, weight in first.items()
        for other, other_weight in second.items()
    )


class Collector:
    """Call it on an expression for the coefficients. What it cannot take apart is one statistic."""

    def __init__(self, *unknowns: Symbolic) -> None:
        self.unknowns = unknowns

    def __call__(self, expr: Symbolic) -> Coefficients:
        if not expr.has(*self.unknowns):
            return {CONSTANT: expr}
        if expr.is_Add:
            return sum_of(map(self, expr.args))
        if expr.is_Mul:
            return reduce(product_of, map(self, expr.args))
        return self.of_factor(expr)

    def of_factor(self, expr: Symbolic) -> Coefficients:
        """The coefficients of what holds an unknown, and is neither a sum nor a product."""
        if expr.is_Pow and expr.exp == 2:
            base = self(expr.base)
            return product_of(base, base)
        if expr.func is sympy.exp:
            exponent = self(expr.exp)
            offset = exponent.pop(CONSTANT, 0)
            varying = sympy.Add(*(weight * statistic for statistic, weight in exponent.items()))
            if varying.free_symbols <= set(self.unknowns):
                return {sympy.exp(varying): sympy.exp(offset)}
        return {expr: sympy.S.One}
