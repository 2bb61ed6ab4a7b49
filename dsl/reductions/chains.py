"""The chains that an elimination leaves, laid out for the routines that sum and draw them.

Equal tables are computed once, and so are the equal tails of chains, as of capture histories.
"""

from dataclasses import dataclass

import numpy as np

from bmodel.dsl.ir.digests import Digests, digests_of, label_digests, summed_digests
from bmodel.dsl.ir.expr import Expr, load
from bmodel.dsl.ir.memory import ZERO_CELL
from bmodel.dsl.ir.rows import (
    Ints,
    concat_indices,
    concat_ranges,
    dense_rank,
    expand_counts,
    first_rows,
    ints,
    label_rows,
    rows_by_label,
    starts_of,
)
from bmodel.dsl.ir.steps import Call
from bmodel.dsl.lowering.builder import Builder
from bmodel.dsl.reductions.elimination_order import Paths
from bmodel.dsl.reductions.tables import NO_VARIABLE, Tables
from bmodel.stdlib.routine import Routine
from bmodel.stdlib.routines.chains import CHAIN_DRAWS, CHAIN_TOTALS, Chains, Link, message_cells

# Rough costs, in instructions.
PER_SUMMAND = 4
PER_ENTRY = 25
PER_LINK = 40
PER_STATE = 10
PER_TRANSITION = 0.5
PER_DRAWN_STATE = 60


@dataclass(frozen=True)
class _Sums:
    """Distinct tables, each of which is a sum of some that the terms gave."""

    of_owner: Ints  # the number of each owner's table
    sizes: Ints  # of the tables, whose entries are numbered one table after another
    entries: Ints  # each summand's
    cells: Ints  # that each summand reads


class ChainLayout:
    """The links and the tables of some chains."""

    def __init__(self, paths: Paths, sizes: Ints, tables: Tables, entries: Ints) -> None:
        """`sizes` is by variable. Each of the tables is over one variable or two neighbours."""
        self.paths = paths
        states = sizes[paths.variables]
        rows = sizes[paths.previous]
        self.sums = _sum_tables(paths, sizes, tables, entries)
        emissions, transitions = self.sums.of_owner.reshape(2, -1)
        self.link_of = _label_tails(paths, emissions * len(self.sums.sizes) + transitions)
        first = first_rows(self.link_of)  # a place on the paths for each link
        self.states = states[first]
        self.rows = rows[first]
        self.emissions = emissions[first]
        self.transitions = transitions[first]
        following = np.roll(self.link_of, -1)[first]
        self.following = np.where(paths.to_end[first] > 0, following, -1)
        self.input_places, count = dense_rank(self.sums.cells)
        self.input_cells = self.sums.cells[first_rows(self.input_places)]
        self.inputs = np.arange(count)

    def write_inputs(self, builder: Builder) -> None:
        """Put the cells that the tables read side by side."""
        memory = builder.memory
        self.inputs = memory.allocate(len(self.input_cells))
        # A piece that reads only one step can be fused with it.
        writer = np.zeros(memory.size, dtype=np.int64)
        for number, step in enumerate(builder.steps, 1):
            writer[step.cells] = number
        for rows in rows_by_label(writer[self.input_cells]):
            builder.write(self.inputs[rows], memory.read(self.input_cells[rows]))

    def totals(self, builder: Builder) -> Ints:
        """Add the call that sums the chains. Return the cell of each one's log total."""
        first_links = self.link_of[starts_of(self.paths.lengths)]
        places, _ = dense_rank(first_links)
        return self._call(builder, CHAIN_TOTALS, first_links[first_rows(places)])[places]

    def draws(self, builder: Builder) -> Expr:
        """Add the call that draws the variables. Return their states, counted from 0."""
        return load(self._call(builder, CHAIN_DRAWS, self.link_of))

    def _call(self, builder: Builder, routine: Routine, results: Ints) -> Ints:
        structure, output_size = self._structure(results)
        start = builder.memory.reserve(output_size)
        cost = PER_SUMMAND * len(self.sums.cells) + PER_ENTRY * self.sums.sizes.sum()
        cost += (PER_LINK + self.states * (PER_STATE + PER_TRANSITION * self.rows)).sum()
        if routine.random:
            cost += PER_DRAWN_STATE * len(results)
        call = Call(
            routine,
            inputs=ints([self.inputs[0] if len(self.inputs) else ZERO_CELL]),
            input_sizes=ints([len(self.inputs)]),
            outputs=ints([start]),
            output_sizes=ints([output_size]),
            sizes=ints([len(results)]),
            structure=structure,
            row_cost=float(cost),
        )
        builder.emit(call)
        return start + np.arange(len(results))

    def _structure(self, results: Ints) -> tuple[Ints, int]:
        """The routine's `structure`, and the size of its outputs with their work space."""
        sums = self.sums
        entry_count = int(sums.sizes.sum())
        most_states = int(self.states.max())
        spaces = {
            "logs": entry_count,
            "weights": entry_count,
            "adjoints": entry_count,
            "peaks": len(sums.sizes),
            "ones": message_cells(most_states),
            "log_beliefs": most_states,
            "chances": most_states,
        }
        link_cells = message_cells(self.rows) + 1 + self.states  # with the belief
        edges = len(results) + np.cumsum([0, *spaces.values()])
        head = dict(zip(spaces, edges[:-1].tolist(), strict=True))
        messages = edges[-1] + starts_of(link_cells)
        table_starts = starts_of(sums.sizes)
        links = {
            "rows": self.rows,
            "states": self.states,
            "transition": table_starts[self.transitions],
            "emission": table_starts[self.emissions],
            "transition_peak": self.transitions,
            "emission_peak": self.emissions,
            "incoming": np.where(self.following >= 0, messages[self.following], head["ones"]),
            "message": messages,
        }
        lists = {
            "summands": np.column_stack([sums.entries, self.input_places]),
            "tables": np.append(table_starts, entry_count),
            "links": np.column_stack([links[field] for field in Link._fields]),
            "results": results,
        }
        list_starts = len(Chains._fields) + starts_of(ints([each.size for each in lists.values()]))
        head |= dict(zip(lists, list_starts.tolist(), strict=True))
        head |= {
            "entry_count": entry_count,
            "most_states": most_states,
            "summand_count": len(sums.entries),
            "table_count": len(sums.sizes),
            "link_count": len(self.states),
            "result_count": len(results),
        }
        words = concat_indices([ints([head[field] for field in Chains._fields]), *lists.values()])
        return words, int(edges[-1] + link_cells.sum())


def _sum_tables(paths: Paths, sizes: Ints, tables: Tables, entries: Ints) -> _Sums:
    """Each place's table of emissions, and then each place's table of transitions into it."""
    count = len(paths.variables)
    place_of = np.full(len(sizes), -1)
    place_of[paths.variables] = np.arange(count)
    places = place_of[tables.scopes].max(axis=1)
    previous = paths.previous[places]
    is_pair = ((tables.scopes == previous[:, None]) & (tables.scopes != NO_VARIABLE)).any(axis=1)
    owners = places + count * is_pair
    widths = np.tile(sizes[paths.variables], 2)
    heights = np.append(np.ones(count, dtype=np.int64), sizes[paths.previous])

    # A view is a table's entries in the order of the routine. Most tables share theirs.
    row_strides = tables.stride_of(previous)
    state_strides = tables.stride_of(paths.variables[places])
    shape = (heights[owners], widths[owners])
    view_of = label_rows([tables.starts, row_strides, state_strides, *shape], len(owners))
    first = first_rows(view_of)
    view_sizes = (heights * widths)[owners[first]]
    views, offsets = expand_counts(view_sizes)
    table = first[views]
    rows, states = np.divmod(offsets, widths[owners[table]])
    within = ints(rows * row_strides[table] + states * state_strides[table])
    cells = entries[tables.starts[table] + within]
    placed = digests_of(cells * view_sizes.max(initial=0) + offsets) * (cells != ZERO_CELL)
    view_digests = summed_digests(placed, views, len(first))

    digests = summed_digests(view_digests[:, view_of], owners, 2 * count)
    of_owner = label_rows([label_digests(digests), heights, widths], 2 * count)
    chosen = first_rows(of_owner)
    table_sizes = (heights * widths)[chosen]
    used = np.flatnonzero(chosen[of_owner[owners]] == owners)
    lengths = view_sizes[view_of[used]]
    sources = cells[concat_ranges(starts_of(view_sizes)[view_of[used]], lengths)]
    targets = concat_ranges(starts_of(table_sizes)[of_owner[owners[used]]], lengths)
    counts = sources != ZERO_CELL
    return _Sums(of_owner, table_sizes, targets[counts], sources[counts])


def _label_tails(paths: Paths, kinds: Ints) -> Ints:
    """Number the places on the paths. Two share a number if the kinds from there on are equal.

    Shorter tails come first.
    """
    to_end = paths.to_end
    codes, _ = dense_rank(kinds)
    own = digests_of(codes * paths.lengths.max() + to_end)
    running: Digests = np.cumsum(own, axis=1)
    tails = running[:, np.arange(len(kinds)) + to_end] - running + own
    return label_rows([to_end, label_digests(tails)], len(kinds))
