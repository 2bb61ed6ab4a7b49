"""A target gives the model's density at any point, to any number of callers."""

import numpy as np
import pytest
from scipy import special, stats

import bmodel
from bmodel.runtime.target import Target, Unconstrained

TEXT = """model {
    rate ~ dgamma(3, 2)
    share ~ dbeta(2, 5)
    mean <- rate * share
    for (i in 1:3) { y[i] ~ dpois(mean) }
}"""
COUNTS = [0, 2, 1]
STATES = np.array([[[1.5, 0.2], [0.4, 0.9], [7.0, 0.01]]])  # one chain of (rate, share)


def log_joint(rate, share):
    prior = stats.gamma.logpdf(rate, 3, scale=1 / 2) + stats.beta.logpdf(share, 2, 5)
    return prior + stats.poisson.logpmf(COUNTS, rate * share).sum()


EXPECTED = np.array([log_joint(*state) for state in STATES[0]])


@pytest.fixture
def target():
    return Target(bmodel.Model(TEXT, {"y": COUNTS}).bound.graph)


def test_the_kernel_and_the_probe_give_scipys_density(target):
    assert target.log_densities(STATES)[0] == pytest.approx(EXPECTED)
    probe = target.density_probe()
    assert [probe.log_density(state) for state in STATES[0]] == pytest.approx(EXPECTED)
    assert probe.log_density(np.array([1.0, 1.5])) == -np.inf


def test_two_workspaces_do_not_disturb_each_other(target):
    kernel = target.log_density
    first, second = target.workspace(), target.workspace()
    first[target.graph.state] = STATES[0, 0]
    second[target.graph.state] = STATES[0, 1]
    assert kernel(first) == pytest.approx(EXPECTED[0])
    untouched = first.copy()
    assert kernel(second) == pytest.approx(EXPECTED[1])
    np.testing.assert_array_equal(first, untouched)


def test_a_workspace_fixes_the_layout_but_not_that_of_an_extension(target):
    size = target.memory.size
    target.workspace()
    with pytest.raises(AssertionError, match="cannot grow"):
        target.memory.allocate(1)
    assert target.extended().log_densities(STATES)[0] == pytest.approx(EXPECTED)
    assert target.memory.size == size


def test_free_coordinates_map_both_ways_and_carry_their_jacobian(target):
    free = Unconstrained(target)
    rate, share = STATES[0].T
    points = free.points(STATES)
    np.testing.assert_allclose(points[0].T, [np.log(rate), special.logit(share)])
    np.testing.assert_allclose(free.states(points), STATES)
    log_jacobian = np.log(rate * share * (1 - share))
    assert free.log_densities(points)[0] == pytest.approx(EXPECTED + log_jacobian)
