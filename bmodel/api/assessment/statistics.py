"""The statistics of a predictive check: of all the rows at once, or of each group of them."""

from dataclasses import replace
from typing import Any

import numpy as np

from bmodel.api.assessment.selection import Selection
from bmodel.api.results.coordinates import VARIABLE, Record, before, columns_of
from bmodel.api.results.tabular import plain_values
from bmodel.dsl.binding.build import BoundModel
from bmodel.dsl.binding.expressions.lowering import Lowering
from bmodel.dsl.binding.labelling.axes import axis_links, is_from_start, propagate
from bmodel.dsl.binding.labelling.labels import with_quotes
from bmodel.dsl.ir.expr import Expr
from bmodel.dsl.ir.graph import Frame
from bmodel.dsl.ir.rows import Ints
from bmodel.dsl.ir.steps import Combine
from bmodel.dsl.ir.values import Array
from bmodel.dsl.lowering.formulas import operate
from bmodel.dsl.predictive.editing import edited
from bmodel.dsl.predictive.grafting import matching_cells
from bmodel.dsl.predictive.grouping import Groups, groups_along
from bmodel.dsl.predictive.replication import Outcomes
from bmodel.dsl.quantities.queries import add_expressions, parse_text
from bmodel.grammar import tree
from bmodel.grammar.errors import Code, ModelError
from bmodel.grammar.wording import listed

# The statistics of each observed array if the user names none, and how their rows are combined.
DEFAULT_STATISTICS: dict[str, Combine] = {"mean": "add", "sd": "add", "min": "min", "max": "max"}
# No user can write these names: the rows in the order of their groups, and each group's ends.
ORDER, FIRST, LAST = "rows by group", "first row", "last row"


class Statistics(Selection):
    """Those named, or else the default ones of each observed variable, on one side of a check."""

    def __init__(
        self, bound: BoundModel, outcomes: Outcomes, texts: list[str], by: list[str]
    ) -> None:
        super().__init__(bound)
        self.outcomes = outcomes
        self.by = by
        self.group_labels: dict[str, Record] = {}  # of each scalar, if there are groups
        for text in texts:
            if by:
                self._add_by_group(text)
            else:
                self.add_expression(text)
        if not texts:
            for name in outcomes.cells:
                self._add_defaults(name)

    @property
    def coordinates(self) -> dict[str, Record]:
        return self.group_labels or super().coordinates

    def _groups_along(self, name: str) -> Groups:
        try:
            return groups_along(self.outcomes.bound, self.by, name)
        except ModelError as error:
            if len(self.outcomes.cells) > 1 and error.code == Code.SHAPE:
                error.hint = "Name the variable to check, with observed."
            raise

    def _add_groups(self, title: str, value: Expr, groups: Groups, which: Ints) -> None:
        """Add a statistic that has a row for each of these groups."""
        cells = self.builder.store(value, len(which)) + np.arange(len(which))
        if not self.by:
            self.add(title, cells.reshape(()), [title])
            return
        stem = title if title.endswith(")") else f"({title})"
        names = [f"{stem}[{groups.titles[each]}]" for each in which]
        self.add(title, cells, names)
        own = {name: plain_values(values[which]) for name, values in groups.columns.items()}
        columns = before(own, columns_of([{VARIABLE: title}] * len(which)))
        for place, name in enumerate(names):
            self.group_labels[name] = {heading: each[place] for heading, each in columns.items()}

    def _add_defaults(self, name: str) -> None:
        """Add the default statistics of the values that a variable has in the data."""
        observed = self.outcomes.bound.graph
        cells = self.outcomes.cells[name]
        own = matching_cells(observed, self.bound.graph)[cells]
        if len(cells) <= 1 and not self.by:
            self.add_variable(name, self.bound.graph.mask(own))
            return
        groups = self._groups_along(name)
        rows = (cells - observed.memory.variables[name].start) % len(groups.of_row)
        order = np.argsort(groups.of_row[rows], kind="stable")
        group_of = groups.of_row[rows][order]
        sizes = np.bincount(group_of)
        is_binary = np.isin(observed.memory.values[cells], (0, 1)).all()
        for kind in ["mean"] if is_binary else DEFAULT_STATISTICS:
            # Of a single value, the other statistics are undefined or are that value again.
            is_kept = sizes >= (1 if kind == "mean" else 2)
            if not len(which := np.flatnonzero(is_kept)):
                continue
            builder = self.builder.over(len(which))
            elements = builder.memory.read(own[order][is_kept[group_of]])
            values = Array(elements, sizes[which, None], np.arange(len(which)))
            value = values if kind in ("min", "max") else operate(builder, kind, values)
            statistic = builder.reduce(DEFAULT_STATISTICS[kind], value)
            self._add_groups(f"{kind}({name})", statistic, groups, which)

    def _add_by_group(self, text: str) -> None:
        """Add an expression, in which each variable that goes by row has one group's rows."""
        bound = self.bound
        node = with_quotes(parse_text(text), bound.scope)
        add_expressions(bound, [node])  # for the usual errors
        by_row = self._names_by_row(node)
        groups = self._groups_along(by_row[0])
        memory = self.builder.memory
        order = memory.declare(f"{ORDER} {len(self.places)}", groups.of_row.shape)
        memory.fix(order.cells, np.argsort(groups.of_row, kind="stable").astype(np.float64) + 1)
        sizes = np.bincount(groups.of_row)
        last = np.cumsum(sizes).astype(float)
        frame = Frame(len(groups), {FIRST: last - sizes + 1, LAST: last})
        span = node.span
        ends = tree.Call(":", (tree.Name(FIRST, span), tree.Name(LAST, span)), span)
        rows = tree.Index(tree.Name(order.name, span), (ends,), span)

        def in_group(part: Any) -> Any:
            match part:
                case tree.Name(name) if name in by_row:
                    others = [None for _ in memory.variables[name].shape[1:]]
                    return tree.Index(part, (rows, *others), part.span)
                case tree.Index(tree.Name(name), (first, *others)) if name in by_row:
                    self._check_all_rows(part, first, len(groups.of_row))
                    return replace(part, slots=(rows, *edited(tuple(others), in_group)))
            return part

        scope = replace(bound.scope, builder=self.builder, requests=[])
        try:
            value = Lowering.over(scope, frame).value(edited(node, in_group))
        except ModelError as error:
            raise ModelError(
                f"in a group by {listed(self.by)}, {error.message}",
                error.span,
                hint=error.hint,
                code=error.code,
            ) from None
        if not isinstance(value, Expr) or scope.requests:
            message = f"{text} must be one number for each group, from the values of nodes"
            raise ModelError(message, span, code=Code.SHAPE)
        self._add_groups(" ".join(text.split()), value, groups, np.arange(len(groups)))

    def _names_by_row(self, node: tree.Expression) -> list[str]:
        """An observed variable, and then all whose rows go with its own."""
        bound = self.bound
        links = axis_links(bound.relations, bound.scope.data, bound.scope.library)
        variables = bound.graph.memory.variables
        read = {part.name for part in tree.walk(node) if isinstance(part, tree.Name)}
        for outcome in sorted(self.outcomes.cells, key=lambda name: name not in read):
            shape = variables[outcome].shape[:1]
            linked = [name for name, axis in propagate({(outcome, 0): True}, links) if axis == 0]
            names = [
                name for name in linked if name in variables and variables[name].shape[:1] == shape
            ]
            if shape and read.intersection(names):
                return names
        message = f"{node.span.text} reads nothing that has a value for each row of the data"
        raise ModelError(message, node.span, code=Code.SHAPE)

    def _check_all_rows(self, part: tree.Index, first: tree.Expression | None, count: int) -> None:
        """Refuse a reference to some of the rows, which has no meaning within a group."""
        if first is None:
            return
        if not is_from_start(first) or add_expressions(self.bound, [first]).cells[0].size != count:
            message = f"{part.span.text} picks rows by their number, so it cannot go by group"
            raise ModelError(message, part.span, code=Code.SHAPE)
