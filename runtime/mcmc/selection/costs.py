"""Guesses at the wait that a plan will cause, in instructions, before it is made or compiled.

A second is about 6e9 instructions. The guesses only order the plans: the trial measures them.
"""

from typing import NamedTuple
from weakref import WeakKeyDictionary

from bmodel.dsl.ir.expr import postorder
from bmodel.dsl.ir.graph import Graph, Unknown
from bmodel.dsl.ir.steps import Assign, Call
from bmodel.dsl.reductions.fields import longest_coupling
from bmodel.dsl.reductions.whitening import Whitening
from bmodel.runtime.codegen.operations import cost_of, expand_primitives
from bmodel.runtime.mcmc.adaptation.options import OPTIONS
from bmodel.runtime.mcmc.plans import Plan
from bmodel.runtime.mcmc.rules.claims import Claim

LANES = 8  # the same on every processor, so that the order of the plans is too
LOOP_COST = 4
# Setting up. The first three are for each operation in the density.
REWRITING = 8e5
COMPILING_BLOCK = 1.2e6
COMPILING_CLAIMS = 8e5
COMPILING_CLAIM = 1.2e7  # for each claim, on top
TUNING_BLOCK = 3e7
TUNING_CENTRINGS = 6e7
# The effective draws that warm-up costs, for each one that is kept.
WARMUP_SHARE = 0.5
# A Hamiltonian block: its densities for an effective draw, and its own arithmetic.
SMALL_BLOCK = 30  # coordinates
DENSITIES_IF_SMALL = 5
DENSITIES_IF_LARGE = 30
COST_PER_COORDINATE = 200
DENSITIES_PER_COUPLED = 15  # more, for each unknown of the longest series or map
# A block with a whitened field.
DENSITIES_IF_WHITENED = 18
WHITENING_PER_CELL = 100  # in one density, until the factor's pattern is known
TUNING_STAND_INS = 3e8
TUNING_PER_WEIGHT = 1000  # for each product that the stand-ins add to the field's precision
COST_PER_ENTRY = 4  # of a table that is summed
# Other updates, for each cell in a sweep, and the sweeps for an effective draw.
DISCRETE_COST = 400
EXACT_DRAW_COST = 40
SLICE_COST = 400
SLICE_DENSITIES = 10  # for a whole plate
SWEEPS_IF_EXACT = 8
SWEEPS_IF_LOCAL = 25  # with slices, or with discrete unknowns


class Shape(NamedTuple):
    """The size of a graph's density."""

    operations: int  # in its code
    work: float  # instructions for one evaluation
    cells: int  # of its unknowns
    coupled: int  # the most of them that one prior ties together


class Wait(NamedTuple):
    """A guess at a plan's wait."""

    setup: float  # analysis, compiling, and the tuning that is done in Python
    cost: float  # of one effective draw

    def total(self, ess: float) -> float:
        return self.setup + (1 + WARMUP_SHARE) * ess * (self.cost + OPTIONS.sweep_overhead)


_shapes = WeakKeyDictionary[Graph, Shape]()


def shape_of(graph: Graph) -> Shape:
    if graph not in _shapes:
        _shapes[graph] = _measure(graph)
    return _shapes[graph]


def _measure(graph: Graph) -> Shape:
    assigned = (piece for step in graph.steps if isinstance(step, Assign) for piece in step.pieces)
    work = sum(step.work for step in graph.steps if isinstance(step, Call))
    operations = 0
    for piece in (piece for piece in (*graph.terms, *assigned) if not piece.value.known):
        vectors = -(-len(piece) // LANES)
        nodes = postorder(expand_primitives(piece.value))
        operations += len(nodes)
        work += LOOP_COST
        work += sum(cost_of(node, LANES) * (1 if node.uniform else vectors) for node in nodes)
    return Shape(operations, work, len(graph.state), longest_coupling(graph, graph.unknowns))


def block_wait(shape: Shape, has_effects: bool = False) -> Wait:
    """For a Hamiltonian block of all the shape's cells."""
    is_easy = shape.cells < SMALL_BLOCK and not has_effects
    densities = DENSITIES_IF_SMALL if is_easy else DENSITIES_IF_LARGE
    densities += DENSITIES_PER_COUPLED * shape.coupled
    setup = COMPILING_BLOCK * shape.operations + TUNING_BLOCK
    if has_effects:
        setup += TUNING_CENTRINGS
    return Wait(setup, densities * shape.work + COST_PER_COORDINATE * shape.cells)


def whitened_wait(shape: Shape, whitening: Whitening | None = None) -> Wait:
    """For a block with a whitened field: before that is built, or with the shape that it gives."""
    setup = block_wait(shape).setup + TUNING_STAND_INS
    work = shape.work
    if whitening:
        setup += TUNING_PER_WEIGHT * sum(map(len, whitening.weighing.pieces))
    else:
        work += WHITENING_PER_CELL * shape.cells
    return Wait(setup, DENSITIES_IF_WHITENED * work + COST_PER_COORDINATE * shape.cells)


def rewrite_wait(shape: Shape) -> Wait:
    """For a reduction of a graph of this shape, if it leaves a block of a few coordinates."""
    setup, cost = block_wait(shape._replace(cells=0, coupled=0))
    return Wait(setup + REWRITING * shape.operations, cost)


def summing_wait(graph: Graph, entries: float) -> Wait:
    """For a block of the graph's continuous cells, with the others summed over tables."""
    cells = sum(each.table.size for each in graph.unknowns if not each.discrete)
    return block_wait(shape_of(graph)._replace(work=COST_PER_ENTRY * entries, cells=cells))


def conjugate_wait(shape: Shape, unknowns: int) -> Wait:
    """For Gibbs sampling, if each of these plates of unknowns has a closed form."""
    setup = COMPILING_CLAIMS * shape.operations + COMPILING_CLAIM * unknowns
    return Wait(setup, SWEEPS_IF_EXACT * (EXACT_DRAW_COST * shape.cells + shape.work))


def wait_of(plan: Plan) -> Wait:
    """For a plan that has been made, and not yet compiled."""
    setup = 0.0
    cost = 0.0
    if block := plan.block:
        shape = shape_of(block.moved.graph)._replace(cells=block.size)
        if block.moved.whitening:
            setup, cost = whitened_wait(shape, block.moved.whitening)
        else:
            shape = shape._replace(coupled=shape_of(plan.source).coupled)
            setup, cost = block_wait(shape, bool(block.moved.centrings))
    if plan.claims:
        shape = shape_of(plan.source)
        setup += COMPILING_CLAIMS * shape.operations + COMPILING_CLAIM * len(plan.claims)
        unknowns = [each for claim in plan.claims for each in claim.unknowns]
        is_exact = all(claim.exact for claim in plan.claims)
        is_local = not is_exact or any(each.discrete for each in unknowns)
        sweeps = SWEEPS_IF_LOCAL if is_local else SWEEPS_IF_EXACT
        # A block that shares its sweeps with other updates mixes no quicker than they do.
        cost = sweeps * (cost / 2 + sweep_cost(plan, shape))
    return Wait(setup, cost)


def sweep_cost(plan: Plan, shape: Shape) -> float:
    """The instructions for one sweep of the plan's claims."""
    return sum(
        _update_cost(claim, unknown, shape.work, len(plan.claims)) / claim.period
        for claim in plan.claims
        for unknown in claim.unknowns
    )


def _update_cost(claim: Claim, unknown: Unknown, work: float, claim_count: int) -> float:
    size = int(unknown.table.size)
    if unknown.discrete:
        return DISCRETE_COST * size + work
    if claim.exact:
        return EXACT_DRAW_COST * size + work / claim_count
    return SLICE_COST * size + SLICE_DENSITIES * work
