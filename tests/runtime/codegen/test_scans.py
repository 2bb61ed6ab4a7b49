"""Recursions in the interpreter and in generated code, against NumPy's rounds."""

import numpy as np
import pytest

from bmodel.dsl.binding.build import build
from bmodel.dsl.binding.data import Datum
from bmodel.dsl.binding.vocabulary.library import Library
from bmodel.dsl.ir.evaluator import log_density, rounds_of, run_step, run_steps, running_order
from bmodel.dsl.ir.expr import apply, data, load
from bmodel.dsl.ir.flow import Flow
from bmodel.dsl.ir.interpreter import InterpretedScan
from bmodel.dsl.ir.steps import assign
from bmodel.dsl.simplify.normal_form import simplify
from bmodel.grammar.parser import parse
from bmodel.runtime.codegen.compiler import Density
from bmodel.runtime.target import Target

START = "x[1] <- a  x[2] <- b  x[3] <- a * b"
RECURSIONS = {
    "one lag": "x[1] <- a  for (t in 2:T) { x[t] <- c + b * (y[t - 1] - a)^2 + a * x[t - 1] }",
    "two lags": START + " for (t in 4:T) { x[t] <- y[t] + a * x[t - 1] - b * c * x[t - 3] }",
    "backwards": "x[T] <- a  for (t in 1:(T - 1)) { x[t] <- x[t + 1] * exp(b - c * x[t + 1]) }",
    "a sum of lags": START
    + """ w <- c(a, b, c)
        for (t in 4:T) { m[t] <- inprod(w, x[(t - 3):(t - 1)])  x[t] <- y[t] - m[t] / 2 }""",
    "all the past": "x[1] <- a  for (t in 2:T) { x[t] <- b + c * max(x[1:(t - 1)]) }",
    "two states": """x[1] <- a  v[1] <- b  for (t in 2:T) {
        v[t] <- v[t - 1] - c * sin(x[t - 1])  x[t] <- x[t - 1] + b * v[t] }""",
    "interleaved": START + " for (t in 4:T) { x[t] <- ilogit(a * x[t - 3] + b * y[t] - c) }",
    "a known switch": """x[1] <- a  for (t in 2:T) {
        x[t] <- ifelse(y[t] > 0, b * x[t - 1], c + x[t - 1] / (1 + x[t - 1]^2)) }""",
    "back to one cell": START + " for (t in 4:T) { x[t] <- c * x[t - 1] + x[min(t - 1, 5)] / 3 }",
    "a random lag": START + " for (t in 4:T) { w[1:2, t] <- x[(t - 2):(t - 1)]"
    " x[t] <- b + c * w[1 + step(a - y[t]), t] }",
}


def graph_of(recursion, length=30):
    text = f"""model {{ {recursion}
        for (t in 1:T) {{ y[t] ~ dnorm(x[t], 1) }}  a ~ dflat()  b ~ dflat()  c ~ dflat() }}"""
    y = np.random.default_rng(0).normal(size=length)
    given = {"y": Datum(y), "T": Datum(np.array(float(length)))}
    return build(parse(text), given, Library()).graph


def by_rounds(steps, values):
    flow = Flow(steps, len(values))
    for group in flow.groups:
        for step in rounds_of(group.units, group.stages(flow.size)) if group.links else group.units:
            run_step(step, values)
    return values


@pytest.mark.parametrize("name", RECURSIONS)
def test_values_and_gradients(name):
    model = graph_of(RECURSIONS[name])
    point = np.array([0.4, 0.3, 0.5])

    def at(state, run=by_rounds):
        values = model.memory.values.copy()
        values[model.state] = state
        return run(model.steps, values)

    def truth(state):
        return log_density(model.terms, at(state))

    np.testing.assert_allclose(at(point, run_steps), at(point), rtol=1e-12)
    graph = simplify(model)
    density = Density(graph, model.state)
    kernel = density.value_and_gradient
    values = Target(graph).workspace()
    found = []
    for state in (point / 2, point):
        values[model.state] = state
        found.append(kernel(values))
    assert found[1] - found[0] == pytest.approx(truth(point) - truth(point / 2), rel=1e-10)
    slopes = [(truth(point + step) - truth(point - step)) / 2e-7 for step in 1e-7 * np.eye(3)]
    assert values[density.adjoints] == pytest.approx(slopes, rel=1e-5, abs=1e-5)


def test_pythons_work_does_not_grow_with_the_length():
    graphs = [graph_of(RECURSIONS["a sum of lags"], length) for length in (30, 3000)]
    short, long = (running_order(Flow(graph.steps, graph.memory.size)) for graph in graphs)
    assert len(short) == len(long)


UNARY = "abs floor trunc rint exp log log1p expm1 ilogit tanh sin cos"
BINARY = "add mul plus times div pow min max lt le eq ne and or"
ARITIES = dict.fromkeys(UNARY.split(), 1) | dict.fromkeys(BINARY.split(), 2) | {"ifelse": 3}
EDGE_CASES = [0, -0.0, 0.5, -0.5, 1, 2, 2.5, -3, 800, -800, np.inf, -np.inf, np.nan]


@pytest.mark.parametrize("op", ARITIES)
def test_the_interpreter_computes_as_numpy_does(op):
    cases = np.reshape(np.meshgrid(*[EDGE_CASES] * ARITIES[op]), (ARITIES[op], -1))
    *inputs, results = np.arange(cases.size + cases.shape[1]).reshape(len(cases) + 1, -1)
    steps = [assign(cells, data(row)) for cells, row in zip(inputs, cases, strict=True)]
    steps.append(assign(results, apply(op, *map(load, inputs))))
    stages = np.arange(results[-1] + 1) // len(results)
    values = np.zeros(len(stages))
    InterpretedScan(steps, stages).run(values)
    np.testing.assert_allclose(values, by_rounds(steps, np.zeros(len(stages))), rtol=1e-14)
