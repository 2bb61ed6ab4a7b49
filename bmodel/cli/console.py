"""What a command prints: results on standard output, and all else on standard error."""

import json
import sys
import warnings
from argparse import Namespace
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from math import isfinite
from typing import Any

from bmodel.cli.spelling import as_flag
from bmodel.grammar.errors import ModelError


def tell(text: str) -> None:
    print(text, file=sys.stderr)


def tell_errors(errors: Iterable[ModelError]) -> None:
    for error in errors:
        tell(f"error: {error.render(as_flag)}")


@contextmanager
def telling_warnings() -> Iterator[None]:
    """Show Python's warnings as plain lines."""
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *rest: tell(f"note: {message}")
        yield


def wants_json(options: Namespace) -> bool:
    return getattr(options, "format", None) == "json"


def print_result(result: Any, options: Namespace) -> None:
    """Print a result as text, or else only its table, in a format that another program reads."""
    if options.format == "table":
        print(result)
    elif not wants_json(options):
        print(result.to_text(options.format), end="")
        for note in getattr(result, "notes", ()):
            tell(note)
        for warning in getattr(result, "warnings", ()):
            tell(f"warning: {warning}")


def _with_nulls(value: Any) -> Any:
    """The value with None for each number that JSON cannot hold."""
    if isinstance(value, dict):
        return {key: _with_nulls(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_with_nulls(each) for each in value]
    if isinstance(value, float) and not isfinite(value):
        return None
    return value


def _error_records(errors: Iterable[ModelError]) -> Iterator[dict[str, Any]]:
    for error in errors:
        yield {
            "code": error.code,
            "message": error.message,
            "file": error.span.source.name if error.span else None,
            "line": error.line,
            "column": error.column,
            "end_line": error.span.after.line if error.span else None,
            "end_column": error.span.after.column if error.span else None,
            "hint": error.hint,
            "remedies": [asdict(remedy) for remedy in error.remedies],
        }
        yield from _error_records(error.others)


def print_json(result: dict[str, Any], errors: Iterable[ModelError] = ()) -> None:
    """Print a command's one object, with the key `errors` if there are any."""
    if records := list(_error_records(errors)):
        result = result | {"errors": records}
    print(json.dumps(_with_nulls(result), indent=1))
