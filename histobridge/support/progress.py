"""Progress on stderr: a bar in a terminal, an occasional log line anywhere else."""

import logging
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sized
from contextlib import ExitStack, contextmanager
from typing import Any, TypeVar

T = TypeVar("T")

SECONDS_BEFORE_BAR = 0.5
SECONDS_BETWEEN_LINES = 20

log = logging.getLogger(__name__)
_open_displays: list[Any] = []


@contextmanager
def progress(description: str, total: float) -> Iterator[Callable[[float], None]]:
    """Yield a function that takes the amount done so far. Quick work shows nothing."""
    in_terminal = sys.stderr.isatty()
    shown_at = time.monotonic()
    bar: Callable[[float], None] | None = None

    def update(done: float) -> None:
        nonlocal shown_at, bar
        waited = time.monotonic() - shown_at
        if bar:
            bar(done)
        elif in_terminal and waited > SECONDS_BEFORE_BAR:
            bar = stack.enter_context(_bar(description, total))
        elif waited > SECONDS_BETWEEN_LINES:
            log.info("%s: %.0f%%", description, 100 * done / max(total, 1e-9))
            shown_at = time.monotonic()

    with ExitStack() as stack:
        yield update


def track(items: Iterable[T], description: str, total: int | None = None) -> Iterator[T]:
    """Iterate with progress. `total` is needed only when `items` has no length."""
    with progress(description, len(items) if isinstance(items, Sized) else total or 1) as update:
        for done, item in enumerate(items, 1):
            yield item
            update(done)


@contextmanager
def _bar(description: str, total: float) -> Iterator[Callable[[float], None]]:
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress

    # A terminal has room for one live display, so nested work shares it.
    if not _open_displays:
        _open_displays.append(
            Progress(console=Console(stderr=True), transient=True, redirect_stdout=False)
        )
        _open_displays[0].start()
    display = _open_displays[0]
    task = display.add_task(escape(description), total=total)
    try:
        yield lambda done: display.update(task, completed=done)
    finally:
        display.remove_task(task)
        if not display.tasks:
            _open_displays.pop().stop()
