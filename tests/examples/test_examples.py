"""Every model under examples/ is run by its own command, and its answers are checked.

The command gets `--format json`, and nothing else is added. Exact answers must agree to seven
digits. Sampled ones must lie within five errors of their reference. With some 200 figures, and if
their errors are normal, new random streams raise a false alarm about once in 10,000 runs.
"""

import json
import re
import shlex
import shutil
from contextlib import chdir
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from bmodel.cli.main import main
from support.agreement import LIMIT

EXAMPLES = Path(__file__).parents[2] / "examples"
INDEX = (EXAMPLES / "README.md").read_text(encoding="utf-8")
MODELS = sorted(EXAMPLES.rglob("*.bmodel"))
# Long runs of JAGS 4.3.1, which references.R makes.
JAGS = json.loads(Path(__file__).with_name("references.json").read_text())
CHECKS = {}


class Reference(NamedTuple):
    """A posterior mean and sd, and the standard error of that mean."""

    mean: float
    sd: float
    error: float = 0.0


def drawn(mean, sd, effective_draws):
    return Reference(mean, sd, sd / np.sqrt(effective_draws))


def from_jags(example):
    return {name: Reference(**row) for name, row in JAGS[example].items()}


def exactly(value):
    return pytest.approx(np.asarray(value), rel=1e-7)


def table(name):
    return pd.read_csv(EXAMPLES / name, comment="#")


def assert_near(value, mcse, reference, name=""):
    # A run must not pass by claiming a large error. An event that never happens has no sd.
    assert mcse < max(reference.sd / 15, 0.002 * (reference.sd < 0.01)), name
    assert abs(value - reference.mean) < LIMIT * np.hypot(mcse, reference.error), name


def assert_summary(output, references, long_tailed=()):
    """Check each row's mean, and its sd unless the tails make that too noisy."""
    assert output["summary"].keys() == references.keys()
    for name, row in output["summary"].items():
        assert_near(row["mean"], row["mcse"], references[name], name)
        if not name.startswith(long_tailed):
            # Up to a kurtosis of 5, the log of an sd has an error below 1 / sqrt(ESS).
            # Independent draws come with no ESS, and their error tells how many there are.
            sizes = (
                row.get(key, (row["sd"] / row["mcse"]) ** 2) for key in ("ess_bulk", "ess_tail")
            )
            error = 1 / np.sqrt(min(sizes))
            assert abs(np.log(row["sd"] / references[name].sd)) < LIMIT * error, name


def assert_queries(output, *references):
    """Check each element of each answer, in order."""
    values, errors = (
        np.hstack([answer[key] for answer in output["queries"]]) for key in ("value", "mcse")
    )
    for value, mcse, reference in zip(values, errors, references, strict=True):
        assert_near(value, mcse, reference)


def exact_answers(output):
    assert all(answer["exact"] for answer in output["queries"])
    return [answer["value"] for answer in output["queries"]]


def check(function):
    """Make this the check of the example with the same name."""
    CHECKS[function.__name__] = function
    return function


def command_of(path):
    """The first indented command in the model's comments, or else the index's for it."""
    text = path.read_text(encoding="utf-8").replace("\\\n#", "")
    name = re.escape(path.name)
    found = re.search(r"(?m)^#   bmodel (.*)", text) or re.search(
        f"(?m)^bmodel (.*{name}.*)", INDEX
    )
    return shlex.split(found[1])


@pytest.mark.parametrize("path", MODELS, ids=lambda path: path.stem)
def test_example(path, tmp_path, capsys):
    arguments = command_of(path)
    assert path.relative_to(EXAMPLES.parent).as_posix() in arguments
    shutil.copytree(EXAMPLES, tmp_path / "examples")  # a command may write files
    with chdir(tmp_path):
        status = main([*arguments, "--format", "json"])
        printed, told = capsys.readouterr()
        assert status == 0, told
        assert "warning" not in told
        CHECKS[path.stem](json.loads(printed))


def test_every_example_is_checked_and_indexed():
    assert sorted(CHECKS) == sorted(path.stem for path in MODELS)
    others = {EXAMPLES / "interfaces" / name for name in ("repl.txt", "embedding.py")}
    assert {EXAMPLES / link for link in re.findall(r"\]\((.+?)\)", INDEX)} == {*MODELS, *others}
    named = {Path(word).name for path in MODELS for word in command_of(path)}
    files = {path for path in EXAMPLES.glob("*/*") if path.is_file()}
    assert {path for path in files if path.name not in named} == others


@pytest.mark.parametrize("wrong", [{"mean": 0.2}, {"sd": 1.2}, {"mean": 0.2, "mcse": 0.1}])
def test_a_wrong_answer_fails(wrong):
    row = {"mean": 0.05, "sd": 1.0, "mcse": 0.03, "ess_bulk": 1100, "ess_tail": 1100}
    assert_summary({"summary": {"x": row}}, {"x": Reference(0, 1)})
    with pytest.raises(AssertionError):
        assert_summary({"summary": {"x": row | wrong}}, {"x": Reference(0, 1)})


@check
def schools(output):
    """By quadrature over tau. Given tau, everything is normal."""
    y, se = table("first/schools.csv").to_numpy().T
    tau = np.arange(0.005, 100, 0.01)[:, None]
    precision = 1 / (se**2 + tau**2)
    mu_var = 1 / (precision.sum(1, keepdims=True) + 100**-2)
    mu = mu_var * (precision * y).sum(1, keepdims=True)
    weight = np.sqrt(mu_var * precision.prod(1, keepdims=True) * np.exp(mu**2 / mu_var))
    weight *= np.exp(-(precision * y**2).sum(1, keepdims=True) / 2)
    pull = precision * se**2
    means = np.hstack([mu, tau, y + pull * (mu - y)])
    variances = np.hstack([mu_var, 0 * tau, pull * tau**2 + pull**2 * mu_var])
    mean, square = (weight.T @ each / weight.sum() for each in (means, variances + means**2))
    names = ["mu", "tau", *(f"theta[{j}]" for j in range(1, 9))]
    references = map(Reference, mean[0], np.sqrt(square - mean**2)[0])
    assert_summary(output, dict(zip(names, references, strict=True)), long_tailed="tau")


@check
def bda_1_hemophilia(output):
    """The book prints 0.20, and 0.111 after a third healthy son."""
    assert [answer["fraction"] for answer in output["queries"]] == ["1/5", "1/10", "1/9"]


@check
def bda_1_football(output):
    """The predictive is a t. The book prints the figures with two decimals."""
    games = table("course/bda_1_football.csv")
    miss, n = games.margin - games.spread, len(games)
    assert (n, round(miss.mean(), 2), round(miss.std(), 2)) == (672, 0.07, 13.86)
    margin = stats.t(n - 1, np.array([3.5, 8.5, 9]) + miss.mean(), miss.std() * np.sqrt(1 + 1 / n))
    [wins] = exact_answers(output)
    assert wins == exactly(margin.sf(0))
    assert np.round(wins, 2).tolist() == [0.60, 0.73, 0.74]


@check
def bda_1_record_linkage(output):
    assert_summary(output, from_jags("bda_1_record_linkage"), long_tailed="false.rate")
    simulated = {"share[2]": 0.75, "center[1]": 1, "center[2]": 12, "spread[1]": 4, "spread[2]": 3}
    for name, truth in simulated.items():
        assert abs(output["summary"][name]["mean"] - truth) < 3 * output["summary"][name]["sd"]


@check
def bda_1_clinic(output):
    """The patients are Poisson. The rest is from 100,000 days of a separate simulation."""
    references = {
        "patients": Reference(42, np.sqrt(42)),
        "delayed": drawn(6.11196, 4.50494, 100_000),
        "mean.delay": drawn(3.90375, 2.14978, 100_000),
        "overtime": drawn(6.650, 6.09347, 100_000),
    }
    assert_summary(output, references)


@check
def hoff_01_rare_event(output):
    """The posterior is a beta."""
    rows = pd.DataFrame(output["rows"])
    posterior = stats.beta(rows.w * rows.theta0, rows.w * (1 - rows.theta0) + 20)
    assert len(rows) == 13 * 13
    assert rows["E(theta)"].to_numpy() == exactly(posterior.mean())
    assert rows["Pr(theta < 0.1)"].to_numpy() == exactly(posterior.cdf(0.1))
    assert Path("figure.png").read_bytes().startswith(b"\x89PNG")


@check
def hoff_02_occupations(output):
    """By sums over the table."""
    share = table("course/hoff_02_occupations.csv").to_numpy()
    expected = [share.trace(), share[0, 4] / share[0].sum(), share[0, 4] / share[:, 4].sum()]
    assert exact_answers(output) == exactly(expected)


@check
def hoff_03_birth_rates(output):
    """The rates are Gamma(219, 112) and Gamma(68, 45), and new counts negative binomial."""
    rates, counts, [(low, high)] = exact_answers(output)
    assert rates == exactly(stats.beta(219, 68).sf(112 / (112 + 45)))
    k = np.arange(60)
    assert counts == exactly(stats.nbinom(68, 45 / 46).pmf(k) @ stats.nbinom(219, 112 / 113).sf(k))
    second = stats.gamma(68, scale=1 / 45)
    assert second.cdf(high) - second.cdf(low) == exactly(0.95)
    assert second.pdf(low) == pytest.approx(second.pdf(high), rel=1e-5)


@check
def hoff_04_children(output):
    """Given theta and the number of women with one or two children, those with two are binomial."""
    theta = stats.gamma(219, scale=1 / 112).ppf((np.arange(2000) + 0.5) / 2000)
    one, two, either = stats.poisson.pmf(1, theta), stats.poisson.pmf(2, theta), np.c_[1:112]
    twice = stats.binom.sf(np.ceil(2 * either / 3) - 1, either, two / (one + two))
    chance = (stats.binom.pmf(either, 111, one + two) * twice).sum(0).mean()
    [row] = output["rows"]
    assert row["observed"] == 2
    assert_near(row["p_above"], row["mcse"], Reference(chance, np.sqrt(chance * (1 - chance))))


@check
def hoff_05_midges(output):
    """The normal-inverse-gamma update."""
    wing = table("course/hoff_05_midges.csv").wing
    mean = (1.9 + wing.sum()) / 10
    variance = (0.01 + 8 * wing.var() + 0.9 * (wing.mean() - 1.9) ** 2) / 10
    expected = [stats.t(10, mean, np.sqrt(variance * k)).interval(0.95) for k in (0.1, 1.1)]
    assert np.array(exact_answers(output)) == exactly(expected)


@check
def hoff_06_gibbs(output):
    """By quadrature over mu, with the precision integrated out."""
    wing, mu = table("course/hoff_05_midges.csv").wing.to_numpy(), np.arange(0, 4, 1e-5)
    rate = (0.01 + ((wing[:, None] - mu) ** 2).sum(0)) / 2  # of a gamma with the shape 5
    weight = stats.norm(1.9, 0.95).pdf(mu) * rate**-5
    weight /= weight.sum()
    center, precision = weight @ mu, weight @ (5 / rate)
    references = {
        "mu": Reference(center, np.sqrt(weight @ (mu - center) ** 2)),
        "precision": Reference(precision, np.sqrt(weight @ (30 / rate**2) - precision**2)),
    }
    assert_summary(output, references)
    ends = np.interp([0.025, 0.975], weight.cumsum(), mu)
    assert_queries(output, *(Reference(end, references["mu"].sd) for end in ends))


@check
def hoff_07_pima(output):
    """From 4 x 12,500 draws of a separately written Gibbs sampler."""
    references = {
        "mu[1]": drawn(123.448, 2.28457, 43_000),
        "mu[2]": drawn(71.0465, 0.82198, 40_000),
        "mu[3]": drawn(29.338, 0.879141, 41_000),
        "mu[4]": drawn(32.1674, 0.454458, 42_000),
        "correlation[1,4]": drawn(0.191498, 0.0751933, 32_000),
        "correlation[2,4]": drawn(0.23632, 0.0718849, 36_000),
        "correlation[3,4]": drawn(0.651349, 0.0446979, 33_000),
        "y[5,3]": drawn(25.6536, 11.3873, 21_000),
        "y[5,4]": drawn(30.4145, 6.00319, 21_000),
    }
    assert_summary(output, references)


@check
def hoff_08_schools(output):
    """From 4 x 12,500 draws of a separately written Gibbs sampler, with which JAGS agrees."""
    references = {
        "overall": drawn(48.1303, 0.545078, 35_000),
        "within": drawn(9.20783, 0.149703, 44_000),
        "between": drawn(4.966, 0.432872, 25_000),
    }
    assert_summary(output, references)
    assert_queries(output, drawn(41.3232, 1.86988, 48_000), drawn(42.6046, 3.19722, 47_000))


@check
def hoff_09_oxygen(output):
    """The book's table 9.1, as a published summary of the chapter quotes it."""
    rows = pd.DataFrame(output["rows"]).sort_values("model")
    assert rows.log_marginal.round(2).tolist() == [-44.33, -42.35, -37.66, -36.42, -37.60]
    assert rows.probability.round(2).tolist() == [0, 0, 0.18, 0.63, 0.19]


@check
def hoff_10_sparrows(output):
    """By quadrature, on a grid that follows the posterior's correlations."""
    age, fledged = table("course/hoff_10_sparrows.csv").to_numpy().T
    powers, center = np.vander(np.arange(1, 7), 3, increasing=True), np.array([0.2, 0.7, -0.14])
    design = powers[age - 1]
    information = design.T @ (np.exp(design @ center)[:, None] * design)
    steps = np.mgrid[-7:7:35j, -7:7:35j, -7:7:35j].reshape(3, -1)
    b = center[:, None] + np.linalg.cholesky(np.linalg.inv(information)) @ steps
    height = fledged @ design @ b - np.exp(design @ b).sum(0) - (b**2).sum(0) / 200
    weight = np.exp(height - height.max())
    weight /= weight.sum()
    values = np.vstack([b, np.exp(powers @ b)])
    mean = values @ weight
    names = ["b[1]", "b[2]", "b[3]", *(f"brood[{k}]" for k in range(1, 7))]
    references = map(Reference, mean, np.sqrt(values**2 @ weight - mean**2))
    assert_summary(output, dict(zip(names, references, strict=True)), long_tailed="brood[6]")
    # A few draws in a thousand have no peak, too few for their own error to be trusted.
    flat, [answer] = weight @ (b[2] >= 0), output["queries"]
    assert abs(1 - answer["value"] - flat) < LIMIT * np.sqrt(flat / 1000)


@check
def hoff_10_ice_core(output):
    """From 100,000 independent draws by way of a fine grid, with which JAGS agrees."""
    references = {
        "slope": drawn(0.0276352, 0.00954399, 100_000),
        "rho": drawn(0.827665, 0.0579516, 100_000),
        "sigma": drawn(2.30324, 0.460043, 100_000),
    }
    assert_summary(output, references, long_tailed="sigma")


@check
def hoff_11_slopes(output):
    """From a Metropolis sampler with the schools' lines integrated out, with which JAGS agrees."""
    references = {
        "typical[1]": drawn(48.1036, 0.52538, 58_000),
        "typical[2]": drawn(2.38041, 0.286057, 56_000),
        "Sigma[1,1]": drawn(23.5119, 4.10897, 55_000),
        "Sigma[1,2]": drawn(1.33704, 1.64694, 55_000),
        "Sigma[2,1]": drawn(1.33704, 1.64694, 55_000),
        "Sigma[2,2]": drawn(2.79155, 1.03564, 55_000),
        "noise": drawn(77.8351, 2.58559, 56_000),
    }
    assert_summary(output, references)
    assert_queries(output, drawn(0.07722, 0.26694, 97_000))


@check
def hoff_12_degrees(output):
    """From a separately written Metropolis sampler, with which JAGS agrees.

    Its cut points are sorted, not truncated. Under so wide a prior, that moves no mean by 0.001.
    """
    references = {
        "b[1]": drawn(-0.0232545, 0.0252182, 56_000),
        "b[2]": drawn(0.818649, 0.118714, 57_000),
        "b[3]": drawn(0.0758552, 0.0645673, 58_000),
        "cuts[1]": drawn(-1.18256, 0.0700696, 58_000),
        "cuts[2]": drawn(0.491432, 0.0612581, 56_000),
        "cuts[3]": drawn(0.696931, 0.0627458, 56_000),
        "cuts[4]": drawn(1.51159, 0.0751826, 57_000),
    }
    assert_summary(output, references)


@check
def hoff_12_ranks(output):
    """From a Metropolis sampler with all but four of the latent values integrated out."""
    references = {
        "b[1]": drawn(-0.0233858, 0.0251916, 59_000),
        "b[2]": drawn(0.818368, 0.118548, 56_000),
        "b[3]": drawn(0.0754327, 0.0646647, 58_000),
    }
    assert_summary(output, references)


@check
def capture_recapture(output):
    references = from_jags("capture_recapture")
    keener = references.pop("keener")
    assert_summary(output, references, long_tailed="population")
    assert_queries(output, keener)


@check
def occupancy(output):
    assert_summary(output, from_jags("occupancy"))


@check
def network_meta_analysis(output):
    """The codes are alphabetical: group, individual, none and self are JAGS's 4, 3, 1 and 2."""
    jags = from_jags("network_meta_analysis")
    assert output["summary"].pop("effect[3]")["mean"] == 0
    effects = {f"effect[{ours}]": jags[f"effect[{k}]"] for ours, k in [(1, 4), (2, 3), (4, 2)]}
    assert_summary(output, effects | {"heterogeneity": jags["heterogeneity"]})
    assert_queries(output, *(jags[f"best[{k}]"] for k in (4, 3, 1, 2)))


@check
def survival(output):
    assert_summary(output, from_jags("survival"), long_tailed="hazard.ratio[2]")


@check
def disease_mapping(output):
    references = from_jags("disease_mapping")
    queried = [references.pop(name) for name in ("risk[2]", "risk[85]", "doubled")]
    assert_summary(output, references)
    assert_queries(output, *queried)


@check
def repeated_doses(output):
    assert_summary(output, from_jags("repeated_doses"))


@check
def epidemic(output):
    """From importance sampling, with a separately written Runge-Kutta solver of fixed steps."""
    references = {
        "R[1]": drawn(2.55511, 0.0836355, 65_000),
        "R[2]": drawn(0.804319, 0.0183569, 65_000),
        "change": drawn(32.6458, 0.475502, 65_000),
        "seeds": drawn(12.3702, 2.26966, 65_000),
        "infected": drawn(0.173629, 0.00542558, 65_000),
    }
    assert_summary(output, references)
