"""A linear system with constant coefficients, by the matrix exponential.

A *tick* is a time short enough for Taylor's series. Squaring gives the exponentials over 1, 2, 4
and more ticks, which all segments share. So a segment costs only products with a vector.
"""

import math

from bmodel.stdlib.native.abi import IntPointer, Reals, invoke, shift, unpack
from bmodel.stdlib.routines.columns import copy, fill
from bmodel.stdlib.solvers import frame as cell
from bmodel.stdlib.solvers.frame import Frame, apply

TICK = 1 / 8  # times the matrix's norm
DEGREE = 7  # of the series, whose error over a tick is then 1e-12
MOST_POWERS = 14
MOST_TICKS = 2**22  # in a segment. A system that needs more is left to the implicit method


def exponential_scratch(order: int, width: int) -> int:
    return MOST_POWERS * order * order * width


def _multiply(work: Reals, frame: Frame, matrix: int, vector: int) -> None:
    invoke(frame.multiply, shift(work, matrix), vector - matrix)


def _add_power(work: Reals, frame: Frame, power: int, tick: float) -> None:
    """Compute the exponential over 2 ** power ticks, column by column."""
    column = frame.order * frame.width
    cells = frame.order * column
    matrix = frame.scratch + power * cells
    if power:
        copy(shift(work, matrix), shift(work, matrix - cells), cells)
        for j in range(frame.order):
            _multiply(work, frame, matrix - cells, matrix + j * column)
    else:
        fill(shift(work, matrix), cells, 0.0)
        work[cell.CONTEXT + cell.TIME] = tick
        for j in range(frame.order):
            work[matrix + j * column + j * frame.width] = 1
            apply(frame.series, work, matrix + j * column)
    work[cell.POWERS] = power + 1


def matrix_exponential(work: Reals, job: IntPointer, k: int) -> float:
    """Cross a segment."""
    frame = unpack(Frame, work, job)
    span = work[cell.STOP] - work[cell.NOW]
    norm = work[frame.constants]
    exact_ticks = span * norm / TICK
    if not math.isfinite(exact_ticks):
        return cell.FAILED
    if exact_ticks > MOST_TICKS:
        return cell.UNSUITED
    ticks = int(exact_ticks)
    work[cell.CONTEXT + cell.TIME] = span - ticks * TICK / norm if ticks else span
    apply(frame.series, work, frame.state)
    power = 0
    while ticks:
        if power == work[cell.POWERS]:
            _add_power(work, frame, power, TICK / norm)
        repeats = ticks if power == MOST_POWERS - 1 else ticks & 1
        matrix = frame.scratch + power * frame.order * frame.order * frame.width
        for _ in range(repeats):
            _multiply(work, frame, matrix, frame.state)
        ticks = (ticks - repeats) >> 1
        power += 1
    for i in range(frame.size):
        if not math.isfinite(work[frame.state + i * frame.width]):
            return cell.FAILED
    work[cell.NOW] = work[cell.STOP]
    return cell.DONE
