"""The Chinese restaurant process, whose clusters take labels at random from 1 to some limit."""

import math

from bmodel.stdlib.native.abi import IntPointer, Reals, shift, uniform, unpack
from bmodel.stdlib.routine import Cells, Routine
from bmodel.stdlib.routines.columns import fill
from bmodel.stdlib.routines.variates import select_stream

LARGE_PRODUCT = 1e200  # whose log is taken before it can overflow


def log_seating(memory: Reals, job: IntPointer, k: int) -> float:
    """The log probability of n labels, but for the factor that does not depend on them.

    The arguments are the labels, the concentration, and the limit, which is at most n.
    """
    call = unpack(Cells, memory, job)
    n = call.size
    limit = min(call.inputs[n + 1], n)
    counts = shift(call.outputs, 2)
    fill(counts, n, 0.0)
    clusters = 0.0
    total = 0.0
    joinings = 1.0  # the product of the sizes of the clusters that are joined
    choices = 1.0  # and that of the numbers of labels that a new cluster could take
    for i in range(n):
        if not 1 <= call.inputs[i] <= limit:
            total = -math.inf
            break
        label = int(call.inputs[i]) - 1
        if counts[label] > 0:
            joinings *= counts[label]
        else:
            choices *= limit - clusters
            clusters += 1
        counts[label] += 1
        if joinings + choices > LARGE_PRODUCT:
            total += math.log(joinings / choices)
            joinings = choices = 1.0
    call.outputs[0] = total + math.log(joinings / choices) + clusters * math.log(call.inputs[n])
    call.outputs[1] = clusters  # for the backward pass
    return 0.0


def log_seating_backward(memory: Reals, job: IntPointer, k: int) -> float:
    call = unpack(Cells, memory, job)
    n = call.size
    call.input_adjoints[n] += call.output_adjoints[0] * call.outputs[1] / call.inputs[n]
    return 0.0


def random_seating(memory: Reals, job: IntPointer, k: int) -> float:
    """The first argument gives only the length. Once the labels run out, no cluster is new."""
    call = unpack(Cells, memory, job)
    select_stream(memory, call.key)
    n = call.size
    left = int(call.inputs[n + 1]) if 1 <= call.inputs[n + 1] <= n else n
    unused = shift(call.outputs, n)
    for label in range(left):
        unused[label] = label + 1
    for i in range(n):
        point = uniform(memory) * (i + (call.inputs[n] if left else 0.0))
        if 0 <= point < i:
            call.outputs[i] = call.outputs[int(point)]
        elif left:
            place = min(int(uniform(memory) * left), left - 1)
            call.outputs[i] = unused[place]
            left -= 1
            unused[place] = unused[left]
    return 0.0


LOG_SEATING = Routine(
    "log_seating", log_seating, ("n", "", ""), "", log_seating_backward, lambda n: n + 1, cost=12
)
RANDOM_SEATING = Routine(
    "random_seating", random_seating, ("n", "", ""), "n", work=lambda n: n, whole=True, random=True
)
