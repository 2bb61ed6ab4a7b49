"""Writing arrays as R's text."""

import json
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from bmodel.files.text import AnyPath
from bmodel.files.writing.output import write_text


def _r_strings(texts: Sequence[str]) -> str:
    return f"c({', '.join(json.dumps(text, ensure_ascii=False) for text in texts)})"


def r_array(
    array: NDArray[np.float64],
    labels: Sequence[str] = (),
    names: Sequence[Sequence[str]] = (),
    axes: Sequence[str] = (),
    is_date: bool = False,
) -> str:
    """R's text for an array, with the `labels` of its codes and the `names` along its `axes`."""
    text = f"c({', '.join(repr(x).removesuffix('.0') for x in array.ravel(order='F').tolist())})"
    text = text.replace("nan", "NA").replace("inf", "Inf")
    attributes = []
    if array.ndim > 1:
        sizes = f"c({', '.join(map(str, array.shape))})"
        named_sizes = f"structure({sizes}, .Names = {_r_strings(axes)})"
        attributes.append(f".Dim = {named_sizes if axes else sizes}")
    if labels:
        attributes.append(f".Label = {_r_strings(labels)}")
    if is_date:
        attributes.append('class = "Date"')
    if any(names) and array.ndim > 1:
        attributes.append(f".Dimnames = list({', '.join(map(_r_strings, names))})")
    elif any(names):
        attributes.append(f".Names = {_r_strings(names[0])}")
    return f"structure({text}, {', '.join(attributes)})" if attributes else text


def r_list(members: Mapping[str, str]) -> str:
    """R's text for a named list, from that of its members."""
    entries = ",\n".join(f"{json.dumps(name)} = {text}" for name, text in members.items())
    return f"list({entries})"


def write_r_dump(path: AnyPath, variables: Mapping[str, NDArray[np.float64]]) -> None:
    """Write each array as `name <- value`, which R and JAGS read."""
    lines = (f"{json.dumps(name)} <- {r_array(array)}\n" for name, array in variables.items())
    write_text(path, "".join(lines))
