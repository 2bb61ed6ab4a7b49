"""Where a run's chains have got to, as initial values for the same model with more data."""

import numpy as np

from bmodel.dsl.binding.build import BoundModel
from bmodel.dsl.binding.data import Dataset, Datum
from bmodel.dsl.ir.graph import Graph
from bmodel.dsl.ir.memory import Memory
from bmodel.dsl.ir.rows import Floats
from bmodel.runtime.posterior.posterior import Posterior


def last_draws(posterior: Posterior, bound: BoundModel) -> list[Dataset]:
    """Each chain's last draw, as initial values for the model `bound`.

    Elements that are new, or are no longer unknown, are left out.
    """
    memory = posterior.bound.graph.memory
    cells = posterior.reductions.plain.state
    last_states = posterior.draws.states()[:, -1:]
    inits = []
    for draw in posterior.recover(last_states, cells)[:, :, 0].T:
        values = np.full(memory.size, np.nan)
        values[cells] = draw
        inits.append(_as_inits(values, memory, bound.graph))
    return inits


def _as_inits(values: Floats, layout: Memory, graph: Graph) -> Dataset:
    """Values in an old layout, for the graph's unknowns that have the same names and indices."""
    is_unknown = graph.mask(graph.state)
    variables = {}
    for name in layout.variables.keys() & graph.memory.variables.keys():
        old = layout.variables[name].cells
        new = graph.memory.variables[name].cells
        if old.ndim == new.ndim and is_unknown[new].any():
            shared = tuple(slice(min(sizes)) for sizes in zip(old.shape, new.shape, strict=True))
            start = np.full(new.shape, np.nan)
            start[shared] = values[old[shared]]
            variables[name] = Datum(np.where(is_unknown[new], start, np.nan))
    return Dataset(variables)
