"""Values for one node's cells: from its prior where that says something, and else of unit size.

Every array here has a row for each workspace of a batch.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import isqrt, prod

import numpy as np

from bmodel.dsl.ir.expr import Expr
from bmodel.dsl.ir.graph import Graph, Node
from bmodel.dsl.ir.rows import ByCell, Floats, Mask
from bmodel.dsl.lowering.builder import Builder
from bmodel.dsl.lowering.densities import build_centring, law_of
from bmodel.dsl.lowering.laws import can_draw
from bmodel.runtime.mcmc.initialisation.batches import Batch

DRAWS = 5  # of each cell, which show where its prior lies and how wide it is
LARGE_PLATE = 20_000  # cells, from which there are only two draws
VAGUE_SPREAD = 5.0  # of the draws
NARROW = 10.0  # a distance between bounds, all of which is of unit size
CALM_REACH = 2e-4  # so near 0 that a covariate in the thousands does no harm
OUTER_SHARE = 0.3  # of a prior on each side, that is not its central part
MANY_EFFECTS = 20
EFFECT_SPREAD = 0.7  # the largest standard deviation of many effects
LARGEST_COUNT = 1e9
EDGE = 1e-7  # a draw so near a bound, relatively, marks a prior like dgamma(0.001, 0.001)


@dataclass(frozen=True)
class Style:
    """How far a guess strays."""

    daring: float = 0  # the share of vague priors that are drawn from all the same
    is_central: bool = False  # nodes with no unknown parent take the middle of their priors
    is_timid: bool = False  # every number is as near 0, or its bounds' middle, as is plausible


CENTRAL = Style(is_central=True)
TIMID = Style(is_timid=True)
MODEST = Style()
BOLD = Style(daring=0.5)
FROM_PRIORS = Style(daring=1)


class Styles:
    """The styles of a batch's workspaces, as columns."""

    def __init__(self, styles: Sequence[Style]) -> None:
        self.daring = np.array([[each.daring] for each in styles])
        self.is_central = np.array([[each.is_central] for each in styles])
        self.is_timid = np.array([[each.is_timid] for each in styles])


def unit_sized(noise: Floats, low: Floats, high: Floats) -> Floats:
    """The noise, or where a bound is in its way, a value about one unit inside that bound."""
    if np.isinf(low).all() and np.isinf(high).all():
        return noise
    inset = np.exp(noise) * np.maximum(1, 0.1 * np.minimum(np.abs(low), np.abs(high)))
    margin = np.maximum(np.abs(noise), 1)
    x = np.select([low >= -margin, high <= margin], [low + inset, high - inset], noise)
    between = low + (high - low) / (1 + np.exp(-noise))
    fits = (high - low > NARROW) & (low < x) & (x < high)
    return np.asarray(np.where(fits, x, between))


def _draws_of(node: Node) -> int:
    """How often each cell is drawn for one guess."""
    if node.distribution.support.whole:
        return 1
    return 2 if node.table.size >= LARGE_PLATE else DRAWS


class PriorValues:
    """Proposes values for a latent node, given those of its parents."""

    def __init__(self, graph: Graph, node: Node, bounds: tuple[ByCell, ByCell]) -> None:
        """`bounds` hold whatever the other unknowns are. The node's constant ones join them."""
        self.node = node
        self._is_free = ~graph.memory.known[node.table]
        self._is_top = all(graph.memory.known[sources].all() for sources, _ in node.edges)
        distribution = node.distribution
        builder = Builder(graph.memory)
        count = node.frame.count
        self._repeats = _draws_of(node)
        self._draws: Expr | None = None
        if can_draw(distribution, bounded=False) and distribution.geometry != "sum_zero":
            law = law_of(builder, node.take(np.tile(np.arange(count), self._repeats)))
            _, self._draws = law.builder.expand(law.draw())
        least, most = law_of(builder, node).ends()
        self._lows = [end for end in (least, node.lower) if not end.known]
        self._highs = [end for end in (most, node.upper) if not end.known]
        lower, upper = bounds
        for end in (end for end in (least, node.lower) if end.known):
            lower[node.table] = np.fmax(lower[node.table], end.array[:, None])
        for end in (end for end in (most, node.upper) if end.known):
            upper[node.table] = np.fmin(upper[node.table], end.array[:, None])
        self._lower = lower[node.cells]
        self._upper = upper[node.cells]
        self._centring: list[Expr] = []
        if distribution.centring and count >= MANY_EFFECTS and not node.bounded:
            self._centring = build_centring(builder, node)
        self._steps = builder.steps

    def propose(
        self, batch: Batch, styles: Styles, rng: np.random.Generator
    ) -> tuple[Floats, Mask]:
        """New values for the cells, and which real numbers are now outside their bounds."""
        batch.run(self._steps)
        draws = self._draws_in(batch)
        astray = np.zeros(draws[0].shape, dtype=bool)
        if self.node.distribution.geometry != "free":
            return self._arrays(draws, rng), astray
        low, high = self._bounds_in(batch)
        if self.node.distribution.support.whole:
            small = rng.integers(3, size=draws[0].shape)
            counts = np.where(np.abs(draws[0]) < LARGEST_COUNT, draws[0], small)
            return np.clip(counts, np.ceil(low), np.floor(high)), astray
        numbers = self._numbers(draws, low, high, styles, rng)
        if self._centring:
            numbers = np.where(styles.daring > 0, numbers, self._shrunk(numbers, batch))
        present = batch[self.node.cells]
        return numbers, (present < low) | (present > high)

    def _draws_in(self, batch: Batch) -> Floats:
        """As (draws, workspaces, cells). They are NaN if the node cannot be drawn."""
        size = self.node.table.size
        if self._draws is None:
            return np.full((self._repeats, len(batch), size), np.nan)
        draws = batch.evaluate(self._draws, self._repeats * size)
        return draws.reshape(len(batch), self._repeats, size).swapaxes(0, 1)

    def _bounds_in(self, batch: Batch) -> tuple[Floats, Floats]:
        """Each cell's bounds: only the fixed ones, where its parents leave it no room."""
        count, width = self.node.table.shape
        low = self._lower
        high = self._upper
        for end in self._lows:
            low = np.fmax(low, batch.evaluate(end, count).repeat(width, axis=1))
        for end in self._highs:
            high = np.fmin(high, batch.evaluate(end, count).repeat(width, axis=1))
        has_room = low <= high
        return np.where(has_room, low, self._lower), np.where(has_room, high, self._upper)

    def _numbers(
        self, draws: Floats, low: Floats, high: Floats, styles: Styles, rng: np.random.Generator
    ) -> Floats:
        """A prior draw, pulled towards the middle. Under a vague prior, a value of unit size."""
        ordered = np.sort(draws, axis=0)
        least = ordered[0]
        middle = ordered[len(draws) // 2]
        most = ordered[-1]
        spread = most - least

        is_calm = styles.is_timid | (styles.is_central & self._is_top)
        reach = np.where(is_calm, CALM_REACH, 1 + 2 * styles.daring)
        tame = unit_sized(reach * rng.uniform(-1, 1, middle.shape), low, high)
        drawn = middle + (1 + styles.daring) / 2 * (draws[0] - middle)
        drawn = np.where(is_calm, _central(draws, tame) if self._is_top else middle, drawn)

        is_plausible = (least - 2 * spread < tame) & (tame < most + 2 * spread)
        # A timid guess is tame under any prior, so that many correlations make a valid matrix.
        is_vague = (spread > VAGUE_SPREAD) | styles.is_timid
        is_spared = rng.random(middle.shape) >= styles.daring
        gap = np.minimum(least - low, high - most)
        is_at_edge = gap < EDGE * np.minimum(np.abs(middle), 1) + 1e-12
        is_usable = (low < drawn) & (drawn < high) & ~is_at_edge
        return np.where((is_vague & is_plausible & is_spared) | ~is_usable, tame, drawn)

    def _shrunk(self, numbers: Floats, batch: Batch) -> Floats:
        """Among many effects the farthest would be absurd, so keep all near their means."""
        mean, precision = (batch.evaluate(each, numbers.shape[1]) for each in self._centring)
        near = mean + (numbers - mean) * np.minimum(EFFECT_SPREAD * np.sqrt(precision), 1)
        return np.where(np.isfinite(near), near, numbers)

    def _arrays(self, draws: Floats, rng: np.random.Generator) -> Floats:
        """Values for vectors or matrices that have a constraint."""
        geometry = self.node.distribution.geometry
        draws = draws.reshape(*draws.shape[:2], *self.node.table.shape)
        noise = rng.uniform(-0.5, 0.5, draws[0].shape) * self._is_free
        if geometry == "simplex":
            arrays = _simplexes(draws.mean(axis=0), noise, self._is_free)
        elif geometry == "sum_zero":
            arrays = _zero_sums(noise, self._is_free, prod(self.node.shape[:-1]))
        elif geometry == "definite":
            arrays = _definite_matrices(draws.mean(axis=0), noise)
        else:
            arrays = np.where(np.isfinite(draws[0]), draws[0], _identity_like(noise))
        return arrays.reshape(len(arrays), -1)


def _central(draws: Floats, tame: Floats) -> Floats:
    """The median of a prior that all workspaces share, or a tame value in its central part."""
    pooled = np.sort(draws.reshape(-1, draws.shape[-1]), axis=0)
    tail = int(OUTER_SHARE * len(pooled))
    is_central = (pooled[tail] <= tame) & (tame <= pooled[-1 - tail])
    return np.where(is_central, tame, pooled[len(pooled) // 2])


def _simplexes(drawn: Floats, noise: Floats, is_free: Mask) -> Floats:
    """The drawn shares, mixed with equal ones so that none is near 0."""
    weights = (np.nan_to_num(drawn) + 0.3 / drawn.shape[-1]) * np.exp(noise) * is_free
    return np.asarray(weights / weights.sum(axis=-1, keepdims=True))


def _zero_sums(noise: Floats, is_free: Mask, height: int) -> Floats:
    """Small values that add up to 0, in a vector or in each row of a matrix of this height."""
    noise = noise.reshape(*noise.shape[:-1], -1, height)
    is_free = is_free.reshape(len(is_free), -1, height)
    mean = noise.sum(axis=-2, keepdims=True) / np.maximum(is_free.sum(axis=-2, keepdims=True), 1)
    return np.asarray(0.2 * (noise - is_free * mean))


def _definite_matrices(drawn: Floats, noise: Floats) -> Floats:
    """The drawn matrices where they are of about unit size, and else diagonal ones."""
    identity = _identity_like(drawn)
    diagonal = drawn[..., identity > 0]
    is_usable = ((diagonal > 1e-2) & (diagonal < 1e2)).all(axis=-1, keepdims=True)
    return np.where(is_usable, drawn, identity * np.exp(noise))


def _identity_like(matrices: Floats) -> Floats:
    return np.eye(isqrt(matrices.shape[-1])).ravel()
