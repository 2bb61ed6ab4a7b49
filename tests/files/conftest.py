import numpy as np
import pytest

from bmodel.files import read_data


@pytest.fixture
def save(tmp_path):
    """Write text or bytes to a file, and give its path."""

    def save(content, name="data.txt"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save


@pytest.fixture
def values_in():
    """Read sources into plain lists, with None for NA and texts for codes, as a model uses them."""

    def plain(datum):
        if datum.problem:
            raise datum.problem
        missing = np.isnan(datum.values)
        values = datum.values
        if datum.labels:
            values = np.array(datum.labels)[np.where(missing, 1, values).astype(int) - 1]
        return np.where(missing, None, values).tolist()

    return lambda sources: {k: plain(v) for k, v in read_data(sources).variables.items()}
