"""The commands that check and compare models. They take OPTION=VALUE among their other words."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from os.path import expanduser
from typing import Any

import bmodel
from bmodel.api.assessment.outputs import check_outputs, save_outputs
from bmodel.api.model import load
from bmodel.dsl.quantities.queries import add_expressions, parse_text
from bmodel.files import read_data
from bmodel.grammar.errors import ModelError
from bmodel.grammar.wording import did_you_mean
from bmodel.persistence.formats import is_saved_fit
from bmodel.repl.arguments import check_writable, expressions, words
from bmodel.repl.options import SAMPLING, count, value_of
from bmodel.repl.session import Session

NAMES = ("observed", "fresh", "prior", "monitor")
READERS: dict[str, Callable[[str], Any]] = (
    SAMPLING
    | dict.fromkeys(NAMES, expressions)
    | dict.fromkeys(("output", "plot", "given"), lambda text: expanduser("".join(words(text))))
    | {"by": str, "penalty": str, "folds": count}
)
FITTING = tuple(SAMPLING)


def tokens(argument: str) -> Iterator[str]:
    """Spaces part them, but not inside brackets or quotes."""
    start, depth, quote = 0, 0, ""
    for place, character in enumerate(argument):
        if quote or character in "\"'":
            quote = "" if character == quote else quote or character
        else:
            depth += (character in "([") - (character in ")]")
        if character.isspace() and not depth and not quote:
            yield from filter(None, [argument[start:place]])
            start = place + 1
    yield from filter(None, [argument[start:]])


@dataclass
class Request:
    """`values` has each NAME=VALUE that is no option of the command, and `rest` the other words."""

    session: Session
    options: dict[str, Any] = field(default_factory=dict)
    values: dict[str, str] = field(default_factory=dict)
    rest: list[str] = field(default_factory=list)
    files: tuple[str | None, str | None] = (None, None)
    replacing: bool = False

    def number(self, name: str, default: int) -> int:
        return value_of(name, " ".join(self.rest), count) if self.rest else default

    def texts(self) -> list[str] | None:
        return expressions(" ".join(self.rest)) or None

    def checked_texts(self) -> list[str] | None:
        """A mistake in them should not wait for the sampler."""
        add_expressions(
            self.session.model().bound, [parse_text(text) for text in self.texts() or ()]
        )
        return self.texts()

    def paths(self) -> list[str]:
        return [expanduser(each) for each in words(" ".join(self.rest))]

    def data(self) -> list[str]:
        return [f"{name} <- {text}" for name, text in self.values.items()]

    def from_prior(self) -> dict[str, Any]:
        given = [*filter(None, [self.options.pop("given", None)]), *self.data()]
        return {"seed": self.session.options.get("seed")} | self.options | {"given": given}

    def fitting(self) -> dict[str, Any]:
        kept = self.session.options | ({"draws": None} if "ess" in self.options else {})
        return kept | self.options | {"progress": self.session.host.progress}

    def answer(self, work: Callable[[], Any], sets: int | None = None) -> Any:
        """Check the files first, and show the result before writing them."""
        host, paths = self.session.host, check_outputs(*self.files, sets, self.paths_read())
        check_writable(paths, self.replacing)
        with self.session.noting():
            result = work()
        self.session.interrupted |= getattr(result, "interrupted", False)
        host.show(result)
        if host.pictures and hasattr(result, "plot") and not self.files[1]:
            with suppress(ModelError):  # without matplotlib, the table is enough
                host.show(result.plot())
        save_outputs(result, *self.files)
        if paths:
            host.tell(f"wrote {paths[0]}" + f" and {len(paths) - 1} more" * (len(paths) > 1))
        return result

    def paths_read(self) -> list[object]:
        return [self.options.get("given"), *(each.strip("\"'") for each in self.rest)]


def request(session: Session, argument: str, *allowed: str, values: bool = False) -> Request:
    found, allowed = Request(session), (*allowed, "output")
    for token in tokens(argument):
        if not (pair := re.fullmatch(r"([^\W\d_][\w.:]*(?:\[[\d, ]*\])?)=(?!=)(.*)", token)):
            found.rest.append(token)
        elif not pair[2]:
            raise ModelError(f"{pair[1]} needs a value: {pair[1]}=VALUE")
        elif pair[1] in allowed:
            found.options[pair[1]] = value_of(pair[1], pair[2], READERS[pair[1]])
        elif values:
            found.values[pair[1]] = pair[2]
        else:
            message = f"there is no option {pair[1]} here.{did_you_mean(pair[1], allowed)}"
            raise ModelError(message, hint=f"Write OPTION=VALUE, for {', '.join(allowed)}.")
    found.files = found.options.pop("output", None), found.options.pop("plot", None)
    if any(found.files) and found.rest[-1:] == ["replace"]:
        found.replacing, found.rest = True, found.rest[:-1]
    return found


def simulate(session: Session, argument: str) -> None:
    asked = request(session, argument, "draws", "seed", "given", "observed", values=True)
    asked.answer(lambda: session.model().simulate(monitor=asked.texts(), **asked.from_prior()))


def fake(session: Session, argument: str) -> None:
    asked = request(session, argument, "seed", "given", "observed", "monitor", values=True)
    sets = asked.number("sets", 1)
    asked.answer(lambda: session.model().fake_data(sets, **asked.from_prior()), sets or 1)


def ppc(session: Session, argument: str) -> None:
    if (parts := argument.split(maxsplit=1))[:1] == ["prior"]:
        allowed = ("draws", "seed", "given", "observed", "plot")
        asked = request(session, "".join(parts[1:]), *allowed, values=True)
        asked.answer(lambda: session.model().prior_check(asked.texts(), **asked.from_prior()))
    else:
        asked = request(session, argument, "observed", "fresh", "plot")
        texts = asked.checked_texts()
        asked.answer(lambda: session.fit().predictive_check(texts, **asked.options))


def predict(session: Session, argument: str) -> None:
    asked = request(session, argument, "monitor", values=True)
    if not (asked.rest or asked.values):
        raise ModelError("give the new rows: predict FILE, or predict NAME=VALUE")
    new = read_data([*asked.paths(), *asked.data()])
    asked.answer(lambda: session.fit().predict(new, **asked.options))


def impute(session: Session, argument: str) -> None:
    sets = (asked := request(session, argument)).number("sets", 5)
    asked.answer(lambda: session.fit().impute(sets), sets or 1)


def compare(session: Session, argument: str) -> None:
    from bmodel.api.assessment.comparison import CRITERIA

    asked = request(session, argument, "observed", "by", "folds", "penalty", *FITTING, values=True)
    criterion = asked.rest.pop(0) if asked.rest[:1] and asked.rest[0] in CRITERIA else "loo"
    resampled = asked.options.keys() & set(FITTING)
    models = {"this model": (not resampled and session.stage.fit) or session.model()}
    for path in asked.paths():
        data = session.state.data
        models[path] = (
            bmodel.load_fit(path)
            if is_saved_fit(path)
            else load(path, data, library=session.registered)
        )
    vary = asked.values or None
    asked.answer(lambda: bmodel.compare(models, criterion, vary=vary, **asked.fitting()))


def sweep(session: Session, argument: str) -> None:
    asked = request(session, argument, "plot", *FITTING, values=True)
    asked.answer(lambda: session.model().sweep(asked.values, asked.texts(), **asked.fitting()))


def powerscale(session: Session, argument: str) -> None:
    texts = (asked := request(session, argument, "prior", "observed", "plot")).checked_texts()
    asked.answer(lambda: session.fit().power_scale(texts, **asked.options))


def calibrate(session: Session, argument: str) -> None:
    asked = request(session, argument, "given", "observed", "plot", *FITTING, values=True)
    replicates = asked.number("replicates", 200)
    asked.answer(
        lambda: session.model().calibrate(replicates, **asked.fitting() | asked.from_prior())
    )


def batch(session: Session, argument: str) -> None:
    if not (asked := request(session, argument, *FITTING)).rest:
        raise ModelError("name the files of the data sets: batch FILE...")
    asked.answer(lambda: session.model().fit_each(asked.paths(), **asked.fitting()))
