"""JSON: an object of variables, or a list of records."""

import json
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from typing import Any

import orjson

from bmodel.files.values.columns import variable_name
from bmodel.files.values.merging import Contents
from bmodel.files.values.objects import read_pairs
from bmodel.grammar.errors import Code, ModelError
from bmodel.grammar.source import Source, Span

MOST_SETS = 256  # a longer list of records is a table, and not one record for each chain


class _Object(dict[str, Any]):
    """A JSON object that keeps its pairs, so that a name given twice is noticed."""

    def __init__(self, pairs: Iterable[tuple[str, Any]]) -> None:
        self.pairs = list(pairs)
        super().__init__(self.pairs)


def _parse_json(text: str) -> Any:
    # orjson is several times as fast, but knows no NaN and hides a name given twice.
    with suppress(orjson.JSONDecodeError):
        if isinstance(document := orjson.loads(text), dict) and text.count(":") == len(document):
            return _Object(document.items())
    return json.loads(text, object_pairs_hook=_Object)


def read_json(source: Source) -> Contents:
    try:
        document = _parse_json(source.text)
    except json.JSONDecodeError as error:
        hint = 'JSON has "double quotes", null for NA, no comments, and no comma before ] or }.'
        span = Span(source, error.pos, error.pos + 1)
        raise ModelError(
            f"this is not valid JSON: {error.msg}", span, hint=hint, code=Code.DATA
        ) from None
    except (RecursionError, ValueError):
        raise ModelError(
            f"{source.name} is nested too deeply, or has too long a number", code=Code.LIMIT
        ) from None
    if isinstance(document, _Object):
        return Contents(read_pairs(document.pairs, source.name))
    if isinstance(document, list) and all(isinstance(record, _Object) for record in document):
        return _read_records(document, source.name)
    raise ModelError(
        f'{source.name} must name its variables, as in {{"y": [1, 2]}}', code=Code.DATA
    )


def _read_records(records: list[_Object], origin: str) -> Contents:
    """A list of records as a table and, if it is short, also as one set of values for each."""
    keys = dict.fromkeys(key for record in records for key in record)
    columns = ((variable_name(key), [record.get(key) for record in records]) for key in keys)
    variables = [
        (name, replace(datum, in_table=True)) for name, datum in read_pairs(columns, origin)
    ]
    if len(records) > MOST_SETS:
        return Contents(variables)
    return Contents(variables, sets=tuple(read_pairs(record.pairs, origin) for record in records))
