"""Object files in the cache: checked when read, written whole or not at all, and bounded in size.

Without a writable cache nothing is kept, and each process compiles for itself.
"""

import hashlib
import os
from contextlib import suppress
from pathlib import Path

from bmodel.cache import cache_folder

MODEL_BYTES = 32 * 2**20  # of the folder that holds the code of models
SHELVES = 64  # its subfolders. Each has its share of the bound, so a write looks at few files
_DIGEST_BYTES = hashlib.sha256().digest_size


def machine_path(name: str, key: str) -> Path:
    """The place for code that serves every model."""
    return cache_folder() / f"{name}-{key}.bin"


def model_path(key: str) -> Path:
    """The place for code that was generated for a model. The key is hexadecimal."""
    return cache_folder() / "models" / str(int(key, 16) % SHELVES) / f"{key}.bin"


def read_checked(path: Path) -> bytes | None:
    """The stored code, unless it is absent or damaged."""
    with suppress(OSError):
        stored = path.read_bytes()
        code = stored[_DIGEST_BYTES:]
        if stored[:_DIGEST_BYTES] == hashlib.sha256(code).digest():
            return code
    return None


def write_checked(path: Path, code: bytes) -> None:
    """Store the code with its checksum. Other processes see all of it or none."""
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_suffix(f".{os.urandom(8).hex()}.part")
        try:
            draft.write_bytes(hashlib.sha256(code).digest() + code)
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)


def mark_used(path: Path) -> None:
    """Put a model's file last in line to be deleted."""
    with suppress(OSError):
        os.utime(path)


def trim_shelf(shelf: Path) -> None:
    """Delete the files that were used longest ago, until the rest fit. The latest always stays."""
    with suppress(OSError):  # another process may be trimming too
        files = [entry for entry in os.scandir(shelf) if entry.is_file()]
        files.sort(key=lambda entry: entry.stat().st_mtime_ns)
        size = sum(entry.stat().st_size for entry in files)
        for entry in files[:-1]:
            if size <= MODEL_BYTES // SHELVES:
                break
            size -= entry.stat().st_size
            os.unlink(entry)
