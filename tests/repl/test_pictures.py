from pathlib import Path

import pytest

from support.sessions import COIN, ROBUST, Conversation


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_a_figure_goes_to_a_file_or_to_a_notebook():
    talk = Conversation(COIN)
    talk('figure trace theta, 1 - theta "my plot.svg"')
    assert "1 - theta" in Path("my plot.svg").read_text(encoding="utf-8")
    assert "exists" in talk.mistake('figure rank "my plot.svg"')
    assert "cannot show a figure" in talk.mistake("figure rank")
    talk.session.host.pictures = True
    assert talk("figure rank")._repr_png_()[0].startswith(b"\x89PNG")


def test_the_report_is_not_written_over_unasked():
    Path("r.html").touch()
    talk = Conversation(COIN)
    assert "exists" in talk.mistake("report r.html")
    talk("report r.html replace")
    assert "dbeta(2, 20)" in Path("r.html").read_text(encoding="utf-8")


def test_a_saved_fit_brings_back_the_model_and_its_draws():
    Path("lib.bmodel").write_text("function twice(x) { return 2 * x }")
    table = Conversation(f'import "lib.bmodel"\n{ROBUST}d <- twice(m)\nsample\nsave fit.nc')(
        "summary"
    )
    Path("lib.bmodel").unlink()
    talk = Conversation("load fit.nc")
    assert repr(talk("summary")) == repr(table)
    assert "e" in talk("e <- twice(d)\nsummary e")


def test_a_figure_takes_options():
    talk = Conversation(COIN)
    talk(
        'figure intervals theta, 1 - theta labels="theta=A chance" sort=yes title="Two, then" a.svg'
    )
    drawn = Path("a.svg").read_text(encoding="utf-8")
    assert drawn.index(">1 - theta<") < drawn.index(">A chance<")
    assert ">Two, then<" in drawn
    assert "does not apply to trace" in talk.mistake("figure trace x=y b.svg")
    talk("figure grid size=4x2 g.svg")
    assert 'width="288pt" height="144pt"' in Path("g.svg").read_text(encoding="utf-8")
