"""Priors such as dbeta(0, 0), which serve only where the posterior is proper."""

import pytest

import bmodel

SAMPLE = "m ~ dnorm(0, 0)  for (i in 1:6) { y[i] ~ dnorm(m, var = p) }"
Y = [1, 2, 3, 5, 7, 6]  # its sum of squares about the mean is 28
EFFECTS = "for (j in 1:6) { b[j] ~ dnorm(0, p)  y[j] ~ dpois(50 * exp(b[j])) }"


@pytest.mark.parametrize(
    ("text", "y", "mean"),
    [
        ("p ~ dbeta(0, 0)  y ~ dbin(p, 10)", 3, 0.3),
        ("p ~ dgamma(0, 0)  y ~ dpois(2 * p)", 3, 1.5),
        (f"p ~ dinvchisq(0, 0)  {SAMPLE}", Y, 28 / 3),
    ],
)
def test_a_proper_posterior_is_the_limit_of_the_conjugate_one(text, y, mean):
    model = bmodel.Model(text, {"y": y})
    assert model.query("E(p)").value == pytest.approx(mean)
    assert model.sample(seed=1).converged


@pytest.mark.parametrize(
    ("text", "y"),
    [
        ("p ~ dbeta(0, 0)  y ~ dbin(p, 10)", 10),
        ("p ~ dgamma(0, 0)  y ~ dpois(p + 1)", 30),
        (f"p ~ dgamma(0, 0)  {EFFECTS}", [10, 200, 3, 50, 17, 4]),
    ],
)
def test_an_improper_posterior_never_converges(text, y):
    with pytest.warns(bmodel.ConvergenceWarning, match="the data do not hold p"):
        assert not bmodel.Model(text, {"y": y}).sample(seed=1).converged


@pytest.mark.parametrize("text", ["p ~ dgamma(a, 1)", "p ~ dnorm(0, a)", "a ~ dnorm(0, 0)"])
def test_a_zero_from_the_data_or_in_a_likelihood_is_a_mistake(text):
    with pytest.raises(bmodel.ModelError, match="to be positive"):
        bmodel.Model(text, {"a": 0})
