"""Time bmodel's features on simulated data, and print tables of seconds in Markdown."""

import argparse
import tempfile
import time
import warnings
from collections.abc import Callable
from pathlib import Path

import steps
from cases import FAMILIES, Case, case_of
from scaling import growth_factors
from starting import starting_times
from statements import statement_times

import bmodel

ANALYSED = ["counts", "gaps"]
SUITES = {
    "fitting": (list(FAMILIES), steps.fitting_in_python, steps.fitting_by_command),
    "analyses": (ANALYSED, steps.analyses_in_python, steps.analyses_by_command),
}


def timed(
    steps_of: Callable[[Case], steps.Steps], name: str, rows: int, seed: int
) -> dict[str, float]:
    found = {}
    with tempfile.TemporaryDirectory() as folder:
        for step, action in steps_of(case_of(name, rows, seed, Path(folder))):
            began = time.perf_counter()
            action()
            found[step] = time.perf_counter() - began
    return found


def print_table(title: str, lines: dict[str, dict[str, float]]) -> None:
    columns = list(max(lines.values(), key=len))
    print(f"\n| {title} | {' | '.join(columns)} |\n| --- |{' --: |' * len(columns)}")
    for label, times in lines.items():
        cells = (f"{times[each]:.2f}" if each in times else "" for each in columns)
        print(f"| {label} | {' | '.join(cells)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    suites = [*SUITES, "starting", "statements", "scaling"]
    parser.add_argument("--suites", nargs="+", choices=suites, default=suites)
    parser.add_argument("--models", nargs="+", choices=list(FAMILIES))
    parser.add_argument("--rows", nargs="+", type=int, default=[200, 5000])
    parser.add_argument("--seed", type=int, default=1, help="for the data")
    options = parser.parse_args()
    warnings.simplefilter("ignore", bmodel.SamplingNotice)
    for suite in options.suites:
        if suite == "starting":
            print_table("Starting", {name: {"seconds": each} for name, each in starting_times()})
            continue
        if suite == "statements":
            print_table("Statements", dict(statement_times(options.seed)))
            continue
        if suite == "scaling":
            print_table("Ten times the rows", dict(growth_factors(options.seed)))
            continue
        defaults, in_python, by_command = SUITES[suite]
        models = options.models or defaults
        # Imports and the samplers' one compilation belong to the start, which has its own table.
        timed(in_python, models[-1], 200, options.seed + 1)
        for title, steps_of in (("Python", in_python), ("Command", by_command)):
            lines = {
                f"{name}, {rows:,}": timed(steps_of, name, rows, options.seed)
                for name in models
                for rows in options.rows
            }
            print_table(title, lines)


if __name__ == "__main__":
    main()
