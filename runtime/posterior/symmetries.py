"""Exact symmetries of a density: labels that can be exchanged, and signs that can be turned.

States are arrays whose last axis runs over a graph's `state`, and a place is an index along it.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import combinations
from typing import Protocol

import numpy as np

from bmodel.dsl.ir.graph import Graph
from bmodel.dsl.ir.rows import Floats, Ints, ints
from bmodel.runtime.target import Target

MOST_LABELS = 20
MOST_PARTS = 11  # that may change together. Every subset of them is tried
ROUNDING = 1e-10  # the relative change in the log density that a symmetry may make
CHECKED_STATES = 4
CONFIRMING_STATES = 500  # since a condition or a discrete unknown may break it in a small part only
STRETCHES = (1, 4, 20)  # of a checked state away from another, so that the tails are checked too


@dataclass(frozen=True, eq=False)
class Move:
    """A change of some places that is its own inverse.

    Each takes the value x of its source. If it has a total t, it takes t - x instead: for any x if
    it has no label, or else only if x or t - x is that label.
    """

    places: Ints
    sources: Ints
    totals: Floats  # NaN for none, like the next
    labels: Floats

    def values(self, states: Floats) -> Floats:
        """The new values of its places."""
        values = states[..., self.sources]
        images = self.totals - values
        is_turned = np.isnan(self.labels) | (values == self.labels) | (images == self.labels)
        return np.where(is_turned & ~np.isnan(self.totals), images, values)

    def of(self, states: Floats) -> Floats:
        """The images of the states."""
        images = states.copy()
        images[..., self.places] = self.values(states)
        return images


@dataclass(frozen=True)
class Symmetry:
    """The exchanges of all pairs among some labels. With two labels it may be any one move."""

    labels: int
    moves: tuple[Move, ...]


class _Part(Protocol):
    """What an exchange of two labels may do to one variable."""

    def __call__(self, first: int, second: int, /) -> Move: ...


def _exchange(table: Ints, first: int, second: int) -> Move:
    """Exchange two rows of a table of places, in which -1 is no unknown."""
    pairs = table[[first, second]]
    pairs = pairs[:, (pairs >= 0).all(axis=0)]
    none = np.full(pairs.size, np.nan)
    return Move(pairs.ravel(), pairs[::-1].ravel(), none, none)


def _relabel(places: Ints, least: float, first: int, second: int) -> Move:
    """Exchange two values of discrete unknowns."""
    label = np.full(len(places), least + first)
    return Move(places, places, label + least + second, label)


def _reflect(places: Ints, totals: Floats, *_: int) -> Move:
    """Reflect numbers about the middle of their range."""
    places = places[places >= 0]
    return Move(places, places, totals[places], np.full(len(places), np.nan))


def _composed(moves: Sequence[Move], size: int) -> Move:
    """One move that makes all of these, which commute."""
    sources = np.arange(size)
    totals = np.full(size, np.nan)
    labels = np.full(size, np.nan)
    for move in moves:
        sources[move.places] = sources[move.sources]
        is_turned = ~np.isnan(move.totals)
        totals[move.places[is_turned]] = move.totals[is_turned]
        labels[move.places[is_turned]] = move.labels[is_turned]
    places = np.flatnonzero((sources != np.arange(size)) | ~np.isnan(totals))
    return Move(places, sources[places], totals[places], labels[places])


class _Search:
    """Tries the changes that the shapes and the bounds of a graph's variables suggest."""

    def __init__(self, graph: Graph, states: Floats) -> None:
        self.graph = graph
        target = Target(graph)
        self._log_density = target.log_density
        self._values = target.workspace()
        lower, upper = graph.bounds()
        self.lower = lower[graph.state]
        self.upper = upper[graph.state]
        self.is_discrete = graph.mask(*(u.cells for u in graph.unknowns if u.discrete))[graph.state]
        numbers = (u.cells for u in graph.unknowns if u.geometry in ("free", "sum_zero"))
        is_number = graph.mask(*numbers)[graph.state] & ~self.is_discrete
        is_free = is_number & np.isinf(self.lower) & np.isinf(self.upper)
        self.totals = np.where(is_free, 0, self.lower + self.upper)
        self.totals[~is_number | np.isinf(self.totals)] = np.nan
        chosen = states[np.linspace(0, len(states) - 1, CHECKED_STATES).astype(int)]
        gaps = np.where(is_free, chosen - np.roll(chosen, 1, axis=0), 0)
        self.states = np.concatenate([chosen + (stretch - 1) * gaps for stretch in STRETCHES])
        self.densities = [self.log_density(state) for state in self.states]
        self._draws = states
        self._is_free = is_free

    @cached_property
    def _many_states(self) -> tuple[Floats, list[float]]:
        """States on the lines between pairs of the draws, with their log densities."""
        rng = np.random.default_rng(0)
        first, second = rng.choice(self._draws, (2, CONFIRMING_STATES))
        shares = rng.uniform(-1, 1, (CONFIRMING_STATES, 1))
        shares = np.where(self._is_free, shares, np.abs(shares) * ~self.is_discrete)
        states = first + shares * (second - first)
        return states, [self.log_density(state) for state in states]

    def is_confirmed(self, symmetry: Symmetry) -> bool:
        """Whether it holds at many states. The first label's exchanges generate all the others."""
        states, densities = self._many_states
        return all(
            all(map(_is_close, map(self.log_density, move.of(states)), densities))
            for move in symmetry.moves[: symmetry.labels - 1]
        )

    def log_density(self, state: Floats) -> float:
        self._values[self.graph.state] = state
        return max(-np.inf, self._log_density(self._values))  # NaN too is impossible

    def symmetries(self) -> Iterator[Symmetry]:
        exchanges, reflections = self._parts()
        for count, parts in exchanges.items():
            yield from self._exchanges(count, parts[:MOST_PARTS])
        for parts in reflections.values():
            for chosen in self._symmetric_subsets([part(0, 1) for part in parts[:MOST_PARTS]]):
                move = _composed([parts[place](0, 1) for place in chosen], len(self.lower))
                yield Symmetry(2, (move,))

    def _parts(self) -> tuple[dict[int, list[_Part]], dict[tuple[int, int], list[_Part]]]:
        """What may go with so many labels, and what may turn with one of so many signs."""
        graph = self.graph
        place_of = np.full(graph.memory.size, -1)
        place_of[graph.state] = np.arange(len(graph.state))
        exchanges = defaultdict[int, list[_Part]](list)
        reflections = defaultdict[tuple[int, int], list[_Part]](list)
        for variable in graph.memory.variables.values():
            places = place_of[variable.cells]
            own = places[places >= 0]
            if not len(own):
                continue
            count = self.upper[own].max() - self.lower[own].min() + 1
            if self.is_discrete[own].all() and count <= MOST_LABELS:
                exchanges[int(count)].append(partial(_relabel, own, self.lower[own].min()))
            may_turn = not np.isnan(self.totals[own]).any()
            if may_turn:
                exchanges[2].append(partial(_reflect, own, self.totals))
            for axis, length in enumerate(variable.shape):
                if 2 <= length <= MOST_LABELS:
                    table = np.moveaxis(places, axis, 0).reshape(length, -1)
                    exchanges[length].insert(0, partial(_exchange, table))
                    for index in range(length if may_turn else 0):
                        part = partial(_reflect, table[index], self.totals)
                        reflections[length, index].append(part)
        return exchanges, reflections

    def _exchanges(self, count: int, parts: list[_Part]) -> Iterator[Symmetry]:
        """Symmetries among all the labels, or else among the last or the first few."""
        size = len(self.lower)
        for pair in dict.fromkeys([(count - 2, count - 1), (0, 1)] if count > 1 else []):
            subsets = self._symmetric_subsets([part(*pair) for part in parts])
            for chosen in subsets:
                moves = {
                    labels: _composed([parts[place](*labels) for place in chosen], size)
                    for labels in combinations(range(count), 2)
                }
                alike = {*pair}
                alike |= {
                    k
                    for both in moves
                    if pair[0] in both
                    for k in both
                    if both != pair and self._is_symmetry(moves[both])
                }
                own = tuple(move for both, move in moves.items() if alike.issuperset(both))
                yield Symmetry(len(alike), own)
            if subsets:
                return

    def _symmetric_subsets(self, moves: list[Move]) -> list[list[int]]:
        """The smallest sets of the moves that are symmetries, of which none is made of others."""
        state = self.states[0].copy()
        usable = [place for place, move in enumerate(moves) if self._keeps_bounds(move)]
        subset = 0
        found = []
        # In the order of a Gray code, each subset differs from the last in one move.
        for number in range(1, 2 ** len(usable)):
            bit = (number & -number).bit_length() - 1
            subset ^= 1 << bit
            move = moves[usable[bit]]
            state[move.places] = move.values(state)
            if _is_close(self.log_density(state), self.densities[0]):
                found.append(subset)
        chosen = []
        made = {0}
        for subset in sorted(found, key=int.bit_count):
            own = [place for bit, place in enumerate(usable) if subset >> bit & 1]
            if subset in made:
                continue
            if self._is_symmetry(_composed([moves[place] for place in own], len(state))):
                chosen.append(own)
                made |= {subset ^ other for other in made}
        return chosen

    def _keeps_bounds(self, move: Move) -> bool:
        has_same_lower = self.lower[move.places] == self.lower[move.sources]
        has_same_upper = self.upper[move.places] == self.upper[move.sources]
        labels = np.fmax(move.labels, move.totals - move.labels)
        is_outside = (move.labels < self.lower[move.places]) | (labels > self.upper[move.places])
        return bool(len(move.places) and (has_same_lower & has_same_upper & ~is_outside).all())

    def _is_symmetry(self, move: Move) -> bool:
        if not self._keeps_bounds(move):
            return False
        densities = map(self.log_density, move.of(self.states))
        return all(map(_is_close, densities, self.densities))


def _is_close(first: float, second: float) -> bool:
    return first == second or abs(first - second) < ROUNDING * (1 + abs(second))


@np.errstate(all="ignore")
def find_symmetries(graph: Graph, states: Floats) -> list[Symmetry]:
    """The symmetries that hold to rounding at and around these (draws, unknowns)."""
    search = _Search(graph, states)
    return list(filter(search.is_confirmed, search.symmetries()))


def aligned(symmetries: Sequence[Symmetry], states: Floats, aim: Floats, weights: Floats) -> Floats:
    """The image of each of the (draws, unknowns) that no move brings nearer to the aim."""
    states = states.copy()
    moves = [move for each in symmetries for move in each.moves]
    # With weights that differ among the labels, a wrong order could beat all its neighbours.
    weights = weights.copy()
    for move in moves:
        weights[move.places] = np.minimum(weights[move.places], weights[move.sources])
    has_moved = True
    while has_moved:
        has_moved = False
        for move in moves:
            places = move.places
            images = move.values(states)
            before = (states[:, places] - aim[places]) ** 2 @ weights[places]
            after = (images - aim[places]) ** 2 @ weights[places]
            nearer = np.flatnonzero(after < before * (1 - ROUNDING))
            states[nearer[:, None], places] = images[nearer]
            has_moved |= len(nearer) > 0
    return states


def precisions(states: Floats) -> Floats:
    """Weights for `aligned`: one over the variance of each unknown, or 0 if it has none."""
    variances = states.var(axis=0)
    zeros = np.zeros_like(variances)
    return np.asarray(np.divide(1, variances, out=zeros, where=variances > 1e-200))


def ordering_keys(symmetry: Symmetry, states: Floats, candidates: Ints) -> Ints:
    """The places whose order, or the one place whose side, best tells the images apart.

    The states are in one image, and the keys rise there. None of the candidates may serve.
    """
    means = states.mean(axis=0)
    spreads = np.maximum(states.std(axis=0), 1e-100)
    touches = np.zeros(len(means))
    separation = np.full(len(means), np.inf)
    for move in symmetry.moves:
        places = move.places
        touches[places] += 1
        gaps = np.abs(move.values(means) - means[places])
        gaps /= spreads[places] + spreads[move.sources]
        separation[places] = np.minimum(separation[places], gaps)
    # A key belongs to one label, as an element off the diagonal of a square matrix does not.
    candidates = candidates[touches[candidates] == symmetry.labels - 1]
    least = separation.copy()
    for move in symmetry.moves:
        least[move.places] = np.minimum(least[move.places], separation[move.sources])
    if not len(candidates):
        return ints([])
    best = candidates[np.argmax(least[candidates])]
    partners = [move.sources[move.places == best] for move in symmetry.moves]
    keys = np.unique(np.concatenate([[best], *partners]))
    return ints(keys[np.argsort(means[keys])])
