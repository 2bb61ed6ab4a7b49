"""A file's bytes, and its text."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from bmodel.grammar.errors import Code, ModelError
from bmodel.grammar.lexing import source_of
from bmodel.grammar.limits import MAX_FILE_BYTES
from bmodel.grammar.wording import did_you_mean

AnyPath = str | os.PathLike[str]
ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]
BLOCK_BYTES = 2**22


def read_bytes(path: AnyPath) -> bytes:
    """Read a file or a pipe, up to the limit on size."""
    blocks: list[bytes] = []
    try:
        with open(os.path.expanduser(path), "rb") as file:
            size = os.fstat(file.fileno()).st_size
            # A pipe has no size until it has been read.
            while size <= MAX_FILE_BYTES and (block := file.read(BLOCK_BYTES)):
                blocks.append(block)
                size = max(size, sum(map(len, blocks)))
    except FileNotFoundError:
        raise ModelError(
            f"there is no file {path}", hint=_similar_file(Path(path)), code=Code.FILE
        ) from None
    except (OSError, ValueError) as error:
        reason = "it is a folder" if os.path.isdir(path) else getattr(error, "strerror", error)
        raise ModelError(f"cannot read {path}: {reason}", code=Code.FILE) from None
    if size > MAX_FILE_BYTES:
        raise ModelError(
            f"{path} is larger than {MAX_FILE_BYTES:,} bytes, the limit", code=Code.LIMIT
        )
    return b"".join(blocks)


def _similar_file(path: Path) -> str:
    try:
        return did_you_mean(path.name, os.listdir(path.parent)).strip()
    except OSError:
        return ""


def read_text(path: AnyPath) -> str:
    """Read a text file, with \\n as its line end."""
    text = _decoded(read_bytes(path))
    if text is None or "\0" in text:
        hint = "Save it as plain text in UTF-8. BUGS can save an .odc document as .txt."
        raise ModelError(
            f"{path} is a binary file, or text in an unknown encoding", hint=hint, code=Code.FILE
        )
    return source_of(text, "").text


def _decoded(content: bytes) -> str | None:
    """The text in the first of the encodings that fits, if any does."""
    if content.isascii():
        return content.decode("ascii")
    from charset_normalizer import from_bytes  # slow to load, and most files are ASCII

    # With a sample of one character no encoding looks likelier than another, so the first that
    # fits wins. The library's default statistics take short UTF-8 for Windows-1252.
    text = from_bytes(
        content, steps=1, chunk_size=1, threshold=1e9, cp_isolation=ENCODINGS,
        preemptive_behaviour=False,
    ).best()  # fmt: skip
    return None if text is None else str(text)


@contextmanager
def refusing_damaged(path: AnyPath, kind: str) -> Iterator[None]:
    """Turn whatever a library raises on a damaged file into a ModelError."""
    try:
        yield
    except ModelError:
        raise
    except Exception as error:
        reason = str(error) or type(error).__name__
        raise ModelError(f"cannot read {path} as {kind}: {reason}", code=Code.FILE) from None
