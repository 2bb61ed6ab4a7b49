"""Continuous distributions of one number that only OpenBUGS or NIMBLE has."""

from math import inf

import numpy as np
from sympy import exp, log, pi, sqrt

from bmodel.stdlib.distribution import (
    NON_NEGATIVE,
    POSITIVE,
    REAL,
    Distribution,
    Requirement,
    special_case,
    transformed,
    with_limit,
)
from bmodel.stdlib.distributions.continuous import LOGISTIC, SNEDECOR, WEIBULL, gamma_inverse_cdf
from bmodel.stdlib.primitives import TINY
from bmodel.stdlib.symbolic import F, Symbolic
from bmodel.stdlib.tails import log_gamma_above, log_gamma_below


def _reduced(x: Symbolic, mu: Symbolic, sigma: Symbolic, eta: Symbolic) -> Symbolic:
    """log(1 + eta z) / eta for the standardised z, which is z itself at eta = 0."""
    z = (x - mu) / sigma
    return F.ifelse(F.eq(eta, 0), z, F.div(F.log1p(eta * z), eta))


def _unreduced(y: Symbolic, mu: Symbolic, sigma: Symbolic, eta: Symbolic) -> Symbolic:
    """The inverse of `_reduced`."""
    return mu + sigma * F.ifelse(F.eq(eta, 0), y, F.div(F.expm1(eta * y), eta))


def _end_point(
    exists: Symbolic, mu: Symbolic, sigma: Symbolic, eta: Symbolic, far: float
) -> object:
    """The end of the support where it `exists`, and else `far`."""
    return F.ifelse(exists, mu - F.div(sigma, eta), far)


def _trapezium_cdf(x: Symbolic, a: Symbolic, b: Symbolic, c: Symbolic, d: Symbolic) -> Symbolic:
    rising = F.div((x - a) ** 2, b - a)
    falling = F.div((d - x) ** 2, d - c)
    width = d + c - b - a
    return (
        F.ifelse(F.lt(x, b), rising, F.ifelse(F.le(x, c), 2 * x - a - b, width - falling)) / width
    )


FLAT = Distribution("dflat", "Flat, improper", {}, REAL, lambda: 0, improper=True)
HALF_FLAT = Distribution(
    "dhalfflat",
    "Flat on the positive numbers, improper",
    {},
    NON_NEGATIVE,
    lambda: 0,
    improper=True,
)
INVERSE_GAMMA = Distribution(
    "dinvgamma",
    "Inverse gamma",
    {"shape": POSITIVE, "scale": POSITIVE},
    POSITIVE,
    lambda x, shape, scale: shape * log(scale) - (shape + 1) * log(x) - scale / x - F.lgamma(shape),
    forms=(lambda shape, rate: {"scale": 1 / rate},),
    log_cdf=lambda x, shape, scale: log_gamma_above(shape, scale / x),
    log_sf=lambda x, shape, scale: log_gamma_below(shape, scale / x),
    inverse_cdf=lambda p, q, shape, scale: scale / gamma_inverse_cdf(q, p, shape),
    scipy=lambda shape, scale: ("invgamma", {"a": shape, "scale": scale}),
    draw=lambda shape, scale: 1 / F.max(F.random_gamma(shape) / scale, TINY),
    mean=lambda shape, scale: F.ifelse(F.lt(1, shape), scale / (shape - 1), np.inf),
)
INVERSE_GAMMA = with_limit(INVERSE_GAMMA, lambda x, shape, scale: -(shape + 1) * log(x) - scale / x)
EXTREME_VALUE = Distribution(
    "dgev",
    "Generalised extreme value",
    {"mu": REAL, "sigma": POSITIVE, "eta": REAL},
    REAL,
    lambda x, mu, sigma, eta: (
        -log(sigma) - (1 + eta) * _reduced(x, mu, sigma, eta) - exp(-_reduced(x, mu, sigma, eta))
    ),
    lower=lambda mu, sigma, eta: _end_point(F.lt(0, eta), mu, sigma, eta, -inf),
    upper=lambda mu, sigma, eta: _end_point(F.lt(eta, 0), mu, sigma, eta, inf),
    log_cdf=lambda x, mu, sigma, eta: -exp(-_reduced(x, mu, sigma, eta)),
    quantile=lambda log_p, mu, sigma, eta: _unreduced(-log(-log_p), mu, sigma, eta),
)
GUMBEL = special_case(
    EXTREME_VALUE,
    "dgumbel",
    "Gumbel",
    {"alpha": REAL, "tau": POSITIVE},
    lambda alpha, tau: {"mu": alpha, "sigma": 1 / tau, "eta": 0},
    mean=lambda alpha, tau: alpha + np.euler_gamma / tau,
)
GENERALISED_PARETO = Distribution(
    "dgpar",
    "Generalised Pareto",
    {"mu": REAL, "sigma": POSITIVE, "eta": REAL},
    REAL,
    lambda x, mu, sigma, eta: -log(sigma) - (1 + eta) * _reduced(x, mu, sigma, eta),
    lower=lambda mu: mu,
    upper=EXTREME_VALUE.upper,
    log_sf=lambda x, mu, sigma, eta: -_reduced(x, mu, sigma, eta),
    quantile=lambda log_q, mu, sigma, eta: _unreduced(-log_q, mu, sigma, eta),
)
TRAPEZIUM = Distribution(
    "dtrap",
    "Trapezium",
    {"a": REAL, "b": REAL, "c": REAL, "d": REAL},
    REAL,
    lambda x, a, b, c, d: (
        log(F.ifelse(F.lt(x, b), (x - a) / (b - a), F.ifelse(F.le(x, c), 1, (d - x) / (d - c))))
        + log(2 / (d + c - b - a))
    ),
    lower=lambda a: a,
    upper=lambda d: d,
    requires=(
        Requirement(
            lambda a, b, c, d: F.le(a, b) * F.le(b, c) * F.le(c, d) * F.lt(a, d),
            "{a}, {b}, {c} and {d} to be in increasing order",
        ),
    ),
    log_cdf=lambda x, a, b, c, d: log(_trapezium_cdf(x, a, b, c, d)),
)
TRIANGLE = special_case(
    TRAPEZIUM,
    "dtriang",
    "Triangular",
    {"a": REAL, "b": REAL, "c": REAL},
    lambda b, c: {"c": b, "d": c},
    requires=(
        Requirement(
            lambda a, b, c: F.le(a, b) * F.le(b, c) * F.lt(a, c),
            "{a}, {b} and {c} to be in increasing order",
        ),
    ),
)
SHIFTED_WEIBULL = transformed(
    WEIBULL,
    "dweib3",
    "Weibull with a threshold",
    {"shape": POSITIVE, "lambda": POSITIVE, "threshold": REAL},
    REAL,
    lambda x, threshold: {"x": x - threshold},
    inverse=lambda y, threshold: y + threshold,
    log_slope=lambda: 0,
    lower=lambda threshold: threshold,
)
SHIFTED_SNEDECOR = transformed(
    SNEDECOR,
    "df",
    "F with a location and a precision",
    {"df1": POSITIVE, "df2": POSITIVE, "mu": REAL, "tau": POSITIVE},
    REAL,
    lambda x, mu, tau: {"x": sqrt(tau) * (x - mu)},
    inverse=lambda y, mu, tau: mu + y / sqrt(tau),
    log_slope=lambda tau: log(tau) / 2,
    lower=lambda mu: mu,
)
LOG_LOGISTIC = transformed(
    LOGISTIC,
    "dlog.logis",
    "Log-logistic",
    {"beta": POSITIVE, "theta": POSITIVE},
    POSITIVE,
    lambda x, beta, theta: {"x": log(x), "location": log(theta), "rate": beta},
    inverse=lambda y: exp(y),
    log_slope=lambda x: -log(x),
)
INVERSE_GAUSSIAN = Distribution(
    "dinv.gauss",
    "Inverse Gaussian",
    {"mu": POSITIVE, "lambda": POSITIVE},
    POSITIVE,
    lambda x, mu, lambda_: (
        (log(lambda_) - log(2 * pi) - 3 * log(x)) / 2 - lambda_ * (x - mu) ** 2 / (2 * mu**2 * x)
    ),
    log_cdf=lambda x, mu, lambda_: F.logsumexp(
        F.log_phi(sqrt(lambda_ / x) * (x / mu - 1)),
        F.log_phi(-sqrt(lambda_ / x) * (x / mu + 1)) + 2 * lambda_ / mu,
    ),
    mean=lambda mu: mu,
)
GOMPERTZ = Distribution(
    "dgpz",
    "Gompertz",
    {"alpha": POSITIVE, "theta": POSITIVE},
    NON_NEGATIVE,
    lambda x, alpha, theta: log(theta) + alpha * x - theta * F.expm1(alpha * x) / alpha,
    log_sf=lambda x, alpha, theta: -theta * F.expm1(alpha * x) / alpha,
    quantile=lambda log_q, alpha, theta: F.log1p(-log_q * alpha / theta) / alpha,
)
