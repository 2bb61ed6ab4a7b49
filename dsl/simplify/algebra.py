"""Identities that make an expression cheaper, or keep it accurate in the tails.

Each holds wherever the original is defined. Interval analysis supplies the signs.
"""

from collections.abc import Callable
from itertools import permutations

from bmodel.dsl.ir.expr import (
    ONE,
    ZERO,
    Expr,
    apply,
    coefficient,
    data,
    factors,
    fold,
    postorder,
    product,
    summands,
    total,
    with_args,
)
from bmodel.dsl.lowering.formulas import scalar_formula
from bmodel.dsl.simplify.ranges import Ranges
from bmodel.dsl.simplify.ties import GUARDS, in_order, may_turn_on_rounding, relaxed_node
from bmodel.stdlib.primitives import BELOW_ONE, PRIMITIVES, STIRLING_FROM, TINY
from bmodel.stdlib.tails import log_difference

_SYMMETRIC_LINKS = ("ilogit", "phi")  # inverse links for which 1 - f(x) = f(-x)


def _with_like_terms_added(expr: Expr) -> Expr:
    """The sum with its like terms added up, or just as it is if it has none."""
    parts = [coefficient(part) for part in summands(expr)]
    if len({rest for _, rest in parts}) == len(parts):
        return expr
    weights: dict[Expr, Expr] = {}
    for weight, rest in parts:
        weights[rest] = weights.get(rest, ZERO) + weight
    return total(weight * rest for rest, weight in weights.items())


def difference(expr: Expr) -> tuple[Expr, Expr] | None:
    """The a and b of a - b."""
    if expr.op == "add" and len(expr.args) == 2:
        for a, b in (expr.args, expr.args[::-1]):
            weight, rest = coefficient(b)
            if weight.number == -1:
                return a, rest
    return None


def _one_plus_exp(expr: Expr) -> Expr | None:
    """The x of 1 + exp(x)."""
    if expr.op != "add" or len(expr.args) != 2:
        return None
    first, second = expr.args
    return second.args[0] if first == ONE and second.op == "exp" else None


def _is_inverse_of_sum(expr: Expr) -> bool:
    return expr.op == "pow" and expr.args[1].number == -1 and expr.args[0].op == "add"


def _as_power(factor: Expr) -> tuple[Expr, float]:
    """The factor as a base and a fixed exponent."""
    if factor.op == "pow" and (exponent := factor.args[1].number) is not None:
        return factor.args[0], exponent
    return factor, 1


def _log_of_difference(a: Expr, b: Expr) -> Expr | None:
    """log(a - b) of two probabilities, in a form that does not cancel in the tails."""
    if a == ONE and b.op == "exp":
        return apply("log1mexp", b.args[0])
    if a.op != b.op or a.op not in _SYMMETRIC_LINKS:
        return None
    high = a.args[0]
    low = b.args[0]
    if a.op == "ilogit":
        return apply("log_ilogit", high) + apply("log_ilogit", -low) + apply("log1mexp", low - high)
    flip = apply("lt", 0, low)  # by symmetry, work in the lower tail
    ends = (apply("ifelse", flip, -low, high), apply("ifelse", flip, -high, low))
    result: Expr = scalar_formula(log_difference, *(apply("log_phi", end) for end in ends))
    return result


class Algebra:
    """Call it on an expression to have it simplified, from the leaves up.

    The method `on_<operation>` holds that operation's identities. It gets the node and its
    simplified arguments, and returns None if none applies.
    """

    def __init__(self, ranges: Ranges) -> None:
        self.ranges = ranges
        self.range = ranges.of
        self.done: dict[bytes, Expr] = {}

    def __call__(self, expr: Expr) -> Expr:
        if expr.key not in self.done:
            if expr.op in GUARDS and may_turn_on_rounding(expr, self.ranges):
                result = self.as_written(expr)
            else:
                result = self.by_identities(expr)
            self.done[expr.key] = self.done[result.key] = result
        return self.done[expr.key]

    def by_identities(self, expr: Expr) -> Expr:
        node = with_args(expr, [self(arg) for arg in expr.args])
        rule: Callable[..., Expr | None] | None = getattr(self, f"on_{node.op}", None)
        result = rule(node, *node.args) if rule else None
        return self.decided(node) if result is None or result == node else self(result)

    def as_written(self, expr: Expr) -> Expr:
        """The expression with what is known put in, and no identity applied."""

        def visit(node: Expr, args: list[Expr]) -> Expr:
            return self.on_load(node) if node.op == "load" else self.decided(in_order(node, args))

        return fold(expr, visit)

    def decided(self, node: Expr) -> Expr:
        """The value of a test, a rounding or a random index, if it has only one."""
        if node.op == "pick" or (node.op in PRIMITIVES and PRIMITIVES[node.op].stepwise):
            low, high, _ = self.range(node)
            if low[0] == high[0]:
                return data(low)
        return node

    def on_load(self, node: Expr) -> Expr:
        return self.ranges.memory.read(node.array)

    def on_written(self, node: Expr, *args: Expr) -> Expr:
        return relaxed_node(node, list(args))

    on_plus = on_times = on_written

    def on_add(self, node: Expr, *args: Expr) -> Expr:
        match difference(node):
            case (a, b) if a == ONE and b.op in _SYMMETRIC_LINKS:
                return apply(b.op, -b.args[0])
            case (a, b) if a == ONE and b.op == "icloglog":
                return apply("exp", -apply("exp", b.args[0]))
        if len(args) == 2 and args[0] == ONE and (share := self.share_in(-args[1])):
            part, rest = share
            return apply("div", rest, part + rest)
        for pair in (args, args[::-1]) if len(args) == 2 else ():
            if joined := self.under_one_link(*pair):
                return joined
        return self.with_rising_factorials(_with_like_terms_added(node))

    def under_one_link(self, first: Expr, second: Expr) -> Expr | None:
        """z f(a) + (1 - z) f(b) as f(z a + (1 - z) b), for an unknown indicator z and a link f."""
        if first.op != "mul" or second.op != "mul" or len(first.args) + len(second.args) > 4:
            return None
        z, yes = sorted(first.args, key=lambda arg: arg.op in _SYMMETRIC_LINKS)
        other, no = sorted(second.args, key=lambda arg: arg.op in _SYMMETRIC_LINKS)
        has_one_link = yes.op == no.op and yes.op in _SYMMETRIC_LINKS
        if has_one_link and difference(other) == (ONE, z) and self.range(z).binary:
            return apply(yes.op, z * yes.args[0] + other * no.args[0])
        return None

    def share_in(self, expr: Expr) -> tuple[Expr, Expr] | None:
        """The a and b of a / (a + b), where neither is negative."""
        if expr.op == "div":
            part, whole = expr.args
        elif inverses := [each for each in factors(expr) if _is_inverse_of_sum(each)]:
            part = product(each for each in factors(expr) if each is not inverses[0])
            whole = inverses[0].args[0]
        else:
            return None
        if whole.op != "add" or len(whole.args) != 2 or part not in whole.args:
            return None
        first, second = whole.args
        rest = second if part == first else first
        is_share = self.range(part).non_negative and self.range(rest).non_negative
        return (part, rest) if is_share else None

    def with_rising_factorials(self, expr: Expr) -> Expr:
        """Join each lgamma(a + x) - lgamma(a), whose terms cancel to rounding at a large a."""
        if sum(node.op == "lgamma" for node in postorder(expr)) < 2:
            return expr
        parts = summands(expr)
        gammas = [part for part in parts if coefficient(part)[1].op == "lgamma"]
        for first, second in permutations(gammas, 2):
            weight, larger = coefficient(first)
            opposite, smaller = coefficient(second)
            start = smaller.args[0]
            if opposite != -weight or self.range(start).high[0] < STIRLING_FROM:
                continue
            count = _with_like_terms_added(larger.args[0] - start)
            if self.range(count).non_negative and (count.known or self.range(count).whole):
                parts.remove(first)
                parts.remove(second)
                return total([*parts, weight * apply("log_rising", start, count)])
        return expr

    def on_mul(self, node: Expr, *args: Expr) -> Expr | None:
        powers: dict[Expr, float] = {}
        for factor in args:
            base, exponent = _as_power(factor)
            if base in powers:
                # Roots and reciprocals add their exponents only on a positive base.
                if min(exponent, powers[base]) < 1 and not self.range(base).positive:
                    return None
            powers[base] = powers.get(base, 0) + exponent
        if len(powers) < len(args):
            return product(base**exponent for base, exponent in powers.items())
        for link in (arg for arg in args if arg.op == "ilogit"):
            # ilogit(x) exp(-x) = ilogit(-x)
            if (odds := self(apply("exp", -link.args[0]))) in args:
                rest = (arg for arg in args if arg not in (link, odds))
                return product(rest) * apply("ilogit", odds.args[0])
        if len(exps := [arg for arg in args if arg.op == "exp" and not arg.uniform]) > 1:
            rest = (arg for arg in args if arg not in exps)
            return product(rest) * apply("exp", total(each.args[0] for each in exps))
        return None

    def on_div(self, node: Expr, a: Expr, b: Expr) -> Expr | None:
        if self.range(a).whole and self.range(b).whole:
            return None  # 3 / 10 is the double 0.3, and 3 * 0.1 is not
        # Otherwise 0/0 would become 0 * inf, which is 0.
        return a / b if self.range(a).non_zero or self.range(b).non_zero else None

    def on_pow(self, node: Expr, base: Expr, exponent: Expr) -> Expr | None:
        k = exponent.number
        if base.op == "exp":
            return apply("exp", base.args[0] * exponent)
        if k is None:
            stays_whole = self.range(node).whole  # 2^k is exact, and exp(k log(2)) is not
            if stays_whole or not self.range(base).positive:
                return None
            return apply("exp", exponent * apply("log", base))
        if k == -1 and (x := _one_plus_exp(base)) is not None:
            return apply("ilogit", -x)
        if base.op == "pow":
            inner_base, inner_exponent = base.args
            both_whole = k % 1 == 0 and self.range(inner_exponent).whole
            if both_whole or self.range(inner_base).non_negative:
                return inner_base ** (inner_exponent * k)
        if base.op == "mul" and k != 2 and all(self.range(each).positive for each in base.args):
            return product(each**k for each in base.args)
        return None

    def on_exp(self, node: Expr, x: Expr) -> Expr | None:
        return x.args[0] if x.op == "log" and self.range(x.args[0]).non_negative else None

    def on_log(self, node: Expr, x: Expr) -> Expr | None:
        if x.op == "exp":
            return x.args[0]
        if x.op in _SYMMETRIC_LINKS:
            return apply(f"log_{x.op}", x.args[0])
        if x.op == "icloglog":
            return apply("log1mexp", -apply("exp", x.args[0]))
        if share := self.share_in(x):
            return apply("log_ilogit", apply("log", share[0]) - apply("log", share[1]))
        if x.op == "pow" and self.range(x.args[0]).non_negative:
            return x.args[1] * apply("log", x.args[0])
        if x.op == "mul":
            return self.log_of_product(x)
        if (inner := _one_plus_exp(x)) is not None:
            return -apply("log_ilogit", -inner)
        sides = difference(x)
        return _log_of_difference(*sides) if sides else None

    def log_of_product(self, x: Expr) -> Expr | None:
        """A sum of logs, as far as the factors' signs allow."""
        all_non_negative = all(self.range(each).non_negative for each in x.args)

        def comes_out(factor: Expr) -> bool:
            # Of many sums that vary by row, one log of the product is cheaper than a log of each.
            is_cheap = factor.uniform or factor.op != "add" or len(x.args) == 2
            return is_cheap and (all_non_negative or self.range(factor).positive)

        apart = [each for each in x.args if comes_out(each)]
        rest = product(each for each in x.args if each not in apart)
        return total(apply("log", each) for each in [*apart, rest]) if apart else None

    def on_floor(self, node: Expr, x: Expr) -> Expr | None:
        return x if self.range(x).whole else None

    on_trunc = on_rint = on_floor

    def on_abs(self, node: Expr, x: Expr) -> Expr | None:
        return x if self.range(x).non_negative else None

    def on_eq(self, node: Expr, a: Expr, b: Expr) -> Expr | None:
        if a == b:
            return ONE
        return a if b == ONE and self.range(a).binary else None

    def on_ne(self, node: Expr, a: Expr, b: Expr) -> Expr | None:
        return a if b == ZERO and self.range(a).binary else None

    def on_le(self, node: Expr, a: Expr, b: Expr) -> Expr | None:
        if a == ZERO and (ends := difference(b)) and ends[0].op == ends[1].op in _SYMMETRIC_LINKS:
            return apply(node.op, ends[1].args[0], ends[0].args[0])
        if a.op == "abs" and b.number is not None and 0 < b.number < 1 and self.range(a).whole:
            return apply("eq", a.args[0], 0)
        if a.known or b.known:
            return None
        gap = b - a
        shorter = _with_like_terms_added(gap)
        return None if shorter == gap else apply(node.op, 0, shorter)

    on_lt = on_le

    def on_max(self, node: Expr, a: Expr, b: Expr) -> Expr | None:
        if {a.number, b.number} & {TINY, BELOW_ONE}:
            return None  # ranges ignore the rounding onto a bound that this is there to undo
        for small, large in ((a, b), (b, a)):
            if self.range(small).high[0] <= self.range(large).low[0]:
                return large if node.op == "max" else small
        return None

    on_min = on_max

    def on_ifelse(self, node: Expr, condition: Expr, yes: Expr, no: Expr) -> Expr | None:
        return yes if yes == no else None
