"""Independent jobs, run here or on an executor."""

import logging
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Executor, wait
from contextlib import contextmanager
from typing import TypeVar

from bmodel.extras import extra
from bmodel.grammar.errors import ModelError
from bmodel.runtime.executors import POLLING_SECONDS, as_executor, result_of, submitted
from bmodel.runtime.progress import Progress, SamplingNotice

Job = TypeVar("Job")
Result = TypeVar("Result")
CONNECTION_SECONDS = 10


def run_jobs(
    work: Callable[[Job], Result],
    jobs: Sequence[Job],
    executor: Executor | None,
    progress: Progress,
    title: str,
) -> Iterator[tuple[int, Result]]:
    """Each job's place and result, as it ends. The work, jobs and results must be picklable."""
    progress.stage(title, len(jobs))
    if executor is None:
        for place, job in enumerate(jobs):
            yield place, work(job)
            progress.advance(1)
        return
    executor = as_executor(executor)
    futures = {submitted(executor, work, job): place for place, job in enumerate(jobs)}
    try:
        while futures:
            # `wait` is never woken for a future that was cancelled before it started.
            wait(futures, POLLING_SECONDS, FIRST_COMPLETED)
            for future in [each for each in futures if each.done()]:
                yield futures.pop(future), result_of(future)
                progress.advance(1)
    finally:
        for future in futures:
            future.cancel()


@contextmanager
def cluster(address: str) -> Iterator[Executor]:
    """The executor of the Dask scheduler at this address, for the command line."""
    distributed = extra("distributed", "dask")
    # The client logs a traceback for a lost connection, which the job's own error reports.
    for name in ("distributed", "distributed.client"):
        logging.getLogger(name).setLevel(logging.CRITICAL)
    try:
        client = distributed.Client(address, timeout=CONNECTION_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ModelError(f"cannot reach a Dask scheduler at {address}: {error}") from None
    with client:
        if not client.nthreads():
            notice = f"the scheduler at {address} has no workers yet, so the work will wait for one"
            warnings.warn(notice, SamplingNotice, stacklevel=3)
        yield as_executor(client)
