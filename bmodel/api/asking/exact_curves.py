"""The laws of an exact posterior, as curves to draw."""

from collections.abc import Iterator, Sequence

import numpy as np

from bmodel.dsl.binding.build import BoundModel
from bmodel.dsl.exact.quantity import Quantity, QuantityReader
from bmodel.dsl.exact.refusal import NoExactAnswer, require
from bmodel.dsl.exact.solution import Solution
from bmodel.dsl.ir.rows import Floats, Ints, ints
from bmodel.dsl.quantities.monitors import default_monitors, element_names, labelled_names
from bmodel.dsl.quantities.queries import add_expressions, parse_text
from bmodel.plots.figures import Plot
from bmodel.plots.scalars import MOST_BARS, Curve, Scalar, each_scalar

POINTS = 300  # of a curve
MOST_WORK = 1  # simple integrals for each point, beyond which draws give a picture much sooner
MOST_PANELS = 12
TAIL = 2e-4  # the probability that may lie beyond each end of a curve


def quantities(
    bound: BoundModel, solution: Solution, text: str, elements: Ints
) -> Iterator[Quantity | None]:
    """The laws of some elements of an expression, counted in C order. None where there is none."""
    lowered = add_expressions(bound, [parse_text(text)], holes=True)
    reader = QuantityReader(solution, lowered.memory, lowered.steps)
    for cell in lowered.cells[0].ravel()[elements].tolist():
        try:
            yield reader.quantity(cell)
        except NoExactAnswer:
            yield None


def _points_for(quantity: Quantity) -> Floats:
    """Points that span nearly all of a law, but not all of a heavy tail."""
    least, low, high, most = quantity.quantile(np.array([TAIL, 0.05, 0.95, 1 - TAIL]))
    reach = 1.5 * (high - low)
    return np.linspace(max(least, low - reach), min(most, high + reach), POINTS)


def curve_of(quantity: Quantity | None, at: Floats | None = None) -> Curve | None:
    """The law, if it can be had quickly and is no constant. A density is found `at` any points."""
    if quantity is None:
        return None
    try:
        require(quantity.named or quantity.work <= MOST_WORK, "it takes too many integrals")
        form = quantity.named.text if quantity.named else ""
        if not quantity.discrete:
            at = _points_for(quantity) if at is None else at
            with np.errstate(all="ignore"):
                heights = quantity.density(at)
            require(at[0] < at[-1] and np.isfinite(heights).all(), "it has no curve")
            return Curve(at, heights, False, form)
        values = quantity.atoms.values
        masses = quantity.atoms.probabilities
        require(len(values) > 1, "it is constant")
        shown = (masses >= TAIL * masses.max()) | (len(values) <= MOST_BARS)
        shown[np.argsort(masses)[-2:]] = True
        return Curve(values[shown], masses[shown], True, form)
    except NoExactAnswer:
        return None


def exact_plot(bound: BoundModel, solution: Solution, texts: Sequence[str]) -> Plot:
    """A panel for each element of the expressions, or else of the default monitors."""
    scalars: list[Scalar] = []
    missing = 0
    for text in texts or labelled_names(bound, default_monitors(bound).cells):
        expression = parse_text(text)
        room = MOST_PANELS - len(scalars)
        (cells,) = add_expressions(bound, [expression], holes=True).cells if room else [ints(0)]
        elements = np.arange(min(cells.size, room))
        missing += cells.size
        if not room:
            continue
        names = element_names(bound, expression, cells, elements)
        for name, each in zip(names, quantities(bound, solution, text, elements), strict=True):
            if curve := curve_of(each):
                scalars.append(Scalar(name, np.zeros((1, 0)), exact=curve))
                missing -= 1
    require(scalars, "no exact curve can be had quickly here, so plot a fit's draws instead")
    note = f"{len(scalars):,} of {len(scalars) + missing:,} are shown." if missing else ""
    return each_scalar("density", scalars, note)
