"""R's objects as data, whether they come from text or from a binary file."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bmodel.dsl.binding.data import SECONDS_PER_DAY, Datum, Labels
from bmodel.files.values.cells import unusable
from bmodel.files.values.columns import side_by_side, variable_name
from bmodel.files.values.dates import as_dates
from bmodel.files.values.merging import Variables, merge_variables
from bmodel.files.values.objects import datum_of


@dataclass(frozen=True, eq=False)
class RObject:
    """A value in R, with its attributes."""

    # An array of numbers or strings, a list of objects, or None for anything else.
    content: NDArray[Any] | list["RObject"] | None
    attributes: dict[str, "RObject"] = field(default_factory=dict)
    # As in `Datum`.
    order_unknown: bool = False

    def strings(self, attribute: str) -> list[str]:
        """An attribute's elements as text, or none if there is no such attribute."""
        content = self.attributes[attribute].content if attribute in self.attributes else None
        return list(map(str, content.flat)) if isinstance(content, np.ndarray) else []

    def members(self) -> list[tuple[str, "RObject"]]:
        """Return the elements of a list in which all have names, or else nothing."""
        names = self.strings("names")
        if isinstance(self.content, list) and len(names) == len(self.content) and all(names):
            return list(zip(names, self.content, strict=True))
        return []

    def is_frame(self) -> bool:
        return "data.frame" in self.strings("class")

    def axis_names(self) -> tuple[Labels, ...]:
        """The names along each axis, from a vector's names or from dimnames."""
        if self.is_frame():
            rows = self.attributes.get("row.names")
            row_names = rows.texts() if rows else ()
            return row_names, tuple(self.strings("names"))
        dimnames = self.attributes.get("dimnames")
        if dimnames and isinstance(dimnames.content, list):
            return tuple(each.texts() for each in dimnames.content)
        names = self.strings("names")
        return (tuple(names),) if any(names) else ()

    def texts(self) -> Labels:
        """The elements, if they are strings."""
        is_text = isinstance(self.content, np.ndarray) and self.content.dtype == object
        return tuple(map(str, np.ravel(np.asarray(self.content)))) if is_text else ()


def named_list(members: list[tuple[str, RObject]]) -> RObject:
    names = RObject(np.array([name for name, _ in members], dtype=object))
    return RObject([member for _, member in members], {"names": names})


def r_variables(objects: list[tuple[str, RObject]], origin: str) -> Variables:
    """The objects as data, with the members of named lists and frames whose names are free."""
    variables = [(name, r_datum(name, value, origin)) for name, value in objects]
    taken = {name for name, _ in objects}
    members = [
        (name, datum)
        for parent, value in objects
        for name, datum in member_variables(value, f"{origin} ({parent})")
        if name not in taken
    ]
    return variables + list(merge_variables(members, deferring=True).items())


def member_variables(value: RObject, origin: str) -> Variables:
    """The members of a named list, or the columns of a data frame."""
    variables = []
    for heading, member in value.members():
        name = variable_name(heading)
        datum = r_datum(name, member, origin)
        if value.is_frame():
            datum = replace(datum, in_table=True).with_names(0, value.axis_names()[0])
        variables.append((name, datum))
    return variables


def sets_among(values: Iterable[RObject], origin: str) -> tuple[Variables, ...]:
    """The members of each list of named lists."""
    return tuple(
        member_variables(each, origin)
        for value in values
        if isinstance(value.content, list) and all(each.members() for each in value.content)
        for each in value.content
    )


def r_datum(name: str, value: RObject, origin: str) -> Datum:
    """An object as a datum, with the names along its axes."""
    return replace(_unnamed_datum(name, value, origin), names=value.axis_names(), in_table=False)


def _unnamed_datum(name: str, value: RObject, origin: str) -> Datum:
    if value.content is None:
        return unusable(name, origin, "is not numbers or labels")
    if isinstance(value.content, list):
        elements = [r_datum(name, each, origin) for each in value.content]
        return _list_datum(name, value, elements, origin)
    array = value.content
    if "integer64" in value.strings("class"):
        array = _integers_in(array)
    if "dim" in value.attributes and array.ndim == 1:
        shape = [int(float(size)) for size in value.strings("dim")]
        array = array.reshape(shape, order="F")
    elif array.shape == (1,):
        array = array.reshape(())
    datum = replace(datum_of(name, array, origin), order_unknown=value.order_unknown)
    if "Date" in value.strings("class"):
        return as_dates(datum.values, datum)
    if "POSIXct" in value.strings("class"):
        return as_dates(datum.values / SECONDS_PER_DAY, datum)
    if levels := value.strings("levels"):
        if not np.isin(datum.values[~np.isnan(datum.values)], np.arange(len(levels)) + 1).all():
            return unusable(name, origin, "is a factor with codes outside its levels")
        return replace(datum, labels=tuple(levels))
    return datum


def _integers_in(doubles: NDArray[Any]) -> NDArray[np.float64]:
    """The integers that the package bit64 keeps in the bits of doubles. The lowest is NA."""
    integers = doubles.view(np.int64)
    return np.where(integers == np.iinfo(np.int64).min, np.nan, integers)


def _list_datum(name: str, value: RObject, elements: list[Datum], origin: str) -> Datum:
    """A data frame as a matrix, or an unnamed list of arrays as one array with a row for each."""
    if elements and value.is_frame():
        return side_by_side(name, elements)
    if value.members() or any(element.problem or element.labels for element in elements):
        return unusable(name, origin, "is a list, not an array")
    return datum_of(name, [element.values for element in elements], origin)
