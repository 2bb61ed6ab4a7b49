"""Random models of the kind that users write, small enough for quadrature without bmodel.

They have vague priors, data far from 0, tied data, comparisons that tie, and tiny shapes. Each
is written in random units, with random labels, but its posterior is computed in neither.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import product

import numpy as np
from scipy.special import expit, log_expit, ndtr

from support.quadrature import Axis, Marginal, posterior_weights, stretched
from support.random_models import described

PRIOR_SD = 1000.0
SHAPES = (0.001, 0.01, 0.1, 0.5, 2.0)
LABELS = ("ash", "Birch", "cedar 2", "elm", "fir", "oak", "Pine", "yew")
# The text of each likelihood, and its log density at a unit scale.
LIKELIHOODS = {
    "dnorm({mean}, 1 / s^2)": lambda z: -z * z / 2,
    "dnorm({mean}, sd = s)": lambda z: -z * z / 2,
    "dt({mean}, pow(s, -2), 4)": lambda z: -2.5 * np.log1p(z * z / 4),
    "ddexp({mean}, 1 / s)": lambda z: -np.abs(z),
    "dlogis({mean}, 1 / s)": lambda z: -np.abs(z) - 2 * np.log1p(np.exp(-np.abs(z))),
}
# Each holds for some pairs of small whole numbers only as doubles are rounded.
COMPARISONS = {
    "step(j / {n} - k / {n})": lambda j, k, n: j / n - k / n >= 0,
    "step(j / {n} * {n} - k)": lambda j, k, n: j / n * n - k >= 0,
    "(j / {n} + k / {n} >= 6 / {n})": lambda j, k, n: j / n + k / n >= 6 / n,
    "(j / {n} > k * (1 / {n}))": lambda j, k, n: j / n > k * (1 / n),
    "step(0.1 * j + 0.1 * k - 0.7)": lambda j, k, n: 0.1 * j + 0.1 * k - 0.7 >= 0,
    "(trunc(j / {n} * k * {n}) < j * k)": lambda j, k, n: int(j / n * k * n) < j * k,
}


@dataclass
class SmallModel:
    """`truth` has the marginal of each quantity to check."""

    relations: list[str]
    data: dict
    truth: dict[str, Marginal]

    @property
    def text(self):
        return "model {\n  " + "\n  ".join(self.relations) + "\n}"

    def __repr__(self):
        return described(self.text, self.data)


@dataclass
class Units:
    """A value v is written as shift + scale * v."""

    shift: float
    scale: float

    def location(self, value):
        return self.shift + self.scale * value

    def length(self, value):
        return self.scale * value


@dataclass
class Prior:
    """An unknown's relation, and the axis along which it is integrated."""

    text: str
    axis: Axis
    written: Callable = field(default=lambda value: value)


def pick(rng, options):
    return list(options)[rng.integers(len(options))]


def random_units(rng, may_shift=True):
    scale = pick(rng, [1.0, 1.0, 1e-6, 1e4])
    return Units(scale * pick(rng, [0.0, 0.0, -3e4, 1e6]) if may_shift else 0.0, scale)


def location_prior(rng, units, centre, spread):
    """Of m, on a grid that is fine both near `centre` and within the prior."""
    reach = abs(centre) + 20 * PRIOR_SD
    edges = np.union1d(
        stretched(centre, spread / 3, reach, 360), stretched(0, PRIOR_SD, reach, 120)
    )
    sd = units.length(PRIOR_SD)
    ends = f"{units.location(-reach)!r}, {units.location(reach)!r}"
    normal = f"dnorm({units.shift!r}, {sd**-2!r})", lambda m: -((m / PRIOR_SD) ** 2) / 2
    uniform = f"dunif({ends})", lambda m: 0 * m
    law, log_density = pick(rng, [normal, normal, normal, uniform])
    return Prior(f"m ~ {law}", Axis(edges[np.abs(edges) <= reach], log_density), units.location)


def scale_prior(rng, units, centre, spread):
    """Of s, along log(s)."""
    top = 30 * (abs(centre) + PRIOR_SD)
    shape = pick(rng, SHAPES[:3])
    relation, log_density, reach = pick(
        rng,
        [
            (
                f"t ~ dgamma({shape}, {shape * units.scale**2!r})  s <- 1 / sqrt(t)",
                lambda u: -2 * shape * u - shape * np.exp(-2 * u),
                30 * top,
            ),
            (f"s ~ dunif(0, {units.length(top)!r})", lambda u: u, top),
            (
                f"s ~ dt(0, {units.length(25.0) ** -2!r}, 1) T(0, )",
                lambda u: u - np.log1p(np.exp(2 * u) / 25**2),
                top,
            ),
        ],
    )
    edges = np.linspace(np.log(spread) - 10, np.log(reach), 330)
    return Prior(relation, Axis(edges, log_density), lambda u: units.length(np.exp(u)))


def solved(priors, relations, data, log_likelihood):
    """The model, and its posterior on the priors' grid. `priors` is by the names to check."""
    weights = posterior_weights([prior.axis for prior in priors.values()], log_likelihood)
    truth = {
        name: prior.axis.marginal(weights, place, prior.written)
        for place, (name, prior) in enumerate(priors.items())
    }
    texts = [prior.text for prior in priors.values()]
    return SmallModel([*texts, *relations], data, truth), weights


def centre_and_spread(rng):
    return pick(rng, [0.0, 150.0, 12_000.0, -12_000.0, 1e6]), pick(rng, [0.3, 10.0, 400.0])


def location_and_scale(rng):
    """A sample, a regression through the origin, or a log-normal sample."""
    centre, spread = centre_and_spread(rng)
    count = pick(rng, [4, 8, 16, 24])
    form = pick(rng, ["sample", "sample", "slope", "log-normal"])
    noise = rng.normal(size=count)
    if rng.random() < 0.3:
        noise[3:] = np.round(3 * noise[3:]) / 3
    x = rng.uniform(0.5, 2, count) * rng.choice([-1, 1], count) if form == "slope" else 1.0
    y = centre * x + spread * noise
    units = random_units(rng, may_shift=form == "sample")
    law = pick(rng, LIKELIHOODS)
    log_kernel = LIKELIHOODS[law]
    if form == "log-normal":
        units = Units(pick(rng, [0.0, 9.0, -14.0]), 10 / (abs(centre) + PRIOR_SD))
        law = "dlnorm({mean}, 1 / s^2)"
        log_kernel = LIKELIHOODS["dnorm({mean}, sd = s)"]
    data = {"y": np.exp(units.location(y)) if form == "log-normal" else units.location(y)}
    if form == "slope":
        data["x"] = x
    law = law.format(mean="m * x[i]" if form == "slope" else "m")

    def log_likelihood(m, u):
        rows = zip(y, x * np.ones(count), strict=True)
        return sum(log_kernel((seen - m * slope) * np.exp(-u)) for seen, slope in rows) - count * u

    priors = {
        "m": location_prior(rng, units, centre, spread),
        "s": scale_prior(rng, units, centre, spread),
    }
    return solved(priors, [f"for (i in 1:{count}) {{ y[i] ~ {law} }}"], data, log_likelihood)[0]


def hierarchy(rng):
    """Normal effects of labelled groups, under normal errors of known size."""
    centre, spread = centre_and_spread(rng)
    units = random_units(rng)
    groups = pick(rng, [4, 6, 8])
    group = rng.permutation(np.append(np.arange(groups), rng.integers(groups, size=groups)))
    errors = spread * rng.uniform(0.3, 1.5, len(group))
    y = centre + spread * rng.normal(size=groups)[group] + errors * rng.normal(size=len(group))
    precisions = np.bincount(group, errors**-2)
    means = np.bincount(group, y * errors**-2) / precisions
    labels = rng.permutation(LABELS)[:groups]
    effects = pick(
        rng,
        ["b[j] ~ dnorm(m, 1 / s^2)", "d[j] ~ dnorm(0, 1 / s^2)  b[j] <- m + d[j]"],
    )
    relations = [
        f"for (j in 1:{groups}) {{ {effects} }}",
        f"for (i in 1:{len(y)}) {{ y[i] ~ dnorm(b[group[i]], 1 / error[i]^2) }}",
        "first <- b[group[1]]",
    ]
    data = {"y": units.location(y), "error": units.length(errors), "group": labels[group].tolist()}

    def log_likelihood(m, u):
        variances = [np.exp(2 * u) + 1 / precision for precision in precisions]
        terms = zip(means, variances, strict=True)
        return -sum(np.log(variance) + (mean - m) ** 2 / variance for mean, variance in terms) / 2

    priors = {
        "m": location_prior(rng, units, centre, spread),
        "s": scale_prior(rng, units, centre, spread),
    }
    model, weights = solved(priors, relations, data, log_likelihood)

    # Given m and s, an effect is normal.
    m, u = np.ix_(priors["m"].axis.points, priors["s"].axis.points)
    own = group[0]
    precision = precisions[own] + np.exp(-2 * u)
    mean = (precisions[own] * means[own] + m * np.exp(-2 * u)) / precision
    points = means[own] + np.linspace(-3, 3, 7) / np.sqrt(precisions[own])
    below = [np.sum(weights * ndtr((point - mean) * np.sqrt(precision))) for point in points]
    model.truth["first"] = Marginal(units.location(points), np.array(below))
    return model


def rate_prior(rng, name, centre):
    """A gamma prior, along the log of the rate."""
    shape, rate = pick(rng, SHAPES), pick(rng, [0.001, 0.001, 1 / (1 + centre)])
    edges = stretched(np.log(1 + centre), 0.3 / np.sqrt(1 + centre), 3e4, 900)
    axis = Axis(edges[edges < 30], lambda u: shape * u - rate * np.exp(u), checked=(-300, 30))
    return Prior(f"{name} ~ dgamma({shape}, {rate!r})", axis, np.exp)


def share_prior(rng, name):
    """A beta prior, along the log odds. Doubles near 1 tell only the lesser odds apart."""
    a = pick(rng, SHAPES)
    b = pick(rng, [a, a, *SHAPES])
    axis = Axis(
        stretched(0, 1, 3e4, 500),
        lambda u: a * log_expit(u) + b * log_expit(-u),
        checked=(-300, 25),
    )
    return Prior(f"{name} ~ dbeta({a}, {b})", axis, expit)


def counts(rng):
    """Poisson counts of one rate, which may be all 0 or huge, or of two about a change point."""
    centre = pick(rng, [0, 0, 2, 12_000])
    y = rng.poisson(centre, pick(rng, [2, 5]))
    priors = {"r": rate_prior(rng, "r", centre)}
    if rng.random() < 0.4:
        relation = f"for (i in 1:{len(y)}) {{ y[i] ~ dpois(r) }}"
        return solved(priors, [relation], {"y": y}, lambda u: y.sum() * u - len(y) * np.exp(u))[0]
    factor = 1 + 1 / np.sqrt(1 + centre)
    priors["k"] = Prior(f"k ~ dcat(rep(1, {len(y)}))", Axis.whole(1, len(y)))
    relation = f"for (i in 1:{len(y)}) {{ y[i] ~ dpois(r * ifelse(i > k, factor, 1)) }}"

    def log_likelihood(u, k):
        logs = [u + np.where(i > k, np.log(factor), 0) for i in range(1, len(y) + 1)]
        return sum(seen * log - np.exp(log) for seen, log in zip(y, logs, strict=True))

    return solved(priors, [relation], {"y": y, "factor": factor}, log_likelihood)[0]


def shares(rng):
    """Binomial counts that are often none or all, of one share and of its product with another."""
    trials = pick(rng, [1, 6, 40])
    first, second = (pick(rng, [0, trials, rng.integers(trials + 1)]) for _ in range(2))
    priors = {"p": share_prior(rng, "p"), "q": share_prior(rng, "q")}
    relations = [f"y[1] ~ dbin(p, {trials})", f"y[2] ~ dbin(p * q, {trials})"]

    def log_likelihood(u, v):
        log_p, log_not_p = log_expit(u), log_expit(-u)
        log_neither = np.logaddexp(log_not_p, log_p + log_expit(-v))
        own = first * log_p + (trials - first) * log_not_p
        return own + second * (log_p + log_expit(v)) + (trials - second) * log_neither

    return solved(priors, relations, {"y": [first, second]}, log_likelihood)[0]


def ties(rng):
    """Two counts, and a comparison of them that the data bear on."""
    divisor = pick(rng, [3, 7, 10, 49])
    comparison = pick(rng, COMPARISONS)
    most = 7
    holds = np.zeros((most + 1, most + 1))
    for j, k in product(range(most + 1), repeat=2):
        holds[j, k] = COMPARISONS[comparison](j, k, divisor)
    y = rng.normal(0.5, 0.7)
    priors = {name: Prior(f"{name} ~ dcat(rep(1, {most}))", Axis.whole(1, most)) for name in "jk"}
    priors["m"] = Prior("m ~ dlogis(0, 4)", Axis(np.linspace(-5, 5, 400), log_logistic))
    relations = [f"holds <- {comparison.format(n=divisor)}", "y ~ dnorm(m + holds, 4)"]
    model, weights = solved(
        priors, relations, {"y": y}, lambda j, k, m: -2 * (y - m - holds[j, k]) ** 2
    )
    share = np.sum(weights.sum(axis=2) * holds[1:, 1:])
    model.truth["holds"] = Marginal(np.array([0.0]), np.array([1 - share]))
    return model


def log_logistic(m):
    return log_expit(4 * m) + log_expit(-4 * m)


FAMILIES = (location_and_scale, hierarchy, counts, location_and_scale, shares, ties)


def small_model(seed):
    return FAMILIES[seed % len(FAMILIES)](np.random.default_rng(seed))
