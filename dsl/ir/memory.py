"""One flat array for all values, in which each variable has a block of addresses."""

from bisect import bisect_right
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bmodel.clock import check_time
from bmodel.dsl.ir.expr import Expr, data, load
from bmodel.dsl.ir.rows import Floats, Ints, Mask
from bmodel.grammar.errors import Code, ModelError

# The first cells of every memory. The native layer has 0 for the random stream, and 3 for the
# key of the draw.
ZERO_CELL = 1  # always 0
RESULT = 2  # the sum that a kernel returns
RESERVED = 4  # the number of these cells
CACHE_LINE = 8  # cells
MOST_CELLS = 200_000_000


@dataclass(frozen=True)
class Variable:
    """A named array, stored column by column."""

    name: str
    start: int
    shape: tuple[int, ...]

    @property
    def size(self) -> int:
        return prod(self.shape)

    @property
    def span(self) -> slice:
        return slice(self.start, self.start + self.size)

    @property
    def cells(self) -> Ints:
        return np.arange(self.start, self.start + self.size).reshape(self.shape, order="F")

    def element(self, address: int) -> str:
        """The name of one cell, such as y[2,3]."""
        if not self.shape:
            return self.name
        place = np.unravel_index(address - self.start, self.shape, order="F")
        return f"{self.name}[{','.join(str(i + 1) for i in place)}]"


def _with_room(array: NDArray[Any], size: int = 0) -> NDArray[Any]:
    """A copy on a cache line, with zeros to grow into. They take no memory until then."""
    room = 2 * max(size, len(array))
    buffer = np.zeros(room + CACHE_LINE, dtype=array.dtype)
    start = -buffer.ctypes.data // 8 % CACHE_LINE  # a cell has 8 bytes
    roomy = buffer[start : start + room]
    roomy[: len(array)] = array
    return roomy


class Memory:
    """The variables, and the values of those cells that are `known` before sampling."""

    def __init__(self) -> None:
        self.size = RESERVED
        self.variables: dict[str, Variable] = {}
        self._declared: list[Variable] = []  # in the order of their addresses
        self.is_frozen = False
        self._values: Floats = np.full(1024, np.nan)
        self._known: Mask = np.zeros(1024, dtype=bool)
        self._values[ZERO_CELL] = 0
        self._known[ZERO_CELL] = True

    @property
    def values(self) -> Floats:
        return self._values[: self.size]

    @property
    def known(self) -> Mask:
        return self._known[: self.size]

    def copy(self) -> "Memory":
        other = Memory()
        other.size = self.size
        other.variables = dict(self.variables)
        other._declared = list(self._declared)
        other._values = _with_room(self.values)
        other._known = _with_room(self.known)
        return other

    def freeze(self) -> None:
        """Fix the layout, since arrays of this size are in use. A copy can grow again."""
        self.is_frozen = True

    def reserve(self, count: int | np.integer) -> int:
        """Add cells, and return the address of the first."""
        check_time()
        assert not self.is_frozen, "a target that has workspaces cannot grow: extend it"
        start = self.size
        self.size += int(count)
        if self.size > MOST_CELLS:
            message = f"the model needs more than the limit of {MOST_CELLS:,} values"
            raise ModelError(message, code=Code.LIMIT)
        if self.size > len(self._values):
            self._values = _with_room(self._values[:start], self.size)
            self._known = _with_room(self._known[:start], self.size)
        self._values[start : self.size] = np.nan
        return start

    def allocate(self, count: int | np.integer) -> Ints:
        """Add cells, and return all their addresses."""
        return np.arange(self.reserve(count), self.size)

    def preset(self, values: Floats) -> int:
        """Add cells with first values that each chain may change. They begin a cache line."""
        self.reserve(-self.size % CACHE_LINE)
        start = self.reserve(values.size)
        self._values[start : self.size] = values.ravel()
        return start

    def declare(self, name: str, shape: tuple[int, ...]) -> Variable:
        self.variables[name] = Variable(name, self.reserve(prod(shape)), shape)
        self._declared.append(self.variables[name])
        return self.variables[name]

    def fix(self, cells: Ints, values: Floats | float) -> None:
        """Make these cells constants."""
        self._values[cells] = values
        self._known[cells] = True

    def read(self, addresses: Ints) -> Expr:
        """The cells as an expression: data if all are known."""
        return data(self._values[addresses]) if self._known[addresses].all() else load(addresses)

    def variable_at(self, address: int | np.integer) -> Variable | None:
        place = bisect_right(self._declared, address, key=lambda variable: variable.start) - 1
        if place < 0:
            return None
        variable = self._declared[place]
        is_inside = address < variable.start + variable.size
        return variable if is_inside and variable.name in self.variables else None

    def name(self, address: int) -> str:
        variable = self.variable_at(address)
        return variable.element(address) if variable else "an intermediate value"
