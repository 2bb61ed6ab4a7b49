"""The family that a set of statistics belongs to. There is no table of priors and likelihoods."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from math import inf, log

import numpy as np
import sympy

from bmodel.dsl.conjugacy.statistics import Obstacle, Statistics, X, statistics_of
from bmodel.dsl.ir.expr import Expr, apply
from bmodel.dsl.ir.graph import Graph, Unknown
from bmodel.dsl.ir.rows import Ints, concat_ranges, label_rows, mask_of, rows_by_label
from bmodel.dsl.ir.steps import Assign, Call, Combine, Piece, Step
from bmodel.dsl.ir.values import Value
from bmodel.dsl.lowering.builder import Builder
from bmodel.dsl.lowering.densities import shaped
from bmodel.dsl.lowering.formulas import scalar_formula
from bmodel.dsl.lowering.laws import Law
from bmodel.dsl.lowering.shapes import transpose
from bmodel.dsl.simplify.compression import merge_rows
from bmodel.stdlib.distribution import Distribution
from bmodel.stdlib.distributions.continuous import BETA, GAMMA, NORMAL, log_gamma_draw
from bmodel.stdlib.distributions.multivariate import DIRICHLET, INVERSE_WISHART, WISHART
from bmodel.stdlib.routines.matrices import INVERSE, LOGDET
from bmodel.stdlib.symbolic import Symbolic
from bmodel.stdlib.tails import log_beta

Coefficient = Callable[[Symbolic], Expr]


def log_of_gamma_draw(shape: Symbolic, rate: Symbolic) -> Symbolic:
    return log_gamma_draw(shape) - sympy.log(rate)


@dataclass(frozen=True)
class Family:
    """`back(t)` is the unknown, for t from `distribution`. `support` is what that covers.

    `log_mass` is the log of the integral of the collected statistics, and `curve` is t in x.
    """

    title: str
    distribution: Distribution
    support: tuple[float, float]
    arguments: Callable[[Coefficient], dict[str, Expr]]
    log_mass: Callable[..., Expr]
    back: Callable[[Expr], Expr] = lambda t: t
    curve: Symbolic = X

    def draw(self, law: Law) -> Expr:
        """A draw of the unknown, from a law of this family's distribution."""
        if isinstance(self.curve, sympy.exp):  # its log may lie far below that of the least double
            log_draw = law.number(log_of_gamma_draw)
            return log_draw * float(X / self.curve.args[0])
        return self.back(law.builder.reduce("add", law.draw()))


def gamma_in(
    title: str,
    support: tuple[float, float],
    slope: Symbolic,
    shift: int,
    curve: Symbolic,
    k: float,
    back: Callable[[Expr], Expr],
) -> Family:
    """If log p = a slope(x) + b curve(x), then curve(x) is gamma with shape (a + shift) / k."""
    return Family(
        title,
        GAMMA,
        support,
        lambda of: {"shape": (of(slope) + shift) * (1 / k), "rate": -of(curve)},
        lambda shape, rate: apply("lgamma", shape) - shape * apply("log", rate) - log(abs(k)),
        back,
        curve,
    )


def family_of(statistics: set[Symbolic], lower: float, upper: float) -> Family | None:
    log_x, log_rest = sympy.log(X), sympy.log(1 - X)
    if statistics <= {log_x, log_rest} and lower >= 0 and upper <= 1:
        return Family(
            "beta",
            BETA,
            (0, 1),
            lambda of: {"shape1": of(log_x) + 1, "shape2": of(log_rest) + 1},
            lambda shape1, shape2: scalar_formula(log_beta, shape1, shape2),
        )
    if X**2 in statistics and statistics <= {X, X**2}:
        return Family(
            "normal",
            NORMAL,
            (-inf, inf),
            lambda of: {"mean": -0.5 * of(X) / of(X**2), "tau": -2 * of(X**2)},
            lambda mean, tau: 0.5 * (tau * mean**2 - apply("log", tau) + log(2 * np.pi)),
        )
    if len(rest := statistics - {log_x}) == 1 and lower >= 0:
        base, power = (curve := rest.pop()).as_base_exp()
        if base == X and power.is_number:
            k = float(power)
            title = {1: "gamma", -1: "inverse gamma"}.get(k, f"gamma in its power {k:g}")  # type: ignore[call-overload]
            return gamma_in(title, (0, inf), log_x, 1, curve, k, lambda t: t ** (1 / k))
    if len(rest := statistics - {X}) == 1 and isinstance(curve := rest.pop(), sympy.exp):
        if (rate := curve.args[0] / X).is_number:
            k = float(rate)
            return gamma_in(
                f"gamma in exp({k:g} x)",
                (-inf, inf),
                X,
                0,
                curve,
                k,
                lambda t: apply("log", t) * (1 / k),
            )
    return None


def sum_by_site(
    builder: Builder, pieces: list[Piece], sites: Ints, count: int, combine: Combine = "add"
) -> Expr:
    """Reduce the pieces' rows into these sites, in their order."""
    place = np.full(count, -1)
    place[sites] = np.arange(len(sites))
    own = [
        Piece(place[part.cells], part.value)
        for piece in pieces
        for part in piece.where(place[piece.cells] >= 0)
    ]
    if combine == "add":
        own = [part for piece in own for part in merge_rows(piece, by_cell=True)]
    return builder.gather_all(own, len(sites), combine)


@dataclass(frozen=True)
class Conjugate:
    """Some `sites` of a plate, whose full conditionals are all in one family."""

    unknown: Unknown
    sites: Ints
    family: Family
    statistics: Statistics

    def part(self, rows: Ints) -> "Conjugate":
        (unknown,) = self.unknown.where(mask_of(len(self.sites), rows))
        return Conjugate(unknown, self.sites[rows], self.family, self.statistics)

    def law(self, builder: Builder) -> Law:
        found = self.statistics
        arguments = self.family.arguments(
            lambda s: sum_by_site(builder, found.sums.get(s, []), self.sites, found.count)
        )
        return Law(builder.over(len(self.sites)), self.family.distribution, dict(arguments))

    @property
    def truncated(self) -> bool:
        """Whether fixed bounds leave out some of the family's support."""
        low, high = self.family.support
        return bool((self.unknown.lower > low).any() or (self.unknown.upper < high).any())

    @property
    def has_random_bounds(self) -> bool:
        """Whether other unknowns bound it."""
        return any(
            np.isin(piece.cells, self.sites).any()
            for piece in (*self.statistics.lower, *self.statistics.upper)
        )

    def conflicts(self) -> Ints:
        place = np.full(self.statistics.count, -1)
        place[self.sites] = np.arange(len(self.sites))
        pairs = place[np.hstack([np.zeros((2, 0), dtype=np.int64), *self.statistics.conflicts])]
        return np.asarray(pairs[:, (pairs >= 0).all(axis=0)])


def scalar_conditionals(
    graph: Graph, unknown: Unknown
) -> Iterator[Conjugate | tuple[Unknown, Obstacle]]:
    """Sort a plate of continuous numbers by the form of their full conditionals."""
    found, count = statistics_of(graph, unknown.first), len(unknown)
    obstacle = np.full(count, -1)
    for place, (sites, _) in enumerate(found.obstacles):
        obstacle[sites] = place
    present = {
        s: mask_of(count, *(piece.cells for piece in pieces)) for s, pieces in found.sums.items()
    }
    keys = [
        obstacle,
        unknown.lower >= 0,
        unknown.upper <= 1,
        *(has & (obstacle < 0) for has in present.values()),
    ]
    by_title: dict[str, tuple[Family, list[Ints]]] = {}
    for sites in rows_by_label(label_rows(keys, count)):
        (part,), first = unknown.where(mask_of(count, sites)), sites[0]
        own = {statistic for statistic, has in present.items() if has[first]}
        if obstacle[first] >= 0:
            yield part, found.obstacles[obstacle[first]][1]
        elif family := family_of(own, part.lower[0], part.upper[0]):
            by_title.setdefault(family.title, (family, []))[1].append(sites)
        else:
            listed = (
                ", ".join(sorted(str(statistic).replace("**", "^") for statistic in own))
                or "nothing"
            )
            yield part, Obstacle(f"no family has the statistics {listed}")
    for family, parts in by_title.values():
        sites = np.sort(np.concatenate(parts))
        yield Conjugate(unknown.where(mask_of(count, sites))[0], sites, family, found)


def obstacle_in(found: Statistics, allowed: Symbolic) -> Obstacle | None:
    """For a vector or a matrix, every element must have just the one statistic."""
    if blocked := [obstacle for sites, obstacle in found.obstacles if len(sites)]:
        return blocked[0]
    if odd := [statistic for statistic in found.sums if statistic != allowed]:
        return Obstacle(f"an element x enters as {odd[0]}", found.sources[odd[0]])
    if found.lower or found.upper or any(pairs.size for pairs in found.conflicts):
        return Obstacle("its elements are bounded or multiply each other")
    return None


def dirichlet_conditional(
    graph: Graph, unknown: Unknown, builder: Builder
) -> tuple[Law, Statistics] | Obstacle:
    """If log p = the sum of a[k] log x[k], then x is Dirichlet with parameter a + 1."""
    found = statistics_of(graph, unknown.cells)
    if obstacle := obstacle_in(found, sympy.log(X)):
        return obstacle
    counts = sum_by_site(builder, found.sums[sympy.log(X)], np.arange(found.count), found.count)
    alpha = shaped(len(unknown), unknown.table.shape[1:], counts + 1)
    return Law(builder.over(len(unknown)), DIRICHLET, {"alpha": alpha}), found


def functions_of(graph: Graph, unknown: Unknown) -> Iterator[tuple[Call, Ints, list[Step]]]:
    """Calls of `logdet` and `inverse` on whole matrices of the plate: each with their rows."""
    source, row_of = np.arange(graph.memory.size), np.full(graph.memory.size, -1)
    row_of[unknown.first] = np.arange(len(unknown))
    copies = [step for step in graph.steps if isinstance(step, Assign) and not step.combine]
    for piece in (piece for step in copies for piece in step.pieces if piece.value.op == "load"):
        source[piece.cells] = piece.value.array
    for call in graph.steps:
        if isinstance(call, Call) and call.routine in (LOGDET, INVERSE):
            call = call.take(
                np.flatnonzero(
                    (call.input_sizes == unknown.table.shape[1])
                    & (row_of[source[call.inputs]] >= 0)
                )
            )
            inputs, rows = concat_ranges(call.inputs, call.input_sizes), row_of[source[call.inputs]]
            if len(rows) and np.array_equal(source[inputs], unknown.table[rows].ravel()):
                yield (
                    call,
                    rows,
                    [call, *(part for step in copies for part in step.only(graph.mask(inputs)))],
                )


def wishart_conditional(
    graph: Graph, unknown: Unknown, builder: Builder
) -> tuple[Law, Statistics] | Obstacle:
    """If log p = a logdet(x) + the sum of b[j, k] x[j, k], then x is Wishart.

    With inverse(x) in the sum instead, it is inverse Wishart.
    """
    count, width = unknown.table.shape
    order = int(np.sqrt(width))
    # Each site is a cell of the plate, of an inverse or of a logdet, and has a place among those.
    cells, places, transparent = [unknown.cells], [np.arange(count * width)], list[Step]()
    for call, rows, steps in functions_of(graph, unknown):
        size = width if call.routine is INVERSE else 1
        cells.append(concat_ranges(call.outputs, np.full(len(rows), size)))
        places.append(
            count * width * (1 if call.routine is INVERSE else 2)
            + concat_ranges(rows * size, np.full(len(rows), size))
        )
        transparent += steps
    found, place = statistics_of(graph, np.concatenate(cells), transparent), np.concatenate(places)
    if obstacle := obstacle_in(found, X):
        return obstacle
    pieces = [Piece(place[piece.cells], piece.value) for piece in found.sums[X]]
    kinds = {
        int(kind) for piece in pieces for kind in np.unique(piece.cells // (count * width))
    } - {2}
    if len(kinds) != 1:
        return Obstacle("it enters both as itself and through its inverse")
    inverted, inner, total = kinds.pop(), builder.over(count), count * (2 * width + 1)
    linear = shaped(
        count,
        (order, order),
        -sum_by_site(builder, pieces, inverted * count * width + np.arange(count * width), total),
    )
    matrix = inner.apply("add", linear, transpose(inner, linear))
    twice = 2 * sum_by_site(builder, pieces, 2 * count * width + np.arange(count), total)
    arguments: dict[str, Value] = (
        {"S": matrix, "df": -twice - (order + 1)}
        if inverted
        else {"R": matrix, "df": twice + (order + 1)}
    )
    return Law(inner, INVERSE_WISHART if inverted else WISHART, arguments), found
