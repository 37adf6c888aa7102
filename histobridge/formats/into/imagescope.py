"""Predictions as further layers of an ImageScope file."""

import codecs
import re
from dataclasses import replace
from pathlib import Path

from histobridge.annotations import Annotations, class_key
from histobridge.errors import InputError, OutputError, UsageError
from histobridge.files import atomic_output, stem_of
from histobridge.formats.aperio.reading import is_halo, read_aperio
from histobridge.formats.aperio.writing import aperio_xml, layers_xml
from histobridge.formats.companions import annotation_file_for, name_key
from histobridge.formats.into import merging
from histobridge.formats.parsing import parsing
from histobridge.formats.text import counted, read_utf8
from histobridge.formats.writing import for_imagescope
from histobridge.formats.xml import parse_document
from histobridge.slide_info import SlideInfo

_ROOT_END = re.compile(r"</Annotations\s*>|(?P<empty><Annotations\b[^<>]*)/>")
_UTF_16 = {codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}


class XmlTarget:
    """One file for one slide, or a folder with <stem>.xml for each. A missing file is made."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._slides: dict[str, Path] = {}

    def check(self, slide: SlideInfo) -> None:
        file = self._file_for(slide)
        if file.exists():
            _read(file)

    def add(self, slide: SlideInfo, predictions: Annotations) -> list[str]:
        file = self._file_for(slide)
        ready = for_imagescope(merging.marked(predictions), slide)
        tag, notes = merging.result_tag(ready), list(ready.notes)
        before = file.read_bytes() if file.exists() else None
        if before is None:
            content, total = b"".join(aperio_xml(ready, [tag])), len(ready)
        else:
            existing, last_id = _read(file)
            if tag.encode() in read_utf8(file):
                return merging.already_added(file)
            ready, repeats = merging.new_only(ready, existing)
            notes += repeats
            if not len(ready):
                return [f"Left {file} as it is: there is nothing to add.", *notes]
            layers = layers_xml(_without_spare_layers(ready, existing), last_id + 1, [tag])
            content, total = _inserted(before, b"".join(layers)), len(existing) + len(ready)
        with atomic_output(file, backup=True) as partial:
            partial.write_bytes(content)
            if len(_read(partial)[0]) != total:
                raise OutputError(file, "the new layers did not read back", "Use --export instead")
            merging.check_unchanged(file, before)
        return [f"Added {counted(len(ready), 'prediction')} to {file}.", *notes]

    def _file_for(self, slide: SlideInfo) -> Path:
        file = self.path
        if self.path.is_dir():
            found = annotation_file_for(slide.path, self.path, [".xml"])
            file = found or self.path / f"{stem_of(slide.path)}.xml"
        owner = self._slides.setdefault(name_key(file.name), slide.path.resolve())
        if owner != slide.path.resolve():
            raise UsageError(
                f"{file} cannot hold both {owner} and {slide.path}. "
                "Give --into a folder, and slides with different names."
            )
        return file


def _read(file: Path) -> tuple[Annotations, int]:
    """The objects in ImageScope's frame, and the highest layer Id."""
    with parsing(file, "XML"):
        document = parse_document(file)
        if document.root.tag != "Annotations" or is_halo(document):
            raise InputError(file, "this is not ImageScope's XML", "Give --into another file")
        ids = [layer.get("Id", "").strip() for layer in document.root.iter("Annotation")]
        last_id = max([len(ids), *(int(text) for text in ids if text.isdecimal())])
        return read_aperio(document, "auto"), last_id


def _without_spare_layers(ready: Annotations, existing: Annotations) -> Annotations:
    """An empty layer offers a class to draw in, which the file may offer already."""
    spare = set(map(class_key, existing.class_names)) - set(map(class_key, set(ready.classes)))
    return replace(
        ready, colors={k: v for k, v in ready.colors.items() if class_key(k) not in spare}
    )


def _inserted(original: bytes, layers: bytes) -> bytes:
    """Every byte of the original stays, in whatever encoding it has."""
    encoding = _UTF_16.get(original[:2], "latin-1")
    text = original.decode(encoding)
    addition = layers.decode().encode("ascii", "xmlcharrefreplace").decode()
    if "\r\n" in text:
        addition = addition.replace("\n", "\r\n")
    *_, end = _ROOT_END.finditer(text)
    ending = f"{end['empty']}>{addition}</Annotations>" if end["empty"] else addition + end[0]
    return (text[: end.start()] + ending + text[end.end() :]).encode(encoding)
