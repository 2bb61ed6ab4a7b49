"""Running the steps of one model on the draws of another."""

from collections.abc import Sequence

import numpy as np

from bmodel.dsl.ir.expr import addressed, candidates, load
from bmodel.dsl.ir.flow import needed, read_by, restricted
from bmodel.dsl.ir.graph import Graph
from bmodel.dsl.ir.memory import Memory
from bmodel.dsl.ir.relocation import relocated_step
from bmodel.dsl.ir.rows import Ints, mask_of
from bmodel.dsl.ir.steps import Assign, Step, assign


def matching(graph: Graph, other: Graph) -> Ints:
    """For each cell, the other graph's cell of the same name and indices, or -1."""
    found = np.full(graph.memory.size, -1)
    for name, variable in graph.memory.variables.items():
        if theirs := other.memory.variables.get(name):
            own, same = np.atleast_1d(variable.cells, theirs.cells)
            if own.ndim == same.ndim:
                shared = tuple(map(slice, map(min, own.shape, same.shape)))
                found[own[shared]] = same[shared]
    # The hidden choice of a dpick has no name.
    coins = {n.span.start: n.first for n in other.nodes if not other.memory.variable_at(n.first[0])}
    for node in graph.nodes:
        if node.span.start in coins and not graph.memory.variable_at(node.first[0]):
            count = min(node.frame.count, len(coins[node.span.start]))
            found[node.first[:count]] = coins[node.span.start][:count]
    return found


def grafted(
    host: Memory, guest: Memory, steps: Sequence[Step], cells: Ints, source: Ints | None = None
) -> tuple[Ints, list[Step]]:
    """Move the guest's cells, and the steps that they need, into the host.

    What no step computes is read from the host's cell `source`: by default, at the same address.
    """
    wanted = mask_of(guest.size, cells)
    steps = needed(restricted(steps, ~guest.known), wanted)
    written = mask_of(guest.size, *(step.cells for step in steps))
    inputs = np.flatnonzero((read_by(guest.size, steps) | wanted) & ~written & ~guest.known)
    used = read_by(guest.size, steps) | wanted | written
    pieces = (piece for step in steps if isinstance(step, Assign) for piece in step.pieces)
    for leaf in addressed(*(piece.value for piece in pieces)):
        if leaf.op == "pick":  # its strides must stay as they are
            reach = candidates(leaf)
            used[reach.min() : reach.max() + 1] = True
    moved = host.reserve(used.sum()) + np.cumsum(used) - 1
    host.fix(moved[used & guest.known], guest.values[used & guest.known])
    origins = inputs if source is None else source[inputs]
    copies = [assign(moved[inputs], load(origins))] if len(inputs) else []
    return moved[cells], [*copies, *(relocated_step(step, moved) for step in steps)]
