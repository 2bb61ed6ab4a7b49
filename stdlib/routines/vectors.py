"""Sorting, interpolation, and draws from a list of weights."""

import math

from bmodel.stdlib.native.abi import IntPointer, Reals, binomial, shift, uniform, unpack
from bmodel.stdlib.routine import Cells, Routine
from bmodel.stdlib.routines.columns import copy, fill
from bmodel.stdlib.routines.variates import LARGEST_COUNT, select_stream


def _argsort(places: Reals, values: Reals, n: int) -> None:
    """A stable merge sort of the places 0..n-1 by value. `places` has n cells to spare."""
    merged = shift(places, n)
    for i in range(n):
        places[i] = i
    width = 1
    while width < n:
        left = right = middle = end = 0
        for i in range(n):
            if i == end:
                left = i
                middle = min(i + width, n)
                end = min(i + 2 * width, n)
                right = middle
            if right == end or (
                left < middle and values[int(places[left])] <= values[int(places[right])]
            ):
                merged[i] = places[left]
                left += 1
            else:
                merged[i] = places[right]
                right += 1
        copy(places, merged, n)
        width *= 2


def sort(memory: Reals, job: IntPointer, k: int) -> float:
    call = unpack(Cells, memory, job)
    places = shift(call.outputs, call.size)
    _argsort(places, call.inputs, call.size)
    for i in range(call.size):
        call.outputs[i] = call.inputs[int(places[i])]
    return 0.0


def sort_backward(memory: Reals, job: IntPointer, k: int) -> float:
    call = unpack(Cells, memory, job)
    for i in range(call.size):
        call.input_adjoints[int(call.outputs[call.size + i])] += call.output_adjoints[i]
    return 0.0


def order(memory: Reals, job: IntPointer, k: int) -> float:
    call = unpack(Cells, memory, job)
    _argsort(call.outputs, call.inputs, call.size)
    for i in range(call.size):
        call.outputs[i] += 1
    return 0.0


def rank(memory: Reals, job: IntPointer, k: int) -> float:
    call = unpack(Cells, memory, job)
    places = shift(call.outputs, call.size)
    _argsort(places, call.inputs, call.size)
    for i in range(call.size):
        call.outputs[int(places[i])] = i + 1
    return 0.0


def interpolate(memory: Reals, job: IntPointer, k: int) -> float:
    """Linear interpolation. The arguments are x, whether to extrapolate, and the xs and ys."""
    call = unpack(Cells, memory, job)
    x = call.inputs[0]
    xs = shift(call.inputs, 2)
    ys = shift(call.inputs, 2 + call.size)
    low, high = 0, call.size - 1
    while high - low > 1:
        middle = (low + high) // 2
        if xs[middle] <= x:
            low = middle
        else:
            high = middle
    share = (x - xs[low]) / (xs[high] - xs[low]) if high > low else 0.0
    extrapolates = call.inputs[1] != 0
    if share < 0 and not extrapolates:
        share = 0.0
    elif share > 1 and not extrapolates:
        share = 1.0
    call.outputs[0] = ys[low] + share * (ys[high] - ys[low])
    # The backward pass needs these two.
    call.outputs[1] = low
    call.outputs[2] = share
    return 0.0


def interpolate_backward(memory: Reals, job: IntPointer, k: int) -> float:
    call = unpack(Cells, memory, job)
    if call.size > 1:
        at_x = 2 + int(call.outputs[1])
        share = call.outputs[2]
        adjoint = call.output_adjoints[0]
        at_y = at_x + call.size
        call.input_adjoints[at_y] += adjoint * (1 - share)
        call.input_adjoints[at_y + 1] += adjoint * share
        if call.inputs[1] != 0 or 0 < share < 1:
            rise = call.inputs[at_y + 1] - call.inputs[at_y]
            adjoint *= rise / (call.inputs[at_x + 1] - call.inputs[at_x])
            call.input_adjoints[0] += adjoint
            call.input_adjoints[at_x] -= adjoint * (1 - share)
            call.input_adjoints[at_x + 1] -= adjoint * share
    return 0.0


def log_subsets(memory: Reals, job: IntPointer, k: int) -> float:
    """The log of the sum, over the subsets of a given size, of the product of their weights."""
    call = unpack(Cells, memory, job)
    n = call.size
    size = call.inputs[call.size]
    sums = shift(call.outputs, 1)
    fill(sums, n + 1, -math.inf)
    sums[0] = 0.0
    for i in range(n):
        weight = math.log(call.inputs[i])
        for j in range(i + 1, 0, -1):
            without = sums[j]
            including = sums[j - 1] + weight
            sums[j] = max(without, including) + math.log1p(math.exp(-abs(without - including)))
    call.outputs[0] = sums[int(size)] if 0 <= size <= n else math.nan
    return 0.0


def _total_weight(weights: Reals, n: int) -> float:
    """The sum of the weights, or NaN if they are no distribution."""
    total = 0.0
    for i in range(n):
        total += weights[i] if weights[i] >= 0 else math.nan
    return total if 0 < total < math.inf else math.nan


def choose(memory: Reals, weights: Reals, n: int) -> float:
    """Draw one of 0..n-1 in proportion to the weights."""
    point = uniform(memory) * _total_weight(weights, n)
    passed = 0
    running = 0.0
    for i in range(n - 1):
        running += weights[i]
        passed += 1 if running <= point else 0  # no branch, which would be mispredicted
    return math.nan if math.isnan(point) else float(passed)


def random_category(memory: Reals, job: IntPointer, k: int) -> float:
    call = unpack(Cells, memory, job)
    select_stream(memory, call.key)
    call.outputs[0] = 1 + choose(memory, call.inputs, call.size)
    return 0.0


def random_multinomial(memory: Reals, job: IntPointer, k: int) -> float:
    call = unpack(Cells, memory, job)
    select_stream(memory, call.key)
    n = call.size
    weights = call.inputs
    out = call.outputs
    trials = call.inputs[n]
    if not (_total_weight(weights, n) > 0 and 0 <= trials < LARGEST_COUNT):
        fill(out, n, math.nan)
        return 0.0
    running = 0.0
    for i in range(n):  # each weight's share of those up to it
        running += weights[i]
        out[i] = weights[i] / running if running > 0 else 0.0
    for i in range(n - 1, -1, -1):
        out[i] = binomial(memory, out[i], trials)
        trials -= out[i]
    return 0.0


SORT = Routine("sort", sort, ("n",), "n", sort_backward, lambda n: 2 * n)
ORDER = Routine("order", order, ("n",), "n", work=lambda n: n, whole=True)
RANK = Routine("rank", rank, ("n",), "n", work=lambda n: 2 * n, whole=True)
INTERPOLATE = Routine(
    "interpolate", interpolate, ("", "", "n", "n"), "", interpolate_backward, lambda n: 0 * n + 2
)
LOG_SUBSETS = Routine("log_subsets", log_subsets, ("n", ""), "", work=lambda n: n + 1)
CATEGORY = Routine("random_category", random_category, ("n",), "", whole=True, random=True)
MULTINOMIAL = Routine(
    "random_multinomial", random_multinomial, ("n", ""), "n", whole=True, random=True
)
