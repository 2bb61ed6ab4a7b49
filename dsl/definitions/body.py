"""The body of a definition, checked and put in order. None of this needs a call."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter

from bmodel.dsl.binding.mistakes.static_checks import call_mistakes
from bmodel.dsl.binding.relations import Nested, flatten, names_in
from bmodel.dsl.binding.vocabulary.library import EIGEN_FUNCTIONS, Footprint, Library
from bmodel.dsl.lowering.array_functions import R_FUNCTIONS
from bmodel.grammar import tree
from bmodel.grammar.errors import Code, ModelError, raise_all
from bmodel.grammar.limits import MAX_NESTING
from bmodel.grammar.wording import did_you_mean
from bmodel.stdlib.functions import ALIASES

RESULT = ""  # the name of the local that holds what a function returns
MOST_OPERATIONS = 20_000  # in a definition, with all that it calls written out

_CALL_DEPTH = 3  # a call takes as much of Python's stack as this many levels of brackets
_FORMULAS_PER_USE = 4  # a distribution's density brings in its checks and its ends too
_ARRAY_MAKERS = (
    *(":", "c", "rep", "dim", "t", "asRow", "asCol", "sort", "order", "rank"),
    *(*R_FUNCTIONS, *EIGEN_FUNCTIONS),
)
_TAIL_PREFIXES = ("p", "cdf.", "logcdf.", "logsf.")


class DefinitionError(ModelError):
    """A mistake in the definition of a function or a distribution."""

    code = Code.DEFINITION


@dataclass(frozen=True, eq=False)
class Body:
    """The locals of a definition, and the library in which their calls have their meanings."""

    syntax: tree.Definition
    library: Library
    values: dict[str, tree.Expression]  # of each local, after those of the locals that it reads

    def reads(self, *roots: tree.Syntax) -> set[str]:
        """The names that the expressions read, directly or through locals."""
        names = {name.name for name in names_in(roots, set())}
        for local, value in reversed(self.values.items()):
            if local in names:
                names.update(name.name for name in names_in([value], set()))
        return names

    def locals_for(self, *roots: tree.Syntax) -> dict[str, tree.Expression]:
        """The locals that the expressions need, in order."""
        needed = self.reads(*roots)
        return {name: value for name, value in self.values.items() if name in needed}

    def footprint(self, *roots: tree.Syntax) -> Footprint:
        """What the expressions and their locals come to, once all calls are written out."""
        level = [*roots, *self.locals_for(*roots).values()]
        parts = []  # each node's depth, and its own footprint
        depth = 0
        while level:
            depth += 1
            parts += [(depth, self._footprint_of(node)) for node in level]
            level = [child for node in level for child in tree.children(node)]
        return Footprint(
            size=sum(1 + part.size for _, part in parts),
            depth=_CALL_DEPTH + max((depth + part.depth for depth, part in parts), default=0),
            random=any(part.random for _, part in parts),
            arrays=any(part.arrays for _, part in parts),
        )

    def _footprint_of(self, node: tree.Syntax) -> Footprint:
        """What one node adds, apart from those below it."""
        if not isinstance(node, tree.Call):
            return Footprint(arrays=isinstance(node, tree.Index))
        prefix, name = self.library.law_function(node.name) or ("", node.name)
        defined = self.library.defined(name)
        law = self.library.distribution(name)
        own = defined.footprint if defined else Footprint(arrays=_makes_arrays(name))
        if law is None or (law.value and not prefix):
            return own
        # A sum or a search over the outcome cannot be nested in another.
        searches = prefix == "q" and not law.quantile
        sums = prefix in _TAIL_PREFIXES and not (law.log_cdf or law.log_sf)
        arrays = not law.of_numbers or searches or sums
        return Footprint(_FORMULAS_PER_USE * own.size, own.depth, prefix == "random.", arrays)


def _makes_arrays(built_in: str) -> bool:
    return ALIASES.get(built_in, built_in) in _ARRAY_MAKERS


def relations_of(syntax: tree.Definition) -> list[tree.Relation]:
    """The body's relations. A function's result counts as one, which defines RESULT."""
    relations = [nested.relation for nested in flatten(syntax.body)]
    if isinstance(syntax, tree.FunctionDefinition):
        span = syntax.result.span
        relations.append(tree.Deterministic(tree.Target(RESULT, None, span), syntax.result, span))
    return relations


def right_side(relation: tree.Relation) -> Sequence[tree.Syntax]:
    """The relation's value, or else its distribution and any bounds."""
    return tree.children(relation)[1:]


def inputs_of(syntax: tree.Definition) -> list[str]:
    """The names that a call gives to the body."""
    if isinstance(syntax, tree.FunctionDefinition):
        return list(syntax.parameters)
    sizes = dict.fromkeys(size for axes in syntax.axes.values() for size in axes)
    return [syntax.outcome, *syntax.parameters, *sizes]


def checked_body(syntax: tree.Definition, library: Library) -> Body:
    """The definition's body. Raises the mistakes in its names and calls."""
    relations = relations_of(syntax)
    visible = {*inputs_of(syntax), *_local_values(syntax)} - {RESULT}
    raise_all([error for each in relations for error in _mistakes(syntax, each, visible, library)])
    return Body(syntax, library, locals_in_order(syntax))


def locals_in_order(syntax: tree.Definition) -> dict[str, tree.Expression]:
    """Each local's expression, after those of the locals that it reads."""
    values = _local_values(syntax)
    return {name: values[name] for name in _in_order(values)}


def _local_values(syntax: tree.Definition) -> dict[str, tree.Expression]:
    inputs = inputs_of(syntax)
    values: dict[str, tree.Expression] = {}
    for relation in (each for each in relations_of(syntax) if isinstance(each, tree.Deterministic)):
        name = relation.target.name
        span = relation.target.span
        if relation.target.slots is not None:
            hint = "Arithmetic works on whole arrays, and c(a, b) joins values into a vector."
            message = f"in {syntax.name}, define {name} whole, with no index"
            raise DefinitionError(message, span, hint=hint)
        if name in inputs:
            raise DefinitionError(f"{syntax.name} is given {name}, so it cannot define it", span)
        if values.setdefault(name, relation.value) is not relation.value:
            raise ModelError(f"{name} is defined twice in {syntax.name}", span, code=Code.DUPLICATE)
    return values


def _mistakes(
    syntax: tree.Definition, relation: tree.Relation, visible: set[str], library: Library
) -> Iterable[ModelError]:
    yield from call_mistakes(Nested(relation), library)
    for node in tree.walk(*right_side(relation)):
        if isinstance(node, tree.Name) and node.name not in visible:
            yield undefined_name(syntax, node, visible)
        elif isinstance(node, tree.Call) and (function := library.function(node.name)):
            if function.kind in ("node", "solver") or node.name == "cut":
                message = f"{node.name} acts on a model's nodes, so a definition cannot use it"
                yield DefinitionError(message, node.span)


def undefined_name(syntax: tree.Definition, name: tree.Name, visible: set[str]) -> ModelError:
    message = f"{name.name} is not defined in {syntax.name}.{did_you_mean(name.name, visible)}"
    hint = "A definition sees only its own parameters and locals."
    return ModelError(message, name.span, hint=hint, code=Code.UNDEFINED)


def _in_order(values: Mapping[str, tree.Expression]) -> list[str]:
    reads = {
        local: [name.name for name in names_in([value], set()) if name.name in values]
        for local, value in values.items()
    }
    try:
        return list(TopologicalSorter(reads).static_order())
    except CycleError as error:
        cycle = error.args[1][::-1]
        message = f"{cycle[0]} depends on itself: {' -> '.join(cycle)}"
        raise ModelError(message, values[cycle[0]].span, code=Code.CYCLE) from None


def checked_footprint(body: Body) -> Footprint:
    """The whole definition's footprint. Raises if it is past the limits."""
    name = body.syntax.name
    roots = [part for each in relations_of(body.syntax) for part in right_side(each)]
    footprint = body.footprint(*roots)
    if footprint.size > MOST_OPERATIONS:
        message = f"{name} expands to more than {MOST_OPERATIONS:,} operations, the limit"
        hint = "Each call is written out in full. Put a repeated one in a local, and use that."
        raise ModelError(message, body.syntax.span, hint=hint, code=Code.LIMIT)
    if footprint.depth > MAX_NESTING:
        message = f"with the definitions that it calls, {name} is nested too deeply"
        raise ModelError(message, body.syntax.span, code=Code.LIMIT)
    return footprint
