"""Write draws of shape (chains, draws, names), as CSV or as CODA files."""

import csv
import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from io import StringIO
from pathlib import Path

import numpy as np
import orjson
from numpy.typing import NDArray

from bmodel.files.output import atomic_write
from bmodel.files.text import AnyPath

BLOCK_VALUES = 200_000
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def formatted_rows(values: NDArray[np.float64]) -> Iterator[bytes]:
    """Yield a matrix's rows, with commas, in the shortest digits that read back exactly."""
    step = max(1, BLOCK_VALUES // max(1, values.shape[1]))
    for start in range(0, len(values), step):
        block = np.ascontiguousarray(values[start : start + step], dtype=np.float64)
        text = orjson.dumps(block, option=orjson.OPT_SERIALIZE_NUMPY)
        if (special := block[~np.isfinite(block)]).size:
            words = np.where(np.isnan(special), b"NaN", np.where(special > 0, b"Inf", b"-Inf"))
            text = text.replace(b"null", b"%b") % tuple(words.tolist())
        yield from text[2:-2].split(b"],[")


def write_csv(path: AnyPath, names: Sequence[str], draws: NDArray[np.float64]) -> None:
    header = StringIO()
    texts = (f"'{name}" if name.startswith(FORMULA_STARTS) else name for name in names)
    csv.writer(header, lineterminator="\n").writerow(["chain", "draw", *texts])
    line = b"%d,%d,%b\n" if len(names) else b"%d,%d%b\n"
    with atomic_write(path) as draft, draft.open("wb") as file:
        file.write(header.getvalue().encode())
        for number, values in enumerate(draws, 1):
            rows = enumerate(formatted_rows(values), 1)
            file.writelines(line % (number, draw, row) for draw, row in rows)


def coda_paths(stem: AnyPath, chains: int) -> list[Path]:
    """Name the index file and then each chain's file. JAGS's default stem is "CODA"."""
    parts = ["index", *(f"chain{number + 1}" for number in range(chains))]
    return [Path(f"{os.fspath(stem)}{part}.txt") for part in parts]


def write_coda(
    stem: AnyPath,
    names: Sequence[str],
    draws: NDArray[np.float64],
    first_iteration: int = 1,
    thin: int = 1,
) -> list[Path]:
    chains, length, _ = draws.shape
    paths = coda_paths(stem, chains)
    template = b"".join(b"%d  %%b\n" % (first_iteration + thin * draw) for draw in range(length))
    with ExitStack() as stack:
        index, *drafts = [stack.enter_context(atomic_write(path)) for path in paths]
        entries = (
            f"{''.join(name.split())} {place * length + 1} {(place + 1) * length}\n"
            for place, name in enumerate(names)
        )
        index.write_text("".join(entries), encoding="utf-8")
        for draft, values in zip(drafts, draws, strict=True):
            with draft.open("wb") as file:
                rows = formatted_rows(values.T) if length else ()
                file.writelines(template % tuple(row.split(b",")) for row in rows)
    return paths
