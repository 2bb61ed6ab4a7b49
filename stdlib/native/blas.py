"""BLAS on one thread, so that it leaves the cores to the chains and its rounding never varies."""

import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from typing import Any


class _ThreadCounts:
    """They belong to the process, so the last caller to leave puts them back."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.callers = 0
        self.former: dict[str, tuple[Any, int]] = {}  # by its path: a library and its own count
        self.is_linked = False  # some machine code calls BLAS


_counts = _ThreadCounts()


@cache
def _libraries() -> list[Any]:
    from threadpoolctl import ThreadpoolController

    return list(ThreadpoolController().select(user_api="blas").lib_controllers)


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """A context or a decorator, within which BLAS uses one thread."""
    with _counts.lock:
        for library in _libraries():
            _counts.former.setdefault(library.filepath, (library, library.num_threads))
            library.set_num_threads(1)
        _counts.callers += 1
    try:
        yield
    finally:
        with _counts.lock:
            _counts.callers -= 1
            while _counts.former and not _counts.callers:
                _, (library, count) = _counts.former.popitem()
                library.set_num_threads(count)


def note_linked_blas() -> None:
    """Machine code is about to call SciPy's BLAS, which may be a library of its own."""
    with _counts.lock:
        _libraries.cache_clear()
        _counts.is_linked = True


def running_native_code() -> AbstractContextManager[None]:
    """The context for any call of machine code that has been loaded."""
    return one_blas_thread() if _counts.is_linked else nullcontext()
