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
from bmodel.stdlib.routines.matrices import add_scaled, copy, fill
from bmodel.stdlib.routines.variates import normal, select_stream


def eliminate(call: Cells) -> None:
    """Factor H and solve L D y = b. Each column's first entry becomes 1 / D."""
    n, starts = call.size, call.structure
    count = starts[n]
    rows, lists = shift(starts, n + 1), shift(starts, n + 1 + count)
    x, factor = call.outputs, shift(call.outputs, n + 1)
    copy(factor, call.inputs, count)
    copy(x, shift(call.inputs, count), n)
    logdet, running = 0.0, 1.0
    for j in range(n):
        first, end = starts[j], starts[j + 1]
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
        factor[first], x[j] = inverse, x[j] * inverse
        if 1e-100 < running < 1e100 and 1e-200 < pivot < 1e200:
            running *= pivot
        else:
            logdet, running = logdet + math.log(running), pivot
    x[n] = logdet + math.log(running)


def substitute_back(call: Cells) -> None:
    n, starts = call.size, call.structure
    x, factor, rows = call.outputs, shift(call.outputs, n + 1), shift(starts, n + 1)
    for j in range(n - 1, -1, -1):
        value = x[j]
        for entry in range(starts[j] + 1, starts[j + 1]):
            value -= factor[entry] * x[rows[entry]]
        x[j] = value


def gaussian_mean(memory: Reals, job: IntPointer, k: int) -> float:
    call = unpack(Cells, memory, job)
    eliminate(call)
    substitute_back(call)
    return 0.0


def gaussian_draw(memory: Reals, job: IntPointer, k: int) -> float:
    call = unpack(Cells, memory, job)
    eliminate(call)
    select_stream(memory, call.key)
    for j in range(call.size):
        call.outputs[j] += normal(memory) * math.sqrt(
            call.outputs[call.size + 1 + call.structure[j]]
        )
    substitute_back(call)
    return 0.0


def logdet_slopes(memory: Reals, job: IntPointer, k: int) -> float:
    """The slope of logdet(H) is H's inverse, here on L's pattern by Takahashi's recursion.

    The mean gets no slope: it is only used where it maximises the density, whose slope is then 0.
    """
    call = unpack(Cells, memory, job)
    n, starts = call.size, call.structure
    count = starts[n]
    rows, lists = shift(starts, n + 1), shift(starts, n + 1 + count)
    factor, inverse, slope = (
        shift(call.outputs, n + 1),
        shift(call.outputs, n + 1 + count),
        call.output_slopes[n],
    )
    fill(inverse, count, 0.0)
    for j in range(n - 1, -1, -1):
        first, end = starts[j], starts[j + 1]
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
            call.input_slopes[entry] += 2 * slope * value
        inverse[first] = diagonal
        call.input_slopes[first] += slope * diagonal
    return 0.0


GAUSSIAN_MEAN = Routine("gaussian_mean", gaussian_mean, ("n",), "n", logdet_slopes)
GAUSSIAN_DRAW = Routine("gaussian_draw", gaussian_draw, ("n",), "n", random=True)
