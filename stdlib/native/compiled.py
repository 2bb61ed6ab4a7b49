"""Python functions as native code, compiled by Numba once for each machine.

The cache holds plain object files, so a later run loads them without importing Numba.
"""

import logging
import threading
from dataclasses import dataclass
from functools import cache
from typing import Any

from bmodel.clock import Stage, stage
from bmodel.stdlib.native import store
from bmodel.stdlib.native.abi import Function
from bmodel.stdlib.native.fingerprint import fingerprint, helpers_of
from bmodel.stdlib.native.llvm import MachineCode, assemble
from bmodel.stdlib.native.self_test import check_native_layer, self_test
from bmodel.stdlib.native.tasks import Task, pack_job

ENTRY = "bmodel_entry"  # the symbol of the one function that an object file exports
_log = logging.getLogger("bmodel.compile")
_compiling = threading.RLock()


@dataclass(frozen=True)
class Compiled:
    """A Python function's machine code. Another process finds or compiles its own."""

    function: Function

    @property
    def address(self) -> int:
        return address_of(self.function)


def task(function: Function, layout: Any, **fields: Any) -> Task:
    """Bind a function to the job that it will `unpack`."""
    return Task(Compiled(function), pack_job(layout, **fields))


def address_of(function: Function) -> int:
    """Where the function's machine code is. It is loaded or compiled on first use."""
    with _compiling:
        return _machine_code(function).address(ENTRY)


@cache
def _machine_code(function: Function) -> MachineCode:
    path = store.machine_path(function.__name__, fingerprint(function))
    code = store.read_checked(path)
    if code is None:
        with stage(Stage.FIRST_COMPILING):
            if function is not self_test:
                _log.info(function.__name__)
                check_native_layer(address_of)
            code = assemble(assembly_of(function))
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
