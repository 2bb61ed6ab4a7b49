"""The formats in which a fit can be written, as a file's name chooses them."""

import os
from pathlib import Path

from bmodel.extras import extra
from bmodel.files import coda_paths
from bmodel.files.text import AnyPath
from bmodel.grammar.errors import Code, ModelError


def coda_stem(path: AnyPath) -> str | None:
    """What the names of CODA's files start with, or None if the name asks for another format."""
    name = os.fspath(path)
    return name.removesuffix("index.txt") if name.endswith(("CODA", "coda", "index.txt")) else None


def is_saved_fit(path: AnyPath) -> bool:
    """Whether the name is that of a whole fit, in netCDF."""
    return Path(path).suffix.lower() == ".nc"


def paths_written(path: AnyPath, chains: int) -> list[Path]:
    """The files that saving under this name writes. It raises if it could not be done."""
    if (stem := coda_stem(path)) is not None:
        return coda_paths(stem, chains)
    if is_saved_fit(path):
        extra("h5py", "arviz")
        extra("h5netcdf", "arviz")
    elif Path(path).suffix.lower() not in ("", ".csv"):
        hint = "Use FILE.nc or FILE.csv, or for CODA files a name that ends in CODA or index.txt."
        message = f"cannot tell which format to write from the name {path}"
        raise ModelError(message, hint=hint, code=Code.FILE)
    return [Path(path)]
