"""The work space of one solve, and the inputs that fill it.

A *dual* is `width` cells: a number, and then its derivatives in some of the inputs. Without a
gradient, the width is 1. A vector is duals end to end. Each generated function replaces a vector
in place, given a *context* of duals: the time, the parameters, and the segment's constants.
"""

from typing import NamedTuple

from bmodel.stdlib.native.abi import IntPointer, Reals, invoke, shift
from bmodel.stdlib.routine import Cells
from bmodel.stdlib.routines.columns import copy, fill

# The first cells of the work space.
FAILURE_RATE = 0  # among recent solves. It alone lasts from one solve to the next
NOW = 1
STOP = 2  # the end of the segment
END = 3  # the last time that is asked for
TOLERANCE = 4
STEP = 5  # the size to try next, or 0 at first
STEPS_LEFT = 6
STIFF_STEPS = 7  # so far
PEAK = 8  # the largest state so far
POWERS = 9  # of the matrix exponential, that are up to date
METHOD = 10  # the place of the one in use
LONGEST = 11  # step
BREEDERS = 12  # how many of the first states have no negligible size
CONTEXT = 13
# The first duals of the context.
TIME = 0
MIDDLE = 1  # of the segment: comparisons read it, so that they hold up to both ends
BLOCK = 2  # from 1
PARAMETERS = 3

# What a method says of its segment.
DONE = 0.0
FAILED = 1.0
UNSUITED = 2.0  # the next method must go on from NOW

# The first inputs of a call, whose `size` is the number of its results.
TIME_COUNT = 0
BLOCK_COUNT = 1
COLUMN_COUNT = 2
GIVEN_TOLERANCE = 3
BREEDER_COUNT = 4
HEADER = 5

FAILURE_MEMORY = 2000  # solves, over which the rate is an average


class Frame(NamedTuple):
    """One system at one width. Places are counted from the start of the work space."""

    size: int  # of the state
    width: int
    parameters: int
    has_switches: int  # times at which the rates jump or bend
    fewest_steps: int  # of an adaptive method, from the origin to the last time
    varies: int  # whether the constants differ from segment to segment
    constants: int  # their place
    state: int  # its place. A 1 follows it, for the constant terms of a linear system
    ends: int  # the place of two duals: the times at which the segment begins and ends
    scratch: int  # its place
    end: int  # of the scratch
    order: int  # of a linear system's matrix, whose norm is the first constant
    rates: IntPointer  # a task, as are the rest
    prepare: IntPointer  # it computes the constants
    next_switch: IntPointer  # the first after MIDDLE
    jump: IntPointer  # it adds those doses of a block that depend on the state
    series: IntPointer  # it moves a linear system on by a short TIME
    multiply: IntPointer  # by the matrix that is its context


class Solver(NamedTuple):
    """The `structure` of a call."""

    plain: IntPointer  # the frame of width 1
    dual: IntPointer
    plain_methods: IntPointer  # tasks that cross a segment, in the order in which they are tried
    dual_methods: IntPointer


class Inputs(NamedTuple):
    """One call's inputs: after the header come the values, and then the column of each.

    The values are the parameters, the origins, the times and each block's doses.
    An input with a derivative has a column from 1, and any other has 0.
    """

    values: Reals
    columns: Reals
    origins: int  # the place of the first, as for the next two
    times: int
    doses: int
    size: int
    skipped: int  # the columns that earlier passes took


def inputs_of(call: Cells, frame: Frame, skipped: int) -> Inputs:
    blocks = int(call.inputs[BLOCK_COUNT])
    origins = frame.parameters
    doses = origins + blocks + int(call.inputs[TIME_COUNT])
    count = doses + blocks * frame.size
    values = shift(call.inputs, HEADER)
    columns = shift(values, count)
    return Inputs(values, columns, origins, origins + blocks, doses, count, skipped)


def column_count(call: Cells) -> int:
    return int(call.inputs[COLUMN_COUNT])


def work_of(call: Cells) -> Reals:
    return shift(call.outputs, call.size)


def lane_of(inputs: Inputs, frame: Frame, place: int) -> int:
    """The lane that has the derivatives in an input, or 0 if none does in this pass."""
    lane = int(inputs.columns[place]) - inputs.skipped
    return lane if 0 < lane < frame.width else 0


def copy_vector(work: Reals, frame: Frame, target: int, source: int) -> None:
    copy(shift(work, target), shift(work, source), frame.size * frame.width)


def add_input(work: Reals, frame: Frame, at: int, inputs: Inputs, place: int) -> None:
    """Add an input to a dual."""
    work[at] += inputs.values[place]
    lane = lane_of(inputs, frame, place)
    if lane:
        work[at + lane] += 1


def load_parameters(work: Reals, frame: Frame, inputs: Inputs) -> None:
    """Clear the context and the state, and put the parameters in."""
    fill(shift(work, CONTEXT), frame.scratch - CONTEXT, 0.0)
    for place in range(frame.parameters):
        add_input(work, frame, CONTEXT + (PARAMETERS + place) * frame.width, inputs, place)


def add_to_adjoints(call: Cells, frame: Frame, inputs: Inputs, gradient: Reals) -> None:
    """Add each lane of a dual to the adjoint of its input."""
    for place in range(inputs.size):
        lane = lane_of(inputs, frame, place)
        if lane:
            call.input_adjoints[HEADER + place] += gradient[lane]


def apply(function: IntPointer, work: Reals, vector: int) -> None:
    """Replace a vector by a generated function of it."""
    invoke(function, shift(work, CONTEXT), vector - CONTEXT)


def to_rates(work: Reals, frame: Frame, time: float, vector: int) -> None:
    """Replace a state by its rates of change."""
    work[CONTEXT + TIME] = time
    apply(frame.rates, work, vector)


def count_solve(work: Reals, failed: bool) -> None:
    rate = work[FAILURE_RATE] if 0 <= work[FAILURE_RATE] <= 1 else 0.0  # memory begins as NaN
    work[FAILURE_RATE] = rate + ((1.0 if failed else 0.0) - rate) / FAILURE_MEMORY
