"""Mistakes that show in the text alone, or in the text and the data's names."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from bmodel.dsl.binding.data import Datum, first_few, text_column
from bmodel.dsl.binding.functionals import SOLVERS, head_of, is_function_name
from bmodel.dsl.binding.relations import Nested, names_in
from bmodel.dsl.binding.vocabulary.arguments import match_arguments, signature
from bmodel.dsl.binding.vocabulary.library import Library
from bmodel.dsl.binding.vocabulary.r_idioms import CONSTANTS, completed_as_in_r, without_options
from bmodel.dsl.lowering.law_functions import takes_outcome
from bmodel.grammar import tree
from bmodel.grammar.errors import Code, ModelError
from bmodel.grammar.wording import did_you_mean, plural
from bmodel.stdlib.functions import INVERSE_LINKS

# The functions that make sense of the codes of text.
TAKE_LABELS = ("==", "!=", "equals", "max", "length", "dim")
SHOWN_LABELS = 4
SHOWN_UNUSED_NAMES = 12


def static_mistakes(
    relations: Sequence[Nested],
    declarations: Sequence[tree.Declaration],
    library: Library,
    given: Mapping[str, Datum] | None,
) -> list[ModelError]:
    """All the mistakes that need no binding. `given` is None for a model without its data."""
    found = [error for nested in relations for error in call_mistakes(nested, library)]
    found += _undefined_names(relations, declarations, given)
    found += _taken_variables(relations, given or {})
    if given is None:
        found += _structure_mistakes(relations)
    else:
        found += _text_as_number(relations, given, library)
        found += _misnamed_data(relations, given)
    return list({(error.message, error.line): error for error in found}.values())


# Calls


def call_mistakes(nested: Nested, library: Library) -> Iterator[ModelError]:
    """A relation's unknown links, functions and distributions, and arguments that do not fit."""
    if link := nested.target.link:
        suggestion = did_you_mean(link.name, INVERSE_LINKS)
        message = f"{link.name} is not a link function: those are {', '.join(INVERSE_LINKS)}."
        yield ModelError(message + suggestion, link.span, code=Code.UNDEFINED)
    if nested.is_own_variable:
        return
    nodes = list(tree.walk(*nested.expressions()))
    heads = set(map(head_of, nodes))
    for node in nodes:
        if isinstance(node, tree.Call) and node not in heads:
            try:
                _check_function_call(node, library)
            except ModelError as error:
                yield error
    if isinstance(nested.relation, tree.Stochastic):
        call = nested.relation.distribution
        try:
            match_arguments(library.distribution_for(call), call)
        except ModelError as error:
            yield error


def _check_function_call(call: tree.Call, library: Library) -> None:
    kind = "" if call.name == ":" else library.function_for(call).kind
    if kind == "solver" and call.name in SOLVERS and not head_of(call):
        message = f"expected {call.name}({', '.join(SOLVERS[call.name].parameters)})"
        raise ModelError(message, call.span, code=Code.SHAPE)
    if kind != "law":
        return
    prefix, distribution = library.law_called(call)
    lacks_outcome = (
        prefix == "d" and not call.named and len(call.args) == len(distribution.parameters)
    )
    if library.behaviours.r_defaults and not lacks_outcome:
        call = completed_as_in_r(call, prefix, distribution)
    call = without_options(call, prefix, distribution)
    if not takes_outcome(distribution, prefix):
        match_arguments(distribution, call)
    elif prefix == "d" and len(call.args) + len(call.named) == len(distribution.parameters):
        message = f"{signature(distribution)} is a distribution. Use ~ in place of <-"
        hint = "As a function, it takes the outcome first."
        raise ModelError(message, call.span, hint=hint, code=Code.SHAPE)
    elif not call.args:
        raise ModelError(f"{call.name} needs arguments", call.span, code=Code.SHAPE)
    else:
        match_arguments(distribution, call, skip=1)


# Names


def names_read(relations: Sequence[Nested]) -> set[str]:
    return {name.name for nested in relations for name in nested.read_names()}


def never_defined(
    relations: Sequence[Nested], declarations: Sequence[tree.Declaration]
) -> dict[str, tree.Name]:
    """The first mention of each name that is read, and that no relation defines."""
    defined = {nested.target.name for nested in relations}
    mentions = [name for nested in relations for name in nested.read_names()]
    in_use = defined | {name.name for name in mentions}
    for declaration in declarations:
        if declaration.name in in_use:
            mentions += names_in(declaration.sizes, ())
    first: dict[str, tree.Name] = {}
    for mention in mentions:
        if mention.name not in defined:
            first.setdefault(mention.name, mention)
    return first


def free_names(
    relations: Sequence[Nested], declarations: Sequence[tree.Declaration] = ()
) -> dict[str, tree.Name]:
    """The first mention of each name that must be data."""
    found = never_defined(relations, declarations)
    return {name: mention for name, mention in found.items() if name not in CONSTANTS}


def _undefined_names(
    relations: Sequence[Nested],
    declarations: Sequence[tree.Declaration],
    given: Mapping[str, Datum] | None,
) -> Iterator[ModelError]:
    """Names that nothing gives. Without data, only a counter outside its loop is surely one."""
    counters = {counter for nested in relations for counter in nested.counters}
    for name, mention in free_names(relations, declarations).items():
        if given is not None and name in given:
            continue
        if name in counters:
            message = f"{name} is a loop counter, but is used outside its loop"
            yield ModelError(message, mention.span, code=Code.UNDEFINED)
        elif given is not None:
            yield _missing_datum(mention, relations, given)


def _taken_variables(relations: Sequence[Nested], given: Iterable[str]) -> Iterator[ModelError]:
    """A solver's own variables whose names have another meaning too."""
    taken = {*given, *(each.target.name for each in relations if not each.is_own_variable)}
    own = {each.target.name: each for each in reversed(relations) if each.is_own_variable}
    for name, nested in own.items():
        if name in taken or name in nested.counters:
            message = f"{name} is a solver's own variable here, so it cannot have a value too"
            hint = "Give it a name that neither the data nor the rest of the model use."
            yield ModelError(message, nested.target.span, hint=hint, code=Code.DUPLICATE)


def _missing_datum(
    mention: tree.Name, relations: Sequence[Nested], given: Mapping[str, Datum]
) -> ModelError:
    name = mention.name
    if is_function_name(name):
        left = "D(C[1], t)" if name.startswith("D") else "F(x)"
        hint = f"Give the function by relations such as {left} <- ..."
        return ModelError(f"{name} is not defined", mention.span, hint=hint, code=Code.UNDEFINED)
    unused = _unused_names(relations, given)
    columns = [other for other, datum in given.items() if _is_column(datum)]
    hint = "Give it in the data, define it with <-, or give it a prior with ~."
    if name == "pi":
        hint = "Only NIMBLE has it built in. For the number, add pi <- acos(-1)."
    elif name == "NA":
        hint = "NA can stand only in the data. To leave a bound open, write T(0, )."
    elif name in ("N", "n") and columns:
        hint += f"\nThe number of rows is length({columns[0]})."
    elif unused:
        hint += f"\nThe data also have {first_few(unused, SHOWN_UNUSED_NAMES)}"
    if longer := [other for other in unused if f"{_stem(other)}.".startswith(f"{_stem(name)}.")]:
        guess = f" Did you mean {longer[0]}?"
    else:
        guess = did_you_mean(name, {*given, *(nested.target.name for nested in relations)})
    message = f"{name} is not defined and not in the data.{guess}"
    return ModelError(message, mention.span, hint=hint, code=Code.UNDEFINED)


def _misnamed_data(relations: Sequence[Nested], given: Mapping[str, Datum]) -> Iterator[ModelError]:
    """Outcomes that the data spell otherwise, as Y for y. A run would quietly sample the prior."""
    read = names_read(relations)
    unused = {_stem(name): name for name in _unused_names(relations, given)}
    for target in (nested.target for nested in relations if nested.is_stochastic):
        other = unused.get(_stem(target.name))
        if other and target.name not in given and target.name not in read:
            message = f"{target.name} is not in the data, but {other} is, and nothing uses it"
            hint = f"To observe {target.name}, spell both the same. To simulate it, remove {other}."
            yield ModelError(message, target.span, hint=hint, code=Code.UNDEFINED)


def _unused_names(relations: Sequence[Nested], given: Iterable[str]) -> list[str]:
    used = names_read(relations) | {nested.target.name for nested in relations}
    return [name for name in given if name not in used]


def _is_column(datum: Datum) -> bool:
    return datum.lines is not None and datum.values.ndim == 1 and not datum.problem


def _stem(name: str) -> str:
    """A name without its case, or the units that its heading had: `Mass (g)` is `Mass..g.`."""
    return name.lower().replace("_", ".").partition("..")[0]


# Text


def _text_as_number(
    relations: Sequence[Nested], given: Mapping[str, Datum], library: Library
) -> Iterator[ModelError]:
    """Text that is used as a number. Its codes 1..K serve as indices and categories only."""
    for nested in relations:
        for use in _numeric_uses(nested.relation, library):
            if name := text_column(use, nested.counters, given):
                labels = given[name].labels
                shown = first_few(labels, SHOWN_LABELS)
                message = f"{name} holds text ({shown}), but is used here as a number"
                example = labels[1] if len(labels) > 1 else labels[0]
                hint = (
                    f"Use it as an index, as in effect[{use.span.text}], or test it: "
                    f'{use.span.text} == "{example}".'
                )
                yield ModelError(message, use.span, hint=hint, code=Code.LABEL)


def _numeric_uses(relation: tree.Relation, library: Library) -> Iterator[tree.Syntax]:
    """The parts of a relation that must be numbers."""
    for node in tree.walk(relation):
        if isinstance(node, tree.Call) and node.name not in TAKE_LABELS:
            yield from tree.children(node)
    if isinstance(relation, tree.Deterministic):
        yield relation.value
        return
    distribution = library.distribution(relation.distribution.name)
    if distribution and distribution.support.lower != 1:  # categories count from 1
        yield relation.target


# Structure


def _structure_mistakes(relations: Sequence[Nested]) -> Iterator[ModelError]:
    """What binding would find with any ordinary data, for checking a model that has none."""
    first_definitions: dict[tuple[str, bool], int] = {}
    first_ranks: dict[str, tuple[int, int]] = {}
    for nested in relations:
        in_branch = any(isinstance(part, tree.Branch) for part, _ in nested.path)
        if not in_branch and not nested.is_own_variable:
            yield from _redefinitions(nested, first_definitions)
        for name, slots, span in tree.subscripts(nested.relation):
            rank, line = first_ranks.setdefault(name, (len(slots), span.line))
            if rank != len(slots):
                message = f"{name} has {plural(len(slots), 'slot')} here, but {rank} on line {line}"
                yield ModelError(message, span, code=Code.SHAPE)


def _redefinitions(nested: Nested, starts: dict[tuple[str, bool], int]) -> Iterator[ModelError]:
    """Note in `starts` where each left side is first defined, and yield an error for a repeat."""
    span = nested.target.span
    if nested.counters:
        loops = [part for part, _ in nested.path if isinstance(part, tree.Loop)]
        indices = (name.name for name in names_in([nested.target], ()))
        if nested.counters.isdisjoint(indices) and not all(map(_runs_once, loops)):
            message = f"{span.text} is defined again in each pass of the loop"
            yield ModelError(message, span, code=Code.DUPLICATE)
    elif starts.setdefault((span.text, nested.is_stochastic), span.start) != span.start:
        yield ModelError(f"{span.text} is defined twice", span, code=Code.DUPLICATE)


def _runs_once(loop: tree.Loop) -> bool:
    """Whether its range is like T:T, which is how BUGS singles out one value."""
    over = loop.over
    is_range = isinstance(over, tree.Call) and over.name == ":"
    return is_range and len({end.span.text for end in tree.children(over)}) == 1
