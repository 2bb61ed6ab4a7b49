"""Tell keywords from variables by their context, so that `T`, `var` or `data` can be either."""

from bmodel.grammar.lexing import Lexeme, Reading

# A word has its keyword's type if the parser can take that, and one of these tokens follows.
OPENS_ARGUMENTS = {"LPAR"}
KEYWORDS = {
    "for": ("FOR", OPENS_ARGUMENTS),
    "if": ("IF", OPENS_ARGUMENTS),
    "T": ("BOUND", OPENS_ARGUMENTS),
    "I": ("BOUND", OPENS_ARGUMENTS),
    "C": ("BOUND", OPENS_ARGUMENTS),
    "nimbleCode": ("NIMBLE", OPENS_ARGUMENTS),
    "model": ("SECTION", {"LBRACE", "SEMICOLON"}),
    "data": ("SECTION", {"LBRACE"}),
    "var": ("VAR", {"NAME"}),
    "import": ("IMPORT", {"STRING"}),
    "function": ("FUNCTION", {"NAME", "LPAR"}),
    "distribution": ("DISTRIBUTION", {"NAME"}),
    "return": ("RETURN", {"NAME", "NUMBER", "LPAR", "PLUS", "MINUS", "NOT"}),
}

CONDITIONAL_SUMMARIES = frozenset(
    {"Pr", "P", "E", "sd", "var", "mean", "median", "quantile", "mode", "interval", "hdi"}
)


def type_of_word(word: Lexeme, following: Lexeme, reading: Reading) -> str:
    keyword, followers = KEYWORDS.get(word.value, ("", ()))
    if following.type in followers and reading.expects(keyword):
        return keyword
    gap = reading.source.text[word.span.end : following.span.start]
    return "CALLED" if following.type == "LPAR" and "\n" not in gap else "NAME"


def is_inside_summary(reading: Reading) -> bool:
    """Whether the innermost open bracket holds the arguments of Pr, E or the like."""
    word = reading.word_before_bracket()
    return word is not None and word.type == "CALLED" and word.value in CONDITIONAL_SUMMARIES
