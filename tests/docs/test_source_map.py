"""The docs' map of the source is complete and true."""

import re

from support.manual import ROOT

LAYERS = ("bmodel", "runtime", "dsl", "stdlib", "grammar")


def test_the_architecture_page_names_every_package():
    page = (ROOT / "docs" / "architecture.md").read_text(encoding="utf-8")
    missing = [
        init.parent.relative_to(ROOT).as_posix()
        for layer in LAYERS
        for init in (ROOT / layer).glob("*/**/__init__.py")
        if init.relative_to(ROOT / layer).parts[0] not in LAYERS  # the linters' links
        and f"`{init.parent.relative_to(ROOT / layer).as_posix()}/`" not in page
    ]
    assert not missing


def test_the_source_paths_in_the_docs_exist():
    pattern = rf"`((?:{'|'.join(LAYERS)}|tests)/[\w/.]*)`"
    paths = {
        path
        for page in (ROOT / "docs").glob("*.md")
        for path in re.findall(pattern, page.read_text(encoding="utf-8"))
    }
    assert paths
    assert not [path for path in paths if not (ROOT / path).exists()]
