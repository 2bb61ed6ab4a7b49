"""Handing work to an executor, whose workers or scheduler may go away."""

from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future
from contextlib import contextmanager
from typing import Any, TypeVar

from bmodel.grammar.errors import Code, ModelError

Job = TypeVar("Job")
Result = TypeVar("Result")


class ExecutorFailed(ModelError):
    """The executor did not bring a job's result back."""

    code = Code.ENVIRONMENT


def as_executor(given: Any) -> Executor:
    """The executor that a user gave. A Dask client's own futures are not the standard ones."""
    if hasattr(given, "get_executor"):
        given = given.get_executor(pure=False)
    if not hasattr(given, "submit"):
        raise ModelError(
            f"executor must be one from concurrent.futures, or a Dask client, not {given!r}",
            code=Code.OPTION,
        )
    executor: Executor = given
    return executor


@contextmanager
def reporting_failure() -> Iterator[None]:
    """Turn any executor's error for a lost worker, scheduler or connection into ours."""
    try:
        yield
    except ModelError:
        raise
    except Exception as error:
        cause = f"{type(error).__name__}: {error}".removesuffix(": ")
        raise ExecutorFailed(
            f"the executor did not finish a job ({cause})",
            hint="Its scheduler or workers may have gone away, or have another version of bmodel.",
        ) from error


def submitted(executor: Executor, work: Callable[[Job], Result], job: Job) -> Future[Result]:
    with reporting_failure():
        return executor.submit(work, job)


def result_of(future: Future[Result]) -> Result:
    with reporting_failure():
        return future.result()
