"""Running the chains' chunks on an executor. A chunk carries its code and its whole state."""

import copy
import threading
import time
from collections.abc import Sequence
from concurrent.futures import Executor, wait
from dataclasses import replace

import numpy as np

from bmodel.clock import POLLING_SECONDS
from bmodel.dsl.ir.rows import Floats
from bmodel.runtime.executors import (
    ExecutorFailed,
    as_executor,
    result_of,
    submitted,
)
from bmodel.runtime.mcmc.chains import Chain, Chunk, Runner
from bmodel.runtime.settings import MOST_CHAINS

CHUNK_SECONDS = 5


def advanced(chunk: Chunk) -> tuple[Chain, Floats, Floats]:
    """A copy of the chunk's chain after its sweeps, with the columns and the states that it drew.

    The given chunk is left as it is, so the executor may run it again if a worker dies.
    """
    columns = np.empty(chunk.columns.shape)
    states = np.empty(chunk.states.shape)
    chain = copy.deepcopy(chunk.chain)
    replace(chunk, chain=chain, columns=columns, states=states).run()
    return chain, columns, states


class RemoteRunner(Runner):
    """A runner whose chunks go to an executor. Each chain has a local thread, which only waits."""

    def __init__(self, local: Runner, executor: Executor) -> None:
        super().__init__(MOST_CHAINS, local.deadline, local.on_progress, CHUNK_SECONDS)
        self.executor = as_executor(executor)

    def _is_brief(self, chains: Sequence[Chain], sweeps: int) -> bool:
        return False  # each chain's chunk waits for the executor, so they must wait together

    def run_chunk(self, chunk: Chunk, stop: threading.Event) -> bool:
        try:
            return self._run_remotely(chunk, stop)
        except ExecutorFailed:
            stop.set()  # the other chains' draws could not be kept without this one's
            raise

    def _run_remotely(self, chunk: Chunk, stop: threading.Event) -> bool:
        future = submitted(self.executor, advanced, chunk)
        # `wait` is never woken for a future that was cancelled before it started.
        while not future.done():
            # A chunk that is under way at the deadline has the time to come back.
            if stop.is_set() or time.monotonic() > self.deadline + CHUNK_SECONDS:
                future.cancel()
                return False
            wait([future], timeout=POLLING_SECONDS)
        chain, chunk.columns[:], chunk.states[:] = result_of(future)
        chunk.chain.restore(chain.values, chain.random_states())
        return True
