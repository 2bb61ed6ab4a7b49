"""Below a cut, the draws follow their conditional given each draw above it."""

import numpy as np
import pytest
from scipy.stats import norm

import bmodel
from bmodel.runtime.mcmc.adaptation import cut_sweeps as settling
from support.agreement import assert_follows
from support.grids import PLANS, fitted

ABOVE = "bias ~ dnorm(0, 1)  pilot ~ dnorm(bias, 3)  "  # so its variance is 1/4, given pilot = 0
YEAR = np.arange(1990.0, 2002)
TREND = ABOVE + (
    "for (i in 1:12) { y[i] ~ dnorm(a + b * year[i] + cut(bias) * (year[i] - 1995), 1) }"
    "a ~ %s  b ~ dflat()"
)
EFFECTS = ABOVE + (
    "m ~ dflat()  for (i in 1:25) { e[i] ~ dnorm(0, 1)  y[i] ~ dnorm(m + e[i] + cut(bias), %d) }"
)
DATA = {"pilot": 0, "year": YEAR, "y": 0.3 * (YEAR - 1995)}
SLOPE = norm(0.3, np.sqrt(1 / 4 + 1 / (12 * YEAR.var())))


@pytest.mark.parametrize("plan", PLANS)
@pytest.mark.parametrize("prior", ["dflat()", "dlogis(0, 1.0E-6)"])
def test_correlated_coefficients_keep_the_uncertainty_from_above(plan, prior):
    fit = fitted(TREND % prior, DATA, plan=plan, draws=1500)
    assert_follows(fit["b"], SLOPE)


def test_many_correlated_effects_get_the_sweeps_that_they_need():
    relations = EFFECTS % 60
    fit = fitted(relations, {"pilot": 0, "y": np.zeros(25)}, plan="gibbs", draws=1500, monitor="m")
    assert_follows(fit["m"], norm(0, np.sqrt(1 / 4 + (1 + 1 / 60) / 25)))
    assert "Sweeps below the cut" in fit.explain()


def test_each_element_of_a_plate_may_lie_below_the_last():
    relations = (
        "x[1] ~ dnorm(0, 1)  for (t in 2:4) { x[t] ~ dnorm(2 * cut(x[t - 1]), 1) }"
        "for (t in 1:4) { y[t] ~ dnorm(x[t], 1) }"
    )
    fit = fitted(relations, {"y": np.zeros(4)})
    for t in (1, 4):  # x[t] is x[t - 1] plus noise of variance 1/2
        assert_follows(fit[f"x[{t}]"], norm(0, np.sqrt(t / 2)))


def test_nodes_that_cannot_settle_are_not_converged(monkeypatch):
    monkeypatch.setattr(settling, "MOST_WORK", 0)
    relations = EFFECTS % 900
    fit = fitted(relations, {"pilot": 0, "y": np.zeros(25)}, plan="gibbs", monitor="bias")
    assert not fit.converged
    assert any("may not settle" in warning for warning in fit.warnings)


def test_trajectories_cannot_be_pinned_below_a_cut():
    with pytest.raises(bmodel.ModelError, match="below a cut"):
        fitted(TREND % "dflat()", DATA, samplers={"b": "hmc"})
