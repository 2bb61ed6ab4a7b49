"""Figures that turn on how near to a bound a draw lies, where doubles cannot say.

A draw that is nearer to 0 or 1 than any double is kept at the last one. That keeps its mass, but
not its logarithm, nor its order among others like it.
"""

import numpy as np

from bmodel.dsl.ir import evaluator
from bmodel.dsl.ir.flow import read_by, steps_for
from bmodel.dsl.ir.rows import Floats, Mask
from bmodel.dsl.quantities.queries import add_expressions
from bmodel.grammar import tree
from bmodel.grammar.errors import ModelError
from bmodel.runtime.posterior.expressions import cell_draws
from bmodel.runtime.posterior.posterior import Posterior
from bmodel.stdlib.primitives import BELOW_ONE, TINY

TRIED_DRAWS = 64
MOST_STEPS = 1000  # how many times further from its bound a draw is moved, at most
NEGLIGIBLE = 1e-6  # a change in a value, outright or as a share of its spread


def is_at_last_double(draws: Floats) -> Mask:
    return np.isin(draws, [TINY, BELOW_ONE])


def is_often(marks: Mask) -> Mask:
    """For each row, whether it marks more draws than Monte Carlo error would hide."""
    return np.asarray(marks.sum(axis=-1) > np.sqrt(marks.shape[-1]))


def moved_inward(state: Floats, generator: np.random.Generator) -> Floats:
    steps = generator.integers(2, MOST_STEPS, len(state))
    moved = np.where(state == TINY, TINY * steps, 1 - (1 - BELOW_ONE) * steps)
    return np.where(is_at_last_double(state), moved, state)


def check_resolved(run: Posterior, subject: tree.Expression, draws: Floats) -> None:
    """Refuse an average of these draws of the subject if it depends on where doubles end."""
    run = run.scratch()
    model = run.bound.graph
    found = add_expressions(run.bound, [subject], run.scope(), holes=True)
    cells = found.cells[0].ravel()
    wanted = run.graph.mask(cells)
    steps = steps_for([*model.steps, *found.steps], wanted)
    read = (read_by(len(wanted), steps) | wanted) & run.graph.mask(model.state)
    places = np.flatnonzero(read[run.monitors.cells])
    if not len(places):
        return
    columns = run.draws.columns(places).reshape(len(places), -1)
    crowded = run.monitors.cells[places[is_often(is_at_last_double(columns))]]
    if not len(crowded):
        return

    unknowns = np.flatnonzero(read)
    states = cell_draws(run, unknowns).reshape(len(unknowns), -1)
    suspects = np.flatnonzero(is_at_last_double(states).any(axis=0))
    generator = np.random.default_rng(0)
    finite = np.where(np.isfinite(draws), draws, 0).reshape(-1, len(cells))
    tolerance = NEGLIGIBLE * (1 + finite.std(axis=0))

    def value_at(state: Floats) -> Floats:
        values = found.memory.values.copy()
        values[unknowns] = state
        return evaluator.run_steps(steps, values)[cells]

    for state in states[:, generator.permutation(suspects)[:TRIED_DRAWS]].T:
        with np.errstate(all="ignore"):
            change = np.abs(value_at(moved_inward(state, generator)) - value_at(state))
        if (change > tolerance).any():
            raise ModelError(
                f"this depends on how near {model.memory.name(crowded[0])} is to its bound, "
                "and many of its draws are nearer than a number can show",
                subject.span,
                hint="Give its prior a larger shape, or put the prior on its log or its logit.",
            )
