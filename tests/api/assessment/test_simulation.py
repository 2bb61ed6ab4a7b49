import csv

import numpy as np
import pytest
from scipy import stats

import bmodel
from support import checked
from support.agreement import assert_follows
from support.checked import LABELS, LATE, Y, censored, grouped, normal

GAPPY = np.where(np.arange(12) == 4, np.nan, Y)


def test_draws_from_the_prior_ignore_the_data():
    draws = normal().simulate(4000, seed=1)
    assert_follows(draws["mu"][None], stats.norm(0, 2))
    assert_follows((draws["y[3]"] - draws["mu"])[None], stats.norm())
    assert draws["y"].shape == (4000, 12)
    assert "R-hat" not in repr(draws)


def test_given_parameters_and_expressions():
    draws = normal().simulate(4000, given={"mu": 7}, monitor="mean(y)", seed=1)
    assert_follows(draws["mean(y)"][None], stats.norm(7, 12**-0.5))
    assert normal().simulate(given={"mu": 0.1}).summary()["mu"]["sd"] == 0


def test_a_constraint_stays_part_of_the_prior():
    text = "model { m ~ dnorm(0, 1)  ok ~ dconstraint(m > 1)  y ~ dnorm(m, 1) }"
    draws = bmodel.Model(text, {"ok": 1, "y": -5}, dialect="nimble").simulate(2000, seed=1)
    assert_follows(draws["m"][None], stats.truncnorm(1, np.inf))


def test_fake_data_go_with_their_truth_and_keep_their_gaps():
    sets = normal(GAPPY).fake_data(1000, seed=1)
    y = np.array([each["y"] for each in sets])
    assert np.array_equal(np.isnan(y).mean(axis=0), np.isnan(GAPPY))
    assert_follows((np.nanmean(y, axis=1) - sets.truth["mu"])[None], stats.norm(0, 11**-0.5))


def test_fake_data_are_censored_by_the_same_rule():
    sets = censored("dinterval").fake_data(400, given={"rate": 1}, seed=1)
    t, late = (np.array([each[name] for each in sets]) for name in ("t", "late"))
    assert np.array_equal(np.isnan(t), late == 1)
    assert stats.binomtest(int(late.sum()), late.size, np.exp(-checked.LIMIT)).pvalue > 1e-6
    assert_follows(t[late == 0][None], stats.truncexpon(checked.LIMIT))


@pytest.mark.parametrize("suffix", [".json", ".R"])
def test_a_fake_data_set_is_read_back_with_its_labels(suffix, tmp_path):
    sets = grouped().fake_data(2, seed=1)
    sets.save(tmp_path / f"fake{suffix}")
    for source in (sets[1], tmp_path / f"fake-2{suffix}"):
        data = bmodel.Model(checked.GROUPED, source).data.variables
        assert np.array_equal(data["y"].values, sets[1]["y"])
        assert [data["g"].labels[int(k) - 1] for k in data["g"].values] == LABELS * 4


def test_labels_in_a_table_of_data_are_no_formulas(tmp_path):
    grouped().fake_data(2, seed=1).save(tmp_path / "fake.csv")
    rows = list(csv.DictReader((tmp_path / "fake.csv").read_text().splitlines()))
    assert [row["g"] for row in rows] == [f"'{label}" for label in LABELS] * 8
    assert [row[".set"] for row in rows] == ["1"] * 12 + ["2"] * 12


def test_imputed_values_come_from_the_posterior_predictive():
    y = np.array([each["y"] for each in normal(GAPPY).sample(1000, seed=1).impute(2000)])
    assert np.all(np.delete(y, 4, axis=1) == np.delete(Y, 4))
    assert_follows(y[None, :, 4], checked.normal_predictive(np.delete(Y, 4)))


@pytest.mark.parametrize("style", checked.CENSORING)
def test_imputed_values_respect_their_censoring(style):
    t = np.array([each["t"] for each in censored(style).sample(100, seed=1).impute(50)])
    assert np.array_equal((t > checked.LIMIT).mean(axis=0), LATE)


FLAT = "model { m ~ dflat()  y ~ dnorm(m, 1) }"


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: bmodel.Model(FLAT, {"y": 1}).simulate(), "m has an improper prior"),
        (lambda: normal().simulate(given={"nu": 1}), "nu is not a variable"),
        (lambda: normal().simulate(given={"y": Y}), "y.* (observed|given)"),
        (lambda: normal().simulate(0), "draws must be"),
        (lambda: normal().simulate(10**9), "at most 10,000,000"),
        (lambda: normal().simulate(None), "draws must be"),
        (lambda: normal().fake_data(0), "sets must be"),
        (lambda: normal().sample(10, seed=1).impute(), "no gaps"),
        (lambda: normal(GAPPY).sample(10, seed=1).impute(41), "only 40 draws"),
    ],
)
def test_mistakes(call, message):
    with pytest.raises(bmodel.ModelError, match=message):
        call()
