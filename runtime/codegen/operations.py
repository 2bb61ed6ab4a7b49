"""Each operation of an expression as instructions."""

import math
from collections.abc import Callable, Iterable, Sequence
from functools import partial, reduce

import numpy as np

from bmodel.dsl.ir.arithmetic import LONGEST_SERIES, MAGNITUDE
from bmodel.dsl.ir.expr import BINDERS, Expr, postorder
from bmodel.dsl.ir.rows import Mask
from bmodel.dsl.lowering.formulas import scalar_formula
from bmodel.runtime.codegen.assembly import Assembly, Carried, Register
from bmodel.runtime.codegen.derivatives import kept, softmax
from bmodel.runtime.codegen.vector_math import INLINE
from bmodel.stdlib.native.foreign import SCIPY_PREFIX
from bmodel.stdlib.primitives import PRIMITIVES

INTRINSICS = {"abs": "fabs", "floor": "floor", "trunc": "trunc", "rint": "rint"}
EASY_POWERS = frozenset(k / 2 for k in range(-8, 17))  # which products and a square root make
# The numbers that go in the code, where LLVM can simplify with them. All others go in the job.
LITERALS = frozenset({0, 1, -1, 2, -2, 0.5, -0.5, math.inf, -math.inf})
TERMS_PER_CHAIN = 6  # of a long sum
EASY_POWER_COST = 10
BINDER_COST = 4500  # instructions, for a loop whose length is not known


def expand_primitives(expr: Expr) -> Expr:
    """Write out the primitives that are formulas in others, so that they share their parts."""
    return expansions([expr])[expr]


def expansions(roots: Sequence[Expr]) -> dict[Expr, Expr]:
    """What `expand_primitives` makes of each subexpression."""
    expanded: dict[Expr, Expr] = {}
    for node in postorder(*roots):
        expanded[node] = _expanded(node, [expanded[arg] for arg in node.args])
    return expanded


def _expanded(node: Expr, args: list[Expr]) -> Expr:
    if node.op == "logsumexp":
        return kept(softmax(args)[0])
    if node.op in PRIMITIVES and (formula := PRIMITIVES[node.op].expansion):
        return kept(scalar_formula(formula, *args))
    same = all(new.key == old.key for new, old in zip(args, node.args, strict=True))
    return node if same else Expr(node.op, tuple(args), node.array)


def is_call(node: Expr) -> bool:
    """Whether it needs a library function or a loop of its own, which rules out vectors."""
    if node.op == "pow":
        return node.args[1].number not in EASY_POWERS
    primitive = PRIMITIVES.get(node.op)
    return node.op in BINDERS or bool(
        primitive and node.op not in INLINE and (primitive.libm or primitive.scipy)
    )


def cost_of(node: Expr, lanes: int) -> float:
    """The instructions for one node, on vectors of this many lanes."""
    if node.op in BINDERS:
        return BINDER_COST
    if node.op == "pick":
        return 2 * len(node.args) + 4 * lanes
    if node.op in ("div", "pow") and node.args[1].number == 2:
        return 1  # a multiplication
    if node.op == "pow" and not is_call(node):
        return EASY_POWER_COST
    if node.op in PRIMITIVES:
        return PRIMITIVES[node.op].cost
    if not node.args or node.op == "keep":
        return 0.5
    return len(node.args) - 1  # a sum or a product


def vector_lines(node: Expr, lanes: int) -> float:
    """The lines of code that a node needs for a vector, and not for a number."""
    is_written_out = node.op in INLINE and PRIMITIVES[node.op].libm
    return cost_of(node, lanes) if is_written_out or node.op == "pick" else 0


def _may_be_non_finite(node: Expr, computed: Mask, non_finite: set[Expr]) -> bool:
    if node.op == "data":
        return not np.isfinite(node.array).all()
    if node.op == "load":
        return bool(computed[node.array].any())
    if node.op in ("pick", *BINDERS):
        return True
    if primitive := PRIMITIVES.get(node.op):
        if primitive.stepwise and primitive.limits == (0, 1):
            return False
        is_square = node.op == "pow" and node.args[1].number == 2
        if not (primitive.stays_finite or is_square):
            return True
    return any(arg in non_finite for arg in node.args)


def possibly_non_finite(nodes: Iterable[Expr], computed: Mask) -> set[Expr]:
    """Those of some nodes in postorder that may be infinite or NaN, while unknowns are finite."""
    found: set[Expr] = set()
    for node in nodes:
        if _may_be_non_finite(node, computed, found):
            found.add(node)
    return found


def _as_number(value: Register) -> Register:
    return value.choose(1.0, 0.0) if value.kind == "i1" else value


def _as_truth(value: Register) -> Register:
    return value if value.kind == "i1" else value.code.compare("ne", value, 0)


def _power(x: Register, k: float) -> Register:
    """x to one of the EASY_POWERS, other than 0."""
    if k < 0:
        return 1 / _power(x, -k)
    if k == 0.5:
        return x.code.intrinsic("sqrt", x)
    if k == 1:
        return x
    if k % 2 == 0:
        half = _power(x, k / 2)
        return half * half
    rest = k % 1 or 1
    return _power(x, k - rest) * _power(x, rest)


def _unfused(instruction: str, first: Register, second: Register) -> Register:
    """A sum or a product that is rounded on its own, never as half of a fused multiply-add."""
    a, b = first.code.alike(first, second)
    return a.code.emit(f"{instruction} {a}, {b.name}", a.kind, a.lanes)


COMBINERS: dict[str, Callable[[Register, Register], Register]] = {
    "add": lambda a, b: a + b,
    "mul": lambda a, b: a * b,
    "min": lambda a, b: a.code.intrinsic("minimum", a, b),
    "max": lambda a, b: a.code.intrinsic("maximum", a, b),
}


def _extreme(node: Expr, args: list[Register]) -> Register:
    """A min or a max. Against a constant, one comparison is enough to keep a NaN."""
    if not any(arg.known for arg in node.args):
        return COMBINERS[node.op](*args)
    limit, x = args if node.args[0].known else reversed(args)
    beyond = x > limit if node.op == "min" else x < limit
    return beyond.choose(limit, x)


class Operations:
    """Computes expressions whose leaves are in `values` already."""

    def __init__(self, code: Assembly, non_finite: set[Expr], values: dict[Expr, Register]) -> None:
        self.code = code
        self.non_finite = non_finite
        self.values = values

    def inner(self, more: dict[Expr, Register]) -> "Operations":
        """A copy with more leaves, for inside a loop, whose registers must not outlive it."""
        return Operations(self.code, self.non_finite, self.values | more)

    def number(self, node: Expr) -> Register:
        return _as_number(self.value(node))

    def value(self, node: Expr) -> Register:
        """The node's register, which is a truth value if the node is a test."""
        if node not in self.values:
            self.values[node] = self._compute(node)
        return self.values[node]

    def _compute(self, node: Expr) -> Register:
        match node.op:
            case "add":
                return self._on_add(node)
            case "mul":
                return self._on_mul(node)
            case "plus":
                return reduce(partial(_unfused, "fadd"), map(self.number, node.args))
            case "times":
                return self._on_times(node)
            case "written":
                return self.value(node.args[0])
            case "pick":
                return self._on_pick(node)
            case "bisect":
                return self._on_bisect(node)
            case "log_series":
                return self._on_log_series(node)
            case "and" | "or":
                return self.code.binary(node.op, *(_as_truth(self.value(x)) for x in node.args))
            case "ifelse":
                return _as_truth(self.value(node.args[0])).choose(*map(self.number, node.args[1:]))
        return self._on_numbers(node, [self.number(arg) for arg in node.args])

    def _on_numbers(self, node: Expr, args: list[Register]) -> Register:
        """An operation that needs all its arguments as numbers."""
        op = node.op
        x = args[0]
        match op:
            case "lt" | "le" | "eq" | "ne":
                return self.code.compare(op, *args)
            case "min" | "max":
                return _extreme(node, args)
            case "pow" if node.args[1].number in EASY_POWERS:
                return _power(x, node.args[1].array[0])
            case "keep":
                return x
            case "div":
                return x / args[1]
            case "defined":
                return (x > -math.inf).choose(x, -math.inf)
        if op in INTRINSICS:
            return self.code.intrinsic(INTRINSICS[op], x)
        primitive = PRIMITIVES[op]
        if op in INLINE and (x.lanes > 1 or not primitive.libm):
            return INLINE[op](x)
        if primitive.libm:
            return self.code.call(primitive.libm, args)
        return self.code.call(SCIPY_PREFIX + primitive.scipy, [*args, "i32 0"])  # Cython's flag

    def _on_add(self, node: Expr) -> Register:
        parts = sorted(map(self.number, node.args), key=lambda part: part.lanes)
        # Two or more chains, so that a long inner product does not wait on itself.
        count = 1 + len(parts) // TERMS_PER_CHAIN
        chains = [reduce(COMBINERS["add"], parts[k::count]) for k in range(count)]
        return reduce(COMBINERS["add"], chains)

    def _on_mul(self, node: Expr) -> Register:
        negated = node.args[0].number == -1
        values = {
            place: self.value(arg) for place, arg in enumerate(node.args) if place or not negated
        }
        numbers = sorted(
            (value for value in values.values() if value.kind != "i1"),
            key=lambda value: value.lanes,
        )
        result = reduce(COMBINERS["mul"], numbers) if numbers else self.code.constant(1)
        return self._zero_if_any_is(node, values, -result if negated else result)

    def _on_times(self, node: Expr) -> Register:
        result = reduce(partial(_unfused, "fmul"), map(self.number, node.args))
        return self._zero_if_any_is(node, dict(enumerate(map(self.value, node.args))), result)

    def _zero_if_any_is(
        self, node: Expr, values: dict[int, Register], result: Register
    ) -> Register:
        """A product's result, made zero where a factor is. `values` has the factors by place."""
        risky = [place for place in values if node.args[place] in self.non_finite]
        for place, value in values.items():
            arg = node.args[place]
            if value.kind == "i1" or (set(risky) - {place} and not (arg.known and arg.array.all())):
                result = _as_truth(value).choose(result, 0)
        return result

    def locate(self, node: Expr) -> tuple[Register, Register]:
        """A pick's addresses, and which are valid. The others are its bases."""
        args = [self.number(arg) for arg in node.args]
        offsets = []
        checks = []
        for index, stride, extent in zip(args[::3], args[1::3], args[2::3], strict=True):
            checks += [
                index >= 1,
                index <= extent,
                self.code.intrinsic("floor", index).equals(index),
            ]
            offsets.append((index - 1) * stride)
        valid = reduce(lambda a, b: a & b, checks)
        base = self.values[Expr("base", array=node.array)]
        offset = valid.choose(reduce(COMBINERS["add"], offsets), 0)
        return base + offset.cast("fptosi", "i64"), valid

    def _on_pick(self, node: Expr) -> Register:
        at, valid = self.locate(node)
        lanes = [self.code.memory.at(at.lane(k)).load() for k in range(at.lanes)]
        return valid.choose(self.code.vector(lanes), math.nan)

    def _on_bisect(self, node: Expr) -> Register:
        """See `dsl.ir.arithmetic.bisect`."""
        body, variable, low, high = node.args

        def flipped(bits: Register) -> Register:
            return bits ^ ((bits >> 63) & int(MAGNITUDE))

        def halve(_: Register, ends: Carried) -> Carried:
            below, above = ends
            middle = (below | above) - ((below ^ above) >> 1)
            x = flipped(middle).cast("bitcast", "double")
            found = _as_truth(self.inner({variable: x}).value(body))
            return [
                (found | middle.equals(above)).choose(below, middle),
                found.choose(middle, above),
            ]

        below, above = (flipped(self.number(end).cast("bitcast", "i64")) for end in (low, high))
        _, least = self.code.loop(0, 64, halve, [below - 1, above])
        return flipped(least).cast("bitcast", "double")

    def _on_log_series(self, node: Expr) -> Register:
        body, variable, low, high = node.args
        first = self.number(low)
        code = self.code
        feasible = self.number(high) - first < LONGEST_SERIES
        span = feasible.choose(self.number(high) - first + 1, 0)
        count = code.intrinsic("floor", code.intrinsic("maxnum", span, 0))

        def add(step: Register, sums: Carried) -> Carried:
            term = self.inner({variable: first + step.cast("sitofp", "double")}).number(body)
            peak = COMBINERS["max"](sums[0], term)
            least = COMBINERS["min"](sums[0], term)
            rest = code.call("log1p", [code.call("exp", [least - peak])])
            return [peak.equals(-math.inf).choose(peak, peak + rest)]

        (total,) = code.loop(0, count.cast("fptosi", "i64"), add, [code.constant(-math.inf)])
        return feasible.choose(total, math.nan)
