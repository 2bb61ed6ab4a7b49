"""Write docs/distributions.md and docs/functions.md from the declarations in stdlib/."""

from pathlib import Path

from bmodel.api.libraries import standard_library
from bmodel.reference.pages import pages

for name, text in pages(standard_library()).items():
    (Path(__file__).parent.parent / "docs" / name).write_text(text, encoding="utf-8")
