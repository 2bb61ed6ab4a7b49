"""Simulate the survey of docs/survey.md: write its three tables, and print the true support."""

from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

FOLDER = Path(__file__).parent.parent / "docs" / "survey"
DISTRICTS = {
    "centre": ["Abbey", "Bridge", "Castle", "Market", "Minster", "Quay"],
    "east": ["Dock", "Foundry", "Marsh", "Mill", "Saltings", "Wharf"],
    "west": ["Beacon", "Common", "Grange", "Heath", "Orchard", "Warren"],
}
CARS = {"centre": 0.7, "east": 1.1, "west": 1.5}  # for each household, on average
AGES = {"18-29": 0.9, "30-44": 0.4, "45-64": -0.3, "65+": -0.8}  # effects on the log odds
ANSWERING = {"18-29": 1, "30-44": 1.5, "45-64": 3, "65+": 5}  # relative rates of response
UNSAMPLED = "Warren"


def simulate(
    respondents: int, rng: np.random.Generator
) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame]:
    """The respondents, the districts, and the census with the true support in each cell."""
    districts = pd.DataFrame(
        [(name, side) for side, names in DISTRICTS.items() for name in names],
        columns=["district", "side"],
    )
    districts["cars"] = rng.normal(districts.side.map(CARS), 0.2).round(2)
    effects = rng.normal(0.3 - 1.2 * (districts.cars - 1), 0.35)
    effect_of = dict(zip(districts.district, effects, strict=True))

    cells = product(districts.district, AGES, ["man", "woman"])
    census = pd.DataFrame(cells, columns=["district", "age", "sex"])
    census["adults"] = rng.lognormal(7, 0.3, len(census)).astype(int)
    is_woman = census.sex == "woman"
    log_odds = census.district.map(effect_of) + census.age.map(AGES) + 0.3 * is_woman
    census["support"] = expit(log_odds)

    reach = census.adults * census.age.map(ANSWERING) * (census.district != UNSAMPLED)
    asked = census.iloc[rng.choice(len(census), respondents, p=reach / reach.sum())]
    answers = asked[["district", "age", "sex"]].assign(yes=rng.binomial(1, asked.support))
    return answers, districts, census


def main() -> None:
    answers, districts, census = simulate(1200, np.random.default_rng(1))
    answers.to_csv(FOLDER / "respondents.csv", index=False)
    districts.to_csv(FOLDER / "districts.csv", index=False)
    census.drop(columns="support").to_csv(FOLDER / "census.csv", index=False)
    truth = np.average(census.support, weights=census.adults)
    print(f"support: {truth:.3f} in the city, and {answers.yes.mean():.3f} in the sample")


if __name__ == "__main__":
    main()
