import warnings

import numpy as np
import pytest
from scipy import special, stats

import bmodel
from bmodel.api.assessment import criteria
from support import checked
from support.agreement import LIMIT
from support.checked import LATE, TIMES, X, Y, censored, grouped, normal

ROBUST = "model { for (i in 1:12) { y[i] ~ dt(mu, tau, 4) }  mu ~ dnorm(0, 1)  tau ~ dexp(1) }"
LEFT_OUT = np.array([checked.normal_predictive(np.delete(Y, k)).logpdf(Y[k]) for k in range(12)])


@pytest.fixture(scope="module")
def fit():
    return normal().sample(5000, seed=1)


def importance_errors(fit, y=Y):
    """Of each log mean of 1 / likelihood, and of their sum, for independent draws."""
    weights = 1 / stats.norm.pdf(y, fit["mu"].reshape(-1, 1))
    weights /= weights.mean(axis=0) * np.sqrt(len(weights))
    return weights.std(axis=0), weights.sum(axis=1).std()


def test_loo_and_waic_agree_with_arviz_on_the_same_draws():
    fit = bmodel.Model(ROBUST, {"y": Y}).sample(1000, seed=1)
    mu, tau = fit["mu"][..., None], fit["tau"][..., None]
    with warnings.catch_warnings(action="ignore"):
        import arviz

        theirs = arviz.from_dict(
            {name: fit[name] for name in fit.names},
            log_likelihood={"y": stats.t.logpdf(Y, 4, mu, tau**-0.5)},
        )
        loo, waic = arviz.loo(theirs, pointwise=True), arviz.waic(theirs, pointwise=True)
    own = fit.waic()
    assert own.pointwise == pytest.approx(waic.waic_i.values, abs=1e-10)
    assert (own.elpd, own.penalty) == pytest.approx((waic.elpd_waic, waic.p_waic))
    assert own.se == pytest.approx(np.sqrt(12) * waic.waic_i.values.std(ddof=1))
    own = fit.loo()  # ArviZ's versions round the length of the tail in different ways
    assert own.pointwise == pytest.approx(loo.loo_i.values, abs=2e-4)
    assert (own.elpd, own.penalty) == pytest.approx((loo.elpd_loo, loo.p_loo), abs=1e-3)
    assert own.pareto_k == pytest.approx(loo.pareto_k.values, abs=0.03)


def test_loo_agrees_with_exact_leave_one_out(fit):
    score, (errors, error) = fit.loo(), importance_errors(fit)
    assert np.all(np.abs(score.pointwise - LEFT_OUT) < LIMIT * errors)
    assert abs(score.elpd - LEFT_OUT.sum()) < LIMIT * error
    within_sample = checked.normal_predictive().logpdf(Y).sum()
    assert abs(within_sample - LEFT_OUT.sum()) > 4 * LIMIT * error
    assert score.names[:2] == ["y[1]", "y[2]"]
    assert not score.warnings


def test_among_many_observations_only_uneven_weights_are_smoothed(monkeypatch):
    y = np.append(np.random.default_rng(1).normal(size=299), 12)
    fit = normal(y).sample(500, seed=1)
    whole = fit.loo()
    monkeypatch.setattr(criteria, "MOST_SMOOTHED", 100)
    quick = fit.loo()
    assert np.isnan(quick.pareto_k).sum() > 280
    assert quick.pareto_k[-1] == whole.pareto_k[-1]
    assert np.all(np.abs(quick.pointwise - whole.pointwise) < importance_errors(fit, y)[0] / 2)


def test_folds_of_one_agree_with_exact_leave_one_out(fit):
    score = normal().kfold(12, draws=5000, seed=1)
    assert np.all(np.abs(score.pointwise - LEFT_OUT) < LIMIT * importance_errors(fit)[0])


def test_a_group_is_left_out_whole_and_its_effect_drawn_anew():
    score, groups = grouped().kfold(by="g", draws=10_000, seed=1), np.arange(12) % 3
    covariance = checked.grouped_covariance(groups, X)
    for group, found in enumerate(score.pointwise):
        rest = groups != group
        exact = stats.multivariate_normal.logpdf(Y, cov=covariance)
        exact -= stats.multivariate_normal.logpdf(Y[rest], cov=covariance[np.ix_(rest, rest)])
        assert abs(found - exact) < LIMIT * 3 / np.sqrt(40_000)  # the likelihood's cv is under 3
    assert len(score.pointwise) == 3


def test_dic_names_its_penalty(fit):
    mu = fit["mu"].ravel()
    deviance = -2 * stats.norm.logpdf(Y, mu[:, None]).sum(axis=1)
    penalties = {
        "pD": deviance.mean() + 2 * stats.norm.logpdf(Y, mu.mean()).sum(),
        "pV": deviance.var(ddof=1) / 2,
    }
    for name, penalty in penalties.items():
        row = fit.dic(name)["DIC"]
        assert (row[name], row["dic"]) == pytest.approx((penalty, deviance.mean() + penalty))


def test_an_outlier_gets_a_high_pareto_k():
    score = normal(np.array([0.1, -0.2, 0.3, 25.0])).sample(1000, seed=1).loo()
    assert score.pareto_k[3] > 0.7
    assert "unreliable for them: y[4]" in score.warnings[0]


def test_a_support_that_ends_at_a_parameter_gets_a_warning():
    text = "model { top ~ dpar(1, 0.5)  for (i in 1:4) { y[i] ~ dunif(0, top) } }"
    fit = bmodel.Model(text, {"y": [0.2, 0.4, 0.9, 3]}).sample(500, seed=1)
    assert all("ends at a parameter" in each.warnings[-1] for each in (fit.loo(), fit.waic()))


@pytest.mark.parametrize("style", checked.CENSORING)
def test_censored_values_count_by_their_probability(style):
    fit = censored(style).sample(500, seed=1)
    rate = fit["rate"][..., None]
    expected = np.where(LATE, -rate * checked.LIMIT, np.log(rate) - rate * TIMES)
    assert fit.log_likelihood()["t"] == pytest.approx(expected)
    penalty = expected.var(axis=(0, 1))
    waic = special.logsumexp(expected, axis=(0, 1), b=1 / 2000) - penalty
    assert fit.waic().pointwise == pytest.approx(waic)
    assert "3 censored values" in fit.loo().notes[0]


@pytest.mark.parametrize("style", checked.CENSORING)
def test_a_censored_value_can_be_held_out(style):
    exposure = np.where(LATE, checked.LIMIT, TIMES)
    shape, rate = 2 + (~LATE).sum() - ~LATE, 2 + exposure.sum() - exposure
    law = stats.lomax(shape, scale=rate)
    exact = np.where(LATE, law.logsf(exposure), law.logpdf(exposure))
    found = censored(style).kfold(10, draws=2500, seed=1).pointwise
    assert np.all(np.abs(found - exact) < LIMIT * 0.5 / np.sqrt(10_000))  # each cv is under 0.5


def test_a_mixtures_labels_are_summed_out():
    text = """model {
        for (i in 1:12) { z[i] ~ dbern(p)  y[i] ~ dnorm(m * z[i], 2) }
        p ~ dbeta(2, 2)  m ~ dnorm(2, 1)
    }"""
    fit = bmodel.Model(text, {"y": Y}).sample(200, seed=1, plan="gibbs")
    p, m, sd = fit["p"][..., None], fit["m"][..., None], 0.5**0.5
    expected = np.log(p * stats.norm.pdf(Y, m, sd) + (1 - p) * stats.norm.pdf(Y, 0, sd))
    assert fit.log_likelihood()["y"] == pytest.approx(expected)
    assert "Summed out: z" in fit.waic().notes[0]


def test_a_vector_with_a_gap_counts_by_its_margin():
    text = """model {
        for (i in 1:2) { y[i, 1:3] ~ dmnorm(rep(m, 3), inverse(S)) }
        m ~ dnorm(0, 1)
    }"""
    S = np.array([[2, 0.5, 0.3], [0.5, 1, -0.2], [0.3, -0.2, 1.5]])
    fit = bmodel.Model(text, {"y": [[1, 2, 0], [0.5, None, -1]], "S": S}).sample(50, seed=1)
    m, found = fit["m"][..., None], fit.log_likelihood()["y"]
    whole = stats.multivariate_normal(cov=S).logpdf([1, 2, 0] - m)
    part = stats.multivariate_normal(cov=S[::2, ::2]).logpdf([0.5, -1] - m)
    assert found[..., 0] == pytest.approx(np.stack([whole, part], axis=-1))


def test_the_comparison_puts_the_better_model_first(fit):
    rigid = normal(prior=400).sample(500, seed=1)
    table = bmodel.compare({"rigid": rigid, "free": fit})
    gaps = rigid.loo().pointwise - fit.loo().pointwise
    assert list(table) == ["free", "rigid"]
    assert table["rigid"]["difference"] == pytest.approx(gaps.sum())
    assert table["rigid"]["se_difference"] == pytest.approx(np.sqrt(12) * gaps.std(ddof=1))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: bmodel.compare([normal(), normal(Y + 1)]), r"y\[1\] = 0.3, and the other"),
        (lambda: bmodel.compare([normal(), normal(Y[1:])]), "12 of y, and the other 11"),
        (lambda: bmodel.compare([normal()], "aic"), "aic is not a criterion"),
        (lambda: bmodel.compare(normal()), "models or fits"),
        (lambda: bmodel.compare("a.bug"), "models or fits"),
        (lambda: bmodel.compare([normal()], draw=5), "Did you mean draws"),
        (lambda: normal().sample(5, seed=1).loo(), "at least 100 draws"),
        (lambda: normal().kfold(executor=2), "executor must be"),
        (lambda: normal().kfold(observed=2), "2 is not an observed variable"),
        (lambda: normal().kfold(1), "folds must be"),
        (lambda: normal().kfold(by="N"), "a group for each row of y"),
        (lambda: normal().kfold(observed="mu"), "mu is not an observed variable"),
    ],
)
def test_mistakes(call, message):
    with pytest.raises(bmodel.ModelError, match=message):
        call()


def test_groups_that_are_left_out_whole_are_named_by_their_labels():
    text = "for (i in 1:5) { y[i] ~ dnorm(mu, 1) }  mu ~ dnorm(0, 1)"
    data = {"y": [9, 0.1, 9, -0.1, 1], "farm": ["yew", "elm", "yew", "elm", "oak"]}
    score = bmodel.Model(text, data).sample(500, seed=1).waic(by="farm")
    frame = score.to_dataframe(pointwise=True)
    assert sorted(frame.index) == ["farm elm", "farm oak", "farm yew"]
    assert frame.sort_values("elpd")["farm"].tolist() == ["yew", "elm", "oak"]
    assert "for farm yew" in score.warnings[0]
