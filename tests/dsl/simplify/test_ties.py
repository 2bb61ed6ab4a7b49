"""Comparisons, roundings and indices fall as Python's own arithmetic has them."""

import math

import numpy as np
import pytest

import bmodel

VALUES = range(1, 31)
EVEN = {"p": np.ones(len(VALUES)), "table": np.arange(1.0, 2100)}
CASES = {
    "k / 10 <= 0.3": lambda k: k / 10 <= 0.3,
    "k * 0.1 <= 0.3": lambda k: k * 0.1 <= 0.3,
    "step(0.5 - 0.1 * k)": lambda k: 0.5 - 0.1 * k >= 0,
    "0.1 + k / 10 + 0.2 > 0.6": lambda k: 0.1 + k / 10 + 0.2 > 0.6,
    "k * 0.1 * 3 == 0.1 * 3 * k": lambda k: k * 0.1 * 3 == 0.1 * 3 * k,
    "(k + 0.1) - k >= 0.1": lambda k: (k + 0.1) - k >= 0.1,
    "floor(k * 0.7 / 0.1) %% 7 == 0": lambda k: math.floor(k * 0.7 / 0.1) % 7 == 0,
    "round(k * 0.35 / 0.1) %% 2": lambda k: math.floor(k * 0.35 / 0.1 + 0.5) % 2,
    "trunc(10^(k %% 4)) %% 10 == 0": lambda k: k % 4 > 0,
    "table[2^(k %% 12)] > 100": lambda k: 2 ** (k % 12) > 100,
    "table[(49 * k) / 49] > 3": lambda k: k > 3,
    "mean(c(k, 0, 0, 0, 0, 0, 0, 0, 0, 0)) <= 0.6": lambda k: k / 10 <= 0.6,
}


@pytest.mark.parametrize("text", CASES)
def test_draws_density_and_exact_answers_all_keep_ties(text):
    truth = np.array([CASES[text](k) for k in VALUES], dtype=float)
    assert 0 < truth.mean() < 1
    forward = bmodel.Model(f"k ~ dcat(p)  z <- {text}", EVEN)
    fit = forward.sample(200, seed=1, cores=1, monitor=["k", "z"])
    assert np.array_equal(fit["z"], truth[fit["k"].astype(int) - 1])
    assert forward.query("E(z)", seed=1, cores=1).value == pytest.approx(truth.mean(), abs=1e-12)
    observed = bmodel.Model(f"k ~ dcat(p)  y ~ dnorm({text}, 400)", EVEN | {"y": 1})
    for plan in ("auto", "gibbs"):
        drawn = observed.sample(400, seed=1, cores=1, plan=plan)["k"]
        assert set(drawn.ravel()) == {k for k in VALUES if truth[k - 1]}


def test_a_tie_is_kept_through_deterministic_nodes_and_in_later_queries():
    text = """k ~ dcat(p)  m ~ dnorm(0, 1)  y ~ dt(m + share, 1, 4)
    share <- 0.1 * k + 0.2  gap <- 0.7 - share  z <- step(gap)"""
    fit = bmodel.Model(text, {"p": np.ones(9), "y": 0.5}).sample(300, seed=1, cores=1)
    share = 0.1 * fit["k"] + 0.2
    assert np.array_equal(fit["z"], 0.7 - share >= 0)
    for k in range(1, 10):
        limit = 0.1 * k + 0.2
        assert np.array_equal(fit.derive(f"share == {limit!r}"), fit["k"] == k)


def test_equal_sums_of_continuous_terms_are_tied():
    text = """m ~ dgamma(2, 2)
    for (i in 1:n) {
      y[i] ~ dbern(m / (1 + m))  again[i] ~ dbern(0.02 + 0.96 * y[i])
      seen[i] <- (y[i] - m * x[i])^2 / m  made[i] <- (again[i] - m * x[i])^2 / m
    }
    tied <- step(sum(made) - sum(seen)) * step(sum(seen) - sum(made))
    best <- sum(equals(seen, max(seen)))"""
    rng = np.random.default_rng(0)
    data = {"n": 37, "y": rng.integers(2, size=37), "x": rng.normal(size=37)}
    fit = bmodel.Model(text, data).sample(300, seed=1, cores=1, monitor=["again", "tied", "best"])
    same = (fit["again"] == data["y"]).all(axis=-1)
    assert 0.2 < same.mean() < 0.8
    assert np.array_equal(fit["tied"], same)
    assert (fit["best"] == 1).all()


def test_a_comparison_costs_the_likelihood_none_of_its_closed_forms():
    text = """
    for (i in 1:3) { mu[i] <- a + b * x[i]  y[i] ~ dnorm(mu[i], 1)  up[i] <- mu[i] > y[i] }
    a ~ dnorm(0, 1)  b ~ dnorm(0, 1)  gap <- b - 2 * a - 0.5  one ~ dbern(step(gap))"""
    model = bmodel.Model(text, {"x": [1, 2, 4], "y": [0.5, 2, 3], "one": 1})
    assert model.explain(plan="gibbs").count("conjugate draw: truncated normal") == 2
