"""Scores of held-out data whose own effects or discrete parameters the draws do not cover."""

import numpy as np
import pytest
from scipy import stats
from scipy.special import expit, logsumexp

import bmodel

GROUPS = np.repeat(np.arange(3), 8)


def normal_scores(y, covariance, groups):
    """The log density of each group's data given the others', for a joint normal law."""

    def log_density(rows):
        return stats.multivariate_normal(cov=covariance[np.ix_(rows, rows)]).logpdf(y[rows])

    return np.array([log_density(groups >= 0) - log_density(groups != j) for j in set(groups)])


def left_out(log_likelihood, log_prior=0):
    """Each unit's score from a table of (units, parameter values), where -inf is allowed."""
    rests = [np.delete(log_likelihood, i, axis=0).sum(axis=0) for i in range(len(log_likelihood))]
    whole = logsumexp(log_likelihood.sum(axis=0) + log_prior)
    return whole - logsumexp(np.array(rests) + log_prior, axis=1)


def assert_agrees(score, truth, draws=4000, variation=4):
    """`variation` bounds the coefficient of variation of what is averaged over the draws."""
    assert score.pointwise == pytest.approx(truth, abs=4 * variation / np.sqrt(draws))
    assert not score.warnings


def by_group(text, **data):
    return bmodel.Model(text, data | {"g": GROUPS + 1}).kfold(by="g", draws=1000, seed=1, cores=1)


def test_a_new_groups_slopes_are_integrated_out():
    rng = np.random.default_rng(1)
    x = rng.normal(size=(24, 3))
    y = (x * rng.normal(size=(3, 3))[GROUPS]).sum(axis=1) + rng.normal(0, 0.02, 24)
    text = """for (i in 1:24) { y[i] ~ dnorm(inprod(x[i, ], b[g[i], ]), sd = 0.02) }
        for (j in 1:3) { b[j, 1:3] ~ dmnorm(rep(m, 3), I) }
        m ~ dnorm(0, 1)"""
    same = GROUPS[:, None] == GROUPS
    covariance = np.outer(x.sum(axis=1), x.sum(axis=1)) + x @ x.T * same + 0.02**2 * np.eye(24)
    assert_agrees(by_group(text, x=x, y=y, I=np.eye(3)), normal_scores(y, covariance, GROUPS))


def test_an_effect_inside_a_random_walk_is_integrated_out():
    y = np.array([0.5, 3.5, 1.0])[GROUPS] + np.random.default_rng(2).normal(0, 0.001, 24)
    text = """for (i in 1:24) { y[i] ~ dnorm(u[g[i]], sd = 0.001) }
        u[1] ~ dnorm(0, 0.25)  for (j in 2:3) { u[j] ~ dnorm(u[j - 1], 0.25) }"""
    covariance = 4 * (1 + np.minimum.outer(GROUPS, GROUPS)) + 0.001**2 * np.eye(24)
    assert_agrees(by_group(text, y=y), normal_scores(y, covariance, GROUPS))


def test_effects_under_a_binomial_likelihood_are_integrated_out():
    y = np.random.default_rng(3).binomial(20_000, expit([-1.0, 0.4, 1.5])[GROUPS])
    text = """for (i in 1:24) { y[i] ~ dbin(ilogit(a[g[i]]), 20000) }
        for (j in 1:3) { a[j] ~ dnorm(0, sd = s) }  s ~ dunif(0.5, 3)"""
    a, s = np.linspace(-2, 2, 8001), np.linspace(0.5, 3, 201)
    rows = stats.binom.logpmf(y[:, None], 20_000, expit(a)).reshape(3, 8, -1).sum(axis=1)
    prior = stats.norm.logpdf(a, 0, s[:, None]) + np.log(a[1] - a[0])
    assert_agrees(by_group(text, y=y), left_out(logsumexp(rows[:, None] + prior, axis=2)))


def test_a_new_groups_simplex_is_integrated_out():
    y = np.array([[900, 50, 2000, 50], [10, 700, 1290, 1000], [1500, 600, 400, 500]])
    text = "for (j in 1:3) { y[j, ] ~ dmulti(p[j, ], 3000)  p[j, 1:4] ~ ddirch(rep(1.5, 4)) }"
    score = bmodel.Model(text, {"y": y}).kfold(draws=1000, seed=1, cores=1)
    assert_agrees(score, stats.dirichlet_multinomial.logpmf(y, [1.5] * 4, 3000))


def loo(text, **data):
    return bmodel.Model(text, data).sample(1000, seed=1, cores=1).loo()


def test_one_observation_decides_between_two_scales():
    y = np.append(stats.norm.ppf(np.linspace(0.02, 0.98, 40)), 11)
    text = """wide ~ dbern(0.3)  m ~ dnorm(0, 400)
        for (i in 1:41) { y[i] ~ dnorm(m, sd = 1 + wide) }"""
    m, sd = (each.ravel() for each in np.meshgrid(np.linspace(-0.4, 0.4, 201), [1, 2]))
    prior = stats.norm.logpdf(m, 0, 0.05) + np.log(np.where(sd == 2, 0.3, 0.7))
    truth = left_out(stats.norm.logpdf(y[:, None], m, sd), prior)
    assert_agrees(loo(text, y=y), truth, variation=1)
    # Without the last one, the wide scale is never drawn, but it alone makes that one likely.
    model = bmodel.Model(text, {"y": y, "part": [1] * 40 + [2]})
    folds = model.kfold(by="part", draws=1000, seed=1, cores=1)
    assert folds.pointwise[1] == pytest.approx(truth[-1], abs=4 / np.sqrt(4000))


def test_one_count_rules_out_the_sizes_that_the_others_prefer():
    y = np.array([2, 3, 2, 3, 2, 3, 2, 3, 2, 3, 14])
    n = np.arange(400)
    truth = left_out(stats.binom.logpmf(y[:, None], n, 0.5), stats.poisson.logpmf(n, 6))
    score = loo("n ~ dpois(6)  for (i in 1:11) { y[i] ~ dbin(0.5, n) }", y=y)
    assert score.pointwise == pytest.approx(truth)
    assert not score.warnings


def test_each_observation_decides_its_state_in_a_hidden_chain():
    y = np.array([0, 0, 0, 8, 0, 0, 8, 8, 8, 0, 8, 8], dtype=float)
    moves = np.array([[0.9, 0.1], [0.2, 0.8]])
    text = """z[1] ~ dcat(c(1, 1))  for (t in 2:12) { z[t] ~ dcat(P[z[t - 1], ]) }
        for (t in 1:12) { y[t] ~ dnorm(8 * (z[t] - 1), 1) }"""
    paths = np.indices([2] * 12).reshape(12, -1)
    prior = np.log(moves[paths[:-1], paths[1:]]).sum(axis=0)
    truth = left_out(stats.norm.logpdf(y[:, None], 8 * paths), prior)
    assert_agrees(loo(text, y=y, P=moves), truth, variation=0.1)


def test_one_observation_decides_between_models_with_parameters_of_their_own():
    y = np.append(np.random.default_rng(4).normal(1, 0.1, 12), 2)
    text = """k ~ dcat(c(1, 1))  m[1] ~ dnorm(0, sd = 10)  m[2] ~ dnorm(1, 4)
        for (i in 1:13) { y[i] ~ dnorm(m[k], sd = ifelse(k == 1, 0.1, 0.4)) }"""
    m = np.linspace(-1, 3, 2001)
    table = np.hstack([stats.norm.logpdf(y[:, None], m, sd) for sd in (0.1, 0.4)])
    truth = left_out(table, np.append(stats.norm.logpdf(m, 0, 10), stats.norm.logpdf(m, 1, 0.5)))
    assert_agrees(loo(text, y=y), truth)


RIVALS = """k ~ dcat(c(1, 1))  for (j in 1:2) { m[j] ~ PRIOR }
    for (i in 1:13) { y[i] ~ dnorm(m[k], sd = ifelse(k == 1, 0.1, 0.4)) }"""
ONE_OUTLIER = np.append(np.random.default_rng(4).normal(1, 0.1, 12), 2)


def test_a_rival_model_that_no_draw_of_its_vague_parameters_fits_is_fitted_apart():
    m = np.linspace(-1, 3, 2001)
    table = np.hstack([stats.norm.logpdf(ONE_OUTLIER[:, None], m, sd) for sd in (0.1, 0.4)])
    model = bmodel.Model(
        RIVALS.replace("PRIOR", "dnorm(0, sd = 1e5)"), {"y": ONE_OUTLIER, "part": [1] * 12 + [2]}
    )
    fit = model.sample(1000, seed=1, cores=1, inits={"k": 2, "m": [1, 1]})
    truth = left_out(table)
    assert_agrees(fit.loo(), truth)
    folds = model.kfold(by="part", draws=1000, seed=1, cores=1)
    assert folds.pointwise[1] == pytest.approx(truth[-1], abs=4 / np.sqrt(4000))


def test_rival_models_that_are_too_many_to_fit_apart_get_a_note():
    text = RIVALS.replace("c(1, 1)", "rep(1, 20)").replace("1:2)", "1:20)")
    model = bmodel.Model(text.replace("PRIOR", "dnorm(0, sd = 1e5)"), {"y": ONE_OUTLIER})
    score = model.sample(100, seed=1, cores=1, plan="gibbs").loo()
    assert any("may be far off" in note for note in score.notes)


def test_a_score_that_rests_on_a_few_draws_gets_a_warning():
    text = "m ~ dnorm(0, 0.01)  for (i in 1:3) { y[i] ~ dnorm(m, 1) }"
    score = bmodel.Model(text, {"y": [0, 0.5, 25]}).kfold(draws=250, seed=1, cores=1)
    assert "y[3]" in score.warnings[0]
    assert "may be far too low" in score.warnings[0]


def test_effects_whose_prior_crowds_a_bound_are_integrated_out():
    shape = 0.002
    y = np.array([0, 50, 17])
    text = f"for (j in 1:3) {{ y[j] ~ dpois(rate[j])  rate[j] ~ dgamma({shape}, {shape}) }}"
    score = bmodel.Model(text, {"y": y}).kfold(draws=2500, seed=1, cores=1)
    assert_agrees(score, stats.nbinom.logpmf(y, shape, shape / (1 + shape)), 10_000, variation=2)
    text = f"for (j in 1:3) {{ y[j] ~ dbin(p[j], 50)  p[j] ~ dbeta({shape}, {shape}) }}"
    score = bmodel.Model(text, {"y": y}).kfold(draws=2500, seed=1, cores=1)
    assert_agrees(score, stats.betabinom.logpmf(y, 50, shape, shape), 10_000, variation=2)
