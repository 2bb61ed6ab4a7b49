"""Continuous distributions of one number that JAGS has."""

from functools import partial

import numpy as np
from sympy import exp, log, pi, sqrt

from bmodel.stdlib.distribution import (
    NON_NEGATIVE,
    POSITIVE,
    REAL,
    UNIT,
    Distribution,
    Requirement,
    special_case,
    transformed,
    with_limit,
)
from bmodel.stdlib.primitives import BELOW_ONE, TINY
from bmodel.stdlib.symbolic import F, Symbolic
from bmodel.stdlib.tails import (
    from_smaller_tail,
    log_beta,
    log_beta_below,
    log_gamma_above,
    log_gamma_below,
)


def log_gamma_draw(shape: Symbolic, tag: int = 0) -> Symbolic:
    """The log of a standard gamma draw, which is finite however small the shape.

    Equal calls in one formula are one draw, so a second draw needs another tag.
    """
    return log(F.random_gamma(shape + 1, tag)) - F.random_exponential(shape, tag) / shape


def gamma_inverse_cdf(p: Symbolic, q: Symbolic, shape: Symbolic) -> Symbolic:
    return from_smaller_tail(p, q, partial(F.gammaincinv, shape), partial(F.gammainccinv, shape))


def _t_log_cdf(z: Symbolic, df: Symbolic) -> Symbolic:
    tail = log_beta_below(df / 2, 0.5, df / (df + z**2), rest=z**2 / (df + z**2)) - log(2)
    return F.ifelse(F.lt(z, 0), tail, F.log1mexp(tail))


def _t_inverse_cdf(p: Symbolic, q: Symbolic, df: Symbolic) -> Symbolic:
    """From the incomplete beta function, since older SciPy's `stdtrit` is too coarse."""
    both_tails = 2 * F.min(p, q)
    share = F.betaincinv(df / 2, 0.5, both_tails)  # df / (df + z^2)
    rest = F.betainccinv(0.5, df / 2, both_tails)
    return F.ifelse(F.lt(p, q), -1, 1) * sqrt(df * F.div(rest, share))


def _laplace_log_cdf(z: Symbolic) -> Symbolic:
    return F.ifelse(F.lt(z, 0), z - log(2), F.log1p(-exp(-F.abs(z)) / 2))


def _noncentral_t_log_density(z: Symbolic, centre: Symbolic, df: Symbolic) -> Symbolic:
    """Kummer's transformation keeps the two hypergeometric functions from overflowing."""
    spread = df + z**2
    u = (centre * z) ** 2 / (2 * spread)
    ratio = exp(F.lgamma(df / 2 + 1) - F.lgamma((df + 1) / 2))
    odd = sqrt(2) * centre * z / sqrt(spread) * ratio * F.hyp1f1((1 - df) / 2, 1.5, -u)
    central = -log_beta(df / 2, 0.5) - log(df) / 2 - (df + 1) / 2 * log(spread / df)
    return central - centre**2 / 2 + u + log(F.max(F.hyp1f1(-df / 2, 0.5, -u) + odd, 0))


NORMAL = Distribution(
    "dnorm",
    "Normal",
    {"mean": REAL, "tau": POSITIVE},
    REAL,
    lambda x, mean, tau: log(tau) / 2 - log(2 * pi) / 2 - tau * (x - mean) ** 2 / 2,
    forms=(lambda mean, sd: {"tau": sd**-2}, lambda mean, var: {"tau": 1 / var}),
    log_cdf=lambda x, mean, tau: F.log_phi((x - mean) * sqrt(tau)),
    log_sf=lambda x, mean, tau: F.log_phi((mean - x) * sqrt(tau)),
    quantile=lambda log_p, log_q, mean, tau: (
        mean + F.ifelse(F.lt(log_p, log_q), 1, -1) * F.probit_exp(F.min(log_p, log_q)) / sqrt(tau)
    ),
    scipy=lambda mean, tau: ("norm", {"loc": mean, "scale": tau**-0.5}),
    centring=lambda mean, tau: (mean, tau),
    location="mean",
    draw=lambda mean, tau: mean + F.random_normal(mean) / sqrt(tau),
    mean=lambda mean: mean,
)
NORMAL = with_limit(NORMAL, lambda: 0)
LOG_NORMAL = transformed(
    NORMAL,
    "dlnorm",
    "Log-normal",
    {"meanlog": REAL, "taulog": POSITIVE},
    POSITIVE,
    lambda x, meanlog, taulog: {"x": log(x), "mean": meanlog, "tau": taulog},
    inverse=lambda y: exp(y),
    log_slope=lambda x: -log(x),
    forms=(
        lambda meanlog, sdlog: {"taulog": sdlog**-2},
        lambda meanlog, varlog: {"taulog": 1 / varlog},
    ),
    scipy=lambda meanlog, taulog: ("lognorm", {"s": taulog**-0.5, "scale": np.exp(meanlog)}),
    mean=lambda meanlog, taulog: exp(meanlog + 1 / (2 * taulog)),
)
STUDENT = Distribution(
    "dt",
    "Student's t",
    {"mu": REAL, "tau": POSITIVE, "df": POSITIVE},
    REAL,
    lambda x, mu, tau, df: (
        log(tau) / 2
        - log(df) / 2
        - log_beta(df / 2, 0.5)
        - (df + 1) / 2 * F.log1p(tau * (x - mu) ** 2 / df)
    ),
    forms=(lambda mu, sigma, df: {"tau": sigma**-2}, lambda mu, sigma2, df: {"tau": 1 / sigma2}),
    log_cdf=lambda x, mu, tau, df: _t_log_cdf((x - mu) * sqrt(tau), df),
    log_sf=lambda x, mu, tau, df: _t_log_cdf((mu - x) * sqrt(tau), df),
    inverse_cdf=lambda p, q, mu, tau, df: mu + _t_inverse_cdf(p, q, df) / sqrt(tau),
    scipy=lambda mu, tau, df: ("t", {"df": df, "loc": mu, "scale": tau**-0.5}),
    centring=lambda mu, tau: (mu, tau),
    location="mu",
    draw=lambda mu, tau, df: mu + F.random_normal(mu) / sqrt(tau * 2 * F.random_gamma(df / 2) / df),
    mean=lambda mu, df: F.ifelse(F.lt(1, df), mu, np.nan),
)
NONCENTRAL_T = Distribution(
    "dnt",
    "Non-central t",
    {"mu": REAL, "tau": POSITIVE, "df": POSITIVE},
    REAL,
    lambda x, mu, tau, df: (
        _noncentral_t_log_density(x * sqrt(tau), mu * sqrt(tau), df) + log(tau) / 2
    ),
    log_cdf=lambda x, mu, tau, df: log(F.nctdtr(df, mu * sqrt(tau), x * sqrt(tau))),
    log_sf=lambda x, mu, tau, df: log(F.nctdtr(df, -mu * sqrt(tau), -x * sqrt(tau))),
    draw=lambda mu, tau, df: (
        (mu + F.random_normal(mu) / sqrt(tau)) / sqrt(2 * F.random_gamma(df / 2) / df)
    ),
)
LAPLACE = Distribution(
    "ddexp",
    "Double exponential",
    {"location": REAL, "rate": POSITIVE},
    REAL,
    lambda x, location, rate: log(rate) - log(2) - rate * F.abs(x - location),
    aliases=("dlaplace",),
    forms=(
        lambda location, scale: {"rate": 1 / scale},
        lambda location, var: {"rate": sqrt(2 / var)},
    ),
    centring=lambda location, rate: (location, rate**2 / 2),
    location="location",
    log_cdf=lambda x, location, rate: _laplace_log_cdf(rate * (x - location)),
    log_sf=lambda x, location, rate: _laplace_log_cdf(rate * (location - x)),
    quantile=lambda log_p, log_q, location, rate: (
        location + F.ifelse(F.lt(log_p, log_q), log_p + log(2), -log_q - log(2)) / rate
    ),
    scipy=lambda location, rate: ("laplace", {"loc": location, "scale": 1 / rate}),
    mean=lambda location: location,
)
LOGISTIC = Distribution(
    "dlogis",
    "Logistic",
    {"location": REAL, "rate": POSITIVE},
    REAL,
    lambda x, location, rate: (
        log(rate) + 2 * F.log_ilogit(rate * (x - location)) - rate * (x - location)
    ),
    forms=(lambda location, scale: {"rate": 1 / scale},),
    centring=lambda location, rate: (location, rate**2 / 3),
    location="location",
    log_cdf=lambda x, location, rate: F.log_ilogit(rate * (x - location)),
    log_sf=lambda x, location, rate: F.log_ilogit(rate * (location - x)),
    quantile=lambda log_p, log_q, location, rate: location + (log_p - log_q) / rate,
    scipy=lambda location, rate: ("logistic", {"loc": location, "scale": 1 / rate}),
    mean=lambda location: location,
)
UNIFORM = Distribution(
    "dunif",
    "Uniform",
    {"min": REAL, "max": REAL},
    REAL,
    lambda min, max: -log(max - min),
    lower=lambda min: min,
    upper=lambda max: max,
    requires=(
        Requirement(lambda min, max: F.lt(min, max), "its lower end {min} to be below {max}"),
    ),
    forms=(lambda mean, sd: {"min": mean - sqrt(3) * sd, "max": mean + sqrt(3) * sd},),
    signed=("mean",),
    log_cdf=lambda x, min, max: log((x - min) / (max - min)),
    quantile=lambda log_p, min, max: min + (max - min) * exp(log_p),
    scipy=lambda min, max: ("uniform", {"loc": min, "scale": max - min}),
    draw=lambda min, max: min + (max - min) * F.random_uniform(min),
    mean=lambda min, max: (min + max) / 2,
)
BETA = Distribution(
    "dbeta",
    "Beta",
    {"shape1": POSITIVE, "shape2": POSITIVE},
    UNIT,
    lambda x, shape1, shape2: (
        (shape1 - 1) * log(x) + (shape2 - 1) * log(1 - x) - log_beta(shape1, shape2)
    ),
    forms=(
        lambda mean, sd: {
            "shape1": mean * (mean * (1 - mean) / sd**2 - 1),
            "shape2": (1 - mean) * (mean * (1 - mean) / sd**2 - 1),
        },
    ),
    log_cdf=lambda x, shape1, shape2: log_beta_below(shape1, shape2, x),
    log_sf=lambda x, shape1, shape2: log_beta_below(shape2, shape1, 1 - x, rest=x),
    inverse_cdf=lambda p, q, shape1, shape2: from_smaller_tail(
        p, q, partial(F.betaincinv, shape1, shape2), partial(F.betainccinv, shape1, shape2)
    ),
    scipy=lambda shape1, shape2: ("beta", {"a": shape1, "b": shape2}),
    draw=lambda shape1, shape2: F.min(
        F.max(F.ilogit(log_gamma_draw(shape1) - log_gamma_draw(shape2, tag=1)), TINY), BELOW_ONE
    ),
    mean=lambda shape1, shape2: shape1 / (shape1 + shape2),
)
BETA = with_limit(BETA, lambda x, shape1, shape2: (shape1 - 1) * log(x) + (shape2 - 1) * log(1 - x))
GAMMA = Distribution(
    "dgamma",
    "Gamma",
    {"shape": POSITIVE, "rate": POSITIVE},
    NON_NEGATIVE,
    lambda x, shape, rate: shape * log(rate) + (shape - 1) * log(x) - rate * x - F.lgamma(shape),
    forms=(
        lambda shape, scale: {"rate": 1 / scale},
        lambda mean, sd: {"shape": mean**2 / sd**2, "rate": mean / sd**2},
    ),
    log_cdf=lambda x, shape, rate: log_gamma_below(shape, rate * x),
    log_sf=lambda x, shape, rate: log_gamma_above(shape, rate * x),
    inverse_cdf=lambda p, q, shape, rate: gamma_inverse_cdf(p, q, shape) / rate,
    scipy=lambda shape, rate: ("gamma", {"a": shape, "scale": 1 / rate}),
    draw=lambda shape, rate: F.max(F.random_gamma(shape) / rate, TINY),
    mean=lambda shape, rate: shape / rate,
)
GAMMA = with_limit(GAMMA, lambda x, shape, rate: (shape - 1) * log(x) - rate * x)
EXPONENTIAL = Distribution(
    "dexp",
    "Exponential",
    {"rate": POSITIVE},
    NON_NEGATIVE,
    lambda x, rate: log(rate) - rate * x,
    forms=(lambda scale: {"rate": 1 / scale},),
    log_sf=lambda x, rate: -rate * x,
    quantile=lambda log_q, rate: -log_q / rate,
    scipy=lambda rate: ("expon", {"scale": 1 / rate}),
    mean=lambda rate: 1 / rate,
)
CHI_SQUARE = special_case(
    GAMMA,
    "dchisqr",
    "Chi-square",
    {"df": POSITIVE},
    lambda df: {"shape": df / 2, "rate": 0.5},
    aliases=("dchisq",),
    scipy=lambda df: ("chi2", {"df": df}),
)
NONCENTRAL_CHI_SQUARE = Distribution(
    "dnchisqr",
    "Non-central chi-square",
    {"df": POSITIVE, "ncp": NON_NEGATIVE},
    NON_NEGATIVE,
    lambda x, df, ncp: F.ifelse(
        F.lt(0, ncp * x),
        log(F.ive(df / 2 - 1, sqrt(ncp * x)) / 2)
        - (sqrt(x) - sqrt(ncp)) ** 2 / 2
        + (df / 4 - 0.5) * log(x / ncp),
        (df / 2 - 1) * log(x) - (x + ncp + df * log(2)) / 2 - F.lgamma(df / 2),
    ),
    aliases=("dnchisq",),
    log_cdf=lambda x, df, ncp: log(F.chndtr(x, df, ncp)),
    draw=lambda df, ncp: 2 * F.random_gamma(df / 2 + F.random_poisson(ncp / 2)),
    mean=lambda df, ncp: df + ncp,
)
SNEDECOR = Distribution(
    "df",
    "F",
    {"df1": POSITIVE, "df2": POSITIVE},
    NON_NEGATIVE,
    lambda x, df1, df2: (
        df1 / 2 * log(df1 / df2)
        + (df1 / 2 - 1) * log(x)
        - (df1 + df2) / 2 * F.log1p(df1 * x / df2)
        - log_beta(df1 / 2, df2 / 2)
    ),
    log_cdf=lambda x, df1, df2: log_beta_below(
        df1 / 2, df2 / 2, df1 * x / (df1 * x + df2), rest=df2 / (df1 * x + df2)
    ),
    log_sf=lambda x, df1, df2: log_beta_below(
        df2 / 2, df1 / 2, df2 / (df1 * x + df2), rest=df1 * x / (df1 * x + df2)
    ),
    draw=lambda df1, df2: exp(log_gamma_draw(df1 / 2) - log_gamma_draw(df2 / 2, tag=1)) * df2 / df1,
)
SCALED_GAMMA = transformed(
    SNEDECOR,
    "dscaled.gamma",
    "Precision whose standard deviation is half-t",
    {"scale": POSITIVE, "df": POSITIVE},
    NON_NEGATIVE,
    lambda x, scale, df: {"x": scale**2 * x, "df1": df, "df2": 1},
    inverse=lambda y, scale: y / scale**2,
    log_slope=lambda scale: 2 * log(scale),
)
WEIBULL = Distribution(
    "dweib",
    "Weibull",
    {"shape": POSITIVE, "lambda": POSITIVE},
    NON_NEGATIVE,
    lambda x, shape, lambda_: log(shape) + log(lambda_) + (shape - 1) * log(x) - lambda_ * x**shape,
    aliases=("dweibull",),
    forms=(
        lambda shape, scale: {"lambda": scale**-shape},
        lambda shape, rate: {"lambda": rate**shape},
    ),
    log_sf=lambda x, shape, lambda_: -lambda_ * x**shape,
    quantile=lambda log_q, shape, lambda_: F.pow(-log_q / lambda_, 1 / shape),
    scipy=lambda shape, lambda_: ("weibull_min", {"c": shape, "scale": lambda_ ** (-1 / shape)}),
    mean=lambda shape, lambda_: exp(F.lgamma(1 + 1 / shape) - log(lambda_) / shape),
)
GENERALISED_GAMMA = transformed(
    GAMMA,
    "dgen.gamma",
    "Generalised gamma",
    {"shape": POSITIVE, "rate": POSITIVE, "power": POSITIVE},
    NON_NEGATIVE,
    lambda x, rate, power: {"x": F.pow(rate * x, power), "rate": 1},
    inverse=lambda y, rate, power: F.pow(y, 1 / power) / rate,
    log_slope=lambda x, rate, power: log(power) + power * log(rate) + (power - 1) * log(x),
    aliases=("dggamma",),
    mean=lambda shape, rate, power: exp(F.lgamma(shape + 1 / power) - F.lgamma(shape)) / rate,
)
PARETO = Distribution(
    "dpar",
    "Pareto",
    {"shape": POSITIVE, "min": POSITIVE},
    POSITIVE,
    lambda x, shape, min: log(shape) + shape * log(min) - (shape + 1) * log(x),
    lower=lambda min: min,
    log_sf=lambda x, shape, min: shape * (log(min) - log(x)),
    quantile=lambda log_q, shape, min: min * exp(-log_q / shape),
    scipy=lambda shape, min: ("pareto", {"b": shape, "scale": min}),
    mean=lambda shape, min: F.ifelse(F.lt(1, shape), shape * min / (shape - 1), np.inf),
)
NORMAL_MIXTURE = Distribution(
    "dnormmix",
    "Mixture of normals",
    {"mean": REAL["k"], "tau": POSITIVE["k"], "prob": NON_NEGATIVE["k"]},
    REAL,
    lambda x, mean, tau, prob: (
        F.log_total(log(prob) + log(tau) / 2 - tau * (x - mean) ** 2 / 2)
        - log(F.sum(prob))
        - log(2 * pi) / 2
    ),
    draw=lambda mean, tau, prob: F.at(
        mean + F.random_normal(mean) / sqrt(tau), F.random_category(prob)
    ),
    mean=lambda mean, prob: F.sum(prob * mean) / F.sum(prob),
)
