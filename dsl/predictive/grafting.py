"""Running the steps of one model on the draws of another."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from bmodel.dsl.binding.data import Datum
from bmodel.dsl.ir.expr import load, memory_reads, possible_addresses
from bmodel.dsl.ir.flow import read_by, restrict_steps, steps_for
from bmodel.dsl.ir.graph import Graph
from bmodel.dsl.ir.memory import Memory
from bmodel.dsl.ir.noise import Noise, tag_of
from bmodel.dsl.ir.relocation import relocated_step
from bmodel.dsl.ir.rows import Ints, mask_of
from bmodel.dsl.ir.steps import Assign, Call, Step, assign

REPLICATION = "replication"


def matching_cells(graph: Graph, other: Graph) -> Ints:
    """For each cell, the other graph's cell of the same name and indices, or -1."""
    counterparts = np.full(graph.memory.size, -1)
    for name, variable in graph.memory.variables.items():
        if theirs := other.memory.variables.get(name):
            own, same = np.atleast_1d(variable.cells, theirs.cells)
            if own.ndim == same.ndim:
                shared = tuple(map(slice, map(min, own.shape, same.shape)))
                counterparts[own[shared]] = same[shared]
    # The hidden choice of a dpick has no name.
    coins = {n.span.start: n.first for n in other.nodes if not other.memory.variable_at(n.first[0])}
    for node in graph.nodes:
        if node.span.start in coins and not graph.memory.variable_at(node.first[0]):
            count = min(node.frame.count, len(coins[node.span.start]))
            counterparts[node.first[:count]] = coins[node.span.start][:count]
    return counterparts


def prediction_for(data: Mapping[str, Datum]) -> str:
    """The purpose of draws for these new data. Other new data are other nodes."""
    parts = [
        (name, x.values.shape, x.values.tolist(), x.labels) for name, x in sorted(data.items())
    ]
    return f"prediction {tag_of(parts)}"


def _guest_noise(call: Call, source: Ints | None, purpose: str) -> Noise:
    """Keys that depend on which of the host's nodes is drawn, and not on the guest's layout."""
    noise = call.noise or Noise(call.outputs, np.zeros_like(call.outputs))
    cells = noise.cells
    if source is not None:
        matched = np.append(source, -1)[np.minimum(cells, len(source))]
        cells = np.where(matched >= 0, matched, -cells)
    return Noise(cells, noise.tags + tag_of(purpose))


def graft(
    host: Memory,
    guest: Memory,
    steps: Sequence[Step],
    cells: Ints,
    source: Ints | None = None,
    purpose: str = REPLICATION,
) -> tuple[Ints, list[Step]]:
    """Move the guest's cells, and the steps that they need, into the host.

    The host grows, so for a fit it should be the memory of a `scratch()`.
    What no step computes is read from the host's cell `source`: by default, at the same address.
    What the steps draw shares no noise with the host's own draws, or with another `purpose`.
    """
    wanted = mask_of(guest.size, cells)
    steps = steps_for(restrict_steps(steps, ~guest.known), wanted)
    written = mask_of(guest.size, *(step.cells for step in steps))
    inputs = np.flatnonzero((read_by(guest.size, steps) | wanted) & ~written & ~guest.known)
    used = read_by(guest.size, steps) | wanted | written
    pieces = (piece for step in steps if isinstance(step, Assign) for piece in step.pieces)
    for leaf in memory_reads(*(piece.value for piece in pieces)):
        if leaf.op == "pick":  # its strides must stay as they are
            reach = possible_addresses(leaf)
            used[reach.min() : reach.max() + 1] = True
    moved = host.reserve(used.sum()) + np.cumsum(used) - 1
    host.fix(moved[used & guest.known], guest.values[used & guest.known])
    origins = inputs if source is None else source[inputs]
    copies = [assign(moved[inputs], load(origins))] if len(inputs) else []

    def in_host(step: Step) -> Step:
        copy = relocated_step(step, moved)
        if isinstance(step, Call) and isinstance(copy, Call) and step.routine.random:
            return replace(copy, noise=_guest_noise(step, source, purpose))
        return copy

    return moved[cells], [*copies, *map(in_host, steps)]
