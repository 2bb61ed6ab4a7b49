"""Finding a label among the names of some values."""

import unicodedata
from collections.abc import Sequence

import numpy as np

from bmodel.dsl.binding.data import Datum, Labels, first_few
from bmodel.grammar.errors import Code, ModelError

Key = str | float


def key_of(label: str) -> Key:
    """What two spellings of one label share, such as 2 and 2.0."""
    try:
        number = float(label)
    except ValueError:
        return " ".join(unicodedata.normalize("NFC", label).split())
    return number if np.isfinite(number) else label


def spelt_as(labels: Labels, names: Labels) -> Labels:
    """The names, with a label in place of each that is another spelling of it."""
    exact = set(labels)
    label_of = {key_of(label): label for label in labels}
    return tuple(name if name in exact else label_of.get(key_of(name), name) for name in names)


def check_covered(name: str, datum: Datum, keys: Labels, needed: Sequence[str]) -> None:
    """Refuse a datum whose `keys` lack one of the needed labels."""
    given = set(keys)
    if missing := [label for label in needed if label not in given]:
        raise ModelError(
            f"{name} in {datum.origin} has no value for {first_few(missing)}",
            hint=f"It is matched by label, and it has {first_few(keys)}.",
            code=Code.LABEL,
        )
