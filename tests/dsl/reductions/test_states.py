"""Running sums and products by their states, against the oracle and a normal's closed form."""

import numpy as np
import pytest
from scipy import stats

import bmodel
from bmodel.dsl.reductions.pipeline import Reductions
from bmodel.runtime.mcmc.selection.candidates import Candidates
from support.agreement import assert_mean
from support.oracle import Case, check_states, graph_of

MODEL = """model {{
  x[1] ~ dgamma(9, 3)  a ~ dunif(0.5, 1)
  for (t in 2:6) {{ {} }}
  for (t in 1:6) {{ y[t] ~ dnorm(x[t], 4) }}
}}"""
DATA = {"y": [3.1, 2.5, 3.3, 4.0, 3.2, 4.4], "gap": [1, 2, 0, 1, 1, 3]}
NORMAL = "e[t] ~ dnorm(0, 9)  "
SOLVABLE = {
    "sum": NORMAL + "x[t] <- a * x[t - 1] + e[t] / a",
    "product": NORMAL + "x[t] <- x[t - 1] * (1 + e[t])",
    "positive product": "e[t] ~ dgamma(9, 9)  x[t] <- x[t - 1] * e[t]",
    "crowding": NORMAL + "r[t] <- exp(e[t] + a - x[t - 1] / 4)  x[t] <- x[t - 1] * r[t]",
    "two walks": NORMAL
    + "f[t] ~ dt(0, 9, 4)  v[t] <- v[t - 1] + f[t]  x[t] <- x[t - 1] + v[t - 1] + e[t]",
}
UNSOLVABLE = {
    "a factor of zero": NORMAL + "x[t] <- x[t - 1] + gap[t] * e[t]",
    "a switch": NORMAL + "on[t] ~ dbern(0.5)  x[t] <- x[t - 1] + on[t] * e[t]",
    "bounded steps": "e[t] ~ dexp(1)  x[t] <- x[t - 1] + e[t]",
    "a square": NORMAL + "x[t] <- x[t - 1] + e[t] + e[t]^2",
    "used twice": NORMAL + "x[t] <- x[t - 1] + e[t] + a * e[max(t - 1, 2)]",
    "centred": NORMAL + "x[t] <- x[t - 1] + e[t] - mean(e[2:6])",
}


@pytest.mark.parametrize("name", SOLVABLE)
def test_the_states_have_the_density_of_their_innovations(name):
    text = MODEL.format(SOLVABLE[name])
    assert check_states(Case(text.replace("x[1] ~", "v[1] <- 0  x[1] ~"), DATA))


@pytest.mark.parametrize("name", UNSOLVABLE)
def test_states_that_do_not_fix_their_innovations_stay_computed(name):
    reductions = Reductions(graph_of(MODEL.format(UNSOLVABLE[name]), DATA))
    assert reductions.by_states(reductions.compressed) is None


def test_a_long_observed_walk_is_sampled_by_its_states():
    text = """model {
      sd ~ dunif(0, 3)  x[1] <- 0
      for (t in 2:T) { e[t] ~ dnorm(0, 1)  x[t] <- x[t - 1] + sd * e[t]  y[t] ~ dnorm(x[t], 4) }
    }"""
    times = np.arange(1, 120)
    rng = np.random.default_rng(1)
    y = rng.normal(size=len(times)).cumsum() + rng.normal(0, 0.5, len(times))
    model = bmodel.Model(text, {"T": len(y) + 1, "y": np.append(np.nan, y)})
    fit = model.sample(seed=1, cores=1, monitor=["sd", "e[120]"])
    assert "states in place of their innovations" in str(fit.explain())

    spreads, axes = np.linalg.eigh(np.minimum.outer(times, times))
    grid = np.linspace(0.4, 2, 400)
    variances = grid[:, None] ** 2 * spreads + 0.25
    weights = np.exp(stats.norm(0, np.sqrt(variances)).logpdf(y @ axes).sum(axis=1))
    last_innovations = grid * ((y @ axes / variances) @ axes[-1])
    assert_mean(fit["sd"], np.average(grid, weights=weights))
    assert_mean(fit["e[120]"], np.average(last_innovations, weights=weights))


def test_a_running_product_is_whitened_and_keeps_to_the_bound_of_its_first_state():
    text = """model {
      x[1] ~ dunif(0, 20)  sd ~ dunif(0.5, 3)
      for (t in 2:4) { rate[t] ~ dnorm(1.1, 100)  x[t] <- x[t - 1] * rate[t] }
      for (t in 1:4) { y[t] ~ dnorm(x[t], 1 / sd^2) }
    }"""
    y = np.array([16.0, 19.5, 18.0, 23.0])
    model = bmodel.Model(text, {"y": y})
    reductions = Reductions(model.bound.graph)
    graph = reductions.by_states(reductions.compressed).with_free_firsts
    plan = Candidates(reductions, {}).whitened(graph, "")
    assert len(plan.block.moved.whitening.coordinates) == len(y)

    rng = np.random.default_rng(1)
    count = 10**6
    x = np.cumprod([rng.uniform(5, 20, count), *rng.normal(1.1, 0.1, (3, count))], axis=0)
    sd = rng.uniform(0.5, 3, count)
    weights = np.exp(-0.5 * ((y[:, None] - x) ** 2).sum(axis=0) / sd**2) / sd**4
    fit = model.sample(seed=1, cores=1, monitor=["x", "sd"])
    assert fit["x[1]"].max() < 20
    for name, values in {"x[1]": x[0], "x[4]": x[3], "sd": sd}.items():
        assert_mean(fit[name], np.average(values, weights=weights))


def test_a_running_product_that_crosses_zero_keeps_its_innovations():
    text = """model {
      x[1] ~ dnorm(1, 1)  tau ~ dgamma(4, 2)
      for (t in 2:6) { rate[t] ~ dnorm(0.5, tau)  x[t] <- x[t - 1] * rate[t] }
      for (t in 1:6) { y[t] ~ dnorm(x[t], 4) }
    }"""
    y = np.array([1, 0.3, -0.2, 0.3, -0.1, 0.2])
    rng = np.random.default_rng(1)
    count = 10**6
    sd = rng.gamma(4, 0.5, count) ** -0.5
    x = np.cumprod([rng.normal(1, 1, count), *rng.normal(0.5, sd, (5, count))], axis=0)
    weights = np.exp(-2 * ((y[:, None] - x) ** 2).sum(axis=0))
    fit = bmodel.Model(text, {"y": y}).sample(seed=1, monitor="x")
    assert fit.converged
    assert_mean(1.0 * (fit["x[3]"] < 0), np.average(x[2] < 0, weights=weights))
