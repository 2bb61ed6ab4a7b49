"""Write draws of shape (chains, draws, names), as CSV or as CODA files."""

import csv
import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from io import StringIO
from pathlib import Path
from typing import NamedTuple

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


class Series(NamedTuple):
    """Draws as (chains, draws, names), and the iterations that they come from."""

    names: Sequence[str]
    draws: NDArray[np.float64]
    first_iteration: int = 1
    thin: int = 1

    def in_coda_order(self) -> "Series":
        """CODA lists a variable's elements column by column."""
        first: dict[str, int] = {}

        def key(place: int) -> tuple[int, list[int]]:
            variable, _, indices = self.names[place].rstrip("]").partition("[")
            return first.setdefault(variable, place), [*map(int, re.findall(r"\d+", indices))][::-1]

        order = sorted(range(len(self.names)), key=key)
        return self._replace(names=[self.names[k] for k in order], draws=self.draws[..., order])


def write_coda(stem: AnyPath, *series: Series) -> list[Path]:
    paths, entries, lines = coda_paths(stem, len(series[0].draws)), [], 0
    with ExitStack() as stack:
        index, *drafts = [stack.enter_context(atomic_write(path)) for path in paths]
        for names, draws, first, thin in map(Series.in_coda_order, series):
            length = draws.shape[1]
            template = b"".join(b"%d  %%b\n" % (first + thin * draw) for draw in range(length))
            for name in names:
                entries.append(f"{''.join(name.split())} {lines + 1} {(lines := lines + length)}\n")
            for draft, values in zip(drafts, draws, strict=True):
                with draft.open("ab") as file:
                    rows = formatted_rows(values.T) if length else ()
                    file.writelines(template % tuple(row.split(b",")) for row in rows)
        index.write_text("".join(entries), encoding="utf-8")
    return paths


def r_strings(texts: Sequence[str]) -> str:
    return f"c({', '.join(json.dumps(text, ensure_ascii=False) for text in texts)})"


def r_array(
    array: NDArray[np.float64], labels: Sequence[str] = (), names: Sequence[Sequence[str]] = ()
) -> str:
    """R's text for an array, with the `labels` of its codes and the `names` along its axes."""
    text = f"c({', '.join(repr(x).removesuffix('.0') for x in array.ravel(order='F').tolist())})"
    text = text.replace("nan", "NA").replace("inf", "Inf")
    attributes = []
    if array.ndim > 1:
        attributes.append(f".Dim = c({', '.join(map(str, array.shape))})")
    if labels:
        attributes.append(f".Label = {r_strings(labels)}")
    if any(names) and array.ndim > 1:
        attributes.append(f".Dimnames = list({', '.join(map(r_strings, names))})")
    elif any(names):
        attributes.append(f".Names = {r_strings(names[0])}")
    return f"structure({text}, {', '.join(attributes)})" if attributes else text


def write_r_dump(path: AnyPath, variables: Mapping[str, NDArray[np.float64]]) -> None:
    lines = (f"{json.dumps(name)} <- {r_array(array)}\n" for name, array in variables.items())
    write_text(path, "".join(lines))


def write_text(path: AnyPath, text: str) -> None:
    with atomic_write(path) as draft:
        draft.write_text(text, encoding="utf-8")
