"""Draw (x, y) from the model and update x given y: the pair must keep its joint distribution.

The replicates are the rows of one plate. Each test is also run with a planted error in the density.
"""

from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import rankdata, ttest_1samp

from bmodel.dsl.ir.evaluator import run_steps, term_values
from bmodel.dsl.reductions.pipeline import Reductions
from bmodel.dsl.simplify.normal_form import simplify
from bmodel.runtime.codegen.compiler import kernel_of
from bmodel.runtime.mcmc.adaptation.tuning import Tuner
from bmodel.runtime.mcmc.chains import Runner
from bmodel.runtime.mcmc.samplers import hamiltonian as hmc
from bmodel.runtime.mcmc.selection.candidates import Candidates
from bmodel.runtime.recording import Recorder
from bmodel.runtime.target import Target
from support.oracle import graph_of, simulated

FALSE_ALARM = 1e-6
REPLICATES = 4000
CONSTANTS = {"R": [[2, 0.5], [0.5, 1]], "K": np.eye(6) + 0.3}

# For each update: the relations of one replicate r, in which x is unknown and y observed.
RULES = {
    "conjugate draw: beta": "x[r] ~ dbeta(2, 3)  y[r] ~ dbin(x[r], 5)",
    "conjugate draw: gamma": "x[r] ~ dgamma(2, 3)  y[r] ~ dpois(4 * x[r])",
    "conjugate draw: inverse gamma": "x[r] ~ dinvgamma(3, 2)  y[r] ~ dgamma(4, 1 / x[r])",
    "conjugate draw: normal": "x[r] ~ dnorm(1, 2)  y[r] ~ dnorm(2 * x[r], 1)",
    "conjugate draw: truncated normal": "x[r] ~ dnorm(0, 1) T(0.5, 3)  y[r] ~ dnorm(2 * x[r], 2)",
    "conjugate draw: truncated gamma in its power -2": (
        "x[r] ~ dunif(0.2, 2)  y[r] ~ dgamma(3, pow(x[r], -2))"
    ),
    "conjugate draw: multivariate normal, in blocks of 2": (
        "x[r, 1:2] ~ dmnorm(c(0, 1), R)  y[r] ~ dnorm(x[r, 1] - 2 * x[r, 2], 1)"
    ),
    "conjugate draw: multivariate normal, in one block": (
        "x[r, 1:6] ~ dmnorm(K[1, ], K)  y[r] ~ dnorm(x[r, 1] + x[r, 6], 2)"
    ),
    "conjugate draw: Dirichlet": "x[r, 1:3] ~ ddirch(c(0.5, 1, 2))  y[r, 1:3] ~ dmulti(x[r, ], 6)",
    "conjugate draw: Wishart": (
        "x[r, 1:2, 1:2] ~ dwish(R, 3)  y[r, 1:2] ~ dmnorm(c(0, 0), x[r, , ])"
    ),
    "conjugate draw: Inverse Wishart": (
        "x[r, 1:2, 1:2] ~ dinvwish(R, 3)  y[r, 1:2] ~ dmnorm(c(0, 0), cov = x[r, , ])"
    ),
    "enumeration": "x[r] ~ dcat(c(1, 2, 3, 1))  y[r] ~ dnorm(x[r], 1)",
    "enumeration of the stairs": (
        "x[r] ~ dnorm(0.5, 1)  for (k in 1:4) { y[r, k] ~ dbern(0.1 + 0.8 * (x[r]^3 > k - 2)) }"
    ),
    "slice sampling/real": "x[r] ~ dt(0, 1, 4)  y[r] ~ dlogis(x[r], 2)",
    "slice sampling/positive": "x[r] ~ dlnorm(0, 1)  y[r] ~ dpois(3 * x[r])",
    "slice sampling/between": "x[r] ~ dunif(-1, 3)  y[r] ~ dlogis(x[r], 2)",
    "slice sampling/count": "x[r] ~ dpois(9)  y[r] ~ dbin(0.7, x[r])",
    "slice sampling along/counts": "x[r, 1:3] ~ dmulti(c(1, 2, 3), 8)  y[r] ~ dnorm(x[r, 1], 1)",
    "slice sampling along/numbers": (
        "for (k in 1:3) { x[r, k] ~ dgamma(k, 1) }  y[r, 1] ~ sum(x[r, ])  y[r, 2] ~ dnorm(x[r, "
        "1], 4)"
    ),
    "Metropolis steps/a total": (
        "x[r, 1] ~ dpois(4)  x[r, 2] ~ dbin(0.6, x[r, 1])  x[r, 3] ~ dpois(0.5 * x[r, 1])"
        "  x[r, 4] ~ dpois(2)  y[r, 1] ~ dbin(0.7, sum(x[r, 2:4]))  y[r, 2] ~ dnorm(x[r, 4], 1)"
    ),
    "adaptive Metropolis/vector": (
        "x[r, 1:2] ~ dmnorm(c(0, 1), R)  y[r] ~ dpois(exp(x[r, 1] + x[r, 2]))"
    ),
    "adaptive Metropolis/simplex": "x[r, 1:3] ~ ddirch(c(1, 1, 2))  y[r] ~ dnorm(x[r, 1], 30)",
    "Hamiltonian/whitened": (
        "x[r, 1:6] ~ dmnorm(K[1, ], K)  y[r] ~ dpois(exp(x[r, 1] + x[r, 6] / 2))"
    ),
    "Hamiltonian": "x[r] ~ dlnorm(0, 1)  y[r] ~ dpois(3 * x[r])",
}


def summaries(graph, x):
    """For each replicate: two elements of x, its log prior and its log likelihood."""
    values, sums = (
        graph.memory.values.copy(),
        {"x": np.zeros(REPLICATES), "y": np.zeros(REPLICATES)},
    )
    values[graph.memory.variables["x"].cells] = x
    run_steps(graph.steps, values)
    for term in graph.terms:
        replicate = (term.cells - graph.memory.variables[term.node.name].start) % REPLICATES
        np.add.at(sums[term.node.name], replicate, term_values(term, values))
    return [*x.reshape(REPLICATES, -1).T[[0, -1]], *sums.values()]


def p_value(before, after):
    """Both have one distribution, so their ranks among all differ by nothing on average."""
    first, second = rankdata(np.append(before, after).round(10)).reshape(2, -1)
    return ttest_1samp(first - second, 0).pvalue if (first != second).any() else 1


def tempered(graph, error):
    return replace(
        graph,
        terms=tuple(
            t.to(error * t.value) if t.node.observed and not t.hard else t for t in graph.terms
        ),
    )


def updated(rule, error):
    text, rng = (
        f"model {{ for (r in 1:{REPLICATES}) {{ {RULES[rule]} }} }}",
        np.random.default_rng(3),
    )
    before = simulated(text, CONSTANTS, rng)
    graph = graph_of(text, CONSTANTS | {"y": before["y"]})
    reductions = Reductions(graph, enabled=False)
    candidates = Candidates(reductions, {}, joint_normals=False)
    base = simplify(tempered(reductions.plain, error))
    makers = {"Hamiltonian": candidates.hamiltonian, "Hamiltonian/whitened": candidates.whitened}
    plan = makers.get(rule, candidates.gibbs)(base, "")
    assert all(claim.title.startswith(rule.split("/")[0]) for claim in plan.claims)
    schedule, chain, cells = (
        plan.schedule(),
        plan.new_chain(np.random.SeedSequence(4)),
        graph.memory.variables["x"].cells,
    )
    recorder = Recorder(kernel_of(base, []), cells.ravel()[:0])
    chain.values[cells] = before["x"]
    if plan.block:
        plan.block.to_coordinates(chain.values)
        tuner = Tuner(plan.block, rng)
        tuner.begin([chain])
        plan.block.array(chain.values, "scales", plan.block.size)[:] = 0.4
        tuner.set([chain], hmc.STEP_SIZE, 0.05)
        tuner.set([chain], hmc.MOST_STEPS, 60)
    Runner(1).advance([chain], schedule, recorder, 12)
    after = run_steps(plan.graph.steps, chain.values)[cells] if plan.block else chain.values[cells]
    assert np.mean(after != before["x"]) > 0.3  # doing nothing would keep the distribution too
    pairs = zip(summaries(graph, before["x"]), summaries(graph, after), strict=True)
    return min(p_value(*pair) for pair in pairs)


@pytest.mark.parametrize("rule", RULES)
def test_update_keeps_the_joint_distribution(rule):
    assert updated(rule, error=1) > FALSE_ALARM


@pytest.mark.parametrize("rule", RULES)
def test_a_planted_error_is_caught(rule):
    assert updated(rule, error=0.6) < FALSE_ALARM


@pytest.mark.parametrize("error", [1, 0.6])
def test_a_draw_through_the_covariance_keeps_the_joint_distribution(error):
    text = f"""model {{ for (r in 1:{REPLICATES}) {{
      x[r, 1:8] ~ dmnorm.vcov(C[1, ], C)
      for (k in 1:4) {{ y[r, k] ~ dnorm(x[r, k] - x[r, 2 * k], tau) }} }} }}"""
    constants = {"C": np.eye(8) + 0.3, "tau": 2}
    before = simulated(text, constants, np.random.default_rng(3))
    graph = graph_of(text, constants | {"y": before["y"]})
    reductions = Reductions(graph_of(text, constants | {"y": before["y"], "tau": 2 * error}))
    target = Target(reductions.use_covariances(reductions.compressed).graph)
    assert not target.graph.unknowns
    cells = graph.memory.variables["x"].cells
    after = target.replay(
        target.compile_recovery(cells.ravel()), cells.ravel(), np.zeros((1, 1, 0))
    )
    pairs = zip(
        summaries(graph, before["x"]), summaries(graph, after.reshape(cells.shape)), strict=True
    )
    assert (min(p_value(*pair) for pair in pairs) > FALSE_ALARM) == (error == 1)
