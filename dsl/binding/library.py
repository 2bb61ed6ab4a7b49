"""The functions and distributions that a model may name, in its dialect."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

from bmodel.dsl.binding.behaviours import Behaviours, Dialect, behaviours_of
from bmodel.dsl.lowering import shapes
from bmodel.grammar import tree
from bmodel.grammar.errors import ModelError
from bmodel.grammar.wording import did_you_mean, plural
from bmodel.stdlib import functions
from bmodel.stdlib.distribution import Distribution
from bmodel.stdlib.distributions import DISTRIBUTIONS, OVERLOADS
from bmodel.stdlib.symbolic import Formula, names_of

__all__ = ["Dialect"]  # moved

ROUTINE_FUNCTIONS = ("inverse", "logdet", "chol", "mexp", "eigenvalues", "sort", "order", "rank")
# Functions whose first argument is a stochastic node, and their number of arguments.
NODE_FUNCTIONS = {
    **dict.fromkeys(("replicate.post", "replicate.prior", "post.p.value", "prior.p.value"), 1),
    **dict.fromkeys(("cumulative", "density", "deviance"), 2),
}
INNER_NAMES = ("neg", "matmul", "least", "greatest", "eigenvalues", "r_diag")
PREFIXES = ("logdensity.", "logcdf.", "logsf.", "random.", "pdf.", "cdf.", "dev.", "d", "p", "q")
BUILT_IN_FUNCTIONS = frozenset(
    {*functions.ELEMENTWISE, *functions.COMPOSITE, *functions.ALIASES, *shapes.PUBLIC}
    | {*ROUTINE_FUNCTIONS, *NODE_FUNCTIONS, "interp.lin"}
)
BUILT_IN = BUILT_IN_FUNCTIONS | set(DISTRIBUTIONS)


@dataclass(frozen=True)
class Function:
    """A name's meaning in an expression: a formula, or a built-in of `kind`."""

    least: int
    most: int
    formula: Formula | None = None
    kind: Literal["formula", "array", "node", "law"] = "formula"
    name: str = ""


def formula_function(formula: Formula) -> Function:
    arity = len(names_of(formula))
    return Function(arity, arity, formula)


class Footprint(NamedTuple):
    """What a definition comes to once all that it calls is written out."""

    size: int = 0
    depth: int = 0
    random: bool = False
    arrays: bool = False


@dataclass(frozen=True, eq=False)
class Defined:
    """A definition in the language, and the formula or the distribution that it makes."""

    syntax: tree.Definition
    meaning: Formula | Distribution
    footprint: Footprint


@dataclass(frozen=True)
class Library:
    """`certain` is false where the dialect is only one of several that fit the files.

    `shipped` gives the definitions that need no import, and is asked only for unknown names.
    """

    dialect: Dialect = "jags"
    certain: bool = True
    allows_rings: bool = False
    own: Mapping[str, Defined] = field(default_factory=dict)
    shipped: Callable[[], Mapping[str, Defined]] = dict

    def __repr__(self) -> str:
        return f"Library({', '.join(self.own)})"

    @property
    def behaviours(self) -> Behaviours:
        return behaviours_of(self.dialect, self.certain, self.allows_rings)

    def defined(self, name: str) -> Defined | None:
        return None if name in BUILT_IN else self.own.get(name) or self.shipped().get(name)

    def function(self, name: str, arity: int = 0) -> Function | None:
        if name in BUILT_IN_FUNCTIONS:
            return self._built_in(name, arity)
        if self.law_function(name):
            return Function(0, 10**6, kind="law", name=name)
        if (defined := self.defined(name)) and not isinstance(defined.meaning, Distribution):
            return formula_function(defined.meaning)
        return None

    def _built_in(self, name: str, arity: int) -> Function:
        name = functions.ALIASES.get(name, name)
        if formula := self._variant(name, arity) or functions.ELEMENTWISE.get(name):
            return formula_function(formula)
        if name in functions.COMPOSITE:
            arity = len(names_of(functions.COMPOSITE[name]))
            return Function(arity, arity, kind="array", name=name)
        if name in shapes.PUBLIC:
            return Function(*shapes.PUBLIC[name][1:], kind="array", name=name)
        if name in ROUTINE_FUNCTIONS:
            return Function(1, 1, kind="array", name=name)
        return Function(NODE_FUNCTIONS[name], NODE_FUNCTIONS[name], kind="node", name=name)

    def _variant(self, name: str, arity: int) -> Formula | None:
        return self.behaviours.functions.get(name) or functions.OVERLOADS.get((name, arity))

    def law_function(self, name: str) -> tuple[str, str] | None:
        """Split a name such as pnorm or logdensity.norm into its prefix and its distribution."""
        if name in self.own and not isinstance(self.own[name].meaning, Distribution):
            return None
        splits = sorted(law_splits(name), key=lambda split: split[1] not in DISTRIBUTIONS)
        return next((split for split in splits if self.distribution(split[1])), None)

    def law_called(self, call: tree.Call) -> tuple[str, Distribution]:
        """For a call that is known to be of a distribution as a function."""
        prefix, base = self.law_function(call.name) or ("", "")
        distribution = self.distribution(base, len(call.args) - 1)
        assert distribution is not None
        return prefix, distribution

    def distribution(self, name: str, arity: int = 0) -> Distribution | None:
        if variant := self.behaviours.distributions.get(name) or OVERLOADS.get((name, arity)):
            return variant
        if (defined := self.defined(name)) and isinstance(defined.meaning, Distribution):
            return defined.meaning
        return DISTRIBUTIONS.get(name)

    def defined_names(self, kind: type[tree.Definition]) -> list[str]:
        visible = {**self.shipped(), **self.own}
        return [name for name, defined in visible.items() if isinstance(defined.syntax, kind)]

    def function_names(self) -> list[str]:
        named = (name for name in BUILT_IN_FUNCTIONS if name[0].isalpha())
        own = self.defined_names(tree.FunctionDefinition)
        return [*sorted(name for name in named if name not in INNER_NAMES), *own]

    def distribution_names(self) -> list[str]:
        return [*DISTRIBUTIONS, *self.defined_names(tree.DistributionDefinition)]

    def joined(self, more: Mapping[str, Defined]) -> "Library":
        """Add definitions that were made elsewhere. One that comes by two routes is no clash."""
        for name, defined in more.items():
            if self.own.get(name, defined) is not defined:
                raise defined_twice(defined.syntax, self.own[name].syntax)
        return replace(self, own={**self.own, **more})

    def with_dialect(self, dialect: Dialect, certain: bool, allows_rings: bool) -> "Library":
        return replace(self, dialect=dialect, certain=certain, allows_rings=allows_rings)

    def function_for(self, call: tree.Call) -> Function:
        found = self.function(call.name, len(call.args))
        if found is None:
            raise unknown("function", call, self.function_names())
        count = len(call.args) + len(call.named)
        if call.named and found.kind != "law" and not (found.formula and fits(found.formula, call)):
            message = f"{call.name} has no argument named {call.named[0][0]}"
            raise ModelError(message, call.span, hint="To test for equality, write ==.")
        if not found.least <= count <= found.most:
            wanted = f"{'at least ' * (found.most > found.least)}{plural(found.least, 'argument')}"
            raise ModelError(f"{call.name} takes {wanted}, but has {count} here", call.span)
        return found

    def distribution_for(self, call: tree.Call) -> Distribution:
        if found := self.distribution(call.name, len(call.args)):
            return found
        if self.function(call.name):
            message = f"{call.name} is a function, not a distribution. Use <- in place of ~"
            raise ModelError(message, call.span)
        raise unknown("distribution", call, self.distribution_names())


def law_splits(name: str) -> Iterator[tuple[str, str]]:
    """Each prefix and distribution's name that a function's name could be made of."""
    for prefix in PREFIXES if name not in BUILT_IN_FUNCTIONS else ():
        if (rest := name.removeprefix(prefix)) != name:
            yield prefix, f"d{rest}"
            if len(prefix) > 1:
                yield prefix, rest


def fits(formula: Formula, call: tree.Call) -> bool:
    return sorted(name for name, _ in call.named) == sorted(names_of(formula)[len(call.args) :])


def defined_twice(second: tree.Definition, first: tree.Definition) -> ModelError:
    place = f"{first.span.source.name}, line {first.span.line}"
    return ModelError(f"{second.name} is defined twice: here and in {place}", second.span)


def unknown(kind: str, call: tree.Call, known: list[str]) -> ModelError:
    if call.name in functions.UNSUPPORTED:
        return ModelError(f"{call.name} is not supported by bmodel", call.span)
    suggestion = did_you_mean(call.name, known) or did_you_mean(f"d{call.name}", [*known, ""])
    return ModelError(f"there is no {kind} {call.name}.{suggestion}", call.span)


def signature(distribution: Distribution) -> str:
    return f"{distribution.name}({', '.join(distribution.parameters)})"


def match_arguments(
    distribution: Distribution,
    call: tree.Call,
    skip: int = 0,
    order: tuple[str, ...] | None = None,
) -> tuple[dict[str, tree.Expression], Formula | None]:
    """Name the call's arguments after the first `skip`. Also return the form that they fit."""
    args, named = call.args[skip:], dict(call.named)
    if distribution.variadic and args:
        whole = args[0]
        for more in args[1:]:
            whole = tree.Call(distribution.variadic, (whole, more), call.span)
        args = (whole,)
    own = tuple(distribution.parameters)
    for form in (None, *distribution.forms):
        names = own if form is None else names_of(form)
        if order and set(order) != set(names):
            continue
        free = [name for name in order or names if name not in named]
        given = dict(zip(free, args, strict=False)) | named
        missing = set(names) - set(given) - set(distribution.defaults)
        if len(given) == len(args) + len(call.named) and set(given) <= set(names) and not missing:
            return given, form
    forms = [f"{distribution.name}({', '.join(names_of(form))})" for form in distribution.forms]
    hint = f"Named arguments also allow {', '.join(forms)}." if forms else ""
    if named:
        message = f"{signature(distribution)} cannot take these arguments"
        options = {*own, *(name for form in distribution.forms for name in names_of(form))}
        if strangers := [name for name in named if name not in options]:
            message = (
                f"{call.name} has no parameter {strangers[0]}.{did_you_mean(strangers[0], options)}"
            )
        raise ModelError(message, call.span, hint=hint)
    wanted = plural(len(own), "parameter")
    raise ModelError(
        f"{signature(distribution)} takes {wanted}, but has {len(args)} here", call.span
    )
