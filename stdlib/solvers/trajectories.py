"""The solution of a system at some times, and its gradient.

Time is cut into segments at those times, at the origins of blocks, and at switches. The system is
smooth within a segment, which one of its methods crosses. An integral is a system too.
"""

import math

from bmodel.stdlib.native.abi import IntPointer, Reals, invoke, shift, unpack
from bmodel.stdlib.routine import Cells, Routine
from bmodel.stdlib.routines.columns import add_scaled, copy, fill
from bmodel.stdlib.solvers import frame as cell
from bmodel.stdlib.solvers.frame import (
    Frame,
    Inputs,
    Solver,
    add_input,
    add_to_adjoints,
    apply,
    column_count,
    copy_vector,
    count_solve,
    inputs_of,
    load_parameters,
    to_rates,
    work_of,
)

MOST_STEPS = 20_000  # of one solve, and a few more for each segment
STEPS_PER_SEGMENT = 20
SAME_TIME = 1e-13  # a relative difference that is only rounding
JUST_AFTER = 1e-9  # the share of a segment in which a switch counts as one at its start
MOST_SWITCHES = 20_000  # between two times
FAR = 1e100  # stands for an infinite limit, where a branch must be chosen
TASK_WORDS = 2


def _begin(work: Reals, frame: Frame, inputs: Inputs, header: Reals) -> None:
    load_parameters(work, frame, inputs)
    fill(shift(work, cell.NOW), cell.CONTEXT - cell.NOW, 0.0)
    work[cell.NOW] = inputs.values[inputs.origins]
    work[cell.END] = inputs.values[inputs.doses - 1]
    span = work[cell.END] - work[cell.NOW]
    work[cell.LONGEST] = span / frame.fewest_steps if frame.fewest_steps else math.inf
    work[cell.TOLERANCE] = header[cell.GIVEN_TOLERANCE]
    work[cell.BREEDERS] = header[cell.BREEDER_COUNT]
    work[cell.STEPS_LEFT] = MOST_STEPS
    work[frame.state + frame.size * frame.width] = 1
    add_input(work, frame, frame.ends, inputs, inputs.origins)
    _begin_block(work, frame, inputs, 0)
    apply(frame.prepare, work, frame.constants)


def _begin_block(work: Reals, frame: Frame, inputs: Inputs, block: int) -> None:
    """Add a block's doses to the state."""
    work[cell.CONTEXT + cell.BLOCK * frame.width] = block + 1
    if block:
        fill(shift(work, cell.CONTEXT + cell.TIME), frame.width, 0.0)
        add_input(work, frame, cell.CONTEXT + cell.TIME, inputs, inputs.origins + block)
        apply(frame.jump, work, frame.state)
    for i in range(frame.size):
        dose = inputs.doses + block * frame.size + i
        add_input(work, frame, frame.state + i * frame.width, inputs, dose)


def _move_end(work: Reals, frame: Frame, end: int, sign: float) -> None:
    """Add the derivative of the state in the time at which a segment begins or ends."""
    for lane in range(1, frame.width):
        if work[end + lane] != 0:
            copy_vector(work, frame, frame.scratch, frame.state)
            to_rates(work, frame, work[cell.NOW], frame.scratch)
            for state in range(frame.size):
                i = state * frame.width
                work[frame.state + i + lane] += sign * work[end + lane] * work[frame.scratch + i]


def _cross(work: Reals, frame: Frame, methods: IntPointer) -> bool:
    """Go from one end of the segment to the other. Return whether that succeeded."""
    now = work[cell.NOW]
    stop = frame.ends + frame.width
    until = work[stop]
    if not (until >= now or now - until <= 2 * SAME_TIME * abs(now)):
        return False
    middle = max(now, -FAR) / 2 + min(until, FAR) / 2
    work[cell.CONTEXT + cell.MIDDLE * frame.width] = middle
    if frame.varies:
        apply(frame.prepare, work, frame.constants)
        work[cell.POWERS] = 0
    _move_end(work, frame, frame.ends, -1.0)
    work[cell.STOP] = until
    work[cell.STEPS_LEFT] += STEPS_PER_SEGMENT
    while work[cell.NOW] < until:
        outcome = invoke(shift(methods, TASK_WORDS * int(work[cell.METHOD])), work, 0)
        if outcome == cell.FAILED:
            return False
        if outcome == cell.UNSUITED:
            work[cell.METHOD] += 1
    _move_end(work, frame, stop, 1.0)
    copy(shift(work, frame.ends), shift(work, stop), frame.width)
    return True


def _next_stop(inputs: Inputs, block: int, output: int) -> int:
    """The input that is the next origin or time. A dose comes before an output at its time."""
    time = inputs.values[inputs.times + output]
    origin = inputs.origins + block + 1
    if origin < inputs.times and not inputs.values[origin] > time + SAME_TIME * abs(time):
        return origin
    return inputs.times + output


def _ends_at_switch(work: Reals, frame: Frame, until: float) -> bool:
    """End the segment at the next switch, and return whether that comes before a time."""
    now = max(work[cell.NOW], -FAR)
    span = until - now if math.isfinite(until - work[cell.NOW]) else 1.0
    just_after = now + JUST_AFTER * span + SAME_TIME * abs(now)
    work[cell.CONTEXT + cell.MIDDLE * frame.width] = just_after
    stop = frame.ends + frame.width
    apply(frame.next_switch, work, stop)
    return bool(work[stop] < until)


def _reach(work: Reals, frame: Frame, methods: IntPointer, inputs: Inputs, stop: int) -> bool:
    """Go on to the time that is an input, from switch to switch. Return whether that succeeded."""
    switches = 0
    while frame.has_switches and _ends_at_switch(work, frame, inputs.values[stop]):
        switches += 1
        if switches > MOST_SWITCHES or not _cross(work, frame, methods):
            return False
    fill(shift(work, frame.ends + frame.width), frame.width, 0.0)
    add_input(work, frame, frame.ends + frame.width, inputs, stop)
    return _cross(work, frame, methods)


def _solve(call: Cells, frame: Frame, methods: IntPointer, skipped: int, duals: Reals) -> int:
    """Store the results, and their duals unless the width is 1. Return how many were reached."""
    inputs = inputs_of(call, frame, skipped)
    work = work_of(call)
    state = shift(work, frame.state)
    cells = frame.size * frame.width
    _begin(work, frame, inputs, call.inputs)
    block = 0
    output = 0
    while output < inputs.doses - inputs.times:
        stop = _next_stop(inputs, block, output)
        if not _reach(work, frame, methods, inputs, stop):
            break
        if stop < inputs.times:
            block += 1
            _begin_block(work, frame, inputs, block)
        else:
            for i in range(frame.size):
                call.outputs[output * frame.size + i] = state[i * frame.width]
            if frame.width > 1:
                copy(shift(duals, output * cells), state, cells)
            output += 1
    return output * frame.size


def _duals_of(call: Cells, frame: Frame, number: int) -> Reals:
    """The results' duals from one of the passes. They follow the rest of the work space."""
    return shift(work_of(call), frame.end + number * call.size * frame.width)


def _pass_count(call: Cells, frame: Frame) -> int:
    lanes = frame.width - 1
    return -(-column_count(call) // lanes) if lanes > 0 else 0


def trajectory(memory: Reals, job: IntPointer, with_duals: int) -> float:
    """The state at each time. From where the solve fails, it is NaN.

    The steps are chosen by the values alone, so all passes take the same ones.
    """
    call = unpack(Cells, memory, job)
    solver = unpack(Solver, memory, call.structure)
    frame = unpack(Frame, memory, solver.dual if with_duals else solver.plain)
    methods = solver.dual_methods if with_duals else solver.plain_methods
    reached = 0
    for number in range(max(_pass_count(call, frame), 1)):
        duals = _duals_of(call, frame, number)
        reached = _solve(call, frame, methods, number * (frame.width - 1), duals)
    fill(shift(call.outputs, reached), call.size - reached, math.nan)
    count_solve(work_of(call), reached < call.size)
    return 0.0


def trajectory_backward(memory: Reals, job: IntPointer, k: int) -> float:
    call = unpack(Cells, memory, job)
    frame = unpack(Frame, memory, unpack(Solver, memory, call.structure).dual)
    gradient = shift(work_of(call), frame.state)
    for number in range(_pass_count(call, frame)):
        duals = _duals_of(call, frame, number)
        fill(gradient, frame.width, 0.0)
        for place in range(call.size):
            adjoint = call.output_adjoints[place]
            if adjoint != 0 and not math.isnan(call.outputs[place]):
                add_scaled(gradient, adjoint, shift(duals, place * frame.width), frame.width)
        add_to_adjoints(call, frame, inputs_of(call, frame, number * (frame.width - 1)), gradient)
    return 0.0


TRAJECTORY = Routine("trajectory", trajectory, (), "", trajectory_backward)
