"""Calls from R. Each runs on its own thread, while R's shows progress and listens for Ctrl-C."""

import time
import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from math import inf
from typing import Any

from bmodel.clock import POLLING_SECONDS, Cancellation, ending_on
from bmodel.grammar.errors import ModelError
from bmodel.r import analyses, chains
from bmodel.r.wire import Message
from bmodel.runtime.progress import Progress
from bmodel.version import VERSION as VERSION

# Each takes a `Progress` and then R's arguments.
FUNCTIONS: dict[str, Callable[..., Any]] = {
    function.__name__: function for function in (*chains.FOR_R, *analyses.FOR_R)
}


class Interrupt(Cancellation):
    """Like a signal it is heard once, so the draws so far can still be judged and returned."""

    ECHO_SECONDS = 0.5  # within which R and Python may each report the same Ctrl-C
    _sent = -inf

    def set(self) -> None:
        if time.monotonic() > self._sent + self.ECHO_SECONDS:
            self._sent = time.monotonic()
            super().set()

    def is_set(self) -> bool:
        if is_set := super().is_set():
            self.clear()
        return is_set


class Call(Progress):
    """One of `FUNCTIONS` at work."""

    def __init__(self, name: str, arguments: Message) -> None:
        self.stage("starting")
        self._interrupt = Interrupt()
        pool = ThreadPoolExecutor(1)
        self._future = pool.submit(self._run, FUNCTIONS[name], arguments)
        pool.shutdown(wait=False)

    def stage(self, text: str, sweeps: int | None = None) -> None:
        self.text = text
        self.total = sweeps
        self.done = 0

    def advance(self, sweeps: int) -> None:
        self.done += sweeps

    def poll(self) -> Message | None:
        """Wait a moment. Return the stage and the share of it that is done, or None at the end."""
        try:
            if wait([self._future], POLLING_SECONDS).done:
                return None
        except KeyboardInterrupt:
            self.cancel()
        return {"text": self.text, "share": min(self.done / self.total, 1) if self.total else 0}

    def cancel(self) -> None:
        self._interrupt.set()

    def outcome(self) -> Message:
        """The warnings, with the value, or the user's mistake, or word of an interrupt."""
        return self._future.result()

    def _run(self, function: Callable[..., Any], arguments: Message) -> Message:
        outcome: Message
        with ending_on(self._interrupt), warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", UserWarning)
            try:
                outcome = {"value": function(self, **arguments)}
            except ModelError as error:
                outcome = {"error": str(error), "code": str(error.code)}
            except KeyboardInterrupt:
                outcome = {"interrupted": True}
        texts = [str(each.message) for each in caught if issubclass(each.category, UserWarning)]
        return outcome | {"warnings": list(dict.fromkeys(texts))}
