"""Likelihoods that are constant between jumps, against sums over their stairs."""

import numpy as np
from scipy import special, stats

import bmodel
from bmodel.dsl.conjugacy.staircases import staircase_cells
from bmodel.dsl.reductions.pipeline import Reductions
from support.agreement import assert_mean
from support.oracle import graph_of

CHOICES = """model {
  for (s in 1:2) {
    x[s] ~ dnorm(0, 1)
    for (i in 1:N) { y[s, i] ~ dbern(ifelse(exp(x[s]) * cost[i] > 1, 0.9, 0.1)) }
  }
}"""


def test_a_narrow_stair_gets_its_mass():
    edges = np.repeat([-1, -1e-6, 1e-6, 1], [6, 6, 6, 6])
    y = np.repeat([[1, 1, 0, 0], [1, 1, 0, 0]], 6, axis=1)
    y[0, 6] = 0
    data = {"N": len(edges), "cost": np.exp(-edges), "y": y}
    fit = bmodel.Model(CHOICES, data).sample(2000, chains=2, cores=1, seed=1, plan="gibbs")
    assert "stairs" in str(fit.explain())
    knots = np.array([-np.inf, *np.unique(edges), np.inf])
    chances = np.where(knots[:-1, None] >= edges, 0.9, 0.1)
    for subject, outcomes in enumerate(y):
        logs = stats.bernoulli(chances).logpmf(outcomes).sum(axis=1)
        masses = special.softmax(logs + np.log(np.diff(stats.norm.cdf(knots))))
        assert_mean(1.0 * (np.abs(fit["x"][..., subject]) < 1e-6), masses[2])


def test_jumps_that_differ_by_rounding_leave_no_stair_between_them():
    """In doubles 0.1 + 0.2 > 0.3, and the data would put all the mass in the gap."""
    text = """model {
      x ~ dunif(0, 1)
      for (i in 1:60) { y[i] ~ dbern(ifelse(x >= edge[i], 0.9, 0.1)) }
    }"""
    data = {"edge": np.repeat([0.3, 0.1 + 0.2], 30), "y": np.repeat([1, 0], 30)}
    fit = bmodel.Model(text, data).sample(500, chains=2, cores=1, seed=1, plan="gibbs")
    assert_mean(fit["x"], 0.5)


def test_a_staircase_has_jumps_and_no_slope():
    text = """model {
      for (i in 1:12) {
        y[i] ~ dnorm(step(i - level) + step(i - hinge) * (i - hinge) + sum(step(i - many[])), tau)
      }
      for (k in 1:40) { many[k] ~ dnorm(mean, 1) }
      level ~ dnorm(6, 1)  hinge ~ dnorm(6, 1)  mean ~ dnorm(6, 1)  tau ~ dexp(1)
    }"""
    graph = Reductions(graph_of(text, {"y": np.arange(12)})).compressed
    flat = staircase_cells(graph)
    assert {each.node.name for each in graph.unknowns if flat[each.cells].any()} == {
        "level",
        "many",
    }
