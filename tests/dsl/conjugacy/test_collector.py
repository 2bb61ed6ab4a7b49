"""Collected coefficients add up to the expression, and leave alone what is free of the unknown."""

import pytest
import sympy
from sympy import exp, log

from bmodel.dsl.conjugacy.collector import CONSTANT, Collector

x, z, y, m, t = sympy.symbols("x z y m t")


@pytest.mark.parametrize(
    ("expr", "statistics"),
    [
        (t * (y - m * x) ** 2, {1, x, x**2}),
        ((y - x - m * z) ** 2, {1, x, z, x * z, x**2, z**2}),
        (y * log(x) + (m - y) * log(1 - x), {log(x), log(1 - x)}),
        (y * (m + 2 * x) - t * exp(m + 2 * x), {1, x, exp(2 * x)}),
        ((log(x) - m) ** 2 - log(x) ** 2, {1, log(x)}),
        (exp(m * x + y), {exp(m * x + y)}),
        (log(m * x), {log(m * x)}),  # m and x may both be negative
    ],
)
def test_the_parts_add_up(expr, statistics):
    found = Collector(x, z)(expr)
    assert set(found) == statistics
    assert not any(weight.has(x, z) for weight in found.values())
    assert sympy.expand(sum(weight * each for each, weight in found.items()) - expr) == 0


def test_a_square_that_is_free_of_the_unknown_stays_whole():
    assert Collector(x)(t + x * (y - m) ** 2) == {CONSTANT: t, x: (y - m) ** 2}
