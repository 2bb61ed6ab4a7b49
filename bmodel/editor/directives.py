"""The comments that stand in for a command's options: `# data: rats.csv` and `# dialect: jags`."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from bmodel.dsl.binding.dialect_detection import DIALECTS
from bmodel.dsl.binding.vocabulary.dialects import Dialect
from bmodel.grammar.source import Source, Span

# A name in quotes, a value such as N=20, or a file's name with its suffix.
_ITEM = r"""(?:"[^"\n]+"|[\w.]++=[^\s,]++|[^\s,"]+\.[A-Za-z]\w*+)"""
# A line with anything else is prose, such as `# Data: from Rubin (1981).`
_DATA = re.compile(rf"^[ \t]*#+[ \t]*data:((?:[ \t,]*+{_ITEM}(?![^\s,]))++)[ \t]*$", re.I | re.M)
_DIALECT = re.compile(rf"^[ \t]*#+[ \t]*dialect:[ \t]*({'|'.join(DIALECTS)})[ \t]*$", re.I | re.M)


@dataclass(frozen=True)
class DataSource:
    """One item of a `# data:` comment."""

    text: str  # as `--data` would take it
    span: Span
    is_file: bool


def data_sources(source: Source) -> list[DataSource]:
    """What the comments name. A file is relative to the model's folder."""
    found = []
    for comment in _DATA.finditer(source.text):
        for item in re.compile(_ITEM).finditer(source.text, *comment.span(1)):
            text = item[0].strip('"')
            is_file = not re.match(r"[\w.]+ *=", text)
            if is_file:
                text = os.path.abspath(Path(source.name).parent / os.path.expanduser(text))
            found.append(DataSource(text, Span(source, *item.span()), is_file))
    return found


def named_dialect(source: Source) -> Dialect | None:
    comment = _DIALECT.search(source.text)
    return next((each for each in DIALECTS if comment and comment[1].lower() == each), None)
