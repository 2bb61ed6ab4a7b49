"""Functions of whole arrays that are algorithms, not formulas."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from bmodel.stdlib.native.abi import Function, IntPointer, Reals


class Cells(NamedTuple):
    """One call of a routine: its arguments end to end, and its result followed by work space.

    Matrices are stored column by column. The slopes serve the backward pass, which adds to
    `input_slopes`. `key` is that of the first random variate, and any others count up from it.
    """

    inputs: Reals
    outputs: Reals
    input_slopes: Reals
    output_slopes: Reals
    size: int
    structure: IntPointer
    key: int


@dataclass(frozen=True, eq=False)
class Routine:
    """`arguments` and `result` have one "n" for each axis, and all axes have the same size.

    `backward` is the reverse-mode derivative. `bulk` is a quicker way for large constant input.
    `cost` is a rough count of instructions for each element.
    A `whole` result has whole numbers only. An `elementwise` routine of numbers makes `size` calls
    in one, on arguments and results that lie side by side.
    """

    name: str
    forward: Function
    arguments: tuple[str, ...]
    result: str
    backward: Function | None = None
    work: Callable[[Any], Any] = lambda n: 0 * n
    cost: float = 40
    whole: bool = False
    random: bool = False
    elementwise: bool = False
    bulk: Callable[..., Any] | None = None
