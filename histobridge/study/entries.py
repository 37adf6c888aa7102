"""Writing one slide's files into a study: annotations, tissue, mask and preview."""

import hashlib
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import shapely

from histobridge.annotations import Annotations
from histobridge.formats import write_annotations
from histobridge.geometry import Geometries
from histobridge.masks.files import IGNORED, Legend, write_mask
from histobridge.masks.labels import Labels
from histobridge.raster.pictures import draw_classes, to_jpeg, with_legend
from histobridge.roles import EXCLUDED_CLASS, IGNORE_CLASS, REGION_CLASS
from histobridge.slides.slide import Slide, open_slide
from histobridge.slides.tissue import find_sections, find_tissue
from histobridge.study.manifest import Study, StudySlide
from histobridge.support.arrays import batches
from histobridge.support.files import write_bytes

_PREVIEW_SIDE = 1600
_MOST_ON_GLASS = 0.05
_POINTS_TO_TRY = 50_000
_SHADE = (90, 90, 90)


@dataclass(frozen=True)
class Addition:
    entry: StudySlide
    slide: Path
    origin: Path
    labels: Labels


def labels_digest(labels: Labels, *settings: object) -> str:
    """Tells whether a second import of a slide would change anything."""
    stored = _as_annotations(labels)
    digest = hashlib.sha256(repr((list(stored.classes), settings)).encode())
    for rows in batches(len(stored)):
        digest.update(shapely.get_coordinates(stored.geometries[rows]).round(2).tobytes())
    return digest.hexdigest()[:32]


def write_entry(study: Study, addition: Addition, mpp: float | None) -> tuple[StudySlide, str]:
    """Write the slide's files. Return its whole entry, and what became of unannotated tissue."""
    entry, objects = addition.entry, addition.labels.objects
    area = shapely.area(objects.geometries) * entry.mpp**2
    entry.counts = dict(Counter(objects.classes))
    entry.areas = {n: round(float(area[objects.classes == n].sum()), 1) for n in entry.counts}
    with open_slide(addition.slide) as slide:
        slide.calibrate(entry.mpp)
        return entry, _write_files(study, entry, slide, addition.labels, addition.origin, mpp)


def _write_files(
    study: Study, entry: StudySlide, slide: Slide, labels: Labels, source: Path, mpp: float | None
) -> str:
    sections = find_sections(find_tissue(slide), entry.mpp)
    rule = "Unannotated tissue is ignored (`sparse`)."
    if entry.unannotated == "roi":
        rule = "Unannotated tissue is background in the region of interest, and ignored outside."
    elif entry.unannotated == "sections":
        bare = _without_objects(sections, labels.objects.geometries)
        labels = replace(labels, excluded=np.concatenate([labels.excluded, bare]))
        rule = (
            "No region of interest: unannotated tissue is background in the "
            f"{len(sections) - len(bare)} tissue section(s) with annotations, "
            f"and ignored in {len(bare)} other(s)."
        )
    entry.objects_on_glass = _lie_on_glass(labels.objects.geometries, sections, entry)
    if entry.objects_on_glass:
        sections = np.array([shapely.box(0, 0, entry.width, entry.height)])
        rule += " Objects lie on what looks like glass, so no glass will be skipped."
    labels = replace(labels, objects=replace(labels.objects, colors=study.manifest.colors))
    grid = slide.grid(mpp)
    raster = labels.raster(grid, study.values, rank=entry.rank, unannotated=entry.unannotated_value)
    legend = Legend.of(study.values, labels.objects, grid, slide.info)
    write_mask(
        raster, study.mask_path(entry), legend, source=source if len(labels.objects) else None
    )
    write_annotations(_as_annotations(labels), study.annotations_path(entry), backup=True)
    write_annotations(
        Annotations.of(sections, classes="Tissue"), study.tissue_path(entry), backup=False
    )
    write_bytes(study.preview_path(entry), _preview(study, entry, slide, labels))
    return rule


def _lie_on_glass(objects: Geometries, sections: Geometries, entry: StudySlide) -> bool:
    points = shapely.point_on_surface(objects[:: len(objects) // _POINTS_TO_TRY + 1])
    points = points[shapely.intersects(shapely.box(0, 0, entry.width, entry.height), points)]
    _, in_tissue = shapely.STRtree(points).query(sections, predicate="intersects")
    return len(set(in_tissue)) < (1 - _MOST_ON_GLASS) * len(points)


def _without_objects(sections: Geometries, objects: Geometries) -> Geometries:
    holders, _ = shapely.STRtree(objects).query(sections, predicate="intersects")
    return np.delete(sections, holders)


def _as_annotations(labels: Labels) -> Annotations:
    return Annotations.concatenate(
        [
            labels.objects,
            Annotations.of([] if labels.region is None else [labels.region], classes=REGION_CLASS),
            Annotations.of(labels.unknown, classes=IGNORE_CLASS),
            Annotations.of(labels.excluded, classes=EXCLUDED_CLASS),
        ]
    )


def _preview(study: Study, entry: StudySlide, slide: Slide, labels: Labels) -> bytes:
    overview, grid = slide.overview(_PREVIEW_SIDE)
    image = np.array(overview)
    # Only the ignored parts are rasterised: objects show as outlines.
    around = (
        labels
        if len(labels.unknown) or entry.unannotated == "sparse"
        else replace(labels, objects=labels.objects[:0])
    )
    mask = around.raster(grid, study.values, unannotated=entry.unannotated_value).read(grid.window)
    np.copyto(image, image // 2 + np.uint8(_SHADE[0] // 2), where=(mask == IGNORED)[..., None])
    draw_classes(image, grid, grid.window, labels.objects)
    names = {
        f"{name} ({count})": study.manifest.colors[name] for name, count in entry.counts.items()
    }
    return to_jpeg(with_legend(image, names | {"Shaded: ignored": _SHADE}))
