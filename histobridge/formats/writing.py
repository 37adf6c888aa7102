"""Writing an annotation file in the format that its extension names."""

from dataclasses import replace
from pathlib import Path

import shapely

from histobridge.annotations import Annotations
from histobridge.errors import UsageError
from histobridge.files import StrPath, atomic_output
from histobridge.formats import frames
from histobridge.formats.aperio.writing import aperio_losses, aperio_xml
from histobridge.formats.geojson.writing import geojson, geojson_losses
from histobridge.formats.geometry import rounded, true_shapes
from histobridge.formats.marks import with_ids
from histobridge.formats.parsing import without_garbage_collection
from histobridge.formats.text import sentences
from histobridge.slide_info import SlideInfo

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
    path = Path(path)
    if path.suffix.lower() not in WRITABLE_SUFFIXES:
        raise UsageError(f"{path}: end the name in .xml for ImageScope or .geojson for QuPath.")
    if path.suffix.lower() == ".xml":
        ready = for_imagescope(annotations, slide)
        pieces, losses = aperio_xml(ready), aperio_losses(ready)
    else:
        origin = frames.bounds_origin(slide) if slide else origin
        ready = for_qupath(annotations, slide, origin)
        pieces, losses = geojson(ready, origin), geojson_losses(ready)
    with (
        atomic_output(path, backup=backup) as partial,
        partial.open("wb") as file,
        without_garbage_collection(),
    ):
        file.writelines(pieces)
    return [*ready.notes, *losses]


def for_imagescope(annotations: Annotations, slide: SlideInfo | None) -> Annotations:
    """The objects as they go into a file. Its notes say only what that step lost."""
    return _on_grid(frames.to_imagescope(annotations, slide), slide)


def for_qupath(
    annotations: Annotations, slide: SlideInfo | None, origin: frames.Offset | None = None
) -> Annotations:
    """The objects as they go into a file or project. Its notes say only what that step lost."""
    x, y = origin or frames.bounds_origin(slide)
    return with_ids(_on_grid(annotations.transformed(offset=(-x, -y)), slide))


def _on_grid(annotations: Annotations, slide: SlideInfo | None) -> Annotations:
    geometries = rounded(annotations.geometries)
    vanished = shapely.is_missing(geometries)
    result = replace(
        annotations,
        geometries=geometries,
        nuclei=rounded(annotations.nuclei),
        mpp=(slide and slide.mpp) or annotations.mpp,
        notes=tuple(sentences({"Left out {} thinner than 0.01 px.": vanished.sum()})),
    )
    result = result[~vanished] if vanished.any() else result
    return replace(result, shapes=true_shapes(result))
