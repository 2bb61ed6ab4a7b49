"""Reference posteriors of a few unknowns, from a SciPy log density on a grid."""

import numpy as np
from scipy import stats

import bmodel
from support.agreement import assert_follows

PLANS = ("auto", "gibbs")


def marginal(axis, weights):
    """An axis is a range of whole numbers, or (low, high) cut into cells."""
    if isinstance(axis, range):
        return stats.rv_discrete(values=(list(axis), weights / weights.sum()))
    return stats.rv_histogram((weights, np.linspace(*axis, len(weights) + 1)), density=False)


def marginals(log_density, **axes):
    count = {1: 4000, 2: 700, 3: 130}[sum(not isinstance(a, range) for a in axes.values()) or 1]
    middles = (np.arange(count) + 0.5) / count
    points = [
        np.array(axis) if isinstance(axis, range) else axis[0] + np.ptp(axis) * middles
        for axis in axes.values()
    ]
    with np.errstate(all="ignore"):
        logs = np.nan_to_num(log_density(*np.ix_(*points)), nan=-np.inf, neginf=-np.inf)
    weights = np.broadcast_to(np.exp(logs - logs.max()), [len(each) for each in points])
    return {
        name: marginal(axis, np.moveaxis(weights, place, 0).reshape(len(points[place]), -1).sum(1))
        for place, (name, axis) in enumerate(axes.items())
    }


def fitted(relations, data=None, dialect=None, **options):
    model = bmodel.Model(f"model {{ {relations} }}", data, dialect=dialect)
    return model.sample(**{"draws": 6000, "chains": 2, "seed": 1} | options)


def assert_posterior(relations, data, log_density, dialect=None, **axes):
    """Both plans must give each named unknown the marginal of the log density."""
    expected = marginals(log_density, **axes)
    for plan in PLANS:
        fit = fitted(relations, data, dialect, plan=plan, monitor=list(axes))
        for name, law in expected.items():
            assert_follows(fit[name], law)
