"""The two directions between annotation files and mask files."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from histobridge.annotations import Annotations
from histobridge.classes import check_classes, has_class, rename_classes
from histobridge.errors import InputError, UsageError
from histobridge.formats.frames import as_slide_info, flipped
from histobridge.formats.table import as_annotations, write_in_parts, writer_for
from histobridge.masks.dots import USE_POINTS, Marks, check_radius, only_dots
from histobridge.masks.files import (
    Legend,
    MaskFile,
    TracedMask,
    on_slide,
    write_mask,
)
from histobridge.masks.labels import Labels, RegionSource, class_values, on_one_plane
from histobridge.masks.naming import LabelNames
from histobridge.masks.outlines import with_holes
from histobridge.objects.settings import Cleanup, CleanupRequest, as_request
from histobridge.roles import BACKGROUND_CLASS, Role, role_of
from histobridge.slides.discovery import one_scene, scenes_of
from histobridge.slides.info import check_given_mpp, pixel_size
from histobridge.slides.names import SlideNames
from histobridge.slides.slide import Slide, open_slide
from histobridge.support.arrays import Array, batches
from histobridge.support.files import StrPath, check_output, split_series, with_series
from histobridge.support.text import as_names

_OBJECTS_PER_PART = 10_000

log = logging.getLogger(__name__)


def rasterize(
    annotations: Annotations | StrPath,
    slide: StrPath,
    out: StrPath,
    *,
    series: int | None = None,
    mpp: float | None = None,
    slide_mpp: float | None = None,
    renames: Mapping[str, str] | None = None,
    class_from: str = "auto",
    roi: Annotations | StrPath | None = None,
    ignore: Sequence[str] = (),
    background: Sequence[str] = (),
    rank: Sequence[str] = (),
    points: float | None = None,
    plane: str | None = None,
    flip_y: bool = False,
    force: bool = False,
) -> Legend:
    """Write a mask at `mpp`, or at full resolution, and return what its values mean.

    A pixel belongs to a polygon when its centre is inside. Where objects overlap, the smaller
    wins, unless `rank` lists classes, the strongest first. Predictions alone give a mask that is
    marked as predicted. Among drawn objects they count as they do in `evaluate`'s reference.
    With `points`, each dot is a disc of that radius in µm.
    """
    source = Path("`annotations`" if isinstance(annotations, Annotations) else annotations)
    ignore, background, rank = as_names(ignore), as_names(background), as_names(rank)
    check_radius(points)
    if Path(out).suffix.lower() not in (".tif", ".tiff"):
        raise UsageError(f"A mask is an OME-TIFF, so name it like mask.ome.tif, not '{out}'.")
    out = check_output(out, force=force, inputs=[source, split_series(Path(slide))[0]])
    with open_slide(_scene(slide, series, source)) as opened:
        drawn = as_annotations(annotations, opened.info, class_from)
        drawn = flipped(drawn, opened.info, source) if flip_y else drawn
        used = opened.calibrate(slide_mpp, file=drawn.mpp)
        info, grid = opened.info, opened.grid(mpp)
    log.info("Pixel size: %g µm, from %s", info.mpp, used)
    check_classes(source, [drawn], {"`renames`": list(renames or ())})
    drawn = on_one_plane(rename_classes(drawn, renames or {}), source, plane)
    regions = RegionSource(roi, [info.path]).of(info.path, info)
    named = {"`roi`": regions, "`ignore`": ignore, "`background`": background, "`rank`": rank}
    check_classes(source, [drawn], named)
    assert info.pixel_sides
    drawn = Marks(drawn, regions, ignore, background).as_areas(info.pixel_sides, points, source)
    labels = Labels.of(drawn, roi=regions, ignore=ignore, background=background, rank=rank)
    if points is None and not len(labels.objects) and (cause := only_dots(drawn)):
        raise InputError(source, cause, USE_POINTS)
    labels = labels if labels.is_prediction else labels.as_reference()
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
    series: int | None = None,
    slide_mpp: float | None = None,
    renames: Mapping[str, str] | None = None,
    background: Sequence[str] = (),
    instances: bool = False,
    cleanup: CleanupRequest | Cleanup | str | None = None,
    force: bool = False,
    keep: bool = True,
) -> Annotations:
    """Trace a mask into polygons in slide pixels, and write them to `out` if it is given.

    `renames` and `background` name values, colours such as "#FF0000", or channels.
    The outlines are exact unless `cleanup` is given. Without `keep`, the objects that are
    returned may lack their outlines, and a million of them need far less memory.
    """
    if out is not None:
        writer_for(Path(out))
        check_output(out, force=force, inputs=[mask])
    check_given_mpp(slide_mpp)
    if series is not None and slide is None:
        raise UsageError("`series` picks an image of the slide, so pass `slide` too.")
    info = as_slide_info(slide and _scene(slide, series, mask))
    labels = LabelNames.of(renames, background)
    with MaskFile(mask, info) as opened:
        found = TracedMask.of(
            opened, instances=instances, zero=labels.traces_zero, by_color=labels.has_colors
        )
        outlines, request = found.outlines, as_request(cleanup)
        has_holes = len(found.planes) > 1 and labels.background  # only channels overlap
        is_altered = instances or has_holes or request.preset or request.changes
        in_parts = out and not (keep or is_altered)
        polygons = np.full(len(outlines.values), None) if in_parts else outlines.polygons()
        traced = found.objects(polygons, instances=instances, background=labels.background)
        traced = rename_classes(traced, labels.implied(traced.class_names, mask) | labels.renames)
        check_classes(mask, [traced], {"`background`": labels.background})
        is_hole = has_class(traced, [BACKGROUND_CLASS, *labels.background])
        if is_hole.any():
            traced = _without_background(traced, is_hole, cuts=bool(has_holes))
        if in_parts:
            outlines = replace(outlines, regions=outlines.regions[~is_hole])
        if not len(traced):
            raise InputError(mask, "every pixel is background", "Check that this is the right file")
        # The mask's size goes before the slide's, since it keeps one that `rasterize` was given.
        size = pixel_size(given=slide_mpp, image=traced.mpp, file=info.mpp if info else None)
        traced = replace(traced, mpp=size.mpp if size else None)
        names = [name for name in traced.class_names if role_of(name) == Role.OBJECT]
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
        if info := info or opened.slide:
            info = info.with_mpp(traced.mpp)
    if out is not None:
        parts = (
            on_slide(replace(traced[rows], geometries=outlines.polygons(rows)), opened)
            for rows in batches(len(traced), _OBJECTS_PER_PART)
        )
        for note in write_in_parts(
            parts if in_parts else [traced],
            Path(out),
            slide=info,
            are_traced=opened.grid.scale == (1, 1) and not groups,
        ):
            log.warning("%s: %s", out, note)
    return traced


def _without_background(traced: Annotations, is_hole: Array, *, cuts: bool) -> Annotations:
    gone = set(traced.classes[is_hole])
    colors = {name: color for name, color in traced.colors.items() if name not in gone}
    rest = replace(traced[~is_hole], colors=colors)
    if not cuts:
        return rest
    rest = replace(rest, geometries=with_holes(rest.geometries, traced.geometries[is_hole]))
    return rest[rest.has_area]


def _scene(slide: StrPath, series: int | None, file: StrPath) -> StrPath:
    """Of several scenes, `series` picks one, or else the name of the file that belongs to it."""
    if isinstance(slide, Slide) and series is None:  # it may have been calibrated
        return slide
    path = with_series(slide, series)
    named = SlideNames(scenes_of(path)).owners(Path(file))
    return named[0] if len(named) == 1 else one_scene(path)
