"""Signs of an improper posterior that R-hat cannot show, since closed-form draws never drift."""

import numpy as np

from bmodel.dsl.ir.evaluator import log_density, run_step, running_order
from bmodel.dsl.ir.flow import Flow
from bmodel.dsl.ir.rows import concat_indices, evenly
from bmodel.dsl.quantities.monitors import names_of
from bmodel.runtime.posterior.posterior import Posterior

PROBED, DRAWS = 6, 8
# A nudge of this share of the draws' spread must not cost this much log density.
NUDGE, DROP = 1e-5, 100


def improper_unknowns(run: Posterior) -> list[str]:
    """Unknowns under flat priors that are infinite, or on a ridge that only rounding ends."""
    graph = run.reductions.plain
    flat = [each for each in graph.unknowns if each.node.distribution.improper]
    cells = concat_indices(evenly(each.cells, PROBED) for each in flat if each.geometry == "free")
    if not len(cells) or run.draws.count < DRAWS:
        return []
    state = np.intersect1d(graph.state, run.bound.graph.state)
    draws = run.derive(state, most=DRAWS).reshape(len(state), -1)
    own = draws[np.searchsorted(state, cells)]
    if not (finite := np.isfinite(own).all(axis=1)).all():
        return names_of(graph.memory, cells[~finite])
    values, steps = graph.memory.values.copy(), running_order(Flow(graph.steps, graph.memory.size))

    def height(cell: int, shift: float) -> float:
        values[state] = draws[:, 0]
        values[cell] += shift
        for step in steps:
            run_step(step, values)
        return log_density((term for term in graph.terms if not term.hard), values)

    level = height(cells[0], 0)
    thin = [
        level - height(cell, NUDGE * np.ptp(row)) > DROP
        for cell, row in zip(cells, own, strict=True)
    ]
    return names_of(graph.memory, cells[thin])
