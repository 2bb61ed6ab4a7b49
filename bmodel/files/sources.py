"""Data from any mixture of files, inline text and Python objects."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import PurePath

from bmodel.dsl.binding.data import Dataset, Datum
from bmodel.dsl.lowering.inspection import shape_text
from bmodel.files.json_text import read_json
from bmodel.files.npz import read_npz
from bmodel.files.r.binary import read_r_binary
from bmodel.files.r.text import read_r_text
from bmodel.files.tables.delimited import read_delimited
from bmodel.files.tables.rectangular import read_rectangular
from bmodel.files.tables.workbook import read_workbook
from bmodel.files.text import read_text
from bmodel.files.values.columns import gather_arrays, side_by_side
from bmodel.files.values.merging import Contents, merge_variables
from bmodel.files.values.objects import frame_columns, is_frame, read_pairs
from bmodel.grammar.errors import Code, ModelError
from bmodel.grammar.lexing import source_of
from bmodel.grammar.source import Source

TextReader = Callable[[Source], Contents]

BINARY_READERS: dict[str, Callable[[str], Contents]] = {
    ".npz": read_npz,
    **dict.fromkeys([".rdata", ".rda", ".rds"], read_r_binary),
    **dict.fromkeys([".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"], read_workbook),
}
TEXT_READERS: dict[str, TextReader] = {
    ".json": read_json,
    ".r": read_r_text,
    ".csv": read_delimited,
    ".tsv": read_delimited,
}
TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
COMMENTS = r"(?:\s++|#.*+)*+"
# An assignment or a list, but not the `sep=;` that Excel puts on top of a table.
R_OPENING = r"""(?!sep=\W\n)(?:[\w.]+|["'`].+?["'`])\s*(?:<-|=)|(?:list|structure)\s*\("""
# A line of headings such as y[,1], with no quotes, no plain names and no commas between them.
ARRAY_HEADINGS = r"(?:[\w.]+ *\[[^\]\n]*\][^\S\n]*+)++(?:[-+.\d#\n]|NA\b|END\b)"
INLINE_NAME_LENGTH = 30  # characters of inline text that serve as its name


def read_data(sources: object) -> Dataset:
    """Read a mapping, a frame, a path, text such as "N=20", a Dataset, or a list of these."""
    contents = list(_contents_of(sources))
    for content in contents:
        if content.sets and not content.variables:
            origin = content.sets[0][0][1].origin
            hint = "Write list(N = 3, y = c(1, 2, 3)). A list of lists serves as initial values."
            raise ModelError(f"every value in {origin} needs a name", hint=hint, code=Code.DATA)
    return dataset_of(contents)


def read_inits(source: object, shapes: Mapping[str, tuple[int, ...]]) -> list[Dataset]:
    """One set of values for variables of these shapes, or a list of named lists as several."""
    contents = list(_contents_of(source))
    whole = dataset_of(contents)
    sets = [dataset_of([Contents(each)]) for content in contents for each in content.sets]
    # A list of records in JSON is also a table, whose columns may be what the model needs.
    fitting = [
        shape_text(datum.values.shape) == shape_text(shapes[name])
        for name, datum in whole.variables.items()
        if name in shapes
    ]
    return [whole] if not sets or (fitting and all(fitting)) else sets


def dataset_of(contents: Iterable[Contents]) -> Dataset:
    """The variables of several sources together, without JAGS's settings of its generator."""
    marks: dict[str, str] = {}
    variables = []
    for content in contents:
        marks = dict(content.marks) | marks
        for name, datum in content.variables:
            if name.startswith(".RNG."):
                marks.setdefault("jags", f"{datum.origin} sets {name}")
            else:
                variables.append((name, datum))
    return Dataset(merge_variables(gather_arrays(merge_variables(variables))), marks)


def _contents_of(source: object, position: str = "") -> Iterator[Contents]:
    """Read each source. `position` tells it from others of its kind in messages."""
    if isinstance(source, list | tuple):
        for number, each in enumerate(source, 1):
            yield from _contents_of(each, f" (source {number})" if len(source) > 1 else position)
    elif isinstance(source, Dataset):
        yield Contents(list(source.variables.items()), tuple(source.marks.items()))
    elif isinstance(source, Mapping):
        yield Contents(read_pairs(source.items(), f"the Python mapping{position}"))
    elif is_frame(source):
        yield Contents(list(frame_columns(source, f"the data frame{position}")))
    elif isinstance(source, str) and (named := named_table(source)):
        yield Contents([(named[0], _matrix_in(*named))])
    elif isinstance(source, str) and _is_inline(source):
        name = source if len(source) <= INLINE_NAME_LENGTH else f"{source[:INLINE_NAME_LENGTH]}..."
        yield read_r_text(source_of(source, repr(name)))
    elif isinstance(source, str | os.PathLike):
        yield _read_file(os.fsdecode(source))
    elif source is not None:
        hint = 'Give a file\'s name, a data frame or a mapping, such as {"y": [1, 2]}.'
        raise ModelError(
            f"cannot take data from a {type(source).__name__}", hint=hint, code=Code.DATA
        )


def named_table(text: str) -> tuple[str, str] | None:
    """The name and the file in text such as "X=design.csv", unless that is itself a file's name."""
    named = re.fullmatch(r"([^\W\d_][\w.]*) *(?:=|<-) *(.+)", text)
    if not named or os.path.exists(text) or PurePath(named[2]).suffix.lower() not in TABLE_SUFFIXES:
        return None
    return named[1], named[2]


def _matrix_in(name: str, path: str) -> Datum:
    """A file's table as one matrix, whose columns keep their names."""
    columns = dict(_read_file(path).variables)
    matrix = side_by_side(name, list(columns.values()))
    return (
        matrix if matrix.problem else replace(matrix.with_names(1, tuple(columns)), in_table=False)
    )


def _is_inline(text: str) -> bool:
    """Whether a string is data in R's syntax, and no file's name."""
    is_file = PurePath(text).suffix.lower() in BINARY_READERS | TEXT_READERS or os.path.exists(text)
    return not is_file and bool(re.match(f"{COMMENTS}(?:{R_OPENING})", text))


def _read_file(path: str) -> Contents:
    """Read a file by its suffix or, failing that, by its content."""
    suffix = PurePath(path).suffix.lower()
    if suffix in BINARY_READERS:
        return BINARY_READERS[suffix](path)
    source = Source(path, read_text(path))
    if not source.text.strip():
        raise ModelError(f"{path} is empty", code=Code.DATA)
    return (TEXT_READERS.get(suffix) or reader_for(source.text))(source)


def reader_for(text: str) -> TextReader:
    """Tell the formats apart by their content."""
    if re.match(r"\s*[{\[]", text):
        return read_json
    if re.match(rf"{COMMENTS}(?:{R_OPENING}|$)", text) or re.search(r"\n[ \t]*list *\(", text):
        return read_r_text
    if re.match(COMMENTS + ARRAY_HEADINGS, text) and re.search(r"END\b", text):
        return read_rectangular
    return read_delimited
