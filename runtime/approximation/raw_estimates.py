"""What each element's own data say of it, with no prior: where shrinkage starts from."""

from collections.abc import Callable

import numpy as np

from bmodel.dsl.ir.flow import Flow
from bmodel.dsl.ir.graph import Graph, Term
from bmodel.dsl.ir.rows import Floats, Ints, Mask
from bmodel.grammar.errors import Code, ModelError
from bmodel.runtime.posterior.posterior import Posterior
from bmodel.runtime.target import Target

# Limits on what is derived for the posterior means of the other unknowns.
MOST_VALUES = 10**7
MOST_DRAWS = 1000  # of each chain
FEWEST_DRAWS = 4
# Where a maximum is sought, in posterior standard deviations: closely at first, and then far out.
OFFSETS = np.sinh(np.linspace(-12, 12, 25))
TOLERANCE = 1e-6  # of an estimate, in the same units
LEAST_RISE = 1e-9  # in a log likelihood, that is more than rounding
IMPOSSIBLE = -1e100  # in place of a log likelihood of -inf, at which SciPy would give up
ADVICE = "Give the raw estimates as a second expression, such as y / n."


def raw_estimates(posterior: Posterior, cells: Ints, draws: Floats, name: str) -> Floats:
    """Each cell's maximum likelihood estimate, with the other unknowns at their posterior means.

    `draws` is (cells, chains, draws). An estimate that is infinite or has no data is NaN.
    """
    target = Target(posterior.reductions.plain)
    graph = target.graph
    terms = _likelihood_terms(graph, cells, name)
    owners = _owners_of_rows(graph, terms, cells, name)
    probe = target.density_probe(terms, inputs=cells)
    probe.workspace[graph.state] = _mean_state(posterior, graph)
    means = draws.mean(axis=(1, 2))
    sds = draws.std(axis=(1, 2))

    def log_likelihoods(offsets: Floats) -> Floats:
        totals = np.bincount(owners, probe.rows(means + sds * offsets), len(cells))
        return np.fmax(totals, IMPOSSIBLE)

    return np.asarray(means + sds * _maximisers(log_likelihoods, len(cells)))


def _likelihood_terms(graph: Graph, cells: Ints, name: str) -> list[Term]:
    """The rows of the density that depend on the cells, apart from their own priors."""
    variable = graph.memory.variable_at(cells[0])
    own = graph.mask(variable.cells if variable else cells)
    dependent = Flow(graph.steps, graph.memory.size).below(graph.mask(cells))
    others = [part for term in graph.terms for part in term.where(~own[term.cells])]
    terms = [part for term in others for part in term.where(term.reads(dependent))]
    if not terms or not all(term.node.observed for term in terms):
        message = f"{name} does not lie directly above the data"
        raise ModelError(message, hint=ADVICE, code=Code.UNSUPPORTED)
    return terms


def _owners_of_rows(graph: Graph, terms: list[Term], cells: Ints, name: str) -> Ints:
    """For each row of the terms, the place of the one cell that it depends on.

    Each pass through the graph finds one binary digit of all the places.
    """
    flow = Flow(graph.steps, graph.memory.size)

    def rows_below(some: Ints) -> Mask:
        dependent = flow.below(graph.mask(some))
        return np.concatenate([term.reads(dependent) for term in terms])

    owners = np.zeros(sum(map(len, terms)), dtype=np.int64)
    for digit in range(len(cells).bit_length()):
        has_digit = np.arange(len(cells)) & 2**digit != 0
        rows = rows_below(cells[has_digit])
        if (rows & rows_below(cells[~has_digit])).any():
            message = f"some data depend on several elements of {name}"
            raise ModelError(message, hint=ADVICE, code=Code.UNSUPPORTED)
        owners[rows] += 2**digit
    return owners


def _mean_state(posterior: Posterior, graph: Graph) -> Floats:
    """The posterior means of the graph's unknowns, rounded where they are discrete."""
    affordable = MOST_VALUES // (len(graph.state) * posterior.settings.chains)
    most = int(np.clip(affordable, FEWEST_DRAWS, MOST_DRAWS))
    means = posterior.derive(graph.state, most=most).mean(axis=(1, 2))
    discrete = graph.mask(*(each.cells for each in graph.unknowns if each.discrete))
    return np.asarray(np.where(discrete[graph.state], np.round(means), means))


def _maximisers(functions: Callable[[Floats], Floats], count: int) -> Floats:
    """Where each of `count` separate functions peaks. NaN if it is flat, or as high far out."""
    from scipy.optimize.elementwise import find_minimum

    def negated(points: Floats, places: Ints) -> Floats:
        """SciPy asks only for the functions whose search goes on."""
        everywhere = np.zeros(count)
        everywhere[places] = points
        return np.asarray(-functions(everywhere)[places])

    scan = np.array([functions(np.full(count, offset)) for offset in OFFSETS])
    best = 1 + np.argmax(scan[1:-1], axis=0)
    bracket = (OFFSETS[best - 1], OFFSETS[best], OFFSETS[best + 1])
    with np.errstate(all="ignore"):
        found = find_minimum(
            negated, bracket, args=(np.arange(count),), tolerances={"xatol": TOLERANCE}
        )
    lowest_possible = scan.min(axis=0, where=scan > IMPOSSIBLE, initial=np.inf)
    to_beat = np.max([scan[0], scan[-1], lowest_possible], axis=0)
    return np.where(-found.f_x > to_beat + LEAST_RISE, found.x, np.nan)
