"""Checking a model that has no data yet."""

from bmodel.api.libraries import library_for, standard_library
from bmodel.dsl.binding.build import in_text_order
from bmodel.dsl.binding.dialect_detection import fitting_dialects
from bmodel.dsl.binding.mistakes.static_checks import free_names, static_mistakes
from bmodel.dsl.binding.relations import flatten, relations_of
from bmodel.dsl.binding.vocabulary.dialects import Dialect
from bmodel.dsl.binding.vocabulary.library import Library
from bmodel.grammar import tree
from bmodel.grammar.errors import Code, ModelError, raise_all
from bmodel.grammar.recovery import Recovered, parse_recovering
from bmodel.grammar.wording import did_you_mean

SHORTEST_MISSPELLING = 4  # letters: shorter names resemble each other by chance


def check_text(text: str, path: str, dialect: Dialect | None = None) -> list[str]:
    """Raise the mistakes that show without data. Return the names that the data must give."""
    parsed = parse_recovering(text, path)
    raise_all(text_mistakes(parsed, path, dialect)[0])
    return with_suggestions(needed_names(parsed.program), parsed.program)


def text_mistakes(
    parsed: Recovered, path: str, dialect: Dialect | None
) -> tuple[list[ModelError], Library]:
    """All the mistakes that show without data, and the library that the text was read with."""
    program = parsed.program
    library_errors = []
    try:
        library = library_for(program, path)
    except ModelError as error:
        library = standard_library()
        library_errors = error.flattened()
    fitting = [dialect] if dialect else fitting_dialects(program, {})[0]
    if len(fitting) == 1:
        library = library.with_dialect(fitting[0], certain=True, allows_rings=False)
    mistakes = [
        error
        for block in (program.data, program.model)
        for error in static_mistakes(list(flatten(block)), program.declarations, library, None)
        # Without the definitions, any unknown name may be one of theirs.
        if not (library_errors and error.code is Code.UNDEFINED)
    ]
    return in_text_order(parsed.with_mistakes([*library_errors, *mistakes])), library


def needed_names(program: tree.Program) -> list[str]:
    """The names that the data must give."""
    if program.values:  # the file has its data
        return []

    data_block = list(flatten(program.data))
    relations = [*data_block, *flatten(program.model)]
    computed = {nested.target.name for nested in data_block}
    # In `for (i in 1:length(y)) { y[i] ~ ... }`, only the data can size y.
    self_sized = dict.fromkeys(
        nested.target.name
        for nested in relations
        if isinstance(nested.relation, tree.Stochastic)
        and nested.target.name not in computed
        and any(name.name == nested.target.name for name in nested.placing_names())
    )
    return [*self_sized, *free_names(relations, program.declarations)]


def with_suggestions(names: list[str], program: tree.Program) -> list[str]:
    """Each name, and in brackets any variable that it may be a misspelling of."""
    defined = {nested.target.name for nested in relations_of(program)}

    def shown(name: str) -> str:
        is_doubtful = len(name) >= SHORTEST_MISSPELLING and name not in defined
        suggestion = did_you_mean(name, defined).strip() if is_doubtful else ""
        return f"{name} ({suggestion})" if suggestion else name

    return [*map(shown, names)]
