"""The exact law of one number, perhaps given an event."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bmodel.dsl.exact.atoms import Atoms
from bmodel.dsl.exact.integration.counts import outcomes
from bmodel.dsl.exact.integration.jumps import is_flat
from bmodel.dsl.exact.integration.quadrature import SCORES, Integral, expectation
from bmodel.dsl.exact.integration.sources import Sources
from bmodel.dsl.exact.integration.unfolding import Joint, Unfolding
from bmodel.dsl.exact.inversion import brackets, invert_cdf
from bmodel.dsl.exact.named import NamedLaw, monotone_quantile, named_law
from bmodel.dsl.exact.peaks import MeshedDensity
from bmodel.dsl.exact.refusal import NoExactAnswer, require
from bmodel.dsl.exact.solution import Solution
from bmodel.dsl.exact.solving.fractions import Irrational, recovered
from bmodel.dsl.exact.variables import RandomVariable, at_rows, value_at
from bmodel.dsl.ir.expr import ONE, Expr, apply, hole, summands
from bmodel.dsl.ir.memory import Memory
from bmodel.dsl.ir.rows import Floats, broadcast_rows, ints
from bmodel.dsl.ir.steps import Step
from bmodel.grammar.errors import ModelError

LEVEL = hole("level")
TOLERANCE, NEXT_TO_NOTHING = 3e-10, 1e-60
MOST_SUMMANDS, MOST_STEPS = 200, 200
FINE = np.hstack([SCORES[0], np.linspace(-7, 7, 141), SCORES[-1]])
COARSE = np.hstack([SCORES[0], np.linspace(-7, 7, 29), SCORES[-1]])


class ImpossibleCondition(ModelError):
    pass


@dataclass(frozen=True)
class Written:
    """In one case of a solution."""

    weight: float
    unfolding: Unfolding
    subject: Expr
    condition: Expr


def scatter(joint: Joint, scores: Floats) -> tuple[Floats, NDArray[Any]]:
    """Values from all over the support, with weights that are right if none is continuous."""
    points, weights = joint.points, joint.weights
    for variable in joint.variables:
        count = len(weights)
        if variable.discrete:
            found = outcomes(variable, points, count)
            require(found.rounding.mean() <= TOLERANCE, "its probabilities lose digits")
            rows, x, p = found.rows, found.values, found.probabilities
        else:
            require(count * len(scores) <= 1e6, "it has too many cases")
            last = variable is joint.variables[-1]
            z = np.hstack([-np.inf, scores, np.inf]) if last else scores
            rows, places = np.divmod(np.arange(count * len(z)), len(z))
            x, p = (
                variable.at_score(z[places], at_rows(points, rows)),
                (np.abs(z[places]) < 9).astype(float),
            )
            if last:  # also each side of every jump
                cells, _ = Integral(
                    joint.subject * joint.condition, [variable], points, count
                ).smooth_cells()
                rows, x = (
                    np.hstack([rows, cells.rows, cells.rows]),
                    np.hstack([x, cells.low, cells.high]),
                )
                p = np.append(p, np.zeros(2 * len(cells.rows)))
        points = at_rows(points, rows) | {variable.symbol: x}
        weights = weights[rows].astype(float) * p
    values = broadcast_rows(value_at(joint.subject, points), len(weights))
    holds = broadcast_rows(value_at(joint.condition, points), len(weights)) != 0
    require(not np.isnan(values[holds & (weights > 0)]).any(), "it can be undefined")
    return values[holds & ~np.isnan(values)], weights[holds & ~np.isnan(values)]


def sharp_turns(joint: Joint) -> Floats:
    """The subject's values wherever it turns sharply, where its density may have a narrow peak."""
    if not joint.variables or joint.variables[0].discrete:
        return np.zeros(0)
    with np.errstate(all="ignore"):
        integral = Integral(joint.subject, joint.variables, joint.points, len(joint.weights))
        values = integral.sharp_turns()
    return values[np.isfinite(values)]


class Quantity:
    """Any method may raise `NoExactAnswer`. If `rational`, its values may be read as fractions."""

    def __init__(self, cases: Sequence[Written], rational: bool = False) -> None:
        self.cases, self.rational = cases, rational

    @cached_property
    def joints(self) -> list[tuple[float, Joint]]:
        found = [(c.weight, c.unfolding.joint(c.subject, c.condition)) for c in self.cases]
        dimensions = max(joint.dimensions for _, joint in found)
        require(dimensions <= 2, "it depends on more than two continuous unknowns")
        require(
            max(len(joint.variables) for _, joint in found) <= 4, "it depends on too many counts"
        )
        return found

    @property
    def work(self) -> int:
        """Roughly how many integrals a figure takes."""
        return sum(100 ** len(joint.variables) // 100 for _, joint in self.joints)

    @cached_property
    def named(self) -> NamedLaw | None:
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
        sums = np.zeros((3, len(levels)))
        for weight, joint in self.joints:
            rows, places = np.divmod(np.arange(len(joint.weights) * len(levels)), len(levels))
            points = at_rows(joint.points, rows) | {LEVEL: levels[places]}
            with np.errstate(all="ignore"):
                found = expectation(
                    function(joint.subject) * joint.condition, joint.variables, points, len(rows)
                ).sums
                sums += weight * joint.weights.astype(float) @ found.reshape(3, -1, len(levels))
        value, size, error = sums
        require(np.isfinite(size).all(), "it can be infinite or undefined")
        require(
            (error <= TOLERANCE * size + NEXT_TO_NOTHING).all(),
            "the error of its sum or integral cannot be bounded",
        )
        return np.where(np.abs(value) < 1e-14 * size, 0, value)

    @cached_property
    def _given(self) -> float:
        if all(case.condition == ONE for case in self.cases):
            return 1
        if not (found := float(self._sum(lambda _: ONE, np.zeros(1))[0])):
            raise ImpossibleCondition("the condition has probability zero, or next to it")
        require(found > 1e12 * NEXT_TO_NOTHING, "the condition is too improbable")
        return found

    def expect(self, function: Callable[[Expr], Expr], levels: Floats | None = None) -> Floats:
        """The function may read `LEVEL`, for which it is taken at each of `levels`."""
        given = self._given
        return self._sum(function, np.zeros(1) if levels is None else levels) / given

    @cached_property
    def discrete(self) -> bool:
        return all(
            is_flat(joint.subject, {each.symbol for each in joint.variables if not each.discrete})
            for _, joint in self.joints
        )

    @cached_property
    def atoms(self) -> Atoms:
        """For a discrete quantity."""
        _, (_, first) = self._given, self.joints[0]
        parts = [(weight, *scatter(joint, COARSE)) for weight, joint in self.joints]
        if not any(joint.dimensions for _, joint in self.joints):
            if len(parts) == 1 and not first.variables and first.weights.dtype != float:
                return Atoms.of(*parts[0][1:])
            values = np.hstack([values for _, values, _ in parts])
            return Atoms.of(
                values, np.hstack([weight * own.astype(float) for weight, _, own in parts])
            )
        values = np.unique(np.hstack([values for _, values, _ in parts]))
        require(len(values) <= MOST_STEPS, "it has too many values")
        masses = self.expect(lambda x: apply("eq", x, LEVEL), values)
        require(abs(masses.sum() - 1) < TOLERANCE, "some of its values were not found")
        return Atoms.of(values, masses)

    def _fractions(self) -> list[tuple[Fraction, Fraction]] | None:
        """Each value with its probability, if all are rational."""
        joint = self.joints[0][1]
        if (
            self.rational
            and len(self.joints) == 1
            and not joint.variables
            and joint.weights.dtype == object
        ):
            with suppress(Irrational):
                return list(
                    zip(map(recovered, self.atoms.values.tolist()), self.atoms.masses, strict=True)
                )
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
            if others or not 1 < len(parts := summands(case.subject)) <= MOST_SUMMANDS:
                raise
        each = (Quantity([Written(1, case.unfolding, part, case.condition)]) for part in parts)
        means = [float(part.mean()) for part in each]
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
            return only.tails(np.clip(x, *only.ends({})), {})[0]
        return self.expect(lambda subject: apply("le", subject, LEVEL), x)

    @cached_property
    def _scattered(self) -> list[Floats]:
        return [scatter(joint, FINE if self.work <= 8 else COARSE)[0] for _, joint in self.joints]

    @cached_property
    def mesh(self) -> Floats:
        values = np.unique(np.hstack(self._scattered))
        values, most = values[np.isfinite(values)], 80 if self.work >= 100 else 2000
        require(len(values), "it is never finite")
        return np.asarray(values[np.unique(ints(np.linspace(0, len(values) - 1, most).round()))])

    def quantile(self, p: Floats) -> Floats:
        if self.discrete:
            return self.atoms.quantile(p)
        (_, joint), *others = self.joints
        if (
            not others
            and not joint.points
            and len(joint.variables) == 1
            and not joint.variables[0].discrete
        ):
            guess = monotone_quantile(joint.subject, joint.variables[0], p)
            if self.named or brackets(self.cdf, guess, p, 1e-11 * np.abs(guess) + 1e-300):
                return guess
        return invert_cdf(self.cdf, self.mesh, p)

    @cached_property
    def shape(self) -> MeshedDensity:
        mesh = np.union1d(self.mesh, np.hstack([sharp_turns(joint) for _, joint in self.joints]))
        if self._itself:
            return MeshedDensity(self.cdf, mesh)
        # A value with a probability of its own turns up again and again.
        constant = [
            own
            for own, (_, joint) in zip(self._scattered, self.joints, strict=True)
            if not joint.dimensions
        ]
        values, counts = np.unique(np.hstack([*self._scattered, *constant]), return_counts=True)
        suspects = values[np.argsort(-counts)[:8]]
        atoms = self.expect(lambda x: apply("eq", x, LEVEL), suspects[np.isfinite(suspects)])
        require(atoms.max() < 1e-11, "it has no density: one value has a probability of its own")
        return MeshedDensity(self.cdf, mesh)

    def density(self, x: Floats) -> Floats:
        """For a function of a variable it is the slope of the CDF, and has fewer digits."""
        if only := self._itself:
            low, high = only.ends({})
            logs = value_at(only.log_density, {only.symbol: x})
            return np.where((low <= x) & (x <= high), np.exp(logs), 0)
        return self.shape.at(x)

    def mode(self) -> float:
        return self.atoms.mode() if self.discrete else self.shape.mode()

    def region(self, p: float) -> Floats:
        return self.atoms.region(p) if self.discrete else self.shape.region(p)


class Reader:
    """Gives the laws of cells. `memory` is a copy of the model's, with any that `steps` write."""

    def __init__(
        self, solution: Solution, memory: Memory, steps: Sequence[Step] = (), rational: bool = False
    ) -> None:
        steps = [*solution.model.steps, *steps]
        self.solution, self.rational = solution, rational
        self.sources = [Sources(case, memory, steps) for case in solution.cases]

    def quantity(self, cell: int, condition: int | None = None) -> Quantity:
        cases = []
        for weight, sources in zip(self.solution.weights, self.sources, strict=True):
            unfolding = Unfolding(sources)
            subject = unfolding.cell(cell)
            given = ONE if condition is None else unfolding.cell(condition)
            cases.append(Written(weight, unfolding, subject, given))
        return Quantity(cases, self.rational)
