"""The plan: a recipe, filled in from what the training annotations look like."""

import logging
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import shapely
from msgspec.structs import replace

from histobridge.classes import Spellings
from histobridge.errors import UsageError
from histobridge.models.card import Architecture, Pipeline
from histobridge.models.folder import Model
from histobridge.objects.measure import diameter_of
from histobridge.objects.settings import Cleanup, CleanupGroup
from histobridge.study.manifest import Study
from histobridge.support.arrays import Array
from histobridge.training.recipe import Recipe, load_recipe
from histobridge.training.splits import Part, Split, split_study

_MOST_SAMPLES = 2000
# A typical object should be about this many pixels across.
_PIXELS_ACROSS = 56
# Coarser than this, the texture that tells tissues apart is gone.
_COARSEST_MPP = 4.0
# What the default network can take in, in pixels.
_FIELD_OF_VIEW = 200
_TOUCHING_SHARE = 0.15
_LEAST_WITH_HOLES = 0.02
_LARGEST_DETECTION_UM = 40

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ClassShape:
    """A sample of one class's objects, in µm."""

    area: Array
    delta_area: Array
    width: Array
    """Four times area over perimeter: a disc's diameter, or twice a ribbon's width."""
    has_holes: Array
    touches_own_class: Array
    is_nested: Array

    @cached_property
    def diameter(self) -> float:
        return float(np.median(diameter_of(self.area)))

    @cached_property
    def is_compact(self) -> bool:
        """Roundish objects of similar sizes, which can be counted."""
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


def _measure_class(name: str, parts: list[Part]) -> ClassShape | None:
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


@dataclass(frozen=True)
class Plan:
    recipe: Recipe
    """With its architecture, pixel size and boundary filled in."""
    architecture: Architecture
    split: Split
    pipeline: Pipeline
    """As yet without networks and colour corrections."""
    cleanup: list[list[CleanupGroup]]
    """For each group of classes, the candidates that validation chooses from, the default first."""
    shapes: dict[str, ClassShape]

    @property
    def countable(self) -> list[str]:
        return [name for name, shape in self.shapes.items() if shape.is_compact]

    def as_recipe(self, pipeline: Pipeline) -> Recipe:
        """With the pipeline's clean-up, so that nothing is left to plan."""
        cleanup, detections = pipeline.cleanup, pipeline.detections
        return replace(self.recipe, cleanup=None, class_cleanup=cleanup, detections=detections)

    def description(self) -> list[str]:
        recipe, steps = self.recipe, {n: g.steps for g in self.pipeline.cleanup for n in g.classes}
        lines = [
            f"Plan ({recipe.name}): {self.architecture.name} at {recipe.mpp:g} µm per pixel, "
            f"on batches of {recipe.batch} patches of {recipe.patch} pixels.",
            "  Objects touch, so their boundaries are learned."
            if recipe.boundary
            else "  No boundaries are learned.",
        ]
        for name in self.pipeline.classes:
            if not (shape := self.shapes.get(name)):
                lines.append(f"  {name}: no object to learn from.")
                continue
            kind = "objects" if shape.is_compact else "regions"
            holes = "with" if shape.has_holes.mean() >= _LEAST_WITH_HOLES else "without"
            lines.append(
                f"  {name}: {kind} about {shape.typical_size:.3g} µm across, {holes} holes. "
                f"Clean-up: {steps.get(name, Cleanup())}."
            )
        return [*lines, f"  Validation: {self.split.description}."]


def plan_training(recipe: Recipe, study: Study, base: Model | None = None) -> Plan:
    split = split_study(study, base.card if base else None)
    classes, parts = study.classes, split.training
    shapes = {name: shape for name in classes if (shape := _measure_class(name, parts))}
    # The experts work at multiples of this size, so with many of them it starts one step finer.
    finer = 2 if recipe.second_stage and recipe.second_stage.resolutions > 2 else 1
    mpp = recipe.mpp or _working_mpp(shapes, parts, recipe.patch, finer)
    if not (recipe.architecture or recipe.second_stage) and _needs_context(shapes, parts, mpp):
        joint = load_recipe("multires-joint")
        names = ("architecture", "patch", "batch", "object_share", "optimiser")
        recipe = _unless_changed(recipe, {name: getattr(joint, name) for name in names})
    compact = {name: shape for name, shape in shapes.items() if shape.is_compact}
    boundary = 0 if recipe.second_stage else recipe.boundary
    if boundary is None:
        crowded = any(each.touches_own_class.mean() > _TOUCHING_SHARE for each in compact.values())
        # All classes share the boundary channel, which would fray the edges of regions.
        boundary = 2 if crowded and len(compact) == len(shapes) else 0
    if recipe.architecture is None and len(compact) == len(classes) == 1 and not boundary:
        # Scattered objects of one class gain from more steps, and from seeing more background.
        recipe = _unless_changed(recipe, {"batch": 4, "object_share": 0.4})
    fine = boundary or min(shape.typical_size for shape in shapes.values()) / mpp < 32
    architecture = recipe.architecture or Architecture(options={"output_stride": 2 if fine else 4})
    recipe = replace(recipe, mpp=mpp, architecture=architecture, boundary=boundary)
    cleanup = _cleanup_candidates(recipe, classes, shapes, mpp)
    detections = [name for name, shape in compact.items() if shape.diameter < _LARGEST_DETECTION_UM]
    if recipe.detections is not None:
        detections = Spellings(classes).chosen(recipe.detections, "recipe")
    pipeline = Pipeline(
        classes=classes,
        colors=study.manifest.colors,
        mpp=mpp,
        networks={},
        keep_glass=any(slide.objects_on_glass for slide in study.slides),
        boundary=boundary,
        cleanup=[candidates[0] for candidates in cleanup],
        detections=detections,
    )
    return Plan(recipe, architecture, split, pipeline, cleanup, shapes)


def _cleanup_candidates(
    recipe: Recipe, classes: list[str], shapes: dict[str, ClassShape], mpp: float
) -> list[list[CleanupGroup]]:
    if recipe.class_cleanup is not None and recipe.cleanup is None:
        known = Spellings(classes)
        stated = [
            replace(g, classes=known.chosen(g.classes, "recipe")) for g in recipe.class_cleanup
        ]
        named = [name for group in stated for name in group.classes]
        if len(set(named)) < len(named):
            raise UsageError("The recipe's class_cleanup names a class twice. Keep one.")
        return [[group] for group in stated]
    if recipe.cleanup == Cleanup():
        return []
    if recipe.cleanup and not (recipe.cleanup_if_harmless and _is_harmful(recipe.cleanup, shapes)):
        groups = [[name] for name in classes] if recipe.cleanup_per_class else [classes]
        return [[CleanupGroup(group, recipe.cleanup)] for group in groups]
    return [
        [
            CleanupGroup(group, steps)
            for steps in _candidates([shapes[name] for name in group], mpp, bool(recipe.boundary))
        ]
        for group in _groups(shapes, recipe.cleanup_per_class)
    ]


def _unless_changed(recipe: Recipe, settings: dict[str, object]) -> Recipe:
    """The recipe with these settings, except where the user has changed auto's value."""
    auto = load_recipe("auto")
    free = {n: value for n, value in settings.items() if getattr(recipe, n) == getattr(auto, n)}
    return replace(recipe, **free)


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
    # A power of two times the scan's pixel size is the quickest to read.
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


def _candidates(shapes: list[ClassShape], mpp: float, boundary: bool) -> list[Cleanup]:
    small = min(float(np.percentile(shape.area, 5)) for shape in shapes)
    if not shapes[0].is_compact:
        # Regions keep their outlines and holes. Only specks go, and the holes that they leave.
        speck = min(small / 4, (16 * mpp) ** 2)
        return [Cleanup(min_area=round(speck, 1), min_hole=round(speck, 1)), Cleanup()]
    solid = all(shape.has_holes.mean() < _LEAST_WITH_HOLES for shape in shapes)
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
