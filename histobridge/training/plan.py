"""The plan: a recipe, filled in from what the training annotations look like."""

import logging
from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace

from histobridge.classes import Spellings
from histobridge.errors import UsageError
from histobridge.models.card import Architecture, Pipeline
from histobridge.models.folder import Model
from histobridge.objects.measure import diameter_of
from histobridge.objects.settings import Cleanup, CleanupGroup
from histobridge.study.manifest import Study
from histobridge.training.recipe import Recipe, load_recipe
from histobridge.training.shapes import ClassShape, has_background, measure_class
from histobridge.training.splits import Part, Split, split_study

# A typical object should be about this many pixels across.
_PIXELS_ACROSS = 56
# Coarser than this, the texture that tells tissues apart is gone.
_COARSEST_MPP = 4.0
# What the default network can take in, in pixels.
_FIELD_OF_VIEW = 200
_EDGE_SHARE = 0.25
# Most false objects are less sure than this. Thin boundaries make crowded ones less sure.
_LEAST_CONFIDENCE, _LEAST_CROWDED_CONFIDENCE = 0.75, 0.7
_LEAST_WITH_HOLES = 0.02
_LARGEST_DETECTION_UM = 40

log = logging.getLogger(__name__)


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
    has_background: bool

    @property
    def countable(self) -> list[str]:
        return [name for name, shape in self.shapes.items() if shape.is_countable]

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
            kind = "objects" if shape.is_countable else "regions"
            holes = "with" if shape.has_holes.mean() >= _LEAST_WITH_HOLES else "without"
            lines.append(
                f"  {name}: {kind} about {shape.typical_size:.3g} µm across, {holes} holes. "
                f"Clean-up: {steps.get(name, Cleanup())}."
            )
        return [*lines, f"  Validation: {self.split.description}."]


def plan_training(recipe: Recipe, study: Study, base: Model | None = None) -> Plan:
    split = split_study(study, base.card if base else None)
    classes, parts = study.classes, split.training
    background = has_background(parts, study.values)
    shapes = {name: shape for name in classes if (shape := measure_class(name, parts, background))}
    # The experts work at multiples of this size, so with many of them it starts one step finer.
    finer = 2 if recipe.second_stage and recipe.second_stage.resolutions > 2 else 1
    mpp = recipe.mpp or _working_mpp(shapes, parts, recipe.patch, finer)
    if not (recipe.architecture or recipe.second_stage) and _needs_context(shapes, parts, mpp):
        joint = load_recipe("multires-joint")
        names = ("architecture", "patch", "batch", "object_share", "optimiser")
        recipe = _unless_changed(recipe, {name: getattr(joint, name) for name in names})
    objects = {name: shape for name, shape in shapes.items() if shape.is_countable}
    boundary = 0 if recipe.second_stage else recipe.boundary
    if boundary is None:
        boundary = 2 * any(shape.is_crowded(mpp) for shape in shapes.values())
    if recipe.architecture is None and len(objects) == len(classes) and not boundary:
        # Scattered objects gain from more steps, and from seeing more background.
        scattered = {"batch": 4, "object_share": 0.4, "augmentation": "other-stains"}
        recipe = _unless_changed(recipe, scattered)
    fine = boundary or smallest_size(shapes) / mpp < 32
    architecture = recipe.architecture or Architecture(options={"output_stride": 2 if fine else 4})
    recipe = replace(recipe, mpp=mpp, architecture=architecture, boundary=boundary)
    cleanup = _cleanup_candidates(recipe, classes, shapes, mpp)
    detections = [name for name, shape in objects.items() if shape.diameter < _LARGEST_DETECTION_UM]
    if recipe.detections is not None:
        detections = Spellings(classes).chosen(recipe.detections, "recipe")
    pipeline = Pipeline(
        classes=classes,
        colors=study.manifest.colors,
        mpp=mpp,
        networks={},
        keep_glass=any(slide.objects_on_glass for slide in study.slides),
        boundary=boundary,
        regions=[name for name in shapes if name not in objects],
        cleanup=[candidates[0] for candidates in cleanup],
        detections=detections,
    )
    return Plan(recipe, architecture, split, pipeline, cleanup, shapes, background)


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
    smallest = smallest_size(shapes)
    fits = _image_side(parts) > 4 * _FIELD_OF_VIEW * mpp
    return bool(fits and widest > _FIELD_OF_VIEW * mpp and smallest < 2 * _PIXELS_ACROSS * mpp)


def _is_harmful(steps: Cleanup, shapes: dict[str, ClassShape]) -> bool:
    for name, shape in shapes.items():
        damaged = (shape.area < steps.min_area) | (shape.width < 2 * steps.opening)
        damaged |= shape.has_holes & steps.fill_holes | shape.is_nested
        if damaged.mean() > 0.2 or not shape.is_countable:
            log.info("The recipe's clean-up would damage '%s', so the study sets it instead.", name)
            return True
    return False


def _image_side(parts: list[Part]) -> float:
    return float(np.median([min(p.slide.width, p.slide.height) * p.slide.mpp for p in parts]))


def _working_mpp(shapes: dict[str, ClassShape], parts: list[Part], patch: int, finer: int) -> float:
    native = float(np.median([part.slide.mpp for part in parts]))
    wanted = smallest_size(shapes) / _PIXELS_ACROSS
    wanted = min(wanted, _COARSEST_MPP, _image_side(parts) / patch) / finer
    # A power of two times the scan's pixel size is the quickest to read.
    return round(native * 2 ** max(round(np.log2(wanted / native)), 0), 6)


def smallest_size(shapes: dict[str, ClassShape]) -> float:
    """Of the smallest structure, in µm. The kinds of one structure count by their numbers."""
    sizes = []
    for group in _groups(shapes, per_class=False):
        typical, counts = zip(
            *((shapes[n].typical_size, len(shapes[n].area)) for n in group), strict=True
        )
        sizes.append(float(np.average(typical, weights=counts)))
    return min(sizes)


def _groups(shapes: dict[str, ClassShape], per_class: bool) -> list[list[str]]:
    """Countable classes of a similar size are taken for kinds of one structure."""
    groups: list[list[str]] = []
    open_groups: list[list[str]] = []
    for name, shape in shapes.items():
        can_join = shape.is_countable and shape.is_nested.mean() < 0.2 and not per_class
        similar = (g for g in open_groups if any(shapes[n].is_sized_like(shape) for n in g))
        if can_join and (group := next(similar, None)):
            group.append(name)
        else:
            groups.append([name])
            open_groups += groups[-1:] if can_join else []
    return groups


def _candidates(shapes: list[ClassShape], mpp: float, boundary: bool) -> list[Cleanup]:
    small = float(np.percentile(np.concatenate([each.area for each in shapes]), 5))
    if not shapes[0].is_countable:
        # Regions keep their outlines and holes. Only specks go, and the holes that they leave.
        speck = min(small / 4, (16 * mpp) ** 2)
        pinhole = min(speck, *(shape.hole_area.min() / 4 for shape in shapes))
        return [Cleanup(min_area=round(speck, 1), min_hole=round(float(pinhole), 1)), Cleanup()]
    solid = all(shape.has_holes.mean() < _LEAST_WITH_HOLES for shape in shapes)
    diameter = float(np.median(diameter_of(np.concatenate([each.area for each in shapes]))))
    if boundary:
        # The smallest outlines may be slivers at an image's edge, so they do not set it alone.
        speck = max(0.8 * small, 0.1 * np.pi * diameter**2 / 4)
        default = Cleanup(
            fill_holes=solid,
            min_area=round(speck, 1),
            min_core=round(speck * 0.15, 2),
            min_confidence=_LEAST_CROWDED_CONFIDENCE,
            edge_share=2 * _EDGE_SHARE,
        )
        return [
            default,
            replace(default, divide_above=0.7),
            replace(default, divide_above=1),
            replace(default, min_confidence=0),
        ]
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
        min_confidence=_LEAST_CONFIDENCE,
        edge_share=_EDGE_SHARE,
    )
    return [
        default,
        replace(default, min_confidence=0),
        replace(default, min_area=round(speck / 2, 1)),
        replace(default, min_area=round(speck * 1.5, 1)),
        replace(default, split_two=0, at_waists=False),
        Cleanup(fill_holes=solid, min_area=default.min_area, edge_share=_EDGE_SHARE),
    ]
