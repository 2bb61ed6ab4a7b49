"""A new name for a symbol, where that cannot change what the model means."""

from bmodel.dsl.binding.vocabulary.r_idioms import CONSTANTS
from bmodel.dsl.definitions.densities import PARTS
from bmodel.editor.checking import TextCheck, given_names
from bmodel.editor.symbols import Mention, Symbol
from bmodel.grammar import tree
from bmodel.grammar.errors import Code, ModelError
from bmodel.grammar.parser import parse_expression
from bmodel.grammar.source import Span


def check_renamable(text: TextCheck, symbol: Symbol) -> None:
    name = symbol.name
    is_defined_here = any(each.defines for each in text.mentions if each.symbol == symbol)
    if text.parsed.errors:
        raise _refusal("a broken statement may hide a use of it: mend the syntax first")
    if (symbol.is_called or name in CONSTANTS) and not is_defined_here:
        raise _refusal(f"{name} is not defined in this file")
    if _is_part(name, symbol):
        raise _refusal(f"{name} has a meaning of its own in a distribution")
    if symbol == Symbol(name) and name in given_names(text):
        raise _refusal(f"{name} is in the data or the initial values, which would keep that name")


def renamed(text: TextCheck, symbol: Symbol, name: str) -> list[tuple[Span, str]]:
    """Each word to replace, and its replacement."""
    check_renamable(text, symbol)
    if name == symbol.name:
        return []
    if not _is_name(name):
        raise _refusal(f"{name!r} is not a name: that is a letter, then letters, digits, . or _")
    edits = [(each.span, _spelling(each, name)) for each in text.mentions if each.symbol == symbol]
    for word in {word for _, word in edits}:
        if _is_taken(word, symbol, text):
            raise _refusal(f"{word} already has a meaning")
    return edits


def _refusal(reason: str) -> ModelError:
    return ModelError(f"Cannot rename: {reason}.", code=Code.UNSUPPORTED)


def _is_name(text: str) -> bool:
    try:
        expression = parse_expression(text)
    except ModelError:
        return False
    return isinstance(expression, tree.Name) and expression.name == text


def _is_part(name: str, symbol: Symbol) -> bool:
    return isinstance(symbol.scope, tree.DistributionDefinition) and name in PARTS


def _spelling(mention: Mention, name: str) -> str:
    """The word of a mention, once its symbol has this name."""
    if not mention.symbol.is_called or mention.prefix in ("", "d"):
        return ("" if mention.symbol.is_called else mention.prefix) + name
    if len(mention.prefix) == 1 and not name.startswith("d"):
        raise _refusal(f"{mention.span.text} needs a distribution whose name begins with d")
    return mention.prefix + name.removeprefix("d")


def _is_taken(word: str, symbol: Symbol, text: TextCheck) -> bool:
    if symbol.is_called:
        library = text.library
        return bool(library.function(word) or library.distribution(word))
    if word in CONSTANTS or _is_part(word, symbol):
        return True
    if symbol.scope is None:
        rivals = [
            each for each in text.mentions if not isinstance(each.symbol.scope, tree.Definition)
        ]
        if word in given_names(text):
            return True
    else:
        within = symbol.scope.span
        rivals = [each for each in text.mentions if within.start <= each.span.start < within.end]
    return any(each.span.text == word and not each.symbol.is_called for each in rivals)
