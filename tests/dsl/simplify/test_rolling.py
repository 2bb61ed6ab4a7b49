"""Models that are written out line by line."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

import bmodel
from bmodel.dsl.ir.evaluator import run_steps
from bmodel.dsl.ir.flow import Flow
from bmodel.dsl.lowering.builder import Builder
from bmodel.dsl.lowering.densities import build_terms
from bmodel.dsl.reductions.pipeline import Reductions
from bmodel.dsl.simplify import long_sums, rolling
from bmodel.runtime.codegen import kernels
from bmodel.runtime.mcmc.explanation import explanation
from support.agreement import assert_follows
from support.oracle import assert_close, density, filled, graph_of
from support.random_models import random_model


def lines(count, template):
    return "\n".join(template.format(i=i, j=i + 1, k=2 + i % 3) for i in range(count))


def counts(count):
    return {f"y{i}": 2 + i % 5 for i in range(count)}


def groups(count):
    body = lines(count, "t{i} ~ dnorm(mu, 4)  log(r{i}) <- t{i} + {k}  y{i} ~ dpois(r{i})")
    return f"mu ~ dnorm(0, 1)\n{body}", counts(count)


def chain(count):
    body = lines(count, "x{j} <- x{i} / {k} + a")
    return f"x0 ~ dnorm(0, 1)  a ~ dunif(0, 1)\n{body}\ny ~ dt(x{count}, 1, 4)", {"y": 1.2}


def pairs(count):
    return lines(count, "p{i} ~ dbeta(2, {k})  y{i} ~ dbin(p{i}, 9)"), counts(count)


def long_sum(count):
    terms = " - ".join(f"{2 + i % 3} * b{i}" for i in range(count))
    return f"{lines(count, 'b{i} ~ dnorm(0, 1)')}\ny ~ dnorm({terms}, 0.01)", {"y": 3}


def vectors(count):
    template = "w{i}[1:3] ~ ddirch(c(2, 2, {k}))  z{i} ~ dcat(w{i}[])  y{i} ~ dpois(r[z{i}])"
    return lines(count, template), counts(count) | {"r": [1, 2, 5]}


def rolled(graph):
    return rolling.roll(replace(graph, memory=graph.memory.copy()))


def assert_same_model(graph, state):
    """Rolling keeps the density, each computed cell, and the laws of the nodes."""
    plates = rolled(graph)
    expected = density(graph, state)
    assert np.isfinite(expected)
    assert_close(density(plates, state), expected, "the density")
    assert sorted(plates.state) == sorted(graph.state)
    size = graph.memory.size
    before = run_steps(graph.steps, filled(graph, state))[:size]
    after = run_steps(plates.steps, filled(plates, state))[:size]
    np.testing.assert_allclose(after, before, rtol=1e-9, atol=1e-12)
    builder = Builder(plates.memory)
    terms = [term for node in plates.nodes for term in build_terms(builder, node)]
    rebuilt = replace(plates, terms=tuple(terms), steps=(*plates.steps, *builder.steps))
    assert_close(density(rebuilt, state), expected, "the density of the nodes")
    return plates


def some_state(text, data):
    model = bmodel.Model(text, data)
    graph = model.bound.graph
    fit = model.sample(draws=1, warmup=5, chains=1, seed=0, plan="gibbs", monitor=[])
    state = graph.memory.values.copy()
    state[graph.state] = fit.posterior.derive(graph.state)[:, 0, 0]
    return graph, state


@pytest.mark.parametrize("family", [groups, chain, pairs, long_sum, vectors])
def test_like_statements_become_a_few_plates_with_the_same_density(family):
    plates = assert_same_model(*some_state(*family(40)))
    assert len(plates.nodes) + len(plates.steps) < 15
    assert max(term.value.weight for term in plates.terms) < 40


def test_any_two_statements_of_one_form_can_be_rolled(monkeypatch):
    cases = [some_state(model.text, model.data) for model in map(random_model, range(8))]
    monkeypatch.setattr(rolling, "MANY", 2)
    monkeypatch.setattr(long_sums, "MANY_TERMS", 2)
    changed = [assert_same_model(graph, state).steps != graph.steps for graph, state in cases]
    assert any(changed)


@pytest.mark.parametrize("plan", ["auto", "gibbs"])
@pytest.mark.parametrize("family", [groups, chain, pairs, long_sum])
def test_more_statements_need_no_more_analyses_and_no_more_code(family, plan, monkeypatch):
    work = []

    def counting(function, size_of):
        def counted(*arguments):
            work[-1] += size_of(*arguments)
            return function(*arguments)

        return counted

    models = [bmodel.Model(*family(count)) for count in (60, 240)]
    monkeypatch.setattr(Flow, "__init__", counting(Flow.__init__, lambda *_: 1))
    writing = counting(kernels.KernelWriter.add_word, lambda *_: 1)
    monkeypatch.setattr(kernels.KernelWriter, "add_word", writing)
    for model in models:
        work.append(0)
        model.sample(draws=2, warmup=10, chains=1, seed=1, plan=plan)
    assert 0 < work[1] < 1.5 * work[0]


def test_rolled_pairs_have_their_own_posteriors():
    fit = bmodel.Model(*pairs(40)).sample(seed=1, plan="gibbs", monitor=["p7", "p38"])
    assert_follows(fit["p7"], stats.beta(2 + 4, 3 + 5))
    assert_follows(fit["p38"], stats.beta(2 + 5, 4 + 4))


def test_a_sum_under_a_comparison_keeps_its_order():
    terms = " + ".join(f"b{i} / 10" for i in range(40))
    text = f"{lines(40, 'b{i} ~ dbern(0.5)')}\ns <- {terms}\ny ~ dbern(0.1 + 0.8 * (s <= 0.3))"
    assert not any(step.combine for step in rolled(graph_of(text, {"y": 1})).steps)


def test_a_pin_takes_only_its_own_node():
    reductions = Reductions(graph_of(*groups(40)), kept=["t7"])
    sizes = {each.node.name: len(each) for each in reductions.plain.unknowns}
    assert sizes == {"mu": 1, "t7": 1, "t0, t1, t2, t3, t4, t5 and 33 more": 39}


def test_a_flat_prior_with_no_data_is_found_on_its_own_line():
    text = lines(40, "t{i} ~ dflat()  y{i} ~ dnorm(t{i}, 1)")
    data = {name: count for name, count in counts(40).items() if name != "y25"}
    with pytest.raises(bmodel.ModelError, match="t25 has an improper prior") as caught:
        bmodel.Model(text, data).sample(seed=1)
    assert caught.value.line == 26


def test_explain_lists_what_was_rolled():
    fit = bmodel.Model(*groups(40)).sample(draws=2, warmup=10, seed=1, plan="gibbs")
    assert "t0, t1, t2, t3, t4, t5 and 34 more (40)" in explanation(fit.posterior)


def test_a_start_that_cannot_be_found_is_blamed_on_its_own_line():
    text = lines(40, "t{i} ~ dunif(0, 9)  y{i} ~ dunif(0, t{i})")
    with pytest.raises(bmodel.ModelError, match="y25") as caught:
        bmodel.Model(text, counts(40) | {"y25": 10}).sample(seed=1)
    assert caught.value.line == 26
