"""The exponential families, by their statistics. There is no table of priors and likelihoods.

A family turns the coefficients of its statistics into its distribution's arguments. The same
arithmetic serves the graph's expressions, from which samplers and exact answers are built, and
SymPy's, which `explain` prints.
"""

from collections.abc import Callable, Set
from dataclasses import dataclass
from math import inf, log, pi
from typing import Any

import sympy

from bmodel.dsl.conjugacy.statistics import X
from bmodel.dsl.ir.expr import Expr, apply
from bmodel.dsl.lowering.formulas import scalar_formula
from bmodel.dsl.lowering.laws import Law
from bmodel.stdlib.distribution import Distribution, Geometry
from bmodel.stdlib.distributions.continuous import BETA, GAMMA, NORMAL, log_gamma_draw
from bmodel.stdlib.distributions.multivariate import (
    DIRICHLET,
    INVERSE_WISHART,
    MULTIVARIATE_NORMAL,
    WISHART,
)
from bmodel.stdlib.symbolic import F, Symbolic
from bmodel.stdlib.tails import log_beta

Coefficient = Callable[[Symbolic], Expr | Symbolic]
"""Gives the coefficient of a statistic, which is zero if the statistic is absent."""

LOG_X = sympy.log(X)
LOG_COMPLEMENT = sympy.log(1 - X)
INVERSE_X = F.inverse(X)
LOGDET_X = F.logdet(X)
OUTER_X = F.outer(X, X)


@dataclass(frozen=True)
class Family:
    """A family for a number x, in which t = curve(x) has a standard distribution."""

    title: str
    distribution: Distribution
    support: tuple[float, float]  # of x
    arguments: Callable[[Coefficient], dict[str, Any]]
    # The log of the integral of the collected statistics, as a function of the arguments.
    log_mass: Callable[..., Expr]
    back: Callable[[Expr], Expr] = lambda t: t  # x, as a function of t
    curve: Symbolic = X

    def draw(self, law: Law) -> Expr:
        """A draw of the unknown, from a law of this family's distribution."""
        if isinstance(self.curve, sympy.exp):  # its log may lie far below that of the least double
            log_draw = law.number(_log_of_gamma_draw)
            return log_draw * float(X / self.curve.args[0])
        return self.back(law.builder.reduce("add", law.draw()))


@dataclass(frozen=True)
class ArrayFamily:
    """A family for a vector or a matrix x.

    A statistic that is an array has an array of coefficients, and the products are added up.
    """

    title: str
    distribution: Distribution
    required: Set[Symbolic]  # the statistics without which there is no density
    optional: Set[Symbolic]
    # From the coefficients, and the length of the vector or the number of rows of the matrix.
    arguments: Callable[[Coefficient, int], dict[str, Any]]


BETA_FAMILY = Family(
    "beta",
    BETA,
    support=(0, 1),
    arguments=lambda of: {"shape1": of(LOG_X) + 1, "shape2": of(LOG_COMPLEMENT) + 1},
    log_mass=lambda shape1, shape2: scalar_formula(log_beta, shape1, shape2),
)
NORMAL_FAMILY = Family(
    "normal",
    NORMAL,
    support=(-inf, inf),
    arguments=lambda of: {"mean": -0.5 * of(X) / of(X**2), "tau": -2 * of(X**2)},
    log_mass=lambda mean, tau: 0.5 * (tau * mean**2 - apply("log", tau) + log(2 * pi)),
)
DIRICHLET_FAMILY = ArrayFamily(
    "Dirichlet",
    DIRICHLET,
    required=frozenset(),
    optional={LOG_X},
    arguments=lambda of, size: {"alpha": of(LOG_X) + 1},
)
WISHART_FAMILY = ArrayFamily(
    "Wishart",
    WISHART,
    required={X},
    optional={LOGDET_X},
    arguments=lambda of, size: {"R": -2 * of(X), "df": 2 * of(LOGDET_X) + (size + 1)},
)
INVERSE_WISHART_FAMILY = ArrayFamily(
    "inverse Wishart",
    INVERSE_WISHART,
    required={INVERSE_X},
    optional={LOGDET_X},
    arguments=lambda of, size: {"S": -2 * of(INVERSE_X), "df": -2 * of(LOGDET_X) - (size + 1)},
)
# Only formulas take these arguments. In a graph the precision is sparse, and is factored instead.
NORMAL_VECTOR_FAMILY = ArrayFamily(
    "multivariate normal",
    MULTIVARIATE_NORMAL,
    required={OUTER_X},
    optional={X},
    arguments=lambda of, size: {
        "mean": F.matmul(F.inverse(-2 * of(OUTER_X)), of(X)),
        "prec": -2 * of(OUTER_X),
    },
)
ARRAY_FAMILIES = (DIRICHLET_FAMILY, WISHART_FAMILY, INVERSE_WISHART_FAMILY, NORMAL_VECTOR_FAMILY)


def family_of(statistics: Set[Symbolic], lower: float, upper: float) -> Family | None:
    """The family of a number between these bounds, whose log density has these statistics."""
    if statistics <= {LOG_X, LOG_COMPLEMENT} and lower >= 0 and upper <= 1:
        return BETA_FAMILY
    if X**2 in statistics and statistics <= {X, X**2}:
        return NORMAL_FAMILY
    if len(others := statistics - {LOG_X}) == 1 and lower >= 0:
        (curve,) = others
        base, power = curve.as_base_exp()
        if base == X and power.is_number:
            return _gamma_in_power(curve, float(power))
    if len(others := statistics - {X}) == 1:
        (curve,) = others
        if isinstance(curve, sympy.exp) and (rate := curve.args[0] / X).is_number:
            return _gamma_in_exponential(curve, float(rate))
    return None


def array_family_of(statistics: Set[Symbolic], geometry: Geometry) -> ArrayFamily | None:
    """The family of an array on this kind of support, whose log density has these statistics."""
    for family in ARRAY_FAMILIES:
        fits = family.required <= statistics <= family.required | family.optional
        if fits and family.distribution.geometry == geometry:
            return family
    return None


def _gamma_in_power(curve: Symbolic, k: float) -> Family:
    """If log p = a log x + b x^k, then x^k is gamma with shape (a + 1) / k and rate -b."""
    titles = {1.0: "gamma", -1.0: "inverse gamma"}
    return Family(
        titles.get(k, f"gamma in its power {k:g}"),
        GAMMA,
        support=(0, inf),
        arguments=lambda of: {"shape": (of(LOG_X) + 1) * (1 / k), "rate": -of(curve)},
        log_mass=lambda shape, rate: _log_gamma_integral(shape, rate) - log(abs(k)),
        back=lambda t: t ** (1 / k),
        curve=curve,
    )


def _gamma_in_exponential(curve: Symbolic, k: float) -> Family:
    """If log p = a x + b exp(k x), then exp(k x) is gamma with shape a / k and rate -b."""
    return Family(
        f"gamma in exp({k:g} x)",
        GAMMA,
        support=(-inf, inf),
        arguments=lambda of: {"shape": of(X) * (1 / k), "rate": -of(curve)},
        log_mass=lambda shape, rate: _log_gamma_integral(shape, rate) - log(abs(k)),
        back=lambda t: apply("log", t) * (1 / k),
        curve=curve,
    )


def _log_gamma_integral(shape: Expr, rate: Expr) -> Expr:
    return apply("lgamma", shape) - shape * apply("log", rate)


def _log_of_gamma_draw(shape: Symbolic, rate: Symbolic) -> Symbolic:
    return log_gamma_draw(shape) - sympy.log(rate)
