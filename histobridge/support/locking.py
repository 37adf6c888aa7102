"""Keeping two runs out of one folder, also from two machines."""

import shutil
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import quote, unquote

from histobridge.errors import OutputError
from histobridge.support import windows
from histobridge.support.files import LOCK_NAME, is_vacant, sweep_partial_files
from histobridge.support.in_use import remove

_CLAIM = f"{LOCK_NAME}-by-"
_SECONDS_BETWEEN_TOUCHES, _SECONDS_UNTIL_STALE = 10, 120


@contextmanager
def exclusive(folder: Path) -> Iterator[None]:
    """Raises if another run has the folder. The system frees the lock if the process is killed."""
    from filelock import FileLock, Timeout

    windows.check_path(folder, spare=windows.AROUND_A_NAME + windows.SHORTEST_NAME)
    is_new = not folder.exists()
    lock = FileLock(folder / LOCK_NAME, timeout=0)
    try:
        lock.acquire()
    except Timeout:
        raise OutputError(folder, "another run is writing here", "Wait for it to finish") from None
    try:
        with _claim(folder):
            sweep_partial_files(folder)
            yield
    finally:
        lock.release()
        if is_new and is_vacant(folder):
            shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def _claim(folder: Path) -> Iterator[None]:
    """Some shares lock for one machine only, so each machine also keeps a file fresh.

    It claims before it looks, so of two that start together at most one goes on. Both times
    come from the share's clock.
    """
    own, finished = folder / (_CLAIM + quote(socket.gethostname(), "")), threading.Event()

    def keep_fresh() -> None:
        while not finished.wait(_SECONDS_BETWEEN_TOUCHES):
            with suppress(OSError):
                own.touch()

    own.touch()
    toucher = threading.Thread(target=keep_fresh, daemon=True)
    toucher.start()
    try:
        for other in set(folder.glob(f"{_CLAIM}*")) - {own}:
            with suppress(FileNotFoundError):
                if own.stat().st_mtime - other.stat().st_mtime < _SECONDS_UNTIL_STALE:
                    cause = f"another run, on {unquote(other.name[len(_CLAIM) :])}, is writing here"
                    fix = "Wait for it to finish, or for two minutes if it was killed"
                    raise OutputError(folder, cause, fix)
                other.unlink()
        yield
    finally:
        finished.set()
        toucher.join()
        remove(own)
