"""JSON: an object of variables, or a list of records."""

import json
from collections.abc import Iterable
from typing import Any

from bmodel.files.columns import variable_name
from bmodel.files.merging import Contents
from bmodel.files.objects import read_pairs
from bmodel.grammar.errors import ModelError
from bmodel.grammar.source import Source, Span


class Object(dict[str, Any]):
    """Keeps its pairs, so that a name given twice is noticed."""

    def __init__(self, pairs: Iterable[tuple[str, Any]]) -> None:
        self.pairs = list(pairs)
        super().__init__(self.pairs)


def read_json(source: Source) -> Contents:
    try:
        document = json.loads(source.text, object_pairs_hook=Object)
    except json.JSONDecodeError as error:
        hint = 'JSON has "double quotes", null for NA, no comments, and no comma before ] or }.'
        span = Span(source, error.pos, error.pos + 1)
        raise ModelError(f"this is not valid JSON: {error.msg}", span, hint=hint) from None
    except (RecursionError, ValueError):
        raise ModelError(f"{source.name} is nested too deeply, or has too long a number") from None
    if isinstance(document, Object):
        return Contents(read_pairs(document.pairs, source.name))
    if isinstance(document, list) and all(isinstance(record, Object) for record in document):
        keys = dict.fromkeys(key for record in document for key in record)
        columns = ((variable_name(key), [record.get(key) for record in document]) for key in keys)
        return Contents(read_pairs(columns, source.name))
    raise ModelError(f'{source.name} must name its variables, as in {{"y": [1, 2]}}')
