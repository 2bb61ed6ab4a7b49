"""Special functions of arrays.

SciPy takes longer to import than a small model takes to fit. So the functions that ordinary
models need come from Python's own, unless an array is so large that SciPy's speed repays it.
"""

import math
from collections.abc import Callable
from functools import wraps
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Function = Callable[[Floats], Floats]

FEW = 50_000  # elements, which take Python a twentieth of the time of SciPy's import
FEW_COUNTS = 200  # beyond which the log gammas of small counts come from a table
LARGEST_LGAMMA_ARGUMENT = 2.5e305  # beyond it the result overflows
FRACTION_FROM = 4.0  # from here on, a continued fraction of this depth gives all of erfcx's digits
FRACTION_DEPTH = 24


def from_scipy(name: str) -> Callable[..., Any]:
    """A function of scipy.special, which is imported at its first call."""

    def evaluate(*args: Any) -> Any:
        import scipy.special

        return getattr(scipy.special, name)(*args)

    return evaluate


def incomplete_beta(name: str, at_zero: float) -> Callable[..., Any]:
    """`betainc` or `betaincc`. The normaliser of a half-t needs them only at the ends."""

    def evaluate(a: Floats, b: Floats, x: Floats) -> Any:
        is_plain = (np.minimum(a, b) > 0) & np.isfinite(a + b) & ((x == 0) | (x == 1))
        if np.all(is_plain):
            return np.abs(at_zero - np.broadcast_to(x, np.shape(is_plain)))
        return from_scipy(name)(a, b, x)

    return evaluate


def _scipy_for_many(name: str) -> Callable[[Function], Function]:
    """Leave large arrays to the function of scipy.special that has this name."""

    def decorate(function: Function) -> Function:
        @wraps(function)
        def evaluate(x: Floats) -> Floats:
            x = np.asarray(x, dtype=np.float64)
            if x.size > FEW:
                return np.asarray(from_scipy(name)(x))
            with np.errstate(all="ignore"):
                return function(x.ravel()).reshape(x.shape)

        return evaluate

    return decorate


def _each(function: Callable[[float], float], x: Floats) -> Floats:
    return np.fromiter(map(function, x.tolist()), np.float64, len(x))


def log_gamma(x: Floats) -> Floats:
    """The log of the gamma function. That of a negative number is NaN."""
    if np.size(x) > FEW_COUNTS and 0 <= np.min(x) <= (most := np.max(x)) < np.size(x):
        counts = x.astype(np.int64)
        if (counts == x).all():
            return _log_gamma(np.arange(most + 1))[counts]
    return np.where(x >= 0, _log_gamma(x), np.nan)


@_scipy_for_many("gammaln")
def _log_gamma(x: Floats) -> Floats:
    is_finite = (x > 0) & (x < LARGEST_LGAMMA_ARGUMENT)
    return _each(math.lgamma, np.where(is_finite, x, np.inf))


@_scipy_for_many("erfcx")
def erfcx(x: Floats) -> Floats:
    """exp(x^2) erfc(x), which does not underflow."""
    result = np.exp(x**2) * _each(math.erfc, x)
    if (is_far := x >= FRACTION_FROM).any():
        far = x[is_far]
        fraction = far
        for level in range(FRACTION_DEPTH, 0, -1):
            fraction = far + level / 2 / fraction
        result[is_far] = 1 / math.sqrt(math.pi) / fraction
    return result


@_scipy_for_many("ndtr")
def phi(x: Floats) -> Floats:
    """The standard normal CDF."""
    return _each(math.erfc, -x * math.sqrt(0.5)) / 2


@_scipy_for_many("log_ndtr")
def log_phi(x: Floats) -> Floats:
    """The log of the standard normal CDF, with all its digits in both tails."""
    result = np.log1p(-phi(-x))
    is_low = x < 0
    low = x[is_low]
    result[is_low] = np.log(erfcx(-low * math.sqrt(0.5)) / 2) - low**2 / 2
    return result
