"""Independent jobs, run here or on an executor."""

import logging
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Executor, wait
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Generic, TypeVar

from bmodel.api.terminal import showing
from bmodel.clock import POLLING_SECONDS, Cancellation, ending_on
from bmodel.extras import extra
from bmodel.grammar.errors import Code, ModelError
from bmodel.runtime.executors import (
    ExecutorFailed,
    as_executor,
    result_of,
    submitted,
)
from bmodel.runtime.progress import Progress, SamplingNotice

Job = TypeVar("Job")
Result = TypeVar("Result")
CONNECTION_SECONDS = 10  # to wait for a Dask scheduler


@dataclass(frozen=True)
class Finished(Generic[Result]):
    """What came of some jobs. Each is known by its place in their list."""

    results: dict[int, Result]
    failures: dict[int, ModelError]
    total: int  # how many jobs there were

    @property
    def interrupted(self) -> bool:
        return len(self.results) + len(self.failures) < self.total

    def warnings(self, what: str, unconverged: int) -> list[str]:
        """Sentences on the jobs that were not done, or failed, or whose fits gave up."""
        of_all = f"of the {self.total:,} {what}"
        found = []
        if self.interrupted:
            found.append(f"interrupted, with {len(self.results):,} {of_all} done.")
        if self.failures:
            place, error = next(iter(self.failures.items()))
            found.append(
                f"{len(self.failures):,} {of_all} failed. Number {place + 1}: {error.message}."
            )
        if unconverged:
            found.append(f"the fit did not converge for {unconverged:,} {of_all}.")
        return found


def run_jobs(
    work: Callable[[Job], Result],
    jobs: Sequence[Job],
    executor: Executor | None,
    progress: bool | Progress,
    title: str,
) -> Finished[Result]:
    """Do the work for each job. For an executor, the work, jobs and results must be picklable.

    Ctrl-C or a lost executor keeps what is done. With no result at all, the cause is raised.
    """
    done: dict[int, Result | ModelError] = {}
    cancellation = Cancellation()
    attempt = partial(_attempt, work, cancellation)
    try:
        with showing(progress) as shown:
            shown.stage(title, len(jobs))
            for place, result in _as_completed(attempt, jobs, executor):
                done[place] = result
                shown.advance(1)
    except ExecutorFailed as error:
        done = dict.fromkeys(range(len(jobs)), error) | done
    except KeyboardInterrupt:
        cancellation.set()
        if all(isinstance(each, ModelError) for each in done.values()):
            raise
    ordered = [(place, done[place]) for place in sorted(done)]
    failures = {place: each for place, each in ordered if isinstance(each, ModelError)}
    if len(failures) == len(jobs):
        raise failures[0]
    results = {place: each for place, each in ordered if not isinstance(each, ModelError)}
    return Finished(results, failures, len(jobs))


def _attempt(
    work: Callable[[Job], Result], cancellation: Cancellation, job: Job
) -> Result | ModelError:
    """The job's result or its mistake, which must not cost the other jobs."""
    try:
        with ending_on(cancellation):
            return work(job)
    except ModelError as error:
        return error


def _as_completed(
    work: Callable[[Job], Result], jobs: Sequence[Job], executor: Executor | None
) -> Iterator[tuple[int, Result]]:
    """Each job's place and result, as it ends."""
    if executor is None:
        for place, job in enumerate(jobs):
            yield place, work(job)
        return
    executor = as_executor(executor)
    futures = {submitted(executor, work, job): place for place, job in enumerate(jobs)}
    try:
        while futures:
            # `wait` is never woken for a future that was cancelled before it started.
            wait(futures, POLLING_SECONDS, FIRST_COMPLETED)
            for future in [each for each in futures if each.done()]:
                yield futures.pop(future), result_of(future)
    finally:
        for future in futures:
            future.cancel()


@contextmanager
def cluster(address: str) -> Iterator[Executor]:
    """The executor of the Dask scheduler at this address."""
    distributed = extra("distributed", "dask")
    # The client logs a traceback for a lost connection, which the job's own error reports.
    for name in ("distributed", "distributed.client"):
        logging.getLogger(name).setLevel(logging.CRITICAL)
    try:
        client = distributed.Client(address, timeout=CONNECTION_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        message = f"cannot reach a Dask scheduler at {address}: {error}"
        raise ModelError(message, code=Code.ENVIRONMENT) from None
    with client:
        if not client.nthreads():
            notice = f"the scheduler at {address} has no workers yet, so the work will wait for one"
            warnings.warn(notice, SamplingNotice, stacklevel=3)
        yield as_executor(client)
