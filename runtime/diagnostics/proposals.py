"""States to probe: a few of a run's draws, and symmetric moves away from them."""

import numpy as np

from bmodel.dsl.ir.graph import Graph, Unknown
from bmodel.dsl.ir.rows import Floats, Ints
from bmodel.runtime.posterior.posterior import Posterior

MOST_STATES = 60  # of each chain
FEWEST_STATES = 2
MOST_VALUES = 10**6  # in all the cells of one chain's states, so a large model gets fewer
STEP_SCALES = (0.2, 20)  # the shortest and longest steps, in differences between two draws
FEW_VALUES = 32  # a discrete unknown with no more than these is proposed uniformly


def some_states(posterior: Posterior, graph: Graph) -> Floats:
    """A few draws of the graph's unknowns, one in each row."""
    most = int(np.clip(MOST_VALUES // graph.memory.size, FEWEST_STATES, MOST_STATES))
    return posterior.derive(graph.state, most=most).reshape(len(graph.state), -1).T


class Proposals:
    """Symmetric moves from a run's draws. The same draws always give the same moves."""

    def __init__(self, posterior: Posterior, graph: Graph) -> None:
        self.rng = np.random.default_rng(0)
        self._draws = some_states(posterior, graph)
        self._lower, self._upper = (bound[graph.state] for bound in graph.bounds())
        self._place_of_cell = np.full(graph.memory.size, -1)
        self._place_of_cell[graph.state] = np.arange(len(graph.state))

    def places_of(self, plate: Unknown) -> Ints:
        """Where the plate's cells are in a state, with a row for each of its nodes."""
        return self._place_of_cell[plate.table]

    def pick_draw(self) -> Floats:
        return np.asarray(self._draws[self.rng.integers(len(self._draws))])

    def propose(self, draw: Floats, plates: list[Unknown]) -> Floats:
        """The draw with these plates moved. A row that would leave its bounds stays."""
        scale = np.exp(self.rng.uniform(*np.log(STEP_SCALES)))
        difference = self.pick_draw() - self.pick_draw()
        state = draw.copy()
        for plate in plates:
            places = self.places_of(plate)
            new = self._propose_values(plate, draw[places], difference[places], scale)
            inside = ((self._lower[places] <= new) & (new <= self._upper[places])).all(axis=1)
            state[places[inside]] = new[inside]
        return state

    def _propose_values(
        self, plate: Unknown, old: Floats, difference: Floats, scale: float
    ) -> Floats:
        if not plate.discrete:
            return old + scale * difference
        if not plate.scalar:
            return np.asarray(old + np.ceil(scale) * difference)  # it keeps a vector's total
        # A count that never varied in the draws must move too.
        distance = scale * np.maximum(np.abs(difference), 1) * self.rng.uniform(size=old.shape)
        stepped = old + self.rng.choice([-1, 1], old.shape) * np.ceil(distance)
        sizes = (plate.upper - plate.lower + 1)[:, None]
        uniform = np.floor(self.rng.uniform(size=old.shape) * np.minimum(sizes, FEW_VALUES))
        return np.where(sizes <= FEW_VALUES, plate.lower[:, None] + uniform, stepped)
