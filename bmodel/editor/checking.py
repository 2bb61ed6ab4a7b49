"""What `bmodel check` finds, in stages of rising cost, for a text that may be unfinished."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from bmodel.api.static_check import needed_names, text_mistakes
from bmodel.dsl.binding.data import Dataset
from bmodel.dsl.binding.vocabulary.library import Library
from bmodel.editor.directives import DataSource, data_sources, named_dialect
from bmodel.editor.symbols import Mention, mentions_in
from bmodel.files import read_data, read_own_values
from bmodel.grammar.errors import Code, ModelError
from bmodel.grammar.recovery import Recovered, parse_recovering
from bmodel.grammar.source import Source

if TYPE_CHECKING:  # it would load the engine before the first answer
    from bmodel.api.inference.model_record import ModelRecord
    from bmodel.dsl.explain.documents import Derivation

KEPT_DATA_FILES = 8


@dataclass(frozen=True)
class TextCheck:
    """What the text alone shows."""

    parsed: Recovered
    library: Library
    mistakes: list[ModelError]
    sources: list[DataSource]

    @cached_property
    def mentions(self) -> list[Mention]:
        return mentions_in(self.parsed, self.library)

    @property
    def has_data(self) -> bool:
        return bool(self.sources or self.parsed.program.values)


@dataclass(frozen=True)
class DataCheck:
    """What binding shows. There is no model if it has a mistake, or needs data that are unnamed."""

    mistakes: list[ModelError]  # those of the text too
    model: "ModelRecord | None" = None


def check_text(source: Source) -> TextCheck:
    parsed = parse_recovering(source.text, source.name)
    mistakes, library = text_mistakes(parsed, source.name, named_dialect(source))
    if len(parsed.tokens) == 1:  # nothing has been typed yet
        mistakes = []
    return TextCheck(parsed, library, mistakes, data_sources(source))


def check_with_data(text: TextCheck) -> DataCheck:
    from bmodel.api.inference.model_record import bind_program

    program = text.parsed.program
    if not program.model or (not text.has_data and (text.mistakes or needed_names(program))):
        return DataCheck(text.mistakes)
    source = program.source
    try:
        data = [*map(_read_source, text.sources)]
        model = bind_program(program, source.text, data, named_dialect(source), source.name)
    except ModelError as error:
        found = text.parsed.with_mistakes(error.flattened())
        places = {each.span for each in found}
        return DataCheck([*found, *(each for each in text.mistakes if each.span not in places)])
    return DataCheck(text.parsed.errors, None if text.parsed.errors else model)


def start_mistakes(model: "ModelRecord") -> list[ModelError]:
    """Why no chain can start, if none can."""
    from bmodel.api.inference.sampling import try_to_start

    try:
        try_to_start(model.bound, list(model.inits))
    except ModelError as error:
        return error.flattened()
    return []


def conditionals_of(model: "ModelRecord") -> Iterator["Derivation"]:
    """The working for each full conditional, as `explain` shows it."""
    from bmodel.dsl.explain.conditionals import derivations
    from bmodel.dsl.reductions.forward import draw_forward
    from bmodel.dsl.reductions.pipeline import UNROLLED
    from bmodel.dsl.simplify.normal_form import simplify

    graph = replace(model.bound.graph, memory=model.bound.graph.memory.copy())
    return derivations(model.bound, simplify(draw_forward(graph), UNROLLED))


def given_names(text: TextCheck) -> set[str]:
    """The names in the data, and in any initial values of the model's file."""
    data, inits = read_own_values(text.parsed.program, [*map(_read_source, text.sources)])
    return {name for values in (data, *inits) for name in values.variables}


def _read_source(source: DataSource) -> Dataset:
    try:
        if not source.is_file:
            return read_data(source.text)
        if not os.path.exists(source.text):
            return read_data(Path(source.text))  # whose error suggests a name
        if not os.path.isfile(source.text):  # reading a pipe may never end
            raise ModelError(f"{source.text} is not a plain file", code=Code.FILE)
        status = os.stat(source.text)
        return _read_file(source.text, status.st_mtime_ns, status.st_size)
    except ModelError as error:
        error.span = error.span or source.span
        raise


@lru_cache(KEPT_DATA_FILES)
def _read_file(path: str, *version: int) -> Dataset:
    return read_data(Path(path))
