"""R's .RData and .rds files."""

from pathlib import Path
from typing import Any

import numpy as np

from bmodel.files.r.objects import RObject, member_variables, r_datum, r_variables, sets_among
from bmodel.files.text import read_bytes, refusing_damaged
from bmodel.files.values.merging import Contents

LATIN_1_FLAG = 1 << 2


def read_r_binary(path: str) -> Contents:
    """Read a workspace, or a single object, which is named after its file."""
    return read_r_bytes(read_bytes(path), path, Path(path).suffix.lower())


def read_r_bytes(serialised: bytes, path: str, suffix: str) -> Contents:
    """Read what a file with this suffix would hold. `path` names it in messages."""
    from rdata.parser import DEFAULT_ALTREP_MAP, parse_data

    with refusing_damaged(path, "R data"):
        # The library's own conversion warns about every class that it does not know.
        root = parse_data(
            serialised,
            extension=suffix,
            altrep_constructor_dict={**DEFAULT_ALTREP_MAP, b"compact_intseq": _integer_range},
        ).object
        if root.info.type.name in ("LIST", "NILVALUE"):
            objects = _pairs_of(root)
            sets = sets_among(objects.values(), path)
            return Contents(r_variables(list(objects.items()), path), sets=sets)
        value = _r_object(root)
        name = Path(path).stem
        variables = member_variables(value, path) or [(name, r_datum(name, value, path))]
        return Contents(variables, sets=sets_among([value], path))


def _integer_range(state: Any) -> tuple[Any, Any]:
    """Expand a range such as 10:1. The library's own way drops the end of one that falls."""
    from rdata.parser import DEFAULT_ALTREP_MAP

    info, _ = DEFAULT_ALTREP_MAP[b"compact_intseq"](state)
    length, first, step = state.value
    return info, first + step * np.arange(length)


def _pairs_of(pair: Any) -> dict[str, RObject]:
    """Read a tagged pair list: a workspace, or an object's attributes."""
    pairs = {}
    while pair is not None and pair.info.type.name == "LIST":
        symbol = pair.tag.referenced_object or pair.tag
        value, pair = pair.value
        pairs[str(_string_of(symbol.value))] = _r_object(value)
    return pairs


def _string_of(characters: Any) -> str | None:
    """The text of one of R's strings, or None for NA."""
    if characters.value is None:
        return None
    encoding = "cp1252" if characters.info.gp & LATIN_1_FLAG else "utf-8"
    return str(characters.value, encoding, "replace")


def _r_object(node: Any) -> RObject:
    """The library's parse of an object as an `RObject`."""
    content: Any
    match node.info.type.name:
        case "LGL" | "INT" | "REAL":
            content = np.ma.filled(node.value.astype(float), np.nan)
        case "STR":
            content = np.array(list(map(_string_of, node.value)), dtype=object)
        case "VEC":
            content = list(map(_r_object, node.value))
        case "NILVALUE":
            content = np.empty(0)
        case _:
            return RObject(None)
    return RObject(content, _pairs_of(node.attributes))
