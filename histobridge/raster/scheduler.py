"""The tile scheduler: which windows to visit, and running work on them ahead of its use."""

import os
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

import numpy as np

from histobridge.raster.grid import Pixels, Window, content_window

Item = TypeVar("Item")
Result = TypeVar("Result")


def core_count() -> int:
    """The cores that this process may use, which on a cluster is fewer than the node has."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def map_ahead(
    function: Callable[[Item], Result], items: Iterable[Item], workers: int | None = None
) -> Generator[Result, None, None]:
    """Like `map`, in threads that stay a few items ahead, so memory is bounded. 0 uses none."""
    workers = min(core_count(), 8) if workers is None else workers
    if workers == 0:
        yield from map(function, items)
        return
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


def fit_tiles(wanted: Pixels, longest: int, margin: float) -> list[Window]:
    """Cover the wanted cells with rectangles that cost little once `margin` is added to each.

    All sizes are in cells. No side is longer than `longest`.
    """
    whole = Window(0, 0, wanted.shape[1], wanted.shape[0])

    def trimmed(window: Window) -> Window:
        content = content_window(wanted[window.within(whole)])
        return content._replace(x=content.x + window.x, y=content.y + window.y)

    def cost(window: Window) -> float:
        return (window.width + 2 * margin) * (window.height + 2 * margin) if window.area else 0

    def refined(window: Window) -> list[Window]:
        if not window.area or wanted[window.within(whole)].all():
            return [window] if window.area else []
        x, y, right, bottom = window.bounds
        cuts = [((x, y, at, bottom), (at, y, right, bottom)) for at in range(x + 1, right)]
        cuts += [((x, y, right, at), (x, at, right, bottom)) for at in range(y + 1, bottom)]
        halves = ([trimmed(Window.around(*half)) for half in cut] for cut in cuts)
        first, second = min(halves, key=lambda pair: cost(pair[0]) + cost(pair[1]))
        if cost(first) + cost(second) >= cost(window):
            return [window]
        return refined(first) + refined(second)

    def even_spans(start: int, length: int) -> list[tuple[int, int]]:
        edges = np.linspace(start, start + length, -(-length // longest) + 1).round().astype(int)
        return list(zip(edges[:-1].tolist(), edges[1:].tolist(), strict=True))

    tiles = []
    content = trimmed(whole)
    for top, bottom in even_spans(content.y, content.height):
        band = trimmed(Window.around(content.x, top, content.right, bottom))
        for left, right in even_spans(band.x, band.width):
            tiles += refined(trimmed(Window.around(left, top, right, bottom)))
    return tiles
