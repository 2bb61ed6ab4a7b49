from pathlib import Path

import numpy as np
import pytest

import bmodel
from support.sessions import COIN, ROBUST, Conversation

FILE = """\
# Growth.

import "lib.bmodel"

# Twice as much.
function twice(x) { return 2 * x }

var b[2];

data {
  n <- length(y)
}

model {
  # Priors.
  for (k in 1:2) {
    b[k] ~ dnorm(0, 1)  # vague
  }
  for (i in 1:n) { y[i] ~ dnorm(twice(b[g[i]]) + half(m[i, 2]), 1) }
}
"""
DATA = 'y <- c(0.1, NA, 1e-300)\ng <- c("b \\"2\\"", "é", "é")\nm <- matrix(1:6, 3)\n'


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for folder in ("old", "new place"):
        Path(folder).mkdir()
    Path("old/lib.bmodel").write_text("function half(x) { return x / 2 }")
    Path("old/m.bmodel").write_text(FILE)


def test_a_saved_session_comes_back_the_same():
    first = Conversation(DATA + "load old/m.bmodel\nsave 'new place/my model'")
    assert first("show") + "\n" == FILE.replace("lib.", "old/lib.")
    second = Conversation("stale <- 1\nload 'new place/my model.bmodel'")
    assert second("show") == first("show")
    assert list(second.data) == list(first.data)
    for name, datum in first.data.items():
        assert np.array_equal(second.data[name].values, datum.values, equal_nan=True)
        assert second.data[name].labels == datum.labels
    at = {"b": [1, 2], "y": [None, 3, None]}
    outside = bmodel.load("new place/my model.bmodel", "new place/my model.data.R")
    assert outside.log_density(at) == first.session.model().log_density(at)


def test_another_dialect_survives_saving():
    Path("a.bug").write_text("model { for (i in 1:N-1) { y[i] ~ dnorm(m[1, 2], 1) } }")
    Path("a.txt").write_text("list(N = 3, m = structure(.Data = c(1, 2, 3, 4), .Dim = c(2, 2)))")
    first = Conversation("load a.bug a.txt\nsave b.bmodel")
    assert Path("b.bmodel").read_text().endswith("--data b.data.R --dialect openbugs\n")
    for talk in (first, Conversation("load b.bmodel")):
        assert talk.session.model().log_density({"y": [2, 2]}) == pytest.approx(-np.log(2 * np.pi))
        assert talk("m[1, 2]") == "2"


def test_an_open_order_of_filling_stays_open():
    talk = Conversation("list(m = structure(c(1, 2, 3, 4), .Dim = c(2, 2)))\nsave a\nload a.bmodel")
    assert "in which order" in talk.mistake("m[1, 2]")
    assert talk("set dialect=openbugs\nm[1, 2]") == "2"


@pytest.mark.parametrize("existing", ["a.bmodel", "a.data.R"])
def test_nothing_is_overwritten_unasked(existing):
    Path(existing).write_text("mine")
    talk = Conversation(COIN)
    assert f"{existing} exists" in talk.mistake("save a.bmodel")
    assert [path.read_text() for path in Path().glob("a.*")] == ["mine"]
    talk("save a.bmodel replace")
    assert "dbeta" in Path("a.bmodel").read_text()


def test_data_files_add_to_the_data():
    Path("d.csv").write_text("y,x\n1,2\n3,4\n")
    talk = Conversation("y <- 7; k <- 2\ndata d.csv")
    assert talk.told[0] == "replaced: the data for y"
    assert talk("k * y") == "2 6"


def test_draws_are_saved():
    talk = Conversation(ROBUST)
    assert "sample first" in talk.mistake("save d.csv")
    talk("sample 10 chains=2 monitor=m\nsave d.csv")
    assert len(Path("d.csv").read_text().splitlines()) == 21
    assert "exists" in talk.mistake("save d.csv")


def test_a_bad_file_leaves_the_session_alone():
    Path("bad.bmodel").write_text("model {\n x ~ }")
    talk = Conversation(COIN)
    assert "bad.bmodel:2" in talk.mistake("load bad.bmodel")
    assert "there is no file" in talk.mistake("load old/m.bmodel none.csv")
    assert "folder does not exist" in talk.mistake("save none/a.bmodel")
    assert "cannot tell what to save" in talk.mistake("save a.png")
