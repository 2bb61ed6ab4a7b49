"""Which update each node got, and why, as `explain` shows it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from bmodel.dsl.ir.graph import Graph, Unknown
from bmodel.dsl.ir.rows import Mask, concat_indices
from bmodel.dsl.quantities.monitors import names_of
from bmodel.dsl.reductions.declined import Declined
from bmodel.grammar.wording import listed
from bmodel.runtime.mcmc.adaptation.outcome import Outcome
from bmodel.runtime.mcmc.rules.hamiltonian_block import HamiltonianBlock
from bmodel.runtime.mcmc.run import Run
from bmodel.runtime.mcmc.samplers import hamiltonian as hmc

RULE_REASONS = 2  # the last few are shown, since those rules came nearest
LEAST_DIVERGENT_SHOWN = 0.001


@dataclass(frozen=True)
class Treatment:
    """What was done with some rows of one relation."""

    nodes: str
    update: str
    reasons: tuple[str, ...] = ()  # why no reduction or better rule took them


def explanation(run: Run) -> str:
    """The plan, a line for each relation, and the other plans that were tried."""
    rows = list(_treatments(run))
    width = max((len(row.nodes) for row in rows), default=0)
    lines = [f"Plan: {run.plan.title}", ""]
    for row in rows:
        lines.append(f"  {row.nodes:{width}}  {row.update}")
        lines += [f"  {'':{width}}    {reason}" for reason in row.reasons]
    if len(run.plan.repeats) > 1:
        sweeps = ", then ".join(f"{count:,}" for count in run.plan.repeats[1:])
        lines += ["", f"Sweeps below the cut, for each draw: {sweeps}"]
    if len(run.trial.tried) > 1:
        lines += ["", "Tried in warm-up:"]
        for outcome in run.trial.tried:
            mark = "*" if outcome is run.trial.best else " "
            lines.append(f"{mark} {outcome.plan.title}: {_result_text(outcome)}")
    if run.trial.survey.text:
        lines += ["", run.trial.survey.text]
    return "\n".join(lines)


def _treatments(run: Run) -> Iterator[Treatment]:
    graph = run.plan.base
    for own, title in sorted(_updates(run), key=lambda pair: pair[0][0].node.span.start):
        cells = graph.mask(*(each.cells for each in own))
        reasons = []
        if not title.startswith("conjugate"):
            if cells[graph.state].any():
                reasons += _reasons(run.trial.candidates.declined, cells)[-1:]
            reasons += _reasons(run.plan.declined, cells)[-RULE_REASONS:]
        yield Treatment(_label(run.bound.graph, own), title, tuple(reasons))


def _updates(run: Run) -> Iterator[tuple[list[Unknown], str]]:
    """Each relation's unknowns that share an update or a recovery, with its title."""
    plan = run.plan
    if block := plan.block:
        title = _block_title(block, run.trial.best)
        notes = {each.unknown.node: ", partly non-centred" for each in block.moved.centrings}
        if whitening := block.moved.whitening:
            notes |= {each.node: ", whitened" for each in whitening.field.unknowns}
        for own in _by_relation(block.unknowns):
            yield own, title + notes.get(own[0].node, "")
    for claim in plan.claims:
        yield from ((own, claim.title) for own in _by_relation(claim.unknowns))
    model = run.bound.graph
    told = set()
    for recovery in plan.base.recoveries:
        for own in _by_relation(recovery.removed):
            # What one rewrite adds to help with a relation, the next may remove.
            if own[0].node.relation not in told or model.memory.variable_at(own[0].first[0]):
                yield own, recovery.how
            told.add(own[0].node.relation)
    fixed = model.unknowns_but(np.flatnonzero(~plan.base.memory.known[: model.memory.size]))
    yield from ((own, "fixed: the data leave it one possible value") for own in _by_relation(fixed))


def _reasons(declined: Sequence[Declined], cells: Mask) -> list[str]:
    """The distinct reasons that concern any of the cells."""
    own = (each for each in declined if np.isin(each.unknown.cells, np.flatnonzero(cells)).any())
    return list(dict.fromkeys(f"no {each.rule}: {each.obstacle}" for each in own))


def _by_relation(unknowns: Sequence[Unknown]) -> list[list[Unknown]]:
    relations = dict.fromkeys(each.node.relation for each in unknowns)
    return [[each for each in unknowns if each.node.relation is relation] for relation in relations]


def _label(model: Graph, unknowns: Sequence[Unknown]) -> str:
    """A relation's left side, and how many of its rows these are."""
    memory = model.memory
    relation = unknowns[0].node.relation
    cells = concat_indices(each.cells for each in unknowns)
    if (node := unknowns[0].node).written:
        names = listed(names_of(memory, cells)) if cells.max() < memory.size else node.name
        return f"{names} ({len(cells):,})"
    whole = concat_indices(each.cells for each in model.unknowns if each.node.relation is relation)
    for own in (cells, whole):
        if len(own) == 1 and memory.variable_at(own[0]):
            return memory.name(own[0])
    count = f"{len(cells):,}"
    if memory.variable_at(cells[0]) and len(cells) < len(whole):
        count += f" of {len(whole):,}"
    return f"{relation.target.span.text} ({count})"


def _block_title(block: HamiltonianBlock, outcome: Outcome) -> str:
    state = outcome.chains[0].values[block.at["state"] :]
    if block.dense:
        details = "dense metric"
    else:
        details = "low-rank metric" if state[hmc.RANK] else "diagonal metric"
    if state[hmc.INDEPENDENCE_SHARE]:
        details += ", with a fitted independence proposal"
    return f"Hamiltonian block of {block.size:,} ({details})"


def _result_text(outcome: Outcome) -> str:
    if outcome.pilot is None:
        return f"left after {outcome.sweeps:,} sweeps, as another promised a shorter wait"
    text = f"{outcome.cost:,.0f} operations for an effective draw"
    if outcome.divergent >= LEAST_DIVERGENT_SHOWN:
        text += f", {outcome.divergent:.1%} divergent"
    if outcome.pilot.disagrees:
        text += ", chains apart"
    return text
