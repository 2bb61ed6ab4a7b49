"""Draws apart from the run that made them, as values of the model's own unknowns."""

import numpy as np

from bmodel.dsl.ir.rows import Floats
from bmodel.dsl.quantities.monitors import names_of
from bmodel.runtime.posterior.posterior import Posterior


def unknown_names(posterior: Posterior) -> list[str]:
    """Of a restored state. The hidden choice of a `dpick` is named by its place in the text."""
    graph, names = posterior.reductions.plain, list[str]()
    for unknown in graph.unknowns:
        if graph.memory.variable_at(unknown.first[0]):
            names += names_of(graph.memory, unknown.cells)
            continue
        node = unknown.node
        rows = np.searchsorted(node.first, unknown.first)
        counters = [[f"{x:.0f}" for x in each[rows]] for each in node.frame.counters.values()]
        place = [f"{node.name}@{node.span.line}:{node.span.column}"] * len(rows)
        names += map(",".join, zip(place, *counters, strict=True))
    return names


def own_states(posterior: Posterior) -> tuple[Floats, int]:
    """Joint draws of a restored state as (cells, chains, draws), and the stride between them."""
    if (shown := posterior.shown_state()) is not None:
        return shown, 1
    cells, draws = posterior.reductions.plain.state, posterior.draws
    stride = draws.stride
    while draws.count / stride > posterior.most_states(len(cells)):
        stride *= 2
    first = -draws.kept.start % stride // draws.stride
    which = slice(first, None, stride // draws.stride)
    if posterior.has_model_states:
        return draws.states()[:, which].transpose(2, 0, 1), stride
    return posterior.derive_at(which, cells), stride
