"""A zeros or ones trick is known by its structure, whatever its variable is called."""

import pytest

import bmodel
from bmodel.dsl.predictive.tricks import is_trick

PRIORS = "a ~ dnorm(0, 1)  b ~ dnorm(0, 1)  s ~ dgamma(2, 2)  p ~ dbeta(1, 1)  k ~ dcat(c(1, 1, 1))"
TRICKS = [
    (0, "dpois(1000 + log(s) + pow((x[i] - a) / s, 2) / 2)"),
    (0, "dpois(log(s) + pow((x[i] - a) / s, 2) / 2)"),
    (0, "dpois(1 + pow(x[i] - a, 2) / 2)"),
    (0, "dpois(1000 + s * x[i])"),
    (0, "dpois(2 - x[k])"),
    (1, "dbern(s * exp(-s * x[i]))"),
    (1, "dbern(exp(-abs(x[i] - a)) / 10)"),
    (1, "dbin(dnorm(x[i], a, s) / 1000, 1)"),
    (1, "dbern(step(a - b))"),
]
REAL_DATA = [
    (0, "dpois(s)"),
    (0, "dpois(s * x[i])"),
    (0, "dpois(s + 0.5)"),
    (0, "dpois(x[i] * exp(a + b * x[i]))"),
    (0, "dpois(a + b * x[i])"),
    (1, "dbern(p)"),
    (1, "dbern(a + b * x[i])"),
    (1, "dbern(ilogit(a + b * x[i]))"),
    (1, "dbern(1 - pow(1 - p, x[i]))"),
    (1, "dbern(0.25 + 0.75 * phi(a))"),
    (1, "dbin(dnorm(x[i], a, s) / 1000, 5)"),
    (2, "dpois(1000 + log(s))"),
]


def found(name, value, law):
    text = f"for (i in 1:3) {{ {name}[i] ~ {law} }}  {PRIORS}"
    bound = bmodel.Model(text, {name: [value] * 3, "x": [0.5, 1, 3]}).bound
    (node,) = (node for node in bound.graph.nodes if node.observed)
    return is_trick(bound, node)


@pytest.mark.parametrize(("value", "law"), TRICKS)
def test_a_trick_is_found_under_a_plain_name(value, law):
    assert found("w", value, law)


@pytest.mark.parametrize(("value", "law"), REAL_DATA)
def test_real_data_are_no_trick_under_a_suggestive_name(value, law):
    assert not found("zeros.trick", value, law)
