"""The table of annotation formats, and reading and writing a file in any of them."""

import re
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from histobridge.annotations import Annotations
from histobridge.classes import check_class_source, classified
from histobridge.errors import InputError, UsageError
from histobridge.formats import frames
from histobridge.formats.aperio.reading import is_halo, read_aperio
from histobridge.formats.aperio.writing import aperio_losses, aperio_xml
from histobridge.formats.asap import read_asap
from histobridge.formats.geojson.reading import read_geojson
from histobridge.formats.geojson.writing import geojson, geojson_losses
from histobridge.formats.ndpa import read_ndpa
from histobridge.formats.parsing import parse_document, parsing, without_garbage_collection
from histobridge.formats.qupath.images import ImageView
from histobridge.formats.qupath.java import MAGIC
from histobridge.formats.qupath.qpdata_reader import read_qpdata
from histobridge.formats.storage import (
    for_imagescope,
    for_qupath,
)
from histobridge.slides.info import SlideInfo
from histobridge.support.files import StrPath, atomic_output, require_file
from histobridge.support.parallel import map_ahead

# Past any byte order mark, spaces and the zero bytes of UTF-16.
_FIRST_CHARACTER = re.compile(rb"[\x00\s\xef\xbb\xbf\xfe\xff]*+(.?)", re.DOTALL)
_KNOWN_FORMATS = "Give Aperio, HALO, ASAP or NDPA XML, GeoJSON or .qpdata"


def read_annotations(
    path: StrPath, *, slide: SlideInfo | None = None, class_from: str = "auto"
) -> Annotations:
    """Read Aperio, HALO, ASAP or NDPA XML, GeoJSON or .qpdata, told apart by content.

    With `slide`, each viewer's own origin, rotation and unit are undone. `class_from` is one of
    `CLASS_SOURCES`. Whatever was repaired or skipped is in the result's `notes`.
    """
    check_class_source(class_from)
    path = require_file(path)
    with path.open("rb") as file:
        start = file.read(4096)
    first = _FIRST_CHARACTER.findall(start)[0]
    if start.startswith(MAGIC):
        with parsing(path, "QuPath data file"):
            annotations = _read_qpdata(path, slide)
    elif first == b"<":
        with parsing(path, "XML"):
            annotations = _read_xml(path, slide, class_from)
    elif first in (b"{", b"["):
        with parsing(path, "GeoJSON"):
            annotations = _read_geojson(path, slide)
    else:
        raise InputError(path, "this is not an annotation file", _KNOWN_FORMATS)
    return frames.noting_strays(classified(annotations, class_from), slide)


def _read_xml(path: Path, slide: SlideInfo | None, class_from: str) -> Annotations:
    document = parse_document(path)
    root = document.root
    if root.tag == "ASAP_Annotations":
        return read_asap(root)
    if root.tag == "annotations":
        return read_ndpa(path, root, slide)
    if root.tag != "Annotations":
        raise InputError(path, "this XML holds no annotations that we know", _KNOWN_FORMATS)
    place = frames.from_halo if is_halo(document) else frames.from_imagescope
    return place(read_aperio(document, class_from), slide)


def _read_geojson(path: Path, slide: SlideInfo | None) -> Annotations:
    annotations, stated_origin = read_geojson(path)
    return frames.shifted(annotations, stated_origin or frames.bounds_origin(slide))


def _read_qpdata(path: Path, slide: SlideInfo | None) -> Annotations:
    annotations, builder = read_qpdata(path)
    view = ImageView.of(builder or {})
    if builder is None and frames.bounds_origin(slide) != (0, 0):
        annotations = annotations.with_notes(
            "Took positions to count from the scanned area, as in QuPath 0.2. "
            "If an older QuPath drew them and they are off, move them with the `offset` of convert."
        )
    return view.placed(replace(annotations, mpp=view.mpp), slide, path)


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
