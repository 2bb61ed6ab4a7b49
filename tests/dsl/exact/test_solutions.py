"""Closed forms against the joint density, against Gibbs sampling, and against their own draws."""

import numpy as np
import pytest
from scipy import stats

import bmodel
from bmodel.dsl.exact.closed_forms.screening import MOST_CASES, may_be_exact
from support.solvable import SOLVABLE, UNSOLVABLE, Y, unsolvable

MOST_ERRORS = 4.7  # about 500 comparisons, so a false alarm in one seed of 700


@pytest.mark.parametrize("name", SOLVABLE)
def test_exact_figures_agree_with_both_kinds_of_draws(name):
    model = SOLVABLE[name].model()
    assert may_be_exact(model.record.reductions.simplified, MOST_CASES)
    posterior, direct = model.exact(), model.sample(4000, seed=1)
    assert direct.warmup == 0
    assert "exact posterior" in direct.posterior.plan.title
    direct.record.solution = None
    fits = direct, model.sample(4000, warmup=200, seed=1, plan="gibbs")
    for text in SOLVABLE[name].expressions.split("; "):
        queries = [f"E({text})", f"var({text})"]
        mean, variance = (posterior.query(each).value for each in queries)
        below = posterior.query(f"Pr(({text}) < {mean + 0.3 * variance**0.5})")
        for query, wanted in zip(
            [*queries, below.query], (mean, variance, below.value), strict=True
        ):
            for found in (fit.query(query) for fit in fits):
                assert not found.exact
                assert abs(found.value - wanted) < MOST_ERRORS * found.mcse, query


@pytest.mark.parametrize("name", UNSOLVABLE)
def test_what_only_looks_conjugate_is_refused_with_a_reason(name):
    with pytest.raises(bmodel.NoExactAnswer, match=r"no closed form: \w|cut\(\)"):
        unsolvable(name).exact()


def test_impossible_data_are_named():
    model = bmodel.Model("z ~ dbern(0.5); w ~ dbern(z); y ~ dbern(w * (1 - z))", {"y": 1})
    with pytest.raises(bmodel.ModelError, match="y = 1 is impossible"):
        model.exact()


def posterior_density(name, posterior, point):
    """The product of the conditionals, for which the joint density must be the same multiple."""
    if name == "dirichlet":
        return posterior["p"].logpdf(point["p"]) + np.log(point["p"][point["z"] - 1])
    if name == "truncated normal":
        return np.log(posterior["m"].pdf(point["m"]))
    if name == "wishart":
        predictive = stats.multivariate_normal([0, 0], np.linalg.inv(2 * np.array(point["W"])))
        return posterior["W"].logpdf(point["W"]) + predictive.logpdf(point["z"])
    if name == "multivariate regression":
        x = np.column_stack([np.ones(10), np.arange(1, 11)])
        rows = np.linalg.inv(2 * np.eye(2) + x.T @ x)
        mean = rows @ (2 * np.array([[0, 1], [0, 1]]) + x.T @ SOLVABLE[name].data["y"])
        given = stats.matrix_normal(mean, rows, np.linalg.inv(point["W"]))
        return posterior["W"].logpdf(point["W"]) + given.logpdf(point["b"])
    k, y = point["k"], np.array(SOLVABLE[name].data["y"])
    rates = stats.gamma([2 + y[:k].sum(), 2 + y[k:].sum()], scale=[1 / (1 + k), 1 / (7 - k)])
    return posterior["k"].logpmf(k) + rates.logpdf([point["a"], point["b"]]).sum()


@pytest.mark.parametrize(
    ("name", "point"),
    [
        ("dirichlet", {"p": [0.1, 0.2, 0.3, 0.4], "z": 2}),
        ("truncated normal", {"m": 1.9}),
        ("wishart", {"W": [[1, 0.3], [0.3, 2]], "z": [1, 0]}),
        ("multivariate regression", {"W": [[1, 0.3], [0.3, 2]], "b": [[1, 0], [0.2, -0.1]]}),
        ("change point", {"k": 2, "a": 3, "b": 1.5}),
    ],
)
def test_the_marginal_likelihood_is_the_joint_over_the_posterior(name, point):
    model = SOLVABLE[name].model()
    posterior = model.exact()
    wanted = model.log_density(point) - posterior_density(name, posterior, point)
    assert posterior.log_marginal_likelihood == pytest.approx(wanted, abs=1e-9)


def test_an_improper_prior_has_no_marginal_likelihood():
    assert SOLVABLE["two samples"].model().exact().log_marginal_likelihood is None


def test_a_long_normal_chain_is_solved_sparsely():
    count, y = 700, np.resize(Y, 700)
    text = """model { x[1] ~ dnorm(0, 1); for (t in 2:n) { x[t] ~ dnorm(x[t - 1], 4) }
    for (t in 1:n) { y[t] ~ dnorm(x[t], 1) } }"""
    posterior = bmodel.Model(text, {"n": count, "y": y}).exact()
    prior = 1 + np.minimum.outer(np.arange(count), np.arange(count)) / 4
    gain = np.linalg.solve(prior + np.eye(count), prior)
    assert posterior["x[300]"].stats() == pytest.approx((y @ gain[:, 299], gain[299, 299]), 1e-9)
    wanted = stats.multivariate_normal(
        cov=stats.Covariance.from_cholesky(np.linalg.cholesky(prior + np.eye(count)))
    )
    assert posterior.log_marginal_likelihood == pytest.approx(wanted.logpdf(y), 1e-11)


def test_a_predictive_count_keeps_its_digits_after_much_data():
    text = "model { r ~ dgamma(1, 1); y ~ dpois(3e5 * r); z ~ dpois(r) }"
    found = bmodel.Model(text, {"y": 9e6}).exact().query("Pr(z > 30)").value
    assert found == pytest.approx(stats.nbinom.sf(30, 9e6 + 1, (3e5 + 1) / (3e5 + 2)), 1e-9)


def test_data_far_from_zero_keep_their_digits():
    text = "model { m ~ dflat(); l ~ dflat(); for (i in 1:10) { y[i] ~ dnorm(m, exp(l)) } }"
    y = np.round(np.array(Y) * 8) / 8
    sds = [bmodel.Model(text, {"y": y + shift}).query("sd(m)").value for shift in (0, 2**20)]
    assert sds[1] == pytest.approx(sds[0], 1e-9)


@pytest.mark.parametrize("options", [{"plan": "gibbs"}, {"samplers": {"p": "slice"}}])
def test_a_chosen_sampler_bypasses_the_closed_form(options):
    fit = SOLVABLE["beta"].model().sample(200, seed=1, **options)
    assert not fit.summary().forms
    assert not fit.query("E(p[1])").exact


def test_the_summary_has_exact_figures_where_there_are_any():
    text = """model { p ~ dbeta(2, 20); y ~ dbin(p, 20)
    for (k in 1:3) { x[k] ~ dnorm(p, 1) }; m <- max(x[]) }"""
    summary = bmodel.Model(text, {"y": 0}).sample(100, seed=1, monitor=["p", "m"]).summary()
    assert summary.forms == {"p": "Beta(2, 40)"}
    assert summary["p"]["q97.5"] == pytest.approx(stats.beta(2, 40).ppf(0.975), 1e-12)
    assert summary["p"]["mcse"] == 0 < summary["m"]["mcse"]
    assert "Beta(2, 40)" in repr(summary)


def test_a_huge_shape_does_not_pass_for_exact_evidence():
    posterior = bmodel.Model("p ~ dbeta(1e14, 1e14)  y ~ dbin(p, 6)", {"y": 3}).exact()
    assert posterior["p"].mean() == pytest.approx(0.5)
    with pytest.raises(bmodel.ModelError, match="rounding would swamp"):
        _ = posterior.log_marginal_likelihood
    choice = "k ~ dcat(c(1, 1))  p ~ dbeta(a[k], a[k])  y ~ dbin(p, 6)"
    with pytest.raises(bmodel.ModelError, match="rounding would swamp"):
        bmodel.Model(choice, {"a": [1, 1e14], "y": 3}).query("E(k)")
