"""Notes on input that is valid, but that someone who knows R may not have meant."""

from collections.abc import Iterable, Iterator

from bmodel.dsl.binding.vocabulary.library import Library
from bmodel.grammar import tree
from bmodel.stdlib.symbolic import names_of

_AS_A_PRECISION = ("/", "^", "pow")  # as in 1 / sigma^2
_ORDINALS = ("first", "second", "third", "fourth")


def reminders(roots: Iterable[tree.Syntax], library: Library) -> list[str]:
    """A note for each call such as pnorm(x, 0, 2), in which R would take the 2 for an sd."""
    nodes = list(tree.walk(*roots))
    laws = {each.distribution for each in nodes if isinstance(each, tree.Stochastic)}
    calls = (each for each in nodes if isinstance(each, tree.Call) and each not in laws)
    return list(dict.fromkeys(note for call in calls for note in _on_precision(call, library)))


def _on_precision(call: tree.Call, library: Library) -> Iterator[str]:
    _, base = library.law_function(call.name) or ("", "")
    if not base or not (law := library.distribution(base)):
        return
    for form in law.forms:
        for place, name in enumerate(names_of(form), 1):  # after the point itself
            if name.startswith("sd") and place < len(call.args) <= len(_ORDINALS):
                argument = call.args[place]
                if _may_be_meant_as_sd(argument):
                    yield (
                        f"note: {call.name}'s {_ORDINALS[place]} argument is a precision, 1/sd^2, "
                        f"where R has the sd. For that, write {name} = {argument.span.text}"
                    )


def _may_be_meant_as_sd(argument: tree.Expression) -> bool:
    match tree.base_of(argument):
        case tree.Number(value):
            return value != 1
        case tree.Name(name):
            return not name.lower().startswith(("tau", "prec"))
        case tree.Call(name):
            return name not in _AS_A_PRECISION
    return False
