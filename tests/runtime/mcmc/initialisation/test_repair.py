"""Repairs of states of zero density, and what becomes of a chain that cannot be repaired."""

import numpy as np
import pytest

import bmodel
from bmodel.dsl.ir.evaluator import log_density, run_steps
from bmodel.dsl.reductions.pipeline import Reductions
from bmodel.runtime.mcmc.initialisation import repair
from bmodel.runtime.mcmc.initialisation.guesses import NOTHING_GIVEN, Guesser, Request
from bmodel.runtime.mcmc.initialisation.prior_values import MODEST
from bmodel.runtime.mcmc.initialisation.starter import Starter
from bmodel.runtime.mcmc.plans import Plan

YEARS = 25
# Adults are never more than the last year's adults and juveniles, and those are few.
STAGES = f"""
    s ~ dunif(0, 1)  adults[1] ~ dpois(2)
    for (t in 1:{YEARS}) {{
        young[t] ~ dbin(s, 3)
        barren[t] ~ dbin(0, young[t])  fertile[t] ~ dbin(s, adults[t])
        broods[t] ~ dsum(barren[t], fertile[t])
    }}
    for (t in 2:{YEARS}) {{ adults[t] ~ dbin(s, adults[t - 1] + young[t - 1]) }}"""
BROODS = {"broods": 400 + 37 * np.arange(YEARS) % 90}


class Bench:
    """A model's repairer, and a guess for it."""

    def __init__(self, text, data, seed=0):
        self.reductions = Reductions(bmodel.Model(text, data).bound.graph, enabled=False)
        self.rng = np.random.default_rng(seed)
        guesser = Guesser(self.reductions.plain, self.reductions.simplified)
        self.repairer = repair.Repairer(self.reductions.simplified, guesser)
        self.guess = next(guesser.guesses([Request(MODEST)], self.rng))

    def cells(self, name):
        return self.reductions.plain.memory.variables[name].cells


def is_valid(reductions, values):
    plain = reductions.plain
    return np.isfinite(log_density(plain.terms, run_steps(plain.steps, values.copy())))


def started(text, data, inits, seed=0):
    """The model's reductions, and the workspaces of chains that start with these values."""
    bound = bmodel.Model(text, data).bound
    reductions = Reductions(bound.graph, enabled=False)
    variables = bound.graph.memory.variables
    given = [
        (np.array([variables[name].start for name in each], int), np.array([*each.values()], float))
        for each in inits
    ]
    plan = Plan("", reductions.simplified)
    chains = [plan.new_chain(each) for each in np.random.SeedSequence(seed).spawn(len(inits))]
    Starter(bound, reductions, given).start(plan, chains, fresh=True)
    return reductions, np.array([chain.values for chain in chains])


@pytest.mark.parametrize("seed", range(4))
def test_only_the_unknowns_above_impossible_rows_move(seed):
    text = """for (i in 1:6) { a[i] ~ dpois(1)  b[i] ~ dpois(1)  y[i] ~ dbin(0.5, a[i] + b[i]) }
        m ~ dnorm(0, 1)  w ~ dnorm(m, 1)"""
    bench = Bench(text, {"y": [0, 80, 0, 300, 0, 9], "w": 1}, seed)
    assert not is_valid(bench.reductions, bench.guess)
    mended, moved = bench.repairer.mended([bench.guess], NOTHING_GIVEN, bench.rng)
    assert is_valid(bench.reductions, mended)
    assert set(moved) <= {*bench.cells("a")[1::2], *bench.cells("b")[1::2]}
    kept = np.setdiff1d(bench.reductions.plain.state, moved)
    assert np.array_equal(mended[kept], bench.guess[kept])


def test_a_chain_of_states_is_mended_with_its_ancestors():
    text = """for (i in 1:20) { n[i, 1] <- 1
        for (t in 2:30) { n[i, t] ~ dpois(0.3 * n[i, t - 1]) }  y[i] ~ dpois(n[i, 30]) }"""
    bench = Bench(text, {"y": np.ones(20)})
    assert not is_valid(bench.reductions, bench.guess)
    mended, _ = bench.repairer.mended([bench.guess], NOTHING_GIVEN, bench.rng)
    assert is_valid(bench.reductions, mended)


def test_a_chain_of_linear_conditions_is_met_before_any_kernel_is_compiled(monkeypatch):
    monkeypatch.delattr(repair, "Search")
    reductions, chains = started(STAGES, BROODS, [{}, {}])
    assert all(is_valid(reductions, values) for values in chains)


def test_an_initial_value_is_kept_when_a_sum_is_met():
    text = "a ~ dpois(30)  b ~ dpois(1)  c ~ dpois(1)  s ~ dsum(a, b, c)"
    reductions, chains = started(text, {"s": 100}, [{"a": 7}, {"a": 95}])
    assert list(chains[:, reductions.plain.memory.variables["a"].start]) == [7, 95]
    assert all(is_valid(reductions, values) for values in chains)


def test_a_chain_that_cannot_start_takes_the_state_of_one_that_can(monkeypatch):
    monkeypatch.setattr(repair, "ROUNDS", 0)
    monkeypatch.setattr(repair.Repairer, "search", lambda *_: iter(()))
    text = "x ~ dnorm(0, 1)  one ~ dbern(step(1.0E-6 - abs(x - 40)) / 2)"
    reductions, chains = started(text, {"one": 1}, [{}, {"x": 40}, {}])
    assert list(chains[:, reductions.plain.state[0]]) == [40, 40, 40]


def test_another_chains_state_never_replaces_an_initial_value():
    text = (
        "a ~ dunif(0, 1)  b ~ dunif(0, 1)  y ~ dunif(a + b - 0.5, a + b)  w ~ dunif(0, a - b + 1)"
    )
    with pytest.raises(bmodel.ModelError, match="Try fewer initial values"):
        started(text, {"y": 1, "w": 1}, [{"a": 0.7, "b": 0.6}, {"a": 0.3}])


def test_a_refusal_does_not_blame_a_censored_value():
    text = """r ~ dunif(1, 2)  t ~ dexp(r)  over ~ dinterval(t, 5000)  y ~ dunif(0, r)"""
    with pytest.raises(bmodel.ModelError, match="y = 3 to be at most r") as caught:
        bmodel.Model(text, {"over": 1, "y": 3}).sample(seed=1)
    assert "dinterval needs" not in str(caught.value)
    assert str(caught.value).count("no valid starting values") == 1
