"""Draws apart from the run that made them, as values of the model's own unknowns.

These are what a saved fit keeps: the unknowns that cannot be drawn forward, whatever the plan.
"""

import numpy as np

from bmodel.dsl.ir.graph import Unknown
from bmodel.dsl.ir.rows import Floats
from bmodel.dsl.quantities.monitors import names_of
from bmodel.runtime.posterior.posterior import Posterior


def unknown_names(posterior: Posterior) -> list[str]:
    """The name of each value in a model state."""
    graph = posterior.reductions.plain
    names = []
    for unknown in graph.unknowns:
        if graph.memory.variable_at(unknown.first[0]):
            names += names_of(graph.memory, unknown.cells)
        else:
            names += _hidden_names(unknown)
    return names


def _hidden_names(unknown: Unknown) -> list[str]:
    """Names for what no variable holds, such as a `dpick`'s choice: its place and loop counters."""
    node = unknown.node
    place = f"{node.name}@{node.span.line}:{node.span.column}"
    counters = node.frame.counters.values()
    return [
        ",".join([place, *(f"{counter[row]:.0f}" for counter in counters)])
        for row in np.searchsorted(node.first, unknown.first)
    ]


def model_states_of(posterior: Posterior) -> tuple[Floats, int]:
    """The model states as (cells, chains, draws), and the stride between their draws."""
    if (monitored := posterior.monitored_states()) is not None:
        return monitored, 1
    cells = posterior.reductions.plain.state
    draws = posterior.draws
    stride = draws.stride
    while draws.count / stride > posterior.most_states(len(cells)):
        stride *= 2
    # Of the kept states, those whose draws are multiples of the new stride.
    first = -draws.kept.start % stride // draws.stride
    which = slice(first, None, stride // draws.stride)
    if posterior.has_model_states:
        return draws.states()[:, which].transpose(2, 0, 1), stride
    return posterior.derive_at(which, cells), stride
