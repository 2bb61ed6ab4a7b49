"""A small hierarchical model with awkward labels, a gap in its data, and a column it never uses."""

import bmodel

TEXT = """# <script>alert(1)</script>
model {
    for (i in 1:N) { y[i] ~ dbin(ilogit(b[town[i]]), n[i]) }
    for (j in 1:3) { b[j] ~ dnorm(mu, 1) }
    mu ~ dnorm(0, 0.25)
    for (r in 1:2) { for (c in 1:3) { m[r, c] <- 10 * r + b[c] } }
    draw ~ dbern(0.3)
}"""
TOWNS = ["$a$ & <b>", "_x", "Ørsted/ø"]
DATA = {
    "N": 5,
    "town": [TOWNS[k] for k in (0, 1, 2, 2, 1)],
    "y": [1, 3, 8, None, 5],
    "n": [4, 10, 12, 20, 9],
    "salary": [987654.0] * 5,
}


def towns_fit(draws=200, **options):
    return bmodel.Model(TEXT, DATA).sample(draws, seed=1, chains=2, **options)
