import sys
from xml.etree import ElementTree

import matplotlib
import pytest

from bmodel import ModelError
from bmodel.plots.figures import panels, picture_format, plain

AWKWARD = "$\\oops$ <b>&\x01 東京"


def titled(title):
    with panels(2) as (plot, axes):
        axes[0].set_title(plain(title))
        axes[1].set_yticks([0], [plain(title)])
    return plot


def test_labels_stay_text_whatever_the_users_settings():
    with matplotlib.rc_context({"text.usetex": True}):
        before = dict(matplotlib.rcParams.copy())
        svg = titled(AWKWARD).picture("svg")
        assert dict(matplotlib.rcParams.copy()) == before
    texts = [each.text for each in ElementTree.fromstring(svg).iter()]
    assert texts.count(AWKWARD.replace("\x01", " ")) == 2


def test_missing_characters_get_one_warning():
    with pytest.warns(UserWarning, match="An SVG file") as caught:
        titled(AWKWARD).picture("png")
    assert len(caught) == 1


def test_a_long_label_keeps_both_ends():
    assert plain("theta[" + "x" * 100 + ",7]", 16) == "theta[xx…xxxx,7]"


@pytest.mark.parametrize(("ending", "mark"), [("png", b"PNG"), ("SVG", b"xml"), ("pdf", b"PDF")])
def test_the_name_chooses_the_format_and_the_file_is_repeatable(tmp_path, ending, mark):
    titled("a").save(path := tmp_path / f"plot.{ending}")
    assert mark in path.read_bytes()[:8]
    assert path.read_bytes() == titled("a").picture(ending.lower())


def test_an_unknown_ending_and_a_missing_library_are_explained(monkeypatch):
    with pytest.raises(ModelError, match=r"End it in \.png"):
        picture_format("plot.jpeg")
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    with pytest.raises(ModelError, match=r'pip install "\.\[plots\]"'):
        picture_format("plot.png")
