"""The words that may come next."""

import re
from collections.abc import Iterable, Iterator

from lsprotocol.types import CompletionItem, CompletionItemKind

from bmodel.dsl.binding.vocabulary.arguments import signature
from bmodel.dsl.binding.vocabulary.library import Library
from bmodel.editor.cursor import open_call
from bmodel.editor.signatures import forms_of
from bmodel.grammar.documents import split_document, without_comments
from bmodel.grammar.source import Source
from bmodel.reference.entries import entries_for
from bmodel.stdlib.functions import INVERSE_LINKS

WORD_AT_END = re.compile(r"(?<![\w.])[^\W\d_][\w.]*\Z|\Z")
_AFTER_TILDE = re.compile(r"~\s*(?:T\s*\(\s*)?\Z")
# Where no operand is due: after a brace, or on a new line after a whole operand.
_BETWEEN_STATEMENTS = re.compile(r"(?:\A|[{};]|[\w.)\]][ \t]*\n)\s*+\Z")
_VARIABLE = re.compile(r"[(,]\s*[\w.]+\s*=(?!=)|(?<![\w.$])([^\W\d_][\w.]*+)(?![ \t]*\(|\s*\{)")
_KEYWORDS = (
    "for",
    "if",
    "else",
    "model",
    "data",
    "var",
    "import",
    "function",
    "distribution",
    "return",
)


def completions(
    source: Source, start: int, before: str, library: Library, data: Iterable[str]
) -> Iterator[CompletionItem]:
    """The choices for the word that begins at `start`, after the code `before`."""
    if _AFTER_TILDE.search(before):
        yield from _distributions(library)
        return
    for name in dict.fromkeys([*_variables(source, start), *data]):
        yield CompletionItem(name, kind=CompletionItemKind.Variable)
    if _BETWEEN_STATEMENTS.search(before):
        yield from (CompletionItem(word, kind=CompletionItemKind.Keyword) for word in _KEYWORDS)
        yield from _functions(INVERSE_LINKS, library)
        return
    call = open_call(before)
    if call and call.follows_tilde and before.rstrip().endswith(("(", ",")):
        names = {
            name: text for form in forms_of(call, library) for name, text in form.parameters.items()
        }
        for name in names.keys() - call.argument_names:
            yield CompletionItem(f"{name} = ", kind=CompletionItemKind.Field, detail=names[name])
    yield from _functions(library.function_names(), library)


def _variables(source: Source, start: int) -> Iterator[str]:
    """The names in the text as it is now, but for the one that is being typed."""
    for found in _VARIABLE.finditer(without_comments(split_document(source).code)):
        if found[1] and found.start() != start and found[1] not in (*_KEYWORDS, "in"):
            yield found[1]


def _distributions(library: Library) -> Iterator[CompletionItem]:
    for name in library.distribution_names():
        if law := library.distribution(name):
            yield CompletionItem(
                name, kind=CompletionItemKind.Class, detail=signature(law), documentation=law.title
            )


def _functions(names: Iterable[str], library: Library) -> Iterator[CompletionItem]:
    for name in names:
        entry = entries_for(name, library)[0]
        yield CompletionItem(
            name,
            kind=CompletionItemKind.Function,
            detail=entry.usage,
            documentation=entry.description,
        )
