"""The log likelihood of each observation."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from bmodel.dsl.binding.build import BoundModel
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
from bmodel.dsl.lowering.densities import build_terms, law_of, outcome_of, rows_of_shape
from bmodel.dsl.predictive.dependence import cells_behind
from bmodel.dsl.predictive.grouping import Groups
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
from bmodel.grammar.errors import Code, ModelError


@dataclass(frozen=True)
class _Part:
    """The data of some rows, and the terms of their log likelihood."""

    cells: Ints  # of each datum
    heads: Ints  # the first cell of each datum's row
    low: Floats  # this and the next are the range that each datum lies in
    high: Floats
    terms: list[Term]


def _seen_part(builder: Builder, node: Node) -> _Part:
    values = builder.memory.values[node.cells]
    return _Part(node.cells, node.heads, values, values, build_terms(builder, node))


def _partial_part(builder: Builder, node: Node) -> _Part:
    if node.distribution.log_marginal is None:
        message = f"a {node.distribution.name} with gaps has no log likelihood that bmodel knows"
        hint = "Name the other observed variables to count."
        raise ModelError(message, node.span, hint=hint, code=Code.UNSUPPORTED)
    seen = builder.memory.known[node.cells]
    values = builder.memory.values[node.cells]
    x, gap = (
        rows_of_shape(node.frame.count, node.shape, data(v)) for v in (np.nan_to_num(values), ~seen)
    )
    margin = law_of(builder, node).number(node.distribution.log_marginal, x=x, gap=gap)
    terms = [Term(node.first, margin, node)]
    return _Part(node.cells[seen], node.heads[seen], values[seen], values[seen], terms)


def censoring_of(builder: Builder, node: Node, signals: list[Node]) -> tuple[Expr, Expr, Ints]:
    """The ends of the range that each row lies in, and the cell of any signal that tells of it."""
    count = node.frame.count
    cells = node.first.copy()
    lows, highs = ([Piece(np.arange(count), end)] for end in (node.lower, node.upper))
    for signal in signals:
        told, rows = equal_pairs(subject_of(signal), node.first)
        if len(told):
            signal = signal.take(told)
            law = law_of(builder, signal)
            x = outcome_of(builder, signal)
            coarsening = coarsening_of(signal)
            ends = coarsening.whole_ends if node.distribution.support.whole else coarsening.ends
            low, high = (law.number(end, x=x) for end in ends)
            lows.append(Piece(rows, low))
            highs.append(Piece(rows, high))
            cells[rows] = signal.first
    return builder.gather_all(lows, count, "max"), builder.gather_all(highs, count, "min"), cells


def _censored_part(builder: Builder, node: Node, signals: list[Node], in_data: bool) -> _Part:
    """A latent value that is in no data set, as in an ordered probit, goes by its signal's name."""
    lower, upper, telling = censoring_of(builder, node, signals)
    ends = lower, upper
    cells = node.first if in_data else telling
    shown = builder.memory.values[cells]
    least, most = (np.where(np.isnan(shown) & end.known, end.array, shown) for end in ends)
    return _Part(cells, node.first, least, most, mass_terms(builder, node, *ends))


def _parts_of(builder: Builder, bound: BoundModel, roles: Roles) -> Iterator[_Part]:
    yield from (_seen_part(builder, node) for node in roles.seen)
    yield from (_partial_part(builder, node) for node in roles.partial)
    for node in roles.censored:
        yield _censored_part(builder, node, roles.signals, node.name in bound.scope.data)


def _selected(roles: Roles, bound: BoundModel, names: Names) -> Roles:
    """The roles with only the named variables counted. A signal selects what it tells of."""
    if not roles.counted:
        hint = "".join(f"{n.name} ~ {n.distribution.name} has none." for n in roles.opaque[:1])
        message = "the model has no observations with a likelihood"
        raise ModelError(message, hint=hint, code=Code.UNSUPPORTED)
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
    """Steps that compute the log likelihood of each unit: the least that can be left out alone.

    The data are listed in the order of their names and indices.
    """

    bound: BoundModel
    roles: Roles
    memory: Memory  # a copy of the model's, in which the steps work
    steps: list[Step]
    totals: Ints  # the cell of each unit's log likelihood
    cells: Ints  # of each datum
    heads: Ints  # the first cell of each datum's row
    unit: Ints  # of each datum
    ranges: Floats  # a row for each datum: the least and the most that it can be
    summed: list[str]  # the nodes that are summed out
    given: list[str]  # the discrete nodes that are not
    edged: list[str]  # the nodes whose support ends at a continuous parameter
    summed_cells: Ints
    named: Names  # the observed variables that the user chose, if any
    ties: str = ""  # in words, what the data of a merged unit share
    groups: Groups | None = None  # those of the units, if each is one group of rows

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
        count = len(self.totals)
        codes, kinds = dense_rank(labels)
        joint, size = dense_rank(component_labels(count + kinds, self.unit, count + codes)[:count])
        if size == count:
            return self
        builder = Builder(self.memory.copy(), steps=list(self.steps))
        totals = builder.store(builder.gather(load(self.totals), joint, size), size)
        joined_up = replace(self, totals=totals + np.arange(size), unit=joint[self.unit], ties=ties)
        return replace(joined_up, memory=builder.memory, steps=builder.steps, groups=None)

    def without(self, units: Ints) -> BoundModel:
        """The model less these units' terms. Where their data are predictors, they stay."""
        graph = replace(self.bound.graph, memory=self.bound.graph.memory.copy())
        gone = graph.mask(self.heads[np.isin(self.unit, units)])
        for signal in self.roles.signals:
            gone[signal.first] = gone[subject_of(signal)]
        rest = without_rows(graph, gone)[0]
        lost = np.setdiff1d(graph.state, rest.state)
        if (read := parents_in(rest)[lost]).any():
            name = graph.memory.name(lost[np.argmax(read)])
            message = f"{name} is only partly observed and has children, so it cannot be left out"
            raise ModelError(message, code=Code.UNSUPPORTED)
        rest.memory.fix(lost, np.nan)
        return replace(self.bound, graph=rest)


def _in_name_order(graph: Graph, cells: Ints) -> Ints:
    rank = np.zeros(graph.memory.size, dtype=np.int64)
    for place, (_, variable) in enumerate(sorted(graph.memory.variables.items())):
        rank[variable.cells] = place
    return np.lexsort((cells, rank[cells]))


def likelihood_of(bound: BoundModel, observed: Names = None, summing: bool = True) -> Likelihood:
    """The pointwise log likelihood of some variables. `summing` sums out discrete latent nodes."""
    roles = _selected(roles_of(bound, as_list(observed)), bound, observed)
    builder = Builder(bound.graph.memory.copy(), steps=list(bound.graph.steps))
    parts = list(_parts_of(builder, bound, roles))
    terms = tuple(t for part in parts for t in part.terms if not (t.hard and t.value.known))
    graph = replace(bound.graph, memory=builder.memory, steps=tuple(builder.steps), terms=terms)

    cells = concat_indices(part.cells for part in parts)
    order = _in_name_order(graph, cells)
    heads = concat_indices(part.heads for part in parts)[order]
    lows = np.hstack([broadcast_rows(part.low, len(part.cells)) for part in parts])
    highs = np.hstack([broadcast_rows(part.high, len(part.cells)) for part in parts])

    counted = graph.mask(heads, *(node.first for node in roles.signals))
    grouped = sum_out_latent(graph, counted) if summing else GroupedTerms.by_row(graph)
    builder = Builder(grouped.graph.memory, steps=list(grouped.graph.steps))
    unit, totals = _store_units(builder, grouped, heads)
    return Likelihood(
        bound=bound,
        roles=roles,
        memory=builder.memory,
        steps=builder.steps,
        totals=totals,
        cells=cells[order],
        heads=heads,
        unit=unit,
        ranges=np.column_stack([lows, highs])[order],
        summed=grouped.summed_names,
        given=_discrete_given(bound.graph, grouped.graph),
        edged=_with_moving_support(bound.graph, grouped.graph),
        summed_cells=grouped.summed_cells,
        named=observed,
    )


def _store_units(builder: Builder, grouped: GroupedTerms, heads: Ints) -> tuple[Ints, Ints]:
    """Add up each group's terms. Return each datum's unit, and the cell of each unit's total."""
    group = grouped.group
    codes, count = dense_rank(group[heads])
    unit = np.argsort(np.argsort(first_rows(codes)))[codes]  # in the order of their first data
    unit_of_group = np.full(len(group), -1)
    unit_of_group[group[heads]] = unit
    return unit, store_sums(builder, grouped.graph.terms, unit_of_group[group], count)


def store_sums(builder: Builder, terms: Sequence[Term], labels: Ints, count: int) -> Ints:
    """The cells of the terms' sums by label. `labels` has one for each cell of the memory."""
    pieces = [Piece(labels[term.cells], term.log_density) for term in terms]
    return builder.store(builder.gather_all(pieces, count), count) + np.arange(count)


def _discrete_given(model: Graph, likelihood: Graph) -> list[str]:
    """The names of the model's discrete unknowns that the likelihood's terms read."""
    read = cells_behind(likelihood, likelihood.terms) & ~likelihood.memory.known
    discrete = (each for each in model.unknowns if each.discrete)
    return names_of_nodes(each.node for each in discrete if read[each.cells].any())


def _with_moving_support(model: Graph, likelihood: Graph) -> list[str]:
    """The names of the data whose support depends on a continuous unknown."""
    continuous = likelihood.mask(*(each.cells for each in model.unknowns if not each.discrete))
    moving = Flow(likelihood.steps, likelihood.memory.size).below(continuous)
    supports = (term for term in likelihood.terms if term.kind == "support")
    return names_of_nodes(term.node for term in supports if term.reads(moving).any())
