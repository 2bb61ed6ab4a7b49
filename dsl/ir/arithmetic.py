"""What each operation of an expression means, in NumPy."""

import operator
from collections.abc import Callable
from functools import reduce
from math import isnan
from typing import Any

import numpy as np

from bmodel.dsl.ir.rows import Floats, Ints
from bmodel.stdlib.primitives import PRIMITIVES

LONGEST_SERIES = 10**6  # terms
MAGNITUDE = np.int64(2**63 - 1)  # all the bits of a double but its sign


def add(*terms: Floats) -> Floats:
    result: Floats = reduce(np.add, terms)
    return result


def multiply(*factors: Floats) -> Floats:
    """The product, which is zero wherever a factor is."""
    result: Floats = reduce(np.multiply, factors)
    if np.isnan(result).any():
        result = np.where(reduce(np.logical_or, (factor == 0 for factor in factors)), 0, result)
    return result


def of_numbers(op: str, numbers: list[float]) -> float:
    """As `add` or `multiply`, for single numbers, on which NumPy is slow."""
    if op == "add":
        return reduce(operator.add, numbers)
    result = reduce(operator.mul, numbers)
    return 0.0 if isnan(result) and 0 in numbers else result


def ordinal(bits: Ints) -> Ints:
    """Map a double's bits to an integer in the doubles' order, and back."""
    return bits ^ ((bits >> 63) & MAGNITUDE)


def bisect(holds: Callable[[Floats], Floats], low: Floats, high: Floats) -> Floats:
    """The least double in low..high at which a monotone condition holds, or else `high`."""
    below = ordinal(low.view(np.int64)) - 1
    above = ordinal(high.view(np.int64))
    for _ in range(64):
        middle = (below | above) - ((below ^ above) >> 1)  # the mean, rounded up
        found = holds(ordinal(middle).view(np.float64)) != 0
        below = np.where(found | (middle == above), below, middle)
        above = np.where(found, middle, above)
    return ordinal(above).view(np.float64)


def log_series(term: Callable[[Floats], Floats], low: Floats, high: Floats) -> Floats:
    """The log of the sum of exp(term(k)) for k = low, low + 1, ..., high."""
    feasible = high - low < LONGEST_SERIES
    result = np.where(feasible, -np.inf, np.nan)
    for step in range(int(np.max(high - low, where=feasible, initial=-1)) + 1):
        result = np.where(low + step <= high, np.logaddexp(result, term(low + step)), result)
    return result


STRUCTURAL: dict[str, Callable[..., Any]] = {
    "add": add,
    "plus": add,
    "mul": multiply,
    "times": multiply,
    "bisect": bisect,
    "log_series": log_series,
}


def compute(op: str, args: list[Any]) -> Floats:
    """The value of an operation, without floating-point warnings."""
    with np.errstate(all="ignore"):
        function = STRUCTURAL.get(op) or PRIMITIVES[op].evaluate
        return np.asarray(function(*args), dtype=np.float64)
