"""Writing an annotation file in the format that its extension names."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import shapely

from histobridge.annotations import Annotations
from histobridge.errors import UsageError
from histobridge.formats import frames
from histobridge.formats.aperio.writing import aperio_losses, aperio_xml
from histobridge.formats.geojson.writing import geojson, geojson_losses
from histobridge.formats.marks import with_ids
from histobridge.formats.parsing import without_garbage_collection
from histobridge.formats.rounding import rounded, true_shapes, valid_in_float32
from histobridge.slides.info import SlideInfo
from histobridge.support.files import StrPath, atomic_output
from histobridge.support.parallel import map_ahead
from histobridge.support.text import sentences

WRITABLE_SUFFIXES = (".xml", ".geojson", ".json")


def write_annotations(
    annotations: Annotations,
    path: StrPath,
    *,
    slide: SlideInfo | None = None,
    backup: bool = False,
    origin: frames.Offset | None = (0, 0),
) -> list[str]:
    """Write Aperio XML (.xml) or QuPath GeoJSON, and return what the format could not hold.

    With `slide`, objects are placed where that format's viewer expects them. With `backup`, a
    different file at `path` is kept under another name. `origin` stands in for a missing slide in
    GeoJSON: it is where QuPath's (0, 0) lies, or None to leave that to whoever reads the file.
    """
    return write_in_parts([annotations], Path(path), slide=slide, backup=backup, origin=origin)


def write_in_parts(
    parts: Iterable[Annotations],
    path: Path,
    *,
    slide: SlideInfo | None = None,
    backup: bool = False,
    origin: frames.Offset | None = (0, 0),
    are_traced: bool = False,
) -> list[str]:
    """Like `write_annotations`. GeoJSON has only a few parts in memory at a time.

    Outlines that `are_traced` are valid and on whole pixels, and are spared the checks.
    """
    if path.suffix.lower() not in WRITABLE_SUFFIXES:
        raise UsageError(f"{path}: end the name in .xml for ImageScope or .geojson for QuPath.")
    origin, losses = frames.bounds_origin(slide) if slide else origin, []

    def ready_for_qupath(part: Annotations) -> Annotations:
        ready = for_qupath(part, slide, origin, are_traced=are_traced)
        losses.extend([*ready.notes, *geojson_losses(ready)])
        return ready

    if path.suffix.lower() == ".xml":
        ready = for_imagescope(Annotations.concatenate(list(parts)), slide)
        pieces = aperio_xml(ready)
        losses += [*ready.notes, *aperio_losses(ready)]
    else:
        pieces = geojson(map_ahead(ready_for_qupath, parts, 1), origin)
    with (
        atomic_output(path, backup=backup) as partial,
        partial.open("wb", 1 << 20) as file,
        without_garbage_collection(),
    ):
        file.writelines(pieces)
    return losses


def for_imagescope(annotations: Annotations, slide: SlideInfo | None) -> Annotations:
    """The objects as they go into a file. Its notes say only what that step lost."""
    return _storable(frames.to_imagescope(annotations, slide), slide, float32=False)


def for_qupath(
    annotations: Annotations,
    slide: SlideInfo | None,
    origin: frames.Offset | None = None,
    *,
    are_traced: bool = False,
) -> Annotations:
    """The objects as they go into a file or project. Its notes say only what that step lost."""
    x, y = origin or frames.bounds_origin(slide)
    moved = annotations.transformed(offset=(-x, -y))
    if are_traced:
        return with_ids(replace(moved, mpp=(slide and slide.mpp) or moved.mpp, notes=()))
    return with_ids(_storable(moved, slide, float32=True))


def _storable(annotations: Annotations, slide: SlideInfo | None, *, float32: bool) -> Annotations:
    geometries, nuclei = rounded(annotations.geometries), rounded(annotations.nuclei)
    moved = 0
    if float32:
        geometries, moved = valid_in_float32(geometries)
        nuclei, moved_nuclei = valid_in_float32(nuclei)
        moved += moved_nuclei
    vanished = shapely.is_missing(geometries)
    events = {
        "Moved the vertices of {} by under 0.2 px, to fit QuPath's precision.": moved,
        "Left out {} too thin to be stored.": vanished.sum(),
    }
    result = replace(
        annotations,
        geometries=geometries,
        nuclei=nuclei,
        mpp=(slide and slide.mpp) or annotations.mpp,
        notes=tuple(sentences(events)),
    )
    result = result[~vanished] if vanished.any() else result
    return replace(result, shapes=true_shapes(result))
