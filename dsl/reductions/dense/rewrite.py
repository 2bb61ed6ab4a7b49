"""Choosing the normal nodes to write by their covariances, and the graph that results."""

from collections.abc import Sequence
from dataclasses import replace
from math import log, pi
from typing import NamedTuple

import numpy as np

from bmodel.dsl.conjugacy.gaussian import may_be_gaussian
from bmodel.dsl.conjugacy.linear_forms import Linearity
from bmodel.dsl.conjugacy.statistics import NotCollectable, Obstacle
from bmodel.dsl.ir.expr import ZERO, Expr, load
from bmodel.dsl.ir.flow import steps_for
from bmodel.dsl.ir.graph import Graph, Node, Recovery, Term, Unknown
from bmodel.dsl.ir.rows import concat_indices, distinct
from bmodel.dsl.ir.steps import Step, assign
from bmodel.dsl.ir.values import Array, is_known
from bmodel.dsl.lowering.builder import Builder
from bmodel.dsl.lowering.densities import build_terms
from bmodel.dsl.lowering.formulas import operate
from bmodel.dsl.reductions.declined import Declined
from bmodel.dsl.reductions.dense.marginal import Latent, Marginal, latents_in
from bmodel.dsl.reductions.dense.normals import Normal, NormalNodes, is_normal

RULE = "integrating out by the covariance"
SHORTEST_VECTOR = 8  # elements. Formulas serve shorter ones better than a routine does
FEWEST_COEFFICIENTS = 64  # in a regression that is wide enough to repay loading BLAS
LEAST_FILL = 1 / 8  # of a design matrix, below which a sparse factorisation does better
MOST_RESPONSES = 2  # for each element of a vector, beyond which its own precision is cheaper
MOST_PAIRS = 4  # of a vector's entries, for each element of the responses' covariance


def _may_gain(node: Node, graph: Graph) -> bool:
    """A first look, by its shape alone."""
    if not is_normal(node):
        return False
    if not node.distribution.scalar:
        return bool(node.table.shape[1] >= SHORTEST_VECTOR)
    if node.observed or len(node.table) < FEWEST_COEFFICIENTS:
        return False
    return any(is_normal(each) and each.table.size < node.table.size for each in graph.nodes)


def by_covariances(
    graph: Graph, model_steps: tuple[Step, ...], free: Sequence[Unknown], declined: list[Declined]
) -> Graph | None:
    """The graph with its dense normals rewritten, if it has any. Only `free` unknowns may go.

    A latent one is integrated out if all its children are normal, and else becomes its Cholesky
    factor times innovations. An observed one takes one factorisation and no inverse.
    """
    nodes = [node for node in graph.nodes if _may_gain(node, graph)]
    if not nodes:
        return None
    rewriter = _Rewriter(graph, model_steps, free)
    nodes.sort(key=lambda node: (node.distribution.scalar, -node.table.size))
    for node in filter(rewriter.is_latent, nodes):
        if obstacle := rewriter.add_latent(node):
            declined += [Declined(each, RULE, obstacle) for each in free if each.node is node]
    rewriter.integrate()
    for node in nodes:
        if not node.distribution.scalar:
            rewriter.rewrite_vector(node)
    return rewriter.finished() if rewriter.done else None


class _Block(NamedTuple):
    """Latent nodes that can be integrated out together, and all that they enter."""

    responses: list[Normal]
    latents: list[Latent]
    offset: Expr


class _Rewriter:
    """A graph, as its nodes are rewritten one after another."""

    def __init__(
        self, graph: Graph, model_steps: tuple[Step, ...], free: Sequence[Unknown]
    ) -> None:
        self.graph = graph
        self.free = [each for each in free if may_be_gaussian(each)]
        self.nodes = NormalNodes(graph, model_steps)
        self.block = _Block([], [], ZERO)
        self.children: list[Node] = []  # whose rows, or some of them, are its responses
        self.done: list[Node] = []

    def finished(self) -> Graph:
        return replace(self.graph, steps=self.nodes.steps)

    def is_latent(self, node: Node) -> bool:
        return bool(self.graph.mask(*(each.cells for each in self.free))[node.cells].all())

    def add_latent(self, node: Node) -> Obstacle | None:
        """Let the node join those that will be integrated out, or say why it cannot."""
        earlier = [each.normal for each in self.block.latents]
        members = [*(each.node for each in earlier), node]
        cells = concat_indices(each.cells for each in members)
        varies = self.nodes.below(cells)
        children = [each for each in self.graph.nodes if each.reads(varies).any()]
        if obstacle := self._obstacle_among(members, children):
            return obstacle
        rows = [part for child in children for part in child.where(child.reads(varies))]
        if not node.distribution.scalar or not earlier:
            most = len(cells) - 1 if node.distribution.scalar else MOST_RESPONSES * len(cells)
            if sum(each.table.size for each in rows) > most:
                return Obstacle("its responses outnumber it")
        normals = []
        for each in (node, *rows):
            if (normal := self.nodes.read(each)) is None:
                return Obstacle("there is no covariance matrix at hand", each)
            normals.append(normal)
        found = self._block_of([*earlier, normals[0]], normals[1:])
        if isinstance(found, Obstacle):
            return found
        self.block = found
        self.children = children
        return None

    def _obstacle_among(self, members: list[Node], children: list[Node]) -> Obstacle | None:
        varies = self.nodes.below(concat_indices(each.cells for each in members))
        for child in children:
            if not is_normal(child):
                return Obstacle("it has a child that is not normal", child)
            if child in members:
                return Obstacle("it is tied to another that is integrated out", child)
            others = {name: value for name, value in child.arguments.items() if name != "mean"}
            if replace(child, arguments=others).reads(varies).any():
                return Obstacle("it enters a variance", child)
        for term in self.graph.terms:
            is_replaced = not term.hard and term.node in (*members, *children)
            if not is_replaced and term.reads(varies).any():
                return Obstacle("it enters a term that is not normal", term.node)
        return None if children else Obstacle("it has no children")

    def _block_of(self, members: list[Normal], responses: list[Normal]) -> _Block | Obstacle:
        memory = self.graph.memory
        means = [memory.allocate(each.node.table.size) for each in responses]
        self.nodes.add_steps([assign(at, e.mean) for at, e in zip(means, responses, strict=True)])
        cells = concat_indices(means)
        steps, _ = self.nodes.simplified(load(cells))
        sites = concat_indices(each.node.cells for each in members)
        linearity = Linearity(self.graph, sites, steps)
        try:
            linearity.open_steps()
            form = linearity.linear(load(cells), len(cells))
        except NotCollectable as error:
            return Obstacle(f"it enters through {error}")
        latents = latents_in(form, members)
        for latent in latents:
            if obstacle := _obstacle_in(latent):
                return obstacle
        self.nodes.add_steps(linearity.builder.steps)
        offset = self.nodes.inlined(form.offset, len(cells))
        return _Block(responses, latents, offset)

    def integrate(self) -> None:
        """Integrate out the latent nodes that have been added."""
        if not self.block.latents:
            return
        builder = Builder(self.graph.memory)
        marginal = Marginal(builder, *self.block)
        members = [each.normal.node for each in marginal.latents]
        terms = marginal.terms(builder)
        for normal in (*marginal.responses, *(each.normal for each in marginal.latents)):
            terms += normal.conditions(builder)
        is_response = self.graph.mask(marginal.cells)
        for rest in (
            part for each in self.children for part in each.where(~is_response[each.first])
        ):
            terms += [term for term in build_terms(builder, rest) if not term.hard]
        self._replace_terms([*members, *self.children], terms, builder)
        drawing = Builder(self.graph.memory)
        marginal.add_draws(drawing)
        cells = concat_indices(each.cells for each in members)
        steps = steps_for([*self.nodes.steps, *drawing.steps], self.graph.mask(cells))
        staying = self.graph.unknowns_but(cells)
        removed = self.graph.unknowns_but(concat_indices(each.cells for each in staying))
        how = "integrated out through the covariance of its responses, and drawn afterwards"
        self._change_unknowns(staying, Recovery(tuple(steps), removed, how))

    def rewrite_vector(self, node: Node) -> None:
        """Rewrite a node whose covariance varies, unless it has been dealt with."""
        spreads = (value for name, value in node.arguments.items() if name != "mean")
        if node in self.done or all(map(is_known, spreads)):
            return
        normal = self.nodes.read(node)
        if normal is None or not isinstance(normal.covariance, Array):
            return
        if self.is_latent(node):
            self._as_innovations(normal)
        elif len(normal.covariance.dims) == len(node.table):  # or one inverse would serve many rows
            builder = Builder(self.graph.memory)
            terms = Marginal(builder, [normal], [], normal.mean).terms(builder)
            self._replace_terms([node], terms, builder)

    def _as_innovations(self, normal: Normal) -> None:
        node = normal.node
        memory = self.graph.memory
        innovations = memory.allocate(node.table.size)
        builder = Builder(memory, len(node.table))
        root = normal.root(builder)
        value = normal.mean + normal.times(builder, root, load(innovations))
        self.nodes.add_steps(builder.steps)
        back = Builder(memory, len(node.table))
        whitening = operate(back, "inverse", root)
        back.write(innovations, normal.times(back, whitening, load(node.cells) - normal.mean))
        entry = steps_for([*self.nodes.steps, *back.steps], self.graph.mask(innovations))
        builder.write(node.cells, value)
        prior = Term(node.heads, -0.5 * (load(innovations) ** 2 + log(2 * pi)), node)
        self._replace_terms([node], [prior], builder)
        steps = steps_for(self.nodes.steps, self.graph.mask(node.cells))
        everywhere = np.full(len(node.table), np.inf)
        added = Unknown(node, innovations.reshape(node.table.shape), -everywhere, everywhere)
        unknowns = (*self.graph.unknowns_but(node.cells), added)
        self._change_unknowns(unknowns, Recovery(tuple(steps), (), "", tuple(entry)))

    def _replace_terms(self, nodes: list[Node], terms: list[Term], builder: Builder) -> None:
        kept = (term for term in self.graph.terms if term.hard or term.node not in nodes)
        self.graph = replace(self.graph, terms=(*kept, *terms))
        self.nodes.add_steps(builder.steps)
        self.done += nodes

    def _change_unknowns(self, unknowns: tuple[Unknown, ...], recovery: Recovery) -> None:
        recoveries = (*self.graph.recoveries, recovery)
        self.graph = replace(self.graph, unknowns=unknowns, recoveries=recoveries)
        self.nodes.graph = self.graph


def _obstacle_in(latent: Latent) -> Obstacle | None:
    """Why A K A' would cost far more than its factorisation does."""
    reached = len(distinct(latent.rows))
    size = latent.normal.node.table.size
    if not reached:
        return Obstacle("it has no children")
    if latent.normal.width > 1:
        if (np.bincount(latent.groups) ** 2.0).sum() > MOST_PAIRS * reached**2:
            return Obstacle("each response mixes many of its elements")
    elif reached >= size or len(latent.rows) < LEAST_FILL * reached * size:
        return Obstacle("it is not a dense regression with more coefficients than rows")
    return None
