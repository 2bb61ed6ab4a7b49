"""Moves that keep a sum, and moves that shift or scale a set of ranked latent values."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import sympy

from bmodel.dsl.conjugacy.equations import Equations, equations_of
from bmodel.dsl.conjugacy.lattice import forced_cells, lattice_moves
from bmodel.dsl.ir.expr import coefficient, summands
from bmodel.dsl.ir.flow import Flow
from bmodel.dsl.ir.graph import Graph, Unknown
from bmodel.dsl.ir.rows import Floats, Ints, Mask, any_in_row, concat_indices, expand_counts, ints
from bmodel.dsl.ir.values import Array, edges_into
from bmodel.runtime.mcmc.rules.claims import Claim
from bmodel.runtime.mcmc.rules.lines import LineSet, line_moves
from bmodel.runtime.mcmc.samplers import slicing

PARTNERS = 40  # with which each vector of a basis is combined
RANK_MOVE_PERIOD = 4  # sweeps

Direction = tuple[Ints, Floats]
"""Some cells, and the slope of each."""


def _line_set(
    directions: Sequence[Direction], kinds: Sequence[int], sites: Sequence[int], visits: int = 0
) -> LineSet:
    """A line for each direction."""
    lines = expand_counts(ints([len(cells) for cells, _ in directions]))[0]
    slopes = np.concatenate([slopes for _, slopes in directions])
    return LineSet(
        lines,
        concat_indices(cells for cells, _ in directions),
        slopes,
        ints(kinds),
        ints(sites),
        visits=visits,
    )


def _null_directions(matrix: Floats) -> Iterator[Floats]:
    """Directions that keep the sums: a basis, and differences of its members."""
    if len(matrix) == 1:
        basis = -np.eye(matrix.shape[1])[:-1] * matrix[0, -1]
        basis[:, -1] = matrix[0, :-1]
    else:
        exact = sympy.Matrix(matrix).applyfunc(lambda x: sympy.Rational(x).limit_denominator(10**6))
        whole = [vector * sympy.ilcm(1, *(x.q for x in vector)) for vector in exact.nullspace()]
        basis = np.array([list(map(float, each)) for each in whole]).reshape(-1, matrix.shape[1])
    yield from basis
    for a in range(len(basis)):
        for b in range(a + 1, min(a + 1 + PARTNERS, len(basis))):
            yield min(
                basis[a] - basis[b],
                basis[a] + basis[b],
                key=lambda each: int(np.count_nonzero(each)),
            )


def directions_for(matrix: Floats, discrete: bool) -> list[Floats]:
    """Directions that keep `matrix` times the unknowns, and can reach all its solutions."""
    if np.linalg.matrix_rank(matrix) == matrix.shape[1]:
        return []
    is_plain_sum = len(matrix) == 1 and (np.abs(matrix) == 1).all()
    if discrete and not is_plain_sum:
        return list(1.0 * lattice_moves(matrix))
    return list(_null_directions(matrix))


def _structural_zeros(graph: Graph) -> Ints:
    """The counts whose rate is 0: their log density is the count times log(0)."""
    zeros = []
    for term in (term for term in graph.terms if not term.hard):
        for weight, rest in map(coefficient, summands(term.value)):
            if rest.op == "load":
                cells, weights = np.broadcast_arrays(rest.array, weight.array)
                zeros.append(cells[weights == -np.inf])
    return concat_indices(zeros)


def _sum_lines(graph: Graph, equations: Equations, discrete: bool, offered: Mask) -> LineSet | None:
    """Lines for each system of equations that has a cell on offer."""
    lower, upper = graph.bounds()
    upper[_structural_zeros(graph)] = 0
    directions: list[Direction] = []
    sites: list[int] = []
    known: dict[tuple[int, bytes], list[Floats]] = {}  # the rows of a plate share their matrix
    for cells, matrix, totals in equations.systems():
        free = ~forced_cells(matrix, totals, lower[cells], upper[cells])
        if not offered[cells[free]].any():
            continue
        cells = cells[free]
        matrix = matrix[matrix[:, free].any(axis=1)][:, free]
        key = (len(matrix), matrix.tobytes())
        if key not in known:
            known[key] = directions_for(matrix, discrete)
        directions += [(cells[slopes != 0], slopes[slopes != 0]) for slopes in known[key]]
        sites += [sites[-1] + 1 if sites else 0] * len(known[key])
    if not sites:
        return None
    kinds = [slicing.WHOLE if discrete else slicing.STRAIGHT] * len(sites)
    return _line_set(directions, kinds, sites, visits=min(2 * len(equations.cells), len(sites) + 1))


def kept_sums(
    graph: Graph, unknowns: Sequence[Unknown], target: Graph | None = None
) -> Iterator[Claim]:
    """The rule that takes unknowns whose sum is fixed.

    Its moves sample `target`, if that is not the graph that has the sums.
    """
    for discrete, equations in equations_of(graph).items():
        bound = graph.mask(equations.cells)
        members = tuple(
            part
            for each in unknowns
            if bound[each.cells].any()
            for part in each.elements().where(bound[each.cells])
        )
        if not members:
            continue
        offered = graph.mask(*(each.cells for each in members))
        lines = _sum_lines(graph, equations, discrete, offered)
        yield Claim(
            members,
            "slice sampling along directions that keep its sum",
            partial(line_moves, target or graph, lines) if lines else list,
        )


def _free_numbers(graph: Graph) -> Mask:
    """The cells of the continuous unknowns that can each move on their own."""
    free = (each for each in graph.unknowns if not each.discrete and each.geometry == "free")
    return graph.mask(*(each.cells for each in free))


def _scale_partners(graph: Graph, latent: Ints) -> Direction:
    """The unknowns that should be rescaled with some latent values, and by which powers.

    Any choice is valid. This one keeps normal priors of the latent values as they are.
    """
    flow = Flow(graph.recoveries[0].steps, graph.memory.size)
    free = _free_numbers(graph)
    matrices = graph.mask(*(each.cells for each in graph.unknowns if each.geometry == "definite"))
    is_latent = graph.mask(latent)
    priors = [
        part for whole in graph.nodes for part in whole.where(any_in_row(is_latent[whole.table]))
    ]
    powers = np.zeros(graph.memory.size)
    for node in priors:
        declared = node.distribution
        members = is_latent[node.table].any(axis=0)
        for name, (value, _) in node.given.items():
            elements = value.expr if isinstance(value, Array) else value
            if name in (declared.covariance_matrix, declared.precision_matrix):
                if elements.op == "load" and matrices[elements.array].all():
                    sign = 1 if name == declared.covariance_matrix else -1
                    scaled_axes = np.add.outer(ints(members), ints(members)).ravel()
                    powers[elements.array] = np.resize(sign * scaled_axes, len(elements.array))
            elif name == declared.location:
                read = [
                    sources[np.resize(members, len(sources))] if len(sources) > 1 else sources
                    for sources, _ in edges_into(elements, latent)
                ]
                powers[flow.above(graph.mask(*read)) & free] = 1
    powers[latent] = 1
    return np.flatnonzero(powers), powers[powers != 0]


def rank_moves(graph: Graph) -> Iterator[Claim]:
    """Extra moves that shift and scale each set of ranked latent values.

    One at a time, such values barely change their common level and spread.
    """
    free = _free_numbers(graph)
    for node in (node for node in graph.nodes if node.distribution.orders):
        latent = node.arguments[node.distribution.orders]
        if not isinstance(latent, Array) or latent.expr.op != "load":
            continue
        if not free[latent.expr.array].all():
            continue
        directions: list[Direction] = []
        kinds = []
        sites = []
        for site, cells in enumerate(np.split(latent.expr.array, latent.starts[1:])):
            directions += [(cells, np.ones(len(cells))), _scale_partners(graph, cells)]
            kinds += [slicing.STRAIGHT, slicing.SCALED]
            sites += [site, site]
        ranked = graph.mask(latent.expr.array)
        yield Claim(
            tuple(each for each in graph.unknowns if ranked[each.cells].any()),
            "shift and scale moves",
            partial(line_moves, graph, _line_set(directions, kinds, sites)),
            period=RANK_MOVE_PERIOD,
        )
