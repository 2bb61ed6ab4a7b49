"""`%%bmodel` and `%bmodel` for IPython and Jupyter, after `%load_ext bmodel`."""

from argparse import ArgumentParser, Namespace
from collections.abc import Mapping
from os import PathLike
from typing import Any, NoReturn

from bmodel.api.libraries import standard_library
from bmodel.files import read_data
from bmodel.files.values.objects import is_frame
from bmodel.grammar.errors import Code, ModelError
from bmodel.repl.arguments import words
from bmodel.repl.reading import whole_inputs
from bmodel.repl.running import run
from bmodel.repl.session import Host, Session
from bmodel.repl.spelling import as_setting


class CellError(ModelError):
    """A mistake that fails a cell with its message alone."""

    def _render_traceback_(self) -> list[str]:
        """IPython shows this in place of a traceback."""
        return f"error: {self.render(as_setting)}".splitlines()


class _CellParser(ArgumentParser):
    """The options after `%%bmodel`."""

    def __init__(self) -> None:
        super().__init__(prog="%%bmodel", add_help=False)
        self.add_argument("-d", "--data", nargs="+", action="extend", default=[], metavar="NAME")
        for option in ("library", "model", "fit"):
            self.add_argument(f"-{option[0]}", f"--{option}", metavar="NAME")
        self.add_argument("-c", "--continue", dest="continuing", action="store_true")

    def error(self, message: str) -> NoReturn:
        raise ModelError(message, hint=self.format_usage(), code=Code.OPTION)


class _Notebook:
    """A session, and the Python variables that its cells read and set."""

    def __init__(self, namespace: dict[str, Any], host: Host) -> None:
        self.namespace = namespace
        self.session = Session(host)

    def variable(self, name: str) -> Any:
        if name not in self.namespace:
            raise ModelError(f"Python has no variable {name}", code=Code.UNDEFINED)
        return self.namespace[name]

    def data_source(self, name: str) -> object:
        """A mapping, a frame or a path gives its variables. Anything else is one itself."""
        value = self.variable(name)
        gives_many = isinstance(value, Mapping | str | PathLike) or is_frame(value)
        return value if gives_many else {name: value}

    def run_cell(self, options: Namespace, text: str) -> None:
        """Run a cell. It starts afresh, so a second run never depends on what it once said."""
        if not options.continuing:
            self.session = Session(self.session.host)
        session = self.session
        if options.library:
            session.registered = standard_library(self.variable(options.library))
        if options.library or options.data:
            data = read_data([self.data_source(name) for name in options.data])
            session.change(session.staged(session.state.with_data(data)))
        self.run_lines(text)
        if options.model:
            self.namespace[options.model] = session.model()
        if options.fit:
            self.namespace[options.fit] = session.fit()

    def run_lines(self, text: str) -> None:
        for whole_input in whole_inputs(text.splitlines(keepends=True), self.session):
            run(self.session, whole_input)


def load_ipython_extension(shell: Any) -> None:
    """Register the magics. `%load_ext bmodel` calls this."""
    from IPython.core.magic import no_var_expand
    from IPython.display import display

    def show(result: object) -> None:
        if isinstance(result, str):
            print(result)
        else:
            display(result)

    notebook = _Notebook(shell.user_ns, Host(show, tell=print, pictures=True))

    def bmodel(line: str, cell: str | None = None) -> None:
        """Run relations, data, commands and queries, as at bmodel's prompt.

        %%bmodel [--data NAME...] [--library NAME] [--model NAME] [--fit NAME] [--continue]
        starts a model, and %bmodel INPUT goes on with the last one. Try %bmodel help.
        """
        try:
            if cell is None:
                notebook.run_lines(line)
            else:
                notebook.run_cell(_CellParser().parse_args(words(line)), cell)
        except ModelError as error:
            raise CellError(
                error.message,
                error.span,
                error.label,
                error.hint,
                error.others,
                code=error.code,
                remedies=error.remedies,
            ) from None

    shell.register_magic_function(no_var_expand(bmodel), "line_cell")
