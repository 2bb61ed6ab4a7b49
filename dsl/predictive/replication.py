"""A model with its observations made unknown again, so that they can be drawn."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from bmodel.dsl.binding.build import BoundModel
from bmodel.dsl.ir.flow import Flow
from bmodel.dsl.ir.graph import Graph, Node
from bmodel.dsl.ir.rows import Floats, Ints, Mask, concat_indices
from bmodel.dsl.ir.steps import Step, Wired
from bmodel.dsl.lowering.builder import Builder
from bmodel.dsl.lowering.laws import NO_LOWER, NO_UPPER, can_draw
from bmodel.dsl.lowering.simulation import build_forward_steps
from bmodel.dsl.predictive.editing import rebind, values_of
from bmodel.dsl.predictive.grafting import matching_cells
from bmodel.dsl.predictive.observations import (
    Names,
    Roles,
    as_list,
    check_names,
    names_of_nodes,
    roles_of,
    subject_of,
)
from bmodel.dsl.predictive.pointwise import censoring_of
from bmodel.dsl.predictive.tricks import is_trick
from bmodel.dsl.quantities.censored_rows import parents_in
from bmodel.grammar import tree
from bmodel.grammar.errors import Code, ModelError


def why_not_simulated(bound: BoundModel, node: Node) -> str:
    """Why no data can be drawn for the node, if none can."""
    if is_trick(bound, node):
        return "it only adds a term to the likelihood"
    if node.distribution.value or not can_draw(node.distribution, node.bounded):
        return f"{node.distribution.name} has no draws"
    return ""


def draw_unknowns(builder: Builder, graph: Graph, kept: Mask) -> list[Step]:
    """The graph's steps, and those that draw each unknown that is not kept. Bounds truncate."""
    rows = (part for n in graph.nodes if not n.observed for part in n.where(~kept[n.first]))
    return [
        *graph.steps,
        *build_forward_steps(builder, (replace(n, normalised=True) for n in rows)),
    ]


@dataclass(frozen=True)
class Outcomes:
    """The observations of a model that are to be drawn anew."""

    bound: BoundModel
    program: tree.Program
    roles: Roles
    nodes: list[Node]  # their rows
    staying: list[Node]  # the data that stay as they are

    @cached_property
    def signals(self) -> list[Node]:
        """The signals that tell of these nodes, and so are drawn with them."""
        own = self.bound.graph.mask(*(node.first for node in self.nodes))
        told = {node.name for node in self.roles.signals if own[subject_of(node)].any()}
        names = set(names_of_nodes(self.nodes))
        return [
            node
            for node in self.roles.signals
            if node.name in told
            or any(getattr(n, "name", "") in names for n in tree.walk(node.relation.distribution))
        ]

    @cached_property
    def cells(self) -> dict[str, Ints]:
        """Of each variable, those that a data set would give or censor."""
        known = self.bound.graph.memory.known
        found: dict[str, list[Ints]] = {}
        for node in (*self.nodes, *self.signals):
            own = node.cells[known[node.cells]] if node in self.roles.partial else node.cells
            found.setdefault(node.name, []).append(own)
        return {name: np.sort(concat_indices(parts)) for name, parts in found.items()}

    def filled(self, values: Floats) -> dict[str, Floats]:
        """The variables, with these values, which are by cell, in place of the observations."""
        variables = self.bound.graph.memory.variables
        arrays = {}
        for name, cells in self.cells.items():
            own = variables[name].cells
            arrays[name] = np.where(np.isin(own, cells), values[own], values_of(self.bound, name))
        return arrays

    def blank(self, given: Mapping[str, Floats] | None = None) -> BoundModel:
        """The model bound again without the observations, and with no censoring of them."""
        nodes = self.bound.graph.nodes
        plain = {node.span.start for node in nodes if node.name in self.cells}
        plain -= {node.span.start for node in nodes if node.bounded and node.normalised}

        def unbounded(node: Any) -> Any:
            is_censored = isinstance(node, tree.Stochastic) and node.span.start in plain
            return replace(node, bounds=None) if is_censored else node

        gaps = self.filled(np.full(self.bound.graph.memory.size, np.nan))
        try:
            return rebind(self.bound, self.program, gaps | dict(given or {}), unbounded)
        except ModelError as error:
            before = f"with {', '.join(self.cells)} to be simulated, "
            raise error.reworded(before, "") from None

    def frozen(self) -> BoundModel:
        """Like `blank`, but whatever the model computes from the observations keeps its value."""
        graph = self.bound.graph
        memory = graph.memory.copy()
        memory.known[concat_indices(node.cells for node in self.nodes)] = False
        anew = [uncensored(node) for node in self.nodes]
        own = graph.mask(*(node.first for node in self.nodes))
        rest = [part for node in graph.nodes for part in node.where(~own[node.first])]
        return replace(self.bound, graph=replace(graph, memory=memory, nodes=(*rest, *anew)))

    def data_set(self, values: Floats) -> dict[str, Floats]:
        """Simulated values, by cell, as data: missing and censored by the same rules as before."""
        memory = self.bound.graph.memory
        hidden = self.bound.graph.mask()
        for node in (node for node in self.roles.censored if node in self.nodes):
            if node.bounded and not node.normalised:
                if not (node.lower.known and node.upper.known):
                    message = f"{node.name} has random censoring bounds, so it makes no data set"
                    raise ModelError(message, node.span, code=Code.UNSUPPORTED)
                x = values[node.first]
                hidden[node.first] = (node.lower.array <= x) & (x <= node.upper.array)
        for signal in self.signals:
            told = subject_of(signal)
            unseen = (told > 0) & ~memory.known[told]
            hiding = np.isin(values[signal.first], memory.values[signal.first[unseen]])
            hidden[told[(told > 0) & (hiding | unseen.all())]] = True
        return self.filled(np.where(hidden, np.nan, values[: memory.size]))


def uncensored(node: Node) -> Node:
    """The node as one to draw from: only bounds that truncate it are kept."""
    node = node if node.normalised else replace(node, lower=NO_LOWER, upper=NO_UPPER)
    return replace(node, observed=False)


def outcomes_of(bound: BoundModel, program: tree.Program, observed: Names = None) -> Outcomes:
    """The named outcomes. By default, all data that can be drawn, or else the model's leaves."""
    graph = bound.graph
    names = as_list(observed)
    roles = roles_of(bound, names)
    data = [*roles.counted, *roles.opaque]
    if names:
        check_names(names, names_of_nodes(graph.nodes), "on the left of a ~")
        told = graph.mask(*(subject_of(node) for node in roles.signals if node.name in names))
        names += names_of_nodes(node for node in roles.censored if told[node.first].any())
        nodes = [node for node in (*data, *roles.fixed) if node.name in names]
        covered = names_of_nodes([*nodes, *roles.signals])
        nodes += [node for node in graph.nodes if node.name in names and node.name not in covered]
    elif data:
        barred = {node.name for node in data if why_not_simulated(bound, node)}
        nodes = [node for node in data if node.name not in barred] or data
    else:
        parents = parents_in(graph)
        inner = {node.name for node in graph.nodes if node.observed or parents[node.cells].any()}
        nodes = [node for node in graph.nodes if node.name not in inner]
    for node in nodes:
        if reason := why_not_simulated(bound, node):
            message = f"{node.name} cannot be simulated: {reason}"
            raise ModelError(message, node.span, code=Code.UNSUPPORTED)
    return Outcomes(bound, program, roles, nodes, [node for node in data if node not in nodes])


@dataclass(frozen=True)
class Replica:
    """A variant of a model, with steps that draw its data given the draws of a fit."""

    bound: BoundModel
    steps: list[Step]
    source: Ints  # the fit's cell for each of the variant's, or -1
    frozen: str = ""  # why the model could not be bound without its data, if it could not


def fill_gaps(outcomes: Outcomes, host: Graph) -> Replica:
    """The real data, with their gaps drawn at the host's parameters, within any censoring."""
    graph = replace(outcomes.bound.graph, memory=outcomes.bound.graph.memory.copy())
    builder = Builder(graph.memory, steps=list(graph.steps))
    roles = outcomes.roles
    censored = graph.mask(*(node.first for node in roles.censored))
    gaps = (node for node in graph.nodes if node.name in outcomes.cells and not node.observed)
    drawn = [replace(part, normalised=True) for n in gaps for part in n.where(~censored[n.first])]
    for node in (node for node in roles.censored if node in outcomes.nodes):
        lower, upper, _ = censoring_of(builder, node, roles.signals)
        drawn.append(replace(node, lower=lower, upper=upper, normalised=True))
    steps = [*builder.steps, *build_forward_steps(builder, drawn)]
    return Replica(replace(outcomes.bound, graph=graph), steps, matching_cells(graph, host))


def replica_of(outcomes: Outcomes, fresh: Names = None) -> Replica:
    """Replicated data. The unknowns `fresh` are drawn anew too, as is all below either."""
    old = outcomes.bound.graph
    names = as_list(fresh)
    check_names(names, names_of_nodes(each.node for each in old.unknowns), "an unknown")
    try:
        bound = outcomes.blank()
        frozen = ""
    except ModelError as error:
        bound = outcomes.frozen()
        frozen = error.message
    graph = bound.graph
    latent = [node for node in graph.nodes if not node.observed]
    anew = graph.mask(*(node.cells for node in latent if node.name in (*outcomes.cells, *names)))
    flow: Flow[Wired] = Flow([*graph.steps, *latent], graph.memory.size)
    source = matching_cells(graph, old)
    kept = ~flow.below(anew)
    return Replica(bound, draw_unknowns(Builder(graph.memory), graph, kept), source, frozen)
