"""Write draws of shape (chains, draws, names), as CSV or as CODA files."""

import csv
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from io import StringIO
from pathlib import Path
from typing import NamedTuple

import numpy as np
import orjson
from numpy.typing import NDArray

from bmodel.files.text import AnyPath
from bmodel.files.writing.output import atomic_write

BLOCK_VALUES = 200_000  # formatted at a time
# A spreadsheet takes a cell that starts with one of these for a formula.
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def as_plain_text(cell: str) -> str:
    """A cell of text that no spreadsheet will run as a formula."""
    return f"'{cell}" if cell.startswith(FORMULA_STARTS) else cell


def _formatted_rows(values: NDArray[np.float64]) -> Iterator[bytes]:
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
    """Write a row for each draw of each chain."""
    header = StringIO()
    texts = map(as_plain_text, names)
    csv.writer(header, lineterminator="\n").writerow(["chain", "draw", *texts])
    line = b"%d,%d,%b\n" if len(names) else b"%d,%d%b\n"
    with atomic_write(path) as draft, draft.open("wb") as file:
        file.write(header.getvalue().encode())
        for number, values in enumerate(draws, 1):
            rows = enumerate(_formatted_rows(values), 1)
            file.writelines(line % (number, draw, row) for draw, row in rows)


def coda_paths(stem: AnyPath, chains: int) -> list[Path]:
    """Name the index file and then each chain's file. JAGS's default stem is "CODA"."""
    parts = ["index", *(f"chain{number + 1}" for number in range(chains))]
    return [Path(f"{os.fspath(stem)}{part}.txt") for part in parts]


class Series(NamedTuple):
    """Draws as (chains, draws, names), and the iterations that they come from."""

    names: Sequence[str]
    draws: NDArray[np.float64]
    first_iteration: int = 1
    thin: int = 1

    def in_coda_order(self) -> "Series":
        """The same draws, with each variable's elements column by column, as CODA lists them."""
        first: dict[str, int] = {}

        def key(place: int) -> tuple[int, list[int]]:
            variable, _, indices = self.names[place].rstrip("]").partition("[")
            numbers = [int(digits) for digits in re.findall(r"\d+", indices)]
            return first.setdefault(variable, place), numbers[::-1]

        order = sorted(range(len(self.names)), key=key)
        return self._replace(names=[self.names[k] for k in order], draws=self.draws[..., order])


def write_coda(stem: AnyPath, *series: Series) -> list[Path]:
    """Write an index file and a file for each chain, all or none. Return their paths."""
    paths = coda_paths(stem, len(series[0].draws))
    entries = []
    lines = 0
    with ExitStack() as stack:
        index, *drafts = [stack.enter_context(atomic_write(path)) for path in paths]
        for names, draws, first, thin in map(Series.in_coda_order, series):
            length = draws.shape[1]
            template = b"".join(b"%d  %%b\n" % (first + thin * draw) for draw in range(length))
            for name in names:
                entries.append(f"{''.join(name.split())} {lines + 1} {lines + length}\n")
                lines += length
            for draft, values in zip(drafts, draws, strict=True):
                with draft.open("ab") as file:
                    rows = _formatted_rows(values.T) if length else ()
                    file.writelines(template % tuple(row.split(b",")) for row in rows)
        index.write_text("".join(entries), encoding="utf-8")
    return paths
