"""A program and its data to a graph, in one dialect."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from bmodel.dsl.binding.binder import Binder
from bmodel.dsl.binding.cycles import without_cycles
from bmodel.dsl.binding.data import Datum
from bmodel.dsl.binding.expressions import InDefinition, Scope
from bmodel.dsl.binding.labels import axis_labels
from bmodel.dsl.binding.library import Library
from bmodel.dsl.binding.node_functions import answer_requests
from bmodel.dsl.binding.placement import Nested, flatten
from bmodel.dsl.binding.r_idioms import constants_among
from bmodel.dsl.binding.static_checks import expressions_of, never_defined, static_mistakes
from bmodel.dsl.binding.violations import impossible_data
from bmodel.dsl.ir.evaluator import fold_constants, run_steps
from bmodel.dsl.ir.graph import Graph
from bmodel.dsl.ir.memory import Memory
from bmodel.dsl.lowering.builder import Builder, Misuse
from bmodel.dsl.lowering.densities import terms_of, unknowns_of
from bmodel.dsl.lowering.simulation import forward_steps
from bmodel.grammar import tree
from bmodel.grammar.errors import ModelError, raise_all
from bmodel.grammar.ranges import widen_ranges
from bmodel.stdlib.native.abi import STREAM, stream_address


@dataclass(frozen=True)
class Bound:
    """A model's plain graph, with what is needed to name its parts and to extend it."""

    graph: Graph
    scope: Scope
    relations: tuple[Nested, ...]


def in_text_order(errors: list[ModelError]) -> list[ModelError]:
    return sorted(errors, key=lambda error: error.span.start if error.span else -1)


def spoilt_by(mistakes: list[ModelError], relations: Sequence[Nested]) -> set[str]:
    starts = [error.span.start for error in mistakes if error.span]
    return {
        nested.target.name
        for nested in (relations if starts else ())
        for part in (nested.relation, *expressions_of(nested))
        if any(part.span.start <= start < part.span.end for start in starts)
    }


def build_block(
    block: Sequence[tree.Statement],
    declarations: Sequence[tree.Declaration],
    data: Mapping[str, Datum],
    library: Library,
    frees_divisors: bool = False,
) -> Bound:
    relations = list(flatten(block))
    needed = never_defined(relations, declarations)
    data = {**constants_among(needed, library), **data}
    mistakes = static_mistakes(relations, declarations, library, data)
    builder = Builder(Memory())
    scope = Scope(builder, library, dict(data), labels=axis_labels(relations, data, library))
    scope.frees_divisors = frees_divisors
    # What the first mistakes leave untouched is still bound, to find the others.
    spoilt = spoilt_by(mistakes, relations)
    binder = Binder(scope, [n for n in relations if n.target.name not in spoilt], declarations)
    binder.failed |= spoilt | (set(needed) - set(data))
    nodes, errors = binder.bind(), mistakes + binder.errors
    if not errors:
        answer_requests(scope, nodes)
        builder.steps[:] = fold_constants(builder.memory, builder.steps)
        nodes = without_cycles(scope, nodes, relations)
    terms = []
    for node in nodes:
        try:
            terms += terms_of(builder, node)
        except Misuse as misuse:
            message = f"{node.distribution.name} {misuse.message}"
            errors.append(ModelError(message, node.span, node.frame.when(misuse.row)))
        except InDefinition as inner:
            errors.append(inner.called_at(node.span))
    raise_all(in_text_order(errors + list(impossible_data(scope, terms))))
    unknowns = tuple(each for node in nodes for each in unknowns_of(builder, node))
    terms = [term for term in terms if not (term.hard and term.value.known)]
    graph = Graph(builder.memory, tuple(builder.steps), tuple(terms), unknowns, tuple(nodes))
    builder.results.clear()
    return Bound(graph, scope, tuple(relations))


def run_data_block(
    program: tree.Program, data: Mapping[str, Datum], library: Library, seed: int
) -> tuple[dict[str, Datum], Scope]:
    """The data with the block's results added, and its scope. A `~` there draws one value."""
    bound = build_block(program.data, program.declarations, data, library)
    graph, builder = bound.graph, bound.scope.builder
    for node in graph.nodes:
        if node.observed and node.name in data:
            raise ModelError(
                f"the data block cannot redefine {node.name}, which the data give", node.span
            )
    steps = [*graph.steps, *forward_steps(builder, graph.nodes)]
    values, rng = builder.memory.values.copy(), np.random.default_rng([seed, 0xDA7A])
    values[STREAM] = stream_address(rng)
    run_steps(steps, values)
    results = dict(data)
    for name in {nested.target.name for nested in bound.relations} & set(graph.memory.variables):
        computed = values[graph.memory.variables[name].cells]
        results[name] = replace(
            data.get(name) or Datum(computed, "the data block"), values=computed
        )
    return results, bound.scope


def build(
    program: tree.Program, data: Mapping[str, Datum], library: Library, seed: int = 0
) -> Bound:
    if library.behaviours.wide_ranges:
        program = widen_ranges(program)
    data_block = None
    if program.data:
        data, data_block = run_data_block(program, data, library, seed)
    bound = build_block(program.model, program.declarations, data, library)
    bound.scope.data_block = data_block
    return bound
