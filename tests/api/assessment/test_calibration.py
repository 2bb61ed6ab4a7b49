import numpy as np
import pytest

import bmodel
from bmodel.api.assessment import calibration
from bmodel.api.inference.refits import refit
from bmodel.dsl.predictive.pointwise import likelihood_of
from bmodel.runtime.assessment.ranks import DRAWS, uniformity_p_values
from support import checked
from support.agreement import LIMIT
from support.checked import Y, normal

ROBUST = "model { for (i in 1:12) { y[i] ~ dt(mu, tau, 4) }  mu ~ dnorm(0, 1)  tau ~ dgamma(3, 3) }"
# Its draws have the mean 1 / rate. With a slip, its density has another.
WAITING = """distribution x ~ dwait(rate) {
    lower <- 0
    logdensity <- log(SLIP * rate) - SLIP * rate * x
    draw <- random.gamma(1, rate)
}
model { r ~ dgamma(3, 3)  for (i in 1:8) { y[i] ~ dwait(r) } }"""


def test_exact_draws_pass_with_the_right_coverage_and_error():
    result, count = normal().calibrate(100, seed=1, draws=200), 100
    row, variance = result["mu"], checked.normal_posterior().var()
    assert result.passed
    for level, share in (("cover50", 0.5), ("cover90", 0.9)):
        assert abs(row[level] - share) < LIMIT * np.sqrt(share * (1 - share) / count)
    assert abs(row["bias"]) < LIMIT * row["bias_se"]
    assert abs(row["mse"] / variance - 1) < LIMIT * np.sqrt(2 / count)


@pytest.mark.parametrize(
    "build", [lambda: bmodel.Model(ROBUST, {"y": Y}), lambda: checked.censored("dinterval")]
)
def test_markov_chains_pass(build):
    result = build().calibrate(40, seed=1, plan="gibbs")
    assert result.passed
    assert not result.warnings


@pytest.mark.parametrize(("slip", "passes"), [("1", True), ("1.5", False)])
def test_a_slip_in_a_density_is_caught(slip, passes):
    model = bmodel.Model(WAITING.replace("SLIP", slip), {"y": np.ones(8)})
    result = model.calibrate(50, seed=1, draws=100)
    assert result.passed == passes
    assert ("r: not uniform" in [a.get_title() for a in result.plot().figure.axes]) != passes


def test_a_sampler_that_ignores_the_data_is_caught_by_the_log_likelihood(monkeypatch):
    def deaf(model, *rest):
        without = likelihood_of(model.bound).without(np.arange(12))
        return refit(model.with_bound(without), *rest)

    monkeypatch.setattr(calibration, "refit", deaf)
    assert normal().calibrate(30, seed=1, draws=100).failing == ["log likelihood"]


def test_given_values_show_the_bias_of_shrinkage():
    result = normal(prior=12).calibrate(20, given={"mu": 3}, seed=1, draws=100)
    row = result["mu"]
    assert abs(row["bias"] + 1.5) < LIMIT * row["bias_se"] < 0.3
    assert "p_uniform" not in row


def test_the_test_of_ranks_keeps_its_false_alarm_rate():
    tails = uniformity_p_values(np.random.default_rng(1).integers(DRAWS + 1, size=(100, 4000)))
    assert abs((tails < 0.05).mean() - 0.05) < LIMIT * np.sqrt(0.05 * 0.95 / 4000)


def test_a_prior_too_vague_for_any_data_set_is_blamed():
    model = bmodel.Model("model { m ~ dunif(800, 900)  y ~ dpois(exp(m)) }", {"y": 1})
    with pytest.warns(bmodel.SamplingNotice), pytest.raises(bmodel.ModelError, match="very vague"):
        model.calibrate(2, seed=1)


def test_mistakes():
    with pytest.raises(bmodel.ModelError, match="replicates must be"):
        normal().calibrate(1)
    with pytest.raises(bmodel.ModelError, match="at least 99 draws"):
        normal().calibrate(2, draws=10)
