"""Where each cell of a solved model gets its value."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from bmodel.dsl.exact.closed_forms.network import JointOutcomes
from bmodel.dsl.exact.refusal import require
from bmodel.dsl.exact.solution import Case
from bmodel.dsl.ir.flow import Flow
from bmodel.dsl.ir.graph import Graph, Node, Unknown
from bmodel.dsl.ir.memory import Memory
from bmodel.dsl.ir.rows import Ints, Mask, concat_indices, ints
from bmodel.dsl.ir.steps import Step, Wired
from bmodel.dsl.reductions.forward import without_rows
from bmodel.dsl.simplify.normal_form import simplify

MOST_VALUES = 200  # a count with more is summed as a variable, and not tabulated


def _owners(size: int, groups: Sequence[Ints]) -> Ints:
    """For each cell, the place of the group that has it, or -1."""
    places = np.full(size, -1)
    for place, cells in enumerate(groups):
        places[cells] = place
    return places


class Sources:
    """Where each cell gets its value in one case: from a step, a part, a table or its own node.

    `memory` and `steps` are the model's, and may have more for a query.
    """

    def __init__(self, case: Case, memory: Memory, steps: Sequence[Step]) -> None:
        self.case = case
        self.memory = memory
        self.steps = steps
        model = case.model
        self.step_of = _owners(memory.size, [step.cells for step in steps])
        self.part_of = _owners(memory.size, [part.cells for part in case.parts])
        self.node_of = _owners(memory.size, [node.cells for node in model.nodes])
        self.node_of[np.flatnonzero(~case.forward)] = -1
        self.fixed = model.mask(case.fixed)
        self._informed = model.mask(*(each.cells for each in case.finite))

    def node_row(self, cell: int) -> Node:
        """The row that has this cell, of a node that is drawn forward."""
        node = self.case.model.nodes[int(self.node_of[cell])]
        return node.take(np.flatnonzero((node.table == cell).any(axis=1)))

    @cached_property
    def _flow(self) -> Flow[Wired]:
        model = self.case.model
        leaves = [
            part for node in model.nodes for part in node.where(self.case.forward[node.first])
        ]
        return Flow([*model.steps, *leaves], model.memory.size)

    @cached_property
    def _finite_forward(self) -> list[Unknown]:
        """The nodes drawn forward that have few values, as have all their unknown ancestors."""
        case = self.case
        model = case.model
        simple = model.mask(
            *(each.first for each in model.unknowns if each.discrete and each.scalar)
        )
        settled = self.fixed | self._informed | (simple & case.forward)
        kept = simple & case.forward & ~self._flow.below(model.mask(model.state) & ~settled)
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
        kept &= ~self._flow.below(model.mask(*(each.cells for each in own)) & ~kept)
        return [
            replace(part, lower=low[part.first], upper=high[part.first])
            for each in own
            for part in each.where(kept[each.first])
        ]

    @cached_property
    def _tabulated(self) -> Mask:
        return self.case.model.mask(*(each.cells for each in self._finite_forward))

    def is_finite(self, cell: int) -> bool:
        """Whether the cell's law comes from a table."""
        if self.node_of[cell] < 0:
            return bool(self._informed[cell])
        node = self.case.model.nodes[self.node_of[cell]]
        return bool(node.distribution.support.whole and self._tabulated[cell])

    def outcomes(self, cells: list[int]) -> JointOutcomes:
        """The joint law of some finite cells."""
        case = self.case
        also: list[Unknown] = []
        if case.forward[cells].any():
            above = self._flow.above(case.model.mask(ints(cells)))
            also = [part for each in self._finite_forward for part in each.where(above[each.first])]
        network = case.network(also)
        if also:
            # An invalid parameter would act as evidence, where draws give NaN.
            before = case.network([]).log_total if case.finite else 0
            name = self.memory.name(concat_indices(each.first for each in also)[-1])
            is_same = abs(network.log_total - before) <= 1e-12 * (10 + abs(before))
            require(is_same, f"a parameter of {name} can be invalid")
        return network.outcomes(cells)
