"""bmodel inside a Python program: a dose-response study, refitted as a result comes in.

    python examples/interfaces/embedding.py

Data: four groups of five animals, from Racine et al. (1986), as used in Gelman et al. (2004),
section 3.7.
"""

import numpy as np

import bmodel

TEXT = """
model {
  for (i in 1:length(deaths)) {
    deaths[i] ~ dbin(ilogit(a + b * log.dose[i]), 5)
  }
  a ~ dnorm(0, sd = 5)
  b ~ dhalfnorm(10)  # a larger dose is no safer
}
"""


def main() -> None:
    # A mistake in the text or the data is an exception, whose message is written for the user.
    try:
        bmodel.Model(TEXT, {"log.dose": [-0.86, -0.30, -0.05], "deaths": [0, 1, 8]})
    except bmodel.ModelError as error:
        print(f"Refused: {error}\n")

    # Data may be lists, arrays, frames or files.
    model = bmodel.Model(TEXT, {"log.dose": [-0.86, -0.30, -0.05], "deaths": [0, 1, 3]})
    fit = model.sample(seed=1)

    # A query is any expression in the model's language. This one is the log dose that kills half.
    answer = fit.query("median(-a / b)")
    print(f"Log LD50, three groups: {answer.value:.4f} +/- {answer.mcse:.4f}")

    # An update adds rows, and gives a new fit.
    fit = fit.update({"log.dose": [0.73], "deaths": [5]})
    answer = fit.query("median(-a / b)")
    print(f"Log LD50, four groups: {answer.value:.4f} +/- {answer.mcse:.4f}")

    # The draws are NumPy arrays, with a row for each chain.
    correlation = np.corrcoef(fit["a"].ravel(), fit["b"].ravel())[0, 1]
    print(f"Correlation of a and b: {correlation:.2f}")


if __name__ == "__main__":
    main()
