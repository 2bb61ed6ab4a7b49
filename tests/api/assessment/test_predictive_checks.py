import numpy as np
import pytest
from scipy import stats

import bmodel
from support import checked
from support.agreement import LIMIT, assert_follows, assert_mean
from support.checked import LABELS, LATE, TIMES, X, Y, censored, grouped, normal


@pytest.fixture(scope="module")
def fit():
    return grouped().sample(2000, seed=1)


def assert_tail(row, expected):
    assert abs(row["p_above"] - expected) < LIMIT * row["mcse"] < 0.05


def test_a_posterior_tail_probability():
    check, law = normal().sample(2000, seed=1).predictive_check("y[5]"), checked.normal_predictive()
    assert check["y[5]"]["observed"] == pytest.approx(Y[4])
    assert_tail(check["y[5]"], law.sf(Y[4]))


def test_a_statistic_may_use_the_parameters():
    fit, text = normal().sample(2000, seed=1), "sum((y - mu)^2)"
    check, realised = fit.predictive_check(text), ((Y - fit["mu"][..., None]) ** 2).sum(axis=-1)
    assert check.observed[text] == pytest.approx(realised)
    assert_follows(check.replicated[text], stats.chi2(12))
    assert_tail(check[text], stats.chi2.sf(realised, 12).mean())


def test_a_prior_check_has_the_usual_statistics():
    check = normal().prior_check(seed=1)
    assert [row["observed"] for row in check.values()] == pytest.approx(
        [Y.mean(), Y.std(ddof=1), Y.min(), Y.max()]
    )
    assert_tail(check["mean(y)"], stats.norm.sf(Y.mean(), 0, np.sqrt(4 + 1 / 12)))
    assert_tail(check["sd(y)"], stats.chi2.sf(11 * Y.var(ddof=1), 11))


@pytest.mark.parametrize("style", checked.CENSORING)
def test_a_prior_check_does_not_drop_the_censored_values(style):
    check = censored(style).prior_check(given={"rate": 2}, seed=1)
    assert_mean(check.observed["mean(t)"], np.where(LATE, checked.LIMIT + 0.5, TIMES).mean())
    assert_follows(check.replicated["mean(t)"], stats.gamma(10, scale=1 / 20))


def test_the_two_sides_do_not_share_a_missing_value():
    check = normal(np.array([np.nan, 1])).prior_check("y[1]", given={"mu": 0}, seed=1)
    assert_tail(check["y[1]"], 0.5)


def test_fresh_effects_are_drawn_anew(fit):
    check = fit.predictive_check("y[1] - mu - b * (x[1] - mean(x))", fresh="a")
    (replicated,) = check.replicated.values()
    assert_follows(replicated, stats.norm(0, np.sqrt(1.25)))


def test_a_series_is_replicated_from_its_own_past():
    text = "model { for (i in 2:12) { y[i] ~ dnorm(y[i - 1], tau) }  tau ~ dgamma(2, 2) }"
    fit = bmodel.Model(text, {"y": Y}).sample(1000, seed=1)
    last = fit.replicates()["y"][..., -1]
    assert_follows((last - Y[0]) * np.sqrt(fit["tau"]), stats.norm(0, np.sqrt(11)))


def test_predictions_for_an_old_group_and_a_new_one(fit):
    """The covariate keeps the centre that it was fitted with, and the answers given are unused."""
    draws = fit.predict({"x": [9, 2], "g": [LABELS[1], "new"], "y": [100, 100]})
    covariance = checked.grouped_covariance([*np.arange(12) % 3, 1, 3], np.append(X, [9, 2]))
    weights = np.linalg.solve(covariance[:12, :12], covariance[:12, 12:]).T
    variances = np.diag(covariance[12:, 12:] - weights @ covariance[:12, 12:])
    assert draws.names == ["y[13]", "y[14]"]
    for found, mean, variance in zip(draws["y"].T, weights @ Y, variances, strict=True):
        assert_follows(found[None], stats.norm(mean, np.sqrt(variance)))
    assert "a[new]" in repr(fit.predict({"x": 1, "g": ["new"]}, "a"))


def test_a_larger_size_is_a_prediction():
    draws = normal().sample(1000, seed=1).predict({"N": 14})
    assert_follows(draws["y[14]"][None], checked.normal_predictive())


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda fit: fit.predictive_check("mu"), "mu does not depend on y"),
        (lambda fit: fit.predictive_check("max(yy)"), "no variable yy"),
        (lambda fit: fit.predictive_check(fresh="x"), "x is not an unknown"),
        (lambda fit: fit.predict({"x": [1]}), "g has only 12 elements"),
        (lambda fit: fit.predict({"w": [1]}), "no variable w"),
        (lambda fit: fit.predict({"b": 2}), "change the model"),
        (lambda fit: fit.predict({"N": 12}), "nothing new"),
    ],
)
def test_mistakes(fit, call, message):
    with pytest.raises(bmodel.ModelError, match=message):
        call(fit)


def test_small_differences_far_from_zero_are_no_ties():
    text = "m ~ dnorm(1.7e9, sd = 0.01)  for (i in 1:4) { y[i] ~ dnorm(m, sd = 0.01) }"
    model = bmodel.Model(text, {"y": 1.7e9 + np.array([0.02, 0, 0.01, 0.01])})
    row = model.prior_check("mean(y)", seed=1)["mean(y)"]
    above = stats.norm.sf(1 / np.sqrt(1.25))
    assert (row["p_above"], row["p_below"]) == pytest.approx(
        (above, 1 - above), abs=4 * row["mcse"]
    )
