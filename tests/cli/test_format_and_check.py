import io
import json
from pathlib import Path

import pytest

UNTIDY = "model{ # café \u2013 naïve\na~dnorm(0,1)}"
TIDY = "model {  # café \u2013 naïve\n  a ~ dnorm(0, 1)\n}\n"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_a_file_keeps_its_encoding_and_line_ends(command, encoding, line_end):
    file = Path("a.bug")
    file.write_text(UNTIDY, encoding=encoding, newline=line_end)
    assert command("format", file).status == 0
    assert file.read_bytes() == TIDY.replace("\n", line_end).encode(encoding)
    assert command("format", "--check", file).status == 0


def test_check_names_the_files_and_changes_none(command):
    Path("a.bug").write_text(UNTIDY, encoding="utf-8")
    Path("b.bug").write_text(TIDY, encoding="utf-8")
    result = command("format", "--check", "a.bug", "b.bug")
    assert (result.status, result.err) == (1, "would format a.bug\n")
    assert Path("a.bug").read_text(encoding="utf-8") == UNTIDY


def test_files_that_are_no_models_are_left_alone_and_the_rest_formatted(command):
    left = {"a.bug": "model { a ~ }", "b.csv": "x,y\n1,2\n", "c.R": "y<-list(a=NA", "d.bug": ""}
    for name, text in left.items():
        Path(name).write_text(text)
    Path("e.bug").write_text(UNTIDY, encoding="utf-8")
    result = command("format", *left, "absent.bug", ".", "e.bug")
    assert (result.status, result.err.count("error: ")) == (1, 6)
    assert {name: Path(name).read_text() for name in left} == left
    assert Path("e.bug").read_text(encoding="utf-8") == TIDY


@pytest.mark.parametrize(("typed", "status", "printed"), [(UNTIDY, 0, TIDY), ("a ~", 1, "a ~")])
def test_standard_input_always_comes_back(command, monkeypatch, typed, status, printed):
    monkeypatch.setattr("sys.stdin", io.StringIO(typed))
    result = command("format", "-")
    assert (result.status, result.out) == (status, printed)


@pytest.mark.parametrize("data", [(), ("--data", "d.R")])
def test_check_gives_the_position_of_every_mistake(command, data):
    Path("a.bug").write_text("model {\n  a <- 1 @ 2\n  b ~ dnrom(0,\n 1)\n}")
    result = command("check", "a.bug", "--format", "json", *data)
    keys = ("code", "file", "line", "column", "end_line", "end_column")
    assert result.status == 1
    assert [tuple(map(each.get, keys)) for each in json.loads(result.out)["errors"]] == [
        ("syntax", "a.bug", 2, 10, 2, 11),
        ("undefined", "a.bug", 3, 7, 4, 4),
    ]


def test_check_lists_what_the_data_must_give(command):
    result = command("check", "m.bug", "--format", "json")
    assert (result.status, json.loads(result.out)) == (0, {"errors": [], "needs": ["N"]})
