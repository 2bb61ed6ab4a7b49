"""Python functions as native code, compiled by Numba once for each machine.

The cache holds plain object files, so a later run loads them without importing Numba.
"""

import hashlib
import logging
import tempfile
import threading
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from bmodel.cache import cache_folder
from bmodel.stdlib.native.abi import Function
from bmodel.stdlib.native.fingerprint import fingerprint, helpers_of
from bmodel.stdlib.native.llvm import MachineCode, assemble
from bmodel.stdlib.native.tasks import Task, pack

ENTRY = "bmodel_entry"
log = logging.getLogger("bmodel.compile")
compiling = threading.Lock()


@dataclass(frozen=True)
class Compiled:
    function: Function

    @property
    def address(self) -> int:
        return address_of(self.function)


def task(function: Function, layout: Any, **fields: Any) -> Task:
    """Bind a function to the job that it will `unpack`."""
    return Task(Compiled(function), *pack(layout, **fields))


def address_of(function: Function) -> int:
    with compiling:
        return machine_code(function).address(ENTRY)


@cache
def machine_code(function: Function) -> MachineCode:
    path = cache_folder() / f"{function.__name__}-{fingerprint(function)}.bin"
    code = read_checked(path)
    if code is None:
        log.info(function.__name__)
        code = compile_function(function)
        write_checked(path, code)
    return MachineCode(code)


def compile_function(function: Function) -> bytes:
    from numba import config

    # NUMBA_DISABLE_JIT is for debugging the host's own functions. Ours run only as machine code.
    disabled = config.DISABLE_JIT
    config.DISABLE_JIT = False
    try:
        from bmodel.stdlib.native.intrinsics import to_assembly

        return assemble(to_assembly(function, helpers_of(function), ENTRY))
    finally:
        config.DISABLE_JIT = disabled


def read_checked(path: Path) -> bytes | None:
    """Return the cached code, unless it is absent or damaged."""
    with suppress(OSError):
        stored = path.read_bytes()
        if stored[:32] == hashlib.sha256(stored[32:]).digest():
            return stored[32:]
    return None


def write_checked(path: Path, code: bytes) -> None:
    # Without a writable cache, each process compiles for itself.
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
            draft = Path(scratch) / path.name
            draft.write_bytes(hashlib.sha256(code).digest() + code)
            draft.replace(path)
