"""Writing a slide's objects in the formats that were asked for."""

from collections.abc import Mapping
from dataclasses import replace

from histobridge.annotations import Annotations
from histobridge.formats import write_annotations
from histobridge.formats.qupath.project_writer import add_to_review_project
from histobridge.masks.files import Legend, write_mask
from histobridge.raster.grid import Raster
from histobridge.results.folder import SlideOutcome
from histobridge.results.ledger import Ledger
from histobridge.roles import REVIEWED_CLASS
from histobridge.slides.info import SlideInfo

EXPORTS = ("geojson", "qupath", "imagescope", "mask")

_REVIEWED_COLOR = (0, 0, 0)


def for_review(objects: Annotations) -> Annotations:
    """With the class on offer in which a reviewer marks what has been checked."""
    return replace(objects, colors={**objects.colors, REVIEWED_CLASS: _REVIEWED_COLOR})


def missing_exports(ledger: Ledger, entry: SlideOutcome, exports: set[str]) -> set[str]:
    """What exists is never written again without `force`: it may hold corrections."""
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
            write_annotations(for_review(objects), partial, slide=slide)
    if mask and "mask" in exports:
        values = {name: value for value, name in enumerate(ledger.results.record.model.classes, 1)}
        legend = Legend.of(values, objects, mask.grid, slide)
        with ledger.writing(ledger.results.file(entry, "mask")) as partial:
            write_mask(mask, partial, legend)
    if "qupath" in exports:
        with ledger.adding_to_project() as folder:
            add_to_review_project(folder, [(slide, for_review(objects))], path_map=path_map)
        entry.in_project = True
