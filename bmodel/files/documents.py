"""The data and the initial values that stand in a model's own file."""

from dataclasses import replace
from typing import NamedTuple

from bmodel.dsl.binding.data import Dataset
from bmodel.dsl.binding.mistakes.static_checks import free_names, names_read
from bmodel.dsl.binding.relations import relations_of
from bmodel.files.r.text import read_r_text
from bmodel.files.sources import dataset_of, read_data
from bmodel.files.tables.rectangular import read_rectangular
from bmodel.files.values.merging import Contents
from bmodel.grammar import tree
from bmodel.grammar.errors import Code, ModelError
from bmodel.grammar.source import Source


class OwnValues(NamedTuple):
    """What a model's file gives beside the model."""

    data: Dataset
    inits: tuple[Dataset, ...]  # a set for each of the first chains


def read_own_values(program: tree.Program, more_data: object = None) -> OwnValues:
    """The file's values, with any data from elsewhere."""
    data = [read_data(more_data)]
    inits: list[Dataset] = []
    for block in program.values:
        contents = _contents_of(block)
        sets = [dataset_of([Contents(each)]) for each in contents.sets]
        values = dataset_of([contents])
        continues_data = block.is_table and not block.role and not inits
        if continues_data or (not sets and _role_of(block, values, program) == "data"):
            data.append(values)
        else:
            inits += sets or [values]
    return OwnValues(read_data(data) if program.values else data[0], tuple(inits))


def _contents_of(block: tree.ValueBlock) -> Contents:
    span = block.span
    text = span.source.text[span.start : span.end]
    margin = "\n" * (span.line - 1) + " " * (span.column - 1)  # errors then name the right place
    source = Source(span.source.name, margin + text)
    if block.by_rows is not None:
        return read_r_text(source, block.by_rows)._replace(marks=())
    return read_rectangular(source) if block.is_table else read_r_text(source)


def _role_of(block: tree.ValueBlock, values: Dataset, program: tree.Program) -> tree.Role:
    """Whether values are data. A wrong guess would change the posterior, so a doubt is an error."""
    relations = relations_of(program)
    names = set(values.variables)
    is_first = block is program.values[0]
    if block.by_rows is None and names & set(free_names(relations, program.declarations)):
        return "data"
    if block.role:
        return block.role
    nodes = names & {nested.target.name for nested in relations if nested.is_stochastic}
    parents = nodes & names_read(relations)
    if not nodes or (is_first and nodes != parents):
        return "data"
    if parents and not is_first:
        return "inits"
    raise ModelError(
        "nothing says whether these are data or initial values",
        replace(block.span, end=block.span.start + 1),
        hint="Put a line above them that begins with Data or with Inits.",
        code=Code.DATA,
    )
