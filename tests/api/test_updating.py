"""Adding observations to a model or a fit."""

import re
from fractions import Fraction

import numpy as np
import pytest

import bmodel
from bmodel.runtime.posterior.last_draws import last_draws
from support.solvable import Y

SONS = "model { c ~ dbern(0.5); for (i in 1:n) { y[i] ~ dbern(c / 2) }; later ~ dbern(c / 2) }"
LINE = """model {
  for (i in 1:N) { y[i] ~ dt(a[g[i]] + b * X[i, 2], t, 4) }
  for (j in 1:2) { a[j] ~ dnorm(m0[j], 0.01) }; b ~ dnorm(0, 0.01); t ~ dgamma(1, 1)
}"""
ROWS = {
    "y": np.array(Y),
    "g": np.resize([1, 2], 10),
    "X": np.column_stack([np.ones(10), np.arange(10)]),
}


def rows(part):
    return {name: values[part] for name, values in ROWS.items()}


def line():
    return bmodel.Model(LINE, rows(slice(6)) | {"N": 6, "m0": [0, 0]})


@pytest.mark.parametrize(
    "change",
    [
        {"data": {"y": 0}},
        {"data": {"y": [0], "n": 1}},
        {"data": {"y": [0], "n": 4}},
        {"data": "later=0"},
        {"fill": {"y": [None, 0, 0]}},
        {"replace": {"y": [0, 0, 0]}},
    ],
    ids=str,
)
def test_a_third_son_makes_it_one_in_nine(change):
    model = bmodel.Model(SONS, {"n": 3, "y": [0, 0, None]})
    assert model.update(**change).query("Pr(c)").fraction == Fraction(1, 9)
    assert model.query("Pr(c)").fraction == Fraction(1, 5)


def test_an_exact_fit_stays_exact_from_no_data_on():
    text = "model { p ~ dbeta(1, 1); for (i in 1:n) { y[i] ~ dbern(p) } }"
    fit = bmodel.Model(text, {"n": 0}).sample(50, seed=1)
    for batch in ([1, 1], 0, [1, None]):
        fit = fit.update({"y": batch})
    assert (fit.summary().forms["p"], fit.draws, fit.warmup) == ("Beta(4, 2)", 50, 0)


def test_rows_in_batches_give_the_same_model_as_all_at_once():
    point = {"a": [1, 2], "b": 0.1, "t": 2}
    whole = bmodel.Model(LINE, ROWS | {"N": 10, "m0": [0, 0]})
    grown = line().update(rows(6)).update(rows(slice(7, 10)) | {"m0": [0, 0], "note": 1})
    assert grown.log_density(point) == whole.log_density(point)


def test_text_keeps_its_codes(tmp_path):
    text = """model { for (i in 1:N) { y[i] ~ dpois(r[g[i]]) }
    for (j in 1:max(g[])) { r[j] ~ dgamma(1, 1) } }"""
    (tmp_path / "a.csv").write_text("y,g\n1,north\n5,south\n")
    (tmp_path / "b.csv").write_text("y,g\n7,south\n3,east\n")
    model = bmodel.Model(text, [tmp_path / "a.csv", "N=2"]).update(tmp_path / "b.csv")
    assert model.query("E(r)").value == pytest.approx([1, 13 / 3, 2])


def test_chains_carry_on_from_their_last_draws():
    fit = line().sample(300, seed=1, chains=2, monitor=["a", "b"], plan="gibbs")
    starts = last_draws(fit.posterior, fit.model.update(rows(slice(6, 10))).bound)
    assert np.array_equal([each.variables["a"].values for each in starts], fit["a"][:, -1])
    later = fit.update(rows(slice(6, 10)), draws=3000)
    assert (later.names, later.chains) == (fit.names, 2)
    found = later.query("E(b)")
    wanted = bmodel.Model(LINE, ROWS | {"N": 10, "m0": [0, 0]}).query("E(b)", seed=2)
    assert abs(found.value - wanted.value) < 4.5 * np.hypot(found.mcse, wanted.mcse)
    assert abs(fit.query("E(b)").value - wanted.value) > 6 * np.hypot(found.mcse, wanted.mcse)


def test_a_warm_start_keeps_each_chain_in_its_mode():
    text = "model { m ~ dnorm(0, 0.01); for (i in 1:N) { y[i] ~ dnorm(abs(m), 1e4) } }"
    starts = [{"m": sign * 50} for sign in (1, -1, -1, 1, -1, 1)]
    fit = bmodel.Model(text, {"y": [50], "N": 1}).sample(
        5, warmup=0, seed=1, inits=starts, plan="gibbs", monitor="m"
    )
    assert np.sign(fit.update({"y": 50})["m"][:, -1]).tolist() == [1, -1, -1, 1, -1, 1]


def test_data_that_rule_out_the_last_draws_cause_a_fresh_start():
    text = "model { u ~ dlnorm(0, 1); for (i in 1:N) { y[i] ~ dunif(0, u) } }"
    fit = bmodel.Model(text, {"y": [0.1], "N": 1}).sample(50, seed=1)
    assert fit.update({"y": 500})["u"].min() > 500


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"data": {"yy": 1}}, "no variable yy"),
        ({"data": rows(6) | {"g": [1, 2]}}, "new row"),
        ({"data": rows(6) | {"X": [1, 2, 3]}}, "each row of X is a vector of length 2"),
        ({"data": rows(6) | {"N": 3}}, "does not fit its 1 new row"),
        ({"data": rows(6) | {"m0": [1, 1]}}, "replace="),
        ({"data": {"y": 1}}, "with the new data, g has only 6 elements"),
        ({"fill": {"y": np.arange(6)}}, "y[1] is 1.2 already"),
        ({"fill": {"y": [1, 2]}}, "Give all of it"),
    ],
)
def test_mistakes(change, message):
    with pytest.raises(bmodel.ModelError, match=re.escape(message)):
        line().update(**change)


def test_a_row_that_the_loop_would_miss_is_a_mistake():
    model = bmodel.Model(SONS.replace("1:n", "1:2"), {"y": [0, 0]})
    with pytest.raises(bmodel.ModelError, match=r"y\[3\] is new, but no relation reaches it"):
        model.update({"y": 0})
