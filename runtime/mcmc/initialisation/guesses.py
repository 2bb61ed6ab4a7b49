"""A first value for each unknown, from its prior where that says something."""

from collections.abc import Iterator
from math import isqrt

import numpy as np

from bmodel.dsl.ir.evaluator import run_step, running_order
from bmodel.dsl.ir.expr import Expr, evaluate, loads, postorder
from bmodel.dsl.ir.flow import Flow, read_by, steps_for
from bmodel.dsl.ir.graph import Graph, Node
from bmodel.dsl.ir.rows import Floats, Ints, Mask, broadcast_rows, concat_indices
from bmodel.dsl.ir.steps import Assign, Step, Wired
from bmodel.dsl.ir.values import Array
from bmodel.dsl.lowering.builder import Builder
from bmodel.dsl.lowering.densities import build_centring, law_of
from bmodel.dsl.lowering.laws import can_draw

DRAWS = 5
VAGUE_SPREAD = 5.0
NARROW = 10.0
MANY_EFFECTS = 20
MANY_SCORES, FAINT = 4, 0.02  # for each loading, and the factor that brings its guess near 0
PASSES, MENDING = 3, 600  # over a chain of nodes, and the further steps that it may take
TIMID = -0.4999  # keeps coefficients so near 0 that a covariate in the thousands does no harm


class PriorDraws:
    """The steps that draw a node several times, and that find its bounds."""

    def __init__(self, graph: Graph, node: Node) -> None:
        self.node, builder = node, Builder(graph.memory)
        count = node.frame.count
        self.repeats = (
            DRAWS if node.table.size < 20_000 and not node.distribution.support.whole else 2
        )
        self.draws: Expr | None = None
        if can_draw(node.distribution, bounded=False) and node.distribution.geometry != "sum_zero":
            law = law_of(builder, node.take(np.tile(np.arange(count), self.repeats)))
            self.draws = law.builder.expand(law.draw())[1]
        self.ends = (*law_of(builder, node).ends(), node.lower, node.upper)
        self.centring: list[Expr] = []
        if node.distribution.centring and count >= MANY_EFFECTS and not node.bounded:
            self.centring = build_centring(builder, node)
        self.steps = running_order(Flow(builder.steps, graph.memory.size))

    def shrunk(self, x: Floats, values: Floats) -> Floats:
        """Among many effects the farthest would be absurd, so keep all near their means."""
        if not self.centring:
            return x
        mean, precision = (evaluate(each, values) for each in self.centring)
        near = mean + (x - mean) * np.minimum(0.7 * np.sqrt(precision), 1)
        return np.where(np.isfinite(near), near, x)

    def sample(self, values: Floats) -> tuple[Floats, Floats, Floats]:
        """The draws, and each cell's lower and upper bounds."""
        for step in self.steps:
            run_step(step, values)
        table = self.node.table
        draws = np.full(1, np.nan) if self.draws is None else evaluate(self.draws, values)
        low, high, lower, upper = (
            np.repeat(broadcast_rows(evaluate(end, values), len(table)), table.shape[1])
            for end in self.ends
        )
        return (
            broadcast_rows(draws, self.repeats * table.size).reshape(self.repeats, -1),
            np.fmax(low, lower),
            np.fmin(high, upper),
        )


def sane_numbers(low: Floats, high: Floats, rng: np.random.Generator, reach: float) -> Floats:
    """Values of about unit size, or as near to that as the bounds allow."""
    u, width = rng.uniform(-reach, reach, len(low)), high - low
    size = np.maximum(1, 0.1 * np.minimum(np.abs(low), np.abs(high)))
    x = np.where(
        low >= -reach, low + size * np.exp(u), np.where(high <= reach, high - size * np.exp(u), u)
    )
    return np.where(
        (width <= NARROW) | ~((low < x) & (x < high)), low + width / (1 + np.exp(-u)), x
    )


def numbers(
    draws: Floats, low: Floats, high: Floats, rng: np.random.Generator, prior_share: float
) -> Floats:
    """A prior draw, pulled halfway to the middle. Under a vague prior, a sane value instead.

    `prior_share` is the share of vague priors that are drawn from all the same.
    """
    ordered = np.sort(draws, axis=0)
    least, middle, most = ordered[0], ordered[len(draws) // 2], ordered[-1]
    sane, spread = sane_numbers(low, high, rng, 1 + 2 * prior_share), most - least
    plausible = (least - 2 * spread < sane) & (sane < most + 2 * spread)
    at_edge = np.minimum(least - low, high - most) < 1e-7 * np.minimum(np.abs(middle), 1) + 1e-12
    # A timid guess is central under any prior, so that many correlations make a valid matrix.
    loose = (spread > VAGUE_SPREAD) | (prior_share == TIMID)
    vague = (loose & plausible & (rng.random(len(low)) >= prior_share)) | at_edge
    x = (draws[0] + middle) / 2
    return np.where(vague | ~((low < x) & (x < high)), sane, x)


def arrays(node: Node, draws: Floats, free: Mask, rng: np.random.Generator) -> Floats:
    """Values for vectors or matrices with a constraint. `free` marks the cells that are not 0."""
    geometry, (count, width) = node.distribution.geometry, node.table.shape
    drawn, noise = (
        draws.mean(axis=0).reshape(count, width),
        rng.uniform(-0.5, 0.5, (count, width)) * free,
    )
    if geometry == "simplex":
        weights = (np.nan_to_num(drawn) + 0.3 / width) * np.exp(noise) * free
        return np.asarray(weights / weights.sum(axis=1, keepdims=True))
    if geometry == "sum_zero":
        return np.asarray(
            0.2
            * (
                noise
                - free
                * noise.sum(axis=1, keepdims=True)
                / np.maximum(free.sum(axis=1, keepdims=True), 1)
            )
        )
    identity = np.eye(isqrt(width)).ravel()
    diagonal = drawn[:, identity > 0]
    usable = ((diagonal > 1e-2) & (diagonal < 1e2)).all(axis=1, keepdims=True)
    if geometry == "definite":
        return np.where(usable, drawn, identity * np.exp(noise))
    return np.where(np.isfinite(draws[0]), draws[0], np.tile(identity, count)).reshape(count, width)


def loadings_of(graph: Graph) -> Ints:
    """The unknowns that each multiply many others, as a loading does the scores of a factor.

    From the wrong sign, the scores would turn to match it and the chain be caught in a minor
    mode. So these start near 0, and take their sign from the data.
    """
    real = graph.mask(
        *(each.cells for each in graph.unknowns if each.geometry == "free" and not each.discrete)
    )
    pieces = [piece for step in graph.steps if isinstance(step, Assign) for piece in step.pieces]
    found = []
    for node in postorder(*(piece.value for piece in (*pieces, *graph.terms))):
        for factor in node.args if node.op == "mul" else ():
            if factor.op == "load" and len(own := np.unique(factor.array[real[factor.array]])):
                others = concat_indices(each.array for each in loads(*set(node.args) - {factor}))
                if len(np.unique(others[real[others]])) >= MANY_SCORES * len(own):
                    found.append(own)
    return concat_indices(found)


class Guesser:
    """`plain` has the model's own nodes, and `tidy` the tightest bounds."""

    def __init__(self, plain: Graph, tidy: Graph) -> None:
        self.plain, memory = plain, plain.memory
        self.lower, self.upper = tidy.bounds()
        latent = [node for node in plain.nodes if not node.observed]
        steps = steps_for(plain.steps, read_by(memory.size, latent))
        flow: Flow[Wired] = Flow([*steps, *latent], memory.size)
        self.loadings = loadings_of(tidy)
        self.groups: list[tuple[list[PriorDraws], list[Step], bool]] = []
        for group in flow.groups:
            own = [unit for unit in group.units if not isinstance(unit, Node)]
            ready = running_order(Flow([step for step in steps if step in own], memory.size))
            priors = [PriorDraws(plain, unit) for unit in group.units if isinstance(unit, Node)]
            self.groups.append((priors, list(ready), bool(group.links and priors)))

    def guess(
        self, values: Floats, given: Mask, rng: np.random.Generator, prior_share: float
    ) -> None:
        """Fill the unknowns that are not `given`. `prior_share` may be TIMID."""
        keep = given | self.plain.memory.known[: len(given)]
        for unknown in self.plain.unknowns:
            values[unknown.cells[~keep[unknown.cells]]] = np.nan
        for priors, steps, linked in self.groups:
            # A chain of nodes is not followed link by link: a few passes over all will do. Only
            # where its links bound each other do more passes mend the values that are out of order.
            cost = len(steps) + sum(1 + prior.node.table.size // 1000 for prior in priors)
            for number in range(PASSES + MENDING // cost if linked else 1):
                changed = False
                for prior in priors:
                    cells = prior.node.cells
                    fresh, astray = self.propose(prior, values, rng, prior_share)
                    wanted = ~keep[cells] & (astray | (number < PASSES))
                    values[cells[wanted]] = fresh[wanted]
                    changed |= bool(wanted.any())
                for step in steps:
                    run_step(step, values)
                if not changed:
                    break
        for cells, ranks in self.ranked():
            if not keep[cells].any():
                values[cells[np.argsort(ranks + rng.random(len(ranks)) / 2)]] = np.sort(
                    values[cells]
                )

    @np.errstate(all="ignore")
    def propose(
        self, prior: PriorDraws, values: Floats, rng: np.random.Generator, prior_share: float
    ) -> tuple[Floats, Mask]:
        """New values for a node's cells, and which real numbers are now outside their bounds."""
        node, cells = prior.node, prior.node.cells
        draws, low, high = prior.sample(values)
        fixed_low, fixed_high = self.lower[cells], self.upper[cells]
        low, high = np.fmax(low, fixed_low), np.fmin(high, fixed_high)
        low, high = np.where(low <= high, low, fixed_low), np.where(low <= high, high, fixed_high)
        none = np.zeros(len(cells), dtype=bool)
        if node.distribution.geometry != "free":
            return arrays(node, draws, ~self.plain.memory.known[node.table], rng).ravel(), none
        if node.distribution.support.whole:
            small = np.floor(rng.random(len(cells)) * 3)
            counts = np.where(np.abs(draws[0]) < 1e9, draws[0], small)
            return np.clip(counts, np.ceil(low), np.floor(high)), none
        fresh = numbers(draws, low, high, rng, prior_share)
        fresh = fresh if prior_share > 0 else prior.shrunk(fresh, values)
        if prior_share < 1:
            one_sided = np.abs(draws).min(axis=0) > np.ptp(draws, axis=0)
            either_sign = (low < 0) & (high > 0) & ~one_sided
            fresh = np.where(either_sign & np.isin(cells, self.loadings), FAINT * fresh, fresh)
        return fresh, (values[cells] < low) | (values[cells] > high)

    def ranked(self) -> Iterator[tuple[Ints, Ints]]:
        """Latent values that must be in the order of some data, and the data's ranks."""
        for node in (node for node in self.plain.nodes if node.distribution.orders):
            latent = node.arguments[node.distribution.orders]
            if isinstance(latent, Array) and latent.expr.op == "load":
                for cells, seen in zip(
                    latent.expr.array.reshape(len(latent.dims), -1)[
                        broadcast_rows(latent.rows, len(node.table))
                    ],
                    self.plain.memory.values[node.table],
                    strict=True,
                ):
                    yield (
                        cells[seen == seen],
                        np.unique(seen[seen == seen], return_inverse=True)[1],
                    )
