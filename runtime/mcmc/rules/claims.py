"""What a rule produces."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from bmodel.dsl.ir.graph import Graph, Unknown
from bmodel.dsl.reductions.declined import Declined
from bmodel.stdlib.native.tasks import Task


@dataclass(frozen=True)
class Move:
    """One task of a sweep. `cost` counts its instructions, beyond those that it reports itself."""

    task: Task
    cost: float


@dataclass(frozen=True, eq=False)
class Claim:
    """A rule's claim on some unknowns."""

    unknowns: tuple[Unknown, ...]
    title: str
    build: Callable[[], Sequence[Move]]  # nothing is compiled until it is called
    exact: bool = False  # it draws from the full conditional
    period: int = 1  # in sweeps
    level: int = 0  # the cuts that lie above it


UpdateRule = Callable[[Graph, Sequence[Unknown]], Iterator[Claim | Declined]]
