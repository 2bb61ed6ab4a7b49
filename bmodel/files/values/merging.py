"""Join variables from several places, where a name may come twice."""

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

from bmodel.dsl.binding.data import Datum
from bmodel.files.values.linking import Variables, agree, given_twice, with_tables_linked

__all__ = ["Contents", "Variables", "merge_variables"]


class Contents(NamedTuple):
    """What one source holds."""

    variables: Variables
    # Each dialect that it points to, with the reason.
    marks: tuple[tuple[str, str], ...] = ()
    # The members of a list of named lists, such as initial values for each chain.
    sets: tuple[Variables, ...] = ()


def merge_variables(
    variables: Iterable[tuple[str, Datum]], deferring: bool = False
) -> dict[str, Datum]:
    """The variables by name.

    A name with two values is refused at once or, if `deferring`, when the model uses it.
    """
    result: dict[str, Datum] = {}
    for name, datum in with_tables_linked(list(variables), deferring):
        first = result.setdefault(name, datum)
        if first is datum or first.problem:
            continue
        if datum.problem:
            result[name] = datum
        elif not agree(first, datum):
            clash = given_twice(name, first, datum)
            if not deferring:
                raise clash
            result[name] = replace(first, problem=clash)
    return result
