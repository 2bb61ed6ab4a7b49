"""Models that a program has written out line by line, at several lengths."""

import time
from collections.abc import Callable, Iterator

import numpy as np
from cases import Data
from numpy.random import Generator

import bmodel

LENGTHS = (250, 500, 2000)  # statements
ESS = 400

Written = tuple[list[str], Data]


def effects(rng: Generator, length: int) -> Written:
    counts = rng.poisson(rng.lognormal(1, 0.5, length // 2))
    lines = [f"e{i} ~ dlnorm(centre, 4)  y{i} ~ dpois(e{i})" for i in range(len(counts))]
    return ["centre ~ dnorm(0, 0.1)", *lines], {f"y{i}": y for i, y in enumerate(counts)}


def definitions(rng: Generator, length: int) -> Written:
    lines = [f"x{i + 1} <- decay * x{i} + {rng.random():.3f}" for i in range(length)]
    return ["x0 <- 0", "decay ~ dbeta(2, 2)", *lines, f"y ~ dt(x{length}, 1, 4)"], {"y": 1}


def pairs(rng: Generator, length: int) -> Written:
    counts = rng.integers(21, size=length // 2)
    lines = [f"p{i} ~ dbeta(2, 2)  y{i} ~ dbin(p{i}, 20)" for i in range(len(counts))]
    return lines, {f"y{i}": y for i, y in enumerate(counts)}


def long_sum(rng: Generator, length: int) -> Written:
    terms = " + ".join(f"{rng.random():.3f} * b{i}" for i in range(length))
    lines = [f"b{i} ~ dnorm(0, 1)" for i in range(length)]
    return [*lines, f"y ~ dnorm({terms}, 0.01)"], {"y": 3}


FAMILIES: list[Callable[[Generator, int], Written]] = [effects, definitions, pairs, long_sum]


def statement_times(seed: int) -> Iterator[tuple[str, dict[str, float]]]:
    """The seconds to read each model, and to fit it under each plan."""
    for family in FAMILIES:
        for length in LENGTHS:
            lines, data = family(np.random.default_rng(seed), length)
            began = time.perf_counter()
            model = bmodel.Model("\n".join(lines), data)
            seconds = {"read": time.perf_counter() - began}
            for plan in ("auto", "gibbs"):
                began = time.perf_counter()
                model.sample(seed=seed, ess=ESS, plan=plan)
                seconds[plan] = time.perf_counter() - began
            yield f"{family.__name__}, {length:,}", seconds
