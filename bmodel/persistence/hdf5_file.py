"""Writing a file through HDF5, which crashes the process if one of its writes fails."""

import io
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any


class UnfailingFile(io.RawIOBase):
    """A file that carries on in memory if the disk refuses it. `failure` is that refusal."""

    def __init__(self, disk: io.FileIO) -> None:
        self.file: io.FileIO | io.BytesIO = disk
        self.failure: OSError | None = None

    def _move_to_memory(self, failure: OSError) -> None:
        position = self.file.tell()
        self.file.seek(0)
        self.file = io.BytesIO(self.file.read())
        self.file.seek(position)
        self.failure = failure

    def write(self, content: Any) -> int:
        left = memoryview(content).cast("B")
        size = len(left)
        while left:
            try:
                left = left[self.file.write(left) :]
            except OSError as failure:
                self._move_to_memory(failure)
        return size

    def truncate(self, size: int | None = None) -> int:
        try:
            return self.file.truncate(size)
        except OSError as failure:
            self._move_to_memory(failure)
            return self.file.truncate(size)

    def readinto(self, buffer: Any) -> int | None:
        return self.file.readinto(buffer)

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        return self.file.seek(offset, whence)


def write_hdf5(path: Path, fill: Callable[[UnfailingFile], None]) -> None:
    """Let `fill` write the file, and raise the disk's refusal only once HDF5 has closed it."""
    # Ctrl-C would fail a write too, but it reaches only the main thread.
    with io.FileIO(path, "w+") as disk, ThreadPoolExecutor(1) as thread:
        file = UnfailingFile(disk)
        thread.submit(fill, file).result()
    if file.failure:
        raise file.failure
