"""Join variables from several places, where a name may come twice."""

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bmodel.dsl.binding.data import Datum
from bmodel.grammar.errors import Code, ModelError

Variables = list[tuple[str, Datum]]


class Contents(NamedTuple):
    """What one source holds."""

    variables: Variables
    # Each dialect that it points to, with the reason.
    marks: tuple[tuple[str, str], ...] = ()
    # The members of a list of named lists, such as initial values for each chain.
    sets: tuple[Variables, ...] = ()


def _agree(first: Datum, second: Datum) -> bool:
    if first.names and second.names and first.names != second.names:
        return False
    if first.labels != second.labels:
        return False
    return np.array_equal(first.values.squeeze(), second.values.squeeze(), equal_nan=True)


def merge_variables(
    variables: Iterable[tuple[str, Datum]], deferring: bool = False
) -> dict[str, Datum]:
    """The variables by name.

    A name with two values is refused at once or, if `deferring`, when the model uses it.
    """
    result: dict[str, Datum] = {}
    for name, datum in variables:
        first = result.setdefault(name, datum)
        if first is datum or first.problem:
            continue
        if datum.problem:
            result[name] = datum
        elif not _agree(first, datum):
            places = " and in ".join(dict.fromkeys([first.origin, datum.origin]))
            clash = ModelError(
                f"{name} is given twice, with different values, in {places}", code=Code.DUPLICATE
            )
            if not deferring:
                raise clash
            result[name] = replace(first, problem=clash)
    return result
