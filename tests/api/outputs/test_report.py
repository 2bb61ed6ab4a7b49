import re
import shlex
from html.parser import HTMLParser

import numpy as np
import pytest

import bmodel
from bmodel.api.outputs import report
from bmodel.cli.main import main
from support.towns import TOWNS, towns_fit


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.texts = set(), [], []
        self.feed(path.read_text(encoding="utf-8"))
        self.text = "\n".join(self.texts)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.texts.append(data)


def test_the_page_stands_alone_and_keeps_the_users_text_as_text(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", "")  # so there is no Graphviz
    fit = towns_fit(monitor=["b[1]", "draw"])
    fit.report(path := tmp_path / "r.html", "Pr(mu > 0)", title="<b>Towns</b>")
    page = Page(path)
    assert not page.tags & {"script", "link", "b"}
    assert all(link.startswith(("#", "data:image/")) for link in page.links)
    assert sum(link.startswith("data:") for link in page.links) == 13
    assert sum(link.startswith("data:image/svg") for link in page.links) == 1
    shown = ["<script>alert(1)</script>", f"b[{TOWNS[0]}]", "have not converged", *fit.warnings]
    shown += ["<b>Towns</b>", "mean(y)", "PSIS-LOO", repr(fit.query("Pr(mu > 0)")), np.__version__]
    assert [text for text in shown if text not in page.text] == []


def test_the_page_names_no_folder_and_its_command_repeats_the_run(tmp_path, monkeypatch, capsys):
    (folder := tmp_path / "secret").mkdir()
    (folder / "lib.bmodel").write_text("function twice(x) { return 2 * x }")
    (folder / "my data.R").write_text("y <- 1.2345")
    (folder / "m.bmodel").write_text(
        f'import "{folder.as_posix()}/lib.bmodel"\n'
        "model { m ~ dlogis(0, 1)  y ~ dnorm(twice(m), t) }"
    )
    model = bmodel.load(folder / "m.bmodel", [folder / "my data.R", "t=6.789"])
    fit = model.sample(30, chains=2, thin=2, monitor="m", samplers={"m": "slice"}, max_memory=1e9)
    fit.report(path := tmp_path / "r.html")
    text = Page(path).text
    assert not re.search(r"secret|1\.2345|6\.789", text)
    assert "return 2 * x" in text
    monkeypatch.chdir(folder)
    capsys.readouterr()
    main(shlex.split(re.search("^bmodel (run .*)", text, re.M)[1].replace("t=...", "t=6.789")))
    assert capsys.readouterr().out == f"{fit}\n"


def test_a_report_must_be_named_as_a_page(tmp_path):
    with pytest.raises(bmodel.ModelError, match=r"must end in \.html"):
        bmodel.Model("model { x ~ dexp(1) }").sample(5).report(tmp_path / "r.csv")


def test_a_long_table_shows_each_variable_before_it_folds(tmp_path, monkeypatch):
    monkeypatch.setattr(report, "CAPTIONS", {})
    model = bmodel.Model("model { for (j in 1:50) { x[j] ~ dexp(1) }  last ~ dexp(1) }")
    model.sample(5, seed=1).report(path := tmp_path / "r.html")
    texts = Page(path).texts
    assert texts.index("last") < texts.index("11 more rows") < texts.index("x[50]")
    model.sample(5, monitor=[]).report(path)
    assert "x[1]" not in Page(path).texts
