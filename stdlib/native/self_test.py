"""Checks of what native code assumes about the internals of NumPy and Numba.

They run before anything is compiled. The cache's keys hold those packages' versions, so code in
the cache has passed them, and a run that finds all its code there pays nothing. SciPy's functions
are checked one by one, as `foreign.py` finds them.
"""

import ctypes
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from bmodel.stdlib.native import abi
from bmodel.stdlib.native.abi import Function, IntPointer, Reals
from bmodel.stdlib.native.foreign import BINOMIAL_WORDS, broken_assumption, numpy_sampler
from bmodel.stdlib.native.tasks import pack_job

# A binomial with so large a mean that its sampler fills all of `binomial_t`.
_CHANCE = 0.3
_TRIALS = 1000
_SHAPE = 2.5
_MEAN = 40.0
_VARIATES = 5  # that `_draw_variates` makes


class _Probe(NamedTuple):
    keys: IntPointer
    before: Reals  # variates from the stream as it was found
    after: Reals  # variates after reseeding it


def _draw_variates(memory: Reals, out: Reals) -> None:
    out[0] = abi.uniform(memory)
    out[1] = abi.exponential(memory)
    out[2] = abi.gamma(memory, _SHAPE)
    out[3] = abi.poisson(memory, _MEAN)
    out[4] = abi.binomial(memory, _CHANCE, float(_TRIALS))


def self_test(memory: Reals, job: IntPointer, k: int) -> float:
    """A native function that uses its three arguments, its result, and all of NumPy's samplers."""
    probe = abi.unpack(_Probe, memory, job)
    _draw_variates(memory, probe.before)
    abi.reseed(memory, probe.keys[k])
    _draw_variates(memory, probe.after)
    return probe.after[0] + k  # type: ignore[no-any-return]


def check_native_layer(compile_and_load: Callable[[Function], int]) -> None:
    """Raise a NativeLayerError unless all holds. The argument gives a function's address.

    The layouts come first, since machine code that was wrong about them could crash.
    """
    _check_generator_layout()
    _check_binomial_room()
    _check_samplers()
    _check_compiled_code(compile_and_load(self_test))


def _generator() -> np.random.Generator:
    return np.random.Generator(np.random.SFC64(1))


def _memory_with(rng: np.random.Generator) -> Reals:
    """A chain's first cells, followed by room for two sets of variates."""
    memory = np.zeros(abi.DRAW + 1 + 2 * _VARIATES)
    memory[abi.STREAM] = abi.stream_address(rng)
    memory[abi.DRAW] = 7
    return Reals(memory)


def _check_generator_layout() -> None:
    rng = _generator()
    state = abi.sfc64_state(abi.generator_address(rng))
    if ctypes.cast(state, ctypes.c_void_p).value != rng.bit_generator.ctypes.state_address:
        raise broken_assumption("numpy", "its bitgen_t does not begin with a pointer to the state")
    words = list(rng.bit_generator.state["state"].get("state", ()))
    if state[: len(abi.STATE_SALTS) + 1] != words:
        raise broken_assumption("numpy", "the state of its SFC64 is not three words and a counter")


def _check_binomial_room() -> None:
    rng = _generator()
    scratch = np.zeros(100 * BINOMIAL_WORDS, dtype=np.int64)
    sampler = numpy_sampler("random_binomial")
    sampler(abi.generator_address(rng), _CHANCE, _TRIALS, scratch.ctypes.data)
    if scratch[BINOMIAL_WORDS:].any():
        raise broken_assumption("numpy", f"its binomial_t is larger than {BINOMIAL_WORDS} words")


def _check_samplers() -> None:
    rng = _generator()
    found = np.zeros(_VARIATES)
    _draw_variates(_memory_with(rng), Reals(found))
    twin = _generator()
    expected = [
        twin.random(),
        twin.standard_exponential(),
        twin.standard_gamma(_SHAPE),
        twin.poisson(_MEAN),
        twin.binomial(_TRIALS, _CHANCE),
    ]
    if found.tolist() != expected:
        raise broken_assumption("numpy", "its C samplers draw other numbers than its Generator")


def _check_compiled_code(address: int) -> None:
    job = pack_job(_Probe, keys=[11, 12], before=abi.DRAW + 1, after=abi.DRAW + 1 + _VARIATES)
    rngs = [_generator(), _generator()]
    in_python, in_machine_code = map(_memory_with, rngs)
    expected = self_test(in_python, IntPointer(job.array), 1)
    found = abi.C_FUNCTION(address)(in_machine_code.ctypes.data, job.address, 1)
    if found != expected or not np.array_equal(in_machine_code[abi.DRAW :], in_python[abi.DRAW :]):
        raise broken_assumption("numba", "a function that it compiled gives wrong results")
