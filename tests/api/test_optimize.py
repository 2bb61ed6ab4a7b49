"""Modes and standard errors, against closed forms and dense calculations in SciPy."""

import numpy as np
import pytest
from scipy import optimize, special, stats

import bmodel

RNG = np.random.default_rng(5)
ROWS, GROUPS, ITEMS = 120, 12, 5
X = RNG.normal(size=ROWS)
GROUP, ITEM = np.arange(ROWS) % GROUPS, RNG.integers(ITEMS, size=ROWS)
BY_GROUP, BY_ITEM = np.eye(GROUPS)[GROUP], np.eye(ITEMS)[ITEM]
ETA = 0.3 + 0.7 * X + RNG.normal(0, 1, GROUPS)[GROUP] + RNG.normal(0, 0.8, ITEMS)[ITEM]
Y, Z, COUNTS = RNG.normal(ETA), RNG.binomial(1, special.expit(ETA)), RNG.poisson(np.exp(ETA))
DATA = {"N": ROWS, "x": X, "g": GROUP + 1, "item": ITEM + 1, "y": Y, "z": Z, "n": COUNTS}
FLAT = "a ~ dflat()  b ~ dflat()  "
SPREAD = "s ~ dunif(0, 20)  "
EFFECTS = "for (j in 1:12) { u[j] ~ dnorm(0, 1 / s^2) }  "


def hessian(function, point, step=2e-3):
    moves = step * np.eye(len(point))
    return np.array(
        [
            [
                function(point + i + j) - function(point + i - j)
                - function(point - i + j) + function(point - i - j)
                for j in moves
            ]
            for i in moves
        ]
    ) / (4 * step**2)  # fmt: skip


def assert_is_peak(found, names, log_density, tolerance=2e-3):
    """One of Newton's steps on the true density says how far off the mode is."""
    point = np.array([found[name] for name in names])
    covariance = np.linalg.inv(-hessian(log_density, point))
    moves = 1e-4 * np.eye(len(point))
    gradient = [(log_density(point + each) - log_density(point - each)) / 2e-4 for each in moves]
    errors = np.sqrt(np.diag(covariance))
    assert found.converged
    assert np.abs(covariance @ gradient / errors).max() < tolerance
    assert [found.se[name] for name in names] == pytest.approx(errors, rel=5 * tolerance)


def laplace(joint, size):
    """The log integral by Laplace's method. `joint` gives a value, a gradient and a Hessian."""
    u = np.zeros(size)
    for _ in range(40):
        value, gradient, curvature = joint(u)
        u = u + np.clip(np.linalg.solve(-curvature, gradient), -0.5, 0.5)
    return value - np.linalg.slogdet(-curvature)[1] / 2


def logistic_marginal(fixed, design, spreads):
    def joint(u):
        eta = fixed + design @ u
        p = special.expit(eta)
        value = Z @ eta - np.logaddexp(0, eta).sum() - np.sum((u / spreads) ** 2 / 2)
        curvature = -(design.T * p * (1 - p)) @ design - np.diag(spreads**-2.0)
        return value - np.log(spreads).sum(), design.T @ (Z - p) - u / spreads**2, curvature

    return laplace(joint, len(spreads))


def test_a_mode_is_on_the_unknowns_own_scale_unless_the_jacobian_is_asked_for():
    model = bmodel.Model("p ~ dbeta(2, 20)  y ~ dbin(p, 20)  odds <- p / (1 - p)", {"y": 3})
    found = model.optimize()
    assert found["p"] == pytest.approx(4 / 40, rel=1e-5)
    assert found.se["p"] == pytest.approx(np.sqrt(0.1 * 0.9 / 40), rel=1e-3)
    assert found["odds"] == pytest.approx(1 / 9, rel=1e-5)
    assert found.se["odds"] == pytest.approx(found.se["p"] / 0.9**2, rel=1e-4)
    assert found["logit(p)"] == pytest.approx(special.logit(0.1), rel=1e-5)
    assert model.optimize(jacobian=True)["p"] == pytest.approx(5 / 42, rel=1e-5)


def test_flat_priors_give_least_squares_whatever_the_units():
    design = np.column_stack([np.ones(ROWS), 1e6 + 1e4 * X])
    text = """for (k in 1:2) { b[k] ~ dflat() }  s ~ dunif(0, 20)
        for (i in 1:N) { y[i] ~ dnorm(inprod(X[i, ], b), 1 / s^2) }"""
    found = bmodel.Model(text, DATA | {"X": design}).optimize()
    slopes, (squares,), *_ = np.linalg.lstsq(design, Y)
    errors = np.sqrt(squares / ROWS) * np.linalg.norm(np.linalg.pinv(design), axis=1)
    assert found["b"] == pytest.approx(slopes, rel=1e-4)
    assert found.se["b"] == pytest.approx(errors, rel=2e-3)
    assert found["s"] == pytest.approx(np.sqrt(squares / ROWS), rel=1e-5)
    assert list(found) == list(found.se) == ["b[1]", "b[2]", "s"]
    assert "b" in found
    assert "c" not in found


def test_normal_effects_are_integrated_out_exactly_and_come_back_as_blups():
    likelihood = "e ~ dunif(0, 20)  for (i in 1:N) { y[i] ~ dnorm(a + b * x[i] + u[g[i]], e^-2) }"
    found = bmodel.Model(FLAT + SPREAD + EFFECTS + likelihood, DATA).optimize()

    def covariance(s, e):
        return s**2 * BY_GROUP @ BY_GROUP.T + e**2 * np.eye(ROWS)

    def marginal(point):
        a, b, s, e = point
        residuals, matrix = Y - a - b * X, covariance(s, e)
        return -(residuals @ np.linalg.solve(matrix, residuals) + np.linalg.slogdet(matrix)[1]) / 2

    def blups(point):
        a, b, s, e = point
        return s**2 * BY_GROUP.T @ np.linalg.solve(covariance(s, e), Y - a - b * X)

    assert_is_peak(found, "abse", marginal)
    point = np.array([found[name] for name in "abse"])
    assert found["u"] == pytest.approx(blups(point), abs=1e-6)
    slopes = optimize.approx_fprime(point, blups, 1e-6)
    through_parameters = np.diag(slopes @ np.linalg.inv(-hessian(marginal, point)) @ slopes.T)
    given_them = 1 / (found["s"] ** -2 + BY_GROUP.sum(axis=0) / found["e"] ** 2)
    assert found.se["u"] == pytest.approx(np.sqrt(given_them + through_parameters), rel=5e-3)


@pytest.mark.parametrize(
    ("effects", "term"),
    [(EFFECTS, "u[g[i]]"), ("for (j in 1:12) { u[j] ~ dnorm(0, 1) }  ", "s * u[g[i]]")],
    ids=["centred", "non-centred"],
)
def test_a_logistic_mixed_model_has_laplaces_marginal(effects, term):
    likelihood = f"for (i in 1:N) {{ z[i] ~ dbern(ilogit(a + b * x[i] + {term})) }}"
    found = bmodel.Model(FLAT + SPREAD + effects + likelihood, DATA).optimize()
    assert_is_peak(
        found, "abs", lambda t: logistic_marginal(t[0] + t[1] * X, BY_GROUP, np.full(GROUPS, t[2]))
    )
    assert "Laplace's method: u" in repr(found)


@pytest.mark.parametrize(("work", "tolerance"), [(2e7, 2e-3), (0, 0.05)], ids=["all", "few probes"])
def test_crossed_effects(monkeypatch, work, tolerance):
    monkeypatch.setattr("bmodel.runtime.approximation.laplace.PROBING_WORK", work)
    rest = """t ~ dunif(0, 20)  for (k in 1:5) { v[k] ~ dnorm(0, 1 / t^2) }
        for (i in 1:N) { z[i] ~ dbern(ilogit(a + b * x[i] + u[g[i]] + v[item[i]])) }"""
    found = bmodel.Model(FLAT + SPREAD + EFFECTS + rest, DATA).optimize()
    design = np.hstack([BY_GROUP, BY_ITEM])

    def marginal(t):
        return logistic_marginal(t[0] + t[1] * X, design, np.repeat(t[2:], [GROUPS, ITEMS]))

    assert_is_peak(found, "abst", marginal, tolerance)


def test_effects_that_are_not_normal():
    rest = """for (j in 1:12) { u[j] ~ dlogis(0, 1 / s) }
        for (i in 1:N) { n[i] ~ dpois(exp(a + b * x[i] + u[g[i]])) }"""
    found = bmodel.Model(FLAT + SPREAD + rest, DATA).optimize()

    def marginal(point):
        a, b, s = point

        def joint(u):
            eta, p = a + b * X + u[GROUP], special.expit(u / s)
            value = COUNTS @ eta - np.exp(eta).sum() + np.log(p * (1 - p) / s).sum()
            curvature = -np.diag(np.exp(eta) @ BY_GROUP + 2 * p * (1 - p) / s**2)
            return value, (COUNTS - np.exp(eta)) @ BY_GROUP + (1 - 2 * p) / s, curvature

        return laplace(joint, GROUPS)

    assert_is_peak(found, "abs", marginal)


def test_conjugate_effects_and_labels_are_integrated_out_and_have_no_mode():
    y = np.array([0, 1, 2, 5, 3, 8, 1, 0, 4, 2, 9, 3])
    text = """a ~ dexp(0.1)  b ~ dexp(0.1)  new ~ dbeta(a, b)
        for (j in 1:12) { p[j] ~ dbeta(a, b)  y[j] ~ dbin(p[j], 20) }"""
    found = bmodel.Model(text, {"y": y}).optimize()
    assert_is_peak(found, "ab", lambda t: stats.betabinom.logpmf(y, 20, *t).sum() - t.sum() / 10)
    assert list(found) == ["a", "b"]
    for name in ("p", "new"):
        with pytest.raises(bmodel.ModelError, match="no value at the mode"):
            found[name]

    text = """w ~ dbeta(2, 2)  m ~ dnorm(2, 1)
        for (i in 1:N) { k[i] ~ dbern(w)  y[i] ~ dnorm(m * k[i], 1) }"""

    def mixture(point):
        w, m = point
        rows = w * stats.norm.pdf(Y, m) + (1 - w) * stats.norm.pdf(Y)
        return np.log(rows).sum() + np.log(w * (1 - w)) - (m - 2) ** 2 / 2

    assert_is_peak(bmodel.Model(text, DATA).optimize(), "wm", mixture)


def test_a_spread_whose_mode_is_zero():
    y, se = np.array([28, 8, -3, 7, -1, 1, 18, 12]), np.array([15, 10, 16, 11, 9, 11, 10, 18])
    text = """mu ~ dflat()  tau ~ dunif(0, 100)
        for (j in 1:8) { theta[j] ~ dnorm(mu, tau^-2)  y[j] ~ dnorm(theta[j], se[j]^-2) }"""
    found = bmodel.Model(text, {"y": y, "se": se}).optimize()
    assert found["tau"] == 0
    assert np.isnan(found.se["tau"])
    assert found["mu"] == pytest.approx(np.average(y, weights=se**-2.0), rel=1e-4)
    assert found.se["mu"] == pytest.approx(np.sum(se**-2.0) ** -0.5, rel=1e-3)
    assert found.converged
    assert "at a bound of tau" in found.warnings[0]


def test_the_effects_can_be_named():
    likelihood = "for (i in 1:N) { y[i] ~ dnorm(a + b * x[i], 1 / s^2) }"
    model = bmodel.Model(FLAT + SPREAD + likelihood, DATA)
    squares = np.polyfit(X, Y, 1, full=True)[1][0]
    assert model.optimize(effects="a, b")["s"] ** 2 == pytest.approx(squares / (ROWS - 2), rel=1e-4)
    with pytest.raises(bmodel.ModelError, match="cannot integrate c out"):
        model.optimize(effects=["c"])


def test_the_highest_of_two_modes_is_found_from_the_other():
    found = bmodel.Model("a ~ dnorm(1, 0.1)  y ~ dnorm(a^2, 1)", {"y": 9}).optimize(inits={"a": -3})
    assert_is_peak(found, "a", lambda t: -((t[0] - 1) ** 2) / 20 - (9 - t[0] ** 2) ** 2 / 2)
    assert found["a"] > 0
    assert "1 other mode" in found.warnings[0]


@pytest.mark.parametrize(
    "text",
    [
        FLAT + "for (i in 1:N) { y[i] ~ dnorm(a + b, 1) }",
        FLAT + "for (i in 1:N) { above[i] ~ dbern(ilogit(a + b * x[i])) }",
        "a ~ ddexp(0, 500)  for (i in 1:N) { y[i] ~ dnorm(a, 1) }",
    ],
    ids=["ridge", "separation", "kink"],
)
def test_where_there_is_no_smooth_peak_there_is_no_standard_error(text):
    with pytest.warns(bmodel.ConvergenceWarning, match="no smooth peak in a"):
        found = bmodel.Model(text, DATA | {"above": X > 0}).optimize()
    assert not found.converged
    assert np.isnan(found.se["a"])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("k ~ dpois(3)  w ~ dnorm(sqrt(k), 1)", "mode of k: it is discrete"),
        ("a ~ dnorm(0, 1)  b ~ dnorm(cut(a), 1)  w ~ dnorm(b, 1)", "cut"),
        ("a ~ dnorm(0, 1)  w ~ dnorm(0, 1)", "no continuous parameter"),
    ],
)
def test_a_model_with_no_mode_to_climb_to_is_refused(text, cause):
    with pytest.raises(bmodel.ModelError, match=cause):
        bmodel.Model(text, {"w": 1}).optimize()


def test_labels_name_the_rows():
    text = "for (k in 1:2) { m[k] ~ dflat() }  for (i in 1:3) { y[i] ~ dnorm(m[g[i]], 1) }"
    found = bmodel.Model(text, {"g": ["north", "south", "north"], "y": [1, 5, 2]}).optimize()
    assert found["m[north]"] == pytest.approx(1.5)
    assert "m[south]" in repr(found)
    assert list(found.to_dataframe()["se"]) == pytest.approx([0.5**0.5, 1], rel=1e-4)
