"""Simulated data for the files in `models`, at any number of rows."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.random import Generator
from scipy.signal import lfilter
from scipy.spatial import KDTree
from scipy.special import expit

Data = dict[str, Any]
ROWS_IN_A_GROUP = 20


def grouped(rng: Generator, rows: int, sd: float) -> tuple[Data, Any]:
    """A covariate and groups, and the sum of the covariate and each row's group effect."""
    groups = rows // ROWS_IN_A_GROUP
    x, group = rng.normal(size=rows), rng.permutation(np.arange(rows) % groups)
    return {"x": x, "G": groups, "group": group + 1}, x + rng.normal(0, sd, groups)[group]


def rate(rng: Generator, rows: int) -> Data:
    x = rng.uniform(1, 3, rows)
    return {"x": x, "y": rng.poisson(2 * x), "spread": 1}


def crossed(rng: Generator, rows: int) -> Data:
    (data, mean), item = grouped(rng, rows, 1), rng.permutation(np.arange(rows) % 15)
    y = rng.normal(5 + mean + rng.normal(0, 0.5, 15)[item])
    return data | {"K": 15, "item": item + 1, "y": y, "spread": 1}


def counts(rng: Generator, rows: int) -> Data:
    data, mean = grouped(rng, rows, 0.5)
    return data | {"y": rng.negative_binomial(3, 3 / (3 + np.exp(1 + mean))), "spread": 0.5}


def ordinal(rng: Generator, rows: int) -> Data:
    data, mean = grouped(rng, rows, 0.7)
    return data | {"y": 1 + np.searchsorted([-1, 0, 1.5], rng.logistic(mean))}


def regimes(rng: Generator, rows: int) -> Data:
    spell = np.cumsum(rng.random(rows) < 0.1)
    return {"ones": [1, 1, 1], "y": rng.normal(3 * rng.integers(3, size=rows + 1)[spell])}


def volatility(rng: Generator, rows: int) -> Data:
    h = np.convolve(rng.normal(0, 0.3, rows), 0.95 ** np.arange(200))[:rows]
    return {"y": rng.normal(0, np.exp(h / 2))}


def arma(rng: Generator, rows: int) -> Data:
    return {"y": lfilter([1, 0.4], [1, -0.6], rng.normal(size=rows))}


def areas(rng: Generator, rows: int) -> Data:
    """Areas in a square grid, whose last line may be short."""
    line, column = np.divmod(np.arange(rows), int(np.sqrt(rows)))
    places = np.column_stack([line, column])
    near = KDTree(places).query_ball_point(places, 1)
    neighbours = [[other + 1 for other in own if other != area] for area, own in enumerate(near)]
    adj = np.concatenate(neighbours)
    expected = rng.uniform(5, 30, rows)
    risk = rng.lognormal(0.4 * np.sin(line / 3) * np.cos(column / 4), 0.15)
    joins = {"adj": adj, "weights": np.ones(len(adj)), "num": list(map(len, neighbours))}
    return joins | {"expected": expected, "y": rng.poisson(expected * risk)}


def tobit(rng: Generator, rows: int) -> Data:
    x = rng.normal(size=rows)
    y = rng.normal(0.3 + x)
    return {"x": x, "above": y > 0, "y": np.where(y > 0, y, np.nan)}


def gaps(rng: Generator, rows: int) -> Data:
    x, w = rng.normal(1, 1, rows), rng.normal(size=rows)
    y = rng.random(rows) < expit(x + w - 1)
    return {"x": np.where(rng.random(rows) < 0.25, np.nan, x), "w": w, "y": y, "spread": 2}


# Each model's data, and its monitored variables. The first of them is a scalar.
FAMILIES: dict[str, tuple[Callable[[Generator, int], Data], str]] = {
    "rate": (rate, "rate"),
    "crossed": (crossed, "b a tau tau.u tau.v"),
    "counts": (counts, "b a sigma size"),
    "ordinal": (ordinal, "b cut sigma"),
    "regimes": (regimes, "tau level move"),
    "volatility": (volatility, "phi mu tau"),
    "arma": (arma, "phi theta mu tau"),
    "areas": (areas, "a tau.smooth tau.rough"),
    "tobit": (tobit, "b a tau"),
    "gaps": (gaps, "b a c centre tau"),
}


@dataclass(frozen=True)
class Case:
    """`folder` holds the data files, and takes the outputs."""

    model: Path
    data: Data
    monitor: list[str]
    folder: Path

    @property
    def data_file(self) -> Path:
        return self.folder / "data.json"

    @property
    def new_rows(self) -> Path:
        return self.folder / "new.json"


def write_json(data: Data, path: Path) -> None:
    lists = {name: np.where(np.isnan(each), None, each).tolist() for name, each in data.items()}
    path.write_text(json.dumps(lists))


def case_of(name: str, rows: int, seed: int, folder: Path) -> Case:
    simulate, monitor = FAMILIES[name]
    drawn = simulate(np.random.default_rng(seed), rows) | {"N": rows}
    data = {key: np.asarray(each, dtype=float) for key, each in drawn.items()}
    case = Case(Path(__file__).parent / "models" / f"{name}.bmodel", data, monitor.split(), folder)
    write_json(data, case.data_file)
    covariates = {key: each for key, each in data.items() if each.size == rows and key != "y"}
    write_json({key: np.nan_to_num(each[:50]) for key, each in covariates.items()}, case.new_rows)
    return case
