from typing import NamedTuple

import numpy as np
import pytest

from bmodel.runtime.mcmc.samplers import sweep
from bmodel.stdlib.native import fingerprint as keys
from bmodel.stdlib.native.fingerprint import description, fingerprint, helpers_of, values_read
from bmodel.stdlib.routine import Cells, Routine
from bmodel.stdlib.routines import matrices, sparse, variates, vectors


def test_the_key_follows_an_imported_layout(monkeypatch):
    before = fingerprint(matrices.INVERSE.forward)
    reordered = NamedTuple("Cells", list(Cells.__annotations__.items())[::-1])
    monkeypatch.setattr(matrices, "Cells", reordered)
    assert fingerprint(matrices.INVERSE.forward) != before


def test_the_key_follows_an_imported_constant_or_table(monkeypatch):
    found = {fingerprint(sweep.run_sweeps)}
    table = np.zeros(5000)
    for value in (7, table, table + (np.arange(5000) == 2500)):
        monkeypatch.setattr(sweep, "WORK", value)
        found.add(fingerprint(sweep.run_sweeps))
    assert len(found) == 4


@pytest.mark.parametrize(("owner", "name"), [(keys, "VERSION"), (np, "__version__")])
def test_the_key_follows_versions(monkeypatch, owner, name):
    before = keys.toolchain()
    monkeypatch.setattr(owner, name, "0.0")
    assert keys.toolchain.__wrapped__() != before


def test_no_key_holds_an_address_or_a_shortened_table():
    functions = []
    for module in (matrices, sparse, variates, vectors):
        for value in vars(module).values():
            if isinstance(value, Routine):
                functions += filter(None, [value.forward, value.backward, *(value.large or ())])
    for helper in {each for f in [*functions, sweep.run_sweeps] for each in helpers_of(f)}:
        text = repr(description(tuple(values_read(helper))))
        assert " at 0x" not in text
        assert "..." not in text
