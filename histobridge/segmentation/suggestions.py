"""Choosing the boxes on a slide in which a review would teach the model most.

A box is worth the errors that it is expected to hold, counted in objects.
"""

import math
from dataclasses import dataclass

import cv2
import numpy as np
import shapely

from histobridge.geometry import Geometries
from histobridge.models.prediction import Encode
from histobridge.objects.extract import Objects
from histobridge.objects.measure import diameter_of
from histobridge.raster.grid import Computed, Grid, Raster, Window, is_uniform, mosaic, per_pixel
from histobridge.raster.rasterize import PolygonRaster, touched_pixels
from histobridge.results.record import Reason, Suggestion
from histobridge.slides.color import appearance_of, differences
from histobridge.support.arrays import Array
from histobridge.support.parallel import map_ahead

# A box is this many objects wide, within limits in the model's pixels.
_OBJECTS_ACROSS, _SIDE_LIMITS = 4, (128, 512)
# Its side in cells. The smaller ones are for tissue that cannot hold enough boxes.
_SIDES = (8, 6, 4, 3, 2)
_LEAST_TISSUE = 0.7
# Below this probability, a pixel is no sign of a missed object.
_LEAST_CHANCE = 0.02
# A weak model gives what it misses only a little probability, so that counts for more.
_MISS_WORTH = (np.sqrt(np.arange(256) / 255) / 2).astype(np.float32)
_MOST_PROBES, _PROBE_SIDE = 24, 96
_REASONS: tuple[Reason, ...] = ("doubt", "likely miss", "unlike tissue")


@dataclass(frozen=True)
class Wanted:
    count: int
    reviewed: Geometries
    """No box touches these."""


def with_chance(encode: Encode) -> Encode:
    """Also store how near each pixel came to being foreground, which `encode` leaves at 0."""

    def both(logits: Array, allowed: Array) -> Array | None:
        pixels, odds = encode(logits, allowed), logits[1:].max(axis=0) - logits[0]
        near = allowed & (odds > math.log(_LEAST_CHANCE / (1 - _LEAST_CHANCE)))
        if pixels is None and not near.any():
            return None
        stored = np.zeros((*near.shape, len(logits)), np.uint8)
        if pixels is not None:
            stored[..., :-1] = pixels
        stored[near, -1] = 255 / (1 + np.exp(-odds[near].astype(np.float32)))
        return stored

    return both


def apart(stored: Raster) -> tuple[Raster, Raster]:
    """The probabilities and the chance, from what `with_chance` stored."""
    return per_pixel(stored, lambda p: p[..., :-1]), per_pixel(stored, lambda p: p[..., -1])


@dataclass(frozen=True)
class Evidence:
    cells: Grid
    tissue: Array
    maps: Array
    """For each reason, the errors that are expected in each cell."""

    @classmethod
    def of(cls, chance: Raster, found: Objects, area: Geometries, mask: Array | None) -> "Evidence":
        """`area` was segmented. It has a rim of glass, which the tissue's `mask` has not."""
        grid, areas = chance.grid, shapely.area(found.polygons)
        # By area, so that a weak model's specks do not count as small objects.
        sizes = diameter_of(areas)
        size = 64.0
        if len(areas):
            size = float(np.quantile(sizes, 0.5, weights=areas, method="inverted_cdf"))
        side = float(np.clip(_OBJECTS_ACROSS * size, *_SIDE_LIMITS))
        cell = max(round(min(side, grid.width, grid.height)) // _SIDES[0], 1)
        size = min(size, side / _OBJECTS_ACROSS)
        typical = np.pi / 4 * size**2
        cells = grid.coarser(cell)
        maps = np.zeros((len(_REASONS), *cells.window.shape), np.float32)
        x, y = (shapely.get_coordinates(shapely.centroid(found.polygons)) // cell).astype(int).T
        np.add.at(maps[0], (y, x), np.minimum(2 * (1 - found.confidence), 1))

        objects = PolygonRaster(found.polygons, 1, Grid(grid.width, grid.height))
        # Every object fades into the background, which is no sign of another.
        fade = max(round(size / 8), 2)

        def missed(place: Window) -> Array | float:
            window = place.scaled(cell)
            if is_uniform(pixels := chance.read(window)) and not pixels[0, 0]:
                return 0
            context = window.grown(fade)
            kernel = np.ones((2 * fade + 1,) * 2, np.uint8)
            taken = cv2.dilate(np.ascontiguousarray(objects.read(context)), kernel)
            worth = cv2.LUT(pixels * (taken[window.within(context)] == 0), _MISS_WORTH)
            return cv2.resize(worth, place[2:], interpolation=cv2.INTER_AREA) * (cell**2 / typical)

        places = cells.window.tiles(max(1024 // cell, 1))
        for place, sums in zip(places, map_ahead(missed, places), strict=True):
            maps[1][place.within(cells.window)] = sums
        # Nor is the little that a weak model gives to all tissue.
        tissue = PolygonRaster(area, 1, cells).read(cells.window)
        if mask is not None:
            share = cv2.resize(
                mask.astype(np.float32), cells.window[2:], interpolation=cv2.INTER_AREA
            )
            tissue = tissue * (share > 0.5)
        if tissue.any():
            maps[1] = np.maximum(maps[1] - np.median(maps[1][tissue > 0]), 0)
        return cls(cells, tissue.astype(np.float32), maps)

    def add_unlike(self, view: Raster, known: list[list[float]]) -> None:
        """Look at places spread over the tissue, as `segment` does at a whole slide."""
        ys, xs = np.nonzero(self._on_tissue(_SIDES[2]))
        step = max(math.ceil(math.sqrt(len(xs) / _MOST_PROBES)), _SIDES[2])
        _, group = np.unique(ys // step * self.cells.width + xs // step, return_inverse=True)
        order, sizes = np.argsort(group, kind="stable"), np.bincount(group)
        middles = order[sizes.cumsum() - (sizes + 1) // 2]
        cell = round(self.cells.downsample / view.grid.downsample)
        probes = middles[np.argsort(-sizes, kind="stable")[:_MOST_PROBES]]
        for row in probes:
            x, y = (int(each[row]) + _SIDES[2] // 2 for each in (xs, ys))
            reach = min(_PROBE_SIDE, _SIDES[2] * cell) // 2
            window = Window(x * cell, y * cell, 0, 0).grown(reach).intersection(view.grid.window)
            self.maps[2, y, x] = _is_unlike(view, window, known)
        # Where all of it is unlike, no place is more so, and the other reasons decide.
        self.maps[2] *= 1.05 - self.maps[2].sum() / max(len(probes), 1)

    def _on_tissue(self, side: int) -> Array:
        """For the box whose first cell each is, whether it lies on tissue."""
        middle = np.zeros(side, np.float32)
        middle[(side - 1) // 2 : side // 2 + 1] = 1
        is_centred = _sums(self.tissue, middle) > middle.sum() ** 2 - 0.5
        return is_centred & (_sums(self.tissue, np.ones(side)) >= _LEAST_TISSUE * side**2)

    def boxes(self, wanted: Wanted, within: shapely.Geometry) -> list[Suggestion]:
        """The best first. Each lies wholly `within` a region, and mostly on tissue."""
        beyond = self.cells.box(self.cells.window.grown(1)) - within
        blocked = touched_pixels(np.append(wanted.reviewed, beyond), self.cells)
        best: list[Suggestion] = []
        for side in _SIDES:
            is_free = _sums(blocked.astype(np.float32), np.ones(side), beyond=1) < 0.5
            found = self._chosen(is_free & self._on_tissue(side), side, wanted.count)
            if len(best := max(best, found, key=len)) == wanted.count:
                break
        return best

    def _chosen(self, allowed: Array, side: int, count: int) -> list[Suggestion]:
        # An object at a box's edge is cut by it, and teaches less.
        taper = np.ones(side)
        taper[[0, -1]] = 0.5
        ys, xs = np.nonzero(allowed)
        worth = np.array([_sums(each, taper)[ys, xs] for each in self.maps])
        total, gap = worth.sum(axis=0) + 1e-3, np.full(len(xs), np.inf)
        chosen: list[Suggestion] = []
        while len(chosen) < count and (gap >= side).any():
            # Neighbours repeat each other's lesson. Where nothing stands out, the farthest wins.
            row = np.argmax(total * (1 - side / (side + 2 * gap)) * (gap >= side))
            x, y = int(xs[row]), int(ys[row])
            gap = np.minimum(gap, np.maximum(np.abs(xs - x), np.abs(ys - y)))
            bounds = self.cells.box(Window(x, y, side, side)).bounds
            (left, top), (right, bottom) = np.ceil(bounds[:2]), np.floor(bounds[2:])
            reason = _REASONS[worth[:, row].argmax()] if worth[:, row].max() > 1e-3 else "sample"
            chosen.append(Suggestion((int(left), int(top), int(right), int(bottom)), reason))
        return chosen


def _sums(cells: Array, weights: Array, beyond: float = 0) -> Array:
    """For each cell, the weighted sum over the square that starts there."""
    reach, kernel = len(weights) - 1, weights.astype(np.float32)
    padded = np.pad(cells, (0, reach), constant_values=beyond)
    return cv2.sepFilter2D(padded, -1, kernel, kernel, anchor=(0, 0))[:-reach, :-reach]


def _is_unlike(view: Raster, window: Window, known: list[list[float]]) -> bool:
    pixels = view.read(window)  # once, for all the patches that are taken from it

    def read(patch: Window) -> Array:
        return mosaic(patch.intersection(window), [(window, pixels)], pixels[0, 0])

    appearance = appearance_of(Computed(view.grid, read), np.array([view.grid.box(window)]))
    return bool(appearance and differences(appearance, known))
