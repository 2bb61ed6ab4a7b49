"""The saved fit: ArviZ's groups, and one of bmodel's own. docs/saving.md specifies the format.

Files of every earlier format must stay readable.
"""

import json
import zlib
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, replace
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bmodel.dsl.binding.data import Datum
from bmodel.dsl.ir.rows import Floats
from bmodel.extras import extra
from bmodel.files import atomic_write
from bmodel.files.text import AnyPath
from bmodel.grammar.errors import Code, ModelError, Remedy
from bmodel.persistence.groups import ATTRIBUTES, Array, Group, Places
from bmodel.persistence.hdf5_file import UnfailingFile, write_hdf5
from bmodel.persistence.recipes import Recipe
from bmodel.persistence.snapshots import Snapshot
from bmodel.runtime.diagnostics.convergence import Verdict
from bmodel.runtime.diagnostics.findings import Finding, FindingCode
from bmodel.runtime.settings import Settings
from bmodel.runtime.statistics.mixing import Diagnostics

FORMAT = 1
HDF5_SIGNATURE = b"\x89HDF\r\n\x1a\n"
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
    """The verdict that was reached with the run at hand, which a file cannot replace."""

    passed: bool = False

    @property
    def converged(self) -> bool:
        return self.passed


def write_snapshot(
    path: AnyPath, saved: Snapshot, arviz_groups: Mapping[str, Group], places: Places
) -> None:
    """Write a fit: ArviZ's groups, which hold the monitors at `places`, and what they lack."""
    netcdf = extra("h5netcdf", "arviz")
    own_group, checksum = _own_group(saved, places)
    groups = {**arviz_groups, "bmodel": own_group}

    def fill(file: UnfailingFile) -> None:
        with netcdf.File(file, "w") as root:
            root.attrs.update(ATTRIBUTES | {"bmodel_format": FORMAT, "bmodel_checksum": checksum})
            for name, group in groups.items():
                if not file.failure:
                    _write_group(root.create_group(name), group)

    with atomic_write(path) as draft:
        write_hdf5(draft, fill)


def _own_group(saved: Snapshot, places: Places) -> tuple[Group, int]:
    """The group `bmodel`, and the checksum of all that will be read back."""
    header = _header_of(saved, places)
    text = json.dumps(header, default=lambda number: number.item()).encode()
    data = [*saved.recipe.variables.values(), *saved.results.values()]
    arrays = {
        "data": np.concatenate([[], *(datum.values.ravel() for datum in data)]),
        "unknowns": np.ascontiguousarray(saved.states),
        "diagnostics": np.array([*saved.verdict.diagnostics, saved.verdict.needed]),
    }
    checksum = _checksum(text, [*arrays.values(), saved.columns, *saved.statistics.values()])
    group = {
        name: Array({f"{name}_{axis}": np.zeros(0) for axis in range(values.ndim)}, values)
        for name, values in (arrays | {"header": np.frombuffer(text, dtype=np.uint8)}).items()
    }
    return group, checksum


def _header_of(saved: Snapshot, places: Places) -> dict[str, Any]:
    monitor = saved.sampling.get("monitor")
    settings = replace(saved.settings, samplers=dict(saved.settings.samplers))
    return {key: getattr(saved, key) for key in PLAIN} | {
        "model": {key: getattr(saved.recipe, key) for key in RECIPE},
        "settings": {key: getattr(settings, key) for key in SETTINGS},
        "data": [
            *_data_entries(saved.recipe.variables, computed=False),
            *_data_entries(saved.results, computed=True),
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


def _data_entries(variables: Mapping[str, Datum], computed: bool) -> list[dict[str, Any]]:
    """What the header says of each array: all but its values."""
    return [
        {
            "name": name,
            "shape": datum.values.shape,
            "labels": datum.labels,
            "names": datum.names,
            "key": datum.key,
            "epoch": datum.epoch,
            "origin": datum.origin,
            "computed": computed,
        }
        for name, datum in variables.items()
    ]


def _write_group(node: Any, group: Group) -> None:
    """Write the arrays into a group of the file, with each dimension where it is first used."""

    def add(name: str, axes: tuple[str, ...], values: NDArray[Any]) -> None:
        stored_as = {"O": extra("h5py", "arviz").string_dtype(), "b": np.int8}
        dtype = stored_as.get(values.dtype.kind, values.dtype)
        variable = node.create_variable(name, axes, dtype, values)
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


def _checksum(header: bytes, arrays: Iterable[NDArray[Any]]) -> int:
    """The CRC-32. It is a number, since HDF5 can loop for ever on a damaged string."""
    value = zlib.crc32(header)
    for array in arrays:
        value = zlib.crc32(np.ascontiguousarray(array, dtype="<f8").reshape(-1).data, value)
    return value


def read_snapshot(path: AnyPath) -> Snapshot:
    """Read a fit of this or an earlier format, or say why the file is not one."""
    h5py = extra("h5py", "arviz")
    foreign = ModelError(
        f"{path} is not a fit that bmodel saved",
        hint="Make one by saving a fit as FILE.nc.",
        code=Code.FILE,
    )
    try:
        file = Path(path).expanduser().open("rb")
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", error)
        raise ModelError(f"cannot read {path}: {reason}", code=Code.FILE) from None
    try:
        with file:
            if file.read(len(HDF5_SIGNATURE)) != HDF5_SIGNATURE:
                raise foreign
            with h5py.File(file, "r") as root:
                if "bmodel_format" not in root.attrs and "bmodel" not in root:
                    raise foreign
                _check_format(path, np.asarray(root.attrs["bmodel_format"]).item())
                return _snapshot_in(root)
    except ModelError:
        raise
    except Exception:  # damage can show as any error, even as an array too large to allocate
        hint = "It may have been cut short in copying, or rewritten by another program."
        raise ModelError(f"{path} is damaged", hint=hint, code=Code.FILE) from None


def _check_format(path: AnyPath, format: int) -> None:
    if format > FORMAT:
        raise ModelError(
            f"{path} has format {format}, and this bmodel reads formats up to {FORMAT}",
            hint="It was saved by a newer bmodel. Upgrade to read it.",
            code=Code.FILE,
        )


def _snapshot_in(root: Any) -> Snapshot:
    text = root["bmodel/header"][()].tobytes()
    header = json.loads(text)
    data = root["bmodel/data"][()]
    states = root["bmodel/unknowns"][()]
    diagnostics = root["bmodel/diagnostics"][()]
    columns = _columns_in(root, header)
    statistics = {
        name: root["sample_stats"][name][()].astype(float) for name in header["statistics"]
    }
    checksum = _checksum(text, [data, states, diagnostics, columns, *statistics.values()])
    if checksum != root.attrs["bmodel_checksum"]:
        raise ValueError("the checksum does not match")
    variables, results = _data_in(header, data)
    names = [name for name, _, _ in header["monitors"]]
    settings = {key: header["settings"][key] for key in SETTINGS}
    rhat, bulk, tail, needed = diagnostics
    verdict = SavedVerdict(
        names + header["judged"],
        Diagnostics(rhat, bulk, tail),
        needed,
        header["draws"],
        passed=header["converged"],
    )
    return Snapshot(
        recipe=Recipe(variables=variables, **{key: header["model"][key] for key in RECIPE}),
        results=results,
        settings=Settings(**settings),
        sampling=settings | {"monitor": header["monitor"]},
        names=names,
        columns=columns,
        states=states,
        statistics=statistics,
        verdict=verdict,
        findings=_findings_in(header),
        **{key: header[key] for key in PLAIN},
    )


def _columns_in(root: Any, header: dict[str, Any]) -> Floats:
    """The monitored draws, as (monitors, chains, draws), from the group `posterior`."""
    shape = header["settings"]["chains"], header["draws"]
    variables = {variable for _, variable, _ in header["monitors"]}
    draws = {name: root["posterior"][name][()].reshape(*shape, -1) for name in variables}
    columns = [draws[variable][..., place] for _, variable, place in header["monitors"]]
    return np.reshape(columns, (-1, *shape)).astype(float, copy=False)


def _data_in(header: dict[str, Any], values: Floats) -> tuple[dict[str, Datum], dict[str, Datum]]:
    """The data that were given, and those that the data block computed."""
    given = {}
    computed = {}
    for entry in header["data"]:
        own, values = np.split(values, [prod(entry["shape"])])
        datum = Datum(own.reshape(entry["shape"]), entry["origin"], tuple(entry["labels"]))
        datum = replace(datum, names=tuple(map(tuple, entry.get("names", ()))))
        datum = replace(datum, key=entry.get("key", ""), epoch=entry.get("epoch", ""))
        if entry["computed"]:
            computed[entry["name"]] = datum
        else:
            given[entry["name"]] = datum
    return given, computed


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
