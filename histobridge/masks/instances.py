"""Instance maps, which number the objects whose classes another mask gives."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import shapely

from histobridge.annotations import UNCLASSIFIED, Annotations
from histobridge.classes import has_class
from histobridge.errors import InputError
from histobridge.geometry import shared_areas, subtracted
from histobridge.masks.files import MaskFile, on_slide, trace_mask
from histobridge.masks.naming import LabelNames
from histobridge.roles import BACKGROUND_CLASS, IGNORE_CLASS
from histobridge.slides.info import SlideInfo
from histobridge.slides.kinds import (
    MASK_SUFFIXES,
    PICTURE_SUFFIXES,
)
from histobridge.slides.pairing import pair_files
from histobridge.support.files import MASK_ENDING, StrPath, real_path, stem_of
from histobridge.support.text import sentences

_SUFFIXES = (".png", MASK_ENDING, *MASK_SUFFIXES, ".gif", *PICTURE_SUFFIXES)
# Where an image has several masks, these endings tell which is which.
_NUMBERED = ("inst", "instance", "instances", "inst_map", "instance_map")
_CLASSIFIED = ("class", "classes", "class_map", "type", "type_map", "semantic", "mask", "labels")


def mask_suffixes(*, instances: bool) -> list[str]:
    """In the order in which they win."""
    endings = _NUMBERED if instances else _CLASSIFIED
    return [*(ending + suffix for ending in endings for suffix in MASK_SUFFIXES), *_SUFFIXES]


def instance_files(images: Sequence[Path], folder: StrPath) -> dict[Path, Path | InputError]:
    return pair_files(images, folder, mask_suffixes(instances=True))


def read_instances(
    path: Path | InputError | None, image: SlideInfo, classes: Path, folder: Path
) -> Annotations:
    if isinstance(path, InputError):
        raise path
    if path is None:
        cause = f"there is no instance map for it in {folder}"
        raise InputError(image.path, cause, f"Add {stem_of(image.path)}.png there")
    if real_path(path) == real_path(classes):
        fix = "Keep the classes and the object numbers in a folder each"
        raise InputError(path, "it would be both the label map and the instance map", fix)
    with MaskFile(path, image) as mask:
        objects = on_slide(trace_mask(mask, instances=True), mask)
    return objects[objects.classes != BACKGROUND_CLASS]


def with_classes(objects: Annotations, areas: Annotations, names: LabelNames) -> Annotations:
    """Each object takes the class of most of its pixels that have one.

    An area without any object stays one itself. What objects leave of the others is ignored.
    """
    unlabelled = [BACKGROUND_CLASS, *names.background, *["0"] * ("0" not in names.renames)]
    can_vote = ~has_class(areas, unlabelled)
    owner, area, shared = shared_areas(objects.geometries, areas.geometries)
    is_touched = np.isin(np.arange(len(areas)), area)
    _, first, label = np.unique(areas.layers.astype(str), return_index=True, return_inverse=True)
    votes = np.zeros((len(objects), len(first) + 1))
    np.add.at(votes, (owner, label[area] + 1), shared * can_vote[area])
    winner = votes.argmax(axis=1)
    objects = replace(
        objects,
        classes=np.append(np.array([UNCLASSIFIED], object), areas.classes[first])[winner],
        layers=np.append(np.array([""], object), areas.layers[first])[winner],
        colors=areas.colors,
    )
    # Most areas are covered whole, and an overlay of each would double the time.
    is_left = np.bincount(area, shared, len(areas)) < shapely.area(areas.geometries) - 1e-6
    rest, is_rim = areas[is_left], (is_touched & can_vote)[is_left]
    rest.geometries[:] = subtracted(rest.geometries, objects.geometries)
    rest.classes[is_rim], rest.layers[is_rim] = IGNORE_CLASS, ""
    alone = {"Kept {} that the instance map lacks.": (can_vote & ~is_touched).sum()}
    return Annotations.concatenate([objects, rest]).with_notes(*sentences(alone))
