"""A normal distribution given by a sparse precision matrix H and the vector b = H mean.

The inputs are H's lower triangle, in the pattern of its factor L D L', and then b. The outputs are
the mean or a draw, logdet(H), and work space. Dense and banded matrices are special cases: where
a column's tail matches the column that it updates, no index is read.

`structure` holds: the column starts (n + 1), each entry's row, for each entry where its list of
targets begins or -1 if they are consecutive, and those lists.
"""

import math

from bmodel.stdlib.native.abi import IntPointer, Reals, shift, unpack
from bmodel.stdlib.routine import Cells, Routine
from bmodel.stdlib.routines.columns import add_scaled, copy, fill
from bmodel.stdlib.routines.variates import normal, select_stream


def _eliminate(call: Cells) -> None:
    """Factor H and solve L D y = b. Each column's first entry becomes 1 / D."""
    n = call.size
    starts = call.structure
    count = starts[n]
    rows = shift(starts, n + 1)
    lists = shift(starts, n + 1 + count)
    x = call.outputs
    factor = shift(call.outputs, n + 1)
    copy(factor, call.inputs, count)
    copy(x, shift(call.inputs, count), n)
    logdet = 0.0
    product = 1.0
    for j in range(n):
        first = starts[j]
        end = starts[j + 1]
        pivot = factor[first] if factor[first] > 0 else math.nan
        inverse = 1 / pivot
        for entry in range(first + 1, end):
            weight = factor[entry] * inverse
            if end - entry == 1:
                factor[starts[rows[entry]]] -= weight * factor[entry]
            elif lists[entry] < 0:
                add_scaled(
                    shift(factor, starts[rows[entry]]), -weight, shift(factor, entry), end - entry
                )
            else:
                for k in range(end - entry):
                    factor[starts[lists[entry] + k]] -= weight * factor[entry + k]
            factor[entry] = weight
            x[rows[entry]] -= weight * x[j]
        factor[first] = inverse
        x[j] = x[j] * inverse
        # Pivots are multiplied up while that is safe, which saves most of the logs.
        if 1e-100 < product < 1e100 and 1e-200 < pivot < 1e200:
            product *= pivot
        else:
            logdet += math.log(product)
            product = pivot
    x[n] = logdet + math.log(product)


def _substitute_back(call: Cells) -> None:
    """Solve L' x = y, in place."""
    n = call.size
    starts = call.structure
    x = call.outputs
    factor = shift(call.outputs, n + 1)
    rows = shift(starts, n + 1)
    for j in range(n - 1, -1, -1):
        value = x[j]
        for entry in range(starts[j] + 1, starts[j + 1]):
            value -= factor[entry] * x[rows[entry]]
        x[j] = value


def gaussian_mean(memory: Reals, job: IntPointer, k: int) -> float:
    call = unpack(Cells, memory, job)
    _eliminate(call)
    _substitute_back(call)
    return 0.0


def gaussian_draw(memory: Reals, job: IntPointer, k: int) -> float:
    call = unpack(Cells, memory, job)
    _eliminate(call)
    select_stream(memory, call.key)
    for j in range(call.size):
        call.outputs[j] += normal(memory) * math.sqrt(
            call.outputs[call.size + 1 + call.structure[j]]
        )
    _substitute_back(call)
    return 0.0


def logdet_backward(memory: Reals, job: IntPointer, k: int) -> float:
    """The gradient of logdet(H) is H's inverse, here on L's pattern by Takahashi's recursion.

    The mean passes nothing back: it is only used where it maximises the density, whose gradient
    is then 0.
    """
    call = unpack(Cells, memory, job)
    n = call.size
    starts = call.structure
    count = starts[n]
    rows = shift(starts, n + 1)
    lists = shift(starts, n + 1 + count)
    factor = shift(call.outputs, n + 1)
    inverse = shift(call.outputs, n + 1 + count)
    adjoint = call.output_adjoints[n]
    fill(inverse, count, 0.0)
    for j in range(n - 1, -1, -1):
        first = starts[j]
        end = starts[j + 1]
        diagonal = factor[first]
        for entry in range(first + 1, end):
            column = starts[rows[entry]]
            value = inverse[entry] - inverse[column] * factor[entry]
            for step in range(1, end - entry):
                known = inverse[column + step if lists[entry] < 0 else starts[lists[entry] + step]]
                value -= known * factor[entry + step]
                inverse[entry + step] -= known * factor[entry]
            inverse[entry] = value
            diagonal -= value * factor[entry]
            call.input_adjoints[entry] += 2 * adjoint * value
        inverse[first] = diagonal
        call.input_adjoints[first] += adjoint * diagonal
    return 0.0


GAUSSIAN_MEAN = Routine("gaussian_mean", gaussian_mean, ("n",), "n", logdet_backward)
GAUSSIAN_DRAW = Routine("gaussian_draw", gaussian_draw, ("n",), "n", random=True)
