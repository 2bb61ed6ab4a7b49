"""OpenBUGS's notation for a function that a solver calls: `D(C[k], t)` and `F(x)`.

A relation with one of those on its left defines a variable named `D(C)` or `F(x)`. It also makes
C, t and x the solver's own variables, which have cells but no values.
"""

from dataclasses import replace
from typing import NamedTuple

from bmodel.dsl.ir.system import Problem
from bmodel.grammar import tree

Reference = tree.Name | tree.Index


class Signature(NamedTuple):
    """How a solver is called."""

    problem: Problem
    parameters: tuple[str, ...]

    @property
    def place(self) -> int:
        """Of the argument that names the function."""
        return 2 if self.problem is Problem.EQUATIONS else 0


_ODE = Signature(Problem.EQUATIONS, ("inits", "times", "D(C[], t)", "origin", "tolerance"))
_BETWEEN_LIMITS = ("F(x)", "lower", "upper", "tolerance")
SOLVERS = {
    "ode": _ODE,
    "ode.solution": _ODE,
    "ode.block": _ODE._replace(parameters=("doses", "times", "D(C[], t)", "origins", "tolerance")),
    "integral": Signature(Problem.INTEGRAL, _BETWEEN_LIMITS),
    "solution": Signature(Problem.ROOT, _BETWEEN_LIMITS),
}
_FAILURES = {
    Problem.EQUATIONS: "the solution blows up, a rate is undefined, times are out of order, or too "
    "many steps are needed",
    Problem.INTEGRAL: "the function is undefined, or its integral does not converge",
    Problem.ROOT: "the function has the same sign at both limits, has a pole, or is undefined",
}
OWN_VARIABLE = "solver's variable"  # the call that stands for the value of one


def why_it_fails(call: tree.Call) -> str:
    """The ways in which a solver fails, as a clause."""
    return _FAILURES[SOLVERS[call.name].problem]


def head_of(node: tree.Syntax) -> tree.Call | None:
    """The `D(C[], t)` or `F(x)` in a call of a solver, if it is one and has that in place."""
    if not isinstance(node, tree.Call) or node.name not in SOLVERS:
        return None
    signature = SOLVERS[node.name]
    head = node.args[signature.place] if len(node.args) > signature.place else None
    name, count = ("D", 2) if signature.problem is Problem.EQUATIONS else ("F", 1)
    if not isinstance(head, tree.Call) or head.name != name or head.named:
        return None
    return head if len(head.args) == len(variables_in(head)) == count else None


def variables_in(head: tree.Call) -> list[Reference]:
    references = (arg for arg in head.args if isinstance(arg, Reference))
    return [each for each in references if isinstance(tree.base_of(each), tree.Name)]


def function_named_in(head: tree.Call) -> Reference:
    """The head as a reference to the variable that holds the function's values."""
    subject = head.args[0]
    base = tree.base_of(subject)
    assert isinstance(base, tree.Name)
    name = tree.Name(f"{head.name}({base.name})", base.span)
    return tree.Index(name, subject.slots, head.span) if isinstance(subject, tree.Index) else name


def is_function_name(name: str) -> bool:
    """Whether a variable holds a function's values. No user can write such a name."""
    return name.endswith(")")


def defines_function(relation: tree.Relation) -> bool:
    target = relation.target
    is_marked = target.time is not None or (target.link is not None and target.link.name == "F")
    return is_marked and isinstance(relation, tree.Deterministic)


def as_plain_relations(relation: tree.Relation) -> list[tree.Relation]:
    """The relation that defines a function's values, and one for each of its variables."""
    target = relation.target
    assert target.link is not None
    plain = replace(target, link=None, time=None)
    variables = [plain]
    if time := target.time:
        slots = time.slots if isinstance(time, tree.Index) else None
        variables.append(tree.Target(tree.base_of(time).span.text, slots, time.span))
    no_value = tree.Call(OWN_VARIABLE, (), target.span)
    return [
        *(tree.Deterministic(variable, no_value, relation.span) for variable in variables),
        replace(relation, target=replace(plain, name=f"{target.link.name}({target.name})")),
    ]


def is_own_variable(relation: tree.Relation) -> bool:
    """Whether the relation only says that its left side is a solver's variable."""
    value = relation.value if isinstance(relation, tree.Deterministic) else None
    return isinstance(value, tree.Call) and value.name == OWN_VARIABLE
