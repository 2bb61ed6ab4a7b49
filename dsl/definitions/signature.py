"""What the two ways to define a distribution share: its parameters, and formulas in them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from string import ascii_letters

from bmodel.dsl.binding.relations import names_in
from bmodel.dsl.definitions.body import Body, DefinitionError
from bmodel.dsl.definitions.expansion import BodyLowering, Values, enter_body, opaque
from bmodel.dsl.ir.expr import data
from bmodel.dsl.ir.memory import Memory
from bmodel.dsl.ir.values import Value
from bmodel.dsl.lowering.builder import Builder
from bmodel.dsl.lowering.inspection import dims_of
from bmodel.grammar import tree
from bmodel.stdlib.symbolic import Formula

# The names that a distribution's formulas give to what is not a parameter.
_TAKEN = ("x", "log_p", "log_q")


@dataclass(frozen=True, eq=False)
class Signature:
    """A defined distribution's outcome, parameters and sizes."""

    syntax: tree.DistributionDefinition
    body: Body

    @cached_property
    def keys(self) -> dict[str, str]:
        """The name in formulas of each parameter."""
        keys: dict[str, str] = {}
        for name in self.syntax.parameters:
            key = name
            while key in _TAKEN or (key != name and key in self.syntax.parameters):
                key += "_"
            keys[name] = key
        return keys

    @cached_property
    def sizes(self) -> dict[str, tuple[str, int]]:
        """For each size's name, a parameter and an axis that have it."""
        axes = self.syntax.axes
        return {size: (name, k) for name in self.keys for k, size in enumerate(axes.get(name, ()))}

    def shape(self, name: str) -> str:
        """The shape of a parameter or of the outcome, as a `Domain` writes it."""
        sizes = list(self.sizes)
        return "".join(ascii_letters[sizes.index(size)] for size in self.syntax.axes.get(name, ()))

    @cached_property
    def defaults(self) -> dict[str, Formula]:
        """The formula of each parameter that a call may leave out, in those that it may not."""
        required = {
            name: key for name, key in self.keys.items() if name not in self.syntax.defaults
        }

        def formula(node: tree.Expression) -> Formula:
            for name in names_in([node], required):
                message = f"a default can use only the parameters that have none, not {name.name}"
                raise DefinitionError(message, name.span)

            def build(builder: Builder, given: Values) -> Value:
                inputs = {name: given[key] for name, key in required.items()}
                return enter_body(self.body, builder, inputs, strict=False).number(
                    node, "a default"
                )

            return opaque(list(required.values()), build)

        return {self.keys[name]: formula(node) for name, node in self.syntax.defaults.items()}

    def check(self) -> None:
        """Refuse sizes that no parameter gives, or that clash with other names."""
        syntax = self.syntax
        if any(len(axes) > 2 for axes in syntax.axes.values()):
            message = "only a definition with loops or hidden nodes can take an array of three axes"
            raise DefinitionError(message, syntax.span)
        for size in syntax.axes.get(syntax.outcome, ()):
            if size not in self.sizes:
                message = f"the size {size} of {syntax.outcome} must be the size of a parameter too"
                raise DefinitionError(message, syntax.span, hint=f"For example, p[{size}].")
        self.check_names()

    def check_names(self) -> None:
        syntax = self.syntax
        sizes = {size for axes in syntax.axes.values() for size in axes}
        for size in sizes & {syntax.outcome, *syntax.parameters}:
            raise DefinitionError(f"{size} names both a size and a value", syntax.span)
        if len(sizes) > len(ascii_letters):
            message = f"{syntax.name} has more than {len(ascii_letters)} sizes"
            raise DefinitionError(message, syntax.span)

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
            return build(enter_body(self.body, builder, inputs, *roots, strict=False))

        keys = list(self.keys.values())
        return opaque(["x", *keys] if outcome else keys, enter)

    def expression(self, node: tree.Expression, role: str = "", outcome: bool = False) -> Formula:
        """The formula of an expression. With a `role` to name it by, it must be one number."""
        if role:
            return self.formula(lambda inside: inside.number(node, role), node, outcome=outcome)
        return self.formula(lambda inside: inside.value(node), node, outcome=outcome)

    def varies(self, node: tree.Expression | None) -> bool:
        """Whether the expression depends on anything but locals that are constants."""
        return node is not None and not self.body.reads(node) <= set(self.body.values)

    def constant(self, node: tree.Expression) -> float | None:
        """The expression's value, if it needs no parameter."""
        if self.varies(node):
            return None
        inside = enter_body(self.body, Builder(Memory()), {}, node, strict=True)
        return inside.number(node, "this").number

    def mentioned(self, *nodes: tree.Expression) -> str:
        """Words for an error that show the parameters behind some expressions."""
        reads = self.body.reads(*nodes)
        shown = [f"{{{key}}} for {name}" for name, key in self.keys.items() if name in reads]
        return f", with {' and '.join(shown)}" if shown else ""

    def refuse_dependence(self, node: tree.Syntax, role: str, on_outcome: bool = True) -> None:
        """Refuse a part that is random, unless it is the draw, or that reads the outcome."""
        if on_outcome and self.syntax.outcome in self.body.reads(node):
            message = f"{role} cannot depend on the outcome, {self.syntax.outcome}"
            raise DefinitionError(message, node.span)
        if role != "draw" and self.body.footprint(node).random:
            raise DefinitionError(f"{role} cannot be random: only draw can", node.span)
