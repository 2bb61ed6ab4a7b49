"""Finite discrete unknowns: a table for each factor, and variable elimination."""

import heapq
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property, reduce
from itertools import product
from math import log, prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bmodel.dsl.exact.refusal import require
from bmodel.dsl.exact.solving.fractions import Irrational, probability
from bmodel.dsl.ir.evaluator import run_step, running_order, term_values
from bmodel.dsl.ir.expr import evaluate, load
from bmodel.dsl.ir.flow import Flow, read_by, steps_for
from bmodel.dsl.ir.graph import Graph, Node
from bmodel.dsl.ir.rows import (
    Floats,
    Ints,
    Mask,
    any_in_row,
    broadcast_rows,
    concat_indices,
    dense_rank,
    first_rows,
    ints,
)
from bmodel.dsl.ir.steps import Piece
from bmodel.dsl.ir.values import Array
from bmodel.dsl.lowering.builder import Builder
from bmodel.dsl.lowering.densities import terms_of

MOST_VARIABLES, MOST_CASES, MOST_WORK = 2000, 20_000, 50_000_000
LARGEST_TABLE, MOST_FRACTIONS = 2_000_000, 20_000
TOO_LARGE = "the tables of its discrete unknowns would be too large"


@dataclass(frozen=True, eq=False)
class Factor:
    """A table with an axis for each variable in `scope`, of log weights or else of Fractions."""

    scope: tuple[int, ...]
    table: NDArray[Any]

    @property
    def rational(self) -> bool:
        return bool(self.table.dtype == object)

    def over(self, scope: Sequence[int]) -> NDArray[Any]:
        sizes = dict(zip(self.scope, self.table.shape, strict=True))
        return self.table.reshape([sizes.get(each, 1) for each in scope])


def joint(factors: Sequence[Factor], sizes: Ints) -> Factor:
    scope, rational = (
        sorted({each for factor in factors for each in factor.scope}),
        factors[0].rational,
    )
    if prod(sizes[scope].tolist()) > (MOST_FRACTIONS if rational else LARGEST_TABLE):
        require(rational, TOO_LARGE)
        raise Irrational
    table = reduce(np.multiply if rational else np.add, (each.over(scope) for each in factors))
    return Factor(tuple(scope), np.asarray(table))


def eliminated(factors: Sequence[Factor], kept: set[int], sizes: Ints) -> Factor:
    """Sum out the other variables, each time the one with the smallest table."""
    holding: dict[int, dict[Factor, None]] = defaultdict(dict)
    live = dict.fromkeys(factors)
    for factor in factors:
        for each in factor.scope:
            holding[each][factor] = None

    def cost(variable: int) -> float:
        return float(np.log(sizes[list({v for f in holding[variable] for v in f.scope})]).sum())

    queue = [(cost(each), each) for each in holding if each not in kept]
    heapq.heapify(queue)
    while queue:
        listed, variable = heapq.heappop(queue)
        if variable not in holding or listed != cost(variable):
            continue
        whole = joint(used := list(holding.pop(variable)), sizes)
        table = (np.add if whole.rational else np.logaddexp).reduce(
            whole.table, whole.scope.index(variable)
        )
        summed = Factor(tuple(v for v in whole.scope if v != variable), np.asarray(table))
        for factor in used:
            del live[factor]
        live[summed] = None
        for each in summed.scope:
            for factor in used:
                holding[each].pop(factor, None)
            holding[each][summed] = None
            if each not in kept:
                heapq.heappush(queue, (cost(each), each))
    return joint(list(live), sizes)


@dataclass(frozen=True)
class JointOutcomes:
    """The possible values of some cells, one column each, with their probabilities."""

    values: Floats
    probabilities: NDArray[Any]


def rows_reading(node: Node, marked: Mask) -> Ints:
    """Or whose own cells are marked."""
    heads = (
        ends[broadcast_rows(any_in_row(marked[sources]), len(ends))] for sources, ends in node.edges
    )
    return np.flatnonzero(
        any_in_row(marked[node.table]) | np.isin(node.first, concat_indices(heads))
    )


class Network:
    """The factors of the graph's nodes, over `cells`. Other cells have the values in `point`."""

    def __init__(
        self, graph: Graph, cells: Ints, ends: tuple[Floats, Floats], point: Floats, rational: bool
    ) -> None:
        self.graph, self.cells, self.point, self.rational = graph, cells, point, rational
        self.lows, self.sizes = ends[0], ints(ends[1] - ends[0] + 1)
        self.variable = {int(cell): place for place, cell in enumerate(cells)}

    @cached_property
    def plates(self) -> list["Plate"]:
        graph, size = self.graph, self.graph.memory.size
        require(
            len(self.cells) <= MOST_VARIABLES and len(self.cells) * size <= 20 * MOST_WORK,
            TOO_LARGE,
        )
        flow, readers = Flow(graph.steps, size), {node: dict[int, Ints]() for node in graph.nodes}
        for variable, cell in enumerate(self.cells):
            below = flow.below(graph.mask(ints([cell])))
            for node, found in readers.items():
                if len(rows := rows_reading(node, below)):
                    found[variable] = rows
        return [Plate(self, node, found) for node, found in readers.items()]

    @cached_property
    def factors(self) -> list[Factor]:
        return [factor for plate in self.plates for factor in plate.factors()]

    @cached_property
    def fractions(self) -> list[Factor]:
        """None unless every factor that varies is rational."""
        plates = [plate for plate in self.plates if plate.colours]
        if self.rational and sum(plate.work for plate in plates) <= MOST_FRACTIONS:
            with suppress(Irrational):
                return [factor for plate in plates for factor in plate.fractions()]
        return []

    @cached_property
    def log_total(self) -> float:
        """Of the factors that vary."""
        return float(
            eliminated([each for each in self.factors if each.scope], set(), self.sizes).table
        )

    @property
    def log_constant(self) -> float:
        return sum(float(each.table) for each in self.factors if not each.scope)

    def outcomes(self, cells: Sequence[int]) -> JointOutcomes:
        wanted = [self.variable[cell] for cell in cells]
        found = None
        if self.fractions:
            with suppress(Irrational):
                found = eliminated(self.fractions, set(wanted), self.sizes)
        found = found or eliminated(
            [each for each in self.factors if each.scope], set(wanted), self.sizes
        )
        table = found.table.transpose([found.scope.index(each) for each in wanted])
        require(
            table.max() > (0 if found.rational else -np.inf),
            "no values of the unknowns fit the data",
        )
        weights = table if found.rational else np.exp(table - table.max())
        places = np.argwhere(weights > 0)
        return JointOutcomes(self.lows[wanted] + places, weights[weights > 0] / weights.sum())


class Plate:
    """One node's rows. Variables that share no row share a colour, and are varied together."""

    def __init__(self, network: Network, node: Node, readers: dict[int, Ints]) -> None:
        self.network, self.node, count = network, node, node.frame.count
        codes, rng = np.zeros(count, dtype=np.int64), np.random.default_rng(0)
        self.colours: dict[int, int] = {}
        taken = np.zeros(count, dtype=np.int64)  # a bit for each colour
        for variable, rows in readers.items():
            used = int(np.bitwise_or.reduce(taken[rows]))
            self.colours[variable] = colour = (~used & (used + 1)).bit_length() - 1
            require(colour < 30, TOO_LARGE)
            taken[rows] |= 1 << colour
            codes[rows] ^= rng.integers(2**62)
        self.labels, kinds = dense_rank(codes.view(np.uint64))
        self.scopes: list[list[int]] = [[] for _ in range(kinds)]
        self.extents = [1] * len(set(self.colours.values()))
        for variable, rows in readers.items():
            colour = self.colours[variable]
            self.extents[colour] = max(self.extents[colour], int(network.sizes[variable]))
            for label in np.unique(self.labels[rows]):
                self.scopes[label].append(variable)
        self.work = prod(self.extents) * count
        require(prod(self.extents) <= MOST_CASES and self.work <= MOST_WORK, TOO_LARGE)

    def cases(self, builder: Builder, wanted: Any) -> Iterator[Floats]:
        """Memory for each combination of the colours' values, with what `wanted` reads computed."""
        network, memory = self.network, builder.memory
        steps = steps_for([*network.graph.steps, *builder.steps], read_by(memory.size, wanted))
        ordered, values = running_order(Flow(steps, memory.size)), memory.values.copy()
        open_cells = np.flatnonzero(~memory.known[: len(network.point)])
        values[open_cells] = network.point[open_cells]
        variables, colours = ints(list(self.colours)), ints(list(self.colours.values()))
        for case in product(*map(range, self.extents)):
            offsets = np.minimum(ints(case)[colours], network.sizes[variables] - 1)
            values[network.cells[variables]] = network.lows[variables] + offsets
            for step in ordered:
                run_step(step, values)
            yield values

    @cached_property
    def logs(self) -> Floats:
        """As (cases, rows)."""
        builder, first = Builder(self.network.graph.memory.copy()), self.node.first
        terms, order = terms_of(builder, self.node), np.argsort(first)
        rows = [order[np.searchsorted(first[order], term.cells)] for term in terms]
        # Rows that share an array share its check, which a failure in any one of them stands for.
        with np.errstate(all="ignore"):
            logs = np.array(
                [
                    sum(
                        (
                            np.bincount(at, term_values(term, values), len(first))
                            for term, at in zip(terms, rows, strict=True)
                        ),
                        np.zeros(len(first)),
                    )
                    for values in self.cases(builder, terms)
                ]
            )
        require(not (logs == np.inf).any(), f"the density of {self.node.name} can be infinite")
        return np.where(np.isnan(logs), -np.inf, logs)

    def tables(self, entries: NDArray[Any], combine: np.ufunc) -> Iterator[Factor]:
        order, sizes = np.argsort(self.labels, kind="stable"), self.network.sizes
        merged = combine.reduceat(entries[:, order], first_rows(self.labels[order]), axis=1)
        for scope, column in zip(self.scopes, merged.T, strict=True):
            axes = [self.colours[variable] for variable in scope]
            own = dict(zip(axes, sizes[scope], strict=True))
            table = column.reshape(self.extents)[
                (*(slice(own.get(k, 1)) for k in range(len(self.extents))), ...)
            ]
            yield Factor(
                tuple(scope), np.moveaxis(table, axes, range(len(axes))).reshape(sizes[scope])
            )

    def factors(self) -> Iterator[Factor]:
        return self.tables(self.logs, np.add)

    def fractions(self) -> Iterator[Factor]:
        node, count = self.node, self.node.frame.count
        if node.bounded or node.shape:
            raise Irrational
        builder = Builder(self.network.graph.memory.copy(), count)
        parts = {
            name: builder.expand(value)
            for name, value in (node.arguments | {"x": load(node.first)}).items()
        }
        vectors = {name for name, value in node.arguments.items() if isinstance(value, Array)}
        ends = {
            name: np.searchsorted(rows, np.arange(count + 1)) for name, (rows, _) in parts.items()
        }
        entries = np.full(self.logs.shape, Fraction(0), dtype=object)
        wanted = [Piece(rows, expr) for rows, expr in parts.values()]
        for case, values in enumerate(self.cases(builder, wanted)):
            numbers = {
                name: broadcast_rows(evaluate(expr, values), len(rows)).tolist()
                for name, (rows, expr) in parts.items()
            }
            for row in np.flatnonzero(self.logs[case] > -np.inf):
                own = {
                    name: tuple(each[ends[name][row] : ends[name][row + 1]])
                    if name in vectors
                    else each[row]
                    for name, each in numbers.items()
                }
                entries[case, row] = p = probability(node.distribution, **own)
                if (
                    not p
                    or abs(log(p.numerator) - log(p.denominator) - self.logs[case, row]) > 1e-9
                ):
                    raise Irrational
        return (each for each in self.tables(entries, np.multiply) if each.scope)
