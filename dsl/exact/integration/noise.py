"""However many normal errors an expression has, only their linear combinations matter."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from bmodel.dsl.exact.closed_forms.precision import Precision
from bmodel.dsl.exact.refusal import require
from bmodel.dsl.exact.variables import RandomVariable, symbols_in
from bmodel.dsl.ir.expr import ONE, ZERO, Expr, apply, fold, product, total, with_args
from bmodel.dsl.ir.rows import Floats
from bmodel.stdlib.distributions.continuous import NORMAL

Weights = dict[Expr, float]  # by the symbol of an error
COMPARISONS = ("lt", "le", "eq", "ne")


@dataclass(frozen=True)
class NormalError:
    """One element of a normal vector or matrix with mean zero."""

    precision: Precision  # between the rows
    row: int
    scale: Expr = ONE  # multiplies the precision
    spread: int = 0  # the first cell of any random matrix that is the scale between the columns
    column: int = 0
    width: int = 1  # the number of columns


@dataclass(frozen=True)
class _NoisyValue:
    """An expression that is free of errors, plus a weighted sum of them."""

    offset: Expr
    weights: Weights = field(default_factory=dict)

    def times(self, factor: float) -> "_NoisyValue":
        weights = {error: weight * factor for error, weight in self.weights.items()}
        return _NoisyValue(self.offset * factor, weights)


def _sum_of(parts: list[_NoisyValue]) -> _NoisyValue:
    weights: Weights = defaultdict(float)
    for part in parts:
        for error, weight in part.weights.items():
            weights[error] += weight
    offset = total(part.offset for part in parts)
    return _NoisyValue(offset, {error: weight for error, weight in weights.items() if weight})


class Combinations:
    """Rewrites expressions with one normal variable for each linear combination of errors.

    `fresh` gives a new symbol. `spread_along` takes the first cell of a random covariance Sigma
    and a matrix Q, and gives trace(Q Sigma).
    """

    def __init__(
        self,
        errors: dict[Expr, NormalError],
        fresh: Callable[[], Expr],
        spread_along: Callable[[int, Floats], Expr],
    ) -> None:
        self._errors = errors
        self._fresh = fresh
        self._spread_along = spread_along
        # By the random scale that they share.
        self._known: dict[object, list[tuple[Weights, RandomVariable]]] = defaultdict(list)

    @property
    def variables(self) -> list[RandomVariable]:
        return [variable for group in self._known.values() for _, variable in group]

    def __call__(self, expr: Expr) -> Expr:
        return self._in_variables(fold(expr, self._visit))

    def _visit(self, node: Expr, args: list[_NoisyValue]) -> _NoisyValue:
        if node in self._errors:
            return _NoisyValue(ZERO, {node: 1})
        noisy = [arg for arg in args if arg.weights]
        plain = [arg.offset for arg in args if not arg.weights]
        if noisy and node.op == "add":
            return _sum_of(args)
        if len(noisy) == 1 and node.op == "mul" and (factor := product(plain).number):
            return noisy[0].times(factor)
        if noisy and node.op == "div" and not args[1].weights and (divisor := plain[0].number):
            return noisy[0].times(1 / divisor)
        if len(noisy) == 2 and node.op in COMPARISONS:
            difference = _sum_of([args[0], args[1].times(-1)])
            return _NoisyValue(apply(node.op, self._in_variables(difference), 0))
        return _NoisyValue(with_args(node, [self._in_variables(arg) for arg in args]))

    def _in_variables(self, value: _NoisyValue) -> Expr:
        """Errors whose scales are unrelated stay apart: each may then become a Student's t."""
        groups: dict[object, Weights] = defaultdict(dict)
        for name, weight in value.weights.items():
            error = self._errors[name]
            groups[error.spread, frozenset(symbols_in(error.scale))][name] = weight
        return total([value.offset, *(self._variable_for(*item) for item in groups.items())])

    def _variable_for(self, group: object, weights: Weights) -> Expr:
        """A multiple of an earlier variable, or else a new one, given the earlier one."""
        earlier = self._known[group]
        lead = next(iter(weights))
        for other, variable in earlier:
            if other.keys() == weights.keys():
                ratio = weights[lead] / other[lead]
                if all(abs(other[e] * ratio / w - 1) < 1e-14 for e, w in weights.items()):
                    return ratio * variable.symbol
        require(len(earlier) < 2, "it depends on more than two continuous unknowns")
        mean = ZERO
        variance = self._covariance(weights, weights)
        for other, variable in earlier:
            require(not self._errors[lead].spread, "it depends on a random matrix in two ways")
            covariance = self._covariance(weights, other)
            precision = variable.arguments["tau"]
            mean = covariance * precision * variable.symbol
            variance -= covariance**2 * precision
        new = RandomVariable.of(self._fresh(), NORMAL, mean=mean, tau=variance**-1)
        earlier.append((weights, new))
        return new.symbol

    def _covariance(self, first: Weights, second: Weights) -> Expr:
        loadings: dict[tuple[Precision, Expr], Floats] = {}
        for side, weights in enumerate((first, second)):
            for name, weight in weights.items():
                error = self._errors[name]
                shape = (2, error.precision.size, error.width)
                own = loadings.setdefault((error.precision, error.scale), np.zeros(shape))
                own[side, error.row, error.column] += weight
        parts = [
            (a.T @ precision.solve(b), scale) for (precision, scale), (a, b) in loadings.items()
        ]
        if error.spread:  # it is the same for all errors of one group
            return self._spread_along(error.spread, np.sum([matrix for matrix, _ in parts], axis=0))
        return total(float(matrix[0, 0]) * scale**-1 for matrix, scale in parts)
