"""Models with differential equations, integrals and roots, through the interface."""

import pickle

import numpy as np
import pytest
from scipy import stats

import bmodel
from bmodel.api.static_check import check_text
from support.agreement import LIMIT

GROWTH = """model {
    size[1:N, 1] <- ode(1, day[1:N], D(C[1], t), 0, 1e-6)
    D(C[1], t) <- rate * C[1] * room
    room <- 1 - C[1] / 20
    for (i in 1:N) { y[i] ~ dnorm(size[i, 1], 1) }
    rate ~ dunif(0, 2)
}"""
DATA = {"N": 4, "day": np.array([1, 2, 4, 6]), "y": np.array([2.4, 4.9, 12.1, 18.0])}
RATES = np.linspace(0, 2, 2001)


def logistic(rate, day):
    return 20 / (1 + 19 * np.exp(-np.multiply.outer(rate, day)))


def assert_mean(draws, of_rate):
    """Against a grid over the closed form."""
    weights = stats.norm.pdf(DATA["y"], logistic(RATES, DATA["day"])).prod(axis=1)
    mean = np.average(of_rate, weights=weights)
    sd = np.sqrt(np.average((of_rate - mean) ** 2, weights=weights))
    assert abs(np.mean(draws) - mean) < LIMIT * sd / np.sqrt(800)


@pytest.fixture(scope="module")
def fit():
    return bmodel.Model(GROWTH, DATA).sample(seed=1)


def test_the_posterior_and_what_is_derived_from_it(fit):
    assert not fit.findings
    assert_mean(fit["rate"], RATES)
    expected = logistic(fit["rate"], 4)
    np.testing.assert_allclose(fit["size[3, 1]"], expected, rtol=1e-5)
    assert "a solver" in str(fit.explain())


def test_predictions_at_times_between_and_beyond_the_data(fit):
    new = fit.predict({"day": [3, 0.5, 7]}, monitor=["size[5, 1]", "size[7, 1]"])
    assert_mean(new["size[5, 1]"], logistic(RATES, 3))
    assert_mean(new["size[7, 1]"], logistic(RATES, 7))


def test_predictions_for_a_subjects_slice_of_a_table():
    text = """model {
        for (i in 1:max(who)) {
            first[i] <- sum(who < i) + 1  last[i] <- sum(who <= i)
            z[first[i]:last[i]] <- ode(dose[first[i]], hour[first[i]:last[i]], D(A[i], t), 0, 1e-6)
            D(A[i], t) <- -k * A[i]
        }
        for (j in 1:length(y)) { y[j] ~ dnorm(z[j] + 0 * who[j], 100) }
        k ~ dunif(0, 2)
    }"""
    data = {"who": [1, 1, 2], "dose": [1, 1, 2], "hour": [1, 2, 1], "y": [0.6, 0.4, 1.2]}
    fit = bmodel.Model(text, data).sample(seed=1, draws=100)
    new = fit.predict({"who": [3], "dose": [5], "hour": [3]}, monitor=["z[4]", "k"])
    np.testing.assert_allclose(new["z[4]"].ravel(), 5 * np.exp(-3 * new["k"].ravel()))


def test_a_saved_or_pickled_fit_derives_the_same(fit, tmp_path):
    fit.save(tmp_path / "fit.nc")
    for copy in (bmodel.load_fit(tmp_path / "fit.nc"), pickle.loads(pickle.dumps(fit))):
        np.testing.assert_allclose(copy["size[2, 1]"], fit["size[2, 1]"])


def test_a_checkpoint_resumes(tmp_path):
    model = bmodel.Model(GROWTH, DATA)
    first, again = (model.sample(seed=2, draws=50, checkpoint=tmp_path / "run") for _ in range(2))
    np.testing.assert_array_equal(first["rate"], again["rate"])


def test_failed_solves_are_rejected_and_reported():
    text = """model { z <- solution(F(x), 0, 1, 1e-6)  F(x) <- x - a
        a ~ dnorm(0.5, 4)  y ~ dnorm(z, 1e-6) }"""
    fit = bmodel.Model(text, {"y": 0}).sample(seed=1)
    (finding,) = (each for each in fit.findings if each.code == "failed-solves")
    assert "line 1: solution failed" in finding.message
    assert stats.kstest(fit["a"].ravel()[::20], stats.truncnorm(-1, 1, 0.5, 0.5).cdf)[1] > 1e-3


def test_the_text_alone_checks_and_is_drawn():
    assert sorted(check_text(GROWTH, "growth")) == ["N", "day"]
    dot = str(bmodel.Model(GROWTH, DATA).graph())
    assert '"rate" -> "D(C)"' in dot
    assert '"D(C)" -> "size"' in dot
    assert '"t"' not in dot


def test_a_definition_may_have_a_solvers_name():
    text = "function solution(a) { return 2 * a }  model { x ~ dnorm(solution(3), 1) }"
    assert bmodel.Model(text).query("E(x)").value == pytest.approx(6)


def test_a_query_cannot_solve(fit):
    with pytest.raises(bmodel.ModelError, match="only in a model's relations"):
        fit.query("E(integral(rate, 0, 1, 1e-6))")


ODE = "z <- ode(1, 1, D(C, t), 0, 1e-6)"
MISTAKES = {
    ODE: "D(C) is not defined",
    "z <- ode(1, 1, 2, 0, 1e-6)": "expected ode(inits, times, D(C[], t), origin, tolerance)",
    "z <- ode(c(1, 2), 1, D(C, t), 0, 1e-6)  D(C, t) <- 1": "needs 1 starting value",
    "z <- ode(c(1, 2), 1, D(C[], t), 0, 1e-6)  D(C[2], t) <- 1": "D(C)[1] is used but never",
    "z <- ode(1, 1, D(C, t), 2, 1e-6)  D(C, t) <- 1": "time 1, before its origin 2",
    "z <- ode(1, 1, D(C, t), 0, 0)  D(C, t) <- 1": "needs a positive tolerance",
    "z <- ode.block(1, 1, D(C, t), c(0, 2, 1), 1)  D(C, t) <- 1": "origins in increasing order",
    ODE + " D(C, t) <- 1  y ~ dnorm(2 * C, 1)": "C, which has a value only inside",
    ODE + " D(C, t) <- 1  D(C, t) <- 2": "D(C) is defined twice",
    ODE + " D(C, t) <- 1  t <- 2": "t is a solver's own variable",
    ODE + " D(C, t) <- a  a <- b + C  b <- a": "depends on itself",
    ODE + " D(C, t) <- z": "depends on itself",
    ODE + " D(C, t) <- sort(c(C, t))[1]": "cannot apply sort",
    ODE + " D(C, t) <- 2 * C^2": "ode has no value: the solution blows up",
    ODE + " D(C, t) <- integral(F(x), 0, t, 1)  F(x) <- x": "cannot be nested",
    ODE + " D(C, t) <- integral(F(x), 0, 1, 1)  F(x) <- x * C": "not one of its variables",
    "z <- integral(F(x), 0, 1, 1)  F(x) <- piecewise(c(1, 2))": "no blocks",
}


@pytest.mark.parametrize("text", MISTAKES)
def test_mistakes(text):
    with pytest.raises(bmodel.ModelError) as caught:
        bmodel.Model(f"model {{ {text} }}").check()
    assert MISTAKES[text] in str(caught.value)
