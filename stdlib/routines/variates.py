"""Standard random variates, from which every distribution's draw is built.

In a formula, arguments beyond a variate's own give it their shape, and tell two draws apart.
"""

import math

import numpy as np

from bmodel.stdlib.native.abi import (
    DRAW,
    Function,
    IntPointer,
    Reals,
    binomial,
    exponential,
    gamma,
    poisson,
    reseed,
    uniform,
    unpack,
)
from bmodel.stdlib.routine import Cells, Routine

LAYERS = 256  # of the ziggurat
TAIL = 3.6541528853610088  # where the base layer of a 256-layer ziggurat ends
LARGEST_COUNT = 1e18  # near the limit of the integers in which NumPy counts
ATTEMPTS = 10_000  # of a rejection sampler, which only invalid arguments exhaust
LATEST_EXIT = 8.0  # a Wiener process stays longer between 0 and 1 with a chance under 1e-16
IMAGES = 14  # pairs of them, which are enough up to that time
WIDE_INTERVAL = 1.5  # around 0, from which normal proposals beat uniform ones


def _ziggurat_edges() -> list[float]:
    """The right ends of layers of equal area under the normal density, from the base up."""
    height = math.exp(-(TAIL**2) / 2)
    area = TAIL * height + math.sqrt(math.pi / 2) * math.erfc(TAIL / math.sqrt(2))
    edges = [area / height, TAIL]
    while len(edges) < LAYERS:
        edges.append(math.sqrt(-2 * math.log(area / edges[-1] + math.exp(-(edges[-1] ** 2) / 2))))
    return [*edges, 0.0]


EDGES = np.array(_ziggurat_edges())
HEIGHTS = np.exp(-(EDGES**2) / 2)


def select_stream(memory: Reals, key: int) -> None:
    """While a draw is being derived, switch to the key's stream. A sampler keeps its chain's."""
    if memory[DRAW] > 0:
        reseed(memory, key)


def normal(memory: Reals) -> float:
    """Marsaglia and Tsang's ziggurat. NumPy's branches on the sign, and takes 3 times as long."""
    for _ in range(ATTEMPTS):
        scaled = uniform(memory) * LAYERS
        layer = int(scaled) & (LAYERS - 1)
        x: float = (2 * (scaled - layer) - 1) * EDGES[layer]
        if abs(x) < EDGES[layer + 1]:
            return x
        if layer == 0:
            return math.copysign(_normal_tail(memory, TAIL, math.inf), x)
        height = HEIGHTS[layer] + uniform(memory) * (HEIGHTS[layer + 1] - HEIGHTS[layer])
        if height < math.exp(-x * x / 2):
            return x
    return math.nan


def _normal_tail(memory: Reals, low: float, high: float) -> float:
    """Robert's rejection from an exponential, for 0 <= low < high, however far out."""
    rate = low / 2 + math.sqrt(low * low / 4 + 1) if low < 1e100 else low
    width = high - low
    for _ in range(ATTEMPTS):
        step = exponential(memory) / rate
        if step > width:  # an exponential modulo a width is an exponential truncated to it
            step = max(step - width * np.floor(step / width), 0.0)
        if (low + step - rate) ** 2 <= 2 * exponential(memory):
            return low + step
    return math.nan


def _normal_between(memory: Reals, low: float, high: float) -> float:
    """A standard normal, truncated to the interval."""
    if not low < high:
        return low if low == high else math.nan
    if low >= 0:
        return _normal_tail(memory, low, high)
    if high <= 0:
        return -_normal_tail(memory, -high, -low)
    for _ in range(ATTEMPTS):
        if high - low > WIDE_INTERVAL:
            x = normal(memory)
            if low <= x <= high:
                return x
        else:
            x = low + (high - low) * uniform(memory)
            if x * x <= 2 * exponential(memory):
                return x
    return math.nan


def random_uniform(memory: Reals, job: IntPointer, k: int) -> float:
    call = unpack(Cells, memory, job)
    for i in range(call.size):
        select_stream(memory, call.key + i)
        call.outputs[i] = uniform(memory)
    return 0.0


def random_normal(memory: Reals, job: IntPointer, k: int) -> float:
    call = unpack(Cells, memory, job)
    for i in range(call.size):
        select_stream(memory, call.key + i)
        call.outputs[i] = normal(memory)
    return 0.0


def random_normal_between(memory: Reals, job: IntPointer, k: int) -> float:
    call = unpack(Cells, memory, job)
    for i in range(call.size):
        select_stream(memory, call.key + i)
        call.outputs[i] = _normal_between(memory, call.inputs[2 * i], call.inputs[2 * i + 1])
    return 0.0


def random_exponential(memory: Reals, job: IntPointer, k: int) -> float:
    call = unpack(Cells, memory, job)
    for i in range(call.size):
        select_stream(memory, call.key + i)
        call.outputs[i] = exponential(memory)
    return 0.0


def random_gamma(memory: Reals, job: IntPointer, k: int) -> float:
    call = unpack(Cells, memory, job)
    for i in range(call.size):
        select_stream(memory, call.key + i)
        shape = call.inputs[i]
        call.outputs[i] = gamma(memory, shape) if 0 < shape < math.inf else math.nan
    return 0.0


def random_poisson(memory: Reals, job: IntPointer, k: int) -> float:
    call = unpack(Cells, memory, job)
    for i in range(call.size):
        select_stream(memory, call.key + i)
        mean = call.inputs[i]
        if mean >= LARGEST_COUNT:  # its spread is below a billionth of it
            call.outputs[i] = mean
        else:
            call.outputs[i] = poisson(memory, mean) if mean >= 0 else math.nan
    return 0.0


def random_binomial(memory: Reals, job: IntPointer, k: int) -> float:
    call = unpack(Cells, memory, job)
    for i in range(call.size):
        select_stream(memory, call.key + i)
        p = call.inputs[2 * i]
        n = call.inputs[2 * i + 1]
        valid = 0 <= p <= 1 and 0 <= n < LARGEST_COUNT
        call.outputs[i] = binomial(memory, p, n) if valid else math.nan
    return 0.0


def _stays_inside(time: float, start: float) -> float:
    """The chance that a Wiener path that first meets 0 at this time has not met 1 before."""
    total = start
    for k in range(1, IMAGES):
        total += (start + 2 * k) * math.exp(-2 * k * (k + start) / time)
        total += (start - 2 * k) * math.exp(-2 * k * (k - start) / time)
    return total / start


def _exit_time(memory: Reals, start: float, drift: float) -> float:
    """When a Wiener process from between 0 and 1 leaves by 0, given that it does.

    With no boundary at 1, that time is inverse Gaussian, which is the proposal.
    """
    pull = start * abs(drift)
    for _ in range(ATTEMPTS):
        square = normal(memory) ** 2
        time = 2 * start**2 / (square + 2 * pull + math.sqrt(square * (square + 4 * pull)))
        if uniform(memory) * (start + abs(drift) * time) > start:
            time = (start / drift) ** 2 / time
        if time < LATEST_EXIT and uniform(memory) < _stays_inside(time, start):
            return time
    return math.nan


def random_exit_time(memory: Reals, job: IntPointer, k: int) -> float:
    call = unpack(Cells, memory, job)
    for i in range(call.size):
        select_stream(memory, call.key + i)
        call.outputs[i] = _exit_time(memory, call.inputs[2 * i], call.inputs[2 * i + 1])
    return 0.0


def _variate(function: Function, arity: int, cost: float, whole: bool = False) -> Routine:
    """The routine of a random number with `arity` parameters."""
    arguments = ("",) * arity
    return Routine(
        function.__name__,
        function,
        arguments,
        "",
        cost=cost,
        whole=whole,
        random=True,
        elementwise=True,
    )


UNIFORM = _variate(random_uniform, 0, 12)
NORMAL = _variate(random_normal, 0, 28)
NORMAL_BETWEEN = _variate(random_normal_between, 2, 180)
EXPONENTIAL = _variate(random_exponential, 0, 25)
GAMMA = _variate(random_gamma, 1, 180)
POISSON = _variate(random_poisson, 1, 300, whole=True)
BINOMIAL = _variate(random_binomial, 2, 400, whole=True)
EXIT_TIME = _variate(random_exit_time, 2, 1500)
