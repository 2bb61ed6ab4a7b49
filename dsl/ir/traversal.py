"""Walks over element-level graphs. They are sequential by nature, so they run as native code."""

from typing import NamedTuple

import numpy as np

from bmodel.dsl.ir import rows
from bmodel.stdlib.native.abi import Function, IntPointer, Reals, unpack
from bmodel.stdlib.native.compiled import task


class _Walk(NamedTuple):
    """The job of a walk. Vertex i's neighbours are neighbours[starts[i]:starts[i + 1]]."""

    starts: IntPointer
    neighbours: IntPointer
    result: Reals  # for each vertex
    waiting: Reals  # the parents that each vertex still waits for
    queue: Reals


def topological_levels(memory: Reals, job: IntPointer, count: int) -> float:
    """Visit each vertex once no more than its `waiting` parents have been, counting the steps."""
    walk = unpack(_Walk, memory, job)
    queued = 0
    for i in range(count):
        walk.result[i] = 0
        if walk.waiting[i] == 0:
            walk.queue[queued] = i
            queued += 1
    done = 0
    while done < queued:
        i = int(walk.queue[done])
        done += 1
        for place in range(walk.starts[i], walk.starts[i + 1]):
            j = walk.neighbours[place]
            walk.waiting[j] -= 1
            if walk.waiting[j] == 0:
                walk.result[j] = walk.result[i] + 1
                walk.queue[queued] = j
                queued += 1
    for i in range(count):
        if walk.waiting[i] > 0:
            walk.result[i] = -1
    return 0.0


def greedy_colouring(memory: Reals, job: IntPointer, count: int) -> float:
    """Give each vertex in turn the least colour that no earlier neighbour has."""
    walk = unpack(_Walk, memory, job)
    taken_for = walk.queue
    for i in range(count):
        taken_for[i] = -1
    for i in range(count):
        for place in range(walk.starts[i], walk.starts[i + 1]):
            if walk.neighbours[place] < i:
                taken_for[int(walk.result[walk.neighbours[place]])] = i
        colour = 0
        while taken_for[colour] == i:
            colour += 1
        walk.result[i] = colour
    return 0.0


def _walk_natively(
    function: Function, waiting: rows.Ints, sources: rows.Ints, targets: rows.Ints
) -> rows.Ints:
    """Run a walk over these edges, and return each vertex's result."""
    count = len(waiting)
    memory = np.concatenate([np.zeros(count), waiting, np.zeros(count)], dtype=np.float64)
    starts = np.append(0, np.cumsum(np.bincount(sources, minlength=count)))
    neighbours = targets[np.argsort(sources, kind="stable")]
    fields = {"result": 0, "waiting": count, "queue": 2 * count}
    task(function, _Walk, starts=starts, neighbours=neighbours, **fields)(memory, count)
    return rows.ints(memory[:count])


def levels(count: int, sources: rows.Ints, targets: rows.Ints) -> rows.Ints:
    """The longest path to each vertex, or -1 where a cycle leads to it."""
    return _walk_natively(
        topological_levels, np.bincount(targets, minlength=count), sources, targets
    )


def reach(marked: rows.Mask, sources: rows.Ints, targets: rows.Ints) -> rows.Mask:
    """The marked vertices, and all to which a path leads from one."""
    return _walk_natively(topological_levels, rows.ints(~marked), sources, targets) >= 0


def colours(count: int, first: rows.Ints, second: rows.Ints) -> rows.Ints:
    """Colour the vertices greedily, so that the ends of each edge differ."""
    if not len(first):
        return np.zeros(count, dtype=np.int64)
    later = np.maximum(first, second)
    earlier = np.minimum(first, second)
    return _walk_natively(greedy_colouring, np.zeros(count, dtype=np.int64), later, earlier)
