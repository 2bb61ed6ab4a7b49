"""A model's graph with a plate for each loop, and its text in DOT. It needs no data."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from typing import Literal, NamedTuple

from bmodel.dsl.binding.functionals import is_function_name
from bmodel.dsl.binding.relations import Nested, flatten, names_in
from bmodel.grammar import tree

Plate = tuple[str, ...]
"""The headings of some nested loops. Loops with the same heading share a plate."""

Role = Literal["unknown", "observed", "computed", "constant"]

_STYLES: dict[Role, str] = {
    "unknown": "shape=ellipse",
    "observed": 'shape=ellipse, style=filled, fillcolor="#d5d5d5"',
    "computed": "shape=ellipse, style=dashed",
    "constant": 'shape=box, height=0.3, width=0.3, color="#808080"',
}
_FONTS = '  graph [fontname="Helvetica", fontsize=11]; node [fontname="Helvetica", fontsize=12]'


class Vertex(NamedTuple):
    """How one variable is drawn."""

    plate: Plate
    label: list[str]  # its lines
    role: Role


class Edge(NamedTuple):
    parent: str
    child: str
    is_computed: bool  # by a `<-`


class PlateDiagram(NamedTuple):
    """What is drawn of a model, whatever draws it."""

    vertices: dict[str, Vertex]
    edges: list[Edge]


def plate_diagram(
    program: tree.Program, observed: Collection[str], constants: bool = True
) -> PlateDiagram:
    """The program's diagram. With `constants`, names that no relation defines are drawn too."""
    defining: dict[str, list[Nested]] = defaultdict(list)
    readers: dict[str, list[Nested]] = defaultdict(list)
    relations = list(flatten(program.model))
    hidden = {nested.target.name for nested in relations if nested.is_own_variable}
    for nested in (each for each in relations if not each.is_own_variable):
        defining[nested.target.name].append(nested)
        for name in (name for name in _parents_of(nested) if name not in hidden):
            readers[name].append(nested)
    observed = {*observed, *(each.target.name for each in flatten(program.data))}
    vertices = {name: _defined_vertex(own, name in observed) for name, own in defining.items()}
    for name, own in readers.items():
        if constants and name not in defining:
            vertices[name] = _constant_vertex(name, own)
    edges = (
        Edge(name, each.target.name, isinstance(each.relation, tree.Deterministic))
        for name, own in readers.items()
        if name in vertices
        for each in own
    )
    return PlateDiagram(vertices, list(dict.fromkeys(edges)))


def dot_of(diagram: PlateDiagram) -> str:
    """The diagram in Graphviz's DOT language."""
    members: dict[Plate, list[str]] = defaultdict(list)
    for name, (plate, label, role) in diagram.vertices.items():
        members[plate].append(f"{_quoted(name)} [label={_quoted(*label)}, {_STYLES[role]}]")
    edges = map(_edge_line, diagram.edges)
    return "\n".join(["digraph model {", _FONTS, *_plate_lines((), members), *edges, "}"])


def _parents_of(nested: Nested) -> list[str]:
    """The names that the relation reads, less those that only say how long a range is."""
    _, *right = tree.children(nested.relation)
    ranges = [n for n in tree.walk(*right) if isinstance(n, tree.Call) and n.name == ":"]
    sizes = set(names_in(ranges, set()))
    return list(dict.fromkeys(each.name for each in nested.right_names() if each not in sizes))


def _defined_vertex(relations: list[Nested], observed: bool) -> Vertex:
    """A variable with several relations is drawn once, where the deepest of them is."""
    deepest = max(relations, key=lambda each: len(each.counters))
    plate = _plate_of(deepest, deepest.counters)
    _, bracket, indices = deepest.target.span.text.partition("[")
    text = deepest.target.name + bracket + indices.removesuffix(")")  # without any link function
    if is_function_name(deepest.target.name):
        text = deepest.target.span.text
    laws = dict.fromkeys(
        each.relation.distribution.name
        for each in relations
        if isinstance(each.relation, tree.Stochastic)
    )
    if not laws:
        return Vertex(plate, [text], "computed")
    return Vertex(plate, [text, ", ".join(laws)], "observed" if observed else "unknown")


def _constant_vertex(name: str, readers: list[Nested]) -> Vertex:
    """A constant lies in a plate if every reader indexes it by that plate's own counter."""
    texts = {}
    for nested in readers:
        for node in tree.walk(nested.relation):
            match node:
                case tree.Index(tree.Name(base), slots) if base == name:
                    counters = {slot.name for slot in slots if isinstance(slot, tree.Name)}
                    texts[_plate_of(nested, counters)] = node.span.text
    if len(texts) != 1 or () in texts:
        return Vertex((), [name], "constant")
    plate, text = texts.popitem()
    return Vertex(plate, [text], "constant")


def _plate_of(nested: Nested, counters: Collection[str]) -> Plate:
    """The loops down to the innermost of these counters."""
    loops = [part for part, _ in nested.path if isinstance(part, tree.Loop)]
    depth = max((k + 1 for k, loop in enumerate(loops) if loop.counter.name in counters), default=0)
    return tuple(f"{loop.counter.name} in {loop.over.span.text}" for loop in loops[:depth])


def _edge_line(edge: Edge) -> str:
    line = f"  {_quoted(edge.parent)} -> {_quoted(edge.child)}"
    return f"{line} [style=dashed]" if edge.is_computed else line


def _plate_lines(plate: Plate, members: dict[Plate, list[str]]) -> Iterator[str]:
    """The lines of a plate's own members, and then a cluster for each plate inside it."""
    depth = len(plate)
    indent = "  " * (depth + 1)
    yield from (indent + line for line in members.get(plate, ()))
    below = (each for each in members if len(each) > depth and each[:depth] == plate)
    for inner in dict.fromkeys(each[: depth + 1] for each in below):
        yield f"{indent}subgraph {_quoted('cluster ' + ' / '.join(inner))} {{"
        yield f"{indent}  label={_quoted(inner[-1])}; labelloc=b; labeljust=r; style=rounded"
        yield from _plate_lines(inner, members)
        yield f"{indent}}}"


def _quoted(*lines: str) -> str:
    """The lines as one of DOT's strings."""
    safe = (line.replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;") for line in lines)
    return '"' + "\\n".join(safe) + '"'
