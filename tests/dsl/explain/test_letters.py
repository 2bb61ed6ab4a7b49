"""Posteriors in letters are those of the textbooks."""

import pytest

import bmodel

POSTERIORS = {
    "p ~ dbeta(a, b)  y ~ dbin(p, n)": "Beta(a + y, b + n - y)",
    "for (i in 1:n) { y[i] ~ dpois(r) }  r ~ dgamma(a, b)": "Gamma(a + sum(y[i]), rate = b + n)",
    "y ~ dnorm(m, t)  m ~ dnorm(c, p)": "Normal((c*p + t*y)/(p + t), precision = p + t)",
    "p[1:K] ~ ddirch(a[])  y[1:K] ~ dmulti(p[], n)": "Dirichlet(a[] + y[1:K])",
}


@pytest.mark.parametrize("text", POSTERIORS)
def test_a_conjugate_posterior(text):
    assert f"its posterior is:\n    {POSTERIORS[text]}" in bmodel.explain(text)


def test_a_full_conditional_is_not_called_the_posterior():
    working = bmodel.explain("y ~ dnorm(m, t)  m ~ dnorm(c, p)  t ~ dgamma(a, b)")
    assert "t | rest ~ dgamma(1/2 + a, b + (y - m)^2/2)" in working
    assert "posterior" not in working


def test_no_made_up_value_shows_in_a_bound():
    working = bmodel.explain("p ~ dunif(low, high)  y ~ dbin(p, n)")
    assert "depends on the values of the letters" in working
    assert "0." not in working


def test_with_all_the_numbers_the_plan_is_shown_too():
    text, data = "p ~ dbeta(1, 2)  y ~ dbin(p, 5)", {"y": 2}
    assert bmodel.explain(text, data) == bmodel.Model(text, data).explain()
