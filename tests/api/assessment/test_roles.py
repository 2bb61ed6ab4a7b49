"""What is replicated and scored follows from the model's structure."""

import numpy as np
import pytest
from scipy import stats

import bmodel

NAN = np.nan
X = np.array([NAN, -1.2, 0.4, 2.0, -0.3, 1.1])
Y = np.array([1.0, -2.3, 0.9, 4.1, -0.5, 2.1])
OUTCOME = "y[i] ~ dnorm(b * x[i], 25)"
COVARIATES = {
    "a fixed law": (f"{OUTCOME}  x[i] ~ dnorm(0, 1)", {}),
    "a fitted law": (f"{OUTCOME}  x[i] ~ dnorm(m, 1)", {}),
    "a regression": (f"{OUTCOME}  x[i] ~ dnorm(m * i, 1)", {}),
    "a latent step": ("y[i] ~ dnorm(u[i], 25)  u[i] ~ dnorm(b * x[i], 9)  x[i] ~ dnorm(m, 1)", {}),
    "binary": (f"{OUTCOME}  x[i] ~ dbern(ilogit(m))", {"x": [NAN, 0, 1, 1, 0, 1]}),
    "censored": (
        f"{OUTCOME}  x[i] ~ dnorm(m, 1)  seen[i] ~ dinterval(x[i], -1.5)",
        {"seen": [0, 1, 1, 1, 1, 1]},
    ),
}
JOINT_OUTCOMES = {
    "no gap": (f"{OUTCOME}  x[i] ~ dnorm(m, 1)", {"x": np.nan_to_num(X)}),
    "a model of the gaps": ("x[i] ~ dnorm(m, 1)  y[i] ~ dbern(phi(x[i]))", {"y": 1 * np.isnan(X)}),
    "known states": (
        "x[i] ~ dbern(phi(m))  y[i] ~ dbin(x[i] * phi(b), 3)",
        {"x": [NAN, 1, 1, NAN, 1, 1], "y": [0, 2, 1, 0, 3, 1]},
    ),
    "only a size": ("x[i] ~ dnorm(m, 1)  y[i] ~ dnorm(b / length(x), 1)", {}),
}


def model(relations, data):
    text = f"for (i in 1:6) {{ {relations} }}  b ~ dnorm(0, 0.25)  m ~ dnorm(0, 1)"
    return bmodel.Model(text, {"x": X, "y": Y} | data)


def fit_of(case):
    return model(*case).sample(50, seed=1, cores=1, plan="gibbs")


@pytest.mark.parametrize("name", COVARIATES)
def test_a_covariate_with_gaps_is_neither_scored_nor_replicated(name):
    fit = fit_of(COVARIATES[name])
    assert list(fit.log_likelihood()) == list(fit.replicates()) == ["y"]
    assert sorted(fit.log_likelihood(["x", "y"])) == ["x", "y"]
    fake = fit.model.fake_data(seed=1)[0]
    assert np.array_equal(fake["x"], fit.model.data.variables["x"].values, equal_nan=True)


@pytest.mark.parametrize("name", JOINT_OUTCOMES)
def test_other_variables_with_children_are_outcomes(name):
    assert sorted(fit_of(JOINT_OUTCOMES[name]).log_likelihood()) == ["x", "y"]


@pytest.mark.parametrize("mean", ["0", "m"])
def test_the_marginal_likelihood_is_conditional_on_a_covariate_with_gaps(mean):
    seen = X[1:]
    gap = stats.norm(seen.sum() / 6, np.sqrt(7 / 6)) if mean == "m" else stats.norm()
    covariance = np.eye(6) / 25 + 4  # of y - x, with b as the intercept
    covariance[0, 0] += gap.var()
    truth = stats.multivariate_normal.logpdf(Y, [gap.mean(), *seen], covariance)
    found = model(f"y[i] ~ dnorm(b + x[i], 25)  x[i] ~ dnorm({mean}, 1)", {}).marginal_likelihood()
    assert found.value == pytest.approx(truth)


def test_a_count_on_a_tie_rounds_to_the_even_side_only():
    text = "m ~ dgamma(30, 2)  for (i in 1:3) { k[i] ~ dpois(m)  r[i] ~ dround(k[i], -1) }"
    fit = bmodel.Model(text, {"r": [0, 10, 20]}).sample(20, seed=1, cores=1)
    below = stats.poisson.cdf([-1, 5, 14, 25], fit["m"][..., None])
    assert np.exp(fit.log_likelihood()["r"]) == pytest.approx(np.diff(below))


def test_the_deviance_counts_censored_data_but_not_a_priors_bounds():
    text = """model { for (i in 1:2) { t[i] ~ dexp(rate) I(limit[i], ) }
        rate ~ dgamma(2, scale) I(1, )  scale ~ dexp(1) }"""
    bounded = bmodel.Model(text, {"t": [0.5, NAN], "limit": [0, 2]}, dialect="openbugs")
    fit = bounded.sample(20, seed=1, cores=1, monitor=["rate", "deviance"])
    assert fit["deviance"] == pytest.approx(-2 * (np.log(fit["rate"]) - 2.5 * fit["rate"]))


def test_the_folds_do_not_depend_on_names():
    def score(first, second):
        text = f"""m ~ dnorm(0, 1)
            for (i in 1:3) {{ {first}[i] ~ dnorm(m, 1)  {second}[i] ~ dnorm(m, 4) }}"""
        two = bmodel.Model(text, {first: Y[:3], second: Y[3:]})
        return two.kfold(2, draws=100, seed=1, cores=1).elpd

    assert score("a", "z") == pytest.approx(score("z", "a"))
