"""The updates that give each mirror image of a mode the same share of the draws."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bmodel.dsl.ir.rows import Mask, concat_indices
from bmodel.runtime.codegen.compiler import kernel_of, program_for_cells, recovery_program
from bmodel.runtime.mcmc.adaptation.outcome import Outcome
from bmodel.runtime.mcmc.chains import Update
from bmodel.runtime.mcmc.samplers import hopping
from bmodel.runtime.posterior.atlas import Atlas
from bmodel.runtime.posterior.symmetries import Move
from bmodel.stdlib.native.compiled import task

COST_PER_ENTRY = 12  # instructions


def add_mirrors(outcome: Outcome, atlas: Atlas, turns_back: bool) -> None:
    """End each sweep in a random mirror image of its state.

    If it `turns_back`, the next sweep goes on from the state itself, for which it is tuned.
    """
    plan = outcome.plan
    model_cells = atlas.graph.state
    removed = (each.cells for recovery in plan.graph.recoveries for each in recovery.removed)
    is_kept = ~np.isin(model_cells, concat_indices(removed))
    moves = _moves_within(atlas, is_kept)
    if not moves:
        return  # what the plan has summed or integrated out is drawn in any image
    plan.target = plan.target.extended()
    graph = replace(plan.graph, memory=plan.target.memory)
    memory = graph.memory
    leave = kernel_of(graph, recovery_program(graph, model_cells[is_kept]))
    entering = []
    for entry in (recovery.entry for recovery in graph.recoveries if recovery.entry):
        written = graph.mask(*(step.cells for step in entry))
        entering += program_for_cells(memory, entry, written, ())
    enter = kernel_of(graph, entering)
    first, *others = outcome.schedule.updates
    sizes = [len(move.places) for move in moves]
    # Enough random exchanges to shuffle the labels.
    picks = sum((each.labels - 1) * (each.labels - 2) + 1 for each in atlas.symmetries) - 1
    saved = memory.reserve(len(graph.state))
    job = {
        "leave": leave,
        "enter": enter,
        "first_update": first.task,
        "state_count": len(graph.state),
        "state": graph.state,
        "saved": saved,
        "scratch": memory.reserve(max(sizes)),
        "picks": 2 * picks,
        "move_count": len(moves),
        "starts": np.cumsum([0, *sizes]),
        "cells": model_cells[concat_indices(move.places for move in moves)],
        "sources": model_cells[concat_indices(move.sources for move in moves)],
        "totals": np.concatenate([move.totals for move in moves]),
        "labels": np.concatenate([move.labels for move in moves]),
    }
    if turns_back:
        first = first._replace(task=task(hopping.unmirror, hopping.Mirrors, **job))
        outcome.schedule = replace(outcome.schedule, updates=[first, *others])
    cost = leave.cost + enter.cost + COST_PER_ENTRY * (2 * picks + 1) * np.mean(sizes)
    outcome.add_updates([Update(task(hopping.mirror, hopping.Mirrors, **job), 1, float(cost))])
    for chain in outcome.chains:
        chain.values[saved : saved + len(graph.state)] = chain.values[graph.state]


def _moves_within(atlas: Atlas, is_kept: Mask) -> Sequence[Move]:
    """The symmetries' moves of the marked places alone, where they keep among those."""
    moves = []
    for move in (move for each in atlas.symmetries for move in each.moves):
        own = is_kept[move.places]
        if own.any() and is_kept[move.sources[own]].all():
            moves.append(
                Move(move.places[own], move.sources[own], move.totals[own], move.labels[own])
            )
    return moves
