"""A model's graph in Graphviz's DOT language, with a plate for each loop. It needs no data."""

from collections import defaultdict
from collections.abc import Collection, Iterator

from bmodel.dsl.binding.placement import Nested, flatten, names_in
from bmodel.grammar import tree

Plate = tuple[str, ...]
"""The headings of some nested loops. Loops with the same heading share a plate."""

STYLES = {
    "unknown": "shape=ellipse",
    "observed": 'shape=ellipse, style=filled, fillcolor="#d5d5d5"',
    "computed": "shape=ellipse, style=dashed",
    "constant": 'shape=box, height=0.3, width=0.3, color="#808080"',
}


def quoted(*lines: str) -> str:
    safe = (line.replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;") for line in lines)
    return '"' + "\\n".join(safe) + '"'


def plate_of(nested: Nested, counters: Collection[str]) -> Plate:
    """The loops down to the innermost of these counters."""
    loops = [part for part, _ in nested.path if isinstance(part, tree.Loop)]
    depth = max((k + 1 for k, loop in enumerate(loops) if loop.counter.name in counters), default=0)
    return tuple(f"{loop.counter.name} in {loop.over.span.text}" for loop in loops[:depth])


def defined_node(relations: list[Nested], observed: bool) -> tuple[Plate, list[str], str]:
    """A variable with several relations is drawn once, where the deepest of them is."""
    deepest = max(relations, key=lambda each: len(each.counters))
    laws = [
        r.distribution.name for each in relations if isinstance(r := each.relation, tree.Stochastic)
    ]
    kind = "computed" if not laws else "observed" if observed else "unknown"
    target = deepest.target
    text = target.name + "".join(target.span.text.partition("[")[1:]).removesuffix(")")
    return (
        plate_of(deepest, deepest.counters),
        [text, *[", ".join(dict.fromkeys(laws))] * bool(laws)],
        kind,
    )


def constant_node(name: str, readers: list[Nested]) -> tuple[Plate, list[str], str]:
    """It lies in a plate if every reader indexes it by that plate's own counter."""
    places = {}
    for nested in readers:
        for node in tree.walk(nested.relation):
            if (
                isinstance(node, tree.Index)
                and isinstance(node.base, tree.Name)
                and node.base.name == name
            ):
                direct = {slot.name for slot in node.slots if isinstance(slot, tree.Name)}
                places[plate_of(nested, direct)] = node.span.text
    plate, text = places.popitem() if len(places) == 1 else ((), name)
    return plate, [text if plate else name], "constant"


def parents_of(nested: Nested) -> list[str]:
    """Less the names that only say how long a range is."""
    right = tree.children(nested.relation)[1:]
    ranges = [n for n in tree.walk(*right) if isinstance(n, tree.Call) and n.name == ":"]
    sizes = set(names_in(ranges, set()))
    return list(dict.fromkeys(each.name for each in nested.right_names() if each not in sizes))


def plate_lines(plate: Plate, members: dict[Plate, list[str]], depth: int = 1) -> Iterator[str]:
    indent = "  " * depth
    yield from (indent + line for line in members.get(plate, ()))
    for inner in dict.fromkeys(
        each[: len(plate) + 1] for each in members if each[: len(plate)] == plate and each != plate
    ):
        yield f"{indent}subgraph {quoted('cluster ' + ' / '.join(inner))} {{"
        yield f"{indent}  label={quoted(inner[-1])}; labelloc=b; labeljust=r; style=rounded"
        yield from plate_lines(inner, members, depth + 1)
        yield f"{indent}}}"


def dot_of(program: tree.Program, observed: Collection[str], constants: bool = True) -> str:
    defining, readers = defaultdict[str, list[Nested]](list), defaultdict[str, list[Nested]](list)
    for nested in flatten(program.model):
        defining[nested.target.name].append(nested)
        for name in parents_of(nested):
            readers[name].append(nested)
    observed = {*observed, *(each.target.name for each in flatten(program.data))}
    nodes = {name: defined_node(own, name in observed) for name, own in defining.items()}
    nodes |= {
        name: constant_node(name, own)
        for name, own in readers.items()
        if constants and name not in defining
    }
    members = defaultdict[Plate, list[str]](list)
    for name, (plate, label, kind) in nodes.items():
        members[plate].append(f"{quoted(name)} [label={quoted(*label)}, {STYLES[kind]}]")
    edges = (
        f"  {quoted(name)} -> {quoted(each.target.name)}"
        + " [style=dashed]" * isinstance(each.relation, tree.Deterministic)
        for name, own in readers.items()
        if name in nodes
        for each in own
    )
    fonts = '  graph [fontname="Helvetica", fontsize=11]; node [fontname="Helvetica", fontsize=12]'
    return "\n".join(
        ["digraph model {", fonts, *plate_lines((), members), *dict.fromkeys(edges), "}"]
    )
