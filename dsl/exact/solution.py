"""A posterior in closed form: for each value of any discrete unknowns that matter, its parts."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import product

import numpy as np

from bmodel.dsl.exact.closed_forms.fractions import is_rational
from bmodel.dsl.exact.closed_forms.network import Network
from bmodel.dsl.exact.closed_forms.normal import NormalPart, integrate_normals
from bmodel.dsl.exact.closed_forms.parts import (
    ArrayPart,
    ScalarPart,
    entangled,
    independent_parts,
    refusal,
)
from bmodel.dsl.exact.closed_forms.screening import MOST_CASES, case_count, is_finite, is_mixed
from bmodel.dsl.exact.closed_forms.tabulation import FiniteVariables
from bmodel.dsl.exact.refusal import NoExactAnswer, require
from bmodel.dsl.ir.evaluator import log_density, run_steps
from bmodel.dsl.ir.graph import Graph, Unknown
from bmodel.dsl.ir.rows import Floats, Ints, Mask, concat_indices, ints
from bmodel.dsl.reductions.forward import without_rows
from bmodel.dsl.simplify.normal_form import simplify
from bmodel.grammar.errors import Code, ModelError
from bmodel.stdlib.distributions.multivariate import INVERSE_WISHART

UNROLLED = 8  # sums of up to this many terms are written out
LARGEST_SHAPE = 1e11  # its log gamma is rounded by about 0.001
SWAMPED = "a shape is so large that rounding would swamp the probability of the data"
IMPOSSIBLE = "no values of the unknowns fit the data"

Part = ScalarPart | ArrayPart | NormalPart


@dataclass(frozen=True, eq=False)
class Case:
    """The posterior given one combination of values of some discrete unknowns."""

    model: Graph
    forward: Mask  # as in `Solution`
    fixed: Ints  # the cells of the unknowns that are given
    parts: list[Part]  # of the continuous unknowns
    finite: list[Unknown]  # discrete unknowns, which are independent of the parts
    point: Floats  # by cell: a value for each that is fixed or in a part
    log_peak: float  # the log density of the parts at `point`
    log_joint: float  # that of the model, if nothing is `finite`
    networks: dict[bytes, Network] = field(default_factory=dict)  # those made so far

    def network(self, also: list[Unknown]) -> Network:
        """The law of the finite unknowns, and of some nodes that would else be drawn forward."""
        plates = [*self.finite, *also]
        cells = concat_indices(each.first for each in plates)
        if cells.tobytes() not in self.networks:
            gone = self.forward.copy() if self.finite else np.ones_like(self.forward)
            gone[cells] = False
            graph = without_rows(replace(self.model, memory=self.model.memory.copy()), gone)[0]
            lows = np.hstack([each.lower for each in plates])
            highs = np.hstack([each.upper for each in plates])
            variables = FiniteVariables(cells, lows, ints(highs - lows + 1))
            rational = is_rational(*(node.relation for node in graph.nodes))
            self.networks[cells.tobytes()] = Network(graph, variables, self.point, rational)
        return self.networks[cells.tobytes()]

    @property
    def is_swamped(self) -> bool:
        """Whether `log_mass` is a difference of numbers that are too large to leave its digits."""
        shapes = (part.largest_shape() for part in self.parts if not isinstance(part, NormalPart))
        return max(shapes, default=0) > LARGEST_SHAPE

    @cached_property
    def log_mass(self) -> float:
        """The log probability of the case and the data: the joint density over the posterior's."""
        if not self.finite:
            return self.log_joint - self.log_peak
        network = self.network([])
        return network.log_total + network.log_constant - self.log_peak


@dataclass(frozen=True, eq=False)
class Solution:
    """A posterior in closed form, as a mixture of cases."""

    model: Graph
    forward: Mask  # the cells of nodes that follow their own laws, given their parents
    cases: list[Case]

    @cached_property
    def log_mass(self) -> float:
        """The log marginal likelihood."""
        total = float(np.logaddexp.reduce([case.log_mass for case in self.cases]))
        require(np.isfinite(total), IMPOSSIBLE)
        return total

    @property
    def is_swamped(self) -> bool:
        return any(case.is_swamped for case in self.cases)

    @cached_property
    def weights(self) -> Floats:
        """The posterior probability of each case."""
        if len(self.cases) == 1:
            return np.ones(1)
        return np.exp([case.log_mass - self.log_mass for case in self.cases])


def swamped_error() -> ModelError:
    """The error for huge shapes. It is no mere refusal: draws would be rounded as badly."""
    hint = "Where a prior is meant as a point, use that value itself."
    return ModelError(SWAMPED, hint=hint, code=Code.LIMIT)


def _continuous_parts(graph: Graph) -> list[Part]:
    """The other parts come first, as they hold the scales of the normal ones."""
    blocks, rest = integrate_normals(graph)
    lost_df = np.zeros(rest.memory.size)
    for block in blocks:
        if block.spread is not None:
            lost_df[block.spread[0]] += len(block.table)
    parts: list[Part] = []
    for unknown in (each for each in rest.unknowns if not each.discrete):
        parts += independent_parts(rest, unknown, lost_df)
        last = parts[-1]
        is_covariance = isinstance(last, ArrayPart) and last.distribution is INVERSE_WISHART
        for block in blocks:
            is_scale = block.spread is not None and block.spread[0] in unknown.first
            if is_scale and block.inverted != is_covariance:
                raise entangled(graph, unknown)
    return parts + blocks


def _is_ruled_out(graph: Graph) -> bool:
    """Whether the terms that are already known make the density zero."""
    known = (term for term in graph.terms if term.value.known)
    return log_density(known, graph.memory.values) == -np.inf


def _solve_case(model: Graph, forward: Mask, graph: Graph) -> Case:
    """The case in which the graph's known cells are given. Its memory must be its own."""
    fixed = model.state[graph.memory.known[model.state]]
    parts = _continuous_parts(graph)
    finite = [each for each in graph.unknowns if each.discrete]
    values = graph.memory.values.copy()
    log_peak = 0.0
    for part in parts:
        if isinstance(part, NormalPart):
            log_peak += part.log_peak(values)
        else:
            values[part.cells], at_centre = part.centre()
            log_peak += at_centre
    log_joint = 0.0 if finite else log_density(graph.terms, run_steps(graph.steps, values))
    require(np.isfinite(log_joint - log_peak), IMPOSSIBLE)
    point = values[: model.memory.size]
    return Case(model, forward, fixed, parts, finite, point, log_peak, log_joint)


def _solve_cases(model: Graph, forward: Mask, graph: Graph) -> list[Case]:
    """A case for each possible combination of values of the discrete unknowns."""
    plates = [each for each in graph.unknowns if each.discrete]
    if case_count(graph) > MOST_CASES:
        reason = f"with the other discrete unknowns, it has more than {MOST_CASES} cases to solve"
        raise refusal(max(plates, key=len), reason)
    cells = concat_indices(each.first for each in plates)
    cases = []
    ends = (pair for each in plates for pair in zip(each.lower, each.upper, strict=True))
    for values in product(*(np.arange(low, high + 1) for low, high in ends)):
        given = replace(graph, memory=graph.memory.copy(), unknowns=graph.unknowns_but(cells))
        given.memory.fix(cells, np.array(values))
        given = simplify(given, UNROLLED)
        if not _is_ruled_out(given):
            cases.append(_solve_case(model, forward, given))
    require(cases, IMPOSSIBLE)
    if len(cases) > 1 and any(case.is_swamped for case in cases):
        raise swamped_error()
    return cases


def solve(model: Graph, graph: Graph) -> Solution:
    """The model's posterior in closed form, or else raise `NoExactAnswer`.

    `graph` is the model simplified, less the nodes that are drawn forward or censored.
    """
    if model.has_cut:
        raise NoExactAnswer("a model with cut() has no joint posterior to solve")
    for unknown in graph.unknowns:
        if unknown.discrete and not is_finite(unknown):
            raise refusal(unknown, "it is a vector of counts, or a count with no upper limit")
    require(not _is_ruled_out(graph), IMPOSSIBLE)
    forward = model.mask(*(each.cells for each in graph.recoveries[0].removed))
    if is_mixed(graph):
        return Solution(model, forward, _solve_cases(model, forward, graph))
    case = _solve_case(model, forward, replace(graph, memory=graph.memory.copy()))
    censored = any(each.removed for each in graph.recoveries[1:])
    require(not (case.finite and censored), "it has both censored and discrete unknowns")
    return Solution(model, forward, [case])
