"""Generated loops against NumPy."""

import numpy as np
import pytest
from scipy import special

from bmodel.dsl.ir.evaluator import run_steps
from bmodel.dsl.ir.expr import apply, data, load, pick
from bmodel.dsl.ir.flow import Flow
from bmodel.dsl.ir.memory import Memory
from bmodel.dsl.ir.steps import assign
from bmodel.runtime.codegen import kernels
from bmodel.runtime.codegen.program import Loop, Sink, forward
from support.agreement import assert_mean
from support.grids import fitted

RNG = np.random.default_rng(0)
SPECIAL = [0, -0.0, np.inf, -np.inf, np.nan, 5e-324, 1e-310, 2.2e-308, 1.7e308, 1, -1]
POSITIVE = np.concatenate(
    [10 ** RNG.uniform(-323, 308, 20_000), RNG.uniform(0, 12, 20_000), 1 + RNG.normal(0, 1e-6, 999)]
)
EXPONENTS = np.concatenate(
    [RNG.uniform(-760, 720, 20_000), RNG.normal(size=20_000), 10 ** RNG.uniform(-300, 0, 999)]
)
# Each with its arguments, and the errors that it may make: relative, and absolute near a zero.
FUNCTIONS = {
    "exp": (np.exp, EXPONENTS, 5e-16, 1e-323),
    "expm1": (np.expm1, EXPONENTS, 1e-15, 0),
    "log": (np.log, POSITIVE, 5e-16, 0),
    "log1p": (np.log1p, np.append(POSITIVE, -(RNG.random(9999) ** 9)), 8e-16, 0),
    "lgamma": (special.gammaln, POSITIVE[(POSITIVE > 1e-300) & (POSITIVE < 1e305)], 2e-15, 1e-14),
    "digamma": (special.psi, POSITIVE[POSITIVE > 1e-300], 2e-15, 4e-15),
    "ilogit": (special.expit, EXPONENTS, 1e-15, 1e-307),
    "log_ilogit": (special.log_expit, EXPONENTS, 1e-15, 1e-307),
    "phi": (special.ndtr, EXPONENTS / 10, 1e-12, 1e-307),
    "log_phi": (special.log_ndtr, EXPONENTS / 10, 1e-12, 1e-307),
}


def native(memory, steps):
    kernel = kernels.compile_kernel(forward(Flow(steps, memory.size)), ~memory.known)
    kernel(values := np.append(memory.values, np.full(kernels.SLACK, np.nan)))
    return values[: memory.size]


def inputs(memory, values):
    return memory.preset(np.asarray(values, dtype=float)) + np.arange(len(values))


@pytest.fixture(params=[2, 4, 8])
def lanes(request, monkeypatch):
    monkeypatch.setattr(kernels, "vector_width", lambda: request.param)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_inline_functions_over_their_whole_range(name, lanes):
    exact, x, relative, absolute = FUNCTIONS[name]
    x, memory = (
        np.append(x, SPECIAL if name in ("exp", "expm1", "log", "log1p", "ilogit") else []),
        Memory(),
    )
    step = assign(memory.allocate(len(x)), apply(name, load(inputs(memory, x))))
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(native(memory, [step])[step.cells], exact(x), relative, absolute)


@pytest.mark.parametrize("count", [1, 2, 7, 9, 64, 333])
@pytest.mark.parametrize("combine", ["", "add", "mul", "min", "max"])
def test_every_layout(count, combine, lanes):
    memory, rows = Memory(), np.arange(count)
    cells = inputs(memory, RNG.uniform(0.5, 1.5, 400))
    patterns = [rows, rows // 9, rows % 5, RNG.integers(0, 400, count), rows[::-1], 0 * rows]
    steps = []
    for first, second, target in zip(
        patterns, patterns[1:] + patterns, patterns[2:] + patterns, strict=False
    ):
        value = apply("exp", load(cells[first]) * data(RNG.random(count)) - load(cells[second]))
        steps.append(
            assign(
                memory.allocate(400)[target if combine else RNG.permutation(count)], value, combine
            )
        )
    np.testing.assert_allclose(
        native(memory, steps)[3:], run_steps(steps, memory.values.copy())[3:], rtol=1e-12
    )


@pytest.mark.parametrize("index", [0, 4, -1, 1.5, 1e18, -1e300, np.inf, np.nan])
def test_a_random_index_never_leaves_its_array(index, lanes):
    memory = Memory()
    table, indices = inputs(memory, [10, 20, 30]), inputs(memory, [1, index, 3] * 5)
    step = assign(memory.allocate(15), pick(table[:1], [load(indices), data(1), data(3)]))
    np.testing.assert_array_equal(native(memory, [step])[step.cells], [10, np.nan, 30] * 5)


def test_zero_times_anything_is_zero(lanes):
    memory = Memory()
    weights, x = (load(inputs(memory, each * 4)) for each in ([0, 0, 2, 0], [0, -1, 0, 3]))
    step = assign(memory.allocate(16), weights * apply("log", x))
    np.testing.assert_array_equal(native(memory, [step])[step.cells], [0, 0, -np.inf, 0] * 4)


def test_a_recursion_runs_in_order(lanes):
    memory = Memory()
    x = inputs(memory, RNG.random(60)).reshape(20, 3)
    step = assign(
        x[1:].ravel(), 0.5 * load(x[:-1].ravel()) + load(np.roll(x, 1, axis=1)[:-1].ravel())
    )
    np.testing.assert_allclose(
        native(memory, [step])[3:], run_steps([step], memory.values.copy())[3:]
    )


def test_a_cell_in_a_register_is_read_again_after_a_store_that_may_reach_it():
    memory = Memory()
    table = inputs(memory, [10, 20, 30])
    index = inputs(memory, [2])
    before, after = memory.allocate(2)[:, None]
    chosen = pick(table[:1], [load(index), data(1), data(3)])
    sinks = [
        Sink(load(before), load(table[1:2])),
        Sink(chosen, data(5), "add"),
        Sink(load(after), load(table[1:2])),
    ]
    kernel = kernels.compile_kernel([Loop(1, (sink,)) for sink in sinks], ~memory.known)
    values = memory.values.copy()
    kernel(values)
    assert values[[*before, *after]].tolist() == [20, 25]


def test_a_function_inside_a_search_is_not_tabulated_outside_it():
    relations = "rate ~ dlnorm(0, 1)  y ~ dpois(rate)  n ~ dpois(rate) T(1, )  w ~ dbin(0.5, n)"
    fit = fitted(relations, {"y": 2}, monitor="n")
    rate = np.exp(np.linspace(-8, 5, 2000))
    weights = special.softmax(-(np.log(rate) ** 2) / 2 + 2 * np.log(rate) - rate)
    assert_mean(fit["n"], weights @ (rate / -np.expm1(-rate)))
