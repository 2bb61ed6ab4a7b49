"""Random populations of a few small latent counts, which brute force can still sum."""

from random import Random

import numpy as np

from support.oracle import simulated
from support.random_models import RandomModel

PRIORS = "rate ~ dunif(0.5, 1.5)  p ~ dbeta(6, 3)  q ~ dbeta(4, 4)"
FIRST = ["dpois(rate)", "dpois(rate)", "dpois(rate + q)", "dnegbin(0.8, 4 * rate)"]
# From the total n: the laws of the members of the next one, which is their sum.
CHANGES = [
    ["dbin(q, n)"],
    ["dpois(q * n)"],
    ["dbin(q, n)", "dpois(rate / 2)"],
    ["dbin(q, n)", "dpois(0.2 + q * n / 2)"],
    ["dpois(q)", "dpois(rate)"],
]
# Of a total. No rewrite takes the last two.
SURVEYS = [
    "{y} ~ dbin(p, {n})",
    "for (j in 1:2) {{ {y}[j] ~ dbin(p * j / 2, {n}) }}",
    "for (j in 1:3) {{ {y}[j] ~ dbin(p, {n}) }}",
    "{y}[1] ~ dbin(p, {n})  {y}[2] ~ dbin(p, {n} - {y}[1])",
    "{y} ~ dnorm({n}, 2)",
    "{y} ~ dpois(0.1 + p * {n})",
]


def count_model(seed):
    random = Random(seed)
    members = dict(zip("ab", random.choice(CHANGES), strict=False))
    surveyed = {"y": f"({' + '.join(members)})"}
    if random.random() < 0.5 or not any("n)" in law or " n " in law for law in members.values()):
        surveyed["z"] = "n"
    lines = [PRIORS, f"n ~ {random.choice(FIRST)}"]
    lines += [f"{name} ~ {law}" for name, law in members.items()]
    lines += [random.choice(SURVEYS).format(y=y, n=n) for y, n in surveyed.items()]
    text = "model {\n  " + "\n  ".join(lines) + "\n}"
    rng = np.random.default_rng(seed)
    # Of some data sets, the one with the most individuals seen.
    truths = (simulated(text, {}, rng) for _ in range(3))
    truth = max(truths, key=lambda each: each["y"].sum())
    data = {name: truth[name] for name in surveyed}
    return RandomModel(text, data, ["rate", "p", "q", "n", *members], {})
