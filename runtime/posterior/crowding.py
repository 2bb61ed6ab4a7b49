"""Figures that turn on how near to a bound a draw lies, where doubles cannot say.

A draw that is nearer to 0 or 1 than any double is kept at the last one. That keeps its mass, but
not its logarithm, nor its order among others like it.
"""

from dataclasses import replace

import numpy as np

from bmodel.dsl.ir.expr import load
from bmodel.dsl.ir.flow import read_by, steps_for
from bmodel.dsl.ir.rows import Floats, Ints, Mask, ints
from bmodel.dsl.ir.steps import Piece
from bmodel.dsl.quantities.queries import add_expressions
from bmodel.grammar import tree
from bmodel.grammar.errors import Code, ModelError
from bmodel.runtime.posterior.expressions import cell_draws
from bmodel.runtime.posterior.posterior import Posterior
from bmodel.runtime.target import Target
from bmodel.stdlib.primitives import BELOW_ONE, TINY

TRIED_DRAWS = 64
LARGEST_FACTOR = 1000  # by which a draw is moved further from its bound
NEGLIGIBLE = 1e-6  # a change in a value, outright or as a share of its spread


def check_resolved(posterior: Posterior, subject: tree.Expression, draws: Floats) -> None:
    """Refuse an average of these draws of the subject if it depends on where doubles end."""
    posterior = posterior.scratch()
    model = posterior.bound.graph
    lowered = add_expressions(posterior.bound, [subject], posterior.scope(), holes=True)
    cells = lowered.cells[0].ravel()
    wanted = posterior.graph.mask(cells)
    steps = steps_for([*model.steps, *lowered.steps], wanted)
    is_read = (read_by(len(wanted), steps) | wanted) & posterior.graph.mask(model.state)
    crowded = _crowded_cells(posterior, is_read)
    if not len(crowded):
        return

    unknowns = np.flatnonzero(is_read)
    target = Target(replace(model, memory=lowered.memory, steps=tuple(steps)))
    probe = target.probe([Piece(cells, load(cells))], inputs=unknowns)
    states = cell_draws(posterior, unknowns).reshape(len(unknowns), -1).T
    suspects = np.flatnonzero(_is_at_last_double(states).any(axis=1))
    finite = np.where(np.isfinite(draws), draws, 0).reshape(-1, len(cells))
    tolerance = NEGLIGIBLE * (1 + finite.std(axis=0))
    rng = np.random.default_rng(0)
    for state in states[rng.permutation(suspects)[:TRIED_DRAWS]]:
        at_bound = probe.move_to(state)[cells]
        inside = probe.move_to(_moved_inward(state, rng))[cells]
        with np.errstate(all="ignore"):
            has_changed = (np.abs(inside - at_bound) > tolerance).any()
        if has_changed:
            raise ModelError(
                f"this depends on how near {model.memory.name(crowded[0])} is to its bound, "
                "and many of its draws are nearer than a number can show",
                subject.span,
                hint="Give its prior a larger shape, or put the prior on its log or its logit.",
                code=Code.LIMIT,
            )


def _crowded_cells(posterior: Posterior, among: Mask) -> Ints:
    """Monitored cells that are at the last double more often than Monte Carlo error would hide."""
    monitored = posterior.monitors.cells
    places = np.flatnonzero(among[monitored])
    if not len(places):
        return ints([])
    columns = posterior.draws.columns(places).reshape(len(places), -1)
    is_crowded = _is_at_last_double(columns).sum(axis=1) > np.sqrt(columns.shape[1])
    return ints(monitored[places[is_crowded]])


def _is_at_last_double(draws: Floats) -> Mask:
    return np.isin(draws, [TINY, BELOW_ONE])


def _moved_inward(state: Floats, rng: np.random.Generator) -> Floats:
    """The state with whatever is at the last double a little further from its bound."""
    factors = rng.integers(2, LARGEST_FACTOR, len(state))
    moved = np.where(state == TINY, TINY * factors, 1 - (1 - BELOW_ONE) * factors)
    return np.where(_is_at_last_double(state), moved, state)
