"""The proposals from which modes are sought: each kind is there, and all are valid."""

import numpy as np
import pytest

import bmodel
from bmodel.dsl.ir.evaluator import run_steps, term_values
from bmodel.dsl.ir.flow import Flow
from bmodel.dsl.reductions.pipeline import Reductions
from bmodel.runtime.mcmc.initialisation import batches
from bmodel.runtime.mcmc.initialisation.guesses import NOTHING_GIVEN
from bmodel.runtime.mcmc.initialisation.proposals import Proposer
from bmodel.runtime.mcmc.initialisation.starter import Starter
from bmodel.runtime.mcmc.plans import Plan


def proposed(text, data):
    """By name, the values of each variable in the proposals, as (proposals, ...)."""
    graph = bmodel.Model(text, data).bound.graph
    proposals = Proposer(Reductions(graph, enabled=False)).proposals(np.random.default_rng(1))
    values = np.array([each[: graph.memory.size] for each, _ in proposals])
    return {name: values[:, each.cells] for name, each in graph.memory.variables.items()}


def test_the_first_proposal_is_central_in_the_priors():
    text = """a ~ dnorm(50, 1)  b ~ dnorm(0, 1.0E-6)  c ~ dgamma(0.001, 0.001)  d ~ dunif(2, 6)
        y ~ dnorm(a + b * d, c)"""
    found = proposed(text, {"y": 3})
    assert [found[name][0] for name in "abcd"] == pytest.approx([50, 0, 1, 4], rel=0.02, abs=0.01)


X = np.linspace(-1, 1, 12)
LINE = 9 + 2 * X
# For each likelihood, data that lie exactly at its centre when the predictor is LINE.
LIKELIHOODS = {
    "dnorm(eta[i], k)": LINE,
    "dlnorm(eta[i], k)": np.exp(LINE),
    "dgamma(k, k / exp(eta[i]))": np.exp(LINE),
    "dexp(exp(-eta[i]))": np.exp(LINE) * np.log(2),
    "dweib(2, exp(-eta[i]))": np.sqrt(np.exp(LINE) * np.log(2)),
    "dpois(exp(eta[i]))": np.rint(np.exp(LINE)),
    "dnegbin(k / (k + exp(eta[i])), k)": np.rint(np.exp(LINE)),
    "dbin(ilogit(-eta[i]), 1.0E8)": np.rint(1e8 / (1 + np.exp(LINE))),
}


@pytest.mark.parametrize("likelihood", LIKELIHOODS)
def test_the_second_proposal_fits_the_data_and_ignores_the_priors(likelihood):
    text = f"""a ~ dnorm(0, 4)  b ~ dnorm(0, 4)  k ~ dgamma(2, 2)
        for (i in 1:12) {{ eta[i] <- a + b * x[i]  y[i] ~ {likelihood} }}"""
    found = proposed(text, {"x": X, "y": LIKELIHOODS[likelihood]})
    assert [found["a"][1], found["b"][1]] == pytest.approx([9, 2], abs=0.01)


def test_categories_are_fitted_by_their_likelihood():
    text = "a ~ dnorm(-6, 100)  for (i in 1:20) { y[i] ~ dbern(ilogit(a)) }"
    assert proposed(text, {"y": [1, 1, 1, 0] * 5})["a"][1] == pytest.approx(np.log(3), abs=0.5)


def test_data_far_out_in_a_prior_give_a_proposal_for_each_account_of_them():
    text = "m ~ dnorm(0, 1)  tau ~ dgamma(0.001, 0.001)  for (i in 1:12) { y[i] ~ dnorm(m, tau) }"
    y = 5000 + 10 * X
    found = proposed(text, {"y": y})
    assert found["m"][1:3] == pytest.approx([5000, 0], abs=0.1)
    assert np.log(found["tau"][1:3]) == pytest.approx(-np.log([y.var(), 5000**2]), abs=0.6)


def test_each_value_of_a_switch_comes_with_effects_that_suit_it():
    text = """z ~ dcat(c(1, 1.0E-9, 1.0E-9))
        for (j in 1:12) { b[j] ~ dnorm(100 * z, 1)  y[j] ~ dbern(step(b[j]) / 2) }"""
    found = proposed(text, {"y": [0, 1] * 6})
    assert set(found["z"]) == {1, 2, 3}
    assert (np.abs(found["b"] - 100 * found["z"][:, None]) < 10).all(axis=1)[found["z"] > 1].any()


def test_a_factor_is_proposed_with_either_sign():
    text = """for (j in 1:8) { load[j] ~ dnorm(3, 1) }
        for (i in 1:10) { score[i] ~ dnorm(0, 1)
            for (j in 1:8) { y[i, j] ~ dnorm(load[j] * score[i], 1) } }"""
    loads = proposed(text, {"y": np.ones((10, 8))})["load"]
    assert (loads < -0.5).all(axis=1).any()
    assert (loads > 0.5).all(axis=1).any()


def test_an_unknown_that_is_squared_is_fitted_with_both_signs():
    found = proposed("r ~ dnorm(0, 0.01)  y ~ dnorm(r^2, 1)", {"y": 49})
    assert sorted(found["r"][1:3]) == pytest.approx([-7, 7], abs=0.01)


def test_a_plans_proposals_are_valid_distinct_and_fixed_by_the_seed():
    text = """p ~ dunif(0, 1)  load ~ dunif(-0.01, 5)  n[1] ~ dpois(3)
        for (t in 2:6) { n[t] ~ dbin(p, n[t - 1])  score[t] ~ dnorm(0, 1)
            y[t] ~ dbin(ilogit(load * score[t]), n[t]) }"""
    model = bmodel.Model(text, {"y": [None, 1, 0, 2, 1, 4]})
    reductions = Reductions(model.bound.graph, enabled=False)
    plan = Plan("", reductions.simplified)

    def states():
        starter = Starter(model.bound, reductions, [NOTHING_GIVEN])
        starter.start(plan, [plan.new_chain(np.random.SeedSequence(1))], fresh=True)
        return np.array(list(starter.proposals(plan, np.random.SeedSequence(2))))

    found = states()
    state = reductions.plain.state
    assert len(np.unique(found[:, state], axis=0)) == len(found) >= 8
    assert np.array_equal(found[:, state], states()[:, state])
    for values in found:
        run_steps(reductions.plain.steps, values)
        assert all(np.isfinite(term_values(term, values)).all() for term in reductions.plain.terms)


@pytest.mark.parametrize("most_cells", [1, 10**6])
def test_a_batch_agrees_with_the_evaluator(most_cells, monkeypatch):
    monkeypatch.setattr(batches, "MOST_CELLS", most_cells)
    text = """for (k in 1:3) { u[k] ~ dgamma(2, 1) }  z ~ dcat(u)  s <- sort(u)  r[1] <- u[z]
        for (t in 2:4) { r[t] <- r[t - 1] / 2 + sum(u) }
        y ~ dgamma(s[z], r[4]) T(0.1, )  n ~ dzipf(1 + u[1])"""
    graph = bmodel.Model(text, {"y": 2, "n": 3}).bound.graph
    pieces = [term.to(term.log_density) for term in graph.terms]
    flow = Flow(graph.steps, graph.memory.size)
    probe = batches.BatchProbe(flow, pieces, graph.state, graph.memory.values)
    points = np.random.default_rng(0).integers(1, 4, (5, len(probe.inputs))).astype(float)
    for point, rows in zip(points, probe.rows(points), strict=True):
        values = graph.memory.values.copy()
        values[probe.inputs] = point
        run_steps(graph.steps, values)
        assert rows == pytest.approx(np.concatenate([term_values(t, values) for t in graph.terms]))
