"""Priors that crowd a bound, and shapes so large that log gammas cancel, keep all their mass."""

import numpy as np
import pytest
from scipy.special import betaln
from scipy.stats import norm, poisson

import bmodel

PRIOR_DRAWS = 10**6
COUNTS = np.random.default_rng(3).poisson(4, 30)
SUCCESSES = np.random.default_rng(4).binomial(12, 0.3, 25)


def assert_close(fit, query, truth, error=0.0):
    assert fit.converged, fit.warnings
    answer = fit.query(query)
    assert abs(answer.value - truth) < 4.5 * np.hypot(answer.mcse, error), (answer, truth)


def weighted_mean(values, log_weights):
    weights = np.exp(log_weights - log_weights.max())
    return np.sum(weights * values) / weights.sum()


@pytest.mark.parametrize("plan", ["auto", "gibbs"])
@pytest.mark.parametrize("bounds", ["", "T(0.2, )"])
def test_a_beta_prior_keeps_the_mass_that_rounds_to_one(plan, bounds):
    rng = np.random.default_rng(0)
    p = rng.beta(0.02, 0.02, PRIOR_DRAWS)
    p = p[p > 0.2] if bounds else p
    truth = weighted_mean(p > 0.999, norm.logpdf(0.7, p, 0.5))
    model = bmodel.Model(f"p ~ dbeta(0.02, 0.02) {bounds}  y ~ dt(p, 4, 1e9)", {"y": 0.7})
    assert_close(model.sample(seed=1, cores=1, plan=plan), "Pr(p > 0.999)", truth, 1e-3)


@pytest.mark.parametrize("plan", ["auto", "gibbs"])
def test_a_gamma_prior_keeps_the_mass_below_the_least_double(plan):
    rate = np.random.default_rng(0).gamma(0.002, 100, PRIOR_DRAWS)
    truth = weighted_mean(rate < 1e-200, poisson.logpmf(3, 2 + rate))
    model = bmodel.Model("extra ~ dgamma(0.002, 0.01)  y ~ dpois(2 + extra)", {"y": 3})
    fit = model.sample(seed=1, cores=1, plan=plan)
    assert_close(fit, "Pr(extra < 1e-200)", truth, 1e-3)
    assert (fit["extra"] > 0).all()
    assert fit.update(replace={"y": 2}).converged


@pytest.mark.parametrize("plan", ["auto", "gibbs"])
def test_a_sparse_dirichlet_prior_gives_each_corner_its_share(plan):
    alpha, level = [0.01, 0.02, 0.005], np.array([0, 1, 3])
    shares = np.random.default_rng(0).dirichlet(alpha, PRIOR_DRAWS)
    truth = weighted_mean(shares[:, 1], norm.logpdf(0.8, shares @ level, 1))
    text = "w[1:3] ~ ddirch(alpha)  y ~ dnorm(inprod(w, level), 1)"
    model = bmodel.Model(text, {"alpha": alpha, "level": level, "y": 0.8})
    assert_close(model.sample(seed=1, cores=1, plan=plan), "E(w[2])", truth, 1e-3)


@pytest.mark.parametrize("plan", ["auto", "gibbs"])
def test_a_tiny_shape_is_learnt_from_effects_that_round_to_their_bounds(plan):
    y = np.array([0, 0, 0, 9, 9, 9, 9, 0, 9, 9, 0, 9])
    a = np.exp(log_a := np.linspace(-12, 4, 4001))[:, None]
    log_weights = (betaln(a + y, a + 9 - y) - betaln(a, a)).sum(axis=1) + norm.logpdf(log_a, -3, 1)
    text = """for (i in 1:12) { y[i] ~ dbin(p[i], 9)  p[i] ~ dbeta(exp(a), exp(a)) }
    a ~ dnorm(-3, 1)"""
    fit = bmodel.Model(text, {"y": y}).sample(seed=1, cores=1, plan=plan, monitor="a")
    assert_close(fit, "E(a)", weighted_mean(log_a, log_weights))


def log_rising_over_power(a, counts):
    """log(a (a + 1) ... (a + k - 1) / a^k), summed over the counts k."""
    return sum(np.log1p(np.arange(k)[:, None] / a).sum(axis=0) for k in counts)


def negative_binomial(r):
    return log_rising_over_power(r, COUNTS) - (r * len(COUNTS) + COUNTS.sum()) * np.log1p(4 / r)


def beta_binomial(r):
    successes = log_rising_over_power(0.3 * r, SUCCESSES)
    failures = log_rising_over_power(0.7 * r, 12 - SUCCESSES)
    return successes + failures - log_rising_over_power(r, np.full(len(SUCCESSES), 12))


def student(r):
    z = COUNTS / 2 - 2
    constant = np.where(r < 1e6, -betaln(r / 2, 0.5) - np.log(r) / 2, -np.log(2 * np.pi) / 2)
    return len(z) * constant - (r + 1) / 2 * np.log1p(z[:, None] ** 2 / r).sum(axis=0)


HUGE = {
    "y[i] ~ dnegbin(r / (r + 4), r)": (COUNTS, negative_binomial),
    "y[i] ~ dnegbin(1 / (1 + 4 / r), r)": (COUNTS, negative_binomial),
    "y[i] ~ dnegbin(1 - 4 / (4 + r), r)": (COUNTS, negative_binomial),
    "y[i] ~ dnegbin.mean(4, r)": (COUNTS, negative_binomial),
    "y[i] ~ dpois(4 * e[i])  e[i] ~ dgamma(r, r)": (COUNTS, negative_binomial),
    "y[i] ~ dbetabin(0.3 * r, 0.7 * r, 12)": (SUCCESSES, beta_binomial),
    "y[i] ~ dbin(p[i], 12)  p[i] ~ dbeta(0.3 * r, 0.7 * r)": (SUCCESSES, beta_binomial),
    "y[i] ~ dt(4, 0.25, r)": (COUNTS, student),
}


@pytest.mark.parametrize("likelihood", HUGE)
def test_a_vague_prior_on_a_shape_is_not_cut_off(likelihood):
    y, log_likelihood = HUGE[likelihood]
    a = np.linspace(-6, 400, 8001)
    truth = weighted_mean(a, log_likelihood(np.exp(a)) + norm.logpdf(a, 0, 50))
    text = f"for (i in 1:length(y)) {{ {likelihood} }}  r <- exp(a)  a ~ dnorm(0, sd = 50)"
    assert_close(bmodel.Model(text, {"y": y}).sample(seed=1, cores=1, monitor="a"), "E(a)", truth)
