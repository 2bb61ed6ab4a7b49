"""R's objects as data, whether they come from text or from a binary file."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bmodel.dsl.data import Datum
from bmodel.files.cells import unusable
from bmodel.files.columns import side_by_side, variable_name
from bmodel.files.merging import Variables, merged
from bmodel.files.objects import datum_of


@dataclass(frozen=True, eq=False)
class RObject:
    """An array of numbers or strings, a list of objects, or None for anything else."""

    content: NDArray[Any] | list["RObject"] | None
    attributes: dict[str, "RObject"] = field(default_factory=dict)
    order_unknown: bool = False

    def strings(self, attribute: str) -> list[str]:
        content = self.attributes[attribute].content if attribute in self.attributes else None
        return list(map(str, content.flat)) if isinstance(content, np.ndarray) else []

    def members(self) -> list[tuple[str, "RObject"]]:
        """Return the elements of a list in which all have names, or else nothing."""
        names = self.strings("names")
        if isinstance(self.content, list) and len(names) == len(self.content) and all(names):
            return list(zip(names, self.content, strict=True))
        return []


def named_list(members: list[tuple[str, RObject]]) -> RObject:
    names = RObject(np.array([name for name, _ in members], dtype=object))
    return RObject([member for _, member in members], {"names": names})


def r_variables(objects: list[tuple[str, RObject]], origin: str) -> Variables:
    """A named list or a data frame also gives its members, unless the names are taken."""
    variables = [(name, r_datum(name, value, origin)) for name, value in objects]
    taken = {name for name, _ in objects}
    members = [
        (variable_name(name), r_datum(name, member, f"{origin} ({parent})"))
        for parent, value in objects
        for name, member in value.members()
        if variable_name(name) not in taken
    ]
    return variables + list(merged(members, deferring=True).items())


def r_datum(name: str, value: RObject, origin: str) -> Datum:
    if value.content is None:
        return unusable(name, origin, "is not numbers or labels")
    if isinstance(value.content, list):
        return list_datum(
            name, value, [r_datum(name, each, origin) for each in value.content], origin
        )
    array = value.content
    if "dim" in value.attributes and array.ndim == 1:
        shape = [int(float(size)) for size in value.strings("dim")]
        array = array.reshape(shape, order="F")
    elif array.shape == (1,):
        array = array.reshape(())
    datum = replace(datum_of(name, array, origin), order_unknown=value.order_unknown)
    if levels := value.strings("levels"):
        if not np.isin(datum.values[~np.isnan(datum.values)], np.arange(len(levels)) + 1).all():
            return unusable(name, origin, "is a factor with codes outside its levels")
        return replace(datum, labels=tuple(levels))
    return datum


def list_datum(name: str, value: RObject, elements: list[Datum], origin: str) -> Datum:
    if elements and "data.frame" in value.strings("class"):
        return side_by_side(name, elements)
    if value.members() or any(element.problem or element.labels for element in elements):
        return unusable(name, origin, "is a list, not an array")
    return datum_of(name, [element.values for element in elements], origin)
