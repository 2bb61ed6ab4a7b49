"""Running native work on threads, in a way that Ctrl-C can stop."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from threading import Event

from bmodel.clock import POLLING_SECONDS, check_cancellation


def run_on_threads(work: Callable[[int, Event], None], count: int, cores: int) -> bool:
    """Run work(0, stop), work(1, stop), ... and return whether Ctrl-C cut them short.

    The work must look at `stop` often, and end when it is set.
    """
    stop = Event()
    with ThreadPoolExecutor(min(cores, count)) as pool:
        futures = []
        try:
            futures += [pool.submit(work, place, stop) for place in range(count)]
            while wait(futures, timeout=POLLING_SECONDS).not_done:
                check_cancellation()
        except KeyboardInterrupt:
            stop.set()
            return True
    for future in futures:
        future.result()
    return False
