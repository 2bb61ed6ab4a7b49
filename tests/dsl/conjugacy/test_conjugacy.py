"""Every derived full conditional differs from the oracle's joint density by a constant."""

import pytest

from bmodel.dsl.conjugacy import conditionals
from bmodel.runtime.mcmc.rules import closed_form
from bmodel.runtime.mcmc.selection.candidates import Candidates
from support.oracle import Case, check_closed_forms, check_everything

DATA = {
    "N": 5,
    "y": [0.3, -1.2, 2.5, 0.9, 1.4],
    "t": [0.5, 1.2, 2.0, 0.1, 3.3],
    "k": [0, 2, 1, 4, 3],
    "b": [1, 0, 1, 1, 0],
    "c": [1, 3, 3, 2, 3],
    "x": [1.0, 0.0, -2.0, 0.5, 3.0],
    "g": [1, 2, 2, 1, 2],
    "ones": [1, 1, 1],
    "R": [[2, 0.5], [0.5, 1]],
    "Y": [[0.1, 1.0], [1.5, -0.3], [0.7, 0.2], [-1.0, 0.4], [2.0, 1.1]],
    "M": [[2, 0, 1], [1, 1, 1], [0, 0, 3], [1, 2, 0], [3, 0, 0]],
}
NORMAL = {"normal", "normal block"}
LABELS = "for (i in 1:N) { z[i] ~ dcat(ones[1:2]) }"


def case(prior, child):
    return Case(f"model {{ {prior}\n for (i in 1:N) {{ {child} }} }}", DATA)


# The prior, the child in row i, and the families that `a` must be found to have.
CONJUGATE = [
    ("a ~ dbeta(2, 3)", "b[i] ~ dbern(a)", {"beta"}),
    ("a ~ dunif(0, 1)", "k[i] ~ dbin(1 - a, 6)", {"beta"}),
    ("a ~ dunif(0.2, 0.9)", "k[i] ~ dnegbin(a, 2)", {"beta"}),
    ("a ~ dgamma(2, 3)", "k[i] ~ dpois(t[i] * a)", {"gamma"}),
    ("a ~ dexp(1)", "t[i] ~ dweib(2, 3 * a)", {"gamma"}),
    ("a ~ dgamma(2, 3)", "t[i] ~ dgamma(2, a)", {"gamma"}),
    ("a ~ dgamma(2, 3)", "y[i] ~ ddexp(0, a)", {"gamma"}),
    ("a ~ dgamma(2, 3)", "t[i] ~ dpar(a, 0.05)", {"gamma"}),
    ("a ~ dgamma(2, 3)  v <- 1 / a", "y[i] ~ dnorm(0, t[i] / v)", {"gamma"}),
    ("a ~ dgamma(2, 3)  m[1] <- 0  m[2] <- 1", "Y[i, ] ~ dmnorm(m, a * R)", {"gamma"}),
    ("a ~ dinvgamma(2, 3)", "y[i] ~ dnorm(1, var = a)", {"inverse gamma"}),
    ("a ~ dunif(0, 10)  tau <- pow(a, -2)", "y[i] ~ dnorm(0, tau)", {"gamma in its power -2"}),
    ("a ~ dunif(0, 10)", "y[i] ~ dnorm(0, 1 / (a * a))", {"gamma in its power -2"}),
    ("a ~ dflat()", "y[i] ~ dnorm(0, sd = exp(a))", {"gamma in exp(-2 x)"}),
    ("a ~ dnorm(1, 2)", "y[i] ~ dnorm(2 + x[i] * a, 3)", NORMAL),
    ("a ~ dnorm(1, 2)", "y[i] ~ dnorm(a + x[i] * a, 3)", NORMAL),
    ("a ~ dnorm(1, 2)", "t[i] ~ dlnorm(a / 2, 3)", NORMAL),
    ("a ~ dunif(-1, 2)", "y[i] ~ dnorm(a, 3)", {"normal"}),
    ("a ~ dexp(1)", "y[i] ~ dnorm(a, 3)", {"normal"}),
    ("a[1] <- 0  a[2] ~ dnorm(0, 1)", "y[i] ~ dnorm(a[g[i]], 1)", NORMAL),
    (f"for (j in 1:2) {{ a[j] ~ dnorm(j, 1) }} {LABELS}", "y[i] ~ dnorm(a[z[i]], 1)", NORMAL),
    (
        f"for (j in 1:2) {{ a[j] ~ dnorm(0, 1) }} {LABELS}",
        "y[i] ~ dnorm(a[z[i]] + a[g[i]], 1)",
        NORMAL,
    ),
    (f"for (j in 1:2) {{ a[j] ~ dgamma(2, j) }} {LABELS}", "y[i] ~ dnorm(0, a[z[i]])", {"gamma"}),
    (
        "a[1] ~ dnorm(0, 1)  for (j in 2:N) { a[j] ~ dnorm(a[j - 1], 2) }",
        "y[i] ~ dnorm(a[i], 1)",
        NORMAL,
    ),
    ("a[1:2] ~ dmnorm(ones[1:2], R)", "Y[i, ] ~ dmnorm(a, R %*% R)", NORMAL),
    ("a[1:2] ~ dmnorm(ones[1:2], R)", "y[i] ~ dnorm(inprod(Y[i, ], a), 2)", NORMAL),
    ("a[1:3] ~ ddirch(ones)", "c[i] ~ dcat(a)", {"Dirichlet"}),
    ("a[1:3] ~ ddirch(ones)", "M[i, ] ~ dmulti(a, 3)", {"Dirichlet"}),
    (
        f"for (j in 1:2) {{ a[j, 1:3] ~ ddirch(ones) }} {LABELS}",
        "c[i] ~ dcat(a[z[i], ])",
        {"Dirichlet"},
    ),
    ("a[1:2, 1:2] ~ dwish(R, 3)", "Y[i, ] ~ dmnorm(ones[1:2], a)", {"Wishart"}),
    (
        "a[1:2, 1:2] ~ dwish(R, 3)  S <- inverse(a)",
        "Y[i, ] ~ dmnorm(ones[1:2], cov = 2 * S)",
        {"Wishart"},
    ),
    ("a[1:2, 1:2] ~ dinvwish(R, 3)", "Y[i, ] ~ dmnorm(ones[1:2], cov = a)", {"Inverse Wishart"}),
    (
        f"for (j in 1:2) {{ a[j, 1:2, 1:2] ~ dwish(R, 3) }} {LABELS}",
        "Y[i, ] ~ dmnorm(ones[1:2], a[z[i], , ])",
        {"Wishart"},
    ),
]
LOOK_ALIKES = [
    ("a ~ dnorm(1, 2)", "y[i] ~ dnorm(a, 1 / (1 + a^2))"),
    ("a ~ dgamma(2, 2)", "y[i] ~ dnorm(1 / a, a)"),
    ("a ~ dnorm(1, 2)", "y[i] ~ dnorm(a + a * x[i] * a, 1)"),
    ("a ~ dgamma(2, 2)", "k[i] ~ dpois(a * t[i] * a)"),
    ("a ~ dgamma(2, 2)", "k[i] ~ dpois(a + t[i])"),
    ("a ~ dgamma(2, 2)", "t[i] ~ dgamma(a, 1)"),
    ("a ~ dbeta(2, 2)", "b[i] ~ dbern(a * a)"),
    ("a ~ dbeta(2, 2)", "b[i] ~ dbern(0.5 * a)"),
    ("a ~ dnorm(1, 2)", "y[i] ~ dnorm(a, 1) T(-2, )"),
    ("a ~ dgamma(2, 2)", "c[i] ~ dpois(a) T(1, )"),
    ("a ~ dbeta(2, 2)", "c[i] ~ dbin(a, 4) T(1, )"),
    ("a ~ dnorm(1, 2)", "y[i] ~ dnorm(ifelse(a > x[i], a, 0), 1)"),
    ("a ~ dnorm(1, 2)", "y[i] ~ dt(a, 1, 4)"),
    ("a ~ dnorm(1, 2)", "y[i] ~ dnorm(x[1 + step(a)] * a, 1)"),
    ("a[1:3] ~ ddirch(ones)", "c[i] ~ dcat(a * t[1:3])"),
    ("a[1:3] ~ ddirch(ones)", "g[i] ~ dcat(a[1:2])"),
    ("for (j in 1:3) { a[j] ~ dgamma(2, 1) }", "c[i] ~ dcat(a)"),
    ("a[1:2, 1:2] ~ dwish(R, 3)", "Y[i, ] ~ dmnorm(ones[1:2], a + R)"),
    ("a[1:2, 1:2] ~ dwish(R, 3)", "Y[i, ] ~ dmnorm(ones[1:2], cov = a)"),
    ("a[1:2, 1:2] ~ dwish(R, 3)", "y[i] ~ dnorm(0, a[1, 1])"),
]


@pytest.mark.parametrize(("prior", "child", "families"), CONJUGATE)
def test_conjugate(prior, child, families):
    assert check_closed_forms(case(prior, child))["a"] == families


@pytest.mark.parametrize(("prior", "child"), LOOK_ALIKES)
def test_models_that_only_look_conjugate(prior, child):
    example = case(prior, child)
    assert check_closed_forms(example)["a"] == set()
    check_everything(example)


def test_a_child_that_bounds_its_parent_truncates_it():
    example = case("a ~ dgamma(2, 1)", "k[i] ~ dpois(a)  t[i] ~ dunif(0, a)")
    assert check_closed_forms(example)["a"] == {"gamma"}
    assert example.tidy.unknowns[0].lower == [max(DATA["t"])]


def test_elements_of_one_plate_are_judged_apart():
    example = case(
        "for (j in 1:2) { a[j] ~ dgamma(2, 1) }", "k[i] ~ dpois(a[1])  t[i] ~ dgamma(a[2], 1)"
    )
    plan = Candidates(example.reductions, {}).gibbs(example.tidy, "")
    assert sorted((claim.title, len(claim.unknowns[0])) for claim in plan.claims) == [
        ("conjugate draw: gamma", 1),
        ("slice sampling", 1),
    ]


def test_the_check_can_fail(monkeypatch):
    right = conditionals.sum_by_site
    monkeypatch.setattr(conditionals, "sum_by_site", lambda *args: right(*args) * 1.001)
    with pytest.raises(AssertionError, match="gamma"):
        check_closed_forms(case("a ~ dgamma(2, 3)", "k[i] ~ dpois(a)"))


def test_only_the_vector_that_is_ranked_is_drawn_by_elements():
    example = case(
        """a[1:2] ~ dmnorm(ones[1:2], R)  c[1:2] ~ drank(a[])
        v[1:2] ~ dmnorm(ones[1:2], R)""",
        "y[i] ~ dt(v[1], 1, 4)",
    )
    found = closed_form.conjugate_numbers(example.tidy, example.tidy.unknowns)
    assert [(claim.unknowns[0].node.name, claim.title) for claim in found] == [
        ("a", "conjugate draw: truncated normal")
    ]
