import pickle
import shutil
from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np
import pytest
import xarray

import bmodel
from bmodel.api.inference.fit_record import FitRecord
from bmodel.dsl.binding import build
from bmodel.grammar.errors import Remedy
from bmodel.runtime.diagnostics.findings import Finding, FindingCode
from support.towns import towns_fit

FORMAT_1 = Path(__file__).with_name("format1.nc")
"""Never write this file again: it stands for those that users have."""


@pytest.fixture
def path(tmp_path):
    return shutil.copy(FORMAT_1, tmp_path / "fit.nc")


def test_a_file_of_format_1_still_opens():
    fit = bmodel.load_fit(FORMAT_1)
    assert (fit.chains, fit.draws, fit.seed, fit.names) == (2, 8, 1, ["mu", "b[2]", "deviance"])
    assert fit.summary().labels["b[2]"] == "b[west]"
    assert fit["mu"][1, 7] == 2.4948743028063602
    assert fit.derive("half(b[1]) + shift + x")[0, 3] == pytest.approx(3.709735187)
    assert not fit.converged
    assert "has not converged" in fit.warnings[0]
    assert [(each.code, each.message) for each in fit.findings] == [
        ("other", text) for text in fit.warnings
    ]
    assert fit.extend(2).draws == 10


def test_a_loaded_fit_shows_and_answers_what_the_live_one_did(tmp_path):
    fit = towns_fit(monitor=["m[2,]", "mu"])
    fit.save(path := tmp_path / "fit.nc")
    bmodel.load_fit(path).save(path)
    loaded = bmodel.load_fit(path)
    for name in ("names", "warnings", "converged", "seed", "thin", "warmup", "left_out"):
        assert getattr(loaded, name) == getattr(fit, name)
    assert (repr(loaded), loaded.explain()) == (repr(fit), fit.explain())
    assert np.array_equal(loaded.array(), fit.array())
    assert loaded.derive("b") == pytest.approx(fit.derive("b"))
    assert loaded.query("Pr(mu > 0)") == fit.query("Pr(mu > 0)")
    assert loaded.log_likelihood()["y"] == pytest.approx(fit.log_likelihood()["y"], nan_ok=True)
    assert loaded.update(replace={"n": [9, 10, 12, 20, 9]}).names == fit.names


def test_findings_keep_their_codes_and_remedies(tmp_path):
    short = bmodel.Model("m ~ dt(0, 1, 3)  y ~ dnorm(m, 1)", {"y": 1}).sample(3, seed=1, cores=1)
    assert short.findings[0].code == "too-few-draws"
    remedies = (Remedy("inits"), Remedy("plan", "gibbs"), Remedy("warmup", 2000))
    findings = [*short.findings, Finding(FindingCode.STUCK, "m is stuck", remedies)]
    fit = bmodel.Fit(FitRecord.restore(replace(short.record.snapshot(), findings=findings)))
    fit.save(path := tmp_path / "fit.nc")
    for copy in (bmodel.load_fit(path), pickle.loads(pickle.dumps(fit))):
        assert copy.findings == findings
        assert copy.warnings[-1] == 'm is stuck. Try inits= or plan="gibbs" or warmup=2000'
        assert "too-few-draws" not in [each.code for each in copy.extend(20).findings]


def test_it_needs_no_files_and_keeps_the_data_that_a_data_block_drew(tmp_path, monkeypatch):
    (folder := tmp_path / "secret").mkdir()
    (folder / "lib.bmodel").write_text("function twice(x) { return 2 * x }")
    (folder / "d.R").write_text("s <- 3")
    (folder / "m.bmodel").write_text(
        'import "lib.bmodel"\ndata { y ~ dnorm(0, 1) }\n'
        "model { m ~ dnorm(0, 1)  y ~ dnorm(twice(m), s) }"
    )
    fit = bmodel.load(folder / "m.bmodel", folder / "d.R").sample(20, seed=1)
    fit.save(path := tmp_path / "fit.nc")
    shutil.rmtree(folder)
    monkeypatch.setattr(build, "_run_data_block", None)
    answer = bmodel.load_fit(path).query("E(twice(m))")
    assert answer.exact
    assert answer.value == fit.query("E(twice(m))").value
    assert b"secret" not in path.read_bytes()


def test_a_fit_with_no_monitors_and_no_data(tmp_path):
    bmodel.Model("model { x ~ dunif(1, 2) }").sample(3, monitor=[]).save(tmp_path / "fit.nc")
    assert 1 < bmodel.load_fit(tmp_path / "fit.nc").derive("x").mean() < 2


def test_a_newer_format_is_refused(path):
    with h5py.File(path, "r+") as file:
        file.attrs["bmodel_format"] = 2
    with pytest.raises(bmodel.ModelError, match=r"(?s)has format 2.*Upgrade"):
        bmodel.load_fit(path)


@pytest.mark.parametrize(
    "name", ["posterior/mu", "bmodel/unknowns", "bmodel/data", "bmodel/header"]
)
def test_a_changed_value_is_noticed(path, name):
    with h5py.File(path, "r+") as file:
        file[name][1] += 1
    with pytest.raises(bmodel.ModelError, match="is damaged"):
        bmodel.load_fit(path)


def test_short_foreign_and_absent_files_are_refused(path):
    def refusal():
        with pytest.raises(bmodel.ModelError) as caught:
            bmodel.load_fit(path)
        return caught.value.message

    path.write_bytes(path.read_bytes()[:5000])
    assert "is damaged" in refusal()
    xarray.Dataset({"x": 1.0}).to_netcdf(path, group="posterior", engine="h5netcdf")
    assert "not a fit that bmodel saved" in refusal()
    path.write_text("chain,draw\n")
    assert "not a fit that bmodel saved" in refusal()
    path.unlink()
    assert "No such file" in refusal()
