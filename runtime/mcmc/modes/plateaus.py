"""The plateau that a vague prior leaves where a likelihood has a limit at a bound.

On the log scale, dgamma(0.001, 0.001) is flat for a thousand units below the peak. A likelihood
that is small there but not zero gives that stretch real mass, which local steps seldom enter.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from bmodel.dsl.ir.graph import Unknown
from bmodel.dsl.ir.rows import Floats, concat_indices
from bmodel.dsl.reductions.log_scales import is_log_scale
from bmodel.runtime.mcmc.chains import Update
from bmodel.runtime.mcmc.plans import Plan
from bmodel.runtime.mcmc.rules.lines import LineSet, line_moves
from bmodel.runtime.mcmc.samplers import slicing
from bmodel.stdlib.native.tasks import aligned_copy

FAR = 50.0  # a log or a logit at which a likelihood has reached its limit
STEEPEST = 0.4  # fall of the log density for each unit. The tail of dbeta(1/2, 1/2) is ordinary
DEEPEST = 30.0  # below a chain's log density: no move of one coordinate reaches a deeper plateau
PROBED_CELLS = 16  # of each plate, which stand for all of it


@dataclass(frozen=True)
class Plateau:
    """A tail of one log-scale coordinate, along which the log density falls only slowly."""

    unknown: Unknown
    cell: int
    far: float  # a value of the cell that lies on it
    height: float  # the log density there, less that at the point from which it was seen


def plateaus_of(plan: Plan, values: Floats) -> Iterator[Plateau]:
    """The plateaus that can be seen from the state in a workspace."""
    for unknown in filter(is_log_scale, plan.graph.unknowns):
        probe = aligned_copy(values)
        here = plan.log_density(probe)
        stride = 1 + len(unknown.cells) // PROBED_CELLS
        for cell, far in product(unknown.cells[::stride], (-FAR, FAR)):
            probe[cell] = far
            height = plan.log_density(probe)
            probe[cell] = 2 * far
            slope = (height - plan.log_density(probe)) / FAR
            probe[cell] = values[cell]
            if 0 < slope < STEEPEST:
                yield Plateau(unknown, cell, far, height - here)


def long_moves(plan: Plan, workspaces: Sequence[Floats]) -> list[Update]:
    """A slice update that spans all magnitudes, for the nodes that have a plateau within reach.

    It takes one coordinate at a time, so it serves where each of many has a plateau of its own.
    """
    seen = (each for values in workspaces for each in plateaus_of(plan, values))
    near = [each for each in seen if each.height > -DEEPEST]
    unknowns = list(dict.fromkeys(each.unknown for each in near))
    if not unknowns:
        return []
    cells = concat_indices(unknown.cells for unknown in unknowns)
    plan.target = plan.target.extended()
    graph = replace(plan.graph, memory=plan.target.memory)
    lines = LineSet.along_cells(cells, np.full(len(cells), slicing.STRETCHED))
    (move,) = line_moves(graph, lines)
    names = ", ".join(dict.fromkeys(unknown.node.name for unknown in unknowns))
    plan.title += f", with long moves toward the bounds of {names}"
    return [Update(move.task, 1, move.cost)]
