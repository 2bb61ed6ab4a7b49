"""What `explain` prints is read back, and must change with each node as the joint density does."""

import shutil
import subprocess

import pytest

import bmodel
from support.formulas import conditionals, mismatches, two_points
from support.solvable import PAIRS, SQUARE, X, Y

GROUPS = [1, 1, 2, 3, 3, 2, 1, 2, 3, 1]
DATA = {"y": Y, "N": 10, "X": X, "g": GROUPS, "R": SQUARE, "Y": PAIRS, "a": 2, "b": 3, "n": [3, 2]}
NORMAL = "for (i in 1:N) { y[i] ~ dnorm(mu, tau) }; mu ~ dnorm(0, 0.01); tau ~ dgamma(a, b)"
# With how many closed forms each must print.
MODELS = {
    "normal": (NORMAL, 2),
    "groups": ("""for (i in 1:N) { y[i] ~ dnorm(m[g[i]], sd = s) }; s ~ dunif(0, 10)
        for (j in 1:3) { m[j] ~ dnorm(mu, var = v) }; mu ~ dflat(); v ~ dinvgamma(a, b)""", 4),
    "inner product": ("""for (i in 1:N) { m[i] <- inprod(X[i, ], w[]); y[i] ~ dnorm(m[i], 2) }
        for (k in 1:2) { w[k] ~ dnorm(1, 0.1) }""", 1),
    "named elements": ("""for (i in 1:N) { y[i] ~ dnorm(w[1] - w[2] * X[i, 2], exp(l)) }
        for (k in 1:2) { w[k] ~ dnorm(k, 0.1) }; l ~ dflat()""", 3),
    "chain": ("""x[1] ~ dnorm(0, 1); for (t in 2:N) { x[t] ~ dnorm(r * x[t - 1], 4) }
        for (t in 1:N) { y[t] ~ dnorm(x[t], 1) }; r ~ dunif(-1, 1)""", 3),
    "in pieces": ("""m[1] <- 2 * c; for (i in 2:N) { m[i] <- c + y[i - 1] }; c ~ dnorm(0, 1)
        for (i in 1:N) { y[i] ~ dnorm(m[i], ifelse(i > 4, t, 3 * t)) }; t ~ dexp(1)""", 2),
    "ragged": ("""for (j in 1:2) { r[j] ~ dgamma(a, h)
        for (i in 1:n[j]) { g[i + 3 * j] ~ dpois(i * r[j]) } }; h ~ dgamma(1, 1)""", 2),
    "mixture": ("""for (i in 1:N) { z[i] ~ dcat(w[]); y[i] ~ dnorm(m[z[i]], 4); g[i] ~ dbin(p, 3) }
        w[1:2] ~ ddirch(n[]); for (k in 1:2) { m[k] ~ dnorm(k, 1) }; p ~ dbeta(a, b)""", 3),
    "vectors": ("""for (i in 1:12) { Y[i, 1:2] ~ dmnorm(m[], W[, ]) }; W[1:2, 1:2] ~ dwish(R[, ], 3)
        m[1:2] ~ dmnorm(n[], t * R[, ]); t ~ dgamma(a, b)""", 3),
    "slopes": ("""for (i in 1:N) { y[i] ~ dnorm(w[g[i], 1] + w[g[i], 2] * X[i, 2], 1) }
        for (j in 1:3) { w[j, 1:2] ~ dmnorm(n[], cov = S[, ]) }
        S[1:2, 1:2] ~ dinvwish(R[, ], 4)""", 2),
    "defined": ("""m ~ dhalfnorm(2); p ~ dbeta.mean(0.3, b); a ~ dbin(p, 5)
        for (i in 1:N) { y[i] ~ dnorm(third(m), 1) }""", 2),
    "one element twice": ("""for (i in 1:9) { y[i] ~ dnorm(m[g[i]] + m[g[i + 1]], 1) }
        for (j in 1:3) { m[j] ~ dnorm(0, 1) }""", 0),
    "part of a row": ("p[1:2] ~ ddirch(n[]); p[3] <- 0; a ~ dcat(p[])", 0),
}  # fmt: skip


def model_of(text):
    return bmodel.Model(f"function third(x) {{ k <- 3; return x / k }} model {{ {text} }}", DATA)


@pytest.mark.parametrize("name", MODELS)
def test_each_printed_formula_is_the_full_conditional(name):
    model = model_of(MODELS[name][0])
    text = model.explain(plan="gibbs")
    assert len(list(conditionals(text))) == MODELS[name][1]
    errors = list(mismatches(model, text, two_points(model)))
    assert len({formula for formula, _ in errors}) == MODELS[name][1]
    assert not [(formula, error) for formula, error in errors if not error < 1e-9]


def test_the_textbook_formula_and_that_a_wrong_one_would_be_caught():
    model = model_of(NORMAL)
    text = model.explain()
    assert "tau | rest ~ dgamma(a + N/2, b + sum((y[i] - mu)^2)/2)" in text
    assert "Sums run over i in 1:N." in text
    assert "Plan: " in text
    wrong = mismatches(model, text.replace("a + N/2,", "a + N/2 - 1,"), two_points(model))
    assert max(error for _, error in wrong) > 1e-3


@pytest.mark.parametrize(
    ("text", "term"),
    [
        ("s ~ dgamma(1, 1); for (i in 1:N) { y[i] ~ dgamma(s, 1) }", "lgamma(s), from y[i] ~"),
        ("r ~ dlnorm(0, 1); a ~ dpois(r)", "log(r)^2, from r ~ dlnorm(0, 1)"),
        ("r ~ dgamma(1, 1); a ~ dpois(r) T(1, )", "log(Pr(1 <= a)), from a ~ dpois(r) T(1, )"),
    ],
)
def test_the_term_that_breaks_conjugacy_is_named(text, term):
    assert f"Conjugacy is broken by:\n    {term}" in model_of(text).explain(plan="gibbs")


def test_bounds_follow_the_change_of_variable():
    text = model_of("s ~ dunif(0, 10); for (i in 1:N) { y[i] ~ dnorm(0, sd = s) }").explain()
    assert "1/s^2 | rest ~ dgamma(N/2 - 1/2, sum(y[i]^2)/2) T(0.01, )" in text
    assert "Exact posterior:" in text


AWKWARD = r"""
  I ~ dnorm(0, 1); E ~ dgamma(1, 1); lambda ~ dgamma(1, 1); pi ~ dbeta(1, 1); θ_1.é ~ dnorm(I, E)
  for (S in 1:N) { y[S] ~ dnorm(θ_1.é, /* \end{document} 50% & $ */ lambda) }; a ~ dbin(pi, 3)
  for (k in 1:2) { w[k] ~ dnorm(0, /* \end{document} # */ 1) }; b ~ dnorm(max(w[]), 1)
"""


def test_names_that_mean_something_to_sympy_stay_names():
    model = model_of(AWKWARD)
    errors = list(mismatches(model, model.explain(plan="gibbs"), two_points(model)))
    assert len(errors) == 5
    assert max(error for _, error in errors) < 1e-9


def test_latex_is_escaped_and_compiles(tmp_path):
    document = model_of(AWKWARD).explain(plan="gibbs", format="latex")
    assert document.count(r"\end{document}") == 1
    assert document.isascii()
    assert r"\lambda \mid \textrm{rest} \sim" in document
    if not shutil.which("pdflatex"):
        pytest.skip("pdflatex is not installed")
    (tmp_path / "working.tex").write_text(document)
    command = ["pdflatex", "-halt-on-error", "-interaction=batchmode", "working.tex"]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)


def test_an_unknown_format_is_a_mistake():
    with pytest.raises(bmodel.ModelError, match="text or latex"):
        model_of(NORMAL).explain(format="html")
