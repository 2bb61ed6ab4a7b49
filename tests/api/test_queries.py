"""Questions put to a model or a fit."""

import re
import subprocess
import sys
import time

import numpy as np
import pytest

import bmodel
from support.solvable import Y

ROBUST = """model {
  for (i in 1:10) { z[i] ~ dbern(0.2); y[i] ~ dnorm(m, ifelse(z[i], 0.1, t)) }
  m ~ dnorm(0, 0.01); t ~ dgamma(2, 1); s <- 1 / sqrt(t); new ~ dnorm(m, t)
  for (j in 1:2) { for (k in 1:3) { w[j, k] <- m + 10 * j + k } }
}"""
COIN = "model { p ~ dbeta(2, 20); y ~ dbin(p, n) }"


@pytest.fixture(scope="module")
def fit():
    return bmodel.Model(ROBUST, {"y": Y}).sample(1000, seed=1, monitor=["m", "new"])


def test_a_query_uses_the_draws_that_the_fit_shows(fit):
    answer = fit.query("Pr(new > 2 | m < 1.5)")
    assert answer.value == pytest.approx((fit["new"] > 2)[fit["m"] < 1.5].mean())
    assert not answer.exact
    assert 0 < answer.mcse < 0.03
    assert np.array_equal(fit.derive("2 * new"), 2 * fit["new"])


def test_nodes_that_were_not_monitored_or_were_summed_out_need_no_refit(fit):
    before = fit.array()
    m, t = fit["m"], fit.derive("t")
    wide, narrow = (
        w * p**0.5 * np.exp(-p * (Y[7] - m) ** 2 / 2) for w, p in ((0.2, 0.1), (0.8, t))
    )
    answer = fit.query("Pr(z[8])")
    assert abs(answer.value - (wide / (wide + narrow)).mean()) < 4.5 * answer.mcse
    assert np.allclose(fit.derive("s"), t**-0.5)
    assert np.array_equal(fit.array(), before)


def test_arrays_keep_their_shape(fit):
    offsets = np.add.outer([10, 20], [1, 2, 3])
    assert np.allclose(fit.derive("w"), fit["m"][..., None, None] + offsets)
    assert np.allclose(fit.query("E(w)").value, fit["m"].mean() + offsets)
    assert np.allclose(fit.query("E(t(w))[3, 1]").value, fit["m"].mean() + 13)
    assert np.allclose(
        fit.query("interval(w[2, ], 0.5)").value,
        offsets[1, :, None] + np.quantile(fit["m"], [0.25, 0.75]),
    )
    assert fit.query("hdi(w[, 1])").mcse.shape == (2, 1, 2)
    assert "[2,3] 24." in repr(fit.query("median(w)"))


def test_arithmetic_on_answers_knows_that_they_share_draws(fit):
    apart, together = fit.query("E(new) - E(m)"), fit.query("E(new - m)")
    assert (apart.value, apart.mcse) == pytest.approx((together.value, together.mcse))
    assert fit.query("E(m) - mean(y[])").mcse == pytest.approx(fit.query("mean(m)").mcse)
    assert fit.query("Pr(m > 1) + Pr(m <= 1)").mcse < 1e-9


def test_an_event_that_no_draw_met_is_not_called_impossible(fit):
    answer = fit.query("Pr(m > 50)")
    assert answer.value == 0
    assert 1 / 4000 <= answer.mcse < 0.01


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("m", "m is random"),
        ("Pr(m)", "not an event"),
        ("E(m | t)", "not an event"),
        ("E(nw)", "Did you mean new?"),
        ("pr(m > 0)", "Did you mean Pr?"),
        ("Pr(m = 0)", "write =="),
        ("Pr(m > 0, t > 0)", "Join events with &&"),
        ("Pr(m > E(m))", "inside another"),
        ("quantile(m)", "and a probability"),
        ("quantile(m, 95)", "below 1"),
        ("interval(m, t)", "fixed probability"),
        ("quantile(m, 0.5 | t > 1)", "right after the first"),
        ("E(m | z == 1)", "one for each element"),
        ("E(z[11])", "only 10 elements"),
        ("2 * hdi(m)", "stand alone"),
        ("E(m | m > 50)", "none of the 4,000 draws"),
        ("E(m) / 0 - E(m) / 0", "undefined"),
        ("", "ends too early"),
        (None, "is text"),
    ],
)
def test_mistakes(fit, query, message):
    with pytest.raises(bmodel.ModelError, match=re.escape(message)):
        fit.query(query)


def test_a_model_samples_only_if_it_must_and_only_once(monkeypatch):
    model, calls = bmodel.Model(COIN, {"y": 0, "n": 20}), []
    sample = model.sample
    monkeypatch.setattr(
        model, "sample", lambda **options: calls.append(options) or sample(**options)
    )
    assert repr(model.query("Pr(p < 0.1)")) == "Pr(p < 0.1) = 0.926096  (exact)"
    assert not calls
    assert not model.query("E(sort(c(p, 0.05))[1])", seed=1).exact
    assert not model.query("sd(sort(c(p, 0.05))[1])").exact
    assert calls == [{"seed": 1}]


def test_a_changed_conjugate_model_is_answered_at_once():
    def seconds(y):
        began = time.process_time()
        assert bmodel.Model(COIN, {"y": y, "n": 20}).query("Pr(p < 0.1)").exact
        return time.process_time() - began

    assert min(map(seconds, range(4))) < 0.1


def test_a_run_never_imports_scipy_stats():
    code = f"""import sys, bmodel
for text, data in (({COIN!r}, dict(y=0, n=20)), ({ROBUST!r}, dict(y={Y}))):
    bmodel.Model(text, data).sample(10, warmup=10).summary()
assert not {{"scipy.stats", "scipy.optimize", "scipy.integrate"}} & set(sys.modules)"""
    subprocess.run([sys.executable, "-c", code], check=True)
