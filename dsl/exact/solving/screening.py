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

MOST_CASES = 256
FIRST, A_MATRIX = ints([0]), -1


def is_finite(unknown: Unknown) -> bool:
    return unknown.scalar and bool(np.isfinite(unknown.upper - unknown.lower).all())


def is_mixed(graph: Graph) -> bool:
    """Whether discrete and continuous unknowns meet in a term."""
    sides = [[each.cells for each in graph.unknowns if each.discrete == kind] for kind in (0, 1)]
    if not all(sides):
        return False
    flow = Flow(graph.steps, graph.memory.size)
    continuous, discrete = (flow.below(graph.mask(*cells)) for cells in sides)
    return any((term.reads(continuous) & term.reads(discrete)).any() for term in graph.terms)


def case_count(graph: Graph) -> float:
    """The combinations of values of the discrete unknowns, as far as 64 of each plate show."""
    plates = (each for each in graph.unknowns if each.discrete)
    return prod(float(size) for each in plates for size in (each.upper - each.lower + 1)[:64])


def is_algebraic(expr: Expr, continuous: Mask) -> bool:
    def visit(node: Expr, args: list[int]) -> int:
        """0 if free of the cells, 1 if they can be collected, and 2 if not."""
        if node.op == "load":
            return int(continuous[node.array[0]])
        return max(args, default=0) * (1 if node.op in SYMBOLIC else 2)

    return fold(expr, visit) < 2


def cells_behind(graph: Graph, roots: list[Expr], unknown: Mask) -> Ints:
    """The cells that these load, and some of what any sums among those add up."""
    cells = concat_indices(leaf.array for leaf in loads(*roots))
    found = [cells]
    for step in graph.steps if len(sums := cells[~unknown[cells]]) else ():
        for piece in step.pieces if isinstance(step, Assign) and step.combine == "add" else ():
            for cell in sums[:2]:
                if len(rows := np.flatnonzero(piece.cells == cell)[:1]):
                    found += [leaf.array for leaf in loads(take(piece.value, rows))]
    return concat_indices(found)


def has_one_scale_each(graph: Graph) -> bool:
    """A term may have one unknown that is not normal, and a normal one always meets the same."""
    normal, scale = graph.mask(), np.zeros(graph.memory.size, dtype=np.int64)
    for call in (step for step in graph.steps if isinstance(step, Call)):
        scale[call.cells] = A_MATRIX
    for unknown in (each for each in graph.unknowns if not each.discrete):
        if may_be_gaussian(unknown):
            normal[unknown.table] = True
        elif unknown.geometry in ("free", "definite"):
            scale[unknown.table] = unknown.table if unknown.geometry == "free" else A_MATRIX
    continuous, met = normal | (scale > 0), dict[int, set[int]]()
    for term in (term for term in graph.terms if not term.hard):
        value = take(term.value, FIRST)
        cells = cells_behind(graph, [value], continuous)
        curved = cells_behind(graph, [n for n in postorder(value) if n.op == "exp"], continuous)
        scales = {*scale[cells].tolist(), *curved[normal[curved]].tolist()} - {0}
        if len(scales) > 1 or not is_algebraic(value, continuous):
            return False
        for cell in set(cells[normal[cells]].tolist()) - scales:
            if met.setdefault(cell, scales) != scales:
                return False
    return True


def has_conditions(graph: Graph) -> bool:
    """On continuous unknowns. Tidying has moved those that are mere bounds out of the terms."""
    if not (hard := [term for term in graph.terms if term.hard]):
        return False
    cells = graph.mask(*(each.cells for each in graph.unknowns if not each.discrete))
    below = Flow(graph.steps, graph.memory.size).below(cells)
    return any(term.reads(below).any() for term in hard)


def may_be_exact(graph: Graph, most_cases: int) -> bool:
    if not all(is_finite(each) for each in graph.unknowns if each.discrete):
        return False
    if all(each.discrete for each in graph.unknowns):
        return True
    if is_mixed(graph):
        return case_count(graph) <= most_cases
    return has_one_scale_each(graph) and not has_conditions(graph)
