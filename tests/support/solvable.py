"""Models with a closed form, each with expressions whose laws must come out exactly."""

from typing import NamedTuple

import numpy as np

import bmodel

RNG = np.random.default_rng(7)
Y = [1.2, 0.4, 2.9, 1.7, 0.8, 2.2, 1.1, 3.0, 1.9, 0.3]
X = np.column_stack([np.ones(10), np.arange(10.0)])
PAIRS = RNG.normal(size=(12, 2)) @ [[1, 0.6], [0, 1.5]] + [2, -1]
SQUARE = [[2, 0.5], [0.5, 1]]


class Solvable(NamedTuple):
    text: str
    data: dict
    expressions: str

    def model(self) -> bmodel.Model:
        return bmodel.Model(f"model {{ {self.text} }}", self.data)


SOLVABLE = {
    "beta": Solvable(
        "for (k in 1:2) { p[k] ~ dbeta(2, 3); y[k] ~ dbin(p[k], 10) }; z ~ dbin(p[1], 6)",
        {"y": [3, 8]},
        "p[1]; logit(p[2]); p[1] - p[2]; p[1] > p[2]; z; z * p[1]; max(p[1], 0.4)",
    ),
    "truncated beta": Solvable(
        "p ~ dunif(0.2, 0.6); y ~ dbin(p, 10); z ~ dbern(p)", {"y": 7}, "p; z; floor(10 * p)"
    ),
    "slightly truncated": Solvable("p ~ dunif(0, 0.83); y ~ dbin(p, 10)", {"y": 7}, "p"),
    "gamma": Solvable(
        "r ~ dgamma(2, 1); for (i in 1:3) { y[i] ~ dpois(r * t[i]) }; z ~ dpois(2.5 * r)"
        "; w ~ dexp(r)",
        {"y": [3, 0, 9], "t": [1, 0.5, 4]},
        "r; 1 / r; log(r); sqrt(r); z; w; r^3",
    ),
    "censored": Solvable(
        "r ~ dgamma(2, 1); for (i in 1:3) { t[i] ~ dexp(r); c[i] ~ dinterval(t[i], 2) }",
        {"t": [0.5, 1.1, None], "c": [0, 0, 1]},
        "r",
    ),
    "bounded sd": Solvable(
        "s ~ dunif(0, 1.2); for (i in 1:10) { y[i] ~ dnorm(1.5, s^-2) }; z ~ dnorm(0, sd = s)",
        {"y": Y},
        "s; s^2; z",
    ),
    "truncated normal": Solvable(
        "m ~ dnorm(0, 1) T(1.5, ); for (i in 1:10) { y[i] ~ dnorm(m, 1) }", {"y": Y}, "m; exp(m)"
    ),
    "normal hierarchy": Solvable(
        "m ~ dnorm(0, 0.1); for (i in 1:10) { a[i] ~ dnorm(m, 2); y[i] ~ dnorm(a[i], 1) }"
        "; b ~ dnorm(m, 2); k ~ dpois(exp(m))",
        {"y": Y},
        "m; a[3] - b; sum(a[]); a[1] * m; a[1] > a[2] && m > 1.4; k > 3; abs(a[2])",
    ),
    "normal and gamma": Solvable(
        "t ~ dgamma(3, 2); m ~ dnorm(1, 2 * t); for (i in 1:10) { y[i] ~ dnorm(m, t) }"
        "; z ~ dnorm(m, t)",
        {"y": Y},
        "m; t; z; m * sqrt(t); z - m; 2 - 3 * m",
    ),
    "two samples": Solvable(
        "for (k in 1:2) { m[k] ~ dflat(); l[k] ~ dflat() }"
        "; for (i in 1:10) { y[i] ~ dnorm(m[g[i]], exp(-2 * l[g[i]]))"
        "; y2[i] ~ dnorm(m[g[i]], exp(-2 * l[g[i]])) }",
        {"y": Y, "y2": Y[::-1], "g": [1, 1, 2, 2, 1, 2, 1, 2, 2, 1]},
        "m[1]; m[1] - m[2]; l[1] - l[2]",
    ),
    "regression": Solvable(
        "v ~ dinvgamma(3, 2); b[1:2] ~ dmnorm(c(0, 1), cov = v * V[, ])"
        "; for (i in 1:10) { y[i] ~ dnorm(inprod(X[i, ], b[]), var = v) }",
        {"y": [*Y[:9], None], "X": X, "V": SQUARE},
        "b[1]; b[1] + 4 * b[2]; v; y[10]",
    ),
    "dirichlet": Solvable(
        "p[1:4] ~ ddirch(a[]); y[1:4] ~ dmulti(p[], 9); x ~ dcat(p[]); z ~ dcat(p[])",
        {"a": [1, 2, 1, 3], "y": [4, 0, 3, 2], "x": 2},
        "p[2]; p[1] - p[4]; z",
    ),
    "wishart": Solvable(
        "W[1:2, 1:2] ~ dwish(R[, ], 4); for (i in 1:12) { y[i, 1:2] ~ dmnorm(c(2, -1), W[, ]) }"
        "; z[1:2] ~ dmnorm(c(0, 0), 2 * W[, ])",
        {"y": PAIRS, "R": SQUARE},
        "W[1, 1]; W[2, 2]; z[1] - z[2]",
    ),
    "normal and inverse wishart": Solvable(
        "S[1:2, 1:2] ~ dinvwish(R[, ], 4); m[1:2] ~ dmnorm(c(0, 1), cov = S[, ] / 2)"
        "; for (i in 1:12) { y[i, 1:2] ~ dmnorm(m[], cov = S[, ]) }"
        "; z[1:2] ~ dmnorm(m[], cov = S[, ])",
        {"y": PAIRS, "R": SQUARE},
        "m[1]; m[2] - m[1]; S[2, 2]; z[1] + 2 * z[2]",
    ),
    "multivariate regression": Solvable(
        "W[1:2, 1:2] ~ dwish(R[, ], 4); for (k in 1:2) { b[k, 1:2] ~ dmnorm(c(0, 1), 2 * W[, ]) }"
        "; for (i in 1:10) { y[i, 1:2] ~ dmnorm(b[1, ] + i * b[2, ], W[, ]) }",
        {"y": PAIRS[:10], "R": SQUARE},
        "b[1, 2]; b[1, 1] + 3 * b[2, 1]; W[1, 1]",
    ),
    "change point": Solvable(
        "k ~ dcat(rep(1, 5)); a ~ dgamma(2, 1); b ~ dgamma(2, 1)"
        "; for (i in 1:6) { y[i] ~ dpois(ifelse(i <= k, a, b)) }",
        {"y": [4, 5, 3, 1, 2, 0]},
        "k; a; a > b",
    ),
    "spike and slab": Solvable(
        "z ~ dbern(0.5); b ~ dnorm(0, t); t ~ dgamma(3, 2)"
        "; for (i in 1:10) { y[i] ~ dnorm(1.1 + z * b, t) }",
        {"y": Y},
        "z; z * b; t",
    ),
    "network beside a beta": Solvable(
        "p ~ dbeta(2, 2); y ~ dbin(p, 5); z ~ dcat(c(1, 2, 3)); x ~ dnorm(z, 1); w ~ dnorm(z, 4)",
        {"y": 1, "x": 0.5},
        "z; p * z; w",
    ),
    "hidden in a sum": Solvable(
        "for (i in 1:9) { z[i] ~ dbern(i / 10) }; y ~ dbin(0.5, sum(z[]))",
        {"y": 3},
        "z[1]; sum(z[])",
    ),
    "nothing observed": Solvable(
        "a ~ dunif(1, 3); b ~ dweib(2, a); c ~ dlnorm(0, 4); n ~ dpois(3); k ~ dbin(0.4, n)"
        "; p[1:3] ~ ddirch(c(1, 2, 3)); v[1:2] ~ dmnorm(c(0, 1), R[, ]); u ~ dt(1, 2, 9) T(0, 2)",
        {"R": SQUARE},
        "a; b; c; k; p[3]; v[1] - v[2]; u",
    ),
}

# Each looks like one of the above.
UNSOLVABLE = {
    "independent normal prior": "t ~ dgamma(3, 2); m ~ dnorm(1, 2); y ~ dnorm(m, t)",
    "prior scale at another power": "t ~ dgamma(3, 2); m ~ dnorm(1, t^2); y ~ dnorm(m, t)",
    "prior mean moves with the scale": "t ~ dgamma(3, 2); m ~ dnorm(t, t); y ~ dnorm(m, t)",
    "two scales": "t ~ dgamma(3, 2); u ~ dgamma(3, 2); m ~ dnorm(0, u); y ~ dnorm(m, t)",
    "bounded mean": "t ~ dgamma(3, 2); m ~ dnorm(1, t) T(0, ); y ~ dnorm(m, t)",
    "truncated likelihood": "r ~ dgamma(2, 1); y ~ dpois(r) T(1, )",
    "scaled probability": "p ~ dbeta(2, 2); y ~ dbin(0.5 * p, 4)",
    "background rate": "r ~ dgamma(2, 1); y ~ dpois(r + 1)",
    "product of rates": "r ~ dgamma(2, 1); s ~ dgamma(2, 1); y ~ dpois(r * s)",
    "product of means": "a ~ dnorm(0, 1); b ~ dnorm(0, 1); y ~ dnorm(a * b, 1)",
    "unknown shape": "a ~ dgamma(2, 1); y ~ dgamma(a, 1)",
    "ordered means": "a ~ dnorm(0, 1); b ~ dnorm(0, 1); y ~ dconstraint(a < b)",
    "unbounded count": "n ~ dpois(3); y ~ dbin(0.5, n)",
    "improper posterior": "a ~ dflat(); b ~ dflat(); y ~ dnorm(a + b, 1)",
    "improper scale": "m ~ dflat(); l ~ dflat(); y ~ dnorm(m, exp(l))",
    "cut": "a ~ dnorm(0, 1); y ~ dnorm(cut(a), 1)",
    "matrix scale in part": (
        "W[1:2, 1:2] ~ dwish(R[, ], 4); m[1:2] ~ dmnorm(c(0, 1), R[, ])"
        "; v[1:2] ~ dmnorm(m[], W[, ])"
    ),
    "matrix and its inverse": (
        "W[1:2, 1:2] ~ dwish(R[, ], 4); m[1:2] ~ dmnorm(c(0, 1), cov = W[, ])"
        "; v[1:2] ~ dmnorm(m[], W[, ])"
    ),
    "elements swapped": (
        "W[1:2, 1:2] ~ dwish(R[, ], 4); m[1:2] ~ dmnorm(c(0, 1), W[, ])"
        "; v[1:2] ~ dmnorm(c(m[2], m[1]), W[, ])"
    ),
}


def unsolvable(name: str) -> bmodel.Model:
    return bmodel.Model(f"model {{ {UNSOLVABLE[name]} }}", {"y": 1, "v": [1, 2], "R": SQUARE})
