"""The values of the few R calls that data files are made of."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from inspect import signature
from math import ceil, prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bmodel.files.r_objects import RObject, named_list
from bmodel.grammar.errors import ModelError
from bmodel.grammar.limits import MAX_DIMENSIONS, MAX_GENERATED_VALUES
from bmodel.grammar.r_data import HINT, Application, Code, Constants, Node, Strings
from bmodel.grammar.source import Span

Arguments = list[tuple[str, RObject]]

WORDS = {"TRUE": 1.0, "T": 1.0, "FALSE": 0.0, "F": 0.0} | dict.fromkeys(
    ["NA", "NA_real_", "NA_integer_", "NA_character_"], np.nan
)
OLD_ATTRIBUTES = {".Dim": "dim", ".Names": "names", ".Label": "levels", ".Dimnames": "dimnames"}


class Refusal(Exception):
    """What is wrong with a call's arguments, in words that follow the function's name."""


def evaluate(node: Node, in_bugs_list: bool = False) -> RObject:
    if isinstance(node, Constants):
        return RObject(read_constants(node))
    if isinstance(node, Code):
        return RObject(None)
    if isinstance(node, Strings):
        return RObject(np.array(node.texts, dtype=object))
    arguments = [(name, evaluate(value, in_bugs_list)) for name, value in node.arguments]
    try:
        if node.function == "structure":
            return structure(arguments, in_bugs_list)
        if node.function == "list":
            return named_list(arguments)
        if node.function == "c":
            return combined(arguments)
        dimnames = {name: value for name, value in arguments if name == "dimnames"}
        return RObject(apply(node, arguments), dimnames)
    except Refusal as refusal:
        call = "this range" if node.function == ":" else f"{node.function}(...)"
        raise ModelError(f"{call} {refusal}", node.span) from None


def read_constants(node: Constants) -> NDArray[np.float64]:
    if node.text.strip() in ("", "NULL"):
        return np.empty(0)
    if "_" not in node.text:  # float reads 1_2 as twelve
        with suppress(ValueError):
            cells = node.text.replace("NA", "nan").replace("L,", ",").removesuffix("L").split(",")
            return np.array(cells, dtype=float)
    cells = node.text.split(",")
    numbers = {cell: constant(cell.strip()) for cell in set(cells)}
    if None in numbers.values():
        raise not_a_constant(node, cells, [numbers[cell] for cell in cells].index(None))
    return np.array([numbers[cell] for cell in cells])


def constant(text: str) -> float | None:
    if text in WORDS:
        return WORDS[text]
    if "_" not in text:
        text = re.sub(r"^([-+])\s+", r"\1", text).removesuffix("L")
        with suppress(ValueError, OverflowError):
            return float.fromhex(text) if "x" in text.lower() else float(text)
    return None


def not_a_constant(node: Constants, cells: list[str], place: int) -> ModelError:
    cell = cells[place]
    start = node.span.start + sum(map(len, cells[: place + 1])) + place - len(cell.lstrip())
    span = Span(node.span.source, start, start + len(cell.strip()))
    if not cell.strip():
        return ModelError("a value is missing here", span, hint="Write NA, or drop a comma.")
    if all(constant(word) is not None for word in cell.split()):
        return ModelError("a , is missing between these values", span)
    return ModelError(f"{span.text[:40]} is not a number", span, hint=HINT)


def vector(value: RObject) -> NDArray[Any]:
    if not isinstance(value.content, np.ndarray):
        raise Refusal("takes numbers here, not a list")
    return value.content.ravel(order="F")


def combined(arguments: Arguments) -> RObject:
    """What c(...) gives. In c(a = 1, b = 2), the elements have names."""
    values = concatenated([vector(value) for _, value in arguments])
    names = [each for name, value in arguments for each in value.strings("names") or [name]]
    if len(names) == len(values) and any(names):
        return RObject(values, {"names": RObject(np.array(names, dtype=object))})
    return RObject(values)


def concatenated(vectors: list[NDArray[Any]]) -> NDArray[Any]:
    check_size(sum(map(len, vectors)))
    return np.concatenate(vectors) if vectors else np.empty(0)


def check_size(size: float) -> None:
    if not size <= MAX_GENERATED_VALUES:
        raise Refusal(f"would make more than {MAX_GENERATED_VALUES:,} values, the limit")


def numbers(values: NDArray[Any]) -> NDArray[np.float64]:
    if values.dtype != float:
        raise Refusal("takes numbers here, not text")
    return values


def sizes(values: NDArray[Any]) -> list[int]:
    if not (len(values) and all(size >= 0 and size.is_integer() for size in numbers(values))):
        raise Refusal("needs sizes that are whole numbers")
    check_size(values.max())
    return [int(size) for size in values]


def size(values: NDArray[Any]) -> int:
    if len(values) != 1:
        raise Refusal("needs one number as a size")
    return sizes(values)[0]


def shaped(values: NDArray[Any], shape: list[int], by_rows: bool) -> NDArray[Any]:
    if len(shape) > MAX_DIMENSIONS:
        raise Refusal(f"has more than {MAX_DIMENSIONS} dimensions, the limit")
    check_size(prod(max(1, extent) for extent in shape))
    if len(values) != prod(shape):
        extents = " x ".join(map(str, shape))
        raise Refusal(f"has {len(values)} values, but its sizes {extents} need {prod(shape)}")
    return values.reshape(shape, order="C" if by_rows else "F")


def structure(arguments: Arguments, in_bugs_list: bool) -> RObject:
    attributes = {OLD_ATTRIBUTES.get(name, name): value for name, value in arguments}
    by_rows = in_bugs_list and ".Data" in attributes
    if (value := attributes.pop(".Data", None) or attributes.pop("", None)) is None:
        raise Refusal("has no values")
    if "" in attributes or any(name != "dim" == name.lower().strip(".") for name in attributes):
        raise Refusal("takes its values, and then its sizes as .Dim = c(...)")
    value = replace(value, attributes=value.attributes | attributes)
    if "dim" not in attributes:
        return value
    array = shaped(vector(value), sizes(vector(attributes["dim"])), by_rows)
    order_unknown = in_bugs_list and not by_rows and array.squeeze().ndim > 1
    return replace(value, content=array, order_unknown=order_unknown)


def sequence(first: NDArray[Any], last: NDArray[Any]) -> NDArray[np.float64]:
    if len(first) != 1 or len(last) != 1:
        raise Refusal("needs a number at each end")
    distance = float(numbers(last)[0]) - float(numbers(first)[0])
    check_size(abs(distance))
    steps = np.arange(int(abs(distance)) + 1, dtype=np.float64)
    return float(first[0]) + (steps if distance > 0 else -steps)


def rep(x: NDArray[Any], times: Any = None, each: Any = None) -> NDArray[Any]:
    counts, repeats = ([1] if given is None else sizes(given) for given in (times, each))
    if len(repeats) > 1 or len(counts) not in (1, len(x) * repeats[0]):
        raise Refusal("needs one count, or one for each value")
    check_size(max(sum(counts), 1) * repeats[0] * (len(x) if len(counts) == 1 else 1))
    x = np.repeat(x, repeats[0])
    return np.tile(x, counts[0]) if len(counts) == 1 else np.repeat(x, counts)


def array(data: NDArray[Any], dim: NDArray[Any], by_rows: bool = False) -> NDArray[Any]:
    shape = sizes(dim)
    check_size(prod(shape))
    return shaped(np.repeat(data, prod(shape)) if len(data) == 1 else data, shape, by_rows)


def matrix(data: NDArray[Any], nrow: Any = None, ncol: Any = None, byrow: Any = ()) -> NDArray[Any]:
    columns = 1 if ncol is None else size(ncol)
    rows = ceil(len(data) / max(1, columns)) if nrow is None else size(nrow)
    columns = ceil(len(data) / max(1, rows)) if ncol is None else columns
    return array(data, np.array([rows, columns], dtype=float), any(byrow))


FUNCTIONS: dict[str, Callable[..., NDArray[Any]]] = {
    ":": sequence,
    "rep": rep,
    "matrix": matrix,
    "array": lambda data, dim: array(data, dim),
    "as.integer": lambda x: np.trunc(numbers(x)),
    **dict.fromkeys(["as.numeric", "as.double", "as.raw"], numbers),
    **dict.fromkeys(
        ["numeric", "double", "integer", "logical", "character", "raw"],
        lambda length: np.zeros(size(length)),
    ),
}


def apply(node: Application, arguments: Arguments) -> NDArray[Any]:
    if (function := FUNCTIONS.get(node.function)) is None:
        raise ModelError(f"{node.function}(...) cannot be used in data", node.span, hint=HINT)
    named = {name: vector(value) for name, value in arguments if name and name != "dimnames"}
    try:
        bound = signature(function).bind(*(vector(v) for name, v in arguments if not name), **named)
    except TypeError as error:
        raise Refusal(f"has the wrong arguments: {error}") from None
    return function(*bound.args, **bound.kwargs)
