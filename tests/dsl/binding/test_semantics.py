"""What the text means, shown by the values of a variable z."""

import numpy as np
import pytest

import bmodel

NA = np.nan
DATA = {"v": [10, 20, 30], "A": [[1, 2, 3], [4, 5, 6]], "n": [2, 0, 1], "gap": [1, None, 3]}

MEANINGS = {
    "model { z <- a + 1  a <- v[1] }": 11,
    "model { for (i in 3:1) { z[i] <- 0 }  z[1] <- 7 }": [7],
    "model { for (i in c(1, 3)) { z[i] <- v[i] } }": [10, NA, 30],
    "model { for (v in 1:2) { z[v] <- v } }": [1, 2],
    "model { k <- length(v)  for (i in 1:(k - 1)) { z[i] <- i } }": [1, 2],
    "model { for (i in 1:3) { for (j in 1:n[i]) { z[i, j] <- v[j] } } }": [
        [10, 20],
        [NA, NA],
        [10, NA],
    ],
    "model { z[1] <- 1  for (i in 2:4) { z[i] <- 2 * z[i - 1] } }": [1, 2, 4, 8],
    "model { for (i in 1:3) { z[i] <- sum(v[1:i]) } }": [10, 30, 60],
    "model { z <- A[c(2, 1), c(3, 1)] }": [[6, 4], [3, 1]],
    "model { z[] <- v[1:2] }": [10, 20],
    "model { z <- asCol(v[1:2]) %*% asRow(v[1:2]) }": [[100, 200], [200, 400]],
    "model { z[1] <- 1  half <- z[1] / 2  z[2] <- half }": [1, 0.5],
    "model { z <- 1:3 - 1 }": [0, 1, 2],
    "model { z <- v[0.1 * 3 * 10] }": 30,
    "model { gap[2] <- 5  z <- sum(gap) }": 9,
    "model { log(z[1]) <- 0  logit(z[2]) <- 0  probit(z[3]) <- 0 }": [1, 0.5, 0.5],
    "model { T <- 1  I <- 2  C <- 3  var <- 4  z <- T + I + C + var }": 10,
    "var z[3]; model { z[2] <- 1 }": [NA, 1, NA],
    "data { m <- mean(v)  d <- dim(A) } model { for (i in 1:d[1]) { z[i] <- m } }": [20, 20],
    "model { if (n[2] == 0) { z <- 1 } else { z <- 2 } }": 1,
    "model { k ~ dcat(c(0, 1))  z <- A[k, 2 * k - 1] }": 6,
    "model { k ~ dcat(c(0, 1))  z <- A[k, ] }": [4, 5, 6],
}


@pytest.mark.parametrize("text", MEANINGS)
def test_meaning(text):
    fit = bmodel.Model(text, DATA).sample(draws=1, chains=1, seed=0, monitor="z")
    np.testing.assert_allclose(np.squeeze(fit["z"][0, 0]), np.squeeze(MEANINGS[text]))


def test_a_data_block_draws_once_from_its_seed():
    text = "data { y ~ dnorm(0, 1) } model { m ~ dnorm(y, 1) }"
    first, again, other = (bmodel.Model(text, seed=s).log_density({"m": 0}) for s in (1, 1, 2))
    assert first == again != other


@pytest.mark.parametrize(
    ("size", "y"), [("length(y)", [1, 2, 5, None]), ("sum(y > 0)", [1, 2, 5, -1])]
)
def test_data_may_size_the_loop_that_observes_them(size, y):
    text = f"n <- {size}  for (i in 1L:n) {{ y[i] ~ dnorm(mu, 1) }}  mu ~ dnorm(0, 1)"
    assert bmodel.Model(text, {"y": y}).query("E(mu)").value == pytest.approx(2)
