"""Functions of whole arrays that are algorithms, not formulas."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from bmodel.stdlib.native.abi import Function, IntPointer, Reals


class Cells(NamedTuple):
    """The native job of one call of a routine. Matrices are stored column by column."""

    inputs: Reals  # the arguments, end to end
    outputs: Reals  # the result, followed by work space
    input_adjoints: Reals  # to which the backward pass adds
    output_adjoints: Reals
    size: int  # of each axis
    structure: IntPointer  # the pattern of a sparse matrix
    key: int  # of the first random variate; any others count up from it


@dataclass(frozen=True, eq=False)
class Routine:
    """The declaration of a native function of arrays, all of whose axes have the same size n."""

    name: str
    forward: Function  # its k is 1 whenever a backward pass may follow
    arguments: tuple[str, ...]  # each with one "n" for each of its axes
    result: str  # likewise
    backward: Function | None = None  # the reverse-mode derivative
    work: Callable[[Any], Any] = lambda n: 0 * n  # the cells of work space after the result
    cost: float = 40  # a rough count of instructions for each element
    whole: bool = False  # its result has whole numbers only
    random: bool = False
    elementwise: bool = False  # one call serves `size` rows of numbers that lie side by side
    bulk: Callable[..., Any] | None = None  # a quicker way for large constant input
    large: tuple[Function, Function] | None = None  # the two passes by LAPACK, for a large n
