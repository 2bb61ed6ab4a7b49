"""Chains of discrete states, against a forward pass on the log scale."""

import numpy as np
import pytest
from scipy import special, stats

from bmodel.dsl.binding.build import build
from bmodel.dsl.binding.data import Datum
from bmodel.dsl.binding.vocabulary.library import Library
from bmodel.dsl.ir.evaluator import log_density, run_step, run_steps, running_order
from bmodel.dsl.ir.flow import Flow
from bmodel.dsl.ir.steps import Call
from bmodel.dsl.reductions.elimination_order import paths_among
from bmodel.dsl.reductions.summation import sum_out, summable
from bmodel.dsl.simplify.normal_form import simplify
from bmodel.grammar.parser import parse
from bmodel.runtime.codegen.compiler import Density
from bmodel.runtime.target import Target
from bmodel.stdlib.native.abi import STREAM, stream_address

MODEL = """model {
  for (i in 1:n) {
    z[i, first[i]] ~ dcat(start)
    for (t in (first[i] + 1):T) { z[i, t] ~ dcat(moves[z[i, t - 1], ]) }
    for (t in first[i]:T) { y[i, t] ~ dnorm(gap * z[i, t], 1) }
  }
  gap ~ dflat()
}"""


def summed(y, first, start, moves):
    given = {"y": y, "first": first, "start": start, "moves": moves, "n": len(y), "T": len(y[0])}
    data = {name: Datum(np.asarray(values, dtype=float)) for name, values in given.items()}
    graph = simplify(build(parse(MODEL), data, Library()).graph)
    return simplify(sum_out(graph, summable(graph)))


def log_emissions(y, gap, states):
    return stats.norm(gap * np.arange(1, states + 1)).logpdf(np.asarray(y)[:, None])


def forward(emissions, start, moves):
    """The log probability of each state at each time, with the data up to then."""
    with np.errstate(divide="ignore"):
        start, moves = np.log(start), np.log(moves)
    logs = [start + emissions[0]]
    for emission in emissions[1:]:
        logs.append(np.logaddexp.reduce(logs[-1][:, None] + moves) + emission)
    return np.array(logs)


def true_density(gap, y, first, start, moves):
    series = [row[begin - 1 :] for row, begin in zip(y, first, strict=True)]
    ends = [forward(log_emissions(each, gap, len(start)), start, moves)[-1] for each in series]
    return special.logsumexp(ends, axis=1).sum()


def dense_case(states, length):
    rng = np.random.default_rng(states)
    y = rng.integers(1, states + 1, (1, length)) + rng.normal(size=(1, length))
    return y, [1], rng.dirichlet(np.ones(states)), rng.dirichlet(np.ones(states), states)


def ragged_case():
    """Histories of every length from 1, many with the same tails, and a state that is final."""
    rng = np.random.default_rng(0)
    moves = [[0.5, 0.3, 0.2], [0.1, 0.6, 0.3], [0, 0, 1]]
    return rng.integers(1, 3, (60, 6)), np.arange(60) % 6 + 1, [0.5, 0.5, 0], moves


def comeback_case():
    """Whichever way the series is read, the right state first falls behind by over 1e400."""
    y = np.concatenate([np.full(40, 30.0), np.full(120, -27.0), np.full(40, 30.0)])
    return y[None], [1], [0.5, 0.5], np.eye(2)


CASES = {
    "two states": dense_case(2, 3000),
    "three states": dense_case(3, 300),
    "many states": dense_case(150, 12),
    "ragged": ragged_case(),
    "comeback": comeback_case(),
}


@pytest.mark.parametrize("name", CASES)
def test_the_density_and_its_gradient(name):
    case = CASES[name]
    graph = summed(*case)
    density = Density(graph, graph.state)
    kernel = density.value_and_gradient
    values = Target(graph).workspace()
    for gap in (1.0, 0.7):
        values[graph.state] = gap
        found = log_density(graph.terms, run_steps(graph.steps, values.copy()))
        assert found == pytest.approx(true_density(gap, *case), rel=1e-11)
    kernel(values)
    slope = (true_density(gap + 1e-6, *case) - true_density(gap - 1e-6, *case)) / 2e-6
    assert values[density.adjoints[0]] == pytest.approx(slope, rel=1e-5)


@pytest.mark.parametrize("name", ["ragged", "comeback", "many states"])
def test_drawn_states_have_their_posterior(name):
    y, first, start, moves = CASES[name]
    graph = summed(y, first, start, moves)
    cells = graph.memory.variables["z"].cells[0]
    draws = recovered(graph, cells, count=2000)
    emissions = log_emissions(y[0], 1.0, len(start))
    behind = forward(emissions, start, moves)
    ahead = forward(emissions[::-1], np.ones(len(start)), np.transpose(moves))[::-1]
    chances = special.softmax(behind + ahead - emissions, axis=1)
    counts = (draws[:, :, None] == np.arange(1, len(start) + 1)).sum(axis=0)
    law = stats.binom(len(draws), chances)
    assert np.minimum(law.cdf(counts), law.sf(counts - 1)).min() > 1e-6
    assert (np.asarray(moves)[draws[:, :-1] - 1, draws[:, 1:] - 1] > 0).all()


def recovered(graph, cells, count):
    """Draws of the cells, given that `gap` is 1."""
    steps = graph.recoveries[-1].steps
    values = graph.memory.values.copy()
    values[graph.state] = 1.0
    rng = np.random.default_rng(1)
    values[STREAM] = stream_address(rng)
    ordered = running_order(Flow(steps, len(values)))
    draws = []
    for _ in range(count):
        for step in ordered:
            run_step(step, values)
        draws.append(values[cells])
    return np.array(draws, dtype=int)


def size_and_work(states, length):
    graph = summed(*dense_case(states, length))
    return graph.memory.size, sum(step.work for step in graph.steps if isinstance(step, Call))


def test_memory_and_work_grow_with_the_length_and_the_square_of_the_states():
    base = np.array(size_and_work(8, 100))
    assert (size_and_work(8, 1000) < 11 * base).all()
    assert (size_and_work(32, 100) < 16 * base).all()


def test_only_paths_are_found_and_each_in_its_order():
    path = [(4, 0), (0, 7), (2, 7), (7, 2)]
    ring = [(1, 3), (3, 5), (5, 1)]
    fork = [(8, 9), (9, 10), (9, 11), (11, 12)]
    pair = [(14, 13)]
    scopes = np.array([*path, *ring, *fork, *pair, (6, 6)])
    found = paths_among(scopes, np.ones(15, dtype=bool), np.arange(15))
    assert found.variables.tolist() == [2, 7, 0, 4, 6, 13, 14]
    assert found.lengths.tolist() == [4, 1, 2]
