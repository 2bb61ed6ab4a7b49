"""A model as plain values, from which another process or a later run builds it again."""

import hashlib
import json
from dataclasses import dataclass, replace

from bmodel.api.libraries import extended, standard_library
from bmodel.dsl.binding.build import Bound, build
from bmodel.dsl.binding.data import Datum
from bmodel.dsl.binding.library import Dialect
from bmodel.grammar import tree
from bmodel.grammar.parser import parse


@dataclass(frozen=True)
class Recipe:
    """It needs no file: `definitions` has the text of all that was imported or registered.

    `variables` are the data, with each array's order settled. `dialect`, `certain` and
    `allows_rings` are as in `Library`, and `note` says how the dialect was found.
    """

    text: str
    path: str | None
    variables: dict[str, Datum]
    definitions: str
    seed: int
    dialect: Dialect
    certain: bool
    allows_rings: bool
    note: str

    def followed(self, results: dict[str, Datum] | None = None) -> tuple[tree.Program, Bound]:
        """`results` take the place of the data block, whose random draws may not repeat."""
        program = parse(self.text, self.path or "<model>")
        definitions = (
            parse(self.definitions, "<definitions>").definitions if self.definitions else ()
        )
        library = extended(standard_library(), definitions)
        library = library.with_dialect(self.dialect, self.certain, self.allows_rings)
        built = replace(program, data=()) if results else program
        return program, build(built, self.variables | (results or {}), library, self.seed)

    def digest(self) -> str:
        """The same for two recipes that give the same posterior, wherever their files lay.

        Checkpoints store it, so a later release must compute it alike.
        """
        arrays = {
            name: (datum.values.shape, hashlib.sha256(datum.values.tobytes()).hexdigest())
            for name, datum in sorted(self.variables.items())
        }
        seed = int(self.seed) if parse(self.text).data else 0
        parts = [self.text, self.definitions, self.dialect, seed, arrays]
        return hashlib.sha256(json.dumps(parts).encode()).hexdigest()
