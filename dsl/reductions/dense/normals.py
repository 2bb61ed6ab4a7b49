"""A graph's normal nodes, each as a mean and a covariance."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bmodel.dsl.ir.expr import ONE, ZERO, Expr, apply, coefficient, load, take
from bmodel.dsl.ir.flow import Flow, read_by, steps_for
from bmodel.dsl.ir.graph import Graph, Node, Term
from bmodel.dsl.ir.rows import Ints, Mask, broadcast_rows, concat_ranges
from bmodel.dsl.ir.steps import Call, Piece, Step
from bmodel.dsl.ir.values import Array, Value, as_array, as_number
from bmodel.dsl.lowering import linear_algebra, shapes
from bmodel.dsl.lowering.builder import Builder
from bmodel.dsl.lowering.densities import rows_of_shape
from bmodel.dsl.lowering.formulas import operate
from bmodel.dsl.reductions.dense.solvers import split_scale
from bmodel.dsl.reductions.integration import with_steps
from bmodel.dsl.simplify.inlining import Inliner
from bmodel.dsl.simplify.normal_form import simplify_steps
from bmodel.dsl.simplify.ties import protect_ties
from bmodel.stdlib.distributions.continuous import NORMAL
from bmodel.stdlib.distributions.multivariate import MULTIVARIATE_NORMAL, NORMAL_BY_COVARIANCE
from bmodel.stdlib.routines.matrices import INVERSE

DENSE_SHARE = 0.5  # of a known precision matrix that is not zero, from which it is inverted


def is_normal(node: Node) -> bool:
    laws = (NORMAL, MULTIVARIATE_NORMAL, NORMAL_BY_COVARIANCE)
    return any(node.distribution is law for law in laws) and not node.bounded and not node.ring


@dataclass(frozen=True)
class Normal:
    """Independent rows of a node. Its elements are numbered as its `cells` are."""

    node: Node
    mean: Expr  # of each element
    covariance: Value  # of each row: a matrix, or a variance

    @property
    def width(self) -> int:
        return int(self.node.table.shape[1])

    def covariance_of(self, first: Ints, second: Ints) -> Expr:
        """For pairs of elements that each lie in one row."""
        matrices = self.covariance
        if isinstance(matrices, Expr):
            return take(matrices, first)
        rows, i = np.divmod(first, self.width)
        stored = broadcast_rows(matrices.rows, len(self.node.table))[rows]
        return take(matrices.expr, matrices.starts[stored] + i + second % self.width * self.width)

    def times(self, builder: Builder, matrix: Value, vector: Expr) -> Expr:
        """In each row, a matrix times that row's elements of a vector."""
        if isinstance(matrix, Expr):
            return matrix * vector
        builder = builder.over(len(self.node.table))
        vectors = rows_of_shape(builder.count, (self.width,), vector)
        return builder.expand(linear_algebra.matmul(builder, matrix, vectors))[1]

    def root(self, builder: Builder) -> Value:
        """The lower Cholesky factor of each row's covariance."""
        if isinstance(self.covariance, Expr):
            return self.covariance**0.5
        builder = builder.over(len(self.node.table))
        scale, rest = split_scale(self.covariance.expr)
        if not rest.known or rest.array[0] <= 0:
            scale, rest = ONE, self.covariance.expr
        upper = as_array(operate(builder, "chol", replace(self.covariance, expr=rest)))
        return shapes.transpose(builder, replace(upper, expr=scale**0.5 * upper.expr))

    def conditions(self, builder: Builder) -> list[Term]:
        """That each matrix is positive definite, which a sum with others would not show."""
        if isinstance(self.covariance, Expr):
            return []
        logdet = operate(builder.over(len(self.node.table)), "logdet", self.covariance)
        holds = apply("lt", -np.inf, as_number(logdet))
        (rule,) = self.node.distribution.requires
        return [Term(self.node.first, holds, self.node, "parameter", rule)]

    def noise(self, builder: Builder) -> Expr:
        """A draw of all the elements, less their mean."""
        standard = operate(builder.over(self.node.table.size), "random_normal", ZERO)
        return self.times(builder, self.root(builder), as_number(standard))


class NormalNodes:
    """Reads the nodes of a reduced graph, whose arguments are still as they were bound."""

    def __init__(self, graph: Graph, model_steps: tuple[Step, ...]) -> None:
        self.graph = graph
        self.memory = graph.memory
        self.steps = with_steps(replace(graph, steps=model_steps), graph.steps)

    @cached_property
    def _flow(self) -> Flow[Step]:
        return Flow(self.steps, self.memory.size)

    def below(self, cells: Ints) -> Mask:
        """These cells, and all that are computed from them."""
        return self._flow.below(self.graph.mask(cells))

    def add_steps(self, steps: list[Step]) -> None:
        """Let these take the place of any that write the same cells."""
        self.steps = with_steps(replace(self.graph, steps=self.steps), steps)
        self.__dict__.pop("_flow", None)

    def simplified(self, wanted: Expr) -> tuple[list[Step], Inliner]:
        """The steps that an expression needs, in normal form, and their inliner."""
        size = self.memory.size
        reader = Piece(np.zeros(1, dtype=np.int64), wanted)
        needed = protect_ties(steps_for(self.steps, read_by(size, [reader])), [reader], size)
        steps, inliner = simplify_steps(self.memory, needed, self.graph.unknowns)
        self.add_steps(steps)
        return steps, inliner

    def read(self, node: Node) -> Normal | None:
        """None unless it is normal, with a covariance that needs no inverting in each draw."""
        if not is_normal(node) or not self._has_its_parents(node):
            return None
        builder = Builder(self.memory, node.frame.count)
        covariance = self._covariance(builder, node)
        if covariance is None:
            return None
        mean = builder.expand(node.arguments["mean"])[1]
        self.add_steps(builder.steps)
        if isinstance(covariance, Expr):
            covariance = self.inlined(covariance, len(node.table))
        else:
            covariance = replace(covariance, expr=self.inlined(covariance.expr, covariance.count))
        return Normal(node, self.inlined(mean, node.table.size), covariance)

    def inlined(self, expr: Expr, count: int) -> Expr:
        """The expression in normal form, if all its rows have one form."""
        if expr.known:
            return expr
        pieces = self.simplified(expr)[1](Piece(np.arange(count), expr))
        return pieces[0].value if len(pieces) == 1 else expr

    def _has_its_parents(self, node: Node) -> bool:
        """Whether the unknowns that it reads are all still there, and continuous.

        Each element of a discrete one would need factorisations of its own.
        """
        computed = self.graph.mask(*(step.cells for step in self.steps))
        continuous = (each.cells for each in self.graph.unknowns if not each.discrete)
        available = computed | self.memory.known | self.graph.mask(*continuous)
        return not node.reads(self._flow.below(~available)).any()

    def _covariance(self, builder: Builder, node: Node) -> Value | None:
        declared = node.distribution
        if declared.scalar:
            return as_number(node.arguments["tau"]) ** -1
        is_given = declared.covariance_matrix in node.given
        name = declared.covariance_matrix if is_given else declared.precision_matrix
        matrix = builder.array(node.arguments.get(name) or node.given[name][0], rank=2)
        if matrix.choice:
            return None
        return matrix if is_given else self._inverse_of(builder, matrix)

    def _inverse_of(self, builder: Builder, precision: Array) -> Array | None:
        """The covariance, if the precision is a number times an `inverse` or a dense constant."""
        scale, rest = split_scale(self.inlined(precision.expr, precision.count))
        if rest.known:
            if np.mean(rest.array != 0) < DENSE_SHARE:
                return None
            inverse = as_array(operate(builder, "inverse", replace(precision, expr=rest)))
            return replace(inverse, expr=inverse.expr / scale)
        weight, rest = coefficient(rest)
        if not weight.uniform or rest.op != "load":
            return None
        for step in self.steps:
            if isinstance(step, Call) and step.routine is INVERSE:
                results = concat_ranges(step.outputs, step.input_sizes)
                if (
                    np.array_equal(rest.array, results)
                    and (step.sizes == precision.dims[0, 0]).all()
                ):
                    inverted = load(concat_ranges(step.inputs, step.input_sizes))
                    return replace(precision, expr=inverted / (weight * scale))
        return None
