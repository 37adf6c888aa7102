"""From one slide to measured polygons."""

from dataclasses import dataclass

import numpy as np
import shapely

from histobridge.annotations import Annotations
from histobridge.errors import InputError
from histobridge.objects.cleanup_settings import CleanupGroup
from histobridge.objects.extraction import extract_objects
from histobridge.objects.measuring import CONFIDENCE, SECTION, measure_shapes, section_of
from histobridge.objects.smoothing import smooth
from histobridge.raster.corrections import CorrectedSlide
from histobridge.raster.grid import Geometries
from histobridge.raster.rasterizing import PolygonRaster
from histobridge.raster.slides import Slide
from histobridge.raster.tissue import find_sections, find_tissue
from histobridge.results import Section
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


@dataclass(frozen=True)
class Segmentation:
    objects: Annotations
    mask: PolygonRaster
    """The objects before smoothing, on the model's grid."""
    sections: list[Section]
    warnings: list[str]


def segment_slide(
    slide: Slide,
    predictor: Predictor,
    settings: Settings,
    region: shapely.Geometry | None,
) -> Segmentation:
    card = predictor.card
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

    outlines = smooth(found.polygons, grid, (info.width, info.height))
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
    warnings = []
    if not shapely.area(area).sum():
        warnings.append("No tissue was found. If there is some, pass --keep-glass.")
    elif not len(objects):
        warnings.append(
            "There is tissue but no object. Check the pixel size, and that the model fits."
        )
    if grid.downsample < 0.67:
        warnings.append(
            f"The scan ({mpp:g} µm per pixel) is coarser than the model needs ({card.mpp:g})."
        )
    return Segmentation(
        objects,
        PolygonRaster(grid.to_slide(found.polygons), found.values, slide.grid(card.mpp)),
        [Section(section.bounds, round(section.area * mpp**2)) for section in sections],
        warnings,
    )


def _real_sections(sections: Geometries, objects: Geometries) -> Geometries:
    area = shapely.area(sections)
    real = area >= _LEAST_SECTION_SHARE * area.max(initial=0)
    if not real.all():
        real[section_of(objects, sections) - 1] = True
    return sections[real]
