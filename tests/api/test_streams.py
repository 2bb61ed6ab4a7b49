"""A node has one value in a draw, and different nodes share no noise."""

import pickle

import numpy as np
import pytest
from scipy import stats

import bmodel
from bmodel.runtime.assessment import log_likelihoods as evaluating

HERDS = """model {
    level ~ dlogis(0, 1)
    for (j in 1:6) { a[j] ~ dnorm(level, 1)  y[j] ~ dnorm(a[j], 4)  w[j] ~ dnorm(level, 1) }
    for (j in 1:2) { later[j] ~ dnorm(a[j], 1) }
}"""
WEIGHTS = {"y": [0.3, -1.2, 0.8, 1.9, -0.4, 0.1], "w": [1, 0, -1, 0, 2, 1]}
# A model, its data, and an array that the plan removes from the sampler.
REMOVED = {
    "normal": (HERDS, WEIGHTS, "a"),
    "forward": (HERDS, WEIGHTS, "later"),
    "gamma": (
        "r ~ dlnorm(0, 1)  for (j in 1:4) { m[j] ~ dgamma(2, r)  y[j] ~ dpois(m[j]) }",
        {"y": [0, 3, 1, 7]},
        "m",
    ),
    "summed": (
        "p ~ dbeta(2, 2)  for (j in 1:4) { z[j] ~ dbern(p)  y[j] ~ dt(z[j], 1, 5) }",
        {"y": [0.2, 0.5, 0.6, 0.9]},
        "z",
    ),
    "exact": ("for (j in 1:3) { p[j] ~ dbeta(1, 1)  y[j] ~ dbin(p[j], 9) }", {"y": [2, 2, 5]}, "p"),
}


def copied(fit):
    return pickle.loads(pickle.dumps(fit))


def assert_uncorrelated(*noises):
    flat = np.array([each.ravel() for each in noises])
    between = np.corrcoef(flat)[np.triu_indices(len(flat), 1)]
    assert np.abs(between).max() < 4.5 / np.sqrt(flat.shape[1])


@pytest.fixture(scope="module")
def herds():
    return bmodel.Model(HERDS, WEIGHTS).sample(1000, seed=1, cores=1, monitor=["level", "a[1]"])


@pytest.mark.parametrize(("text", "data", "name"), REMOVED.values(), ids=REMOVED)
def test_a_removed_node_has_one_value_in_a_draw(text, data, name):
    first, second = f"{name}[1]", f"{name}[2]"
    fit = bmodel.Model(text, data).sample(101, seed=1, cores=1, chains=2, monitor=second)
    assert not np.isin(
        fit.posterior.bound.graph.memory.variables[name].cells, fit.posterior.graph.state
    ).any()
    whole = fit.derive(name)
    assert whole[..., 1] == pytest.approx(fit[second])
    assert whole[..., 0] == pytest.approx(fit.derive(first))
    assert not np.array_equal(whole[0], whole[1])
    copy = copied(fit)
    assert copy.derive(name) == pytest.approx(whole)
    for each in (fit, copy):
        longer = each.extend(20).derive(name)
        assert longer[:, :101] == pytest.approx(whole)
        each.posterior._halve()
        assert each.derive(name) == pytest.approx(longer[:, ::2])
        assert each.extend(9).derive(name)[..., 1] == pytest.approx(each[second])


def test_nodes_and_purposes_have_independent_normal_noise(herds):
    level, a = herds["level"], herds.derive("a")
    noises = [
        *((herds[f"a[{j + 1}]"] - (level + 4 * WEIGHTS["y"][j]) / 5) * 5**0.5 for j in range(2)),
        *(herds[f"later[{j + 1}]"] - a[..., j] for j in range(2)),
        *(2 * (herds.replicates("y")["y"] - a).transpose(2, 0, 1)[:2]),
        herds.replicates("w")["w"][..., 0] - level,
        *(2 * (herds.derive(f"replicate.post(y[{j + 1}])") - a[..., j]) for j in range(2)),
    ]
    assert_uncorrelated(*noises)
    assert_uncorrelated(noises[2][:, 1:], noises[2][:, :-1], noises[3][:, 1:], noises[3][:, :-1])
    assert_uncorrelated(*noises[2])  # the chains
    assert stats.kstest(np.ravel(noises), "norm").pvalue > 1e-3


def test_replicates_and_likelihoods_agree_between_calls_blocks_and_files(
    herds, tmp_path, monkeypatch
):
    replicates = herds.replicates()
    assert herds.replicates("w")["w"] == pytest.approx(replicates["w"])
    check = herds.predictive_check("max(y)")
    assert check.replicated["max(y)"] == pytest.approx(replicates["y"].max(axis=-1))
    herds.save(tmp_path / "fit.nc")
    assert bmodel.load_fit(tmp_path / "fit.nc").replicates()["y"] == pytest.approx(replicates["y"])
    monkeypatch.setattr(evaluating, "BLOCK", 4 * herds.chains * herds.draws)
    expected = stats.norm.logpdf(WEIGHTS["y"], herds.derive("a"), 0.5)
    assert herds.log_likelihood("y")["y"] == pytest.approx(expected)


def test_a_query_leaves_the_fits_memory_as_it_was(herds):
    before = herds.posterior.graph.memory.size
    herds.derive("exp(a * level)")
    herds.query("Pr(sum(later) > 0)")
    herds.log_likelihood()
    assert herds.posterior.graph.memory.size == before


def test_predictions_use_the_fits_draws_and_noise_of_their_own():
    text = """model {
        for (i in 1:N) { y[i] ~ dnorm(a[g[i]] + x[i], 1) }
        for (j in 1:3) { a[j] ~ dnorm(m, 1) }
        m ~ dlogis(0, 1)  next ~ dnorm(m + at, 1)
    }"""
    data = {"N": 2, "y": [0, 1], "g": [1, 2], "x": [0, 0], "at": 0}
    fit = bmodel.Model(text, data).sample(1000, seed=1, cores=1)
    unseen = fit["a[3]"].ravel()  # no row informs it, so it is drawn forward
    noises = []
    for x in (1, 2):
        drawn = fit.predict({"g": [3], "x": [x], "at": x}, monitor=["y", "a[3]", "next"])
        assert drawn["a[3]"] == pytest.approx(unseen)
        noises += [drawn["y"].ravel() - unseen - x, drawn["next"] - fit["m"].ravel() - x]
    assert_uncorrelated(*noises, fit["next"] - fit["m"])
    assert stats.kstest(np.ravel(noises), "norm").pvalue > 1e-3
