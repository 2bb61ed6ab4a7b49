"""Say why the model parser refused a token, and what to write instead."""

import re

from bmodel.grammar.errors import Code, IncompleteInput, ModelError
from bmodel.grammar.extensions import EXTENSIONS, extension_error
from bmodel.grammar.lexing import CLOSERS, END, STRAY, Lexeme, Reading, joined, never_closed, shown
from bmodel.grammar.source import Span
from bmodel.grammar.wording import did_you_mean

ENDS_OPERAND = {"NAME", "NUMBER", "RPAR", "RSQB"}
STARTS_OPERAND = {"NAME", "CALLED", "NUMBER", "LPAR"}
HABIT_REACH = 80  # characters on either side of the refused tokens
LOOP_FORM = "A loop is written for (i in 1:N) { ... }."
STAN_HINT = "Variables need no types, and all relations go in model { }, in any order."

# Habits from other languages: a pattern on the refused line, a message and a hint.
HABITS = [
    (
        r"""\binits\s*\{|^\s*["'`][\w.]+["'`]\s*<-""",
        "data or initial values cannot stand here",
        "They go in blocks of their own, data { } and inits { }, beside model { }.",
    ),
    (r"//", "// does not start a comment", "Use # or /* ... */."),
    (
        r"\b(parameters|transformed \w+|generated quantities|functions)\s*\{",
        "this is a block of Stan, not of the BUGS language",
        STAN_HINT,
    ),
    (
        r"\b(int|real|vector|row_vector|matrix|array|simplex)(\s*<\s*\w+\s*=|(\[.*?\])? +\w+.*;)",
        "this is a declaration of Stan, not of the BUGS language",
        STAN_HINT,
    ),
    (r"[-+*/]=|<<-|->", "a variable is defined once, with name <- value", "For a total, use sum."),
    (r"(?<![\w.])[0-9.]+[dD][-+]?[0-9]", "an exponent is written with E, not D", ""),
    (r"\b(while|repeat)\s*[({]", "the only kind of loop is for", LOOP_FORM),
    (r"\bfor +\w", "the head of a loop needs ( )", LOOP_FORM),
    (r"(<-|=)\s*if\s*\(|\?", "a choice of values is written ifelse(condition, a, b)", ""),
    (
        r"\bfunction\s*\(\s*\w",
        "a function is defined as function name(x) { return ... }",
        "It goes before the model block.",
    ),
    (r"\) *T\[.*?\](?!\s*[~<=])", "bounds take round brackets, as in T(0,)", ""),
    (r"\[\[", "an element is written x[i], with single brackets", ""),
    (r"\w\$\w", "$ cannot pick a column", "Each column of the data is a variable of its own."),
    (r"=<|=>|<>", "the comparisons are < <= > >= == and !=", ""),
    (r"%(?![*%])(?<![*%]%)", "the only operators with % are %*% and %%", "Comments start with #."),
    (r"(?<![\w.])(_|\.[A-Za-z])", "a name must start with a letter", ""),
]


def explain(token: Lexeme, reading: Reading) -> ModelError:
    """The error for a refused token, by the most specific cause that fits."""
    lone = _lone_variable(reading)
    if error := _foreign_habit(lone[0] if lone else token, token) or _loop_mistake(token, reading):
        return error
    if lone and token.type != STRAY:
        return _unfinished_relation(lone, token, reading)
    return (
        reading.lexical_error(token)
        or _argument_mistake(token, reading)
        or _misplaced(token, reading)
    )


def refused_extension(token: Lexeme, reading: Reading) -> ModelError | None:
    """The error for a refused token in the call of one of NIMBLE's extensions, or just after it."""
    words = [reading.taken[place - 1] for place in reading.open_brackets if place]
    called = [word for word in (*words, *_lone_variable(reading)[:1]) if word.type == "CALLED"]
    for word in called:
        if word in EXTENSIONS:
            return extension_error(word.value, word.span)
    if called and token.type == "TILDE" and reading.taken[-1] == "(":
        return extension_error(called[-1].value, called[-1].span)
    return None


def _foreign_habit(first: Lexeme, refused: Lexeme) -> ModelError | None:
    """Look for a habit that touches the tokens from `first` to `refused`."""
    source = first.span.source
    start = first.span.start
    line_start = source.text.rfind("\n", 0, start) + 1
    window = (max(line_start, start - HABIT_REACH), refused.span.end + HABIT_REACH)
    for pattern, message, hint in HABITS:
        for found in re.compile(pattern, re.MULTILINE).finditer(source.text, *window):
            in_comment = "#" in source.text[start : found.start()]
            if found.start() < refused.span.end and found.end() >= start and not in_comment:
                return ModelError(message, Span(source, *found.span()), hint=hint, code=Code.SYNTAX)
    return None


def _lone_variable(reading: Reading) -> list[Lexeme]:
    """Return the tokens of the left side that the parser has just read, if it has."""
    taken = reading.taken
    if taken and taken[-1].type == "LESS" and not reading.expects("NUMBER"):
        taken = taken[:-1]
    elif not (reading.expects("TILDE") and reading.expects("ARROW")):
        return []
    depth = 0
    for place in reversed(range(len(taken))):
        if taken[place].value in CLOSERS.values():
            depth += 1
        elif taken[place].value in CLOSERS:
            depth -= 1
        if depth == 0 and taken[place].type in ("NAME", "CALLED"):
            return taken[place:]
    return []


def _same_line(first: Lexeme, second: Lexeme) -> bool:
    return "\n" not in first.span.source.text[first.span.end : second.span.start]


def _missing_operator(before: Lexeme, after: Lexeme) -> ModelError:
    message = f"an operator is missing between {shown(before)} and {shown(after)}"
    return ModelError(
        message, after.span, hint="A product needs its *, as in 2 * x.", code=Code.SYNTAX
    )


def _inside_a_block(keyword: Lexeme) -> ModelError:
    hint = "It belongs outside all blocks. Is a } missing before it?"
    return ModelError(f"{keyword} cannot stand here", keyword.span, hint=hint, code=Code.SYNTAX)


def _unfinished_relation(lone: list[Lexeme], token: Lexeme, reading: Reading) -> ModelError:
    """The error for a left side, `lone`, that no ~ or <- follows."""
    name = lone[0]
    span = joined(name.span, lone[-1].span)
    before = next((each for each in reversed(reading.taken) if each.span.start < span.start), None)
    if name == "model" and token.type == "NAME":
        return ModelError("expected { after model", span, code=Code.SYNTAX)
    if token == "{" and name in ("model", "data"):
        return _inside_a_block(name)
    if token == "{":
        guess = did_you_mean(name.value, ["model", "data"]).strip()
        return ModelError(
            f"there is no kind of block called {name}", span, hint=guess, code=Code.SYNTAX
        )
    if token == "[":
        return ModelError(
            f"write the indices of {name} together, as in {name}[i, j]",
            token.span,
            code=Code.SYNTAX,
        )
    if before and before.type in ENDS_OPERAND and _same_line(before, name):
        if token.type != "COMPARE":
            return _missing_operator(before, name)
    message = f"expected ~ or <- after {name}"
    hint = "The left side of a relation is one variable, perhaps inside a link function."
    if token.type == END:
        return IncompleteInput(message, span, hint=hint)
    return ModelError(f"{message}, but found {shown(token)}", span, hint=hint, code=Code.SYNTAX)


def _loop_mistake(token: Lexeme, reading: Reading) -> ModelError | None:
    """The error for a token in the head of a loop, if it is in one."""
    word = reading.word_before_bracket()
    if word is None or word != "for" or token.type == END:
        return None
    if word.type != "FOR":
        return ModelError(
            "the relation before this loop is unfinished", word.span, code=Code.SYNTAX
        )
    if reading.expects("IN"):
        message = f"expected the word in after the loop's counter, but found {shown(token)}"
        return ModelError(message, token.span, hint=LOOP_FORM, code=Code.SYNTAX)
    if token == "{":
        return never_closed(reading.taken[reading.open_brackets[-1]], token)
    return reading.lexical_error(token) or reading.unexpected(token, LOOP_FORM)


def _argument_mistake(token: Lexeme, reading: Reading) -> ModelError | None:
    """The error for a token between round or square brackets, if its cause is plain."""
    opener = reading.open_bracket()
    if opener is None or opener == "{":
        return None
    before = reading.taken[-1]
    if token.type == "ARROW" and _same_line(opener, token):
        hint = "To compare with a negative number, leave a space: x < -1."
        message = f"<- cannot stand inside {opener} {CLOSERS[opener.value]}: is one left open?"
        return ModelError(message, token.span, hint=hint, code=Code.SYNTAX)
    if token.type == "GIVEN":
        return ModelError(
            "one | means given",
            token.span,
            hint="Write || for or, == for equals.",
            code=Code.SYNTAX,
        )
    if token.type == "EQUALS" and _same_line(opener, token):
        return ModelError("a comparison is written ==, not =", token.span, code=Code.SYNTAX)
    if before.type in ENDS_OPERAND and token.type in STARTS_OPERAND and _same_line(before, token):
        message = f"a , or an operator is missing between {shown(before)} and {shown(token)}"
        return ModelError(message, token.span, code=Code.SYNTAX)
    if before.type in ENDS_OPERAND and token.type != "COMMA":
        error = never_closed(opener, token)
        error.hint = f"Or a , or an operator is missing before {shown(token)}"
        error.hint += f" on line {token.span.line}."
        return error
    return None


def _misplaced(token: Lexeme, reading: Reading) -> ModelError:
    """The error for a token that no other cause explains."""
    before = reading.taken[-1] if reading.taken else None
    if token.type == "BOUND":
        return ModelError(
            f"{token}(,) can follow only a distribution, and only once",
            token.span,
            code=Code.SYNTAX,
        )
    if token.type in ("SECTION", "VAR", "IMPORT", "FUNCTION", "DISTRIBUTION"):
        return _inside_a_block(token)
    if token == "}" and reading.expects("RETURN"):
        return ModelError(
            "a function must end with return and its result", token.span, code=Code.SYNTAX
        )
    if token.type in ("IN", "ELSE"):
        return reading.unexpected(token, f"The word {token} is reserved.")
    if before is None or before.type not in ENDS_OPERAND:
        hint = "A number or a variable is missing." if reading.expects("NUMBER") else ""
        return reading.unexpected(token, hint)
    if before.type == "NAME" and token == "(":
        return ModelError(
            f"the ( of {before} must be on the same line as the name", token.span, code=Code.SYNTAX
        )
    if token.type in STARTS_OPERAND and _same_line(before, token):
        return _missing_operator(before, token)
    if token == ",":
        return reading.unexpected(token, "Decimals take a point, and relations need no separator.")
    if token.type in ("TILDE", "ARROW", "EQUALS"):
        return reading.unexpected(token, "Is the relation before this one unfinished?")
    return reading.unexpected(token)
