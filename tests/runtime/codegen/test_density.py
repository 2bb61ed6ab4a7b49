"""A density's value and gradient, which are parts of one kernel."""

import numpy as np
import pytest

import bmodel
from bmodel.api.libraries import standard_library
from bmodel.dsl.binding.build import build
from bmodel.dsl.reductions.pipeline import Reductions
from bmodel.files import read_data
from bmodel.runtime.codegen import kernels
from bmodel.runtime.codegen.compiler import Density
from bmodel.runtime.target import Target

GROUPS = np.random.default_rng(0).permutation(45) % 7 + 1
COUNTS = np.arange(45) % 4
TEXT = """model {
  for (i in 1:45) { y[i] ~ dpois(exp(b[g[i]] + m)) }
  for (j in 1:7) { b[j] ~ dlogis(m, 1) }
  m ~ dt(0, 1, 3)
}"""


def log_density(point):
    b = point[:7]
    m = point[7]
    predictor = b[GROUPS - 1] + m
    effects = (m - b) - 2 * np.log1p(np.exp(m - b))
    return (COUNTS * predictor - np.exp(predictor)).sum() + effects.sum() - 2 * np.log(3 + m**2)


@pytest.mark.parametrize("threshold", [0, np.inf])
@pytest.mark.parametrize("lanes", [2, 8])
def test_each_part_runs_alone_whether_optimised_or_not(lanes, threshold, monkeypatch):
    monkeypatch.setattr(kernels, "vector_width", lambda: lanes)
    monkeypatch.setattr(kernels, "WORTH_OPTIMISING", threshold)
    data = read_data({"y": COUNTS, "g": GROUPS}).variables
    graph = build(bmodel.parse(TEXT), data, standard_library(), 0).graph
    target = Target(Reductions(graph).simplified)
    unknowns = sorted(target.graph.unknowns, key=lambda each: each.node.name)
    position = np.concatenate([np.sort(each.cells) for each in unknowns])
    density = Density(target.graph, position)
    both = density.value_and_gradient
    assert density.value.code is density.gradient.code is both.code
    assert max(density.value.cost, density.gradient.cost) < both.cost

    def at(point):
        values = target.workspace()
        values[position] = point
        values[density.adjoints] = 99
        return values

    point = np.linspace(-1, 1, 8)
    slopes = [(log_density(point + h) - log_density(point - h)) / 2e-6 for h in 1e-6 * np.eye(8)]
    expected = log_density(point) - log_density(0 * point) + both(at(0 * point))
    values = at(point)
    assert density.value(values) == pytest.approx(expected)
    assert (values[density.adjoints] == 99).all()
    assert density.gradient(values) == 0
    assert values[density.adjoints] == pytest.approx(slopes, abs=1e-6)
    values = at(point)
    assert both(values) == pytest.approx(expected)
    assert values[density.adjoints] == pytest.approx(slopes, abs=1e-6)


@pytest.mark.parametrize("rows", [1, 9])
def test_a_deep_expression_compiles(rows):
    forms = ("a * {} + 0.5", "0.25 + a * {} / 2", "(1 - a) * {} - a", "a * {} * 0.9 + a")
    order = np.random.default_rng(0).integers(len(forms), size=120)
    lines = [f"x{k + 1}[i] <- " + forms[form].format(f"x{k}[i]") for k, form in enumerate(order)]
    loop = "\n".join(["x0[i] ~ dnorm(0, 1)", *lines, "y[i] ~ dt(x120[i], 1, 4)"])
    text = f"for (i in 1:{rows}) {{ {loop} }}  a ~ dunif(0, 1)"
    data = read_data({"y": np.arange(rows) + 1.0}).variables
    graph = build(bmodel.parse(text), data, standard_library(), 0).graph
    target = Target(Reductions(graph).simplified)
    density = Density(target.graph, target.graph.state)
    assert density.gradient.cost > 0
    values = target.workspace()
    values[target.graph.state] = 0.5
    assert np.isfinite(density.value_and_gradient(values))
    assert np.isfinite(values[density.adjoints]).all()
