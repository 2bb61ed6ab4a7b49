"""Write a file whole or not at all."""

import os
import shutil
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from bmodel.files.text import AnyPath
from bmodel.grammar.errors import Code, ModelError


def check_output(path: AnyPath, inputs: Iterable[object] = ()) -> None:
    """Refuse a path that cannot be written or that is an input. Non-paths in `inputs` pass."""
    target = Path(os.path.expanduser(path))
    for source in inputs:
        if isinstance(source, str | os.PathLike) and os.path.isfile(target):
            with suppress(OSError, ValueError):
                if target.samefile(os.path.expanduser(source)):
                    raise ModelError(
                        f"the output {path} would overwrite the input {source}", code=Code.FILE
                    )
    with _reporting_failure(path), _draft_for(target):
        pass


@contextmanager
def atomic_write(path: AnyPath) -> Iterator[Path]:
    """Give a path, with the same suffix, whose content replaces the file if all goes well."""
    target = Path(os.path.expanduser(path))
    with _reporting_failure(path), _draft_for(target) as draft:
        yield draft
        if is_stream(target):
            _copy_to_stream(draft, target)
            return
        with draft.open("ab") as file:
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(os.path.realpath(target))


@contextmanager
def _reporting_failure(path: AnyPath) -> Iterator[None]:
    """Turn the system's errors into a ModelError that names the path."""
    try:
        yield
    except BrokenPipeError:  # the reader has seen enough, as `head` does
        raise
    except OSError as error:
        missing = isinstance(error, FileNotFoundError)
        reason = "its folder does not exist" if missing else error.strerror or error
        raise ModelError(f"cannot write {path}: {reason}", code=Code.FILE) from None


@contextmanager
def _draft_for(target: Path) -> Iterator[Path]:
    """Create an empty file that can take the target's place, and remove it if it is left."""
    if target.is_dir():
        raise OSError("it is a folder")
    if target.exists() and not os.access(target, os.W_OK):
        raise OSError("it is read-only")
    beside = Path(os.path.realpath(target)).parent
    folder = Path(tempfile.gettempdir()) if is_stream(target) else beside
    draft = folder / f".bmodel-{os.urandom(6).hex()}{target.suffix}"
    # A new file gets the usual permissions, and the draft of an old one shows no more than it did.
    draft.touch(0o600 if target.exists() else 0o666, exist_ok=False)
    try:
        yield draft
    finally:
        draft.unlink(missing_ok=True)


def _standard_descriptor(target: Path) -> int | None:
    """The descriptor of this process's output or errors, if that is what the path leads to."""
    for descriptor in (1, 2):
        with suppress(OSError):
            if os.path.samestat(target.stat(), os.fstat(descriptor)):
                return descriptor
    return None


def is_stream(target: Path) -> bool:
    """Whether the path is a device, a pipe or this process's output, which cannot be replaced."""
    return target.exists() and (not target.is_file() or _standard_descriptor(target) is not None)


def _copy_to_stream(draft: Path, target: Path) -> None:
    # Opening /dev/stdout anew would truncate the file that the shell has sent it to.
    descriptor = _standard_descriptor(target)
    sys.stdout.flush()
    with draft.open("rb") as file, open(os.dup(descriptor) if descriptor else target, "wb") as out:
        shutil.copyfileobj(file, out)


def write_text(path: AnyPath, text: str) -> None:
    """Write text in UTF-8, whole or not at all."""
    with atomic_write(path) as draft:
        draft.write_text(text, encoding="utf-8")
