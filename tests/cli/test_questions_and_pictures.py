"""`bmodel run --query`, `bmodel explain` and `bmodel graph`"""

import json
import shutil
from xml.etree import ElementTree

import pytest

from bmodel.cli import main

COIN = "model { theta ~ dbeta(2, 20); y ~ dbin(theta, 20); z ~ dbern(0.25) }"
NESTED = r"""model {
  for (j in 1:J) { node[j] ~ dnorm(mu, 1)
    for (i in 1:n[j]) { logit(p[j, i /* " \N <b> & */]) <- node[j] * x[j, i] } }
  for (j in 1:J) { for (i in 1:n[j]) { y[j, i] ~ dbern(p[j, i]) } }
  mu ~ dflat()
}"""


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "coin.bmodel").write_text(COIN)
    (tmp_path / "nested.bmodel").write_text(NESTED)
    return lambda *words: (main(words), *capsys.readouterr())


def test_queries_in_json(command):
    queries = ["Pr(theta < 0.1)", "Pr(z)", "hdi(theta)", "E(sort(c(theta, z))[1])"]
    options = [word for query in queries for word in ("--query", query)]
    status, out, _ = command("run", "coin.bmodel", "--data", "y=0", "--format", "json", *options)
    first, second, third, fourth = json.loads(out)["queries"]
    assert status == 0
    assert first == {
        "query": queries[0],
        "value": pytest.approx(0.92609559),
        "mcse": 0,
        "exact": True,
    }
    assert (second["fraction"], len(third["value"][0])) == ("1/4", 2)
    assert not fourth["exact"]
    assert fourth["mcse"] > 0


def test_a_mistake_in_a_query_is_found_before_sampling(command):
    status, out, err = command("run", "coin.bmodel", "--data", "y=0", "--query", "E(thet)")
    assert (status, out) == (1, "")
    assert "Did you mean theta?" in err
    assert "draws" not in err


def test_an_impossible_condition_does_not_cost_the_other_results(command):
    status, out, err = command("run", "coin.bmodel", "--query", "E(z | z > 1)", "--query", "E(z)")
    assert status == 1
    assert "E(z) = 1/4 = 0.25  (exact)" in out
    assert "probability zero" in err


def test_explain_in_both_formats(command):
    words = "explain", "coin.bmodel", "--data", "y=0"
    assert "theta | rest ~ dbeta(2 + y, 40 - y)" in command(*words)[1]
    assert command(*words, "--format", "latex")[1].startswith(r"\documentclass")


def test_the_graph_needs_no_data(command):
    status, dot, _ = command("graph", "nested.bmodel")
    assert status == 0
    assert dot.count("subgraph") == 2
    assert dot.index('label="j in 1:J"') < dot.index('label="i in 1:n[j]"') < dot.index('"y" [')
    assert '"node" -> "p" [style=dashed]' in dot
    assert "filled" not in dot
    with_data = command("graph", "nested.bmodel", "--data", "y=1", "--no-constants")[1]
    assert with_data.count("filled") == 1
    assert '"x"' in dot
    assert '"x"' not in with_data


@pytest.mark.skipif(not shutil.which("dot"), reason="Graphviz is not installed")
def test_a_picture_shows_the_text_as_it_was_written(command):
    assert command("graph", "nested.bmodel", "--output", "model.svg")[0] == 0
    texts = [
        each.text for each in ElementTree.parse("model.svg").iter() if each.tag.endswith("text")
    ]
    assert r'p[j, i /* " \N <b> & */]' in texts


def test_without_graphviz_the_graph_is_drawn_all_the_same(command, monkeypatch):
    monkeypatch.setenv("PATH", "")
    assert command("graph", "nested.bmodel", "--output", "model.svg")[0] == 0
    texts = [each.text for each in ElementTree.parse("model.svg").iter()]
    assert r'p[j, i /* " \N <b> & */]' in texts
    assert command("graph", "coin.bmodel", "--output", "model.dot")[0] == 0
    assert command("graph", "coin.bmodel", "--output", "model.gif")[0] == 1
