"""Guesses at what a plan will cost, in instructions, before it is compiled."""

from bmodel.dsl.ir.expr import postorder
from bmodel.dsl.ir.graph import Graph, Unknown
from bmodel.dsl.ir.steps import Assign, Call, Piece
from bmodel.runtime.codegen.operations import cost_of, expand_primitives
from bmodel.runtime.mcmc.plans import Plan
from bmodel.runtime.mcmc.rules.claims import Claim

LANES = 8  # the same on every processor, so that the order of the plans is too
LOOP_COST = 4
# Operations in a density, and the instructions for each further one that each draw is charged.
QUICK_TO_COMPILE = 450
COMPILING_PER_DRAW = 600
# A Hamiltonian block: its densities for an effective draw, and its own arithmetic.
SMALL_BLOCK = 30  # coordinates
DENSITIES_IF_SMALL = 1.5
DENSITIES_IF_LARGE = 6
COST_PER_COORDINATE = 40
TRAJECTORY_COST = 300
# Other updates, for each cell.
DISCRETE_COST = 400
EXACT_DRAW_COST = 40
SLICE_COST = 600
SLICE_DENSITIES = 30
USUAL_EXCESS = 4  # of a plan's cost over its floor


def work_of(graph: Graph) -> float:
    """A rough count of the instructions in one evaluation of the density."""
    total = sum(step.work for step in graph.steps if isinstance(step, Call))
    for piece in _unknown_pieces(graph):
        vectors = -(-len(piece) // LANES)
        nodes = postorder(expand_primitives(piece.value))
        total += LOOP_COST
        total += sum(cost_of(node, LANES) * (1 if node.uniform else vectors) for node in nodes)
    return total


def floor_of(plan: Plan) -> float:
    """A hopeful guess at the instructions for one effective draw."""
    work = work_of(plan.base)
    floor = 0.0
    if block := plan.block:
        densities = DENSITIES_IF_SMALL if block.size < SMALL_BLOCK else DENSITIES_IF_LARGE
        floor += densities * work + COST_PER_COORDINATE * block.size + TRAJECTORY_COST
        floor += _compiling_charge(plan.base)
    for claim in plan.claims:
        for unknown in claim.unknowns:
            floor += _update_cost(claim, unknown, work, len(plan.claims)) / claim.period
    return floor


def likely_cost(plan: Plan) -> float:
    """The cost to expect. A small block comes near its floor, and other plans seldom do."""
    is_small_block = plan.block and plan.block.alone and plan.block.dense
    return floor_of(plan) * (1 if is_small_block else USUAL_EXCESS)


def _update_cost(claim: Claim, unknown: Unknown, work: float, claim_count: int) -> float:
    size = int(unknown.table.size)
    if unknown.discrete:
        return DISCRETE_COST * size + work
    if claim.exact:
        return EXACT_DRAW_COST * size + work / claim_count
    return SLICE_COST * size + SLICE_DENSITIES * work


def _compiling_charge(graph: Graph) -> float:
    """A long gradient takes seconds to compile, which the draws of a long run must repay."""
    size = sum(len(postorder(expand_primitives(piece.value))) for piece in _unknown_pieces(graph))
    return COMPILING_PER_DRAW * max(size - QUICK_TO_COMPILE, 0)


def _unknown_pieces(graph: Graph) -> list[Piece]:
    assigned = (piece for step in graph.steps if isinstance(step, Assign) for piece in step.pieces)
    return [piece for piece in (*graph.terms, *assigned) if not piece.value.known]
