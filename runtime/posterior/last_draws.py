"""Where a run's chains have got to, as initial values for the same model with more data."""

import numpy as np

from bmodel.dsl.binding.build import Bound
from bmodel.dsl.binding.data import Dataset, Datum
from bmodel.runtime.posterior.posterior import Posterior


def last_draws(run: Posterior, bound: Bound) -> list[Dataset]:
    """For each chain. Elements that are new, or are no longer unknown, are left out."""
    before, after, cells = run.bound.graph.memory, bound.graph.memory, run.reductions.plain.state
    states = run.draws.states()[:, -1:]
    last = run.recover(states, cells)[:, :, 0].T
    unknown, inits = bound.graph.mask(bound.graph.state), []
    for draw in last:
        values, own = np.full(before.size, np.nan), {}
        values[cells] = draw
        for name in before.variables.keys() & after.variables.keys():
            old, new = before.variables[name].cells, after.variables[name].cells
            if old.ndim == new.ndim and unknown[new].any():
                shared = tuple(map(slice, map(min, old.shape, new.shape)))
                start = np.full(new.shape, np.nan)
                start[shared] = values[old[shared]]
                own[name] = Datum(np.where(unknown[new], start, np.nan))
        inits.append(Dataset(own))
    return inits
