"""Open populations: survivors and recruits become a chain of totals, which is summed out."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from bmodel.dsl.ir.expr import Expr, apply, data, load, take
from bmodel.dsl.ir.graph import Graph, Term
from bmodel.dsl.ir.memory import ZERO_CELL
from bmodel.dsl.ir.rows import Ints, Mask, concat_indices, ints, starts_of
from bmodel.dsl.ir.steps import Call
from bmodel.dsl.ir.traversal import levels, reach
from bmodel.dsl.lowering.builder import Builder
from bmodel.dsl.reductions.counts.thinning import share_out
from bmodel.dsl.reductions.counts.totals import NONE, Totals
from bmodel.dsl.reductions.counts.visits import least_values, take_out_visits
from bmodel.stdlib.distributions.discrete import BINOMIAL, POISSON
from bmodel.stdlib.routines import populations
from bmodel.stdlib.routines.populations import RANDOM_HISTORIES, SUM_HISTORIES, Populations

HOW = "summed out in a chain of totals, and drawn afterwards"
LARGEST_COUNT = 200  # that a visit may have: the sum's work grows with its square
# Totals can reach this, and so much more for each individual of the largest count.
BASE_CAPACITY = 300
CAPACITY_PER_COUNT = 5
# Rough costs in instructions: of a period, and of each pair of totals in its windows.
PERIOD_COST = 500
PAIR_COST = 0.5
PAIR_COST_WITH_BIRTHS = 2


def _parents(totals: Totals) -> tuple[Ints, Mask]:
    """The total that each total follows, and which totals cannot be in a chain."""
    known = totals.draft.memory.known[: totals.size]
    is_binomial = totals.having(BINOMIAL)
    is_linked = totals.source_of != NONE
    links = totals.members[is_linked[totals.members]]
    parents = np.full(totals.size, NONE)
    parents[totals.total_of[links]] = totals.source_of[links]
    children = np.full(totals.size, NONE)
    children[totals.source_of[links]] = totals.total_of[links]

    is_plain = is_binomial & is_linked & (totals.offset == 0)
    is_member = is_plain | totals.having(POISSON)
    is_member &= ~is_linked | (totals.source_of == parents[totals.total_of])
    is_heir = (totals.total_of != NONE) & (totals.total_of == children[totals.source_of])
    is_visit = is_plain & known & (totals.draft.memory.values[: totals.size] <= LARGEST_COUNT)
    is_unfit = totals.members_among(~is_member) > 0
    is_unfit |= totals.members_among(is_binomial) > 1
    is_unfit |= totals.readers_among(~is_heir & ~is_visit) > 0
    return parents, is_unfit


def _periods(totals: Totals) -> tuple[Ints, Ints]:
    """The totals that form whole chains, chain by chain in order, and where each chain begins."""
    parents, is_unfit = _parents(totals)
    later = np.flatnonzero(parents)
    earlier = parents[later]
    if not len(later):
        return later, later
    depths = levels(totals.size, earlier, later)
    is_unfit = reach(is_unfit | (depths < 0), np.append(earlier, later), np.append(later, earlier))
    names = np.union1d(earlier, later)
    names = names[~is_unfit[names]]
    roots = np.where(parents == NONE, np.arange(totals.size), parents)
    for _ in range(int(depths.max()).bit_length()):
        roots = roots[roots]
    names = names[np.lexsort((depths[names], roots[names]))]
    return names, np.flatnonzero(depths[names] == 0)


def _recruitment(totals: Totals, recruits: Ints) -> tuple[Expr, Expr]:
    """Each Poisson count's mean, as what it is after a total of 0, and what each one adds."""
    draft = totals.draft
    is_recruit = draft.mask(recruits)
    nodes = draft.take_out(recruits)
    free = [part for node in nodes for part in node.where(totals.source_of[node.first] == NONE)]
    arrivals = draft.argument_cells(free, "lambda")
    births = np.full(totals.size, ZERO_CELL)
    for reading in totals.readings:
        rows = np.flatnonzero(is_recruit[reading.heads] & (totals.source_of[reading.heads] != NONE))
        if len(rows):
            arrivals[reading.heads[rows]] = draft.cells_with(take(reading.offset, rows), len(rows))
            births[reading.heads[rows]] = draft.cells_with(take(reading.slope, rows), len(rows))
    return load(arrivals[recruits]), load(births[recruits])


def _structure(builder: Builder, starts: Ints, least: Ints, periods: Ints, counts: Ints) -> Ints:
    """The routines' `Populations`, with work space. `periods` is that of each count, in order."""
    memory = builder.memory
    capacity = BASE_CAPACITY + CAPACITY_PER_COUNT * int(least.max())
    starts = np.append(starts, len(least))
    longest = int(np.diff(starts).max())
    lists = (starts, least, np.searchsorted(periods, np.arange(len(least) + 1)), counts)
    places = len(Populations._fields) + starts_of(ints([len(each) for each in lists]))
    row = populations.row_length(capacity)
    head = {
        "population_count": len(starts) - 1,
        "capacity": capacity,
        **dict(zip(("starts", "least", "visit_starts", "visits"), places, strict=True)),
        "log_factorials": builder.store(apply("lgamma", data(np.arange(capacity) + 1)), capacity),
        "notes": memory.reserve(populations.NOTES * longest),
        "emissions": memory.reserve(capacity * longest),
        "beliefs": memory.reserve(capacity * longest),
        "future": memory.reserve(row),
        "weights": memory.reserve(row),
        "offspring": memory.reserve(row),
        "built": memory.reserve(populations.BUILT_COLUMNS + 1),
        "transitions": memory.reserve(capacity * row),
    }
    return concat_indices([ints([head[name] for name in Populations._fields]), *lists])


def _call(builder: Builder, rates: dict[int, Expr], structure: Ints, least: Ints) -> Call:
    """The call that sums the histories, with its inputs in place."""
    memory = builder.memory
    inputs = memory.allocate(populations.RATES * len(least))
    for place, value in rates.items():
        builder.write(inputs[place :: populations.RATES], value)
    size = populations.output_cells(len(least))
    has_births = not memory.read(inputs[populations.BIRTH :: populations.RATES]).known
    pair_cost = PAIR_COST_WITH_BIRTHS if has_births else PAIR_COST
    widths = 20 + 10 * np.sqrt(least)
    return Call(
        SUM_HISTORIES,
        inputs[:1],
        ints([len(inputs)]),
        ints([memory.reserve(size)]),
        ints([size]),
        ints([len(least)]),
        structure,
        row_cost=float((PERIOD_COST + pair_cost * widths**2).sum()),
    )


def drawn_totals(graph: Graph) -> Iterator[tuple[str, Ints, int]]:
    """If it sums out chains: a name for them, the cells of their totals, and a limit on those."""
    for recovery in graph.recoveries:
        for call in (step for step in recovery.steps if isinstance(step, Call)):
            if call.routine is RANDOM_HISTORIES:
                cells = call.outputs[0] + 1 + np.arange(call.sizes[0])
                capacity = call.structure[Populations._fields.index("capacity")]
                yield recovery.removed[0].node.name, cells, capacity


def sum_out_chains(totals: Totals) -> bool:
    """Remove the chains of totals that only visits read. Return whether there were any."""
    names, starts = _periods(totals)
    if not len(names):
        return False
    draft = totals.draft
    builder = draft.builder
    count = len(names)
    period_of = np.zeros(totals.size, dtype=np.int64)
    period_of[names] = np.arange(count)

    def in_order(cells: Ints, owners: Ints) -> tuple[Ints, Ints]:
        periods = period_of[owners[cells]]
        order = np.argsort(periods, kind="stable")
        return cells[order], periods[order]

    members = totals.members_of(draft.mask(names))
    is_binomial = totals.having(BINOMIAL)
    node = next(each for each in draft.nodes if names[0] in each.first)
    survivors, survivor_periods = in_order(members[is_binomial[members]], totals.total_of)
    recruits, recruit_periods = in_order(members[~is_binomial[members]], totals.total_of)
    readers = totals.readers_of(draft.mask(names))
    visits, visit_periods = in_order(readers[totals.total_of[readers] == NONE], totals.source_of)

    least = least_values(totals, visits)
    arrivals, births = _recruitment(totals, recruits)
    survival_cells = np.full(count, ZERO_CELL)
    survival_cells[survivor_periods] = draft.argument_cells(draft.take_out(survivors), "prob")[
        survivors
    ]
    rates = {
        populations.ARRIVAL: builder.gather(arrivals, recruit_periods, count),
        populations.BIRTH: builder.gather(births, recruit_periods, count),
        populations.SURVIVAL: load(survival_cells),
        populations.LOG_MISSED: take_out_visits(totals, visits, names, least),
    }
    seen = ints(draft.memory.values[visits])
    structure = _structure(builder, starts, least[names], visit_periods, seen)
    call = _call(builder, rates, structure, least[names])
    builder.emit(call)
    draft.terms.append(Term(names[:1], load(call.outputs), node))

    draws = Builder(draft.memory)
    outputs = draft.memory.allocate(call.output_sizes[0])
    draws.emit(replace(call, routine=RANDOM_HISTORIES, outputs=outputs[:1]))
    drawn = outputs[1 : 1 + count]
    stayed = outputs[1 + count : 1 + 2 * count]
    if len(survivors):
        draws.write(survivors, load(stayed[survivor_periods]))
    recruiting, owners = np.unique(recruit_periods, return_inverse=True)
    means = arrivals + births * load(drawn[np.maximum(recruit_periods - 1, 0)])
    share_out(draws, load(drawn[recruiting]) - load(stayed[recruiting]), recruits, owners, means)
    draft.remove(members, draws.steps, HOW)
    return True
