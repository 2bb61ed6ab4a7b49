import pytest

from bmodel.grammar import loading
from bmodel.grammar.lexing import Reading, source_of
from bmodel.grammar.script import ScriptBuilder


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("BMODEL_CACHE", str(tmp_path / "bmodel"))
    return tmp_path / "bmodel"


def verbs_from_a_fresh_parser():
    grammar = loading.load_grammar.__wrapped__("script.lark", ScriptBuilder, "script")
    return [each.verb for each in Reading(grammar, "script", source_of("exit\n", "")).run("")]


def test_tables_are_reused_and_rebuilt_when_damaged(cache):
    assert verbs_from_a_fresh_parser() == ["exit"]
    (tables,) = (cache / "grammars").iterdir()
    written = tables.stat().st_mtime_ns
    assert verbs_from_a_fresh_parser() == ["exit"]
    assert tables.stat().st_mtime_ns == written
    tables.write_bytes(tables.read_bytes()[:200])
    assert verbs_from_a_fresh_parser() == ["exit"]
    assert tables.stat().st_size > 200


def test_no_cache_folder_is_needed(cache):
    cache.write_text("a file in the folder's way")
    assert verbs_from_a_fresh_parser() == ["exit"]
