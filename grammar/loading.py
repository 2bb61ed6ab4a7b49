"""Load a grammar's parser. Its tables are kept in the user's cache, which saves 50 ms a start."""

import os
import sys
import threading
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any
from zlib import crc32

import lark

from bmodel.cache import cache_folder


class _TablesFile(str):
    """A cache's path that always prints the same.

    Lark checks a cache against str() of its options, this path too, which a rename would change.
    """

    def __str__(self) -> str:
        return "tables"


@cache
def load_grammar(file: str, builder: type[lark.Transformer[Any, Any]], *starts: str) -> lark.Lark:
    """The parser of a .lark file beside this one, which calls the builder as it goes."""
    text = Path(__file__).with_name(file).read_text(encoding="utf-8")
    build = partial(
        lark.Lark,
        text,
        parser="lalr",
        lexer="basic",
        start=list(starts),
        transformer=builder(),
        keep_all_tokens=True,
        maybe_placeholders=False,
    )
    version = crc32(f"{text} {lark.__version__} {sys.version}".encode())
    try:
        folder = cache_folder() / "grammars"
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    except (OSError, RuntimeError):  # no home, or a read-only one
        return build()
    tables = folder / f"{file}-{version:08x}"
    if os.path.exists(tables):
        return build(cache=_TablesFile(tables))  # Lark rebuilds a damaged file
    # Lark writes in place, and first runs may be concurrent.
    draft = folder / f"draft-{os.getpid()}-{threading.get_ident()}"
    parser = build(cache=_TablesFile(draft))
    with suppress(OSError):
        draft.replace(tables)
    return parser
