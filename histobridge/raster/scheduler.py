"""The tile scheduler: which windows cover the wanted part of a slide at the least cost."""

import numpy as np

from histobridge.raster.grid import Pixels, Window, content_window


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
