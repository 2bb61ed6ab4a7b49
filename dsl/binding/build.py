"""A program and its data to a graph, in one dialect."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from bmodel.dsl.binding.binder import Binder
from bmodel.dsl.binding.data import Datum
from bmodel.dsl.binding.expressions.lowering import InDefinition
from bmodel.dsl.binding.expressions.scope import Scope
from bmodel.dsl.binding.labelling.labels import axis_labels, column_labels
from bmodel.dsl.binding.mistakes.cycles import without_cycles
from bmodel.dsl.binding.mistakes.static_checks import never_defined, static_mistakes
from bmodel.dsl.binding.mistakes.violations import impossible_data
from bmodel.dsl.binding.relations import Nested, flatten
from bmodel.dsl.binding.statements.node_functions import answer_requests
from bmodel.dsl.binding.statements.solvers import write_solves
from bmodel.dsl.binding.submodels import with_submodels
from bmodel.dsl.binding.vocabulary.library import Library
from bmodel.dsl.binding.vocabulary.r_idioms import constants_among
from bmodel.dsl.ir.evaluator import fold_constants, run_steps
from bmodel.dsl.ir.graph import Graph, Node, Term
from bmodel.dsl.ir.memory import Memory
from bmodel.dsl.lowering.builder import Builder, Misuse
from bmodel.dsl.lowering.densities import build_terms, unknowns_of
from bmodel.dsl.lowering.simulation import build_forward_steps
from bmodel.grammar import tree
from bmodel.grammar.errors import Code, ModelError, raise_all
from bmodel.grammar.ranges import widen_ranges
from bmodel.stdlib.native.abi import STREAM, stream_address

# Joined to the seed, so that the data block's draws are not those of any chain.
DATA_BLOCK_STREAM = 0xDA7A


@dataclass(frozen=True)
class BoundModel:
    """A model's plain graph, with what is needed to name its parts and to extend it."""

    graph: Graph
    scope: Scope
    relations: tuple[Nested, ...]


def build(
    program: tree.Program, data: Mapping[str, Datum], library: Library, seed: int = 0
) -> BoundModel:
    """Run a program's data block, and bind its model. `seed` is for a `~` in the data block."""
    if library.behaviours.wide_ranges:
        program = widen_ranges(program)
    data_block = None
    if program.data:
        data, data_block = _run_data_block(program, data, library, seed)
    bound = build_block(program.model, program.declarations, data, library)
    bound.scope.data_block = data_block
    return bound


def build_block(
    block: Sequence[tree.Statement],
    declarations: Sequence[tree.Declaration],
    data: Mapping[str, Datum],
    library: Library,
    frees_divisors: bool = False,
) -> BoundModel:
    """Bind one block to its data, or raise all the mistakes that one pass can find."""
    relations = with_submodels(list(flatten(block)), library, data)
    needed = never_defined(relations, declarations)
    data = {**constants_among(needed, library), **data}
    errors = static_mistakes(relations, declarations, library, data)
    builder = Builder(Memory())
    labels = column_labels(relations, data, library) | axis_labels(relations, data, library)
    scope = Scope(builder, library, data, labels=labels, frees_divisors=frees_divisors)

    # What the first mistakes leave untouched is still bound, to find the others.
    spoilt = _spoilt_by(errors, relations)
    sound = [nested for nested in relations if nested.target.name not in spoilt]
    binder = Binder(scope, sound, declarations, failed=spoilt | (needed.keys() - data.keys()))
    nodes = binder.bind()
    errors += binder.errors
    if not errors:
        write_solves(scope, nodes)
        answer_requests(scope, nodes)
        builder.steps[:] = fold_constants(builder.memory, builder.steps)
        nodes = without_cycles(scope, nodes, relations)
    terms, term_errors = _lower_terms(builder, nodes)
    raise_all(in_text_order([*errors, *term_errors, *impossible_data(scope, terms)]))

    unknowns = tuple(each for node in nodes for each in unknowns_of(builder, node))
    undecided = tuple(term for term in terms if not (term.hard and term.value.known))
    graph = Graph(builder.memory, tuple(builder.steps), undecided, unknowns, tuple(nodes))
    builder.results.clear()
    return BoundModel(graph, scope, tuple(relations))


def in_text_order(errors: list[ModelError]) -> list[ModelError]:
    return sorted(errors, key=lambda error: error.span.start if error.span else -1)


def _spoilt_by(mistakes: list[ModelError], relations: Sequence[Nested]) -> set[str]:
    """The variables that have one of the mistakes in a relation, or in a loop around one."""
    starts = [error.span.start for error in mistakes if error.span]
    if not starts:
        return set()
    return {
        nested.target.name
        for nested in relations
        for part in (nested.relation, *nested.expressions())
        if any(part.span.start <= start < part.span.end for start in starts)
    }


def _lower_terms(builder: Builder, nodes: list[Node]) -> tuple[list[Term], list[ModelError]]:
    """The terms of the joint density, and an error for each node that has none."""
    terms = []
    errors = []
    for node in nodes:
        try:
            terms += build_terms(builder, node)
        except Misuse as misuse:
            message = f"{node.distribution.name} {misuse.message}"
            when = node.frame.when(misuse.row)
            errors.append(ModelError(message, node.span, when, code=misuse.code))
        except InDefinition as inner:
            errors.append(inner.called_at(node.span))
    return terms, errors


def _run_data_block(
    program: tree.Program, data: Mapping[str, Datum], library: Library, seed: int
) -> tuple[dict[str, Datum], Scope]:
    """The data with the block's results added, and its scope. A `~` there draws one value."""
    bound = build_block(program.data, program.declarations, data, library)
    graph = bound.graph
    for node in graph.nodes:
        if node.observed and node.name in data:
            message = f"the data block cannot redefine {node.name}, which the data give"
            raise ModelError(message, node.span, code=Code.DUPLICATE)
    steps = [*graph.steps, *build_forward_steps(bound.scope.builder, graph.nodes)]
    values = graph.memory.values.copy()
    rng = np.random.default_rng([seed, DATA_BLOCK_STREAM])
    values[STREAM] = stream_address(rng)
    run_steps(steps, values)
    results = dict(data)
    for name in {nested.target.name for nested in bound.relations} & set(graph.memory.variables):
        computed = values[graph.memory.variables[name].cells]
        if name in data:
            results[name] = replace(data[name], values=computed)
        else:
            # A design matrix that is standardised here keeps the names of its columns.
            names = (bound.scope.labels.get((name, axis), ()) for axis in range(1, computed.ndim))
            results[name] = Datum(computed, "the data block", names=((), *names))
    return results, bound.scope
