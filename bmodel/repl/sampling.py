"""Commands that make draws, or show them."""

from typing import TypeVar

from bmodel.api.summary import Summary
from bmodel.dsl.ir.rows import Floats
from bmodel.dsl.quantities.queries import add_expressions
from bmodel.grammar.errors import ModelError
from bmodel.grammar.parser import parse_expression
from bmodel.grammar.wording import listed
from bmodel.repl.arguments import expressions
from bmodel.repl.conditioning import elements_given, summary_given
from bmodel.repl.options import SAMPLING, count, options_in, value_of, without_unset
from bmodel.repl.plots import histogram, paths, ridges
from bmodel.repl.reading import INPUT
from bmodel.repl.session import Session

MOST_PLOTS, MOST_LINES = 6, 30
Item = TypeVar("Item")
Elements = dict[str, Floats]
"""The draws of some scalars, by name, as (chains, draws)."""


def sample(session: Session, argument: str) -> Summary:
    given = options_in(argument, SAMPLING)
    chosen = session.options | ({"draws": None} if "ess" in given else {}) | given
    return session.sample(without_unset(chosen)).summary()


def extend(session: Session, argument: str) -> Summary:
    if (fit := session.stage.fit) is None:
        raise ModelError("there are no draws to extend: sample first")
    more = value_of("draws", argument, count) if argument else fit.draws
    session.report(fit.extend(more, session.host.progress))
    return fit.summary()


def checked(session: Session, argument: str) -> list[str]:
    """A mistake in the expressions should not wait for the sampler."""
    texts = expressions(argument)
    add_expressions(
        session.model().bound, [parse_expression(text, INPUT) for text in texts], holes=True
    )
    return texts


def groups_asked(session: Session, argument: str) -> list[Elements]:
    """The elements of each expression, or with none, of each monitored variable."""
    texts, fit = checked(session, argument), session.fit()
    if texts:
        found = (elements_given(fit, text) for text in texts)
        return [{each.label: each.draws for each in group} for group in found if group]
    groups = dict[str, Elements]()
    for name in fit.names:
        groups.setdefault(name.partition("[")[0], {})[fit._labels.get(name, name)] = fit[name]
    return list(groups.values())


def summary(session: Session, argument: str) -> Summary:
    texts = checked(session, argument)
    return summary_given(session.fit(), texts)


def first(session: Session, items: dict[str, Item], most: int) -> dict[str, Item]:
    if len(items) > most:
        session.host.tell(f"not drawn: {listed(list(items)[most:])}")
    return dict(list(items.items())[:most])


def plot(session: Session, argument: str) -> str:
    groups = {next(iter(group)): group for group in groups_asked(session, argument)}
    canvas = session.host.canvas()
    return "\n\n".join(
        histogram(name, group[name], canvas)
        if len(group) == 1
        else ridges(first(session, group, MOST_LINES), canvas)
        for name, group in (groups if argument else first(session, groups, MOST_PLOTS)).items()
    )


def trace(session: Session, argument: str) -> str:
    elements = {k: x for group in groups_asked(session, argument) for k, x in group.items()}
    shown = first(session, elements, MOST_LINES if argument else MOST_PLOTS)
    return "\n".join(paths(name, draws, session.host.canvas()) for name, draws in shown.items())
