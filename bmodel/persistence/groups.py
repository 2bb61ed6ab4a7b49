"""Arrays with named axes, in the groups that ArviZ and netCDF share."""

from typing import Any, NamedTuple

from numpy.typing import NDArray

from bmodel.version import VERSION

ATTRIBUTES = {"inference_library": "bmodel", "inference_library_version": VERSION}  # of each group


class Array(NamedTuple):
    """One variable of a group."""

    axes: dict[str, NDArray[Any]]  # each dimension's coordinates, by its name
    values: NDArray[Any]


Group = dict[str, Array]
# For each monitored scalar, its variable in the group `posterior` and its index there in C order.
Places = dict[str, tuple[str, int]]
