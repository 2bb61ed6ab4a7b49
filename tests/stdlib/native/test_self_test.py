"""Each assumption about another library, broken on purpose, gives an error that names it."""

import ctypes

import numpy as np
import pytest
from scipy.special import cython_special

from bmodel import ModelError
from bmodel.grammar.errors import Code
from bmodel.stdlib.native import abi, compiled, foreign, self_test
from bmodel.stdlib.primitives import PRIMITIVES
from bmodel.stdlib.routines import vectors


def check():
    self_test.check_native_layer(compiled.address_of)


def test_this_installation_passes():
    check()
    names = [primitive.scipy for primitive in PRIMITIVES.values() if primitive.scipy]
    addresses = {foreign.symbol_address(foreign.SCIPY_PREFIX + name) for name in names}
    assert len(addresses) == len(names)


def test_a_sampler_that_numpy_does_not_export(monkeypatch):
    monkeypatch.setattr(np.random._generator, "__file__", np.random._sfc64.__file__)
    with pytest.raises(ModelError, match=r"numpy \d.*random_poisson") as caught:
        foreign.numpy_sampler.__wrapped__("random_poisson")
    assert caught.value.code == Code.ENVIRONMENT


def test_another_layout_of_the_generator(monkeypatch):
    monkeypatch.setattr(self_test, "_generator", lambda: np.random.Generator(np.random.Philox(1)))
    with pytest.raises(ModelError, match="state of its SFC64"):
        check()


def test_a_larger_binomial_struct(monkeypatch):
    monkeypatch.setattr(self_test, "BINOMIAL_WORDS", 8)
    with pytest.raises(ModelError, match="binomial_t is larger"):
        check()


def test_a_sampler_that_draws_something_else(monkeypatch):
    monkeypatch.setattr(abi, "exponential", abi.uniform)
    with pytest.raises(ModelError, match="draw other numbers"):
        check()


def test_compiled_code_that_is_wrong():
    idle = abi.C_FUNCTION(lambda memory, job, k: 0.0)
    with pytest.raises(ModelError, match=r"numba \d.*wrong results"):
        self_test.check_native_layer(lambda _: ctypes.cast(idle, ctypes.c_void_p).value)


def test_compiled_code_that_needs_the_interpreter():
    def printing(memory, job, k):
        print(k)
        return 0.0

    with pytest.raises(ModelError, match="printing needs its runtime"):
        compiled.assembly_of(printing)


def test_scipy_names_that_are_missing_or_mixed_up(monkeypatch):
    exported = cython_special.__pyx_capi__
    monkeypatch.setattr(cython_special, "__pyx_capi__", {"gammainc": exported["gammaincc"]})
    with pytest.raises(ModelError, match=r"scipy \d.*no C function betainc"):
        foreign.symbol_address(foreign.SCIPY_PREFIX + "betainc")
    with pytest.raises(ModelError, match="gammainc differs"):
        foreign.symbol_address(foreign.SCIPY_PREFIX + "gammainc")


def test_it_runs_before_compiling_and_never_for_cached_code(monkeypatch, tmp_path):
    load = compiled._machine_code.__wrapped__
    compiled.address_of(vectors.sort)
    monkeypatch.setattr(self_test, "BINOMIAL_WORDS", 8)
    assert load(vectors.sort).address(compiled.ENTRY)
    monkeypatch.setenv("BMODEL_CACHE", str(tmp_path))
    with pytest.raises(ModelError, match="binomial_t"):
        load(vectors.sort)
    assert not list(tmp_path.iterdir())
