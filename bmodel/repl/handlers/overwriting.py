"""The REPL's rule that no file is overwritten unasked."""

import os
from collections.abc import Iterable
from pathlib import Path

from bmodel.files import check_output
from bmodel.grammar.errors import Code, ModelError


def check_writable(paths: Iterable[Path], replacing: bool) -> None:
    """Refuse files that cannot be written, or that exist unless the user is `replacing` them."""
    for path in paths:
        if os.path.isfile(path) and not replacing:
            hint = "To overwrite it, add the word replace."
            raise ModelError(f"{path} exists", hint=hint, code=Code.FILE)
        check_output(path)
