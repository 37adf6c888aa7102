"""Turning pixel staircases into outlines that a person can edit.

Neighbours share their vertices, and each shared stretch is smoothed once for both, so no gap
opens. Whatever would become invalid, overlap or change in area is redone more gently.
"""

from dataclasses import dataclass

import numpy as np
import shapely

from histobridge.geometry import Geometries, near_pairs
from histobridge.raster.grid import Grid
from histobridge.support.arrays import Array, group_roots
from histobridge.support.parallel import map_ahead
from histobridge.support.progress import track

MAX_AREA_CHANGE = 0.01
DECIMALS = 2

# By level of caution: smoothing passes, and the share of the tolerance. The last is the staircase.
_PASSES = np.array([4, 2, 1, 0])
_TOLERANCE_SHARE = np.array([1, 0.5, 0.2, 0])
_EXACT = len(_PASSES) - 1
_TOLERANCE_RANGE = (0.3, 0.8)
_TOLERANCE_PER_WIDTH = 0.012
_NEIGHBOUR_DISTANCE = 3
_MANY_HOLES = 500
_VERTICES_PER_BATCH = 20_000


def smooth(
    polygons: Geometries, grid: Grid, extent: tuple[float, float], out: Geometries | None = None
) -> Geometries:
    """From traced polygons in the pixels of `grid` to rounded outlines in slide pixels.

    `extent` is the slide's size, over which the grid's last pixels may hang. `out` may be
    `polygons`, which halves the memory.
    """
    result = np.empty(len(polygons), object) if out is None else out
    # Isolated holes are smoothed separately. Otherwise a sheet of tissue would be one huge batch.
    result[:], set_aside = polygons, {}
    for row in np.flatnonzero(shapely.get_num_interior_rings(polygons) > _MANY_HOLES).tolist():
        set_aside[row] = _without_lone_holes(polygons, row)
    for row, (rest, _) in set_aside.items():
        result[row] = rest
    _smooth_in_place(result, grid, extent)
    for row, (_, holes) in set_aside.items():
        _smooth_in_place(holes, grid, extent)
        rings = np.concatenate([shapely.get_rings(result[row]), shapely.get_exterior_ring(holes)])
        result[row] = shapely.polygons(rings, indices=np.zeros(len(rings), int))[0]
    return result


def _smooth_in_place(polygons: Geometries, grid: Grid, extent: tuple[float, float]) -> None:
    if not len(polygons):
        return
    roots = group_roots(len(polygons), *near_pairs(polygons, _NEIGHBOUR_DISTANCE))
    rows = np.argsort(roots, kind="stable")
    work = np.bincount(roots, shapely.length(polygons)).cumsum() // _VERTICES_PER_BATCH
    batches = np.split(rows, np.flatnonzero(np.diff(work[roots[rows]])) + 1)
    smoothed = map_ahead(lambda batch: _smooth_batch(polygons[batch], grid, extent), batches)
    for batch, outlines in zip(track(batches, "Smoothing outlines"), smoothed, strict=True):
        polygons[batch] = outlines


def _without_lone_holes(polygons: Geometries, row: int) -> tuple[shapely.Polygon, Geometries]:
    """The polygon without those holes that are near no other outline, and them as polygons."""
    rings = shapely.get_rings(polygons[row])
    holes = shapely.polygons(rings[1:])
    others = np.concatenate([holes, rings[:1], np.delete(polygons, row)])
    is_lone = ~np.isin(np.arange(len(holes)), near_pairs(others, _NEIGHBOUR_DISTANCE))
    return shapely.Polygon(rings[0], list(rings[1:][~is_lone])), holes[is_lone]


def _smooth_batch(polygons: Geometries, grid: Grid, extent: tuple[float, float]) -> Geometries:
    def on_slide(points: Array) -> Array:
        return np.clip(points * grid.scale, 0, extent).round(DECIMALS)

    target = shapely.area(shapely.transform(polygons, on_slide))
    first, second = near_pairs(polygons, _NEIGHBOUR_DISTANCE)
    mesh = _Mesh.of(polygons, grid)
    width = np.sqrt(shapely.area(polygons))
    tolerance = np.clip(_TOLERANCE_PER_WIDTH * width, *_TOLERANCE_RANGE)
    level = np.zeros(len(polygons), int)
    while True:
        points, kept = mesh.smoothed(level, tolerance)
        result = mesh.polygons(on_slide(points), kept)
        failed = ~shapely.is_valid(result)
        failed |= np.abs(shapely.area(result) - target) > 0.9 * MAX_AREA_CHANGE * target
        sound = ~failed[first] & ~failed[second]
        a, b = first[sound], second[sound]
        overlapping = _overlapping(result, a, b)
        failed[a[overlapping]] = failed[b[overlapping]] = True
        failed &= level < _EXACT
        if not failed.any():
            return result
        level[failed] += 1


def _overlapping(polygons: Geometries, first: Array, second: Array) -> Array:
    shapely.prepare(polygons[first])
    meet = shapely.intersects(polygons[first], polygons[second])
    meet[meet] = ~shapely.touches(polygons[first[meet]], polygons[second[meet]])
    shapely.destroy_prepared(polygons[first])
    return meet


def _cross(a: Array, b: Array) -> Array:
    return a[:, 0] * b[:, 1] - a[:, 1] * b[:, 0]


@dataclass(frozen=True)
class _Mesh:
    """Every ring as steps of one pixel between shared vertices, cut into arcs at junctions.

    A stop is one visit of a ring to a vertex. Rings are closed: the first stop is repeated.
    """

    points: Array
    neighbours: Array
    is_junction: Array
    on_edge: Array
    vertex: Array
    ring: Array
    polygon_of_ring: Array

    @classmethod
    def of(cls, polygons: Geometries, grid: Grid) -> "_Mesh":
        rings, polygon_of_ring = shapely.get_rings(polygons, return_index=True)
        stops, ring = shapely.get_coordinates(shapely.segmentize(rings, 1), return_index=True)
        stops = stops.round().astype(np.int64)
        _, sample, vertex = np.unique(
            stops[:, 0] << 32 | stops[:, 1], return_index=True, return_inverse=True
        )
        points = stops[sample]
        steps = np.flatnonzero(ring[1:] == ring[:-1])
        moves = stops[steps + 1] - stops[steps]
        direction = np.where(moves[:, 0], 1 + moves[:, 0], 2 + moves[:, 1])
        linked = np.full((len(points), 4), -1)
        linked[vertex[steps], direction] = vertex[steps + 1]
        linked[vertex[steps + 1], direction ^ 2] = vertex[steps]
        linked.sort(axis=1)
        neighbours = linked[:, 2:]
        on_edge = ((points == 0) | (points == (grid.width, grid.height))).any(axis=1)
        is_junction = (linked[:, 1] >= 0) | (on_edge & ~on_edge[neighbours].all(axis=1))
        is_junction |= ((points == 0) | (points == (grid.width, grid.height))).all(axis=1)

        # Start each ring at a junction, or else at the vertex that a twin ring would pick too.
        starts = np.flatnonzero(np.diff(ring, prepend=-1))
        sizes = np.diff(starts, append=len(ring)) - 1
        place = np.arange(len(ring)) - starts[ring]
        priority = (vertex + len(points) * ~is_junction[vertex]) * len(ring) + place
        shift = np.minimum.reduceat(priority, starts) % len(ring)
        vertex = vertex[starts[ring] + (place + shift[ring]) % sizes[ring]]
        return cls(
            points.astype(float), neighbours, is_junction, on_edge, vertex, ring, polygon_of_ring
        )

    def smoothed(self, level: Array, tolerance: Array) -> tuple[Array, Array]:
        """The vertices' new positions, and which of them to keep."""
        owner = self.polygon_of_ring[self.ring]
        caution = np.zeros(len(self.points), int)
        np.maximum.at(caution, self.vertex, level[owner])
        slack = np.full(len(self.points), np.inf)
        np.minimum.at(slack, self.vertex, tolerance[owner])
        movable = ~self.is_junction & ~self.on_edge
        points = self.points
        for index in range(_PASSES[0]):
            pull = (points[self.neighbours[:, 0]] + points[self.neighbours[:, 1]]) / 2 - points
            points = points + 0.5 * pull * (movable & (_PASSES[caution] > index))[:, None]

        stops, arc = self._arcs()
        vertex = self.vertex[stops]
        starts = np.flatnonzero(np.diff(arc, prepend=-1))
        # Junctions belong to other arcs too, so an arc takes its settings from its second stop.
        arc_slack = (slack * _TOLERANCE_SHARE[caution])[vertex[starts + 1]]
        lines = shapely.linestrings(np.column_stack([points[vertex], vertex]), indices=arc)
        simple = shapely.simplify(lines, arc_slack, preserve_topology=False)
        kept = self.is_junction.copy()
        kept[shapely.get_coordinates(simple, include_z=True)[:, 2].astype(int)] = True
        kept[vertex[starts]] = True
        movable &= caution < _EXACT
        for _ in range(2):
            points = self._with_area_restored(points, vertex, arc, kept, movable)
        return points, kept

    def _arcs(self) -> tuple[Array, Array]:
        """Stops in order, with those at a junction twice, and the arc that each belongs to."""
        starts_ring = np.diff(self.ring, prepend=-1) != 0
        ends_ring = np.diff(self.ring, append=-1) != 0
        twice = self.is_junction[self.vertex] & ~starts_ring & ~ends_ring
        stops = np.repeat(np.arange(len(self.ring)), 1 + twice)
        starts_arc = starts_ring[stops] | (np.diff(stops, prepend=-1) == 0)
        return stops, np.cumsum(starts_arc) - 1

    def _with_area_restored(
        self, points: Array, vertex: Array, arc: Array, kept: Array, movable: Array
    ) -> Array:
        """Chords cut inside a curve, so push each arc out until it encloses what it did."""
        starts = np.flatnonzero(np.diff(arc, prepend=-1))
        origin = self.points[vertex[starts]]

        def swept(path: Array, arc: Array) -> Array:
            path = path - origin[arc]
            steps = _cross(path[:-1], path[1:]) * (arc[:-1] == arc[1:])
            return np.bincount(arc[1:], steps, len(starts)) / 2

        before = swept(self.points[vertex], arc)
        vertex, arc = vertex[kept[vertex]], arc[kept[vertex]]
        path = points[vertex]
        missing = before - swept(path, arc)
        is_first, is_last = np.diff(arc, prepend=-1) != 0, np.diff(arc, append=-1) != 0
        previous = np.arange(len(arc)) - 1
        previous[is_first] = np.flatnonzero(is_last) - 1
        free = np.flatnonzero(movable[vertex] & ~is_last)
        chord = path[free + 1] - path[previous[free]]
        length = np.maximum(np.hypot(*chord.T), 1e-9)
        reach = np.bincount(arc[free], length / 2, len(starts))
        push = np.clip(missing / np.maximum(reach, 1e-9), -1, 1)[arc[free]]
        moved = points.copy()
        moved[vertex[free]] += chord[:, ::-1] * (1, -1) * (push / length)[:, None]
        return moved

    def polygons(self, points: Array, kept: Array) -> Geometries:
        # A ring that collapsed keeps all its vertices, as does its neighbour along them.
        kept[self.vertex[(np.bincount(self.ring, kept[self.vertex]) < 4)[self.ring]]] = True
        stops = kept[self.vertex]
        rings = shapely.linearrings(points[self.vertex[stops]], indices=self.ring[stops])
        return shapely.polygons(rings, indices=self.polygon_of_ring)
