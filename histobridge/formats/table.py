"""The table of annotation formats, and reading and writing a file in any of them."""

import logging
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from histobridge.annotations import Annotations
from histobridge.classes import check_class_source, classified
from histobridge.errors import InputError, UsageError
from histobridge.formats.aperio.reading import read_aperio_file
from histobridge.formats.aperio.writing import write_aperio
from histobridge.formats.asap import read_asap
from histobridge.formats.compression import (
    SEQUENCE_SUFFIXES,
    is_compressed,
    start_of,
    unpacked_files,
)
from histobridge.formats.frames import Offset, as_slide_info, noting_strays
from histobridge.formats.geojson.other_json import is_geojson, json_kind
from histobridge.formats.geojson.reading import read_geojson
from histobridge.formats.geojson.writing import write_geojson
from histobridge.formats.ndpa import read_ndpa
from histobridge.formats.parsing import parsing
from histobridge.formats.qupath.java import MAGIC
from histobridge.formats.qupath.qpdata_reader import read_qpdata_file
from histobridge.formats.storage import Output
from histobridge.geometry import repaired
from histobridge.slides.archives import OWN_RECORDS, files_under
from histobridge.slides.info import SlideInfo
from histobridge.support.files import StrPath, atomic_output, require_file, stem_of
from histobridge.support.text import first_few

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


_COMPRESSED = (".gz", ".zip")
_APERIO, _JSON = _xml_root(b"Annotations"), rb"\s*[{\[]"
FORMATS = (
    Format("Aperio XML", (".xml",), _APERIO, "ImageScope", read_aperio_file, write_aperio),
    Format("GeoJSON", (".geojson", ".json"), _JSON, "QuPath", read_geojson, write_geojson),
    Format("GeoJSON sequence", SEQUENCE_SUFFIXES, b"\x1e", "QuPath", read_geojson),
    Format("QuPath data file", (".qpdata",), MAGIC.replace(b"\0", b""), "QuPath", read_qpdata_file),
    # It starts like Aperio's XML. The reader that they share tells them apart by their regions.
    Format("HALO XML", (".annotations",), _APERIO, "image", read_aperio_file),
    Format("ASAP XML", (".xml",), _xml_root(b"ASAP_Annotations"), "image", read_asap),
    Format("NDPA", (".ndpa",), _xml_root(b"annotations"), "glass", read_ndpa),
)
SUFFIXES = (*dict.fromkeys(suffix for each in FORMATS for suffix in each.suffixes), *_COMPRESSED)
"""Of every annotation file. Where a slide has several files, the earlier suffix wins."""
QUPATH_SUFFIXES = (".geojson", ".qpdata", ".json", *SEQUENCE_SUFFIXES, *_COMPRESSED)
"""Of the files in QuPath's frame, in the same sense."""
WRITABLE = {suffix: each for each in FORMATS if each.write for suffix in each.suffixes}


def read_annotations(
    path: StrPath, *, slide: StrPath | SlideInfo | None = None, class_from: str = "auto"
) -> Annotations:
    """Read Aperio, HALO, ASAP or NDPA XML, GeoJSON or .qpdata, told apart by content.

    The file may be in a gzip or ZIP file. With `slide`, each viewer's own origin, rotation and
    unit are undone. `class_from` is auto, layer, attribute, text, name, id, color or the key of a
    property. What was repaired or skipped is in `notes`.
    """
    return _read_any(path, slide, class_from, strokes=False)


def read_with_strokes(path: Path, slide: SlideInfo, class_from: str) -> Annotations:
    """ImageScope's wide-open pen strokes stay lines, for `with_closed_strokes` to decide on."""
    return _read_any(path, slide, class_from, strokes=True)


def _read_any(
    path: StrPath, slide: StrPath | SlideInfo | None, class_from: str, *, strokes: bool
) -> Annotations:
    check_class_source(class_from)
    path = require_file(path)
    read, info = _read_compressed if is_compressed(path) else _read, as_slide_info(slide)
    return noting_strays(classified(read(path, info, class_from, strokes), class_from, path), info)


def _read(path: Path, slide: SlideInfo | None, class_from: str, strokes: bool) -> Annotations:
    found = format_of(path)
    with parsing(path, found.name):
        if strokes and found.read is read_aperio_file:
            return read_aperio_file(path, slide, class_from, strokes=True)
        return found.read(path, slide, class_from)


def _read_compressed(
    path: Path, slide: SlideInfo | None, class_from: str, strokes: bool
) -> Annotations:
    """QuPath takes all the files of a ZIP for one image, so we do, unless they name slides."""
    with unpacked_files(path) as copies:
        files = {name: copy for name, copy in copies.items() if copy}
        if len(files) > 1:
            files = {name: copy for name, copy in files.items() if not other_kind(copy)}
        if not files:
            fix = "Give the annotation file itself"
            raise InputError(path, "this ZIP holds no annotation file", fix)
        if slide and stem_of(path) != (stem := stem_of(slide.path)):
            files = {n: copy for n, copy in files.items() if stem_of(Path(n)) == stem} or files
        parts = []
        for name, copy in files.items():
            try:
                if len(files) > 1 and format_of(copy).frame != "QuPath":
                    cause = "it is one of several annotation files in this ZIP"
                    raise InputError(copy, cause, "Unpack it, and give the files in it")
                parts.append(_read(copy, slide, class_from, strokes))
            except InputError as error:
                within = "" if name == path.name else f"in {name}, "
                raise InputError(path, within + error.cause, error.fix) from None
    notes = [f"Joined {first_few(list(files))}, as QuPath does."] * (len(files) > 1)
    if others := [name for name in copies if name not in files]:
        notes.append(f"Passed over {first_few(others)} in this ZIP.")
    return (Annotations.concatenate(parts) if parts[1:] else parts[0]).with_notes(*notes)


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
    start = start_of(require_file(path))
    for each in FORMATS:
        if re.match(each.signature, start):
            return each
    fix = f"Give one of these: {', '.join(each.name for each in FORMATS)}"
    raise InputError(path, "this is not an annotation file", fix)


def annotation_files(folder: Path) -> list[Path]:
    """The annotation files in and below the folder. Other XML, JSON and archives are named."""
    found = []
    for path in files_under(folder, SUFFIXES):
        if kind := foreign_kind(path):
            level = logging.INFO if path.name in OWN_RECORDS else logging.WARNING
            log.log(level, "%s: passed over, since it is %s.", path, kind)
        else:
            found.append(path)
    return found


def foreign_kind(path: Path) -> str | None:
    """Why a search passes over it. Other suffixes are meant as annotations, and must fail aloud."""
    is_common = path.suffix.lower() in (".xml", ".json", ".jsonl", *_COMPRESSED)
    return other_kind(path) if is_common else None


def other_kind(path: Path) -> str | None:
    """What a file is if it is no annotation file. One that cannot be read may be one."""
    try:
        start = start_of(path)
    except (OSError, InputError):
        return None
    if re.match(_JSON, start):
        return None if is_geojson(start) else f"{json_kind(start)}, not GeoJSON"
    if any(re.match(each.signature, start) for each in FORMATS):
        return None
    if is_compressed(path):
        return "an archive of something other than annotations"
    root = re.match(_xml_root(rb"([\w:.-]{1,40})"), start)
    return root and f"XML of another kind (<{root[1].decode()}>)"


def as_annotations(
    source: Annotations | StrPath, slide: SlideInfo | None, class_from: str = "auto"
) -> Annotations:
    """A file's objects, or objects made in Python with the repairs that a file's would get."""
    if not isinstance(source, Annotations):
        return read_annotations(source, slide=slide, class_from=class_from)
    check_class_source(class_from)
    return noting_strays(classified(repaired(replace(source, notes=())), class_from), slide)
