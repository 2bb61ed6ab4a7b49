import pytest

from bmodel.files import read_text, text
from bmodel.grammar.errors import ModelError


@pytest.mark.parametrize("sample", ["", "x", "a+b-c", "y ~{a~}", "\u2212", "µ*}", ")\u201c", "中"])
def test_short_utf_8_is_never_misread(save, sample):
    assert read_text(save(sample)) == sample


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_encodings_and_line_ends(save, encoding, line_end):
    sample = "# é \u2019\nx <- 1\n"
    assert read_text(save(sample.replace("\n", line_end).encode(encoding))) == sample


def test_what_cannot_be_read(save, tmp_path, monkeypatch):
    path = save(b"CDOo\0\0\0\0\xf1", "rats.odc")
    with pytest.raises(ModelError, match="binary"):
        read_text(path)
    with pytest.raises(ModelError, match=r"Did you mean rats\.odc"):
        read_text(tmp_path / "rat.odc")
    with pytest.raises(ModelError, match="folder"):
        read_text(tmp_path)
    monkeypatch.setattr(text, "MAX_FILE_BYTES", 4)
    with pytest.raises(ModelError, match="larger than 4 bytes"):
        read_text(path)
