"""Filling in a recipe from what the training annotations look like."""

import logging
from dataclasses import dataclass

import numpy as np
import shapely
from msgspec.structs import replace

from histobridge.models.card import Architecture
from histobridge.objects.cleanup_settings import Cleanup, CleanupGroup
from histobridge.objects.measuring import diameter_of
from histobridge.raster.grid import Pixels
from histobridge.training.parts import Part
from histobridge.training.recipe import Recipe, load_recipe

# A typical object should be about this many pixels across.
_PIXELS_ACROSS = 56
# Coarser than this, the texture that tells tissues apart is gone.
_COARSEST_MPP = 4.0
# What the default network can take in, in pixels.
_FIELD_OF_VIEW = 200
_TOUCHING_SHARE = 0.15
_LARGEST_DETECTION_UM = 40
_MOST_SAMPLES = 2000

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ClassShape:
    """A sample of one class's objects, in µm."""

    area: Pixels
    delta_area: Pixels
    width: Pixels
    """Four times area over perimeter: a disc's diameter, or twice a ribbon's width."""
    has_holes: Pixels
    touches_own_class: Pixels
    is_nested: Pixels

    @property
    def diameter(self) -> float:
        return float(np.median(diameter_of(self.area)))

    @property
    def is_compact(self) -> bool:
        """Convex things of one kind of size, which can be counted."""
        small, large = np.percentile(diameter_of(self.area), [20, 90])
        roundness = np.median(self.width / diameter_of(self.area))
        solidity = np.median(self.area / (self.area + self.delta_area))
        return bool(
            len(self.area) >= 3 and solidity > 0.88 and roundness > 0.75 and large < 3.5 * small
        )

    @property
    def typical_size(self) -> float:
        if self.is_compact:
            return self.diameter
        return float(np.percentile(self.width, 25, weights=self.area, method="inverted_cdf"))


@dataclass(frozen=True)
class Plan:
    recipe: Recipe
    mpp: float
    architecture: Architecture
    boundary: int
    cleanup: list[list[CleanupGroup]]
    """For each group of classes, the candidates that validation chooses from, the default first."""
    countable: list[str]
    detections: list[str]


def plan_training(recipe: Recipe, classes: list[str], parts: list[Part]) -> Plan:
    shapes = {name: shape for name in classes if (shape := _measure(name, parts))}
    # Experts go coarser from here, so with several of them the finest starts one step finer.
    finer = 2 if recipe.second_stage and recipe.second_stage.resolutions > 2 else 1
    mpp = recipe.mpp or _working_mpp(shapes, parts, recipe.patch, finer)
    if (
        recipe.architecture is None
        and not recipe.second_stage
        and _needs_context(shapes, parts, mpp)
    ):
        auto, joint = load_recipe("auto"), load_recipe("multires-joint")
        names = ("architecture", "patch", "batch", "object_share", "optimiser")
        unchanged = [name for name in names if getattr(recipe, name) == getattr(auto, name)]
        recipe = replace(recipe, **{name: getattr(joint, name) for name in unchanged})
    compact = {name: shape for name, shape in shapes.items() if shape.is_compact}
    boundary = 0 if recipe.second_stage else recipe.boundary
    if boundary is None:
        crowded = any(
            shape.touches_own_class.mean() > _TOUCHING_SHARE for shape in compact.values()
        )
        # One rim serves all classes, and it would fray regions.
        boundary = 2 if crowded and len(compact) == len(shapes) else 0
    fine = boundary or min(shape.typical_size for shape in shapes.values()) / mpp < 32
    architecture = recipe.architecture or Architecture(options={"output_stride": 2 if fine else 4})
    if recipe.cleanup == Cleanup():
        cleanup = []
    elif recipe.cleanup and not (
        recipe.cleanup_if_harmless and _is_harmful(recipe.cleanup, shapes)
    ):
        groups = [[name] for name in classes] if recipe.cleanup_per_class else [classes]
        cleanup = [[CleanupGroup(group, recipe.cleanup)] for group in groups]
    else:
        cleanup = [
            [
                CleanupGroup(group, steps)
                for steps in _candidates([shapes[n] for n in group], mpp, boundary)
            ]
            for group in _groups(shapes, recipe.cleanup_per_class)
        ]
    detections = [name for name, shape in compact.items() if shape.diameter < _LARGEST_DETECTION_UM]
    filled = replace(recipe, mpp=mpp, architecture=architecture, boundary=boundary)
    return Plan(filled, mpp, architecture, boundary, cleanup, list(compact), detections)


def _measure(name: str, parts: list[Part]) -> ClassShape | None:
    total = sum(int((part.labels.objects.classes == name).sum()) for part in parts)
    columns = []
    for part in parts:
        objects, mpp = part.labels.objects, part.slide.mpp
        rows = np.flatnonzero(objects.classes == name)[:: total // _MOST_SAMPLES + 1]
        sample = objects.geometries[rows]
        area = shapely.area(sample)
        own, other = shapely.STRtree(objects.geometries).query(sample, "dwithin", distance=1.5)
        same = objects.classes[other] == name
        pieces, owner = shapely.get_parts(sample, return_index=True)
        filled = np.bincount(
            owner, shapely.area(shapely.polygons(shapely.get_exterior_ring(pieces))), len(rows)
        )
        hulls = shapely.convex_hull(objects.geometries[other[~same]])
        nested = own[~same][shapely.contains(hulls, shapely.centroid(sample[own[~same]]))]
        columns.append(
            (
                area * mpp**2,
                (shapely.area(shapely.convex_hull(sample)) - area) * mpp**2,
                4 * area / shapely.length(sample) * mpp,
                filled > 1.02 * area,
                np.isin(np.arange(len(rows)), own[same & (rows[own] != other)]),
                np.isin(np.arange(len(rows)), nested),
            )
        )
    return ClassShape(*map(np.concatenate, zip(*columns, strict=True))) if total else None


def _needs_context(shapes: dict[str, ClassShape], parts: list[Part], mpp: float) -> bool:
    """Some structures need detail, while others are too wide to be seen whole at that detail."""
    widest = max(
        np.percentile(s.width, 50, weights=s.area, method="inverted_cdf") for s in shapes.values()
    )
    smallest = min(shape.typical_size for shape in shapes.values())
    fits = _image_side(parts) > 4 * _FIELD_OF_VIEW * mpp
    return bool(fits and widest > _FIELD_OF_VIEW * mpp and smallest < 2 * _PIXELS_ACROSS * mpp)


def _is_harmful(steps: Cleanup, shapes: dict[str, ClassShape]) -> bool:
    for name, shape in shapes.items():
        damaged = (shape.area < steps.min_area) | (shape.width < 2 * steps.opening)
        damaged |= shape.has_holes & steps.fill_holes | shape.is_nested
        if damaged.mean() > 0.2 or not shape.is_compact:
            log.info("The recipe's clean-up would damage '%s', so the study sets it instead.", name)
            return True
    return False


def _image_side(parts: list[Part]) -> float:
    return float(np.median([min(p.slide.width, p.slide.height) * p.slide.mpp for p in parts]))


def _working_mpp(shapes: dict[str, ClassShape], parts: list[Part], patch: int, finer: int) -> float:
    native = float(np.median([part.slide.mpp for part in parts]))
    wanted = min(shape.typical_size for shape in shapes.values()) / _PIXELS_ACROSS
    wanted = min(wanted, _COARSEST_MPP, _image_side(parts) / patch) / finer
    # Halvings of the scan's own resolution are the quickest to read.
    return round(native * 2 ** max(round(np.log2(wanted / native)), 0), 6)


def _groups(shapes: dict[str, ClassShape], per_class: bool) -> list[list[str]]:
    """Compact classes of a similar size are taken for kinds of one structure."""
    groups: list[list[str]] = []
    open_groups: list[list[str]] = []
    for name, shape in shapes.items():
        can_join = shape.is_compact and shape.is_nested.mean() < 0.2 and not per_class
        similar = (g for g in open_groups if 0.4 < shapes[g[0]].diameter / shape.diameter < 2.5)
        if can_join and (group := next(similar, None)):
            group.append(name)
        else:
            groups.append([name])
            open_groups += groups[-1:] if can_join else []
    return groups


def _candidates(shapes: list[ClassShape], mpp: float, boundary: int) -> list[Cleanup]:
    small = min(float(np.percentile(shape.area, 5)) for shape in shapes)
    if not shapes[0].is_compact:
        # Regions keep their outlines and holes. Only specks go, and the holes that they leave.
        speck = min(small / 4, (16 * mpp) ** 2)
        return [Cleanup(min_area=round(speck, 1), min_hole=round(speck, 1)), Cleanup()]
    solid = all(shape.has_holes.mean() < 0.02 for shape in shapes)
    if boundary:
        return [
            Cleanup(fill_holes=solid, min_area=round(small * share, 1))
            for share in (0.15, 0.05, 0.3)
        ]
    diameter = min(shape.diameter for shape in shapes)
    dented = max(float(np.percentile(shape.delta_area, 95)) for shape in shapes)
    narrow = min(float(np.percentile(shape.width, 2)) for shape in shapes)
    # People leave small profiles unmarked, so the limit lies well below the smallest they drew.
    speck = min(small / 2, 0.15 * np.pi * diameter**2 / 4)
    default = Cleanup(
        closing=round(diameter / 40, 1),
        fill_holes=solid,
        opening=round(min(diameter / 10, narrow / 4), 1) if solid else 0,
        min_area=round(speck, 1),
        split_two=round(max(dented, 0.06 * diameter**2), 1),
        at_waists=True,
    )
    return [
        default,
        replace(default, min_area=round(speck / 2, 1)),
        replace(default, min_area=round(speck * 1.5, 1)),
        replace(default, split_two=0, at_waists=False),
        Cleanup(fill_holes=solid, min_area=default.min_area),
    ]
