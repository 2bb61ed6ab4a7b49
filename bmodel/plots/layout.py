"""Where the nodes and plates of a model's graph go, if Graphviz is not there to say.

Nodes lie in rows, with parents above their children. A plate is a block that nothing else enters.
Within it, each node or inner plate moves toward its neighbours as far as the others let it.
Lengths are in inches, and y grows downward.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import combinations
from typing import NamedTuple

import numpy as np

from bmodel.dsl.explain.diagram import Plate, PlateDiagram

LETTER = 0.078  # the width of one
LINE = 0.17  # the height of one
GAP = 0.22  # between neighbours in a row
ROW_GAP = 0.42
PADDING = 0.12  # inside a plate
HEADING = 0.16  # the room for a plate's heading, at its foot
ROUNDS = 12  # of moving toward the neighbours


class Box(NamedTuple):
    """A rectangle, by its centre."""

    x: float
    y: float
    width: float
    height: float


@dataclass(eq=False)
class _Block:
    """A node, or a plate with the blocks inside it."""

    key: str | Plate
    first: int  # row
    last: int
    width: float
    inner: list["_Block"] = field(default_factory=list)
    left: float = 0  # from the left of the block around it

    def walk(self, origin: float = 0) -> Iterator[tuple["_Block", float]]:
        """It and all within, each with its centre."""
        yield self, origin + self.left + self.width / 2
        for block in self.inner:
            yield from block.walk(origin + self.left)

    def margins(self) -> tuple[float, float]:
        """How far it reaches above the nodes of its first row, and below those of its last."""
        if not self.inner:
            return 0, 0
        above = max(each.margins()[0] for each in self.inner if each.first == self.first)
        below = max(each.margins()[1] for each in self.inner if each.last == self.last)
        return above + PADDING, below + PADDING / 2 + HEADING


def _rows_of(diagram: PlateDiagram) -> dict[str, int]:
    """Each node just above its highest child. An edge that would close a cycle is passed over."""
    children: dict[str, list[str]] = {name: [] for name in diagram.vertices}
    for parent, child, _ in diagram.edges:
        children[parent].append(child)
    heights: dict[str, int] = {}
    entered = set()
    # Starting from the roots, the edge that is passed over is the one that leads back up.
    waiting = sorted(children, key={edge.child for edge in diagram.edges}.__contains__)[::-1]
    while waiting:
        name = waiting[-1]
        entered.add(name)
        if unseen := [each for each in children[name] if each not in entered]:
            waiting.append(unseen[0])
        else:
            below = (heights.get(each, -1) for each in children[name])
            heights.setdefault(waiting.pop(), 1 + max(below, default=-1))
    top = max(heights.values())
    rows = {name: top - height for name, height in heights.items()}
    for name in (name for name, own in children.items() if not own):  # a leaf rises to its parents
        above = [rows[edge.parent] for edge in diagram.edges if edge.child == name]
        rows[name] = 1 + max(above, default=-1)
    return rows


def _size_of(lines: list[str], is_box: bool) -> tuple[float, float]:
    width = LETTER * max(map(len, lines))
    height = LINE * len(lines)
    return (width + 0.16, height + 0.1) if is_box else (1.2 * width + 0.26, 1.3 * height + 0.1)


def _block_of(plate: Plate, members: list[tuple[Plate, _Block]]) -> _Block:
    """The plate's block, from each node inside it with the plate that it belongs to."""
    depth = len(plate) + 1
    inner = [block for own, block in members if own == plate]
    for deeper in dict.fromkeys(own[:depth] for own, _ in members if own != plate):
        inner.append(_block_of(deeper, [each for each in members if each[0][:depth] == deeper]))
    return _Block(plate, min(b.first for b in inner), max(b.last for b in inner), 0, inner)


def _arrange(plate: _Block, wishes: dict[str | Plate, float]) -> None:
    """Put the plate's blocks side by side, each as near as may be to the centre that it wishes."""
    for block in plate.inner:
        if block.inner:
            _arrange(block, wishes)
    order = sorted(plate.inner, key=lambda block: wishes[block.key])
    beside = [
        (a, b)
        for (a, left), (b, right) in combinations(enumerate(order), 2)
        if left.first <= right.last and right.first <= left.last
    ]
    widths = np.array([block.width for block in order])
    pushed_right = np.array([wishes[block.key] for block in order]) - widths / 2
    pushed_left = pushed_right.copy()
    for a, b in beside:
        pushed_right[b] = max(pushed_right[b], pushed_right[a] + widths[a] + GAP)
    for a, b in beside[::-1]:
        pushed_left[a] = min(pushed_left[a], pushed_left[b] - widths[a] - GAP)
    lefts = (pushed_left + pushed_right) / 2  # both keep all blocks apart, so their mean does
    lefts += PADDING - lefts.min()
    for block, left in zip(order, lefts.tolist(), strict=True):
        block.left = left
    heading = LETTER * len(plate.key[-1]) + PADDING if plate.key else 0
    plate.width = max((lefts + widths).max(), heading) + PADDING


def _wishes_of(root: _Block, neighbours: dict[str, set[str]]) -> dict[str | Plate, float]:
    """For each block, a centre halfway to where its edges to the outside would be shortest."""
    centres = {block.key: centre for block, centre in root.walk()}
    wishes = {}
    for block, centre in root.walk():
        names = {each.key for each, _ in block.walk() if isinstance(each.key, str)}
        pulls = [
            centres[b] - centres[a] for a in sorted(names) for b in sorted(neighbours[a] - names)
        ]
        wishes[block.key] = centre + (float(np.mean(pulls)) / 2 if pulls else 0)
    return wishes


def lay_out(diagram: PlateDiagram) -> dict[str | Plate, Box]:
    """A box for each node, by its name, and for each plate. That of () is around them all."""
    vertices = diagram.vertices
    if not vertices:
        return {(): Box(0.5, 0.5, 1, 1)}
    rows = _rows_of(diagram)
    sizes = {name: _size_of(x.label, x.role == "constant") for name, x in vertices.items()}
    nodes = [
        (x.plate, _Block(name, rows[name], rows[name], sizes[name][0]))
        for name, x in vertices.items()
    ]
    root = _block_of((), nodes)
    neighbours: dict[str, set[str]] = {name: set() for name in vertices}
    for parent, child, _ in diagram.edges:
        neighbours[parent].add(child)
        neighbours[child].add(parent)
    for _ in range(ROUNDS):
        _arrange(root, _wishes_of(root, neighbours))

    tallest = max(height for _, height in sizes.values())
    blocks = [block for block, _ in root.walk()]
    tops = np.zeros(root.last + 2)
    for row in range(root.first, root.last):
        below = max((b.margins()[1] for b in blocks if b.last == row), default=0)
        above = max((b.margins()[0] for b in blocks if b.first == row + 1), default=0)
        tops[row + 1] = tops[row] + tallest + max(ROW_GAP, below + above + PADDING)
    boxes = {}
    for block, x in root.walk():
        above, below = block.margins()
        top = tops[block.first] - above
        bottom = tops[block.last] + tallest + below
        height = sizes[block.key][1] if isinstance(block.key, str) else bottom - top
        boxes[block.key] = Box(x, (top + bottom) / 2, block.width, height)
    return boxes
