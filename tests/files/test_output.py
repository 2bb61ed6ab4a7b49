import csv
import errno
import subprocess
import sys

import numpy as np
import pytest

from bmodel.files import Series, atomic_write, check_output, write_coda, write_csv
from bmodel.grammar.errors import ModelError
from support.platforms import posix_only


def test_a_full_disk_leaves_the_old_file_whole(save, tmp_path):
    def fill_disk(path):
        with atomic_write(path) as draft:
            draft.write_text("half")
            raise OSError(errno.ENOSPC, "No space left on device")

    path = save("old")
    with pytest.raises(ModelError, match="No space left"):
        fill_disk(path)
    assert (path.read_text(), list(tmp_path.iterdir())) == ("old", [path])


@posix_only
def test_links_and_permissions_are_kept(save, tmp_path):
    path, link, new = save("old"), tmp_path / "link", tmp_path / "new"
    usual_mode = path.stat().st_mode
    path.chmod(0o640)
    link.symlink_to(path)
    for target in (link, new):
        with atomic_write(target) as draft:
            draft.write_text("new")
    assert (link.is_symlink(), path.read_text()) == (True, "new")
    assert (path.stat().st_mode & 0o777, new.stat().st_mode) == (0o640, usual_mode)


@posix_only
def test_standard_output_keeps_its_order_when_sent_to_a_file(save):
    code = """from bmodel.files import Series, atomic_write
print("before")
with atomic_write("/dev/stdout") as draft: draft.write_text("draws\\n")
print("after")"""
    path = save("")
    with path.open("w") as file:
        subprocess.run([sys.executable, "-c", code], stdout=file, check=True)
    assert path.read_text().split() == ["before", "draws", "after"]


def test_check_output(save, tmp_path):
    data = save("y\n1\n")
    check_output(tmp_path / "draws.csv", [data, "N=20", {"y": 1}])
    assert list(tmp_path.iterdir()) == [data]
    for path, words in [
        (tmp_path / ".." / tmp_path.name / data.name, "overwrite the input"),
        (tmp_path / "nowhere" / "draws.csv", "does not exist"),
        (tmp_path, "is a folder"),
    ]:
        with pytest.raises(ModelError, match=words):
            check_output(path, ["N=20", data])


def test_csv_reads_back_exactly(tmp_path, monkeypatch):
    monkeypatch.setattr("bmodel.files.writing.draws.BLOCK_VALUES", 6)
    draws = np.random.default_rng(1).normal(size=(2, 5, 3)) * [1, 1e-300, 1e300]
    draws[1, 2] = [np.inf, np.nan, -np.inf]
    write_csv(tmp_path / "d.csv", ["mu", "b[1,2]", "-mu"], draws)
    header, *rows = csv.reader((tmp_path / "d.csv").read_text().splitlines())
    assert header == ["chain", "draw", "mu", "b[1,2]", "'-mu"]
    assert [row[:2] for row in rows] == [[c, d] for c in "12" for d in "12345"]
    np.testing.assert_array_equal(np.array(rows, dtype=float)[:, 2:], draws.reshape(10, 3))


def test_coda(tmp_path):
    draws = np.arange(8).reshape(2, 2, 2) + 0.5
    paths = write_coda(tmp_path / "out_", Series(["mu", "b[1,2]"], draws, 101, thin=5))
    assert [path.name for path in paths] == ["out_index.txt", "out_chain1.txt", "out_chain2.txt"]
    assert paths[0].read_text() == "mu 1 2\nb[1,2] 3 4\n"
    assert paths[2].read_text() == "101  4.5\n106  6.5\n101  5.5\n106  7.5\n"
