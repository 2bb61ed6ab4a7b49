"""Recognising the zeros and ones tricks, which add a term to the likelihood and hold no data."""

import numpy as np

from bmodel.dsl.binding.build import BoundModel
from bmodel.dsl.ir.expr import Expr, coefficient, postorder, summands
from bmodel.dsl.ir.flow import read_by, steps_for
from bmodel.dsl.ir.graph import Node
from bmodel.dsl.ir.steps import Assign, Piece, Step
from bmodel.dsl.ir.values import as_number
from bmodel.dsl.simplify.normal_form import simplify_steps
from bmodel.grammar import tree
from bmodel.stdlib.distributions import discrete

DUMMY_VALUES = {discrete.POISSON: 0, discrete.BERNOULLI: 1, discrete.BINOMIAL: 1}
POLYNOMIAL_OPERATIONS = {"add", "mul", "load", "data"}
# Real data are not this improbable under every value of the unknowns.
IMPLAUSIBLE = 0.01


def is_trick(bound: BoundModel, node: Node) -> bool:
    """Whether an observed node only adds a term to the likelihood.

    Real counts may all be 0 too. So the model must make the zeros or ones itself, or their
    parameter must be written as a likelihood. The variable's name plays no part.
    """
    if node.distribution.is_likelihood_term:
        return True
    if not node.observed or not holds_dummy_values(bound, node):
        return False
    return _is_made_by_model(bound, node.name) or _has_likelihood_as_parameter(bound, node)


def holds_dummy_values(bound: BoundModel, node: Node) -> bool:
    """Whether all the variable's data are Poisson zeros, or successes in single trials."""
    if node.distribution not in DUMMY_VALUES:
        return False
    if node.distribution is discrete.BINOMIAL and as_number(node.arguments["size"]).number != 1:
        return False
    values = bound.graph.memory.values
    return all(
        (values[each.cells] == DUMMY_VALUES[node.distribution]).all()
        for each in bound.graph.nodes
        if each.observed and each.name == node.name
    )


def _is_made_by_model(bound: BoundModel, name: str) -> bool:
    datum = bound.scope.data.get(name)
    if datum is not None and datum.origin == "the data block":
        return True
    return any(
        each.target.name == name and isinstance(each.relation, tree.Deterministic)
        for each in bound.relations
    )


def _has_likelihood_as_parameter(bound: BoundModel, node: Node) -> bool:
    """Whether the parameter has the form `K - loglik` or `lik / K`, or is a condition.

    Such a parameter has a constant, is not linear, and is kept valid by nothing but the size of
    that constant. A real rate or probability can have any one of these marks, so it takes two.
    """
    memory = bound.graph.memory.copy()
    is_zeros = node.distribution is discrete.POISSON
    written = Piece(node.first, as_number(node.arguments["lambda" if is_zeros else "prob"]))
    steps = steps_for(bound.graph.steps, read_by(memory.size, [written]))
    steps, inliner = simplify_steps(memory, steps, bound.graph.unknowns)
    for piece in inliner(written):
        limits = inliner.ranges.of(piece.value)
        if is_zeros:
            highest_probability = np.exp(-np.maximum(limits.low, 0))
            may_be_invalid = not limits.non_negative
            has_constant = any(part.known for part in summands(piece.value))
        else:
            highest_probability = limits.high
            may_be_invalid = bool((limits.high > 1).any())
            has_constant = 0 < (coefficient(piece.value)[0].number or 1) < 1
        is_nonlinear = not _is_polynomial(
            piece.value, steps_for(steps, read_by(memory.size, [piece]))
        )
        is_condition = limits.binary and is_nonlinear and piece.value.op != "pick"
        if is_condition or (highest_probability < IMPLAUSIBLE).all():
            return True
        if sum([has_constant, is_nonlinear, may_be_invalid]) >= 2:
            return True
    return False


def _is_polynomial(value: Expr, steps: list[Step]) -> bool:
    """Whether the value, and the steps that lead to it, only add and multiply."""
    expressions = [value]
    for step in steps:
        if not isinstance(step, Assign):
            return False
        expressions += [piece.value for piece in step.pieces]
    return all(part.op in POLYNOMIAL_OPERATIONS for part in postorder(*expressions))
