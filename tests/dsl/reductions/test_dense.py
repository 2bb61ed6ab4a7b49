"""Normal nodes written by their covariances."""

import numpy as np
import pytest
from scipy.special import softmax
from scipy.stats import multivariate_normal

import bmodel
from bmodel.dsl.ir.steps import LARGE_MATRIX, Call
from bmodel.dsl.reductions.pipeline import Reductions
from support.agreement import assert_mean
from support.oracle import Case, by_covariances, check_covariances, density, graph_of, removed_by

RNG = np.random.default_rng(0)
PLACES = np.array([0, 0.7, 1.1, 2.4])
DATA = {
    "D": abs(PLACES[:, None] - PLACES),
    "x": PLACES,
    "y": [0.3, -1, 0.5, 1.2],
    "Y": RNG.normal(size=(2, 4)),
    "X": RNG.normal(size=(4, 6)),
    "at": [2, 4, 2, 1],
    "k": [0, 3, 1, 2],
    "half": [0.3, np.nan, 0.5, np.nan],
}
PRIORS = "a ~ dgamma(4, 4)  r ~ dgamma(4, 4)  m ~ dt(0, 1, 5)  K <- a * exp(-r * D)"
F = "f ~ dmnorm.vcov(m * x, K)  "


def rows(relation):
    return f"for (i in 1:4) {{ {relation} }}  "


WIDE = "for (j in 1:6) { b[j] ~ dnorm(m, sd = a * s[j])  s[j] ~ dlnorm(0, 4) }  "

# The relations, and the nodes that stop being unknowns.
REWRITTEN = {
    "an inverse": ("y ~ dmnorm(m * x, inverse(K))", ""),
    "a named and scaled inverse": ("P <- inverse(K)  y ~ dmnorm(m * x, r * P)", ""),
    "missing elements": ("half ~ dmnorm(m * x, cov = K)", ""),
    "a matrix for each row": ("for (g in 1:2) { Y[g, ] ~ dmnorm.vcov(x, K^g) }", ""),
    "noise": (F + rows("y[i] ~ dnorm(1 + r * f[i], a)"), "f"),
    "repeated places": (F + rows("y[i] ~ dnorm(f[at[i]] - x[i] * f[i], a * i)"), "f"),
    "some rows": (F + "g <- c(f[1:2], m, m)" + rows("y[i] ~ dnorm(g[i], a)"), "f"),
    "a sum": (F + "g ~ dmnorm(x, inverse(K^2))" + rows("y[i] ~ dnorm(f[i] + g[i], 3)"), "fg"),
    "correlated noise": (F + "y ~ dmnorm.vcov(f, K^3)", "f"),
    "a known precision": ("f ~ dmnorm(m * x, exp(-D^2))" + rows("y[i] ~ dnorm(f[i], a)"), "f"),
    "replicates": (
        "for (g in 1:2) { f[g, 1:4] ~ dmnorm.vcov(g * x, K)"
        + rows("Y[g, i] ~ dnorm(f[g, i], r)")
        + "}",
        "f",
    ),
    "a wide regression": (WIDE + rows("y[i] ~ dnorm(inprod(X[i, ], b), r)"), "b"),
    "a ridge": (
        "for (j in 1:6) { b[j] ~ dnorm(0, a) }" + rows("y[i] ~ dnorm(m + inprod(X[i, ], b), r)"),
        "b",
    ),
    "two variance components": ("y ~ dmnorm.vcov(m * x, a * exp(-D) + r * diag(1 + x))", ""),
    "a scaled precision": (
        "f ~ dmnorm(m^x, r * exp(-D^2))" + rows("y[i] ~ dnorm(f[i], a * i)"),
        "f",
    ),
    "both": (F + WIDE + rows("y[i] ~ dnorm(f[i] + inprod(X[i, ], b), r)"), "bf"),
    "counts": (F + rows("k[i] ~ dpois(exp(f[i]))"), "f"),
    "a variance": (F + rows("y[i] ~ dnorm(f[i], exp(f[i]))"), "f"),
    "nested": (F + "g ~ dmnorm.vcov(f^2, K)" + rows("k[i] ~ dpois(exp(g[i]))"), "fg"),
    "under a normal layer": (F + "g ~ dmnorm.vcov(f, K)" + rows("y[i] ~ dnorm(g[i], a)"), "f"),
}
LEFT_ALONE = {
    "a precision": "y ~ dmnorm(m * x, K)",
    "a shared matrix": "for (g in 1:2) { Y[g, ] ~ dmnorm.vcov(m * x, K) }",
    "a discrete parent": "z ~ dpois(2)  y ~ dmnorm.vcov(z * x, K)",
    "a truncated child": WIDE + rows("y[i] ~ dnorm(inprod(X[i, ], b), r) T(-2, )"),
    "a nonlinear mean": WIDE + rows("y[i] ~ dnorm(exp(inprod(X[i, ], b)), r)"),
}


def case_of(relations):
    text = f"model {{ {PRIORS}  {relations} }}"
    words = set("".join(c if c.isalpha() else " " for c in text).split())
    return Case(text, {name: DATA[name] for name in words & DATA.keys()})


@pytest.mark.parametrize("name", REWRITTEN)
def test_the_rewrite_keeps_the_posterior(name):
    relations, expected = REWRITTEN[name]
    case = case_of(relations)
    assert check_covariances(case)
    dense = by_covariances(case)
    assert {each.node.name for each in removed_by(dense, case.tidy)} == set(expected)
    assert "inverse" not in {step.routine.name for step in dense.steps if isinstance(step, Call)}


@pytest.mark.parametrize("name", LEFT_ALONE)
def test_what_would_not_gain_is_left_alone(name):
    assert by_covariances(case_of(LEFT_ALONE[name])) is None


@pytest.mark.parametrize("name", ["a ridge", "a scaled precision", "two variance components"])
def test_known_matrices_are_factored_only_once(name):
    dense = by_covariances(case_of(REWRITTEN[name][0]))
    assert not any(isinstance(step, Call) for step in dense.steps)


def test_a_latent_covariance_must_be_valid_by_itself():
    text = "model { f ~ dmnorm.vcov(x, exp(-r * D))  r ~ dnorm(1, 1)" + rows(
        "y[i] ~ dnorm(f[i], 0.01)"
    )
    case = Case(text + "}", {name: DATA[name] for name in "xyD"})
    cell = case.tidy.memory.variables["r"].start
    assert density(by_covariances(case), case.with_cells([cell], [-0.1])) == -np.inf


def test_a_large_process_follows_its_posterior_on_a_grid():
    n = LARGE_MATRIX + 2
    places = np.linspace(0, 5, n)
    gaps = abs(places[:, None] - places)
    y = np.sin(places) + np.random.default_rng(1).normal(0, 0.3, n)
    text = """model { f ~ dmnorm(0 * y, inverse(exp(-r * D)))  r ~ dunif(0.01, 3)
      for (i in 1:length(y)) { y[i] ~ dnorm(f[i], 10) } }"""
    fit = bmodel.Model(text, {"y": y, "D": gaps}).sample(500, seed=1, cores=2)
    assert "through the covariance" in str(fit.explain())
    grid = np.linspace(0.01, 3, 301)[:-1] + 2.99 / 600
    priors = np.exp(-grid[:, None, None] * gaps)
    totals = priors + np.eye(n) / 10
    weights = softmax([multivariate_normal.logpdf(y, cov=each) for each in totals])
    first = (priors[:, 0] * np.linalg.solve(totals, y)).sum(axis=1)
    for name, expected in {"r": weights @ grid, "f[1]": weights @ first}.items():
        assert_mean(fit[name], expected)


def test_memory_grows_with_the_matrices():
    n = 120
    text = """model { f ~ dmnorm.vcov(0 * y, exp(-r * D))  r ~ dexp(1)
      for (i in 1:length(y)) { y[i] ~ dnorm(f[i], 10) } }"""
    gaps = abs(np.arange(n)[:, None] - np.arange(n))
    reductions = Reductions(graph_of(text, {"y": np.ones(n), "D": gaps}))
    assert reductions.use_covariances(reductions.compressed).graph.memory.size < 25 * n * n
