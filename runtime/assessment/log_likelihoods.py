"""Log likelihoods and replicates at a fit's draws, in bounded memory."""

from collections.abc import Iterator, Sequence

import numpy as np

from bmodel.dsl.ir.rows import Floats, Ints, ints
from bmodel.dsl.ir.steps import Step
from bmodel.dsl.predictive.grafting import graft
from bmodel.dsl.predictive.pointwise import Likelihood
from bmodel.runtime.posterior.posterior import Posterior

BLOCK = 20_000_000  # values at a time


def shape_of(run: Posterior) -> tuple[int, int]:
    """The chains, and the draws in each at which anything can be derived."""
    chains, draws, _ = run.draws.states().shape
    return chains, draws


def most_for(run: Posterior, count: int) -> int:
    """The draws in each chain at which this many cells fit in the memory limit."""
    return max(int(run.settings.max_memory / (24 * shape_of(run)[0] * max(count, 1))), 4)


def blocks(run: Posterior, cells: Ints, steps: Sequence[Step] = ()) -> Iterator[Floats]:
    """The cells' draws, some at a time."""
    size = max(BLOCK // int(np.prod(shape_of(run))), 1)
    for start in range(0, len(cells), size):
        yield run.derive(cells[start : start + size], steps)


def pointwise(run: Posterior, found: Likelihood, units: Ints | None = None) -> Iterator[Floats]:
    """Blocks of (units, chains, draws). What is undefined is impossible."""
    totals = found.totals if units is None else found.totals[units]
    run = run.scratch()
    for block in blocks(run, *graft(run.graph.memory, found.memory, found.steps, totals)):
        yield np.fmax(block, -np.inf, out=block)


def as_variables(
    run: Posterior, cells: Ints, parts: Iterator[Floats] | Sequence[Floats]
) -> dict[str, Floats]:
    """Blocks of the cells' draws, as whole variables that are NaN elsewhere."""
    arrays, start = dict[str, Floats](), 0
    for block in parts:
        own, start = cells[start : start + len(block)], start + len(block)
        for name, variable in run.bound.graph.memory.variables.items():
            rows = np.flatnonzero((own >= variable.start) & (own < variable.start + variable.size))
            if len(rows):
                if name not in arrays:
                    arrays[name] = np.full((variable.size, *block.shape[1:]), np.nan)
                whole = len(rows) == len(block)
                arrays[name][ints(own[rows]) - variable.start] = block if whole else block[rows]
    variables = run.bound.graph.memory.variables
    return {
        name: flat.reshape(*variables[name].shape[::-1], *flat.shape[1:])
        .swapaxes(-1, -2)
        .transpose()
        for name, flat in arrays.items()
    }
