"""The two directions between annotation files and mask files."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from histobridge.annotations import Annotations
from histobridge.classes import check_classes, rename_classes
from histobridge.errors import InputError, UsageError
from histobridge.formats import read_annotations
from histobridge.formats.table import WRITABLE, write_in_parts
from histobridge.masks.files import (
    Legend,
    MaskFile,
    meaning_of_255,
    named_objects,
    on_slide,
    write_mask,
)
from histobridge.masks.labels import Labels, class_values, on_one_plane, resolve_roi
from histobridge.objects.settings import Cleanup, CleanupRequest, as_request
from histobridge.raster.trace import trace_outlines
from histobridge.slides.slide import open_slide, slide_info
from histobridge.support.arrays import batches
from histobridge.support.files import StrPath, check_output
from histobridge.support.text import as_names

_OBJECTS_PER_PART = 10_000

log = logging.getLogger(__name__)


def rasterize(
    annotations: StrPath,
    slide: StrPath,
    out: StrPath,
    *,
    mpp: float | None = None,
    slide_mpp: float | None = None,
    renames: Mapping[str, str] | None = None,
    class_from: str = "auto",
    roi: StrPath | None = None,
    ignore: Sequence[str] = (),
    rank: Sequence[str] = (),
    plane: str | None = None,
    force: bool = False,
) -> Legend:
    """Write a mask at `mpp`, or at full resolution, and return what its values mean.

    A pixel belongs to a polygon when its centre is inside. Where objects overlap, the smaller
    wins, unless `rank` lists classes, the strongest first.
    """
    source, ignore, rank = Path(annotations), as_names(ignore), as_names(rank)
    if not str(out).lower().endswith((".tif", ".tiff")):
        raise UsageError(f"A mask is an OME-TIFF, so name it like mask.ome.tif, not '{out}'.")
    out = check_output(out, force=force, inputs=[source, slide])
    with open_slide(slide) as opened:
        drawn = read_annotations(source, slide=opened.info, class_from=class_from)
        used = opened.calibrate(slide_mpp, xml=drawn.mpp)
        info, grid = opened.info, opened.grid(mpp)
    log.info("Pixel size: %g µm, from %s", info.mpp, used)
    check_classes(source, [drawn], {"`renames`": list(renames or ())})
    drawn = on_one_plane(rename_classes(drawn, renames or {}), source, plane)
    regions = resolve_roi(roi, info.path, info)
    check_classes(source, [drawn], {"`roi`": regions, "`ignore`": ignore, "`rank`": rank})
    labels = Labels.of(drawn, roi=regions, ignore=ignore)
    for note in (*drawn.notes, *labels.check_placement(source, info), *labels.notes):
        log.warning("%s: %s", source, note)
    values = class_values(labels.objects.class_names)
    legend = Legend.of(values, labels.objects, grid, info)
    write_mask(labels.raster(grid, values, rank=rank), out, legend, source=source)
    return legend


def vectorize(
    mask: StrPath,
    out: StrPath | None = None,
    *,
    slide: StrPath | None = None,
    slide_mpp: float | None = None,
    renames: Mapping[str, str] | None = None,
    instances: bool = False,
    cleanup: CleanupRequest | Cleanup | str | None = None,
    force: bool = False,
    keep: bool = True,
) -> Annotations:
    """Trace a mask into polygons in slide pixels, and write them to `out` if it is given.

    The outlines are exact unless `cleanup` is given. Without `keep`, the objects that are
    returned may lack their outlines, and a million of them need far less memory.
    """
    if out is not None:
        if not str(out).lower().endswith(tuple(WRITABLE)):
            raise UsageError(
                f"Name the output .geojson for QuPath or .xml for ImageScope, not '{out}'."
            )
        check_output(out, force=force, inputs=[mask])
    info = slide_info(slide) if slide else None
    with MaskFile(mask, info) as opened:
        outlines, request = trace_outlines(opened), as_request(cleanup)
        in_parts = out and not (keep or instances or request.preset or request.changes)
        polygons = np.full(len(outlines.values), None) if in_parts else outlines.polygons()
        traced = named_objects(opened, polygons, outlines.values, instances=instances)
        traced = rename_classes(traced, renames or {})
        traced = rename_classes(traced, meaning_of_255(traced.class_names))
        if not len(traced):
            raise InputError(mask, "every pixel is background", "Check that this is the right file")
        traced = replace(traced, mpp=slide_mpp or traced.mpp or (info.mpp if info else None))
        names = [name for name in traced.class_names if not name.endswith("*")]
        if groups := request.groups(names):
            if instances:
                raise UsageError("Clean-up would merge what `instances` keeps apart. Use one.")
            if not traced.mpp:
                raise InputError(mask, "the pixel size is unknown", "Pass `slide_mpp`, or `slide`")
            from histobridge.objects.extract import clean_annotations

            grid = replace(opened.grid, mpp=traced.mpp * opened.grid.downsample)
            traced = clean_annotations(traced, groups, grid)
        colors = {name: traced.color_of(name) for name in traced.class_names}
        traced = replace(
            on_slide(traced, opened), layers=np.full(len(traced), "", object), colors=colors
        )
        info = info or opened.slide
    if out is not None:
        parts = (
            on_slide(replace(traced[rows], geometries=outlines.polygons(rows)), opened)
            for rows in batches(len(traced), _OBJECTS_PER_PART)
        )
        for note in write_in_parts(
            parts if in_parts else [traced],
            Path(out),
            slide=info,
            backup=True,
            are_traced=opened.grid.downsample == 1 and not groups,
        ):
            log.warning("%s: %s", out, note)
    return traced
