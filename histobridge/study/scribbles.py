"""Drawn background, which is all that a sparse study of one class has to tell that class from."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import shapely

from histobridge.annotations import Annotations
from histobridge.classes import Spellings, tidy_name
from histobridge.errors import InputError, UsageError
from histobridge.formats import read_annotations
from histobridge.masks.labels import Labels
from histobridge.roles import BACKGROUND_CLASS
from histobridge.slides.info import SlideInfo
from histobridge.study.manifest import Study, StudySlide

_NAMES_KEY = "histobridge background"


def with_names(layer: Annotations, background: Sequence[str]) -> Annotations:
    """Let the layer's background say what the user called it, one name to a line."""
    if not background:
        return layer
    metadata = layer.metadata.copy()
    metadata[layer.classes == BACKGROUND_CLASS] = {
        _NAMES_KEY: "\n".join(map(tidy_name, background))
    }
    return replace(layer, metadata=metadata)


def known_names(study: Study) -> Spellings:
    """What earlier imports have called background."""
    entries = (each for slide in study.slides for each in _background(study, slide).metadata)
    return Spellings(
        name for each in entries for name in (each or {}).get(_NAMES_KEY, "").splitlines()
    )


def check_sparse(study: Study, new: Mapping[str, Labels]) -> None:
    """`new` has the labels of a sparse import, by fingerprint. They replace the study's."""
    if len(study.classes) > 1 or any(labels.counted().background for labels in new.values()):
        return
    if not any(
        _has_background(study, each) for each in study.slides if each.fingerprint not in new
    ):
        raise UsageError(
            "`sparse` needs two classes, or one and some background. Scribble on the background, "
            "name that class in `background`, and import those slides first or with these."
        )


def check_scribbles(labels: Labels, path: Path, slide: SlideInfo) -> None:
    """For a slide with nothing but background."""
    whole = shapely.box(0, 0, slide.width, slide.height)
    if not shapely.intersects(whole, labels.counted().background).any():
        cause = f"all of its background lies outside {slide.path.name} or the region of interest"
        raise InputError(path, cause, "Check that it was drawn on this slide")


def keep_background_in_training(study: Study, before: Collection[str]) -> None:
    """Undo a hold-out that took the only background. Slides from `before` keep their side."""
    held = [each for each in study.slides if each.split == "validation"]
    if len(study.classes) != 1 or not held or any(each.fingerprint in before for each in held):
        return
    if not any(_has_background(study, each) for each in study.slides if each.split == "train"):
        for each in held:
            each.split = "train"


def _has_background(study: Study, slide: StudySlide) -> bool:
    return slide.unannotated != "sparse" or bool(len(_background(study, slide)))


def _background(study: Study, slide: StudySlide) -> Annotations:
    layer = read_annotations(study.imported_path(slide)) if slide.imported else Annotations.of()
    return layer[layer.classes == BACKGROUND_CLASS]
