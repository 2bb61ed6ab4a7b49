"""Drawing the variables of an elimination again, last round first, in one call of a routine."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bmodel.dsl.ir.digests import digests_of, label_digests, summed_digests
from bmodel.dsl.ir.expr import apply, data, load
from bmodel.dsl.ir.rows import (
    Ints,
    concat_indices,
    concat_ranges,
    expand_counts,
    first_rows,
    ints,
    starts_of,
)
from bmodel.dsl.ir.steps import Call
from bmodel.dsl.lowering.builder import Builder
from bmodel.dsl.reductions.tables import NO_VARIABLE, stack_padded, strides_of
from bmodel.stdlib.routines.networks import NETWORK_DRAWS, VARIABLE_WORDS

PER_VARIABLE = 40  # instructions


@dataclass(frozen=True)
class Round:
    """The buckets of one round, and two cells for each entry of each."""

    buckets: Ints
    joint: Ints  # its log weight
    totals: Ints  # the log of the sum of those over the bucket's first variable


def add_backward_draws(
    builder: Builder, rounds: Sequence[Round], cells: Ints, lows: Ints, sizes: Ints
) -> None:
    """Add the steps that draw each bucket's first variable, given its others.

    The last three arguments are by variable. Any that is first in no bucket has been drawn.
    """
    buckets = stack_padded([each.buckets for each in reversed(rounds)], NO_VARIABLE)
    joint = concat_indices(each.joint for each in reversed(rounds))
    totals = concat_indices(each.totals for each in reversed(rounds))
    drawn = buckets[:, 0]
    given = np.setdiff1d(buckets, np.append(drawn, NO_VARIABLE))
    tables, entries = _distinct_tables(joint, sizes[buckets].prod(axis=1))

    memory = builder.memory
    inputs = memory.allocate(len(given) + len(entries))
    chances = apply("exp", apply("defined", load(joint[entries])) - load(totals[entries]))
    if len(given):
        builder.write(inputs[: len(given)], load(cells[given]) - data(lows[given]))
    builder.write(inputs[len(given) :], chances)
    outputs = memory.allocate(len(given) + len(drawn))
    call = Call(
        NETWORK_DRAWS,
        inputs=inputs[:1],
        input_sizes=ints([len(inputs)]),
        outputs=outputs[:1],
        output_sizes=ints([len(outputs)]),
        sizes=ints([len(outputs)]),
        structure=_structure(buckets, sizes, given, len(given) + tables),
        row_cost=PER_VARIABLE * len(drawn),
    )
    builder.emit(call)
    builder.write(cells[drawn], load(outputs[len(given) :]) + data(lows[drawn]))


def _distinct_tables(joint: Ints, counts: Ints) -> tuple[Ints, Ints]:
    """Where each bucket's table begins among the distinct ones, and the entries of those."""
    bucket, offset = expand_counts(counts)
    digests = summed_digests(digests_of(joint * counts.max() + offset), bucket, len(counts))
    labels = label_digests(digests)
    first = first_rows(labels)
    return starts_of(counts[first])[labels], concat_ranges(starts_of(counts)[first], counts[first])


def _structure(buckets: Ints, sizes: Ints, given: Ints, tables: Ints) -> Ints:
    """The words that the routine reads."""
    number_of = np.zeros(len(sizes), dtype=np.int64)
    order = np.append(given, buckets[:, 0])
    number_of[order] = np.arange(len(order))
    parents = buckets[:, 1:]
    is_parent = parents != NO_VARIABLE
    pairs = np.stack([number_of[parents], strides_of(sizes[buckets])[:, 1:]], axis=2)
    heads = np.column_stack([sizes[buckets[:, 0]], tables, is_parent.sum(axis=1)])
    words = np.hstack([heads, pairs.reshape(len(buckets), -1)])
    is_used = np.hstack(
        [np.ones((len(buckets), VARIABLE_WORDS), bool), is_parent.repeat(2, axis=1)]
    )
    return np.append(len(given), words[is_used])
