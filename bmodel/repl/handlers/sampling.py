"""Commands that make draws, or show them in text."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from bmodel.api.results.levels import Level
from bmodel.api.results.summary import Summary
from bmodel.api.results.tabular import table_format
from bmodel.commands.options import APPROXIMATING, DIALECT, sampling_keywords
from bmodel.dsl.ir.rows import Floats
from bmodel.dsl.quantities.queries import add_expressions
from bmodel.grammar.errors import Code, ModelError
from bmodel.grammar.parser import parse_expression
from bmodel.grammar.wording import listed
from bmodel.repl.handlers.conditioning import elements_given, summary_given
from bmodel.repl.handlers.overwriting import check_writable
from bmodel.repl.reading import INPUT
from bmodel.repl.session import Session
from bmodel.repl.spelling import as_pair
from bmodel.repl.table import SETTABLE
from bmodel.repl.text_plots import histogram, paths, ridges
from bmodel.runtime.settings import Settings

_MOST_PLOTS = 6  # unless the user names what to draw
_MOST_LINES = 30  # of elements, in one plot

_Item = TypeVar("_Item")
_Elements = dict[str, Floats]
"""The draws of some scalars, by name, as (chains, draws)."""


def _kept_options(session: Session) -> str:
    kept = session.options | {DIALECT.name: session.state.dialect}
    pairs = [
        as_pair(option, kept[option.name])
        for option in SETTABLE
        if kept.get(option.name) is not None
    ]
    names = ", ".join(option.name for option in SETTABLE)
    return " ".join(pairs) or f"Nothing is set. The options are {names}."


def set_options(session: Session, **given: Any) -> str | None:
    if not given:
        return _kept_options(session)
    Settings(chains=given.get("chains") or Settings.chains)  # it has an upper limit too
    if DIALECT.name in given:
        session.change(session.staged(replace(session.state, dialect=given.pop(DIALECT.name))))
    session.options |= given
    return None


def sample(session: Session, **given: Any) -> Summary:
    return session.sample(given).summary()


def approximate(session: Session, draws: int | None = None, **given: Any) -> Summary:
    """Its draws serve later questions, in place of any from `sample`."""
    keywords = sampling_keywords(session.options | given, APPROXIMATING)
    with session.telling_warnings():
        fit = session.model().approximate(draws, **keywords)
    session.stage.fit = fit
    session.report(fit)
    return fit.summary()


def extend(session: Session, draws: int | None = None) -> Summary:
    if (fit := session.stage.fit) is None:
        raise ModelError("there are no draws to extend: sample first", code=Code.OPTION)
    session.report(fit.extend(draws or fit.draws, session.host.progress))
    return fit.summary()


def _check_expressions(session: Session, texts: Sequence[str]) -> None:
    """Raise any mistake in them now, which should not wait for the sampler."""
    bound = session.model().bound
    add_expressions(bound, [parse_expression(text, INPUT) for text in texts], holes=True)


def summary(
    session: Session,
    texts: Sequence[str] = (),
    level: Level = None,
    output: str | None = None,
    replacing: bool = False,
) -> Summary:
    _check_expressions(session, texts)
    if output is not None:
        table_format(output)
        check_writable([Path(output)], replacing)
    table = summary_given(session.fit(), list(texts), level)
    if output is not None:
        table.save(output)
        session.host.tell(f"wrote {output}")
    return table


def _element_groups(session: Session, texts: Sequence[str]) -> list[_Elements]:
    """The elements of each expression, or with none, of each monitored variable."""
    _check_expressions(session, texts)
    fit = session.fit()
    if texts:
        found = (elements_given(fit, text) for text in texts)
        return [{each.label: each.draws for each in group} for group in found if group]
    groups = dict[str, _Elements]()
    for name in fit.names:
        variable = name.partition("[")[0]
        groups.setdefault(variable, {})[fit.record.labels.get(name, name)] = fit[name]
    return list(groups.values())


def _keep_first(session: Session, items: dict[str, _Item], most: int) -> dict[str, _Item]:
    """The first few items. The user is told of the rest."""
    if len(items) > most:
        session.host.tell(f"not drawn: {listed(list(items)[most:])}")
    return dict(list(items.items())[:most])


def plot(session: Session, texts: Sequence[str] = ()) -> str:
    by_first_name = {next(iter(group)): group for group in _element_groups(session, texts)}
    if not texts:
        by_first_name = _keep_first(session, by_first_name, _MOST_PLOTS)
    canvas = session.host.canvas()
    plots = []
    for name, group in by_first_name.items():
        if len(group) == 1:
            plots.append(histogram(name, group[name], canvas))
        else:
            plots.append(ridges(_keep_first(session, group, _MOST_LINES), canvas))
    return "\n\n".join(plots)


def trace(session: Session, texts: Sequence[str] = ()) -> str:
    groups = _element_groups(session, texts)
    elements = {name: draws for group in groups for name, draws in group.items()}
    shown = _keep_first(session, elements, _MOST_LINES if texts else _MOST_PLOTS)
    return "\n".join(paths(name, draws, session.host.canvas()) for name, draws in shown.items())
