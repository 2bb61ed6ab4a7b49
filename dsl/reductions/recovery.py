"""Undoing a graph's rewrites, as far as some cells need."""

from collections.abc import Sequence

from bmodel.dsl.ir.flow import read_by, steps_for
from bmodel.dsl.ir.graph import Graph
from bmodel.dsl.ir.rows import Ints, Mask
from bmodel.dsl.ir.steps import Step


def recovery_phases(
    graph: Graph, cells: Ints, last: Sequence[Step] = ()
) -> list[tuple[list[Step], Mask]]:
    """Sets of steps to run in turn, each with the cells that must be up to date after it.

    The `last` steps come after the model's own, and may read any of its cells.
    """
    wanted = graph.mask(cells)
    phases = []
    for recovery in (last, *(each.steps for each in graph.recoveries)):
        if steps := steps_for(recovery, wanted):
            phases.append((steps, wanted))
            written = graph.mask(*(step.cells for step in steps))
            wanted = (wanted | read_by(len(wanted), steps)) & ~written
    return phases[::-1]
