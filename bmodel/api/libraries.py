"""The functions and distributions that a program can use: shipped, imported, its own, Python's."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from bmodel.api.shipped import shipped
from bmodel.dsl.binding.vocabulary.library import Defined, Library
from bmodel.dsl.ir.system import CompiledSystem, System
from bmodel.files import read_text
from bmodel.grammar import tree
from bmodel.grammar.errors import Code, ModelError
from bmodel.grammar.parser import parse

MOST_NESTED_IMPORTS = 50


def _compile_system(system: System) -> CompiledSystem:
    from bmodel.runtime.codegen.systems import compile_system  # most models solve nothing

    return compile_system(system)


def standard_library(library: Library | None = None) -> Library:
    """The user's `library=`, checked, or else the one that every model starts from."""
    if library is not None and not isinstance(library, Library):
        hint = "It takes what register_function or register_distribution returns."
        message = f"library cannot be a {type(library).__name__}"
        raise ModelError(message, hint=hint, code=Code.OPTION)
    return library or Library(shipped=shipped, compile_system=_compile_system)


def extended(library: Library, definitions: Sequence[tree.Definition]) -> Library:
    """A library that also has these definitions."""
    if not definitions:
        return library
    from bmodel.dsl.definitions.linking import with_definitions  # most models define nothing

    return with_definitions(library, definitions)


def library_for(
    program: tree.Program, path: str | os.PathLike[str] | None, library: Library | None = None
) -> Library:
    """All that a program can use. Its imports are relative to `path`, or to the current folder."""
    file = Path(os.path.expanduser(path or "<model>"))
    return _Importer().link(program, standard_library(library), (file,))


class _Importer:
    """Reads each file once, however many others import it."""

    def __init__(self) -> None:
        self.read: dict[str, Mapping[str, Defined]] = {}  # by each file's real path

    def link(self, program: tree.Program, library: Library, chain: tuple[Path, ...]) -> Library:
        """The library with a program's imports and its own definitions.

        `chain` has the files whose imports have led here, and ends with this one.
        """
        for statement in program.imports:
            library = library.joined(self._import(statement, chain))
        return extended(library, program.definitions)

    def _import(self, statement: tree.Import, chain: tuple[Path, ...]) -> Mapping[str, Defined]:
        path = chain[-1].parent / os.path.expanduser(statement.path)
        if path.suffix != ".bmodel" or "\0" in statement.path:
            raise ModelError("only a .bmodel file can be imported", statement.span, code=Code.FILE)
        real = os.path.realpath(path)
        importers = [os.path.realpath(each) for each in chain]
        if real in importers:
            cycle = " -> ".join(each.name for each in (*chain[importers.index(real) :], path))
            message = f"the imports go round in a circle: {cycle}"
            raise ModelError(message, statement.span, code=Code.CYCLE)
        if len(chain) > MOST_NESTED_IMPORTS:
            message = f"imports are nested more than {MOST_NESTED_IMPORTS} deep, the limit"
            raise ModelError(message, statement.span, code=Code.LIMIT)
        if real not in self.read:
            program = _read_definitions(path, statement)
            self.read[real] = self.link(program, standard_library(), (*chain, path)).own
        return self.read[real]


def _read_definitions(path: Path, statement: tree.Import) -> tree.Program:
    """Parse an imported file, which must hold no model."""
    try:
        program = parse(read_text(path), str(path))
    except ModelError as error:
        # A plain ModelError, since no further line at a prompt can finish this file.
        span = error.span or statement.span
        raise ModelError(
            error.message, span, error.label, error.hint, code=error.code, remedies=error.remedies
        ) from None
    if program.model or program.data or program.declarations:
        hint = "Move the definitions to a file of their own, and import that from both."
        message = f"{path.name} holds a model, but only definitions can be imported"
        raise ModelError(message, statement.span, hint=hint, code=Code.FILE)
    return program


def register_function(
    name: str, parameters: Sequence[object], expression: object, *, library: Library | None = None
) -> Library:
    """Return a library that also has this function of SymPy symbols. Pass it on as `library=`."""
    from bmodel.dsl.definitions.from_sympy import function_text

    return _register(name, function_text(name, parameters, expression), library)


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
    return _register(name, text, library)


def _register(name: str, text: str, library: Library | None) -> Library:
    return extended(standard_library(library), parse(text, f"<{name}>").definitions)
