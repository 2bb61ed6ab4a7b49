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

from bmodel.dsl.binding.build import BoundModel
from bmodel.dsl.ir.evaluator import term_values
from bmodel.dsl.ir.flow import Flow, read_by
from bmodel.dsl.ir.graph import Node, Term, Unknown
from bmodel.dsl.ir.rows import Floats, Ints, Mask, concat_indices
from bmodel.dsl.ir.steps import Piece
from bmodel.dsl.predictive.tricks import holds_dummy_values, is_trick
from bmodel.dsl.reductions.hazards import (
    Hazards,
    RandomIndex,
    random_indices,
    with_clamped_indices,
    with_strict_comparisons,
)
from bmodel.dsl.reductions.pipeline import Reductions
from bmodel.grammar.errors import Code, ModelError
from bmodel.runtime.diagnostics.proposals import Proposals
from bmodel.runtime.diagnostics.stray_indices import (
    Stray,
    first_stray,
    index_error,
    stray_prediction,
    stray_rows,
)
from bmodel.runtime.posterior.posterior import Posterior
from bmodel.runtime.probe import DensityProbe
from bmodel.runtime.target import Target
from bmodel.stdlib.distributions import discrete


@dataclass(frozen=True)
class _Effort:
    """How hard to look."""

    proposals: int
    least_odds: float  # of what is cut off, for it to be reported


FOR_ERRORS = _Effort(proposals=800, least_odds=3e-4)
FOR_WARNINGS = _Effort(proposals=240, least_odds=5e-3)
MOST_OPERATIONS = 150_000  # of NumPy, in one search
FEWEST_PROPOSALS = 30  # whatever they cost
DENSITIES_PER_WEIGHING = 3  # on average


def may_be_refused(bound: BoundModel, reductions: Reductions) -> bool:
    """Whether `refuse_cut_offs` has anything to look for."""
    graph = bound.graph
    observed = (node for node in graph.nodes if node.observed)
    if not random_indices(graph) and not any(holds_dummy_values(bound, each) for each in observed):
        return False  # without the work of finding the hazards
    hazards = reductions.hazards
    return hazards is not None and bool(hazards.indices or _possible_tricks(bound, hazards))


def refuse_cut_offs(posterior: Posterior) -> None:
    """Raise if a random index leaves its array, or a trick's constant binds, with real mass."""
    bound = posterior.bound
    if not posterior.draws.count or not may_be_refused(bound, posterior.reductions):
        return
    hazards = posterior.reductions.hazards
    assert hazards is not None
    search = _Search(posterior, hazards, _possible_tricks(bound, hazards), FOR_ERRORS)
    search.explore()
    for error in search.mistakes():
        raise error


def suspected_cut_offs(posterior: Posterior) -> Iterator[ModelError]:
    """What invalid parameters and predictions cut off, which is worth a warning but no refusal.

    An interrupted run was never refused, so it may show those errors here too.
    """
    if stray := stray_prediction(posterior):
        yield stray
    if (hazards := posterior.reductions.hazards) is None:
        return
    search = _Search(posterior, hazards, hazards.rules, FOR_WARNINGS)
    search.explore()
    yield from search.mistakes()
    yield from search.limits_met()


def _possible_tricks(bound: BoundModel, hazards: Hazards) -> list[Term]:
    """The rules on the parameters of nodes that may be a zeros trick or a ones trick."""
    observed = (term for term in hazards.rules if term.node.observed)
    return [term for term in observed if holds_dummy_values(bound, term.node)]


class _Search:
    """Weighs what some rules on parameters, and the random indices, cut off from a posterior."""

    def __init__(
        self, posterior: Posterior, hazards: Hazards, rules: list[Term], effort: _Effort
    ) -> None:
        self.posterior = posterior
        self.rules = rules
        self.indices = hazards.indices
        self.effort = effort
        self.target = Target(hazards.graph)
        self.graph = graph = self.target.graph
        watched = [*rules, *(Piece(each.user.cells, each.index) for each in self.indices)]
        self.screen = self.target.probe(watched)  # cheaper than the whole density
        self.flow = Flow(graph.steps, graph.memory.size)
        causes = self.flow.above(read_by(graph.memory.size, watched))
        self.plates = [each for each in graph.unknowns if causes[each.cells].any()]
        self.proposed = 0
        # The sums of the chances of acceptance, by what the proposals broke.
        self.by_index = defaultdict[RandomIndex, float](float)
        self.by_trick = defaultdict[Term, float](float)
        self.by_rule = defaultdict[Term, float](float)
        self.strays: dict[RandomIndex, Stray] = {}  # an example for each index
        self.is_trick: dict[Node, bool] = {}  # for the nodes that were looked at

    @cached_property
    def proposals(self) -> Proposals:
        return Proposals(self.posterior, self.graph)

    @cached_property
    def density(self) -> DensityProbe:
        return self.target.density_probe()

    @cached_property
    def weighing_cost(self) -> float:
        return DENSITIES_PER_WEIGHING * self.density.cost

    @cached_property
    def strict(self) -> DensityProbe:
        """The density, where no comparison hides a missing element."""
        return Target(with_strict_comparisons(self.graph)).density_probe()

    @cached_property
    def clamped(self) -> DensityProbe:
        """The same, with each index held inside its array."""
        return Target(with_clamped_indices(self.strict.graph)).density_probe()

    @cached_property
    def row_terms(self) -> Ints:
        """For each row of the density, the place of its term."""
        terms = self.graph.terms
        return np.repeat(np.arange(len(terms)), [len(term) for term in terms])

    @cached_property
    def row_nodes(self) -> Ints:
        """For each row of the density, the first cell of its node."""
        return concat_indices(term.cells for term in self.graph.terms)

    def rows_of_kind(self, kind: str) -> Mask:
        return np.array([term.kind == kind for term in self.graph.terms])[self.row_terms]

    def explore(self) -> None:
        """Propose moves of each plate in turn and then of all, and weigh the invalid ones."""
        if not self.plates:
            return
        turns = [[plate] for plate in self.plates]
        if len(turns) > 1:
            turns.append(self.plates)
        screening_cost = self.screen.cost
        spent = 0.0
        while self.proposed < self.effort.proposals:
            if spent > MOST_OPERATIONS and self.proposed >= FEWEST_PROPOSALS:
                return
            plates = turns[self.proposed % len(turns)]
            draw = self.proposals.pick_draw()
            state = self.proposals.propose(draw, plates)
            self.proposed += 1
            spent += screening_cost
            if broken := list(self.broken_rows(state)):
                if len(plates) == 1:
                    state = self.narrowed_to_one_row(draw, state, plates[0], broken)
                self.weigh(draw, state)
                spent += self.weighing_cost

    def broken_rows(self, state: Floats) -> Iterator[Piece]:
        """The rows of the rules that fail at a state, and of the indices that stray."""
        values = self.screen.move_to(state)
        for rule in self.rules:
            yield from rule.where(term_values(rule, values) < 0)
        for each in self.indices:
            yield from Piece(each.user.cells, each.index).where(stray_rows(each, values))

    def narrowed_to_one_row(
        self, draw: Floats, state: Floats, plate: Unknown, broken: list[Piece]
    ) -> Floats:
        """A plate's move in just one row that broke something. All its rows would never pass."""
        if len(plate) == 1:
            return state
        causes = self.flow.above(read_by(self.graph.memory.size, broken))
        places = self.proposals.places_of(plate)
        rows = np.flatnonzero((causes[plate.table] & (state != draw)[places]).any(axis=1))
        narrowed = draw.copy()
        if len(rows):
            kept = places[self.proposals.rng.choice(rows)]
            narrowed[kept] = state[kept]
        return narrowed

    def weigh(self, draw: Floats, state: Floats) -> None:
        """Add the chance of a move to an invalid state to the account of what it broke."""
        before = self.density.rows(draw)
        if not np.isfinite(before).all():
            return
        after = self.density.rows(state)

        def acceptance(excused: Mask) -> float:
            """The chance of it, if these rows were as they are at the draw."""
            with np.errstate(invalid="ignore"):
                log_ratio = (after - before)[~excused].sum()
                return float(np.nan_to_num(np.exp(min(log_ratio, 0))))

        if stray := first_stray(self.indices, self.density.workspace):
            # The rows that use the missing element: a guard such as ifelse may spare them all.
            excused = self.strict.rows(state) != self.clamped.rows(state)
            if excused.any() and (chance := acceptance(excused)):
                self.by_index[stray.index] += chance
                self.strays.setdefault(stray.index, stray)
                return
        failed = (after == -np.inf) & self.rows_of_kind("parameter")
        rules = [self.graph.terms[place] for place in np.unique(self.row_terms[failed])]
        if not rules:
            return
        # Past its constant a trick still has the density that was meant.
        if (chance := acceptance(failed)) and all(map(self.belongs_to_trick, rules)):
            self.by_trick[rules[0]] += chance
            return
        invalid_nodes = np.isin(self.row_nodes, self.row_nodes[failed])
        self.by_rule[rules[0]] += acceptance(invalid_nodes & ~self.rows_of_kind("support"))

    def belongs_to_trick(self, rule: Term) -> bool:
        if rule.node not in self.is_trick:
            self.is_trick[rule.node] = is_trick(self.posterior.bound, rule.node)
        return self.is_trick[rule.node]

    def is_real(self, chances: float) -> bool:
        """Whether a sum of chances shows enough mass to report."""
        return chances > self.effort.least_odds * self.proposed

    def mistakes(self) -> Iterator[ModelError]:
        """The indices and the tricks that cut off real mass, which no author can have meant."""
        for index, chances in self.by_index.items():
            if self.is_real(chances):
                yield index_error(self.posterior.bound, self.graph, self.strays[index])
        for rule, chances in self.by_trick.items():
            if self.is_real(chances):
                yield _trick_error(rule.node)

    def limits_met(self) -> Iterator[ModelError]:
        """The other rules on parameters that cut off real mass, one for each relation."""
        met = [rule for rule, chances in self.by_rule.items() if self.is_real(chances)]
        return map(_limit_error, {rule.node.relation: rule for rule in met}.values())


def _trick_error(node: Node) -> ModelError:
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
        code=Code.CUT_OFF,
    )


def _limit_error(term: Term) -> ModelError:
    text = term.rule.text if term.rule else "valid parameters"
    needs = text.replace("{", "its ").replace("}", "")
    return ModelError(
        f"{term.node.distribution.name} needs {needs}, "
        "and the draws keep meeting that limit, so the posterior is cut off there",
        term.node.span,
        code=Code.CUT_OFF,
    )
