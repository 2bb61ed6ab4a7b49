"""Checking a model that has no data yet."""

from bmodel.api.libraries import library_for
from bmodel.dsl.binding.build import in_text_order
from bmodel.dsl.binding.placement import flatten
from bmodel.dsl.binding.static_checks import free_names, static_mistakes
from bmodel.grammar import tree
from bmodel.grammar.errors import raise_all
from bmodel.grammar.parser import parse
from bmodel.grammar.wording import did_you_mean


def check_text(text: str, path: str) -> list[str]:
    """Raise the mistakes that show without data. Return the names that the data must give."""
    program = parse(text, path)
    library, blocks = (
        library_for(program, path),
        [list(flatten(block)) for block in (program.data, program.model)],
    )
    raise_all(
        in_text_order(
            [
                error
                for block in blocks
                for error in static_mistakes(block, program.declarations, library, None)
            ]
        )
    )
    relations = [*blocks[0], *blocks[1]]
    defined = {nested.target.name for nested in relations}
    suspects = {
        name: did_you_mean(name, defined).strip() if len(name) > 3 else ""
        for name in free_names(relations, program.declarations)
    }
    # In `for (i in 1:length(y)) { y[i] ~ ... }`, only the data can size y.
    sizing = dict.fromkeys(
        each.target.name
        for each in relations
        if isinstance(each.relation, tree.Stochastic)
        and each.target.name not in {other.target.name for other in blocks[0]}
        and any(name.name == each.target.name for name in each.placing_names())
    )
    return [*sizing, *(f"{name} ({hint})" if hint else name for name, hint in suspects.items())]
