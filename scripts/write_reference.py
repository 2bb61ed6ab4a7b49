"""Write docs/distributions.md, docs/functions.md and the TextMate grammar from the declarations."""

import json
from pathlib import Path

from bmodel.api.libraries import standard_library
from bmodel.editor.highlighting import textmate_grammar
from bmodel.reference.pages import pages

ROOT = Path(__file__).parent.parent

for name, text in pages(standard_library()).items():
    (ROOT / "docs" / name).write_text(text, encoding="utf-8")
grammar = ROOT / "editors" / "vscode" / "syntaxes" / "bmodel.tmLanguage.json"
grammar.write_text(json.dumps(textmate_grammar(), indent=2) + "\n", encoding="utf-8")
