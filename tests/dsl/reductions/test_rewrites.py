"""Each rewrite against the oracle, or against an independent calculation."""

import numpy as np
import pytest
from scipy import integrate, stats
from scipy.special import logsumexp

import bmodel
from bmodel.dsl.ir.evaluator import run_steps
from bmodel.dsl.reductions.summation import limit_to_ranges, sum_out, summable
from bmodel.dsl.reductions.transforms import unconstrain
from bmodel.dsl.simplify.normal_form import simplify
from support.agreement import assert_follows, assert_mean
from support.oracle import (
    Case,
    check_everything,
    check_integration,
    check_summation,
    density,
    filled,
)

RNG = np.random.default_rng(1)


def rows_in(graph):
    return sum(len(term) for term in graph.terms)


SUMMED = {
    "mixture": (
        "w[1:2] ~ ddirch(c(1, 2))  for (k in 1:2) { m[k] ~ dnorm(k, 1) }"
        "for (i in 1:5) { z[i] ~ dcat(w)  y[i] ~ dnorm(m[z[i]], 2) }",
        {"y": [0.1, 2.2, 1.0, 1.0, -0.5]},
    ),
    "occupancy": (
        "psi ~ dunif(0, 1)  a ~ dnorm(0, 1)"
        "for (i in 1:4) "
        "{ z[i] ~ dbern(psi)  for (j in 1:2) { y[i, j] ~ dbern(z[i] * ilogit(a + j)) } }",
        {"y": [[0, 0], [0, 1], [0, None], [0, 0]]},
    ),
    "survival chain": (
        "phi ~ dunif(0, 1)  p ~ dunif(0, 1)  for (i in 1:3) { z[i, 1] <- 1"
        " for (t in 2:5) { z[i, t] ~ dbern(phi * z[i, t - 1])  y[i, t] ~ dbern(p * z[i, t]) } }",
        {"y": [[1, 0, 1, 0, 0], [1, 0, 0, 0, 0], [1, 1, 0, 0, 0]]},
    ),
    "persistence or colonisation": (
        "a ~ dnorm(0, 1)  z[1] ~ dbern(0.5)  for (t in 2:5) { y[t] ~ dbern(0.7 * z[t])"
        " z[t] ~ dbern(z[t - 1] * ilogit(a + t / 4) + (1 - z[t - 1]) * ilogit(a * t - 1)) }",
        {"y": [None, 0, 0, 1, 0]},
    ),
    "counts of counts": (
        "p ~ dunif(0, 1)  for (i in 1:2) "
        "{ n[i] ~ dbin(0.6, 12)  for (j in 1:2) { y[i, j] ~ dbin(p, n[i]) } }",
        {"y": [[3, 5], [1, 0]]},
    ),
    "a loop, and one node read twice": (
        "q ~ dunif(0, 1)  for (i in 1:4) { z[i] ~ dbern(q) }"
        "for (e in 1:5) { y[e] ~ dnorm(z[a[e]] + 2 * z[b[e]], 1) }",
        {"y": [0.5, 2.0, 3.1, 0.0, 1.2], "a": [1, 2, 3, 4, 2], "b": [2, 3, 4, 1, 2]},
    ),
}
INTEGRATED = {
    "independent effects": ("for (j in 1:5) { a[j] ~ dnorm(0, s)  y[j] ~ dnorm(a[j], j) }", 5),
    "correlated pairs": (
        "for (j in 1:3) { a[j, 1:2] ~ dmnorm(c(0, 1), s * R)"
        " for (k in 1:2) { y[2 * j + k - 2] ~ dnorm(a[j, 1] + k * a[j, 2], 2) } }",
        6,
    ),
    "a chain": (
        "a[1] ~ dnorm(0, 1)  for (t in 2:9) { a[t] ~ dnorm(a[t - 1], s) } "
        "for (t in 1:9) { y[t] ~ dnorm(a[t], 2) }",
        9,
    ),
    "crossed effects": (
        "for (j in 1:4) { a[j] ~ dnorm(0, s)  b[j] ~ dnorm(0, 2) }"
        "for (j in 1:4) { for (k in 1:3) { y[3 * j + k - 3] ~ dnorm(a[j] + b[k + 1] - b[1], 1) } }",
        12,
    ),
}


@pytest.mark.parametrize("name", SUMMED)
def test_summing_out_equals_brute_force(name):
    case = Case(f"model {{ {SUMMED[name][0]} }}", SUMMED[name][1])
    assert check_summation(case)
    check_everything(case)


@pytest.mark.parametrize("name", INTEGRATED)
def test_normal_integrals(name):
    text, count = INTEGRATED[name]
    case = Case(
        f"model {{ s ~ dt(1, 1, 3) T(0.2, )  {text} }}",
        {"y": np.sin(np.arange(count)), "R": [[2, 1], [1, 3]]},
    )
    assert check_integration(case)
    check_everything(case)


@pytest.mark.parametrize("seed", range(8))
def test_irregular_networks_equal_brute_force(seed):
    rng = np.random.default_rng(seed)
    text = """model { q ~ dunif(0, 1)  for (i in 1:7) { z[i] ~ dbin(q, n[i]) }
        for (e in 1:8) { y[e] ~ dnorm(z[a[e, 1]] - z[a[e, 2]] * (1 + z[a[e, 3]]), 1) } }"""
    data = {"n": [1, 2, 1, 1, 2, 1, 1], "a": rng.integers(1, 8, (8, 3)), "y": rng.normal(size=8)}
    data["a"][3:, 2] = data["a"][3:, 1]
    assert check_summation(Case(text, data))


def test_a_long_hidden_markov_chain_equals_the_forward_algorithm():
    count, moves = 300, np.array([[0.8, 0.2, 0], [0.1, 0.6, 0.3], [0.3, 0.3, 0.4]])
    y = RNG.normal(2, 1, count)
    text = """model { s ~ dgamma(2, 2)  z[1] ~ dcat(A[3, ])
        for (t in 2:N) { z[t] ~ dcat(A[z[t - 1], ]) }  for (t in 1:N) { y[t] ~ dnorm(z[t], s) } }"""
    case = Case(text, {"N": count, "A": moves, "y": y})
    s = case.states[0][case.tidy.memory.variables["s"].start]
    forward, expected = moves[2], stats.gamma(2, scale=0.5).logpdf(s)
    for value in y:
        forward = forward * stats.norm([1, 2, 3], s**-0.5).pdf(value)
        expected, forward = expected + np.log(forward.sum()), forward / forward.sum() @ moves
    assert density(case.summed(), case.states[0]) == pytest.approx(expected, rel=1e-10)


def test_summed_out_nodes_are_recovered_with_their_dependence():
    text = (
        "model "
        "{ z[1] ~ dbern(0.5)  for (t in 2:4) { z[t] ~ dbern(0.1 + 0.8 * z[t - 1]) } "
        "y ~ dnorm(z[4], 4)  same <- z[1] == z[3] }"
    )
    fit = bmodel.Model(text, {"y": 0.9}).sample(draws=5000, seed=1)
    last = 1 / (1 + np.exp(-2 * (0.9**2 - 0.1**2)))
    assert_mean(fit["z[1]"], 0.5 + (last - 0.5) * 0.8**3)
    assert_mean(fit["same"], 0.82)


def test_windows_cut_nothing_off():
    text = (
        "model { m ~ dgamma(2, 1)  for (i in 1:3) { n[i] ~ dpois(4 * m)  y[i] ~ dbin(0.3, n[i]) } }"
    )
    case = Case(text, {"y": [2, 0, 3]})
    graph = case.reductions.simplified
    counts = next(each for each in graph.unknowns if each.discrete)
    graph = simplify(limit_to_ranges(graph, counts, np.full(3, 25)))
    summed = sum_out(graph, summable(graph))
    blocks, m = summed.unknowns[-1].first, case.states[0][graph.memory.variables["m"].start]
    state, found = filled(summed, case.states[0]), []
    for values in np.ndindex(3, 3, 3):
        state[blocks] = values
        found.append(density(summed, state))
    expected = stats.gamma(2).logpdf(m) + stats.poisson(1.2 * m).logpmf([2, 0, 3]).sum()
    assert logsumexp(found) == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize(
    ("effect", "child", "marginal"),
    [
        ("dbeta(s, 2)", "dbin(a[i], 9)", lambda s: stats.betabinom(9, s, 2)),
        ("dgamma(s, 2)", "dpois(a[i])", lambda s: stats.nbinom(s, 2 / 3)),
    ],
)
def test_beta_and_gamma_effects_integrate_to_their_compounds(effect, child, marginal):
    y = [0, 3, 7, 2]
    case = Case(
        f"model {{ s ~ dexp(1)  for (i in 1:4) {{ a[i] ~ {effect}  y[i] ~ {child} }} }}", {"y": y}
    )
    s = case.states[0][case.tidy.memory.variables["s"].start]
    assert density(case.integrated(case.tidy), case.states[0]) == pytest.approx(
        marginal(s).logpmf(y).sum() - s
    )


@pytest.mark.parametrize(
    "censoring",
    ["t[i] ~ dweib(2, r) C(limit[i], )", "t[i] ~ dweib(2, r)  over[i] ~ dinterval(t[i], limit[i])"],
)
def test_censored_values_become_their_probability(censoring):
    data = {"t": [0.5, None, None], "limit": [0.9, 1.0, 1.5], "over": [0, 1, 1]}
    case = Case(f"model {{ r ~ dgamma(2, 1)  for (i in 1:3) {{ {censoring} }} }}", data)
    r = case.states[0][case.tidy.memory.variables["r"].start]
    assert len(case.tidy.state) == 1
    assert density(case.tidy, case.states[0]) == pytest.approx(
        2 * np.log(r) - r * (1 + 0.25 + 1 + 2.25)
    )
    fit = case.model.sample(draws=2000, seed=1, monitor=["r", "t[3]"])
    assert_follows(fit["r"], stats.gamma(3, scale=1 / 4.5))
    assert_follows(fit["t[3]"] ** 2 - 2.25, stats.lomax(3, scale=4.5))


def test_a_parent_of_a_censored_node_is_kept_behind_a_computed_one():
    model = bmodel.Model("model { m ~ dnorm(0, 1)  mu <- 2 * m / 2  z ~ dnorm(mu, 1) C(1, ) }")
    weight = lambda m: stats.norm.pdf(m) * stats.norm.sf(1 - m)  # noqa: E731
    expected = integrate.quad(lambda m: m * weight(m), -9, 9)[0] / integrate.quad(weight, -9, 9)[0]
    assert_mean(model.sample(draws=2000, seed=1)["m"], expected)


def test_a_truncated_leaf_says_nothing_of_its_parent():
    fit = bmodel.Model("model { m ~ dnorm(0, 1)  z ~ dnorm(m, 1) T(1, ) }").sample(
        draws=2000, seed=1
    )
    assert_follows(fit["m"], stats.norm())
    assert fit["z"].min() >= 1


def test_sufficient_statistics_are_stable_far_from_zero():
    y = 1e9 + RNG.normal(size=5000)
    text = (
        "model "
        "{ m ~ dnorm(0, 1e-20)  s ~ dunif(0, 100)  for (i in 1:5000) { y[i] ~ dnorm(m, sd = s) } }"
    )
    case = Case(text, {"y": y})
    assert rows_in(case.tidy) < 10
    state = case.with_cells(
        [case.tidy.memory.variables[name].start for name in "ms"], [1e9 + 0.01, 1.01]
    )
    assert density(case.tidy, state) == pytest.approx(density(case.plain, state), abs=1e-3)
    fit = case.model.sample(seed=1)
    assert_follows(fit["m"] - 1e9, stats.norm((y - 1e9).mean(), y.std() / np.sqrt(5000)))
    assert fit["s"].mean() == pytest.approx(y.std(), rel=0.002)


@pytest.mark.parametrize(
    "likelihood",
    [
        "y[i] ~ dnorm(inprod(X[i, ], b) + u[g[i]], s)",
        "k[i] ~ dpois(X[i, 1]^2 * s * exp(u[g[i]]))",
        "d[i] ~ dbern(ilogit(b[1] * g[i] + u[g[i]]))",
        "X[i, 1:2] ~ dmnorm(b[1:2], s * R)",
    ],
)
def test_folded_data_do_not_grow_with_the_rows(likelihood):
    count = 600
    data = {
        "X": RNG.normal(size=(count, 12)),
        "g": RNG.integers(1, 4, count),
        "y": RNG.normal(size=count),
        "k": RNG.poisson(2, count),
        "d": RNG.integers(0, 2, count),
        "R": [[2, 1], [1, 3]],
    }
    priors = (
        "s ~ dgamma(2, "
        "2)  for (j in 1:12) { b[j] ~ dnorm(0, 1) }  for (j in 1:3) { u[j] ~ dnorm(0, 1) }"
    )
    case = Case(f"model {{ {priors}  for (i in 1:{count}) {{ {likelihood} }} }}", data)
    assert rows_in(case.tidy) < 70
    check_everything(case)


@pytest.mark.parametrize(
    ("prior", "free"),
    [
        ("a[1:4] ~ ddirch(c(1, 2, 3, 2))", [0, 1, 2]),
        ("a[1:3, 1:3] ~ dwish(R, 4)", [0, 3, 4, 6, 7, 8]),
        ("a[1:3, 1:3] ~ dlkj_corr_cholesky(2, 3)", [3, 6, 7]),
    ],
)
def test_jacobians_of_arrays(prior, free):
    case = Case(f"model {{ {prior}  y ~ dnorm(sum(a^2), 0.1) }}", {"y": 1, "R": np.eye(3) + 0.2})
    moved = unconstrain(case.tidy, case.tidy.unknowns)
    values, cells = run_steps(moved.entry, filled(case.tidy, case.states[0])), case.tidy.state[free]
    point = values[moved.position].copy()

    def unknowns(u):
        values[moved.position] = u
        return run_steps(moved.graph.steps, values)[cells]

    jacobian = [
        (unknowns(point + e) - unknowns(point - e)) / 2e-6 for e in 1e-6 * np.eye(len(point))
    ]
    unknowns(point)
    expected = density(case.tidy, case.states[0]) + np.linalg.slogdet(jacobian)[1]
    assert density(moved.graph, values) == pytest.approx(expected, abs=1e-6)
    check_everything(case)


@pytest.mark.parametrize(
    "mean",
    [
        "sort(a)[2]",
        "logdet(R + t(t(a)) %*% t(a))",
        "inverse(R + a[1] * B)[1, 2]",
        "chol(R * exp(a[1]) + a[2]^2)[2, 3]",
        "mexp(B * a[1] + a[2])[1, 3]",
        "interp.lin(a[1], c(-9, 0, 9), a)",
        "prod(a) + max(a) + sd(a)",
        "pgamma(1, exp(a[1]), 2) + pt(a[2], 0, 1, 3) + loggam(1 + a[3]^2)",
        "atan(a[1]) + sin(a[2]) * tanh(a[3]) + probit(ilogit(a[1]))",
    ],
)
def test_gradients_through_functions(mean):
    data = {"y": 0.3, "R": np.eye(3) * 3 + 0.2, "B": np.arange(9).reshape(3, 3) / 20}
    check_everything(
        Case(f"model {{ for (j in 1:3) {{ a[j] ~ dnorm(0, 1) }}  y ~ dnorm({mean}, 1) }}", data)
    )
