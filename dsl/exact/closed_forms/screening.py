"""A quick look, at one row of each term, that rules most models out. It rules out no exact one."""

from math import prod

import numpy as np

from bmodel.dsl.conjugacy.gaussian import may_be_gaussian
from bmodel.dsl.conjugacy.statistics import SYMBOLIC
from bmodel.dsl.ir.expr import Expr, fold, loads, postorder, take
from bmodel.dsl.ir.flow import Flow
from bmodel.dsl.ir.graph import Graph, Unknown
from bmodel.dsl.ir.rows import Ints, Mask, concat_indices, ints
from bmodel.dsl.ir.steps import Assign, Call

MOST_CASES = 256  # combinations of discrete values, each of which is solved on its own
COUNTED_ROWS = 64  # of a plate: far more than can pass that limit
A_MATRIX = -1  # in place of the cell of a scale

# How an expression depends on the continuous unknowns.
FREE = 0
COLLECTABLE = 1
OPAQUE = 2


def may_be_exact(graph: Graph, most_cases: int) -> bool:
    """Whether solving the model is worth a try."""
    if not all(is_finite(each) for each in graph.unknowns if each.discrete):
        return False
    if all(each.discrete for each in graph.unknowns):
        return True
    if is_mixed(graph):
        return case_count(graph) <= most_cases
    return _has_one_scale_each(graph) and not _has_conditions(graph)


def is_finite(unknown: Unknown) -> bool:
    """Whether a discrete unknown is a plate of numbers with finitely many values."""
    return unknown.scalar and bool(np.isfinite(unknown.upper - unknown.lower).all())


def is_mixed(graph: Graph) -> bool:
    """Whether discrete and continuous unknowns meet in a term."""
    discrete = [each.cells for each in graph.unknowns if each.discrete]
    continuous = [each.cells for each in graph.unknowns if not each.discrete]
    if not discrete or not continuous:
        return False
    flow = Flow(graph.steps, graph.memory.size)
    one, other = (flow.below(graph.mask(*cells)) for cells in (continuous, discrete))
    return any((term.reads(one) & term.reads(other)).any() for term in graph.terms)


def case_count(graph: Graph) -> float:
    """The combinations of values of the discrete unknowns, as far as each plate's first rows go."""
    sizes = (each.upper - each.lower + 1 for each in graph.unknowns if each.discrete)
    return prod(float(size) for plate in sizes for size in plate[:COUNTED_ROWS])


def _is_collectable(expr: Expr, continuous: Mask) -> bool:
    """Whether the marked cells pass only through operations that statistics are collected in."""

    def visit(node: Expr, args: list[int]) -> int:
        if node.op == "load":
            return COLLECTABLE if continuous[node.array[0]] else FREE
        worst = max(args, default=FREE)
        return worst if worst == FREE or node.op in SYMBOLIC else OPAQUE

    return fold(expr, visit) != OPAQUE


def _some_cells_read(graph: Graph, roots: list[Expr], unknown: Mask) -> Ints:
    """The cells that these load, and some of what any sums among those add up."""
    cells = concat_indices(leaf.array for leaf in loads(*roots))
    sums = cells[~unknown[cells]][:2]
    adding = (step for step in graph.steps if isinstance(step, Assign) and step.combine == "add")
    read = [cells]
    for piece in (piece for step in adding for piece in step.pieces):
        for cell in sums:
            if len(rows := np.flatnonzero(piece.cells == cell)[:1]):
                read += [leaf.array for leaf in loads(take(piece.value, rows))]
    return concat_indices(read)


def _has_one_scale_each(graph: Graph) -> bool:
    """Whether no term has two unknowns that are not normal, and no normal one meets two."""
    is_normal = graph.mask()
    scale = np.zeros(graph.memory.size, dtype=np.int64)  # by cell: the scale that it is, or 0
    for call in (step for step in graph.steps if isinstance(step, Call)):
        scale[call.cells] = A_MATRIX
    for unknown in (each for each in graph.unknowns if not each.discrete):
        if may_be_gaussian(unknown):
            is_normal[unknown.table] = True
        elif unknown.geometry in ("free", "definite"):
            scale[unknown.table] = unknown.table if unknown.geometry == "free" else A_MATRIX
    continuous = is_normal | (scale > 0)
    scales_met: dict[int, set[int]] = {}
    for term in (term for term in graph.terms if not term.hard):
        value = take(term.value, ints([0]))
        cells = _some_cells_read(graph, [value], continuous)
        exponentials = [node for node in postorder(value) if node.op == "exp"]
        exponents = _some_cells_read(graph, exponentials, continuous)
        log_scales = exponents[is_normal[exponents]]
        scales = {*scale[cells].tolist(), *log_scales.tolist()} - {0}
        if len(scales) > 1 or not _is_collectable(value, continuous):
            return False
        for cell in set(cells[is_normal[cells]].tolist()) - scales:
            if scales_met.setdefault(cell, scales) != scales:
                return False
    return True


def _has_conditions(graph: Graph) -> bool:
    """Whether a hard term reads a continuous unknown. Mere bounds are no longer terms."""
    if not (hard := [term for term in graph.terms if term.hard]):
        return False
    cells = graph.mask(*(each.cells for each in graph.unknowns if not each.discrete))
    below = Flow(graph.steps, graph.memory.size).below(cells)
    return any(term.reads(below).any() for term in hard)
