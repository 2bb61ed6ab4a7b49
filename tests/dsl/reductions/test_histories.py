"""Animals that can be recruited only once, against a sum over when they come and go."""

import numpy as np
import pytest
from scipy import stats

from bmodel.dsl.reductions.pipeline import Reductions
from bmodel.runtime.mcmc.selection.costs import shape_of
from bmodel.runtime.target import Target
from support.oracle import density, graph_of

MODEL = """model {{
  stay ~ dunif(0, 1)  enter ~ dunif(0, 1)
  for (i in 1:M) {{
    real[i] ~ dbern(0.7)  z[i, 1] ~ dbern(enter)  new[i, 1] <- 1 - z[i, 1]
    for (t in 2:T) {{
      new[i, t] <- {}
      z[i, t] ~ dbern(stay * z[i, t - 1] + enter * new[i, t - 1])
    }}
    for (t in 1:T) {{ y[i, t] ~ dbern(0.3 * z[i, t] * real[i]) }}
  }}
}}"""
HISTORIES = ["prod(1 - z[i, 1:t])", "new[i, t - 1] * (1 - z[i, t])", "1 - max(z[i, 1:t])"]
STAY, ENTER, T = 0.9, 0.2, 18  # together they pass 1, in a state that cannot occur


def summed(history, y):
    graph = graph_of(MODEL.format(history), {"y": y, "M": len(y), "T": T})
    return Reductions(graph).sum_out_discrete().graph


def lives(y):
    """Each possible row of z, and its joint probability with one animal's captures."""
    times = np.arange(T)
    first, end = np.triu_indices(T + 1, 1)
    z = np.vstack([(first[:, None] <= times) & (times < end[:, None]), np.zeros(T)])
    prior = (1 - ENTER) ** first * ENTER * STAY ** (end - first - 1) * (1 - STAY) ** (end < T)
    seen = 0.7 * stats.bernoulli(0.3 * z).pmf(y).prod(axis=1) + 0.3 * (not y.any())
    return z, np.append(prior, (1 - ENTER) ** T) * seen


@pytest.mark.parametrize("history", HISTORIES)
def test_the_sum_and_the_recovered_states(history):
    y = np.zeros((5, T))
    y[[0, 1, 1, 2, 2], [0, 9, 12, 16, 17]] = 1
    graph = summed(history, y)
    assert {each.node.name for each in graph.unknowns} == {"stay", "enter"}
    values = graph.memory.values.copy()
    values[graph.state] = STAY, ENTER
    truth = [lives(row) for row in y]
    assert density(graph, values) == pytest.approx(sum(np.log(p.sum()) for _, p in truth))

    target = Target(graph)
    cells = graph.memory.variables["z"].cells.ravel()
    states = np.tile([STAY, ENTER], (1, 2000, 1))
    alive = target.replay(target.compile_recovery(cells), cells, states)[:, 0].sum(axis=1)
    law = stats.binom(2000, np.concatenate([p @ z / p.sum() for z, p in truth]).clip(0, 1))
    assert np.minimum(law.cdf(alive), law.sf(alive - 1)).min() > 1e-6


def test_animals_that_were_never_seen_share_one_sum():
    few, many = (shape_of(summed(HISTORIES[0], np.zeros((count, T)))).work for count in (40, 200))
    assert many < 1.5 * few
