"""A run that should not be trusted says so, and why."""

import numpy as np
import pytest

import bmodel
from bmodel.cli.spelling import as_flag
from bmodel.grammar.errors import Remedy
from bmodel.runtime.diagnostics.findings import Finding, FindingCode
from support.grids import PLANS, fitted


def told(fit):
    return "\n".join(fit.warnings)


def test_each_interface_spells_the_remedies_of_a_finding():
    finding = Finding(FindingCode.STUCK, "x is stuck", (Remedy("inits"), Remedy("plan", "gibbs")))
    assert finding.render() == 'x is stuck. Try inits= or plan="gibbs"'
    assert finding.render(as_flag) == "x is stuck. Try --inits or --plan gibbs"
    assert Finding(FindingCode.STUCK, "x is stuck").render(as_flag) == "x is stuck"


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


@pytest.mark.parametrize("seed", range(1, 9))
def test_a_flat_mean_in_the_neck_of_a_funnel_is_not_called_improper(seed):
    text = """
        for (j in 1:12) { y[j] ~ dnorm(u[j], 1)  u[j] ~ dnorm(m, 1 / v) }
        m ~ dflat()  v ~ dgamma(0.01, 0.01)
    """
    fit = fitted(text, {"y": np.linspace(3.5, 6.5, 12)}, draws=500, seed=seed)
    assert "improper" not in told(fit)


def test_an_improper_prior_needs_data():
    with pytest.raises(bmodel.ModelError, match="improper"):
        fitted("a ~ dflat()  b ~ dnorm(a, 1)")


def test_a_prediction_outside_its_array_is_undefined():
    fit = fitted("k ~ dpois(1e9)  z <- m[k]", {"m": [1, 2]}, monitor="z")
    assert "z came out undefined" in told(fit)


def test_disagreement_on_what_is_not_monitored_is_a_warning():
    text = "x ~ dunif(-900, 900)  size <- abs(x)  y ~ dnorm(size, 1e3)"
    inits = [{"x": -500}, {"x": 500}]
    fit = fitted(text, {"y": 500}, inits=inits, monitor="size", plan="gibbs", warmup=0)
    assert fit.converged
    assert "disagree on x" in told(fit)


def test_explain_says_why_a_node_is_not_summed_out():
    text = "for (k in 1:3) { n[k] ~ dbin(0.5, 60) }  y ~ dnorm(n[1] * n[2] * n[3], 1.0E-8)"
    explained = fitted(text, {"y": 27_000}, draws=50).explain()
    assert "no summing out: one table would need 226,981 entries" in explained
