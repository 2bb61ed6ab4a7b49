"""Variable elimination over tables of numbers: log weights, or weights as fractions."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bmodel.dsl.exact.closed_forms.fractions import Irrational
from bmodel.dsl.exact.refusal import require
from bmodel.dsl.ir.rows import Ints, concat_indices, expand_counts, ints, mask_of
from bmodel.dsl.reductions.elimination_order import elimination_rounds
from bmodel.dsl.reductions.tables import NO_VARIABLE

LARGEST_TABLE = 2_000_000  # entries
MOST_FRACTIONS = 20_000  # past this many entries, floats take over
TOO_LARGE = "the tables of its discrete unknowns would be too large"


@dataclass(frozen=True, eq=False)
class Factor:
    """A function of some discrete variables."""

    scope: tuple[int, ...]  # the variables, in increasing order
    table: NDArray[Any]  # with an axis for each: log weights, or else weights as Fractions

    @property
    def rational(self) -> bool:
        return bool(self.table.dtype == object)

    def broadcast_to(self, scope: Sequence[int]) -> NDArray[Any]:
        """The table, with an axis of length 1 for each further variable of the scope."""
        sizes = dict(zip(self.scope, self.table.shape, strict=True))
        return self.table.reshape([sizes.get(each, 1) for each in scope])

    def without(self, variable: int) -> "Factor":
        """The sum over one variable."""
        add = np.add if self.rational else np.logaddexp
        table = add.reduce(self.table, self.scope.index(variable))
        return Factor(tuple(each for each in self.scope if each != variable), np.asarray(table))


def marginal(factors: Sequence[Factor], kept: Sequence[int], sizes: Ints) -> Factor:
    """The product of the factors, summed over all their variables but the kept ones."""
    unused = dict.fromkeys(factors)  # a set that keeps its order
    holding: dict[int, list[Factor]] = defaultdict(list)
    for factor in factors:
        for variable in factor.scope:
            holding[variable].append(factor)

    to_sum = mask_of(len(sizes), ints([each for each in holding if each not in kept]))
    variables = np.arange(len(sizes))
    rounds = elimination_rounds(_scopes_of(factors), sizes, to_sum, variables, fewest_rounds=False)
    for buckets in rounds:
        for variable in buckets[:, 0].tolist():
            bucket = [factor for factor in holding.pop(variable) if factor in unused]
            for factor in bucket:
                del unused[factor]
            summed = _product(bucket, sizes).without(variable)
            unused[summed] = None
            for neighbour in summed.scope:
                holding[neighbour].append(summed)
    return _product(list(unused), sizes)


def _scopes_of(factors: Sequence[Factor]) -> Ints:
    widths = ints([len(factor.scope) for factor in factors])
    scopes = np.full((len(factors), widths.max()), NO_VARIABLE)
    scopes[expand_counts(widths)] = concat_indices(ints(factor.scope) for factor in factors)
    return scopes


def _product(factors: Sequence[Factor], sizes: Ints) -> Factor:
    scope = sorted({variable for factor in factors for variable in factor.scope})
    entries = prod(sizes[scope].tolist())
    rational = factors[0].rational
    if rational and entries > MOST_FRACTIONS:
        raise Irrational
    require(entries <= LARGEST_TABLE, TOO_LARGE)
    multiply = np.multiply if rational else np.add
    table = reduce(multiply, (factor.broadcast_to(scope) for factor in factors))
    return Factor(tuple(scope), np.asarray(table))
