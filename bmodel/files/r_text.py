"""R dump files, and the list(...) files of BUGS and of R's dput."""

from collections.abc import Iterator

from bmodel.files.merging import Contents, Variables
from bmodel.files.r_evaluator import evaluate
from bmodel.files.r_objects import RObject, member_variables, r_variables, sets_among
from bmodel.grammar.errors import ModelError
from bmodel.grammar.r_data import Application, Constants, Node, parse_r_data
from bmodel.grammar.source import Source


def read_r_text(source: Source) -> Contents:
    entries = parse_r_data(source)
    assigned = [(entry.name, evaluate(entry.value)) for entry in entries if entry.operator]
    variables = r_variables(assigned, source.name)
    marks = []
    if any(entry.operator == "<-" for entry in entries):
        marks.append(("jags", f"{source.name} is an R dump"))
    sets = sets_among((value for _, value in assigned), source.name)
    for node in (entry.value for entry in entries if not entry.operator):
        if is_bugs := not is_from_dput(node):
            marks.append(("openbugs", f"{source.name} is a list(...) file"))
        value = evaluate(node, is_bugs)
        own_sets = sets_among([value], source.name)
        sets += own_sets
        if value.members() or not own_sets:
            variables += list_variables(node, value)
    return Contents(variables, tuple(marks), sets)


def list_variables(node: Node, value: RObject) -> Variables:
    if not value.members() and not (isinstance(value.content, list) and not value.content):
        hint = "Write list(N = 3, y = c(1, 2, 3))."
        raise ModelError("every value here needs a name", node.span, hint=hint)
    return member_variables(value, node.span.source.name)


def is_from_dput(node: Node) -> bool:
    """Whether a list has no .Data, which R never writes, and something that BUGS cannot read."""
    clues = set(clues_in(node))
    bugs_words = {"", "list(", "c(", "structure(", ".Dim"}
    return ".Data" not in clues and not clues <= bugs_words


def clues_in(node: Node) -> Iterator[str]:
    """Yield the functions, the attributes' names, and the kinds of value that only R has."""
    if isinstance(node, Application):
        yield f"{node.function}("
        for name, value in node.arguments:
            if node.function != "list":
                yield name
            yield from clues_in(value)
    elif not isinstance(node, Constants) or any(mark in node.text for mark in ("L", "TRUE", "_")):
        yield "R only"
