"""Which cells some terms or nodes depend on, and which of them belong together."""

from collections.abc import Iterable, Sequence

import numpy as np

from bmodel.dsl.ir.connectivity import component_labels
from bmodel.dsl.ir.flow import Flow, read_by
from bmodel.dsl.ir.graph import Graph, Node
from bmodel.dsl.ir.rows import Ints, Mask, broadcast_rows, concat_indices
from bmodel.dsl.ir.steps import Piece, Wired


def cells_behind(
    graph: Graph, readers: Iterable[Piece | Wired], through: Sequence[Node] = ()
) -> Mask:
    """The cells that the readers depend on, by way of the graph's steps and of these nodes."""
    flow: Flow[Wired] = Flow([*graph.steps, *through], graph.memory.size)
    return flow.above(read_by(graph.memory.size, readers))


def linked_cells(marked: Mask, readers: Iterable[Piece | Wired]) -> Ints:
    """A label for each cell, which each reader shares with the marked cells that it reads."""
    edges: list[tuple[Ints, Ints]] = []
    for reader in readers:
        if not isinstance(reader, Piece):
            edges.append((reader.cells, reader.heads))
        for sources, targets in reader.edges:
            rows, places = np.nonzero(marked[sources])
            edges.append((sources[rows, places], targets[rows]))
            if len(sources) == 1 and len(rows):  # the one row of sources serves all targets
                edges.append((broadcast_rows(targets[:1], len(targets)), targets))
    first, second = map(concat_indices, zip(*edges, strict=True))
    return component_labels(len(marked), first, second)
