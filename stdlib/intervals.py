"""Interval arithmetic: the limits of an operation's result, from those of its arguments.

Each end has one entry, or one for each row. The caller silences NumPy's floating-point warnings.
"""

from functools import reduce
from math import inf
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

TINY = float(np.finfo(float).tiny)

_Floats = NDArray[np.float64]


class Interval(NamedTuple):
    """The limits between which a value lies, wherever it is defined."""

    low: _Floats
    high: _Floats
    whole: bool = False  # it is always a whole number

    @property
    def positive(self) -> bool:
        return bool((self.low > 0).all())

    @property
    def non_negative(self) -> bool:
        return bool((self.low >= 0).all())

    @property
    def non_zero(self) -> bool:
        return bool(((self.low > 0) | (self.high < 0)).all())

    @property
    def binary(self) -> bool:
        return self.whole and self.non_negative and bool((self.high <= 1).all())


def between(low: float, high: float, whole: bool = False) -> Interval:
    """The same limits for all rows."""
    return Interval(np.array([low], dtype=float), np.array([high], dtype=float), whole)


ANYTHING = between(-inf, inf)


def plus(a: Interval, b: Interval) -> Interval:
    return Interval(a.low + b.low, a.high + b.high, a.whole and b.whole)


def times(a: Interval, b: Interval) -> Interval:
    """A product, in which zero times anything is zero."""
    corners = [
        np.where((x == 0) | (y == 0), 0.0, x * y) for x in (a.low, a.high) for y in (b.low, b.high)
    ]
    return _hull(corners, positive=(a.low > 0) & (b.low > 0), whole=a.whole and b.whole)


def power(base: Interval, exponent: Interval) -> Interval:
    k = float(exponent.low[0])
    fixed = bool((exponent.low == k).all() and (exponent.high == k).all())
    if fixed and k % 2 == 0:
        base = magnitude(base)
    elif fixed and k % 1:
        base = base._replace(low=np.maximum(base.low, 0))
    if not base.non_negative:
        return ANYTHING
    corners = [x**y for x in (base.low, base.high) for y in (exponent.low, exponent.high)]
    whole = base.whole and exponent.whole and exponent.non_negative
    return _hull(corners, positive=base.low > 0, whole=whole)


def _hull(corners: list[_Floats], positive: NDArray[np.bool_], whole: bool) -> Interval:
    """The interval around some values. Underflow does not let a positive result reach zero."""
    low = reduce(np.minimum, corners)
    high = reduce(np.maximum, corners)
    return Interval(np.where(positive, np.maximum(low, TINY), low), high, whole)


def quotient(a: Interval, b: Interval) -> Interval:
    return times(a, power(b, between(-1, -1)))


def magnitude(a: Interval) -> Interval:
    return Interval(np.maximum(np.maximum(a.low, -a.high), 0), np.maximum(-a.low, a.high), a.whole)


def lesser(a: Interval, b: Interval) -> Interval:
    return Interval(np.minimum(a.low, b.low), np.minimum(a.high, b.high), a.whole and b.whole)


def greater(a: Interval, b: Interval) -> Interval:
    return Interval(np.maximum(a.low, b.low), np.maximum(a.high, b.high), a.whole and b.whole)


def either(condition: Interval, a: Interval, b: Interval) -> Interval:
    return Interval(np.minimum(a.low, b.low), np.maximum(a.high, b.high), a.whole and b.whole)


def _truth(must: NDArray[np.bool_], may: NDArray[np.bool_]) -> Interval:
    return Interval(must.astype(float), may.astype(float), whole=True)


def is_less(a: Interval, b: Interval) -> Interval:
    return _truth(must=a.high < b.low, may=a.low < b.high)


def is_at_most(a: Interval, b: Interval) -> Interval:
    return _truth(must=a.high <= b.low, may=a.low <= b.high)


def is_equal(a: Interval, b: Interval) -> Interval:
    must = (a.high <= b.low) & (b.high <= a.low)
    may = (a.low <= b.high) & (b.low <= a.high)
    return _truth(must, may)


def is_unequal(a: Interval, b: Interval) -> Interval:
    equal = is_equal(a, b)
    return Interval(1 - equal.high, 1 - equal.low, whole=True)
