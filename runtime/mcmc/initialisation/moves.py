"""Changes to the unknowns above impossible rows, any of which may mend some of those rows."""

from collections.abc import Iterator

import numpy as np

from bmodel.dsl.ir.graph import Graph
from bmodel.dsl.ir.rows import Floats, Ints, concat_indices, mask_of
from bmodel.runtime.mcmc.initialisation.guesses import Guesser, Request
from bmodel.runtime.mcmc.initialisation.prior_values import (
    BOLD,
    CENTRAL,
    FROM_PRIORS,
    MODEST,
    TIMID,
)

REDRAWS = (CENTRAL, TIMID, MODEST, BOLD, FROM_PRIORS)
SHIFTS = 12
MOVES = len(REDRAWS) + SHIFTS + 2  # at most, with the two orders
# The range of the log of a shift, as a share of the value.
LEAST_LOG_STEP = -2
MOST_LOG_STEP = 4


class Moves:
    """Redraws, shifts and sortings of some cells of a graph's unknowns."""

    def __init__(self, graph: Graph, guesser: Guesser) -> None:
        self._state = graph.state
        self._guesser = guesser
        self._lower, self._upper = guesser.bounds
        unknowns = graph.unknowns
        self._is_discrete = graph.mask(*(each.cells for each in unknowns if each.discrete))
        self._is_number = graph.mask(*(each.cells for each in unknowns if each.geometry == "free"))
        plates: dict[str, list[Ints]] = {}
        for unknown in unknowns:
            plates.setdefault(unknown.node.name, []).append(unknown.cells)
        self._variables = [np.sort(concat_indices(cells)) for cells in plates.values()]

    def of(
        self, values: Floats, suspects: Ints, fixed: Ints, failures: int, rng: np.random.Generator
    ) -> list[Floats]:
        """Copies of the values, in each of which the suspects of some variables have changed.

        Where a chain of nodes bounds each other, a suspect can only move with its ancestors.
        So most moves take those along, in the same variables or in all. The `fixed` cells never do.
        The shifts reach further with each of the `failures` before.
        """
        near = self._by_variable(suspects, fixed)
        if not near:
            return []
        far = self._by_variable(self._guesser.ancestors_of(suspects), fixed)
        lineal = [own for own in far if np.isin(own, suspects).any()]

        def some() -> Ints:
            variables = (near, lineal, far)[rng.integers(3)]
            count = 1 if rng.random() < 0.5 else rng.integers(1, len(variables), endpoint=True)
            return concat_indices(variables[at] for at in rng.permutation(len(variables))[:count])

        requests = []
        for style in REDRAWS:
            kept = np.setdiff1d(self._state, some(), assume_unique=True)
            requests.append(Request(style, (kept, values[kept])))
        log_steps = rng.uniform(LEAST_LOG_STEP, MOST_LOG_STEP + 2 * failures, SHIFTS)
        steps = rng.choice([-1, 1], SHIFTS) * np.exp(log_steps)
        return [
            *self._guesser.guesses(requests, rng),
            *(self._shifted(values, some(), step) for step in steps),
            *self._sorted(values, near),
        ]

    def _by_variable(self, cells: Ints, fixed: Ints) -> list[Ints]:
        is_chosen = mask_of(len(self._is_number), cells)
        is_chosen[fixed] = False
        return [own[is_chosen[own]] for own in self._variables if is_chosen[own].any()]

    @np.errstate(all="ignore")
    def _shifted(self, values: Floats, cells: Ints, step: float) -> Floats:
        """The cells moved by `step` times their size. Near a bound, the gap to it shrinks."""
        cells = cells[self._is_number[cells]]
        x = values[cells]
        gap = np.maximum(self._upper[cells] - x if step > 0 else x - self._lower[cells], 0)
        distance = abs(step) * np.maximum(np.abs(x), 1)
        whole = np.minimum(np.ceil(distance), gap)
        real = np.minimum(distance, gap * abs(step) / (1 + abs(step)))
        shifted = values.copy()
        shifted[cells] = x + np.sign(step) * np.where(self._is_discrete[cells], whole, real)
        return shifted

    def _sorted(self, values: Floats, variables: list[Ints]) -> Iterator[Floats]:
        """Each variable's real numbers in rising order, and then in falling order.

        A condition of order that only says yes or no gives a shift nothing to follow.
        """
        for direction in (1, -1):
            ordered = values.copy()
            for own in variables:
                cells = own[self._is_number[own] & ~self._is_discrete[own]]
                x = np.sort(values[cells])[::direction]
                if ((self._lower[cells] <= x) & (x <= self._upper[cells])).all():
                    ordered[cells] = x
            yield ordered
