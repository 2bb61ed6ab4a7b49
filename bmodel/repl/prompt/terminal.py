"""The prompt. It appears while the engine is still loading."""

import shlex
import threading
import traceback
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from platformdirs import user_data_path
from prompt_toolkit import PromptSession
from prompt_toolkit.enums import DEFAULT_BUFFER
from prompt_toolkit.filters import has_focus
from prompt_toolkit.history import FileHistory, History, InMemoryHistory
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent

from bmodel.grammar.errors import ModelError
from bmodel.repl.prompt.completion import SessionCompleter
from bmodel.repl.prompt.highlighting import STYLE, ModelLexer
from bmodel.repl.reading import is_finished, open_braces, whole_inputs
from bmodel.version import VERSION

if TYPE_CHECKING:  # it would load the engine before the prompt
    from bmodel.repl.session import Session

_PROMPT = "bmodel> "
_CONTINUATION = "    ... "
_INDENT = "  "  # for each open brace


class Loader:
    """Starts a session on a thread. Only that thread imports the engine, so no import races."""

    def __init__(self, start: Callable[[], "Session"]) -> None:
        self.start = start
        self.ready = threading.Event()
        self.session: Session | None = None
        threading.Thread(target=self.load, daemon=True).start()

    def load(self) -> None:
        try:
            with suppress(Exception):  # `wait` tries again, where the failure can be seen
                self.session = self.start()
        finally:
            self.ready.set()

    def wait(self) -> "Session":
        self.ready.wait()
        self.session = self.session or self.start()
        return self.session

    def __contains__(self, name: object) -> bool:
        return self.session is not None and name in self.session


def _make_history_folder() -> Path | None:
    """The user's private folder for history and unsaved models, if it can be written."""
    try:
        folder = user_data_path("bmodel")
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        (folder / "history").touch(0o600)
    except (OSError, RuntimeError):  # no home, or a read-only one
        return None
    return folder


def _key_bindings(loader: Loader) -> KeyBindings:
    bindings = KeyBindings()

    @bindings.add("enter", filter=has_focus(DEFAULT_BUFFER))
    def accept_or_go_on(event: KeyPressEvent) -> None:
        buffer = event.current_buffer
        text = buffer.text
        if buffer.complete_state and buffer.complete_state.current_completion:
            buffer.complete_state = None
        elif text.rstrip(" ").endswith("\n\n") or _is_whole(text, loader):
            buffer.validate_and_handle()
        else:
            new_line(event)

    @bindings.add("escape", "enter")
    def new_line(event: KeyPressEvent) -> None:
        before = event.current_buffer.document.text_before_cursor
        event.current_buffer.insert_text("\n" + _INDENT * open_braces(before))

    @bindings.add("}")
    def close_block(event: KeyPressEvent) -> None:
        buffer = event.current_buffer
        if (margin := buffer.document.current_line_before_cursor).isspace():
            buffer.delete_before_cursor(min(len(margin), len(_INDENT)))
        buffer.insert_text("}")

    @bindings.add("c-c", filter=has_focus(DEFAULT_BUFFER))
    def set_aside(event: KeyPressEvent) -> None:
        event.current_buffer.append_to_history()
        event.app.exit(exception=KeyboardInterrupt, style="class:aborting")

    return bindings


def _is_whole(text: str, loader: Loader) -> bool:
    """Whether Enter can run the text. Of a paste's inputs, only the last can be unfinished."""
    inputs = list(whole_inputs(text.splitlines(keepends=True), loader))
    return not inputs or (open_braces(inputs[-1]) <= 0 and is_finished(inputs[-1], loader))


def _carry_out(session: "Session", text: str) -> None:
    from bmodel.repl.running import run_lines

    try:
        run_lines(session, text.splitlines(keepends=True))
    except KeyboardInterrupt:
        session.host.tell("interrupted")
    except Exception:  # a bug of ours must not cost the user their model
        traceback.print_exc()
        session.host.tell("This is a bug in bmodel. Your model and data are as they were.")


def _keep_unsaved(session: "Session", folder: Path) -> None:
    from bmodel.repl.handlers.storage import save_model

    if session.state.draft.passages and session.state is not session.saved:
        with suppress(ModelError):
            path = save_model(session, folder / "unsaved.bmodel", replacing=True)[0]
            session.host.tell(f"To come back to this model: bmodel repl {shlex.quote(str(path))}")


def interact(loader: Loader) -> None:
    """Prompt for input and run it, until the user leaves."""
    folder = _make_history_folder()
    history: History = FileHistory(folder / "history") if folder else InMemoryHistory()
    prompt: PromptSession[str] = PromptSession(
        _PROMPT,
        multiline=True,
        prompt_continuation=_CONTINUATION,
        history=history,
        completer=SessionCompleter(lambda: loader.session),
        complete_while_typing=False,
        lexer=ModelLexer(loader),
        style=STYLE,
        key_bindings=_key_bindings(loader),
    )
    print(f"bmodel {VERSION}. Type help for a start, and Ctrl-D to leave.")
    while not (loader.session and loader.session.ended):
        try:
            if (text := prompt.prompt()).strip():
                _carry_out(loader.wait(), text)
        except KeyboardInterrupt:
            continue
        except EOFError:
            break
    loader.ready.wait()  # Python must not shut down in the middle of an import
    if loader.session and folder:
        _keep_unsaved(loader.session, folder)
