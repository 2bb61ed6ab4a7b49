"""The saved fit: ArviZ's groups, and one of bmodel's own. docs/saving.md specifies the format.

Files of every earlier format must stay readable.
"""

import json
import os
import zlib
from collections.abc import Iterable
from dataclasses import asdict, dataclass, replace
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bmodel.api.fit import Fit
from bmodel.api.outputs.dimensions import Array
from bmodel.api.outputs.exporting import ATTRIBUTES, Export, Group
from bmodel.dsl.binding.data import Datum
from bmodel.extras import extra
from bmodel.files import atomic_write
from bmodel.files.text import AnyPath
from bmodel.grammar.errors import ModelError, Remedy
from bmodel.persistence.hdf5_file import UnfailingFile, write_hdf5
from bmodel.persistence.recipes import Recipe
from bmodel.persistence.snapshots import Snapshot, restored, without_paths
from bmodel.runtime.diagnostics.convergence import Verdict
from bmodel.runtime.diagnostics.findings import Finding, FindingCode
from bmodel.runtime.settings import Settings
from bmodel.runtime.statistics.mixing import Diagnostics

FORMAT = 1
SIGNATURE = b"\x89HDF\r\n\x1a\n"
# The keys of the header, which must outlive any renaming of the fields that they come from.
RECIPE = ("text", "path", "definitions", "seed", "dialect", "certain", "allows_rings", "note")
SETTINGS = (
    "draws",
    "ess",
    "warmup",
    "chains",
    "thin",
    "seed",
    "plan",
    "samplers",
    "max_time",
    "max_memory",
)
PLAIN = (
    "unknowns",
    "stride",
    "left_out",
    "thin",
    "warmup",
    "plan",
    "interrupted",
    "history",
    "versions",
)


@dataclass(frozen=True)
class SavedVerdict(Verdict):
    """It was reached with the run at hand, which a file cannot replace."""

    passed: bool = False

    @property
    def converged(self) -> bool:
        return self.passed


def checksum(header: bytes, arrays: Iterable[NDArray[Any]]) -> int:
    """A number, since HDF5 can loop for ever when it reads a damaged string."""
    value = zlib.crc32(header)
    for array in arrays:
        value = zlib.crc32(np.ascontiguousarray(array, dtype="<f8").reshape(-1).data, value)
    return value


def own_group(saved: Snapshot, places: dict[str, tuple[str, int]]) -> tuple[Group, int]:
    """What ArviZ's groups lack, and the checksum of all that will be read back."""
    recipe, monitor = saved.recipe, saved.sampling.get("monitor")
    settings = replace(saved.settings, samplers=dict(saved.settings.samplers))
    data = [(False, *each) for each in recipe.variables.items()]
    data += [(True, *each) for each in saved.results.items()]
    header = {key: getattr(saved, key) for key in PLAIN} | {
        "model": {key: getattr(recipe, key) for key in RECIPE},
        "settings": {key: getattr(settings, key) for key in SETTINGS},
        "data": [
            {
                "name": name,
                "shape": x.values.shape,
                "labels": x.labels,
                "names": x.names,
                "origin": x.origin,
                "computed": made,
            }
            for made, name, x in data
        ],
        "monitor": monitor if monitor is None or isinstance(monitor, str) else list(monitor),
        "monitors": [[name, *places[name]] for name in saved.names],
        "draws": saved.columns.shape[2],
        "statistics": list(saved.statistics),
        "judged": saved.verdict.names[len(saved.names) :],
        "warnings": [finding.render() for finding in saved.findings],
        "findings": [asdict(finding) for finding in saved.findings],
        "converged": bool(saved.verdict.converged),
    }
    text = json.dumps(header, default=lambda number: number.item()).encode()
    arrays = {
        "data": np.concatenate([[], *(datum.values.ravel() for _, _, datum in data)]),
        "unknowns": np.ascontiguousarray(saved.states),
        "diagnostics": np.array([*saved.verdict.diagnostics, saved.verdict.needed]),
    }
    total = checksum(text, [*arrays.values(), saved.columns, *saved.statistics.values()])
    return {
        name: Array({f"{name}_{k}": np.zeros(0) for k in range(values.ndim)}, values)
        for name, values in (arrays | {"header": np.frombuffer(text, dtype=np.uint8)}).items()
    }, total


def write_group(node: Any, group: Group) -> None:
    def add(name: str, axes: tuple[str, ...], values: NDArray[Any]) -> None:
        kind = {"O": extra("h5py", "arviz").string_dtype(), "b": np.int8}.get(values.dtype.kind)
        variable = node.create_variable(name, axes, kind or values.dtype, values)
        if values.dtype == bool:  # netCDF has no such type, and xarray looks for this mark
            variable.attrs["dtype"] = "bool"

    node.attrs.update(ATTRIBUTES)
    for name, (axes, values) in group.items():
        for (axis, ticks), size in zip(axes.items(), values.shape, strict=True):
            if axis not in node.dimensions:
                node.dimensions[axis] = size
                if len(ticks):
                    add(axis, (axis,), ticks)
        add(name, tuple(axes), values)


def write_fit(
    fit: Fit, path: AnyPath, log_likelihood: bool | None = None, predictive: bool | None = None
) -> None:
    netcdf, export = extra("h5netcdf", "arviz"), Export(fit)
    groups = export.groups(log_likelihood, predictive)
    saved = replace(export.snapshot, recipe=without_paths(fit.model))
    groups["bmodel"], total = own_group(saved, export.places)

    def fill(file: UnfailingFile) -> None:
        with netcdf.File(file, "w") as root:
            root.attrs.update(ATTRIBUTES | {"bmodel_format": FORMAT, "bmodel_checksum": total})
            for name, group in groups.items():
                if not file.failure:
                    write_group(root.create_group(name), group)

    with atomic_write(path) as draft:
        write_hdf5(draft, fill)


def _findings_in(header: dict[str, Any]) -> list[Finding]:
    """The stored findings. The earliest files have only their texts."""
    if "findings" not in header:
        return [Finding(FindingCode.OTHER, text) for text in header["warnings"]]
    # A later release may add codes without a new format.
    codes = {code.value: code for code in FindingCode}
    return [
        Finding(
            codes.get(each["code"], FindingCode.OTHER),
            each["message"],
            tuple(Remedy(remedy["option"], remedy["value"]) for remedy in each["remedies"]),
        )
        for each in header["findings"]
    ]


def snapshot_in(root: Any) -> Snapshot:
    text = root["bmodel/header"][()].tobytes()
    header = json.loads(text)
    data, states, figures = (root["bmodel"][key][()] for key in ("data", "unknowns", "diagnostics"))
    drawn = {name: root["posterior"][name][()] for name in {row[1] for row in header["monitors"]}}
    shape = header["settings"]["chains"], header["draws"]
    columns = np.reshape(
        [drawn[name].reshape(*shape, -1)[..., place] for _, name, place in header["monitors"]],
        (-1, *shape),
    ).astype(float, copy=False)
    statistics = {name: 1.0 * root["sample_stats"][name][()] for name in header["statistics"]}
    total = checksum(text, [data, states, figures, columns, *statistics.values()])
    if total != root.attrs["bmodel_checksum"]:
        raise ValueError
    variables, results = dict[str, Datum](), dict[str, Datum]()
    names = [row[0] for row in header["monitors"]]
    for each in header["data"]:
        values, data = np.split(data, [prod(each["shape"])])
        datum = Datum(values.reshape(each["shape"]), each["origin"], tuple(each["labels"]))
        datum = replace(datum, names=tuple(map(tuple, each.get("names", ()))))
        (results if each["computed"] else variables)[each["name"]] = datum
    settings = {key: header["settings"][key] for key in SETTINGS}
    return Snapshot(
        recipe=Recipe(variables=variables, **{key: header["model"][key] for key in RECIPE}),
        results=results,
        settings=Settings(**settings),
        sampling=settings | {"monitor": header["monitor"]},
        names=names,
        columns=columns,
        states=states,
        statistics=statistics,
        findings=_findings_in(header),
        verdict=SavedVerdict(
            names + header["judged"],
            Diagnostics(*figures[:3]),
            figures[3],
            shape[1],
            passed=header["converged"],
        ),
        **{key: header[key] for key in PLAIN},
    )


def read_snapshot(path: AnyPath) -> Snapshot:
    h5py = extra("h5py", "arviz")
    foreign = ModelError(
        f"{path} is not a fit that bmodel saved",
        hint="Make one with bmodel run --output FILE.nc, or with fit.save.",
    )
    try:
        file = Path(path).expanduser().open("rb")
    except (OSError, ValueError) as error:
        raise ModelError(f"cannot read {path}: {getattr(error, 'strerror', error)}") from None
    try:
        with file:
            if file.read(len(SIGNATURE)) != SIGNATURE:
                raise foreign
            with h5py.File(file, "r") as root:
                if "bmodel_format" not in root.attrs and "bmodel" not in root:
                    raise foreign
                if (format := np.asarray(root.attrs["bmodel_format"]).item()) > FORMAT:
                    raise ModelError(
                        f"{path} has format {format}, and this bmodel reads formats up to {FORMAT}",
                        hint="It was saved by a newer bmodel. Upgrade to read it.",
                    )
                return snapshot_in(root)
    except ModelError:
        raise
    except Exception:  # damage can show as any error, even as an array too large to allocate
        hint = "It may have been cut short in copying, or rewritten by another program."
        raise ModelError(f"{path} is damaged", hint=hint) from None


def load_fit(path: str | os.PathLike[str]) -> Fit:
    """Read a fit that was saved as FILE.nc. It needs neither the model's files nor the data's."""
    saved = read_snapshot(path)
    try:
        return restored(saved)
    except (ModelError, LookupError) as error:
        message = f"the model in {path} cannot be rebuilt by this version: {error}"
        raise ModelError(message, hint=f"bmodel {saved.versions['bmodel']} made it.") from None
