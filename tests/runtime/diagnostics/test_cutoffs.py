"""Mass that an invalid parameter or a stray index cuts off is never lost in silence."""

import numpy as np
import pytest

import bmodel
from support.agreement import assert_mean
from support.grids import PLANS, fitted

LEVELS = {"m": [1, 2, 3], "y": 2}


def refusal(relations, data, **options):
    with pytest.raises(bmodel.ModelError) as caught:
        fitted(relations, data, draws=300, **options)
    return caught.value


@pytest.mark.parametrize("plan", PLANS)
@pytest.mark.parametrize(
    "relations",
    [
        "k ~ dnegbin(0.4, 1) \n y ~ dnorm(m[k + 1], 1)",
        "k ~ dbin(0.7, 3) \n y ~ dnorm(m[k], 1)",
        "u ~ dunif(1, 8) \n y ~ dnorm(m[trunc(u)], 400)",
        "k ~ dnegbin(0.4, 1)  c[1] <- 1 \n c[2] <- m[k + 1] \n y ~ dnorm(c[1] * c[2], 1)",
        "k ~ dpois(2) \n y ~ dnorm(m[k + 1] > 1, 1)",
    ],
    ids=["computed", "zero", "far from the posterior", "through a node", "in a comparison"],
)
def test_an_index_that_can_leave_its_array_is_an_error(plan, relations):
    error = refusal(relations, LEVELS, plan=plan)
    assert "from 1 to 3" in error.message
    assert error.line == 2
    assert "T(,)" in error.hint


def test_one_stray_label_among_many_is_found():
    relations = "for (i in 1:150) { z[i] ~ dcat(p[i, ])  y[i] ~ dnorm(m[z[i]], 1) }"
    p = np.tile([0.5, 0.5, 0], (150, 1))
    p[77] = 1 / 3
    assert "outside its array" in refusal(relations, {"p": p, "m": [0, 1], "y": p[:, 0]}).message


@pytest.mark.parametrize(
    "relations",
    [
        "k ~ dpois(2)  y ~ dnorm(ifelse(k < 3, m[k + 1], 0), 1)",
        "k ~ dpois(2) T(1, 3)  y ~ dnorm(m[k], 1)",
        "k ~ dpois(0.001)  y ~ dnorm(m[k + 1], 1)",
        "k ~ dcat(c(1, 2, 1, 0))  y ~ dnorm(m[k], 1)",
        "j ~ dcat(c(1, 1, 1))  k ~ dbin(0.5, 3 - j)  y ~ dnorm(m[j + k], 1)",
    ],
    ids=["guarded", "truncated", "negligible", "no probability", "confined together"],
)
def test_an_index_with_no_mass_outside_is_accepted(relations):
    assert not fitted(relations, LEVELS, draws=None).warnings


@pytest.mark.parametrize("plan", PLANS)
@pytest.mark.parametrize(
    ("relations", "data", "small", "cure"),
    [
        ("t ~ dnorm(0, 1) \n d ~ dpois({} - logdensity.norm(2, t, 100))", {"d": 0}, 1.2, "Add"),
        ("t ~ dnorm(0, 1) \n d ~ dbern(dnorm(2, t, 100) / {})", {"d": 1}, 3, "Divide"),
        (
            "t ~ dcat(c(1, 1, 0.0001)) \n d ~ dpois({} - gain[t])",
            {"d": 0, "gain": [-1, 1, 12]},
            2,
            "Add",
        ),
    ],
    ids=["zeros", "ones", "a rare state"],
)
def test_a_constant_that_binds_is_an_error(plan, relations, data, small, cure):
    error = refusal(relations.format(small), data, plan=plan)
    assert "too small" in error.message
    assert error.line == 2
    assert error.hint.startswith(cure)
    assert not fitted(relations.format(13), data, plan=plan).warnings


@pytest.mark.parametrize("ask", [bmodel.Model.exact, lambda model: model.query("E(k)")])
@pytest.mark.parametrize(
    ("text", "data", "cause"),
    [
        ("k ~ dbin(0.7, 3)  y ~ dnorm(m[k], 1)", LEVELS, "outside its array"),
        ("k ~ dbern(0.5)  d ~ dpois(2 - g[k + 1])", {"d": 0, "g": [0, 5]}, "too small"),
    ],
)
def test_an_exact_answer_is_refused_too(ask, text, data, cause):
    with pytest.raises(bmodel.ModelError, match=cause):
        ask(bmodel.Model(text, data))


@pytest.mark.parametrize("prediction", ["high <- m[k] > 1", "new ~ dnorm(m[k], 1)"])
def test_a_prediction_that_leaves_its_array_is_named(prediction):
    fit = fitted(f"k ~ dpois(2) \n {prediction}", {"m": [1, 2, 3]}, monitor="k", draws=None)
    (warning,) = fit.warnings
    assert warning.startswith("line 2: a random index can fall outside")


def test_a_guarded_prediction_is_not():
    relations = "k ~ dpois(2)  level <- ifelse(k < 3, m[k + 1], 0)"
    assert not fitted(relations, {"m": [1, 2, 3]}, draws=None).warnings


@pytest.mark.parametrize("prior", ["dnorm(1, 0.5)", "dpois(2)"])
def test_another_invalid_parameter_has_density_zero_and_a_warning(prior):
    fit = fitted(f"t ~ {prior}  y ~ dnorm(0, t - 1)", {"y": 2}, monitor="t")
    assert fit["t"].min() > 1
    (warning,) = (each for each in fit.warnings if "cut off" in each)
    assert "dnorm needs its tau to be positive" in warning
    assert "trick" not in warning


def test_a_shape_that_rounding_cuts_off_is_not_converged():
    fit = fitted("u ~ dunif(9, 60)  w ~ dgamma(exp(u), exp(u))", {"w": 1}, monitor="u")
    assert not fit.converged
    assert any("nears 1e+11" in warning for warning in fit.warnings)


def test_a_shape_is_judged_in_the_coordinates_that_its_chain_was_tuned_to():
    """Under the prior exp(u) would be huge, but the data hold u near 1."""
    relations = """spread ~ dunif(20, 30)
        for (j in 1:4) {
            u[j] ~ dnorm(0, 1 / spread^2)
            for (i in 1:30) { w[i, j] ~ dgamma(exp(u[j]), 1) }
        }"""
    data = {"w": np.random.default_rng(1).gamma(3, size=(30, 4))}
    fit = fitted(relations, data, draws=1000, samplers={"spread": "hmc", "u": "hmc"})
    assert not any("nears 1e+11" in warning for warning in fit.warnings)


def test_the_choices_of_dpick_are_not_confined():
    fit = fitted("m ~ dnorm(0, 1)  u ~ dpick(0.5, 0, m)  y ~ dnorm(u, 1)", {"y": 0}, monitor="m")
    assert_mean(fit["m"] < 0, 0.5)
