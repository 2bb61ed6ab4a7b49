"""The values of the few R calls that data files are made of."""

import re
from contextlib import suppress
from dataclasses import replace
from inspect import signature
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bmodel.files.r.functions import FUNCTIONS, BadArguments, concatenated, shaped, sizes
from bmodel.files.r.objects import RObject, named_list
from bmodel.grammar.errors import Code, ModelError
from bmodel.grammar.r_data import HINT, Application, Constants, RExpression, Skipped, Strings
from bmodel.grammar.source import Span

Arguments = list[tuple[str, RObject]]

WORDS = {"TRUE": 1.0, "T": 1.0, "FALSE": 0.0, "F": 0.0} | dict.fromkeys(
    ["NA", "NA_real_", "NA_integer_", "NA_character_"], np.nan
)
LONGEST_SHOWN = 40  # characters of a faulty value, in a message
# The names that S and BUGS have for R's attributes.
OLD_ATTRIBUTES = {".Dim": "dim", ".Names": "names", ".Label": "levels", ".Dimnames": "dimnames"}


def evaluate(node: RExpression, by_rows: bool | None = False) -> RObject:
    """The value of an expression. In a list of BUGS `by_rows` is None, and each array tells."""
    if isinstance(node, Constants):
        return RObject(_read_constants(node))
    if isinstance(node, Skipped):
        return RObject(None)
    if isinstance(node, Strings):
        return RObject(np.array(node.texts, dtype=object))
    arguments = [(name, evaluate(value, by_rows)) for name, value in node.arguments]
    try:
        if node.function == "structure":
            return _structure(arguments, by_rows)
        if node.function == "list":
            return named_list(arguments)
        if node.function == "c":
            return _combined(arguments)
        dimnames = {name: value for name, value in arguments if name == "dimnames"}
        return RObject(_apply(node, arguments), dimnames)
    except BadArguments as refusal:
        call = "this range" if node.function == ":" else f"{node.function}(...)"
        raise ModelError(f"{call} {refusal}", node.span, code=Code.DATA) from None


def _read_constants(node: Constants) -> NDArray[np.float64]:
    """The numbers in a run of constants."""
    if node.text.strip() in ("", "NULL"):
        return np.empty(0)
    if "_" not in node.text:  # float reads 1_2 as twelve
        with suppress(ValueError):
            cells = node.text.replace("NA", "nan").replace("L,", ",").removesuffix("L").split(",")
            return np.array(cells, dtype=float)
    cells = node.text.split(",")
    numbers = {cell: _constant(cell.strip()) for cell in set(cells)}
    if None in numbers.values():
        raise _not_a_constant(node, cells, [numbers[cell] for cell in cells].index(None))
    return np.array([numbers[cell] for cell in cells])


def _constant(text: str) -> float | None:
    """The number that a word spells in R, if it does."""
    if text in WORDS:
        return WORDS[text]
    if "_" not in text:
        text = re.sub(r"^([-+])\s+", r"\1", text).removesuffix("L")
        with suppress(ValueError, OverflowError):
            return float.fromhex(text) if "x" in text.lower() else float(text)
    return None


def _not_a_constant(node: Constants, cells: list[str], place: int) -> ModelError:
    """The error for the cell at this place in a run of constants."""
    cell = cells[place]
    start = node.span.start + sum(map(len, cells[: place + 1])) + place - len(cell.lstrip())
    span = Span(node.span.source, start, start + len(cell.strip()))
    if not cell.strip():
        return ModelError(
            "a value is missing here", span, hint="Write NA, or drop a comma.", code=Code.DATA
        )
    if all(_constant(word) is not None for word in cell.split()):
        return ModelError("a , is missing between these values", span, code=Code.DATA)
    return ModelError(
        f"{span.text[:LONGEST_SHOWN]} is not a number", span, hint=HINT, code=Code.DATA
    )


def _vector(value: RObject) -> NDArray[Any]:
    """An argument's elements, column by column."""
    if not isinstance(value.content, np.ndarray):
        raise BadArguments("takes numbers here, not a list")
    return value.content.ravel(order="F")


def _combined(arguments: Arguments) -> RObject:
    """What c(...) gives. In c(a = 1, b = 2), the elements have names."""
    values = concatenated([_vector(value) for _, value in arguments])
    names = [each for name, value in arguments for each in value.strings("names") or [name]]
    if len(names) == len(values) and any(names):
        return RObject(values, {"names": RObject(np.array(names, dtype=object))})
    return RObject(values)


def _structure(arguments: Arguments, by_rows: bool | None) -> RObject:
    """What structure(...) gives: values with attributes, in the shape of any `dim`."""
    attributes = {OLD_ATTRIBUTES.get(name, name): value for name, value in arguments}
    if by_rows is None and ".Data" in attributes:
        by_rows = True
    if (value := attributes.pop(".Data", None) or attributes.pop("", None)) is None:
        raise BadArguments("has no values")
    misspells_dim = any(name.lower().strip(".") == "dim" for name in attributes if name != "dim")
    if "" in attributes or misspells_dim:
        raise BadArguments("takes its values, and then its sizes as .Dim = c(...)")
    value = replace(value, attributes=value.attributes | attributes)
    if "dim" not in attributes:
        return value
    content = shaped(_vector(value), sizes(_vector(attributes["dim"])), bool(by_rows))
    order_unknown = by_rows is None and content.squeeze().ndim > 1
    return replace(value, content=content, order_unknown=order_unknown)


def _apply(node: Application, arguments: Arguments) -> NDArray[Any]:
    """Call one of `FUNCTIONS`, matching the arguments as R does."""
    if (function := FUNCTIONS.get(node.function)) is None:
        raise ModelError(
            f"{node.function}(...) cannot be used in data", node.span, hint=HINT, code=Code.DATA
        )
    named = {name: _vector(value) for name, value in arguments if name and name != "dimnames"}
    unnamed = [_vector(value) for name, value in arguments if not name]
    try:
        bound = signature(function).bind(*unnamed, **named)
    except TypeError as error:
        raise BadArguments(f"has the wrong arguments: {error}") from None
    return function(*bound.args, **bound.kwargs)
