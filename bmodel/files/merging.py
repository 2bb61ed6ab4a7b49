"""Join variables from several places, where a name may come twice."""

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bmodel.dsl.binding.data import Datum
from bmodel.grammar.errors import ModelError

Variables = list[tuple[str, Datum]]


class Contents(NamedTuple):
    """What one source holds, and what it says of the dialect.

    `sets` has the members of a list of named lists, such as initial values for each chain.
    """

    variables: Variables
    marks: tuple[tuple[str, str], ...] = ()
    sets: tuple[Variables, ...] = ()


def agree(first: Datum, second: Datum) -> bool:
    values = first.values.squeeze(), second.values.squeeze()
    if first.names and second.names and first.names != second.names:
        return False
    return first.labels == second.labels and np.array_equal(*values, equal_nan=True)


def merged(variables: Iterable[tuple[str, Datum]], deferring: bool = False) -> dict[str, Datum]:
    """Refuse a name with two values: at once or, if `deferring`, when the model uses it."""
    result: dict[str, Datum] = {}
    for name, datum in variables:
        first = result.setdefault(name, datum)
        if first is datum or first.problem:
            continue
        if datum.problem:
            result[name] = datum
        elif not agree(first, datum):
            places = " and in ".join(dict.fromkeys([first.origin, datum.origin]))
            clash = ModelError(f"{name} is given twice, with different values, in {places}")
            if not deferring:
                raise clash
            result[name] = replace(first, problem=clash)
    return result
