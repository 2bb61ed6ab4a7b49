"""The second stage of starting: from a state of zero density to one of positive density.

It works on the graph before any summation, where each constraint still has a row of its own.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bmodel.clock import check_time
from bmodel.dsl.ir.expr import data
from bmodel.dsl.ir.flow import Flow, read_by
from bmodel.dsl.ir.graph import Graph
from bmodel.dsl.ir.rows import Floats, Ints, Mask, concat_indices, ints
from bmodel.runtime.mcmc.initialisation.batches import BatchProbe
from bmodel.runtime.mcmc.initialisation.guesses import Given, Guesser, Request
from bmodel.runtime.mcmc.initialisation.linear import LinearConditions
from bmodel.runtime.mcmc.initialisation.moves import MOVES, Moves
from bmodel.runtime.mcmc.initialisation.prior_values import BOLD, FROM_PRIORS, MODEST, TIMID
from bmodel.runtime.mcmc.initialisation.search import Search, softened

PENALTY = 1e7  # for an impossible row: so much that the density only breaks ties
ABSURD = 1e8  # the size of a log density, in one row, that is no better than impossible
ROUNDS = 60
PATIENCE = 8  # rounds without a gain
ROUND_WORK = 3e8  # numbers that NumPy computes, over all the rounds
MOST_SOLVES = 6  # of the linear conditions
# The guesses from which the search begins again, once it has failed from where the rounds ended.
FRESH_STARTS = (TIMID, MODEST, BOLD, FROM_PRIORS)
SEARCH_WORK = 1e10  # instructions


@dataclass
class Attempt:
    """Values for the inputs of the probe, and the softened log density of each row there."""

    point: Floats
    rows: Floats

    @property
    def is_broken(self) -> Mask:
        return self.rows <= -PENALTY

    @property
    def harm(self) -> float:
        """The number of impossible rows, each weighted by how far it is from possible."""
        return float(-self.rows[self.is_broken].sum() / PENALTY)


class Repairer:
    """Changes guesses until they are valid."""

    def __init__(self, graph: Graph, guesser: Guesser) -> None:
        # Bounds that contradict each other are in no unknown. Keeping to the priors' own makes
        # the search end at the data that they rule out.
        lower, upper = guesser.bounds
        unknowns = tuple(
            replace(each, lower=lower[each.table].min(axis=1), upper=upper[each.table].max(axis=1))
            for each in graph.unknowns
        )
        graph = replace(graph, memory=graph.memory.copy(), unknowns=unknowns)
        self._graph = graph
        self._guesser = guesser
        self._sums = LinearConditions(graph)
        self._flow = Flow(graph.steps, graph.memory.size)
        self._terms = [softened(term, data(PENALTY), ABSURD) for term in graph.terms]
        self._probe = BatchProbe(self._flow, self._terms, graph.state, graph.memory.values)
        sizes = [len(term) for term in graph.terms]
        self._ends = np.cumsum(sizes)
        self._is_hard = np.repeat([term.hard for term in graph.terms], sizes)
        _, variables = np.unique([term.node.name for term in graph.terms], return_inverse=True)
        self._variable = np.repeat(variables, sizes)  # of each row
        self._moves = Moves(graph, guesser)
        self._searches: dict[bytes, Search] = {}

    def mended(
        self, guesses: list[Floats], given: Given, rng: np.random.Generator
    ) -> tuple[Floats, Ints]:
        """The least broken guess, mended as far as NumPy can, and the cells that had to move."""
        cells, _ = given
        for guess in guesses:
            self._sums.meet(guess, cells)
        place, attempt = self._best_of([guess[self._probe.inputs] for guess in guesses])
        values = guesses[place].copy()
        self._mend_from_parents(values, attempt, cells, rng)
        inputs = self._probe.inputs
        return values, inputs[values[inputs] != attempt.point]

    def search(self, values: Floats, given: Given, rng: np.random.Generator) -> Iterator[Floats]:
        """Ever more laborious repairs, for the caller to try in turn until one is valid.

        The compiled search begins at `values`, which it moves in place, and then at fresh guesses.
        """
        cells, _ = given
        requests = [Request(style, given) for style in FRESH_STARTS]
        fresh = list(self._guesser.guesses(requests, rng))
        if self._has_linear_suspects(values):
            solved, _ = self.mended([self._solved(fresh[0], cells)], given, rng)
            yield solved
            if self._attempt_at(solved).harm < self._attempt_at(values).harm:
                values[self._graph.state] = solved[self._graph.state]

        if cells.tobytes() not in self._searches:
            self._searches[cells.tobytes()] = Search(self._graph, cells)
        search = self._searches[cells.tobytes()]
        spent = 0.0
        for number, start in enumerate([values, *fresh]):
            self._sums.meet(start, cells)
            # The first searches take short steps, which keep the values sane.
            for work in search.sweeps(start, rng, far=number > 1):
                yield start
                check_time()
                spent += work
                if spent > SEARCH_WORK:
                    return

    @cached_property
    def _linear(self) -> LinearConditions:
        return LinearConditions(self._graph, with_inequalities=True)

    def _has_linear_suspects(self, values: Floats) -> bool:
        """Whether linear conditions confine any unknown above an impossible row."""
        suspects = self._above(self._attempt_at(values).is_broken)
        return bool(np.isin(suspects, self._linear.cells).any())

    def _solved(self, guess: Floats, given: Ints) -> Floats:
        """The guess, moved to meet all the linear conditions.

        Those know nothing of densities. So it is done again without the moves that broke one.
        """
        was_broken = self._attempt_at(guess).is_broken
        reluctant = ints([])
        for _ in range(MOST_SOLVES):
            solved = guess.copy()
            self._linear.meet(solved, given, reluctant)
            culprits = self._above(self._attempt_at(solved).is_broken & ~was_broken)
            if np.isin(culprits, reluctant).all():
                break
            reluctant = np.union1d(reluctant, culprits)
        return solved

    def _attempt_at(self, values: Floats) -> Attempt:
        _, attempt = self._best_of([values[self._probe.inputs]])
        return attempt

    def _mend_from_parents(
        self, values: Floats, attempt: Attempt, given: Ints, rng: np.random.Generator
    ) -> None:
        """Move only the unknowns above the impossible rows, by the best of a few moves a round."""
        fixed = concat_indices([given, self._sums.cells])
        affordable = ROUND_WORK // (1 + self._probe.cost * MOVES)
        idle = 0
        for _ in range(int(min(ROUNDS, 1 + affordable))):
            check_time()
            if idle == PATIENCE or not attempt.is_broken.any():
                return
            moves = self._moves.of(values, self._suspects(attempt, rng), fixed, idle, rng)
            if not moves:
                return
            _, moved = self._best_of([each[self._probe.inputs] for each in moves])
            idle = 0 if moved.harm < 0.99 * attempt.harm else idle + 1
            if moved.harm <= attempt.harm:
                attempt = moved
                values[self._probe.inputs] = attempt.point

    @np.errstate(all="ignore")
    def _best_of(self, points: list[Floats]) -> tuple[int, Attempt]:
        """The least broken of the points, and its place."""
        rows = self._probe.rows(np.array(points))
        best = int(np.argmax(rows.sum(axis=1)))
        return best, Attempt(points[best], rows[best])

    def _suspects(self, attempt: Attempt, rng: np.random.Generator) -> Ints:
        """The unknowns from which some of the impossible rows are computed."""
        is_broken = attempt.is_broken
        # A round attends to one variable, so that its few moves are not spread over the model.
        is_broken &= self._variable == rng.choice(self._variable[is_broken])
        if (is_broken & self._is_hard).any():
            is_broken &= self._is_hard  # a failed condition also leaves densities undefined
        return self._above(is_broken)

    def _above(self, is_chosen: Mask) -> Ints:
        """The unknowns from which the chosen rows are computed."""
        is_read = np.zeros(self._flow.size, dtype=bool)
        for term, rows in zip(self._terms, np.split(is_chosen, self._ends[:-1]), strict=True):
            if rows.any():
                is_read |= read_by(self._flow.size, term.where(rows))
        state = self._graph.state
        return state[self._flow.above(is_read)[state]]
