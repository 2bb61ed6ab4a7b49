"""The order of a few things that depend on each other, such as steps or variables."""

from collections.abc import Iterable, Sequence


def components(parents: Sequence[Iterable[int]]) -> list[tuple[list[int], bool]]:
    """The strongly connected components of 0..n-1, parents first, and whether each is a cycle."""
    graph = {unit: sorted(set(above)) for unit, above in enumerate(parents)}
    order = _parents_first(graph)
    if len(order) == len(graph):
        return [([unit], unit in graph[unit]) for unit in order]
    members = {min(units): sorted(units) for units in _strong_components(graph)}
    leader_of = {unit: leader for leader, units in members.items() for unit in units}
    merged = {
        leader: sorted({leader_of[parent] for unit in members[leader] for parent in graph[unit]})
        for leader in sorted(members)
    }
    return [(members[leader], leader in merged[leader]) for leader in _parents_first(merged)]


def _parents_first(graph: dict[int, list[int]]) -> list[int]:
    """The units that no cycle of two or more leads to, each after its parents (Kahn's method)."""
    children: dict[int, list[int]] = {}
    waiting = dict.fromkeys(graph, 0)
    for unit, above in graph.items():
        children.setdefault(unit, [])
        for parent in above:
            if parent != unit:
                children.setdefault(parent, []).append(unit)
                waiting[unit] += 1
    order = [unit for unit in children if not waiting[unit]]
    for unit in order:  # it grows
        for child in children[unit]:
            waiting[child] -= 1
            if not waiting[child]:
                order.append(child)
    return order


def _depth_first(graph: dict[int, list[int]], root: int, seen: set[int]) -> list[int]:
    """The units that the root leads to and that are not yet seen, in the order of their finish."""
    if root in seen:
        return []
    seen.add(root)
    finished = []
    path = [(root, iter(graph[root]))]
    while path:
        unit, others = path[-1]
        following = next((other for other in others if other not in seen), None)
        if following is None:
            finished.append(unit)
            path.pop()
        else:
            seen.add(following)
            path.append((following, iter(graph[following])))
    return finished


def _strong_components(graph: dict[int, list[int]]) -> list[list[int]]:
    """The sets of units that all lead to each other (Kosaraju's method).

    SciPy has this too, but takes longer to import than a small model takes to fit.
    """
    children: dict[int, list[int]] = {unit: [] for unit in graph}
    for unit, above in graph.items():
        for parent in above:
            children[parent].append(unit)
    seen: set[int] = set()
    finished = [unit for root in graph for unit in _depth_first(graph, root, seen)]
    seen.clear()
    return [units for root in reversed(finished) if (units := _depth_first(children, root, seen))]
