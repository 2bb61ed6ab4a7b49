"""Commands that read and write files."""

import json
import os
import re
import shlex
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import cast

from bmodel.api.libraries import library_for
from bmodel.dsl.binding.data import UNIX_EPOCH, Dataset, Datum
from bmodel.dsl.binding.dialect_detection import DIALECTS, fitting_dialects
from bmodel.dsl.binding.vocabulary.dialects import Dialect
from bmodel.dsl.lowering.inspection import shape_text
from bmodel.files import read_data, read_own_values, read_text, write_text
from bmodel.files.sources import BINARY_READERS, TEXT_READERS
from bmodel.files.writing.r_dump import r_array
from bmodel.grammar.errors import Code, ModelError
from bmodel.grammar.parser import parse
from bmodel.grammar.wording import listed, number_text
from bmodel.persistence.formats import coda_stem, is_saved_fit, paths_written
from bmodel.repl.arguments import words
from bmodel.repl.draft import draft_of
from bmodel.repl.handlers.entering import adopt
from bmodel.repl.handlers.overwriting import check_writable
from bmodel.repl.session import Session
from bmodel.repl.state import State

_SHOWN = 8  # values of each variable, in the list of data
# A saved model ends with the command that runs it, which tells `load` where its data are.
_RUN_LINE = re.compile(
    rf"^# bmodel run .*?(?: --data (?P<data>.+?))?"
    rf"(?: --dialect (?P<dialect>{'|'.join(DIALECTS)}))?$",
    re.M,
)


def data(session: Session, sources: Sequence[str] = ()) -> str | None:
    if sources:
        add_data(session, list(sources))
        return None
    variables = session.state.data.variables
    width = max(map(len, variables), default=0)
    lines = (f"{name:{width}}  {_glimpse(datum)}" for name, datum in variables.items())
    return "\n".join(lines) or "There are no data yet. Type y <- c(1, 2), or data FILE."


def _glimpse(datum: Datum) -> str:
    """A variable's shape and first values."""
    if datum.problem:
        return f"unusable: {datum.problem.message}"
    labels = dict(enumerate(datum.labels, 1))
    first = [labels.get(x, number_text(x)) for x in datum.values.ravel()[:_SHOWN]]
    if datum.epoch:
        first = list(map(str, datum.dates().flat[:_SHOWN]))
    if datum.values.size > _SHOWN:
        first.append("...")
    values = ", ".join(first)
    return values if datum.values.size == 1 else f"{shape_text(datum.values.shape)}: {values}"


def add_data(session: Session, sources: list[str]) -> None:
    more = read_data(sources)
    adopt(session, session.staged(session.state.with_data(more)))
    session.host.tell(f"data: {listed(list(more.variables))}")


def load(session: Session, names: list[str]) -> None:
    if Path(names[0]).suffix.lower() in BINARY_READERS | TEXT_READERS:
        add_data(session, names)
    elif is_saved_fit(names[0]):
        _load_saved(session, *names)
    else:
        load_model(session, names[0], names[1:])


def _load_saved(session: Session, name: str, *more: str) -> None:
    """Take a saved fit's model, data and draws. What it imported becomes its own definitions."""
    from bmodel.api.functions import load_fit

    if more:
        raise ModelError(f"{name} has its own data, so no file can follow it", code=Code.OPTION)
    fit = load_fit(name)
    model = fit.model
    own = model.bound.scope.library.own
    draft = replace(
        draft_of(model.program, Path(), has_heading=True),
        imports=(),
        definitions=tuple((key, each.syntax.span.text) for key, each in own.items()),
    )
    state = State(draft, model.data, model.dialect)
    session.change(replace(session.staged(state), model=model, fit=fit))
    session.saved = state
    session.report(fit)
    session.interrupted = False


def load_model(session: Session, name: str, sources: list[str]) -> None:
    """Take a file's model. The data stay, unless others are named, here or by its last line."""
    path = Path(os.path.expanduser(name))
    text = read_text(path)
    program = parse(text, name)
    library_for(program, path, session.registered)  # its mistakes should name the file
    run_line = _RUN_LINE.fullmatch(text.rstrip().rpartition("\n")[2])
    saved_with = run_line.groupdict() if run_line else {}
    if saved_with.get("data") and not sources:
        sources = [str(path.parent / each) for each in words(saved_with["data"])[:1]]
    state = State(
        draft_of(program, path.parent, has_heading=True),
        read_own_values(program, sources).data if sources or program.values else session.state.data,
        cast(Dialect | None, saved_with.get("dialect")),
        path.suffix,
    )
    session.change(session.staged(state))
    session.saved = state
    session.tell_missing()


def save(session: Session, file: str, replacing: bool = False) -> None:
    path = Path(file)
    if path.suffix.lower() in (".csv", ".nc") or coda_stem(path) is not None:
        if (fit := session.stage.fit) is None:
            raise ModelError("there are no draws to save: sample first", code=Code.OPTION)
        written = paths_written(path, fit.chains)
        check_writable(written, replacing)
        fit.save(path)
    elif path.suffix in ("", ".bmodel") and path.name not in ("", ".."):
        written = save_model(session, path.with_suffix(".bmodel"), replacing)
    else:
        hint = (
            "Use FILE.bmodel for the model and its data, FILE.nc for the fit, "
            "or FILE.csv for the draws."
        )
        raise ModelError(
            f"cannot tell what to save from the name {path}", hint=hint, code=Code.FILE
        )
    session.host.tell(f"wrote {' and '.join(map(str, written))}")


def save_model(session: Session, path: Path, replacing: bool) -> list[Path]:
    """Write the model, and beside it any data. Return the files written."""
    state = session.state
    data_path = path.with_suffix(".data.R")
    command = ["bmodel", "run", path.name]
    texts = {}
    if values := _data_text(_data_to_keep(session)):
        command += ["--data", data_path.name]
        texts[data_path] = values
    if dialect := _dialect_to_keep(session):
        command += ["--dialect", dialect]
    texts = {path: f"{state.draft.text(path.parent)}\n# {shlex.join(command)}\n"} | texts
    check_writable(texts, replacing)
    for target, text in texts.items():
        write_text(target, text)
    session.saved = state
    return list(texts)


def _data_to_keep(session: Session) -> Dataset:
    """The data to save. A dump has no tables, so a value is named by the label in its row."""
    data = session.state.data
    with suppress(ModelError):
        bound = session.model().data.variables
        named = {
            name: bound[name]
            for name in data.variables
            if bound[name].labels or any(bound[name].names) or data.variables[name].key
        }
        return replace(data, variables=data.variables | named)
    return data


def _dialect_to_keep(session: Session) -> Dialect | None:
    """The dialect to save. A .bmodel file is read as JAGS's, so one from elsewhere needs it."""
    state = session.state
    if state.dialect or state.suffix == ".bmodel":
        return state.dialect
    try:
        return session.model().dialect
    except ModelError:
        # Naming a dialect would also settle the order of an array, which the data's marks cannot.
        unsure = any(datum.order_unknown for datum in state.data.variables.values())
        fitting, _ = fitting_dialects(parse(state.draft.text()), {} if unsure else state.data.marks)
        return fitting[0] if len(fitting) == 1 else None


def _data_text(data: Dataset) -> str:
    """The usable variables as an R dump."""
    lines = []
    for name, datum in data.variables.items():
        if datum.problem:
            continue
        quoted = name if re.fullmatch(r"[^\W\d_][\w.]*", name) else json.dumps(name)
        values = r_array(
            datum.since(UNIX_EPOCH).values, datum.labels, datum.names, is_date=bool(datum.epoch)
        )
        if datum.order_unknown:  # only a list(...) leaves the order of an array to the dialect
            lines.append(f"list({quoted} = {values})")
        else:
            lines.append(f"{quoted} <- {values}")
    return "".join(f"{line}\n" for line in lines)
