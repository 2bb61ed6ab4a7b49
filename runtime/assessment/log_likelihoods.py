"""Log likelihoods and replicates at a fit's draws, in bounded memory."""

from collections.abc import Iterable, Iterator, Sequence
from math import prod

import numpy as np

from bmodel.dsl.ir.rows import Floats, Ints
from bmodel.dsl.ir.steps import Step
from bmodel.dsl.predictive.grafting import graft
from bmodel.dsl.predictive.pointwise import Likelihood
from bmodel.runtime.posterior.posterior import Posterior
from bmodel.runtime.statistics.mixing import FEWEST_DRAWS

BLOCK = 20_000_000  # values at a time
BYTES_PER_VALUE = 24  # a double, and two working copies


def chains_and_draws(posterior: Posterior) -> tuple[int, int]:
    """The number of chains, and of the draws in each at which anything can be derived."""
    chains, draws, _ = posterior.draws.states().shape
    return chains, draws


def draws_that_fit(posterior: Posterior, cells: int) -> int:
    """The number of draws in each chain at which this many cells fit in the memory limit."""
    chains, _ = chains_and_draws(posterior)
    draw_bytes = BYTES_PER_VALUE * chains * max(cells, 1)
    return max(int(posterior.settings.max_memory / draw_bytes), FEWEST_DRAWS)


def derive_in_blocks(
    posterior: Posterior, cells: Ints, steps: Sequence[Step] = ()
) -> Iterator[Floats]:
    """The draws of some of the cells at a time, as (cells, chains, draws)."""
    size = max(BLOCK // prod(chains_and_draws(posterior)), 1)
    for start in range(0, len(cells), size):
        yield posterior.derive(cells[start : start + size], steps)


def pointwise_log_likelihoods(
    posterior: Posterior, likelihood: Likelihood, units: Ints | None = None
) -> Iterator[Floats]:
    """Log likelihoods in blocks of (units, chains, draws). What is undefined is impossible."""
    totals = likelihood.totals if units is None else likelihood.totals[units]
    posterior = posterior.scratch()
    cells, steps = graft(posterior.graph.memory, likelihood.memory, likelihood.steps, totals)
    for block in derive_in_blocks(posterior, cells, steps):
        yield np.fmax(block, -np.inf, out=block)


def as_variables(posterior: Posterior, cells: Ints, parts: Iterable[Floats]) -> dict[str, Floats]:
    """Blocks of the cells' draws, as variables of (chains, draws, *shape) with NaN elsewhere."""
    variables = posterior.bound.graph.memory.variables
    by_element: dict[str, Floats] = {}
    start = 0
    for block in parts:
        block_cells = cells[start : start + len(block)]
        start += len(block)
        for name, variable in variables.items():
            elements = block_cells - variable.start
            inside = (elements >= 0) & (elements < variable.size)
            if not inside.any():
                continue
            if name not in by_element:
                by_element[name] = np.full((variable.size, *block.shape[1:]), np.nan)
            # Selecting all of a block would copy it for nothing.
            by_element[name][elements[inside]] = block if inside.all() else block[inside]
    return {name: _shaped(draws, variables[name].shape) for name, draws in by_element.items()}


def _shaped(draws: Floats, shape: tuple[int, ...]) -> Floats:
    """A view as (chains, draws, *shape) of (elements, chains, draws), stored column by column."""
    reversed_axes = draws.reshape(*shape[::-1], *draws.shape[1:])
    return reversed_axes.swapaxes(-1, -2).transpose()
