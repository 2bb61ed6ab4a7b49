"""What a store of draws has computed must follow the draws as they grow and are thinned."""

import numpy as np
import pytest

from bmodel.runtime.posterior import storage
from bmodel.runtime.posterior.storage import DrawStore
from bmodel.runtime.recording import DrawBatch
from bmodel.runtime.statistics.mixing import diagnose

DRAWS = np.random.default_rng(0).normal(size=(2, 7, 200))  # (chains, columns, draws)


def add(store, start, stop):
    columns = DRAWS[:, :, start:stop]
    states = columns.transpose(0, 2, 1)[:, -store.count % store.stride :: store.stride]
    store.add(DrawBatch(columns, states), np.zeros((2, stop - start), dtype=bool))


@pytest.mark.parametrize("batch", [300, 10**6])
def test_diagnostics_are_those_of_the_present_draws(batch, monkeypatch):
    monkeypatch.setattr(storage, "CACHED_BATCH", batch)
    store = DrawStore(2, 7, 7)

    def check(kept):
        for which in (np.array([5, 1]), np.arange(7)):
            expected = diagnose(DRAWS[:, which][:, :, kept].transpose(1, 0, 2))
            np.testing.assert_allclose(store.diagnostics(2, which), expected, rtol=1e-12)

    add(store, 0, 41)
    check(slice(41))
    add(store, 41, 90)
    add(store, 90, 121)
    check(slice(121))
    store.halve()
    check(slice(0, 121, 2))


def test_each_state_has_its_density_computed_once():
    store = DrawStore(2, 7, 7)
    computed = []

    def first_cell(states):
        computed.append(states.shape[1])
        return states[:, :, 0]

    add(store, 0, 41)
    store.log_densities(first_cell)
    add(store, 41, 90)
    store.halve_states()
    add(store, 90, 121)
    for _ in range(2):
        assert np.array_equal(store.log_densities(first_cell), DRAWS[:, 0, :121:2])
    assert computed == [41, 40]
