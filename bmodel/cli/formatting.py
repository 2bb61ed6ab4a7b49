"""`bmodel format`"""

import sys
from argparse import Namespace
from io import TextIOWrapper
from pathlib import Path

from bmodel.cli.console import tell, tell_errors
from bmodel.cli.status import DONE, MISTAKE
from bmodel.files.text import ENCODINGS, read_bytes, read_text
from bmodel.files.writing.output import atomic_write
from bmodel.grammar.errors import Code, ModelError
from bmodel.grammar.formatting import format_text
from bmodel.grammar.lexing import source_of

STANDARD_INPUT = "-"


def format_files(options: Namespace) -> int:
    """A file with a mistake is left as it is, and the others are still formatted."""
    status = DONE
    for path in options.files:
        try:
            if path == STANDARD_INPUT:
                is_changed = _format_standard_input(write=not options.check)
            else:
                is_changed = _format_file(path, write=not options.check)
        except ModelError as error:
            tell_errors([error])
            status = MISTAKE
            continue
        if is_changed and options.check:
            tell(f"would format {path}")
            status = MISTAKE
        elif is_changed and path != STANDARD_INPUT:
            tell(f"formatted {path}")
    return status


def _format_standard_input(write: bool) -> bool:
    for stream in (sys.stdin, sys.stdout):
        if isinstance(stream, TextIOWrapper):  # so that a comment in any encoding passes through
            stream.reconfigure(encoding="utf-8", errors="surrogateescape", newline="")
    text = formatted = sys.stdin.read()
    try:
        formatted = format_text(text, "<stdin>")
    finally:
        if write:  # an editor that pipes its text through takes what comes back, even on failure
            sys.stdout.write(formatted)
    return formatted != text


def _format_file(path: str, write: bool) -> bool:
    if Path(path).is_fifo() or Path(path).is_char_device():
        hint = f"To format standard input, give {STANDARD_INPUT} as the file."
        raise ModelError(f"{path} is not a file that can be rewritten", hint=hint, code=Code.FILE)
    content = read_bytes(path)
    encoding = _encoding_of(content, path)
    text = content.decode(encoding)
    formatted = format_text(text, path)
    if write and formatted != text:
        with atomic_write(path) as draft:
            draft.write_bytes(formatted.encode(encoding))
    return formatted != text


def _encoding_of(content: bytes, path: str) -> str:
    """The encoding in which every other command reads the file, so that it can be kept."""
    text = read_text(path)
    for encoding in ENCODINGS:
        decoded = content.decode(encoding, errors="replace")
        if source_of(decoded, path).text.removeprefix("\ufeff") == text.removeprefix("\ufeff"):
            return encoding
    raise ModelError(
        f"cannot keep the encoding of {path}", hint="Save it in UTF-8.", code=Code.FILE
    )
