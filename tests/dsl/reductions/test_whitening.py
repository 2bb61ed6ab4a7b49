"""Which unknowns make a field, and whether its coordinates are exact and nearly standard normal."""

import numpy as np
import pytest
from scipy import special

import bmodel
from bmodel.dsl.ir.evaluator import log_density, run_steps
from bmodel.dsl.reductions.pipeline import Reductions
from bmodel.dsl.reductions.transforms import unconstrain
from bmodel.dsl.reductions.whitening import whitener_of
from support.agreement import assert_mean
from support.oracle import Case, check_gradient, filled, graph_of

RING = np.column_stack([np.roll(np.arange(1, 7), 1), np.roll(np.arange(1, 7), -1)])
DATA = {
    "y": [3, 0, 7, 2, 1, 4],
    "x": [0.3, -1, 0.8, 0.1, -0.4, 1.2],
    "g": [1, 2, 3, 1, 2, 3],
    "adj": RING.ravel(),
    "num": [2] * 6,
    "W": np.roll(np.eye(6), 1, axis=0) + np.roll(np.eye(6), -1, axis=0),
}
MAP = "u[1:6] ~ car.normal(adj[], rep(1, 12), num[], t)"
# For each model: its relations, the field, and why anything else stays out.
MODELS = {
    "series": (
        "u[1] ~ dnorm(m, 1)  for (i in 2:6) { u[i] ~ dnorm(m + r * (u[i - 1] - m), t) }"
        "for (i in 1:6) { x[i] ~ dnorm(0, exp(-u[i])) }  m ~ dnorm(0, 1)  r ~ dnorm(0, 4)",
        {"u", "m"},
        "the prior would not be normal",
    ),
    "map with a flat intercept": (
        MAP + "  m ~ dflat()  for (i in 1:6) { y[i] ~ dpois(exp(m + u[i] + v[i] / t))"
        "v[i] ~ dnorm(0, 1) }",
        {"u", "v", "m"},
        None,
    ),
    "two maps": (
        MAP + "  v[1:6] ~ car.normal(adj[], rep(1, 12), num[], 2)"
        "for (i in 1:6) { y[i] ~ dbin(ilogit(u[i] + x[i] * v[i]), 9) }",
        {"u"},
        "another vector in the field sums to zero",
    ),
    "scaled vector": (
        "for (i in 1:6) { for (j in 1:6) { Q[i, j] <- t * (2 * (i == j) - r * W[i, j]) }"
        "y[i] ~ dpois(exp(u[i])) }  u[1:6] ~ dmnorm(x[], Q[, ])  r ~ dunif(0, 1)",
        {"u"},
        None,
    ),
    "loadings": (
        "for (i in 1:6) { y[i] ~ dbin(phi(a[g[i]] * u[i]), 9)  u[i] ~ dnorm(0, 1) }"
        "for (k in 1:3) { a[k] ~ dnorm(m, t) }  m ~ dnorm(1, 1)",
        {"u"},
        "it is a parent of effects outside the field",
    ),
    "heavy tails": (
        "for (i in 1:6) { x[i] ~ dt(inprod(W[i, ], u[]), t, 4)  u[i] ~ dnorm(0, t) }",
        {"u"},
        None,
    ),
}


def text_of(relations):
    return f"model {{ {relations}  t ~ dgamma(3, 2) }}"


def data_for(text):
    return {name: values for name, values in DATA.items() if f"{name}[" in text}


def whitener_for(relations, declined):
    graph = Reductions(graph_of(text_of(relations), data_for(relations))).compressed
    return graph, whitener_of(graph, graph.unknowns, declined)


@pytest.mark.parametrize("name", MODELS)
def test_a_field_is_found_and_its_coordinates_are_exact(name):
    relations, members, reason = MODELS[name]
    declined = []
    _, whitener = whitener_for(relations, declined)
    assert {each.node.name for each in whitener.field.unknowns} == members
    assert (declined[-1].obstacle.reason if declined else None) == reason
    case = Case(text_of(relations), data_for(relations))
    assert check_gradient(case, case.tidy, whitened=True)


def test_a_field_that_can_be_integrated_out_is_left_to_that():
    assert whitener_for(MAP + "  for (i in 1:6) { x[i] ~ dnorm(u[i], 1) }", [])[1] is None


def test_zeros_in_a_dense_prior_stay_out_of_the_factor():
    _, whitener = whitener_for(MODELS["scaled vector"][0], [])
    assert len({cell for piece in whitener.precision for cell in piece.cells}) == 6 + 6


def test_with_exact_stand_ins_the_coordinates_are_standard_normal_at_any_scale():
    # The absolute value hides that this likelihood is normal, with a precision of 2.
    likelihood = "for (i in 1:6) { zero[i] ~ dpois(abs(m + u[i] - x[i])^2) }  m ~ dflat()"
    relations = f"{MAP}  {likelihood}"
    graph = graph_of(text_of(relations), data_for(relations) | {"zero": [0] * 6})
    graph = Reductions(graph).compressed
    whitener = whitener_of(graph, graph.unknowns, [])
    moved = unconstrain(graph, graph.unknowns, whitener=whitener)
    values = filled(moved.graph, graph.memory.values)
    moved.whitening.install([values], [(2, 0)])
    rng = np.random.default_rng(1)
    for log_scale in (-6, 0, 12):
        values[moved.position] = log_scale
        residuals = []
        for u in rng.normal(size=(4, 6)):
            values[moved.whitening.coordinates] = u
            density = log_density(moved.graph.terms, run_steps(moved.graph.steps, values))
            residuals.append(density + u @ u / 2)
        assert np.ptp(residuals) < 1e-3


def test_a_thinned_factor_still_gives_exact_coordinates(monkeypatch):
    for name in ("FEW_SITES", "FREE_WORK", "WORK_PER_ENTRY"):
        monkeypatch.setattr(f"bmodel.dsl.reductions.whitening.{name}", 0)
    monkeypatch.setattr("bmodel.dsl.conjugacy.factorisation.SHORTEST_THINNED", 2)
    areas = np.arange(1, 65).reshape(8, 8)
    neighbours = [np.roll(areas, step, axis).ravel() for step in (1, -1) for axis in (0, 1)]
    data = {"adj": np.column_stack(neighbours).ravel(), "num": [4] * 64, "y": areas.ravel() % 5}
    text = """model {
        u[1:64] ~ car.normal(adj[], rep(1, 256), num[], 3)  m ~ dnorm(0, 1)
        for (i in 1:64) { y[i] ~ dpois(exp(m + u[i])) }
    }"""
    graph = Reductions(graph_of(text, data)).compressed
    assert not whitener_of(graph, graph.unknowns, []).factor.is_complete
    case = Case(text, data)
    assert check_gradient(case, case.tidy, whitened=True)


def test_a_series_that_enters_a_recursion_is_whitened_by_its_elements():
    text = """model {
        u[1] ~ dnorm(2, 1)  alive[1] <- ilogit(u[1])  t ~ dgamma(3, 0.3)
        for (i in 2:20) { u[i] ~ dnorm(u[i - 1], t)  alive[i] <- alive[i - 1] * ilogit(u[i]) }
        for (i in 1:20) { y[i] ~ dbin(alive[i], 2) }
    }"""
    y = np.array([2, 2, 2, 1, 2, 2, 1, 1, 2, 1, 1, 0, 1, 1, 0, 1, 0, 0, 1, 0])
    case = Case(text, {"y": y})
    assert check_gradient(case, case.tidy, whitened=True)

    rng = np.random.default_rng(1)
    count = 400_000
    t = rng.gamma(3, 1 / 0.3, count)
    u = np.cumsum([rng.normal(2, 1, count), *rng.normal(0, t**-0.5, (19, count))], axis=0)
    alive = np.cumprod(special.expit(u), axis=0)
    weights = np.prod(alive ** y[:, None] * (1 - alive) ** (2 - y[:, None]), axis=0)
    fit = bmodel.Model(text, {"y": y}).sample(seed=1, monitor=["u", "t"], warmup=190)
    assert fit.posterior.plan.block.moved.whitening.field.indirect
    for name, values in {"u[1]": u[0], "u[20]": u[19], "t": t}.items():
        assert_mean(fit[name], np.average(values, weights=weights))
