"""Progress on stderr: a bar in a terminal or a notebook, an occasional log line anywhere else."""

import logging
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sized
from contextlib import contextmanager
from typing import Any

SECONDS_BEFORE_BAR = 0.5
SECONDS_BETWEEN_LINES = 20

log = logging.getLogger(__name__)


@contextmanager
def progress(description: str, total: float) -> Iterator[Callable[[float], None]]:
    """Yield a function that takes the amount done so far. Quick work shows nothing."""
    in_notebook = "ipykernel" in sys.modules
    has_display = in_notebook or sys.stderr.isatty()
    shown_at = time.monotonic()
    bar: Any = None

    def update(done: float) -> None:
        nonlocal shown_at, bar
        waited = time.monotonic() - shown_at
        if bar is not None:
            bar.update(min(done, total) - bar.n)
        elif has_display and waited > SECONDS_BEFORE_BAR:
            from tqdm import tqdm

            bar = tqdm(
                desc=description,
                total=total,
                initial=min(done, total),
                leave=False,
                bar_format="{l_bar}{bar}| {remaining} left",
                position=0 if in_notebook else None,  # a notebook cannot move up a line
            )
        elif waited > SECONDS_BETWEEN_LINES:
            share = 100 * done / max(total, 1e-9)
            log.info("%s: %.0f%%", description, share, extra={"for_several": None})
            shown_at = time.monotonic()

    try:
        yield update
    finally:
        if bar is not None:
            bar.close()


def track[T](items: Iterable[T], description: str, total: int | None = None) -> Iterator[T]:
    """Iterate with progress. `total` is needed only when `items` has no length."""
    with progress(description, len(items) if isinstance(items, Sized) else total or 1) as update:
        for done, item in enumerate(items, 1):
            yield item
            update(done)


def print_line(text: str) -> None:
    """Print on stderr, above any bar."""
    if tqdm := sys.modules.get("tqdm"):
        tqdm.tqdm.write(text, sys.stderr)
    else:
        print(text, file=sys.stderr)
