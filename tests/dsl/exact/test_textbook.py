"""Figures that Gelman et al. and Hoff print, or that follow from their formulas."""

from fractions import Fraction

import numpy as np
import pytest
from scipy import special, stats

import bmodel

CARRIER = "theta ~ dbern(0.5); for (i in 1:n) { y[i] ~ dbern(0.5 * theta) }"
ELVIS = """
p[1] <- 1 - p[2] - p[3]; p[2] <- 1 / 125; p[3] <- 1 / 300
birth ~ dcat(p[]); twin_brother ~ dbern(p_brother[birth])
"""
MONTY = """
for (k in 1:3) { p[k] <- 1 / 3; may_open[k] <- k != 1 && k != prize }
prize ~ dcat(p[]); opened ~ dcat(may_open[])
"""
WINGS = np.array([1.64, 1.70, 1.72, 1.74, 1.82, 1.82, 1.82, 1.90, 2.08])


def exact(text, **data):
    return bmodel.Model(f"model {{ {text} }}", data).exact()


def close(found, wanted):
    return np.allclose(found, wanted, rtol=1e-10, atol=1e-12)


@pytest.mark.parametrize(
    ("text", "data", "query", "wanted"),
    [
        (CARRIER, {"n": 2, "y": [0, 0]}, "Pr(theta == 1)", "1/5"),
        (CARRIER, {"n": 3, "y": [0, 0, 0]}, "Pr(theta == 1)", "1/9"),
        (CARRIER, {"n": 3, "y": [0, 0, None]}, "Pr(theta == 1 | y[3] == 0)", "1/9"),
        (ELVIS, {"twin_brother": 1, "p_brother": [0, 0.5, 1]}, "Pr(birth == 3)", "5/11"),
        (MONTY, {"opened": 3}, "Pr(prize != 1)", "2/3"),
        (MONTY, {"opened": 3}, "Pr(prize != 1) / Pr(prize == 1)", "2"),
    ],
)
def test_puzzles_come_out_as_fractions(text, data, query, wanted):
    answer = exact(text, **data).query(query)
    assert answer.fraction == Fraction(wanted)
    assert (answer.exact, answer.mcse) == (True, 0)
    assert close(answer.value, float(Fraction(wanted)))


def test_the_rare_event():
    posterior = exact("theta ~ dbeta(2, 20); y ~ dbin(theta, 20)", y=0)
    assert posterior.form("theta") == "Beta(2, 40)"
    assert close(posterior.query("E(theta)").value, 2 / 42)
    assert close(posterior.query("mode(theta)").value, 0.025)
    assert close(posterior.query("Pr(theta < 0.10)").value, 1 - 0.9**41 - 4.1 * 0.9**40)
    assert close(posterior.log_marginal_likelihood, stats.betabinom.logpmf(0, 20, 2, 20))


def test_football_spreads():
    text = "for (k in 1:3) { margin[k] ~ dnorm(spread[k], sd = 14) }"
    found = exact(text, spread=[3.5, 8.5, 9]).query("Pr(margin > 0)").value
    assert found.round(2).tolist() == [0.60, 0.73, 0.74]
    assert close(found, special.ndtr(np.array([3.5, 8.5, 9]) / 14))


def test_birth_rates():
    text = "for (k in 1:2) { r[k] ~ dgamma(2, 1); y[k] ~ dpois(n[k] * r[k]); z[k] ~ dpois(r[k]) }"
    posterior = exact(text, y=[217, 66], n=[111, 44])
    assert posterior.form("r[1]") == "Gamma(shape=219, rate=112)"
    assert posterior["z[2]"].dist.name == "nbinom"
    counts = np.arange(80)
    first, second = stats.nbinom(219, 112 / 113), stats.nbinom(68, 45 / 46)
    assert close(posterior["z[2]"].pmf(counts), second.pmf(counts))
    assert close(posterior.query("Pr(z[1] > z[2])").value, second.pmf(counts) @ first.sf(counts))
    ratio = stats.betaprime(219, 68, scale=45 / 112)
    assert close(posterior.query("Pr(r[1] > r[2])").value, ratio.sf(1))
    assert close(posterior.query("E(r[1] / r[2])").value, ratio.mean())
    assert close(posterior.query("interval(r[1] / r[2])").value, ratio.interval(0.95))


def test_midges():
    text = """
    for (i in 1:9) { y[i] ~ dnorm(theta, var = v) }
    theta ~ dnorm(1.9, var = v); v ~ dinvgamma(0.5, 0.005); z ~ dnorm(theta, var = v)
    """
    posterior = exact(text, y=WINGS)
    squares = 0.01 + 9 * WINGS.var() + 0.9 * (WINGS.mean() - 1.9) ** 2
    for name, wanted in {
        "theta": stats.t(10, 1.814, (squares / 100) ** 0.5),
        "z": stats.t(10, 1.814, (squares * 0.11) ** 0.5),
        "v": stats.invgamma(5, scale=squares / 2),
    }.items():
        assert posterior[name].dist.name == wanted.dist.name
        assert close(posterior[name].interval(0.95), wanted.interval(0.95))
        assert close(posterior.query(f"sd({name})").value, wanted.std())
    prior = stats.multivariate_t(np.full(9, 1.9), 0.01 * (np.eye(9) + 1), df=1)
    assert close(posterior.log_marginal_likelihood, prior.logpdf(WINGS))


def test_a_g_prior_regression():
    x = np.column_stack([np.ones(9), np.arange(9), np.arange(9) % 2])
    text = """
    for (i in 1:9) { y[i] ~ dnorm(inprod(X[i, ], b[]), var = v) }
    b[1:3] ~ dmnorm(rep(0, 3), cov = 9 * v * inverse(t(X) %*% X)); v ~ dinvgamma(0.5, 0.2)
    """
    found = exact(text, y=WINGS, X=x)["b"]
    spread = 0.9 * np.linalg.inv(x.T @ x)
    squares = 0.4 + WINGS @ (np.eye(9) - x @ spread @ x.T) @ WINGS
    assert close(found.loc, spread @ x.T @ WINGS)
    assert close(found.shape, spread * squares / 10)
    assert close(found.df, 10)


def test_normal_and_inverse_wishart():
    y, mean, scale = WINGS[:8].reshape(2, 4).T, np.array([1.5, 2]), np.array([[2, 1], [1, 3]]) / 50
    text = """
    for (i in 1:4) { y[i, 1:2] ~ dmnorm(m[], cov = S[, ]) }
    m[1:2] ~ dmnorm(m0[], cov = S[, ] / 3); S[1:2, 1:2] ~ dinvwish(S0[, ], 5)
    """
    posterior, gap = exact(text, y=y, m0=mean, S0=scale), y.mean(axis=0) - mean
    scale = scale + 3 * np.cov(y.T) + 12 / 7 * np.outer(gap, gap)
    assert close(posterior["S"].scale, scale)
    assert close(posterior["S"].df, 9)
    assert close(posterior["m"].loc, mean + 4 / 7 * gap)
    assert close(posterior["m"].shape, scale / 7 / 8)
