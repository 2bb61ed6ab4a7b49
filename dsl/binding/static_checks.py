"""Mistakes that show in the text alone, or in the text and the data's names."""

from collections.abc import Container, Iterable, Iterator, Mapping, Sequence

from bmodel.dsl.binding.data import Datum
from bmodel.dsl.binding.library import Library, match_arguments, signature
from bmodel.dsl.binding.placement import Nested, names_in
from bmodel.dsl.binding.r_idioms import CONSTANTS, without_options
from bmodel.grammar import tree
from bmodel.grammar.errors import ModelError
from bmodel.grammar.wording import did_you_mean, plural
from bmodel.stdlib.functions import INVERSE_LINKS

TAKE_LABELS = ("==", "!=", "equals", "max", "length", "dim")


def expressions_of(nested: Nested) -> list[tree.Syntax]:
    heads = [
        part.over if isinstance(part, tree.Loop) else part.condition for part, _ in nested.path
    ]
    relation = nested.relation
    if isinstance(relation, tree.Deterministic):
        return [*heads, relation.target, relation.value]
    bounds = [relation.bounds] if relation.bounds else []
    return [*heads, relation.target, *tree.children(relation.distribution), *bounds]


def call_mistakes(nested: Nested, library: Library) -> Iterator[ModelError]:
    relation = nested.relation
    if link := relation.target.link:
        suggestion = did_you_mean(link.name, INVERSE_LINKS)
        message = f"{link.name} is not a link function: those are {', '.join(INVERSE_LINKS)}."
        yield ModelError(message + suggestion, link.span)
    calls = [node for node in tree.walk(*expressions_of(nested)) if isinstance(node, tree.Call)]
    for call in [
        *calls,
        *([relation.distribution] if isinstance(relation, tree.Stochastic) else []),
    ]:
        try:
            if isinstance(relation, tree.Stochastic) and call is relation.distribution:
                match_arguments(library.distribution_for(call), call)
            else:
                check_call(call, library)
        except ModelError as error:
            yield error


def check_call(call: tree.Call, library: Library) -> None:
    if call.name == ":" or library.function_for(call).kind != "law":
        return
    prefix, distribution = library.law_called(call)
    call = without_options(call, prefix, distribution)
    if prefix == "random." or (prefix == "d" and distribution.value):
        match_arguments(distribution, call)
    elif prefix == "d" and len(call.args) + len(call.named) == len(distribution.parameters):
        message = f"{signature(distribution)} is a distribution. Use ~ in place of <-"
        raise ModelError(message, call.span, hint="As a function, it takes the outcome first.")
    elif not call.args:
        raise ModelError(f"{call.name} needs arguments", call.span)
    else:
        match_arguments(distribution, call, skip=1)


def free_names(
    relations: Sequence[Nested], declarations: Sequence[tree.Declaration] = ()
) -> dict[str, tree.Name]:
    """The first mention of each name that must be data."""
    found = never_defined(relations, declarations)
    return {name: mention for name, mention in found.items() if name not in CONSTANTS}


def never_defined(
    relations: Sequence[Nested], declarations: Sequence[tree.Declaration]
) -> dict[str, tree.Name]:
    defined = {nested.target.name for nested in relations}
    used = [
        name for nested in relations for name in (*nested.placing_names(), *nested.right_names())
    ]
    mentioned = defined | {name.name for name in used}
    used += names_in(
        [size for each in declarations if each.name in mentioned for size in each.sizes], set()
    )
    first: dict[str, tree.Name] = {}
    for name in used:
        if name.name not in defined:
            first.setdefault(name.name, name)
    return first


def undefined_names(
    relations: Sequence[Nested],
    declarations: Sequence[tree.Declaration],
    given: Mapping[str, Datum] | None,
) -> Iterator[ModelError]:
    """Without data, only a loop counter outside its loop is surely a mistake."""
    counters = {counter for nested in relations for counter in nested.counters}
    known = {nested.target.name for nested in relations} | set(given or ())
    for name, mention in free_names(relations, declarations).items():
        if name in known:
            continue
        if name in counters:
            yield ModelError(
                f"{name} is a loop counter, but is used outside its loop", mention.span
            )
        elif given is not None:
            unused = list(unused_names(relations, given))
            hint = "Give it in the data, define it with <-, or give it a prior with ~."
            if name == "pi":
                hint = "Only NIMBLE has it built in. For the number, add pi <- acos(-1)."
            elif name == "NA":
                hint = "NA can stand only in the data. To leave a bound open, write T(0, )."
            elif name in ("N", "n") and (columns := [k for k, x in given.items() if is_column(x)]):
                hint += f"\nThe number of rows is length({columns[0]})."
            elif unused:
                hint += (
                    f"\nThe data also have {', '.join(unused[:12])}{', ...' * bool(unused[12:])}"
                )
            longer = [each for each in unused if f"{stem(each)}.".startswith(f"{stem(name)}.")]
            guess = f" Did you mean {longer[0]}?" if longer else did_you_mean(name, known)
            message = f"{name} is not defined and not in the data.{guess}"
            yield ModelError(message, mention.span, hint=hint)


def is_column(datum: Datum) -> bool:
    return datum.lines is not None and datum.values.ndim == 1 and not datum.problem


def stem(name: str) -> str:
    """A name without its case, or the units that its heading had: `Mass (g)` is `Mass..g.`."""
    return name.lower().replace("_", ".").partition("..")[0]


def names_read(relations: Sequence[Nested]) -> set[str]:
    return {
        name.name for each in relations for name in (*each.placing_names(), *each.right_names())
    }


def unused_names(relations: Sequence[Nested], given: Iterable[str]) -> Iterator[str]:
    used = names_read(relations) | {each.target.name for each in relations}
    return (name for name in given if name not in used)


def misnamed_data(relations: Sequence[Nested], given: Mapping[str, Datum]) -> Iterator[ModelError]:
    """If the data say Y where the model says y, a run would quietly sample the prior."""
    read = names_read(relations)
    unused = {stem(name): name for name in unused_names(relations, given)}
    for target in (each.target for each in relations if isinstance(each.relation, tree.Stochastic)):
        other = unused.get(stem(target.name))
        if other and target.name not in given and target.name not in read:
            message = f"{target.name} is not in the data, but {other} is, and nothing uses it"
            hint = f"To observe {target.name}, spell both the same. To simulate it, remove {other}."
            yield ModelError(message, target.span, hint=hint)


def text_column(node: tree.Syntax, counters: Container[str], given: Mapping[str, Datum]) -> str:
    """The name of the text data that the node refers to, if it does."""
    root = node.base if isinstance(node, tree.Index) else node
    name = root.name if isinstance(root, tree.Name | tree.Target) else ""
    return name if name not in counters and name in given and given[name].labels else ""


def text_as_number(
    relations: Sequence[Nested], given: Mapping[str, Datum], library: Library
) -> Iterator[ModelError]:
    """The codes 1..K of a text column mean something as indices and categories only."""
    for nested in relations:
        relation = nested.relation
        calls = [node for node in tree.walk(relation) if isinstance(node, tree.Call)]
        uses: list[tree.Syntax] = [
            arg for c in calls if c.name not in TAKE_LABELS for arg in tree.children(c)
        ]
        if isinstance(relation, tree.Deterministic):
            uses.append(relation.value)
        elif (law := library.distribution(relation.distribution.name)) and law.support.lower != 1:
            uses.append(relation.target)
        for use in uses:
            if name := text_column(use, nested.counters, given):
                labels = given[name].labels
                shown = ", ".join(labels[:4]) + ", ..." * (len(labels) > 4)
                message = f"{name} holds text ({shown}), but is used here as a number"
                hint = (
                    f"Use it as an index, as in effect[{use.span.text}], or test it: "
                    f'{use.span.text} == "{labels[:2][-1]}".'
                )
                yield ModelError(message, use.span, hint=hint)


def structure_mistakes(relations: Sequence[Nested]) -> Iterator[ModelError]:
    """What binding would find with any ordinary data. For checking a model that has none."""
    ranks: dict[str, tuple[int, int]] = {}
    whole: dict[str, int] = {}
    for nested in relations:
        target, span = nested.target, nested.target.span
        if not any(isinstance(part, tree.Branch) for part, _ in nested.path):
            key = f"{span.text}{type(nested.relation)}"
            if not nested.counters and whole.setdefault(key, span.start) != span.start:
                yield ModelError(f"{span.text} is defined twice", span)
            if nested.counters and not any(
                name.name in nested.counters for name in names_in([target], set())
            ):
                yield ModelError(f"{span.text} is defined again in each pass of the loop", span)
        for node in tree.walk(nested.relation):
            root = node.base if isinstance(node, tree.Index) else node
            if (
                isinstance(node, tree.Index | tree.Target)
                and node.slots
                and isinstance(root, tree.Name | tree.Target)
            ):
                rank, line = ranks.setdefault(root.name, (len(node.slots), node.span.line))
                if rank != len(node.slots):
                    message = (
                        f"{root.name} has {plural(len(node.slots), 'slot')} here, "
                        f"but {rank} on line {line}"
                    )
                    yield ModelError(message, node.span)


def static_mistakes(
    relations: Sequence[Nested],
    declarations: Sequence[tree.Declaration],
    library: Library,
    given: Mapping[str, Datum] | None,
) -> list[ModelError]:
    found = [error for nested in relations for error in call_mistakes(nested, library)]
    found += undefined_names(relations, declarations, given)
    found += (
        structure_mistakes(relations)
        if given is None
        else text_as_number(relations, given, library)
    )
    found += misnamed_data(relations, given or {})
    return list({(error.message, error.line): error for error in found}.values())
