import numpy as np

import bmodel
from bmodel.runtime.chains import Chain
from bmodel.runtime.planning.candidates import Planner
from bmodel.runtime.planning.stragglers import stragglers

TEXT = """model {
    for (i in 1:100) { y[i] ~ dnorm(b[i], 1)  b[i] ~ dnorm(0, sd = s) }
    s ~ dunif(0, 100)
}"""
Y = np.random.default_rng(1).normal(0, 3, 100)
TYPICAL, SHRUNK, ASTRAY = {"b": Y, "s": 3}, {"b": 0 * Y, "s": 1e-6}, {"b": -Y, "s": 3}


def behind(*states):
    model = bmodel.Model(TEXT, {"y": Y})
    plan = next(Planner(model._bound.graph, False, {}).candidates())
    chains = [Chain(np.random.SeedSequence(0)) for _ in states]
    for chain, state in zip(chains, states, strict=True):
        values = chain.catch_up(plan.graph.memory)
        for name, value in state.items():
            values[plan.graph.memory.variables[name].cells] = value
    densities = np.array([[model.log_density(state)] * 24 for state in states])
    found, best = stragglers(plan, chains, densities)
    return found.tolist(), best


def test_a_chain_that_misses_the_data_is_behind():
    assert behind(TYPICAL, ASTRAY, TYPICAL) == ([1], 0)


def test_effects_that_shrink_to_a_high_density_draw_no_chain_after_them():
    assert behind(TYPICAL, SHRUNK, TYPICAL) == ([], 1)
