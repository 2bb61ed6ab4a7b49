"""Generated assembly as machine code, which the cache keeps under a digest of the text.

A module is not compiled until it is about to run. Those that were made with it are compiled then
too, since a small module's time goes mostly to setting LLVM up, to storing and to loading.
"""

import hashlib
import threading
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from bmodel.clock import Stage, awaited, stage
from bmodel.stdlib.native import store
from bmodel.stdlib.native.fingerprint import KEY_DIGITS, toolchain
from bmodel.stdlib.native.llvm import MachineCode, assemble

ENTRY = "kernel"  # the name of the one function in a module
FULL_BATCH = 400_000  # characters, from which a batch takes no more modules


class _Batch:
    """Modules that become one object file."""

    _joining = threading.Lock()
    _open: "_Batch | None" = None  # the one that takes new modules

    def __init__(self) -> None:
        self._texts: list[str] = []
        self._machine_code: MachineCode | None = None
        self._compiling = threading.Lock()

    @classmethod
    def join(cls, text: str) -> tuple["_Batch", str]:
        """Put a module in the open batch. Return that, and the name of its function there."""
        with cls._joining:
            batch = cls._open or _Batch()
            name = f"{ENTRY}{len(batch._texts)}"
            batch._texts.append(text.replace(f"@{ENTRY}(", f"@{name}("))
            cls._open = batch if sum(map(len, batch._texts)) < FULL_BATCH else None
            return batch, name

    def machine_code(self) -> MachineCode:
        """The code of its modules. Asking for it closes the batch."""
        with self._joining:
            if _Batch._open is self:
                _Batch._open = None
        with self._compiling:
            if self._machine_code is None:
                with stage(Stage.COMPILING):
                    self._machine_code = MachineCode(_object_code(self._texts))
                self._texts.clear()
            return self._machine_code


def _object_code(texts: Sequence[str]) -> bytes:
    """The modules as an object file, from the cache if it is still there."""
    digest = hashlib.sha256(toolchain() + "\n".join(texts).encode())
    path = store.model_path(digest.hexdigest()[:KEY_DIGITS])
    code = store.read_checked(path)
    if code is None:
        code = awaited(lambda: assemble(*texts))
        store.write_checked(path, code)
        store.trim_shelf(path.parent)
    else:
        store.mark_used(path)
    return code


class Generated:
    """The code of a module's function. Another process compiles it again, for its own processor."""

    def __init__(self, text: str) -> None:
        self.text = text
        self._batch, self._name = _Batch.join(text)
        self._address = 0

    @property
    def address(self) -> int:
        if not self._address:
            self._address = self._batch.machine_code().address(self._name)
        return self._address

    def __reduce__(self) -> tuple[Any, ...]:
        return loaded, (self.text,)


@lru_cache(maxsize=256)
def loaded(text: str) -> Generated:
    """The code of a module. Kernels of one form share it, whatever their data."""
    return Generated(text)
