"""Where each cell of a solved model gets its value."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from bmodel.dsl.exact.refusal import require
from bmodel.dsl.exact.solution import Case
from bmodel.dsl.exact.solving.network import JointOutcomes
from bmodel.dsl.ir.flow import Flow
from bmodel.dsl.ir.graph import Graph, Node, Unknown
from bmodel.dsl.ir.memory import Memory
from bmodel.dsl.ir.rows import Ints, Mask, concat_indices, ints
from bmodel.dsl.ir.steps import Step, Wired
from bmodel.dsl.reductions.forward import without_rows
from bmodel.dsl.simplify.normal_form import simplify

MOST_VALUES = 200  # a count with more is summed as a variable, and not tabulated


def owners(size: int, groups: Sequence[Ints]) -> Ints:
    found = np.full(size, -1)
    for place, cells in enumerate(groups):
        found[cells] = place
    return found


class Sources:
    """`memory` and `steps` are the model's, and may have more for a query."""

    def __init__(self, case: Case, memory: Memory, steps: Sequence[Step]) -> None:
        self.case, self.memory, self.steps, model = case, memory, steps, case.model
        self.step_of = owners(memory.size, [step.cells for step in steps])
        self.part_of = owners(memory.size, [part.cells for part in case.parts])
        self.node_of = owners(memory.size, [node.cells for node in model.nodes])
        self.node_of[np.flatnonzero(~case.forward)] = -1
        self.fixed = model.mask(case.fixed)
        self.informed = model.mask(*(each.cells for each in case.finite))

    def node_row(self, cell: int) -> Node:
        node = self.case.model.nodes[int(self.node_of[cell])]
        return node.take(np.flatnonzero((node.table == cell).any(axis=1)))

    @cached_property
    def flow(self) -> Flow[Wired]:
        model, forward = self.case.model, self.case.forward
        leaves = [part for node in model.nodes for part in node.where(forward[node.first])]
        return Flow([*model.steps, *leaves], model.memory.size)

    @cached_property
    def finite_forward(self) -> list[Unknown]:
        """The nodes drawn forward that have few values, as have all their unknown ancestors."""
        case, model = self.case, self.case.model
        simple = model.mask(
            *(each.first for each in model.unknowns if each.discrete and each.scalar)
        )
        settled = self.fixed | self.informed | (simple & case.forward)
        kept = simple & case.forward & ~self.flow.below(model.mask(model.state) & ~settled)
        if not kept.any():
            return []
        graph: Graph = without_rows(replace(model, memory=model.memory.copy()), ~kept)[0]
        own = [part for each in model.unknowns for part in each.where(kept[each.first])]
        graph.memory.fix(case.fixed, case.point[case.fixed])
        graph = simplify(replace(graph, unknowns=(*case.finite, *own)))
        low, high = (
            np.where(graph.memory.known, graph.memory.values, end[:])[: len(kept)]
            for end in graph.bounds()
        )
        kept[kept] = high[kept] - low[kept] < MOST_VALUES
        kept &= ~self.flow.below(model.mask(*(each.cells for each in own)) & ~kept)
        return [
            replace(part, lower=low[part.first], upper=high[part.first])
            for each in own
            for part in each.where(kept[each.first])
        ]

    @cached_property
    def tabulated(self) -> Mask:
        return self.case.model.mask(*(each.cells for each in self.finite_forward))

    def is_finite(self, cell: int) -> bool:
        if self.node_of[cell] < 0:
            return bool(self.informed[cell])
        return bool(
            self.case.model.nodes[self.node_of[cell]].distribution.support.whole
            and self.tabulated[cell]
        )

    def outcomes(self, cells: list[int]) -> JointOutcomes:
        case, also = self.case, list[Unknown]()
        if case.forward[cells].any():
            above = self.flow.above(case.model.mask(ints(cells)))
            also = [part for each in self.finite_forward for part in each.where(above[each.first])]
        network = case.network(also)
        if also:
            # An invalid parameter would act as evidence, where draws give NaN.
            before = case.network([]).log_total if case.finite else 0
            name = self.memory.name(concat_indices(each.first for each in also)[-1])
            kept = abs(network.log_total - before) <= 1e-12 * (10 + abs(before))
            require(kept, f"a parameter of {name} can be invalid")
        return network.outcomes(cells)
