"""The steps that depend on a solver's own variables, as one expression in those variables."""

from collections.abc import Callable, Mapping, Sequence
from functools import reduce

import numpy as np

from bmodel.dsl.ir.expr import (
    BINDERS,
    RELAXED,
    ZERO,
    Expr,
    apply,
    combine,
    data,
    fold,
    loads,
    pick,
    possible_addresses,
    postorder,
    product,
    take,
    with_args,
)
from bmodel.dsl.ir.flow import Flow
from bmodel.dsl.ir.memory import Memory
from bmodel.dsl.ir.rows import Ints, Mask, broadcast_rows, equal_pairs, ints
from bmodel.dsl.ir.steps import Assign, Call, Step
from bmodel.dsl.ir.system import BLOCK
from bmodel.dsl.lowering.builder import Misuse
from bmodel.grammar.errors import Code
from bmodel.stdlib.routines.vectors import INTERPOLATE

LARGEST_TABLE = 2000  # entries, among which an index that depends on time may choose


class Unlike(Exception):
    """The rows' functions differ in form. Those with the same label may be alike."""

    def __init__(self, labels: Ints | Mask) -> None:
        super().__init__()
        self.labels = ints(labels)


def common(column: Ints | Mask) -> int:
    """The value that all rows must share."""
    if (column != column[0]).any():
        raise Unlike(column)
    return int(column[0])


class Body:
    """Writes cells out in full, for some rows of a call.

    `inner` marks all that depends on any solver's variables, and `blocks` the cells that stand
    for the number of a block. `variables` has each placeholder's cell in each row.
    """

    def __init__(
        self,
        memory: Memory,
        flow: Flow[Step],
        inner: Mask,
        blocks: Mask,
        variables: Mapping[Expr, Ints],
    ) -> None:
        self._memory = memory
        self._flow = flow
        self._inner = inner
        self._blocks = blocks
        self._variables = variables
        self._count = len(next(iter(variables.values())))
        self._done: dict[bytes, Expr | None] = {}  # None while it is being written out

    def of(self, cells: Ints) -> Expr:
        """The expression of one cell in each row."""
        cells = broadcast_rows(cells, self._count)
        if not common(self._inner[cells]):
            return self._memory.read(cells)
        key = cells.tobytes()
        if key not in self._done:
            self._done[key] = None
            self._done[key] = self._definition(cells)
        if (expr := self._done[key]) is None:
            name = self._memory.name(int(cells[0]))
            raise Misuse(f"needs {name}, which depends on itself", code=Code.CYCLE)
        return expr

    def _definition(self, cells: Ints) -> Expr:
        for placeholder, own in self._variables.items():
            if common(cells == own):
                return placeholder
        if common(self._blocks[cells]):
            return BLOCK
        owner = common(ints(self._flow.owner[cells]))
        if owner < 0:
            name = self._memory.name(int(cells[0]))
            message = f"has a function that depends on {name}, which is not one of its variables"
            raise Misuse(message, code=Code.UNDEFINED)
        step = self._flow.units[owner]
        return (
            self._assigned(step, cells) if isinstance(step, Assign) else self._called(step, cells)
        )

    def _assigned(self, step: Assign, cells: Ints) -> Expr:
        parts = []
        for piece in step.pieces:
            rows, places = equal_pairs(cells, piece.cells)
            each = common(np.bincount(rows, minlength=self._count))
            parts += [fold(take(piece.value, places[k::each]), self._visit) for k in range(each)]
        if step.combine in ("add", "mul"):
            return combine(step.combine, parts)
        return reduce(lambda a, b: apply(step.combine, a, b), parts)

    def _called(self, step: Call, cells: Ints) -> Expr:
        if step.routine is not INTERPOLATE:
            message = f"cannot apply {step.routine.name} to its own variables"
            raise Misuse(message, code=Code.UNSUPPORTED)
        rows = equal_pairs(cells, step.outputs)[1]
        _check_table(common(step.sizes[rows]))
        size = common(step.input_sizes[rows])
        x, extrapolates, *table = (self.of(step.inputs[rows] + k) for k in range(size))
        return _interpolation(x, extrapolates, table[: len(table) // 2], table[len(table) // 2 :])

    def _visit(self, node: Expr, args: list[Expr]) -> Expr:
        if node.op == "load":
            return self.of(node.array)
        if node.op == "pick":
            is_inner = _has_variables(*args) or self._inner[possible_addresses(node)].any()
            return self._picked(node.array, args) if is_inner else pick(node.array, args)
        if not _has_variables(*args):
            return with_args(node, args)
        if node.op in BINDERS and any(self._inner[x.array].any() for x in loads(node)):
            message = "cannot apply this quantile or distribution function to its own variables"
            raise Misuse(message, code=Code.UNSUPPORTED)
        if node.op == "written":
            return args[0]
        if node.op == "div" and not _has_variables(args[1]):
            return product([args[0], args[1] ** -1])
        return apply(RELAXED.get(node.op, node.op), *args)

    def _picked(self, base: Ints, triples: Sequence[Expr]) -> Expr:
        """A pick, as a choice among all that it may read."""
        if not triples:
            return self.of(base)
        index, stride, extent, *rest = triples
        size = common(ints(extent.array))
        _check_table(size)
        options = [self._picked(base + ints(k * stride.array), rest) for k in range(size)]
        outside = data(np.nan)
        return _choice(lambda k: apply("lt", index, k), [outside, *options, outside])


def _has_variables(*exprs: Expr) -> bool:
    return any(node.op == "hole" for node in postorder(*exprs))


def _check_table(size: int) -> None:
    if size > LARGEST_TABLE:
        message = f"looks up a table of {size:,} values, over the limit of {LARGEST_TABLE:,}"
        raise Misuse(message, code=Code.LIMIT)


def _choice(is_before: Callable[[int], Expr], options: Sequence[Expr], first: int = 0) -> Expr:
    """The last option that does not fail the test `is_before`, by bisection."""
    if len(set(options)) == 1:
        return options[0]
    half = len(options) // 2
    early = _choice(is_before, options[:half], first)
    late = _choice(is_before, options[half:], first + half)
    return apply("ifelse", is_before(first + half), early, late)


def _interpolation(x: Expr, extrapolates: Expr, xs: list[Expr], ys: list[Expr]) -> Expr:
    """`interp.lin`, as a line through a point that is chosen by comparing x with the grid."""
    slopes = [(ys[k + 1] - ys[k]) / (xs[k + 1] - xs[k]) for k in range(len(xs) - 1)] or [ZERO]
    slopes = [extrapolates * slopes[0], *slopes[: len(xs) - 1], extrapolates * slopes[-1]]
    start, level, slope = (
        _choice(lambda k: apply("lt", x, xs[k - 1]), options)
        for options in ([xs[0], *xs], [ys[0], *ys], slopes)
    )
    return level + slope * (x - start)
