"""The functions and distributions that a program can use: shipped, imported, its own, Python's."""

import os
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path

from bmodel import stdlib
from bmodel.dsl.binding.library import Defined, Library
from bmodel.files import read_text
from bmodel.grammar import tree
from bmodel.grammar.errors import ModelError
from bmodel.grammar.parser import parse

MOST_NESTED_IMPORTS = 50


@cache
def shipped() -> Mapping[str, Defined]:
    library = Library()
    for path in sorted(Path(stdlib.__file__).parent.glob("*.bmodel")):
        program = parse(path.read_text(encoding="utf-8"), f"stdlib/{path.name}")
        library = extended(library, program.definitions)
    return library.own


def standard_library(library: Library | None = None) -> Library:
    if library is not None and not isinstance(library, Library):
        hint = "It takes what register_function or register_distribution returns."
        raise ModelError(f"library cannot be a {type(library).__name__}", hint=hint)
    return library or Library(shipped=shipped)


def extended(library: Library, definitions: Sequence[tree.Definition]) -> Library:
    if not definitions:
        return library
    from bmodel.dsl.definitions.linking import with_definitions  # most models define nothing

    return with_definitions(library, definitions)


def library_for(
    program: tree.Program, path: str | os.PathLike[str] | None, library: Library | None = None
) -> Library:
    """Imports are relative to `path`, or without one to the current folder."""
    file = Path(os.path.expanduser(path or "<model>"))
    return Importer().linked(program, standard_library(library), (file,))


class Importer:
    """Reads each file once, however many others import it."""

    def __init__(self) -> None:
        self.read: dict[str, Mapping[str, Defined]] = {}

    def linked(self, program: tree.Program, library: Library, chain: tuple[Path, ...]) -> Library:
        """`chain` has the files whose imports have led here, and ends with this one."""
        for statement in program.imports:
            library = library.joined(self.imported(statement, chain))
        return extended(library, program.definitions)

    def imported(self, statement: tree.Import, chain: tuple[Path, ...]) -> Mapping[str, Defined]:
        path = chain[-1].parent / os.path.expanduser(statement.path)
        if path.suffix != ".bmodel" or "\0" in statement.path:
            raise ModelError("only a .bmodel file can be imported", statement.span)
        real, importers = os.path.realpath(path), [os.path.realpath(each) for each in chain]
        if real in importers:
            cycle = " -> ".join(each.name for each in (*chain[importers.index(real) :], path))
            raise ModelError(f"the imports go round in a circle: {cycle}", statement.span)
        if len(chain) > MOST_NESTED_IMPORTS:
            message = f"imports are nested more than {MOST_NESTED_IMPORTS} deep, the limit"
            raise ModelError(message, statement.span)
        if real not in self.read:
            program = definitions_in(path, statement)
            self.read[real] = self.linked(program, standard_library(), (*chain, path)).own
        return self.read[real]


def definitions_in(path: Path, statement: tree.Import) -> tree.Program:
    try:
        program = parse(read_text(path), str(path))
    except ModelError as error:
        # A plain ModelError, since no further line at a prompt can finish this file.
        span = error.span or statement.span
        raise ModelError(error.message, span, error.label, error.hint) from None
    if program.model or program.data or program.declarations:
        hint = "Move the definitions to a file of their own, and import that from both."
        message = f"{path.name} holds a model, but only definitions can be imported"
        raise ModelError(message, statement.span, hint=hint)
    return program


def register_function(
    name: str, parameters: Sequence[object], expression: object, *, library: Library | None = None
) -> Library:
    """Return a library that also has this function of SymPy symbols. Pass it on as `library=`."""
    from bmodel.dsl.definitions.from_sympy import function_text

    return registered(name, function_text(name, parameters, expression), library)


def register_distribution(
    name: str,
    outcome: object,
    parameters: Sequence[object],
    logdensity: object,
    *,
    library: Library | None = None,
    **parts: object,
) -> Library:
    """Return a library that also has this distribution. Pass it on as `library=`.

    The `parts` are SymPy expressions too: lower, upper, discrete, valid, cdf, logcdf, logsf and
    draw. What the symbols assume, such as `positive=True` or `integer=True`, need not be repeated.
    """
    from bmodel.dsl.definitions.from_sympy import distribution_text

    text = distribution_text(name, outcome, parameters, {"logdensity": logdensity} | parts)
    return registered(name, text, library)


def registered(name: str, text: str, library: Library | None) -> Library:
    return extended(standard_library(library), parse(text, f"<{name}>").definitions)
