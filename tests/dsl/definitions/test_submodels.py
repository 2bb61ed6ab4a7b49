"""Distributions that are defined by relations of their own."""

import numpy as np
import pytest
from scipy import stats

import bmodel

WALK = """distribution x[n] ~ dnoisy(drift[n], noise = 1) {
  valid <- n > 1
  level[1] ~ dnorm(0, 1)
  for (t in 2:n) { level[t] ~ dnorm(level[t - 1] + drift[t], 1) }
  for (t in 1:n) { x[t] ~ dnorm(level[t], sd = noise) }
}
"""
Y = np.arange(8.0).reshape(2, 4)
DATA = {"y": Y, "d": [np.nan, np.nan, 0.5, -1]}


def test_a_call_is_its_relations_on_the_parts_that_it_names():
    # The model has the counter t and the variable y.level itself.
    text = "model { y.level <- 2  for (t in 1:2) { y[t, 2:4] ~ dnoisy(d[2:4], y.level + t) } }"
    level = np.array([[0.1, 0.4, -1], [2, 1, 3]])
    expected = stats.norm.logpdf(np.diff(level, prepend=0), [0, 0.5, -1]).sum()
    expected += stats.norm.logpdf(Y[:, 1:], level, [[3], [4]]).sum()
    model = bmodel.Model(WALK + text, DATA)
    assert model.log_density({"y.level2": level}) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("relation", "words"),
    [
        ("y[1, 2:4] ~ dnoisy(d[3:4])", r"matching sizes in y\[1, 2:4\] and d\[3:4\]"),
        ("y[1, 4:4] ~ dnoisy(d[4:4])", "needs n > 1"),
        ("y[1, ] ~ dnoisy(d)", r"d\[2\] is NA"),
        ("y[1, 2:4] ~ dnoisy(d[2:4], -1)", "to be positive"),
        ("y[1, 2:4] ~ dnoisy(e[2:4])", "e is not defined"),
        ("y[1, 2:4] ~ dnoisy()", "takes 2 parameters"),
        ("y[1, 2:4] ~ dnoisy(d[2:4]) T(0, )", "cannot have bounds"),
        ("z <- logdensity.noisy(d[3:4], d[3:4])", "can only follow a ~"),
    ],
)
def test_a_mistake_in_a_call_names_its_line(relation, words):
    with pytest.raises(bmodel.ModelError, match=words) as caught:
        bmodel.Model(f"{WALK}model {{\n{relation}\n}}", DATA)
    assert caught.value.line == 8


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("drift[t]", "drfit[t]", "Did you mean drift"),
        ("valid <- n > 1", "noise <- 2", "cannot define it"),
        ("valid <- n > 1", "lower <- 0", "no meaning here"),
        ("for (t in 1:n) { x[t]", "for (level in 1:n) { x[1]", "already has a meaning"),
    ],
)
def test_mistakes_in_the_definition(old, new, words):
    with pytest.raises(bmodel.ModelError, match=words):
        bmodel.Model(WALK.replace(old, new).replace("level[t], sd", "0, sd") + "model { }")
