"""Linear algebra whose rounding does not depend on the number of cores."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from threadpoolctl import ThreadpoolController

# The thread count belongs to the process, so callers take turns at changing it.
_turn = threading.Lock()
_controller = cache(ThreadpoolController)


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """A context or a decorator, within which BLAS uses one thread."""
    with _turn, _controller().limit(limits=1, user_api="blas"):
        yield
