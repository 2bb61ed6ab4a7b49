"""Expressions over the rows of a plate.

A leaf holds one entry for each row, or a single entry that serves all rows:

- `data`: numbers
- `load`: addresses in memory
- `pick`: a base address, to which each of its triples (index, stride, extent) adds
  stride * (index - 1). The value is NaN unless every index is a whole number in 1..extent.

`add` and `mul` take any number of arguments, and a product with a zero factor is zero whatever
the others are. `plus` and `times` are the same, but work strictly from left to right. `bisect` and
`log_series` bind a `hole`. All else is a primitive of the library.
Expressions are immutable, and equal if their `key` is.
"""

import hashlib
from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from bmodel.clock import check_time
from bmodel.dsl.ir.arithmetic import compute, of_numbers
from bmodel.dsl.ir.rows import Floats, Ints, ints

NOTHING: NDArray[Any] = np.zeros(0)
BINDERS = ("bisect", "log_series")
RELAXED = {"plus": "add", "times": "mul"}  # each ordered operation, and the one in any order
Result = TypeVar("Result")


class Expr:
    """An operation, its arguments, and for a leaf its array. `apply` is the way to build one."""

    __slots__ = ("args", "array", "below", "key", "known", "number", "op", "uniform", "weight")

    def __init__(self, op: str, args: tuple["Expr", ...] = (), array: NDArray[Any] = NOTHING):
        size = len(array)
        if size > 1 and array[0] == array[-1] and not np.count_nonzero(array != array[0]):
            array = array[:1].copy()
            size = 1
        digest = hashlib.sha1(op.encode(), usedforsecurity=False)
        if array is not NOTHING:
            array = np.ascontiguousarray(array)
            digest.update(array.data)
        uniform = size <= 1
        weight = 1
        for arg in args:
            digest.update(arg.key)
            uniform &= arg.uniform
            weight += arg.weight
        self.op = op
        self.args = args
        self.array = array
        self.key: bytes = digest.digest()
        self.uniform: bool = uniform  # it is the same in every row
        self.weight: int = weight  # the size written out in full
        self.known: bool = op == "data"
        # The value, if it is known and the same in every row.
        self.number: float | None = float(array[0]) if self.known and size == 1 else None
        self.below: list[Expr] | None = None  # its subexpressions, once `postorder` has listed them

    def __hash__(self) -> int:
        return hash(self.key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Expr) and self.key == other.key

    def __repr__(self) -> str:
        entries = ",".join(f"{x:.6g}" for x in self.array[:3])
        if len(self.array) > 3:
            entries += ".."
        if self.op == "data":
            return entries if self.uniform else f"[{entries}]"
        inside = ", ".join(map(repr, self.args))
        return f"@{entries}" if self.op == "load" else f"{self.op}{entries}({inside})"

    def __add__(self, other: "Operand") -> "Expr":
        return apply("add", self, other)

    def __mul__(self, other: "Operand") -> "Expr":
        return apply("mul", self, other)

    __radd__ = __add__
    __rmul__ = __mul__

    def __neg__(self) -> "Expr":
        return self * -1

    def __sub__(self, other: "Operand") -> "Expr":
        return self + -lift(other)

    def __rsub__(self, other: "Operand") -> "Expr":
        return -self + other

    def __truediv__(self, other: "Operand") -> "Expr":
        return self * lift(other) ** -1

    def __pow__(self, other: "Operand") -> "Expr":
        return apply("pow", self, other)


Operand = Expr | float


def data(values: object) -> Expr:
    """A leaf of numbers."""
    if isinstance(values, (float, int)):
        return _number(float(values).hex())
    return Expr("data", array=np.array(values, dtype=np.float64, copy=None, ndmin=1))


@lru_cache(maxsize=1024)
def _number(digits: str) -> Expr:
    """The leaf of one number, by its hexadecimal digits, which tell -0 from 0."""
    return Expr("data", array=np.array([float.fromhex(digits)]))


def load(addresses: object) -> Expr:
    """A leaf that reads these cells."""
    return Expr("load", array=np.array(addresses, dtype=np.int64, copy=None, ndmin=1))


def hole(name: str) -> Expr:
    """A placeholder: the variable of a binder, or the argument of a template."""
    return Expr("hole", array=np.array([int.from_bytes(name.encode()[:7], "little")]))


def lift(operand: Operand) -> Expr:
    """The operand as an expression."""
    return operand if isinstance(operand, Expr) else data(operand)


ZERO = data(0)
ONE = data(1)


def pick(base: Ints, triples: Iterable[Expr]) -> Expr:
    """Build a `pick`, folding each index that is known and inside its extent into the base."""
    parts = list(triples)
    remaining = []
    for index, stride, extent in zip(parts[::3], parts[1::3], parts[2::3], strict=True):
        at = index.array
        if index.known and ((at >= 1) & (at <= extent.array) & (at == np.floor(at))).all():
            base = base + ints((at - 1) * stride.array)
        else:
            remaining += [index, stride, extent]
    return Expr("pick", tuple(remaining), base) if remaining else load(base)


def apply(op: str, *operands: Operand) -> Expr:
    """Build an operation, computing at once whatever is known."""
    args = tuple(map(lift, operands))
    if op in ("add", "mul"):
        return combine(op, args)
    if op in RELAXED:
        return chain(op, args)
    if op == "written" and args[0].op == "written":
        return args[0]
    if op in BINDERS:
        bound = Expr(op, args)
        holes = {node for node in postorder(bound) if node.op == "hole"}
        holes -= {node.args[1] for node in postorder(bound) if node.op in BINDERS}
        return bound if holes or memory_reads(bound) else data(evaluate(bound, NOTHING))
    if all(arg.known for arg in args):
        return data(compute(op, [arg.array for arg in args]))
    if op == "ifelse" and args[0].known and len(taken := np.unique(args[0].array != 0)) == 1:
        return args[1] if taken[0] else args[2]
    if op == "pow" and args[1].number in (0, 1):
        return args[0] if args[1].number else ONE
    if op == "abs" and args[0].op == "mul" and args[0].args[0].number == -1:
        return apply("abs", combine("mul", args[0].args[1:]))
    return Expr(op, args)


def combine(op: str, operands: Iterable[Expr]) -> Expr:
    """A flat sum or product, with its one known argument first."""
    known = []
    args = []
    for operand in operands:
        for part in operand.args if operand.op == op else (operand,):
            if part.known:
                known.append(part)
            else:
                args.append(part)
    identity = ZERO if op == "add" else ONE
    if known:
        constant = _computed(op, known) if len(known) > 1 else known[0]
        if op == "mul" and constant.number == 0:
            return ZERO
        if constant.number != identity.number:
            args.insert(0, constant)
    if len(args) > 1:
        return Expr(op, tuple(args))
    return args[0] if args else identity


def _computed(op: str, known: list[Expr]) -> Expr:
    """The sum or the product of known arguments."""
    numbers = [arg.number for arg in known if arg.number is not None]
    if len(numbers) == len(known):
        return data(of_numbers(RELAXED.get(op, op), numbers))
    return data(compute(op, [arg.array for arg in known]))


def chain(op: str, operands: Iterable[Expr]) -> Expr:
    """A `plus` or a `times`, with only those simplifications that cannot change its rounding."""
    identity = ZERO if op == "plus" else ONE
    args: list[Expr] = []
    for operand in operands:
        if op == "times" and operand.number == 0:
            return ZERO
        if operand.number == identity.number:
            continue
        if not args and operand.op == op:
            args += operand.args
        elif len(args) == 1 and args[0].known and operand.known:
            args[0] = _computed(op, [args[0], operand])
        else:
            args.append(operand)
    if len(args) > 1:
        return Expr(op, tuple(args))
    return args[0] if args else identity


def total(terms: Iterable[Expr]) -> Expr:
    return combine("add", terms)


def product(factors: Iterable[Expr]) -> Expr:
    return combine("mul", factors)


def factors(expr: Expr) -> tuple[Expr, ...]:
    return expr.args if expr.op == "mul" else (expr,)


def coefficient(expr: Expr) -> tuple[Expr, Expr]:
    """Split into a known factor and the rest."""
    if expr.known:
        return expr, ONE
    if expr.op == "mul" and expr.args[0].known:
        return expr.args[0], product(expr.args[1:])
    return ONE, expr


def summands(expr: Expr) -> list[Expr]:
    """The terms of a sum, with known factors multiplied into the brackets."""
    if expr.op == "add":
        return [part for arg in expr.args for part in summands(arg)]
    if expr.op != "mul":
        return [expr]
    weight, rest = coefficient(expr)
    # An infinite factor stays outside, where a bracket of 0 can still cancel it.
    if rest.op == "add" and np.isfinite(weight.array).all():
        return [weight * part for part in summands(rest)]
    return [expr]


def postorder(*roots: Expr) -> list[Expr]:
    """Each distinct subexpression once, after its arguments."""
    check_time()
    if len(roots) != 1:
        return _walk(roots)
    (root,) = roots
    if root.below is None:
        root.below = _walk(root.args)
    return [*root.below, root]


def _walk(roots: tuple[Expr, ...]) -> list[Expr]:
    done: dict[bytes, Expr] = {}
    path: list[Expr] = []
    waiting = [iter(roots)]  # the roots, and then the arguments of each node on the path
    while waiting:
        for node in waiting[-1]:
            if node.key in done:
                continue
            if node.args:
                path.append(node)
                waiting.append(iter(node.args))
                break
            done[node.key] = node
        else:
            waiting.pop()
            if path:
                finished = path.pop()
                done[finished.key] = finished
    return list(done.values())


def fold(expr: Expr, visit: Callable[[Expr, list[Result]], Result]) -> Result:
    """Compute a result for each subexpression from those of its arguments."""
    results: dict[bytes, Result] = {}
    for node in postorder(expr):
        results[node.key] = visit(node, [results[arg.key] for arg in node.args])
    return results[expr.key]


def with_args(node: Expr, args: list[Expr]) -> Expr:
    """The node with other arguments, simplified as `apply` does."""
    if tuple(args) == node.args:
        return node
    return pick(node.array, args) if node.op == "pick" else apply(node.op, *args)


def rewrite(expr: Expr, rule: Callable[[Expr], Expr]) -> Expr:
    """Apply the rule to each subexpression, from the leaves up."""
    return fold(expr, lambda node, args: rule(with_args(node, args)))


def substitute(expr: Expr, replacements: Mapping[Expr, Expr]) -> Expr:
    if not replacements:
        return expr
    return fold(expr, lambda node, args: replacements.get(node) or with_args(node, args))


def take(expr: Expr, rows: Ints) -> Expr:
    """The expression over these rows of its plate."""

    def visit(node: Expr, args: list[Expr]) -> Expr:
        if node.uniform:
            return node
        array = node.array[rows] if len(node.array) > 1 else node.array
        if node.op == "pick":
            return pick(array, args)
        return apply(node.op, *args) if args else Expr(node.op, array=array)

    return expr if expr.uniform else fold(expr, visit)


def memory_reads(*roots: Expr) -> list[Expr]:
    """The leaves that read memory."""
    return [node for node in postorder(*roots) if node.op in ("load", "pick")]


def loads(*roots: Expr) -> list[Expr]:
    return [node for node in postorder(*roots) if node.op == "load"]


def columns(*roots: Expr) -> list[NDArray[Any]]:
    """The arrays in which the rows differ."""
    return [node.array for node in postorder(*roots) if len(node.array) > 1]


def possible_addresses(leaf: Expr) -> Ints:
    """All the addresses that a leaf may read, as a matrix with one row or one for each row."""
    addresses = leaf.array[:, None]
    if not leaf.args:
        return addresses
    for stride, extent in zip(leaf.args[1::3], leaf.args[2::3], strict=True):
        steps = np.minimum(np.arange(extent.array.max()), extent.array[:, None] - 1)
        addresses = addresses[:, :, None] + ints(steps * stride.array[:, None])[:, None, :]
        addresses = addresses.reshape(len(addresses), -1)
    return addresses


def locate(leaf: Expr, args: list[Floats]) -> tuple[Ints, NDArray[np.bool_]]:
    """The addresses that a leaf reads, given its arguments' values, and which are valid."""
    offset = np.zeros(1)
    valid = np.ones(1, dtype=bool)
    for index, stride, extent in zip(args[::3], args[1::3], args[2::3], strict=True):
        valid = valid & (index >= 1) & (index <= extent) & (index == np.floor(index))
        offset = offset + (index - 1) * stride
    return leaf.array + ints(np.where(valid, offset, 0)), valid


class Evaluation:
    """One evaluation with NumPy, in which each distinct subexpression is computed once."""

    def __init__(self, memory: Floats, holes: Mapping[Expr, Floats]) -> None:
        self.memory = memory
        self.holes = holes
        self.results = dict[bytes, Floats]()

    def value(self, node: Expr) -> Floats:
        if node.key not in self.results:
            self.results[node.key] = self._compute(node)
        return self.results[node.key]

    def _compute(self, node: Expr) -> Floats:
        if node.op == "data":
            return node.array
        if node.op == "load":
            return np.asarray(self.memory[node.array])
        if node.op == "hole":
            return self.holes[node]
        if node.op in BINDERS:
            body, variable, low, high = node.args

            def at(x: Floats) -> Floats:
                return evaluate(body, self.memory, {**self.holes, variable: x})

            return compute(node.op, [at, self.value(low), self.value(high)])
        args = [self.value(arg) for arg in node.args]
        if node.op == "pick":
            addresses, valid = locate(node, args)
            return np.where(valid, self.memory[addresses], np.nan)
        return compute(node.op, args)


def evaluate(expr: Expr, memory: Floats, holes: Mapping[Expr, Floats] | None = None) -> Floats:
    """Compute the expression with NumPy. The result may have one entry that serves all rows."""
    check_time()
    with np.errstate(all="ignore"):
        return Evaluation(memory, holes or {}).value(expr)
