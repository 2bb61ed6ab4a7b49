"""A normal distribution given by a sparse precision matrix H and the vector b = H mean.

`FACTOR` adds H and b up from weighted scalars, and factors H as L D L'. Its result is log|det H|,
the centres c = inverse(L D) b, and L column by column, with 1 / D in place of the diagonal. The
other routines read that: they solve L' x = c + u / sqrt(D) for x or for u.

Dense and banded matrices are special cases: where a column's tail matches the column that it
updates, no index is read. An incomplete factor lists the cell of log|det H| as the target for
what it leaves out, since that is written last.
"""

import math
from typing import NamedTuple

from bmodel.stdlib.native.abi import IntPointer, Reals, reordered, shift, unpack
from bmodel.stdlib.routine import Cells, Routine
from bmodel.stdlib.routines.columns import add_scaled, copy, fill
from bmodel.stdlib.routines.variates import normal, select_stream

CONSECUTIVE = -1  # in place of a list of targets
SAFE_PRODUCT = 1e100  # pivots are multiplied up to here, which saves most of the logs


class Factoring(NamedTuple):
    """The head of `FACTOR`'s structure, which says where in it each list begins.

    The inputs are the weights of the summands, and then the scalars, of which the first is 1.
    """

    is_definite: int  # if so, a pivot that is not positive makes the result NaN
    scalar_count: int
    starts: int  # of the columns, and the end of the last
    rows: int  # of the entries
    lists: int  # for each entry, where its list of the entries that it updates begins
    summand_starts: int  # of each scalar's, and the end of the last
    summand_cells: int  # in the result, to which each adds


class Solving(NamedTuple):
    """The head of the other routines' structure. Their x and u are in the order of the sites."""

    constraints: int  # the number of last sites whose x is the multiplier of a constraint
    starts: int
    sites: int  # of each entry's row


def _add_up(call: Cells, job: Factoring) -> None:
    """Put b and H where their factors will be."""
    firsts = shift(call.structure, job.summand_starts)
    cells = shift(call.structure, job.summand_cells)
    scalars = shift(call.inputs, firsts[job.scalar_count])
    fill(call.outputs, 1 + call.size + call.structure[job.starts + call.size], 0.0)
    for k in range(job.scalar_count):
        scalar = scalars[k]
        for summand in range(firsts[k], firsts[k + 1]):
            call.outputs[cells[summand]] += scalar * call.inputs[summand]


def factor(memory: Reals, packed: IntPointer, k: int) -> float:
    call = unpack(Cells, memory, packed)
    job = unpack(Factoring, memory, call.structure)
    starts = shift(call.structure, job.starts)
    rows = shift(call.structure, job.rows)
    lists = shift(call.structure, job.lists)
    centres = shift(call.outputs, 1)
    lower = shift(centres, call.size)
    _add_up(call, job)
    logdet = 0.0
    product = 1.0
    for j in range(call.size):
        first = starts[j]
        end = starts[j + 1]
        pivot = math.nan if job.is_definite and lower[first] <= 0 else lower[first]
        inverse = 1 / pivot
        centre = centres[j] * inverse
        for entry in range(first + 1, end):
            value = lower[entry]
            weight = value * inverse
            column = shift(lower, starts[rows[entry]])
            column[0] -= weight * value
            if lists[entry] == CONSECUTIVE:
                add_scaled(shift(column, 1), -weight, shift(lower, entry + 1), end - entry - 1)
            else:
                targets = shift(call.structure, lists[entry])
                for later in range(1, end - entry):
                    lower[targets[later]] -= weight * lower[entry + later]
            lower[entry] = weight
            centres[rows[entry]] -= value * centre
        lower[first] = inverse
        centres[j] = centre
        size = abs(pivot)
        if 1 / SAFE_PRODUCT < product < SAFE_PRODUCT and 1 / SAFE_PRODUCT < size < SAFE_PRODUCT:
            product *= size
        else:
            logdet += math.log(product)
            product = size
    call.outputs[0] = logdet + math.log(product)
    return 0.0


@reordered
def _meet(out: Reals, weight: float, column: Reals, weights: Reals, count: int) -> float:
    """Take the column times a weight from `out`, and return its product with other weights."""
    product = 0.0
    for i in range(count):
        product += column[i] * weights[i]
        out[i] -= column[i] * weight
    return product


def factor_backward(memory: Reals, packed: IntPointer, k: int) -> float:
    """Takahashi's recursion for H's inverse on L's pattern, which the other adjoints join.

    It turns the result's adjoints into those of b and H in place, with the diagonal's doubled.
    """
    call = unpack(Cells, memory, packed)
    job = unpack(Factoring, memory, call.structure)
    starts = shift(call.structure, job.starts)
    rows = shift(call.structure, job.rows)
    lists = shift(call.structure, job.lists)
    centres = shift(call.outputs, 1)
    lower = shift(centres, call.size)
    of_shift = shift(call.output_adjoints, 1)
    of_matrix = shift(of_shift, call.size)
    of_logdet = call.output_adjoints[0]
    call.output_adjoints[0] = 0  # for the entries that are left out
    for j in range(call.size - 1, -1, -1):
        first = starts[j]
        end = starts[j + 1]
        inverse = lower[first]
        centre = centres[j]
        diagonal = of_logdet - of_shift[j] * centre - of_matrix[first] * inverse
        diagonal *= 2 * inverse
        own_shift = of_shift[j] * inverse
        for entry in range(first + 1, end):
            later_shift = of_shift[rows[entry]]
            own_shift -= lower[entry] * later_shift
            of_matrix[entry] = of_matrix[entry] * inverse - later_shift * centre
            diagonal -= of_matrix[entry] * lower[entry]
        for entry in range(first + 1, end):
            weight = lower[entry]
            column = shift(of_matrix, starts[rows[entry]])
            value = of_matrix[entry] - column[0] * weight
            if lists[entry] == CONSECUTIVE:
                rest = shift(of_matrix, entry + 1)
                tail = shift(lower, entry + 1)
                value -= _meet(rest, weight, shift(column, 1), tail, end - entry - 1)
            else:
                targets = shift(call.structure, lists[entry])
                for later in range(1, end - entry):
                    known = of_matrix[targets[later]]
                    value -= known * lower[entry + later]
                    of_matrix[entry + later] -= known * weight
            of_matrix[entry] = value
            diagonal -= value * weight
        of_shift[j] = own_shift
        of_matrix[first] = diagonal
    for j in range(call.size):
        of_matrix[starts[j]] /= 2
    _pass_to_scalars(call, job)
    return 0.0


@reordered
def _pass_to_scalars(call: Cells, job: Factoring) -> None:
    """The reverse of `_add_up`. The weights are constants."""
    firsts = shift(call.structure, job.summand_starts)
    cells = shift(call.structure, job.summand_cells)
    of_scalars = shift(call.input_adjoints, firsts[job.scalar_count])
    for k in range(1, job.scalar_count):
        adjoint = 0.0
        for summand in range(firsts[k], firsts[k + 1]):
            adjoint += call.inputs[summand] * call.output_adjoints[cells[summand]]
        of_scalars[k] += adjoint


def _spread(inverse: float) -> float:
    """1 / sqrt(D), with the sign of D. Any H that has a factor thus gives a change of variables."""
    return math.copysign(math.sqrt(abs(inverse)), inverse)


def _substitute_back(call: Cells, job: Solving, result: Reals, noise: Reals, last: int) -> None:
    """Find x, from the last column down to this one. `noise` is u, and may be the outputs."""
    starts = shift(call.structure, job.starts)
    sites = shift(call.structure, job.sites)
    lower = shift(result, 1 + call.size)
    x = call.outputs
    for j in range(call.size - 1, last - 1, -1):
        first = starts[j]
        value = result[1 + j] + _spread(lower[first]) * noise[sites[first]]
        for entry in range(starts[j + 1] - 1, first, -1):  # the newest x is needed last
            value -= lower[entry] * x[sites[entry]]
        x[sites[first]] = value


def gaussian_mean(memory: Reals, packed: IntPointer, k: int) -> float:
    """The inputs are the factor's result."""
    call = unpack(Cells, memory, packed)
    fill(call.outputs, call.size, 0.0)
    _substitute_back(call, unpack(Solving, memory, call.structure), call.inputs, call.outputs, 0)
    return 0.0


def mean_backward(memory: Reals, packed: IntPointer, k: int) -> float:
    """Nothing: the mean is only used where it maximises the density, whose gradient is then 0."""
    return 0.0


def gaussian_draw(memory: Reals, packed: IntPointer, k: int) -> float:
    """The inputs are the factor's result."""
    call = unpack(Cells, memory, packed)
    select_stream(memory, call.key)
    for site in range(call.size):
        call.outputs[site] = normal(memory)
    _substitute_back(call, unpack(Solving, memory, call.structure), call.inputs, call.outputs, 0)
    return 0.0


def colour(memory: Reals, packed: IntPointer, k: int) -> float:
    """From u to x. The inputs are the factor's result, and then u."""
    call = unpack(Cells, memory, packed)
    job = unpack(Solving, memory, call.structure)
    noise = shift(call.inputs, 1 + call.size + call.structure[job.starts + call.size])
    _substitute_back(call, job, call.inputs, noise, 0)
    return 0.0


def colour_backward(memory: Reals, packed: IntPointer, k: int) -> float:
    call = unpack(Cells, memory, packed)
    job = unpack(Solving, memory, call.structure)
    starts = shift(call.structure, job.starts)
    sites = shift(call.structure, job.sites)
    lower = shift(call.inputs, 1 + call.size)
    noise = shift(lower, starts[call.size])
    of_lower = shift(call.input_adjoints, 1 + call.size)
    of_noise = shift(of_lower, starts[call.size])
    of_x = call.output_adjoints
    for j in range(call.size):
        first = starts[j]
        site = sites[first]
        adjoint = of_x[site]
        spread = _spread(lower[first])
        call.input_adjoints[1 + j] += adjoint
        of_noise[site] += adjoint * spread
        of_lower[first] += adjoint * noise[site] / (2 * abs(spread))
        for entry in range(first + 1, starts[j + 1]):
            of_x[sites[entry]] -= adjoint * lower[entry]
            of_lower[entry] -= adjoint * call.outputs[sites[entry]]
    return 0.0


def whiten(memory: Reals, packed: IntPointer, k: int) -> float:
    """From x to u. The inputs are x, with u for the constraints, and then the factor's result."""
    call = unpack(Cells, memory, packed)
    job = unpack(Solving, memory, call.structure)
    starts = shift(call.structure, job.starts)
    sites = shift(call.structure, job.sites)
    result = shift(call.inputs, call.size)
    lower = shift(result, 1 + call.size)
    free = call.size - job.constraints
    x = call.outputs
    copy(x, call.inputs, call.size)
    _substitute_back(call, job, result, call.inputs, free)
    for j in range(free):
        first = starts[j]
        value = x[sites[first]] - result[1 + j]
        for entry in range(first + 1, starts[j + 1]):
            value += lower[entry] * x[sites[entry]]
        x[sites[first]] = value / _spread(lower[first])
    return 0.0


FACTOR = Routine("sparse_factor", factor, ("n",), "n", factor_backward)
GAUSSIAN_MEAN = Routine("gaussian_mean", gaussian_mean, ("n",), "n", mean_backward)
GAUSSIAN_DRAW = Routine("gaussian_draw", gaussian_draw, ("n",), "n", random=True)
COLOUR = Routine("colour", colour, ("n",), "n", colour_backward)
WHITEN = Routine("whiten", whiten, ("n",), "n")
