import numpy as np
import pytest
from scipy import stats

import bmodel
from support import checked
from support.agreement import LIMIT
from support.checked import Y, normal

WRITTEN = """model {
    centre <- 0
    mu ~ dnorm(centre, 0.25)
    for (i in 1:12) { y[i] ~ dnorm(mu, 1) }
}"""


def test_constants_are_found_in_the_text_in_arguments_and_in_the_data():
    grid = {"centre": [-2, 1e-5], "mu:2": "1:100:3:log", "y[1]": "0:1"}
    sweep = bmodel.Model(WRITTEN, {"y": Y}).sweep(grid, "E(mu)")
    centre, precision, first = np.ix_([-2, 1e-5], [1, 10, 100], [0, 1])
    expected = (centre * precision + first + Y[1:].sum()) / (precision + 12)
    assert sweep.answers["E(mu)"] == pytest.approx(expected)
    assert not sweep.errors["E(mu)"].any()


def test_sampled_answers_come_with_their_errors():
    sweep = normal().sweep({"prior": [1, 20]}, "Pr(mu > 0.7)", plan="gibbs", draws=1000, seed=1)
    exact = [checked.normal_posterior(Y, prior).sf(0.7) for prior in (1, 20)]
    (found,), (errors,) = sweep.answers.values(), sweep.errors.values()
    assert np.all(np.abs(found - exact) < LIMIT * errors)
    assert np.all(errors < 0.01)


def test_a_bad_point_does_not_cost_the_others():
    sweep = normal().sweep({"prior": [-1, 4]}, "E(mu)")
    assert sweep.answers["E(mu)"] == pytest.approx([np.nan, Y.sum() / 16], nan_ok=True)
    assert "1 of the 2 points failed" in sweep.warnings[0]


def test_a_log_axis_has_plain_numbers():
    figure = normal().sweep({"prior": "0.01:100:5:log"}, "E(mu)").plot().figure
    assert {"0.1", "10"} < {label.get_text() for label in figure.axes[0].get_xticklabels()}


def test_power_scaling_follows_the_exact_posterior():
    prior, fit = 6, normal(prior=6).sample(5000, seed=1)
    result, law = fit.power_scale(), checked.normal_posterior(Y, prior)
    a = result.powers
    means = np.array([Y.sum() / (12 + a * prior), a * Y.sum() / (12 * a + prior)])
    error = 0.5 / np.sqrt(20_000)  # the weights' cv is under 0.35, and its bulk is linear in mu
    assert np.all(np.abs(result.shifts["mu"] - (means - law.mean()) / law.std()) < LIMIT * error)
    assert result["mu"]["diagnosis"] == "prior-data conflict"


def test_power_scaling_agrees_with_arviz():
    from arviz_stats.base import array_stats

    fit = normal().sample(1000, seed=1)
    mu, row, powers = fit["mu"], fit.power_scale()["mu"], (1 / 1.01, 1.01)
    densities = stats.norm.logpdf(mu, 0, 2), stats.norm.logpdf(Y, mu[..., None]).sum(axis=-1)
    for side, logs in zip(("prior", "likelihood"), densities, strict=True):
        weights = [np.exp(array_stats.power_scale_lw(logs, a, axis=(0, 1))) for a in powers]
        expected = array_stats.power_scale_sense(mu, *(w / w.sum() for w in weights), *powers)
        assert row[side] == pytest.approx(expected, rel=1e-4)
    assert row["diagnosis"] is None


def test_only_the_top_of_a_hierarchy_is_scaled_by_default():
    result = checked.grouped().sample(200, seed=1).power_scale()
    assert "the priors of mu, b," in result.notes[0]
    assert "a[=two()]" in repr(result)
    assert "a[=two()]" in [axes.get_title() for axes in result.plot().figure.axes]


@pytest.mark.parametrize(
    ("grid", "queries", "message"),
    [
        ({}, "E(mu)", "name the constants"),
        ({"prior": [1]}, [], "needs a query"),
        ({"prior": "1:x"}, "E(mu)", "cannot read the values"),
        ({"prior": "0:1:3:log"}, "E(mu)", "cannot read the values"),
        ({"prior": "1:999", "N": "1:999"}, "E(mu)", "limit of 100,000"),
        ({"priors": [1]}, "E(mu)", "Did you mean prior"),
        ({"y": [1]}, "E(mu)", r"such as y\[1\]"),
        ({"mu:3": [1]}, "E(mu)", "not an argument of dnorm"),
    ],
)
def test_mistakes(grid, queries, message):
    with pytest.raises(bmodel.ModelError, match=message):
        normal().sweep(grid, queries)
