"""A run on a machine that is short of disk, or set up for something else."""

import io
import os
import sys

import pytest

from bmodel.api import terminal
from support.platforms import posix_only
from support.processes import finish, start, wait_for


@pytest.fixture
def model(tmp_path):
    path = tmp_path / "m.bmodel"
    path.write_text("model { for (j in 1:6) { a[j] ~ dnorm(j, 1) } }")
    return path


@posix_only
@pytest.mark.parametrize("room", [3000, 60_000])
def test_a_full_disk_spares_the_table_and_the_earlier_fit(model, tmp_path, room):
    import resource

    def fill_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))

    output = tmp_path / "fit.nc"
    output.write_bytes(b"earlier")
    status, out, err = finish(start("run", model, "--output", output, preexec_fn=fill_disk))
    assert status == 1
    assert "a[6]" in out
    assert f"error: cannot write {output}: File too large" in err
    assert "Traceback" not in err
    assert output.read_bytes() == b"earlier"
    assert not list(tmp_path.glob(".bmodel*"))


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a device that is always full")
def test_a_full_standard_output_is_an_error(model):
    with open("/dev/full", "w") as full:
        status, _, err = finish(start("check", model, stdout=full))
    assert status == 1
    assert err.endswith("No space left on device\n")


def test_numba_compiles_even_where_the_host_has_turned_it_off(model, tmp_path):
    environment = os.environ | {"NUMBA_DISABLE_JIT": "1", "BMODEL_CACHE": str(tmp_path / "cache")}
    status, out, _ = finish(start("run", model, "--draws", 10, env=environment))
    assert status == 0
    assert "a[6]" in out


def test_a_log_gets_lines_of_progress(monkeypatch):
    log = io.StringIO()
    monkeypatch.setattr(sys, "stderr", log)
    monkeypatch.setattr(terminal, "SHORTEST_SILENCE", 0.01)
    with terminal.showing(True) as shown:
        shown.stage("sampling", 400)
        shown.advance(100)
        wait_for(lambda: "] sampling, 25.0% done\n" in log.getvalue())
    assert "\x1b" not in log.getvalue()
