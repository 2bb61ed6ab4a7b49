"""The syntax tree of a model. Every node knows where in the text it came from."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

from bmodel.grammar.source import Source, Span


@dataclass(frozen=True, eq=False)
class Number:
    """A number as it was typed. It has no sign: that is a `Call`."""

    value: float
    span: Span


@dataclass(frozen=True, eq=False)
class Label:
    """Text in quotes. It stands only as an index, or after == or !=."""

    text: str
    span: Span


@dataclass(frozen=True, eq=False)
class Name:
    """A variable or a loop counter."""

    name: str
    span: Span


@dataclass(frozen=True, eq=False)
class Index:
    """`base[slots]`, where None is an empty slot."""

    base: "Expression"
    slots: tuple["Expression | None", ...]
    span: Span


@dataclass(frozen=True, eq=False)
class Call:
    """A function, a distribution or an operator with its arguments.

    An operator goes by its symbol: + - * / ^ : %*% %% < <= > >= == != && || and !. Unary minus
    is "neg". A long chain of + and - or of * and / is nested as a balanced tree.
    """

    name: str
    args: tuple["Expression", ...]
    span: Span
    named: tuple[tuple[str, "Expression"], ...] = ()
    # Whether it stands in round brackets, which keep a range in it from being widened.
    bracketed: bool = False


Expression = Number | Label | Name | Index | Call


@dataclass(frozen=True, eq=False)
class Target:
    """The left side of a relation."""

    name: str
    # None where there are no brackets.
    slots: tuple[Expression | None, ...] | None
    span: Span
    # The function around it, as in `logit(p[i])`.
    link: Name | None = None
    # The `t` of a derivative, `D(C[k], t)`, whose link is D.
    time: Name | Index | None = None


@dataclass(frozen=True, eq=False)
class Bounds:
    """`T(lower, upper)`, or the same with I or C. None is an open end."""

    kind: Literal["T", "I", "C"]
    lower: Expression | None
    upper: Expression | None
    span: Span


@dataclass(frozen=True, eq=False)
class Stochastic:
    """`target ~ distribution bounds`"""

    target: Target
    distribution: Call
    bounds: Bounds | None
    span: Span


@dataclass(frozen=True, eq=False)
class Deterministic:
    """`target <- value`"""

    target: Target
    value: Expression
    span: Span


@dataclass(frozen=True, eq=False)
class Loop:
    """`for (counter in over) {body}`"""

    counter: Name
    over: Expression
    body: tuple["Statement", ...]
    span: Span


@dataclass(frozen=True, eq=False)
class Branch:
    """`if (condition) {then} else {otherwise}`, decided by the data."""

    condition: Expression
    then: tuple["Statement", ...]
    otherwise: tuple["Statement", ...]
    span: Span
    # In a submodel's check of its call, the error to raise where the condition fails.
    refusal: str = ""


Relation = Stochastic | Deterministic
Statement = Relation | Loop | Branch


@dataclass(frozen=True, eq=False)
class Declaration:
    """One entry of the `var` list. A scalar has no sizes."""

    name: str
    sizes: tuple[Expression, ...]
    span: Span


@dataclass(frozen=True, eq=False)
class Import:
    """`import "path"`"""

    path: str
    span: Span


@dataclass(frozen=True, eq=False)
class FunctionDefinition:
    """`function name(parameters) { local <- ...  return result }`"""

    name: str
    parameters: tuple[str, ...]
    body: tuple[Deterministic, ...]
    result: Expression
    span: Span


@dataclass(frozen=True, eq=False)
class DistributionDefinition:
    """`distribution outcome ~ name(parameters) { relations }`"""

    name: str
    outcome: str
    parameters: tuple[str, ...]
    body: tuple[Statement, ...]
    span: Span
    # The names of the sizes of the outcome and of each parameter that is an array, as in `w[k]`.
    axes: dict[str, tuple[str, ...]] = field(default_factory=dict)
    # The values of the last parameters, which a call may leave out.
    defaults: dict[str, Expression] = field(default_factory=dict)


Definition = FunctionDefinition | DistributionDefinition


Role = Literal["data", "inits"]


@dataclass(frozen=True, eq=False)
class ValueBlock:
    """Data or initial values in a model's file, as unread text."""

    span: Span
    # What its heading says that it is.
    role: Role | None
    # In a block of runjags, whether arrays are filled row by row. Elsewhere their form tells.
    by_rows: bool | None = None
    # Whether it is in BUGS's rectangular format, and not in R's.
    is_table: bool = False


@dataclass(frozen=True, eq=False)
class Program:
    """A whole file."""

    source: Source
    imports: tuple[Import, ...] = ()
    definitions: tuple[Definition, ...] = ()
    declarations: tuple[Declaration, ...] = ()
    data: tuple[Statement, ...] = ()
    model: tuple[Statement, ...] = ()
    # The dialect-specific syntax that the tree does not show.
    marks: frozenset[str] = frozenset()
    values: tuple[ValueBlock, ...] = ()


Syntax = Expression | Statement | Target | Bounds
_LEAVES = (Name, Number, Label)  # half of all nodes, which a walk need not look into


def children(node: Syntax) -> list[Syntax]:
    """The nodes directly below one, in the order of the text."""
    parts: tuple[Syntax | None, ...]
    match node:
        case Number() | Label() | Name():
            parts = ()
        case Index():
            parts = (node.base, *node.slots)
        case Call():
            parts = (*node.args, *(value for _, value in node.named))
        case Target():
            parts = (*(node.slots or ()), node.time)
        case Bounds():
            parts = (node.lower, node.upper)
        case Stochastic():
            parts = (node.target, node.distribution, node.bounds)
        case Deterministic():
            parts = (node.target, node.value)
        case Loop():
            parts = (node.over, *node.body)
        case Branch():
            parts = (node.condition, *node.then, *node.otherwise)
    return [part for part in parts if part is not None]


def base_of(node: Expression) -> Expression:
    """What an index is applied to. Anything else is its own base."""
    return node.base if isinstance(node, Index) else node


def subscripts(*roots: Syntax) -> Iterator[tuple[str, tuple[Expression | None, ...], Span]]:
    """The name, the slots and the span of each variable that is indexed, on either side."""
    for node in walk(*roots):
        if isinstance(node, Target) and node.slots:
            yield node.name, node.slots, node.span
        elif isinstance(node, Index) and node.slots and isinstance(node.base, Name):
            yield node.base.name, node.slots, node.span


def walk(*roots: Syntax) -> Iterator[Syntax]:
    """Yield the nodes and all below them, in the order of the text."""
    stack = list(reversed(roots))
    while stack:
        node = stack.pop()
        yield node
        if not isinstance(node, _LEAVES):
            stack += reversed(children(node))
