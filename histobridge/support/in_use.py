"""Files that another program holds open, which Windows and its shares let nobody replace.

Excel and ImageScope hold a file until it is closed, so commands look before they change anything.
A virus scanner holds a fresh one for a moment, so every change is tried for a few seconds.
"""

import errno
import os
import stat
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from histobridge.errors import InUseError

SECONDS_OF_PATIENCE = 3.0
_MOST_NAMED = 3


def check_free(paths: Iterable[Path]) -> None:
    """Refuse if any of the files, or anything in the folders, could not be replaced now."""
    held = [each for path in paths for each in _contents(path)]
    for _ in _attempts():
        if not (held := list(filter(_is_held, held))):
            return
    raise in_use(*held)


def patiently[T](path: Path, change: Callable[[], T]) -> T:
    """Make a change to the file or folder, as soon as other programs let go of it."""
    for _ in _attempts():
        try:
            return change()
        except OSError as error:
            if not is_refusal(error, path):
                raise
            refusal = error
    raise in_use(*(list(filter(_is_held, _contents(path))) or [path])) from refusal


def replace(source: Path, path: Path) -> None:
    _even_if_read_only(path, lambda: source.replace(path))


def remove(path: Path) -> None:
    """Delete the file, if it is there."""
    _even_if_read_only(path, lambda: path.unlink(missing_ok=True))


def is_refusal(error: OSError, path: Path) -> bool:
    """Windows reports an open file as a matter of permissions, though those allow the change."""
    if isinstance(error, PermissionError):
        may_read = os.access(path, os.R_OK) or not os.path.lexists(path)
        return may_read and os.access(path.parent, os.W_OK)
    return error.errno in (errno.EBUSY, errno.ETXTBSY)


def in_use(path: Path, *others: Path) -> InUseError:
    others = tuple(each for each in others if each not in path.parents)
    cause, them = "it is open in another program, or locked", "them" if others else "it"
    if others:
        more = f" and {len(others) - _MOST_NAMED} more" if len(others) > _MOST_NAMED else ""
        named = ", ".join(map(str, others[:_MOST_NAMED]))
        cause += f", as {'are' if others[1:] else 'is'} {named}{more}"
    return InUseError(path, cause, f"Close {them}, and run the command again")


def _attempts() -> Iterator[None]:
    deadline, pause = time.monotonic() + SECONDS_OF_PATIENCE, 0.01
    yield
    while time.monotonic() < deadline:
        time.sleep(pause := min(2 * pause, 0.25))
        yield


def _contents(path: Path) -> list[Path]:
    files = [Path(folder, name) for folder, _, names in os.walk(path) for name in names]
    return [*files, path]


def _is_held(path: Path) -> bool:
    """Neither step changes anything. Programs differ in which of the two they forbid."""
    try:
        path.rename(path)
        if path.is_file() and os.access(path, os.W_OK):
            os.close(os.open(path, os.O_RDWR))
    except OSError as error:
        return is_refusal(error, path)
    return False


def _even_if_read_only(path: Path, change: Callable[[], object]) -> None:
    """Only Windows lets a file's own mode keep it from being replaced or deleted."""

    def attempt() -> None:
        try:
            change()
        except PermissionError:
            if not path.is_file() or (mode := path.stat().st_mode) & stat.S_IWUSR:
                raise
            path.chmod(mode | stat.S_IWUSR)
            try:
                change()
            except OSError:
                path.chmod(mode)
                raise

    patiently(path, attempt)
