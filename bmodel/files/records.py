"""Write rows of numbers and text as CSV, and data sets in the formats that bmodel reads."""

import csv
import json
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import orjson
from numpy.typing import NDArray

from bmodel.dsl.binding.data import Datum
from bmodel.files.cells import read_cells, unfilled
from bmodel.files.draws import FORMULA_STARTS, r_array, write_text
from bmodel.files.output import atomic_write
from bmodel.files.text import AnyPath
from bmodel.grammar.errors import ModelError


def check_suffix(path: AnyPath, *allowed: str) -> str:
    if (suffix := Path(path).suffix.lower()) not in ("", *map(str.lower, allowed)):
        hint = f"End it in {' or '.join(allowed)}."
        raise ModelError(f"cannot tell which format to write from the name {path}", hint=hint)
    return suffix


def cell_text(value: object) -> str:
    if isinstance(value, str):  # a spreadsheet must not take it for a formula
        return "'" * value.startswith(FORMULA_STARTS) + value
    if value is None or value != value:
        return "NA"
    return str(value).removesuffix(".0").replace("inf", "Inf")


def write_records(path: AnyPath, headings: Sequence[str], rows: Iterable[Iterable[object]]) -> None:
    check_suffix(path, ".csv")
    with atomic_write(path) as draft, draft.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(map(cell_text, headings))
        writer.writerows(map(cell_text, row) for row in rows)


def data_paths(path: AnyPath, count: int) -> list[Path]:
    """A CSV file holds all the sets. In other formats, each has a file with its number."""
    whole = Path(path)
    if check_suffix(path, ".json", ".R", ".csv") in ("", ".csv") or count == 1:
        return [whole]
    digits = len(str(count))
    return [whole.with_stem(f"{whole.stem}-{k:0{digits}}") for k in range(1, count + 1)]


def as_given(datum: Datum) -> NDArray[Any]:
    """With text in place of its codes, if reading that text would give the same codes again."""
    codes = np.nan_to_num(datum.values).astype(np.int64) if datum.labels else None
    if codes is None or not np.array_equal(
        np.setdiff1d(codes, 0), np.arange(len(datum.labels)) + 1
    ):
        return datum.values.copy()
    if read_cells("", datum.labels, unfilled([len(datum.labels)], "")).labels != datum.labels:
        return datum.values.copy()
    return np.asarray(np.array([None, *datum.labels])[codes])


def columns_of(variables: Mapping[str, Datum], rows: int) -> dict[str, list[object]]:
    """Of the arrays that have this many rows, with text in place of its codes."""
    found = {}
    for name, datum in variables.items():
        if len(values := np.atleast_1d(datum.values)) == rows:
            for at in np.ndindex(values.shape[1:]):
                heading = f"{name}[,{','.join(str(k + 1) for k in at)}]" if at else name
                texts = dict(enumerate(datum.labels, 1))
                found[heading] = [texts.get(x, x) for x in values[:, *at].tolist()]
    return found


def write_data_sets(
    path: AnyPath, sets: Sequence[Mapping[str, Datum]], made: Iterable[str]
) -> None:
    """A CSV file has the variables that were `made`, and those that go row by row with them."""
    suffix = check_suffix(path, ".json", ".R", ".csv")
    if suffix in ("", ".csv"):
        if len(lengths := {len(np.atleast_1d(sets[0][name].values)) for name in made}) > 1:
            message = f"{', '.join(made)} differ in length, so they do not make one table"
            raise ModelError(message, hint="End the name in .json or .R.")
        rows, lead = lengths.pop(), len(sets) > 1
        records = (
            [*[number] * lead, *row]
            for number, each in enumerate(sets, 1)
            for row in zip(*columns_of(each, rows).values(), strict=True)
        )
        write_records(path, [*[".set"] * lead, *columns_of(sets[0], rows)], records)
        return
    for target, variables in zip(data_paths(path, len(sets)), sets, strict=True):
        if suffix == ".r":
            lines = (
                f"{json.dumps(name)} <- {r_array(datum.values, datum.labels, datum.names)}\n"
                for name, datum in variables.items()
            )
            write_text(target, "".join(lines))
            continue
        if any(np.isinf(datum.values).any() for datum in variables.values()):
            raise ModelError("JSON cannot hold an infinite value", hint="End the name in .R.")
        arrays = {name: np.asarray(as_given(datum)).tolist() for name, datum in variables.items()}
        write_text(target, orjson.dumps(arrays).decode() + "\n")
