"""The time limit on all that comes before the first draw, and where that time went.

Long work needs no deadline passed to it. It goes through a few functions that call `check_time`,
such as the walk over an expression, and `stage` names its parts for the user. Each thread has its
own stopwatch, and no signal is used, so a limit holds wherever a fit runs.
"""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from contextvars import ContextVar
from enum import StrEnum
from math import ceil, inf
from threading import Event
from typing import TypeVar

from bmodel.grammar.errors import Code, ModelError, Remedy

Result = TypeVar("Result")

POLLING_SECONDS = 0.1  # an endless wait cannot be interrupted on Windows
LEAST_SHARE_SHOWN = 0.02  # of the time, for a stage to be named
LONGER_LIMIT = 10  # times the limit that was too short, as a suggestion


class Stage(StrEnum):
    """The parts of the wait for the first draw, in the user's words."""

    READING = "reading the model and its data"
    SIMPLIFYING = "simplifying the model"
    SOLVING = "looking for an exact answer"
    PLANNING = "choosing and tuning samplers"
    COMPILING = "compiling the model"
    FIRST_COMPILING = "compiling samplers, which happens only once"
    STARTING = "finding starting values"
    WARMING_UP = "warming up"


class OutOfTime(ModelError):
    """The time limit came before the first draw."""

    code = Code.LIMIT
    status = 3


class Expired(BaseException):
    """Unwinds the work to its `time_limit`. Like Ctrl-C, it passes every handler of mistakes."""


class Stopwatch:
    """The time of one wait, by stage."""

    def __init__(self) -> None:
        self.began = time.monotonic()
        self.deadline = inf
        self.spent: dict[Stage, float] = defaultdict(float)
        self._stage = Stage.PLANNING
        self._stage_began = self.began

    def switch(self, following: Stage) -> Stage:
        """Begin a stage, and return the one that ends."""
        now = time.monotonic()
        ended = self._stage
        self.spent[ended] += now - self._stage_began
        self._stage = following
        self._stage_began = now
        return ended

    def account(self) -> str:
        """Where the time has gone, a line for each stage, with the longest first."""
        self.switch(self._stage)
        least = LEAST_SHARE_SHOWN * sum(self.spent.values())
        stages = sorted(self.spent.items(), key=lambda pair: -pair[1])
        lines = [f"{seconds:8.2f} s  {name}" for name, seconds in stages if seconds >= least]
        return "\n".join(["The time went to:", *lines])


class Cancellation(Event):
    """Passes Ctrl-C on to jobs on other threads, since only the main thread gets the signal."""

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return Cancellation, ()  # in another process it is never set


_running: ContextVar[Stopwatch | None] = ContextVar("stopwatch", default=None)
_cancellation: ContextVar[Cancellation | None] = ContextVar("cancellation", default=None)


@contextmanager
def one_wait() -> Iterator[Stopwatch]:
    """Count every `time_limit` in the block from now, as when a command binds and then samples."""
    stopwatch = _running.get() or Stopwatch()
    token = _running.set(stopwatch)
    try:
        yield stopwatch
    finally:
        _running.reset(token)


@contextmanager
def time_limit(seconds: float | None) -> Iterator[None]:
    """Raise `OutOfTime` if the block is still at work so long after the wait began."""
    seconds = seconds or inf
    with one_wait() as stopwatch:
        outer = stopwatch.deadline
        stopwatch.deadline = min(outer, stopwatch.began + seconds)
        try:
            yield
        except Expired:
            if outer < stopwatch.began + seconds:
                raise
            raise out_of_time(seconds) from None
        finally:
            stopwatch.deadline = outer


def out_of_time(seconds: float) -> OutOfTime:
    """The error for a limit of so many seconds."""
    stopwatch = _running.get()
    return OutOfTime(
        f"the time limit came before the first draw, after {seconds:g} s",
        hint=stopwatch.account() if stopwatch else "",
        remedies=[Remedy("max_time", ceil(LONGER_LIMIT * seconds))],
    )


@contextmanager
def ending_on(cancellation: Cancellation) -> Iterator[None]:
    """Let the block be interrupted from another thread."""
    token = _cancellation.set(cancellation)
    try:
        yield
    finally:
        _cancellation.reset(token)


@contextmanager
def stage(name: Stage) -> Iterator[None]:
    """Count the time of a block or a function to this stage, but for the stages inside it."""
    check_time()
    stopwatch = _running.get() or Stopwatch()
    outer = stopwatch.switch(name)
    try:
        yield
    finally:
        stopwatch.switch(outer)


def deadline() -> float:
    """When the present time limit ends, by `time.monotonic`."""
    stopwatch = _running.get()
    return stopwatch.deadline if stopwatch else inf


def check_cancellation() -> None:
    """Raise `KeyboardInterrupt` if another thread has passed Ctrl-C on."""
    cancellation = _cancellation.get()
    if cancellation and cancellation.is_set():
        raise KeyboardInterrupt


def check_time() -> None:
    """End the work if its time is up, or if it is no longer wanted."""
    check_cancellation()
    stopwatch = _running.get()
    if stopwatch and time.monotonic() > stopwatch.deadline:
        raise Expired


def awaited(work: Callable[[], Result]) -> Result:
    """The result of foreign work that has no checks, such as a compiler's.

    It runs on another thread, so that Ctrl-C or the time limit can leave it to end by itself.
    """
    pool = ThreadPoolExecutor(1)
    future = pool.submit(work)
    pool.shutdown(wait=False)
    while wait([future], timeout=POLLING_SECONDS).not_done:
        check_time()
    return future.result()
