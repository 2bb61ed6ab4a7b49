"""Native functions bound to their jobs, in a form that can be sent to another process."""

from collections.abc import Sequence
from typing import Any, Protocol, Union

import numpy as np
from numpy.typing import NDArray

from bmodel.stdlib.native.abi import C_FUNCTION, IntPointer, Table

Words = NDArray[np.int64]


class Code(Protocol):
    @property
    def address(self) -> int: ...


Target = Union[NDArray[Any], "Task", Code]


def aligned(table: NDArray[Any]) -> NDArray[Any]:
    """A flat copy that begins on a cache line."""
    buffer = np.empty(table.size + 8, dtype=table.dtype)
    copy = buffer[-buffer.ctypes.data // 8 % 8 :][: table.size]
    copy[:] = table.ravel()
    return copy


def addresses_of(target: Target) -> list[int]:
    if isinstance(target, Task):
        return list(target.pair)
    return [target.ctypes.data if isinstance(target, np.ndarray) else target.address]


class Task:
    """A native function with its job. `targets` is all that the job and its tables point to."""

    def __init__(self, code: Code, job: Words, targets: Sequence[Target]) -> None:
        self.code, self.job, self.targets = code, job, targets
        self.pair = np.array([code.address, job.ctypes.data], dtype=np.int64)
        self._function = C_FUNCTION(int(self.pair[0]))

    def __call__(self, memory: NDArray[np.float64], k: int = 0) -> float:
        return float(self._function(memory.ctypes.data, int(self.pair[1]), k))

    def __reduce__(self) -> tuple[Any, ...]:
        addresses = [address for target in self.targets for address in addresses_of(target)]
        return relinked, (self.code, self.job, self.targets, addresses)


def relinked(code: Code, job: Words, targets: Sequence[Target], before: list[int]) -> Task:
    """Point the words that held the targets' old addresses at their new ones.

    No other word can equal an address: as a cell it is past the limit, and as a double it is
    1e-310.
    """
    job, targets = job.copy(), [aligned(t) if isinstance(t, np.ndarray) else t for t in targets]
    now = [address for target in targets for address in addresses_of(target)]
    moved = dict(zip(before, now, strict=True))
    for words in (job, *targets):
        if isinstance(words, np.ndarray) and words.dtype == np.int64:
            pointers = np.isin(words, before, kind="sort")
            words[pointers] = [moved[each] for each in words[pointers].tolist()]
    return Task(code, job, targets)


def pack(layout: Any, **fields: Any) -> tuple[Words, list[Target]]:
    """Write a job for `unpack`, and return it with the objects that it points to.

    A pointer is given as an array, which may be copied, as a task, or as an address.
    """
    job, targets = list[int](), list[Target]()
    for name, kind in layout.__annotations__.items():
        value = fields[name]
        if isinstance(value, Task):
            targets.append(value)
            value = value.pair
        if kind in (IntPointer, Table) and not isinstance(value, int):
            array = np.ascontiguousarray(value, np.int64 if kind is IntPointer else np.float64)
            targets.append(array)
            value = array.ctypes.data
        job.append(value)
    return np.array(job, dtype=np.int64), targets
