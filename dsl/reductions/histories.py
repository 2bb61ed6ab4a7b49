"""Indicators of a process's past, such as "not yet recruited", as unknowns of their own.

A state that depends on all those before it cannot be summed out. If it does so only through such
an indicator, then the state and the indicator together are a Markov chain, which can.
"""

from dataclasses import replace

import numpy as np

from bmodel.dsl.ir.expr import apply, load
from bmodel.dsl.ir.flow import Flow, read_by, restrict_steps, steps_for
from bmodel.dsl.ir.graph import Graph, Term, Unknown
from bmodel.dsl.ir.rows import concat_indices
from bmodel.dsl.ir.steps import Assign, Step
from bmodel.dsl.simplify.normal_form import simplify_steps
from bmodel.dsl.simplify.ranges import Ranges
from bmodel.dsl.simplify.totals import as_running_totals, may_nest


def add_histories(graph: Graph) -> Graph | None:
    """The graph with an unknown and a condition for each row of a recursion of indicators."""
    discrete = [each for each in graph.unknowns if each.discrete]
    if not discrete:
        return None
    steps = _discrete_recursions(graph)
    groups = Flow(steps, graph.memory.size).groups
    recursion = [step for group in groups if group.links for step in group.units]
    plain = [step for step in recursion if isinstance(step, Assign) and not step.combine]
    is_read = read_by(graph.memory.size, steps)
    nodes = [each.node for each in discrete if is_read[each.cells].any()]
    if not nodes or not recursion or plain != recursion:
        return None

    cells = concat_indices(step.cells for step in recursion)
    indicators = Unknown(nodes[0], cells[:, None], np.zeros(len(cells)), np.ones(len(cells)), True)
    unknowns = (*graph.unknowns, indicators)
    ranges = Ranges(graph.memory, unknowns, (step for step in steps if step not in recursion))
    pieces = [piece for step in plain for piece in step.pieces]
    if not all(ranges.of(piece.value).binary for piece in pieces):
        return None
    conditions = [
        Term(piece.cells, apply("eq", load(piece.cells), piece.value), nodes[0], "support")
        for piece in pieces
    ]
    others = restrict_steps(graph.steps, ~graph.mask(cells) & ~graph.memory.known)
    return replace(graph, steps=tuple(others), terms=(*graph.terms, *conditions), unknowns=unknowns)


def _discrete_recursions(graph: Graph) -> list[Step]:
    """The recursions and running totals of discrete unknowns alone, with the steps above them."""
    memory = graph.memory
    flow = Flow(steps_for(graph.steps, read_by(memory.size, graph.terms)), memory.size)
    found = [step for each in flow.groups for step in each.units if each.links or may_nest(step)]
    if not found:
        return []
    smooth = flow.below(graph.mask(*(each.cells for each in graph.unknowns if not each.discrete)))
    wanted = graph.mask(*(step.cells for step in found if not smooth[step.cells].any()))
    steps, inliner = simplify_steps(memory, steps_for(flow.units, wanted), graph.unknowns)

    # Once an animal has been seen it is known to be recruited, and needs no indicator.
    cells = concat_indices(step.cells for step in steps)
    low, high, _ = inliner.ranges.of_cells(cells)
    memory.fix(cells[low == high], low[low == high])
    open_steps = restrict_steps(steps, ~memory.known)
    return [part for step in open_steps for part in as_running_totals(step, memory.size)]
