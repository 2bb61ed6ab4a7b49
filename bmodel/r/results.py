"""A fit's draws and their summary, laid out as R's arrays are."""

from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np

from bmodel.api.inference.fit_record import FitRecord
from bmodel.api.results.summary import ESTIMATES, summary_rows
from bmodel.dsl.ir.rows import Floats, Ints
from bmodel.r.wire import Message, array_for_r
from bmodel.runtime.statistics.mixing import Diagnostics, diagnose

FIGURES = (*ESTIMATES, "rhat", "ess_bulk", "mcse")


class Constant(NamedTuple):
    """A scalar that is returned with a fit's own, after so many of them."""

    place: int
    name: str
    value: float


def draws_for_r(
    fit: FitRecord,
    most: int,
    order: Ints,
    summarised: Sequence[int] = (),
    constants: Sequence[Constant] = (),
) -> Message:
    """Up to `most` draws of each chain, as (draws, chains, scalars), and what is known of them.

    The scalars come in this `order`. For each of the `summarised` numbers there are the places of
    so many draws, and their table.
    """
    columns = fit.posterior.draws.columns(order)
    if fit.draws > most:
        columns = columns[:, :, _evenly(fit.draws, most)]
    count = columns.shape[2]
    names = np.take(fit.names, order).tolist()
    diagnostics = Diagnostics(*(each[order] for each in fit.verdict.diagnostics))
    if constants:
        places, more, values = zip(*constants, strict=True)
        columns = np.insert(columns, places, np.reshape(values, (-1, 1, 1)), axis=0)
        names = np.insert(np.array(names, dtype=object), places, more).tolist()
        diagnostics = Diagnostics(*(np.insert(each, places, np.nan) for each in diagnostics))
    of_all = diagnostics if count == fit.draws else None
    return {
        "draws": array_for_r(columns.T),
        "names": _as_in_jags(fit, names),
        "variables": _variables(names),
        "summaries": [_summary(columns, _evenly(count, each), of_all) for each in summarised],
        "converged": fit.converged,
        "account": _account(fit, count),
    }


def _evenly(count: int, most: int) -> Ints:
    """The places of up to `most` draws, which end with the last."""
    most = min(most, count)
    return np.arange(1, most + 1) * count // most - 1


def _as_in_jags(fit: FitRecord, names: Sequence[str]) -> list[str]:
    """JAGS calls an array of one element by its bare name."""
    variables = fit.posterior.bound.graph.memory.variables
    single = {each.element(each.start): name for name, each in variables.items() if each.size == 1}
    return [single.get(name, name) for name in names]


def _variables(names: Sequence[str]) -> dict[str, Message]:
    """Each variable's columns, and the indices of each as a row. Both count from 1."""
    parts = [name.rstrip("]").partition("[")[::2] for name in names]
    found: dict[str, list[int]] = {}
    for variable, places in groupby(range(len(parts)), key=lambda place: parts[place][0]):
        found.setdefault(variable, []).extend(places)
    return {
        variable: {
            "columns": array_for_r(np.add(places, 1)),
            "indices": array_for_r([(parts[place][1] or "1").split(",") for place in places]),
        }
        for variable, places in found.items()
    }


def _summary(columns: Floats, places: Ints, diagnostics: Diagnostics | None) -> Message:
    """The figures of the draws at `places`. Any `diagnostics` are those of all the draws."""
    if diagnostics is None or len(places) < columns.shape[2]:
        columns = columns[:, :, places]
        diagnostics = diagnose(columns)
    return {"places": array_for_r(places + 1), "figures": figures_for_r(columns, diagnostics)}


def figures_for_r(columns: Floats, diagnostics: Diagnostics) -> Message:
    """Each of `FIGURES`, and the share of draws on the mean's side of 0, for each scalar."""
    rows = summary_rows(list(map(str, range(len(columns)))), columns, diagnostics).values()
    figures = {key: np.array([row[key] for row in rows]) for key in FIGURES}
    signs = np.where(figures["mean"] < 0, -1, 1)[:, None, None]
    figures["same_sign"] = (signs * columns >= 0).mean(axis=(1, 2))
    return {key: array_for_r(values) for key, values in figures.items()}


def _account(fit: FitRecord, kept: int) -> str:
    """What was done, in a sentence."""
    posterior = fit.posterior
    verdict = "converged" if fit.converged else "has not converged"
    return (
        f"bmodel kept {fit.chains} x {kept:,} draws of {fit.draws * posterior.thin:,} sweeps, "
        f"after {posterior.warmup:,} of warm-up, and {verdict}."
    )
