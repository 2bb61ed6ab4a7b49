"""A cell written out as an expression in a few random variables."""

from collections.abc import Iterator
from dataclasses import dataclass
from graphlib import TopologicalSorter
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bmodel.dsl.exact.closed_forms.normal import NormalPart
from bmodel.dsl.exact.closed_forms.parts import ArrayPart, ScalarPart
from bmodel.dsl.exact.closed_forms.precision import Precision, Singular
from bmodel.dsl.exact.integration.arrays import RandomArrays, multiple_of_matrix
from bmodel.dsl.exact.integration.compounds import with_compounds
from bmodel.dsl.exact.integration.noise import Combinations, NormalError
from bmodel.dsl.exact.integration.sources import Sources
from bmodel.dsl.exact.powers import power_law
from bmodel.dsl.exact.refusal import NoExactAnswer, require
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

MOST_CELLS = 3000  # that are written out
DEEPEST = 60  # cells that depend on one another in a chain
MOST_OUTCOMES = 1_000_000
TOO_LONG = "it is too long to write out"


@dataclass(frozen=True)
class Joint:
    """A quantity and a condition, with the joint law of all that they depend on."""

    subject: Expr
    condition: Expr
    points: Points  # the joint outcomes of the finite variables
    weights: NDArray[Any]  # the probability of each outcome
    variables: list[RandomVariable]  # the others, each given those outcomes and the earlier ones

    @property
    def dimensions(self) -> int:
        return sum(not each.discrete for each in self.variables)


class Unfolding:
    """Writes cells out, and keeps what each symbol that it has used stands for."""

    def __init__(self, sources: Sources) -> None:
        self.sources = sources
        self.memory = sources.memory
        self._done: dict[int, Expr] = {}  # by cell
        self.variables: dict[Expr, RandomVariable] = {}
        self._errors: dict[Expr, NormalError] = {}
        self._finite: dict[Expr, int] = {}  # the cell of each tabulated unknown
        self._categories: dict[Expr, NDArray[Any]] = {}  # the probabilities of each
        self._numbers = count()
        self._depth = 0
        self._arrays = RandomArrays(self._add_variable)

    def _new_symbol(self) -> Expr:
        return symbol(next(self._numbers))

    def _add_variable(self, made: RandomVariable) -> Expr:
        made = made.row(0, self._new_symbol())
        self.variables[made.symbol] = made
        return made.symbol

    def _add_error(self, error: NormalError) -> Expr:
        name = self._new_symbol()
        self._errors[name] = error
        return name

    def written(self, expr: Expr) -> Expr:
        """An expression of one row, in the symbols of the variables."""
        return self._relaxed(self._unfold(expr))

    def _relaxed(self, expr: Expr) -> Expr:
        """The expression relaxed, but for guards over discrete variables, where ties have mass."""

        def visit(node: Expr, args: list[Expr]) -> Expr:
            if node.op in GUARDS and self._may_tie(node):
                return fold(node, in_order)
            return relaxed_node(node, args)

        return fold(expr, visit)

    def _may_tie(self, guard: Expr) -> bool:
        if not any(node.op in ARITHMETIC for node in postorder(guard)):
            return False
        symbols = symbols_in(guard)
        is_continuous = any(not self.variables[s].discrete for s in symbols & self.variables.keys())
        return not is_continuous and not symbols & self._errors.keys()

    def _unfold(self, expr: Expr) -> Expr:
        def visit(node: Expr, args: list[Expr]) -> Expr:
            if node.op == "load":
                return self._unfold_cell(int(node.array[0]))
            return self._unfold_pick(node, args) if node.op == "pick" else with_args(node, args)

        return fold(expr, visit)

    def _unfold_pick(self, node: Expr, args: list[Expr]) -> Expr:
        """A random index, as a sum over the cells that it may select."""
        leaf = pick(node.array, args)
        if leaf.op == "load":
            return self._unfold_cell(int(leaf.array[0]))
        index, stride, extent, *others = leaf.args
        require(extent.array[0] <= MOST_CELLS, TOO_LONG)
        hits = [apply("eq", index, k + 1) for k in range(int(extent.array[0]))]
        values = (
            hit
            * self._unfold_pick(Expr("pick", array=leaf.array + k * int(stride.array[0])), others)
            for k, hit in enumerate(hits)
            if hit != ZERO
        )
        return choose(total(hits), total(values), np.nan)

    def cell(self, cell: int) -> Expr:
        """A cell's value, in the symbols of the variables."""
        return self._relaxed(self._unfold_cell(cell))

    def _unfold_cell(self, cell: int) -> Expr:
        if self.memory.known[cell]:
            return data(self.memory.values[cell])
        if cell not in self._done:
            require(len(self._done) < MOST_CELLS and self._depth < DEEPEST, TOO_LONG)
            self._depth += 1
            self._done[cell] = self._from_source(cell)
            self._depth -= 1
        return self._done[cell]

    def _from_source(self, cell: int) -> Expr:
        sources = self.sources
        if sources.step_of[cell] >= 0:
            return self._from_step(cell)
        if sources.fixed[cell]:
            return data(sources.case.point[cell])
        if sources.is_finite(cell):
            name = self._new_symbol()
            self._finite[name] = cell
            return name
        if sources.node_of[cell] >= 0:
            return self._from_node(sources.node_row(cell), cell)
        require(sources.part_of[cell] >= 0, f"{self.memory.name(cell)} is censored")
        part = sources.case.parts[sources.part_of[cell]]
        place = int(np.argmax(part.cells == cell))
        if isinstance(part, ScalarPart):
            return part.family.back(self._add_variable(part.variable.row(place, ZERO)))
        row, column = divmod(place, part.table.shape[1])
        if isinstance(part, NormalPart):
            return self._from_normal_part(part, row, column)
        return self._arrays.element(part, row, column)

    def _from_step(self, cell: int) -> Expr:
        step = self.sources.steps[self.sources.step_of[cell]]
        if not isinstance(step, Assign):
            raise NoExactAnswer(f"it passes through {step.routine.name}")
        rows = [
            (p, row)
            for p in step.pieces
            for row in np.flatnonzero(p.cells == cell)[: MOST_CELLS + 1]
        ]
        require(len(rows) <= MOST_CELLS, TOO_LONG)
        values = [self._unfold(take(p.value, ints([row]))) for p, row in rows]
        return reduce_values(step.combine, values)

    def _from_normal_part(self, block: NormalPart, row: int, column: int) -> Expr:
        if block.spread is None:
            error = NormalError(block.precision, row, self.written(block.scale(row)))
        else:
            error = NormalError(
                block.precision, row, ONE, int(block.spread[0]), column, block.table.shape[1]
            )
        return self._add_error(error) + float(block.mean[row, column])

    def array_at(self, cell: int) -> tuple[ArrayPart, int] | None:
        """The plate and the row of the random vector or matrix that has this cell."""
        sources = self.sources
        if sources.part_of[cell] >= 0:
            part = sources.case.parts[sources.part_of[cell]]
            if isinstance(part, ArrayPart):
                return part, int(np.argmax((part.table == cell).any(axis=1)))
        elif sources.node_of[cell] >= 0:
            node = sources.node_row(cell)
            if node.distribution in (DIRICHLET, WISHART, INVERSE_WISHART):
                if all(map(is_known, node.arguments.values())):
                    return ArrayPart.following(node.table, law_of(Builder(self.memory), node)), 0
        return None

    def _argument(self, node: Node, name: str) -> Expr:
        builder = Builder(self.memory)
        found = builder.expand(node.arguments[name])[1]
        require(not builder.steps, f"a random index selects the {name} of {node.name}")
        return found

    def _unfold_elements(self, elements: Expr, size: int) -> Iterator[Expr]:
        require(size <= MOST_CELLS, TOO_LONG)
        return (self.written(take(elements, ints([k]))) for k in range(size))

    def _from_node(self, node: Node, cell: int) -> Expr:
        """A cell of a node that follows its own law, given its parents."""
        if found := self.array_at(cell):
            return self._arrays.element(*found, int(np.argmax(node.cells == cell)))
        if node.distribution is MULTIVARIATE_NORMAL:
            self._done |= zip(node.cells.tolist(), self._from_normal_vector(node), strict=True)
            return self._done[cell]
        if node.distribution is CATEGORICAL and not node.bounded:
            return self._from_category(node)
        plain = not node.shape and node.distribution.of_numbers
        require(plain, f"{node.name} has no closed form once its parents are integrated out")
        return self._from_scalar_node(node)

    def _from_scalar_node(self, node: Node) -> Expr:
        arguments = {name: self.written(as_number(value)) for name, value in node.arguments.items()}
        for name, (value, _) in node.given.items():
            if node.distribution.must_be_positive(name):  # the precision hides the sign of an sd
                arguments = self._if_positive(self.written(as_number(value)), arguments)
        bounds = self.written(node.lower), self.written(node.upper)
        made = RandomVariable(ZERO, node.distribution, arguments, *bounds)
        if made.truncated:
            return self._add_variable(made)
        if node.distribution is INVERSE_GAMMA:
            shape, scale = arguments.values()
            return self._add_variable(RandomVariable.of(ZERO, GAMMA, shape=shape, rate=scale)) ** -1
        if node.distribution is NORMAL and self._is_positive(arguments["tau"]):
            unit = Precision.of_number(1)
            return arguments["mean"] + self._add_error(NormalError(unit, 0, arguments["tau"]))
        return self._add_variable(made)

    def _is_positive(self, expr: Expr) -> bool:
        """Whether it is a positive number, or that times a power of a positive variable."""
        name, *others = symbols_in(expr) or [ZERO]
        if expr.known or others or name not in self.variables:
            return bool(expr.known and expr.array[0] > 0)
        variable = self.variables[name]
        low = max(variable.distribution.support.lower, variable.lower.number or -np.inf)
        return low >= 0 and not variable.discrete and power_law(expr, name) is not None

    def _if_positive(self, given: Expr, arguments: dict[str, Expr]) -> dict[str, Expr]:
        """The arguments, made NaN wherever one that was given in another form is not positive."""
        if self._is_positive(given):
            return arguments
        return {
            name: choose(apply("lt", 0, given), each, np.nan) for name, each in arguments.items()
        }

    def _from_category(self, node: Node) -> Expr:
        weights = self._argument(node, "prob")
        found = self.array_at(int(weights.array[0])) if weights.op == "load" else None
        if not found or not np.array_equal(found[0].table[found[1]], weights.array):
            raise NoExactAnswer(f"the weights of {node.name} are not one Dirichlet vector")
        name = self._new_symbol()
        self._categories[name] = self._arrays.predictive(*found)
        return name

    def _from_normal_vector(self, node: Node) -> list[Expr]:
        matrix = self._argument(node, "prec")
        means = list(self._unfold_elements(self._argument(node, "mean"), node.table.size))
        try:
            errors = self._errors_of(node, matrix)
        except Singular:
            raise NoExactAnswer(f"the precision of {node.name} is nearly singular") from None
        return [mean + self._add_error(error) for mean, error in zip(means, errors, strict=True)]

    def _errors_of(self, node: Node, matrix: Expr) -> list[NormalError]:
        """The errors of a normal vector whose precision is numbers times one scale or matrix."""
        size = node.table.size
        if multiple := multiple_of_matrix(self.sources, matrix, self.array_at):
            spread, factor = multiple
            precision = Precision.of_number(factor)
            return [NormalError(precision, 0, ONE, spread, k, size) for k in range(size)]
        i, j = np.tril_indices(size)
        entries = [
            coefficient(each) for each in self._unfold_elements(take(matrix, i * size + j), len(i))
        ]
        scale, *others = {rest for weight, rest in entries if weight != ZERO}
        require(not others and self._is_positive(scale), f"the precision of {node.name} is random")
        precision = Precision(size, i, j, np.hstack([weight.array for weight, _ in entries]))
        return [NormalError(precision, k, scale) for k in range(size)]

    def _spread_along(self, first: int, matrix: NDArray[Any]) -> Expr:
        found = self.array_at(first)
        assert found is not None
        return self._arrays.spread_along(*found, matrix)

    def joint(self, subject: Expr, condition: Expr) -> Joint:
        """The joint law behind expressions that `cell` has returned, or behind parts of them."""
        combine = Combinations(self._errors, self._new_symbol, self._spread_along)
        subject = combine(subject)
        condition = combine(condition)
        wanted = symbols_in(subject, condition)
        waiting = list(wanted)
        found: dict[Expr, RandomVariable] = {}
        reached = set(wanted)
        while waiting:
            name = waiting.pop()
            normals = {each.symbol: each for each in combine.variables}
            if name in normals or name in self.variables:
                found[name] = normals.get(name) or self.variables[name].mapped(combine)
                waiting += found[name].parents - reached
                reached |= found[name].parents
        left = {
            each.symbol: each
            for each in with_compounds(sorted(found.values(), key=_integration_order), wanted)
        }
        order = TopologicalSorter(
            {name: sorted(each.parents & left.keys(), key=hash) for name, each in left.items()}
        )
        variables = [left[name] for name in order.static_order()]
        return Joint(subject, condition, *self._outcomes(reached), variables)

    def _outcomes(self, reached: set[Expr]) -> tuple[Points, NDArray[Any]]:
        """The joint outcomes of the finite symbols among these, and their probabilities."""
        points: Points = {}
        weights = np.ones(1, dtype=int)
        if names := [name for name in self._finite if name in reached]:
            outcomes = self.sources.outcomes([self._finite[name] for name in names])
            points = dict(zip(names, outcomes.values.T, strict=True))
            weights = outcomes.probabilities
        for name in (name for name in self._categories if name in reached):
            probabilities = self._categories[name]
            require(len(weights) * len(probabilities) <= MOST_OUTCOMES, TOO_LONG)
            rows, values = np.divmod(
                np.arange(len(weights) * len(probabilities)), len(probabilities)
            )
            points = at_rows(points, rows) | {name: values + 1.0}
            weights = weights[rows].astype(float) * probabilities[values]
        return points, weights


def _integration_order(variable: RandomVariable) -> tuple[bool, int]:
    """A sort key: counts come first, so that jumps are sought in the innermost variable."""
    return not variable.discrete, -int(variable.symbol.array[0])
