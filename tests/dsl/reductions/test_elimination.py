"""The order of elimination, and the totals that an elimination over cells gives."""

import numpy as np
import pytest
from scipy import special, stats

from bmodel.dsl.binding.build import build
from bmodel.dsl.binding.data import Datum
from bmodel.dsl.binding.vocabulary.library import Library
from bmodel.dsl.conjugacy.statistics import Obstacle
from bmodel.dsl.ir.evaluator import run_steps, term_values
from bmodel.dsl.reductions.elimination import eliminate
from bmodel.dsl.reductions.elimination_order import elimination_rounds
from bmodel.dsl.reductions.summation import summable
from bmodel.dsl.simplify.normal_form import simplify
from bmodel.grammar.parser import parse


def chain_rounds(length, size, kept=(), fewest_rounds=False):
    variables = np.arange(length)
    links = np.column_stack([variables[:-1], variables[1:]])
    to_sum = ~np.isin(variables, kept)
    sizes = np.full(length, size)
    return list(elimination_rounds(links, sizes, to_sum, variables, fewest_rounds=fewest_rounds))


@pytest.mark.parametrize("fewest_rounds", [False, True])
def test_each_variable_goes_once_and_never_with_a_neighbour(fewest_rounds):
    rounds = chain_rounds(500, 3, kept=[7, 250], fewest_rounds=fewest_rounds)
    gone = np.concatenate([buckets[:, 0] for buckets in rounds])
    assert sorted(gone) == sorted(set(range(500)) - {7, 250})
    assert not any(np.isin(buckets[:, 1:], buckets[:, 0]).any() for buckets in rounds)


def test_a_long_chain_of_few_states_takes_few_rounds():
    assert len(chain_rounds(2000, 3)) < 100


def test_a_chain_of_many_states_keeps_to_tables_of_two_variables():
    assert max(buckets.shape[1] for buckets in chain_rounds(100, 200)) == 2


def eliminated(text, **data):
    data = {name: Datum(np.asarray(values, dtype=float)) for name, values in data.items()}
    graph = simplify(build(parse(f"model {{ {text} }}"), data, Library()).graph)
    return graph, eliminate(graph, summable(graph))


def test_each_component_has_its_own_total():
    y = np.array([0.3, 1.9, -0.4])
    text = """for (i in 1:3) {
        a[i] ~ dbern(0.3)
        b[i] ~ dbern(0.2 + 0.5 * a[i])
        y[i] ~ dnorm(a[i] + b[i], 1)
    }"""
    graph, result = eliminated(text, y=y)
    values = run_steps(result.steps, graph.memory.values.copy())
    pairs = np.array([[graph.memory.variables[name].cells] for name in "ab"])[:, 0]
    owners = [np.argwhere(pairs == cell)[0, 1] for cell in result.totals.cells]
    totals = term_values(result.totals, values)[np.argsort(owners)]
    weights = np.array([[0.7 * 0.8], [0.7 * 0.2 + 0.3 * 0.3], [0.3 * 0.7]])
    expected = special.logsumexp(stats.norm([[0], [1], [2]]).logpdf(y), axis=0, b=weights)
    # What no variable touches is the same in each component, and stays in the other terms.
    rest = sum(term_values(term, values).sum() for term in result.other_terms)
    assert totals + rest / 3 == pytest.approx(expected, abs=1e-12)


def test_a_table_that_is_too_large_is_declined_with_its_size():
    _, result = eliminated("a ~ dbin(0.5, 299)  b ~ dbin(0.5, 299)  y ~ dnorm(a * b, 1)", y=3)
    assert isinstance(result, Obstacle)
    assert "90,000 entries" in result.reason
