"""A progress bar on standard error."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from bmodel.runtime.progress import Progress


class Bar(Progress):
    def __init__(self, display: Any) -> None:
        self.display, self.task = display, display.add_task("starting", total=None)

    def stage(self, text: str, sweeps: int | None = None) -> None:
        self.display.remove_task(self.task)
        self.task = self.display.add_task(text, total=sweeps)

    def advance(self, sweeps: int) -> None:
        self.display.advance(self.task, sweeps)


@contextmanager
def showing(progress: bool | Progress) -> Iterator[Progress]:
    if not isinstance(progress, bool) or not progress:
        yield progress or Progress()
        return
    from rich import console
    from rich import progress as bars

    columns = (
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.TimeElapsedColumn(),
    )
    options = {"transient": True, "redirect_stdout": False, "redirect_stderr": True}
    with bars.Progress(*columns, console=console.Console(stderr=True), **options) as display:  # type: ignore[arg-type]
        yield Bar(display)
