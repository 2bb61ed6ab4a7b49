"""Values on their way between R and Python.

Arrays cross as bytes, because not every release of reticulate can convert those of every NumPy.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bmodel.dsl.binding.data import Dataset, Datum
from bmodel.dsl.ir.rows import Floats
from bmodel.files.r.binary import read_r_bytes
from bmodel.files.sources import dataset_of, read_data
from bmodel.files.values.cells import unusable
from bmodel.files.values.merging import Contents

Message = dict[str, Any]  # R makes a named list of it


def array_for_r(values: ArrayLike) -> Message:
    """An array of numbers, which R gives the same shape."""
    array = np.asarray(values, dtype=float)
    return {"doubles": bytearray(np.ascontiguousarray(array.T).data), "dim": list(array.shape)}


def array_from_r(sent: Message) -> Floats:
    values = np.frombuffer(sent["doubles"]).reshape(sent["dim"], order="F")
    # R's NA is a signalling NaN, on which arithmetic warns.
    return np.where(np.isnan(values), np.nan, values)


def frame_for_r(records: Sequence[Mapping[str, Any]], notes: Iterable[str] = ()) -> Message:
    """Rows that all have the same keys, as a data frame."""
    keys = records[0] if records else ()
    columns = {key: [_scalar(row[key]) for row in records] for key in keys}
    return {"frame": columns, "notes": list(notes)}


def _scalar(value: object) -> object:
    return value.item() if isinstance(value, np.generic) else value


def data_from_r(source: Any, origin: str) -> Dataset:
    """Data as R sends them: serialised whole, as plain numbers by name, or as files or text."""
    if isinstance(source, bytes | bytearray):
        return dataset_of([read_r_bytes(bytes(source), origin, ".rds")])
    if isinstance(source, Mapping):
        variables = [(name, _datum(name, sent, origin)) for name, sent in source.items()]
        return dataset_of([Contents(variables)])
    if isinstance(source, list):
        return read_data([data_from_r(each, origin) for each in source])
    return read_data(source)


def _datum(name: str, sent: Message | str, origin: str) -> Datum:
    """R sends the name of its class in place of what is not numbers."""
    if isinstance(sent, str):
        return unusable(name, origin, f"is of class {sent}, not numbers")
    return Datum(array_from_r(sent), origin)
