"""Reweighted normal approximations, against posteriors that are integrated on grids."""

import pickle

import numpy as np
import pytest
from scipy import special, stats

import bmodel
from bmodel.runtime.approximation.importance import Weighted
from bmodel.runtime.statistics.mixing import mean_error
from bmodel.runtime.statistics.pareto import smoothed_logs, smoothed_weights

ERRORS = 4  # Monte Carlo errors
DOSES, DEATHS = np.array([-0.86, -0.30, -0.05, 0.73]), np.array([0, 1, 3, 5])
BIOASSAY = """a ~ dflat()  b ~ dflat()  again ~ dbin(ilogit(a), 5)
    for (i in 1:4) { y[i] ~ dbin(ilogit(a + b * x[i]), 5) }"""


def mean_on_grid(values, log_density):
    return np.sum(values * special.softmax(log_density))


def assert_agrees(fit, expression, truth):
    answer = fit.query(f"E({expression})")
    assert abs(answer.value - truth) < ERRORS * answer.mcse


@pytest.fixture(scope="module")
def bioassay():
    return bmodel.Model(BIOASSAY, {"x": DOSES, "y": DEATHS})


@pytest.fixture(scope="module")
def fit(bioassay):
    return bioassay.approximate(seed=1)


def test_weights_mend_a_skewed_posterior(fit):
    a, b = np.meshgrid(np.linspace(-5, 10, 300), np.linspace(-5, 70, 300))
    eta = a[..., None] + b[..., None] * DOSES
    log_density = (DEATHS * eta - 5 * np.logaddexp(0, eta)).sum(axis=-1)
    assert fit.converged
    assert fit.pareto_k < 0.7
    assert fit.query("E(b)").mcse < 0.3  # and the mode of b, 7.7, is far from its mean, 11.6
    for text, values in {"a": a, "b": b, "b^2": b**2, "again": 5 * special.expit(a)}.items():
        assert_agrees(fit, text, mean_on_grid(values, log_density))


@pytest.mark.parametrize(
    ("effect", "rate"),
    [("dnorm(mu, s^-2)", "u[j]"), ("dnorm(0, 1)", "mu + s * u[j]")],
    ids=["centred", "non-centred"],
)
def test_normal_effects_under_counts(effect, rate):
    y = np.array([2, 0, 7, 12, 3, 5, 1, 22, 4, 9, 6, 3])
    text = f"""mu ~ dnorm(0, 0.1)  s ~ dunif(0, 4)
        for (j in 1:12) {{ u[j] ~ {effect}  log(m[j]) <- {rate}  y[j] ~ dpois(m[j]) }}"""
    fit = bmodel.Model(text, {"y": y}).approximate(seed=2)
    mu, s = np.meshgrid(np.linspace(-0.5, 3.5, 50), np.linspace(0.1, 3.98, 60))
    u = np.linspace(-8, 5, 400)
    priors = stats.norm.pdf(u, mu[..., None], s[..., None])
    likelihoods = stats.poisson.pmf(y, np.exp(u)[:, None])
    log_density = np.log(priors @ likelihoods).sum(axis=-1) - mu**2 / 20
    second = (priors @ (likelihoods[:, 1] * np.exp(u))) / (priors @ likelihoods[:, 1])
    assert fit.converged
    for text, values in {"mu": mu, "s": s, "s^2": s**2, "m[2]": second}.items():
        assert_agrees(fit, text, mean_on_grid(values, log_density))


def test_a_funnel_is_integrated_out():
    y, se = np.array([28, 8, -3, 7, -1, 1, 18, 12]), np.array([15, 10, 16, 11, 9, 11, 10, 18])
    text = """mu ~ dflat()  tau ~ dunif(0, 100)
        for (j in 1:8) { theta[j] ~ dnorm(mu, tau^-2)  y[j] ~ dnorm(theta[j], se[j]^-2) }"""
    fit = bmodel.Model(text, {"y": y, "se": se}).approximate(seed=3)
    mu, tau = np.meshgrid(np.linspace(-50, 70, 200), np.arange(0.05, 100, 0.1))
    log_density = stats.norm.logpdf(y, mu[..., None], np.hypot(tau[..., None], se)).sum(axis=-1)
    first = (y[0] * tau**2 + mu * se[0] ** 2) / (tau**2 + se[0] ** 2)
    assert fit.converged
    for text, values in {"tau": tau, "tau < 2": tau < 2, "theta[1]": first}.items():
        assert_agrees(fit, text, mean_on_grid(values, log_density))


def test_errors_allow_for_the_copies_that_resampling_makes():
    rng = np.random.default_rng(1)
    draws = rng.normal(size=40_000)
    weights = special.softmax(rng.normal(size=len(draws)))
    weighted = Weighted(draws, draws, weights, 0)
    (error,) = mean_error(draws[weighted.resampled(len(draws), rng)][None, None])
    assert error == pytest.approx(np.sqrt(weights**2 @ draws**2), rel=0.15)
    assert error > 1.4 / np.sqrt(len(draws))  # that of independent draws


def test_a_normal_posterior_has_even_weights():
    fit = bmodel.Model("a ~ dnorm(0, 1)  y ~ dnorm(a, 1)", {"y": 3}).approximate(500, seed=1)
    assert fit.pareto_k == -np.inf
    assert fit["a"].shape == (1, 500)
    assert stats.kstest(fit["a"][0], stats.norm(1.5, 0.5**0.5).cdf).pvalue > 1e-4


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("for (k in 1:40) { a[k] ~ dt(0, 1, 1)  y[k] ~ dt(a[k], 1e-4, 1) }", "Pareto k"),
        ("a ~ dnorm(1, 0.1)  y[1] ~ dnorm(a^2, 1)", "1 other mode"),
    ],
)
def test_it_says_when_it_is_not_to_be_trusted(text, reason):
    with pytest.warns(bmodel.ConvergenceWarning, match=reason):
        fit = bmodel.Model(text, {"y": np.full(40, 9)}).approximate(seed=1)
    assert not fit.converged
    assert fit.findings[0].code == "poor-approximation"
    assert "not to be trusted" in repr(fit)


def test_it_is_a_fit_like_any_other(bioassay, fit, tmp_path):
    fit.save(tmp_path / "fit.nc")
    for copy in (bmodel.load_fit(tmp_path / "fit.nc"), pickle.loads(pickle.dumps(fit))):
        assert (copy.pareto_k, copy.converged) == (fit.pareto_k, True)
        assert np.array_equal(copy.derive("a / b"), fit["a"] / fit["b"])
        with pytest.raises(bmodel.ModelError, match="no chains to extend"):
            copy.extend(10)
    assert np.array_equal(bioassay.approximate(seed=1, cores=1).array(), fit.array())
    assert "Plan: a normal approximation" in fit.explain()
    assert fit.replicates()["y"].shape == (1, 2000, 4)
    assert fit.update(replace={"y": [0, 2, 3, 5]}).chains == 4


def test_too_few_draws_are_refused(bioassay):
    with pytest.raises(bmodel.ModelError, match="100 or more"):
        bioassay.approximate(20)


@pytest.mark.parametrize("shape", [-0.3, 0.3, 0.9])
def test_pareto_smoothing_is_that_of_arviz(shape):
    from arviz_stats.base import array_stats

    logs = np.log(stats.genpareto.rvs(shape, size=3000, random_state=1))
    weights, k = smoothed_weights(logs)
    expected, expected_k = array_stats.psislw(-logs, r_eff=1)
    assert k == pytest.approx(expected_k, abs=0.02)
    assert weights == pytest.approx(np.exp(expected), rel=0.05)


def test_weights_too_small_for_a_double_keep_their_logs():
    logs = np.random.default_rng(1).normal(size=1000)
    logs[0] = -2000
    smoothed, k = smoothed_logs(logs)
    assert smoothed[0] - smoothed[logs.argsort()[1]] == pytest.approx(-2000 - np.sort(logs)[1])
    assert k < 0.7
    assert smoothed_logs(np.append(logs, 2000))[1] == np.inf
    assert np.isnan(smoothed_logs(np.round(logs / 4))[1])
