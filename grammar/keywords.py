"""Tell keywords from variables by their context, so that `T`, `var` or `data` can be either."""

from bmodel.grammar.lexing import Lexeme, Reading

# A word has its keyword's type if this kind of token follows, and the parser can take that type.
KEYWORDS = {
    ("for", "LPAR"): "FOR",
    ("if", "LPAR"): "IF",
    **{(kind, "LPAR"): "BOUND" for kind in "TIC"},
    **{(word, "LPAR"): "NIMBLE" for word in ("nimbleCode", "nimble::nimbleCode")},
    ("function", "LPAR"): "R_FUNCTION",
    **{(word, "LBRACE"): "SECTION" for word in ("model", "Model", "MODEL", "data", "Data", "DATA")},
    **{(word, "SEMICOLON"): "SECTION" for word in ("model", "Model", "MODEL")},
    ("var", "NAME"): "VAR",
    ("import", "STRING"): "IMPORT",
    ("function", "NAME"): "FUNCTION",
    ("distribution", "NAME"): "DISTRIBUTION",
    **{("return", kind): "RETURN" for kind in ("NAME", "NUMBER", "LPAR", "PLUS", "MINUS", "NOT")},
}

# The functions of a query in whose brackets a | means "given".
CONDITIONAL_SUMMARIES = frozenset(
    {"Pr", "P", "E", "sd", "var", "mean", "median", "quantile", "mode", "interval", "hdi"}
)


def type_of_word(word: Lexeme, following: Lexeme, reading: Reading) -> str:
    """The type of a word's token: a keyword's, "CALLED" just before a (, or "NAME"."""
    keyword = KEYWORDS.get((word.value, following.type))
    if keyword and reading.expects(keyword):
        return keyword
    gap = reading.source.text[word.span.end : following.span.start]
    return "CALLED" if following.type == "LPAR" and "\n" not in gap else "NAME"


def is_inside_summary(reading: Reading) -> bool:
    """Whether the innermost open bracket holds the arguments of Pr, E or the like."""
    word = reading.word_before_bracket()
    return word is not None and word.type == "CALLED" and word.value in CONDITIONAL_SUMMARIES
