"""Checking a model that has no data yet."""

from bmodel.api.libraries import library_for
from bmodel.dsl.binding.build import in_text_order
from bmodel.dsl.binding.dialect_detection import fitting_dialects
from bmodel.dsl.binding.mistakes.static_checks import free_names, static_mistakes
from bmodel.dsl.binding.relations import flatten
from bmodel.dsl.binding.vocabulary.dialects import Dialect
from bmodel.grammar import tree
from bmodel.grammar.errors import raise_all
from bmodel.grammar.parser import parse
from bmodel.grammar.wording import did_you_mean

SHORTEST_MISSPELLING = 4  # letters: shorter names resemble each other by chance


def check_text(text: str, path: str, dialect: Dialect | None = None) -> list[str]:
    """Raise the mistakes that show without data. Return the names that the data must give."""
    program = parse(text, path)
    library = library_for(program, path)
    fitting = [dialect] if dialect else fitting_dialects(program, {})[0]
    if len(fitting) == 1:
        library = library.with_dialect(fitting[0], certain=True, allows_rings=False)
    data_block = list(flatten(program.data))
    model_block = list(flatten(program.model))
    mistakes = [
        error
        for block in (data_block, model_block)
        for error in static_mistakes(block, program.declarations, library, None)
    ]
    raise_all(in_text_order(mistakes))
    if program.values:  # the file has its data
        return []

    relations = [*data_block, *model_block]
    computed = {nested.target.name for nested in data_block}
    # In `for (i in 1:length(y)) { y[i] ~ ... }`, only the data can size y.
    self_sized = dict.fromkeys(
        nested.target.name
        for nested in relations
        if isinstance(nested.relation, tree.Stochastic)
        and nested.target.name not in computed
        and any(name.name == nested.target.name for name in nested.placing_names())
    )
    defined = {nested.target.name for nested in relations}
    undefined = dict.fromkeys(free_names(relations, program.declarations))
    return [*self_sized, *(_with_suggestion(name, defined) for name in undefined)]


def _with_suggestion(name: str, defined: set[str]) -> str:
    """The name, and in brackets any that it may be a misspelling of."""
    if len(name) >= SHORTEST_MISSPELLING and (suggestion := did_you_mean(name, defined).strip()):
        return f"{name} ({suggestion})"
    return name
