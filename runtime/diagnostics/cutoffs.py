"""Finding posterior mass that an invalid parameter or an index out of range cuts off.

Such states have density zero, so no draw shows them. From some draws we make symmetric proposals,
and add up the chances that Metropolis would accept those that are invalid, were they allowed. By
detailed balance the mean of these chances is at most the odds of what is cut off. So a limit that
the posterior does not reach is never reported, however much of the prior lies beyond it.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bmodel.dsl.binding.build import Bound
from bmodel.dsl.ir.evaluator import term_values
from bmodel.dsl.ir.flow import Flow, read_by
from bmodel.dsl.ir.graph import Graph, Node, Term, Unknown
from bmodel.dsl.ir.rows import Floats, Ints, Mask, concat_indices
from bmodel.dsl.ir.steps import Piece
from bmodel.dsl.predictive.tricks import holds_dummy_values, is_trick
from bmodel.dsl.reductions.hazards import (
    Hazards,
    RandomIndex,
    with_clamped_indices,
    with_strict_comparisons,
)
from bmodel.grammar.errors import Code, ModelError
from bmodel.runtime.diagnostics.probing import Density, Probe, some_states
from bmodel.runtime.diagnostics.stray_indices import (
    Stray,
    first_stray,
    index_error,
    index_values,
    is_outside,
    stray_prediction,
)
from bmodel.runtime.posterior.posterior import Posterior
from bmodel.stdlib.distributions import discrete


@dataclass(frozen=True)
class Effort:
    """How hard to look."""

    proposals: int
    least_odds: float  # of what is cut off, for it to be reported


FOR_ERRORS = Effort(proposals=800, least_odds=3e-4)
FOR_WARNINGS = Effort(proposals=240, least_odds=5e-3)
FEWEST_PROPOSALS = 30
MOST_OPERATIONS = 150_000  # of NumPy, in one search
STEP_SCALES = (0.2, 20)  # the shortest and longest steps, in differences between two draws
FEW_VALUES = 32  # a discrete unknown with no more than these is proposed uniformly


class Proposals:
    """Symmetric moves from a run's draws."""

    def __init__(self, graph: Graph, draws: Floats) -> None:
        self.graph = graph
        self.draws = draws
        self.rng = np.random.default_rng(0)
        self.lower, self.upper = (bound[graph.state] for bound in graph.bounds())
        self.place = np.full(graph.memory.size, -1)
        self.place[graph.state] = np.arange(len(graph.state))

    def any_draw(self) -> Floats:
        return np.asarray(self.draws[self.rng.integers(len(self.draws))])

    def moved(self, draw: Floats, plates: list[Unknown]) -> Floats:
        """The draw with these plates moved. A row that would leave its bounds stays."""
        scale = np.exp(self.rng.uniform(*np.log(STEP_SCALES)))
        difference = self.any_draw() - self.any_draw()
        state = draw.copy()
        for plate in plates:
            at = self.place[plate.table]
            new = self.values_for(plate, draw[at], difference[at], scale)
            inside = ((self.lower[at] <= new) & (new <= self.upper[at])).all(axis=1)
            state[at[inside]] = new[inside]
        return state

    def values_for(self, plate: Unknown, old: Floats, difference: Floats, scale: float) -> Floats:
        if not plate.discrete:
            return old + scale * difference
        if not plate.scalar:
            return np.asarray(old + np.ceil(scale) * difference)  # it keeps a vector's total
        # A count that never varied in the draws must move too.
        spread = scale * np.maximum(np.abs(difference), 1) * self.rng.uniform(size=old.shape)
        stepped = old + self.rng.choice([-1, 1], old.shape) * np.ceil(spread)
        sizes = (plate.upper - plate.lower + 1)[:, None]
        uniform = np.floor(self.rng.uniform(size=old.shape) * np.minimum(sizes, FEW_VALUES))
        return np.where(sizes <= FEW_VALUES, plate.lower[:, None] + uniform, stepped)


class CutoffSearch:
    """Weighs what some rules on parameters, and some random indices, cut off from a run."""

    def __init__(
        self, run: Posterior, graph: Graph, rules: list[Term], indices: list[RandomIndex]
    ) -> None:
        self.run = run
        self.graph = graph
        self.rules = rules
        self.indices = indices
        watched = [*rules, *(Piece(each.user.cells, each.index) for each in indices)]
        self.screen = Probe(graph, watched)
        self.flow = Flow(graph.steps, graph.memory.size)
        causes = self.flow.above(read_by(graph.memory.size, watched))
        self.plates = [each for each in graph.unknowns if causes[each.cells].any()]
        self.is_trick: dict[Node, bool] = {}
        # The sums of the chances of acceptance, by what the proposals broke.
        self.by_index = defaultdict[RandomIndex, float](float)
        self.by_trick = defaultdict[Term, float](float)
        self.by_rule = defaultdict[Term, float](float)
        self.strays: dict[RandomIndex, Stray] = {}
        self.proposed = 0

    @cached_property
    def density(self) -> Density:
        return Density(self.graph)

    @cached_property
    def strict(self) -> Density:
        return Density(with_strict_comparisons(self.graph))

    @cached_property
    def clamped(self) -> Density:
        return Density(with_clamped_indices(self.strict.graph))

    @cached_property
    def row_terms(self) -> Ints:
        """For each row of the density, the place of its term."""
        return np.repeat(np.arange(len(self.graph.terms)), [len(t) for t in self.graph.terms])

    @cached_property
    def row_heads(self) -> Ints:
        """For each row of the density, the first cell of its node."""
        return concat_indices(term.cells for term in self.graph.terms)

    def rows_of_kind(self, kind: str) -> Mask:
        return np.array([term.kind == kind for term in self.graph.terms])[self.row_terms]

    def explore(self, effort: Effort) -> None:
        if not self.plates:
            return
        proposals = Proposals(self.graph, some_states(self.run, self.graph))
        moves = [[plate] for plate in self.plates]
        if len(moves) > 1:
            moves.append(self.plates)
        spent = 0.0
        screening = self.screen.cost
        weighing = None
        while self.proposed < effort.proposals:
            if spent > MOST_OPERATIONS and self.proposed >= FEWEST_PROPOSALS:
                return
            plates = moves[self.proposed % len(moves)]
            draw = proposals.any_draw()
            state = proposals.moved(draw, plates)
            self.proposed += 1
            spent += screening
            if broken := list(self.broken_rows(state)):
                if len(plates) == 1:
                    state = self.one_row_moved(draw, state, plates[0], broken, proposals)
                self.weigh(draw, state)
                weighing = weighing or 3 * self.density.cost
                spent += weighing

    def broken_rows(self, state: Floats) -> Iterator[Piece]:
        values = self.screen.at(state)
        for rule in self.rules:
            yield from rule.where(term_values(rule, values) < 0)
        for each in self.indices:
            outside = is_outside(each, index_values(each, values))
            yield from Piece(each.user.cells, each.index).where(outside)

    def one_row_moved(
        self, draw: Floats, state: Floats, plate: Unknown, broken: list[Piece], moves: Proposals
    ) -> Floats:
        """Undo all of a plate's move but a row that broke something: so many would never pass."""
        if len(plate) == 1:
            return state
        causes = self.flow.above(read_by(self.graph.memory.size, broken))
        places = moves.place[plate.table]
        rows = np.flatnonzero((causes[plate.table] & (state != draw)[places]).any(axis=1))
        narrowed = draw.copy()
        if len(rows):
            at = places[moves.rng.choice(rows)]
            narrowed[at] = state[at]
        return narrowed

    def weigh(self, draw: Floats, state: Floats) -> None:
        before = self.density.rows(draw)
        after = self.density.rows(state)
        if not np.isfinite(before).all():
            return

        def chance(excused: Mask) -> float:
            """Of acceptance, if these rows were as they are at the draw."""
            with np.errstate(invalid="ignore"):
                return float(np.nan_to_num(np.exp(min((after - before)[~excused].sum(), 0))))

        if stray := first_stray(self.indices, self.density.values):
            # The rows that use the missing element: a guard such as ifelse may spare them all.
            excused = self.strict.rows(state) != self.clamped.rows(state)
            if excused.any() and (accepted := chance(excused)):
                self.by_index[stray.index] += accepted
                self.strays.setdefault(stray.index, stray)
                return
        failed = (after == -np.inf) & self.rows_of_kind("parameter")
        terms = [self.graph.terms[place] for place in np.unique(self.row_terms[failed])]
        if not terms:
            return
        # Past its constant a trick still has the density that was meant.
        if (accepted := chance(failed)) and all(map(self.belongs_to_trick, terms)):
            self.by_trick[terms[0]] += accepted
            return
        invalid = np.isin(self.row_heads, self.row_heads[failed])
        self.by_rule[terms[0]] += chance(invalid & ~self.rows_of_kind("support"))

    def belongs_to_trick(self, term: Term) -> bool:
        if term.node not in self.is_trick:
            self.is_trick[term.node] = is_trick(self.run.bound, term.node)
        return self.is_trick[term.node]

    def errors(self, least: float) -> Iterator[ModelError]:
        for each, chances in self.by_index.items():
            if chances > least:
                yield index_error(self.run.bound, self.graph, self.strays[each])
        for term, chances in self.by_trick.items():
            if chances > least:
                yield trick_error(term.node)


def trick_error(node: Node) -> ModelError:
    if node.distribution is discrete.POISSON:
        message = "the constant of this zeros trick is too small: the mean can be negative"
        cure = "Add a larger constant"
    else:
        message = "the constant of this ones trick is too small: the probability can exceed 1"
        cure = "Divide by a larger constant"
    return ModelError(
        f"{message}, which cuts off the values that fit best",
        node.span,
        hint=f"{cure}, or write {node.name} ~ dloglik(the log likelihood), which needs none.",
    )


def possible_tricks(bound: Bound, hazards: Hazards) -> list[Term]:
    observed = (term for term in hazards.rules if term.node.observed)
    return [term for term in observed if holds_dummy_values(bound, term.node)]


def may_be_refused(bound: Bound, hazards: Hazards | None) -> bool:
    """Whether `refuse_cut_offs` has anything to look for."""
    return hazards is not None and bool(hazards.indices or possible_tricks(bound, hazards))


def refuse_cut_offs(run: Posterior) -> None:
    """Raise if a random index leaves its array, or a trick's constant binds, with real mass."""
    hazards = run.reductions.hazards
    if hazards is None or not run.draws.count or not may_be_refused(run.bound, hazards):
        return
    search = CutoffSearch(run, hazards.graph, possible_tricks(run.bound, hazards), hazards.indices)
    search.explore(FOR_ERRORS)
    for error in search.errors(FOR_ERRORS.least_odds * search.proposed):
        raise error


def limit_error(rule: Term) -> ModelError:
    text = rule.rule.text if rule.rule else "valid parameters"
    needs = text.replace("{", "its ").replace("}", "")
    return ModelError(
        f"{rule.node.distribution.name} needs {needs}, "
        "and the draws keep meeting that limit, so the posterior is cut off there",
        rule.node.span,
        code=Code.CUT_OFF,
    )


def suspected_cut_offs(run: Posterior) -> Iterator[ModelError]:
    """What invalid parameters and predictions cut off, which is worth a warning but no refusal.

    An interrupted run was never refused, so it may show those errors here too.
    """
    if stray := stray_prediction(run):
        yield stray
    if (hazards := run.reductions.hazards) is None:
        return
    search = CutoffSearch(run, hazards.graph, hazards.rules, hazards.indices)
    search.explore(FOR_WARNINGS)
    least = FOR_WARNINGS.least_odds * search.proposed
    yield from search.errors(least)
    pressed = {t.node.relation: t for t, chances in search.by_rule.items() if chances > least}
    yield from map(limit_error, pressed.values())
