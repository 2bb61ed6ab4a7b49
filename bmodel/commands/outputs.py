"""The files that an analysis writes of its result."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import Any

from bmodel.api.results.tabular import table_format
from bmodel.commands.kinds import INPUT_FILE
from bmodel.commands.pictures import look_keywords
from bmodel.commands.records import Arity, Option, Values
from bmodel.commands.table import PLOT_FILE, SETS_FILE, SUMMARY_FILE, TABLE_FILE, TRUTH_FILE
from bmodel.files import check_output
from bmodel.files.sources import named_table
from bmodel.files.writing.records import check_suffix, data_paths
from bmodel.grammar.errors import Code, ModelError


def input_files(options: Sequence[Option], values: Values) -> list[str]:
    """What a command is to read, which no output may overwrite."""
    paths: list[str] = []
    for option in options:
        if option.kind is INPUT_FILE and (value := values.get(option.name)):
            paths += [value] if option.arity is Arity.ONE else value
    return paths + [named[1] for named in map(named_table, paths) if named]


@dataclass(frozen=True)
class Outputs:
    """The files that the user has asked for."""

    result: str | None
    table: str | None  # the summary of a result that is draws
    plot: str | None
    look: dict[str, Any]  # the keywords of the plot
    truth: str | None  # the parameters behind fake data
    sets: int | None  # how many data sets the result has, if it is not a table
    inputs: list[str]

    @classmethod
    def of(cls, options: Sequence[Option], values: Values) -> "Outputs":
        sets = None
        if SETS_FILE in options:
            (option,) = (each for each in options if each.name == "sets")
            sets = values.get(option.name) or option.default
        return cls(
            result=values.get(TABLE_FILE.name),
            table=values.get(SUMMARY_FILE.name),
            plot=values.get(PLOT_FILE.name),
            look=look_keywords(values),
            truth=values.get(TRUTH_FILE.name),
            sets=sets,
            inputs=input_files(options, values),
        )

    def check(self) -> list[Path]:
        """Refuse what cannot be written, before the work. Return the files that will be."""
        paths = []
        if self.result is not None and self.sets:
            paths += data_paths(self.result, self.sets)
        elif self.result is not None:
            table_format(self.result)
            paths.append(Path(self.result))
        if self.table is not None:
            table_format(self.table)
            if PurePath(self.table) in paths:
                raise ModelError(
                    "the table and the draws must go to different files", code=Code.OPTION
                )
            paths.append(Path(self.table))
        if self.plot is not None:
            from bmodel.plots.figures import picture_format
            from bmodel.plots.looks import check_look

            picture_format(self.plot)
            check_look(self.look)
            paths.append(Path(self.plot))
        if self.truth is not None:
            check_suffix(self.truth, ".csv")
            if PurePath(self.truth) in paths:
                message = "the truth and the data sets must go to different files"
                raise ModelError(message, code=Code.OPTION)
            paths.append(Path(self.truth))
        for path in paths:
            check_output(path, self.inputs)
        return paths

    def save(self, result: Any) -> None:
        if self.result is not None:
            result.save(self.result)
        if self.table is not None:
            result.save_table(self.table)
        if self.plot is not None:
            result.plot(**self.look).save(self.plot)
        if self.truth is not None:
            result.truth.save(self.truth)
