"""What natively compiled Python may call, and how it is called.

Every native function, generated or written by hand, is `f(memory, job, k) -> float`. `memory` is
one chain's array of doubles, `job` a read-only block of integers, and `k` a site or a count.
The stubs here get their machine code in `intrinsics.py`.
"""

import ctypes
from collections.abc import Callable
from typing import Any, NewType, TypeVar

import numpy as np
from numpy.typing import NDArray

Reals = NewType("Reals", NDArray[np.float64])
"""A pointer into a chain's memory. In a job it is stored as the address of its first cell."""
IntPointer = NewType("IntPointer", NDArray[np.int64])
"""A pointer to read-only integers."""
Table = NewType("Table", NDArray[np.float64])
"""A pointer to doubles outside a chain's memory."""

Function = Callable[[Reals, IntPointer, int], float]
C_FUNCTION = ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int64)

STREAM = 0
"""The cell that holds the address of the NumPy bit generator in use."""
DRAW = 3
"""The cell that holds the key of the draw that is being derived. It is not positive otherwise."""
LANES = 8
"""Native matrices are padded to a multiple of this many rows."""

Layout = TypeVar("Layout")
Helper = TypeVar("Helper", bound=Callable[..., Any])
Pointer = TypeVar("Pointer", Reals, IntPointer, Table)


def unpack(layout: type[Layout], memory: Reals, job: IntPointer) -> Layout:
    """Read a job as the NamedTuple that `pack` wrote."""
    raise NotImplementedError


def shift(pointer: Pointer, count: int) -> Pointer:
    raise NotImplementedError


def invoke(task: IntPointer, memory: Reals, k: int) -> float:
    """Call the function at task[0] with the job at task[1]."""
    raise NotImplementedError


def multiply_panel(out: Reals, panel: Reals, vector: Reals, length: int) -> None:
    """Set out[i] to the sum over j of panel[LANES * j + i] * vector[j], for i below LANES.

    `length` is a multiple of 4.
    """
    raise NotImplementedError


def reseed(memory: Reals, key: int) -> None:
    """Put the stream, which must be an SFC64, in the state that belongs to the key and the draw."""
    raise NotImplementedError


def uniform(memory: Reals) -> float:
    raise NotImplementedError


def exponential(memory: Reals) -> float:
    raise NotImplementedError


def gamma(memory: Reals, shape: float) -> float:
    raise NotImplementedError


def poisson(memory: Reals, mean: float) -> float:
    raise NotImplementedError


def binomial(memory: Reals, p: float, n: float) -> float:
    raise NotImplementedError


def reordered(function: Helper) -> Helper:
    """Let the function's sums run in any order, so as to vectorise. It must not test for NaN."""
    function.reordered = True  # type: ignore[attr-defined]
    return function


def stream_address(rng: np.random.Generator) -> float:
    """Return the value for the STREAM cell. A double holds any address exactly."""
    return float(rng.bit_generator.ctypes.bit_generator.value or 0)
