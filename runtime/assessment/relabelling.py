"""The symmetry of a mixture, whose K components can be labelled in K! equally probable ways.

A chain seldom leaves one labelling, so its draws cover only one K!-th of the marginal likelihood.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from bmodel.dsl.ir.graph import Graph
from bmodel.dsl.ir.rows import Floats, Ints

MOST_COMPONENTS = 20
MOST_PARTS = 8  # every subset of them is tried
TRIAL_DRAWS = 3  # in each chain
SETTLED = 0.9  # the share of steps at which a chain keeps its order, if the labellings lie apart


@dataclass(frozen=True)
class Labelling:
    """The unknowns that go with the labels of K components, as places in the graph's state."""

    tables: tuple[Ints, ...]  # each is (K, unknowns of one component)
    shares: tuple[int, ...] = ()  # where K is 2, the probabilities p that become 1 - p

    def reordered(self, states: Floats, order: Ints) -> Floats:
        """`states` is (unknowns, chains, draws), and `order` is (K, chains, draws)."""
        states = states.copy()
        for table in self.tables:
            states[table] = np.take_along_axis(states[table], order[:, None], axis=0)
        for place in self.shares:
            states[place] = np.where(order[0] == 0, states[place], 1 - states[place])
        return states


def candidates(graph: Graph) -> Iterator[Labelling]:
    """Sets of the unknowns' axes that have one length, with the largest sets first."""
    place = np.full(graph.memory.size, -1)
    place[graph.state] = np.arange(len(graph.state))
    lower, upper = graph.bounds()
    by_length: dict[int, list[Ints]] = {}
    shares = []
    for variable in graph.memory.variables.values():
        places = place[variable.cells]
        if (places < 0).any():
            continue
        if variable.size == 1 and lower[variable.start] == 0 and upper[variable.start] == 1:
            shares.append(int(places.item()))
        for axis, length in enumerate(variable.shape):
            if 2 <= length <= MOST_COMPONENTS:
                table = np.moveaxis(places, axis, 0).reshape(length, -1)
                by_length.setdefault(length, []).append(table)
    for length, tables in by_length.items():
        parts = [*tables, *(shares if length == 2 else ())][:MOST_PARTS]
        for size in range(len(parts), 0, -1):
            for chosen in combinations(parts, size):
                if axes := tuple(part for part in chosen if not isinstance(part, int)):
                    yield Labelling(axes, tuple(part for part in chosen if isinstance(part, int)))


def is_symmetry(
    labelling: Labelling, states: Floats, log_density: Callable[[Floats], Floats]
) -> bool:
    """A swap and a rotation generate every order, so only those two are tried."""
    labels = np.arange(len(labelling.tables[0]))
    swap = np.append([1, 0], labels[2:]).astype(np.int64)
    before = log_density(states)
    return all(
        np.allclose(log_density(labelling.reordered(states, order[:, None, None])), before, 1e-10)
        for order in (swap, np.roll(labels, 1))
    )


def in_one_labelling(
    graph: Graph, states: Floats, log_density: Callable[[Floats], Floats]
) -> tuple[Floats, Ints]:
    """The states, relabelled so that some K unknowns increase, and the places of those.

    There are no such places if the posterior has no mirror-image modes.
    """
    for labelling in candidates(graph):
        keys = np.hstack(labelling.tables).T
        # A square matrix moves along both axes, so its rows and columns are no keys.
        keys = keys[np.bincount(keys.ravel())[keys].max(axis=1) == 1]
        if not len(keys) or not is_symmetry(labelling, states[:, :, -TRIAL_DRAWS:], log_density):
            continue
        orders = np.argsort(states[keys], axis=1)
        steadiness = (np.diff(orders) == 0).all(axis=1).mean(axis=(1, 2))
        if steadiness[best := np.argmax(steadiness)] >= SETTLED:
            return labelling.reordered(states, orders[best]), keys[best]
    return states, np.zeros(0, dtype=np.int64)
