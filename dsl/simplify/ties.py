"""Keeping arithmetic as it is written, wherever a tie could turn on its last bit.

The binder lowers the user's `+` and `*` to `plus` and `times`, which keep their order and are never
fused. Simplification relaxes them to `add` and `mul`, except beneath a guard: a comparison of the
user's (marked `written`), a rounding, or a random index. There `k / 10 <= 0.3` must hold at k = 3.
"""

from collections.abc import Iterable, Sequence

from bmodel.dsl.ir.expr import (
    RELAXED,
    Expr,
    apply,
    coefficient,
    fold,
    memory_reads,
    possible_addresses,
    postorder,
    summands,
    with_args,
)
from bmodel.dsl.ir.flow import Flow, read_by
from bmodel.dsl.ir.graph import Term
from bmodel.dsl.ir.rows import mask_of
from bmodel.dsl.ir.steps import Assign, Call, Piece, Step
from bmodel.dsl.simplify.ranges import Ranges

GUARDS = ("written", "floor", "trunc", "rint", "pick")  # the operations that can turn on a tie
_COMPARISONS = ("lt", "le", "eq", "ne")
ARITHMETIC = ("plus", "times", "add", "mul", "div", "pow")
ORDERED = {relaxed: ordered for ordered, relaxed in RELAXED.items()}
"""The sum and the product that keep their order, by the names of those that need not."""


def relaxed_node(node: Expr, args: list[Expr]) -> Expr:
    """The node on these arguments, unmarked, and free to be reordered if a sum or a product."""
    if node.op == "written":
        return args[0]
    return apply(RELAXED[node.op], *args) if node.op in RELAXED else with_args(node, args)


def in_order(node: Expr, args: list[Expr]) -> Expr:
    """The node on these arguments, with the order of a sum or a product fixed as it now is."""
    is_negation = node.op == "mul" and len(args) == 2 and args[0].number == -1
    if node.op in ORDERED and not is_negation:
        return apply(ORDERED[node.op], *args)
    return with_args(node, args)


def unmarked(value: Expr) -> Expr:
    """A protected step's value, for a reader that decides for itself whether to relax it."""
    is_protected = value.op == "written" and value.args[0].op not in _COMPARISONS
    return value.args[0] if is_protected else value


def may_turn_on_rounding(guard: Expr, ranges: Ranges) -> bool:
    """Whether reordering the arithmetic beneath a guard could change its value with real mass."""
    if unmarked(guard) is not guard:
        return not ranges.of(guard).whole or _rounds([guard], ranges)
    if not _rounds(guard.args, ranges):
        return False
    return guard.op != "written" or not _is_never_tied(guard.args[0], ranges)


def _rounds(roots: Sequence[Expr], ranges: Ranges) -> bool:
    """Whether any arithmetic here, or behind a computed cell, is of more than whole numbers."""
    for node in postorder(*roots):
        is_computed = (
            node.op in ("load", "pick") and ranges.is_computed(possible_addresses(node)).any()
        )
        if (node.op in ARITHMETIC or is_computed) and not ranges.of(node).whole:
            return True
    return False


def _is_never_tied(comparison: Expr, ranges: Ranges) -> bool:
    """Whether some continuous unknown moves one side alone, so that a tie has probability zero."""
    if any(ranges.is_computed(possible_addresses(leaf)).any() for leaf in memory_reads(comparison)):
        return False
    left, right = (fold(side, relaxed_node) for side in comparison.args)
    parts = summands(right - left)
    for place, part in enumerate(parts):
        slope, leaf = coefficient(part)
        if leaf.op == "load" and slope.array.all() and ranges.continuous[leaf.array].all():
            others = memory_reads(*parts[:place], *parts[place + 1 :])
            if not any(
                (possible_addresses(other) == leaf.array[:, None]).any() for other in others
            ):
                return True
    return False


def protect_ties(steps: Sequence[Step], readers: Iterable[Piece], size: int) -> list[Step]:
    """The steps, with each row that a guard depends on marked as `written`.

    Whether a parameter is valid is no such tie, and must not cost a likelihood its algebra.
    """
    pieces = [each for each in readers if not (isinstance(each, Term) and each.kind == "parameter")]
    pieces += [piece for step in steps if isinstance(step, Assign) for piece in step.pieces]
    guards = (node for node in postorder(*(each.value for each in pieces)) if node.op in GUARDS)
    leaves = memory_reads(*(arg for guard in guards for arg in guard.args))
    rankings = [step for step in steps if _is_ranking(step)]
    guarded = mask_of(size, *map(possible_addresses, leaves)) | read_by(size, rankings)
    if not any(guarded[step.cells].any() for step in steps):
        return list(steps)
    guarded = Flow(steps, size).above(guarded)

    def marked(piece: Piece) -> list[Piece]:
        rows = guarded[piece.cells]
        kept = [part.to(apply("written", part.value)) for part in piece.where(rows)]
        return [*kept, *piece.where(~rows)]

    return [part for step in steps for part in step.mapped(marked)]


def _is_ranking(step: Step) -> bool:
    """Whether the step compares its inputs, as `rank` and `order` do."""
    return isinstance(step, Call) and step.routine.whole and not step.routine.random
