"""The table of annotation formats, and reading and writing a file in any of them."""

import logging
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from histobridge.annotations import Annotations
from histobridge.classes import check_class_source, classified
from histobridge.errors import InputError, UsageError
from histobridge.formats.aperio.reading import read_aperio_file
from histobridge.formats.aperio.writing import write_aperio
from histobridge.formats.asap import read_asap
from histobridge.formats.frames import Offset, as_slide_info, noting_strays
from histobridge.formats.geojson.reading import is_geojson, read_geojson
from histobridge.formats.geojson.writing import write_geojson
from histobridge.formats.ndpa import read_ndpa
from histobridge.formats.parsing import parsing
from histobridge.formats.qupath.java import MAGIC
from histobridge.formats.qupath.qpdata_reader import read_qpdata_file
from histobridge.formats.storage import Output
from histobridge.geometry import repaired
from histobridge.slides.info import SlideInfo
from histobridge.support.files import StrPath, atomic_output, files_in, require_file

_START_BYTES = 1 << 16
_BYTE_ORDER_MARKS = b"\xef\xbb\xbf\xfe\xff"
# What may precede the root element: the declaration, comments and a DOCTYPE.
_XML_PROLOG = rb"(?s)(?:<!--.*?-->|<[?!]|[^<])*+"

Writer = Callable[[Iterable[Annotations], Output], Iterator[bytes]]
"""Makes a file's contents in pieces."""

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Format:
    name: str
    suffixes: tuple[str, ...]
    """The first is the one that we write."""
    signature: bytes
    """A pattern for the start of a file, without its byte order mark and its zero bytes."""
    frame: Literal["image", "ImageScope", "QuPath", "glass"]
    """Whose coordinates it holds. Its reader and writer convert them with `frames`."""
    read: Callable[[Path, SlideInfo | None, str], Annotations]
    """Takes the file, its slide and `class_from`."""
    write: Writer | None = None


def _xml_root(tag: bytes) -> bytes:
    return _XML_PROLOG + rb"<%b[\s/>]" % tag


_APERIO = _xml_root(b"Annotations")
FORMATS = (
    Format("Aperio XML", (".xml",), _APERIO, "ImageScope", read_aperio_file, write_aperio),
    Format("GeoJSON", (".geojson", ".json"), rb"\s*[{\[]", "QuPath", read_geojson, write_geojson),
    Format("QuPath data file", (".qpdata",), MAGIC.replace(b"\0", b""), "QuPath", read_qpdata_file),
    # It starts like Aperio's XML. The reader that they share tells them apart by their regions.
    Format("HALO XML", (".annotations",), _APERIO, "image", read_aperio_file),
    Format("ASAP XML", (".xml",), _xml_root(b"ASAP_Annotations"), "image", read_asap),
    Format("NDPA", (".ndpa",), _xml_root(b"annotations"), "glass", read_ndpa),
)
SUFFIXES = tuple(dict.fromkeys(suffix for each in FORMATS for suffix in each.suffixes))
WRITABLE = {suffix: each for each in FORMATS if each.write for suffix in each.suffixes}


def read_annotations(
    path: StrPath, *, slide: StrPath | SlideInfo | None = None, class_from: str = "auto"
) -> Annotations:
    """Read Aperio, HALO, ASAP or NDPA XML, GeoJSON or .qpdata, told apart by content.

    With `slide`, each viewer's own origin, rotation and unit are undone. `class_from` is auto,
    layer, attribute, text, name, id or color. What was repaired or skipped is in `notes`.
    """
    check_class_source(class_from)
    found, info = format_of(Path(path)), as_slide_info(slide)
    with parsing(Path(path), found.name):
        annotations = found.read(Path(path), info, class_from)
    return noting_strays(classified(annotations, class_from), info)


def write_annotations(
    annotations: Annotations | StrPath,
    path: StrPath,
    *,
    slide: StrPath | SlideInfo | None = None,
    backup: bool = True,
    origin: Offset | None = (0, 0),
) -> list[str]:
    """Write Aperio XML (.xml) or QuPath GeoJSON, and return what the format could not hold.

    With `slide`, objects are placed where that format's viewer expects them. A different file at
    `path` is kept as NAME.backup-N, unless `backup` is false. `origin` stands in for a missing
    slide in GeoJSON: it is where QuPath's (0, 0) lies, or None to leave that to the file's reader.
    """
    info = as_slide_info(slide)
    if not isinstance(annotations, Annotations):
        annotations = read_annotations(annotations, slide=info)
    return write_in_parts([annotations], Path(path), slide=info, backup=backup, origin=origin)


def write_in_parts(
    parts: Iterable[Annotations],
    path: Path,
    *,
    slide: SlideInfo | None = None,
    backup: bool = True,
    origin: Offset | None = (0, 0),
    are_traced: bool = False,
) -> list[str]:
    """Like `write_annotations`. GeoJSON has only a few parts in memory at a time."""
    pieces = writer_for(path)(parts, output := Output(slide, origin, are_traced))
    with atomic_output(path, backup=backup) as partial, partial.open("wb", 1 << 20) as file:
        file.writelines(pieces)
    return output.losses


def writer_for(path: Path) -> Writer:
    found = WRITABLE.get(path.suffix.lower())
    if not (found and found.write):
        raise UsageError(f"{path}: end the name in .xml for ImageScope or .geojson for QuPath.")
    return found.write


def format_of(path: Path) -> Format:
    """The first format whose signature the file has."""
    start = _start_of(require_file(path))
    for each in FORMATS:
        if re.match(each.signature, start):
            return each
    fix = f"Give one of these: {', '.join(each.name for each in FORMATS)}"
    raise InputError(path, "this is not an annotation file", fix)


def annotation_files(folder: Path) -> list[Path]:
    """The folder's annotation files, without other JSON such as settings and records."""
    found = []
    for path in files_in(folder, SUFFIXES):
        # An unreadable file is listed too, so that reading it reports the error.
        with suppress(OSError):
            if path.suffix.lower() == ".json" and not is_geojson(_start_of(path)):
                log.info("%s is not GeoJSON, and is passed over.", path)
                continue
        found.append(path)
    return found


def _start_of(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(_START_BYTES).replace(b"\0", b"").lstrip(_BYTE_ORDER_MARKS)


def as_annotations(
    source: Annotations | StrPath, slide: SlideInfo | None, class_from: str = "auto"
) -> Annotations:
    """A file's objects, or objects made in Python with the repairs that a file's would get."""
    if not isinstance(source, Annotations):
        return read_annotations(source, slide=slide, class_from=class_from)
    check_class_source(class_from)
    return noting_strays(classified(repaired(replace(source, notes=())), class_from), slide)
