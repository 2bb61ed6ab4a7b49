"""Parts of a posterior with numbers for parameters: plates of scalars, and of arrays."""

from dataclasses import dataclass, replace

import numpy as np

from bmodel.dsl.conjugacy.conditionals import (
    Conjugate,
    ConjugateArrays,
    NotConjugate,
    full_conditional,
)
from bmodel.dsl.conjugacy.families import Family
from bmodel.dsl.conjugacy.statistics import X
from bmodel.dsl.exact.refusal import NoExactAnswer
from bmodel.dsl.exact.variables import RandomVariable, symbol, value_at
from bmodel.dsl.ir.expr import Expr, apply, data, load
from bmodel.dsl.ir.flow import Flow, read_by
from bmodel.dsl.ir.graph import Graph, Unknown
from bmodel.dsl.ir.memory import Memory
from bmodel.dsl.ir.rows import Floats, Ints, broadcast_rows
from bmodel.dsl.ir.values import Value, as_number, is_known
from bmodel.dsl.lowering.builder import Builder
from bmodel.dsl.lowering.densities import rows_of_shape
from bmodel.dsl.lowering.formulas import translate
from bmodel.dsl.lowering.laws import NO_LOWER, NO_UPPER, Law, choose
from bmodel.stdlib.distribution import Distribution
from bmodel.stdlib.distributions.multivariate import DIRICHLET, WISHART

NEGLIGIBLE = 1e-16  # the chance that every try at a truncated draw may fall outside
MOST_TRIES = 24
LEAST_EIGENVALUE = 1e-9  # of a correlation matrix that counts as positive definite


@dataclass(frozen=True, eq=False)
class ScalarPart:
    """A part of a posterior that is a plate of independent numbers."""

    cells: Ints
    variable: RandomVariable  # each cell is `family.back` of its row of this
    family: Family

    def draws(self, builder: Builder, moved: Ints) -> Expr:
        """A draw of each cell."""
        variable = self.variable
        law = variable.law(builder.over(len(self.cells)))
        missed = float(1 - variable.mass().min()) if variable.truncated else 0
        if missed**MOST_TRIES > NEGLIGIBLE:
            return self.family.back(as_number(law.draw(variable.lower, variable.upper)))
        # Inverting the CDF is slow. Try so often that some draw is as good as sure to be inside.
        t = as_number(law.draw())
        retries = next(k for k in range(MOST_TRIES) if missed ** (k + 1) <= NEGLIGIBLE)
        for _ in range(retries):
            inside = apply("le", variable.lower, t) * apply("le", t, variable.upper)
            t = choose(inside, t, as_number(law.draw()))
            t = load(builder.store(t, len(self.cells)) + np.arange(len(self.cells)))
        return self.family.back(t)

    def centre(self) -> tuple[Floats, float]:
        """Values of the cells, and the log density there."""
        variable = self.variable
        count = len(self.cells)
        t = variable.at_score(np.zeros(count), {})
        low, high = variable.ends({})
        # A tiny shape puts the median on an end of the support, as far as doubles can tell.
        if (on_end := (t - low < 1e-100) | (high - t < 1e-12 * np.abs(t))).any():
            t = np.where(on_end, (low + np.minimum(high, low + 2)) / 2, t)
        x = self.family.back(data(t))
        slope = translate(self.family.curve.diff(X), {X.name: x}, apply)
        logs = value_at(variable.log_density, {variable.symbol: t}) + np.log(np.abs(slope.array))
        return x.array, float(broadcast_rows(logs, count).sum())

    def largest_shape(self) -> float:
        arguments = self.variable.arguments
        shapes = [value_at(arguments[name], {}) for name in arguments if name.startswith("shape")]
        return float(max((each.max() for each in shapes), default=0))


@dataclass(frozen=True, eq=False)
class ArrayPart:
    """Independent Dirichlet vectors, or Wishart or inverse Wishart matrices: one in each row."""

    table: Ints  # each row's cells
    distribution: Distribution
    array: Floats  # each row's vector or matrix parameter
    df: Floats  # each row's degrees of freedom, or 0 for a Dirichlet

    @classmethod
    def following(cls, table: Ints, law: Law) -> "ArrayPart":
        """The cells of the table, following a law whose arguments are known."""
        array, *df = (
            law.builder.expand(law.arguments[name])[1] for name in law.distribution.parameters
        )
        numbers = broadcast_rows(array.array, table.size).reshape(table.shape)
        degrees = broadcast_rows(df[0].array if df else np.zeros(1), len(table))
        return cls(table, law.distribution, numbers, degrees)

    @property
    def cells(self) -> Ints:
        return self.table.ravel()

    @property
    def shape(self) -> tuple[int, ...]:
        width = self.table.shape[1]
        return (width,) if self.distribution is DIRICHLET else (round(width**0.5),) * 2

    def parameter(self, row: int) -> Floats:
        return np.reshape(self.array[row], self.shape)

    @property
    def proper(self) -> bool:
        if self.distribution is DIRICHLET:
            return bool((self.array > 0).all())
        matrices = self.array.reshape(-1, *self.shape)
        diagonals = np.einsum("rii->ri", matrices)
        if not (self.df > self.shape[0] - 1).all() or not (diagonals > 0).all():
            return False
        scales = diagonals**-0.5
        correlations = matrices * scales[:, None] * scales[..., None]
        return bool(np.linalg.eigvalsh(correlations).min() > LEAST_EIGENVALUE)

    def law(self, builder: Builder) -> Law:
        values: list[Value] = [
            rows_of_shape(len(self.table), self.shape, data(self.array.ravel())),
            data(self.df),
        ]
        arguments = dict(zip(self.distribution.parameters, values, strict=False))
        return Law(builder.over(len(self.table)), self.distribution, arguments)

    def draws(self, builder: Builder, moved: Ints) -> Expr:
        law = self.law(builder)
        return law.builder.expand(law.draw())[1]

    def centre(self) -> tuple[Floats, float]:
        """Values of the cells, and the log density there."""
        matrices = self.array.reshape(-1, *self.shape)
        df = self.df[:, None, None]
        if self.distribution is DIRICHLET:
            x = self.array / self.array.sum(axis=1, keepdims=True)
        else:
            x = np.linalg.inv(matrices) * df if self.distribution is WISHART else matrices / df
            x = (x + x.transpose(0, 2, 1)) / 2
        point = rows_of_shape(len(x), self.shape, data(x.ravel()))
        logs = self.law(Builder(Memory())).guarded_log_density(point)
        return x.ravel(), float(broadcast_rows(logs.array, len(x)).sum())

    def largest_shape(self) -> float:
        return float((self.array if self.distribution is DIRICHLET else self.df).max())


def refusal(unknown: Unknown, reason: object) -> NoExactAnswer:
    return NoExactAnswer(f"{unknown.node.name} has no closed form: {reason}", unknown.node.span)


def entangled(graph: Graph, unknown: Unknown) -> NoExactAnswer:
    """The refusal of an unknown that is conjugate only while others are held fixed."""
    flow = Flow(graph.steps, graph.memory.size)
    below = flow.below(graph.mask(unknown.cells))
    own = (part for term in graph.terms for part in term.where(term.reads(below)))
    met = flow.above(read_by(graph.memory.size, own))
    names = {each.node.name for each in graph.unknowns if met[each.cells].any()}
    others = ", ".join(sorted(names - {unknown.node.name})) or "its other elements"
    return refusal(unknown, f"it is conjugate given {others}, but they are not conjugate together")


def improper(unknown: Unknown) -> NoExactAnswer:
    return refusal(unknown, "its posterior is improper, or too nearly so")


def _scalar_part(graph: Graph, conjugate: Conjugate) -> ScalarPart:
    unknown = conjugate.unknown
    family = conjugate.family
    law = conjugate.law(Builder(graph.memory))
    if conjugate.has_random_bounds or not all(map(is_known, law.arguments.values())):
        raise entangled(graph, unknown)
    arguments = {name: as_number(value) for name, value in law.arguments.items()}
    variable = RandomVariable(symbol(0), family.distribution, arguments)
    if conjugate.truncated:
        a, b = (
            translate(family.curve, {X.name: data(end)}, apply).array
            for end in (unknown.lower, unknown.upper)
        )
        low, high = np.minimum(a, b), np.maximum(a, b)
        support = family.distribution.support
        variable = replace(
            variable,
            lower=data(low) if (low > support.lower).any() else NO_LOWER,
            upper=data(high) if (high < support.upper).any() else NO_UPPER,
        )
    valid = law.if_valid(sum(arguments.values(), data(0))).array
    if not np.isfinite(valid).all():
        raise improper(unknown)
    if variable.truncated and not (variable.mass() > 0).all():
        raise refusal(unknown, "its bounds leave out nearly all that the data favour")
    return ScalarPart(unknown.first, variable, family)


def independent_parts(
    graph: Graph, unknown: Unknown, lost_df: Floats
) -> list[ScalarPart | ArrayPart]:
    """The posterior of a plate that depends on no other unknown.

    `lost_df` is what integrating out normal vectors takes from a matrix, by its first cell.
    """
    plate = unknown.elements() if unknown.geometry == "free" else unknown
    parts: list[ScalarPart | ArrayPart] = []
    for conditional in full_conditional(graph, plate):
        if isinstance(conditional, NotConjugate):
            raise refusal(conditional.unknown, conditional.obstacle)
        if isinstance(conditional, Conjugate):
            parts.append(_scalar_part(graph, conditional))
        elif isinstance(conditional, ConjugateArrays):
            parts.append(_array_part(graph, conditional, lost_df))
    return parts


def _array_part(graph: Graph, conjugate: ConjugateArrays, lost_df: Floats) -> ArrayPart:
    unknown = conjugate.unknown
    law = conjugate.law(Builder(graph.memory))
    if not all(map(is_known, law.arguments.values())):
        raise entangled(graph, unknown)
    part = ArrayPart.following(unknown.table, law)
    part = replace(part, df=part.df - lost_df[unknown.first])
    if not part.proper:
        raise improper(unknown)
    return part
