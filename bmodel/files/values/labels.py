"""Text as codes 1..K."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from bmodel.dsl.binding.data import Datum, sorted_labels
from bmodel.grammar.errors import Code, ModelError

GENOTYPE = r"(?:(.)\1)+"  # in AA, Aa and aa the case matters


def read_labels(name: str, cells: Sequence[str], texts: Iterable[str], place: Datum) -> Datum:
    """Code the cells that are among `texts`, unless two of those may be one label mistyped."""
    label_of = {text: " ".join(unicodedata.normalize("NFC", text).split()) for text in texts}
    levels = sorted_labels(set(label_of.values()))
    seen: dict[str, str] = {}
    for label in levels:
        key = unicodedata.normalize("NFKC", label).casefold().rstrip(".")
        if seen.setdefault(key, label) != label and not re.fullmatch(GENOTYPE, key):
            message = f"{name} in {place.origin} has both {seen[key]!r} and {label!r}"
            hint = "Spell them alike if they are one group, and more differently if they are two."
            return replace(place, problem=ModelError(message, hint=hint, code=Code.LABEL))
    return encode_levels(list(map(label_of.get, cells)), levels, place)


def encode_levels(cells: Sequence[object], levels: Sequence[object], place: Datum) -> Datum:
    """Number the cells by their levels, from 1. Any other cell is NA."""
    codes = {level: float(code) for code, level in enumerate(levels, 1)}
    values = np.array([codes.get(cell, np.nan) for cell in cells]).reshape(place.values.shape)
    return replace(place, values=values, labels=tuple(map(str, levels)))
