"""Progress on standard error: a bar on a terminal, and lines in a log."""

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from typing import Any

from bmodel.runtime.progress import Progress

# Each line comes when the run is half as old again, within these limits, so a log stays short.
SHORTEST_SILENCE = 10.0  # seconds
LONGEST_SILENCE = 300.0


class _Bar(Progress):
    """Progress for a terminal or a notebook, on one of rich's displays."""

    def __init__(self, display: Any) -> None:
        self.display = display
        self.task = display.add_task("starting", total=None)

    def stage(self, text: str, sweeps: int | None = None) -> None:
        self.display.remove_task(self.task)
        self.task = self.display.add_task(text, total=sweeps)

    def advance(self, sweeps: int) -> None:
        self.display.advance(self.task, sweeps)


class _Lines(Progress):
    """Progress for a log. The clock prompts each line, so a run that has stalled shows too."""

    def __init__(self) -> None:
        self.began = time.monotonic()
        self.ended = threading.Event()
        self.stage("starting")

    def stage(self, text: str, sweeps: int | None = None) -> None:
        self.done = 0
        self.total = sweeps
        self.text = text

    def advance(self, sweeps: int) -> None:
        self.done += sweeps

    def state(self) -> str:
        if total := self.total:
            return f"{self.text}, {min(self.done / total, 1):.1%} done"
        return f"{self.text}, {self.done:,} sweeps" if self.done else self.text

    def write_until_ended(self) -> None:
        elapsed = 0.0
        while not self.ended.wait(min(max(elapsed / 2, SHORTEST_SILENCE), LONGEST_SILENCE)):
            elapsed = time.monotonic() - self.began
            with suppress(OSError):  # a full log must not cost the run
                clock = timedelta(seconds=round(elapsed))
                print(f"[{clock}] {self.state()}", file=sys.stderr, flush=True)


@contextmanager
def _logging_lines() -> Iterator[Progress]:
    lines = _Lines()
    writer = threading.Thread(target=lines.write_until_ended, daemon=True)
    writer.start()
    try:
        yield lines
    finally:
        lines.ended.set()
        writer.join()


@contextmanager
def _drawing_bar() -> Iterator[Progress]:
    from rich import console
    from rich import progress as bars

    columns = (
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.TimeElapsedColumn(),
    )
    on_stderr = console.Console(stderr=True)
    with bars.Progress(
        *columns, console=on_stderr, transient=True, redirect_stdout=False
    ) as display:
        yield _Bar(display)


@contextmanager
def showing(progress: bool | Progress) -> Iterator[Progress]:
    """The receiver of a run's progress: the user's own, a display if True, or else silence."""
    if progress is not True:
        yield progress or Progress()
        return
    can_redraw = sys.stderr.isatty() or "ipykernel" in sys.modules
    with _drawing_bar() if can_redraw else _logging_lines() as shown:
        yield shown
