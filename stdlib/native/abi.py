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
Ints = NewType("Ints", NDArray[np.int64])
"""A pointer to read-only integers."""
Table = NewType("Table", NDArray[np.float64])
"""A pointer to doubles outside a chain's memory."""

Function = Callable[[Reals, Ints, int], float]
C_FUNCTION = ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int64)

STREAM = 0
"""The cell that holds the address of the NumPy bit generator in use."""
LANES = 8
"""Native matrices are padded to a multiple of this many rows."""

Layout = TypeVar("Layout")
Helper = TypeVar("Helper", bound=Callable[..., Any])
Pointer = TypeVar("Pointer", Reals, Ints, Table)


def unpack(layout: type[Layout], memory: Reals, job: Ints) -> Layout:
    """Read a job as the NamedTuple that `pack` wrote."""
    raise NotImplementedError


def shift(pointer: Pointer, count: int) -> Pointer:
    raise NotImplementedError


def invoke(task: Ints, memory: Reals, k: int) -> float:
    """Call the function at task[0] with the job at task[1]."""
    raise NotImplementedError


def multiply_panel(out: Reals, panel: Reals, vector: Reals, length: int) -> None:
    """Set out[i] to the sum over j of panel[LANES * j + i] * vector[j], for i below LANES.

    `length` is a multiple of 4.
    """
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


class Task:
    """A native function with its job. It keeps alive whatever the job points to."""

    def __init__(self, address: int, job: NDArray[np.int64], keep: Any = None) -> None:
        self.job = job
        self.pair = np.array([address, job.ctypes.data], dtype=np.int64)
        self._function = C_FUNCTION(address)
        self._keep = keep

    def __call__(self, memory: NDArray[np.float64], k: int = 0) -> float:
        return float(self._function(memory.ctypes.data, int(self.pair[1]), k))


def pack(layout: Any, **fields: Any) -> tuple[NDArray[np.int64], list[Any]]:
    """Write a job for `unpack`, and return it with the objects that it points to.

    A pointer is given as an array, which may be copied, as a task, or as an address.
    """
    job, keep = list[int](), list[Any]()
    for name, kind in layout.__annotations__.items():
        value = fields[name]
        if isinstance(value, Task):
            keep.append(value)
            value = value.pair
        if kind in (Ints, Table) and not isinstance(value, int):
            keep.append(np.ascontiguousarray(value, np.int64 if kind is Ints else np.float64))
            value = keep[-1].ctypes.data
        job.append(value)
    return np.array(job, dtype=np.int64), keep
