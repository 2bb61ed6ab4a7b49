import numpy as np
import pytest

import bmodel
from support.grids import PLANS, fitted

RNG = np.random.default_rng(0)
SEEN = RNG.random((30, 5)) < 0.3 * (RNG.random((30, 1)) < 0.6)
HISTORIES = np.column_stack([np.ones(30), SEEN])

# Models whose priors almost never give a state that fits the data.
HARD = {
    "occupancy": (
        """psi ~ dunif(0, 1)  p ~ dunif(0, 1)
        for (i in 1:30) { z[i] ~ dbern(psi)  for (j in 1:5) { y[i, j] ~ dbern(z[i] * p) } }""",
        {"y": SEEN},
    ),
    "capture-recapture": (
        """s ~ dunif(0, 1)  p ~ dunif(0, 1)
        for (i in 1:30) {
            z[i, 1] <- 1
            for (t in 2:6) { z[i, t] ~ dbern(s * z[i, t - 1])  y[i, t] ~ dbern(p * z[i, t]) }
        }""",
        {"y": HISTORIES},
    ),
    "N-mixture": (
        """log(m) <- a  a ~ dnorm(0, 0.001)  p ~ dunif(0, 1)
        for (i in 1:20) { n[i] ~ dpois(m)  for (j in 1:3) { y[i, j] ~ dbin(p, n[i]) } }""",
        {"y": RNG.poisson(300, (20, 3))},
    ),
    "censored": (
        """r ~ dgamma(0.001, 0.001)  k ~ dexp(0.001)
        for (i in 1:4) { t[i] ~ dweib(k, r)  over[i] ~ dinterval(t[i], 5000) }""",
        {"t": [1200, None, 3100, None], "over": [0, 1, 0, 1]},
    ),
    "ordered": (
        """for (k in 1:5) { c[k] ~ dnorm(0, 1e-6) }
        for (i in 1:12) {
            p[i, 1] <- ilogit(c[1])  p[i, 6] <- 1 - ilogit(c[5])
            for (k in 2:5) { p[i, k] <- ilogit(c[k]) - ilogit(c[k - 1]) }
            y[i] ~ dcat(p[i, ])
        }""",
        {"y": [1, 2, 3, 4, 5, 6] * 2},
    ),
    "latent intervals": (
        """for (k in 1:3) { u[k] ~ dnorm(0, 0.01) }  c <- sort(u)
        for (i in 1:40) { z[i] ~ dnorm(0, 1)  y[i] ~ dinterval(z[i], c) }""",
        {"y": [0, 1, 2, 3] * 10},
    ),
    "each truncated by the last": (
        """u[1] ~ dnorm(0, 0.1)  for (k in 2:30) { u[k] ~ dnorm(0, 0.1) T(, u[k - 1]) }
        for (k in 1:30) { y[k] ~ dnorm(u[k], 1) }""",
        {"y": np.linspace(2, -2, 30)},
    ),
    "each uniform above the last": (
        """u[1] ~ dunif(0, 50)  for (k in 2:30) { u[k] ~ dunif(u[k - 1], 50) }
        for (k in 1:30) { y[k] ~ dnorm(u[k], 1) }""",
        {"y": np.arange(30)},
    ),
    "bounded by the data": (
        "a ~ dnorm(0, 1e-4)  w ~ dexp(1)  for (i in 1:3) { y[i] ~ dunif(a, a + w) }",
        {"y": [500, 540, 520]},
    ),
    "a large count less its removals": (
        """m ~ dgamma(0.01, 0.01)  n ~ dpois(m)  p ~ dunif(0, 1)  left[1] <- n
        for (t in 1:3) { y[t] ~ dbin(p, left[t])  left[t + 1] <- left[t] - y[t] }""",
        {"y": [90_000, 41_000, 22_000]},
    ),
    "correlations one by one": (
        """for (j in 1:12) {
            for (k in (j + 1):12) { r[j, k] ~ dunif(-1, 1)  S[j, k] <- r[j, k]  S[k, j] <- r[j, k] }
            S[j, j] <- 1
        }
        y ~ dmnorm.vcov(rep(0, 12), S)""",
        {"y": np.linspace(-1, 1, 12)},
    ),
    "an order that the data oppose": (
        """for (k in 1:15) { u[k] ~ dnorm(0, 0.01)  y[k] ~ dnorm(u[k], 1) }
        one ~ dbern(prod(step(u[1:14] - u[2:15])))""",
        {"y": np.arange(15), "one": 1},
    ),
    "a constraint that summing hides": (
        """q ~ dbeta(1, 1)  r ~ dgamma(0.01, 0.01)
        for (i in 1:8) {
            sick[i] ~ dbern(q)  tested[i] ~ dbern(0.9 * sick[i] + 0.01)  onset[i] ~ dexp(r)
            well[i] ~ dbern(1 - sick[i] * step(200 - onset[i]))  carrier[i] ~ dbern(sick[i] / 2)
        }""",
        {"tested": [1] * 8, "well": [1] * 8, "carrier": [1, 0] * 4},
    ),
    "a population that guesses make explode": (
        """g ~ dunif(-4, 4)  first ~ dpois(20)  n[1] <- first
        for (t in 2:25) {
            born[t] ~ dpois(n[t - 1] * exp(g * (n[t - 1] - 60)))  left[t] ~ dbin(0.5, n[t - 1])
            n[t] <- born[t] + left[t]  y[t] ~ dlnorm(log(n[t]), 100)
        }""",
        {"y": [None, *range(40, 64)]},
    ),
    "a sum": ("for (j in 1:3) { x[j] ~ dbin(0.1, 40) }  s ~ sum(x)", {"s": 111}),
    "a probability on the log scale": (
        """a ~ dnorm(0, 1e-6)  b ~ dnorm(0, 1e-6)
        for (i in 1:4) { y[i] ~ dbin(exp(a + b * x[i]), 20) }""",
        {"x": [-20, 5, 30, 90], "y": [3, 5, 9, 19]},
    ),
}


@pytest.mark.parametrize("plan", PLANS)
@pytest.mark.parametrize("name", HARD)
def test_hard_models_start_by_themselves(name, plan):
    text, data = HARD[name]
    for seed in range(2):
        fit = fitted(text, data, plan=plan, draws=2, warmup=0, seed=seed)
        values = {v: fit.derive(v)[0, 0] for v in {n.name for n in fit.model.bound.graph.nodes}}
        unknown = {
            v: np.where(np.isnan(np.array(data.get(v, np.nan), float)), x, np.nan)
            for v, x in values.items()
        }
        assert np.isfinite(fit.model.log_density(unknown))


@pytest.mark.parametrize("plan", PLANS)
def test_vague_priors_give_sane_and_different_starts(plan):
    text = """
        a ~ dnorm(0, 1.0E-10)  tau ~ dgamma(1e-6, 1e-6)
        for (i in 1:3) { b[i] ~ dnorm(a, tau)  y[i] ~ dpois(exp(b[i])) }"""
    fit = fitted(text, {"y": [3, 9, 4]}, plan=plan, draws=1, warmup=0, chains=8)
    assert np.abs(fit["b"]).max() < 15
    assert len(np.unique(fit["b[1]"])) == 8


def test_loadings_take_their_sign_from_the_data():
    text = """
        load[1] <- 1  for (j in 2:4) { load[j] ~ dnorm(0, 0.01) }
        spread ~ dgamma(1, 1)  for (j in 1:4) { noise[j] ~ dgamma(1, 1) }
        for (i in 1:150) {
            score[i] ~ dnorm(0, spread)
            for (j in 1:4) { y[i, j] ~ dnorm(load[j] * score[i], noise[j]) }
        }"""
    rng, signs = np.random.default_rng(1), np.array([1, 1, -1, 1])
    y = rng.normal(size=(150, 1)) * signs + rng.normal(0, 0.5, (150, 4))
    fit = fitted(text, {"y": y}, plan="gibbs", draws=1, warmup=20, chains=16)
    assert (np.sign(fit.derive("load")[:, 0]) == signs).all()


TWO_MODES = "x ~ dunif(-100, 100)  s ~ dexp(1)  y ~ dnorm(x^2, 1e4)"


@pytest.mark.parametrize(
    "inits",
    [[{"x": -50}, {"x": 50, "s": 2}], lambda chain: {"x": 100 * chain - 150}],
    ids=["list", "function"],
)
def test_each_chain_takes_its_own_partial_inits(inits):
    fit = fitted(TWO_MODES, {"y": 2500}, inits=inits, draws=1, warmup=0)
    assert np.allclose(fit["x"].mean(axis=1), [-50, 50], atol=0.01)


@pytest.mark.parametrize(
    ("text", "data", "inits", "mentions"),
    [
        (
            "n ~ dbin(0.5, 4)  y ~ dbin(0.5, n)",
            {"y": 6},
            None,
            ["dbin needs y = 6 to be at most n = ", "line 1: n ~ dbin(0.5, 4)"],
        ),
        (
            "a ~ dunif(0, 1)  y ~ dunif(0, a)",
            {"y": 2},
            None,
            ["dunif needs y = 2 to be at most a = ", "line 1: a ~ dunif(0, 1)"],
        ),
        (
            "z ~ dbern(0.5)  u ~ dbern(z)  v ~ dbern(1 - z)",
            {"u": 1, "v": 1},
            None,
            ["no valid starting values", "= 1 is impossible under dbern(0)", "closest with z = "],
        ),
        (
            "z ~ dbern(0.5)  y ~ dbern(0.3 * z)",
            {"y": 1},
            {"z": 0},
            ["with z = 0: y = 1 is impossible", "Leave them out"],
        ),
        (
            "s ~ dunif(0, 5)  y ~ dnorm(0, s)",
            {"y": 1},
            {"s": 7},
            ["dunif needs s = 7 to be at most 5"],
        ),
        (
            "s ~ dunif(0, 5)  y ~ dnorm(0, s)",
            {"y": 1},
            {"y": 3},
            ["y is given an initial value, but the data fix it at 1"],
        ),
        (
            "s ~ dunif(0, 5)  t <- 2 * s",
            {},
            {"t": 3},
            ["t is given an initial value, but it is computed"],
        ),
        ("s ~ dunif(0, 5)", {}, {"s": [1, 2]}, ["s is a single number", "a vector of length 2"]),
    ],
)
def test_an_impossible_start_names_the_conflict(text, data, inits, mentions):
    with pytest.raises(bmodel.ModelError) as caught:
        fitted(text, data, inits=inits)
    told = "\n".join(line for line in str(caught.value).splitlines() if "model {" not in line)
    assert all(each in told for each in mentions), told
