"""A model as plain values, from which another process or a later run builds it again."""

import hashlib
import json
import re
from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import PureWindowsPath

from bmodel.dsl.binding.data import Datum
from bmodel.dsl.binding.vocabulary.dialects import Dialect
from bmodel.grammar.parser import parse

TYPED = "the command"  # the origin that others see for a value that was typed, such as N=20


@dataclass(frozen=True)
class Recipe:
    """All that it takes to build a model, with no file."""

    text: str
    path: str | None  # of the file that the text came from
    variables: dict[str, Datum]  # the data, with each array's order settled
    definitions: str  # the text of all that was defined, imported or registered
    seed: int  # for any `~` in the data block
    dialect: Dialect
    certain: bool  # as in `Library`
    allows_rings: bool  # as in `Library`
    note: str  # the dialect, and how it was found

    def digest(self) -> str:
        """A hash that is the same for two recipes of one posterior, wherever their files lay.

        Checkpoints store it, so a later release must compute it alike.
        """
        arrays = {
            name: (datum.values.shape, hashlib.sha256(datum.values.tobytes()).hexdigest())
            for name, datum in sorted(self.variables.items())
        }
        seed = int(self.seed) if parse(self.text).data else 0
        parts = [self.text, self.definitions, self.dialect, seed, arrays]
        return hashlib.sha256(json.dumps(parts).encode()).hexdigest()

    def for_sharing(self, unused_data: Collection[str]) -> "Recipe":
        """The recipe for others' eyes: only the data that the model uses, and no folder's name."""
        variables = {
            name: replace(datum, origin=_shared_origin(datum.origin))
            for name, datum in self.variables.items()
            if name not in unused_data
        }
        name = file_name(self.path or "<none>")  # the REPL's is <session>.bmodel
        path = None if name.startswith("<") else name
        note = re.sub(r" \(.*\)", "", self.note)
        return replace(self, path=path, variables=variables, note=note)


def file_name(path: str) -> str:
    """A path without its folders, whichever system it came from."""
    return PureWindowsPath(path).name  # it knows both separators


def _shared_origin(origin: str) -> str:
    is_typed = origin.startswith(("'", '"'))  # then the origin is the text itself, in quotes
    return TYPED if is_typed else file_name(origin)
