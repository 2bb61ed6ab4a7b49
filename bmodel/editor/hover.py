"""What to say about the word under the pointer."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, TypeVar

from bmodel.dsl.binding.relations import relations_of
from bmodel.dsl.lowering.inspection import shape_text
from bmodel.editor.checking import DataCheck, TextCheck
from bmodel.editor.symbols import Mention
from bmodel.grammar import tree
from bmodel.grammar.errors import ModelError
from bmodel.grammar.wording import listed
from bmodel.reference.entries import entries_for

if TYPE_CHECKING:
    from bmodel.api.inference.model_record import ModelRecord
    from bmodel.dsl.explain.documents import Derivation

Line = TypeVar("Line")

MOST_LINES = 8  # of a node's relations, or of one step of a derivation


@dataclass
class Conditionals:
    """The full conditionals that have been worked out so far, as text, by their nodes' names."""

    texts: dict[str, list[str]] = field(default_factory=dict)
    is_complete: bool = False
    problem: str = ""  # why it never will be

    def add(self, derivation: "Derivation") -> None:
        from bmodel.dsl.explain.documents import as_text

        steps = [
            each._replace(displayed=_first(each.displayed, ["..."])) for each in derivation.steps
        ]
        text = as_text([replace(derivation, steps=steps)], "").partition("\n\n")[2].rstrip()
        # A heading may have a link function around the name.
        if name := re.match(r"(?:([\w.]+)\()?([\w.]+)", text):
            self.texts.setdefault("_".join(filter(None, name.groups())), []).append(text)


def _first(lines: list[Line], ellipsis: Line) -> list[Line]:
    return lines if len(lines) <= MOST_LINES else [*lines[:MOST_LINES], ellipsis]


def described(
    mention: Mention, text: TextCheck, data: DataCheck | None, conditionals: Conditionals
) -> str:
    """Plain text, which is empty if nothing is known. `data` is None until it has been checked."""
    word = mention.span.text
    scope = mention.symbol.scope
    if mention.symbol.is_called:
        try:
            return "\n\n".join(map(repr, entries_for(word, text.library)))
        except ModelError:
            return ""
    if isinstance(scope, tree.Loop):
        return f"{word}: the counter of a loop over {scope.over.span.text}"
    if scope:
        return (
            f"{word}: {'a parameter of' if word in scope.parameters else 'local to'} {scope.name}"
        )
    return "\n\n".join(_of_variable(word, text, data, conditionals))


def _of_variable(
    name: str, text: TextCheck, data: DataCheck | None, conditionals: Conditionals
) -> Iterator[str]:
    own = [each for each in relations_of(text.parsed.program) if each.target.name == name]
    model = data.model if data else None
    if model and (line := _shape_and_role(name, model)):
        yield line
    if own:
        yield "\n".join(_first([each.relation.span.text for each in own], "..."))
    if model is None:
        if not own:
            yield f"{name}: no relation defines it, so it must be data"
        yield _why_no_shape(text, data)
    elif any(node.name == name and not node.observed for node in model.bound.graph.nodes):
        if texts := conditionals.texts.get(name):
            yield from (f"Full conditional of {each}" for each in texts)
        elif conditionals.is_complete:
            yield "No data depend on it, so it is drawn from that distribution."
        else:
            yield conditionals.problem or "Its full conditional is still being worked out."


def _why_no_shape(text: TextCheck, data: DataCheck | None) -> str:
    if data is None:
        return "The model is still being checked."
    if data.mistakes:
        return "Shapes and full conditionals show once the model has no mistake."
    return "For shapes and full conditionals, name the data in a comment: # data: FILE.csv"


def _shape_and_role(name: str, model: "ModelRecord") -> str:
    scope = model.bound.scope
    graph = model.bound.graph
    variable = graph.memory.variables.get(name)
    datum = scope.data.get(name)
    if variable:
        shape = variable.shape
    elif datum:
        shape = datum.values.shape
    else:
        return ""
    nodes = [node for node in graph.nodes if node.name == name]
    unknown = sum(node.cells.size for node in nodes if not node.observed)
    if any(node.observed for node in nodes):
        role = f"observed, with {unknown:,} unknown" if unknown else "observed"
    elif nodes:
        role = "unknown"
    else:
        role = "data" if datum else "computed"
    facts = [f"{name}: {shape_text(shape)}, {role}"]
    if datum and datum.origin:
        facts.append(f"from {datum.origin}")
    if datum and datum.labels:
        facts.append(f"text: {listed(datum.labels)}")
    return "\n  ".join(facts)
