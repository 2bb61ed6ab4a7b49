"""How the costs of a series or a map grow with ten times its steps or areas."""

import multiprocessing
import resource
import tempfile
import time
import warnings
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from cases import case_of

import bmodel

ROWS = {"arma": 2000, "regimes": 2000, "volatility": 1000, "areas": 1000}
SWEEPS = 200


def fitted(name: str, rows: int, seed: int) -> bmodel.Fit:
    with tempfile.TemporaryDirectory() as folder:
        case = case_of(name, rows, seed, Path(folder))
    model = bmodel.load(case.model, case.data)
    return model.sample(10, chains=2, cores=1, seed=seed, monitor=case.monitor)


def costs(name: str, rows: int, seed: int) -> dict[str, float]:
    """CPU seconds and peak memory, beyond those of the libraries. It needs a process of its own."""
    warnings.simplefilter("ignore", bmodel.SamplingNotice)
    fitted(name, 50, seed)
    libraries = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    began = time.process_time()
    fit = fitted(name, rows, seed)
    warmed_up = time.process_time()
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    fit.extend(5 * SWEEPS)  # past the draws that warm-up has already made
    sampling = time.process_time()
    fit.extend(SWEEPS)
    return {
        "until the first draw": warmed_up - began,
        "one sweep": time.process_time() - sampling,
        "memory": peak - libraries,
    }


def growth_factors(seed: int) -> Iterator[tuple[str, dict[str, float]]]:
    context = multiprocessing.get_context("forkserver")  # a spawned process keeps its parent's peak
    with ProcessPoolExecutor(1, context, max_tasks_per_child=1) as processes:
        for name, rows in ROWS.items():
            small, large = (processes.submit(costs, name, n * rows, seed).result() for n in (1, 10))
            factors = {cost: large[cost] / small[cost] for cost in small}
            yield f"{name}, from {rows:,}", factors
