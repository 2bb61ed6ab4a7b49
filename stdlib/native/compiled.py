"""Python functions as native code, compiled by Numba once for each machine.

The cache holds plain object files, so a later run loads them without importing Numba.
"""

import logging
import threading
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from bmodel.clock import Stage, awaited, stage
from bmodel.stdlib.native import store
from bmodel.stdlib.native.abi import Function
from bmodel.stdlib.native.assistants import assisted, size_of
from bmodel.stdlib.native.fingerprint import fingerprint, helpers_of
from bmodel.stdlib.native.llvm import MachineCode, assemble
from bmodel.stdlib.native.self_test import check_native_layer, self_test
from bmodel.stdlib.native.tasks import Task, pack_job

ENTRY = "bmodel_entry"  # the symbol of the one function that an object file exports
_log = logging.getLogger("bmodel.compile")
_compiling = threading.RLock()
_addresses: dict[Function, int] = {}  # of the functions that are loaded
_wanted: set[Function] = set()  # by some task, and not yet loaded


@dataclass(frozen=True)
class Compiled:
    """A Python function's machine code. Another process finds or compiles its own."""

    function: Function

    def __post_init__(self) -> None:
        if self.function not in _addresses:
            _wanted.add(self.function)

    @property
    def address(self) -> int:
        return address_of(self.function)


def task(function: Function, layout: Any, **fields: Any) -> Task:
    """Bind a function to the job that it will `unpack`."""
    return Task(Compiled(function), pack_job(layout, **fields))


def address_of(function: Function) -> int:
    """Where the function's machine code is. On first use it is loaded, with all that are wanted."""
    if function not in _addresses:
        with _compiling:
            functions = {function, *_wanted}
            _wanted.difference_update(functions)
            _load(functions)
    return _addresses[function]


def _load(functions: set[Function]) -> None:
    """Load the functions. Those that the cache lacks are compiled, the largest first."""
    missing = [each for each in functions.difference(_addresses) if not _path_of(each).exists()]
    missing.sort(key=size_of, reverse=True)
    with assisted(missing):
        for function in (*missing, *functions):
            _addresses[function] = _machine_code(function).address(ENTRY)


_key_of = cache(fingerprint)


def _path_of(function: Function) -> Path:
    return store.machine_path(function.__name__, _key_of(function))


@cache
def _machine_code(function: Function) -> MachineCode:
    path = _path_of(function)
    code = store.read_checked(path)
    if code is None:
        with stage(Stage.FIRST_COMPILING):
            if function is not self_test:
                _log.info(function.__name__)
                check_native_layer(address_of)
            code = awaited(lambda: assemble(assembly_of(function)))
            store.write_checked(path, code)
    return MachineCode(code)


def assembly_of(function: Function) -> str:
    """The function as an LLVM module, from Numba."""
    from numba import config  # half a second, which a warm run saves

    # NUMBA_DISABLE_JIT is for debugging the host's own functions, so it does not apply to ours.
    disabled = config.DISABLE_JIT
    config.DISABLE_JIT = False
    try:
        from bmodel.stdlib.native.intrinsics import to_assembly

        return to_assembly(function, helpers_of(function), ENTRY)
    finally:
        config.DISABLE_JIT = disabled
