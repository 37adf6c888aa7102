"""Running work in threads, or slide by slide on the workers of a Dask scheduler."""

import logging
import os
from collections import deque
from collections.abc import Callable, Generator, Iterable, Sequence
from pathlib import Path

from histobridge.errors import FileError, HistobridgeError, InputError

_SECONDS_TO_CONNECT = 20

log = logging.getLogger(__name__)


def core_count() -> int:
    """The cores that this process may use, which on a cluster is fewer than the node has."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def map_ahead[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], workers: int | None = None
) -> Generator[Result, None, None]:
    """Like `map`, in threads that stay a few items ahead, so memory is bounded. 0 uses none."""
    workers = min(core_count(), 8) if workers is None else workers
    if workers == 0:
        yield from map(function, items)
        return
    from concurrent.futures import Future, ThreadPoolExecutor

    pool = ThreadPoolExecutor(workers)
    pending: deque[Future[Result]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > 2 * workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def each_slide[Result](
    tasks: Sequence[tuple[Path, Callable[[], Result]]], scheduler: str | None
) -> Generator[Result | FileError, None, None]:
    """Each task's result in order, or the error of its slide, which does not stop the others."""
    if scheduler is None or not tasks:
        yield from (_attempt(task) for _, task in tasks)
        return
    from concurrent.futures import CancelledError

    try:
        from distributed import Client, KilledWorker
    except ImportError as error:
        raise HistobridgeError(
            "`scheduler` needs Dask. Install histobridge with its extra 'cluster'."
        ) from error
    try:
        client = Client(scheduler, timeout=_SECONDS_TO_CONNECT, set_as_default=False)
    except (OSError, ValueError) as error:
        raise HistobridgeError(
            f"No Dask scheduler answers at {scheduler}. Give its address, as in tcp://node:8786."
        ) from error
    with client:
        workers = len(client.nthreads())
        log.info(
            "Sending %d slide(s) to %s, which has %d worker(s).", len(tasks), scheduler, workers
        )
        # Earlier slides go first, since results are written in order and wait on the workers.
        futures = [
            client.submit(_attempt, task, pure=False, priority=-number)
            for number, (_, task) in enumerate(tasks)
        ]
        for slide, _ in tasks:
            try:
                yield futures.pop(0).result()
            except KilledWorker:
                yield InputError(slide, "every worker that took it died", "Give them more memory")
            except CancelledError as error:
                raise HistobridgeError(
                    f"The scheduler at {scheduler} has stopped. Run the same command again."
                ) from error


def _attempt[Result](task: Callable[[], Result]) -> Result | FileError:
    try:
        return task()
    except FileError as error:
        return error
