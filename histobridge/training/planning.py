"""Filling in a recipe from what the training annotations look like."""

import logging
from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace

from histobridge.classes import class_key
from histobridge.errors import UsageError
from histobridge.models.card import Architecture
from histobridge.objects.settings import Cleanup, CleanupGroup
from histobridge.training.parts import Part
from histobridge.training.recipe import Recipe, load_recipe
from histobridge.training.shapes import ClassShape, measure_class
from histobridge.training.splitting import Split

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
class Plan:
    recipe: Recipe
    mpp: float
    architecture: Architecture
    boundary: int
    cleanup: list[list[CleanupGroup]]
    """For each group of classes, the candidates that validation chooses from, the default first."""
    countable: list[str]
    detections: list[str]
    shapes: dict[str, ClassShape]

    def as_recipe(self) -> Recipe:
        """With nothing left to plan."""
        chosen = [candidates[0] for candidates in self.cleanup]
        return replace(self.recipe, cleanup=None, class_cleanup=chosen, detections=self.detections)

    def description(self, split: Split) -> list[str]:
        recipe, steps = self.recipe, {n: c[0].steps for c in self.cleanup for n in c[0].classes}
        lines = [
            f"Plan ({recipe.name}): {self.architecture.name} at {self.mpp:g} µm per pixel, "
            f"on batches of {recipe.batch} patches of {recipe.patch} pixels.",
            "  Objects touch, so their rims are learned."
            if self.boundary
            else "  No rims are learned.",
        ]
        for name, shape in self.shapes.items():
            kind = "objects" if shape.is_compact else "regions"
            holes = "with" if shape.has_holes.mean() >= _LEAST_WITH_HOLES else "without"
            lines.append(
                f"  {name}: {kind} about {shape.typical_size:.3g} µm across, {holes} holes. "
                f"Clean-up: {steps.get(name, Cleanup())}."
            )
        return [*lines, f"  Validation: {split.description}."]


def plan_training(recipe: Recipe, classes: list[str], parts: list[Part]) -> Plan:
    shapes = {name: shape for name in classes if (shape := measure_class(name, parts))}
    # Experts go coarser from here, so with several of them the finest starts one step finer.
    finer = 2 if recipe.second_stage and recipe.second_stage.resolutions > 2 else 1
    mpp = recipe.mpp or _working_mpp(shapes, parts, recipe.patch, finer)
    if (
        recipe.architecture is None
        and not recipe.second_stage
        and _needs_context(shapes, parts, mpp)
    ):
        joint = load_recipe("multires-joint")
        names = ("architecture", "patch", "batch", "object_share", "optimiser")
        recipe = _unless_changed(recipe, {name: getattr(joint, name) for name in names})
    compact = {name: shape for name, shape in shapes.items() if shape.is_compact}
    boundary = 0 if recipe.second_stage else recipe.boundary
    if boundary is None:
        crowded = any(
            shape.touches_own_class.mean() > _TOUCHING_SHARE for shape in compact.values()
        )
        # One rim serves all classes, and it would fray regions.
        boundary = 2 if crowded and len(compact) == len(shapes) else 0
    if recipe.architecture is None and len(compact) == len(classes) == 1 and not boundary:
        # Scattered objects of one kind gain from more steps, and from more of what is not them.
        recipe = _unless_changed(recipe, {"batch": 4, "object_share": 0.4})
    fine = boundary or min(shape.typical_size for shape in shapes.values()) / mpp < 32
    architecture = recipe.architecture or Architecture(options={"output_stride": 2 if fine else 4})
    if recipe.class_cleanup is not None and recipe.cleanup is None:
        cleanup = [
            [CleanupGroup(_spelled(group.classes, classes), group.steps)]
            for group in recipe.class_cleanup
        ]
        named = [name for (group,) in cleanup for name in group.classes]
        if len(set(named)) < len(named):
            raise UsageError("The recipe's class_cleanup names a class twice. Keep one.")
    elif recipe.cleanup == Cleanup():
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
    if recipe.detections is not None:
        detections = _spelled(recipe.detections, classes)
    filled = replace(recipe, mpp=mpp, architecture=architecture, boundary=boundary)
    return Plan(filled, mpp, architecture, boundary, cleanup, list(compact), detections, shapes)


def _unless_changed(recipe: Recipe, settings: dict[str, object]) -> Recipe:
    """A setting that the user has changed from auto's stays."""
    auto = load_recipe("auto")
    free = {n: value for n, value in settings.items() if getattr(recipe, n) == getattr(auto, n)}
    return replace(recipe, **free)


def _spelled(names: list[str], classes: list[str]) -> list[str]:
    by_key = {class_key(name): name for name in classes}
    if unknown := [name for name in names if class_key(name) not in by_key]:
        known = ", ".join(classes)
        raise UsageError(f"The recipe names the class '{unknown[0]}'. The study has {known}.")
    return [by_key[class_key(name)] for name in names]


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
