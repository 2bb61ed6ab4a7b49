"""A bound on what can lie between the nodes of a quadrature rule.

A rule's estimate of its own error rests on the values at its nodes, and a narrow peak may touch
none. A peak can only come from an operation with a scale of its own, such as `exp` or a
comparison. So interval arithmetic must show that each of those stays, all over a panel, near the
values that the nodes saw. Where it cannot, the error is the mass of that region times the width of
the integrand's limits there.
"""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bmodel.dsl.exact.integration.enclosure import Enclosure, width_of
from bmodel.dsl.exact.integration.jumps import Panels, is_flat, is_step, switch_of
from bmodel.dsl.exact.variables import (
    Points,
    RandomVariable,
    at_rows,
    normal_mass,
    symbols_in,
    values_at,
)
from bmodel.dsl.ir.expr import ONE, Expr, apply, postorder, product
from bmodel.dsl.ir.rows import Floats, Ints, Mask, broadcast_rows
from bmodel.dsl.lowering.laws import choose

# These have no scale of their own: what they make of a smooth argument shows from afar.
SCALE_FREE = ("log", "log1p", "div", "pow")
MILD_EXPONENT = 8  # a higher power can underflow on both sides of a peak
KINKS = ("abs", "min", "max")
ROUNDS = 60  # of halving
# The search may hold so many boxes, and so many more for each panel.
FREE_BOXES = 60_000
BOXES_PER_PANEL = 8
MARGIN = 0.5  # how far an operation may go past the values seen, as a share of their range
ROUNDING = 1e-12


@dataclass(frozen=True)
class IntervalOperations:
    """The parts of an integrand that a variable moves, by what must be checked of each."""

    curved: list[Expr]  # the rule must resolve each of these on its own scale
    sharp: list[Expr]  # these must stay near the values seen
    overlaps: list[Expr]  # products of sharp factors, which must not rise far above those values


def _is_scale_free(node: Expr) -> bool:
    if node.op == "pow":
        exponent = node.args[1].number
        return exponent is not None and abs(exponent) <= MILD_EXPONENT
    return node.op in SCALE_FREE


def operations_of(
    roots: list[Expr], moving: set[Expr], later: Sequence[RandomVariable]
) -> IntervalOperations:
    """Sort the operations that the moving symbols reach by what must be checked of each.

    Jumps and kinks in the first variable alone are left out, since they lie between its panels.
    """
    later_symbols = {each.symbol for each in later}
    continuous = (moving | later_symbols) - {each.symbol for each in later if each.discrete}

    def has_equation(expr: Expr) -> bool:
        """Continuous values are equal only on a curve, which has no mass for a node to see."""
        equations = (node for node in postorder(expr) if node.op in ("eq", "ne", "equation"))
        return any(not is_flat(arg, continuous) for node in equations for arg in node.args)

    def has_scale(expr: Expr) -> bool:
        inner = (node for node in postorder(expr) if node.args)
        return any(node.op not in ("add", "mul") and not _is_scale_free(node) for node in inner)

    found = IntervalOperations([], [], [])
    for node, guard in _guarded_nodes(roots, moving, continuous):
        is_mixed = bool(symbols_in(node) & later_symbols)
        if node.op in ("add", "ifelse"):
            continue
        if node.op == "mul":
            factors = [arg for arg in node.args if has_scale(arg) and not has_equation(arg)]
            if is_mixed and len(factors) > 1:
                found.overlaps.append(choose(guard, product(factors), 0))
        elif is_step(node) or node.op in KINKS:
            if is_mixed and not has_equation(node):
                found.sharp.append(choose(guard, switch_of(node) or ONE, 0))
        elif not _is_scale_free(node):
            found.curved.append(choose(guard, node, 0))
            found.sharp.append(found.curved[-1])
        elif not is_mixed:  # integrating over the later variables smooths the others
            found.curved.append(choose(guard, node, 0))
    return found


def _guarded_nodes(
    roots: list[Expr], moving: set[Expr], continuous: set[Expr]
) -> list[tuple[Expr, Expr]]:
    """Each operation whose size matters, with the condition under which its branch is taken."""
    found = [(root, ONE) for root in roots]
    reached = set(found)
    for node, guard in found:
        below = [(arg, guard) for arg in node.args]
        if is_step(node):
            below = [(arg, guard) for arg in node.args if is_flat(arg, continuous)]
        elif node.op == "ifelse":
            condition, yes, no = node.args
            below[1:] = [(yes, guard * condition), (no, guard * apply("eq", condition, 0))]
        found += [each for each in dict.fromkeys(below) if each not in reached]
        reached.update(below)
    return [(node, guard) for node, guard in found if node.args and symbols_in(node) & moving]


class Boxes(NamedTuple):
    """Boxes in the space of the variables, whose axes are normal scores or counts' own values."""

    owners: Ints  # the panel that each box is part of
    start: Floats  # this and the next have a line for each variable
    end: Floats

    def where(self, keep: Mask | Ints) -> "Boxes":
        return Boxes(self.owners[keep], self.start[:, keep], self.end[:, keep])

    def halved(self, axis: int, chosen: Mask, discrete: bool) -> "Boxes":
        """With each of the chosen boxes cut in two along the axis."""
        middle = (self.start[axis, chosen] + self.end[axis, chosen]) / 2
        second = self.where(chosen)
        second.start[axis] = np.floor(middle) + 1 if discrete else middle
        end = self.end.copy()
        end[axis, chosen] = np.floor(middle) if discrete else middle
        return Boxes(
            np.hstack([self.owners, second.owners]),
            np.hstack([self.start, second.start]),
            np.hstack([end, second.end]),
        )


class PeakSearch:
    """Branch and bound for what the nodes missed, over the first variable and all later ones."""

    def __init__(
        self,
        expr: Expr,
        variables: Sequence[RandomVariable],
        operations: IntervalOperations,
        points: Points,
    ) -> None:
        self.variables = variables
        self.points = points
        self.checked = [*operations.sharp, *operations.overlaps]
        self.first_overlap = len(operations.sharp)
        self.enclosure = Enclosure([expr, *self.checked], {each.symbol for each in variables})

    def _allowed(self, least: Floats, most: Floats) -> tuple[Floats, Floats]:
        """The limits that each checked operation must keep to, given those seen in each panel."""
        size = np.maximum(np.abs(least), np.abs(most))
        margin = MARGIN * (most - least) + ROUNDING * size
        lowest = least - margin
        highest = most + margin
        overlaps = slice(self.first_overlap, None)
        highest[overlaps] = (1 + MARGIN) * size[overlaps]
        lowest[overlaps] = -highest[overlaps]
        return lowest, highest

    def _corners(self, panels: Panels, boxes: Boxes) -> list[Points]:
        """The variables' values at each corner of the boxes."""
        rows, low, high = panels.where(boxes.owners)
        corners = [at_rows(self.points, rows)]
        for axis, variable in enumerate(self.variables):
            extended = []
            for corner, ends in itertools.product(corners, (boxes.start, boxes.end)):
                x = ends[axis] if variable.discrete else variable.inside(ends[axis], corner)
                if axis == 0:
                    x = np.clip(x, low, high)
                extended.append(corner | {variable.symbol: x})
            corners = extended
        return corners

    def _split(self, boxes: Boxes) -> Boxes:
        """Halve each box along its counts, and along the widest of its scores."""
        scores = [axis for axis, each in enumerate(self.variables) if not each.discrete]
        for axis, variable in enumerate(self.variables):
            widths = boxes.end - boxes.start
            narrowest = 1 if variable.discrete else widths[scores].max(axis=0)
            boxes = boxes.halved(axis, widths[axis] >= narrowest, variable.discrete)
        return boxes

    def _weights(self, boxes: Boxes, width: Floats) -> Floats:
        """The most that the integral over each box can be wrong by."""
        mass = np.ones(len(boxes.owners))
        for variable, start, end in zip(self.variables, boxes.start, boxes.end, strict=True):
            if not variable.discrete:
                mass *= normal_mass(start, end)
        if any(each.parents for each in self.variables[1:]):
            width = np.maximum(width, 1)  # a later variable's law may itself hide values
        return np.where(mass > 0, mass * width, 0)

    def error(
        self,
        panels: Panels,
        boxes: Boxes,
        seen: tuple[Floats, Floats],
        unresolved: Mask,
        negligible: Floats,
    ) -> Floats:
        """A bound on what the nodes missed in each panel.

        `boxes` has one for each panel, and `seen` the extremes of the checked operations there.
        The `unresolved` panels count in full.
        """
        count = len(panels.rows)
        errors = np.zeros(count)
        lowest, highest = self._allowed(*seen)
        for turn in range(ROUNDS):
            corners = self._corners(panels, boxes)
            low = {name: np.min([each[name] for each in corners], axis=0) for name in corners[0]}
            high = {name: np.max([each[name] for each in corners], axis=0) for name in corners[0]}
            integrand, *limits = self.enclosure(low, high)
            values = values_at(self.checked, corners[0], len(boxes.owners))
            is_missed = unresolved[boxes.owners]
            is_doubtful = is_missed.copy()
            for line, (least, most, _) in enumerate(limits):
                floor = lowest[line, boxes.owners]
                ceiling = highest[line, boxes.owners]
                is_doubtful |= (least < floor) | (most > ceiling)
                is_missed |= (values[line] < floor) | (values[line] > ceiling)
            weights = self._weights(boxes, broadcast_rows(width_of(integrand), len(boxes.owners)))
            totals = np.bincount(boxes.owners, np.where(is_doubtful, weights, 0), count)
            is_done = (totals <= negligible) | (np.bincount(boxes.owners, is_missed, count) > 0)
            boxes = boxes.where(is_doubtful & ~is_done[boxes.owners] & (weights > 0))
            if len(boxes.owners) > FREE_BOXES + BOXES_PER_PANEL * count or turn == ROUNDS - 1:
                return errors + totals
            errors += np.where(is_done, totals, 0)
            if not len(boxes.owners):
                break
            boxes = self._split(boxes)
        return errors
