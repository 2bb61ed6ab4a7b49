"""The analyses: the commands that check and compare models, in a shell and in the REPL.

To add one, declare it here and write `handler(context, **options)` in `analyses`. The handler gets
neither the sampling options, which are in the context, nor the files to write.
"""

from dataclasses import replace

from bmodel.api import defaults
from bmodel.commands.kinds import (
    ASSIGNMENT,
    EXPRESSION,
    INPUT_FILE,
    LEVELS,
    OUTPUT_FILE,
    SWITCH,
    TEXT,
    one_of,
    whole_number,
)
from bmodel.commands.options import CLIMBING, DRAWS, SAMPLING, SEED
from bmodel.commands.pictures import LOOK
from bmodel.commands.records import Arity, Command, Option, Subject

TABLE_FILE = Option("output", OUTPUT_FILE, "write the table, as .csv, .md or .tex")
DRAWS_FILE = replace(TABLE_FILE, meaning="write the draws", metavar="FILE.csv")
SUMMARY_FILE = replace(TABLE_FILE, name="table", gives_way=True)  # where the output is the draws
LEVEL = Option(
    "level",
    LEVELS,
    "the probability of each central interval, such as 0.9 or 0.5,0.9",
    gives_way=True,
)
SETS_FILE = Option("output", OUTPUT_FILE, "write the data sets, as .json, .R or .csv")
PLOT_FILE = Option("plot", OUTPUT_FILE, "draw the result in a .png, .svg or .pdf file")
PICTURE = (PLOT_FILE, *LOOK)
TRUTH_FILE = Option(
    "truth",
    OUTPUT_FILE,
    "write the parameters that made each set",
    metavar="FILE.csv",
    shell_only=True,
)


def _names(name: str, meaning: str) -> Option:
    """An option that names some of the model's variables."""
    return Option(name, EXPRESSION, meaning, arity=Arity.REPEATED, metavar="NAME")


def _by(meaning: str) -> Option:
    """The option that names columns whose values make groups of rows."""
    return replace(_names("by", meaning), metavar="COLUMN", gives_way=True)


def _sets(default: int) -> Option:
    return Option("sets", whole_number(1), "the number of data sets", default)


_OBSERVED = _names("observed", "an observed variable to use (default: all)")
_SHOWN = Option("monitor", EXPRESSION, "a variable or an expression to show", arity=Arity.REPEATED)
_GIVEN = Option(
    "given",
    INPUT_FILE,
    "values of parameters: a file, or text such as mu=2",
    arity=Arity.REPEATED,
)
_NEW = Option(
    "new",
    INPUT_FILE,
    "the new rows, or a new size such as N=30",
    arity=Arity.REPEATED,
    required=True,
)
_VARY = Option(
    "vary",
    ASSIGNMENT,
    "a constant, and its values: 1,2,5 or FROM:TO or FROM:TO:COUNT or FROM:TO:COUNT:log",
    arity=Arity.REPEATED,
    metavar="NAME=VALUES",
)

_OPTIMIZE = Command(
    "optimize",
    "find the posterior mode and its standard errors",
    "bmodel.commands.analyses:optimize",
    subject=Subject.PRIOR,
    operands=(replace(_SHOWN, meaning="a variable or some of its elements", metavar="NAME"),),
    options=(
        _names("effects", "an unknown to integrate out (default: the random effects)"),
        Option("jacobian", one_of(("yes", "no")), "take modes on log and logit scales", "no"),
        TABLE_FILE,
        *CLIMBING,
    ),
    notes="With the effects given as none, it finds the joint mode.",
)
_SIMULATE = Command(
    "simulate",
    "draw from the prior, data and all",
    "bmodel.commands.analyses:simulate",
    subject=Subject.PRIOR,
    operands=(_SHOWN,),
    pairs=_GIVEN,
    options=(
        Option("draws", whole_number(1), "the number of draws", defaults.SIMULATED_DRAWS),
        _GIVEN,
        _OBSERVED,
        SEED,
        LEVEL,
        DRAWS_FILE,
        SUMMARY_FILE,
    ),
)
_FAKE = Command(
    "fake",
    "make fake data, from the prior or given parameters",
    "bmodel.commands.analyses:fake",
    subject=Subject.PRIOR,
    operands=(_sets(defaults.FAKE_SETS),),
    pairs=_GIVEN,
    options=(_GIVEN, _OBSERVED, _SHOWN, SEED, SETS_FILE, TRUTH_FILE),
)
_PPC = Command(
    "ppc",
    "compare the data with posterior or prior replicates",
    "bmodel.commands.analyses:ppc",
    subject=Subject.FIT,
    operands=(
        Option("prior", SWITCH, "replicate from the prior"),
        Option(
            "statistics",
            EXPRESSION,
            'a statistic such as "max(y)" (default: mean, sd, min, max)',
            arity=Arity.REPEATED,
            flag="--stat",
        ),
    ),
    pairs=_GIVEN,
    options=(
        _OBSERVED,
        _names("fresh", "an unknown to draw anew too, such as group effects"),
        _by("take each statistic within the groups that these data make"),
        LEVEL,
        _GIVEN,
        TABLE_FILE,
        *PICTURE,
        DRAWS,
        SEED,
    ),
    notes=f"From the prior, it makes {defaults.PRIOR_CHECK_DRAWS} draws by default.",
)
_PREDICT = Command(
    "predict",
    "predict new rows and new groups",
    "bmodel.commands.analyses:predict",
    subject=Subject.FIT,
    operands=(Option("expected", SWITCH, "expected values, in place of outcomes"), _NEW),
    pairs=_NEW,
    options=(
        _SHOWN,
        Option(
            "weights",
            TEXT,
            "post-stratify: average the rows' expected values with these weights",
            metavar="COLUMN",
            gives_way=True,
        ),
        _by("average the rows within the groups that these data make"),
        LEVEL,
        DRAWS_FILE,
        SUMMARY_FILE,
    ),
)
_IMPUTE = Command(
    "impute",
    "fill in the missing data",
    "bmodel.commands.analyses:impute",
    subject=Subject.FIT,
    operands=(_sets(defaults.IMPUTED_SETS),),
    options=(SETS_FILE,),
)
_COMPARE = Command(
    "compare",
    "score models by LOO, WAIC, DIC, K-fold or evidence",
    "bmodel.commands.analyses:compare",
    subject=Subject.CANDIDATES,
    operands=(
        Option(
            "criterion",
            one_of(defaults.CRITERIA),
            "the score; evidence is the marginal likelihood",
            defaults.CRITERION,
        ),
        Option(
            "models",
            INPUT_FILE,
            "models, or saved fits (.nc)",
            default=[],
            arity=Arity.LIST,
            positional=True,
        ),
    ),
    pairs=_VARY,
    options=(
        _OBSERVED,
        Option("by", TEXT, "leave out together the rows with one value of these data"),
        Option("folds", whole_number(2), "for kfold", defaults.FOLDS),
        Option("penalty", one_of(("pD", "pV")), "for dic"),
        *PICTURE,
        TABLE_FILE,
        *SAMPLING,
    ),
)
_SWEEP = Command(
    "sweep",
    "follow queries as constants vary",
    "bmodel.commands.analyses:sweep",
    subject=Subject.REFITS,
    operands=(
        Option(
            "queries",
            EXPRESSION,
            'a question such as "E(theta)"',
            arity=Arity.REPEATED,
            required=True,
            flag="--query",
        ),
    ),
    pairs=replace(_VARY, required=True),
    options=(TABLE_FILE, *PICTURE, *SAMPLING),
)
_POWERSCALE = Command(
    "powerscale",
    "measure sensitivity to the prior and the likelihood",
    "bmodel.commands.analyses:powerscale",
    subject=Subject.FIT,
    operands=(_SHOWN,),
    options=(
        _names("prior", "a parameter whose prior to scale (default: the top level)"),
        _OBSERVED,
        TABLE_FILE,
        *PICTURE,
    ),
)
_CALIBRATE = Command(
    "calibrate",
    "fit fake data, and check that the truth is recovered",
    "bmodel.commands.analyses:calibrate",
    subject=Subject.REFITS,
    operands=(
        Option("replicates", whole_number(2), "the number of data sets", defaults.REPLICATES),
    ),
    pairs=_GIVEN,
    options=(_GIVEN, _OBSERVED, TABLE_FILE, *PICTURE, *SAMPLING),
    notes="Here each fit has by default an ESS of {ess}, {chains} chains and at most {max_time} "
    "seconds.".format(**defaults.CALIBRATION_SAMPLING),
)
_BATCH = Command(
    "batch",
    "fit the model to each of several data sets",
    "bmodel.commands.analyses:batch",
    subject=Subject.REFITS,
    operands=(
        Option(
            "each",
            INPUT_FILE,
            "the files of the data sets, which need not repeat the data that they share",
            arity=Arity.LIST,
            required=True,
        ),
    ),
    options=(TABLE_FILE, *SAMPLING),
)

ANALYSES = (
    _OPTIMIZE,
    _SIMULATE,
    _FAKE,
    _PPC,
    _PREDICT,
    _IMPUTE,
    _COMPARE,
    _SWEEP,
    _POWERSCALE,
    _CALIBRATE,
    _BATCH,
)
