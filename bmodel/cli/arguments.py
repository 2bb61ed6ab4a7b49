"""The command line's grammar."""

import os
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable, Sequence
from typing import Any

from bmodel.version import VERSION

SAMPLING = (
    "draws",
    "ess",
    "warmup",
    "chains",
    "thin",
    "cores",
    "seed",
    "plan",
    "max_time",
    "max_memory",
)


def at_least(least: int) -> Callable[[str], int]:
    def count(text: str) -> int:
        value = float(text)
        if not least <= value < 1e18 or value % 1:
            raise ArgumentTypeError(f"needs a whole number, {least} or more, not {text}")
        return int(text) if text.isdigit() else int(value)

    return count


def positive(text: str) -> float:
    if not float(text) > 0:
        raise ArgumentTypeError(f"needs a number above 0, not {text}")
    return float(text)


def gigabytes(text: str) -> float:
    return positive(text) * 1e9


def assignment(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals:
        raise ArgumentTypeError(f"needs NAME=VALUE, not {text}")
    return name.strip(), value.strip()


def add_data(command: ArgumentParser) -> None:
    command.add_argument(
        "--data",
        action="append",
        default=[],
        metavar="FILE",
        help="a data file, or a value such as N=20; may be repeated",
    )
    command.add_argument(
        "--dialect",
        choices=("jags", "openbugs", "nimble"),
        help="how to read text that the dialects read differently",
    )


def add_model(command: ArgumentParser) -> None:
    command.add_argument("model", metavar="MODEL", help="the model file")
    add_data(command)


def add_inits(command: ArgumentParser) -> None:
    command.add_argument(
        "--inits",
        action="append",
        default=[],
        metavar="FILE",
        help="starting values: one file for all chains, or one for each",
    )


def add_plan(command: ArgumentParser) -> None:
    add_inits(command)
    command.add_argument("--seed", type=at_least(0), metavar="N", help="fixes the draws")
    command.add_argument(
        "--plan", choices=("auto", "gibbs"), default="auto", help="gibbs turns the rewrites off"
    )
    command.add_argument(
        "--sampler",
        action="append",
        default=[],
        type=assignment,
        metavar="NODE=NAME",
        help="pin conjugate, enumeration, slice, metropolis or hmc to a node",
    )


def add_sampling(command: ArgumentParser) -> None:
    add_plan(command)
    command.add_argument(
        "--monitor",
        action="append",
        metavar="NAME",
        help="a variable or some of its elements; may be repeated",
    )
    length = command.add_mutually_exclusive_group()
    length.add_argument(
        "--ess",
        type=at_least(1),
        default=1000,
        metavar="N",
        help="run until converged with this effective sample size (default 1000)",
    )
    length.add_argument(
        "--draws", type=at_least(1), metavar="N", help="run for this many draws in each chain"
    )
    command.add_argument(
        "--warmup",
        type=at_least(0),
        metavar="N",
        help="sweeps of warm-up (default: as many as it needs)",
    )
    command.add_argument("--chains", type=at_least(1), metavar="N", help="default 4")
    command.add_argument(
        "--thin", type=at_least(1), default=1, metavar="N", help="keep every Nth sweep"
    )
    command.add_argument("--cores", type=at_least(1), metavar="N", help="default: all")
    command.add_argument(
        "--max-time",
        type=positive,
        metavar="SECONDS",
        help="give up after this long (default 600, unless --draws is given)",
    )
    command.add_argument(
        "--max-memory",
        type=gigabytes,
        metavar="GB",
        help="thin the draws to fit in this much (default 2)",
    )
    command.add_argument(
        "--scheduler", metavar="ADDRESS", help="send the work to the Dask cluster at this address"
    )


def add_format(command: ArgumentParser) -> None:
    command.add_argument("--format", choices=("table", "json"), default="table")


def add_results(command: ArgumentParser) -> None:
    add_format(command)
    command.add_argument(
        "--query",
        action="append",
        default=[],
        metavar="EXPR",
        help='a question such as "Pr(theta < 0.1)"; may be repeated',
    )
    command.add_argument(
        "--output",
        action="append",
        default=[],
        metavar="FILE",
        help="save the fit as FILE.nc, or the draws as FILE.csv or as CODA files (NAMECODA)",
    )
    command.add_argument(
        "--report", metavar="FILE.html", help="write one page with the results, plots and model"
    )


def sampling_options(options: Namespace) -> dict[str, Any]:
    """The keyword arguments of `Model.sample`."""
    chosen = {name: getattr(options, name) for name in SAMPLING}
    return chosen | {
        "monitor": options.monitor,
        "inits": options.inits or None,
        "samplers": dict(options.sampler),
    }


def parser() -> ArgumentParser:
    from bmodel.cli.analysis_arguments import add_analyses  # it builds on the groups above

    top = ArgumentParser(
        prog="bmodel", description="Fit Bayesian models written in the BUGS language."
    )
    top.add_argument("--version", action="version", version=f"bmodel {VERSION}")
    commands = top.add_subparsers(title="commands", metavar="COMMAND")
    top.set_defaults(command="repl:repl", model=None, data=[], dialect=None)

    def command(
        name: str, handler: str, summary: str, *groups: Callable[[ArgumentParser], None]
    ) -> ArgumentParser:
        added = commands.add_parser(
            name, help=summary, description=summary[0].upper() + summary[1:] + "."
        )
        added.set_defaults(command=handler)
        for group in groups:
            group(added)
        return added

    run = command(
        "run",
        "running:run",
        "sample the posterior and summarise it",
        add_model,
        add_sampling,
        add_results,
    )
    run.add_argument(
        "--resume", action="store_true", help="carry on from the checkpoint beside the --output"
    )
    summary = command("summary", "saved:summary", "summarise or query a saved fit", add_results)
    summary.add_argument("fit", metavar="FIT.nc", help="written by run --output")
    summary.add_argument(
        "expressions", nargs="*", metavar="EXPR", help="what to show (default: what is monitored)"
    )
    plot = command("plot", "saved:plot", "draw a saved fit, or sample a model and draw that")
    plot.add_argument(
        "kind",
        metavar="KIND",
        help="trace, rank, density, autocorrelation, intervals, shrinkage or pairs",
    )
    plot.add_argument("model", metavar="FILE", help="a saved fit (.nc), or a model")
    plot.add_argument(
        "expressions", nargs="*", metavar="EXPR", help="what to draw (default: what is monitored)"
    )
    plot.add_argument("--output", required=True, metavar="FILE", help="a .png, .svg or .pdf file")
    plot.add_argument("--most", type=at_least(1), metavar="N", help="draw up to N scalars")
    add_data(plot)
    add_sampling(plot)
    add_analyses(command)
    command(
        "check",
        "inspecting:check",
        "find the mistakes in a model and its data",
        add_model,
        add_inits,
    )
    explain = command(
        "explain",
        "inspecting:explain",
        "derive each full conditional, and show which update each node gets",
        add_model,
        add_plan,
    )
    explain.add_argument("--format", choices=("text", "latex"), default="text")
    graph = command("graph", "inspecting:graph", "draw the model with its plates", add_model)
    graph.add_argument(
        "--output", metavar="FILE", help="a .svg, .png, .pdf or .dot file (default: print DOT)"
    )
    graph.add_argument(
        "--no-constants", dest="constants", action="store_false", help="leave the fixed inputs out"
    )
    repl = command("repl", "repl:repl", "build a model line by line (the default)", add_data)
    repl.add_argument("model", nargs="?", metavar="MODEL", help="a model file to start from")
    script = command("script", "script:run_script", "run a JAGS script")
    script.add_argument("script", metavar="FILE", help="the script, such as run.cmd")
    return top


def parsed(argv: Sequence[str] | None) -> Namespace:
    options, rest = (top := parser()).parse_known_args(argv)
    # argparse fills a list of arguments at its first chance, and leaves any that follow an option.
    while rest and "expressions" in options and not rest[0].startswith("-"):
        options.expressions = [*options.expressions, rest.pop(0)]
    if rest:
        stray_file = "data" in options and os.path.isfile(rest[0])
        advice = ". Put --data before each data file" * stray_file
        top.error(f"unrecognized arguments: {' '.join(rest)}{advice}")
    return options
