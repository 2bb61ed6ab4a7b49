"""Write rows of numbers and text as CSV, and data sets in the formats that bmodel reads."""

import csv
import json
from collections.abc import Iterable, Mapping, Sequence
from io import StringIO
from pathlib import Path
from typing import Any

import numpy as np
import orjson
from numpy.typing import NDArray

from bmodel.dsl.binding.data import Datum
from bmodel.files.text import AnyPath
from bmodel.files.values.cells import read_cells, unfilled
from bmodel.files.writing.draws import as_plain_text
from bmodel.files.writing.output import write_text
from bmodel.files.writing.r_dump import r_array
from bmodel.grammar.errors import Code, ModelError

DATA_SUFFIXES = (".json", ".R", ".csv")
TABLE_SUFFIXES = ("", ".csv")


def check_suffix(path: AnyPath, *allowed: str) -> str:
    """The path's suffix in lower case, which must be one of those allowed, or none."""
    if (suffix := Path(path).suffix.lower()) not in ("", *map(str.lower, allowed)):
        hint = f"End it in {' or '.join(allowed)}."
        raise ModelError(
            f"cannot tell which format to write from the name {path}", hint=hint, code=Code.FILE
        )
    return suffix


def _cell_text(value: object) -> str:
    if isinstance(value, str):
        return as_plain_text(value)
    if value is None or value != value:
        return "NA"
    return str(value).removesuffix(".0").replace("inf", "Inf")


def csv_text(headings: Sequence[str], rows: Iterable[Iterable[object]]) -> str:
    """Rows of numbers and text as CSV."""
    text = StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(map(_cell_text, headings))
    writer.writerows(map(_cell_text, row) for row in rows)
    return text.getvalue()


def write_records(path: AnyPath, headings: Sequence[str], rows: Iterable[Iterable[object]]) -> None:
    """Write rows of numbers and text as CSV."""
    check_suffix(path, ".csv")
    write_text(path, csv_text(headings, rows))


def data_paths(path: AnyPath, count: int) -> list[Path]:
    """The files for some data sets: one CSV file for all, or else a numbered file for each."""
    whole = Path(path)
    if check_suffix(path, *DATA_SUFFIXES) in TABLE_SUFFIXES or count == 1:
        return [whole]
    digits = len(str(count))
    return [whole.with_stem(f"{whole.stem}-{k:0{digits}}") for k in range(1, count + 1)]


def as_given(datum: Datum) -> NDArray[Any]:
    """A datum's values, as text if reading that text would give the same codes again."""
    if not datum.labels:
        return datum.values.copy()
    codes = np.nan_to_num(datum.values).astype(np.int64)
    uses_all_labels = np.array_equal(np.setdiff1d(codes, 0), np.arange(len(datum.labels)) + 1)
    read_again = read_cells("", datum.labels, unfilled([len(datum.labels)], ""))
    if not uses_all_labels or read_again.labels != datum.labels:
        return datum.values.copy()
    return np.asarray(np.array([None, *datum.labels])[codes])


def _columns_of(variables: Mapping[str, Datum], rows: int) -> dict[str, list[object]]:
    """The columns of the arrays that have this many rows, with text in place of its codes."""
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
    """Write data sets in the format that the path's suffix names. See `data_paths`."""
    suffix = check_suffix(path, *DATA_SUFFIXES)
    if suffix in TABLE_SUFFIXES:
        columns = data_columns(sets, list(made))
        write_records(path, list(columns), zip(*columns.values(), strict=True))
        return
    text_of = _r_text if suffix == ".r" else _json_text
    for target, variables in zip(data_paths(path, len(sets)), sets, strict=True):
        write_text(target, text_of(variables))


def data_columns(sets: Sequence[Mapping[str, Datum]], made: list[str]) -> dict[str, list[object]]:
    """The variables that were `made` and those that go row by row with them, set after set."""
    lengths = {len(np.atleast_1d(sets[0][name].values)) for name in made}
    if len(lengths) > 1:
        message = f"{', '.join(made)} differ in length, so they do not make one table"
        raise ModelError(message, hint="Save them as .json or .R.", code=Code.SHAPE)
    rows = lengths.pop()
    tables = [_columns_of(each, rows) for each in sets]
    columns = {heading: [x for table in tables for x in table[heading]] for heading in tables[0]}
    if len(sets) == 1:
        return columns
    numbers: list[object] = [number for number in range(1, len(sets) + 1) for _ in range(rows)]
    return {".set": numbers} | columns


def _r_text(variables: Mapping[str, Datum]) -> str:
    return "".join(
        f"{json.dumps(name)} <- {r_array(datum.values, datum.labels, datum.names)}\n"
        for name, datum in variables.items()
    )


def _json_text(variables: Mapping[str, Datum]) -> str:
    if any(np.isinf(datum.values).any() for datum in variables.values()):
        raise ModelError(
            "JSON cannot hold an infinite value", hint="End the name in .R.", code=Code.VALUE
        )
    arrays = {name: np.asarray(as_given(datum)).tolist() for name, datum in variables.items()}
    return orjson.dumps(arrays).decode() + "\n"
