"""Guesses at all the unknowns, made from the top of the model down, many in one pass."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bmodel.dsl.ir.evaluator import Runnable, running_order
from bmodel.dsl.ir.flow import Flow, read_by, steps_for
from bmodel.dsl.ir.graph import Graph, Node
from bmodel.dsl.ir.rows import Floats, Ints, Mask, broadcast_rows, ints, mask_of
from bmodel.dsl.ir.steps import Step, Wired
from bmodel.dsl.ir.values import Array
from bmodel.runtime.mcmc.initialisation.batches import Batch, largest_batch
from bmodel.runtime.mcmc.initialisation.prior_values import PriorValues, Style, Styles
from bmodel.runtime.target import Target
from bmodel.stdlib.native.abi import STREAM, stream_address

# A chain of nodes is not followed link by link: a few passes over all of it will do.
PASSES = 3
MENDING_STEPS = 600  # in further passes, which mend links that are outside each other's bounds
ROWS_PER_STEP = 1000  # of a node, that cost as much as a step

Given = tuple[Ints, Floats]
"""Cells whose values are settled, such as one chain's initial values, and those values."""

NOTHING_GIVEN: Given = (ints([]), np.zeros(0))


class Request(NamedTuple):
    """What one guess is to be like."""

    style: Style
    given: Given = NOTHING_GIVEN


@dataclass(frozen=True)
class Level:
    """A node or a step, or several that feed each other."""

    priors: list[PriorValues]
    steps: Sequence[Runnable]
    is_chain: bool  # some of its nodes are the parents of others

    @property
    def most_passes(self) -> int:
        if not self.is_chain:
            return 1
        rows = sum(prior.node.table.size for prior in self.priors)
        cost = len(self.steps) + len(self.priors) + rows // ROWS_PER_STEP
        return PASSES + MENDING_STEPS // cost


class Guesser:
    """Makes guesses: workspaces in which all the model's own unknowns have values."""

    def __init__(self, plain: Graph, simplified: Graph) -> None:
        """`plain` has the model's own nodes, and `simplified` the tightest bounds."""
        target = Target(plain)
        graph = target.graph
        self.bounds = simplified.bounds()
        size = graph.memory.size
        latent = [node for node in graph.nodes if not node.observed]
        steps = steps_for(graph.steps, read_by(size, latent))
        self._levels = []
        self._flow = Flow[Wired]([*steps, *latent], size)
        for group in self._flow.groups:
            nodes = [unit for unit in group.units if isinstance(unit, Node)]
            priors = [PriorValues(graph, node, self.bounds) for node in nodes]
            own = [unit for unit in group.units if isinstance(unit, Step)]
            ordered = running_order(Flow(own, size)) if group.links else own
            self._levels.append(Level(priors, ordered, is_chain=bool(group.links and nodes)))

        self._ranked = list(_ranked_cells(graph))
        self._state = graph.state
        self._known = graph.memory.known
        self._blank = target.workspace()

    def guesses(self, requests: Sequence[Request], rng: np.random.Generator) -> Iterator[Floats]:
        """A guess for each request. For a large model they are made as they are needed."""
        size = largest_batch(self._blank)
        for first in range(0, len(requests), size):
            yield from self._batch_for(requests[first : first + size], rng).values

    def ancestors_of(self, cells: Ints) -> Ints:
        """These unknowns, and all those on which their priors depend."""
        return self._state[self._flow.above(mask_of(self._flow.size, cells))[self._state]]

    @np.errstate(all="ignore")
    def _batch_for(self, requests: Sequence[Request], rng: np.random.Generator) -> Batch:
        self._blank[STREAM] = stream_address(rng)
        batch = Batch(self._blank, len(requests))
        is_open = np.tile(~self._known, (len(requests), 1))
        for row, (_, (cells, numbers)) in enumerate(requests):
            batch.values[row, cells] = numbers
            is_open[row, cells] = False
        styles = Styles([each.style for each in requests])
        for level in self._levels:
            for number in range(level.most_passes):
                changes = [
                    self._fill(prior, batch, is_open, styles, rng, only_astray=number >= PASSES)
                    for prior in level.priors
                ]
                batch.run(level.steps)
                if not any(changes):
                    break
        for cells, ranks in self._ranked:
            for row in np.flatnonzero(is_open[:, cells].all(axis=1)).tolist():
                order = np.argsort(ranks + rng.random(len(ranks)) / 2)
                batch.values[row, cells[order]] = np.sort(batch.values[row, cells])
        return batch

    def _fill(
        self,
        prior: PriorValues,
        batch: Batch,
        is_open: Mask,
        styles: Styles,
        rng: np.random.Generator,
        only_astray: bool,
    ) -> bool:
        """Give the node's open cells new values, and return whether there were any."""
        cells = prior.node.cells
        wanted = is_open[:, cells]
        if not wanted.any():
            return False
        fresh, is_astray = prior.propose(batch, styles, rng)
        if only_astray:
            wanted &= is_astray
        batch.values[:, cells] = np.where(wanted, fresh, batch[cells])
        return bool(wanted.any())


def _ranked_cells(graph: Graph) -> Iterator[tuple[Ints, Ints]]:
    """Latent values that must be in the order of some data, and the ranks of those data."""
    for node in (node for node in graph.nodes if node.distribution.orders):
        latent = node.arguments[node.distribution.orders]
        if not isinstance(latent, Array) or latent.expr.op != "load":
            continue
        vectors = latent.expr.array.reshape(len(latent.dims), -1)
        rows = broadcast_rows(latent.rows, len(node.table))
        for cells, seen in zip(vectors[rows], graph.memory.values[node.table], strict=True):
            is_seen = ~np.isnan(seen)
            _, ranks = np.unique(seen[is_seen], return_inverse=True)
            yield cells[is_seen], ranks
