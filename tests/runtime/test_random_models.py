"""Random models against the oracle, against quadrature, and against other ways to write them.

BMODEL_RANDOM_SEEDS=FIRST:END tries the models of those seeds in place of the usual few.
"""

import os
import traceback
from collections import Counter

import numpy as np
import pytest

import bmodel
from bmodel.runtime.mcmc.rules import tied_counts
from support.agreement import assert_follows, distance
from support.count_models import count_model
from support.oracle import Case, check_everything
from support.random_models import random_model
from support.small_models import small_model
from support.variants import CHANGES, Variant, new_names, words_replaced

# About 40 comparisons a model, so one false alarm in a few hundred runs of the usual few.
LIMIT = 5.5
LARGEST_RHAT = 1.02
CHOSEN_SEEDS = os.environ.get("BMODEL_RANDOM_SEEDS")
FEWEST_COUNTED = 100  # chosen seeds, under which a share is chance


def seeds_of(half, usual):
    first, end = map(int, (CHOSEN_SEEDS or f"0:{usual}").split(":"))
    return np.array_split(np.arange(first, end), 2)[half].tolist()


def check_all(seeds, make, check, least_shares):
    """Report every model that fails, and any check that too few of them got."""
    done, failures = Counter(), []
    for seed in seeds:
        model = make(seed)
        try:
            done.update(check(model, seed))
        except Exception:
            failures.append(f"Seed {seed}\n{model!r}\n{traceback.format_exc(limit=-2)}")
    print(f"Of {len(seeds)} models: {dict(done)}")
    if failures:
        pytest.fail("\n".join(failures), pytrace=False)
    if not CHOSEN_SEEDS or len(seeds) >= FEWEST_COUNTED:
        for name, share in least_shares.items():
            assert done[name] >= share * len(seeds), name


def has_mixed(fit):
    """An R-hat that is NaN counts as a failure, unless the quantity is a constant."""
    varying = [np.ptp(fit[name]) > 0 for name in fit.names]
    return (fit.verdict.diagnostics.rhat[: len(varying)][varying] < LARGEST_RHAT).all()


def assert_agree(first, second, what):
    """Each is a variable's draws, as (chains, draws, *shape), with NaN where it is undefined."""
    assert np.array_equal(np.isnan(first).any(axis=(0, 1)), np.isnan(second).any(axis=(0, 1))), what
    for index in np.ndindex(first.shape[2:]):
        one, other = first[:, :, *index], second[:, :, *index]
        if not np.isnan(one).all():
            assert distance(one, other) < LIMIT, f"{what} at {index}"


def sampled(example, seed, **options):
    model = bmodel.Model(example.text, example.data)
    return model.sample(1500, chains=4, cores=1, seed=seed, monitor=example.latent, **options)


def check_plans(example, seed):
    """Return the checks that were made."""
    done = check_everything(Case(example.text, example.data))
    default, plain = (sampled(example, seed, plan=plan) for plan in ("auto", "gibbs"))
    assert np.isfinite(default.array()).all()
    if any(claim.title == tied_counts.TITLE for claim in plain.record.posterior.plan.claims):
        done.add("tied counts")
    if has_mixed(default) and has_mixed(plain):
        done.add("both plans")
        for name in example.latent:
            assert_agree(default[name], plain[name], name)
    return done


def check_invariance(example, seed, path):
    """Shift or scale the model, make every other change to it, then save and load its fit."""
    rng = np.random.default_rng(seed)
    variant, made = Variant(example), set()
    shifted, scaled, *others = CHANGES
    for change in [scaled if seed % 2 else shifted, *others]:
        if (changed := change(variant, rng)) is not variant:
            made.add(change.__name__)
        variant = changed
    first, second = sampled(example, seed), sampled(variant.model, seed + 1)
    second.save(path, log_likelihood=False, posterior_predictive=False)
    loaded = bmodel.load_fit(path)
    assert np.array_equal(loaded.array(), second.array())
    for name in variant.model.levels.keys() & {"v0", "v1", "time", *variant.model.latent}:
        assert_agree(loaded.derive(name), second.derive(name), f"{name}, when loaded")
    if not (has_mixed(first) and has_mixed(second)):
        return set()
    for name in example.latent:
        assert_agree(first[name], variant.draws(loaded, name), f"{name} in\n{variant.model!r}\n")
    return {"mixed", *made}


def check_quadrature(example, seed):
    """Under random names. A run that says that it has not converged is counted, not compared."""
    names = new_names(["y", *example.truth], np.random.default_rng(seed))
    data = {names.get(name, name): values for name, values in example.data.items()}
    model = bmodel.Model(words_replaced(example.text, names), data)
    fit = model.sample(1500, ess=400, cores=1, seed=seed, monitor=[names[n] for n in example.truth])
    if not fit.converged:
        return set()
    for name, law in example.truth.items():
        assert_follows(fit[names[name]], law)
    return {"converged"}


@pytest.mark.parametrize("half", [0, 1])
def test_both_plans_agree_with_the_oracle_and_each_other(half):
    least_shares = {
        "censoring": 0.05,
        "closed form": 0.3,
        "summation": 0.05,
        "integration": 0.05,
        "gradient": 0.7,
        "whitening": 0.05,
        "both plans": 0.8,
    }
    check_all(seeds_of(half, 30), random_model, check_plans, least_shares)


@pytest.mark.parametrize("half", [0, 1])
def test_plans_for_latent_counts_agree_with_the_oracle_and_each_other(half):
    least_shares = {"counts": 0.25, "tied counts": 0.5, "both plans": 0.75}
    check_all(seeds_of(half, 8), count_model, check_plans, least_shares)


@pytest.mark.parametrize("half", [0, 1])
def test_the_way_that_a_model_is_written_changes_nothing(half, tmp_path):
    least_shares = {"mixed": 0.8} | {change.__name__: 0.1 for change in CHANGES}
    check_all(
        seeds_of(half, 14),
        random_model,
        lambda example, seed: check_invariance(example, seed, tmp_path / "fit.nc"),
        least_shares,
    )


@pytest.mark.parametrize("half", [0, 1])
def test_small_models_agree_with_quadrature(half):
    check_all(seeds_of(half, 36), small_model, check_quadrature, {"converged": 0.85})
