"""The distributions of the add-on packages, against sums and formulas of their own."""

from itertools import product

import numpy as np
import pytest
from scipy import integrate, special, stats
from scipy.spatial.distance import cdist

import bmodel
from bmodel.dsl.ir.evaluator import log_density, run_steps
from support.agreement import assert_mean
from support.defined import follows, simulated
from support.ecology import DATA, ECOLOGY


def summed_likelihood(model):
    """The joint density, summed over all the values of the hidden nodes."""
    graph = model.bound.graph
    values = graph.memory.values.copy()
    total = 0
    for state in product(range(70) if len(graph.state) == 1 else range(3), repeat=len(graph.state)):
        values[graph.state] = state
        total += np.exp(log_density(graph.terms, run_steps(graph.steps, values)))
    return total


@pytest.mark.parametrize("name", ECOLOGY)
def test_ecology(name):
    text, likelihood = ECOLOGY[name]
    assert summed_likelihood(bmodel.Model(text, DATA)) == pytest.approx(likelihood)


def test_unchecked_rows_keep_their_weight():
    text = "kinds ~ dHMM(start, 2 * O[, , 1], 3 * G[, , 1], checkRowSums = 0)"
    expected = 2**4 * 3**3 * ECOLOGY["dHMM"][1]
    assert summed_likelihood(bmodel.Model(text, DATA)) == pytest.approx(expected)


def test_occupancy_is_fitted_in_a_loop_with_gaps():
    y = np.array([[0, 0, 0], [1, 0, np.nan], [0, np.nan, 0], [1, 1, 0], [0, 0, 0]])
    text = """psi ~ dunif(0, 1)
        for (visit in 1:5) { y[visit, 1:3] ~ dOcc_s(psi, 0.4, len = 3) }"""
    psi = np.linspace(0, 1, 2001)
    weights = psi**2 * (1 - psi * (1 - 0.6**3)) ** 2 * (1 - psi * (1 - 0.6**2))
    fit = bmodel.Model(text, {"y": y}).sample(1000, seed=1)
    assert_mean(fit["psi"], psi @ weights / weights.sum())
    assert (fit["y.occupied[2]"] == 1).all()


def wiener_density(x, alpha, tau, beta, delta):
    """By the series for long times alone, with many terms."""
    w, v = (1 - beta, -delta) if x > 0 else (beta, delta)
    t = abs(x) - tau
    k = np.pi * np.arange(1, 2000)
    waves = k * np.exp(-((k / alpha) ** 2) * t / 2) * np.sin(k * w)
    return np.exp(-v * alpha * w - v**2 * t / 2) * waves.sum() / alpha**2


@pytest.mark.parametrize("given", [(2, 0.2, 0.3, 0.8), (0.7, 0.1, 0.9, -2.5), (1, 0.2, 0.5, 0)])
def test_wiener(given):
    alpha, tau, beta, delta = given
    times = tau + alpha**2 * np.array([0.03, 0.49, 0.51, 2])
    x = np.concatenate([-times, times])
    densities = [wiener_density(each, *given) for each in x]
    beyond = [integrate.quad(wiener_density, each, np.sign(each) * 99, given)[0] for each in x]
    text = ", ".join(map(str, given))
    scaled = f"dwieners(x, {2 * alpha}, {tau}, {beta}, {2 * delta}, 2)"
    for call in (f"exp(dlogwiener(x, {text}))", scaled):
        assert bmodel.evaluate(call, {"x": x}) == pytest.approx(densities, rel=1e-8)
    assert bmodel.evaluate(f"pwiener(x, {text})", {"x": x}) == pytest.approx(
        (x > 0) - np.array(beyond), abs=1e-8
    )
    assert bmodel.evaluate(f"dwiener(0.05, {text})") == 0
    draws = simulated(f"dwiener({text})")
    assert follows(draws, lambda at: bmodel.evaluate(f"pwiener(x, {text})", {"x": at}))


def test_the_delay_of_a_diffusion_stays_below_the_quickest_response():
    rt = [0.7, 1.2, -0.9, 0.45]
    text = "tau ~ dunif(0, 2)  for (i in 1:4) { rt[i] ~ dwiener(2, tau, 0.5, 1) }"
    grid = np.linspace(0, 0.44, 200)
    weights = np.array([np.prod([wiener_density(x, 2, t, 0.5, 1) for x in rt]) for t in grid])
    expected = integrate.trapezoid(grid * weights) / integrate.trapezoid(weights)
    assert_mean(bmodel.Model(text, {"rt": rt}).sample(1000, seed=1)["tau"], expected)


MAP = {"adj": [2, 1, 3, 2], "w": [1, 1, 2, 2], "num": [1, 2, 1, 0]}
LAPLACIAN = np.array([[1, -1, 0], [-1, 3, -2], [0, -2, 2]])


def test_multivariate_autoregression():
    omega = np.array([[2, -1.2], [-1.2, 1]])
    y = np.array([[1, 0.5, -2], [0.3, 2, -1]])
    text = """S[1:2, 1:4] ~ mv.car(adj[], w[], num[], omega[, ])
        for (k in 1:2) { for (i in 1:3) { y[k, i] ~ dnorm(S[k, i], 1) } }"""
    model = bmodel.Model(text, MAP | {"omega": omega, "y": y})
    centred = y - y.mean(axis=1, keepdims=True)
    precision = np.kron(omega, LAPLACIAN)
    constant = np.log(np.linalg.det(omega / (2 * np.pi)))
    expected = constant - centred.ravel() @ precision @ centred.ravel() / 2
    assert model.log_density({"S": np.pad(centred, [(0, 0), (0, 1)])}) == pytest.approx(
        expected + stats.norm.logpdf(y - centred).sum()
    )
    means = np.linalg.solve(precision + np.eye(6), centred.ravel()).reshape(2, 3)
    for plan in ("gibbs", "auto"):
        draws = model.sample(1000, seed=1, plan=plan)["S"]
        assert draws.sum(axis=-1) == pytest.approx(0, abs=1e-9)
        for k, i in np.ndindex(2, 3):
            assert_mean(draws[..., k, i], means[k, i])


@pytest.mark.parametrize("nu", [0.5, 1.2, 1.5, 2.5])
def test_a_matern_field_and_its_predictions(nu):
    sites = np.array([[0, 0], [1, 0], [0.2, 1], [0.5, 0.5], [0.9, 0.1]])
    reach = 1.3 * cdist(sites, sites)
    apart = reach + np.eye(5)
    correlation = 2 * (apart / 2) ** nu * special.kv(nu, apart) / special.gamma(nu)
    covariance = np.where(reach > 0, correlation, 1) / 2
    s = np.array([[9, 9, 9], [1.5, 0.2, 3]])
    text = """new[1:2] ~ spatial.pred(m[4:5], x[4:5], y[4:5], s[2, ])
        one ~ spatial.unipred(m[5], x[5], y[5], s[2, 1:3])
        for (t in 1:2) { s[t, 1:3] ~ spatial.matern(m[1:3], x[1:3], y[1:3], t, 1.3, nu) }"""
    mean = np.arange(5) / 3
    model = bmodel.Model(text, {"s": s, "nu": nu, "m": mean, "x": sites[:, 0], "y": sites[:, 1]})
    values = np.append(s[1], [1, 0.4])

    def joint(chosen):
        law = stats.multivariate_normal(mean[chosen], covariance[np.ix_(chosen, chosen)])
        return law.logpdf(values[chosen])

    first = stats.multivariate_normal(mean[:3], 2 * covariance[:3, :3]).logpdf(s[0])
    expected = first + joint([0, 1, 2, 3, 4]) + joint([0, 1, 2, 4]) - joint([0, 1, 2])
    assert model.log_density({"new": values[3:], "one": 0.4}) == pytest.approx(expected)
    with pytest.raises(bmodel.ModelError, match="whole of a Gaussian field"):
        bmodel.Model(text.replace("s[2, 1:3])", "s[2, 1:2])"), model.data)


def partitions_of(n):
    """Each partition, as the labels of its clusters in their order of appearance."""
    for z in product(range(n), repeat=n):
        if all(z[i] <= max(z[:i], default=-1) + 1 for i in range(n)):
            yield np.array(z)


@pytest.mark.parametrize("labels", [4, 3])
def test_a_chinese_restaurant_mixture(labels):
    y = np.array([-2, -1.5, 1, 2.5])
    text = f"""z[1:4] ~ dCRP(conc, size = 4)  conc ~ dunif(0.5, 3)  same <- z[2] == z[3]
        for (k in 1:{labels}) {{ mu[k] ~ dnorm(0, 0.25) }}
        for (i in 1:4) {{ y[i] ~ dnorm(mu[z[i]], 1) }}"""
    conc = np.linspace(0.5, 3, 401)
    weights = {True: 0, False: 0}
    for z in (each for each in partitions_of(4) if each.max() < labels):
        likelihood = stats.multivariate_normal(cov=np.eye(4) + 4 * (z == z[:, None])).pdf(y)
        prior = special.gamma(np.bincount(z)).prod() * conc ** (z.max() + 1) / special.poch(conc, 4)
        weights[z[1] == z[2]] += prior * likelihood
    total = integrate.trapezoid(weights[True] + weights[False])
    fit = bmodel.Model(text, {"y": y}).sample(3000, seed=1, monitor=["same", "conc"])
    assert_mean(fit["same"], integrate.trapezoid(weights[True]) / total)
    assert_mean(fit["conc"], integrate.trapezoid(conc * (weights[True] + weights[False])) / total)


def test_chinese_restaurant_draws_are_shown_without_their_labels():
    text = "z[1:6] ~ dCRP(1.5, 6)  for (k in 1:6) { m[k] ~ dnorm(0, 1) }  first <- m[z[1]]"
    fit = bmodel.Model(text).sample(1000, seed=1)
    assert fit.names == ["first", "n.distinct(z)"]
    z = fit["z"]
    clusters = 1.0 + (np.diff(np.sort(z)) > 0).sum(axis=-1)
    assert (fit.derive("n.distinct(z)") == clusters).all()
    assert_mean(clusters, (1.5 / (1.5 + np.arange(6))).sum())
    assert_mean(z[..., 0], 3.5)
