"""From one slide to measured polygons."""

import time
from dataclasses import dataclass

import numpy as np
import shapely

from histobridge.annotations import Annotations
from histobridge.errors import InputError
from histobridge.models.card import ModelCard
from histobridge.objects.cleanup_settings import CleanupGroup
from histobridge.objects.extraction import extract_objects
from histobridge.objects.measuring import CONFIDENCE, SECTION, measure_shapes, section_of
from histobridge.objects.smoothing import smooth
from histobridge.raster.appearance import appearance_of, differences
from histobridge.raster.corrections import CorrectedSlide
from histobridge.raster.grid import Geometries, Raster
from histobridge.raster.rasterizing import PolygonRaster
from histobridge.raster.slides import Slide
from histobridge.raster.tissue import find_sections, find_tissue
from histobridge.results import Flag, Section
from histobridge.segmentation.prediction import Tiling
from histobridge.segmentation.predictor import Predictor

# QuPath needs seconds to open this many annotations, and grows slower with their square.
MOST_ANNOTATIONS = 5000
# An empty piece of tissue smaller than this share of the largest is dirt, not a section.
_LEAST_SECTION_SHARE = 0.1


@dataclass(frozen=True)
class Settings:
    cleanup: list[CleanupGroup]
    tiling: Tiling
    keep_glass: bool = False
    sections: int | None = None
    int8: bool = True
    with_mask: bool = False


@dataclass(frozen=True)
class Segmentation:
    objects: Annotations
    mask: PolygonRaster | None
    """The objects before smoothing, on the model's grid."""
    sections: list[Section]
    flags: list[Flag]
    warnings: list[str]
    seconds: float


def segment_slide(
    slide: Slide,
    predictor: Predictor,
    settings: Settings,
    region: shapely.Geometry | None,
) -> Segmentation:
    started, card = time.monotonic(), predictor.card
    info, grid = slide.info, slide.working_grid(card.mpp)
    mpp = card.mpp / grid.downsample
    whole = shapely.box(0, 0, info.width, info.height)
    if region is not None and not region.intersection(whole).area:
        raise InputError(info.path, "the regions of --roi lie outside it", "Give this slide's own")
    tissue = find_tissue(slide)
    area = np.array([whole]) if settings.keep_glass else tissue
    if region is not None:
        area = shapely.intersection(area, region)
    corrected = CorrectedSlide(slide, tissue, card.corrections)
    with predictor.probabilities(corrected, area) as probabilities:
        found = extract_objects(
            probabilities, card.classes, settings.cleanup, boundary=card.boundary
        )

    mask = None
    if settings.with_mask:
        mask = PolygonRaster(grid.to_slide(found.polygons), found.values, slide.grid(card.mpp))
    outlines = smooth(found.polygons, grid, (info.width, info.height), out=found.polygons)
    sections = _real_sections(find_sections(tissue, mpp, settings.sections), outlines)
    classes = np.array(card.classes, object)[found.values - 1]
    is_detection = np.isin(classes, card.detections)
    # The largest stay editable when there are too many for QuPath.
    rank = np.argsort(np.argsort(-shapely.area(outlines) * ~is_detection, kind="stable"))
    objects = Annotations.of(
        outlines,
        classes=classes,
        kinds=np.where(is_detection | (rank >= MOST_ANNOTATIONS), "detection", "annotation"),
        predicted=True,
        colors=card.colors,
        mpp=info.mpp,
        measurements={
            **measure_shapes(outlines, mpp),
            CONFIDENCE: found.confidence.round(4),
            SECTION: section_of(outlines, sections),
        },
    )
    flags = _flags(card, slide.view(grid), area, len(objects))
    warnings = list(flags.values())
    if grid.downsample < 0.67:
        warnings.append(
            f"The scan ({mpp:g} µm per pixel) is coarser than the model needs ({card.mpp:g})."
        )
    return Segmentation(
        objects,
        mask,
        [Section(section.bounds, round(section.area * mpp**2)) for section in sections],
        list(flags),
        warnings,
        round(time.monotonic() - started, 2),
    )


def _flags(card: ModelCard, view: Raster, area: Geometries, found: int) -> dict[Flag, str]:
    """Why the result is not to be trusted, as sentences."""
    if not shapely.area(area).sum():
        return {"no tissue": "No tissue was found. If there is some, pass --keep-glass."}
    flags: dict[Flag, str] = {}
    appearance = card.appearances and appearance_of(view, area)
    if appearance and (words := differences(appearance, card.appearances)):
        flags["unlike"] = (
            f"This slide is unlike the model's training slides: it is {' and '.join(words)}. "
            "Check the outlines and the pixel size, and fine-tune on a review of such slides."
        )
    if not found:
        flags["no objects"] = (
            "There is tissue but no object. Check the pixel size, and that the model fits."
        )
    return flags


def _real_sections(sections: Geometries, objects: Geometries) -> Geometries:
    area = shapely.area(sections)
    real = area >= _LEAST_SECTION_SHARE * area.max(initial=0)
    if not real.all():
        real[section_of(objects, sections) - 1] = True
    return sections[real]
