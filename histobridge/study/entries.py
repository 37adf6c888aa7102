"""Writing one slide's files into a study: layers, their merge, tissue, mask and preview."""

from collections import Counter
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import shapely

from histobridge.annotations import Annotations
from histobridge.formats import read_annotations, write_annotations
from histobridge.geometry import Geometries
from histobridge.masks.files import IGNORED, Legend, write_mask
from histobridge.masks.labels import Labels
from histobridge.raster.pictures import (
    TISSUE_COLOR,
    draw_classes,
    draw_outlines,
    to_jpeg,
    with_legend,
)
from histobridge.roles import BACKGROUND_CLASS, EXCLUDED_CLASS, REGION_CLASS
from histobridge.slides.slide import Slide, open_slide
from histobridge.slides.tissue import find_sections, find_tissue
from histobridge.study.layers import areas_of, merged, objects_of, without_model_outlines
from histobridge.study.manifest import Study, StudySlide
from histobridge.support.files import copy_file, write_bytes

_PREVIEW_SIDE = 1600
_MOST_ON_GLASS = 0.05
_POINTS_TO_TRY = 50_000
_SHADE = (90, 90, 90)


@dataclass(frozen=True)
class Update:
    """A slide's entry as it is to be, with the layers that are new, by their files."""

    entry: StudySlide
    slide: Path
    origin: Path | None = None
    """The file that an imported layer came from."""
    layers: dict[Path, Annotations] = field(default_factory=dict)


def write_entry(study: Study, update: Update) -> tuple[StudySlide, str]:
    """Write the slide's files. Return its whole entry, and what became of unannotated tissue."""
    entry = update.entry

    def layer_at(path: Path) -> Annotations:
        return update.layers[path] if path in update.layers else read_annotations(path)

    imported = layer_at(study.imported_path(entry)) if entry.imported else Annotations.of()
    reviews = [layer_at(study.review_path(entry, each)) for each in entry.reviews]
    with open_slide(update.slide) as slide:
        slide.calibrate(entry.mpp)
        sections = find_sections(find_tissue(slide), entry.mpp)
        merge, rule = _merge(entry, imported, reviews, sections)
        labels = Labels.of(merge, ignore=[EXCLUDED_CLASS])
        objects = labels.objects
        area = shapely.area(objects.geometries) * entry.mpp**2
        entry.counts = dict(Counter(objects.classes))
        entry.areas = {n: round(float(area[objects.classes == n].sum()), 1) for n in entry.counts}
        entry.objects_on_glass = _lie_on_glass(objects.geometries, sections, entry)
        if entry.objects_on_glass:
            sections = np.array([shapely.box(0, 0, entry.width, entry.height)])
            rule += " Objects lie on what looks like glass, so no glass will be skipped."
        labels = replace(labels, objects=replace(objects, colors=study.manifest.colors))
        grid = slide.grid(entry.mask_mpp)
        raster = labels.raster(
            grid, study.values, rank=entry.rank, unannotated=entry.unannotated_value
        )
        legend = Legend.of(study.values, labels.objects, grid, slide.info)
        source = update.origin if len(objects) else None
        write_mask(raster, study.mask_path(entry), legend, source=source)
        write_bytes(study.preview_path(entry), _preview(study, entry, slide, labels, sections))
    write_annotations(
        Annotations.of(sections, classes="Tissue"), study.tissue_path(entry), backup=False
    )
    for path, layer in update.layers.items():
        write_annotations(layer, path, backup=True)
    if merge is imported:
        copy_file(study.imported_path(entry), study.annotations_path(entry), backup=True)
    else:
        write_annotations(merge, study.annotations_path(entry), backup=True)
    return entry, rule


def _merge(
    entry: StudySlide, imported: Annotations, reviews: list[Annotations], sections: Geometries
) -> tuple[Annotations, str]:
    """What training reads, and its rule for unannotated tissue in words."""
    entry.unannotated = "roi" if reviews or not entry.imported else entry.imported
    drawn = objects_of(imported).geometries
    marked = np.concatenate([drawn, areas_of(imported, BACKGROUND_CLASS)])
    holders, _ = shapely.STRtree(marked).query(sections, predicate="intersects")
    bare = np.delete(sections, holders)
    if reviews:
        if entry.imported == "sections":
            known = shapely.box(0, 0, entry.width, entry.height) - shapely.union_all(bare)
        else:
            known = shapely.union_all(areas_of(imported, REGION_CLASS))
        if entry.imported == "sparse":
            known = shapely.union_all(drawn) & known if known else shapely.union_all(drawn)
        # On a held-out slide, ignoring what a model found would hide its errors from the scores.
        is_presumed = entry.imported == "sections" and entry.split == "train"
        merge = merged(imported, known, reviews, is_presumed=is_presumed)
        rule = (
            "Unannotated tissue is background where it was reviewed or corrected, "
            "and otherwise as imported."
        )
        return without_model_outlines(merge) if entry.split == "validation" else merge, rule
    if entry.imported == "sparse":
        return imported, "Unannotated tissue is ignored (`sparse`)."
    if entry.imported == "roi":
        rule = "Unannotated tissue is background in the region of interest, and ignored outside."
        return imported, rule
    rule = (
        "No region of interest: unannotated tissue is background in the "
        f"{len(sections) - len(bare)} tissue section(s) with annotations, "
        f"and ignored in {len(bare)} other(s)."
    )
    excluded = Annotations.of(bare, classes=EXCLUDED_CLASS)
    return Annotations.concatenate([imported, excluded]) if len(bare) else imported, rule


def _lie_on_glass(objects: Geometries, sections: Geometries, entry: StudySlide) -> bool:
    points = shapely.point_on_surface(objects[:: len(objects) // _POINTS_TO_TRY + 1])
    points = points[shapely.intersects(shapely.box(0, 0, entry.width, entry.height), points)]
    _, in_tissue = shapely.STRtree(points).query(sections, predicate="intersects")
    return len(set(in_tissue)) < (1 - _MOST_ON_GLASS) * len(points)


def _preview(
    study: Study, entry: StudySlide, slide: Slide, labels: Labels, tissue: Geometries
) -> bytes:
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
    draw_outlines(image, grid, grid.window, tissue, TISSUE_COLOR, 2)
    draw_classes(image, grid, grid.window, labels.objects)
    names = {
        f"{name} ({count})": study.manifest.colors[name] for name, count in entry.counts.items()
    }
    return to_jpeg(with_legend(image, names | {"Tissue": TISSUE_COLOR, "Shaded: ignored": _SHADE}))
