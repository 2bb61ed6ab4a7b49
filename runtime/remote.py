"""Running the chains' chunks on an executor. A chunk carries its code and its whole state."""

import copy
import threading
from concurrent.futures import Executor, wait
from dataclasses import replace

import numpy as np

from bmodel.dsl.ir.rows import Floats
from bmodel.runtime.chains import Chain, Chunk, Runner
from bmodel.runtime.settings import MOST_CHAINS

CHUNK_SECONDS = 5


def advanced(chunk: Chunk) -> tuple[Chain, Floats, Floats]:
    """The given chunk is left as it is, so the executor may run it again if a worker dies."""
    columns, states = np.empty(chunk.columns.shape), np.empty(chunk.states.shape)
    chain = copy.deepcopy(chunk.chain)
    replace(chunk, chain=chain, columns=columns, states=states).run()
    return chain, columns, states


class RemoteRunner(Runner):
    """Each chain has a local thread, which only waits."""

    def __init__(self, local: Runner, executor: Executor) -> None:
        super().__init__(MOST_CHAINS, local.deadline, local.on_progress, CHUNK_SECONDS)
        self.executor = executor

    def run_chunk(self, chunk: Chunk, stop: threading.Event) -> bool:
        future = self.executor.submit(advanced, chunk)
        while wait([future], timeout=0.1).not_done:
            if stop.is_set():
                future.cancel()
                return False
        chain, chunk.columns[:], chunk.states[:] = future.result()
        chunk.chain.restore(chain.values, chain.random_states())
        return True
