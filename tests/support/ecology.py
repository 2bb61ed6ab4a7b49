"""A call of each of nimbleEcology's distributions, and its likelihood by a plain sum."""

from itertools import product

import numpy as np
from scipy import stats

rng = np.random.default_rng(3)
DATA = {
    "seen": np.array([1, 0, 1, 0, 0]),
    "visits": np.array([[0, 1, 0], [0, 0, 0], [1, 0, 0]]),
    "first": [1, 2, 1],
    "last": [3, 1, 2],  # the second season has no visit
    "kinds": np.array([2, 1, 3, 3]),
    "counts": np.array([3, 1, 4]),
    "count": 3,
    "a": rng.uniform(0.2, 0.9, 6),
    "b": rng.uniform(0.2, 0.9, 6),
    "P": rng.uniform(0.2, 0.9, (3, 3)),
    "start": np.array([0.3, 0.7]),
    "O": rng.dirichlet([2, 2, 2], (2, 4)).swapaxes(1, 2),
    "G": rng.dirichlet([2, 2], (2, 4)).swapaxes(1, 2),
}
A, B, P = DATA["a"][1:], DATA["b"], DATA["P"]


def forward(start, transitions, emissions):
    weights = start * emissions[0]
    for transition, emission in zip(transitions, emissions[1:], strict=False):
        weights = weights @ transition * emission
    return weights.sum()


def detections(x, p):
    """Their probability at an empty site, and at an occupied one."""
    return np.array([not x.any(), stats.bernoulli.pmf(x, p).prod()])


def dynamic_occupancy(persist, colonise, p):
    transitions = [[[1 - c, c], [1 - s, s]] for s, c in zip(persist, colonise, strict=True)]
    p = np.broadcast_to(p, (3, 3))
    spans = [
        slice(first - 1, last) for first, last in zip(DATA["first"], DATA["last"], strict=True)
    ]
    emissions = [detections(DATA["visits"][t, span], p[t, span]) for t, span in enumerate(spans)]
    return forward(np.array([0.6, 0.4]), np.array(transitions), emissions)


def capture_history(survive, capture):
    survive, capture = (np.broadcast_to(each, 5) for each in (survive, capture))
    transitions = np.array([[[1, 0], [1 - s, s]] for s in survive])
    emissions = [detections(x, p) for x, p in zip(DATA["seen"], capture, strict=True)]
    return forward(np.array([0, 1]), transitions, [1, *emissions[1:]])


def hidden_markov(moves_vary, outcomes_vary):
    transitions = [DATA["G"][:, :, t * moves_vary] for t in range(3)]
    emissions = [DATA["O"][:, x - 1, t * outcomes_vary] for t, x in enumerate(DATA["kinds"])]
    return forward(DATA["start"], transitions, emissions)


def n_mixture(family, x, p):
    n = np.arange(150)[:, None]
    prior = stats.nbinom(1 / 0.2, 1 / (1 + 0.2 * 5)) if "NB" in family else stats.poisson(5)
    seen = stats.betabinom(n, 4 * p, 4 * (1 - p)) if "BB" in family else stats.binom(n, p)
    return prior.pmf(n[:, 0]) @ seen.pmf(x).prod(axis=1)


def _cases():
    for (one, (a_text, a)), (two, (b_text, b)) in product(
        {"s": ("0.7", 0.7), "v": ("a[2:6]", A)}.items(),
        {"s": ("0.2", 0.2), "v": ("b[1:5]", B[:5])}.items(),
    ):
        yield f"seen[1:5] ~ dCJS_{one}{two}({a_text}, {b_text}, len = 5)", capture_history(a, b)
        a, b = (np.broadcast_to(each, 5)[:3] for each in (a, b))
        for three, text, p in (("s", "0.5", 0.5), ("v", "P[, 2]", P[:, [1]]), ("m", "P", P)):
            call = f"dDynOcc_{one}{two}{three}(0.4, {a_text}, {b_text}, {text}, first, last[1:3])"
            yield f"visits[1:3, ] ~ {call}", dynamic_occupancy(a, b, p)
    for kind, text, p in (("s", "0.3", 0.3), ("v", "a[2:4]", A[:3])):
        occupancy = detections(DATA["visits"][1], p) @ [0.6, 0.4]
        yield f"visits[2, 1:3] ~ dOcc_{kind}(probOcc = 0.4, probDetect = {text})", occupancy
        shapes = stats.betabinom(6, p, 2 * p).pmf(DATA["counts"]).prod()
        yield f"counts ~ dBetaBinom_{kind}(6, {text}, 2 * {text}, 3)", shapes
        for family in ("", "_BNB", "_BBP", "_BBNB"):
            given = f"5, {'0.2, ' * ('NB' in family)}{text}{', 4' * ('BB' in family)}, 0, 149"
            likelihood = n_mixture(family, DATA["counts"], p)
            yield f"counts[1:3] ~ dNmixture{family}_{kind}({given}, 3)", likelihood
            if family and kind == "s":
                yield f"count ~ dNmixture{family}_oneObs({given})", n_mixture(family, [3], p)
    for moves, outcomes in product((False, True), repeat=2):
        matrices = f"O[, , {'1:4' if outcomes else 1}], G[1:2, 1:2, {'1:3' if moves else 1}]"
        call = f"d{'D' * moves}HMM{'o' * outcomes}(start[1:2], {matrices}, len = 4)"
        yield f"kinds[1:4] ~ {call}", hidden_markov(moves, outcomes)


ECOLOGY = {text.split(" ~ ")[1].partition("(")[0]: (text, value) for text, value in _cases()}
