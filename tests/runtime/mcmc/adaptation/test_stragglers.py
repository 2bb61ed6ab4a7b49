import numpy as np

import bmodel
from bmodel.dsl.reductions.pipeline import Reductions
from bmodel.runtime.mcmc.adaptation.stragglers import stragglers
from bmodel.runtime.mcmc.adaptation.windows import Window, watched_cells
from bmodel.runtime.mcmc.selection.candidates import Candidates

TEXT = """model {
    for (i in 1:100) { y[i] ~ dnorm(b[i], 1)  b[i] ~ dnorm(0, sd = s) }
    s ~ dunif(0, 100)
}"""
Y = np.random.default_rng(1).normal(0, 3, 100)
TYPICAL, SHRUNK, ASTRAY = {"b": Y, "s": 3}, {"b": 0 * Y, "s": 1e-6}, {"b": -Y, "s": 3}


def behind(*states, widths=None):
    """The stragglers among chains that wander about these states, and the best chain."""
    model = bmodel.Model(TEXT, {"y": Y})
    reductions = Reductions(model.bound.graph, False)
    plan = Candidates(reductions, {}).gibbs(reductions.simplified, "")
    chains = [plan.new_chain(np.random.SeedSequence(0)) for _ in states]
    for chain, state in zip(chains, states, strict=True):
        values = chain.values
        for name, value in state.items():
            values[plan.graph.memory.variables[name].cells] = value
    densities = np.array([[model.log_density(state)] * 24 for state in states])
    shape = len(watched_cells(plan.graph)), len(states), 24
    watched = np.random.default_rng(0).normal(size=shape)
    if widths:
        watched *= np.array(widths)[:, None]
    found, best = stragglers(plan, chains, Window(densities, watched, np.zeros(0), 0))
    return found.tolist(), best


def test_a_chain_that_misses_the_data_is_behind():
    assert behind(TYPICAL, ASTRAY, TYPICAL) == ([1], 0)


def test_effects_that_shrink_to_a_high_density_draw_no_chain_after_them():
    assert behind(TYPICAL, SHRUNK, TYPICAL) == ([], 1)


def test_a_high_and_narrow_mode_draws_no_chain_from_one_of_more_mass():
    assert behind(TYPICAL, ASTRAY, widths=[1e-12, 1]) == ([], 0)
