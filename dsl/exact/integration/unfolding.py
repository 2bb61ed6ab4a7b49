"""A cell written out as an expression in a few random variables."""

from collections.abc import Iterator
from dataclasses import dataclass
from graphlib import TopologicalSorter
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bmodel.dsl.exact.integration.arrays import RandomArrays, multiple_of_matrix
from bmodel.dsl.exact.integration.compounds import compounded
from bmodel.dsl.exact.integration.noise import Combinations, NormalError
from bmodel.dsl.exact.integration.sources import Sources
from bmodel.dsl.exact.powers import power_law
from bmodel.dsl.exact.refusal import NoExactAnswer, require
from bmodel.dsl.exact.solving.normal import Normal
from bmodel.dsl.exact.solving.parts import Arrays, Numbers
from bmodel.dsl.exact.solving.precision import Precision, Singular
from bmodel.dsl.exact.variables import Points, RandomVariable, at_rows, symbol, symbols_in
from bmodel.dsl.ir.expr import (
    ONE,
    ZERO,
    Expr,
    apply,
    coefficient,
    data,
    fold,
    pick,
    postorder,
    take,
    total,
    with_args,
)
from bmodel.dsl.ir.graph import Node
from bmodel.dsl.ir.rows import ints
from bmodel.dsl.ir.steps import Assign
from bmodel.dsl.ir.values import as_number, is_known
from bmodel.dsl.lowering.builder import Builder
from bmodel.dsl.lowering.densities import law_of
from bmodel.dsl.lowering.laws import choose
from bmodel.dsl.simplify.inlining import reduce_values
from bmodel.dsl.simplify.ties import ARITHMETIC, GUARDS, in_order, relaxed_node
from bmodel.stdlib.distributions.continuous import GAMMA, NORMAL
from bmodel.stdlib.distributions.continuous_extra import INVERSE_GAMMA
from bmodel.stdlib.distributions.discrete import CATEGORICAL
from bmodel.stdlib.distributions.multivariate import (
    DIRICHLET,
    INVERSE_WISHART,
    MULTIVARIATE_NORMAL,
    WISHART,
)

MOST_CELLS, DEEPEST = 3000, 60
TOO_LONG = "it is too long to write out"


@dataclass(frozen=True)
class Joint:
    """`subject` given `condition`: a row of `points` by its weight, then `variables` in turn."""

    subject: Expr
    condition: Expr
    points: Points
    weights: NDArray[Any]
    variables: list[RandomVariable]

    @property
    def dimensions(self) -> int:
        return sum(not each.discrete for each in self.variables)


class Unfolding:
    def __init__(self, sources: Sources) -> None:
        self.sources, self.memory = sources, sources.memory
        self.done: dict[int, Expr] = {}
        self.variables: dict[Expr, RandomVariable] = {}
        self.noises: dict[Expr, NormalError] = {}
        self.finite: dict[Expr, int] = {}
        self.categories: dict[Expr, NDArray[Any]] = {}
        self.numbers, self.depth = count(), 0
        self.arrays = RandomArrays(self.variable)

    def fresh(self) -> Expr:
        return symbol(next(self.numbers))

    def variable(self, made: RandomVariable) -> Expr:
        made = made.row(0, self.fresh())
        self.variables[made.symbol] = made
        return made.symbol

    def noise(self, noise: NormalError) -> Expr:
        self.noises[name := self.fresh()] = noise
        return name

    def written(self, expr: Expr) -> Expr:
        """An expression of one row, in the symbols of the variables."""
        return self.for_algebra(self.unfolded(expr))

    def for_algebra(self, expr: Expr) -> Expr:
        """The expression relaxed, but for guards over discrete variables, where ties have mass."""

        def visit(node: Expr, args: list[Expr]) -> Expr:
            if node.op in GUARDS and self.may_tie(node):
                return fold(node, in_order)
            return relaxed_node(node, args)

        return fold(expr, visit)

    def may_tie(self, guard: Expr) -> bool:
        if not any(node.op in ARITHMETIC for node in postorder(guard)):
            return False
        symbols = symbols_in(guard)
        is_continuous = any(not self.variables[s].discrete for s in symbols & self.variables.keys())
        return not is_continuous and not symbols & self.noises.keys()

    def unfolded(self, expr: Expr) -> Expr:
        def visit(node: Expr, args: list[Expr]) -> Expr:
            if node.op == "load":
                return self.unfolded_cell(int(node.array[0]))
            return self.picked(node, args) if node.op == "pick" else with_args(node, args)

        return fold(expr, visit)

    def picked(self, node: Expr, args: list[Expr]) -> Expr:
        leaf = pick(node.array, args)
        if leaf.op == "load":
            return self.unfolded_cell(int(leaf.array[0]))
        index, stride, extent, *others = leaf.args
        require(extent.array[0] <= MOST_CELLS, TOO_LONG)
        hits = [apply("eq", index, k + 1) for k in range(int(extent.array[0]))]
        values = (
            hit * self.picked(Expr("pick", array=leaf.array + k * int(stride.array[0])), others)
            for k, hit in enumerate(hits)
            if hit != ZERO
        )
        return choose(total(hits), total(values), np.nan)

    def cell(self, cell: int) -> Expr:
        return self.for_algebra(self.unfolded_cell(cell))

    def unfolded_cell(self, cell: int) -> Expr:
        if self.memory.known[cell]:
            return data(self.memory.values[cell])
        if cell not in self.done:
            require(len(self.done) < MOST_CELLS and self.depth < DEEPEST, TOO_LONG)
            self.depth += 1
            self.done[cell] = self.new_cell(cell)
            self.depth -= 1
        return self.done[cell]

    def new_cell(self, cell: int) -> Expr:
        sources = self.sources
        if sources.step_of[cell] >= 0:
            return self.computed(cell)
        if sources.fixed[cell]:
            return data(sources.case.point[cell])
        if sources.is_finite(cell):
            self.finite[name := self.fresh()] = cell
            return name
        if sources.node_of[cell] >= 0:
            return self.drawn_forward(sources.node_row(cell), cell)
        require(sources.part_of[cell] >= 0, f"{self.memory.name(cell)} is censored")
        part = sources.case.parts[sources.part_of[cell]]
        place = int(np.argmax(part.cells == cell))
        if isinstance(part, Numbers):
            return part.family.back(self.variable(part.variable.row(place, ZERO)))
        row, column = divmod(place, part.table.shape[1])
        if isinstance(part, Normal):
            return self.of_block(part, row, column)
        return self.arrays.element(part, row, column)

    def computed(self, cell: int) -> Expr:
        step = self.sources.steps[self.sources.step_of[cell]]
        if not isinstance(step, Assign):
            raise NoExactAnswer(f"it passes through {step.routine.name}")
        rows = [
            (p, row)
            for p in step.pieces
            for row in np.flatnonzero(p.cells == cell)[: MOST_CELLS + 1]
        ]
        require(len(rows) <= MOST_CELLS, TOO_LONG)
        values = [self.unfolded(take(p.value, ints([row]))) for p, row in rows]
        return reduce_values(step.combine, values)

    def of_block(self, block: Normal, row: int, column: int) -> Expr:
        if block.spread is None:
            noise = NormalError(block.precision, row, self.written(block.scale(row)))
        else:
            noise = NormalError(
                block.precision, row, ONE, int(block.spread[0]), column, block.table.shape[1]
            )
        return self.noise(noise) + float(block.mean[row, column])

    def array_at(self, cell: int) -> tuple[Arrays, int] | None:
        """The plate and the row of the random vector or matrix that has this cell."""
        sources = self.sources
        if sources.part_of[cell] >= 0:
            part = sources.case.parts[sources.part_of[cell]]
            if isinstance(part, Arrays):
                return part, int(np.argmax((part.table == cell).any(axis=1)))
        elif sources.node_of[cell] >= 0:
            node = sources.node_row(cell)
            if node.distribution in (DIRICHLET, WISHART, INVERSE_WISHART):
                if all(map(is_known, node.arguments.values())):
                    return Arrays.following(node.table, law_of(Builder(self.memory), node)), 0
        return None

    def elements(self, node: Node, name: str) -> Expr:
        builder = Builder(self.memory)
        found = builder.expand(node.arguments[name])[1]
        require(not builder.steps, f"a random index selects the {name} of {node.name}")
        return found

    def each(self, elements: Expr, size: int) -> Iterator[Expr]:
        require(size <= MOST_CELLS, TOO_LONG)
        return (self.written(take(elements, ints([k]))) for k in range(size))

    def drawn_forward(self, node: Node, cell: int) -> Expr:
        if found := self.array_at(cell):
            return self.arrays.element(*found, int(np.argmax(node.cells == cell)))
        if node.distribution is MULTIVARIATE_NORMAL:
            self.done |= zip(node.cells.tolist(), self.normal_vector(node), strict=True)
            return self.done[cell]
        if node.distribution is CATEGORICAL and not node.bounded:
            return self.category(node)
        plain = not node.shape and node.distribution.of_numbers
        require(plain, f"{node.name} has no closed form once its parents are integrated out")
        arguments = {name: self.written(as_number(value)) for name, value in node.arguments.items()}
        for name, (value, _) in node.given.items():
            if node.distribution.must_be_positive(name):  # the precision hides the sign of an sd
                arguments = self.if_positive(self.written(as_number(value)), arguments)
        bounds = self.written(node.lower), self.written(node.upper)
        made = RandomVariable(ZERO, node.distribution, arguments, *bounds)
        if node.distribution is INVERSE_GAMMA and not made.truncated:
            shape, scale = arguments.values()
            return self.variable(RandomVariable.of(ZERO, GAMMA, shape=shape, rate=scale)) ** -1
        if (
            node.distribution is NORMAL
            and not made.truncated
            and self.is_positive(arguments["tau"])
        ):
            unit = Precision.of_number(1)
            return arguments["mean"] + self.noise(NormalError(unit, 0, arguments["tau"]))
        return self.variable(made)

    def is_positive(self, expr: Expr) -> bool:
        """Whether it is a positive number, or that times a power of a positive variable."""
        name, *others = symbols_in(expr) or [ZERO]
        if expr.known or others or name not in self.variables:
            return bool(expr.known and expr.array[0] > 0)
        variable = self.variables[name]
        low = max(variable.distribution.support.lower, variable.lower.number or -np.inf)
        return low >= 0 and not variable.discrete and power_law(expr, name) is not None

    def if_positive(self, given: Expr, arguments: dict[str, Expr]) -> dict[str, Expr]:
        if self.is_positive(given):
            return arguments
        return {
            name: choose(apply("lt", 0, given), each, np.nan) for name, each in arguments.items()
        }

    def category(self, node: Node) -> Expr:
        weights = self.elements(node, "prob")
        found = self.array_at(int(weights.array[0])) if weights.op == "load" else None
        if not found or not np.array_equal(found[0].table[found[1]], weights.array):
            raise NoExactAnswer(f"the weights of {node.name} are not one Dirichlet vector")
        self.categories[name := self.fresh()] = self.arrays.predictive(*found)
        return name

    def normal_vector(self, node: Node) -> list[Expr]:
        size, matrix = node.table.size, self.elements(node, "prec")
        means = list(self.each(self.elements(node, "mean"), size))
        try:
            if found := multiple_of_matrix(self.sources, matrix, self.array_at):
                precision = Precision.of_number(found[1])
                noises = [NormalError(precision, 0, ONE, found[0], k, size) for k in range(size)]
            else:
                i, j = np.tril_indices(size)
                entries = [
                    coefficient(each) for each in self.each(take(matrix, i * size + j), len(i))
                ]
                scale, *others = {rest for weight, rest in entries if weight != ZERO}
                require(
                    not others and self.is_positive(scale),
                    f"the precision of {node.name} is random",
                )
                precision = Precision(
                    size, i, j, np.hstack([weight.array for weight, _ in entries])
                )
                noises = [NormalError(precision, k, scale) for k in range(size)]
        except Singular:
            raise NoExactAnswer(f"the precision of {node.name} is nearly singular") from None
        return [mean + self.noise(noise) for mean, noise in zip(means, noises, strict=True)]

    def spread_along(self, first: int, matrix: NDArray[Any]) -> Expr:
        found = self.array_at(first)
        assert found is not None
        return self.arrays.spread_along(*found, matrix)

    def joint(self, subject: Expr, condition: Expr) -> Joint:
        """Of expressions that `cell` has returned, or of parts of them."""
        combine = Combinations(self.noises, self.fresh, self.spread_along)
        subject, condition = combine(subject), combine(condition)
        wanted = symbols_in(subject, condition)
        waiting, found = list(wanted), dict[Expr, RandomVariable]()
        reached = set(wanted)
        while waiting:
            name = waiting.pop()
            normals = {each.symbol: each for each in combine.variables}
            if name in normals or name in self.variables:
                found[name] = normals.get(name) or self.variables[name].mapped(combine)
                waiting += found[name].parents - reached
                reached |= found[name].parents
        left = {each.symbol: each for each in compounded(sorted(found.values(), key=age), wanted)}
        order = TopologicalSorter(
            {name: sorted(each.parents & left.keys(), key=hash) for name, each in left.items()}
        )
        variables = [left[name] for name in order.static_order()]
        return Joint(subject, condition, *self.table(reached), variables)

    def table(self, reached: set[Expr]) -> tuple[Points, NDArray[Any]]:
        points, weights = Points(), np.ones(1, dtype=int)
        if names := [name for name in self.finite if name in reached]:
            outcomes = self.sources.outcomes([self.finite[name] for name in names])
            points = dict(zip(names, outcomes.values.T, strict=True))
            weights = outcomes.probabilities
        for name in (name for name in self.categories if name in reached):
            probabilities = self.categories[name]
            require(len(weights) * len(probabilities) <= 1e6, TOO_LONG)
            rows, values = np.divmod(
                np.arange(len(weights) * len(probabilities)), len(probabilities)
            )
            points = at_rows(points, rows) | {name: values + 1.0}
            weights = weights[rows].astype(float) * probabilities[values]
        return points, weights


def age(variable: RandomVariable) -> tuple[bool, int]:
    """Counts come first where they can, so that jumps are sought in the innermost variable."""
    return not variable.discrete, -int(variable.symbol.array[0])
