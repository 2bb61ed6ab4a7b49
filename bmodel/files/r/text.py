"""R dump files, and the list(...) files of BUGS and of R's dput."""

from collections.abc import Iterator

from bmodel.files.r.evaluator import evaluate
from bmodel.files.r.objects import RObject, member_variables, r_variables, sets_among
from bmodel.files.values.merging import Contents, Variables
from bmodel.grammar.errors import Code, ModelError
from bmodel.grammar.r_data import Application, Constants, RExpression, parse_r_data
from bmodel.grammar.source import Source


def read_r_text(source: Source, by_rows: bool | None = None) -> Contents:
    """Read the assignments and the bare lists of a text. `by_rows` overrules its arrays' form."""
    entries = parse_r_data(source)
    assigned = [
        (each.name, evaluate(each.value, bool(by_rows))) for each in entries if each.operator
    ]
    variables = r_variables(assigned, source.name)
    marks = []
    if any(entry.operator == "<-" for entry in entries):
        marks.append(("jags", f"{source.name} is an R dump"))
    sets = sets_among((value for _, value in assigned), source.name)
    for node in (entry.value for entry in entries if not entry.operator):
        is_bugs = not _is_from_dput(node)
        if is_bugs:
            marks.append(("openbugs", f"{source.name} is a list(...) file"))
        value = evaluate(node, by_rows if is_bugs else bool(by_rows))
        own_sets = sets_among([value], source.name)
        sets += own_sets
        if value.members() or not own_sets:
            variables += _list_variables(node, value)
    return Contents(variables, tuple(marks), sets)


def _list_variables(node: RExpression, value: RObject) -> Variables:
    """The members of a bare list, which must all have names."""
    is_empty_list = isinstance(value.content, list) and not value.content
    if not value.members() and not is_empty_list:
        hint = "Write list(N = 3, y = c(1, 2, 3))."
        raise ModelError("every value here needs a name", node.span, hint=hint, code=Code.DATA)
    return member_variables(value, node.span.source.name)


def _is_from_dput(node: RExpression) -> bool:
    """Whether a list has no .Data, which R never writes, and something that BUGS cannot read."""
    clues = set(_clues_in(node))
    bugs_words = {"", "list(", "c(", "structure(", ".Dim"}
    return ".Data" not in clues and not clues <= bugs_words


def _clues_in(node: RExpression) -> Iterator[str]:
    """Yield the functions, the attributes' names, and the kinds of value that only R has."""
    if isinstance(node, Application):
        yield f"{node.function}("
        for name, value in node.arguments:
            if node.function != "list":
                yield name
            yield from _clues_in(value)
    elif not isinstance(node, Constants) or any(mark in node.text for mark in ("L", "TRUE", "_")):
        yield "R only"
