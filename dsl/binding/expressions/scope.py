"""What a model's expressions can see, and what is noted while they are lowered."""

from dataclasses import dataclass, field
from typing import NamedTuple

from bmodel.dsl.binding.data import Datum, Labels
from bmodel.dsl.binding.vocabulary.library import Library
from bmodel.dsl.ir.expr import Expr
from bmodel.dsl.ir.graph import Frame
from bmodel.dsl.ir.memory import Variable
from bmodel.dsl.ir.rows import Ints, Mask
from bmodel.dsl.ir.values import Value
from bmodel.dsl.lowering.builder import Builder
from bmodel.dsl.lowering.solves import Solve
from bmodel.grammar import tree


class Unsized(Exception):
    """A variable was read before its shape is known. The argument is its name."""


class Computed(NamedTuple):
    """A `<-` relation that has been lowered."""

    relation: tree.Deterministic
    frame: Frame
    # The positions of its left side.
    where: Value


@dataclass(frozen=True)
class NodeRequest:
    """A call such as `replicate.post(y[i])`, whose cells are written once the nodes exist."""

    call: tree.Call
    # The cell of the stochastic node that each row asks about.
    nodes: Ints
    # The value of the call's last argument.
    argument: Expr
    # Where each row's answer goes.
    cells: Ints


class SolverRequest(NamedTuple):
    """A call such as `ode(...)`, whose cells are written once all relations are lowered."""

    call: tree.Call
    frame: Frame
    # One for each row.
    solves: list[Solve]


@dataclass(frozen=True)
class ZeroDivision:
    """A `/` whose divisor the data make zero somewhere."""

    call: tree.Call
    frame: Frame
    # The row of each zero, and the cell that stands in for it. Both are empty unless the scope
    # frees its divisors.
    rows: Ints
    cells: Ints


@dataclass
class Scope:
    """The variables, data and functions of one block of a model."""

    builder: Builder
    library: Library
    data: dict[str, Datum]
    # For each variable that has any, the elements that neither data nor a relation define.
    undefined: dict[str, Mask] = field(default_factory=dict)
    # The labels along each axis that text indexes, by the variable's name and the axis from 0.
    labels: dict[tuple[str, int], Labels] = field(default_factory=dict)
    # The calls that wait for the nodes.
    requests: list[NodeRequest] = field(default_factory=list)
    solves: list[SolverRequest] = field(default_factory=list)
    # Whether those have been written, after which there can be no more.
    is_solved: bool = False
    # The names of the solvers' own variables, and the cells that stand for the number of a block.
    own_variables: set[str] = field(default_factory=set)
    block_cells: list[int] = field(default_factory=list)
    # For each call of a solver, the cells in which a chain notes how often its rows fail.
    failure_rates: dict[tree.Call, Ints] = field(default_factory=dict)
    # Whether a one-column matrix times a one-row matrix is their outer product in any dialect.
    outer_products: bool = False
    computed: list[Computed] = field(default_factory=list)
    zero_divisions: list[ZeroDivision] = field(default_factory=list)
    # Whether an open cell is read in place of each zero divisor.
    frees_divisors: bool = False
    # The scope of the data block, which made some of the data.
    data_block: "Scope | None" = None

    def variable(self, name: str) -> Variable:
        if name not in self.builder.memory.variables:
            raise Unsized(name)
        return self.builder.memory.variables[name]

    def origin(self, name: str, address: int | None = None) -> str:
        """A sentence on where a variable of the data, or one of its cells, came from, or ""."""
        place = self.place_of(name, address)
        return f"{name} comes from {place}." if place else ""

    def place_of(self, name: str, address: int | None) -> str:
        """The file that a variable came from and, for one of its cells, the line."""
        datum = self.data.get(name)
        if datum is None or not datum.origin:
            return ""
        if address is None or datum.lines is None or not len(datum.lines):
            return datum.origin
        row = (address - self.variable(name).start) % len(datum.lines)
        return f"{datum.origin}, line {datum.lines[row]}"
