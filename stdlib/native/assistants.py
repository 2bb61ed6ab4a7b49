"""Other processes that compile functions into the cache while this one compiles some too.

Numba holds Python's lock, so threads would not help. Nothing waits for an assistant or depends on
it: this process goes through all the functions, and only skips those that it finds in the cache.
An assistant is a new interpreter that never sees the user's script.
"""

import os
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from bmodel.stdlib.native.fingerprint import helpers_of

WORTH_AN_ASSISTANT = 3000  # bytes of bytecode, which take as long to compile as it does to start
_PROGRAM = """
import pkgutil, sys
from bmodel.stdlib.native.compiled import address_of
for name in sys.argv[1:]:
    address_of(pkgutil.resolve_name(name))
"""
_cores: ContextVar[int] = ContextVar("cores for compiling", default=1)


@contextmanager
def compiling_on(cores: int) -> Iterator[None]:
    """Let functions that are not yet in the cache be compiled on so many cores."""
    token = _cores.set(cores)
    try:
        yield
    finally:
        _cores.reset(token)


def size_of(function: Any) -> int:
    """The bytes of bytecode in a function and its helpers, as a measure of Numba's work."""
    return sum(len(helper.__code__.co_code) for helper in helpers_of(function))


@contextmanager
def assisted(functions: Sequence[Any]) -> Iterator[None]:
    """Have others compile these functions from the last, while the block does so from the first."""
    names = [f"{each.__module__}:{each.__qualname__}" for each in reversed(functions[1:])]
    names = [name for name in names if name.startswith("bmodel.")]
    count = min(_cores.get() - 1, len(names), sum(map(size_of, functions)) // WORTH_AN_ASSISTANT)
    # Where Python is embedded, `sys.executable` is the host's own program.
    if not Path(sys.executable or "").name.lower().startswith("python"):
        count = 0
    with ExitStack() as stack:
        with suppress(OSError):
            for k in range(count):
                assistant = stack.enter_context(_start(names[k::count]))
                stack.callback(assistant.kill)
        yield


def _start(names: Sequence[str]) -> subprocess.Popen[bytes]:
    """An assistant, which finds its modules where this process does."""
    return subprocess.Popen(
        [sys.executable, "-P", "-c", _PROGRAM, *names],
        env=os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )
