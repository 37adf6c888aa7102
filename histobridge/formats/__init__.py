"""Annotation files and QuPath projects, to and from `Annotations`."""

from histobridge.formats.classes import CLASS_SOURCES, rename_classes, unnamed_layer_class
from histobridge.formats.companions import ANNOTATION_SUFFIXES, annotation_file_for
from histobridge.formats.geojson.reading import stated_origin
from histobridge.formats.reading import read_annotations
from histobridge.formats.writing import WRITABLE_SUFFIXES, write_annotations

__all__ = [
    "ANNOTATION_SUFFIXES",
    "CLASS_SOURCES",
    "WRITABLE_SUFFIXES",
    "annotation_file_for",
    "read_annotations",
    "rename_classes",
    "stated_origin",
    "unnamed_layer_class",
    "write_annotations",
]
