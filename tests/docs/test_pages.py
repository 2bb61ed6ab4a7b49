"""The README and every page under docs/ are run, and their links followed.

A page's blocks run in order, in one scratch folder that starts with a copy of examples/ and of
docs/survey/. The words after the opening fence, which a reader does not see, say what to do:

python             Run it, in one namespace for the page. Where an expression's comment is a Python
                   literal, as in `fit.chains  # 4`, compare them, to the decimals shown.
sh                 Run it in bash. Every command must succeed. pip, venv, uv, git, pytest and
                   whatever is in benchmarks/, scripts/ or .ci/ are passed over.
sh status=1        The same, but it must end with this status.
bmodel             Build it if it needs no data, and otherwise check its text.
text output        Some lines of what the last block to run printed, in order. `...` stands for any
                   text. A command's standard error comes before its standard output.
text random        The same, but figures, spaces and blank lines may differ: for what was sampled.
ANY file=NAME      Write it to this file. If there is one already, the block must be a part of it.
ANY skip           Leave it alone, as any other block is.
"""

import ast
import io
import re
import shutil
from contextlib import redirect_stdout
from pathlib import Path

import numpy as np
import pytest

import bmodel
from bmodel.api.static_check import check_text
from support.manual import ROOT, anchors_of, blocks_of, links_of
from support.shell import run_shell

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
FIGURE = r"-?\d[\d,]*(\.\d+)?(e[-+]?\d+)?"

each_page = pytest.mark.parametrize("path", PAGES, ids=lambda path: path.name)


def agrees(value, shown):
    if isinstance(shown, tuple | list):
        return len(value) == len(shown) and all(map(agrees, value, shown))
    if isinstance(shown, float):
        places = len(np.format_float_positional(shown).partition(".")[2]) or 9
        return round(float(value), places) == shown
    return value == shown


def run_python(text, namespace):
    lines = text.encode().splitlines()  # the tree's columns count bytes
    with redirect_stdout(io.StringIO()) as printed:
        for statement in ast.parse(text).body:
            comment = lines[statement.end_lineno - 1][statement.end_col_offset :].decode()
            if not isinstance(statement, ast.Expr):
                exec(compile(ast.Module([statement], []), "<block>", "exec"), namespace)
                continue
            value = eval(compile(ast.Expression(statement.value), "<block>", "eval"), namespace)
            repr(value)  # as a prompt would show it
            try:
                shown = ast.literal_eval(comment.strip("# "))
            except (SyntaxError, ValueError):
                continue
            assert agrees(value, shown), f"{ast.unparse(statement)} is {value!r}, not {shown!r}"
    return printed.getvalue()


def shows(printed, shown, random):
    if random:
        printed, shown = (
            re.sub(r"\s*\n\s*", "\n", re.sub(" +", " ", re.sub(FIGURE, "0", text))).strip()
            for text in (printed, shown)
        )
    pattern = ".*?".join(map(re.escape, re.split(r"\s*\.\.\.\s*", shown.strip("\n"))))
    return re.search(f"^{pattern}$", printed, re.DOTALL | re.MULTILINE) is not None


def provide(file, text):
    if file.exists():
        assert text in file.read_text(encoding="utf-8"), f"this is not in {file}"
    else:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text, encoding="utf-8")


def follow(block, namespace, printed):
    """Return what was last printed."""
    if "skip" in block.marks:
        pass
    elif "file" in block.marks:
        provide(Path(block.marks["file"]), block.text)
    elif block.language == "python":
        printed = run_python(block.text, namespace)
    elif block.language == "sh":
        status, printed = run_shell(block.text)
        assert status == int(block.marks.get("status", 0)), printed
    elif block.language == "bmodel":
        if not check_text(block.text, "block.bmodel"):
            bmodel.Model(block.text)
    elif block.marks.keys() & {"output", "random"}:
        assert shows(printed, block.text, "random" in block.marks), f"it printed:\n{printed}"
    return printed


def follow_page(page):
    namespace, printed = {"__name__": "__main__"}, ""
    for block in blocks_of(page):
        try:
            printed = follow(block, namespace, printed)
        except Exception as error:
            error.add_note(f"in the block at line {block.line}")
            raise


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    shutil.copytree(ROOT / "docs" / "survey", tmp_path / "docs" / "survey")
    monkeypatch.chdir(tmp_path)


@each_page
@pytest.mark.usefixtures("scratch")
def test_examples_run(path):
    follow_page(path.read_text(encoding="utf-8"))


@each_page
def test_links_resolve(path):
    for link in links_of(path.read_text(encoding="utf-8")):
        name, _, anchor = link.partition("#")
        target = path.parent / (name or path.name)
        assert target.exists(), link
        assert not anchor or anchor in anchors_of(target.read_text(encoding="utf-8")), link


@pytest.mark.parametrize(
    "page",
    [
        "```python\n1 / 3  # 0.34\n```",
        "```python\nprint(12)\n```\n```text output\n2\n```",
        "```python\nprint('sd 1.5')\n```\n```text random\nmean 1.5\n```",
        "```sh\npip install . && bmodel run absent.bmodel | cat\necho\n```",
        "```sh status=1\nbmodel --version\n```",
        "```bmodel\nmodel { a ~ dnorm(0, -1) }\n```",
        "```bmodel file=examples/first/schools.bmodel\nmodel { }\n```",
    ],
)
@pytest.mark.usefixtures("scratch")
def test_a_wrong_page_fails(page):
    with pytest.raises((AssertionError, bmodel.ModelError)):
        follow_page(page)
