"""A node's terms, its unknowns, and the steps that draw it."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from bmodel.dsl.ir.expr import ONE, ZERO, Expr, apply, load
from bmodel.dsl.ir.graph import Node, Term, Unknown
from bmodel.dsl.ir.rows import expand_counts, first_rows, ints, rows_by_label
from bmodel.dsl.ir.values import Array, Value, is_known
from bmodel.dsl.lowering import formulas
from bmodel.dsl.lowering.builder import Builder
from bmodel.dsl.lowering.laws import NO_LOWER, NO_UPPER, Condition, Law, choose, domain_tests
from bmodel.stdlib.distribution import COUNT, NON_NEGATIVE, POSITIVE, Requirement
from bmodel.stdlib.symbolic import written_out


def law_of(builder: Builder, node: Node) -> Law:
    """The node's distribution with its arguments, over the node's rows."""
    return Law(builder.over(node.frame.count), node.distribution, node.arguments)


def build_centring(builder: Builder, node: Node) -> list[Expr]:
    """The mean and precision of a node whose distribution has a centring."""
    assert node.distribution.centring
    builder = builder.over(node.frame.count)
    both = written_out(node.distribution.centring)
    return [builder.reduce("add", formulas.lower(builder, each, node.arguments)) for each in both]


def rows_of_shape(count: int, shape: tuple[int, ...], elements: Expr) -> Value:
    """Rows of one shape, from all their elements in turn."""
    if not shape:
        return elements
    return Array(elements, np.tile(ints(shape), (count, 1)), np.arange(count))


def outcome_of(builder: Builder, node: Node) -> Value:
    """The value that the node's own cells hold."""
    return rows_of_shape(node.frame.count, node.shape, builder.memory.read(node.cells))


def _with_fractions(law: Law) -> Law:
    """The law of a count that need not be whole, any more than a size that the data give."""
    sizes = {
        name: NON_NEGATIVE
        for name, domain in law.distribution.parameters.items()
        if domain == COUNT and is_known(law.arguments[name])
    }
    parameters = law.distribution.parameters | sizes
    relaxed = replace(law.distribution, support=NON_NEGATIVE, parameters=parameters)
    return replace(law, distribution=relaxed)


def _conditions(law: Law, node: Node, x: Value) -> Iterator[Condition]:
    """All that must hold of the arguments as written, the parameters, the outcome and bounds."""
    for name, (value, _) in node.given.items():
        if node.distribution.must_be_positive(name) and isinstance(value, Expr):
            for holds, rule in domain_tests(law.builder, name, value, POSITIVE):
                yield Condition(holds, rule, "parameter")
    if node.fractional:
        law = _with_fractions(law)
    yield from law.on_parameters()
    yield from law.on_outcome(x)
    if node.lower != NO_LOWER:
        rule = Requirement(lambda: 1, "{x} to be at least its lower bound, {lower}")
        yield Condition(law.builder.apply("le", node.lower, x), rule, "support")
    if node.upper != NO_UPPER:
        rule = Requirement(lambda: 1, "{x} to be at most its upper bound, {upper}")
        yield Condition(law.builder.apply("le", x, node.upper), rule, "support")


def _hard_term(builder: Builder, node: Node, condition: Condition) -> Iterator[Term]:
    """The term for a condition, unless it always holds."""
    holds = condition.holds
    cells = node.first
    if isinstance(holds, Array) and holds.choice:
        holds = builder.reduce("min", holds)
    if isinstance(holds, Array):  # rows that share an array need one check
        stored, _ = expand_counts(holds.sizes)
        cells = cells[first_rows(holds.rows)[stored]]
        holds = holds.expr
    if len(cells) and holds != ONE:
        yield Term(cells, holds, node, condition.kind, condition.rule)


def build_terms(builder: Builder, node: Node, x: Value | None = None) -> list[Term]:
    """The node's conditions, then its log density. `x` stands in for its own outcome."""
    law = law_of(builder, node)
    x = outcome_of(builder, node) if x is None else x
    terms: list[Term] = []
    for condition in _conditions(law, node, x):
        terms += _hard_term(law.builder, node, condition)
    if node.flat:
        return [term for term in terms if term.kind != "parameter"]
    parts = law.log_density(x)
    if node.bounded and node.normalised:
        mass = law.log_normaliser(node.lower, node.upper)
        parts.append(-mass)
        if mass.known:
            rule = Requirement(lambda: 1, "some probability between {lower} and {upper}")
            possible = Condition(apply("lt", -np.inf, mass), rule, "parameter")
            terms = [*_hard_term(law.builder, node, possible), *terms]
    for part in parts:
        rows, elements = law.builder.expand(part)
        if len(rows) and elements != ZERO:
            terms.append(Term(node.first[rows], elements, node))
    return terms


def unknowns_of(builder: Builder, node: Node) -> list[Unknown]:
    """The node's cells that are not known, as plates of equal width."""
    declared = node.distribution
    cells = node.table
    if declared.geometry == "sum_zero" and len(node.shape) == 2:  # each row has its own sum
        height, width = node.shape
        cells = cells.reshape(-1, width, height).swapaxes(1, 2).reshape(-1, width)
    missing = ~builder.memory.known[cells]
    if declared.geometry == "free" and not missing.all():
        tables = [cells[missing][:, None]]
    else:
        widths = missing.sum(axis=1)
        tables = [
            cells[rows][missing[rows]].reshape(len(rows), -1)
            for rows in rows_by_label(widths)
            if widths[rows[0]]
        ]
    support = declared.support
    return [
        Unknown(
            node,
            table,
            np.full(len(table), support.lower),
            np.full(len(table), support.upper),
            support.whole,
            declared.geometry,
        )
        for table in tables
        if table.size
    ]


def build_draw(
    builder: Builder, node: Node, lower: Expr | None = None, upper: Expr | None = None
) -> Expr:
    """Random values for the node's cells: NaN where its parameters are invalid."""
    law = law_of(builder, node)
    drawn = law.draw(node.lower if lower is None else lower, node.upper if upper is None else upper)
    outcome = rows_of_shape(node.frame.count, node.shape, load(node.cells))
    for condition in _conditions(law, replace(node, fractional=False), outcome):
        if condition.kind == "parameter":
            valid = law.builder.reduce("min", condition.holds)
            drawn = law.builder.elementwise(
                [valid, drawn], lambda _, both: choose(both[0], both[1], np.nan)
            )
    return law.builder.expand(drawn)[1]
