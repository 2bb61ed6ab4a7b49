"""Generated assembly as machine code, which the cache keeps under a digest of the text."""

import hashlib

from bmodel.stdlib.native import store
from bmodel.stdlib.native.fingerprint import KEY_DIGITS, toolchain
from bmodel.stdlib.native.llvm import Effort, MachineCode, assemble


def model_code(text: str, effort: Effort) -> MachineCode:
    """The code of a module that was written for some model. It is kept while there is room."""
    digest = hashlib.sha256(toolchain() + f"{effort.name} {text}".encode())
    path = store.model_path(digest.hexdigest()[:KEY_DIGITS])
    code = store.read_checked(path)
    if code is None:
        code = assemble(text, effort=effort)
        store.write_checked(path, code)
        store.trim_shelf(path.parent)
    else:
        store.mark_used(path)
    return MachineCode(code)
