"""Draws of any expression, from a run that has ended."""

from collections.abc import Sequence

import numpy as np

from bmodel.dsl.ir.flow import read_by, restrict_steps, steps_for
from bmodel.dsl.ir.rows import Floats, Ints, Mask, concat_indices
from bmodel.dsl.ir.steps import Step
from bmodel.dsl.quantities.queries import add_expressions
from bmodel.grammar import tree
from bmodel.runtime.posterior.posterior import Posterior


def from_monitors(run: Posterior, cells: Ints, last: Sequence[Step], usable: Mask) -> Floats | None:
    """The cells at every draw, if they follow from the `usable` cells, which are monitored."""
    graph, model = run.graph, run.bound.graph
    wanted = graph.mask(cells)
    steps = steps_for([*restrict_steps(model.steps, ~usable), *last], wanted)
    read = (read_by(len(wanted), steps) | wanted) & ~graph.memory.known
    if (read & ~usable)[model.state].any():
        return None
    places = np.flatnonzero((read & usable)[run.monitors.cells])
    kernel = run.target.compile_steps(steps, cells)
    states = run.draws.columns(places).transpose(1, 2, 0)
    return run.replay(run.target, kernel, cells, states, run.monitors.cells[places])


def cell_draws(run: Posterior, cells: Ints, last: Sequence[Step] = ()) -> Floats:
    """As (cells, chains, draws): at every draw if the monitors suffice, or else at kept states."""
    run = run.scratch()
    watched = run.graph.mask(run.monitors.cells)
    # The column of a `<-` node may differ by rounding from the text, which would break a tie.
    preferred = watched & run.graph.mask(run.bound.graph.state, cells)
    for usable in (preferred, watched):
        if (columns := from_monitors(run, cells, last, usable)) is not None:
            return columns
    return run.derive(cells, last)


def expression_draws(run: Posterior, expressions: Sequence[tree.Expression]) -> list[Floats]:
    """Joint draws, each as (chains, draws, *shape)."""
    run = run.scratch()
    found = add_expressions(run.bound, expressions, run.scope(), holes=True)
    columns = cell_draws(run, concat_indices(found.cells), found.steps)
    parts = np.split(columns, np.cumsum([each.size for each in found.cells])[:-1])
    return [
        part.transpose(1, 2, 0).reshape(columns.shape[1:] + own.shape)
        for part, own in zip(parts, found.cells, strict=True)
    ]
