"""What the two ways to define a distribution share: its parameters, and formulas in them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from string import ascii_letters

from bmodel.dsl.binding.placement import dims_of
from bmodel.dsl.definitions.body import Body
from bmodel.dsl.definitions.expansion import BodyLowering, Values, entered, opaque
from bmodel.dsl.ir.expr import data
from bmodel.dsl.ir.memory import Memory
from bmodel.dsl.ir.values import Value
from bmodel.dsl.lowering.builder import Builder
from bmodel.grammar import tree
from bmodel.grammar.errors import ModelError
from bmodel.stdlib.symbolic import Formula

# The names that a distribution's formulas give to what is not a parameter.
TAKEN = ("x", "log_p", "log_q")


@dataclass(frozen=True, eq=False)
class Signature:
    syntax: tree.DistributionDefinition
    body: Body

    @cached_property
    def keys(self) -> dict[str, str]:
        """The name in formulas of each parameter."""
        keys: dict[str, str] = {}
        for name in self.syntax.parameters:
            key = name
            while key in TAKEN or (key != name and key in self.syntax.parameters):
                key += "_"
            keys[name] = key
        return keys

    @cached_property
    def sizes(self) -> dict[str, tuple[str, int]]:
        """For each size's name, a parameter and an axis that have it."""
        axes = self.syntax.axes
        return {size: (name, k) for name in self.keys for k, size in enumerate(axes.get(name, ()))}

    def shape(self, name: str) -> str:
        sizes = list(self.sizes)
        return "".join(ascii_letters[sizes.index(size)] for size in self.syntax.axes.get(name, ()))

    def check(self) -> None:
        syntax = self.syntax
        for size in syntax.axes.get(syntax.outcome, ()):
            if size not in self.sizes:
                message = f"the size {size} of {syntax.outcome} must be the size of a parameter too"
                raise ModelError(message, syntax.span, hint=f"For example, p[{size}].")
        for size in self.sizes.keys() & {syntax.outcome, *syntax.parameters}:
            raise ModelError(f"{size} names both a size and a value", syntax.span)
        if len(self.sizes) > len(ascii_letters):
            raise ModelError(f"{syntax.name} has more than {len(ascii_letters)} sizes", syntax.span)

    def formula(
        self, build: Callable[[BodyLowering], Value], *roots: tree.Syntax, outcome: bool = False
    ) -> Formula:
        """A formula in the parameters, and perhaps the outcome, that may use the roots' locals."""

        def enter(builder: Builder, given: Values) -> Value:
            inputs = {name: given[key] for name, key in self.keys.items()}
            for size, (name, axis) in self.sizes.items():
                inputs[size] = data(dims_of(inputs[name])[:, axis])
            if outcome:
                inputs[self.syntax.outcome] = given["x"]
            # Invalid parameters are for the distribution's own checks to report.
            return build(entered(self.body, builder, inputs, *roots, strict=False))

        return opaque([*["x"] * outcome, *self.keys.values()], enter)

    def expression(self, node: tree.Expression, role: str = "", outcome: bool = False) -> Formula:
        """With a role, the value must be a single number."""
        if role:
            return self.formula(lambda inside: inside.number(node, role), node, outcome=outcome)
        return self.formula(lambda inside: inside.value(node), node, outcome=outcome)

    def varies(self, node: tree.Expression | None) -> bool:
        return node is not None and not self.body.reads(node) <= set(self.body.values)

    def constant(self, node: tree.Expression) -> float | None:
        """The expression's value, if it needs no parameter."""
        if self.varies(node):
            return None
        inside = entered(self.body, Builder(Memory()), {}, node, strict=True)
        return inside.number(node, "this").number

    def mentioned(self, *nodes: tree.Expression) -> str:
        """Words for an error that show the parameters behind some expressions."""
        reads = self.body.reads(*nodes)
        shown = [f"{{{key}}} for {name}" for name, key in self.keys.items() if name in reads]
        return f", with {' and '.join(shown)}" if shown else ""

    def refuse_dependence(self, node: tree.Syntax, role: str, on_outcome: bool = True) -> None:
        if on_outcome and self.syntax.outcome in self.body.reads(node):
            message = f"{role} cannot depend on the outcome, {self.syntax.outcome}"
            raise ModelError(message, node.span)
        if role != "draw" and self.body.footprint(node).random:
            raise ModelError(f"{role} cannot be random: only draw can", node.span)
