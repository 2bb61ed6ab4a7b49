"""Which update each node got, and why."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from bmodel.dsl.ir.graph import Graph, Unknown
from bmodel.dsl.ir.rows import concat_indices
from bmodel.runtime.mcmc.adaptation.warmup import Outcome
from bmodel.runtime.mcmc.plans import Plan
from bmodel.runtime.mcmc.samplers import hamiltonian as hmc
from bmodel.runtime.posterior.posterior import Run


@dataclass(frozen=True)
class Treatment:
    """`reasons` say why other updates declined."""

    nodes: str
    update: str
    reasons: tuple[str, ...] = ()


def label(model: Graph, unknowns: Sequence[Unknown]) -> str:
    """Name a relation's left side, and how many of its rows these are if not all."""
    relation = unknowns[0].node.relation
    size = sum(each.table.size for each in model.unknowns if each.node.relation is relation)
    cells = concat_indices(each.cells for each in unknowns)
    if len(cells) == 1 and model.memory.variable_at(cells[0]):
        return model.memory.name(cells[0])
    if size == 1:
        own = next(each for each in model.unknowns if each.node.relation is relation)
        if model.memory.variable_at(own.first[0]):
            return model.memory.name(own.first[0])
    named = model.memory.variable_at(cells[0]) is not None
    return (
        f"{relation.target.span.text} "
        f"({len(cells):,}{f' of {size:,}' * (named and len(cells) < size)})"
    )


def by_relation(unknowns: Sequence[Unknown]) -> list[list[Unknown]]:
    relations = dict.fromkeys(each.node.relation for each in unknowns)
    return [[each for each in unknowns if each.node.relation is relation] for relation in relations]


def block_title(outcome: Outcome) -> str:
    block = outcome.plan.block
    assert block is not None
    state = outcome.chains[0].values[block.at["state"] :]
    metric = "dense" if block.dense else "low-rank" if state[hmc.RANK] else "diagonal"
    jumps = ", with a fitted independence proposal" * bool(state[hmc.JUMP_SHARE])
    return f"Hamiltonian block of {block.size:,} ({metric} metric{jumps})"


def treatments(run: Run) -> Iterator[Treatment]:
    plan: Plan = run.plan
    model, found = run.bound.graph, list[tuple[list[Unknown], str]]()
    if plan.block:
        loose = {each.unknown.node for each in plan.block.moved.centrings}
        title = block_title(run.trial.best)
        found += [
            (own, title + ", partly non-centred" * (own[0].node in loose))
            for own in by_relation(plan.block.unknowns)
        ]
    found += [(own, claim.title) for claim in plan.claims for own in by_relation(claim.unknowns)]
    found += [(own, each.how) for each in plan.base.recoveries for own in by_relation(each.removed)]
    pinned = model.unknowns_but(np.flatnonzero(~plan.base.memory.known[: model.memory.size]))
    found += [(own, "fixed: the data leave it one possible value") for own in by_relation(pinned)]
    for own, title in sorted(found, key=lambda pair: pair[0][0].node.span.start):
        cells = plan.base.mask(*(each.cells for each in own))
        declined = list(plan.declined)
        if cells[plan.base.state].any():
            declined += run.planner.unsummed
        reasons = (
            f"no {each.rule}: {each.obstacle}"
            for each in declined
            if cells[each.unknown.cells].any()
        )
        exact = title.startswith("conjugate")
        yield Treatment(
            label(model, own), title, () if exact else tuple(dict.fromkeys(reasons))[-2:]
        )


def trial_lines(run: Run) -> Iterator[str]:
    for outcome in run.trial.tried if len(run.trial.tried) > 1 else ():
        if outcome.abandoned:
            result = "given up, as its warm-up cost too much"
        else:
            result = f"{outcome.cost:,.0f} operations for an effective draw"
            result += f", {outcome.divergent:.1%} divergent" * (
                outcome.divergent >= 0.001
            ) + ", chains apart" * (outcome.disagreement > 0)
        yield f"{'*' if outcome is run.trial.best else ' '} {outcome.plan.title}: {result}"


def explanation(run: Run) -> str:
    rows = list(treatments(run))
    width = max((len(row.nodes) for row in rows), default=0)
    lines = [f"Plan: {run.plan.title}", ""]
    for row in rows:
        lines += [
            f"  {row.nodes:{width}}  {row.update}",
            *(f"  {'':{width}}    {reason}" for reason in row.reasons),
        ]
    if len(run.plan.repeats) > 1:
        sweeps = ", then ".join(f"{count:,}" for count in run.plan.repeats[1:])
        lines += ["", f"Sweeps below the cut, for each draw: {sweeps}"]
    if tried := list(trial_lines(run)):
        lines += ["", "Tried in warm-up:", *tried]
    if run.trial.best.restarts:
        lines += [
            "",
            "In warm-up, a chain in a mode of negligible mass took up the state of one in a "
            "heavier mode.",
        ]
    return "\n".join(lines)
