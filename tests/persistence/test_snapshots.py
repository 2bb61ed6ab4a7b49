import pickle

import numpy as np
import pytest

import bmodel

SCHOOLS = """model {
    mu ~ dnorm(0, 0.01)  tau ~ dunif(0, 20)
    for (j in 1:8) { theta[j] ~ dnorm(mu, sd = tau)  y[j] ~ dnorm(theta[j], sd = s[j]) }
    new ~ dnorm(mu, sd = tau)
}"""
SCORES = {"y": [28, 8, -3, 7, -1, 1, 18, 12], "s": [15, 10, 16, 11, 9, 11, 10, 18]}
# A model, its data, what is monitored, and an expression that needs more than that.
CASES = {
    "integrated out": (SCHOOLS, SCORES, ["mu", "deviance"], "(theta[1] - mu) / tau + new / 20"),
    "summed out": (
        "model { w ~ dbeta(2, 2)  for (i in 1:4) { z[i] ~ dbern(w)  y[i] ~ dt(3 * z[i], 1, 5) } }",
        {"y": [0.1, 1.5, 3.2, None]},
        ["w"],
        "z[2] + z[4] * y[4]",
    ),
    "exact": ("model { p ~ dbeta(1, 1)  y ~ dbin(p, 9)  q <- 1 - p }", {"y": 2}, ["q"], "p"),
    "hidden choice": (
        "model { m ~ dlogis(0, 1)  for (i in 1:2) { x[i] ~ dpick(0.3, m, 4)"
        "  y[i] ~ dt(x[i], 1, 4) } }",
        {"y": [2, 3]},
        ["m"],
        "x[1] - x[2]",
    ),
    "simplex": (
        "model { p ~ ddirch(a)  for (k in 1:3) { y[k] ~ dt(p[k], 9, 4) } }",
        {"a": [1, 1, 1], "y": [0.1, 0.2, 0.9]},
        ["p[2]"],
        "p[3] - p[1]",
    ),
}


def copied(fit):
    return pickle.loads(pickle.dumps(fit))


@pytest.mark.parametrize(("text", "data", "monitor", "hidden"), CASES.values(), ids=CASES)
def test_a_copy_shows_the_same_answers_the_same_and_carries_on(text, data, monitor, hidden):
    fit = bmodel.Model(text, data).sample(1500, seed=1, monitor=monitor)
    copy = copied(copied(fit))
    assert (repr(copy), copy.warnings, copy.explain()) == (repr(fit), fit.warnings, fit.explain())
    ours, theirs = copy.query(f"sd({hidden})"), fit.query(f"sd({hidden})")
    assert ours.value == pytest.approx(theirs.value, abs=5 * theirs.mcse + 1e-9)
    copy.extend(1500)
    assert np.array_equal(copy.array()[:, :1500], fit.array())
    assert not np.isin(copy.array()[:, 1500:], fit.array()).any()
    assert copy.converged
    old, new = np.split(copy.derive(hidden), 2, axis=1)
    assert old.mean() == pytest.approx(new.mean(), abs=0.12 * new.std())
    assert old.std() == pytest.approx(new.std(), rel=0.12)


def test_unmonitored_nodes_keep_their_draws_in_the_new_runs_coordinates():
    text, data, monitor, _ = CASES["simplex"]
    fit = bmodel.Model(text, data).sample(50, seed=1, monitor=monitor)
    assert copied(fit).extend(7).derive("p")[:, :50] == pytest.approx(fit.derive("p"))


def test_the_memory_limit_thins_only_what_was_not_monitored():
    fit = bmodel.Model(SCHOOLS, SCORES).sample(1001, seed=1, monitor="tau", max_memory=3e5)
    copy = copied(fit)
    assert np.array_equal(copy["tau"], fit["tau"])
    assert np.array_equal(copy.derive("c(tau, theta[1])")[..., 0], fit["tau"][:, ::8])
    both = copy.extend(500).derive("c(tau, theta[1])")
    stride = round(copy["tau"].shape[1] / both.shape[1])  # it depends on the new plan's unknowns
    assert stride > 1
    assert both[..., 0] == pytest.approx(copy["tau"][:, ::stride])


def test_divergences_are_marked_at_their_draws():
    text = "model { v ~ dnorm(0, 1)  y ~ dpois(exp(100 * (v - 1))) }"
    options = {"plan": "gibbs", "samplers": {"v": "hmc"}, "warmup": 100}  # too short to cure them
    fit = bmodel.Model(text, {"y": 0}).sample(2000, seed=2, **options).extend(1000)
    marks = fit.record.statistics()["diverging"] > 0
    assert marks.sum() == fit.posterior.report().divergences > 0
    assert not np.diff(fit["v"])[marks[:, 1:]].any()  # such a move is refused
    fit.posterior._halve()
    assert marks.sum() / 2 <= fit.posterior.draws.diverging.sum() <= marks.sum()
