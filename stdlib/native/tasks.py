"""Native functions bound to their jobs, in a form that can be sent to another process.

Every pointer in a job is recorded with what it points to. That keeps its target alive, and lets
the other process fill in the target's address there. Pointers are filled in when they are first
needed, so functions that were made together can be compiled together.
"""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from bmodel.clock import check_time
from bmodel.stdlib.native.abi import C_FUNCTION, IntPointer, Table, as_word
from bmodel.stdlib.native.blas import running_native_code

WORD_BYTES = 8
CACHE_LINE_WORDS = 8
_ELEMENT_TYPES = {IntPointer: np.int64, Table: np.float64}


class Addressable(Protocol):
    """Something that a word can point to: a function's code, a task, or other words."""

    @property
    def address(self) -> int: ...


class Link(NamedTuple):
    """Some words that hold a pointer."""

    places: int | slice  # among the words, counted flat
    target: Addressable


def aligned_copy(array: NDArray[Any]) -> NDArray[Any]:
    """A flat copy of an array of words that begins on a cache line."""
    buffer = np.empty(array.size + CACHE_LINE_WORDS, dtype=array.dtype)
    start = -buffer.ctypes.data // WORD_BYTES % CACHE_LINE_WORDS
    copy = buffer[start : start + array.size]
    copy[:] = array.ravel()
    return copy


class Words:
    """A contiguous array that native code reads. It is not copied, and its links are filled in."""

    def __init__(self, array: NDArray[Any], links: Iterable[Link] = ()) -> None:
        self.links = tuple(links)
        self._array = array
        self._address = 0  # until the links are filled in

    def fill_links(self) -> None:
        if not self._address:
            for places, target in self.links:
                self._array.flat[places] = as_word(target.address)
            self._address = int(self._array.ctypes.data)

    @property
    def array(self) -> NDArray[Any]:
        self.fill_links()
        return self._array

    @property
    def address(self) -> int:
        self.fill_links()
        return self._address

    def __reduce__(self) -> tuple[Any, ...]:
        return aligned_words, (self._array, self.links)


def aligned_words(array: NDArray[Any], links: Iterable[Link] = ()) -> Words:
    """Words in a copy of the array that begins on a cache line."""
    return Words(aligned_copy(array), links)


class Task:
    """A native function with its job. `address` points to both, as `invoke` needs."""

    def __init__(self, code: Addressable, job: Words) -> None:
        self.code = code
        self.job = job
        self._pair = Words(np.zeros(2, dtype=np.int64), [Link(0, code), Link(1, job)])
        self._function: Any = None

    @property
    def address(self) -> int:
        return self._pair.address

    def prepare(self) -> None:
        """Compile all that it needs, on a thread that Ctrl-C and the time limit can reach."""
        self._pair.fill_links()

    def __call__(self, memory: NDArray[np.float64], k: int = 0) -> float:
        check_time()
        if self._function is None:
            self._function = C_FUNCTION(self.code.address)
        job = self.job.address  # which loads all that it calls
        with running_native_code():
            return float(self._function(memory.ctypes.data, job, k))

    def __reduce__(self) -> tuple[Any, ...]:
        return Task, (self.code, self.job)


def task_table(rows: Sequence[tuple[Task, *tuple[float, ...]]]) -> Words:
    """A table whose rows each hold the two words of a task, and then some whole numbers."""
    words: list[float] = []
    links = []
    for task, *numbers in rows:
        links.append(Link(len(words), task.code))
        links.append(Link(len(words) + 1, task.job))
        words += [0, 0, *numbers]
    return Words(np.array(words, dtype=np.int64), links)


def pack_job(layout: Any, **fields: Any) -> Words:
    """The job that `unpack` reads as the NamedTuple `layout`.

    A pointer is given as a task, as words, or as an array, which may be copied. It may also be a
    bare address, which means nothing in another process.
    """
    words = []
    links = []
    for place, (name, kind) in enumerate(layout.__annotations__.items()):
        value = fields[name]
        if kind not in _ELEMENT_TYPES:
            words.append(value)
        elif isinstance(value, int):
            words.append(as_word(value))
        else:
            if not isinstance(value, Task | Words):
                value = Words(np.ascontiguousarray(value, _ELEMENT_TYPES[kind]))
            links.append(Link(place, value))
            words.append(0)
    return Words(np.array(words, dtype=np.int64), links)
