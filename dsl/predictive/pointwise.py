"""The log likelihood of each observation."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from bmodel.dsl.binding.build import Bound
from bmodel.dsl.ir.connectivity import component_labels
from bmodel.dsl.ir.expr import Expr, data, load
from bmodel.dsl.ir.flow import Flow
from bmodel.dsl.ir.graph import Graph, Node, Term
from bmodel.dsl.ir.memory import Memory
from bmodel.dsl.ir.rows import (
    Floats,
    Ints,
    broadcast_rows,
    concat_indices,
    dense_rank,
    equal_pairs,
    first_rows,
)
from bmodel.dsl.ir.steps import Piece, Step
from bmodel.dsl.lowering.builder import Builder
from bmodel.dsl.lowering.densities import law_of, outcome_of, shaped, terms_of
from bmodel.dsl.predictive.dependence import cells_behind
from bmodel.dsl.predictive.marginal_likelihoods import GroupedTerms, sum_out_latent
from bmodel.dsl.predictive.observations import (
    Names,
    Roles,
    as_list,
    check_names,
    coarsening_of,
    names_of_nodes,
    roles_of,
    subject_of,
)
from bmodel.dsl.predictive.tricks import is_trick
from bmodel.dsl.quantities.censored_rows import parents_in
from bmodel.dsl.reductions.censoring import mass_terms
from bmodel.dsl.reductions.forward import without_rows
from bmodel.grammar.errors import ModelError


@dataclass(frozen=True)
class Part:
    """The data of some rows: each one's cell, its row's head, and the range that it lies in."""

    cells: Ints
    heads: Ints
    low: Floats
    high: Floats
    terms: list[Term]


def seen_part(builder: Builder, node: Node) -> Part:
    values = builder.memory.values[node.cells]
    return Part(node.cells, node.heads, values, values, terms_of(builder, node))


def partial_part(builder: Builder, node: Node) -> Part:
    if node.distribution.log_marginal is None:
        message = f"a {node.distribution.name} with gaps has no log likelihood that bmodel knows"
        raise ModelError(message, node.span, hint="Name the other observed variables to count.")
    seen, values = builder.memory.known[node.cells], builder.memory.values[node.cells]
    x, gap = (shaped(node.frame.count, node.shape, data(v)) for v in (np.nan_to_num(values), ~seen))
    margin = law_of(builder, node).number(node.distribution.log_marginal, x=x, gap=gap)
    terms = [Term(node.first, margin, node)]
    return Part(node.cells[seen], node.heads[seen], values[seen], values[seen], terms)


def censoring_of(builder: Builder, node: Node, signals: list[Node]) -> tuple[Expr, Expr, Ints]:
    """The ends of the range that each row lies in, and the cell of any signal that tells of it."""
    count, cells = node.frame.count, node.first.copy()
    lows, highs = ([Piece(np.arange(count), end)] for end in (node.lower, node.upper))
    for signal in signals:
        told, rows = equal_pairs(subject_of(signal), node.first)
        if len(told):
            law, x = law_of(builder, signal := signal.take(told)), outcome_of(builder, signal)
            coarsening = coarsening_of(signal)
            ends = coarsening.whole_ends if node.distribution.support.whole else coarsening.ends
            low, high = (law.number(end, x=x) for end in ends)
            lows.append(Piece(rows, low))
            highs.append(Piece(rows, high))
            cells[rows] = signal.first
    return builder.gather_all(lows, count, "max"), builder.gather_all(highs, count, "min"), cells


def censored_part(builder: Builder, node: Node, signals: list[Node], in_data: bool) -> Part:
    """A latent value that is in no data set, as in an ordered probit, goes by its signal's name."""
    lower, upper, telling = censoring_of(builder, node, signals)
    ends, cells = (lower, upper), node.first if in_data else telling
    shown = builder.memory.values[cells]
    least, most = (np.where(np.isnan(shown) & end.known, end.array, shown) for end in ends)
    return Part(cells, node.first, least, most, mass_terms(builder, node, *ends))


def parts_of(builder: Builder, bound: Bound, roles: Roles) -> Iterator[Part]:
    yield from (seen_part(builder, node) for node in roles.seen)
    yield from (partial_part(builder, node) for node in roles.partial)
    for node in roles.censored:
        yield censored_part(builder, node, roles.signals, node.name in bound.scope.data)


def selected(roles: Roles, bound: Bound, names: Names) -> Roles:
    """A signal's name selects what it tells of."""
    if not roles.counted:
        hint = "".join(f"{n.name} ~ {n.distribution.name} has none." for n in roles.opaque[:1])
        raise ModelError("the model has no observations with a likelihood", hint=hint)
    if not (chosen := as_list(names)):
        return roles
    check_names(chosen, names_of_nodes([*roles.counted, *roles.signals]), "an observed variable")
    told = bound.graph.mask(*(subject_of(node) for node in roles.signals if node.name in chosen))
    seen, partial, censored = (
        [part for node in nodes for part in node.where(told[node.first] | (node.name in chosen))]
        for nodes in (roles.seen, roles.partial, roles.censored)
    )
    return replace(roles, seen=seen, partial=partial, censored=censored)


@dataclass(frozen=True)
class Likelihood:
    """The steps put each unit's log likelihood in its cell among `totals`, in their own memory.

    A unit is the least that can be left out alone. Each datum, in the order of names and indices,
    has its cell, the head of its node's row, its `unit`, and a row of `ranges` that it lies in.
    The nodes `summed` are summed out, and the discrete nodes `given` are not. The support of the
    nodes `edged` ends at a continuous parameter.
    """

    bound: Bound
    roles: Roles
    memory: Memory
    steps: list[Step]
    totals: Ints
    cells: Ints
    heads: Ints
    unit: Ints
    ranges: Floats
    summed: list[str]
    given: list[str]
    edged: list[str]
    summed_cells: Ints
    named: Names  # the observed variables that the user chose, if any
    ties: str = ""

    @property
    def leaders(self) -> Ints:
        """The first cell of each unit."""
        return self.cells[first_rows(self.unit)]

    @property
    def variables(self) -> dict[str, Ints]:
        """The places in `cells` of each variable's data."""
        found = {
            name: np.flatnonzero((self.cells >= each.start) & (self.cells < each.start + each.size))
            for name, each in sorted(self.memory.variables.items())
        }
        return {name: places for name, places in found.items() if len(places)}

    @property
    def in_text_order(self) -> Ints:
        """The units in the order of their relations, which renaming a variable does not change."""
        starts = np.zeros(self.memory.size, dtype=np.int64)
        for node in self.roles.counted:
            starts[node.first] = node.span.start
        units = self.unit[np.lexsort((self.heads, starts[self.heads]))]
        return np.argsort(first_rows(units))

    @property
    def tricks(self) -> list[str]:
        return names_of_nodes(node for node in self.roles.seen if is_trick(self.bound, node))

    def merged(self, labels: Ints, ties: str) -> "Likelihood":
        """Join the units of data that have equal labels. `ties` says in words what they share."""
        count, (codes, kinds) = len(self.totals), dense_rank(labels)
        joint, size = dense_rank(component_labels(count + kinds, self.unit, count + codes)[:count])
        if size == count:
            return self
        builder = Builder(self.memory.copy(), steps=list(self.steps))
        totals = builder.store(builder.gather(load(self.totals), joint, size), size)
        joined_up = replace(self, totals=totals + np.arange(size), unit=joint[self.unit], ties=ties)
        return replace(joined_up, memory=builder.memory, steps=builder.steps)

    def without(self, units: Ints) -> Bound:
        """The model less these units' terms. Where their data are predictors, they stay."""
        graph = replace(self.bound.graph, memory=self.bound.graph.memory.copy())
        gone = graph.mask(self.heads[np.isin(self.unit, units)])
        for signal in self.roles.signals:
            gone[signal.first] = gone[subject_of(signal)]
        rest = without_rows(graph, gone)[0]
        lost = np.setdiff1d(graph.state, rest.state)
        if (read := parents_in(rest)[lost]).any():
            name = graph.memory.name(lost[np.argmax(read)])
            raise ModelError(
                f"{name} is only partly observed and has children, so it cannot be left out"
            )
        rest.memory.fix(lost, np.nan)
        return replace(self.bound, graph=rest)


def in_name_order(graph: Graph, cells: Ints) -> Ints:
    rank = np.zeros(graph.memory.size, dtype=np.int64)
    for place, (_, variable) in enumerate(sorted(graph.memory.variables.items())):
        rank[variable.cells] = place
    return np.lexsort((cells, rank[cells]))


def likelihood_of(bound: Bound, observed: Names = None, summing: bool = True) -> Likelihood:
    roles = selected(roles_of(bound, as_list(observed)), bound, observed)
    builder = Builder(bound.graph.memory.copy(), steps=list(bound.graph.steps))
    parts = list(parts_of(builder, bound, roles))
    terms = tuple(t for part in parts for t in part.terms if not (t.hard and t.value.known))
    graph = replace(bound.graph, memory=builder.memory, steps=tuple(builder.steps), terms=terms)
    order = in_name_order(graph, cells := concat_indices(part.cells for part in parts))
    heads = concat_indices(part.heads for part in parts)[order]
    counted = graph.mask(heads, *(node.first for node in roles.signals))
    grouped = sum_out_latent(graph, counted) if summing else GroupedTerms.by_row(graph)
    graph = grouped.graph
    group = grouped.group
    # Units are numbered in the order of their first data.
    codes, count = dense_rank(group[heads])
    unit, of_group = np.argsort(np.argsort(first_rows(codes)))[codes], np.full(len(group), -1)
    of_group[group[heads]] = unit
    builder = Builder(graph.memory, steps=list(graph.steps))
    pieces = [Piece(of_group[group[term.cells]], term.log_density) for term in graph.terms]
    totals = builder.store(builder.gather_all(pieces, count), count) + np.arange(count)
    read = cells_behind(graph, graph.terms)
    given = (
        each.node
        for each in bound.graph.unknowns
        if each.discrete and (read & ~graph.memory.known[: len(read)])[each.cells].any()
    )
    continuous = graph.mask(*(each.cells for each in bound.graph.unknowns if not each.discrete))
    moving = Flow(graph.steps, graph.memory.size).below(continuous)
    edged = (t.node for t in graph.terms if t.kind == "support" and t.reads(moving).any())
    ranges = np.hstack(
        [[broadcast_rows(p.low, len(p.cells)), broadcast_rows(p.high, len(p.cells))] for p in parts]
    )
    return Likelihood(
        bound,
        roles,
        builder.memory,
        builder.steps,
        totals,
        cells[order],
        heads,
        unit,
        ranges.T[order],
        grouped.summed_names,
        names_of_nodes(given),
        names_of_nodes(edged),
        grouped.summed_cells,
        observed,
    )
