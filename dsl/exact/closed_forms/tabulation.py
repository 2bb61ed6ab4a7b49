"""A node's density, evaluated at all values of the finite discrete unknowns that it reads."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from itertools import product
from math import log, prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bmodel.dsl.exact.closed_forms.factors import TOO_LARGE, Factor
from bmodel.dsl.exact.closed_forms.fractions import Irrational, probability
from bmodel.dsl.exact.refusal import require
from bmodel.dsl.ir.evaluator import run_step, running_order, term_values
from bmodel.dsl.ir.expr import evaluate, load
from bmodel.dsl.ir.flow import Flow, read_by, steps_for
from bmodel.dsl.ir.graph import Graph, Node
from bmodel.dsl.ir.rows import (
    Floats,
    Ints,
    broadcast_rows,
    concat_indices,
    dense_rank,
    equal_pairs,
    first_rows,
    ints,
)
from bmodel.dsl.ir.steps import Piece
from bmodel.dsl.ir.traversal import colours
from bmodel.dsl.ir.values import Array
from bmodel.dsl.lowering.builder import Builder
from bmodel.dsl.lowering.densities import build_terms

MOST_AXES = 30
MOST_CASES = 20_000  # each is one evaluation of the whole node
MOST_WORK = 50_000_000  # cases times rows
LOG_AGREEMENT = 1e-9  # between a fraction and the same probability in floats


@dataclass(frozen=True)
class FiniteVariables:
    """Discrete unknowns with few values. Each is known by its place in these arrays."""

    cells: Ints
    lows: Floats  # the least value of each
    sizes: Ints  # its number of values


class Tabulation:
    """The factors of one node: one for each set of variables that some of its rows read.

    Variables that share no row can be varied together, so each colour of a graph colouring is one
    axis of the cases that are evaluated. `readers` has the rows that read each variable.
    """

    def __init__(
        self,
        graph: Graph,
        node: Node,
        variables: FiniteVariables,
        point: Floats,
        readers: dict[int, Ints],
    ) -> None:
        self._graph = graph
        self._node = node
        self._variables = variables
        self._point = point
        self._scope_of_row, self._scopes = _scopes_of(readers, node.frame.count)
        require(max(map(len, self._scopes)) <= MOST_AXES, TOO_LARGE)
        self._read = ints(list(readers))
        self._axis = _axes_of(self._scopes, len(variables.cells))  # by variable
        extents = np.ones(self._axis[self._read].max(initial=-1) + 1, dtype=np.int64)
        np.maximum.at(extents, self._axis[self._read], variables.sizes[self._read])
        self._extents: list[int] = extents.tolist()
        self.varies = bool(readers)
        self.work = prod(self._extents) * node.frame.count
        require(prod(self._extents) <= MOST_CASES and self.work <= MOST_WORK, TOO_LARGE)

    def log_factors(self) -> Iterator[Factor]:
        return self._factors(self._log_densities, np.add)

    def rational_factors(self) -> Iterator[Factor]:
        """The factors that vary, in fractions. Raises `Irrational` if one is not a fraction."""
        if self._node.bounded or self._node.shape:
            raise Irrational
        entries = np.full(self._log_densities.shape, Fraction(0), dtype=object)
        for case, row, arguments in self._possible_arguments():
            p = probability(self._node.distribution, **arguments)
            expected = self._log_densities[case, row]
            if not p or abs(log(p.numerator) - log(p.denominator) - expected) > LOG_AGREEMENT:
                raise Irrational
            entries[case, row] = p
        return (factor for factor in self._factors(entries, np.multiply) if factor.scope)

    def _cases(self, builder: Builder, wanted: Sequence[Piece]) -> Iterator[Floats]:
        """The memory's values in each case, with what `wanted` reads computed."""
        memory = builder.memory
        steps = steps_for([*self._graph.steps, *builder.steps], read_by(memory.size, wanted))
        ordered = running_order(Flow(steps, memory.size))
        values = memory.values.copy()
        open_cells = np.flatnonzero(~memory.known[: len(self._point)])
        values[open_cells] = self._point[open_cells]
        variables = self._variables
        read = self._read
        for case in product(*map(range, self._extents)):
            offsets = np.minimum(ints(case)[self._axis[read]], variables.sizes[read] - 1)
            values[variables.cells[read]] = variables.lows[read] + offsets
            for step in ordered:
                run_step(step, values)
            yield values

    @cached_property
    def _log_densities(self) -> Floats:
        """Of each row in each case, as (cases, rows)."""
        builder = Builder(self._graph.memory.copy())
        terms = build_terms(builder, self._node)
        heads = self._node.first
        order = np.argsort(heads)
        rows = [order[np.searchsorted(heads[order], term.cells)] for term in terms]
        logs = np.zeros((prod(self._extents), len(heads)))
        # Rows that share an array share its check, which a failure in any one of them stands for.
        with np.errstate(all="ignore"):
            for case, values in enumerate(self._cases(builder, terms)):
                for term, own_rows in zip(terms, rows, strict=True):
                    logs[case] += np.bincount(own_rows, term_values(term, values), len(heads))
        require(not (logs == np.inf).any(), f"the density of {self._node.name} can be infinite")
        return np.where(np.isnan(logs), -np.inf, logs)

    def _possible_arguments(self) -> Iterator[tuple[int, int, dict[str, Any]]]:
        """Each case and row that has some probability, with its outcome `x` and its parameters."""
        node = self._node
        builder = Builder(self._graph.memory.copy(), node.frame.count)
        operands = node.arguments | {"x": load(node.first)}
        pieces = {name: Piece(*builder.expand(value)) for name, value in operands.items()}
        starts = {
            name: np.searchsorted(pieces[name].cells, np.arange(node.frame.count + 1))
            for name, value in operands.items()
            if isinstance(value, Array)
        }
        for case, values in enumerate(self._cases(builder, list(pieces.values()))):
            elements = {
                name: broadcast_rows(evaluate(piece.value, values), len(piece)).tolist()
                for name, piece in pieces.items()
            }
            for row in np.flatnonzero(self._log_densities[case] > -np.inf).tolist():
                arguments = {name: elements[name][row] for name in operands if name not in starts}
                for name, start in starts.items():
                    arguments[name] = tuple(elements[name][start[row] : start[row + 1]])
                yield case, row, arguments

    def _factors(self, entries: NDArray[Any], multiply: np.ufunc) -> Iterator[Factor]:
        """Multiply the rows that have one scope, and cut each product down to its own axes."""
        order = np.argsort(self._scope_of_row, kind="stable")
        starts = first_rows(self._scope_of_row[order])
        products = multiply.reduceat(entries[:, order], starts, axis=1)
        for scope, column in zip(self._scopes, products.T, strict=True):
            axes = self._axis[scope].tolist()
            sizes = self._variables.sizes[scope]
            lengths = np.ones(len(self._extents), dtype=np.int64)
            lengths[axes] = sizes
            table = column.reshape(self._extents)[(*map(slice, lengths), ...)]
            yield Factor(tuple(scope), np.moveaxis(table, axes, range(len(axes))).reshape(sizes))


def _scopes_of(readers: dict[int, Ints], count: int) -> tuple[Ints, list[list[int]]]:
    """Number the rows by the set of variables that they read, and list those sets."""
    rng = np.random.default_rng(0)
    digests = np.zeros(count, dtype=np.uint64)
    for rows in readers.values():
        digests[rows] ^= rng.integers(2**62, dtype=np.uint64)
    labels, kinds = dense_rank(digests)
    scopes: list[list[int]] = [[] for _ in range(kinds)]
    for variable, rows in readers.items():
        for label in np.unique(labels[rows]):
            scopes[label].append(variable)
    return labels, scopes


def _axes_of(scopes: list[list[int]], count: int) -> Ints:
    """An axis for each variable, such that those in one scope have different axes."""
    members = concat_indices(map(ints, scopes))
    owners = np.repeat(np.arange(len(scopes)), [len(scope) for scope in scopes])
    first, second = equal_pairs(owners, owners)
    is_edge = first < second
    return colours(count, members[first[is_edge]], members[second[is_edge]])
