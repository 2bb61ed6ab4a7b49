"""A model while its counts are being rewritten."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from bmodel.dsl.ir.expr import Expr, load
from bmodel.dsl.ir.flow import Flow, read_by, restrict_steps, steps_for
from bmodel.dsl.ir.graph import Graph, Node, Recovery, Term, Unknown
from bmodel.dsl.ir.memory import ZERO_CELL
from bmodel.dsl.ir.rows import Ints, Mask, any_in_row, mask_of
from bmodel.dsl.ir.steps import Step
from bmodel.dsl.ir.values import Value, as_number
from bmodel.dsl.lowering.builder import Builder
from bmodel.dsl.lowering.densities import build_terms
from bmodel.dsl.reductions.integration import with_steps
from bmodel.stdlib.distribution import Distribution


class Draft:
    """The nodes that are left, and what has taken the place of the others.

    Nodes are analysed as they were written. The terms of those that stay are the simplified ones.
    """

    def __init__(self, plain: Graph, simplified: Graph, removable: Iterable[Unknown]) -> None:
        self.simplified = simplified
        self.memory = simplified.memory
        self.nodes = list(plain.nodes)
        needed = steps_for(plain.steps, read_by(self.memory.size, plain.nodes))
        self.builder = Builder(self.memory, steps=restrict_steps(needed, ~self.memory.known))
        self.removable = simplified.mask(*(each.cells for each in removable))
        self.rewritten = simplified.mask()  # the cells whose nodes have lost their terms
        self.removed = simplified.mask()
        self.terms: list[Term] = []  # those that stand for nodes which have gone
        self.added: list[Unknown] = []
        self.recoveries: list[Recovery] = []

    def mask(self, *cells: Ints) -> Mask:
        return mask_of(self.memory.size, *cells)

    def take_out(self, heads: Ints) -> list[Node]:
        """Remove the rows with these heads, and return them."""
        gone = self.mask(heads)
        taken = [part for node in self.nodes for part in node.where(gone[node.first])]
        self.nodes = [part for node in self.nodes for part in node.where(~gone[node.first])]
        for node in taken:
            self.rewritten[node.cells] = True
        return taken

    def put_back(self, node: Node, distribution: Distribution, arguments: dict[str, Value]) -> None:
        """Give rows that were taken out another law."""
        self.nodes.append(replace(node, distribution=distribution, arguments=arguments, given={}))

    def cells_with(self, value: Expr, count: int) -> Ints:
        """A cell for each row of the value, by which rows of different plates can be mixed."""
        return self.builder.store(value, count) + np.arange(count)

    def argument_cells(self, nodes: Sequence[Node], name: str) -> Ints:
        """By the head of a row, a cell with that row's argument. For any other, a cell with 0."""
        cells = np.full(len(self.removed), ZERO_CELL)
        for node in (each for each in nodes if name in each.arguments):
            cells[node.first] = self.cells_with(as_number(node.arguments[name]), node.frame.count)
        return cells

    def argument(self, nodes: Sequence[Node], name: str, heads: Ints) -> Expr:
        """An argument of the nodes' rows that have these heads."""
        return load(self.argument_cells(nodes, name)[heads])

    def remove(
        self, cells: Ints, draws: Sequence[Step], how: str, entry: Sequence[Step] = ()
    ) -> None:
        """Record that these unknowns have gone, and the steps that draw them again."""
        gone = self.mask(cells)
        removed = tuple(
            part
            for each in self.simplified.unknowns
            if gone[each.cells].any()
            for part in each.elements().where(gone[each.cells])
        )
        self.removed[cells] = True
        self.recoveries.append(Recovery((*self.builder.steps, *draws), removed, how, tuple(entry)))

    def finished(self) -> Graph:
        """The graph without the counts that were removed. It is not in normal form."""
        graph = self.simplified
        terms = list(self.terms)
        for node in self.nodes:
            for part in node.where(any_in_row(self.rewritten[node.table])):
                terms += build_terms(self.builder, part)
        steps = with_steps(replace(graph, steps=tuple(self.builder.steps)), graph.steps)
        gone = np.flatnonzero(self.removed)
        lost = Flow(steps, self.memory.size).below(self.mask(gone))
        for term in graph.terms:
            stays = ~self.rewritten[term.cells]
            if term.kind == "parameter":
                stays |= ~term.reads(lost)
            terms += term.where(stays)
        return replace(
            graph,
            steps=steps,
            terms=tuple(terms),
            unknowns=(*graph.unknowns_but(gone), *self.added),
            recoveries=(*graph.recoveries, *self.recoveries),
        )
