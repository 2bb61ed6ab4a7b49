import pickle
import shutil
import warnings
from pathlib import Path

import numpy as np
import pytest

import bmodel
from bmodel.persistence import checkpoints
from bmodel.runtime.mcmc.adaptation.warmup import WarmUp

TEXT = """model {
    mu ~ dnorm(0, 1)  sigma ~ dunif(0, 3)  k ~ dpois(4)
    for (j in 1:5) { b[j] ~ dnorm(mu, sd = sigma)  y[j] ~ dbin(ilogit(b[j]), k + 9) }
    new ~ dnorm(mu, 1)
}"""
DATA = {"y": [3, 0, 7, 9, 5]}


class Killed(BaseException):
    pass


@pytest.fixture
def killed(tmp_path, monkeypatch):
    """Runs a model up to its nth checkpoint. Small batches put that anywhere in the run."""
    monkeypatch.setattr(checkpoints, "LEAST_SECONDS", 0)
    monkeypatch.setattr(checkpoints, "WRITING_SHARE", np.inf)
    monkeypatch.setattr(checkpoints.Checkpointer, "batch_size", batch_of_97)
    # A short pilot, so that the batches make most of the draws.
    monkeypatch.setattr(WarmUp, "_pilot_length", 60)
    monkeypatch.setattr(WarmUp, "may_lengthen_pilot", False)
    path, write = tmp_path / "run.checkpoint", checkpoints.Checkpointer.write

    def run(writes, **options):
        written = []

        def last_write(keeper):
            written.append(write(keeper))
            if len(written) == writes:
                raise Killed

        with monkeypatch.context() as patch:
            patch.setattr(checkpoints.Checkpointer, "write", last_write)
            with pytest.raises(Killed):
                bmodel.Model(TEXT, DATA).sample(checkpoint=path, **options)
        return path

    return run


def batch_of_97(keeper, left):
    keeper.began, keeper.count = 0, min(left, 97)
    return keeper.count


@pytest.mark.parametrize("writes", [1, 4, 7])
@pytest.mark.parametrize(
    "options",
    [{"draws": 900, "thin": 2}, {"ess": 1000}, {"ess": 1500, "plan": "gibbs"}],
    ids=["fixed", "until converged", "gibbs"],
)
def test_a_resumed_run_has_the_draws_of_an_unbroken_one(killed, writes, options):
    path, model = killed(writes, seed=4, **options), bmodel.Model(TEXT, DATA)
    resumed = model.sample(checkpoint=path, resume=True, **options)
    unbroken = model.sample(seed=4, **options)
    assert resumed.seed == 4
    assert np.array_equal(resumed.array(), unbroken.array())
    assert np.array_equal(resumed.derive("b"), unbroken.derive("b"))
    assert np.array_equal(resumed.posterior.draws.diverging, unbroken.posterior.draws.diverging)


def test_a_checkpoint_of_format_1_still_resumes(tmp_path):
    path = shutil.copy(Path(__file__).with_name("format1.checkpoint"), tmp_path)
    stored = np.load(path)["columns"].transpose(1, 2, 0)
    with warnings.catch_warnings(action="ignore", category=bmodel.SamplingNotice):
        fit = bmodel.Model(TEXT, DATA).sample(150, checkpoint=path, resume=True)
    assert (stored.shape[1], fit.draws) == (97, 150)
    assert np.array_equal(fit.array()[:, :97], stored)


def test_the_stored_draws_are_used_and_not_made_again(killed):
    path = killed(2, seed=4, draws=400)
    arrays = dict(np.load(path))
    arrays["columns"][0, 0, 0] = 1234
    with path.open("wb") as file:
        np.savez(file, **arrays)
    fit = bmodel.Model(TEXT, DATA).sample(400, checkpoint=path, resume=True)
    assert fit.array()[0, 0, 0] == 1234


def test_another_version_keeps_the_stored_draws(killed, monkeypatch):
    path = killed(2, seed=4, draws=400)
    stored = np.load(path)["columns"].transpose(1, 2, 0)
    monkeypatch.setattr(checkpoints, "VERSION", "99")
    with pytest.warns(bmodel.SamplingNotice, match="stored draws are kept"):
        fit = bmodel.Model(TEXT, DATA).sample(400, checkpoint=path, resume=True)
    assert fit.draws == 400
    assert np.array_equal(fit.array()[:, : 60 + 2 * 97], stored)
    assert fit.summary()["mu"]["rhat"] < 1.05
    assert np.array_equal(pickle.loads(pickle.dumps(fit)).array(), fit.array())


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        ({"y": [3, 0, 7, 9, 6]}, {}, "model or data"),
        (DATA, {"seed": 5}, "seed"),
        (DATA, {"monitor": "mu"}, "monitors"),
        (DATA, {"resume": False}, "exists already"),
    ],
)
def test_a_checkpoint_of_another_run_is_refused_and_kept(killed, data, options, message):
    path = killed(1, seed=4, draws=400)
    before = path.read_bytes()
    with pytest.raises(bmodel.ModelError, match=message):
        bmodel.Model(TEXT, data).sample(400, **{"checkpoint": path, "resume": True} | options)
    assert path.read_bytes() == before


@pytest.mark.parametrize(
    "damage", [lambda b: b[: len(b) // 2], lambda b: b[:999] + b"x" + b[1000:], lambda b: b""]
)
def test_a_damaged_checkpoint_is_refused(killed, damage):
    path = killed(1, seed=4, draws=400)
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(bmodel.ModelError, match="damaged"):
        bmodel.Model(TEXT, DATA).sample(400, checkpoint=path, resume=True)


def test_any_flipped_bit_is_refused_or_harmless(tmp_path):
    original = Path(__file__).with_name("format1.checkpoint")
    whole, path = original.read_bytes(), tmp_path / "run.checkpoint"
    header, arrays = checkpoints.read_checkpoint(original)
    shape = whole.index(b"'shape'", whole.index(b"columns.npy"))
    directory = whole.index(b"PK\x01\x02")
    refused = 0
    for place in [*range(shape, shape + 30), *range(directory, len(whole))]:
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 2]) + whole[place + 1 :])
        try:
            found = checkpoints.read_checkpoint(path)
        except bmodel.ModelError:
            refused += 1
        else:
            np.testing.assert_equal(found, (header, arrays))
    assert refused > 30
