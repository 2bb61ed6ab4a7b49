"""A call's arguments, matched to the parameters of a distribution or of one of its forms."""

from bmodel.dsl.ir.values import Array, Value
from bmodel.dsl.lowering import formulas
from bmodel.dsl.lowering.builder import Builder, Misuse
from bmodel.dsl.lowering.inspection import shape_text
from bmodel.grammar import tree
from bmodel.grammar.errors import Code, ModelError
from bmodel.grammar.wording import did_you_mean, plural
from bmodel.stdlib.distribution import ANY_SHAPE, Distribution
from bmodel.stdlib.symbolic import Formula, names_of, written_out

RANK_NAMES = ("a single number", "a vector", "a matrix")


def signature(distribution: Distribution) -> str:
    """Its name and its parameters, such as `dnorm(mean, tau)`."""
    return f"{distribution.name}({', '.join(distribution.parameters)})"


def match_arguments(
    distribution: Distribution,
    call: tree.Call,
    skip: int = 0,
    order: tuple[str, ...] | None = None,
) -> tuple[dict[str, tree.Expression], Formula | None]:
    """Name the call's arguments after the first `skip`. Also return the form that they fit.

    An `order` selects the form with those parameters, and gives the unnamed arguments its order.
    """
    args = call.args[skip:]
    named = dict(call.named)
    if distribution.variadic and args:
        joined = args[0]
        for more in args[1:]:
            joined = tree.Call(distribution.variadic, (joined, more), call.span)
        args = (joined,)
    for form in (None, *distribution.forms):
        names = tuple(distribution.parameters) if form is None else names_of(form)
        if order and set(order) != set(names):
            continue
        free = [name for name in order or names if name not in named]
        given = dict(zip(free, args, strict=False)) | named
        takes_all = len(given) == len(args) + len(call.named) and set(given) <= set(names)
        missing = set(names) - set(given) - set(distribution.defaults)
        if takes_all and not missing:
            return given, form
    if named:
        raise _names_error(distribution, call)
    wanted = plural(len(distribution.parameters), "parameter")
    message = f"{signature(distribution)} takes {wanted}, but has {len(args)} here"
    raise ModelError(message, call.span, code=Code.SHAPE)


def _names_error(distribution: Distribution, call: tree.Call) -> ModelError:
    """The error for named arguments that fit no form."""
    forms = [names_of(form) for form in distribution.forms]
    known = set(distribution.parameters).union(*forms)
    message = f"{signature(distribution)} cannot take these arguments"
    if unknown := [name for name, _ in call.named if name not in known]:
        message = f"{call.name} has no parameter {unknown[0]}.{did_you_mean(unknown[0], known)}"
    calls = [f"{distribution.name}({', '.join(names)})" for names in forms]
    hint = f"Named arguments also allow {', '.join(calls)}." if calls else ""
    return ModelError(message, call.span, hint=hint, code=Code.SHAPE)


def build_canonical_arguments(
    builder: Builder, distribution: Distribution, form: Formula | None, given: dict[str, Value]
) -> dict[str, Value]:
    """A distribution's own parameters, each of its declared rank, from the arguments as given."""
    derived = {
        name: written_out(default)
        for name, default in distribution.defaults.items()
        if name not in given
    }
    if form:
        derived |= written_out(form)
    values = given | {name: formulas.lower(builder, each, given) for name, each in derived.items()}
    arguments = {}
    for name, domain in distribution.parameters.items():
        value = values[name]
        if domain.shape != ANY_SHAPE:
            rank = len(domain.shape)
            value = builder.with_rank(value, rank)
            if isinstance(value, Array) and value.rank != rank:
                found = shape_text(value.dims[0])
                raise Misuse(f"needs {RANK_NAMES[rank]} for its {name}, not {found}")
        arguments[name] = value
    return arguments
