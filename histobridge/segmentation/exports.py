"""Writing a slide's objects in the formats that were asked for."""

import logging
from collections.abc import Iterator, Mapping

import numpy as np
import shapely

from histobridge.annotations import Annotations
from histobridge.formats import write_annotations
from histobridge.formats.qupath import add_to_review_project
from histobridge.formats.tables import write_table
from histobridge.objects.measuring import AREA, CONFIDENCE, DIAMETER, SECTION, SOLIDITY
from histobridge.raster.grid import Raster
from histobridge.raster.masks import Legend, write_mask
from histobridge.results import OBJECT_TABLE, SlideOutcome
from histobridge.segmentation.ledger import Ledger
from histobridge.slide_info import SlideInfo

EXPORTS = ("geojson", "qupath", "imagescope", "mask")

_MEASURES = {
    "area_um2": AREA,
    "diameter_um": DIAMETER,
    "solidity": SOLIDITY,
    "confidence": CONFIDENCE,
}

log = logging.getLogger(__name__)


def missing_exports(ledger: Ledger, entry: SlideOutcome, exports: set[str]) -> set[str]:
    """What exists is never written again without --force: it may hold corrections."""
    if ledger.force:
        return exports
    return {
        export
        for export in exports
        if not (
            entry.in_project if export == "qupath" else ledger.results.file(entry, export).exists()
        )
    }


def write_exports(
    ledger: Ledger,
    entry: SlideOutcome,
    exports: set[str],
    slide: SlideInfo,
    objects: Annotations,
    mask: Raster | None,
    path_map: Mapping[str, str] | None,
) -> None:
    for export in sorted(exports & {"geojson", "imagescope"}):
        with ledger.writing(ledger.results.file(entry, export)) as partial:
            # objects.csv has the measurements, which ImageScope cannot show: no need to warn.
            write_annotations(objects, partial, slide=slide)
    if mask and "mask" in exports:
        values = {name: value for value, name in enumerate(ledger.results.record.model.classes, 1)}
        legend = Legend.of(values, objects, mask.grid, slide)
        with ledger.writing(ledger.results.file(entry, "mask")) as partial:
            write_mask(mask, partial, legend)
    if "qupath" in exports:
        with ledger.adding_to_project() as folder:
            add_to_review_project(folder, [(slide, objects)], path_map=path_map)
        entry.in_project = True


def write_object_table(ledger: Ledger) -> None:
    """One row for each object of each finished slide."""
    results = ledger.results

    def rows() -> Iterator[tuple[object, ...]]:
        for slide in results.finished:
            objects = results.objects(slide)
            centres = shapely.centroid(objects.geometries)
            unknown = np.full(len(objects), np.nan)
            numbers = [
                objects.measurements.get(SECTION, unknown),
                shapely.get_x(centres).round(1),
                shapely.get_y(centres).round(1),
                *(objects.measurements.get(name, unknown) for name in _MEASURES.values()),
            ]
            cells = ([f"{n:.12g}" if n == n else "" for n in column.tolist()] for column in numbers)
            yield from zip(
                [slide.name] * len(objects), objects.ids, objects.classes, *cells, strict=True
            )

    with ledger.writing(results.folder / OBJECT_TABLE) as partial:
        write_table(partial, ("slide", "id", "class", "section", "x", "y", *_MEASURES), rows())
