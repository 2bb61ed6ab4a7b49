"""The lexer that Pygments finds by its entry point, for Sphinx, MkDocs, Jupyter and minted."""

from typing import Any

from pygments.lexer import RegexLexer
from pygments.token import Punctuation, Text, Whitespace, string_to_tokentype


class BmodelLexer(RegexLexer):
    name = "bmodel"
    aliases = ["bmodel"]  # noqa: RUF012
    filenames = ["*.bmodel"]  # noqa: RUF012
    mimetypes = ["text/x-bmodel"]  # noqa: RUF012

    @classmethod
    def get_tokendefs(cls) -> dict[str, list[Any]]:
        """Pygments imports every plug-in to look for any lexer, but calls this only to use one."""
        from bmodel.editor.highlighting import rules

        root: list[Any] = []
        for rule in rules():
            rest = rf"[\s\S]*?(?:{rule.end}|\Z)" if rule.end else ""
            root.append((rule.pattern + rest, string_to_tokentype(rule.token)))
        others = [(r"\n|[^\S\n]+", Whitespace), (r"[][(){},;$]", Punctuation), (".", Text)]
        return {"root": root + others}
