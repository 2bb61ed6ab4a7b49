"""A run that should not be trusted says so, and why."""

import pytest

import bmodel
from support.grids import PLANS, fitted


def told(fit):
    return "\n".join(fit.warnings)


@pytest.mark.parametrize("plan", PLANS)
@pytest.mark.parametrize(
    ("text", "data"),
    [
        ("a ~ dflat()  y ~ dbern(ilogit(a))", {"y": 1}),
        ("a ~ dflat()  b ~ dflat()  y ~ dnorm(a + b, 1)", {"y": 1}),
        (
            "for (k in 1:3) { b[k] ~ dflat() }  t ~ dexp(1) "
            "for (i in 1:5) { y[i] ~ dnorm(b[1] * x[i] + b[2] * (0.7 - x[i]) + b[3], t) }",
            {"y": [1, 2, 4, 3, 7], "x": [0.1, 0.7, 1.3, 2.9, 3.1]},
        ),
        (
            "for (k in 1:3) { b[k] ~ dflat() } "
            "for (i in 1:5) { y[i] ~ dnorm(b[1] * x[i] + b[2] * (0.9 - x[i]) + b[3], 3) }",
            {"y": [1, 2, 4, 3, 7], "x": [0.1, 0.7, 1.3, 2.9, 3.3]},
        ),
        ("a ~ dhalfflat()  y ~ dnorm(0, 1 / a)", {"y": 1}),
    ],
)
def test_an_improper_posterior_is_never_converged(plan, text, data):
    try:
        fit = fitted(text, data, plan=plan, chains=4, warmup=300)
    except bmodel.ModelError as error:
        reason = str(error)
    else:
        assert not fit.converged
        reason = told(fit)
    assert "improper" in reason


def test_an_improper_prior_needs_data():
    with pytest.raises(bmodel.ModelError, match="improper"):
        fitted("a ~ dflat()  b ~ dnorm(a, 1)")


@pytest.mark.parametrize("plan", PLANS)
@pytest.mark.parametrize(
    ("relations", "data"),
    [
        ("zero ~ dpois({} - logdensity.norm(2, m, 100) - 1000)", {"zero": 0}),
        ("one ~ dbern(dnorm(2, m, 100) / ({} - 998))", {"one": 1}),
    ],
)
def test_a_constant_that_is_too_small(plan, relations, data):
    small, large = (
        fitted("m ~ dnorm(0, 1)  " + relations.format(constant), data, plan=plan)
        for constant in (1000.5, 1100)
    )
    assert "larger constant" in told(small)
    assert not large.warnings


@pytest.mark.parametrize("plan", PLANS)
def test_a_random_index_that_leaves_its_array(plan):
    text = "k ~ dpois(3)  y ~ dnorm(m[k], 1)  s ~ dlogis(k, 1)  w ~ dlogis(s, 1)"
    fit = fitted(text, {"m": [1, 2, 3], "y": 2, "w": 1}, plan=plan, monitor="k")
    assert set(fit["k"].ravel()) == {1, 2, 3}
    assert "outside its array" in told(fit)


def test_a_prediction_outside_its_array_is_undefined():
    fit = fitted("k ~ dpois(1e9)  z <- m[k]", {"m": [1, 2]}, monitor="z")
    assert "z came out undefined" in told(fit)


def test_disagreement_on_what_is_not_monitored_is_a_warning():
    text = "x ~ dunif(-900, 900)  size <- abs(x)  y ~ dnorm(size, 1e3)"
    fit = fitted(text, {"y": 500}, inits=[{"x": -500}, {"x": 500}], monitor="size", plan="gibbs")
    assert fit.converged
    assert "disagree on x" in told(fit)
