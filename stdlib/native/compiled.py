"""Python functions as native code, compiled by Numba once for each machine.

The cache holds plain object files, so a later run loads them without importing Numba.
"""

import hashlib
import inspect
import logging
import os
import tempfile
import threading
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from types import FunctionType
from typing import Any

import llvmlite
from platformdirs import user_cache_path

from bmodel.stdlib.native.abi import Function
from bmodel.stdlib.native.llvm import MachineCode, assemble, host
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
    helpers = helpers_of(function)
    sources = {Path(inspect.getfile(helper)) for helper in helpers}
    sources |= set(Path(__file__).parent.glob("*.py"))
    key = hashlib.sha256(repr((host(), llvmlite.__version__)).encode())
    for text in sorted(source.read_bytes() for source in sources):
        key.update(text)
    folder = Path(os.environ.get("BMODEL_CACHE") or user_cache_path("bmodel"))
    path = folder / f"{function.__name__}-{key.hexdigest()[:24]}.bin"
    code = read_checked(path)
    if code is None:
        log.info(function.__name__)
        from bmodel.stdlib.native.intrinsics import to_assembly

        code = assemble(to_assembly(function, helpers, ENTRY))
        write_checked(path, code)
    return MachineCode(code)


def helpers_of(function: Function) -> list[Any]:
    """List the function and every function of ours that it can reach."""
    found: list[Any] = [function]
    for caller in found:
        for name in caller.__code__.co_names:
            callee = caller.__globals__.get(name)
            ours = isinstance(callee, FunctionType) and callee.__module__.startswith("bmodel.")
            if ours and callee not in found:
                found.append(callee)
    return found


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
