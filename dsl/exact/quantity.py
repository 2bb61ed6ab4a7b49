"""The exact law of one number, perhaps given an event."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bmodel.dsl.exact.atoms import Atoms
from bmodel.dsl.exact.closed_forms.fractions import Irrational, as_fraction
from bmodel.dsl.exact.integration.counts import support_of
from bmodel.dsl.exact.integration.jumps import is_flat
from bmodel.dsl.exact.integration.quadrature import SCORES, Integral, expectation
from bmodel.dsl.exact.integration.sources import Sources
from bmodel.dsl.exact.integration.unfolding import Joint, Unfolding
from bmodel.dsl.exact.inversion import brackets, invert_cdf
from bmodel.dsl.exact.named import NamedLaw, monotone_quantile, named_law
from bmodel.dsl.exact.peaks import NO_MASS, MeshedDensity
from bmodel.dsl.exact.refusal import NoExactAnswer, require
from bmodel.dsl.exact.solution import Solution
from bmodel.dsl.exact.variables import Points, RandomVariable, at_rows, value_at
from bmodel.dsl.ir.expr import ONE, Expr, apply, hole, summands
from bmodel.dsl.ir.memory import Memory
from bmodel.dsl.ir.rows import Floats, Ints, broadcast_rows, ints
from bmodel.dsl.ir.steps import Step
from bmodel.grammar.errors import Code, ModelError

LEVEL = hole("level")  # a number that the quantity is compared with
TOLERANCE = 3e-10  # the error of an exact figure, relative to the magnitude of what was summed
NEXT_TO_NOTHING = 1e-60  # an error that is accepted however small the figure
MOST_DIMENSIONS = 2  # continuous variables that are integrated over
MOST_VARIABLES = 4
MOST_SUMMANDS = 200  # of a sum whose mean is found term by term
MOST_ATOMS = 200  # of a step function of continuous variables
MOST_SCATTERED = 1_000_000
# The normal scores at which a continuous variable's values are scattered.
FINE = np.hstack([SCORES[0], np.linspace(-7, 7, 141), SCORES[-1]])
COARSE = np.hstack([SCORES[0], np.linspace(-7, 7, 29), SCORES[-1]])
FAR_SCORE = 9  # a value may be undefined from here on


class ImpossibleCondition(ModelError):
    """A query is given an event that cannot happen."""

    code = Code.VALUE


@dataclass(frozen=True)
class _InCase:
    """A quantity and its condition, written out in one case of a solution."""

    weight: float  # the probability of the case
    unfolding: Unfolding
    subject: Expr
    condition: Expr


def _scatter(joint: Joint, scores: Floats) -> tuple[Floats, NDArray[Any]]:
    """Values from all over the support, with weights that are right if none is continuous."""
    points = joint.points
    weights = joint.weights
    for variable in joint.variables:
        if variable.discrete:
            support = support_of(variable, points, len(weights))
            require(support.rounding.mean() <= TOLERANCE, "its probabilities lose digits")
            rows = support.rows
            x = support.values
            p = support.probabilities
        else:
            rows, x, p = _scatter_continuous(joint, variable, points, len(weights), scores)
        points = at_rows(points, rows) | {variable.symbol: x}
        weights = weights[rows].astype(float) * p
    values = broadcast_rows(value_at(joint.subject, points), len(weights))
    holds = broadcast_rows(value_at(joint.condition, points), len(weights)) != 0
    require(not np.isnan(values[holds & (weights > 0)]).any(), "it can be undefined")
    kept = holds & ~np.isnan(values)
    return values[kept], weights[kept]


def _scatter_continuous(
    joint: Joint, variable: RandomVariable, points: Points, count: int, scores: Floats
) -> tuple[Ints, Floats, Floats]:
    """Values of one variable in each row: their rows, the values, and 1 where one is typical.

    The last variable also takes the ends of its support, and each side of every jump.
    """
    require(count * len(scores) <= MOST_SCATTERED, "it has too many cases")
    is_last = variable is joint.variables[-1]
    z = np.hstack([-np.inf, scores, np.inf]) if is_last else scores
    rows, places = np.divmod(np.arange(count * len(z)), len(z))
    x = variable.at_score(z[places], at_rows(points, rows))
    typical = (np.abs(z[places]) < FAR_SCORE).astype(float)
    if is_last:
        integral = Integral(joint.subject * joint.condition, [variable], points, count)
        panels, _ = integral.smooth_panels()
        rows = np.hstack([rows, panels.rows, panels.rows])
        x = np.hstack([x, panels.low, panels.high])
        typical = np.append(typical, np.zeros(2 * len(panels.rows)))
    return rows, x, typical


def _sharp_turns(joint: Joint) -> Floats:
    """The subject's values wherever it turns sharply, where its density may have a narrow peak."""
    if not joint.variables or joint.variables[0].discrete:
        return np.zeros(0)
    with np.errstate(all="ignore"):
        integral = Integral(joint.subject, joint.variables, joint.points, len(joint.weights))
        values = integral.sharp_turns()
    return values[np.isfinite(values)]


class Quantity:
    """The exact law of one number. Any method may raise `NoExactAnswer`.

    If it is `rational`, its values may be read as fractions.
    """

    def __init__(self, cases: Sequence[_InCase], rational: bool = False) -> None:
        self.cases = cases
        self.rational = rational

    @cached_property
    def joints(self) -> list[tuple[float, Joint]]:
        """Each case's probability, and the variables that the quantity depends on there."""
        joints = [case.unfolding.joint(case.subject, case.condition) for case in self.cases]
        dimensions = max(joint.dimensions for joint in joints)
        require(dimensions <= MOST_DIMENSIONS, "it depends on more than two continuous unknowns")
        variables = max(len(joint.variables) for joint in joints)
        require(variables <= MOST_VARIABLES, "it depends on too many counts")
        return [(case.weight, joint) for case, joint in zip(self.cases, joints, strict=True)]

    @property
    def work(self) -> int:
        """Roughly how many integrals a figure takes."""
        return sum(100 ** len(joint.variables) // 100 for _, joint in self.joints)

    @cached_property
    def named(self) -> NamedLaw | None:
        """Its law, if that has a name."""
        (_, joint), *others = self.joints
        if others or joint.points or joint.condition != ONE or len(joint.variables) != 1:
            return None
        return named_law(joint.subject, joint.variables[0])

    @property
    def _itself(self) -> RandomVariable | None:
        """The continuous variable that it is, if it is just that."""
        joint = self.joints[0][1]
        plain = self.named and joint.subject == joint.variables[0].symbol and not self.discrete
        return joint.variables[0] if plain else None

    def _sum(self, function: Callable[[Expr], Expr], levels: Floats) -> Floats:
        """At each level, the mean of the function of the quantity times the condition."""
        sums = np.zeros((3, len(levels)))
        for weight, joint in self.joints:
            rows, places = np.divmod(np.arange(len(joint.weights) * len(levels)), len(levels))
            points = at_rows(joint.points, rows) | {LEVEL: levels[places]}
            with np.errstate(all="ignore"):
                integrand = function(joint.subject) * joint.condition
                by_row = expectation(integrand, joint.variables, points, len(rows)).sums
                sums += weight * joint.weights.astype(float) @ by_row.reshape(3, -1, len(levels))
        value, size, error = sums
        require(np.isfinite(size).all(), "it can be infinite or undefined")
        require(
            (error <= TOLERANCE * size + NEXT_TO_NOTHING).all(),
            "the error of its sum or integral cannot be bounded",
        )
        return np.where(np.abs(value) < 1e-14 * size, 0, value)

    @cached_property
    def _given(self) -> float:
        """The probability of the condition."""
        if all(case.condition == ONE for case in self.cases):
            return 1
        probability = float(self._sum(lambda _: ONE, np.zeros(1))[0])
        if not probability:
            raise ImpossibleCondition("the condition has probability zero, or next to it")
        require(probability > 1e12 * NEXT_TO_NOTHING, "the condition is too improbable")
        return probability

    def expect(self, function: Callable[[Expr], Expr], levels: Floats | None = None) -> Floats:
        """The mean of a function of the quantity, with `LEVEL` in it at each of the levels."""
        given = self._given
        return self._sum(function, np.zeros(1) if levels is None else levels) / given

    @cached_property
    def discrete(self) -> bool:
        """Whether it is constant between the jumps of its continuous variables."""
        return all(
            is_flat(joint.subject, {each.symbol for each in joint.variables if not each.discrete})
            for _, joint in self.joints
        )

    @cached_property
    def atoms(self) -> Atoms:
        """The values and probabilities of a discrete quantity."""
        _ = self._given  # an impossible condition is an error
        scattered = [_scatter(joint, COARSE) for _, joint in self.joints]
        if self._has_fractions:
            return Atoms.of(*scattered[0])
        values = np.hstack([values for values, _ in scattered])
        if not any(joint.dimensions for _, joint in self.joints):
            weights = [
                case.weight * own.astype(float)
                for case, (_, own) in zip(self.cases, scattered, strict=True)
            ]
            return Atoms.of(values, np.hstack(weights))
        values = np.unique(values)
        require(len(values) <= MOST_ATOMS, "it has too many values")
        masses = self.expect(lambda x: apply("eq", x, LEVEL), values)
        require(abs(masses.sum() - 1) < TOLERANCE, "some of its values were not found")
        return Atoms.of(values, masses)

    @property
    def _has_fractions(self) -> bool:
        """Whether its law is one table, of probabilities that are Fractions."""
        (_, joint), *others = self.joints
        return not others and not joint.variables and joint.weights.dtype == object

    def _fractions(self) -> list[tuple[Fraction, Fraction]] | None:
        """Each value with its probability, if all are rational."""
        if self._has_fractions and self.rational:
            with suppress(Irrational):
                values = map(as_fraction, self.atoms.values.tolist())
                return list(zip(values, self.atoms.masses, strict=True))
        return None

    def mean(self) -> float | Fraction:
        try:
            if self.named and self.named.moments:
                return self.named.moments[0]
            if pairs := self._fractions():
                return sum((x * p for x, p in pairs), Fraction(0))
            return float(self.expect(lambda x: x)[0])
        except NoExactAnswer:
            case, *others = self.cases
            terms = summands(case.subject)
            if others or not 1 < len(terms) <= MOST_SUMMANDS:
                raise
        # Each term of a sum may depend on few enough unknowns, where the whole does not.
        means = [float(Quantity([replace(case, weight=1, subject=term)]).mean()) for term in terms]
        require(np.isfinite(means).all(), "the means of its terms do not all exist")
        return sum(means)

    def variance(self) -> float | Fraction:
        if self.named and self.named.moments:
            return self.named.moments[1]
        mean = self.mean()
        if pairs := self._fractions():
            return sum(((x - mean) ** 2 * p for x, p in pairs), Fraction(0))
        return float(self.expect(lambda x: (x - float(mean)) * (x - float(mean)))[0])

    def cdf(self, x: Floats) -> Floats:
        if (only := self._itself) is not None:
            return only.tails(np.clip(x, *only.ends({})), {}).below
        return self.expect(lambda subject: apply("le", subject, LEVEL), x)

    @cached_property
    def _scattered(self) -> list[Floats]:
        """Values from all over its support, in each case."""
        scores = FINE if self.work <= 8 else COARSE
        return [_scatter(joint, scores)[0] for _, joint in self.joints]

    @cached_property
    def _mesh(self) -> Floats:
        """Points that span its support, in order. There are fewer where each is a double sum."""
        values = np.unique(np.hstack(self._scattered))
        values = values[np.isfinite(values)]
        require(len(values), "it is never finite")
        most = 80 if self.work >= 100 else 2000
        return np.asarray(values[np.unique(ints(np.linspace(0, len(values) - 1, most).round()))])

    def quantile(self, p: Floats) -> Floats:
        if self.discrete:
            return self.atoms.quantile(p)
        (_, joint), *others = self.joints
        if not others and not joint.points and len(joint.variables) == joint.dimensions == 1:
            guess = monotone_quantile(joint.subject, joint.variables[0], p)
            if self.named or brackets(self.cdf, guess, p, 1e-11 * np.abs(guess) + 1e-300):
                return guess
        return invert_cdf(self.cdf, self._mesh, p)

    @cached_property
    def _meshed(self) -> MeshedDensity:
        mesh = np.union1d(self._mesh, np.hstack([_sharp_turns(joint) for _, joint in self.joints]))
        if not self._itself:
            self._require_no_atom()
        return MeshedDensity(self.cdf, mesh)

    def _require_no_atom(self) -> None:
        """A value with a probability of its own turns up again and again among those scattered."""
        constant = [
            own
            for own, (_, joint) in zip(self._scattered, self.joints, strict=True)
            if not joint.dimensions
        ]
        values, counts = np.unique(np.hstack([*self._scattered, *constant]), return_counts=True)
        suspects = values[np.argsort(-counts)[:8]]
        masses = self.expect(lambda x: apply("eq", x, LEVEL), suspects[np.isfinite(suspects)])
        require(masses.max() < NO_MASS, "it has no density: one value has a probability of its own")

    def density(self, x: Floats) -> Floats:
        """The density. That of a function of variables is the CDF's slope, with fewer digits."""
        if only := self._itself:
            low, high = only.ends({})
            logs = value_at(only.log_density, {only.symbol: x})
            return np.where((low <= x) & (x <= high), np.exp(logs), 0)
        return self._meshed.at(x)

    def mode(self) -> float:
        return self.atoms.mode() if self.discrete else self._meshed.mode()

    def region(self, p: float) -> Floats:
        """The highest-density region of probability p, as a row for each interval."""
        return self.atoms.region(p) if self.discrete else self._meshed.region(p)


class QuantityReader:
    """Gives the laws of cells. `memory` is a copy of the model's, with any that `steps` write."""

    def __init__(
        self, solution: Solution, memory: Memory, steps: Sequence[Step] = (), rational: bool = False
    ) -> None:
        steps = [*solution.model.steps, *steps]
        self.solution = solution
        self.rational = rational
        self.sources = [Sources(case, memory, steps) for case in solution.cases]

    def quantity(self, cell: int, condition: int | None = None) -> Quantity:
        """The law of a cell, given that the cell `condition` is true."""
        cases = []
        for weight, sources in zip(self.solution.weights, self.sources, strict=True):
            unfolding = Unfolding(sources)
            subject = unfolding.cell(cell)
            given = ONE if condition is None else unfolding.cell(condition)
            cases.append(_InCase(weight, unfolding, subject, given))
        return Quantity(cases, self.rational)
