"""A latent normal field, and a normal stand-in for each likelihood that it enters.

The field is the unknowns whose priors are jointly normal, and which meet the data only through
predictors that are linear in them. With the stand-ins it has a normal full conditional.
A series or a map that meets the data in any other way has a stand-in for each of its elements.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from bmodel.dsl.conjugacy.gaussian import Quadratic, may_be_gaussian, quadratic_in
from bmodel.dsl.conjugacy.linear_forms import Linearity
from bmodel.dsl.conjugacy.statistics import Obstacle, terms_on
from bmodel.dsl.ir.expr import (
    Expr,
    factors,
    hole,
    load,
    postorder,
    product,
    substitute,
    summands,
    total,
)
from bmodel.dsl.ir.flow import Flow, read_by
from bmodel.dsl.ir.graph import Graph, Term, Unknown
from bmodel.dsl.ir.rows import Ints, concat_indices
from bmodel.dsl.ir.steps import Assign, Step
from bmodel.dsl.reductions.declined import Declined

RULE = "whitening"
FEWEST_SITES = 3  # in the largest plate of a field
LARGEST_FIXED_PRIOR = 96
LONG_COUPLING = 16  # a series or a map of this length is slow to sample as it is
FIRST_CURVATURE = 0.25  # of each row, until warm-up has measured it: the most of a binary outcome
SHIFT = hole("shift")


@dataclass(frozen=True)
class Predictor:
    """A linear function t of the field in each row of a term, which e t - h t^2 / 2 stands for."""

    value: Expr
    # The rows' log likelihood, if SHIFT is added to the predictor. With none, t is an element of
    # the field, and its likelihood is all of `Field.indirect`.
    likelihood: Expr | None
    curvature: Ints  # the cells of h
    linear_term: Ints  # the cells of e

    @property
    def stand_in(self) -> Expr:
        return load(self.linear_term) * self.value - 0.5 * load(self.curvature) * self.value**2


@dataclass(frozen=True)
class Field:
    """Some unknowns, and their normal full conditional under the stand-ins."""

    unknowns: tuple[Unknown, ...]  # at most one of them sums to zero
    predictors: tuple[Predictor, ...]
    quadratic: Quadratic
    indirect: tuple[Term, ...] = ()  # the terms in which no predictors could be found


def may_be_in_field(unknown: Unknown) -> bool:
    is_summed = unknown.geometry == "sum_zero" and len(unknown) == 1 and not unknown.scalar
    is_real = unknown.node.distribution.support.lower == -np.inf  # and so is no log of a node
    return is_summed or (is_real and may_be_gaussian(unknown))


def may_have_field(unknowns: Sequence[Unknown]) -> bool:
    return any(may_be_in_field(each) and each.table.size >= FEWEST_SITES for each in unknowns)


def longest_coupling(graph: Graph, unknowns: Sequence[Unknown]) -> int:
    """The most of these unknowns that one normal prior ties together, as in a series or a map.

    Small vectors with fixed priors do not count, since a dense metric can undo that.
    """
    plates = [each for each in unknowns if may_have_field([each])]
    if not plates:
        return 0
    size = graph.memory.size
    flow = Flow(graph.recoveries[0].steps, size)  # a node's arguments read the model's own steps
    lengths = [0]
    for plate in plates:
        parents = flow.above(read_by(size, [plate.node]))
        width = plate.node.table.shape[1]
        if parents[plate.node.cells].any():
            lengths.append(plate.table.size)
        elif width > LARGEST_FIXED_PRIOR or not graph.memory.known[parents].all():
            lengths.append(width)
    return max(lengths)


def find_field(graph: Graph, unknowns: Sequence[Unknown], declined: list[Declined]) -> Field | None:
    """The field among these unknowns, unless there is none or it needs no stand-in."""
    plates = sorted(filter(may_be_in_field, unknowns), key=lambda each: -each.table.size)
    if not plates:
        return None
    dependence = _Dependence(graph, plates)
    if dependence.obstacle():
        obstacles: list[Declined] = []
        members = _members(graph, plates, obstacles)
        coupled = [each for each in plates if longest_coupling(graph, [each]) >= LONG_COUPLING]
        if coupled and coupled[0] not in members and (field := _by_elements(graph, coupled)):
            return field
        declined += obstacles
        plates = members
        dependence = _Dependence(graph, plates)
    if not may_have_field(plates):
        return None
    terms, predictors = dependence.with_stand_ins()
    if not predictors:
        return None
    quadratic = dependence.quadratic(terms)
    if isinstance(quadratic, Obstacle):
        declined += [Declined(each, RULE, quadratic) for each in plates]
        return None
    return Field(tuple(plates), predictors, quadratic)


def _by_elements(graph: Graph, coupled: list[Unknown]) -> Field | None:
    """The field whose predictors are its own elements, if the priors of these plates are normal."""
    own = [each.node for each in coupled]
    priors = replace(graph, terms=tuple(term for term in graph.terms if term.node in own))
    plates = _members(priors, coupled, [])
    if len(plates) < len(coupled):
        return _by_elements(graph, plates) if plates else None
    dependence = _Dependence(priors, plates)
    terms, predictors = dependence.with_stand_ins()
    cells = concat_indices(each.cells for each in plates)
    elements = dependence.predictor(load(cells), None, len(cells))
    quadratic = dependence.quadratic((*terms, Term(cells, elements.stand_in, own[0])))
    if isinstance(quadratic, Obstacle):
        return None
    indirect = tuple(term for term in graph.terms if term.node not in own and not term.hard)
    return Field(tuple(plates), (*predictors, elements), quadratic, indirect)


def _members(graph: Graph, plates: list[Unknown], declined: list[Declined]) -> list[Unknown]:
    """Add the plates to a field in turn, each if it suits those before it."""
    members: list[Unknown] = []
    staying: list[Unknown] = []
    for plate in plates:
        if obstacle := _Dependence(graph, [*members, plate]).obstacle(staying):
            declined.append(Declined(plate, RULE, obstacle))
            staying.append(plate)
        else:
            members.append(plate)
    return members


class _Dependence:
    """How a graph's density depends on some plates."""

    def __init__(self, graph: Graph, plates: Sequence[Unknown]) -> None:
        self.graph = graph
        self.plates = plates
        cells = concat_indices(each.cells for each in plates)
        terms, _, self.steps = terms_on(graph, graph.mask(cells))
        # Bounds that were left to their own terms are seldom met, and need no stand-in.
        self.terms = [term for term in terms if not _is_fixed_bound(term)]
        self.linearity = Linearity(graph, cells, self.steps)

    def obstacle(self, staying: Sequence[Unknown] = ()) -> Obstacle | None:
        """Why they are no field, beside plates that are known to stay out of it."""
        if sum(each.geometry == "sum_zero" for each in self.plates) > 1:
            return Obstacle("another vector in the field sums to zero")
        for group in self.linearity.flow.groups:
            for step in (part for unit in group.units for part in unit.only(self.linearity.varies)):
                if group.links or not self._is_linear(step):
                    return Obstacle("it enters through a recursion or a function of an array")
        # Effects outside the field are non-centred, for which their parents must be known first.
        effects = [each.node for each in staying if len(each) >= FEWEST_SITES]
        own = [each.node for each in self.plates]
        for term in self.terms:
            if term.hard:
                return Obstacle("it must keep a condition", term.node)
            if term.node in effects:
                return Obstacle("it is a parent of effects outside the field", term.node)
            degrees = self.linearity.degrees(term.value)
            if degrees[term.value] > 2 and not self._ratio_in(term):
                if term.node in own and not self._is_jacobian(term):
                    return Obstacle("the prior would not be normal", term.node)
                if any(_multiplies(node, degrees) for node in postorder(self._split(term)[1])):
                    return Obstacle("it multiplies another part of the field", term.node)
        return None

    def quadratic(self, terms: tuple[Term, ...]) -> Quadratic | Obstacle:
        """The normal full conditional that these terms give the plates, in place of their own."""
        return quadratic_in(replace(self.graph, terms=terms, steps=tuple(self.steps)), self.plates)

    def _is_jacobian(self, term: Term) -> bool:
        """Whether it is the log of a ratio's divisor, which a stand-in can follow."""
        ratios = (self._ratio_in(each) for each in self.terms if each.node is term.node)
        inside = postorder(term.value)
        return any(ratio and ratio[0] in inside for ratio in ratios) and not any(
            node.op == "pow" for node in inside
        )

    def _is_linear(self, step: Step) -> bool:
        if not isinstance(step, Assign) or step.combine not in ("", "add"):
            return False
        return all(self._degree(piece.value) <= 1 for piece in step.pieces)

    def _degree(self, expr: Expr) -> int:
        return self.linearity.degrees(expr)[expr]

    def _split(self, term: Term) -> tuple[Expr, Expr]:
        """The summands that are linear or quadratic in the field, and those that are neither."""
        degrees = [(part, self._degree(part)) for part in summands(term.value)]
        exact = total(part for part, degree in degrees if 0 < degree <= 2)
        return exact, total(part for part, degree in degrees if degree > 2)

    def with_stand_ins(self) -> tuple[tuple[Term, ...], tuple[Predictor, ...]]:
        """The terms with all that is not quadratic replaced, and the predictors in that."""
        terms = []
        predictors: list[Predictor] = []
        for term in self.terms:
            if ratio := self._ratio_in(term):
                divisor, value = ratio
                # The curvature of this likelihood is the weight that the square needs.
                scale = self.predictor(divisor, -0.5 * (SHIFT / divisor) ** 2, len(term))
                terms.append(term.to(load(scale.curvature) * value))
                predictors.append(scale)
                continue
            exact, rest = self._split(term)
            own = list(self._predictors_in(rest, len(term)))
            terms.append(term.to(total([exact, *(each.stand_in for each in own)])))
            predictors += own
        return tuple(terms), tuple(predictors)

    def _predictors_in(self, likelihood: Expr, count: int) -> Iterator[Predictor]:
        """Linear parts that differ only in their signs or their offsets are one predictor."""
        shifted: dict[frozenset[Expr], dict[Expr, Expr]] = {}
        for part in _linear_parts(likelihood, self.linearity.degrees(likelihood)):
            if (opposite := self._varying_summands(-part)) in shifted:
                shifted[opposite][part] = part - SHIFT
            else:
                shifted.setdefault(self._varying_summands(part), {})[part] = part + SHIFT
        for alike in shifted.values():
            yield self.predictor(next(iter(alike)), substitute(likelihood, alike), count)

    def predictor(self, value: Expr, likelihood: Expr | None, count: int) -> Predictor:
        curvature, linear_term = (
            self.graph.memory.preset(np.full(count, first)) + np.arange(count)
            for first in (FIRST_CURVATURE, 0.0)
        )
        return Predictor(value, likelihood, curvature, linear_term)

    def _ratio_in(self, term: Term) -> tuple[Expr, Expr] | None:
        """The v and the w (u - m v)^2 of w (u / v - m)^2, as in a normal rate of growth.

        With a constant for the 1 / v^2 that is left over, the term is quadratic.
        """
        varying = [each for each in factors(term.value) if self._degree(each)]
        if len(varying) != 1 or varying[0].op != "pow" or varying[0].args[1].number != 2:
            return None
        parts = summands(varying[0].args[0])
        for inverse in (each for part in parts for each in factors(part)):
            if inverse.op == "pow" and inverse.args[1].number == -1:
                divisor = inverse.args[0]
                cleared = total(_times_divisor(part, inverse) for part in parts)
                if self._degree(divisor) == self._degree(cleared) == 1:
                    return divisor, substitute(term.value, {varying[0]: cleared**2})
        return None

    def _varying_summands(self, expr: Expr) -> frozenset[Expr]:
        return frozenset(part for part in summands(expr) if self._degree(part))


def _is_fixed_bound(term: Term) -> bool:
    is_inequality = term.kind == "support" and term.value.op == "lt"
    return is_inequality and {x for x in term.value.args if not x.known} == {load(term.cells)}


def _times_divisor(part: Expr, inverse: Expr) -> Expr:
    if inverse in factors(part):
        return product(each for each in factors(part) if each != inverse)
    return part * inverse.args[0]


def _linear_parts(expr: Expr, degrees: dict[Expr, int]) -> list[Expr]:
    """The largest subexpressions of degree 1."""
    above = (node for node in postorder(expr) if degrees[node] > 1)
    return list(dict.fromkeys(arg for node in above for arg in node.args if degrees[arg] == 1))


def _multiplies(node: Expr, degrees: dict[Expr, int]) -> bool:
    """Whether it is a polynomial in the field times more of it, which no stand-in would follow."""
    varying = [degrees[arg] for arg in node.args if degrees.get(arg)]
    return node.op == "mul" and len(varying) > 1 and min(varying) <= 2
