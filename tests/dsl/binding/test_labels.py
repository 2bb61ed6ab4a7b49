"""Text columns as indices, and their labels in models and queries."""

import numpy as np
import pytest

import bmodel

SOILS = {"soil": ["sand", "clay", "peat", "clay"], "y": [1, 2, 3, 4], "dose": [1, 2, 3, 1]}
EFFECTS = """
for (i in 1:4) { y[i] ~ dpois(rate[soil[i]] * b[dose[i]]) }
for (s in 1:3) { log(rate[s]) <- a[s]  a[s] ~ dnorm(0, 1)  b[s] ~ dexp(1) }"""
GAMES = """
for (g in 1:n) { margin[g] ~ dnorm(skill[winner[g]] - skill[loser[g]], 1) }
for (k in 1:max(max(winner), max(loser))) { skill[k] ~ dnorm(0, 1) }"""
RESULTS = {"n": 2, "winner": ["Cy", "Bo"], "loser": ["Bo", "Al"], "margin": [1, 2]}


@pytest.fixture(scope="module")
def fit():
    return bmodel.Model(EFFECTS, SOILS).sample(draws=50, seed=1)


def test_labels_pass_along_a_relation_but_not_along_a_loop(fit):
    assert list(fit.summary().labels.values())[2:4] == ["a[sand]", "b[1]"]


def test_an_outcome_labels_its_probabilities():
    model = bmodel.Model("p ~ ddirch(rep(1, 3))  for (i in 1:4) { soil[i] ~ dcat(p[]) }", SOILS)
    assert model.query('E(p["clay"])').value == pytest.approx(3 / 7)


def test_a_label_names_an_element(fit):
    assert np.array_equal(fit["a[peat]"], fit["a[2]"])
    assert np.array_equal(fit.derive('a["peat"]'), fit["a[2]"])
    assert np.array_equal(fit.derive("-a[peat]"), -fit["a[2]"])
    assert fit.summary()["a[peat]"] == fit.summary()["a[2]"]
    assert fit.model.sample(draws=1, monitor="rate[sand]").names == ["rate[3]"]


def test_a_model_can_name_labels():
    text = """
        for (i in 1:4) { y[i] ~ dnorm(a[soil[i]] + 10 * (soil[i] != "sand"), 1) }
        a["clay"] <- -7  a["peat"] <- -7  a["sand"] ~ dflat()"""
    model = bmodel.Model(text, SOILS)
    assert model.query('E(a["sand"])').value == pytest.approx(1)
    assert '"sand"' in model.explain()


@pytest.mark.parametrize(
    ("query", "words"),
    [
        ('E(a["pete"])', "Did you mean peat"),
        ("E(a[pete])", "Did you mean peat"),
        ('E(b["peat"])', "column of text"),
        ('Pr(y[1] == "peat")', "y has no label"),
        ('Pr(soil[1] > "peat")', "text cannot stand here"),
        ('E(exp("peat"))', "text cannot stand here"),
    ],
)
def test_a_misused_label(fit, query, words):
    with pytest.raises(bmodel.ModelError, match=words):
        fit.query(query)


def test_columns_that_index_one_axis_share_their_codes():
    by_hand = bmodel.Model(GAMES, RESULTS | {"winner": [3, 2], "loser": [2, 1]})
    at = {"skill": [0.1, 0.5, 2]}
    assert bmodel.Model(GAMES, RESULTS).log_density(at) == by_hand.log_density(at)


def test_shared_codes_last_through_an_update():
    later = bmodel.Model(GAMES, RESULTS).update({"winner": "Aa", "loser": "Di", "margin": 3})
    assert later.data.variables["winner"].labels[:3] == ("Al", "Bo", "Cy")
    assert later.query('E(skill["Aa"] - skill["Di"])').value == pytest.approx(2)


def test_columns_that_are_compared_share_their_codes():
    model = bmodel.Model("m ~ dnorm(sum(winner[1] == loser[1], winner[2] == loser[1]), 1)", RESULTS)
    assert model.query("E(m)").value == pytest.approx(1)
    assert model.query("winner[2] == loser[1]").value == 1
