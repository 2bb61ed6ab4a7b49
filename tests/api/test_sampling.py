import numpy as np
import pytest
from scipy.stats import norm

import bmodel
from support.agreement import distance

TEXT = """model {
    mu ~ dnorm(0, 0.01)  sigma ~ dunif(0, 5)
    for (j in 1:J) {
        b[j] ~ dnorm(mu, pow(sigma, -2))
        z[j] ~ dbern(0.8)
        y[j] ~ dpois(z[j] * exp(b[j]))
        again[j] ~ dpois(exp(b[j]))
    }
    ratio <- mu / sigma
}"""
DATA = {"J": 8, "y": [3, 0, 7, 12, None, 0, 5, 9]}


@pytest.fixture(scope="module")
def model():
    return bmodel.Model(TEXT, DATA)


@pytest.mark.parametrize("plan", ["auto", "gibbs"])
def test_a_seed_fixes_the_draws_whatever_the_cores(model, plan):
    one, three, other = (
        model.sample(seed=seed, cores=cores, plan=plan, ess=200, monitor=["b", "again"]).array()
        for seed, cores in ((5, 1), (5, 3), (6, 1))
    )
    assert np.array_equal(one, three)
    assert not np.array_equal(one[:, :50], other[:, :50])
    assert not np.array_equal(one[0], one[1])


def test_monitors_do_not_change_the_draws(model):
    few, many = (model.sample(100, seed=1, monitor=m) for m in ("mu", ["mu", "z", "again"]))
    assert np.array_equal(few["mu"], many["mu"])


def test_extending_gives_the_draws_of_a_longer_run(model):
    names = ["b", "z", "again"]
    short, long = (model.sample(n, seed=1, monitor=names) for n in (70, 200))
    assert np.array_equal(short.extend(130).array(), long.array())


def test_thinning_keeps_every_nth_sweep(model):
    options = {"seed": 1, "monitor": "mu", "warmup": 150}  # too short for a choice among plans
    every, third = (model.sample(60 // n, thin=n, **options) for n in (1, 3))
    assert np.array_equal(every["mu"][:, 2::3], third["mu"])


def test_a_default_run_meets_its_targets(model):
    fit = model.sample(seed=2, ess=1500)
    assert fit.converged
    assert fit.chains == 4
    summary = fit.summary()
    # A constant has no diagnostics, and every other quantity must have them.
    varying = [name for name in summary if np.ptp(fit[name]) > 0]
    assert {"mu", "sigma", "ratio", "b[1]", "z[2]"} <= set(varying)
    for name in varying:
        assert summary[name]["rhat"] <= 1.01, name
        assert summary[name]["ess_bulk"] >= 1500, name
        assert summary[name]["ess_tail"] >= 1500, name


def test_a_run_that_gives_up_warns(model):
    model.sample(1, plan="gibbs")  # compiles
    with pytest.warns(bmodel.ConvergenceWarning, match="has not converged"):
        assert not model.sample(seed=1, ess=10**6, max_time=3, warmup=50, plan="gibbs").converged


def test_names_and_shapes(model):
    fit = model.sample(5, chains=2, seed=1, monitor=["b[2:3]", "y", "ratio"])
    assert fit.names == ["b[2]", "b[3]", *(f"y[{j}]" for j in range(1, 9)), "ratio"]
    assert fit["b"].shape == (2, 5, 8)
    assert np.isnan(fit["b"][..., 0]).all()
    assert np.array_equal(fit["b"][..., 1], fit["b[2]"])
    assert (fit["y[1]"] == 3).all()


def test_default_monitors_leave_out_large_latent_arrays():
    fit = bmodel.Model(TEXT, {"J": 400, "y": [2, 0] * 200}).sample(2, warmup=5, seed=1)
    assert {"mu", "sigma", "ratio"} <= set(fit.names)
    assert fit.left_out["b"] == 400
    assert "b[1]" not in fit.names


@pytest.mark.parametrize("sampler", ["slice", "metropolis", "hmc", "conjugate"])
def test_a_pinned_sampler_is_used_and_right(model, sampler):
    fit = model.sample(6000, chains=2, seed=1, samplers={"mu": sampler})
    line = next(
        each
        for each in fit.explain().partition("Plan:")[2].splitlines()
        if each.strip().startswith("mu ")
    )
    assert {"hmc": "Hamiltonian"}.get(sampler, sampler).lower() in line.lower()
    assert distance(fit["mu"], model.sample(6000, chains=2, seed=2)["mu"]) < 5


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"monitor": "sigam"}, "sigma"),
        ({"monitor": "b[9]"}, "9"),
        ({"chains": 0}, "chains"),
        ({"draws": 2.5}, "whole"),
        ({"plan": "nuts"}, "auto or gibbs"),
        ({"samplers": {"z": "hmc"}}, "discrete"),
        ({"samplers": {"b": "conjugate"}}, "cannot update b"),
        ({"inits": [{}, {}], "chains": 3}, "2 sets"),
    ],
)
def test_bad_options(model, options, message):
    with pytest.raises(bmodel.ModelError, match=message):
        model.sample(**options)


def test_log_density_is_normalised():
    model = bmodel.Model("model { m ~ dnorm(0, 4)  y ~ dnorm(m, 1) T(0, ) }", {"y": 2})
    expected = norm.logpdf(1, 0, 0.5) + norm.logpdf(2, 1) - norm.logsf(0, 1)
    assert model.log_density({"m": 1}) == pytest.approx(expected)
    with pytest.raises(bmodel.ModelError, match="a value for m"):
        model.log_density({})


@pytest.mark.parametrize("plan", ["auto", "gibbs"])
def test_large_data_that_the_sampler_does_not_read_can_still_be_asked_for(plan):
    x = np.arange(60_000) % 7 + 1.0
    text = "model { m ~ dlogis(0, 1)  k ~ dcat(c(1, 1))  for (i in 1:N) { y[i] ~ dnorm(m, x[i]) } }"
    model = bmodel.Model(text, {"N": len(x), "x": x, "y": -x})
    fit = model.sample(20, warmup=20, seed=1, plan=plan, monitor=["y[9]", "k"])
    assert (fit["y[9]"] == -2).all()
    assert np.array_equal(fit.derive("x[k + 2]"), fit["k"] + 2)


def test_a_partly_observed_row_counts_its_given_values():
    data = {"y": [[1, None], [2, 3]], "P": np.eye(2)}
    model = bmodel.Model("for (i in 1:2) { y[i, ] ~ dmnorm(c(0, 0), P) }", data)
    assert repr(model).endswith("3 observed, 1 unknown")
