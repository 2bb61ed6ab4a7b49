"""The commands that check and compare models."""

from bmodel.repl.command import Command

ANALYSES = (
    Command(
        "simulate [EXPRESSION, ...] [NAME=VALUE...]", "draw from the prior", "analyses:simulate"
    ),
    Command("fake [SETS] [NAME=VALUE...]", "fake data, from these parameters", "analyses:fake"),
    Command("ppc [prior] [STATISTIC, ...]", "compare the data with replicates", "analyses:ppc"),
    Command("predict FILE|NAME=VALUE...", "predict new rows", "analyses:predict", "files"),
    Command("impute [SETS]", "fill in the missing data", "analyses:impute"),
    Command(
        "compare [CRITERION] [FILE...]",
        "by loo, waic, dic, kfold or evidence",
        "analyses:compare",
        "files",
    ),
    Command(
        "sweep NAME=VALUES... QUERY, ...", "follow queries as constants vary", "analyses:sweep"
    ),
    Command(
        "powerscale [EXPRESSION, ...]", "sensitivity to prior and likelihood", "analyses:powerscale"
    ),
    Command("calibrate [REPLICATES]", "fit fake data, and check the ranks", "analyses:calibrate"),
    Command("batch FILE...", "fit each of these data sets", "analyses:batch", "files"),
)
