import numpy as np
import pytest
from scipy import stats

import bmodel


def test_a_heavy_tailed_conditional_is_reached_after_each_jump_above_a_cut():
    y = np.array([1, 1.1, 0.9, 1, 1])
    text = """a ~ dnorm(0, 1e-4)  z ~ dnorm(a, 1)  b ~ dnorm(0, 1e-4)
        for (i in 1:5) { y[i] ~ dt(b + cut(a), 100, 4) }"""
    draws = bmodel.Model(text, {"z": 0, "y": y}).sample(500, seed=1, cores=1).derive("a + b")
    grid = np.linspace(0, 2, 4001)
    density = stats.t.pdf(y[:, None], 4, grid, 0.1).prod(axis=0)
    variance = np.average((grid - 1) ** 2, weights=density)
    assert draws.var() == pytest.approx(variance, rel=4 * np.sqrt(3 / draws.size))
