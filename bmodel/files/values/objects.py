"""Python values to data: numbers, nested lists, arrays, and series and frames of any library."""

from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import replace
from datetime import date, time, timedelta
from decimal import Decimal
from itertools import chain
from math import prod
from numbers import Real
from typing import Any

import numpy as np

from bmodel.dsl.binding.data import UNIX_EPOCH, Datum, Labels
from bmodel.files.values.cells import read_cells, unfilled, unusable
from bmodel.files.values.columns import side_by_side, variable_name
from bmodel.files.values.dates import as_dates
from bmodel.files.values.labels import encode_levels
from bmodel.grammar.limits import MAX_DIMENSIONS, MAX_GENERATED_VALUES

NUMBERS = (Real, Decimal, np.bool_, type(None))
TEXTS = (str, date, time, timedelta, np.datetime64, np.timedelta64)


def is_frame(value: object) -> bool:
    """Whether it is a data frame, of pandas, polars or the like."""
    return hasattr(value, "columns") and hasattr(value, "to_numpy")


def frame_columns(frame: Any, origin: str) -> Iterator[tuple[str, Datum]]:
    """Each column of a data frame, under the name that R would give it."""
    columns = frame.items() if hasattr(frame, "items") else frame.to_dict().items()
    rows = _names_of(frame)[:1]
    counted = _is_counted(frame)
    for heading, series in columns:
        name = variable_name(str(heading))
        datum = _unnamed_datum(name, series, origin)
        yield name, replace(datum, names=rows, in_table=True, counted=counted)


def read_pairs(pairs: Iterable[tuple[Any, Any]], origin: str) -> list[tuple[str, Datum]]:
    """Each value of a mapping's items as a datum."""
    return [(str(name), datum_of(str(name), value, origin)) for name, value in pairs]


def datum_of(name: str, value: Any, origin: str) -> Datum:
    """Any Python value as a datum, with the names along its axes."""
    if isinstance(value, Datum):
        return value
    if isinstance(value, Mapping):
        datum = _unnamed_datum(name, list(value.values()), origin)
        return replace(datum, names=(tuple(map(text_of, value)),))
    datum = _unnamed_datum(name, value, origin)
    return replace(datum, names=_names_of(value), in_table=False, counted=_is_counted(value))


def _is_counted(value: Any) -> bool:
    """Whether it is a series or a frame with pandas' default index, which sorting may shuffle."""
    if not hasattr(value, "axes"):
        return False
    rows = value.axes[0]
    return rows.name is None and rows.dtype.kind in "iu" and _counts_from_zero(np.sort(rows))


def _counts_from_zero(index: Any) -> bool:
    entries = np.asarray(index)
    return entries.dtype.kind in "iu" and np.array_equal(entries, np.arange(len(entries)))


def _names_of(value: Any) -> tuple[Labels, ...]:
    """The names along each axis of a series, a frame or an xarray."""
    if hasattr(value, "axes"):
        indexes = value.axes
    elif is_frame(value):
        indexes = [(), value.columns]
    elif hasattr(value, "indexes"):
        indexes = [value.indexes.get(dimension, ()) for dimension in value.dims]
    else:
        return ()
    names = tuple(map(_index_names, indexes))
    return names if any(names) else ()


def _index_names(index: Any) -> Labels:
    """The entries as text, unless they only count from 0, as pandas' do by default."""
    if _counts_from_zero(index):
        return ()
    return tuple(map(text_of, np.asarray(index).tolist()))


def _unnamed_datum(name: str, value: Any, origin: str) -> Datum:
    """Any Python value but a mapping as a datum, without the names along its axes."""
    if is_frame(value):
        columns = [datum for _, datum in frame_columns(value, origin)]
        return side_by_side(name, columns) if columns else unfilled((0, 0), origin)
    levels: Any = getattr(getattr(value, "dtype", None), "categories", None)
    # Not a polars Categorical, whose categories are shared between series and have no order.
    if hasattr(levels, "to_list"):
        return encode_levels(list(value), levels.to_list(), unfilled((len(value),), origin))
    if hasattr(value, "__array__"):
        array = np.asanyarray(value)
        if array.dtype.kind in "biuf":
            values = np.array(array, dtype=float, order="C")
            if (mask := getattr(array, "mask", None)) is not None:
                values[np.broadcast_to(mask, values.shape)] = np.nan
            return Datum(values, origin)
        if array.dtype.kind == "M":
            spans = array.astype("datetime64[us]") - np.datetime64(UNIX_EPOCH)
            days = np.ma.filled(spans / np.timedelta64(1, "D"), np.nan)
            return as_dates(np.asarray(days), unfilled(array.shape, origin))
        value = array
    return _nested_datum(name, value, origin)


def _is_nested(kind: type) -> bool:
    """Whether values of this type are rows of further values."""
    is_single = issubclass(kind, str | bytes | Mapping | Set | np.generic)
    return hasattr(kind, "__len__") and not is_single


def _plain(item: Any) -> Any:
    """An array as lists, or as a number if it has no axes. What is masked becomes None."""
    if isinstance(item, np.ndarray) and item.dtype.kind == "m":
        return item.astype("timedelta64[us]").tolist()
    if isinstance(item, np.ndarray):
        return (item.astype(str) if item.dtype.kind in "MS" else item).tolist()
    return item


def _nested_datum(name: str, value: Any, origin: str) -> Datum:
    """Nested lists as a datum. They are flattened a level at a time, and short rows get NA."""
    items: Sequence[Any] = [value]
    shape: list[int] = []
    while any(map(_is_nested, kinds := set(map(type, items)))):
        if any(issubclass(kind, np.ndarray) for kind in kinds):
            items = list(map(_plain, items))
            continue
        rows = items
        if kinds != {list}:  # a lone number among rows is a row of one
            rows = [list(item) if _is_nested(type(item)) else [item] for item in items]
        lengths = set(map(len, rows))
        width = max(lengths)
        shape.append(width)
        if len(shape) > MAX_DIMENSIONS or prod(shape) > MAX_GENERATED_VALUES:
            return unusable(name, origin, "is nested too deeply, or is too large for lists")
        if len(lengths) > 1:
            rows = [[*row, *[None] * (width - len(row))] for row in rows]
        items = rows[0] if len(rows) == 1 else list(chain.from_iterable(rows))
    return _read_items(name, items, kinds, unfilled(shape, origin))


def _read_items(name: str, items: Sequence[Any], kinds: set[type], place: Datum) -> Datum:
    """Read single values of the given types: numbers, texts, or both."""
    for kind in kinds:
        if not issubclass(kind, NUMBERS + TEXTS) and kind.__name__ != "NAType":
            return unusable(name, place.origin, f"holds a {kind.__name__}, not numbers or labels")
    try:
        # NumPy counts a duration among its integers.
        if np.timedelta64 not in kinds and all(issubclass(kind, NUMBERS) for kind in kinds):
            return replace(place, values=np.array(items, dtype=float).reshape(place.values.shape))
    except OverflowError:
        return unusable(name, place.origin, "holds a number that is too large")
    return read_cells(name, list(map(text_of, items)), place)


def text_of(item: object) -> str:
    """A single value as the text of a cell."""
    if isinstance(item, float) and item.is_integer():
        return f"{item:.0f}"
    if isinstance(item, np.timedelta64):
        return text_of(_plain(np.asarray(item)))
    return "" if item is None else str(item)
