"""A root between two limits, which are a call's origin and its time. The unknown is the state."""

import math

from bmodel.stdlib.native.abi import IntPointer, Reals, shift, unpack
from bmodel.stdlib.routine import Cells, Routine
from bmodel.stdlib.solvers.frame import (
    Frame,
    Inputs,
    Solver,
    add_to_adjoints,
    apply,
    column_count,
    count_solve,
    inputs_of,
    load_parameters,
    work_of,
)

PRECISION = 1e-14  # relative
MOST_ITERATIONS = 600
BISECT_EVERY = 4  # iterations, which bounds their number whatever the function


def _value_at(work: Reals, frame: Frame, x: float) -> float:
    work[frame.state] = x
    apply(frame.rates, work, frame.state)
    return float(work[frame.state])


def _begin(call: Cells, frame: Frame, skipped: int) -> Inputs:
    inputs = inputs_of(call, frame, skipped)
    load_parameters(work_of(call), frame, inputs)
    return inputs


def _pegasus(work: Reals, frame: Frame, old: float, new: float) -> float:
    """False position that shrinks the value at an end which stays. NaN without a change of sign."""
    f_old = _value_at(work, frame, old)
    f_new = _value_at(work, frame, new)
    if f_old == 0:
        return old
    if not (f_old < 0 <= f_new or f_new <= 0 < f_old):
        return math.nan
    largest = max(abs(f_old), abs(f_new))
    for iteration in range(1, MOST_ITERATIONS):
        if f_new == 0 or abs(new - old) <= PRECISION * abs(new):
            break
        x = new - f_new * (new - old) / (f_new - f_old)
        if iteration % BISECT_EVERY == 0 or not min(old, new) < x < max(old, new):
            x = old / 2 + new / 2
        f_x = _value_at(work, frame, x)
        if math.isnan(f_x):
            return math.nan
        if (f_x < 0) == (f_new < 0):
            f_old *= f_new / (f_new + f_x)
        else:
            old = new
            f_old = f_new
        new = x
        f_new = f_x
    is_pole = abs(f_new) > largest
    return new if math.isfinite(new) and not is_pole else math.nan


def root(memory: Reals, job: IntPointer, k: int) -> float:
    call = unpack(Cells, memory, job)
    frame = unpack(Frame, memory, unpack(Solver, memory, call.structure).plain)
    work = work_of(call)
    inputs = _begin(call, frame, 0)
    found = _pegasus(work, frame, inputs.values[inputs.origins], inputs.values[inputs.times])
    call.outputs[0] = found
    count_solve(work, math.isnan(found))
    return 0.0


def root_backward(memory: Reals, job: IntPointer, k: int) -> float:
    """By the implicit function theorem."""
    call = unpack(Cells, memory, job)
    if call.output_adjoints[0] == 0 or not column_count(call):
        return 0.0
    frame = unpack(Frame, memory, unpack(Solver, memory, call.structure).dual)
    work = work_of(call)
    dual = shift(work, frame.state)
    _begin(call, frame, column_count(call))  # so that no input has a lane
    dual[1] = 1
    _value_at(work, frame, call.outputs[0])
    factor = -call.output_adjoints[0] / dual[1]
    for skipped in range(0, column_count(call), max(frame.width - 1, 1)):
        inputs = _begin(call, frame, skipped)
        _value_at(work, frame, call.outputs[0])
        for lane in range(frame.width):
            dual[lane] *= factor
        add_to_adjoints(call, frame, inputs, dual)
    return 0.0


ROOT = Routine("root", root, (), "", root_backward)
