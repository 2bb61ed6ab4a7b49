"""JSON: an object of variables, or a list of records."""

import json
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from typing import Any

import orjson

from bmodel.files.columns import variable_name
from bmodel.files.merging import Contents
from bmodel.files.objects import read_pairs
from bmodel.grammar.errors import ModelError
from bmodel.grammar.source import Source, Span

MOST_SETS = 256  # a longer list of records is a table, and not one record for each chain


class Object(dict[str, Any]):
    """Keeps its pairs, so that a name given twice is noticed."""

    def __init__(self, pairs: Iterable[tuple[str, Any]]) -> None:
        self.pairs = list(pairs)
        super().__init__(self.pairs)


def parse_json(text: str) -> Any:
    # orjson is several times as fast, but knows no NaN and hides a name given twice.
    with suppress(orjson.JSONDecodeError):
        if isinstance(document := orjson.loads(text), dict) and text.count(":") == len(document):
            return Object(document.items())
    return json.loads(text, object_pairs_hook=Object)


def read_json(source: Source) -> Contents:
    try:
        document = parse_json(source.text)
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
        variables = [
            (name, replace(datum, in_table=True))
            for name, datum in read_pairs(columns, source.name)
        ]
        if len(document) > MOST_SETS:
            return Contents(variables)
        sets = tuple(read_pairs(record.pairs, source.name) for record in document)
        return Contents(variables, sets=sets)
    raise ModelError(f'{source.name} must name its variables, as in {{"y": [1, 2]}}')
