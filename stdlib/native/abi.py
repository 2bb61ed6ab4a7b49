"""What natively compiled Python may call, and how it is called.

Every native function, generated or written by hand, is `f(memory, job, k) -> float`. `memory` is
one chain's array of doubles, `job` a read-only block of integers, and `k` a site or a count.

The functions here get their machine code in `intrinsics.py`. Their Python bodies do the same, so
a sampler can be stepped through in a debugger: `sampler(memory, its_task.job.array, k)`. Where
machine code makes an infinity or NaN, Python's `math` and its division may raise instead.
"""

import ctypes
from collections.abc import Callable
from typing import Any, NewType, TypeVar

import numpy as np
from numpy.typing import NDArray

from bmodel.stdlib.native.foreign import BINOMIAL_WORDS, numpy_sampler

Reals = NewType("Reals", NDArray[np.float64])
"""A pointer into a chain's memory. In a job it is stored as the number of its first cell."""
IntPointer = NewType("IntPointer", NDArray[np.int64])
"""A pointer to read-only integers."""
Table = NewType("Table", NDArray[np.float64])
"""A pointer to doubles outside a chain's memory."""

Function = Callable[[Reals, IntPointer, int], float]
C_FUNCTION = ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int64)

STREAM = 0
"""The cell whose eight bytes are a pointer to the NumPy bit generator in use, and not a number."""
DRAW = 3
"""The cell that holds the key of the draw that is being derived. It is not positive otherwise."""
LANES = 8
"""Native matrices are padded to a multiple of this many rows."""

# The hash with which `reseed` turns keys into the three words of an SFC64's state.
GOLDEN = 0x9E3779B97F4A7C15  # 2**64 over the golden ratio: its multiples stay far apart
STATE_SALTS = (0x243F6A8885A308D3, 0x13198A2E03707344, 0xA4093822299F31D0)  # arbitrary
SPLITMIX_ROUNDS = ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1))  # shift, factor

Layout = TypeVar("Layout")
Helper = TypeVar("Helper", bound=Callable[..., Any])
Pointer = TypeVar("Pointer", Reals, IntPointer, Table)

_C_POINTERS: dict[Any, Any] = {
    IntPointer: ctypes.POINTER(ctypes.c_int64),
    Table: ctypes.POINTER(ctypes.c_double),
}


def padded_size(size: int) -> int:
    """The size, rounded up to a multiple of LANES."""
    return size + -size % LANES


def unpack(layout: type[Layout], memory: Reals, job: IntPointer) -> Layout:
    """Read a job as the NamedTuple that `pack_job` wrote."""
    fields: list[Any] = []
    for place, kind in enumerate(layout.__annotations__.values()):
        word = int(job[place])
        if kind is Reals:
            fields.append(memory[word:])
        elif kind is int:
            fields.append(word)
        else:
            fields.append(ctypes.cast(word, _C_POINTERS[kind]))
    return layout(*fields)


def shift(pointer: Pointer, count: int) -> Pointer:
    """The pointer, moved on by some words."""
    start: Any = pointer
    if isinstance(start, np.ndarray):
        moved: Any = start[count:]
    else:
        moved = ctypes.cast(ctypes.addressof(start.contents) + 8 * count, type(start))
    return moved  # type: ignore[no-any-return]


def invoke(task: IntPointer, memory: Reals, k: int) -> float:
    """Call the function at task[0] with the job at task[1]."""
    return float(C_FUNCTION(int(task[0]))(memory.ctypes.data, int(task[1]), k))


def multiply_panel(out: Reals, panel: Reals, vector: Reals, length: int) -> None:
    """Set out[i] to the sum over j of panel[LANES * j + i] * vector[j], for i below LANES.

    `length` is a multiple of 4.
    """
    out[:LANES] = vector[:length] @ panel[: LANES * length].reshape(length, LANES)


def as_word(address: int) -> int:
    """A pointer's bits as a signed integer. Some ARM systems set the top ones, as a tag."""
    return ctypes.c_int64(address).value


def generator_address(rng: np.random.Generator) -> int:
    """Where the generator's `bitgen_t` is, which NumPy's C samplers take."""
    return as_word(rng.bit_generator.ctypes.bit_generator.value or 0)


def stream_address(rng: np.random.Generator) -> float:
    """The value for the STREAM cell: a pointer's bits, which may only be copied."""
    return np.int64(generator_address(rng)).view(np.float64)


def _stream(memory: Reals) -> int:
    return int(memory.view(np.int64)[STREAM])


def swap_stream(memory: Reals, address: int) -> int:
    """Make the generator at this address the stream, and return the address of the former one."""
    former = _stream(memory)
    memory.view(np.int64)[STREAM] = address
    return former


def sfc64_state(address: int) -> Any:
    """A pointer to an SFC64's three words and counter. Its `bitgen_t` begins with that pointer."""
    return ctypes.cast(address, ctypes.POINTER(ctypes.POINTER(ctypes.c_uint64)))[0]


def reseed(memory: Reals, key: int) -> None:
    """Put the stream, which must be an SFC64, in the state that belongs to the key and the draw."""
    seed = (int(memory[DRAW]) * GOLDEN + key) % 2**64
    state = sfc64_state(_stream(memory))
    for place, salt in enumerate(STATE_SALTS):
        word = seed ^ salt
        for bits, factor in SPLITMIX_ROUNDS:
            word = (word ^ (word >> bits)) * factor % 2**64
        state[place] = word
    state[len(STATE_SALTS)] = 1


def uniform(memory: Reals) -> float:
    return float(numpy_sampler("random_standard_uniform")(_stream(memory)))


def exponential(memory: Reals) -> float:
    return float(numpy_sampler("random_standard_exponential")(_stream(memory)))


def gamma(memory: Reals, shape: float) -> float:
    return float(numpy_sampler("random_standard_gamma")(_stream(memory), shape))


def poisson(memory: Reals, mean: float) -> float:
    return float(numpy_sampler("random_poisson")(_stream(memory), mean))


def binomial(memory: Reals, p: float, n: float) -> float:
    scratch = (ctypes.c_int64 * BINOMIAL_WORDS)()
    return float(numpy_sampler("random_binomial")(_stream(memory), p, int(n), scratch))


def reordered(function: Helper) -> Helper:
    """Let the function's sums run in any order, so as to vectorise. It must not test for NaN."""
    function.reordered = True  # type: ignore[attr-defined]
    return function
