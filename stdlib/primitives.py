"""The scalar operations that every expression is made of.

Each is declared once, for the NumPy evaluator, interval analysis, differentiation and generated
code. Sums and products, which take any number of terms, are built into the expression type.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from math import inf
from math import pi as PI
from typing import Any

import numpy as np
from sympy import exp, log, pi, sqrt

from bmodel.stdlib.symbolic import F, Formula

TINY = float(np.finfo(float).tiny)
BELOW_ONE = float(np.nextafter(1, 0))
STIRLING_FROM = 1e4  # here one term of Stirling's series is as accurate as two log gammas are


@dataclass(frozen=True)
class Primitive:
    """One operation on numbers.

    `slopes` gives the partial derivatives; central differences stand in where it is absent. A
    `stepwise` operation is whole-valued and jumps. `expansion` is how generated code computes it
    from simpler operations, and otherwise it calls `libm` or `scipy` or is an instruction.
    `tame` promises a finite result for finite arguments.
    """

    evaluate: Callable[..., Any]
    slopes: Formula | None = None
    increasing: bool = False
    limits: tuple[float, float] = (-inf, inf)
    stepwise: bool = False
    tame: bool = False
    expansion: Formula | None = None
    libm: str = ""
    scipy: str = ""


def special(name: str) -> Callable[..., Any]:
    def evaluate(*args: Any) -> Any:
        import scipy.special  # a quarter of a second, which most models do not need

        return getattr(scipy.special, name)(*args)

    return evaluate


def from_scipy(name: str, slopes: Formula | None = None, **facts: Any) -> Primitive:
    return Primitive(special(name), slopes, scipy=name, **facts)


def from_libm(name: str, slopes: Formula, **facts: Any) -> Primitive:
    return Primitive(getattr(np, name), slopes, libm=name, **facts)


def test(evaluate: Callable[..., Any]) -> Primitive:
    return Primitive(evaluate, limits=(0, 1), stepwise=True, tame=True)


def rounding(evaluate: Callable[..., Any]) -> Primitive:
    return Primitive(evaluate, increasing=True, stepwise=True, tame=True)


def log_gamma(x: Any) -> Any:
    from math import lgamma

    if x.size > 64:
        return np.where(x < 0, np.nan, special("gammaln")(x))
    # A few priors' constants should not cost SciPy's import.
    return np.array([lgamma(a) if 0 < a < 1e300 else inf if a >= 0 else np.nan for a in x])


def stirling_rising(a: Any, x: Any, log: Formula, log1p: Formula) -> Any:
    """lgamma(a + x) - lgamma(a) for a large a, with the terms that would cancel left out."""
    return (a - 0.5) * log1p(x / a) + x * (log(a + x) - 1) + (1 / (a + x) - 1 / a) / 12


def log_rising(a: Any, x: Any) -> Any:
    plain = log_gamma(a + x) - log_gamma(a)
    return np.where(a < STIRLING_FROM, plain, stirling_rising(a, x, np.log, np.log1p))


def log_rising_slopes(a: Any, x: Any) -> tuple[Any, Any]:
    stirling = F.log1p(x / a) + x / a / (a + x) * (1 / 2 + (1 / a + 1 / (a + x)) / 12)
    plain = F.digamma(a + x) - F.digamma(a)
    return F.ifelse(F.lt(a, STIRLING_FROM), plain, stirling), F.digamma(a + x)


def log1mexp(x: Any) -> Any:
    return np.where(x > -0.7, np.log(-np.expm1(x)), np.log1p(-np.exp(x)))


def defined(x: Any) -> Any:
    return np.where(np.isnan(x), -inf, x)


def half_tail(x: Any) -> Any:
    """phi(-abs(x)) without its factor exp(-x^2/2)."""
    return F.erfcx(F.abs(x) / sqrt(2)) / 2


def normal_tail(x: Any) -> Any:
    return half_tail(x) * exp(-(F.abs(x) ** 2) / 2)


def log_phi(x: Any) -> Any:
    below = F.lt(x, 0)
    return F.log1p(F.ifelse(below, half_tail(x) - 1, -normal_tail(x))) - F.ifelse(
        below, x**2 / 2, 0
    )


PROBABILITY = (TINY, BELOW_ONE)

PRIMITIVES: dict[str, Primitive] = {
    "div": Primitive(np.divide, lambda a, b: (1 / b, -a / b**2)),
    "pow": Primitive(np.power, lambda a, b: (b * a ** (b - 1), a**b * log(a)), libm="pow"),
    "min": Primitive(np.minimum, lambda a, b: (F.le(a, b), F.lt(b, a)), True, tame=True),
    "max": Primitive(np.maximum, lambda a, b: (F.le(b, a), F.lt(a, b)), True, tame=True),
    "abs": Primitive(np.abs, lambda x: (F.ifelse(F.lt(x, 0), -1, 1),), limits=(0, inf), tame=True),
    "lt": test(np.less),
    "le": test(np.less_equal),
    "eq": test(np.equal),
    "ne": test(np.not_equal),
    "equation": Primitive(
        lambda a, b: np.abs(a - b) <= 1e-10 * (1 + np.abs(b)),
        limits=(0, 1),
        stepwise=True,
        tame=True,
        expansion=lambda a, b: F.le(F.abs(a - b), 1e-10 * (1 + F.abs(b))),
    ),
    "and": test(np.logical_and),
    "or": test(np.logical_or),
    "ifelse": Primitive(lambda condition, a, b: np.where(condition != 0, a, b), tame=True),
    # The number itself, marked so that the arithmetic beneath it stays as the user wrote it.
    "written": Primitive(lambda x: x, lambda x: (1,), increasing=True, tame=True),
    "floor": rounding(np.floor),
    "trunc": rounding(np.trunc),
    "rint": rounding(np.rint),
    "exp": from_libm("exp", lambda x: (exp(x),), increasing=True, limits=(TINY, inf)),
    "log": from_libm("log", lambda x: (1 / x,), increasing=True),
    "log1p": from_libm("log1p", lambda x: (1 / (1 + x),), increasing=True),
    "expm1": from_libm("expm1", lambda x: (exp(x),), increasing=True, limits=(-1, inf)),
    "sin": from_libm("sin", lambda x: (F.cos(x),), limits=(-1, 1), tame=True),
    "cos": from_libm("cos", lambda x: (-F.sin(x),), limits=(-1, 1), tame=True),
    "tan": from_libm("tan", lambda x: (1 + F.tan(x) ** 2,)),
    "sinh": from_libm("sinh", lambda x: (F.cosh(x),), increasing=True),
    "cosh": from_libm("cosh", lambda x: (F.sinh(x),), limits=(1, inf)),
    "tanh": from_libm("tanh", lambda x: (1 - F.tanh(x) ** 2,), increasing=True, limits=(-1, 1)),
    "asin": from_libm("asin", lambda x: (1 / sqrt(1 - x**2),), limits=(-PI / 2, PI / 2)),
    "acos": from_libm("acos", lambda x: (-1 / sqrt(1 - x**2),), limits=(0, PI)),
    "atan": from_libm("atan", lambda x: (1 / (1 + x**2),), increasing=True),
    "asinh": from_libm("asinh", lambda x: (1 / sqrt(x**2 + 1),), increasing=True),
    "acosh": from_libm("acosh", lambda x: (1 / sqrt(x**2 - 1),), limits=(0, inf)),
    "atanh": from_libm("atanh", lambda x: (1 / (1 - x**2),), increasing=True),
    "lgamma": Primitive(log_gamma, lambda x: (F.digamma(x),)),
    "log_rising": Primitive(
        log_rising,
        log_rising_slopes,
        expansion=lambda a, x: F.ifelse(
            F.lt(a, STIRLING_FROM),
            F.lgamma(a + x) - F.lgamma(a),
            stirling_rising(a, x, log, F.log1p),
        ),
    ),
    "digamma": Primitive(special("psi")),
    "erfcx": Primitive(special("erfcx"), tame=True),  # of a non-negative number
    "ilogit": Primitive(
        lambda x: np.exp(np.minimum(x, 0)) / (1 + np.exp(-np.abs(x))),
        lambda x: (F.ilogit(x) * F.ilogit(-x),),
        increasing=True,
        limits=PROBABILITY,
        tame=True,
        expansion=lambda x: F.ifelse(F.lt(x, 0), exp(-F.abs(x)), 1) / (1 + exp(-F.abs(x))),
    ),
    "log_ilogit": Primitive(
        lambda x: -np.logaddexp(0, -x),
        lambda x: (F.ilogit(-x),),
        increasing=True,
        tame=True,
        expansion=lambda x: F.min(x, 0) - F.log1p(exp(-F.abs(x))),
    ),
    "phi": Primitive(
        special("ndtr"),
        lambda x: (exp(-(F.abs(x) ** 2) / 2) / sqrt(2 * pi),),
        increasing=True,
        limits=PROBABILITY,
        tame=True,
        expansion=lambda x: F.ifelse(F.lt(x, 0), normal_tail(x), 1 - normal_tail(x)),
    ),
    "log_phi": Primitive(
        special("log_ndtr"),
        lambda x: (
            F.ifelse(F.lt(x, 0), 1, exp(-(F.abs(x) ** 2) / 2))
            / (F.ifelse(F.lt(x, 0), half_tail(x), 1 - normal_tail(x)) * sqrt(2 * pi)),
        ),
        increasing=True,
        tame=True,
        expansion=log_phi,
    ),
    "icloglog": Primitive(
        lambda x: -np.expm1(-np.exp(x)),
        lambda x: (exp(x - exp(x)),),
        increasing=True,
        limits=PROBABILITY,
        tame=True,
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
    "probit": from_scipy(
        "ndtri", lambda p: (sqrt(2 * pi) * exp(F.probit(p) ** 2 / 2),), increasing=True
    ),
    "probit_exp": from_scipy("ndtri_exp", increasing=True),
    "gammainc": from_scipy("gammainc", limits=(0, 1)),
    "gammaincc": from_scipy("gammaincc", limits=(0, 1)),
    "betainc": from_scipy("betainc", limits=(0, 1)),
    "betaincc": from_scipy("betaincc", limits=(0, 1)),
    "gammaincinv": from_scipy("gammaincinv", limits=(0, inf)),
    "gammainccinv": from_scipy("gammainccinv", limits=(0, inf)),
    "betaincinv": from_scipy("betaincinv", limits=(0, 1)),
    "betainccinv": from_scipy("betainccinv", limits=(0, 1)),
    "chndtr": from_scipy("chndtr", limits=(0, 1)),
    "nctdtr": from_scipy("nctdtr", limits=(0, 1)),
    "hyp1f1": from_scipy("hyp1f1"),
    "ive": from_scipy("ive", limits=(0, inf)),
    "kv": from_scipy("kv", limits=(0, inf)),
    "zetac": from_scipy("zetac"),
}
