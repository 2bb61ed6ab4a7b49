"""Which cells to keep of each draw."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from bmodel.dsl.binding.build import BoundModel
from bmodel.dsl.binding.expressions.lowering import Lowering
from bmodel.dsl.binding.labelling.labels import index_text, result_labels, with_quotes
from bmodel.dsl.ir.flow import Flow, read_by
from bmodel.dsl.ir.graph import Frame
from bmodel.dsl.ir.memory import Memory
from bmodel.dsl.ir.rows import Ints, concat_indices
from bmodel.dsl.ir.values import Array
from bmodel.dsl.lowering.builder import Builder
from bmodel.dsl.lowering.inspection import elements
from bmodel.grammar import tree
from bmodel.grammar.errors import Code, ModelError
from bmodel.grammar.lexing import between_commas
from bmodel.grammar.parser import parse_expression
from bmodel.grammar.wording import did_you_mean

DEVIANCE = "deviance"

# The most elements that a variable may have, and be monitored by default.
_MOST_ELEMENTS = 20
_MOST_AT_THE_TOP = 200  # for unknowns whose priors are fixed
_USE_A_QUERY = "For an expression, use a query."


@dataclass(frozen=True)
class Monitors:
    """The columns of a run: the cells, then the expressions, and then the deviance."""

    cells: Ints
    deviance: bool = False
    # The number of elements of each variable that a default left out.
    left_out: dict[str, int] = field(default_factory=dict)
    expressions: tuple[str, ...] = ()  # each is the text of one number


def without_repeats(cells: Ints) -> Ints:
    """The cells in their order, each only where it first stands."""
    _, first_places = np.unique(cells, return_index=True)
    return cells[np.sort(first_places)]


def names_of(memory: Memory, cells: Ints) -> list[str]:
    """The name of each of these cells of variables, such as b[2,1]."""
    variables = list(memory.variables.values())
    owners = np.searchsorted([variable.start for variable in variables], cells, side="right") - 1
    names = np.empty(len(cells), dtype=object)
    for owner in np.unique(owners):
        variable = variables[owner]
        own = owners == owner
        if not variable.shape:
            names[own] = variable.name
            continue
        places = np.unravel_index(cells[own] - variable.start, variable.shape, order="F")
        indices = (np.column_stack(places) + 1).tolist()
        names[own] = [f"{variable.name}[{','.join(map(str, row))}]" for row in indices]
    return list(names)


def labelled_names(bound: BoundModel, cells: Ints) -> list[str]:
    """The cells' names, with the text of each index that a text column stands for."""
    shown = []
    for name in names_of(bound.graph.memory, cells):
        variable, _, indices = name.rstrip("]").partition("[")
        at = [int(index) - 1 for index in indices.split(",") if index]
        labels = [bound.scope.labels.get((variable, axis), ()) for axis in range(len(at))]
        shown.append(f"{variable}[{index_text(at, labels)}]" if at else name)
    return shown


def element_names(
    bound: BoundModel, node: tree.Expression, cells: Ints, chosen: Ints, labelled: bool = True
) -> list[str]:
    """The names of some elements, counted in C order, of an expression that was given `cells`."""
    memory = bound.graph.memory
    own = cells.ravel()[chosen]
    if all(map(memory.variable_at, own)):
        return labelled_names(bound, own) if labelled else names_of(memory, own)
    text = node.span.text
    labels = result_labels(node, bound.scope) if labelled else ()
    places = np.argwhere(np.ones(cells.shape))[chosen].tolist()
    return [f"({text})[{index_text(at, labels)}]" if at else text for at in places]


def cells_named(bound: BoundModel, text: str) -> Ints:
    """The defined cells of a variable or of a part of one, row by row."""

    def refusal(reason: str, code: Code, hint: str = "") -> ModelError:
        return ModelError(f"cannot monitor {text}: {reason}", hint=hint, code=code)

    memory = bound.graph.memory
    node = with_quotes(parse_expression(text, "monitor"), bound.scope)
    root = node.base if isinstance(node, tree.Index) else node
    if not isinstance(root, tree.Name):
        raise refusal("give a variable or some of its elements", Code.OPTION, _USE_A_QUERY)
    for part in tree.walk(node):
        if isinstance(part, tree.Name) and part.name not in memory.variables:
            guess = did_you_mean(part.name, memory.variables)
            raise refusal(f"the model has no variable {part.name}.{guess}", Code.UNDEFINED)
    cells = memory.variables[root.name].cells.ravel()
    if isinstance(node, tree.Index):
        scratch = replace(bound.scope, builder=Builder(memory.copy()))
        _, where = Lowering.over(scratch, Frame()).locate(node)
        if elements(where).op != "load" or (isinstance(where, Array) and where.choice):
            raise refusal("its index is random", Code.OPTION, _USE_A_QUERY)
        cells = cells[np.isin(cells, elements(where).array)]
    is_hole = memory.known[cells] & np.isnan(memory.values[cells])
    if is_hole.all():
        raise refusal("it is never defined", Code.UNDEFINED)
    return cells[~is_hole]


def chosen_monitors(bound: BoundModel, texts: Sequence[str]) -> Monitors:
    """The monitors that the user names. A model's own `deviance` hides the built-in one."""
    texts = [part for text in texts for part in between_commas(text)]
    deviance = DEVIANCE in texts and DEVIANCE not in bound.graph.memory.variables
    if deviance:
        texts = [text for text in texts if text != DEVIANCE]
    cells = concat_indices(cells_named(bound, text) for text in texts)
    return Monitors(without_repeats(cells), deviance)


def default_monitors(bound: BoundModel) -> Monitors:
    """The parameters, and what the model computes for its own sake, unless they are large."""
    kept = []
    left_out = {}
    for name, cells, most in _candidates(bound):
        if len(cells) <= most:
            kept.append(cells)
        else:
            left_out[name] = len(cells)
    if not any(map(len, kept)) and left_out:
        smallest = min(left_out, key=left_out.__getitem__)
        del left_out[smallest]
        kept = [cells_named(bound, smallest)]
    return Monitors(concat_indices(kept), left_out=left_out)


def _candidates(bound: BoundModel) -> Iterator[tuple[str, Ints, int]]:
    """Each variable that is of interest, its cells that vary, and the most that may be kept."""
    graph = bound.graph
    memory = graph.memory
    flow = Flow(graph.steps, memory.size)
    unknown = graph.mask(graph.state)
    random = flow.below(unknown)
    feeds_a_node = flow.above(read_by(memory.size, graph.nodes))
    has_random_prior = graph.mask(*(node.cells for node in graph.nodes if node.reads(random).any()))
    read_elsewhere = {
        name.name
        for each in bound.relations
        for name in each.right_names()
        if name.name != each.target.name
    }
    for name in dict.fromkeys(each.target.name for each in bound.relations):
        if name not in memory.variables:
            continue
        cells = memory.variables[name].cells.ravel()
        cells = cells[~memory.known[cells]]
        if unknown[cells].any():
            yield name, cells, _MOST_ELEMENTS if has_random_prior[cells].any() else _MOST_AT_THE_TOP
            continue
        # A step on the way, such as a linear predictor, is of no interest.
        is_predictor = len(cells) > 1 and feeds_a_node[cells].any()
        is_large_step = len(cells) > _MOST_ELEMENTS and name in read_elsewhere
        if not is_predictor and not is_large_step:
            yield name, cells, _MOST_ELEMENTS
