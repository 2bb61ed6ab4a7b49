"""Shortcuts for the tests of definitions."""

import numpy as np

import bmodel
from bmodel.api.libraries import library_for

FALSE_ALARM = 1e-6


def library_of(text):
    return library_for(bmodel.parse(text, "defs.bmodel"), None)


def value(definitions, expression, **data):
    return bmodel.evaluate(expression, data, library=library_of(definitions))


def simulated(call, count=20_000, definitions=""):
    """Independent draws, made by a data block, which needs no sampler."""
    text = f"{definitions} data {{ for (i in 1:{count}) {{ y[i] ~ {call} }} }} model {{ z <- y }}"
    memory = bmodel.Model(text, seed=1).bound.graph.memory
    return memory.values[memory.variables["y"].cells]


def follows(draws, cdf):
    """Whether the empirical CDF is inside the Dvoretzky-Kiefer-Wolfowitz band."""
    points, counts = np.unique(draws, return_counts=True)
    gap = np.abs(np.cumsum(counts) / len(draws) - cdf(points)).max()
    return gap < np.sqrt(np.log(2 / FALSE_ALARM) / (2 * len(draws)))
