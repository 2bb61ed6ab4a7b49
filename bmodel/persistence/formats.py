"""Writing a fit, in the format that the file's name asks for."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

from bmodel.extras import extra
from bmodel.files import Series, coda_paths, write_coda, write_csv
from bmodel.grammar.errors import ModelError

if TYPE_CHECKING:
    from bmodel.api.fit import Fit

AnyPath = str | os.PathLike[str]


def coda_stem(path: AnyPath) -> str | None:
    name = os.fspath(path)
    return name.removesuffix("index.txt") if name.endswith(("CODA", "coda", "index.txt")) else None


def is_saved_fit(path: AnyPath) -> bool:
    return Path(path).suffix.lower() == ".nc"


def paths_written(path: AnyPath, chains: int) -> list[Path]:
    """This also finds out whether the format's libraries are there."""
    if (stem := coda_stem(path)) is not None:
        return coda_paths(stem, chains)
    if is_saved_fit(path):
        extra("h5py", "arviz")
        extra("h5netcdf", "arviz")
    elif Path(path).suffix.lower() not in ("", ".csv"):
        hint = "Use FILE.nc or FILE.csv, or for CODA files a name that ends in CODA or index.txt."
        raise ModelError(f"cannot tell which format to write from the name {path}", hint=hint)
    return [Path(path)]


def save_fit(fit: "Fit", path: AnyPath, likelihood: bool | None, predictive: bool | None) -> None:
    paths_written(path, fit.chains)
    if is_saved_fit(path):
        from bmodel.persistence.netcdf import write_fit

        write_fit(fit, path, likelihood, predictive)
        return
    names, draws = fit.names, fit.array()
    if (stem := coda_stem(path)) is None:
        write_csv(path, names, draws)
    else:
        write_coda(stem, Series(names, draws, fit.warmup + fit.thin, fit.thin))
