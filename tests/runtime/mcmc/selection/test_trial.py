"""The trial spends little on plans that lose, and the winner's pilot counts as draws."""

import numpy as np
import pytest
from scipy.special import expit

import bmodel
from bmodel.api.inference import refits
from bmodel.runtime.mcmc.selection.costs import Wait
from bmodel.runtime.mcmc.selection.prospects import Prospect
from bmodel.runtime.mcmc.selection.trial import Trial
from support.agreement import assert_follows
from support.grids import marginals

X = np.linspace(-1, 1, 30)
Y = np.random.default_rng(1).binomial(1, expit(0.5 + X))
LOGISTIC = """model {
    for (i in 1:30) { y[i] ~ dbern(ilogit(a + b * x[i])) }
    a ~ dnorm(0, 0.25)  b ~ dnorm(0, 0.25)
}"""
# The data hardly tell the effects from the noise, so conjugate sweeps crawl.
WEAK_EFFECTS = """model {
    for (j in 1:60) { b[j] ~ dnorm(mu, tau)  y[j] ~ dnorm(b[j], w[j]) }
    mu ~ dnorm(0, 0.01)  tau ~ dgamma(0.001, 0.001)
}"""
WEAK_DATA = {"y": np.random.default_rng(2).normal(0, 1, 60), "w": np.linspace(0.5, 1, 60)}


def trial_of(fit):
    return fit.record.posterior.trial


@pytest.fixture(scope="module")
def logistic():
    return bmodel.Model(LOGISTIC, {"x": X, "y": Y})


def test_a_plan_that_is_quick_enough_has_no_rival(logistic):
    trial = trial_of(logistic.sample(seed=1))
    assert len(trial.attempts) == 1
    assert trial.prospects, "another plan was there to try"


def test_a_prospect_is_unfolded_only_if_it_could_repay_its_cost(logistic, monkeypatch):
    unfolded = []
    run = Trial.run

    def with_more_prospects(trial):
        for title, setup in (("cheap", 1), ("dear", 1e12)):
            trial.prospects.append(
                Prospect(title, Wait(setup, 1), unfold=lambda t=title: unfolded.append(t) or ())
            )
        run(trial)

    monkeypatch.setattr(Trial, "run", with_more_prospects)
    logistic.sample(seed=1)
    assert unfolded == ["cheap"]


def test_a_slow_plan_that_comes_first_is_soon_left(monkeypatch):
    run = Trial.run

    def with_gibbs_first(trial):
        plan = trial.candidates.gibbs(trial.candidates.reductions.compressed, "first")
        trial.prospects.append(Prospect(plan.title, Wait(0, 0), plan))
        run(trial)

    monkeypatch.setattr(Trial, "run", with_gibbs_first)
    trial = trial_of(bmodel.Model(WEAK_EFFECTS, WEAK_DATA).sample(seed=1, ess=5000))
    gibbs = trial.attempts[0]
    assert gibbs.plan.title == "first"
    assert gibbs.outcome is not trial.best
    assert gibbs.spent < gibbs.window.cost * 5000 / 4, "it spent much of its own whole wait"


def test_a_fixed_number_of_draws_is_worth_much_even_if_poor_ones_are_quicker():
    fit = bmodel.Model(WEAK_EFFECTS, WEAK_DATA).sample(250, seed=1, monitor="mu")
    assert trial_of(fit).best.pilot.window.ess_share > 0.2


def test_the_first_draws_are_the_pilots(logistic):
    fit = logistic.sample(50, seed=1, monitor=["a", "b"])
    states = trial_of(fit).best.pilot.states[:, :50]
    assert np.array_equal(np.sort(states, axis=2), np.sort(np.dstack([fit["a"], fit["b"]]), axis=2))


def test_draws_do_not_depend_on_where_the_pilot_ends(logistic):
    whole = logistic.sample(1500, seed=1)
    assert 40 < trial_of(whole).best.pilot.length < 1500
    assert np.array_equal(logistic.sample(40, seed=1).extend(1460).array(), whole.array())


def test_a_refit_starts_from_its_precedent_and_has_its_own_posterior(logistic):
    sampling = refits.with_precedent({"seed": 1, "draws": 2000}, lambda: logistic.record)
    precedent = sampling[refits.PRECEDENT]
    flipped = bmodel.Model(LOGISTIC, {"x": X, "y": 1 - Y})
    record = refits.refit(flipped.record, sampling)
    assert record.posterior.trial.attempts[0].plan.title == precedent.title

    def log_density(a, b):
        eta = a[..., None] + b[..., None] * X
        return ((1 - Y) * eta - np.logaddexp(0, eta)).sum(-1) - (a**2 + b**2) / 8

    laws = marginals(log_density, a=(-4, 3), b=(-6, 4))
    for name, draws in zip(record.posterior.names, record.posterior.draws.columns(), strict=True):
        assert_follows(draws, laws[name])
