"""The functions and distributions that a model may name, in its dialect."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from typing import Literal, NamedTuple

from bmodel.dsl.binding.functionals import SOLVERS
from bmodel.dsl.binding.vocabulary.dialects import Behaviours, Dialect, behaviours_of
from bmodel.dsl.binding.vocabulary.suggestions import suggestion_for
from bmodel.dsl.ir.system import SystemCompiler
from bmodel.dsl.lowering.array_functions import ANY_NUMBER, PUBLIC_FUNCTIONS, R_FUNCTIONS
from bmodel.grammar import tree
from bmodel.grammar.errors import Code, ModelError
from bmodel.grammar.extensions import EXTENSIONS, extension_error
from bmodel.grammar.wording import plural
from bmodel.stdlib import distributions, functions
from bmodel.stdlib.distribution import Distribution
from bmodel.stdlib.distributions import DISTRIBUTIONS
from bmodel.stdlib.symbolic import Formula, names_of

# Functions of one array that are compiled routines.
EIGEN_FUNCTIONS = ("eigen.values", "eigen.vectors")
ROUTINE_FUNCTIONS = (
    *("inverse", "logdet", "chol", "mexp", "eigenvalues", "sort", "order", "rank"),
    *EIGEN_FUNCTIONS,
)
# Functions whose first argument is a stochastic node, and their number of arguments.
NODE_FUNCTIONS = {
    **dict.fromkeys(("replicate.post", "replicate.prior", "post.p.value", "prior.p.value"), 1),
    **dict.fromkeys(("cumulative", "density", "deviance"), 2),
}
# Solvers, with what only their functions can call, and their number of arguments.
SOLVER_FUNCTIONS = {name: len(each.parameters) for name, each in SOLVERS.items()} | {"piecewise": 1}
# Names that users write otherwise, and that no list or suggestion shows.
INNER_NAMES = (
    "neg",
    "matmul",
    "least",
    "greatest",
    "eigenvalues",
    "r_diag",
    "r_seq",
    "wiener.draw",
)
# What stands before a distribution's name to make a function of it.
PREFIXES = ("logdensity.", "logcdf.", "logsf.", "random.", "pdf.", "cdf.", "dev.", "d", "p", "q")
BUILT_IN_FUNCTIONS = frozenset(
    {*functions.ELEMENTWISE, *functions.COMPOSITE, *functions.ALIASES, *PUBLIC_FUNCTIONS}
    | {*ROUTINE_FUNCTIONS, *NODE_FUNCTIONS, "interp.lin"}
)
BUILT_IN = BUILT_IN_FUNCTIONS | set(DISTRIBUTIONS)
# The names that no definition may take. A new built-in is never one: models may have defined it.
RESERVED = BUILT_IN - {
    *R_FUNCTIONS,
    *functions.R_ALIASES,
    *EIGEN_FUNCTIONS,
    *distributions.ADD_ONS,
    "wiener.draw",
}


@dataclass(frozen=True)
class Function:
    """What a name means in a call."""

    # The least and the most arguments that it takes.
    least: int
    most: int
    formula: Formula | None = None
    # Without a formula: an operation on arrays, a function of a stochastic node, or a
    # distribution used as a function.
    kind: Literal["formula", "array", "node", "law", "solver"] = "formula"
    # The built-in's name, once any alias is resolved.
    name: str = ""


class Footprint(NamedTuple):
    """What a definition comes to once all that it calls is written out."""

    # The number of operations.
    size: int = 0
    # The depth of nesting.
    depth: int = 0
    # Whether it draws random numbers.
    random: bool = False
    # Whether it builds arrays.
    arrays: bool = False


@dataclass(frozen=True, eq=False)
class Defined:
    """A definition in the language, and the formula or the distribution that it makes."""

    syntax: tree.Definition
    meaning: Formula | Distribution
    footprint: Footprint
    # Whether each call is written out as the definition's own relations.
    is_submodel: bool = False


@dataclass(frozen=True)
class Library:
    """The meanings of the names in a model's calls."""

    dialect: Dialect = "jags"
    # False where the dialect is only one of several that fit the files.
    certain: bool = True
    # Whether any of those several lets priors bound each other.
    allows_rings: bool = False
    # The user's definitions.
    own: Mapping[str, Defined] = field(default_factory=dict)
    # It gives the definitions that need no import, and is asked only for unknown names.
    shipped: Callable[[], Mapping[str, Defined]] = dict
    # It makes the code of a function that a solver calls. Generating code is the runtime's job.
    compile_system: SystemCompiler | None = None

    def __repr__(self) -> str:
        return f"Library({', '.join(self.own)})"

    @property
    def behaviours(self) -> Behaviours:
        return behaviours_of(self.dialect, self.certain, self.allows_rings)

    def with_dialect(self, dialect: Dialect, certain: bool, allows_rings: bool) -> "Library":
        return replace(self, dialect=dialect, certain=certain, allows_rings=allows_rings)

    def joined(self, more: Mapping[str, Defined]) -> "Library":
        """The library with more definitions. One that comes by two routes is no clash."""
        for name, defined in more.items():
            if self.own.get(name, defined) is not defined:
                raise defined_twice(defined.syntax, self.own[name].syntax)
        return replace(self, own={**self.own, **more})

    def defined(self, name: str) -> Defined | None:
        """The definition that gives a name its meaning, if one does."""
        if name in BUILT_IN:
            return self.own.get(name)
        return self.own.get(name) or self.shipped().get(name)

    def function(self, name: str, arity: int = 0) -> Function | None:
        """The function of this name, for a call with this number of arguments."""
        if name in BUILT_IN_FUNCTIONS and name not in self.own:
            return self._built_in(functions.ALIASES.get(name, name), arity)
        if self.law_function(name):
            return Function(0, ANY_NUMBER, kind="law", name=name)
        if (defined := self.defined(name)) and not isinstance(defined.meaning, Distribution):
            return _formula_function(defined.meaning)
        if name in SOLVER_FUNCTIONS:  # after the definitions, which may have these names
            return Function(
                SOLVER_FUNCTIONS[name], SOLVER_FUNCTIONS[name], kind="solver", name=name
            )
        return None

    def distribution(self, name: str, arity: int = 0) -> Distribution | None:
        """The distribution of this name, for a call with this number of parameters."""
        if name in self.behaviours.distributions:
            return self.behaviours.distributions[name]
        if (name, arity) in distributions.OVERLOADS:
            return distributions.OVERLOADS[name, arity]
        if (defined := self.defined(name)) and isinstance(defined.meaning, Distribution):
            return defined.meaning
        return DISTRIBUTIONS.get(name)

    def law_function(self, name: str) -> tuple[str, str] | None:
        """The prefix and the distribution's name, in a name such as pnorm or logdensity.norm."""
        if name in self.own and not isinstance(self.own[name].meaning, Distribution):
            return None
        by_precedence = sorted(
            law_splits(name), key=lambda split: (split[1] not in RESERVED, split[1] not in self.own)
        )
        for prefix, base in by_precedence:
            if self.distribution(base):
                return prefix, base
        return None

    def law_called(self, call: tree.Call) -> tuple[str, Distribution]:
        """The prefix and the distribution of a call whose function is of the kind "law"."""
        prefix, base = self.law_function(call.name) or ("", "")
        distribution = self.distribution(base, len(call.args) - 1)
        assert distribution is not None
        return prefix, distribution

    def function_for(self, call: tree.Call) -> Function:
        """The function that is called. It is an error if none takes these arguments."""
        found = self.function(call.name, len(call.args))
        if found is None:
            raise _unknown_name("function", call, self.function_names())
        if call.named and not _takes_names(found, call):
            message = f"{call.name} has no argument named {call.named[0][0]}"
            hint = "To test for equality, write ==."
            raise ModelError(message, call.span, hint=hint, code=Code.SHAPE)
        count = len(call.args) + len(call.named)
        if not found.least <= count <= found.most:
            wanted = plural(found.least, "argument")
            if found.most > found.least:
                wanted = f"at least {wanted}" if count < found.least else f"at most {found.most}"
            message = f"{call.name} takes {wanted}, but has {count} here"
            raise ModelError(message, call.span, code=Code.SHAPE)
        return found

    def distribution_for(self, call: tree.Call) -> Distribution:
        """The distribution that is named after a `~`. It is an error if there is none."""
        if found := self.distribution(call.name, len(call.args)):
            return found
        if self.function(call.name):
            message = f"{call.name} is a function, not a distribution. Use <- in place of ~"
            raise ModelError(message, call.span, code=Code.UNDEFINED)
        raise _unknown_name("distribution", call, self.distribution_names())

    def defined_names(self, kind: type[tree.Definition]) -> list[str]:
        visible = {**self.shipped(), **self.own}
        return [name for name, defined in visible.items() if isinstance(defined.syntax, kind)]

    def function_names(self) -> list[str]:
        """The names to show to users, without operators."""
        named = (name for name in BUILT_IN_FUNCTIONS if name[0].isalpha())
        own = self.defined_names(tree.FunctionDefinition)
        return [*sorted(name for name in named if name not in INNER_NAMES), *own]

    def distribution_names(self) -> list[str]:
        return [*DISTRIBUTIONS, *self.defined_names(tree.DistributionDefinition)]

    def _built_in(self, name: str, arity: int) -> Function:
        formula = (
            self.behaviours.functions.get(name)
            or functions.OVERLOADS.get((name, arity))
            or functions.ELEMENTWISE.get(name)
        )
        if formula:
            return _formula_function(formula)
        if name in functions.COMPOSITE:
            count = len(names_of(functions.COMPOSITE[name]))
            return Function(count, count, kind="array", name=name)
        if name in PUBLIC_FUNCTIONS:
            declared = PUBLIC_FUNCTIONS[name]
            return Function(declared.least, declared.most, kind="array", name=name)
        if name in ROUTINE_FUNCTIONS:
            return Function(1, 1, kind="array", name=name)
        return Function(NODE_FUNCTIONS[name], NODE_FUNCTIONS[name], kind="node", name=name)


def law_splits(name: str) -> Iterator[tuple[str, str]]:
    """Each prefix and distribution's name that a function's name could be made of."""
    if name in BUILT_IN_FUNCTIONS:
        return
    for prefix in PREFIXES:
        if name.startswith(prefix):
            rest = name.removeprefix(prefix)
            yield prefix, f"d{rest}"
            if len(prefix) > 1:
                yield prefix, rest


def defined_twice(second: tree.Definition, first: tree.Definition) -> ModelError:
    place = f"{first.span.source.name}, line {first.span.line}"
    message = f"{second.name} is defined twice: here and in {place}"
    return ModelError(message, second.span, code=Code.DUPLICATE)


def _formula_function(formula: Formula) -> Function:
    arity = len(names_of(formula))
    return Function(arity, arity, formula)


def _takes_names(function: Function, call: tree.Call) -> bool:
    """Whether the named arguments are those that the unnamed ones leave open."""
    if function.kind == "law":  # they are matched against the distribution's forms later
        return True
    if function.name in PUBLIC_FUNCTIONS:
        places = {PUBLIC_FUNCTIONS[function.name].place_of(name) for name, _ in call.named}
        return None not in places and len(places) == len(call.named)
    if function.formula is None:
        return False
    remaining = names_of(function.formula)[len(call.args) :]
    return sorted(name for name, _ in call.named) == sorted(remaining)


def _unknown_name(kind: str, call: tree.Call, known: list[str]) -> ModelError:
    if any(fnmatchcase(call.name, pattern) for pattern in functions.UNSUPPORTED):
        message = f"{call.name} is not supported by bmodel"
        return ModelError(message, call.span, code=Code.UNSUPPORTED)
    if call.name in EXTENSIONS:
        return extension_error(call.name, call.span)
    suggestion, hint = suggestion_for(call.name, known)
    message = f"there is no {kind} {call.name}.{suggestion}"
    return ModelError(message, call.span, hint=hint, code=Code.UNDEFINED)
