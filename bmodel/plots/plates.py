"""A model's graph with its plates, drawn without Graphviz."""

from typing import TYPE_CHECKING, Any

import numpy as np

from bmodel.dsl.explain.diagram import PlateDiagram, Role
from bmodel.dsl.ir.rows import Floats
from bmodel.grammar.errors import Code, ModelError
from bmodel.plots.figures import INK, Plot, panels, plain
from bmodel.plots.layout import PADDING, Box, lay_out

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_NODES = 300
BENDS = (0, 0.12, -0.12, 0.25, -0.25, 0.4, -0.4, 0.6, -0.6)  # of an edge, as shares of its length
CLEARANCE = 0.04  # inches, between an edge and a node that it passes
PLAIN: dict[str, Any] = {"facecolor": "white", "edgecolor": INK, "zorder": 2}
STYLES: dict[Role, dict[str, Any]] = {
    "unknown": {},
    "observed": {"facecolor": "#d5d5d5"},
    "computed": {"linestyle": "--"},
    "constant": {"edgecolor": "#808080"},
}


def _bend(start: Box, end: Box, others: Floats) -> float:
    """The least of `BENDS` with which an edge runs through the fewest of the other nodes."""
    a, b = np.array(start[:2]), np.array(end[:2])
    t = np.linspace(0, 1, 40)[:, None, None]
    crossed = []
    for bend in BENDS:
        # This is matplotlib's arc3, whose y grows upward.
        control = (a + b) / 2 - bend * np.array([b[1] - a[1], a[0] - b[0]])
        points = (1 - t) ** 2 * a + 2 * t * (1 - t) * control + t**2 * b
        inside = np.abs(points - others[:, :2]) < others[:, 2:] / 2 + CLEARANCE
        crossed.append(inside.all(axis=2).any(axis=0).sum())
    return BENDS[int(np.argmin(crossed))]


def _draw_plate(axes: "Axes", box: Box, heading: str) -> None:
    from matplotlib.patches import FancyBboxPatch

    corner = box.x - box.width / 2, box.y - box.height / 2
    shape = "round,pad=0,rounding_size=0.08"
    axes.add_patch(FancyBboxPatch(corner, *box[2:], shape, fill=False, lw=0.7, color="#555555"))
    foot = corner[0] + box.width - PADDING / 2, corner[1] + box.height - PADDING / 3
    axes.text(*foot, plain(heading, 200), ha="right", va="bottom", fontsize=8, color="#555555")


def plates_plot(diagram: PlateDiagram) -> Plot:
    if len(diagram.vertices) > MOST_NODES:
        message = f"a graph of more than {MOST_NODES} variables needs Graphviz"
        hint = "Install it with apt, brew or conda: the package is called graphviz."
        raise ModelError(message, hint=hint, code=Code.ENVIRONMENT)
    boxes = lay_out(diagram)
    whole = boxes.pop(())
    with panels(size=(whole.width, whole.height)) as (plot, (axes,)):
        from matplotlib.patches import Ellipse, FancyArrowPatch, Rectangle

        plot.figure.set_layout_engine("none")
        axes.set_position((0, 0, 1, 1))
        axes.set(xlim=(0, whole.width), ylim=whole.y + np.array([0.5, -0.5]) * whole.height)
        axes.set_axis_off()
        for plate, box in boxes.items():
            if not isinstance(plate, str):
                _draw_plate(axes, box, plate[-1])
        shapes = {}
        for name, vertex in diagram.vertices.items():
            x, y, width, height = boxes[name]
            style = PLAIN | STYLES[vertex.role]
            if vertex.role == "constant":
                corner = x - width / 2, y - height / 2
                shapes[name] = axes.add_patch(Rectangle(corner, width, height, **style))
            else:
                shapes[name] = axes.add_patch(Ellipse((x, y), width, height, **style))
            label = "\n".join(plain(line, 200) for line in vertex.label)
            axes.text(x, y, label, ha="center", va="center")
        for parent, child, is_computed in diagram.edges:
            start, end = boxes[parent], boxes[child]
            others = [boxes[name] for name in shapes if name not in (parent, child)]
            bend = _bend(start, end, np.reshape(others, (-1, 4)))
            ends = start[:2], end[:2]
            if parent == child:  # a loop, beside the node
                right = start.x + start.width / 2 - CLEARANCE
                ends = (right, start.y - start.height / 4), (right, start.y + start.height / 4)
                bend = -1.4
            arrow = FancyArrowPatch(
                *ends,
                arrowstyle="-|>",
                connectionstyle=f"arc3,rad={bend}",
                patchA=shapes[parent],
                patchB=shapes[child],
                shrinkA=0,
                shrinkB=0,
                mutation_scale=10,
                color="#808080" if is_computed else INK,
                lw=0.8,
            )
            axes.add_patch(arrow)
    return plot
