"""Draws of any cells or expressions, whether or not they were monitored."""

from collections.abc import Sequence

import numpy as np

from bmodel.dsl.ir.flow import read_by, restrict_steps, steps_for
from bmodel.dsl.ir.rows import Floats, Ints, Mask, concat_indices
from bmodel.dsl.ir.steps import Step
from bmodel.dsl.quantities.queries import add_expressions
from bmodel.grammar import tree
from bmodel.runtime.posterior.posterior import Posterior


def expression_draws(posterior: Posterior, expressions: Sequence[tree.Expression]) -> list[Floats]:
    """Joint draws of the expressions, each as (chains, draws, *shape)."""
    posterior = posterior.scratch()
    lowered = add_expressions(posterior.bound, expressions, posterior.scope(), holes=True)
    columns = cell_draws(posterior, concat_indices(lowered.cells), lowered.steps)
    parts = np.split(columns, np.cumsum([cells.size for cells in lowered.cells])[:-1])
    return [
        part.transpose(1, 2, 0).reshape(columns.shape[1:] + cells.shape)
        for part, cells in zip(parts, lowered.cells, strict=True)
    ]


def cell_draws(posterior: Posterior, cells: Ints, last: Sequence[Step] = ()) -> Floats:
    """The cells as (cells, chains, draws), after the model's steps and then those in `last`.

    They come at every draw if the monitors suffice, and otherwise at the kept states.
    """
    posterior = posterior.scratch()
    graph = posterior.graph
    monitored = graph.mask(posterior.monitors.cells)
    # The column of a `<-` node may differ by rounding from the text, which would break a tie.
    preferred = monitored & graph.mask(posterior.bound.graph.state, cells)
    for usable in (preferred, monitored):
        if (columns := _from_monitors(posterior, cells, last, usable)) is not None:
            return columns
    return posterior.derive(cells, last)


def _from_monitors(
    posterior: Posterior, cells: Ints, last: Sequence[Step], usable: Mask
) -> Floats | None:
    """The cells at every draw, if they follow from the `usable` cells, which are monitored."""
    target = posterior.target
    model = posterior.bound.graph
    wanted = target.graph.mask(cells)
    steps = steps_for([*restrict_steps(model.steps, ~usable), *last], wanted)
    needed = (read_by(len(wanted), steps) | wanted) & ~target.memory.known
    if (needed & ~usable)[model.state].any():
        return None
    monitored = posterior.monitors.cells
    places = np.flatnonzero((needed & usable)[monitored])
    kernel = target.compile_steps(steps, cells)
    inputs = posterior.draws.columns(places).transpose(1, 2, 0)
    return posterior.replay(target, kernel, cells, inputs, monitored[places])
