"""The grammar of the commands that check and compare models."""

from argparse import ArgumentParser
from collections.abc import Callable

from bmodel.cli.arguments import add_data, add_format, add_model, add_sampling, assignment, at_least

Group = Callable[[ArgumentParser], None]
VALUES = "1,2,5 or FROM:TO or FROM:TO:COUNT or FROM:TO:COUNT:log"


def repeated(flag: str, metavar: str, meaning: str, **more: object) -> Group:
    def add(command: ArgumentParser) -> None:
        text = f"{meaning}; may be repeated"
        command.add_argument(flag, action="append", metavar=metavar, help=text, **more)  # type: ignore[arg-type]

    return add


def single(flag: str, metavar: str, meaning: str, **more: object) -> Group:
    def add(command: ArgumentParser) -> None:
        command.add_argument(flag, metavar=metavar, help=meaning, **more)  # type: ignore[arg-type]

    return add


def count(flag: str, default: int, meaning: str, least: int = 1) -> Group:
    return single(
        flag, "N", f"{meaning} (default {default})", type=at_least(least), default=default
    )


def add_fit(command: ArgumentParser) -> None:
    command.add_argument("model", metavar="FILE", help="a model to sample, or a saved fit (.nc)")
    add_data(command)
    add_sampling(command)


def add_analyses(command: Callable[..., ArgumentParser]) -> None:
    observed = repeated("--observed", "NAME", "an observed variable to use (default: all)")
    given = repeated("--given", "FILE", "values of parameters: a file, or text such as mu=2")
    table = (add_format, single("--output", "FILE.csv", "write the table"))
    draws = (add_format, single("--output", "FILE.csv", "write the draws"))
    sets = (add_format, single("--output", "FILE", "write the data sets, as .json, .R or .csv"))
    plot = single("--plot", "FILE", "draw the result in a .png, .svg or .pdf file")
    prior = (
        add_model,
        given,
        observed,
        repeated("--monitor", "EXPR", "a variable or an expression to keep"),
        single("--seed", "N", "fixes the draws", type=at_least(0)),
    )

    def vary(required: bool) -> Group:
        meaning = f"a constant, and its values: {VALUES}"
        return repeated("--vary", "NAME=VALUES", meaning, type=assignment, required=required)

    def add(name: str, summary: str, *groups: Group) -> ArgumentParser:
        return command(name, f"analyses:{name}", summary, *groups)

    add(
        "simulate",
        "draw from the prior, data and all",
        *prior,
        count("--draws", 1000, "draws"),
        *draws,
    )
    add(
        "fake",
        "make fake data sets, from the prior or from given parameters",
        *prior,
        count("--sets", 1, "data sets"),
        *sets,
        single("--truth", "FILE.csv", "write the parameters that made each set"),
    )
    add(
        "ppc",
        "compare the data with replicates, by a posterior or prior predictive check",
        add_fit,
        repeated("--stat", "EXPR", 'a statistic such as "max(y)" (default: mean, sd, min, max)'),
        observed,
        repeated("--fresh", "NAME", "an unknown to draw anew too, such as group effects"),
        given,
        *table,
        plot,
    ).add_argument("--prior", action="store_true", help="replicate from the prior")
    add(
        "predict",
        "predict new rows and new groups",
        add_fit,
        repeated("--new", "FILE", "the new rows, or a new size such as N=30", required=True),
        *draws,
    )
    add("impute", "fill in the missing data", add_fit, count("--sets", 5, "data sets"), *sets)
    add(
        "compare",
        "score or compare models by LOO, WAIC, DIC, K-fold or marginal likelihood",
        add_data,
        single(
            "--criterion",
            "NAME",
            "loo (the default), waic, dic, kfold, or evidence: the marginal likelihood",
            choices=("loo", "waic", "dic", "kfold", "evidence"),
            default="loo",
        ),
        observed,
        single("--by", "NAME", "leave out together the rows with one value of these data"),
        count("--folds", 10, "for kfold", 2),
        single("--penalty", "NAME", "for dic: pD or pV", choices=("pD", "pV")),
        vary(False),
        add_sampling,
        *table,
    ).add_argument("models", nargs="+", metavar="FILE", help="models, or saved fits (.nc)")
    add(
        "sweep",
        "follow queries as constants vary",
        add_model,
        vary(True),
        repeated("--query", "EXPR", 'a question such as "E(theta)"', required=True),
        add_sampling,
        *table,
        plot,
    )
    add(
        "powerscale",
        "see how much the posterior leans on the prior and on the likelihood",
        add_fit,
        repeated("--prior", "NAME", "a parameter whose prior to scale (default: the top level)"),
        observed,
        *table,
        plot,
    )
    calibrate = add(
        "calibrate",
        "fit fake data sets, and check that the truth is recovered",
        add_model,
        count("--replicates", 200, "data sets", 2),
        given,
        observed,
        add_sampling,
        *table,
        plot,
    )
    calibrate.set_defaults(ess=None)
    calibrate.epilog = "Here each fit has --ess 300, --chains 2 and --max-time 60 by default."
    add(
        "batch",
        "fit the model to each of several data sets",
        add_model,
        single(
            "--each", "FILE", "the data sets. --data has what they share", nargs="+", required=True
        ),
        add_sampling,
        *table,
    )
