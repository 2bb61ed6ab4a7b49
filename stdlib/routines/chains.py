"""Hidden Markov chains: the log of the sum over all their paths, its gradient, and draws of paths.

A *link* sums one variable out. It multiplies the message from the rest of the chain by the
variable's emission weights, which gives a *belief*, and that by the transition weights, which
gives the message to the variable before. Chains with the same tail share its links.

The inputs are log weights, and each entry of a table is a sum of some. The arithmetic is on scaled
weights, at one multiplication for each transition. A weight that is so small that underflow may
have spoilt it is computed again from logs, so a state can fall behind by any factor and come back.
"""

import math
from typing import Any, NamedTuple

from bmodel.stdlib.native.abi import IntPointer, Reals, shift, unpack
from bmodel.stdlib.routine import Cells, Routine
from bmodel.stdlib.routines.columns import dot, fill
from bmodel.stdlib.routines.variates import select_stream
from bmodel.stdlib.routines.vectors import choose

DRIFT = 1e30  # a belief is scaled afresh once its largest weight is this far from 1
TRUSTED = 1e-250  # underflow loses under 1e-308 * DRIFT, which is nothing beside this
NEGLIGIBLE = -40.0  # the log of a share of a sum that cannot change it


class Chains(NamedTuple):
    """The head of a call's `structure`. It has places in the outputs, and in the structure."""

    entry_count: int  # of all the tables
    logs: Reals  # of the entries, less their table's peak
    weights: Reals  # of the entries
    adjoints: Reals  # of the entries
    peaks: Reals  # each table's largest log
    most_states: int
    ones: Reals  # the message that the end of a chain gets
    log_beliefs: Reals  # scratch space for one link
    chances: Reals  # likewise
    summand_count: int
    summands: int  # pairs of an entry and an input that adds to it
    table_count: int
    tables: int  # where each one's entries begin, and where the last one's end
    link_count: int
    links: int  # each comes after the one whose message it gets
    result_count: int
    results: int  # the link of each: a chain's first, or for a draw every link of each chain


class Link(NamedTuple):
    """One variable's tables and work space."""

    rows: int  # the states of the variable before it, or 1 at the start of a chain
    states: int
    transition: int  # the first entry of its table, which is stored row by row
    emission: int
    transition_peak: int  # a place in `peaks`
    emission_peak: int
    incoming: Reals  # the message that it gets
    message: Reals  # the one that it sends


LINK_WORDS = len(Link._fields)


def message_cells(size: Any) -> Any:
    """A message has a log scale, and for each state a weight, a log weight and an adjoint.

    The log weight is there only if the weight is not `TRUSTED`.
    """
    return 1 + 3 * size


def _weights_of(message: Reals) -> Reals:
    return shift(message, 1)


def _logs_of(message: Reals, size: int) -> Reals:
    return shift(message, 1 + size)


def _adjoints_of(message: Reals, size: int) -> Reals:
    return shift(message, 1 + 2 * size)


def _belief_of(link: Link, rows: int) -> Reals:
    """It follows the message: the log of what it was divided by, and then its weights."""
    return shift(link.message, message_cells(rows))


def _log_weight(message: Reals, size: int, state: int) -> float:
    weight = _weights_of(message)[state]
    return math.log(weight) if weight >= TRUSTED else float(_logs_of(message, size)[state])


def _link_at(call: Cells, chains: Chains, number: int) -> Link:
    return unpack(Link, call.outputs, shift(call.structure, chains.links + number * LINK_WORDS))


def _fill_tables(call: Cells, chains: Chains) -> None:
    """Add up the entries, and scale each table. An undefined entry is impossible."""
    logs = chains.logs
    summands = shift(call.structure, chains.summands)
    starts = shift(call.structure, chains.tables)
    fill(logs, chains.entry_count, 0.0)
    for k in range(chains.summand_count):
        logs[summands[2 * k]] += call.inputs[summands[2 * k + 1]]
    for table in range(chains.table_count):
        peak = -math.inf
        for entry in range(starts[table], starts[table + 1]):
            peak = logs[entry] if logs[entry] > peak else peak
        chains.peaks[table] = peak
        for entry in range(starts[table], starts[table + 1]):
            scaled = logs[entry] - peak
            logs[entry] = scaled if scaled <= 0 else -math.inf
    for entry in range(chains.entry_count):
        chains.weights[entry] = math.exp(logs[entry])


def _fill_log_beliefs(chains: Chains, link: Link, log_divisor: float) -> None:
    for j in range(link.states):
        incoming = _log_weight(link.incoming, link.states, j)
        chains.log_beliefs[j] = chains.logs[link.emission + j] + incoming - log_divisor


def _rescale_belief(chains: Chains, link: Link) -> None:
    """Compute the belief from logs, with 1 as its largest weight."""
    belief = _belief_of(link, link.rows)
    _fill_log_beliefs(chains, link, 0.0)
    peak = -math.inf
    for j in range(link.states):
        peak = max(peak, chains.log_beliefs[j])
    belief[0] = peak if peak > -math.inf else 0.0
    for j in range(link.states):
        belief[1 + j] = math.exp(chains.log_beliefs[j] - belief[0])


def _mend_message(chains: Chains, link: Link) -> None:
    """Compute those of the message's weights that are not trusted from logs."""
    weights = _weights_of(link.message)
    logs = _logs_of(link.message, link.rows)
    _fill_log_beliefs(chains, link, _belief_of(link, link.rows)[0])
    for i in range(link.rows):
        if weights[i] >= TRUSTED:
            continue
        row = shift(chains.logs, link.transition + i * link.states)
        peak = -math.inf
        for j in range(link.states):
            peak = max(peak, row[j] + chains.log_beliefs[j])
        logs[i] = peak
        if peak > -math.inf:
            total = 0.0
            for j in range(link.states):
                share = row[j] + chains.log_beliefs[j] - peak
                if share > NEGLIGIBLE:
                    total += math.exp(share)
            logs[i] += math.log(total)
            weights[i] = math.exp(logs[i])


def _send(chains: Chains, link: Link, rows: int, states: int) -> None:
    """Compute a link's belief and message. Given constant sizes, its loops are written out."""
    belief = _belief_of(link, rows)
    peak = 0.0
    for j in range(states):
        weight = chains.weights[link.emission + j] * _weights_of(link.incoming)[j]
        belief[1 + j] = weight
        peak = max(peak, weight)
    belief[0] = 0.0
    if not 1 / DRIFT < peak < DRIFT:
        _rescale_belief(chains, link)
    least = math.inf
    for i in range(rows):
        row = shift(chains.weights, link.transition + i * states)
        weight = dot(row, shift(belief, 1), states)
        _weights_of(link.message)[i] = weight
        _adjoints_of(link.message, rows)[i] = 0.0
        least = min(least, weight)
    if least < TRUSTED:
        _mend_message(chains, link)
    peaks = chains.peaks[link.transition_peak] + chains.peaks[link.emission_peak]
    link.message[0] = link.incoming[0] + (peaks + belief[0])


def _send_all(call: Cells, chains: Chains) -> None:
    _fill_tables(call, chains)
    fill(chains.ones, message_cells(chains.most_states), 1.0)
    chains.ones[0] = 0.0
    for number in range(chains.link_count):
        link = _link_at(call, chains, number)
        if link.rows == link.states == 2:
            _send(chains, link, 2, 2)
        elif link.rows == link.states == 3:
            _send(chains, link, 3, 3)
        else:
            _send(chains, link, link.rows, link.states)


def _fill_chances(chains: Chains, link: Link, i: int) -> None:
    """The chance of each state given state i before it, from the log beliefs."""
    row = shift(chains.logs, link.transition + i * link.states)
    log_total = _log_weight(link.message, link.rows, i)
    for j in range(link.states):
        chains.chances[j] = math.exp(row[j] + chains.log_beliefs[j] - log_total)


def _pass_back_from_logs(chains: Chains, link: Link) -> None:
    """As `_pass_back`, for the weights that are not trusted."""
    _fill_log_beliefs(chains, link, _belief_of(link, link.rows)[0])
    for i in range(link.rows):
        adjoint = _adjoints_of(link.message, link.rows)[i]
        if _weights_of(link.message)[i] >= TRUSTED or adjoint == 0:
            continue
        _fill_chances(chains, link, i)
        for j in range(link.states):
            share = adjoint * chains.chances[j]
            chains.adjoints[link.transition + i * link.states + j] += share
            chains.adjoints[link.emission + j] += share
            _adjoints_of(link.incoming, link.states)[j] += share


def _pass_back(chains: Chains, link: Link, rows: int, states: int) -> None:
    """Share out the adjoints of a message's logs, by the chances of the transitions."""
    belief = shift(_belief_of(link, rows), 1)
    totals = chains.chances
    fill(totals, states, 0.0)
    needs_logs = False
    for i in range(rows):
        adjoint = _adjoints_of(link.message, rows)[i]
        weight = _weights_of(link.message)[i]
        if weight < TRUSTED:
            needs_logs |= adjoint != 0
            continue
        factor = adjoint * (1 / weight)  # the division need not wait for the adjoint
        row = link.transition + i * states
        for j in range(states):
            share = factor * (chains.weights[row + j] * belief[j])
            chains.adjoints[row + j] += share
            totals[j] += share
    for j in range(states):
        chains.adjoints[link.emission + j] += totals[j]
        _adjoints_of(link.incoming, states)[j] += totals[j]
    if needs_logs:
        _pass_back_from_logs(chains, link)


def chain_totals(memory: Reals, job: IntPointer, k: int) -> float:
    call = unpack(Cells, memory, job)
    chains = unpack(Chains, call.outputs, call.structure)
    _send_all(call, chains)
    for result in range(chains.result_count):
        message = _link_at(call, chains, call.structure[chains.results + result]).message
        call.outputs[result] = message[0] + _log_weight(message, 1, 0)
    return 0.0


def chain_totals_backward(memory: Reals, job: IntPointer, k: int) -> float:
    """The derivative in an entry is the number of times that the paths are expected to use it."""
    call = unpack(Cells, memory, job)
    chains = unpack(Chains, call.outputs, call.structure)
    fill(chains.adjoints, chains.entry_count, 0.0)
    for result in range(chains.result_count):
        message = _link_at(call, chains, call.structure[chains.results + result]).message
        _adjoints_of(message, 1)[0] += call.output_adjoints[result]
    for number in range(chains.link_count - 1, -1, -1):
        link = _link_at(call, chains, number)
        if link.rows == link.states == 2:
            _pass_back(chains, link, 2, 2)
        elif link.rows == link.states == 3:
            _pass_back(chains, link, 3, 3)
        else:
            _pass_back(chains, link, link.rows, link.states)
    summands = shift(call.structure, chains.summands)
    for place in range(chains.summand_count):
        call.input_adjoints[summands[2 * place + 1]] += chains.adjoints[summands[2 * place]]
    return 0.0


def chain_draws(memory: Reals, job: IntPointer, k: int) -> float:
    """Each variable's state, counted from 0. It is NaN in a chain that has no possible path."""
    call = unpack(Cells, memory, job)
    chains = unpack(Chains, call.outputs, call.structure)
    _send_all(call, chains)
    select_stream(memory, call.key)
    state = 0.0
    for result in range(chains.result_count):
        link = _link_at(call, chains, call.structure[chains.results + result])
        if link.rows == 1:
            state = 0.0
        if not math.isnan(state):
            i = int(state)
            belief = _belief_of(link, link.rows)
            if _weights_of(link.message)[i] >= TRUSTED:
                row = shift(chains.weights, link.transition + i * link.states)
                for j in range(link.states):
                    chains.chances[j] = row[j] * belief[1 + j]
            else:
                _fill_log_beliefs(chains, link, belief[0])
                _fill_chances(chains, link, i)
            state = choose(memory, chains.chances, link.states)
        call.outputs[result] = state
    return 0.0


CHAIN_TOTALS = Routine("chain_totals", chain_totals, ("n",), "n", chain_totals_backward)
CHAIN_DRAWS = Routine("chain_draws", chain_draws, ("n",), "n", random=True)
