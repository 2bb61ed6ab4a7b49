"""Data far out in a vague prior give two modes, and the chains must be in the one with the mass."""

import numpy as np
import pytest
from scipy import stats

from support.agreement import assert_follows
from support.grids import PLANS, fitted

NOISE = np.random.default_rng(3).normal(size=30)
X = np.linspace(1, 2, 30) * (-1) ** np.arange(30)
ONES = np.ones(30)

# For each model: its likelihood, what multiplies m there, and the log density of a unit residual.
MODELS = {
    "normal": ("dnorm(m, tau)", ONES, stats.norm.logpdf),
    "t": ("dt(m, tau, 5)", ONES, stats.t(5).logpdf),
    "slope": ("dnorm(m * x[i], tau)", X, stats.norm.logpdf),
    "log-normal": ("dlnorm(m / 1.0E4 / unit, tau * (1.0E4 * unit)^2)", ONES, stats.norm.logpdf),
}


def exact_law(y, x, log_kernel, unit):
    """The marginal of m, from a grid that is fine at the data and reaches past the prior."""
    edges = x @ y / (x @ x) + unit * np.sinh(np.linspace(-15, 15, 1501))
    m = (edges[1:] + edges[:-1]) / 2
    s = unit * np.exp(np.linspace(0, 16, 120))[:, None]
    logs = sum(log_kernel((each - m * slope) / s) for each, slope in zip(y, x, strict=True))
    logs += -(len(y) + 0.002) * np.log(s) - 0.001 * (unit / s) ** 2
    logs += stats.norm.logpdf(m, 0, 1000 * unit)
    weights = np.exp(logs - logs.max()).sum(axis=0) * np.diff(edges)
    return stats.rv_histogram((weights, edges), density=False)


def check(name, centre, unit=1.0, **options):
    likelihood, x, log_kernel = MODELS[name]
    y = unit * (centre * x + 10 * NOISE)
    text = f"""
        m ~ dnorm(0, 1.0E-6 / unit^2)  tau ~ dgamma(0.001, 0.001 * unit^2)
        for (i in 1:30) {{ y[i] ~ {likelihood} }}"""
    data = {"y": np.exp(y / 1e4 / unit) if name == "log-normal" else y, "unit": unit}
    if name == "slope":
        data["x"] = x
    law = exact_law(y, x, log_kernel, unit)
    for seed in range(3):
        fit = fitted(text, data, **{"draws": None, "chains": 4, "cores": 1, "seed": seed} | options)
        assert fit.converged
        assert_follows(fit["m"], law)
    return law


@pytest.mark.parametrize("plan", PLANS)
@pytest.mark.parametrize("name", MODELS)
def test_the_mode_at_the_data_is_found_when_it_has_the_mass(name, plan):
    assert check(name, 13_000, plan=plan).median() == pytest.approx(13_000, abs=10)


@pytest.mark.parametrize("plan", PLANS)
def test_the_mode_in_the_prior_is_found_when_it_has_the_mass(plan):
    assert check("normal", 40_000, plan=plan).median() < 2000


@pytest.mark.parametrize(("name", "centre"), [("normal", 20_800), ("t", 21_200)])
def test_two_modes_that_both_have_mass_get_their_shares(name, centre):
    assert 0.02 < check(name, centre).cdf(centre / 2) < 0.98


@pytest.mark.parametrize("unit", [1e-6, 1e6])
def test_the_units_do_not_matter(unit):
    check("t", 13_000, unit)


def test_one_chain_finds_the_mass():
    check("t", 13_000, chains=1)


def test_inits_in_an_empty_mode_do_not_hold_the_chains_there():
    check("t", 13_000, inits=lambda chain: {"m": chain, "tau": 1e-8})


def test_few_groups_far_from_their_prior_leave_their_mean_in_it():
    """With four groups, a huge variance between them is the better account."""
    text = """
        m ~ dnorm(0, 1.0E-14)  s ~ dt(0, 1.0E-11, 1) T(0, )
        for (j in 1:4) { b[j] ~ dnorm(m, 1 / s^2)  y[j] ~ dnorm(b[j], 1.0E-6) }"""
    for seed in range(4):
        fit = fitted(text, {"y": 1.2e8 + 3000 * NOISE[:4]}, chains=4, cores=1, seed=seed)
        assert np.quantile(fit["m"], 0.99) < 6e7


@pytest.mark.parametrize("plan", PLANS)
def test_a_hierarchy_far_from_its_prior(plan):
    """With 30 groups, a huge variance between them is a far worse account than a distant mean."""
    text = """
        m ~ dnorm(0, 1.0E-6)  between ~ dgamma(0.001, 0.001)
        for (j in 1:30) { b[j] ~ dnorm(m, between)  y[j] ~ dnorm(b[j], 1.0E4) }"""
    y = 13_000 + 10 * NOISE
    law = exact_law(y, ONES, stats.norm.logpdf, 1.0)
    for seed in range(3):
        fit = fitted(text, {"y": y}, draws=None, chains=4, cores=1, seed=seed, plan=plan)
        assert fit.converged
        assert_follows(fit["m"], law)
