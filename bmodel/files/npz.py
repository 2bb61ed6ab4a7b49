"""NumPy's .npz archives. Nothing is unpickled."""

from io import BytesIO

from numpy.lib.npyio import NpzFile

from bmodel.files.text import read_bytes, refusing_damaged
from bmodel.files.values.cells import unusable
from bmodel.files.values.merging import Contents
from bmodel.files.values.objects import datum_of


def read_npz(path: str) -> Contents:
    variables = []
    with (
        refusing_damaged(path, "a NumPy archive"),
        NpzFile(BytesIO(read_bytes(path)), allow_pickle=False) as archive,
    ):
        for name in archive:
            try:
                datum = datum_of(name, archive[name], path)
            except ValueError as error:
                datum = unusable(name, path, f"cannot be read: {error}")
            variables.append((name, datum))
    return Contents(variables)
