from itertools import combinations
from pathlib import Path

import pytest

import bmodel
from bmodel.dsl.explain.diagram import plate_diagram
from bmodel.plots.layout import lay_out

EXAMPLES = sorted((Path(__file__).parents[2] / "examples" / "field").glob("*.bmodel"))
CYCLE = (
    "model { for (t in 2:9) { a[t] ~ dnorm(b[t - 1], s)  b[t] <- a[t] + b[t - 1] }  s ~ dexp(1) }"
)


def overlap(a, b):
    return 2 * abs(a.x - b.x) < a.width + b.width and 2 * abs(a.y - b.y) < a.height + b.height


def holds(a, b):
    return 2 * abs(a.x - b.x) < a.width - b.width and 2 * abs(a.y - b.y) < a.height - b.height


@pytest.mark.parametrize("text", [CYCLE, *(path.read_text() for path in EXAMPLES)], ids=len)
def test_a_plate_holds_its_own_nodes_and_nothing_else_overlaps(text):
    diagram = plate_diagram(bmodel.parse(text), ())
    boxes = lay_out(diagram)
    paths = {key: key for key in boxes} | {
        name: (*vertex.plate, name) for name, vertex in diagram.vertices.items()
    }
    for a, b in combinations(sorted(boxes, key=lambda key: len(paths[key])), 2):
        if paths[b][: len(paths[a])] == paths[a]:
            assert holds(boxes[a], boxes[b])
        else:
            assert not overlap(boxes[a], boxes[b])


def test_parents_are_above_their_children():
    diagram = plate_diagram(
        bmodel.parse("model { y ~ dnorm(m, s)  m ~ dnorm(0, s)  s ~ dexp(1) }"), ()
    )
    boxes = lay_out(diagram)
    assert boxes["s"].y < boxes["m"].y < boxes["y"].y
