"""Counts that no rewrite removes: moves that keep totals, and trajectories that are rounded."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from bmodel.dsl.ir.evaluator import log_density, run_steps
from bmodel.dsl.reductions.pipeline import Reductions
from bmodel.dsl.reductions.relaxation import roomy_counts
from bmodel.dsl.simplify.normal_form import simplify
from bmodel.runtime.mcmc.adaptation.block_warmup import BlockWarmUp
from bmodel.runtime.mcmc.adaptation.outcome import Goal
from bmodel.runtime.mcmc.adaptation.tuning import Tuner
from bmodel.runtime.mcmc.chains import Runner
from bmodel.runtime.mcmc.plans import Plan
from bmodel.runtime.mcmc.rules.rounded_block import RoundedBlock
from bmodel.runtime.mcmc.rules.tied_counts import TITLE, tied_counts
from support.agreement import assert_follows
from support.grids import fitted
from support.oracle import graph_of

REPLICATES = 10_000
# Small counts, for which the relaxed density is far from the true one.
SMALL = """model {
  p ~ dunif(0, 1)  n ~ dpois(2)  kept ~ dbin(p, n)  born ~ dpois(p * (n + 1))
  y ~ dnorm(kept + born, 1)
}"""


def rounded_p_value(error):
    """Update draws from the joint law given y, and test whether any mean has changed."""
    rng = np.random.default_rng(5)
    p = rng.uniform(size=REPLICATES)
    n = rng.poisson(2, REPLICATES)
    kept = rng.binomial(n, p)
    born = rng.poisson(p * (n + 1))
    before = np.column_stack([p, n, kept, born, rng.normal(kept + born)])

    graph = simplify(graph_of(SMALL, {}))
    terms = (t.to(error * t.value) if t.node.name == "y" else t for t in graph.terms)
    plan = Plan("", replace(graph, terms=tuple(terms)))
    by_name = {each.node.name: each for each in graph.unknowns}
    unknowns = [by_name[name] for name in ("p", "n", "kept", "born", "y")]
    plan.block = RoundedBlock(plan.base, unknowns[:1], unknowns[1:4])
    cells = [each.first[0] for each in unknowns]
    (update,) = plan.updates()
    chain = plan.new_chain(np.random.SeedSequence(6))
    chain.values[cells] = [0.5, 4, 2, 2, 4]
    Tuner(plan.block, rng).begin([chain])
    after = np.empty_like(before)
    for start, end in zip(before, after, strict=True):
        chain.values[cells] = start
        plan.block.to_coordinates(chain.values)
        for _ in range(8):
            update.task(chain.values)
        end[:] = chain.values[cells]
    assert (after[:, 1:4] % 1 == 0).all()
    assert (after[:, 1] != n).mean() > 0.3

    def features(states):
        p, n, kept, born, y = states.T
        return np.array([p, n, born, born == 0, kept == n, kept > n, (y - kept - born) ** 2])

    return np.nanmin(stats.ttest_1samp(features(after) - features(before), 0, axis=1).pvalue)


def test_a_rounded_trajectory_keeps_the_joint_distribution():
    assert rounded_p_value(error=1) > 1e-4


def test_a_planted_error_in_a_rounded_trajectory_is_caught():
    assert rounded_p_value(error=0.8) < 1e-6


def test_only_counts_that_are_far_from_their_limits_are_relaxed():
    text = """model {
      n ~ dpois(50)  s ~ dbin(0.9, n)  a ~ dpois(2)  b ~ dpois(30)  y ~ dpois(s + a + b)
    }"""
    graph = simplify(graph_of(text, {"y": 80}))
    values = graph.memory.values.copy()
    for name, value in {"n": 50, "s": 47, "a": 2, "b": 30}.items():
        values[graph.memory.variables[name].start] = value
    assert np.isfinite(log_density(graph.terms, run_steps(graph.steps, values)))
    assert [each.node.name for each in roomy_counts(graph, graph.unknowns, values)] == ["b"]


def test_large_counts_move_with_their_rates():
    """The data pin down each sum, and leave the share of its two parts to the prior."""
    relations = """share ~ dbeta(8, 5)
        for (i in 1:6) {
          a[i] ~ dpois(900 * share)  b[i] ~ dpois(900 * (1 - share))
          y[i] ~ dnorm(a[i] + b[i], 0.01)
        }"""
    fit = fitted(relations, {"y": [880, 930, 905, 860, 915, 950]}, draws=None, monitor="share")
    assert "Plan: a Hamiltonian block with the large counts" in str(fit.explain())
    assert fit.converged
    assert_follows(fit["share"], stats.beta(8, 5))


def test_tuning_a_block_of_counts_leaves_them_possible_beside_the_others():
    text = """model { tau ~ dgamma(30, 1)
        for (i in 1:40) {
          e[i] ~ dnorm(0, tau)  n[i] ~ dpois(30 * exp(e[i]))
          kept[i] ~ dbin(0.9, n[i])  y[i] ~ dpois(kept[i])
        }
    }"""
    plan = Plan("", Reductions(graph_of(text, {"y": [30] * 40})).compressed)
    by_name = {each.node.name: each for each in plan.base.unknowns}
    plan.block = RoundedBlock(plan.base, [by_name["tau"], by_name["e"]], [by_name["n"]])
    plan.claim([tied_counts], [by_name["n"], by_name["kept"]])
    chain = plan.new_chain(np.random.SeedSequence(1))
    chain.values[plan.graph.state] = 30
    chain.values[by_name["e"].cells] = 0
    plan.block.to_coordinates(chain.values)
    goal = Goal(ess=100, warmup=400)
    warm_up = BlockWarmUp(plan, [chain], Runner(1), goal, np.random.default_rng(1))
    while not warm_up.outcome.is_tuned:
        warm_up.advance()
        assert (chain.values[by_name["kept"].cells] <= chain.values[by_name["n"].cells]).all()


@pytest.mark.parametrize("classes", [3, 12])  # a sum of many is a step, and is not written out
def test_counts_change_places_under_a_total_that_is_all_but_known(classes):
    relations = f"""for (k in 1:{classes}) {{ n[k] ~ dpois(k) }}
        y ~ dnorm(sum(n), 1000)"""
    fit = fitted(relations, {"y": 40}, plan="gibbs", monitor="n")
    assert TITLE in str(fit.explain())
    assert_follows(fit["n"][..., -1], stats.binom(40, 2 / (classes + 1)))
