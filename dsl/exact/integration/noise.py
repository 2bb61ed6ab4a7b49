"""However many normal errors an expression has, only their linear combinations matter."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from bmodel.dsl.exact.refusal import require
from bmodel.dsl.exact.solving.precision import Precision
from bmodel.dsl.exact.variables import RandomVariable, symbols_in
from bmodel.dsl.ir.expr import ONE, ZERO, Expr, apply, fold, product, total, with_args
from bmodel.dsl.ir.rows import Floats
from bmodel.stdlib.distributions.continuous import NORMAL

Weights = dict[Expr, float]
COMPARISONS = ("lt", "le", "eq", "ne")


@dataclass(frozen=True)
class NormalError:
    """An error with mean zero: a row of `precision`, which `scale` multiplies.

    With a random matrix for a scale, `spread` is that matrix's first cell, and the error belongs
    to one `column` of `width`.
    """

    precision: Precision
    row: int
    scale: Expr = ONE
    spread: int = 0
    column: int = 0
    width: int = 1


@dataclass(frozen=True)
class NoisyValue:
    offset: Expr
    weights: Weights = field(default_factory=dict)

    def times(self, factor: float) -> "NoisyValue":
        return NoisyValue(self.offset * factor, {e: w * factor for e, w in self.weights.items()})


def added(parts: list[NoisyValue]) -> NoisyValue:
    weights: Weights = defaultdict(float)
    for part in parts:
        for error, weight in part.weights.items():
            weights[error] += weight
    return NoisyValue(total(part.offset for part in parts), {e: w for e, w in weights.items() if w})


class Combinations:
    """Gives each combination a variable. `spread_along` turns a matrix Q into trace(Q Sigma)."""

    def __init__(
        self,
        noises: dict[Expr, NormalError],
        fresh: Callable[[], Expr],
        spread_along: Callable[[int, Floats], Expr],
    ) -> None:
        self.noises, self.fresh, self.spread_along = noises, fresh, spread_along
        self.found: dict[object, list[tuple[Weights, RandomVariable]]] = defaultdict(list)

    @property
    def variables(self) -> list[RandomVariable]:
        return [variable for group in self.found.values() for _, variable in group]

    def __call__(self, expr: Expr) -> Expr:
        return self.written(fold(expr, self.visit))

    def visit(self, node: Expr, args: list[NoisyValue]) -> NoisyValue:
        noisy, calm = [a for a in args if a.weights], [a.offset for a in args if not a.weights]
        if node in self.noises:
            return NoisyValue(ZERO, {node: 1})
        if noisy and node.op == "add":
            return added(args)
        if len(noisy) == 1 and node.op == "mul" and (factor := product(calm).number):
            return noisy[0].times(factor)
        if noisy and node.op == "div" and not args[1].weights and (factor := calm[0].number):
            return noisy[0].times(1 / factor)
        if len(noisy) == 2 and node.op in COMPARISONS:
            return NoisyValue(apply(node.op, self.written(added([args[0], args[1].times(-1)])), 0))
        return NoisyValue(with_args(node, [self.written(arg) for arg in args]))

    def written(self, linear: NoisyValue) -> Expr:
        """Errors whose scales are unrelated stay apart: each may then become a Student's t."""
        groups: dict[object, Weights] = defaultdict(dict)
        for error, weight in linear.weights.items():
            noise = self.noises[error]
            groups[noise.spread, frozenset(symbols_in(noise.scale))][error] = weight
        return total([linear.offset, *(self.combination(*item) for item in groups.items())])

    def combination(self, group: object, weights: Weights) -> Expr:
        earlier, lead = self.found[group], next(iter(weights))
        for other, variable in earlier:
            if other.keys() == weights.keys():
                ratio = weights[lead] / other[lead]
                if all(abs(other[e] * ratio / w - 1) < 1e-14 for e, w in weights.items()):
                    return ratio * variable.symbol
        require(len(earlier) < 2, "it depends on more than two continuous unknowns")
        mean, variance = ZERO, self.covariance(weights, weights)
        for other, variable in earlier:
            require(not self.noises[lead].spread, "it depends on a random matrix in two ways")
            shared, precision = self.covariance(weights, other), variable.arguments["tau"]
            mean, variance = shared * precision * variable.symbol, variance - shared**2 * precision
        earlier.append(
            (weights, RandomVariable.of(self.fresh(), NORMAL, mean=mean, tau=variance**-1))
        )
        return earlier[-1][1].symbol

    def covariance(self, first: Weights, second: Weights) -> Expr:
        loadings: dict[tuple[Precision, Expr], Floats] = {}
        for side, weights in enumerate((first, second)):
            for error, weight in weights.items():
                noise = self.noises[error]
                shape = (2, noise.precision.size, noise.width)
                own = loadings.setdefault((noise.precision, noise.scale), np.zeros(shape))
                own[side, noise.row, noise.column] += weight
        parts = [
            (a.T @ precision.solve(b), scale) for (precision, scale), (a, b) in loadings.items()
        ]
        if noise.spread:
            return self.spread_along(noise.spread, np.sum([matrix for matrix, _ in parts], axis=0))
        return total(float(matrix[0, 0]) * scale**-1 for matrix, scale in parts)
