"""Importing images with label maps or instance maps."""

import logging
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import shapely

from histobridge.annotations import PALETTE, Annotations
from histobridge.classes import rename_classes
from histobridge.errors import UsageError
from histobridge.masks.files import MASK_SUFFIXES, MaskFile, meaning_of_255, on_slide, trace_mask
from histobridge.roles import ONLY_CLASS, REGION_CLASS
from histobridge.slides.info import SlideInfo
from histobridge.study.importing import add_to_study
from histobridge.study.manifest import MANIFEST, open_study
from histobridge.study.sources import (
    ImportOptions,
    ImportResult,
    load_sources,
    paired_sources,
    require_any,
)
from histobridge.support.files import MASK_ENDING, StrPath

log = logging.getLogger(__name__)


def import_masks(
    images: StrPath | Iterable[StrPath],
    labels: StrPath,
    out: StrPath,
    *,
    instances: bool = False,
    **options: Any,
) -> ImportResult:
    """Make a study, or add to one, from images and a folder of masks with the same stems.

    Each value is a class, or with `instances` an object. 0 is background unless `ignore` or
    `renames` names it. The other keywords are those of `ImportOptions`.
    """
    settings, result = ImportOptions(**options), ImportResult()
    named = [*settings.ignore, *settings.renames]

    def read(path: Path, image: SlideInfo) -> Annotations:
        if path.samefile(image.path):
            raise UsageError("`labels` must be another folder than that of the images.")
        with MaskFile(path, image) as mask:
            traced = on_slide(trace_mask(mask, instances=instances, zero="0" in named), mask)
        # A map labels every pixel, so all that it leaves at 0 is background.
        whole = shapely.box(0, 0, image.width, image.height)
        region = Annotations.of([whole], classes=REGION_CLASS, predicted=traced.predicted.any())
        return Annotations.concatenate([traced, region])

    sources = paired_sources(
        images, labels, (".png", MASK_ENDING, ".ome.tif", *MASK_SUFFIXES), read, result
    )
    loaded = load_sources(sources, settings, result)
    require_any(loaded, Path(labels), result, "Give masks that people made, with values above 0")
    found = {name for each in loaded for name in each.annotations.class_names} - {REGION_CLASS}
    implied = {} if "255" in named else meaning_of_255(found)
    known = open_study(out).classes if (Path(out) / MANIFEST).exists() else []
    if (
        {implied.get(name, name) for name in found} == {ONLY_CLASS}
        and len(known) == 1
        and not settings.renames
    ):
        log.info("The masks name no class, so their objects join the study's, '%s'.", known[0])
        implied = dict.fromkeys(found, known[0])
    numbers = sorted((name for name in found if name.isdecimal()), key=int)
    for each in loaded:
        # Declaring the values in order keeps it in the study, whichever image comes first.
        colors = {name: PALETTE[index % len(PALETTE)] for index, name in enumerate(numbers)}
        traced = replace(each.annotations, colors=colors | each.annotations.colors)
        each.annotations = rename_classes(traced, implied)
    return add_to_study(loaded, out, settings, result)
