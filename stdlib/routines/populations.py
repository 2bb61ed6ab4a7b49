"""Open populations: the log of the sum over all their histories, its gradient, and draws.

A history is a total in each period. Of a total n, Binomial(n, survival) stay for the next period,
and Poisson(arrival + birth * n) join them. Binomial visits count each total.

Totals have no upper limit, so each evaluation sums them over windows of its own. It guesses these
from the rates and the counts, and widens them until the posterior leaves their edges empty. If that
takes totals beyond the capacity, or data are less likely than a double can hold, the sum is -inf.
"""

import math
from typing import NamedTuple

from bmodel.stdlib.native.abi import IntPointer, Reals, reordered, shift, unpack
from bmodel.stdlib.routine import Cells, Routine
from bmodel.stdlib.routines.columns import add_scaled, dot, fill
from bmodel.stdlib.routines.variates import select_stream
from bmodel.stdlib.routines.vectors import choose

# The inputs of each period. The last is the log probability that all visits miss an individual.
ARRIVAL, BIRTH, SURVIVAL, LOG_MISSED = range(4)
RATES = 4
# What is noted of each period.
LOW, HIGH, NORMALISER = range(3)
NOTES = 3
FIRST_CUTOFF = 1e-14  # of the guessed weights at a window's ends, which each retry squares
ATTEMPTS = 6  # by the last, the cutoff has underflowed
EMPTY = 1e-9  # the posterior probability that an edge may have
# Products of two weights must not be denormal, which is slow. The scale gives back the range.
NEGLIGIBLE = 1e-140
SCALE = 1e150
LEAST_NORMALISER = 1e30 * NEGLIGIBLE
TAPS = 4  # terms of a convolution that one pass adds


class Populations(NamedTuple):
    """The head of a call's `structure`. An `int` field but the first two is a place in it."""

    population_count: int
    capacity: int  # totals are below this
    starts: int  # each population's first period, and the end of the last
    least: int  # for each period, the largest count
    visit_starts: int  # each period's first count, and the end of the last
    visits: int  # the counts
    log_factorials: Reals
    # The rest is work space. These three have a row for each period of one population.
    notes: Reals
    emissions: Reals  # the likelihood of each total, up to a factor
    beliefs: Reals  # its probability, given the counts so far
    future: Reals  # the likelihood of the later counts, up to a factor
    weights: Reals
    offspring: Reals  # the law of what one individual leaves in the next period
    built: Reals  # the rates of `transitions`, and then its last row and its last column
    transitions: Reals  # the scaled law of the next total, in a row for each total


BUILT_ROWS, BUILT_COLUMNS = 3, 4


def row_length(columns: int) -> int:
    """The cells in a row of transitions that ends at this column. It begins with TAPS zeros."""
    return TAPS + columns + 1


def _row(job: Populations, total: int) -> Reals:
    return shift(job.transitions, TAPS + total * row_length(int(job.built[BUILT_COLUMNS])))


def _window(job: Populations, step: int) -> tuple[int, int]:
    return int(job.notes[NOTES * step + LOW]), int(job.notes[NOTES * step + HIGH])


def _fill_poisson(job: Populations, out: Reals, mean: float, low: int, high: int) -> None:
    """Scaled Poisson probabilities."""
    log_mean = math.log(mean)
    for count in range(low, high + 1):
        power = count * log_mean if count else 0.0
        exponent = math.log(SCALE) + power - mean - job.log_factorials[count]
        out[count] = math.exp(exponent) if exponent > math.log(NEGLIGIBLE) else 0.0


def _fill_offspring(job: Populations, birth: float, survival: float, columns: int) -> int:
    """The law of one individual and its young. Return a count from which it is negligible."""
    fill(job.offspring, columns + 1 + TAPS, 0.0)
    young = math.exp(-birth)
    fewer = 0.0
    end = 0
    for count in range(columns + 1):
        both = (1 - survival) * young + survival * fewer
        if both > NEGLIGIBLE:
            job.offspring[count] = both
            end = count + 1
        elif count > birth + 1:
            break
        fewer = young
        young *= birth / (count + 1)
    return end


def _convolve(out: Reals, row: Reals, taps: Reals, length: int, size: int) -> None:
    """`size` entries of the row's convolution with the first `length` taps, or a few more."""
    fill(out, size, 0.0)
    for first in range(0, length, TAPS):
        a, b, c, d = taps[first], taps[first + 1], taps[first + 2], taps[first + 3]
        target = shift(out, first)
        for i in range(size - first):
            target[i] += a * row[i + 4] + b * row[i + 3] + c * row[i + 2] + d * row[i + 1]
    for i in range(size):
        out[i] = out[i] if out[i] > NEGLIGIBLE else 0.0


def _build_transitions(job: Populations, rates: Reals, rows: int, columns: int) -> None:
    """Each row is the one before it with one more individual."""
    for place in range(BUILT_ROWS):
        job.built[place] = rates[place]
    job.built[BUILT_ROWS] = rows
    job.built[BUILT_COLUMNS] = columns
    length = _fill_offspring(job, rates[BIRTH], rates[SURVIVAL], columns)
    fill(job.transitions, TAPS, 0.0)
    _fill_poisson(job, _row(job, 0), rates[ARRIVAL], 0, columns)
    for total in range(1, rows + 1):
        before = shift(job.transitions, (total - 1) * row_length(columns))
        fill(shift(before, row_length(columns)), TAPS, 0.0)
        # Whatever the rates, one of many individuals has about its share of any next total.
        share = columns / total
        most = int(share + 7 * math.sqrt(share) + 7)
        _convolve(_row(job, total), before, job.offspring, min(length, most), columns + 1)


def _prepare_transitions(job: Populations, rates: Reals, steps: int) -> None:
    """Make the transitions those of these rates, over all the windows of the population."""
    rows = 0
    columns = 0
    for step in range(1, steps):
        rows = max(rows, _window(job, step - 1)[1])
        columns = max(columns, _window(job, step)[1])
    is_same = True
    for place in range(BUILT_ROWS):
        is_same &= job.built[place] == rates[place]
    if is_same:
        if rows <= job.built[BUILT_ROWS] and columns <= job.built[BUILT_COLUMNS]:
            return
        rows = max(rows, int(job.built[BUILT_ROWS]))
        columns = max(columns, int(job.built[BUILT_COLUMNS]))
    _build_transitions(job, rates, rows, columns)


def _falling(counts: IntPointer, visits: int, total: int) -> float:
    """The product of the counts' binomial coefficients at total - 1, over that at total."""
    each = 1 / total
    ratio = 1.0
    for visit in range(visits):
        ratio *= (total - counts[visit]) * each
    return ratio


def _guess_window(
    call: Cells, job: Populations, period: int, step: int, mean: float, cutoff: float
) -> tuple[int, float]:
    """Set a window and its emissions, as if the total were Poisson with this mean.

    Return the likeliest total, and the log of its emission, to which the others are relative.
    """
    first = call.structure[job.visit_starts + period]
    visits = call.structure[job.visit_starts + period + 1] - first
    counts = shift(call.structure, job.visits + first)
    least = call.structure[job.least + period]
    log_missed = call.inputs[RATES * period + LOG_MISSED]
    missed = math.exp(log_missed)
    emissions = shift(job.emissions, step * job.capacity)
    last = job.capacity - 1
    mode = least
    while mode < last and mean * missed > (mode + 1) * _falling(counts, visits, mode + 1):
        mode += 1
    emissions[mode] = 1.0
    high = mode
    weight = 1.0
    while high < last and weight > cutoff:
        high += 1
        ratio = missed / _falling(counts, visits, high)
        emissions[high] = emissions[high - 1] * ratio
        weight *= ratio * (mean / high)
    low = mode
    weight = 1.0
    while low > least and weight > cutoff:
        ratio = _falling(counts, visits, low) / missed
        emissions[low - 1] = emissions[low] * ratio
        weight *= ratio * (low / mean)
        low -= 1
    job.notes[NOTES * step + LOW] = low
    job.notes[NOTES * step + HIGH] = high
    log_emission = (mode - least) * log_missed if mode > least else 0.0
    for visit in range(visits):
        log_emission += job.log_factorials[mode] - job.log_factorials[mode - counts[visit]]
    return mode, log_emission


def _filter(call: Cells, job: Populations, first: int, steps: int, cutoff: float) -> float:
    """The forward pass over one population. Return the log of its sum."""
    log_sum = 0.0
    mode = 0
    for step in range(steps):
        rates = shift(call.inputs, RATES * (first + step))
        mean = rates[ARRIVAL] + (rates[BIRTH] + rates[SURVIVAL]) * mode
        mode, log_emission = _guess_window(call, job, first + step, step, max(mean, 1.0), cutoff)
        log_sum += log_emission
    for step in range(steps):
        rates = shift(call.inputs, RATES * (first + step))
        low, high = _window(job, step)
        belief = shift(job.beliefs, step * job.capacity)
        if step == 0:
            _fill_poisson(job, belief, rates[ARRIVAL], low, high)
        else:
            _prepare_transitions(job, rates, steps)
            before = shift(job.beliefs, (step - 1) * job.capacity)
            start, end = _window(job, step - 1)
            fill(shift(belief, low), high - low + 1, 0.0)
            for total in range(start, end + 1):
                row = shift(_row(job, total), low)
                add_scaled(shift(belief, low), before[total], row, high - low + 1)
        emissions = shift(job.emissions, step * job.capacity)
        normaliser = dot(shift(belief, low), shift(emissions, low), high - low + 1)
        if not LEAST_NORMALISER < normaliser < math.inf:
            return -math.inf
        for total in range(low, high + 1):
            weight = belief[total] * emissions[total] / normaliser
            belief[total] = weight if weight > NEGLIGIBLE else 0.0
        job.notes[NOTES * step + NORMALISER] = normaliser / SCALE
        log_sum += math.log(normaliser / SCALE)
    return log_sum


@reordered
def _dots(row: Reals, weights: Reals, count: int) -> tuple[float, float]:
    """The weights times the row from its second entry on, and times the row itself."""
    aligned = 0.0
    lagged = 0.0
    for i in range(count):
        aligned += row[i + 1] * weights[i]
        lagged += row[i] * weights[i]
    return aligned, lagged


def _step_back(job: Populations, rates: Reals, step: int, mean: float, slopes: Reals) -> None:
    """Take `future` back to the period before, and find the slopes in this period's rates.

    `mean` is this total's posterior mean. A Poisson probability's slope in its mean is the
    probability of one fewer, less itself.
    """
    low, high = _window(job, step)
    emissions = shift(job.emissions, step * job.capacity)
    for total in range(low, high + 1):
        weight = emissions[total] * job.future[total] / job.notes[NOTES * step + NORMALISER]
        job.weights[total] = weight if weight > NEGLIGIBLE else 0.0
    before = shift(job.beliefs, (step - 1) * job.capacity)
    start, end = _window(job, step - 1)
    length = row_length(int(job.built[BUILT_COLUMNS]))
    mean_before = 0.0
    per_arrival = 0.0
    per_birth = 0.0
    for total in range(start, end + 1):
        row = shift(job.transitions, total * length + TAPS + low - 1)
        same, fewer = _dots(row, shift(job.weights, low), high - low + 1)
        job.future[total] = same / SCALE
        mean_before += total * before[total] * job.future[total]
        per_arrival += before[total] * (fewer / SCALE)
        per_birth += total * before[total] * (fewer / SCALE)
    slopes[ARRIVAL] = per_arrival - 1
    slopes[BIRTH] = per_birth - mean_before
    survivors = mean - rates[ARRIVAL] * per_arrival - rates[BIRTH] * per_birth
    survival = rates[SURVIVAL]
    if 0 < survival < 1:
        slopes[SURVIVAL] = survivors / survival - (mean_before - survivors) / (1 - survival)


def _smooth(call: Cells, job: Populations, first: int, steps: int, gradient: Reals) -> bool:
    """The backward pass, which stores the gradient. Return whether the edges are all empty."""
    fill(job.future, _window(job, steps - 1)[1] + 1, 1.0)
    for step in range(steps - 1, -1, -1):
        rates = shift(call.inputs, RATES * (first + step))
        slopes = shift(gradient, RATES * (first + step))
        least = call.structure[job.least + first + step]
        low, high = _window(job, step)
        belief = shift(job.beliefs, step * job.capacity)
        at_edges = belief[high] * job.future[high]
        if low > least:
            at_edges += belief[low] * job.future[low]
        if not at_edges < EMPTY:
            return False
        mean = 0.0
        for total in range(low, high + 1):
            mean += total * belief[total] * job.future[total]
        fill(slopes, RATES, 0.0)
        slopes[LOG_MISSED] = mean - least
        if step:
            _prepare_transitions(job, rates, steps)
            _step_back(job, rates, step, mean, slopes)
        elif rates[ARRIVAL] > 0:
            slopes[ARRIVAL] = mean / rates[ARRIVAL] - 1
    return True


def _sum_population(call: Cells, job: Populations, first: int, steps: int) -> float:
    """The log of one population's sum. Its gradient goes at the end of the outputs."""
    for period in range(first, first + steps):
        rates = shift(call.inputs, RATES * period)
        is_valid = 0 <= rates[ARRIVAL] < math.inf and 0 <= rates[BIRTH] < math.inf
        if not (is_valid and 0 <= rates[SURVIVAL] <= 1 and rates[LOG_MISSED] <= 0):
            return -math.inf
    cutoff = FIRST_CUTOFF
    for _ in range(ATTEMPTS):
        log_sum = _filter(call, job, first, steps, cutoff)
        if log_sum > -math.inf and _smooth(call, job, first, steps, _gradient_of(call)):
            return log_sum
        cutoff *= cutoff
    return -math.inf


def _gradient_of(call: Cells) -> Reals:
    return shift(call.outputs, 1 + 2 * call.size)


def sum_histories(memory: Reals, packed: IntPointer, k: int) -> float:
    call = unpack(Cells, memory, packed)
    job = unpack(Populations, memory, call.structure)
    job.built[ARRIVAL] = math.nan
    starts = shift(call.structure, job.starts)
    log_sum = 0.0
    for population in range(job.population_count):
        if log_sum > -math.inf:
            first = starts[population]
            log_sum += _sum_population(call, job, first, starts[population + 1] - first)
    call.outputs[0] = log_sum
    return 0.0


def sum_histories_backward(memory: Reals, packed: IntPointer, k: int) -> float:
    call = unpack(Cells, memory, packed)
    adjoint = call.output_adjoints[0] if call.outputs[0] > -math.inf else math.nan
    add_scaled(call.input_adjoints, adjoint, _gradient_of(call), RATES * call.size)
    return 0.0


def _draw_survivors(
    memory: Reals, job: Populations, rates: Reals, before: int, total: int
) -> float:
    """Those of a total that were there before."""
    most = min(before, total)
    survival = rates[SURVIVAL]
    against = (1 - survival) * (rates[ARRIVAL] + rates[BIRTH] * before)
    if survival == 0 or against == 0:
        return float(most) if survival else 0.0
    log_odds = math.log(survival) - math.log(against)
    factorials = job.log_factorials
    peak = -math.inf
    for count in range(most + 1):
        ways = factorials[count] + factorials[before - count] + factorials[total - count]
        job.weights[count] = count * log_odds - ways
        peak = max(peak, job.weights[count])
    for count in range(most + 1):
        job.weights[count] = math.exp(job.weights[count] - peak)
    return choose(memory, job.weights, most + 1)


def _draw_history(memory: Reals, call: Cells, job: Populations, first: int, steps: int) -> None:
    """Backward sampling, once the population has been summed."""
    totals = shift(call.outputs, 1 + first)
    survivors = shift(totals, call.size)
    survivors[0] = 0
    low, high = _window(job, steps - 1)
    belief = shift(job.beliefs, (steps - 1) * job.capacity)
    totals[steps - 1] = low + choose(memory, shift(belief, low), high - low + 1)
    for step in range(steps - 1, 0, -1):
        rates = shift(call.inputs, RATES * (first + step))
        _prepare_transitions(job, rates, steps)
        total = int(totals[step])
        low, high = _window(job, step - 1)
        belief = shift(job.beliefs, (step - 1) * job.capacity)
        for before in range(low, high + 1):
            job.weights[before - low] = belief[before] * _row(job, before)[total]
        totals[step - 1] = low + choose(memory, job.weights, high - low + 1)
        survivors[step] = _draw_survivors(memory, job, rates, int(totals[step - 1]), total)


def random_histories(memory: Reals, packed: IntPointer, k: int) -> float:
    call = unpack(Cells, memory, packed)
    job = unpack(Populations, memory, call.structure)
    select_stream(memory, call.key)
    job.built[ARRIVAL] = math.nan
    starts = shift(call.structure, job.starts)
    fill(call.outputs, 1 + 2 * call.size, math.nan)
    for population in range(job.population_count):
        first = starts[population]
        steps = starts[population + 1] - first
        if _sum_population(call, job, first, steps) > -math.inf:
            _draw_history(memory, call, job, first, steps)
    return 0.0


def output_cells(periods: int) -> int:
    """Both routines have the log sum, the totals, the survivors, and then the gradient."""
    return 1 + (2 + RATES) * periods


SUM_HISTORIES = Routine("sum_histories", sum_histories, ("n",), "", sum_histories_backward)
RANDOM_HISTORIES = Routine("random_histories", random_histories, ("n",), "n", random=True)
