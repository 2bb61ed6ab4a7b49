"""The symmetry of a mixture, whose K components can be labelled in K! equally probable ways.

A chain seldom leaves one labelling, so its draws cover only one K!-th of the marginal likelihood.
Draws have the shape (unknowns, chains, draws).
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from bmodel.dsl.ir.graph import Graph
from bmodel.dsl.ir.rows import Floats, Ints, ints
from bmodel.runtime.target import Target

MOST_COMPONENTS = 20
MOST_PARTS = 8  # that may go with the labels. Every subset of them is tried
TRIAL_DRAWS = 3  # of each chain, at which a symmetry is tested
ROUNDING = 1e-10  # the relative change in the log density that a symmetry may make
SETTLED = 0.9  # the share of steps at which a chain keeps its order, if the labellings lie apart


@dataclass(frozen=True)
class _Labelling:
    """The unknowns that go with the labels of K components, as places in the graph's state."""

    tables: tuple[Ints, ...]  # each is (K, unknowns of one component)
    shares: tuple[int, ...] = ()  # where K is 2, the probabilities p that become 1 - p

    @property
    def keys(self) -> Ints:
        """A row for each set of K unknowns by which the components could be put in order."""
        rows = np.hstack(self.tables).T
        # A square matrix moves along both axes, so its rows and columns are no keys.
        appearances = np.bincount(rows.ravel())[rows]
        return ints(rows[appearances.max(axis=1) == 1])

    def reordered(self, draws: Floats, order: Ints) -> Floats:
        """The draws with their components in an order that is (K, chains, draws)."""
        draws = draws.copy()
        for table in self.tables:
            draws[table] = np.take_along_axis(draws[table], order[:, None], axis=0)
        for place in self.shares:
            draws[place] = np.where(order[0] == 0, draws[place], 1 - draws[place])
        return draws


def in_one_labelling(target: Target, draws: Floats, cores: int) -> tuple[Floats, Ints]:
    """The draws, relabelled so that some K unknowns increase, and the places of those.

    There are no such places if the posterior has no mirror-image modes.
    """
    for labelling in _candidates(target.graph):
        keys = labelling.keys
        if not len(keys) or not _is_symmetry(labelling, target, draws[..., -TRIAL_DRAWS:], cores):
            continue
        orders = np.argsort(draws[keys], axis=1)
        steadiness = (np.diff(orders) == 0).all(axis=1).mean(axis=(1, 2))
        best = np.argmax(steadiness)
        if steadiness[best] >= SETTLED:
            return labelling.reordered(draws, orders[best]), keys[best]
    return draws, ints([])


def _candidates(graph: Graph) -> Iterator[_Labelling]:
    """Sets of the unknowns' axes that have one length, with the largest sets first."""
    place = np.full(graph.memory.size, -1)
    place[graph.state] = np.arange(len(graph.state))
    lower, upper = graph.bounds()
    tables_by_length = defaultdict[int, list[Ints]](list)
    shares = []
    for variable in graph.memory.variables.values():
        places = place[variable.cells]
        if (places < 0).any():
            continue
        if variable.size == 1 and lower[variable.start] == 0 and upper[variable.start] == 1:
            shares.append(int(places.item()))
        for axis, length in enumerate(variable.shape):
            if 2 <= length <= MOST_COMPONENTS:
                tables_by_length[length].append(np.moveaxis(places, axis, 0).reshape(length, -1))
    for length, tables in tables_by_length.items():
        parts: list[Ints | int] = list(tables)
        if length == 2:
            parts += shares
        yield from _subsets(parts[:MOST_PARTS])


def _subsets(parts: list[Ints | int]) -> Iterator[_Labelling]:
    """The labellings that some of these tables and shares make."""
    for size in range(len(parts), 0, -1):
        for chosen in combinations(parts, size):
            tables = tuple(part for part in chosen if not isinstance(part, int))
            shares = tuple(part for part in chosen if isinstance(part, int))
            if tables:
                yield _Labelling(tables, shares)


def _is_symmetry(labelling: _Labelling, target: Target, draws: Floats, cores: int) -> bool:
    """Whether relabelling leaves the density of these draws as it is.

    A swap and a rotation generate every order, so only those two are tried.
    """

    def log_densities(order: Ints) -> Floats:
        reordered = labelling.reordered(draws, order[:, None, None])
        return target.log_densities(reordered.transpose(1, 2, 0), cores)

    labels = np.arange(len(labelling.tables[0]))
    swap = ints([1, 0, *labels[2:]])
    rotation = np.roll(labels, 1)
    before = log_densities(labels)
    return all(np.allclose(log_densities(order), before, ROUNDING) for order in (swap, rotation))
