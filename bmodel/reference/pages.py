"""The manual's pages on distributions and functions, and the lists that help shows."""

from collections.abc import Iterable, Iterator

from bmodel.dsl.binding.vocabulary.library import Library
from bmodel.grammar.tree import DistributionDefinition, FunctionDefinition
from bmodel.reference.entries import (
    Entry,
    distribution_entry,
    entries_for,
    law_function_usage,
)
from bmodel.stdlib.descriptions import FUNCTION_GROUPS, LAW_FUNCTIONS
from bmodel.stdlib.distributions import GROUPS

_DEFINED = "Defined in the language"
_NOTICE = (
    "<!-- Written by scripts/write_reference.py from stdlib/. Edit the declarations there. -->"
)
_DISTRIBUTIONS_OPENING = """\
Parameters are BUGS's: `dnorm` takes a precision, and `dgamma` a rate. Any of them may be given by
name, and a name is needed for the forms marked "also", as in `dnorm(0, sd = 2)`. `?dnorm` in the
[REPL](repl.md) shows the same entries, and you can [define your own](definitions.md).

In a log density, arithmetic is element by element, `outer(a, b)` is the matrix of all products,
and `nrow` and `diagonal` are a matrix's number of rows and its diagonal. The longest densities are
left out. Of two entries with one name, the arguments or the dialect select the second."""
_FUNCTIONS_OPENING = """\
The operators are, from the tightest: `^`, unary `-`, `:`, `%*%` and `%%`, `*` and `/`, `+` and `-`,
the comparisons, `!`, `&&` and `||`. A comparison is 1 or 0. In arithmetic, arrays must have the
same shape, or one must be a single number. `?ilogit` in the [REPL](repl.md) shows an entry, and you
can [define your own](definitions.md)."""
_LAWS_OPENING = """\
Each [distribution](distributions.md) gives these functions, shown here for `dnorm`. Those that need
a CDF or draws exist where it has them. In the NIMBLE dialect, the `d`, `p` and `q` functions take
R's parameters."""


def distribution_groups(library: Library) -> dict[str, list[Entry]]:
    """The entries of the distributions, under each heading."""
    groups = {title: [*map(distribution_entry, laws)] for title, laws in GROUPS.items()}
    names = library.defined_names(DistributionDefinition)
    return groups | {_DEFINED: [entries_for(name, library)[0] for name in names]}


def function_groups(library: Library) -> dict[str, list[Entry]]:
    """The entries of the functions, under each heading."""
    names = {
        title: [call.partition("(")[0] for call in calls]
        for title, calls in FUNCTION_GROUPS.items()
    }
    names[_DEFINED] = library.defined_names(FunctionDefinition)
    return {title: [entries_for(n, library)[0] for n in group] for title, group in names.items()}


def _table(headings: Iterable[str], rows: Iterable[Iterable[str]]) -> str:
    head = list(headings)
    return "\n".join(f"| {' | '.join(row)} |" for row in [head, ["---"] * len(head), *rows])


def _function_row(entry: Entry) -> tuple[str, str]:
    aliases = "".join(f" Also `{names}`." for _, names in entry.facts)
    return f"`{entry.usage}`", entry.description.replace("*", r"\*") + aliases


def _page(title: str, parts: Iterable[str]) -> str:
    return "\n\n".join([_NOTICE, f"# {title}", *parts]) + "\n"


def _distribution_parts(library: Library) -> Iterator[str]:
    yield _DISTRIBUTIONS_OPENING
    for title, entries in distribution_groups(library).items():
        yield f"## {title}"
        for entry in entries:
            yield from (f"### {entry.name}", f"```text\n{entry!r}\n```")


def _function_parts(library: Library) -> Iterator[str]:
    yield _FUNCTIONS_OPENING
    for title, entries in function_groups(library).items():
        rows = map(_function_row, entries)
        yield from (f"## {title}", _table(("Function", "Value"), rows))
    laws = [
        (f"`{law_function_usage(f'{prefix}norm', point, ['mean', 'tau'])}`", f"{text}.")
        for prefix, (point, text) in LAW_FUNCTIONS.items()
    ]
    yield from ("## Distributions as functions", _LAWS_OPENING, _table(("Function", "Value"), laws))


def pages(library: Library) -> dict[str, str]:
    """Each page's text, by its file's name."""
    return {
        "distributions.md": _page("Distributions", _distribution_parts(library)),
        "functions.md": _page("Functions", _function_parts(library)),
    }
