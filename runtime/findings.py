"""What a user should know about a run, in plain words."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from bmodel.dsl.analysis.ranges import Ranges
from bmodel.dsl.ir.evaluator import run_step, sequence, term_values
from bmodel.dsl.ir.expr import postorder
from bmodel.dsl.ir.flow import Flow, read_by
from bmodel.dsl.ir.graph import Graph, Term
from bmodel.dsl.ir.rows import Floats, joined
from bmodel.dsl.monitors import names_of
from bmodel.dsl.rewrites.tidy import simplified, tidy
from bmodel.runtime.convergence import JOINT, LARGEST_RHAT, Verdict
from bmodel.runtime.diagnostics import diagnose
from bmodel.runtime.posterior import Run

LISTED = 6
SAMPLE, PROBES = 250, 60
MOST_TOP_LEVEL = 200


def listed(names: list[str]) -> str:
    return ", ".join(names[:LISTED]) + (
        f" and {len(names) - LISTED:,} more" if len(names) > LISTED else ""
    )


def cause_of(x: Floats, rhat: float) -> str:
    """Why one quantity's (chains, draws) have not converged."""
    quarters = np.array_split(np.nan_to_num(x), 4, axis=1)
    middles = np.array([np.median(part, axis=1) for part in quarters])
    with np.errstate(all="ignore"):
        spread = np.median(
            [np.subtract(*np.quantile(part, [0.75, 0.25], axis=1)) for part in quarters]
        )
        size = np.nanmedian(np.abs(x))
    if (
        not np.isfinite(x).all()
        or size > 1e15
        or (rhat > 1.1 and np.median(np.ptp(middles, axis=0)) > spread)
    ):
        return "it drifts. The posterior may be improper, or only a vague prior holds this quantity"
    if rhat > 1.1:
        return (
            "the chains disagree. The posterior may have several modes, "
            "as when a mixture's labels can switch"
        )
    return "the chains agree but move slowly, so a longer run should do"


def unconverged(run: Run, verdict: Verdict) -> Iterator[str]:
    if verdict.draws < 4:
        yield "there are too few draws to judge convergence"
    if verdict.adrift:
        yield (
            f"the data do not hold {listed(list(verdict.adrift))}: under its flat prior "
            "the posterior is improper, or as good as. Give it a proper prior"
        )
    if verdict.frozen:
        yield f"a chain never moved in {listed(list(verdict.frozen))}. Try inits, or --plan gibbs"
    order = [place for place in np.argsort(-verdict.shortfall) if verdict.failing[place]]
    rhat, bulk, tail = verdict.diagnostics
    for place in order[:LISTED]:
        figures = f"R-hat {rhat[place]:.3f}, ESS {np.fmin(bulk, tail)[place]:,.0f}"
        draws = (
            run.log_densities()
            if verdict.names[place] == JOINT
            else run.draws.columns(np.array([place]))[0]
        )
        yield (
            f"{verdict.names[place]} has not converged ({figures}): {cause_of(draws, rhat[place])}"
        )
    if rest := [verdict.names[place] for place in order[LISTED:]]:
        yield f"nor have {listed(rest)}"


def top_level_disagreements(run: Run) -> Iterator[str]:
    graph = run.bound.graph
    random = Flow(graph.steps, graph.memory.size).below(graph.mask(graph.state))
    tops = {
        node
        for node in graph.nodes
        if not node.observed and not (read_by(len(random), [node]) & random).any()
    }
    cells = np.setdiff1d(
        joined(each.cells for each in graph.unknowns if each.node in tops), run.monitors.cells
    )
    cells = cells[cells < graph.memory.size][:MOST_TOP_LEVEL]
    cells = (
        cells[[graph.memory.variable_at(cell) is not None for cell in cells]]
        if len(cells)
        else cells
    )
    if len(cells) and len(run.graph.state):
        rhat = diagnose(run.derive(cells, most=SAMPLE)).rhat
        if (far := rhat > LARGEST_RHAT + 0.09).any():
            names = listed(names_of(graph.memory, cells[far]))
            yield (
                f"the chains disagree on {names} (not monitored). "
                "That is harmless if only labels or an order differ"
            )


def some_states(run: Run, graph: Graph) -> Floats:
    """A few draws of the graph's unknowns, one in each row."""
    most = max(min(PROBES, 10**6 // graph.memory.size), 2)
    return run.derive(graph.state, most=most).reshape(len(graph.state), -1).T


def pressed_limits(run: Run) -> Iterator[str]:
    """An invalid parameter cuts the posterior off. See whether small steps reach one."""
    plain, rng = run.planner.plain, np.random.default_rng(0)
    supports = tidy(
        replace(plain, terms=tuple(term for term in plain.terms if term.kind == "support"))
    )
    checks = tuple(term for term in plain.terms if term.kind == "parameter")
    graph = simplified(
        replace(plain, unknowns=supports.unknowns, terms=(*checks, *supports.terms))
    )[0]
    walls = [term for term in graph.terms if term.kind == "parameter"]
    if not walls or not len(cells := graph.state):
        return
    draws = some_states(run, graph)
    continuous = graph.mask(*(each.cells for each in graph.unknowns if not each.discrete))[cells]
    (low, high), steps = (
        (end[cells] for end in graph.bounds()),
        sequence(Flow(graph.steps, graph.memory.size)),
    )
    values, hits = graph.memory.values.copy(), Counter[Term]()
    for draw in draws[: 1 + 20_000 // (len(steps) + len(graph.terms))]:
        moved = draw + 0.3 * np.subtract(*draws[rng.integers(len(draws), size=2)])
        values[cells] = np.where(continuous & (low < moved) & (moved < high), moved, draw)
        for step in steps:
            run_step(step, values)
        failing = [term for term in graph.terms if term_values(term, values).min() < 0]
        hits.update(failing if all(term in walls for term in failing) else ())
    for term in {term.node.relation: term for term, count in hits.items() if count >= 3}.values():
        needs = (
            (term.rule.text if term.rule else "valid parameters")
            .replace("{", "its ")
            .replace("}", "")
        )
        yield (
            f"line {term.node.span.line}: {term.node.distribution.name} needs {needs}, "
            "and the draws keep meeting that limit, "
            "so the posterior is cut off there. In the zeros or ones trick, use a larger constant"
        )


def stray_indices(run: Run) -> Iterator[str]:
    graph = run.planner.tidy
    picks = [
        (term, node) for term in graph.terms for node in postorder(term.value) if node.op == "pick"
    ]
    ranges = Ranges(graph.memory, graph.unknowns, graph.steps) if picks else None
    lines = set()
    for term, node in picks:
        for index, extent in zip(node.args[::3], node.args[2::3], strict=True):
            assert ranges
            low, high, whole = ranges.of(index, by_row=True)
            if index.op == "load" and (not whole or (low < 1).any() or (high > extent.array).any()):
                lines.add(term.node.span.line)
    for line in sorted(lines):
        yield (
            f"line {line}: a random index can fall outside its array. "
            "Such values were given probability zero"
        )


def findings(run: Run, verdict: Verdict) -> list[str]:
    """Warnings, with the most serious first."""
    found = list(unconverged(run, verdict))
    if run.draws.count < 4:
        return found
    undefined = np.isnan(run.draws.columns()).any(axis=(1, 2))
    if undefined.any():
        names = listed([run.names[place] for place in np.flatnonzero(undefined)])
        found.append(
            f"{names} came out undefined in some draws, "
            "as 0/0 or an invalid parameter would make it"
        )
    found += [*pressed_limits(run), *stray_indices(run)]
    found += top_level_disagreements(run)
    diverged, trajectories = run.divergences()
    if diverged > max(run.trial.best.tolerated * trajectories, 2):
        found.append(
            f"{diverged / trajectories:.1%} of the Hamiltonian trajectories diverged, "
            "so a narrow part of the posterior may be visited too rarely"
        )
    return found
