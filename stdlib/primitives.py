"""The scalar operations that every expression is made of.

Each is declared once, for the NumPy evaluator, interval analysis, differentiation and generated
code. Sums and products, which take any number of terms, are built into the expression type.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from math import inf
from math import pi as PI
from typing import Any

import numpy as np
from sympy import pi, sqrt

from bmodel.stdlib import intervals, special
from bmodel.stdlib.intervals import TINY as TINY
from bmodel.stdlib.intervals import Interval
from bmodel.stdlib.symbolic import F, Formula

# SymPy's own would spend milliseconds on identities that no formula here needs.
exp = F.exp
log = F.log

BELOW_ONE = float(np.nextafter(1, 0))
STIRLING_FROM = 1e4  # here one term of Stirling's series is as accurate as two log gammas are
_PROBABILITY = (TINY, BELOW_ONE)
# Instructions for a call of the C library, and of SciPy.
LIBM_COST = 45
SCIPY_COST = 360


@dataclass(frozen=True)
class Primitive:
    """One operation on numbers.

    Generated code computes it by its `expansion`, if it has one. Otherwise it has code of its
    own in `runtime.codegen`, or calls `libm` or `scipy`.
    """

    evaluate: Callable[..., Any]  # on NumPy arrays
    partials: Formula | None = None  # its derivatives; central differences stand in for None
    increasing: bool = False  # in each argument
    limits: tuple[float, float] = (-inf, inf)  # of its value
    interval: Callable[..., Interval] | None = None  # a rule that says more than those two do
    stepwise: bool = False  # it is whole-valued, and jumps
    stays_finite: bool = False  # for finite arguments
    cost: float = 1  # in instructions, unless it has an expansion
    expansion: Formula | None = None  # in simpler operations
    libm: str = ""  # its name in the C library
    scipy: str = ""  # its name in scipy.special

    def interval_over(self, args: Sequence[Interval]) -> Interval:
        """The limits of its value, for arguments within these."""
        if self.interval:
            return self.interval(*args)
        low, high, _ = intervals.between(*self.limits)
        # Unbounded arguments reach the declared limits, and evaluating them might import SciPy.
        bounded = any(np.isfinite(end).any() for arg in args for end in (arg.low, arg.high))
        if self.increasing and bounded:
            least = self.evaluate(*(arg.low for arg in args))
            most = self.evaluate(*(arg.high for arg in args))
            low = np.fmin(np.fmax(least, low), high)
            high = np.fmax(np.fmin(most, high), low)
        return Interval(low, high, self.stepwise)


def _from_scipy(name: str, partials: Formula | None = None, **facts: Any) -> Primitive:
    return Primitive(special.from_scipy(name), partials, cost=SCIPY_COST, scipy=name, **facts)


def _incomplete_beta(name: str, at_zero: float) -> Primitive:
    evaluate = special.incomplete_beta(name, at_zero)
    return Primitive(evaluate, limits=(0, 1), cost=SCIPY_COST, scipy=name)


def _from_libm(name: str, partials: Formula, cost: float = LIBM_COST, **facts: Any) -> Primitive:
    return Primitive(getattr(np, name), partials, cost=cost, libm=name, **facts)


def _predicate(evaluate: Callable[..., Any], **facts: Any) -> Primitive:
    return Primitive(evaluate, limits=(0, 1), stepwise=True, stays_finite=True, **facts)


def _rounding(evaluate: Callable[..., Any]) -> Primitive:
    return Primitive(evaluate, increasing=True, stepwise=True, stays_finite=True)


def stirling_rising(a: Any, x: Any, log: Formula, log1p: Formula) -> Any:
    """lgamma(a + x) - lgamma(a) for a large a, with the terms that would cancel left out."""
    return (a - 0.5) * log1p(x / a) + x * (log(a + x) - 1) + (1 / (a + x) - 1 / a) / 12


def log_rising(a: Any, x: Any) -> Any:
    plain = special.log_gamma(a + x) - special.log_gamma(a)
    return np.where(a < STIRLING_FROM, plain, stirling_rising(a, x, np.log, np.log1p))


def _log_rising_partials(a: Any, x: Any) -> tuple[Any, Any]:
    stirling = F.log1p(x / a) + x / a / (a + x) * (1 / 2 + (1 / a + 1 / (a + x)) / 12)
    plain = F.digamma(a + x) - F.digamma(a)
    return F.ifelse(F.lt(a, STIRLING_FROM), plain, stirling), F.digamma(a + x)


def log1mexp(x: Any) -> Any:
    return np.where(x > -0.7, np.log(-np.expm1(x)), np.log1p(-np.exp(x)))


def defined(x: Any) -> Any:
    return np.where(np.isnan(x), -inf, x)


def _half_tail(x: Any) -> Any:
    """phi(-abs(x)) without its factor exp(-x^2/2)."""
    return F.erfcx(F.abs(x) / sqrt(2)) / 2


def _normal_tail(x: Any) -> Any:
    """phi(-abs(x))"""
    return _half_tail(x) * exp(-(F.abs(x) ** 2) / 2)


def log_phi(x: Any) -> Any:
    below = F.lt(x, 0)
    log_factor = F.ifelse(below, x**2 / 2, 0)
    return F.log1p(F.ifelse(below, _half_tail(x) - 1, -_normal_tail(x))) - log_factor


PRIMITIVES: dict[str, Primitive] = {
    "div": Primitive(
        np.divide, lambda a, b: (1 / b, -a / b**2), interval=intervals.quotient, cost=10
    ),
    "pow": Primitive(
        np.power,
        lambda a, b: (b * a ** (b - 1), a**b * log(a)),
        interval=intervals.power,
        cost=LIBM_COST,
        libm="pow",
    ),
    "min": Primitive(
        np.minimum,
        lambda a, b: (F.le(a, b), F.lt(b, a)),
        increasing=True,
        interval=intervals.lesser,
        stays_finite=True,
    ),
    "max": Primitive(
        np.maximum,
        lambda a, b: (F.le(b, a), F.lt(a, b)),
        increasing=True,
        interval=intervals.greater,
        stays_finite=True,
    ),
    "abs": Primitive(
        np.abs,
        lambda x: (F.ifelse(F.lt(x, 0), -1, 1),),
        limits=(0, inf),
        interval=intervals.magnitude,
        stays_finite=True,
    ),
    "lt": _predicate(np.less, interval=intervals.is_less),
    "le": _predicate(np.less_equal, interval=intervals.is_at_most),
    "eq": _predicate(np.equal, interval=intervals.is_equal),
    "ne": _predicate(np.not_equal, interval=intervals.is_unequal),
    # Equality up to rounding.
    "equation": _predicate(
        lambda a, b: np.abs(a - b) <= 1e-10 * (1 + np.abs(b)),
        expansion=lambda a, b: F.le(F.abs(a - b), 1e-10 * (1 + F.abs(b))),
    ),
    "and": _predicate(np.logical_and),
    "or": _predicate(np.logical_or),
    "ifelse": Primitive(
        lambda condition, a, b: np.where(condition != 0, a, b),
        interval=intervals.either,
        stays_finite=True,
        cost=2,
    ),
    # The number itself, marked so that the arithmetic beneath it stays as the user wrote it.
    "written": Primitive(
        lambda x: x, lambda x: (1,), increasing=True, interval=lambda x: x, stays_finite=True
    ),
    "floor": _rounding(np.floor),
    "trunc": _rounding(np.trunc),
    "rint": _rounding(np.rint),
    "exp": _from_libm("exp", lambda x: (exp(x),), increasing=True, limits=(TINY, inf), cost=25),
    "log": _from_libm("log", lambda x: (1 / x,), increasing=True, cost=34),
    "log1p": _from_libm("log1p", lambda x: (1 / (1 + x),), increasing=True, cost=32),
    "expm1": _from_libm("expm1", lambda x: (exp(x),), increasing=True, limits=(-1, inf), cost=30),
    "sin": _from_libm("sin", lambda x: (F.cos(x),), limits=(-1, 1), stays_finite=True),
    "cos": _from_libm("cos", lambda x: (-F.sin(x),), limits=(-1, 1), stays_finite=True),
    "tan": _from_libm("tan", lambda x: (1 + F.tan(x) ** 2,)),
    "sinh": _from_libm("sinh", lambda x: (F.cosh(x),), increasing=True),
    "cosh": _from_libm("cosh", lambda x: (F.sinh(x),), limits=(1, inf)),
    "tanh": _from_libm("tanh", lambda x: (1 - F.tanh(x) ** 2,), increasing=True, limits=(-1, 1)),
    "asin": _from_libm("asin", lambda x: (1 / sqrt(1 - x**2),), limits=(-PI / 2, PI / 2)),
    "acos": _from_libm("acos", lambda x: (-1 / sqrt(1 - x**2),), limits=(0, PI)),
    "atan": _from_libm(
        "atan", lambda x: (1 / (1 + x**2),), increasing=True, limits=(-PI / 2, PI / 2)
    ),
    "asinh": _from_libm("asinh", lambda x: (1 / sqrt(x**2 + 1),), increasing=True),
    "acosh": _from_libm("acosh", lambda x: (1 / sqrt(x**2 - 1),), limits=(0, inf)),
    "atanh": _from_libm("atanh", lambda x: (1 / (1 - x**2),), increasing=True),
    "lgamma": Primitive(special.log_gamma, lambda x: (F.digamma(x),), cost=105),
    "log_rising": Primitive(
        log_rising,
        _log_rising_partials,
        expansion=lambda a, x: F.ifelse(
            F.lt(a, STIRLING_FROM),
            F.lgamma(a + x) - F.lgamma(a),
            stirling_rising(a, x, log, F.log1p),
        ),
    ),
    "digamma": Primitive(special.from_scipy("psi"), cost=75),
    "erfcx": Primitive(special.erfcx, stays_finite=True, cost=34),  # of a non-negative number
    "ilogit": Primitive(
        lambda x: np.exp(np.minimum(x, 0)) / (1 + np.exp(-np.abs(x))),
        lambda x: (F.ilogit(x) * F.ilogit(-x),),
        increasing=True,
        limits=_PROBABILITY,
        stays_finite=True,
        expansion=lambda x: F.ifelse(F.lt(x, 0), exp(-F.abs(x)), 1) / (1 + exp(-F.abs(x))),
    ),
    "log_ilogit": Primitive(
        lambda x: -np.logaddexp(0, -x),
        lambda x: (F.ilogit(-x),),
        increasing=True,
        limits=(-inf, 0),
        stays_finite=True,
        expansion=lambda x: F.min(x, 0) - F.log1p(exp(-F.abs(x))),
    ),
    "phi": Primitive(
        special.phi,
        lambda x: (exp(-(F.abs(x) ** 2) / 2) / sqrt(2 * pi),),
        increasing=True,
        limits=_PROBABILITY,
        stays_finite=True,
        expansion=lambda x: F.ifelse(F.lt(x, 0), _normal_tail(x), 1 - _normal_tail(x)),
    ),
    "log_phi": Primitive(
        special.log_phi,
        lambda x: (
            F.ifelse(F.lt(x, 0), 1, exp(-(F.abs(x) ** 2) / 2))
            / (F.ifelse(F.lt(x, 0), _half_tail(x), 1 - _normal_tail(x)) * sqrt(2 * pi)),
        ),
        increasing=True,
        limits=(-inf, 0),
        stays_finite=True,
        expansion=log_phi,
    ),
    "icloglog": Primitive(
        lambda x: -np.expm1(-np.exp(x)),
        lambda x: (exp(x - exp(x)),),
        increasing=True,
        limits=_PROBABILITY,
        stays_finite=True,
        expansion=lambda x: -F.expm1(-exp(x)),
    ),
    "log1mexp": Primitive(
        log1mexp,
        lambda x: (exp(x) / F.expm1(x),),
        limits=(-inf, 0),
        expansion=lambda x: F.ifelse(F.lt(-0.7, x), log(-F.expm1(x)), F.log1p(-exp(x))),
    ),
    # An undefined log weight is an impossible one.
    "defined": Primitive(defined, lambda x: (1,), increasing=True),
    "logsumexp": Primitive(
        lambda *terms: reduce(np.logaddexp, map(defined, terms)), increasing=True
    ),
    "probit": _from_scipy(
        "ndtri", lambda p: (sqrt(2 * pi) * exp(F.probit(p) ** 2 / 2),), increasing=True
    ),
    "probit_exp": _from_scipy("ndtri_exp", increasing=True),
    "gammainc": _from_scipy("gammainc", limits=(0, 1)),
    "gammaincc": _from_scipy("gammaincc", limits=(0, 1)),
    "betainc": _incomplete_beta("betainc", at_zero=0),
    "betaincc": _incomplete_beta("betaincc", at_zero=1),
    "gammaincinv": _from_scipy("gammaincinv", limits=(0, inf)),
    "gammainccinv": _from_scipy("gammainccinv", limits=(0, inf)),
    "betaincinv": _from_scipy("betaincinv", limits=(0, 1)),
    "betainccinv": _from_scipy("betainccinv", limits=(0, 1)),
    "chndtr": _from_scipy("chndtr", limits=(0, 1)),
    "nctdtr": _from_scipy("nctdtr", limits=(0, 1)),
    "hyp1f1": _from_scipy("hyp1f1"),
    "ive": _from_scipy("ive", limits=(0, inf)),
    "kv": _from_scipy("kv", limits=(0, inf)),
    "zetac": _from_scipy("zetac"),
}
